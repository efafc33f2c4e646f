//! Reports and traces computed from simpler's artifacts.
//!
//! Every analysis is load, compute, render:
//!
//! 1. `model` loads a capture once, as a [`Profile`], and defines what the analyses share: the
//!    graph, the schedule, compute, the longest chain, the count of tasks and their names.
//! 2. A pass computes a serialisable result from it. Times in it are integers, and a figure that
//!    was not measured is absent.
//! 3. `render` puts that in words, for the caller's [`Language`].
//!
//! The public module of each command does all three. [`Parts`] repeats it for each step or chip.
//!
//! Nothing here prints. What the user should be told comes back as warnings.
#![forbid(unsafe_code)]

mod commands;
mod error;
mod language;
#[cfg(test)]
mod layers;
mod model;
mod passes;
mod render;
mod trace;

pub use commands::parts::Parts;
pub use commands::{
    after_run, core_swimlane, critical_path, deps_viewer, device_log, diff, dump_viewer, hazards,
    pmu, report, sched_overhead, scope_stats_plot, strace_timing, swimlane_converter, what_if,
};
pub use error::Error;
pub use language::Language;
pub use model::counts::TaskCounts;
pub use model::grounds::{Grounds, Portion};
pub use model::load::Sources;
pub use model::mean::Mean;
pub use model::names::{parse_function, parse_task};
pub use model::profile::Profile;
pub use model::setting::Setting;
pub use render::{Bar, Document, Tone, text};
pub use trace::{TraceCounts, Window};
