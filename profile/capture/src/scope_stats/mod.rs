//! `scope_stats/scope_stats.jsonl`: how full a scope's ring was as the scope began and ended.

mod read;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;
use simpler_abi::RINGS;

use crate::atomic::{self, WriteError};
use crate::json::Emitter;

pub use read::{Reading, read};

const VERSION: u32 = 6;
/// The site of the orchestration function's own scope.
pub const ROOT_SITE: &str = "(unknown):0";

/// The first line: how the run ended, and what its rings could hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Header {
    /// Whether the run failed.
    pub fatal: bool,
    /// Records that were lost.
    pub dropped: u64,
    /// Records that were made, lost ones included.
    pub total: u64,
    /// Each ring's task window.
    pub task_window_max: [u64; RINGS],
    /// Each ring's heap, in bytes.
    pub heap_max: [u64; RINGS],
    /// Each ring's dependency pool.
    pub dep_pool_max: [u64; RINGS],
    /// Entries of the TensorMap; 0 if it has no limit.
    pub tensormap_max: u64,
}

/// A ring, as a scope begins or ends. Each pair is a tail and a head, and both only grow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Where the scope is, as `file:line`, or [`ROOT_SITE`].
    pub site: String,
    /// Whether the scope is ending.
    pub is_end: bool,
    /// Its depth; the function's own is 0.
    pub depth: u16,
    /// Its ring.
    pub ring: u8,
    /// In tasks.
    pub task_window: [u64; 2],
    /// In bytes.
    pub heap: [u64; 2],
    /// In entries.
    pub dep_pool: [u64; 2],
    /// Entries in the TensorMap, which all rings share.
    pub tensormap: u64,
    /// A bit for each ring of which an output has been used after its scope.
    pub late_rings: u64,
}

/// Writes `records` to `path` as they come, atomically. Makes the file's folder if it is missing.
pub fn write(
    path: &Path,
    header: &Header,
    records: impl IntoIterator<Item = io::Result<Record>>,
) -> Result<(), WriteError> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.map_err(|cause| WriteError::new(path, cause))?;
    atomic::write(path, |out| {
        let mut json = Emitter::new(out);
        json.raw("{\"version\":").int(VERSION).raw(",\"fatal\":");
        json.raw(if header.fatal { "true" } else { "false" });
        json.raw(",\"dropped\":").int(header.dropped);
        json.raw(",\"total\":").int(header.total);
        json.raw(",\"task_window_max\":");
        json.ints(header.task_window_max);
        json.raw(",\"heap_max\":").ints(header.heap_max);
        json.raw(",\"dep_pool_max\":").ints(header.dep_pool_max);
        json.raw(",\"tensormap_max\":").int(header.tensormap_max);
        for record in records {
            let record = record?;
            json.raw("}\n{\"site\":").string(&record.site);
            json.raw(",\"phase\":");
            json.string(if record.is_end { "end" } else { "begin" });
            json.raw(",\"depth\":").int(record.depth);
            json.raw(",\"ring\":").int(record.ring);
            for (name, [tail, head]) in [
                (",\"task_window", record.task_window),
                (",\"heap", record.heap),
                (",\"dep_pool", record.dep_pool),
            ] {
                json.raw(name).raw("_start\":").int(tail);
                json.raw(name).raw("_end\":").int(head);
            }
            json.raw(",\"tensormap\":").int(record.tensormap);
            if record.late_rings != 0 {
                json.raw(",\"late_rings\":").int(record.late_rings);
            }
            json.end_row()?;
        }
        json.raw("}");
        json.finish()
    })
}
