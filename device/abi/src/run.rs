//! What the host tells the device about a run.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{
    CoreSet, MAX_KERNELS, MAX_RUN_SCALARS, MAX_RUN_TENSORS, MAX_TASK_TENSORS, MAX_THREADS, RINGS,
    Width,
};

/// The capacities of one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RingSizes {
    /// Task slots, a power of two. One always stays free.
    pub window: u64,
    /// Bytes for runtime-allocated outputs.
    pub heap: u64,
    /// Edges to unfinished producers.
    pub dep_pool: u64,
}

impl RingSizes {
    /// What a ring has unless told otherwise.
    pub const DEFAULT: Self = Self {
        window: 16_384,
        heap: 256 << 20,
        dep_pool: 16_384,
    };
    /// The least that a ring may have.
    pub const MIN: Self = Self {
        window: 4,
        heap: 1024,
        dep_pool: 4,
    };
    /// The most that a ring may have.
    pub const MAX: Self = Self {
        window: 1 << 30,
        heap: 1 << 48,
        dep_pool: i32::MAX as u64,
    };

    fn is_valid(&self) -> bool {
        self.window.is_power_of_two()
            && (Self::MIN.window..=Self::MAX.window).contains(&self.window)
            && (Self::MIN.heap..=Self::MAX.heap).contains(&self.heap)
            && (Self::MIN.dep_pool..=Self::MAX.dep_pool).contains(&self.dep_pool)
    }
}

/// Who builds a run's graph, when, and who schedules it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// An AICPU thread orchestrates while the others schedule.
    Streamed,
    /// The same, but the schedulers wait until it has returned.
    Serial,
    /// The host has built the whole graph, in ring 0 and with its joins in ring 1, and the AICPUs schedule it.
    HostBuilt,
    /// The same, but the first AIV of each cluster schedules.
    OnCores,
}

/// The first words of the arena. The rest of the [`Layout`](crate::Layout) follows from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RunDescription {
    /// Address of the arena, from which the addresses that kernels receive are made.
    pub arena: u64,
    /// Address of the orchestration function.
    pub orchestration: u64,
    /// Where an a2a3's cores synchronise with each other (the FFTS base); otherwise 0.
    pub sync_base: u64,
    /// Ring capacities.
    pub rings: [RingSizes; RINGS],
    /// Address of each ring's heap.
    pub heaps: [u64; RINGS],
    /// Cycles without progress after which the run fails.
    pub scheduler_timeout: u64,
    /// Cycles that a recorder waits for room before it drops records.
    pub record_patience: u64,
    /// Records per record ring: a power of two, at least 2.
    pub record_capacity: u32,
    /// Clusters to use.
    pub clusters: u32,
    /// AICPU threads; the last orchestrates and the others schedule.
    pub threads: u32,
    /// Tensor arguments.
    pub tensors: u32,
    /// Scalar arguments.
    pub scalars: u32,
    /// Entries in the kernel table: the highest function id plus one.
    pub kernels: u32,
    /// A [`Mode`] code.
    pub mode: u32,
    /// Most tensors that any task has.
    pub task_tensors: u32,
    /// Chip swimlane level, 0 to 4.
    pub swimlane_level: u32,
    /// Non-zero to record every submit's arguments.
    pub dep_gen: u8,
    /// Non-zero to infer only the edges that `hw-native-sys/simpler` does.
    pub loose_order: u8,
    /// Non-zero to stamp the device phases.
    pub phases: u8,
    /// Non-zero if a simulator keeps guard bytes around each buffer, as it does for kernels in C or C++.
    pub guards: u8,
    /// The counter's frequency, for the figures in a log.
    pub counter_hz: u32,
    /// The [`Group`](crate::pmu::Group) to count, or 0.
    pub pmu: u8,
    /// Non-zero if the cores read their own counters.
    pub cores_read_pmu: u8,
    /// The level of the args dump, 0 to 3.
    pub dump_level: u8,
    /// Non-zero to record the rings at each scope's beginning and end.
    pub scope_stats: u8,
}

