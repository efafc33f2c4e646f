//! What an instrumented kernel shares with the simulator. `include/simpler/sanitize.h` has the same
//! layouts in C.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::{mem, ptr};

use super::shadow::Verb;

pub(super) const WINDOWS: usize = 256;

/// What the header reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(dead_code, reason = "the header makes them")]
pub(super) enum Report {
    Load,
    Store,
    /// A relaxed atomic update.
    Add,
    VolatileLoad,
    VolatileStore,
    Acquire,
    Release,
    /// Any other atomic update.
    Exchange,
    /// Of the line at the address, or of the whole cache.
    WriteBack,
    Fence,
}

/// Bytes in which one instruction may go on without a call.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Window {
    /// The instruction's address, what it reports, and its size.
    pub(super) key: u64,
    pub(super) start: u64,
    pub(super) bytes: u32,
    /// Non-zero if a read of poison is to be reported all the same.
    pub(super) may_be_unwritten: u32,
    /// A bit for each element from `start`, or null if its accesses are of no interest.
    pub(super) marks: *mut u64,
}

pub(super) const CLOSED: Window = Window {
    key: 0,
    start: 0,
    bytes: 0,
    may_be_unwritten: 0,
    marks: ptr::null_mut(),
};

/// What the header reads.
#[repr(C)]
pub(super) struct Watch {
    /// Accesses from the stack pointer up to here are not reported.
    pub(super) stack_end: Cell<u64>,
    pub(super) is_muted: Cell<u64>,
    pub(super) context: Cell<*const c_void>,
    pub(super) access: unsafe extern "C" fn(*const c_void, u64, u64, Report, usize) -> i32,
    pub(super) windows: [Cell<Window>; WINDOWS],
}

/// Elements of one size that instructions have accessed with one verb.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Piece {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) size: u64,
    pub(super) verb: Verb,
}

impl Piece {
    pub(super) fn is_marked(&self, marks: &[u64], address: u64) -> bool {
        (self.start..self.end).contains(&address) && {
            let index = (address - self.start) / self.size;
            marks[index as usize / 64] >> (index % 64) & 1 == 1
        }
    }
}

/// For each word of `marks`, the bits that differ from the bit before.
fn edges(marks: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    marks.chain([0]).scan(0, |carry, word| {
        Some(word ^ (word << 1 | mem::replace(carry, word >> 63)))
    })
}

pub(super) fn count_runs(marks: impl Iterator<Item = u64>) -> u32 {
    let changing = edges(marks).filter(|&it| it != 0);
    changing.map(u64::count_ones).sum::<u32>() / 2
}

pub(super) fn runs_of(piece: Piece, marks: &[u64]) -> Vec<Range<u64>> {
    let mut runs = Vec::new();
    let mut start = None;
    for (index, mut edges) in (0..).zip(edges(marks.iter().copied())) {
        while edges != 0 {
            let at = piece.start + (index * 64 + u64::from(edges.trailing_zeros())) * piece.size;
            edges &= edges - 1;
            match start.take() {
                Some(start) => runs.push(start..at),
                None => start = Some(at),
            }
        }
    }
    runs
}
