//! The word that says what to run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, TypedValueParser};

use super::options::workload;
use crate::builtin::Workload;
use crate::cli::Usage;
use crate::runnable::Runnable;
use crate::scene;

#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Builtin(&'static Workload),
    Scene(PathBuf),
}

impl Subject {
    /// The workload, or the one case of the scene that `cases` leaves, for `command`.
    pub(crate) fn only(&self, cases: &[String], command: &str) -> Result<Box<dyn Runnable>> {
        match self {
            Self::Builtin(workload) => {
                ensure!(
                    cases.is_empty(),
                    Usage("--case is for scene files".to_owned())
                );
                Ok(Box::new(*workload))
            }
            Self::Scene(path) => {
                let mut cases = scene::load(path, cases)?;
                scene::require_one(&cases, command)?;
                Ok(Box::new(cases.remove(0)))
            }
        }
    }
}

/// Takes the name of a built-in workload, and otherwise whatever looks like a path or is one.
#[derive(Clone, Debug)]
pub(crate) struct Parser;

impl TypedValueParser for Parser {
    type Value = Subject;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        word: &OsStr,
    ) -> Result<Subject, clap::Error> {
        let is_path = word.to_string_lossy().contains(['/', '.']) || Path::new(word).exists();
        match workload().parse_ref(command, argument, word) {
            Err(_) if is_path => Ok(Subject::Scene(word.into())),
            builtin => builtin.map(Subject::Builtin),
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let names: Vec<_> = workload().possible_values()?.collect();
        Some(Box::new(
            names.into_iter().chain([PossibleValue::new("SCENE.toml")]),
        ))
    }
}
