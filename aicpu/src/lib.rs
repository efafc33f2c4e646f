//! The AICPU program. Its last thread calls [`orchestrate`], and each of the others steps a
//! [`Scheduler`] that drives its share of the clusters.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]

extern crate alloc;

mod cores;
mod gate;
mod host_copies;
mod orchestration;
mod phases;
mod scheduler;
mod status;
mod watchdog;

pub use cores::{SchedulerHardware, close_fast_paths};
pub use gate::{Role, pass_gate};
pub use host_copies::enter;
pub use orchestration::orchestrate;
pub use scheduler::Scheduler;
pub use watchdog::Watchdog;