impl RunDescription {
    /// The smallest valid run: one cluster, one scheduler, the least rings, and no arguments.
    pub const MINIMAL: Self = Self {
        arena: 0,
        orchestration: 0,
        sync_base: 0,
        rings: [RingSizes::MIN; RINGS],
        heaps: [0; RINGS],
        scheduler_timeout: u64::MAX,
        record_patience: 0,
        record_capacity: 2,
        clusters: 1,
        threads: 2,
        tensors: 0,
        scalars: 0,
        kernels: 0,
        mode: Mode::Streamed as u32,
        task_tensors: MAX_TASK_TENSORS as u32,
        swimlane_level: 0,
        dep_gen: 0,
        loose_order: 0,
        phases: 0,
        guards: 0,
        counter_hz: 1,
        pmu: 0,
        cores_read_pmu: 0,
        dump_level: 0,
        scope_stats: 0,
    };

    /// The cores of the run.
    pub const fn width(&self) -> Width {
        Width {
            clusters: self.clusters,
        }
    }

    /// How many threads schedule. The orchestrator's thread has this index.
    pub const fn schedulers(&self) -> usize {
        self.threads as usize - 1
    }

    /// Whether any diagnostic is on.
    #[inline]
    pub const fn is_profiled(&self) -> bool {
        crate::features::DFX
            && (self.swimlane_level != 0
                || self.dep_gen != 0
                || self.pmu | self.dump_level | self.scope_stats != 0)
    }

    /// Its mode.
    #[inline]
    pub const fn mode(&self) -> Mode {
        match self.mode {
            0 => Mode::Streamed,
            1 => Mode::Serial,
            2 => Mode::HostBuilt,
            _ => Mode::OnCores,
        }
    }

    /// The bytes of addresses that each byte of a ring's heap stands for. With 2, an output is followed
    /// by a gap of its own size for the guards, and the ring holds what it would on a chip.
    #[inline]
    pub const fn heap_spread(&self) -> u64 {
        let is_reused = matches!(self.mode(), Mode::Streamed | Mode::Serial);
        1 + (self.guards != 0 && is_reused) as u64
    }

    /// How many *agents* there are, who can make tasks ready: the AICPU threads, and after them any
    /// schedulers on the cores, by cluster.
    #[inline]
    pub const fn agents(&self) -> usize {
        let on_cores = matches!(self.mode(), Mode::OnCores);
        (self.threads + if on_cores { self.clusters } else { 0 }) as usize
    }

    /// The agents that give tasks to cores.
    pub const fn dispatchers(&self) -> core::ops::Range<usize> {
        match self.mode() {
            Mode::OnCores => self.threads as usize..self.agents(),
            _ => 0..self.schedulers(),
        }
    }

    /// Whether every count is within its limits, so that a layout can be made from it.
    pub fn is_valid(&self) -> bool {
        self.rings.iter().all(RingSizes::is_valid)
            && self.record_capacity.is_power_of_two()
            && self.record_capacity >= 2
            && (1..=CoreSet::CAPACITY / 3).contains(&(self.clusters as usize))
            && (2..=MAX_THREADS).contains(&(self.threads as usize))
            && self.tensors as usize <= MAX_RUN_TENSORS
            && self.scalars as usize <= MAX_RUN_SCALARS
            && self.kernels as usize <= MAX_KERNELS
            && self.mode <= Mode::OnCores as u32
            && self.task_tensors as usize <= MAX_TASK_TENSORS
            && self.swimlane_level <= 4
            && self.counter_hz > 0
            && self.dump_level <= 3
    }
}

/// One row of the kernel table, which function ids index.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct KernelEntry {
    /// Address of the kernel; 0 if the id is not in use.
    pub code: u64,
    /// The [`CoreKind`](crate::CoreKind) code of the cores that can run it.
    pub kind: u64,
}
