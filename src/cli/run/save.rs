//! The files of `--save`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simpler_capture::{atomic, tensor_file};

use super::{Options, folder, progress};
use crate::cli::{Usage, tell};
use crate::runnable::{Job, Runnable};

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
    pub(super) fn plan(what: &dyn Runnable, options: &'a Options) -> Result<Self> {
        let mut files = Vec::<SavedFile<'_>>::new();
        for (name, path) in &options.save {
            what.check_save(name)?;
            folder::check_writable(path)?;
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
        let given = (options.input.iter()).map(|(name, path)| (name.clone(), path.as_path()));
        let inputs = Vec::from_iter(given.chain(what.tensor_files()));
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

    pub(super) fn paths(&self) -> Vec<&'a Path> {
        self.0.iter().map(|file| file.path).collect()
    }

    pub(super) fn write(&self, job: &dyn Job) -> Result<()> {
        for file in &self.0 {
            let notes = progress::show("saving", |_| file.write(job))?;
            notes.iter().for_each(|note| tell("note", note));
        }
        Ok(())
    }
}

impl SavedFile<'_> {
    /// Returns a note on each conversion.
    fn write(&self, job: &dyn Job) -> Result<Vec<String>> {
        let arrays = self.tensors.iter().map(|name| job.result(name));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let tensors = Vec::from_iter(self.tensors.iter().copied().zip(&arrays));
        Ok(tensor_file::write(self.path, &tensors)?)
    }
}
