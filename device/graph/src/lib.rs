//! Turns a sequence of submitted tasks into a graph, and says when each may run.
//!
//! An orchestration function sees [`Orchestration`], [`Task`] and [`Tensor`]. Behind them the
//! [`Orchestrator`] infers edges through the [`TensorMap`], and writes each task into a ring of
//! the arena. Schedulers share only [`readiness`] and the [`ReadyQueues`] with it: everything
//! about reclaiming a ring is private to the orchestrator.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod arguments;
pub mod dispatch;
mod error;
mod global_memory;
mod heap;
pub mod journal;
pub mod library;
mod observer;
mod orchestration;
mod orchestrator;
pub mod readiness;
mod ready_queues;
mod region;
mod ring;
mod site;
pub mod slow_path;
mod task;
mod tensor;
mod tensor_map;

pub use arguments::Arguments;
pub use error::{Error, Result};
pub use global_memory::{GlobalMemory, IdentityMapped, Withholding};
pub use observer::{FullGraph, Observer};
pub use orchestration::{Orchestration, OrchestrationFn, Request, Runtime, ScopeKind, Submitted};
pub use orchestrator::{GraphSize, Orchestrator, OrchestratorHardware};
pub use ready_queues::ReadyQueues;
pub use region::Region;
pub use simpler_abi::Comparison;
pub use site::Site;
pub use task::Task;
pub use tensor::{Tensor, descriptor_of};
pub use tensor_map::{Cause, Found, Join, Retired, Rule, TensorMap, ViewIndex};
