//! Ids, times and addresses as distinct types, so that mixing them does not compile.

use core::fmt;

/// A reading of the chip's system counter, or a difference of two. In records, 0 means unset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cycles(pub u64);

/// A time or a duration in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

const NANOS_PER_SECOND: u128 = 1_000_000_000;

impl Cycles {
    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    #[inline]
    pub const fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }

    /// Converts at a non-zero counter frequency, rounding down and saturating.
    pub fn to_nanos(self, hz: u64) -> Nanos {
        let nanos = u128::from(self.0) * NANOS_PER_SECOND / u128::from(hz);
        Nanos(u64::try_from(nanos).unwrap_or(u64::MAX))
    }
}

impl Nanos {
    /// Converts at a counter frequency, rounding down and saturating.
    pub fn to_cycles(self, hz: u64) -> Cycles {
        let cycles = u128::from(self.0) * u128::from(hz) / NANOS_PER_SECOND;
        Cycles(u64::try_from(cycles).unwrap_or(u64::MAX))
    }
}

/// A byte address in device memory. The host never dereferences one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceAddr(pub u64);

impl DeviceAddr {
    /// The address `bytes` further on.
    #[inline]
    pub const fn offset(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

/// An AICore's index in a run: the AICs first, then two AIVs for each cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CoreId(pub u32);

/// Names a task within one run. It prints as traces label it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(u64);

impl TaskId {
    /// No task: the creator of a tensor that came from outside the run.
    #[doc(hidden)]
    pub const NONE: Self = Self(u64::MAX);

    /// The id of the task at position `local` of `ring`.
    #[inline]
    #[doc(hidden)]
    pub const fn new(ring: usize, local: u32) -> Self {
        Self((ring as u64) << 32 | local as u64)
    }

    /// The id that files and device memory spell as `bits`.
    #[inline]
    #[doc(hidden)]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The id as files and device memory spell it.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The ring that the task was submitted to.
    #[inline]
    #[doc(hidden)]
    pub const fn ring(self) -> usize {
        (self.0 >> 32) as u8 as usize
    }

    /// The task's position in its ring, from 0.
    #[inline]
    #[doc(hidden)]
    pub const fn local(self) -> u32 {
        self.0 as u32
    }

    /// In files of the epoch form, the replay that a sub-task belongs to. There the top two bits
    /// are 1 for a sub-task and 2 for a parameter.
    #[doc(hidden)]
    pub const fn parent(self) -> Option<Self> {
        match self.0 >> 62 {
            1 => Some(Self(self.0 >> 32 & 0xF_FFFF)),
            _ => None,
        }
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.parent(), self.ring()) {
            (Some(parent), _) => write!(f, "g{}t{}", parent.local(), self.local()),
            _ if self.0 >> 62 == 2 => write!(f, "p{}", self.local()),
            (_, 0) => write!(f, "t{}", self.local()),
            (_, ring) => write!(f, "r{ring}t{}", self.local()),
        }
    }
}

/// A number of bytes that prints exactly, in the largest binary unit that divides it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (shift, unit) in [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")] {
            if self.0 != 0 && self.0.trailing_zeros() >= shift {
                return write!(f, "{} {unit}", self.0 >> shift);
            }
        }
        write!(f, "{} bytes", self.0)
    }
}
