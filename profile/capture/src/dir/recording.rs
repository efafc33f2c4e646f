//! Replaces a folder's capture with a new run's.
//!
//! 1. The manifest is replaced by one that is marked `unfinished`. If that fails, nothing has changed.
//! 2. The earlier run is [cleared](super::clear) away.
//! 3. The new files are written, each atomically.
//! 4. The manifest is written again, without the mark.
//!
//! So wherever the process dies, the folder is wholly one run's or is marked, and it never holds
//! files of two runs.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::clear::Clearing;
use super::kept::Kept;
use super::table::{Origin, TABLE};
use super::{CaptureDir, CaptureFile, Parts, Place, parts};
use crate::atomic::{self, WriteError};
use crate::manifest::Manifest;
use crate::{folder_of, modes, ownership};

/// Tells one writing of a manifest from the next: its inode and its modification time.
type Revision = Option<(u64, SystemTime)>;

/// Keeps other threads and processes from replacing a folder's capture.
#[derive(Debug)]
pub(super) struct Lock(Option<File>);

impl Lock {
    pub(super) fn take(folder: &Path) -> Self {
        // Some file systems have no locks.
        Self(File::open(folder).ok().filter(|it| it.lock().is_ok()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing it is not enough once the process has forked.
        _ = self.0.as_ref().map(File::unlock);
    }
}

/// Makes every other run refuse a folder while a session records into it. It is a lock on the log.
#[derive(Debug)]
pub struct Claim {
    _lock: Lock,
}

/// One capture that is being written. Unless it is committed, its folder stays marked.
#[derive(Debug)]
#[must_use = "the folder stays marked until `commit`"]
pub struct Recording {
    dir: CaptureDir,
    manifest: Manifest,
    /// Whether all of the earlier run has gone.
    cleared: Result<(), WriteError>,
    _lock: Lock,
}

impl CaptureDir {
    /// Makes the folder, and makes sure that files can be written there.
    pub fn create(&self) -> Result<(), WriteError> {
        self.check_unclaimed()?;
        let probe = fs::create_dir_all(&self.path).and_then(|()| tempfile::tempfile_in(&self.path));
        probe.map(drop).map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => {
                WriteError::new(&self.path, ErrorKind::NotADirectory.into())
            }
            _ => WriteError::new(&self.path, cause),
        })
    }

