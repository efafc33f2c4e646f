//! Scene files: a user's sources, arguments, expected results and cases, in TOML.

mod arguments;
mod contents;
mod job;
mod read;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simpler::{CallConfig, Callable, DataType, Platform, Runtime, Sources};

use contents::Contents;
pub(crate) use contents::bits;

use crate::cli::Usage;
use crate::runnable::{Job, Runnable, position};

/// The name of a folder's scene.
pub(crate) const FILE_NAME: &str = "scene.toml";

/// The files of `simpler new`.
pub(crate) const TEMPLATE: [(&str, &str); 4] = [
    (FILE_NAME, include_str!("template/scene.toml")),
    (
        "orchestration.cpp",
        include_str!("template/orchestration.cpp"),
    ),
    ("scale.cpp", include_str!("template/scale.cpp")),
    ("add.cpp", include_str!("template/add.cpp")),
];

/// One run of a scene, with all that it takes over from the rest of the file.
#[derive(Clone, Debug)]
pub(crate) struct Case {
    /// Its own name; empty if the scene has no cases.
    pub(crate) name: String,
    /// The scene's name, and then its own.
    full_name: String,
    runtime: Option<Runtime>,
    /// Its `aicpu_thread_num` and `runtime_env`.
    config: CallConfig,
    sources: Sources,
    tensors: Vec<Tensor>,
    scalars: Vec<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, Debug)]
struct Tensor {
    name: String,
    /// The file and line that define it.
    place: String,
    data_type: DataType,
    /// If absent, that of its contents or else of what is expected.
    shape: Option<Vec<usize>>,
    direction: Direction,
    contents: Option<Contents>,
    expected: Option<Contents>,
    tolerance: simpler::Tolerance,
}

#[derive(Clone, Debug)]
struct Scalar {
    name: String,
    data_type: DataType,
    bits: u64,
}

/// The cases of the scene at `path`, a file or its folder, that `--case` names; or all, if it names
/// none. The result is not empty.
pub(crate) fn load(path: &Path, wanted: &[String]) -> Result<Vec<Case>> {
    let path = if path.is_dir() {
        &path.join(FILE_NAME)
    } else {
        path
    };
    let cases = read::cases(path, &simpler_capture::read_text(path)?)?;
    let names = || cases.iter().map(|it| &*it.name).filter(|it| !it.is_empty());
    for name in wanted {
        position(&path.display().to_string(), ("--case", name), names())?;
    }
    let is_wanted = |case: &Case| wanted.is_empty() || wanted.contains(&case.name);
    Ok(cases.into_iter().filter(is_wanted).collect())
}

/// Fails if there is more than one case, since `what` is for one.
pub(crate) fn require_one(cases: &[Case], what: &str) -> Result<()> {
    let names: Vec<_> = cases.iter().map(|case| &*case.name).collect();
    ensure!(
        cases.len() == 1,
        Usage(format!(
            "{what} needs one case; choose with --case from {}",
            names.join(", ")
        ))
    );
    Ok(())
}

impl Case {
    fn tensor(&self, flag: &str, name: &str) -> Result<usize, Usage> {
        position(
            &self.full_name,
            (flag, name),
            self.tensors.iter().map(|it| &*it.name),
        )
    }
}

impl Runnable for Case {
    fn name(&self) -> &str {
        self.full_name.as_str()
    }

    fn settings(&self) -> (Option<Runtime>, CallConfig) {
        (self.runtime, self.config.clone())
    }

    fn callable(&self, platform: Platform, runtime: Runtime) -> Result<Callable> {
        #[cfg(feature = "onboard")]
        if !platform.is_simulated() {
            crate::runnable::images()?;
        }
        // SAFETY: the user has asked for this code to be run, and answers for it.
        Ok(unsafe { self.sources.compile(platform, runtime) }?)
    }

    fn check_save(&self, name: &str) -> Result<(), Usage> {
        self.tensor("--save", name).map(drop)
    }

    fn tensor_files(&self) -> Vec<(String, &Path)> {
        let mut files = Vec::new();
        for tensor in &self.tensors {
            if let Some(Contents::File(path)) = &tensor.contents {
                files.push((tensor.name.clone(), path.as_path()));
            }
            if let Some(Contents::File(path)) = &tensor.expected {
                files.push((format!("the expected {}", tensor.name), path.as_path()));
            }
        }
        files
    }

    fn job(&self, set: &[(String, String)], input: &[(String, PathBuf)]) -> Result<Box<dyn Job>> {
        Ok(Box::new(job::Arguments::new(self, set, input)?))
    }
}
