//! The device-phase buffer, from which the host makes `clk=dev` spans.
//!
//! It has a two-word header, then for each thread ten `(start, end)` pairs, then for each thread
//! sixteen pairs for tagged tasks. The host resets every pair to [`UNSET`] before a run, and a
//! thread writes only its own.

use crate::Word;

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
