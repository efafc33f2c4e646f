//! What the runtime's own work takes on the virtual clock, in nanoseconds.
//! `docs/reference/timing.md` has the source of each.

use simpler_abi::Work;

/// An AICPU reads a core's register.
pub(super) const REGISTER_READ: u64 = 100;
/// An AICPU writes a core's register.
pub(super) const REGISTER_WRITE: u64 = 5;
/// From that write until the core can see it.
pub(super) const COMMAND_DELAY: u64 = 140;
/// From a core's write of `COND` until an AICPU can see it.
pub(super) const COND_DELAY: u64 = 600;
/// From a write to global memory until another processor can see it.
pub(super) const MEMORY_DELAY: u64 = 1040;
/// One turn of any loop, however little it finds.
pub(super) const TURN: u64 = 20;

pub(super) const fn of(work: Work) -> u64 {
    match work {
        Work::Submit => 450,
        Work::Bind { tensors } => 20 * tensors as u64,
        Work::Enqueue => 250,
        Work::Dispatch => 500,
        Work::Complete => 400,
        Work::Start => 350,
        Work::Launch => 36_000,
        Work::TakeGraph { tasks } => 56_000 + 130 * tasks,
        Work::Reset { tasks } => 170 * tasks,
    }
}

/// The same on a core. Its scheduler goes round the cache, so each access waits for the memory.
pub(super) const fn on_core(work: Work) -> u64 {
    match work {
        Work::Dispatch => 3000,
        Work::Complete => 2000,
        _ => of(work),
    }
}

/// The seed moves each cost that recurs, but no kernel's, by up to one part in so many either way.
pub(super) const JITTER: u64 = 5;
