//! Reads a manifest, and a payload when it is asked for.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path};

use super::document::Document;
use super::{Dump, Entry};
use crate::input::invalid_data;
use crate::{CaptureDir, CaptureFile, ReadError, parse};

impl Dump {
    /// Reads the dump at `path`: a manifest, its folder, or a capture folder.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let dir = CaptureDir::open(Some(path), CaptureFile::ArgsDump);
        let manifest = dir.and_then(|dir| dir.require(CaptureFile::ArgsDump));
        let manifest = manifest.map_err(|_| {
            let mut problem = CaptureDir::at(path).marks();
            let advice = "record one with --dump-args (enable_dump_args)";
            problem.push(format!("it holds no args_dump.json; {advice}"));
            let problem = problem.join("; ");
            ReadError::new(path, io::Error::new(io::ErrorKind::NotFound, problem))
        })?;
        let document: Document = parse::file(&manifest)?;
        if document
            .bin_file
            .as_deref()
            .is_some_and(|it| !is_file_name(it))
        {
            let problem = "bin_file must be a file's bare name";
            return Err(ReadError::invalid(&manifest, problem.to_owned()));
        }
        Ok(Self {
            provenance: document.provenance,
            level: document.dump_args_level,
            dropped_records: document.dropped_records,
            entries: document.args,
            payloads: document.bin_file.map(|name| manifest.with_file_name(name)),
            manifest: manifest.into(),
        })
    }

    /// The bytes that the dump holds of `entry`, which are none if they were overwritten.
    pub fn payload(&self, entry: &Entry) -> Result<Vec<u8>, ReadError> {
        if entry.bin_size == 0 || entry.overwritten {
            return Ok(Vec::new());
        }
        let Some(path) = &self.payloads else {
            let problem = format!("task {} has a payload, but bin_file is null", entry.task);
            return Err(ReadError::invalid(&self.manifest, problem));
        };
        read_payload(path, entry).map_err(|cause| ReadError::new(path, cause))
    }
}

fn read_payload(path: &Path, entry: &Entry) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let start = entry.bin_offset;
    let size = entry.bin_size;
    let length = file.metadata()?.len();
    if start.checked_add(size).is_none_or(|end| end > length) {
        return Err(invalid_data(format!(
            "it is cut short: it has {length} bytes, and argument {} of task {} has {size} \
             from offset {start}",
            entry.index, entry.task
        )));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX))?;
    file.seek(SeekFrom::Start(start))?;
    match file.take(size).read_to_end(&mut bytes)? as u64 {
        read if read == size => Ok(bytes),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn is_file_name(path: &Path) -> bool {
    let parts: Vec<_> = path.components().collect();
    matches!(parts[..], [Component::Normal(_)])
}
