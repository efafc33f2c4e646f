//! Each analysis as a user calls it: load, run and write.

pub mod after_run;
pub mod core_swimlane;
pub(crate) mod parts;
pub mod strace_timing;
pub mod swimlane_converter;
