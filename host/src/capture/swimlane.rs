//! From timing records to the swimlane model.

use std::io;
use std::num::NonZeroU64;
use std::path::Path;

use simpler_abi::record::{PhaseRecord, SubmitRecord, TaskRecord};
use simpler_abi::{CoreId, Cycles, Mode, TaskId};
use simpler_capture::Provenance;
use simpler_capture::swimlane::{
    ClockAnchors, Level, Lifecycle, LostRecords, Phase, PhaseKind, Producer, SchedulerStream,
    StreamCore, Submit, Swimlane, TaskRow,
};

use super::Capture;
use super::folder::unwritable;
use crate::{DeviceInfo, Result, Simulation};

impl Capture {
    pub(super) fn swimlane_records(&self) -> u64 {
        let dispatched = self
            .dispatchers
            .iter()
            .map(|it| it.tasks.produced() + it.phases.produced());
        self.orchestration.submits.produced() + dispatched.sum::<u64>()
    }

    /// Writes the swimlane, if the run recorded one, and returns how many records it lacks.
    pub(super) fn write_swimlane(
        &mut self,
        path: &Path,
        provenance: Provenance,
        info: &DeviceInfo,
        kept: Option<&mut Option<Swimlane>>,
    ) -> Result<u64> {
        let Some(mut swimlane) = self.metadata(provenance, info) else {
            return Ok(0);
        };
        self.move_records(&mut swimlane).map_err(unwritable(path))?;
        swimlane.write(path)?;
        let lost = swimlane.lost.unwrap_or_default().total();
        if let Some(kept) = kept {
            *kept = swimlane.into_read_form();
        }
        Ok(lost)
    }

    /// The swimlane without the device's records.
    fn metadata(&self, provenance: Provenance, info: &DeviceInfo) -> Option<Swimlane> {
        let level = Level::from_number(self.run.swimlane_level as u8)?;
        let width = self.run.width();
        let kinds = width.core_ids().map(|core| width.kind(core)).collect();
        let mut swimlane = Swimlane::new(
            level,
            provenance,
            NonZeroU64::new(info.chip.counter_hz)?,
            kinds,
        );
        let thread = |core| Some(width.scheduler(core, self.run.dispatchers().len()) as u32);
        swimlane.core_to_thread = width.core_ids().map(thread).collect();
        if self.run.mode() == Mode::OnCores {
            swimlane.producer = Producer::Aicore;
        }
        match info.simulation {
            Some(Simulation::Wall(cpus)) => swimlane.sim_cpus = Some(cpus),
            Some(Simulation::Virtual(seed)) => swimlane.sim_seed = Some(seed),
            None => {}
        }
        let anchors = if info.simulation.is_some() {
            ClockAnchors::from_counter
        } else {
            ClockAnchors::from_events
        };
        let readings = self.clock.split_at_checked(ClockAnchors::SAMPLES);
        swimlane.clock_anchors = readings
            .filter(|(_, after)| !after.is_empty())
            .map(|(before, after)| anchors(before, after));
        swimlane.host = self.host_timeline();
        swimlane.lost = Some(LostRecords {
            tasks: self.dispatchers.iter().map(|it| it.tasks.lost()).sum(),
            scheduler_phases: self.dispatchers.iter().map(|it| it.phases.lost()).sum(),
            orchestrator_phases: self.orchestration.submits.lost(),
        });
        Some(swimlane)
    }

    fn move_records(&mut self, swimlane: &mut Swimlane) -> io::Result<()> {
        swimlane
            .tasks
            .try_reserve_exact(self.dispatchers.iter().map(|it| it.tasks.len()).sum())?;
        for dispatcher in &mut self.dispatchers {
            dispatcher.tasks.take_into(&mut swimlane.tasks, task_row)?;
        }
        let width = self.run.width();
        let lives = width.core_ids().zip(&self.lifecycle);
        swimlane.lifecycle = lives
            .map(|(core, it)| Lifecycle {
                core,
                thread: 0,
                physical_id: it.physical_id as u32,
                stamps: it.stamps.map(Cycles),
            })
            .collect();
        for (cluster, dispatcher) in (0..).zip(&mut self.dispatchers) {
            let core = width.cluster(cluster)[1];
            let mut stream = SchedulerStream::default();
            stream.dropped = dispatcher.phases.lost();
            dispatcher.phases.take_into(&mut stream.phases, phase)?;
            stream.core = (self.lifecycle.get(core.0 as usize)).map(|it| StreamCore {
                core,
                physical_id: it.physical_id as u32,
            });
            swimlane.schedulers.push(stream);
        }
        if swimlane.producer == Producer::Aicpu {
            // The format has a stream for every AICPU thread, the orchestrator's too.
            swimlane.schedulers.push(SchedulerStream::default());
        }
        if self.run.mode() < Mode::HostBuilt {
            let mut submits = Vec::new();
            self.orchestration.submits.take_into(&mut submits, submit)?;
            swimlane.orchestrators = vec![submits];
        }
        Ok(())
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
            PhaseRecord::DUMMY => PhaseKind::DummyTask,
            PhaseRecord::SKIPPED => PhaseKind::PredicatedSkip,
            PhaseRecord::BOOTSTRAP => PhaseKind::Bootstrap,
            PhaseRecord::STEAL => PhaseKind::ReadySteal,
            PhaseRecord::IDLE => PhaseKind::Idle,
            _ => PhaseKind::Dispatch,
        },
        start: Cycles(record.start),
        end: Cycles(record.end),
        loop_iter: record.pass,
        tasks_processed: record.tasks.into(),
        task: Some(TaskId::from_bits(record.task)).filter(|task| *task != TaskId::NONE),
    }
}

fn submit(record: &SubmitRecord) -> Submit {
    Submit {
        index: record.index as u32,
        task: TaskId::from_bits(record.task),
        start: Cycles(record.start),
        end: Cycles(record.end),
    }
}
