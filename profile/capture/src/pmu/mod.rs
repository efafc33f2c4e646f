//! `pmu.csv`: what a core's performance counters held after each kernel.

mod read;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::Path;

use simpler_abi::{CoreKind, TaskId};

use crate::atomic::{self, WriteError};

pub use read::{Header, read};

/// Most counter columns of a file.
pub const MAX_COUNTERS: usize = 10;

/// The columns before the counters.
const LEADING: [&str; 6] = [
    "thread_id",
    "core_id",
    "task_id",
    "func_id",
    "core_type",
    "pmu_total_cycles",
];
/// The column after them.
const EVENT_TYPE: &str = "event_type";

/// One kernel's run on one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The scheduler that served the core.
    pub thread: u32,
    /// The core's index.
    pub core: u32,
    /// The task.
    pub task: TaskId,
    /// The function id.
    pub kernel: u32,
    /// The core's kind.
    pub kind: CoreKind,
    /// The cycles for which the kernel ran.
    pub total_cycles: u64,
    /// By column, from the first; `None` if it was not measured.
    pub counters: [Option<u64>; MAX_COUNTERS],
}

/// Writes `rows` to `path` as they come, atomically. `columns` names the counters.
pub fn write(
    path: &Path,
    columns: &[&str],
    event_type: u8,
    rows: impl IntoIterator<Item = io::Result<Row>>,
) -> Result<(), WriteError> {
    atomic::write(path, |out| {
        let header = [&LEADING, columns, &[EVENT_TYPE]].concat();
        writeln!(out, "{}", header.join(","))?;
        for row in rows {
            let row = row?;
            let task = row.task.to_bits();
            let kind = u8::from(row.kind == CoreKind::Aiv);
            write!(out, "{},{},{task:#018x},", row.thread, row.core)?;
            write!(out, "{},{kind},{},", row.kernel, row.total_cycles)?;
            for column in 0..columns.len() {
                match row.counters.get(column) {
                    Some(Some(count)) => write!(out, "{count},")?,
                    _ => out.write_all(b",")?,
                }
            }
            writeln!(out, "{event_type}")?;
        }
        Ok(())
    })
}
