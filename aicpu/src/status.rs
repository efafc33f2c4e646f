//! Scheduler status: the progress and the core occupancy that the AICPU threads share.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use simpler_abi::{CoreKind, Layout, Memory};

/// The state of one scheduler's cores, as its siblings see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Occupancy(pub(crate) u64);

/// How far the furthest of a scheduler's tasks has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Activity {
    None,
    Posted,
    Running,
}

impl Occupancy {
    const UP: u64 = 1 << 2;
    const ACTIVITY_SHIFT: u32 = 3;

    #[inline]
    pub(crate) fn new(has_idle: [bool; 2], activity: Activity) -> Self {
        let idle = u64::from(has_idle[0]) | u64::from(has_idle[1]) << 1;
        Self(idle | Self::UP | (activity as u64) << Self::ACTIVITY_SHIFT)
    }

    /// The occupancy of each scheduler.
    pub(crate) fn all<'a, M: Memory + ?Sized>(
        memory: &'a M,
        layout: &'a Layout,
    ) -> impl Iterator<Item = Self> + 'a {
        (0..layout.run.schedulers())
            .map(|thread| Self(memory.load(layout.occupancy(thread), Relaxed)))
    }

    /// Whether its handshakes are done.
    pub(crate) fn is_up(self) -> bool {
        self.0 & Self::UP != 0
    }

    pub(crate) fn has_idle(self, kind: CoreKind) -> bool {
        self.0 >> kind as u32 & 1 != 0
    }

    pub(crate) fn is_beyond(self, activity: Activity) -> bool {
        self.0 >> Self::ACTIVITY_SHIFT > activity as u64
    }
}

/// The run's task counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// Whether the orchestration function has returned.
    pub(crate) orchestrated: bool,
    pub(crate) submitted: u64,
    pub(crate) completed: u64,
    /// Finished jobs of tasks that have several, and steps of dumps, which show that a long one is moving.
    pub(crate) jobs: u64,
}

impl Progress {
    /// Reads them. The running count of submits is on a line that the orchestrator keeps hot.
    pub(crate) fn read(memory: &(impl Memory + ?Sized), layout: &Layout) -> Self {
        let total = memory.load(Layout::TOTAL, Acquire).checked_sub(1);
        let agents = 0..layout.run.agents();
        Self {
            orchestrated: total.is_some(),
            completed: agents
                .map(|agent| memory.load(layout.completed(agent), Acquire))
                .sum(),
            jobs: layout
                .run
                .dispatchers()
                .map(|thread| memory.load(layout.jobs(thread), Relaxed))
                .sum(),
            submitted: total.unwrap_or_else(|| memory.load(Layout::SUBMITTED, Relaxed)),
        }
    }

    pub(crate) fn is_finished(self) -> bool {
        self.orchestrated && self.completed == self.submitted
    }
}