    pub(super) fn check_unclaimed(&self) -> Result<(), WriteError> {
        let log = self.path_of(CaptureFile::Log);
        let is_locked = |log: File| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock));
        if log.is_file() && File::open(log).is_ok_and(is_locked) {
            let problem = "other runs are being recorded into it already; name another folder";
            return Err(WriteError::new(&self.path, io::Error::other(problem)));
        }
        Ok(())
    }

    /// Makes the folder, and keeps others from replacing its capture.
    fn lock_for_new_run(&self) -> Result<Lock, WriteError> {
        self.create()?;
        let lock = Lock::take(&self.path);
        // A session may have begun while this waited.
        self.check_unclaimed()?;
        self.detach_from_other_run().map(|()| lock)
    }

    /// Marks the folder and clears it, for a run that is going to write `files`.
    pub fn begin(
        &self,
        manifest: Manifest,
        files: &[CaptureFile],
    ) -> Result<Recording, WriteError> {
        let lock = self.lock_for_new_run()?;
        let mut replaced = files.to_vec();
        if files.contains(&CaptureFile::ArgsDump) {
            replaced.push(CaptureFile::ArgsPayloads);
        }
        // Counters from a further run go with the timeline that they were added to.
        if files.contains(&CaptureFile::Swimlane) && !Self::at(&self.path).had_pmu() {
            replaced.push(CaptureFile::Pmu);
        }
        self.write_manifest(&manifest.marked_unfinished())?;
        let mut clearing = Clearing::of(self);
        clearing.all_but_the_log(&replaced);
        clearing.earlier_log();
        Ok(Recording {
            dir: Self::at(&self.path),
            manifest,
            cleared: clearing.finish().map(drop),
            _lock: lock,
        })
    }

    /// Marks the capture that this process has written here, to add `file` from a further run.
    pub fn reopen(&self, file: CaptureFile) -> Result<Recording, WriteError> {
        let lock = Lock::take(&self.path);
        let dir = Self::at(&self.path);
        let is_own = |it: &&Manifest| !it.unfinished && it.pid == Some(std::process::id());
        let Some(mut manifest) = dir.manifest().filter(is_own).cloned() else {
            let cause = io::Error::other("its capture is gone");
            return Err(WriteError::new(&self.path_of(file), cause));
        };
        manifest.lost.remove(file.name());
        self.write_manifest(&manifest.marked_unfinished())?;
        let mut clearing = Clearing::of(self);
        clearing.derived();
        clearing.files(file, true);
        Ok(Recording {
            cleared: clearing.finish().map(drop),
            dir,
            manifest,
            _lock: lock,
        })
    }

    /// Marks the folder and clears it, for a run on several chips or of several steps. It then has an
    /// empty log. Other runs are refused until the [`Claim`] is dropped.
    pub fn begin_parts(&self, parts: Parts) -> Result<(PartsRecording, Claim), WriteError> {
        let _lock = self.lock_for_new_run()?;
        if let Some(foreign) = parts::in_the_way(&self.path, parts) {
            let foreign = foreign.display();
            let problem = format!("{foreign} is in the way, and is not from an earlier run");
            return Err(WriteError::new(&self.path, io::Error::other(problem)));
        }
        let mut manifest = Manifest::new(Default::default());
        manifest.pid = Some(std::process::id());
        self.write_manifest(&manifest.marked_unfinished())?;
        let mut clearing = Clearing::of(self);
        clearing.all_but_the_log(&[]);
        clearing.files(CaptureFile::Log, false);
        let kept = clearing.finish()?;
        // Every process of the run appends to it.
        let log = self.path_of(CaptureFile::Log);
        let created = File::options().create(true).append(true).open(&log);
        let created = created.map_err(|cause| WriteError::new(&log, cause))?;
        // A link to a device, such as /dev/null, would claim every folder that has one.
        let locked = Some(created).filter(|it| log.is_file() && it.lock().is_ok());
        modes::restore_under(&self.path);
        let recording = PartsRecording {
            dir: Self::at(&self.path),
            manifest,
            revision: self.revision(),
            kept,
        };
        Ok((
            recording,
            Claim {
                _lock: Lock(locked),
            },
        ))
    }

    /// Makes `other` a copy of this capture's records, less the log.
    pub fn copy_to(&self, other: &Self) -> Result<(), WriteError> {
        let recorded = TABLE.iter().filter(|row| row.origin == Origin::Recorded);
        let mut sources = Vec::new();
        for file in recorded
            .map(|row| row.file)
            .filter(|&it| it != CaptureFile::Log)
        {
            // Opened first, in case the two folders are one.
            match File::open(self.path_of(file)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                source => sources.push((file, source)),
            }
        }
        let files = Vec::from_iter(sources.iter().map(|(file, _)| *file));
        let manifest = self.manifest().cloned();
        let manifest = manifest.unwrap_or_else(|| Manifest::new(Default::default()));
        let recording = other.begin(manifest, &files)?;
        for (file, source) in sources {
            let path = other.path_of(file);
            let source = fs::create_dir_all(folder_of(&path)).and(source);
            atomic::write(&path, |out| io::copy(&mut source?, out).map(drop))?;
        }
        recording.commit()
    }

    /// Writes the log of the run that has just been recorded here.
    pub fn write_log(&self, mut text: impl Read) -> Result<(), WriteError> {
        let path = self.make_room(CaptureFile::Log)?;
        atomic::write(&path, |out| io::copy(&mut text, out).map(drop))
    }

    fn make_room(&self, file: CaptureFile) -> Result<PathBuf, WriteError> {
        let path = self.path_of(file);
        if let Some(moved) = ownership::make_room(&path)? {
            ::log::warn!("{moved}");
        }
        Ok(path)
    }

    pub(super) fn write_manifest(&self, manifest: &Manifest) -> Result<(), WriteError> {
        manifest.write(&self.make_room(CaptureFile::Manifest)?)
    }

    fn revision(&self) -> Revision {
        let found = fs::metadata(self.path_of(CaptureFile::Manifest)).ok()?;
        Some((found.ino(), found.modified().ok()?))
    }
}

