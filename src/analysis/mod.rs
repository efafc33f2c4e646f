//! The analyses of the `simpler` command, as functions.
//!
//! Each module is named after its command. It has that command's options, a function that reads a
//! capture and writes the command's files, and a result. A result has its figures as fields, displays
//! as the command's text, and [serialises](to_json) as its `--json`. Times are integers, and a figure
//! that was not measured is absent. Nothing is printed: a result lists its `warnings`.

mod records;

use serde::Serialize;
pub use simpler_analysis::{
    Document, Error, Mean, Parts, Profile, Sources, TaskCounts, TraceCounts, Window, critical_path,
    deps_viewer, device_log, diff, dump_viewer, hazards, pmu, report, sched_overhead,
    scope_stats_plot, strace_timing, swimlane_converter, what_if,
};
pub use simpler_capture::cancel::Cancel;

pub use records::{PhaseRecord, Records, TaskRecord, read_swimlane};

/// A result as the one JSON object that its command prints with `--json`.
pub fn to_json(result: &impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Versioned<R> {
        schema_version: u32,
        #[serde(flatten)]
        result: R,
    }
    serde_json::to_string_pretty(&Versioned {
        schema_version: 1,
        result,
    })
}
