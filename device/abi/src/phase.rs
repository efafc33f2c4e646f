//! The device-phase buffer, from which the host makes `clk=dev` spans.
//!
//! It has a two-word header, whose first word is set once a tagged task has run, then for each thread ten `(start, end)` pairs, then for each thread
//! sixteen pairs for tagged tasks. The host resets every pair to [`UNSET`] before a run, and a
//! thread writes only its own.

use core::sync::atomic::Ordering::Relaxed;

use crate::{Cycles, Memory, Word};

/// A stretch of an AICPU thread's life. The discriminant is its place in the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The whole launch.
    DeviceWall = 0,
    /// The handshake with the cores.
    Preamble = 1,
    /// From the handshake until the last task has finished.
    GraphBuild = 3,
    /// Stopping the cores.
    PostOrch = 4,
    /// The orchestration function.
    Orch = 5,
    /// The scheduling loop.
    Sched = 6,
    /// Reading the arguments.
    ConfigValidate = 7,
    /// Setting up the orchestrator.
    ArenaWire = 8,
}

/// A pair that was not stamped.
pub const UNSET: [u64; 2] = [u64::MAX, 0];
/// Words before the first pair.
pub const HEADER: usize = 2;
/// Phase pairs per thread.
pub const PHASES: usize = 10;
/// Task-slot pairs per thread.
pub const TASK_SLOTS: usize = 16;

/// The size of the buffer.
pub const fn words(threads: usize) -> usize {
    HEADER + 2 * threads * (PHASES + TASK_SLOTS)
}

/// Where `thread` stamps `phase`, in a buffer that starts at `buffer`.
pub fn pair(buffer: Word, thread: usize, phase: Phase) -> Word {
    buffer + HEADER + 2 * (thread * PHASES + phase as usize)
}

/// The pair of timing `slot` for `thread`, one of `threads`.
pub fn task_pair(buffer: Word, thread: usize, threads: usize, slot: usize) -> Word {
    buffer + HEADER + 2 * (threads * PHASES + thread * TASK_SLOTS + slot % TASK_SLOTS)
}

/// Widens a task slot's `pair` to take in a dispatch and its finish. Schedulers on the cores share
/// one thread's pairs, so this is atomic.
pub fn widen(memory: &(impl Memory + ?Sized), buffer: Word, pair: Word, [start, end]: [Cycles; 2]) {
    memory.update(pair, |first| first.min(start.0));
    memory.update(pair + 1, |last| last.max(end.0));
    memory.store(buffer, 1, Relaxed);
}
