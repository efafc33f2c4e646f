//! A core's performance counters: their registers, and the order in which those are used.
//!
//! The AICPU [`start`](Registers::start)s each core's unit, and the core lets it count only while a
//! kernel runs. Reading a counter clears it, so a core has one task in flight at a time. On a2a3
//! the AICPU reads after FIN; on a5 the core does before it, and leaves the [`Counts`] in memory.

mod groups;

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use groups::{Event, GROUPS, Group, Model};

/// Most counters of one core.
pub const COUNTERS: usize = 10;

/// A unit of an AICore that works beside the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Pipe {
    /// Moves tiles within a matrix core.
    Mte1,
    /// Loads from global memory.
    Mte2,
    /// Stores to global memory, from a vector core.
    Mte3,
    /// Multiplies matrices.
    Cube,
    /// Stores to global memory, from a matrix core.
    Fixp,
    /// Works on vectors.
    Vector,
    /// Works on single values.
    Scalar,
}

impl Pipe {
    /// All, in the order of their lanes in a trace.
    pub const ALL: [Self; 7] = [
        Self::Mte1,
        Self::Mte2,
        Self::Mte3,
        Self::Cube,
        Self::Fixp,
        Self::Vector,
        Self::Scalar,
    ];

    /// Its name in traces.
    pub const fn name(self) -> &'static str {
        ["MTE1", "MTE2", "MTE3", "CUBE", "FIXP", "VECTOR", "SCALAR"][self as usize]
    }
}

/// What one kernel counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Counts {
    /// Each counter.
    pub counters: [u32; COUNTERS],
    /// The cycles for which it ran.
    pub total: u64,
}

/// Where a chip has its unit's registers, as byte offsets in a core's PMU window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// Each control register, with the value that enables it.
    pub controls: &'static [(usize, u32)],
    /// Each counter.
    pub counters: &'static [usize],
    /// The first selector; the others follow it.
    pub selectors: usize,
    /// The total's low word; the high one follows it.
    pub total: usize,
    /// The two words of the first cycle to count, and then those of the last.
    pub limits: usize,
    /// Whether the core reads its own counters. Its PMU window is then its ordinary one.
    pub is_read_by_core: bool,
}

impl Registers {
    pub(crate) const A2A3: Self = Self {
        controls: &[(0x200, 0x7)],
        counters: &[0x210, 0x218, 0x220, 0x228, 0x230, 0x238, 0x240, 0x248],
        selectors: 0x1280,
        total: 0x250,
        limits: 0x2A0,
        is_read_by_core: false,
    };
    pub(crate) const A5: Self = Self {
        controls: &[(0x4200, 0x7), (0x2400, 0x1)],
        counters: &[
            0x4210, 0x4218, 0x4220, 0x4228, 0x4230, 0x4238, 0x4240, 0x4248, 0x4250, 0x4254,
        ],
        selectors: 0x2500,
        total: 0x4260,
        limits: 0x42A0,
        is_read_by_core: true,
    };

    /// Takes the counts, which clears them.
    pub fn take(&self, read: impl Fn(usize) -> u32) -> Counts {
        let counters =
            core::array::from_fn(|index| self.counters.get(index).map_or(0, |at| read(*at)));
        Counts {
            counters,
            total: u64::from(read(self.total)) | u64::from(read(self.total + 4)) << 32,
        }
    }

    /// Sets a unit to count `events`, and returns what its control registers held.
    pub fn start(
        &self,
        events: &[Event],
        read: impl Fn(usize) -> u32,
        write: impl Fn(usize, u32),
    ) -> [u32; 2] {
        for index in 0..self.counters.len() {
            write(
                self.selectors + 4 * index,
                events.get(index).map_or(0, |event| event.code),
            );
        }
        self.take(&read);
        for (word, value) in [0, 0, u32::MAX, u32::MAX].into_iter().enumerate() {
            write(self.limits + 4 * word, value);
        }
        let saved = core::array::from_fn(|index| {
            self.controls
                .get(index)
                .map_or(0, |control| read(control.0))
        });
        self.controls
            .iter()
            .for_each(|&(at, value)| write(at, value));
        saved
    }

    /// Puts back what [`start`](Self::start) found.
    pub fn stop(&self, saved: [u32; 2], write: impl Fn(usize, u32)) {
        self.controls
            .iter()
            .zip(saved)
            .for_each(|(control, value)| write(control.0, value));
    }
}
