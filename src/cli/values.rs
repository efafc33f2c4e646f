//! Parsers of the values that several commands' flags take.

use std::ffi::OsStr;
use std::path::Path;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::case::{Subject, builtin};

/// Takes one of `known`, by its name.
pub(super) fn one_of<T: Copy + Send + Sync + 'static>(
    known: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let known = Vec::from_iter(known);
    PossibleValuesParser::new(known.iter().map(|it| it.0)).try_map(move |name| {
        let found = known.iter().find(|it| it.0 == name);
        found.map(|it| it.1).ok_or("no such value")
    })
}

pub(super) fn pair<T: From<String>>(text: &str) -> Result<(String, T), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(name, value)| !name.is_empty() && !value.is_empty());
    let (name, value) = pair.ok_or("expected a name, then =, then a value")?;
    Ok((name.to_owned(), value.to_owned().into()))
}

/// Takes the name of a built-in workload, and otherwise whatever looks like a path or is one.
#[derive(Clone, Debug)]
pub(super) struct SubjectParser;

fn workloads() -> impl Iterator<Item = PossibleValue> {
    let names = builtin::ALL.into_iter().map(|it| it.program.name);
    names.map(|name| PossibleValue::new(name).alias(name.replace('-', "_")))
}

impl TypedValueParser for SubjectParser {
    type Value = Subject;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        word: &OsStr,
    ) -> Result<Subject, clap::Error> {
        let text = word.to_string_lossy();
        let name = text.replace('_', "-");
        if let Some(workload) = builtin::ALL.into_iter().find(|it| it.program.name == name) {
            return Ok(Subject::Builtin(workload));
        }
        if !text.contains(['/', '.']) && !Path::new(word).exists() {
            // This fails, with the names that would do.
            PossibleValuesParser::new(workloads()).parse_ref(command, argument, word)?;
        }
        Ok(Subject::Scene(word.into()))
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            workloads().chain([PossibleValue::new("SCENE.toml")]),
        ))
    }
}
