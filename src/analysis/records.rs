//! A swimlane's records as plain data.

use std::path::Path;

use serde::Serialize;
use simpler_abi::{CoreKind, Cycles};
use simpler_capture::swimlane::{SchedulerStream, Skipped, Swimlane, TaskRow};

use super::Error;

/// The records of a swimlane. Times are microseconds from the first, and `None` if not recorded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Records {
    /// The level that was recorded, from 1 to 4.
    pub chip_swimlane_level: u8,
    /// The scheduler thread of each core, or -1.
    pub core_to_thread: Vec<i64>,
    /// One for each core that a task ran on.
    pub tasks: Vec<TaskRecord>,
    /// The phases of each scheduler thread.
    pub aicpu_scheduler_phases: Vec<Vec<PhaseRecord>>,
    /// Whether any of the file's records are left out.
    pub warnings: Vec<String>,
}

/// One task on one core.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskRecord {
    /// The bits of its [`TaskId`](crate::TaskId).
    pub task_id: u64,
    /// Its kernel.
    pub func_id: Option<u16>,
    /// The core.
    pub core_id: u32,
    /// `aic` or `aiv`.
    pub core_type: Option<&'static str>,
    /// When the scheduler sent it.
    pub dispatch_time_us: Option<f64>,
    /// When the core saw it.
    pub receive_time_us: Option<f64>,
    /// When its kernel began.
    pub start_time_us: Option<f64>,
    /// When its kernel returned.
    pub end_time_us: Option<f64>,
    /// When the scheduler saw that.
    pub finish_time_us: Option<f64>,
    /// From receive to start.
    pub local_setup_us: Option<f64>,
    /// From start to end.
    pub duration_us: Option<f64>,
}

/// One phase of a scheduler's loop.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PhaseRecord {
    /// Its kind, such as `dispatch`.
    pub phase: &'static str,
    /// When it began.
    pub start_time_us: Option<f64>,
    /// When it ended.
    pub end_time_us: Option<f64>,
    /// The turn of the loop.
    pub loop_iter: u32,
    /// The tasks that it handled.
    pub tasks_processed: u32,
    /// Reads of a ready queue that found a task.
    pub pop_hit: Option<u32>,
    /// Reads of a ready queue that found none.
    pub pop_miss: Option<u32>,
}

struct Reader<'a> {
    swimlane: &'a Swimlane,
    origin: Cycles,
}

impl Reader<'_> {
    fn between(&self, from: Cycles, to: Cycles) -> Option<f64> {
        let cycles = (from.0 != 0 && to.0 != 0).then(|| i128::from(to.0) - i128::from(from.0))?;
        Some(cycles as f64 * 1e6 / self.swimlane.clock_hz.get() as f64)
    }

    fn at(&self, stamp: Cycles) -> Option<f64> {
        self.between(self.origin, stamp)
    }

    fn task(&self, row: &TaskRow) -> TaskRecord {
        let kind = self.swimlane.core_kinds.get(row.core.0 as usize);
        TaskRecord {
            task_id: row.task.to_bits(),
            func_id: row.function,
            core_id: row.core.0,
            core_type: kind.map(|&kind| if kind == CoreKind::Aic { "aic" } else { "aiv" }),
            dispatch_time_us: self.at(row.dispatch),
            receive_time_us: self.at(row.receive),
            start_time_us: self.at(row.start),
            end_time_us: self.at(row.end),
            finish_time_us: self.at(row.finish),
            local_setup_us: self.between(row.receive, row.start),
            duration_us: self.between(row.start, row.end),
        }
    }

    fn phases(&self, stream: &SchedulerStream) -> Vec<PhaseRecord> {
        let mut phases = Vec::from_iter(stream.phases.iter().map(|phase| PhaseRecord {
            phase: phase.kind.name(),
            start_time_us: self.at(phase.start),
            end_time_us: self.at(phase.end),
            loop_iter: phase.loop_iter,
            tasks_processed: phase.tasks_processed,
            pop_hit: None,
            pop_miss: None,
        }));
        for metrics in &stream.metrics {
            if let Some(phase) = phases.get_mut(metrics.phase) {
                phase.pop_hit = metrics.pop_hit;
                phase.pop_miss = metrics.pop_miss;
            }
        }
        phases
    }
}

/// Reads the tasks and scheduler phases of a `chip_swimlane_records.json`.
pub fn read_swimlane(path: &Path) -> Result<Records, Error> {
    let (swimlane, skipped) = Swimlane::read(path)?;
    let swimlane = &swimlane;
    let tasks = &swimlane.tasks;
    let streams = &swimlane.schedulers;
    let stamps = (tasks
        .iter()
        .flat_map(|it| [it.dispatch, it.receive, it.start]))
    .chain(streams.iter().flat_map(|it| &it.phases).map(|it| it.start));
    let origin = stamps.filter(|it| it.0 != 0).min().unwrap_or(Cycles(0));
    let reader = Reader { swimlane, origin };
    let threads = &swimlane.core_to_thread;
    Ok(Records {
        chip_swimlane_level: swimlane.level as u8,
        core_to_thread: threads.iter().map(|it| it.map_or(-1, i64::from)).collect(),
        tasks: tasks.iter().map(|row| reader.task(row)).collect(),
        aicpu_scheduler_phases: streams.iter().map(|it| reader.phases(it)).collect(),
warnings: Vec::from_iter((skipped != Skipped::default()).then(|| {
 format!("{} holds records that are incomplete, unknown or of another run; they are left out", path.display())
})),
})
}