impl Recording {
    /// Where to write `file`.
    pub fn path_of(&self, file: CaptureFile) -> PathBuf {
        self.dir.path_of(file)
    }

    /// Notes that `file` lacks so many records.
    pub fn lose(&mut self, file: CaptureFile, records: u64) {
        self.manifest.lost.insert(file.name().to_owned(), records);
    }

    /// How many records its files lack.
    pub fn lost(&self) -> u64 {
        self.manifest.lost.values().sum()
    }

    /// Takes the mark off, unless something of the earlier run could not be moved.
    pub fn commit(self) -> Result<(), WriteError> {
        self.cleared?;
        self.dir.write_manifest(&self.manifest)
    }
}

/// The folder of a run whose parts are being written. Each part is a [`Recording`] of its own, and
/// the folder is marked whenever more are on their way.
#[derive(Debug)]
pub struct PartsRecording {
    dir: CaptureDir,
    manifest: Manifest,
    revision: Revision,
    /// The earlier run, until the first commit.
    kept: Kept,
}

impl PartsRecording {
    /// Whether no other run has taken the folder over, and nobody has deleted it.
    pub fn is_current(&self) -> bool {
        self.dir.revision() == self.revision
    }

    /// Notes why the run that has these `parts` failed. The folder's own error is the first.
    pub fn fail(&mut self, error: String, parts: &[Place]) {
        let parts = parts.iter().map(|it| (it.to_string(), error.clone()));
        self.manifest.failed_parts.extend(parts);
        self.manifest.partial = true;
        self.manifest.error.get_or_insert(error);
    }

    /// Takes the mark off.
    pub fn commit(&mut self) -> Result<(), WriteError> {
        let _lock = Lock::take(self.dir.path());
        if self.is_current() {
            std::mem::take(&mut self.kept).delete_if_replaced();
            modes::restore_under(self.dir.path());
            ownership::mark(&self.dir.path_of(CaptureFile::Log));
            self.dir.write_manifest(&self.manifest)?;
            self.revision = self.dir.revision();
        }
        Ok(())
    }

    /// Marks the folder again, for more parts, and clears what was drawn from those so far.
    pub fn resume(&mut self) -> Result<(), WriteError> {
        let _lock = Lock::take(self.dir.path());
        self.dir
            .write_manifest(&self.manifest.marked_unfinished())?;
        self.revision = self.dir.revision();
        let mut clearing = Clearing::of(&self.dir);
        clearing.derived();
        clearing.finish().map(drop)
    }
}

impl Drop for PartsRecording {
    fn drop(&mut self) {
        // Only now has every process stopped adding to the log.
        if self.is_current() {
            ownership::mark(&self.dir.path_of(CaptureFile::Log));
        }
    }
}

/// What a folder held before a run. A run that fails before it starts records nothing, and then
/// nothing of it, such as its log, may be put beside the earlier run's files.
#[derive(Clone, Debug)]
pub struct EarlierRun {
    dir: CaptureDir,
    revision: Revision,
}

impl EarlierRun {
    /// Notes what `folder` holds now.
    pub fn note(folder: &Path) -> Self {
        let dir = CaptureDir::at(folder);
        let revision = dir.revision();
        Self { dir, revision }
    }

    /// Whether a run of this process has replaced it.
    pub fn is_replaced(&self) -> bool {
        let dir = CaptureDir::at(self.dir.path());
        let is_own = |it: &Manifest| it.pid == Some(std::process::id());
        dir.revision() != self.revision && dir.manifest().is_some_and(is_own)
    }
}
