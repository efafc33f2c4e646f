//! Writes a dump while its arguments arrive.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Entry;
use super::document::{Counts, Document, usual_payloads};
use crate::atomic::{self, WriteError};
use crate::pending::PendingFile;
use crate::{CaptureDir, CaptureFile, Provenance, folder_of, rows};

/// At this level, a dump with no payload has no file for them.
const HYBRID: u8 = 3;

/// Streams payloads to a temporary file and keeps only the entries. Nothing gets its real name
/// before [`finish`](Self::finish).
#[derive(Debug)]
pub struct Writer {
    dir: CaptureDir,
    level: u8,
    provenance: Provenance,
    entries: Vec<Entry>,
    payloads: PendingFile,
    written: u64,
    /// Bytes that the last entry announced and has not got yet.
    awaited: u64,
}

impl Writer {
    /// Starts a dump of `level` (1 to 3) in the `args_dump` folder of `capture`, which it creates.
    pub fn create(capture: &Path, level: u8, provenance: Provenance) -> Result<Self, WriteError> {
        let dir = CaptureDir::at(capture);
        let path = dir.path_of(CaptureFile::ArgsPayloads);
        let opened = fs::create_dir_all(folder_of(&path)).and_then(|()| PendingFile::create(&path));
        let payloads = opened.map_err(|cause| WriteError::new(&path, cause))?;
        Ok(Self {
            dir,
            level,
            provenance,
            entries: Vec::new(),
            payloads,
            written: 0,
            awaited: 0,
        })
    }

    /// Starts the next argument. It stays `truncated` until it has got its `bin_size` bytes.
    pub fn begin(&mut self, entry: Entry) {
        self.awaited = entry.bin_size;
        self.entries.push(Entry {
            bin_offset: if self.awaited > 0 { self.written } else { 0 },
            bin_size: 0,
            truncated: self.awaited > 0,
            ..entry
        });
    }

    /// Adds to the payload of the last argument. Bytes beyond what it announced, such as a
    /// record's padding, are left out.
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), WriteError> {
        let Some(entry) = self.entries.last_mut() else {
            return Ok(());
        };
        let taken = usize::try_from(self.awaited).map_or(bytes.len(), |it| it.min(bytes.len()));
        let written = self.payloads.out.write_all(&bytes[..taken]);
        written.map_err(|cause| {
            WriteError::new(&self.dir.path_of(CaptureFile::ArgsPayloads), cause)
        })?;
        self.written += taken as u64;
        self.awaited -= taken as u64;
        entry.bin_size += taken as u64;
        entry.truncated = self.awaited > 0;
        Ok(())
    }

    /// Gives both files their names, and returns the manifest's path.
    pub fn finish(mut self, dropped_records: u64) -> Result<PathBuf, WriteError> {
        let has_payloads = self.level != HYBRID || self.written > 0;
        if has_payloads {
            let path = self.dir.path_of(CaptureFile::ArgsPayloads);
            (self.payloads.commit()).map_err(|cause| WriteError::new(&path, cause))?;
        }
        (self.entries).sort_unstable_by_key(|it| (it.task.to_bits(), it.stage, it.index, it.role));
        let document = Document {
            run_dir: CaptureFile::ArgsDump.subfolder().unwrap_or_default(),
            bin_format: Default::default(),
            dump_args_level: Some(self.level),
            counts: Counts::of(&self.entries),
            dropped_records,
            dropped_overwrite: 0,
            bin_file: usual_payloads().filter(|_| has_payloads),
            provenance: self.provenance,
            args: self.entries,
        };
        let path = self.dir.path_of(CaptureFile::ArgsDump);
        atomic::write(&path, |out| rows::write(out, &document))?;
        Ok(path)
    }
}
