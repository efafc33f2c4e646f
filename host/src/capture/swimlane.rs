//! From timing records to the swimlane model.

use std::mem::take;
use std::num::NonZeroU64;

use simpler_abi::record::{PhaseRecord, SubmitRecord, TaskRecord};
use simpler_abi::{CoreId, Cycles, TaskId};
use simpler_artifacts::Provenance;
use simpler_artifacts::swimlane::{
    ClockAnchors, Level, LostRecords, Phase, PhaseKind, SchedulerStream, Submit, Swimlane, TaskRow,
};

use super::Capture;

impl Capture {
    /// The swimlane, if the run recorded one.
    pub(super) fn take_swimlane(&mut self, provenance: Provenance, hz: u64) -> Option<Swimlane> {
        let (level, width) = (
            Level::from_number(self.run.swimlane_level as u8)?,
            self.run.width(),
        );
        let kinds = width.core_ids().map(|core| width.kind(core)).collect();
        let mut swimlane = Swimlane::new(level, provenance, NonZeroU64::new(hz)?, kinds);
        let thread = |core| Some(width.scheduler(core, self.run.schedulers()) as u32);
        swimlane.core_to_thread = width.core_ids().map(thread).collect();
        swimlane.clock_anchors = (self.clock.split_at_checked(ClockAnchors::SAMPLES))
            .map(|(before, after)| ClockAnchors::from_events(before, after));
        swimlane.lost = Some(LostRecords {
            tasks: self.tasks.iter().map(|it| it.lost).sum(),
            scheduler_phases: self.phases.iter().map(|it| it.lost).sum(),
            orchestrator_phases: self.submits.lost,
        });
        for collector in take(&mut self.tasks) {
            swimlane
                .tasks
                .extend(collector.records.iter().map(task_row));
        }
        for collector in take(&mut self.phases) {
            let mut stream = SchedulerStream::default();
            stream.phases = collector.records.iter().map(phase).collect();
            stream.dropped = collector.lost;
            swimlane.schedulers.push(stream);
        }
        // The format has a stream for every AICPU thread, the orchestrator's too.
        swimlane.schedulers.push(SchedulerStream::default());
        swimlane.orchestrators = vec![
            take(&mut self.submits.records)
                .into_iter()
                .map(submit)
                .collect(),
        ];
        Some(swimlane)
    }
}

fn task_row(record: &TaskRecord) -> TaskRow {
    TaskRow {
        task: TaskId::from_bits(record.task),
        core: CoreId(record.core.into()),
        reg_task_id: record.number,
        function: Some(record.kernel),
        dispatch: Cycles(record.dispatch),
        receive: Cycles(record.stamps.receive),
        start: Cycles(record.stamps.start),
        end: Cycles(record.stamps.end),
        finish: Cycles(record.finish),
    }
}

fn phase(record: &PhaseRecord) -> Phase {
    Phase {
        kind: match record.kind {
            PhaseRecord::COMPLETE => PhaseKind::Complete,
            _ => PhaseKind::Dispatch,
        },
        start: Cycles(record.start),
        end: Cycles(record.end),
        loop_iter: record.pass,
        tasks_processed: record.tasks.into(),
        task: None,
    }
}

fn submit(record: SubmitRecord) -> Submit {
    Submit {
        index: record.index as u32,
        task: TaskId::from_bits(record.task),
        start: Cycles(record.start),
        end: Cycles(record.end),
    }
}
