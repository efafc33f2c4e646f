//! `scope_stats/scope_stats.jsonl`: how full a scope's ring was as the scope began and ended.

mod read;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use simpler_abi::RINGS;

use crate::atomic::{self, WriteError};

pub use read::{Reading, read};

const VERSION: u32 = 6;
/// The site of the orchestration function's own scope.
pub const ROOT_SITE: &str = "(unknown):0";

/// The first line: how the run ended, and what its rings could hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
        let header = FirstLine {
            version: VERSION,
            header,
        };
        serde_json::to_writer(&mut *out, &header)?;
        for record in records {
            out.write_all(b"\n")?;
            serde_json::to_writer(&mut *out, &Line::from(record?))?;
        }
        out.write_all(b"\n")
    })
}

#[derive(Serialize)]
struct FirstLine<'a> {
    version: u32,
    #[serde(flatten)]
    header: &'a Header,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Begin,
    End,
}

/// A [`Record`] as the file has it.
#[derive(Serialize, Deserialize)]
struct Line {
    site: String,
    phase: Phase,
    depth: u16,
    ring: u8,
    task_window_start: u64,
    task_window_end: u64,
    heap_start: u64,
    heap_end: u64,
    dep_pool_start: u64,
    dep_pool_end: u64,
    tensormap: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    late_rings: u64,
}

impl From<Line> for Record {
    fn from(line: Line) -> Self {
        Self {
            site: line.site,
            is_end: line.phase == Phase::End,
            depth: line.depth,
            ring: line.ring,
            task_window: [line.task_window_start, line.task_window_end],
            heap: [line.heap_start, line.heap_end],
            dep_pool: [line.dep_pool_start, line.dep_pool_end],
            tensormap: line.tensormap,
            late_rings: line.late_rings,
        }
    }
}

impl From<Record> for Line {
    fn from(record: Record) -> Self {
        Self {
            site: record.site,
            phase: if record.is_end {
                Phase::End
            } else {
                Phase::Begin
            },
            depth: record.depth,
            ring: record.ring,
            task_window_start: record.task_window[0],
            task_window_end: record.task_window[1],
            heap_start: record.heap[0],
            heap_end: record.heap[1],
            dep_pool_start: record.dep_pool[0],
            dep_pool_end: record.dep_pool[1],
            tensormap: record.tensormap,
            late_rings: record.late_rings,
        }
    }
}

fn is_zero(value: &u64) -> bool {
    *value == 0
}
