//! Scene files: a user's sources, arguments, expected results and cases, in TOML.

mod arguments;
mod contents;
mod job;
mod read;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;
use simpler_host::Direction;

use contents::Contents;
pub(crate) use contents::bits;

use super::job::position;
use crate::observer::Usage;
use crate::{CallConfig, DataType, Runtime, Sources, Tolerance};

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

/// A scene as one of its cases has it, with all that the case takes over
/// from the rest of the file.
#[derive(Clone, Debug)]
pub(crate) struct Scene {
    /// Its own name; empty if the scene has no cases.
    pub(super) name: String,
    /// The scene's name, and then its own.
    pub(super) full_name: String,
    pub(super) runtime: Option<Runtime>,
    /// Its `aicpu_thread_num` and `runtime_env`.
    pub(super) config: CallConfig,
    pub(super) sources: Sources,
    tensors: Vec<Tensor>,
    scalars: Vec<Scalar>,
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
    /// Whether the file gives its direction.
    has_stated_direction: bool,
    contents: Option<Contents>,
    expected: Option<Contents>,
    tolerance: Tolerance,
}

#[derive(Clone, Debug)]
struct Scalar {
    name: String,
    data_type: DataType,
    bits: u64,
}

/// The cases of the scene at `path`, a file or its folder, that `--case` names; or all, if it names
/// none. The result is not empty.
pub(super) fn load(path: &Path, wanted: &[String]) -> Result<Vec<Scene>> {
    let path = if path.is_dir() {
        &path.join(FILE_NAME)
    } else {
        path
    };
    let cases = read::cases(path, &simpler_capture::read_text(path)?)?;
    let names = || cases.iter().map(|it| &*it.name).filter(|it| !it.is_empty());
    for name in wanted {
        position(&path.display().to_string(), "--case", name, names())?;
    }
    let is_wanted = |case: &Scene| wanted.is_empty() || wanted.contains(&case.name);
    Ok(cases.into_iter().filter(is_wanted).collect())
}

impl Scene {
    /// The places of the tensors that are inputs only by default, and which tasks may therefore write.
    pub(super) fn scratch_inputs(&self) -> Vec<usize> {
        let is_scratch = |it: &Tensor| it.direction == Direction::In && !it.has_stated_direction;
        Vec::from_iter((0..self.tensors.len()).filter(|&index| is_scratch(&self.tensors[index])))
    }

    /// The place of the tensor `name`, which `flag` gave.
    pub(super) fn tensor(&self, flag: &str, name: &str) -> Result<usize, Usage> {
        let names = self.tensors.iter().map(|it| &*it.name);
        position(&self.full_name, flag, name, names)
    }

    pub(super) fn tensor_files(&self) -> Vec<(String, &Path)> {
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
}
