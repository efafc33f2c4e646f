//! Writes a dump while its arguments arrive.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Entry, Role, Stage, scalar};
use crate::Provenance;
use crate::atomic::WriteError;
use crate::file_names::{ARGS_DUMP, ARGS_MANIFEST, ARGS_PAYLOADS};
use crate::json::Emitter;
use crate::pending::PendingFile;

/// At this level, a dump with no payload has no file for them.
const HYBRID: u8 = 3;

/// Streams payloads to a temporary file and keeps only the entries. Nothing gets its real name
/// before [`finish`](Self::finish), so a writer that is dropped leaves an older dump as it was.
#[derive(Debug)]
pub struct Writer {
    folder: PathBuf,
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
        let folder = capture.join(ARGS_DUMP);
        let opened = fs::create_dir_all(&folder)
            .and_then(|()| PendingFile::create(&folder.join(ARGS_PAYLOADS)));
        let payloads = opened.map_err(|cause| WriteError::new(&folder, cause))?;
        Ok(Self {
            folder,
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
        written.map_err(|cause| WriteError::new(&self.folder.join(ARGS_PAYLOADS), cause))?;
        self.written += taken as u64;
        self.awaited -= taken as u64;
        entry.bin_size += taken as u64;
        entry.truncated = self.awaited > 0;
        Ok(())
    }

    /// Gives both files their names, and returns the manifest's path.
    pub fn finish(mut self, dropped_records: u64) -> Result<PathBuf, WriteError> {
        let [manifest, payloads] = [ARGS_MANIFEST, ARGS_PAYLOADS].map(|it| self.folder.join(it));
        let in_payloads = |cause| WriteError::new(&payloads, cause);
        let in_manifest = |cause| WriteError::new(&manifest, cause);
        self.payloads.out.flush().map_err(in_payloads)?;
        (self.entries).sort_unstable_by_key(|it| (it.task.to_bits(), it.stage, it.index, it.role));
        let mut listing = PendingFile::create(&manifest).map_err(in_manifest)?;
        (self.emit(&mut listing.out, dropped_records)).map_err(in_manifest)?;
        listing.out.flush().map_err(in_manifest)?;

        // The old manifest goes first, so that it never describes the new payloads.
        listing.remove_old().map_err(in_manifest)?;
        let placed = match self.has_payloads() {
            true => self.payloads.commit(),
            false => self.payloads.remove_old(),
        };
        placed.map_err(in_payloads)?;
        listing.commit().map_err(in_manifest)?;
        Ok(manifest)
    }

    fn has_payloads(&self) -> bool {
        self.level != HYBRID || self.written > 0
    }

    fn emit(&self, out: impl Write, dropped_records: u64) -> io::Result<()> {
        let mut json = Emitter::new(out);
        json.raw("{\"run_dir\":").string(ARGS_DUMP);
        json.raw(r#","bin_format":{"type":"logical_contiguous","byte_order":"little_endian"}"#);
        json.raw(",\"dump_args_level\":").int(self.level);
        emit_counts(&mut json, &self.entries);
        json.raw(",\"dropped_records\":").int(dropped_records);
        json.raw(",\"dropped_overwrite\":0,\"bin_file\":");
        if self.has_payloads() {
            json.string(ARGS_PAYLOADS).raw(",");
        } else {
            json.raw("null,");
        }
        self.provenance.emit(&mut json);
        json.raw("\"args\":").rows(&self.entries, |json, entry| {
            emit_entry(json, entry);
            Ok(())
        })?;
        json.raw("}");
        json.finish()
    }
}

fn emit_counts(json: &mut Emitter<impl Write>, entries: &[Entry]) {
    let mut count = |key, counts: fn(&Entry) -> bool| {
        json.raw(",").string(key).raw(":");
        json.int(entries.iter().filter(|it| counts(it)).count());
    };
    count("total_args", |_| true);
    count("before_dispatch", |it| it.stage == Stage::Before);
    count("after_completion", |it| it.stage == Stage::After);
    count("input_args", |it| it.role == Role::Input);
    count("output_args", |it| it.role == Role::Output);
    count("inout_args", |it| it.role == Role::Inout);
    count("truncated_args", |it| it.truncated);
}

fn emit_entry(json: &mut Emitter<impl Write>, entry: &Entry) {
    let flag = |on| if on { "true" } else { "false" };
    let id = format!("{:#018x}", entry.task.to_bits());
    json.raw("{\"task_id\":\"").raw(&id).raw("\",\"func_id\":");
    match entry.kernels.as_slice() {
        [] => json.raw("[-1]"),
        kernels => json.ints(kernels.iter().copied()),
    };
    json.raw(",\"arg_index\":").int(entry.index);
    json.raw(",\"role\":\"").raw(entry.role.name());
    json.raw("\",\"stage\":\"").raw(entry.stage.name());
    json.raw("\",\"kind\":\"").raw(entry.kind());
    json.raw("\",\"dtype\":\"")
        .raw(entry.dtype.name())
        .raw("\"");
    if let Some(bits) = entry.scalar {
        let value = scalar::spell(entry.dtype, bits);
        json.raw(",\"value\":").raw(&value.to_string());
        if scalar::bits(entry.dtype, &value) != Some(bits) {
            json.raw(",\"value_bits\":").quoted_int(bits);
        }
    }
    json.raw(",\"is_contiguous\":")
        .raw(flag(entry.is_contiguous()));
    json.raw(",\"shape\":").ints(entry.shape.iter().copied());
    json.raw(",\"strides\":")
        .ints(entry.strides.iter().copied());
    json.raw(",\"start_offset\":").int(entry.start_offset);
    json.raw(",\"numel\":").int(entry.numel());
    json.raw(",\"bin_offset\":").int(entry.bin_offset);
    json.raw(",\"bin_size\":").int(entry.bin_size);
    json.raw(",\"truncated\":").raw(flag(entry.truncated));
    json.raw(",\"overwritten\":").raw(flag(entry.overwritten));
    if let Some(cycles) = entry.taken_at {
        json.raw(",\"taken_at\":").int(cycles.0);
    }
    if entry.block_num > 1 {
        json.raw(",\"block_num\":").int(entry.block_num);
    }
    json.raw("}");
}
