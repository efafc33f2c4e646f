//! What a scheduler thread did, phase by phase.

use simpler_abi::{CoreId, Cycles, TaskId};

/// The phases of one scheduler thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchedulerStream {
    /// Where it ran, if on a core.
    pub core: Option<StreamCore>,
    /// In the order they were recorded.
    pub phases: Vec<Phase>,
    /// Optional measurements, by rising [`PhaseMetrics::phase`]. No reader needs any.
    pub metrics: Vec<PhaseMetrics>,
    /// How many phases were lost.
    pub dropped: u64,
}

/// The AIV that an on-core scheduler runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamCore {
    /// Its index in the run.
    pub core: CoreId,
    /// Its number on the chip.
    pub physical_id: u32,
}

/// One interval of a scheduler's work. Every field is written; readers need `0 < start <= end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    /// The kind of work.
    pub kind: PhaseKind,
    /// It began.
    pub start: Cycles,
    /// It ended.
    pub end: Cycles,
    /// The turn of the scheduler's loop. Tools take the greatest for the number of turns.
    pub loop_iter: u32,
    /// How many items it handled; the kind says of what.
    pub tasks_processed: u32,
    /// The task, for kinds that concern exactly one. `None` for `Complete` and `Dispatch`.
    pub task: Option<TaskId>,
}

/// Measurements that some writers add to a phase. One that was not taken is left out of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PhaseMetrics {
    /// An index into [`SchedulerStream::phases`].
    pub phase: usize,
    /// Ready-queue pops that found a task, since the last dispatch phase.
    pub pop_hit: Option<u32>,
    /// Pops that found none.
    pub pop_miss: Option<u32>,
    /// The depths of the AIC, AIV and MIX ready queues when the phase began.
    pub shared_at_start: Option<[u32; 3]>,
    /// The same when it ended.
    pub shared_at_end: Option<[u32; 3]>,
}

/// A kind of scheduler work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PhaseKind {
    /// Taking in finished tasks; counts FINs.
    Complete,
    /// Handing tasks to cores; counts subtasks.
    Dispatch,
    /// Polling asynchronous waits; counts those resolved.
    AsyncPoll,
    /// Releasing slots; counts them.
    Release,
    /// Settling tasks that only carry dependencies; counts them.
    Dummy,
    /// Staging blocks ahead of readiness; counts them.
    EarlyDispatch,
    /// Emptying cores for a synchronised start; counts blocks.
    Drain,
    /// Expanding a recorded graph; counts nodes.
    GraphPrepare,
    /// Inside `Complete` or `Dummy`: waking consumers; counts them.
    Resolve,
    /// The same on a thread of its own; counts slots.
    ResolveStandalone,
    /// Inside `Drain`: building payloads.
    DrainPrepare,
    /// Inside `Drain`: publishing them.
    DrainPublish,
    /// Marks a task with no kernel.
    DummyTask,
    /// Marks a task whose predicate was false.
    PredicatedSkip,
    /// Looking for ready tasks.
    Scan,
    /// Polling cores.
    Poll,
    /// Finding nothing to do.
    Idle,
    /// On a core: finding the tasks that are ready at the start.
    Bootstrap,
    /// On a core: taking a task from its own ready queue.
    ReadyClaim,
    /// On a core: taking one from another scheduler's.
    ReadySteal,
    /// On a core: handing a task to the core that just finished one.
    DirectRefill,
    /// On a core: checking a task's producers.
    Fanin,
}

impl PhaseKind {
    /// The name that files use.
    pub const fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// The kind with this name, or with another spelling of it.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "fanout" => Some(Self::Resolve),
            "prestage" => Some(Self::EarlyDispatch),
            "state_probe" => Some(Self::ReadyClaim),
            "worksteal" => Some(Self::ReadySteal),
            "refill" => Some(Self::DirectRefill),
            _ => KINDS.iter().find(|row| row.1 == name).map(|row| row.0),
        }
    }
}

/// Each kind with its name, in the order of the enum.
pub(super) const KINDS: [(PhaseKind, &str); 22] = [
    (PhaseKind::Complete, "complete"),
    (PhaseKind::Dispatch, "dispatch"),
    (PhaseKind::AsyncPoll, "async_poll"),
    (PhaseKind::Release, "release"),
    (PhaseKind::Dummy, "dummy"),
    (PhaseKind::EarlyDispatch, "early_dispatch"),
    (PhaseKind::Drain, "drain"),
    (PhaseKind::GraphPrepare, "graph_prepare"),
    (PhaseKind::Resolve, "resolve"),
    (PhaseKind::ResolveStandalone, "resolve_standalone"),
    (PhaseKind::DrainPrepare, "drain_prepare"),
    (PhaseKind::DrainPublish, "drain_publish"),
    (PhaseKind::DummyTask, "dummy_task"),
    (PhaseKind::PredicatedSkip, "predicated_skip"),
    (PhaseKind::Scan, "scan"),
    (PhaseKind::Poll, "poll"),
    (PhaseKind::Idle, "idle"),
    (PhaseKind::Bootstrap, "bootstrap"),
    (PhaseKind::ReadyClaim, "ready_claim"),
    (PhaseKind::ReadySteal, "ready_steal"),
    (PhaseKind::DirectRefill, "direct_refill"),
    (PhaseKind::Fanin, "fanin"),
];
