//! The kernels and orchestration of the built-in workloads, written with only the API that users
//! get. Their inputs and reference results are the command line's business.
//!
//! No two cores write one 64-byte line, so outputs that several tasks share have rows padded to
//! [`LINE_FLOATS`].
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]

mod cce;
mod gemm;
pub mod matmul;
pub mod mixed;
pub mod paged_attention;
pub mod synthetic;
pub mod vector;

use core::ops::Range;

use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;
use simpler_aicore::{Amount, Kernel, KernelFn};
use simpler_graph::OrchestrationFn;

pub use cce::cce_source;

/// `f32`s in a cache line.
pub const LINE_FLOATS: usize = 16;

/// An orchestration function with its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// Its name.
    pub name: &'static str,
    /// The orchestration function.
    pub orchestration: OrchestrationFn,
    /// Each kernel's function id, name, core kind and code.
    pub kernels: &'static [(u16, &'static str, CoreKind, KernelFn)],
}

/// Does `work`, which is so many operations on the vector unit.
fn on_vector_unit(k: &Kernel<'_>, operations: usize, work: impl FnOnce()) {
    compute(k, Pipe::Vector, Amount::Operations(operations as u64), work);
}

/// Marks a section, and does its `work` unless the kernel is only timed.
fn compute(k: &Kernel<'_>, pipe: Pipe, amount: Amount, work: impl FnOnce()) {
    k.section(pipe, amount, || (!k.is_skipped()).then(work));
}

/// `0..len` in pieces of at most `size`.
fn pieces(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(size)
        .map(move |start| start..len.min(start.saturating_add(size)))
}
