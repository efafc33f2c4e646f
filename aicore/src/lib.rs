//! The AICore program: the resident loop that takes tasks from a scheduler, a scheduler for the
//! cores themselves, and the API that safe kernels are written against.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]

mod kernel;
mod resident;
mod scheduler;

pub use kernel::{
    Amount, Kernel, KernelContext, KernelFn, KernelHardware, Probe, call_kernel,
    call_kernel_from_payload,
};
pub use resident::{Begun, Core, CoreHardware};
pub use scheduler::CoreScheduler;
