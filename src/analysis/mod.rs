//! The analyses of the `simpler` command, as functions.
//!
//! Each module is named after its command. It has that command's options, a function that reads a
//! capture and writes the command's files, and a result. A result has its figures as fields, displays
//! as the command's text, and [serialises](to_json) as its `--json`. Times are integers, and a figure
//! that was not measured is absent. Nothing is printed: a result lists its `warnings`.
//!
//! ```
//! use std::time::Duration;
//!
//! use simpler::analysis::{diff, report};
//! use simpler::device::{self, Kernel, Orchestration, Task};
//! use simpler::{Args, CallConfig, Callable, CoreKind, Platform, Session, SimClock};
//! use simpler::{Worker, WorkerConfig};
//!
//! fn head(k: &Kernel) -> device::Result {
//!     k.declare_cost(Duration::from_micros(k.scalar::<u64>(0)?));
//!     Ok(())
//! }
//!
//! fn decode(o: &mut Orchestration) -> device::Result {
//!     let micros = o.scalar::<u64>(0)?;
//!     o.submit(Task::aiv(0).scalar(micros)).map(drop)
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # if !cfg!(all(feature = "sim", feature = "dfx")) { return Ok(()); }
//! # let folder = tempfile::tempdir()?;
//! # let [before, after] = ["before", "after"].map(|name| folder.path().join(name));
//! let mut config = WorkerConfig::default();
//! config.sim_clock = SimClock::Virtual;
//! let worker = Worker::with_config(Platform::A2a3Sim, config)?;
//! let callable = Callable::new("decode", decode).kernel(0, "lm_head", CoreKind::Aiv, head);
//! let callable = worker.register(callable)?;
//!
//! // Record three steps, of which one is slow. Then mend it, and record them again.
//! for (folder, steps) in [(&before, [200u64, 900, 200]), (&after, [200; 3])] {
//!     let session = Session::start(&worker, folder)?;
//!     for micros in steps {
//!         worker.run(&callable, Args::new().scalar(micros), &CallConfig::default())?;
//!     }
//!     session.finish()?;
//! }
//!
//! let mut options = report::Options::default();
//! options.input = Some(&before);
//! options.language = simpler::Language::Rust;
//! let report = report::write(options)?;
//! println!("{report}");
//! let comparison = report.comparison.ok_or("there is one step")?;
//! assert_eq!(comparison.slowest, "step1");
//! assert_eq!(comparison.reasons[0].name, "lm_head");
//!
//! let mut options = diff::Options::new(&before, &after);
//! options.limits.fail_above = Some(5.0);
//! let change = diff::analyse(options)?;
//! assert_eq!(change.gate.map(|it| it.outcome), Some(diff::GateStatus::Pass));
//! assert_eq!(change.explanations[0].contributions[0].change_ns, -700_000);
//! # Ok(())
//! # }
//! ```

mod records;

use serde::Serialize;
pub use simpler_analysis::{
    Document, Error, Grounds, Mean, Parts, Portion, Profile, Sources, TaskCounts, TraceCounts,
    Window, critical_path, deps_viewer, device_log, diff, dump_viewer, hazards, pmu, report,
    sched_overhead, scope_stats_plot, strace_timing, swimlane_converter, what_if,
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
