//! A capture folder: which files it holds, what state it is in, and how a run replaces it.
//!
//! A folder holds one capture, or the [parts](Part) of a run on several chips or of several steps.
//! It is wholly one run's, or its manifest is marked: see [`Recording`].

mod clear;
mod kept;
pub mod output;
mod parts;
mod recording;
mod replaced_part;
mod search;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::file_path::{entries, name_of};
use crate::manifest::Manifest;
use crate::{FilePath, Provenance, ownership};
use table::{Origin, TABLE};

pub use parts::{Part, Parts, Place};
pub use recording::{Claim, EarlierRun, PartsRecording, Recording};
pub use search::OUTPUTS;
pub use table::CaptureFile;

/// A folder lacks what was asked of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FindError {
    /// The run was not asked to record the file, or it failed and may not have got to.
    #[error(
        "{} holds no {}; {}", folder.display(), file.name(),
        failure.clone().unwrap_or_else(|| format!("a run with {} writes one", file.flag()))
    )]
    NotCaptured {
        /// Where it was sought.
        folder: PathBuf,
        /// What was sought.
        file: CaptureFile,
        /// The mark of a run that failed.
        failure: Option<String>,
    },
    /// The run did not get to write the file.
    #[error("{} holds no {}; {cause}", folder.display(), file.name())]
    Marked {
        /// Where it was sought.
        folder: PathBuf,
        /// What was sought.
        file: CaptureFile,
        /// The folder's [marks](CaptureDir::marks).
        cause: String,
    },
    /// Only the folder's parts have the file.
    #[error(
        "{} holds the captures of several {parts}; name one, such as {}",
        folder.display(), first.display()
    )]
    SeveralParts {
        /// Where it was sought.
        folder: PathBuf,
        /// What its parts are.
        parts: Parts,
        /// The first part that has it.
        first: PathBuf,
    },
    /// The folder holds several logs, and none has the usual name.
    #[error("{} holds several logs; name one of them", .0.display())]
    SeveralLogs(PathBuf),
}

/// A capture folder, which need not exist. Its manifest is read once, when it is first needed.
#[derive(Clone, Debug)]
pub struct CaptureDir {
    path: PathBuf,
    /// A file that the user named, which counts in place of the folder's own of that kind.
    named: Option<(CaptureFile, FilePath)>,
    manifest: OnceLock<Result<Option<Manifest>, String>>,
}

