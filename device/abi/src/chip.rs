//! Chip geometry. A chip is a `const` table; no code is written per chip.

use core::fmt;

use crate::{CoreId, pmu};

/// The two kinds of AICore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CoreKind {
    /// A matrix ("cube") core.
    Aic,
    /// A vector core.
    Aiv,
}

impl fmt::Display for CoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Aic => "AIC",
            Self::Aiv => "AIV",
        })
    }
}

impl CoreKind {
    /// Both kinds, in the order of their codes.
    pub const ALL: [Self; 2] = [Self::Aic, Self::Aiv];
}

/// A 32-bit register of an AICore that the AICPU can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// `FAST_PATH_ENABLE`: gives the AICPU access to the other two, on chips that have it.
    FastPath,
    /// `DATA_MAIN_BASE`: the AICPU writes commands, the core reads them.
    Command,
    /// `COND`: the core writes its latest event, the AICPU reads it.
    Cond,
}

/// The parameters of one model of chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chip {
    /// The name that platforms start with.
    pub name: &'static str,
    /// Most clusters, of one AIC and two AIVs each.
    pub clusters: u32,
    /// Default and largest number of AICPU threads, the orchestrator's included.
    pub aicpu_threads: u32,
    /// Frequency of the system counter.
    pub counter_hz: u64,
    /// Whether the cores have [`Register::FastPath`].
    pub has_fast_path: bool,
    /// Whether the AICPUs' caches see the host's copies.
    pub has_coherent_copies: bool,
    /// Whether the 8-bit and 4-bit float types exist.
    pub has_small_floats: bool,
    /// Where the cores' performance counters are.
    pub pmu: &'static pmu::Registers,
    /// Physical core ids lie below this.
    pub physical_cores: u32,
    /// Physical clusters on one die, working or not.
    die_clusters: u32,
    /// Where [`Register::Command`] and [`Register::Cond`] lie in a core's window.
    registers: [usize; 2],
}

impl Chip {
    /// Ascend 910B and 910C.
    pub const A2A3: Self = Self {
        name: "a2a3",
        clusters: 24,
        aicpu_threads: 4,
        counter_hz: 50_000_000,
        has_fast_path: true,
        has_coherent_copies: false,
        has_small_floats: false,
        pmu: &pmu::Registers::A2A3,
        physical_cores: 75,
        die_clusters: 25,
        registers: [0xA0, 0x4C8],
    };

    /// Ascend 950.
    pub const A5: Self = Self {
        name: "a5",
        clusters: 36,
        aicpu_threads: 5,
        counter_hz: 1_000_000_000,
        has_fast_path: false,
        has_coherent_copies: true,
        has_small_floats: true,
        pmu: &pmu::Registers::A5,
        physical_cores: 108,
        die_clusters: 18,
        registers: [0xD0, 0x5108],
    };

    /// Every chip. The host names one to the device by its place here.
    pub const ALL: [Self; 2] = [Self::A2A3, Self::A5];

    /// The same chip, where there are only `cpus` AICPUs to run on.
    #[must_use]
    pub fn with_threads(self, cpus: u32) -> Self {
        Self {
            aicpu_threads: self.aicpu_threads.min(cpus),
            ..self
        }
    }

    /// The byte offset of `register` in a core's window.
    #[inline]
    pub const fn offset(&self, register: Register) -> usize {
        match register {
            Register::FastPath => 0x18,
            Register::Command => self.registers[0],
            Register::Cond => self.registers[1],
        }
    }

    /// The physical id of `lane` (0 AIC, 1 and 2 AIV) of a physical cluster. Each die numbers
    /// its AICs first.
    pub const fn physical_id(&self, cluster: u32, lane: u32) -> u32 {
        let die = cluster / self.die_clusters * 3 * self.die_clusters;
        let local = cluster % self.die_clusters;
        match lane {
            0 => die + local,
            _ => die + self.die_clusters + 2 * local + lane - 1,
        }
    }
}

/// The clusters that a run uses, which fixes the meaning of its [`CoreId`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    /// How many clusters.
    pub clusters: u32,
}

impl Width {
    /// How many cores there are of both kinds.
    pub const fn cores(self) -> u32 {
        3 * self.clusters
    }

    /// All cores, in order.
    pub fn core_ids(self) -> impl Iterator<Item = CoreId> {
        (0..self.cores()).map(CoreId)
    }

    /// The kind of `core`.
    pub const fn kind(self, core: CoreId) -> CoreKind {
        if core.0 < self.clusters {
            CoreKind::Aic
        } else {
            CoreKind::Aiv
        }
    }

    /// The cluster of `core`, and its lane there: 0 for the AIC, 1 and 2 for the AIVs.
    pub const fn place(self, core: CoreId) -> (u32, u32) {
        match core.0.checked_sub(self.clusters) {
            None => (core.0, 0),
            Some(vector) => (vector / 2, 1 + vector % 2),
        }
    }

    /// The AIC and the two AIVs of `cluster`.
    pub const fn cluster(self, cluster: u32) -> [CoreId; 3] {
        let vector = self.clusters + 2 * cluster;
        [CoreId(cluster), CoreId(vector), CoreId(vector + 1)]
    }

    /// The clusters that `scheduler`, one of `schedulers`, drives.
    pub fn clusters_of(self, scheduler: usize, schedulers: usize) -> impl Iterator<Item = u32> {
        (scheduler as u32..self.clusters).step_by(schedulers)
    }

    /// Which of `schedulers` drives `core`. A cluster is never split.
    pub const fn scheduler(self, core: CoreId, schedulers: usize) -> usize {
        self.place(core).0 as usize % schedulers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn physical_ids_follow_the_register_tables() {
        let lanes = |chip: Chip, cluster| [0, 1, 2].map(|lane| chip.physical_id(cluster, lane));
        assert_eq!(lanes(Chip::A2A3, 0), [0, 25, 26]);
        assert_eq!(lanes(Chip::A2A3, 24), [24, 73, 74]);
        assert_eq!(lanes(Chip::A5, 17), [17, 52, 53]);
        assert_eq!(lanes(Chip::A5, 18), [54, 72, 73]);
        assert_eq!(lanes(Chip::A5, 35), [71, 106, 107]);
    }

    #[test]
    fn a_cluster_has_one_scheduler() {
        let width = Width { clusters: 24 };
        let cluster_5 = [CoreId(5), CoreId(34), CoreId(35)];
        assert_eq!(width.cluster(5), cluster_5);
        assert!(width.clusters_of(2, 3).any(|cluster| cluster == 5));
        assert_eq!(
            cluster_5.map(|core| width.place(core)),
            [(5, 0), (5, 1), (5, 2)]
        );
        assert_eq!(cluster_5.map(|core| width.scheduler(core, 3)), [2; 3]);
    }
}
