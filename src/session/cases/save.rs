//! The files of `--save`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use simpler_capture::{atomic, tensor_file};
use simpler_host::Direction;

use super::request::Request;
use crate::case::{Case, Job};
use crate::observer::{Observer, Usage};

/// Files that were found fit to write, before the run.
pub(super) struct Saves<'a>(Vec<SavedFile<'a>>);

struct SavedFile<'a> {
    /// As the user first spelled it.
    path: &'a Path,
    /// The same for every spelling.
    target: PathBuf,
    tensors: Vec<&'a str>,
}

impl<'a> Saves<'a> {
    /// Refuses any `--save` that would fail, or lose an input or another tensor.
    pub(super) fn plan(case: &Case, request: &'a Request) -> Result<Self> {
        let mut files = Vec::<SavedFile<'_>>::new();
        for (name, path) in &request.save {
            case.check_save(name)?;
            check_writable(path)?;
            let target = atomic::target(path)?;
            match files.iter_mut().find(|it| it.target == target) {
                Some(file) if file.tensors.contains(&name.as_str()) => {}
                Some(file) => file.tensors.push(name),
                None => files.push(SavedFile {
                    path,
                    target,
                    tensors: vec![name],
                }),
            }
        }
        let given =
            (request.overrides.input.iter()).map(|(name, path)| (name.clone(), path.as_path()));
        let inputs = Vec::from_iter(given.chain(case.tensor_files()));
        for file in &files {
            for (name, input) in &inputs {
                ensure!(
                    !fs::canonicalize(input).is_ok_and(|it| it == file.target),
                    Usage(format!(
                        "--save would overwrite {}, which {name} is read from; name another file",
                        file.path.display()
                    ))
                );
            }
            tensor_file::check_write(file.path, &file.tensors)?;
        }
        Ok(Self(files))
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|file| file.path.to_owned()).collect()
    }

    pub(super) fn write(&self, job: &Job, observer: &mut dyn Observer) -> Result<()> {
        for file in &self.0 {
            let notes = observer.stage("saving", |_| file.write(job))?;
            notes.iter().for_each(|note| observer.note(note));
        }
        Ok(())
    }
}

impl SavedFile<'_> {
    /// Returns a note on each conversion, and on each tensor that the run could not change.
    fn write(&self, job: &Job) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let mut arrays = Vec::new();
        for name in &self.tensors {
            let tensor = job.tensors.iter().find(|it| it.name == *name);
            let tensor = tensor.with_context(|| format!("there is no tensor {name}"))?;
            if tensor.direction == Direction::In {
                notes.push(format!(
                    "{name} is an input, so it is saved as it was before the run"
                ));
            }
            arrays.push(tensor.to_array()?);
        }
        let tensors = Vec::from_iter(self.tensors.iter().copied().zip(&arrays));
        notes.extend(tensor_file::write(self.path, &tensors)?);
        Ok(notes)
    }
}

/// Makes sure that `file` can be written, so that a finished run is not thrown away.
fn check_writable(file: &Path) -> Result<()> {
    let cannot = || format!("cannot write {}", file.display());
    ensure!(!file.is_dir(), "{}: it is a folder", cannot());
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty());
    let probe = tempfile::tempfile_in(folder.unwrap_or(Path::new(".")));
    probe.map(drop).with_context(cannot)
}
