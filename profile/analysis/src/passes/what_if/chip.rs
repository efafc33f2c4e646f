//! The machine that a plan is replayed on.

use serde::Serialize;
use simpler_capture::swimlane::Producer;

use super::costs::Costs;
use super::plan::Needs;
use crate::model::schedule::{Schedule, core_counts};

/// How many cores of each kind there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Cores {
    pub(crate) aic: usize,
    pub(crate) aiv: usize,
}

impl Cores {
    fn of(schedule: &Schedule<'_>) -> Self {
        let [aic, aiv] = core_counts(schedule.swimlane).map(|count| count as usize);
        Self { aic, aiv }
    }

    /// How many blocks can run at once.
    pub(super) fn width(self, needs: Needs) -> usize {
        match needs {
            Needs::Aic => self.aic,
            Needs::Aiv => self.aiv,
            Needs::Cluster => self.clusters(),
            Needs::Scheduler | Needs::Nothing => 0,
        }
    }

    /// How many clusters have all three of their cores.
    pub(super) fn clusters(self) -> usize {
        self.aic.min(self.aiv / 2)
    }
}

/// Who schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schedulers {
    /// So many AICPU threads, which have the clusters in turn.
    Threads(usize),
    /// The first AIV of each cluster, while it runs no kernel.
    OnCores,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Chip {
    pub(super) cores: Cores,
    pub(super) schedulers: Schedulers,
    pub(super) costs: Costs,
    /// Whether a busy core is given a second task once no core is idle.
    pub(super) queues_on_cores: bool,
    /// Whether a scheduler's pass is one step, as on the virtual clock: a dispatch waits for every
    /// completion that has begun, and idle schedulers look for work only once the pass has ended.
    pub(super) has_atomic_passes: bool,
}

impl Chip {
    /// The chip that ran the capture, and whether its schedulers' work was recorded.
    pub(super) fn of(schedule: &Schedule<'_>) -> (Self, bool) {
        let swimlane = schedule.swimlane;
        let fitted = Costs::fit(schedule);
        let driving = swimlane.core_to_thread.iter().flatten().max();
        let driving = driving.map_or(1, |&last| last as usize + 1);
        // One stream is the orchestrator's.
        let threads = driving.max(swimlane.schedulers.len().saturating_sub(1));
        // With the PMU on, a core holds one task at a time.
        let has_pmu = schedule.graph.profile().had_pmu();
        let rows = &swimlane.tasks;
        let was_queued = |pair: &[usize]| rows[pair[1]].dispatch < rows[pair[0]].end;
        let has_queued = schedule.cores().any(|it| it.windows(2).any(was_queued));
        let chip = Self {
            cores: Cores::of(schedule),
            schedulers: match (fitted, swimlane.producer) {
                (None, _) => Schedulers::Threads(1),
                (_, Producer::Aicpu) => Schedulers::Threads(threads.min(swimlane.schedulers.len())),
                (_, Producer::Aicore) => Schedulers::OnCores,
            },
            costs: fitted.unwrap_or_else(|| Costs::delay_only(schedule)),
            queues_on_cores: fitted.is_some() && (has_queued || !has_pmu),
            has_atomic_passes: swimlane.sim_seed.is_some(),
        };
        (chip, fitted.is_some())
    }

    /// How many schedulers there are.
    pub(super) fn threads(&self) -> usize {
        match self.schedulers {
            Schedulers::Threads(count) => count,
            Schedulers::OnCores => self.cores.aic.max(self.cores.aiv.div_ceil(2)),
        }
    }
}
