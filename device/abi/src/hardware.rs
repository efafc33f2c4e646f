//! What device code may ask of the machine beneath it: shared memory and a counter.

use core::ops::Add;
use core::sync::atomic::{AtomicU64, Ordering};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Cycles, DeviceAddr};

/// Words in a cache line. Two writers never share a line, since write-back is per line.
pub const LINE: usize = 8;

/// A place in the arena, in 64-bit words from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(pub usize);

impl Word {
    /// The word at `addr`, in the arena that starts at `arena`.
    #[inline]
    pub const fn at(addr: DeviceAddr, arena: DeviceAddr) -> Self {
        Self((addr.0.wrapping_sub(arena.0) / 8) as usize)
    }

    /// Its distance from the start of the arena.
    #[inline]
    pub const fn bytes(self) -> u64 {
        self.0 as u64 * 8
    }
}

impl Add<usize> for Word {
    type Output = Self;

    #[inline]
    fn add(self, words: usize) -> Self {
        Self(self.0 + words)
    }
}

/// A struct that can be copied to and from device memory as it is.
pub trait Plain: Copy + FromBytes + IntoBytes + Immutable {}

impl<T: Copy + FromBytes + IntoBytes + Immutable> Plain for T {}

/// The size of `T`, which must be a whole number of words.
pub const fn words_of<T>() -> usize {
    const { assert!(size_of::<T>().is_multiple_of(8)) };
    size_of::<T>() / 8
}

/// The arena, as one processor sees it.
///
/// The AICPUs are coherent with each other, so the orderings suffice between them. What passes between
/// an AICPU and an AICore also needs [`publish`](Self::publish) by the writer and
/// [`observe`](Self::observe) by the reader. The host's copies have a pair of their own, since on
/// a2a3 they alone bypass the AICPUs' caches.
pub trait Memory {
    /// Reads a word.
    fn load(&self, at: Word, order: Ordering) -> u64;

    /// Writes a word.
    fn store(&self, at: Word, value: u64, order: Ordering);

    /// Writes `new` if the word holds `current`, with acquire and release ordering.
    /// The error is what it held instead.
    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64>;

    /// Replaces a word with what `change` makes of it, atomically, and returns what it held.
    #[inline]
    fn update(&self, at: Word, change: impl Fn(u64) -> u64) -> u64 {
        let mut word = self.load(at, Ordering::Relaxed);
        while let Err(now) = self.compare_and_swap(at, word, change(word)) {
            word = now;
        }
        word
    }

    /// Makes this processor's writes to some words visible to the others.
    #[inline]
    fn publish(&self, _at: Word, _words: usize) {}

    /// Discards this processor's cached copy of some words.
    #[inline]
    fn observe(&self, _at: Word, _words: usize) {}

    /// Makes this processor's writes to some words visible to the host's copies.
    #[inline]
    fn publish_to_host(&self, at: Word, words: usize) {
        self.publish(at, words);
    }

    /// Begins [`publish_to_host`](Self::publish_to_host) and does not wait, so later writes may
    /// overtake it.
    #[inline]
    fn start_publish_to_host(&self, at: Word, words: usize) {
        self.publish_to_host(at, words);
    }

    /// Makes what the host has copied into some words visible to this processor.
    #[inline]
    fn observe_from_host(&self, at: Word, words: usize) {
        self.observe(at, words);
    }

    /// Reads a struct word by word, with no ordering of its own.
    #[inline]
    fn read<T: Plain>(&self, at: Word) -> T {
        assemble((0..words_of::<T>()).map(|word| self.load(at + word, Ordering::Relaxed)))
    }

    /// Writes a struct word by word, with no ordering of its own.
    #[inline]
    fn write<T: Plain>(&self, at: Word, value: &T) {
        for (word, bits) in split(value).enumerate() {
            self.store(at + word, bits, Ordering::Relaxed);
        }
    }
}

#[inline]
fn assemble<T: Plain>(words: impl Iterator<Item = u64>) -> T {
    let mut value = T::new_zeroed();
    for (bytes, word) in value.as_mut_bytes().as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_ne_bytes();
    }
    value
}

#[inline]
fn split<T: Plain>(value: &T) -> impl Iterator<Item = u64> {
    let words = &value.as_bytes().as_chunks().0[..words_of::<T>()];
    words.iter().copied().map(u64::from_ne_bytes)
}

/// Coherent memory. Structs are checked against its bounds once, not per word.
impl Memory for [AtomicU64] {
    #[inline]
    fn load(&self, at: Word, order: Ordering) -> u64 {
        self[at.0].load(order)
    }

    #[inline]
    fn store(&self, at: Word, value: u64, order: Ordering) {
        self[at.0].store(value, order);
    }

    #[inline]
    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64> {
        let swapped =
            self[at.0].compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire);
        swapped.map(drop)
    }

    #[inline]
    fn read<T: Plain>(&self, at: Word) -> T {
        let words = &self[at.0..][..words_of::<T>()];
        assemble(words.iter().map(|word| word.load(Ordering::Relaxed)))
    }

    #[inline]
    fn write<T: Plain>(&self, at: Word, value: &T) {
        for (word, bits) in self[at.0..][..words_of::<T>()].iter().zip(split(value)) {
            word.store(bits, Ordering::Relaxed);
        }
    }
}

/// The arena, the counter and the log, as one processor of the chip reaches them.
pub trait Hardware {
    /// Its view of the arena.
    type Memory: Memory + ?Sized;

    /// The arena.
    fn memory(&self) -> &Self::Memory;

    /// The system counter, which all processors share. It never reads 0.
    fn counter(&self) -> Cycles;

    /// Hints that the line at `at` will soon be used by whatever shares this processor's cache.
    #[inline]
    fn prefetch(&self, _at: Word) {}

    /// Says what is about to be done, for a clock that models time and does not measure it.
    #[inline]
    fn charge(&self, _work: Work) {}

    /// Writes a line of counters to the log, at the level of information.
    fn log(&self, _line: core::fmt::Arguments<'_>) {}

    /// Lets the host move while the counter stands still, and returns whether that is possible.
    #[inline]
    fn await_host(&self) -> bool {
        false
    }
}

/// Work of the runtime's own that takes time on a chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The orchestrator adds a task, or opens the gate.
    Submit,
    /// It looks up the task's tensors, and copies them into its slot.
    Bind {
        /// How many there are.
        tensors: usize,
    },
    /// It has put the task straight into a ready queue, which the schedulers poll.
    Enqueue,
    /// A scheduler gives a task to a core.
    Dispatch,
    /// A scheduler takes in a finished task.
    Complete,
    /// A core gets ready to call a kernel.
    Start,
    /// The AICPUs set a run up.
    Launch,
    /// They take in a graph that the host has built.
    TakeGraph {
        /// Its size.
        tasks: u64,
    },
    /// They make the rings ready for another run.
    Reset {
        /// The tasks that this one had.
        tasks: u64,
    },
}

/// What one step of a scheduler or a core achieved. Neither ever waits inside a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Something moved.
    Busy,
    /// Nothing can move until another actor does, or time passes.
    Idle,
    /// The actor has ended.
    Done,
}
