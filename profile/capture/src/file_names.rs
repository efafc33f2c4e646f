//! The fixed names of the files in a capture folder.

/// What the folder holds and lacks: a [`Manifest`](crate::manifest::Manifest).
pub const MANIFEST: &str = "capture.json";
/// Task and phase times: a [`Swimlane`](crate::swimlane::Swimlane).
pub const SWIMLANE: &str = "chip_swimlane_records.json";
/// The task graph: a [`Deps`](crate::deps::Deps).
pub const DEPS: &str = "deps.json";
/// The host's work on a graph that it built: a [`BindPass`](crate::host_phases::BindPass).
pub const HOST_PHASES: &str = "host_phase_records.jsonl";
/// Kernel names: a [`NameMap`](crate::name_map::NameMap).
pub const NAME_MAP: &str = "name_map.json";
/// The trace that Perfetto opens.
pub const TRACE: &str = "merged_swimlane.json";
/// The one trace of a run on several chips or hosts.
pub const MERGED_TRACE: &str = "l3_swimlane.json";
/// The page that sums the capture up.
pub const REPORT: &str = "report.html";
/// The run's [log](crate::log).
pub const LOG: &str = "run.log";
/// Performance counters: [`pmu`](crate::pmu).
pub const PMU: &str = "pmu.csv";
/// The rings at each scope's begin and end: [`scope_stats`](crate::scope_stats).
pub const SCOPE_STATS: &str = "scope_stats/scope_stats.jsonl";
/// The folder of the tasks' arguments: a [`Dump`](crate::args_dump::Dump).
pub const ARGS_DUMP: &str = "args_dump";
/// The list of those arguments, in that folder.
pub const ARGS_MANIFEST: &str = "args_dump.json";
/// Their bytes, in that folder.
pub const ARGS_PAYLOADS: &str = "args.bin";
/// One task's pipes, for Perfetto.
pub const CORE_TRACE: &str = "trace_perfetto.json";
