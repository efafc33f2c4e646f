//! `chip_swimlane_records.json`: when each task and each scheduler and orchestrator phase ran.
//!
//! Times are raw counter readings, and 0 means unset. Other writers leave out function ids,
//! which then come from [`deps`](crate::deps).

mod anchors;
mod clock_map;
pub(crate) mod cores;
mod epochs;
mod host;
mod lifecycle;
mod phase;
mod read;
mod sections;
mod task_rows;
#[cfg(test)]
mod tests;
mod write;

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use simpler_abi::{CoreId, CoreKind, Cycles, TaskId};

use crate::Provenance;

pub use anchors::{ClockAnchors, ClockReading};
pub use clock_map::{ClockBounds, ClockMap, Unaligned};
pub use host::{HostSubmit, HostTimeline, HostUpload};
pub use lifecycle::{Lifecycle, Step, ThreadLifecycle};
pub use phase::{Phase, PhaseKind, PhaseMetrics, SchedulerStream, StreamCore};
pub use read::Skipped;

/// How much a capture records. Each level adds to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Level {
    /// When each core received, started and ended each task.
    TaskTiming = 1,
    /// When the scheduler dispatched each task and saw it finish.
    ScheduleTiming,
    /// What each scheduler thread did.
    SchedulerPhases,
    /// Each submit and allocation.
    OrchestratorPhases,
}

impl Level {
    /// The level with this number, from 1 to 4.
    pub const fn from_number(number: u8) -> Option<Self> {
        match number {
            1 => Some(Self::TaskTiming),
            2 => Some(Self::ScheduleTiming),
            3 => Some(Self::SchedulerPhases),
            4 => Some(Self::OrchestratorPhases),
            _ => None,
        }
    }
}

/// The processor that scheduled a run, and so took its dispatch, finish and phase stamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Producer {
    /// Threads of the AICPU. The file is in the bridge form.
    #[default]
    Aicpu,
    /// Schedulers resident on the cores. The file is in the stream form, as no other can say so.
    Aicore,
}

/// One run's timing records. Whatever lies above `level` is not written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swimlane {
    /// What was recorded.
    pub level: Level,
    /// What produced it.
    pub provenance: Provenance,
    /// Who scheduled it.
    pub producer: Producer,
    /// How many CPUs a simulator on the wall clock had.
    pub sim_cpus: Option<u32>,
    /// The seed of a simulator on the virtual clock.
    pub sim_seed: Option<u64>,
    /// The counter's frequency.
    pub clock_hz: NonZeroU64,
    /// How the counter relates to the host's clock, if that was measured.
    pub clock_anchors: Option<ClockAnchors>,
    /// Read only: the same, as another tool bounded it from a log.
    pub clock_bounds: Option<ClockBounds>,
    /// Read only: what names the host's clock, such as the id of its boot.
    pub host_clock_domain: Option<String>,
    /// Read only: the `run_epoch` of these records.
    pub epoch: Option<u64>,
    /// The kind of each core, by id.
    pub core_kinds: Vec<CoreKind>,
    /// Level 3: the scheduler that drives each core, as an index into `schedulers`, by core id.
    pub core_to_thread: Vec<Option<u32>>,
    /// Records that never reached the host; `None` if the file's writer did not count them.
    pub lost: Option<LostRecords>,
    /// Every execution on a core, in any order.
    pub tasks: Vec<TaskRow>,
    /// Level 3: one stream for each AICPU thread or on-core scheduler, by index, the empty ones included.
    pub schedulers: Vec<SchedulerStream>,
    /// Level 4: the submits and allocations of each orchestrator thread.
    pub orchestrators: Vec<Vec<Submit>>,
    /// Level 2: how each core was started and stopped, when the cores schedule themselves.
    pub lifecycle: Vec<Lifecycle>,
    /// Read only: the same in the epoch form, which has a record for each AICPU thread.
    pub thread_lifecycle: Vec<ThreadLifecycle>,
    /// Level 4: the orchestration, if the host ran it. `orchestrators` must then hold no submit.
    pub host: Option<HostTimeline>,
}

impl Swimlane {
    /// A capture with no records, and none lost.
    pub fn new(
        level: Level,
        provenance: Provenance,
        clock_hz: NonZeroU64,
        core_kinds: Vec<CoreKind>,
    ) -> Self {
        Self {
            level,
            provenance,
            producer: Producer::Aicpu,
            sim_cpus: None,
            sim_seed: None,
            clock_hz,
            clock_anchors: None,
            clock_bounds: None,
            host_clock_domain: None,
            epoch: None,
            core_kinds,
            core_to_thread: Vec::new(),
            lost: Some(LostRecords::default()),
            tasks: Vec::new(),
            schedulers: Vec::new(),
            orchestrators: Vec::new(),
            lifecycle: Vec::new(),
            thread_lifecycle: Vec::new(),
            host: None,
        }
    }

    /// [`lost`](Self::lost), with the host's missing submits among the orchestrator's phases.
    pub fn lost_with_host(&self) -> Option<LostRecords> {
        let missing = self.host.as_ref().map_or(0, HostTimeline::missing);
        let mut lost = self.lost.or((missing != 0).then(LostRecords::default))?;
        // A writer may have counted them there already.
        lost.orchestrator_phases = lost.orchestrator_phases.max(missing);
        Some(lost)
    }

    /// Every step in starting and stopping the cores, in either form.
    pub fn lifecycle_steps(&self) -> impl Iterator<Item = Step> {
        let threads = self.thread_lifecycle.iter().flat_map(|it| &it.steps);
        (self.lifecycle.iter().flat_map(Lifecycle::steps)).chain(threads.copied())
    }

    /// Refuses two orchestrators for one run.
    fn check_orchestrator(&self) -> Result<(), String> {
        if self.host.is_some() && self.orchestrators.iter().any(|it| !it.is_empty()) {
            return Err("it has both host records and aicpu_orchestrator_phases".to_owned());
        }
        Ok(())
    }
}

/// One execution of a task on a core. A MIX or SPMD task has several; an allocation has none.
///
/// Readers need `0 < receive <= start <= end`, and from level 2 `0 < dispatch <= finish`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRow {
    /// The task.
    pub task: TaskId,
    /// The core.
    pub core: CoreId,
    /// The core's count of dispatches, from 1. With `core`, it must be unique.
    pub reg_task_id: u32,
    /// The function that it ran, if the file says.
    pub function: Option<u16>,
    /// Level 2: the scheduler handed the task to the core.
    pub dispatch: Cycles,
    /// The core saw it.
    pub receive: Cycles,
    /// The kernel began.
    pub start: Cycles,
    /// The kernel returned.
    pub end: Cycles,
    /// Level 2: the scheduler saw that it had.
    pub finish: Cycles,
}

/// The orchestrator's work on one submit or allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Submit {
    /// The position in the thread's submission order, from 0.
    pub index: u32,
    /// The task that it made.
    pub task: TaskId,
    /// The call began.
    pub start: Cycles,
    /// The call returned.
    pub end: Cycles,
}

/// How many records of each kind were dropped on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LostRecords {
    /// [`TaskRow`]s.
    pub tasks: u64,
    /// [`Phase`]s: the sum of every [`SchedulerStream::dropped`].
    pub scheduler_phases: u64,
    /// [`Submit`]s.
    pub orchestrator_phases: u64,
}

impl LostRecords {
    /// The count over all kinds.
    pub const fn total(self) -> u64 {
        self.tasks
            .saturating_add(self.scheduler_phases)
            .saturating_add(self.orchestrator_phases)
    }
}
