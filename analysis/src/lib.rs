//! Reports and traces computed from simpler's artifacts.
//!
//! Every analysis is load, compute, render:
//!
//! 1. [`Capture`] loads a swimlane with its graph and names; `Runs` and `SpanLog` load logs.
//! 2. A module named after its command computes a serialisable report. Times in it are integers,
//!    and a figure that was not measured is absent.
//! 3. The report's `Display` is its text.
//!
//! Nothing here prints. What the user should be told comes back as warnings.
#![forbid(unsafe_code)]

mod account;
mod basis;
mod byte_runs;
mod capture;
pub mod core_swimlane;
pub mod critical_path;
pub mod deps_viewer;
pub mod device_log;
pub mod diff;
pub mod dump_viewer;
mod error;
pub mod hazards;
mod host_lanes;
mod locate;
mod mean;
mod names;
mod order;
mod overhead;
mod page;
pub mod pmu;
mod reach;
pub mod report;
mod runs;
#[cfg(test)]
mod sample;
pub mod sched_overhead;
mod schedule;
pub mod scope_stats_plot;
mod share;
mod span_log;
pub mod strace_timing;
pub mod swimlane_converter;
mod task_graph;
pub mod text;
mod trace;
pub mod what_if;

pub use capture::{Capture, Sources};
pub use error::Error;
pub use mean::Mean;
pub use trace::{TraceCounts, Window};
