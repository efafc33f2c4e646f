//! Each analysis as a user calls it: load, run and write.

pub mod after_run;
pub mod core_swimlane;
pub mod critical_path;
pub mod deps_viewer;
pub mod device_log;
pub mod diff;
pub mod dump_viewer;
pub mod hazards;
pub(crate) mod parts;
pub mod pmu;
pub mod report;
pub mod sched_overhead;
pub mod scope_stats_plot;
pub mod strace_timing;
pub mod swimlane_converter;
pub mod what_if;
