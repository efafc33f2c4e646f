//! The analyses, each a function of the model.

pub(crate) mod blame;
pub(crate) mod core_swimlane;
pub(crate) mod critical_path;
pub(crate) mod deps_viewer;
pub(crate) mod device_log;
pub(crate) mod diff;
pub(crate) mod dump_viewer;
pub(crate) mod hazards;
pub(crate) mod pmu;
pub(crate) mod report;
pub(crate) mod sched_overhead;
pub(crate) mod scope_stats_plot;
pub(crate) mod strace_timing;
pub(crate) mod swimlane_converter;
pub(crate) mod what_if;
