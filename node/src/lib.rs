//! Levels 3 and 4: one engine whose children are the chips of a host, or other hosts.
//!
//! - The caller's thread builds a [`Graph`] and infers its edges. One scheduler thread owns all
//!   other state, and hears of everything through an inbox and an event count.
//! - A child is an `Endpoint`: a process behind a shared mailbox, or an MPI rank.
//! - All that processes share is in one anonymous memory file, so nothing outlives them.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

mod args;
mod chip;
mod dependencies;
mod event_count;
mod fate;
mod folders;
mod function;
mod graph;
#[cfg(feature = "mpi")]
mod hosts;
mod job;
mod memory;
mod open_folder;
mod run;
mod scheduler;
mod sub;
mod sync;
mod waits;
mod worker;

pub use args::Args;
pub use chip::serve;
pub use function::{ChipFunction, Routine};
pub use graph::Graph;
#[cfg(feature = "mpi")]
pub use hosts::NodeFunction;
pub use memory::Tensor;
pub use run::RunHandle;
pub use sub::{SubArgs, SubFunction};
pub use worker::{Chips, Config, Worker};

use std::thread::{Builder, JoinHandle};
use std::{panic, process};

use simpler_host::guard::STACK_BYTES;
use simpler_host::{Error, Result};

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let builder = Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let thread = builder.spawn(work);
    thread.map_err(|cause| Error::unavailable(format_args!("cannot start a thread: {cause}")))
}

/// A process that lost one thread would go on beating, and its parent would wait for ever.
fn abort_on_panic(work: impl FnOnce()) {
    if panic::catch_unwind(panic::AssertUnwindSafe(work)).is_err() {
        process::abort();
    }
}