impl CaptureDir {
    /// The capture in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self {
            path: folder.into(),
            named: None,
            manifest: OnceLock::new(),
        }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where simpler writes `file`.
    pub fn path_of(&self, file: CaptureFile) -> PathBuf {
        self.path.join(file.name())
    }

    /// The file under any of its names, gzipped or not.
    pub fn find(&self, file: CaptureFile) -> Option<FilePath> {
        let usual = self.path_of(file);
        if self.named.is_none() && usual.is_file() {
            return Some(usual.into());
        }
        self.find_all(file).into_iter().next()
    }

    /// Every file of this kind. A gzipped copy gives way to the file itself.
    pub fn find_all(&self, file: CaptureFile) -> Vec<FilePath> {
        match &self.named {
            Some((kind, path)) if *kind == file => vec![path.clone()],
            _ if self.is_set_aside() => Vec::new(),
            _ => without_copies(self.named_as(file)),
        }
    }

    /// Like [`find`](Self::find), with an error that says why the file is missing.
    pub fn require(&self, file: CaptureFile) -> Result<FilePath, FindError> {
        self.find(file).ok_or_else(|| self.missing(file))
    }

    fn missing(&self, file: CaptureFile) -> FindError {
        let folder = self.path.clone();
        let was_lost = (self.manifest()).is_some_and(|it| it.lost.contains_key(file.name()));
        let mut parts = self.parts().into_iter();
        if let Some(part) = parts.find(|part| part.dir.find(file).is_some()) {
            FindError::SeveralParts {
                folder,
                parts: part.place.kind(),
                first: part.dir.path,
            }
        } else if was_lost || self.is_unfinished() {
            let cause = self.marks().join("; ");
            FindError::Marked {
                folder,
                file,
                cause,
            }
        } else {
            let failure = self.manifest().and_then(Manifest::mark);
            FindError::NotCaptured {
                folder,
                file,
                failure,
            }
        }
    }

    /// All that has one of the names of `file`, in the order of those names.
    fn named_as(&self, file: CaptureFile) -> Vec<PathBuf> {
        let mut listing = match file.subfolder() {
            Some(subfolder) => Vec::from_iter(entries(&self.path.join(subfolder))),
            None => Vec::from_iter(entries(&self.path)),
        };
        listing.sort();
        let mut found = Vec::new();
        for pattern in file.patterns() {
            let fits =
                |it: &mut PathBuf| table::matches(pattern, name_of(it).trim_end_matches(".gz"));
            found.extend(listing.extract_if(.., fits));
        }
        found
    }

    /// Whether the file that the user named is an earlier run's, so that nothing beside it is its own.
    fn is_set_aside(&self) -> bool {
        let name = self.named.as_ref().map(|(_, path)| name_of(path));
        name.is_some_and(|name| ownership::name_before_set_aside(&name).is_some())
    }

    /// Whether it holds anything of a run but a log.
    pub fn has_records(&self) -> bool {
        let rows = TABLE.iter().filter(|row| row.origin != Origin::Derived);
        let mut files = rows
            .map(|row| row.file)
            .filter(|&it| it != CaptureFile::Log);
        files.any(|file| self.find(file).is_some()) || !self.parts().is_empty()
    }

    /// The logs of the run: those with the usual names, or else the only one. A part that has none
    /// has its run's.
    pub fn logs(&self) -> Result<Vec<FilePath>, FindError> {
        let mut logs = self.find_all(CaptureFile::Log);
        if logs.is_empty() {
            logs = self.every_log();
            if logs.len() > 1 {
                return Err(FindError::SeveralLogs(self.path.clone()));
            }
        }
        if !logs.is_empty() {
            logs.sort();
            return Ok(logs);
        }
        let of_run = self.run_folder().and_then(|run| run.logs().ok());
        of_run.ok_or_else(|| self.missing(CaptureFile::Log))
    }

    /// Every log in the folder, whatever its name, in order.
    pub fn every_log(&self) -> Vec<FilePath> {
        let is_log = |path: &PathBuf| name_of(path).trim_end_matches(".gz").ends_with(".log");
        let mut logs = without_copies(entries(&self.path).filter(is_log));
        logs.sort();
        logs
    }

    fn read_manifest(&self) -> &Result<Option<Manifest>, String> {
        self.manifest.get_or_init(|| {
            let path = self.find(CaptureFile::Manifest);
            let manifest = path.map(|path| Manifest::read(&path)).transpose();
            manifest.map_err(|error| error.to_string())
        })
    }

    /// Its manifest. Other writers' captures have none, and a bad one is among the [marks](Self::marks).
    pub fn manifest(&self) -> Option<&Manifest> {
        self.read_manifest().as_ref().ok()?.as_ref()
    }

    /// What made it, as far as its manifest says.
    pub fn provenance(&self) -> Provenance {
        let manifest = self.manifest();
        manifest.map(|it| it.provenance.clone()).unwrap_or_default()
    }

    /// Whether the run that was timed had the PMU on. Without a manifest, its counters show that.
    pub fn had_pmu(&self) -> bool {
        let has_counters = || self.find(CaptureFile::Pmu).is_some();
        self.manifest().map_or_else(has_counters, Manifest::had_pmu)
    }

    /// Whether it, or the run that it is a part of, was interrupted or is still being written.
    pub fn is_unfinished(&self) -> bool {
        self.manifest().is_some_and(|it| it.unfinished)
            || self.run_folder().is_some_and(|run| run.is_unfinished())
    }

    /// Why the folder is not a whole capture of a run that succeeded, as warnings.
    pub fn marks(&self) -> Vec<String> {
        let manifest = match self.read_manifest() {
            Ok(manifest) => manifest.as_ref(),
            Err(error) => return vec![format!("{error}; so the capture may be partial")],
        };
        let mut marks = Vec::from_iter(manifest.and_then(Manifest::mark));
        if marks.is_empty() {
            marks.extend(self.mark_from_run());
        }
        let mixture = |dir: Self| dir.manifest()?.mixture();
        marks.extend(self.and_runs_above().find_map(mixture));
        for name in manifest.iter().flat_map(|it| it.lost.keys()) {
            let file = CaptureFile::named(&name_of(Path::new(name)));
            if file.is_some_and(|file| self.find(file).is_none()) {
                marks.push(format!(
                    "the capture is incomplete: {name} could not be written"
                ));
            }
        }
        marks
    }

    /// Itself, and then each folder that it is a part of.
    fn and_runs_above(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.clone()), Self::run_folder)
    }

    /// Of several runs in one recording, only the parts of one that failed are marked.
    fn mark_from_run(&self) -> Option<String> {
        let unfinished = |run: Self| run.manifest().filter(|it| it.unfinished)?.mark();
        let failed = || {
            let in_host = Place {
                node: None,
                ..self.place()?
            };
            let run = self.run_folder()?;
            let error = run.manifest()?.failed_parts.get(&in_host.to_string())?;
            Some(format!("it is part of a run that failed: {error}"))
        };
        // Each node numbers its own parts, so the root cannot list those of its run.
        let failed_elsewhere = || {
            self.place()?.node?;
            let root = self.run_folder()?.run_folder()?;
            let error = root.manifest()?.error.as_ref()?;
            Some(format!("it is from a job in which a run failed: {error}"))
        };
        let unfinished = self.and_runs_above().find_map(unfinished);
        unfinished.or_else(failed).or_else(failed_elsewhere)
    }

    /// The [marks](Self::marks), and how many records `file` lacks.
    pub fn warnings(&self, file: CaptureFile) -> Vec<String> {
        let name = file.name();
        let lost = self.manifest().and_then(|it| it.lost.get(name));
        let lost = lost.filter(|&&lost| lost != 0 && self.find(file).is_some());
        let warn = |lost| format!("the capture is incomplete; records lost from {name}: {lost}");
        self.marks().into_iter().chain(lost.map(warn)).collect()
    }
}

/// The files among `paths`, less any gzipped copy of another.
fn without_copies(paths: impl IntoIterator<Item = PathBuf>) -> Vec<FilePath> {
    let is_copy = |path: &Path| name_of(path).ends_with(".gz") && path.with_extension("").is_file();
    let files = paths.into_iter().filter(|it| it.is_file() && !is_copy(it));
    files.map(FilePath::from).collect()
}
