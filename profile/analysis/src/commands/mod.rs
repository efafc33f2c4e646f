//! Each analysis as a user calls it: load, run and write.

pub mod after_run;
pub mod core_swimlane;
pub mod critical_path;
pub mod diff;
pub mod hazards;
pub(crate) mod parts;
pub mod report;
pub mod sched_overhead;
pub mod strace_timing;
pub mod swimlane_converter;
pub mod what_if;
