//! Clears an earlier run out of a folder, so that no reader mixes it with a new one.
//!
//! Only files that simpler wrote and nobody has changed are deleted: those that it derived, and the
//! records that the new run replaces. All else is renamed to `NAME.old`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::kept::Kept;
use super::table::{Origin, TABLE};
use super::{CaptureDir, CaptureFile, parts};
use crate::atomic::WriteError;
use crate::file_path::name_of;
use crate::pending::{follow_links, is_stream};
use crate::{modes, ownership};

/// One pass over a folder. What cannot be moved does not stop the rest.
pub(super) struct Clearing<'a> {
    dir: &'a CaptureDir,
    failure: Option<WriteError>,
    kept: Kept,
}

impl<'a> Clearing<'a> {
    pub(super) fn of(dir: &'a CaptureDir) -> Self {
        Self {
            dir,
            failure: None,
            kept: Kept::default(),
        }
    }

    /// Clears what commands have drawn from the records.
    pub(super) fn derived(&mut self) {
        for row in TABLE.iter().filter(|row| row.origin == Origin::Derived) {
            self.files(row.file, true);
        }
    }

    /// The same, in a folder that no run has made its own: nothing of the user's is moved.
    pub(super) fn own_derived(&mut self) {
        for row in TABLE.iter().filter(|row| row.origin == Origin::Derived) {
            let found = self.dir.named_as(row.file).into_iter();
            (found.filter(|it| ownership::is_ours(it)))
                .for_each(|it| self.file(row.file, &it, true));
        }
    }

    /// Clears what is derived, the records but for the log, and the parts. The new run writes `replaced`.
    pub(super) fn all_but_the_log(&mut self, replaced: &[CaptureFile]) {
        self.derived();
        for row in TABLE.iter().filter(|row| row.origin == Origin::Recorded) {
            if row.file != CaptureFile::Log {
                self.files(row.file, replaced.contains(&row.file));
            }
        }
        let folder = self.dir.path();
        for subfolder in TABLE.iter().filter_map(|row| row.file.subfolder()) {
            let is_used = replaced.iter().any(|it| it.subfolder() == Some(subfolder));
            if !is_used {
                // This fails unless it is empty.
                _ = fs::remove_dir(folder.join(subfolder));
            }
        }
        for part in parts::of_earlier_runs(folder) {
            self.clear(&part, false);
        }
    }

    /// Clears the log, unless this process is writing it.
    pub(super) fn earlier_log(&mut self) {
        for path in self.dir.named_as(CaptureFile::Log) {
            if ownership::is_ours(&path) || !is_of_this_process(&path).unwrap_or(false) {
                self.file(CaptureFile::Log, &path, true);
            }
        }
    }

    /// Clears every file of one kind.
    pub(super) fn files(&mut self, file: CaptureFile, may_delete: bool) {
        for path in self.dir.named_as(file) {
            self.file(file, &path, may_delete);
        }
    }

    fn file(&mut self, file: CaptureFile, path: &Path, may_delete: bool) {
        let is_there = match file {
            CaptureFile::DumpExport => path.is_dir() && !path.is_symlink(),
            _ => path.is_file() && !is_stream(path),
        };
        if is_there {
            self.clear(path, may_delete && file.has_own_name(&name_of(path)));
        }
    }

    fn clear(&mut self, path: &Path, may_delete: bool) {
        modes::remember(path);
        // A link stays, and the new file is written through it.
        let target = follow_links(path).unwrap_or_else(|_| PathBuf::from(path));
        let cleared = match may_delete && ownership::is_ours(&target) {
            true if target.is_dir() => fs::remove_dir_all(target),
            true => fs::remove_file(target),
            false => ownership::set_aside(path).map(|moved| self.kept.0.push(moved)),
        };
        if let Err(cause) = cleared {
            let problem = format!("an earlier one is there, and cannot be moved: {cause}");
            let cause = io::Error::new(cause.kind(), problem);
            self.failure.get_or_insert(WriteError::new(path, cause));
        }
    }

    pub(super) fn finish(self) -> Result<Kept, WriteError> {
        self.failure.map_or(Ok(self.kept), Err)
    }
}

/// Whether a log is this process's stderr, as after `2> DIR/run.log`, or a copy of that.
fn is_of_this_process(path: &Path) -> io::Result<bool> {
    const TAIL_BYTES: u64 = 64 << 10;
    let found = fs::metadata(path)?;
    let stderr = rustix::fs::fstat(io::stderr())?;
    if found.len() == 0 || stderr.st_dev == found.dev() && stderr.st_ino == found.ino() {
        return Ok(true);
    }
    let mut log = File::open(path)?;
    log.seek(SeekFrom::Start(found.len().saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    log.take(TAIL_BYTES).read_to_end(&mut tail)?;
    let own = format!(" pid={} ", std::process::id());
    Ok(memchr::memmem::find(&tail, own.as_bytes()).is_some())
}
