//! What a reader must know about the simulator's clock before trusting the timeline's shape.

use serde::Serialize;
use simpler_abi::Cycles;
use simpler_capture::provenance::Clock;
use simpler_capture::swimlane::{Swimlane, TaskRow};

/// Why a simulated timeline is not what a chip would give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SimCaveat {
    /// The clock is virtual.
    Modelled {
        /// The seed, if the capture says.
        seed: Option<u64>,
    },
    /// On the wall clock, more cores held a task at once than the simulator had CPUs.
    CpusShort {
        /// The most cores that were between a dispatch and its finish at one time.
        busy_cores: usize,
        /// The simulator's CPUs.
        cpus: u32,
    },
    /// The same may be so: more cores ran tasks than there were CPUs, and no dispatch is stamped.
    CpusMaybeShort {
        /// How many cores ran anything.
        cores_used: usize,
        /// The simulator's CPUs.
        cpus: u32,
    },
}

impl SimCaveat {
    pub(super) fn of(swimlane: &Swimlane) -> Option<Self> {
        if swimlane.provenance.is_virtual() {
            let seed = swimlane.sim_seed;
            return Some(Self::Modelled { seed });
        }
        let on_wall_clock = swimlane.provenance.clock == Some(Clock::Wall);
        let cpus = swimlane.sim_cpus.filter(|_| on_wall_clock)?;
        if swimlane.tasks.iter().all(|row| row.dispatch.0 == 0) {
            // A core that waits for a CPU stamps nothing, so its own stamps cannot show the wait.
            let cores_used = swimlane.tasks.chunk_by(|a, b| a.core == b.core).count();
            return (cores_used > cpus as usize)
                .then_some(Self::CpusMaybeShort { cores_used, cpus });
        }
        let busy_cores = most_busy_cores(&swimlane.tasks);
        (busy_cores > cpus as usize).then_some(Self::CpusShort { busy_cores, cpus })
    }
}

/// A core that holds two tasks counts once. `rows` are grouped by core.
fn most_busy_cores(rows: &[TaskRow]) -> usize {
    let mut changes: Vec<(Cycles, isize)> = Vec::new();
    for rows in rows.chunk_by(|a, b| a.core == b.core) {
        let mut held: Vec<_> = rows.iter().map(|row| (row.dispatch, row.finish)).collect();
        held.sort_unstable();
        let mut busy_until = Cycles(0);
        for (dispatch, finish) in held {
            let from = dispatch.max(busy_until);
            if from < finish {
                changes.extend([(from, 1), (finish, -1)]);
                busy_until = finish;
            }
        }
    }
    // At one instant, a core that becomes free sorts before one that becomes busy.
    changes.sort_unstable();
    let busy = changes.iter().scan(0usize, |busy, &(_, change)| {
        *busy = busy.saturating_add_signed(change);
        Some(*busy)
    });
    busy.max().unwrap_or(0)
}
