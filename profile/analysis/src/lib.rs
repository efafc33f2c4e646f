//! Reports and traces computed from simpler's artifacts.
//!
//! Every analysis is load, compute, render:
//!
//! 1. [`Profile`] loads a swimlane with its graph and names; `Runs` and `SpanLog` load logs.
//! 2. A module named after its command computes a serialisable report. Times in it are integers,
//!    and a figure that was not measured is absent.
//! 3. The report's `Display` is its text.
//!
//! Nothing here prints. What the user should be told comes back as warnings.
#![forbid(unsafe_code)]

mod commands;
mod error;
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
pub use model::counts::TaskCounts;
pub use model::load::Sources;
pub use model::mean::Mean;
pub use model::names::parse_task;
pub use model::profile::Profile;
pub use render::{Bar, Document, Language, Setting, Tone, text};
pub use trace::{TraceCounts, Window};
