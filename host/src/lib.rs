//! The host side of a run: stage the arguments, launch, wait, and read everything back.
//!
//! - A [`Backend`] is the least that a platform must do. All validation sits above it, once.
//! - A run is a type-state in the runner: prepared, launched, finished. Dropping it is always safe.
//! - Memory is reused only when the device has stopped, or its [`process`] is dead. Otherwise the
//!   device is abandoned with all that it holds, and the [`Worker`] opens a fresh one.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

mod args;
mod backend;
mod buffer;
mod callable;
mod capture;
mod code;
mod config;
mod device;
mod device_phases;
mod diagnostics;
mod direction;
pub mod environment;
mod error;
mod failure;
mod fault;
pub mod findings;
pub mod guard;
mod host_graph;
mod image;
pub mod launcher;
pub mod library;
mod markers;
mod outcome;
mod outputs;
pub mod process;
pub mod recording;
mod registered;
mod run;
mod runner;
pub mod sink;
mod staging;
mod steps;
mod ticket_queue;
pub mod timeouts;
pub mod timing_only;
pub mod waiting;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use args::{Args, HostBuffer};
pub use backend::{Backend, BackendFactory, DeviceInfo, Simulation, Usage};
pub use buffer::DeviceBuffer;
pub use callable::{Callable, KernelCode};
pub use capture::prepare_folder;
pub use code::{Code, CodeFile};
pub use config::{CallConfig, Runtime, RuntimeEnv, SimClock, WorkerConfig};
pub use diagnostics::{Diagnostic, Diagnostics};
pub use direction::Direction;
pub use error::{Error, Resource, Result};
pub use failure::Receipt;
pub use outcome::{Outcome, Progress, Scheduler};
pub use outputs::{Refill, copy_changes};
pub use registered::CallableHandle;
pub use runner::Origin;
pub use worker::{RunHandle, Worker};

/// Locks `mutex` even if a holder panicked; no update made under these locks can be left half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
