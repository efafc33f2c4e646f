//! A device log: the `Thread N:` counter lines of the AICPUs, and what CANN says went wrong.

mod errors;
mod line;
mod read;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::log::Occurrences;

/// All that a log holds of either kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceLog {
    /// In the order of their first lines.
    pub runs: Vec<Run>,
    /// Likewise.
    pub errors: Vec<Mention>,
    /// Counter lines that are cut short or garbled.
    pub damaged: Option<Occurrences>,
    /// The log is gzipped and stops in mid-stream. Everything before that was read.
    pub ends_early: bool,
}

/// The lines of one process, up to the first that a thread says again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// From 1.
    pub first_line: u64,
    /// The process, which only CANN's layout gives.
    pub pid: Option<u32>,
    /// The count of submits that older logs give on a line of its own.
    pub submitted: Option<u64>,
    /// By role and number. One thread may have had both roles.
    pub threads: BTreeMap<(Role, u32), Thread>,
}

/// What a thread did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It submitted tasks.
    Orchestrator,
    /// It dispatched and completed them.
    Scheduler,
}

/// Figures by name, such as `fanout_edges`, `pop_hit` or `wait_ns`.
pub type Counts = BTreeMap<String, u64>;

/// The counters of one thread in one role. Each is there only if its line was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// Tasks that it submitted or completed.
    pub tasks: Option<u64>,
    /// The time in all its phases.
    pub total_ns: Option<u64>,
    /// The time from its start to its end, which for an orchestrator includes the user's code.
    pub elapsed_ns: Option<u64>,
    /// Passes of a scheduler's loop.
    pub loops: Option<u64>,
    /// Whether a scheduler ended by its timeout.
    pub timed_out: bool,
    /// In the log's order.
    pub phases: Vec<Phase>,
    /// `lookups`, `inserts`, `walked`, `longest`, `overlap_checks` and `overlaps`.
    #[serde(skip_serializing_if = "Counts::is_empty")]
    pub tensor_map: Counts,
}

/// A part of a thread's time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Phase {
    /// Its label; for a part of another phase, both, as in `dispatch.pop`.
    pub name: String,
    /// The time in it.
    pub time_ns: u64,
    /// The other figures on its line, less those that follow from them.
    pub counts: Counts,
}

/// What marks a line as being about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    /// One of CANN's error numbers.
    Code(i32),
    /// CANN's handler of the op timeout.
    TaskTimeout,
    /// CANN's report of a failed AICPU entry.
    AicpuFailure,
    /// CANN's report of a core's fault.
    CoreFault,
    /// The level `ERROR`, and none of the others.
    Level,
}

/// The lines that have one sign.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mention {
    /// The sign.
    pub sign: Sign,
    /// How many, and where.
    pub lines: Occurrences,
    /// The start of the first one.
    pub text: String,
}
