//! Collects a run's diagnostic records while it runs, and writes its capture afterwards.

mod collector;
mod counters;
mod deps;
mod dump;
mod folder;
mod host;
mod swimlane;

use std::path::Path;
use std::sync::{Arc, Mutex};

use simpler_abi::protocol::{Call, Dispatch, payload};
use simpler_abi::record::{
    AfterRecord, ArgRecord, DumpRecord, LifecycleRecord, NodeRecord, PhaseRecord, PmuRecord,
    ScopeRecord, SubmitRecord, TaskRecord,
};
use simpler_abi::record_ring::Link;
use simpler_abi::{Layout, Mode, RunDescription, TaskId};
use simpler_capture::Records;
use simpler_capture::charges::Charges;
use simpler_capture::findings::Findings;
use simpler_capture::host_phases::BindPass;
use simpler_capture::manifest::InFlight;
use simpler_capture::swimlane::{ClockAnchors, ClockReading};

use crate::device::{Allocation, Device};
use crate::{CallConfig, Result};
use collector::{Collect, Collector};

pub use folder::prepare_folder;
pub(crate) use host::HostRecords;

/// The records of one agent that dispatches.
#[derive(Debug)]
struct Dispatcher {
    tasks: Collector<TaskRecord>,
    phases: Collector<PhaseRecord>,
    pmu: Collector<PmuRecord>,
    dump: Collector<DumpRecord>,
}

impl Dispatcher {
    fn new(agent: usize) -> Self {
        Self {
            tasks: Collector::of(agent),
            phases: Collector::of(agent),
            pmu: Collector::of(agent),
            dump: Collector::of(agent),
        }
    }

    fn all(&mut self) -> [&mut dyn Collect; 4] {
        [
            &mut self.tasks,
            &mut self.phases,
            &mut self.pmu,
            &mut self.dump,
        ]
    }
}

/// The orchestrator's records.
#[derive(Debug, Default)]
struct Orchestration {
    submits: Collector<SubmitRecord>,
    nodes: Collector<NodeRecord>,
    args: Collector<ArgRecord>,
    after: Collector<AfterRecord>,
    scopes: Collector<ScopeRecord>,
}

impl Orchestration {
    fn all(&mut self) -> [&mut dyn Collect; 5] {
        [
            &mut self.submits,
            &mut self.nodes,
            &mut self.args,
            &mut self.after,
            &mut self.scopes,
        ]
    }
}

/// Holds the records of the last capture that was written to a folder, for its trace and report.
pub(crate) type Handover = Arc<Mutex<Records>>;

/// All records of one run.
#[derive(Debug)]
pub(crate) struct Capture {
    run: RunDescription,
    folder: Arc<Path>,
    /// The run's number in its process, as its spans have it.
    inv: u64,
    /// Where a session wants the swimlane and the graph once they are written.
    pub(crate) handover: Option<Handover>,
    dfx_flags: u32,
    only_adds_counters: bool,
    /// What the virtual clock charged the kernels.
    pub(crate) charges: Option<Charges>,
    pub(crate) findings: Findings,
    submitted: u64,
    in_flight: Vec<InFlight>,
    /// Those from before the run, then those from after it.
    clock: Vec<ClockReading>,
    bind: Option<BindPass>,
    /// By core, if the cores scheduled.
    lifecycle: Vec<LifecycleRecord>,
    dispatchers: Vec<Dispatcher>,
    orchestration: Orchestration,
}

impl Capture {
    pub(crate) fn new(run: RunDescription, config: &CallConfig, inv: u64) -> Self {
        Self {
            run,
            folder: config.output_folder().into(),
            inv,
            handover: None,
            dfx_flags: config.dfx_flags(),
            only_adds_counters: config.only_adds_counters,
            charges: None,
            findings: Findings::default(),
            submitted: 0,
            in_flight: Vec::new(),
            clock: Vec::new(),
            bind: None,
            lifecycle: Vec::new(),
            dispatchers: Vec::new(),
            orchestration: Orchestration::default(),
        }
    }

    fn collectors(&mut self) -> impl Iterator<Item = &mut dyn Collect> {
        let dispatchers = self.dispatchers.iter_mut().flat_map(Dispatcher::all);
        self.orchestration.all().into_iter().chain(dispatchers)
    }

    /// Finds the rings of a run that is about to start. It also anchors a full swimlane to the
    /// host's clock, unless the host's build has.
    pub(crate) fn start(&mut self, device: &Device, layout: &Layout) -> Result<()> {
        self.run = layout.run;
        if !self.run.is_profiled() {
            return Ok(());
        }
        self.dispatchers = self.run.dispatchers().map(Dispatcher::new).collect();
        self.collectors().for_each(|it| it.open(layout));
        if self.run.swimlane_level >= 4 && self.clock.is_empty() {
            read_clock(device, &mut self.clock)?;
        }
        Ok(())
    }

    /// Takes the records that have arrived, and returns whether any ring was filling up.
    pub(crate) fn drain(&mut self, arena: &Allocation) -> Result<bool> {
        let folder = Arc::clone(&self.folder);
        let mut collectors = self.collectors();
        collectors.try_fold(false, |is_crowded, it| {
            Ok(it.drain(arena, &folder)? | is_crowded)
        })
    }

    fn drain_last(&mut self, arena: &Allocation, submitted: u64) -> Result<()> {
        self.submitted = submitted;
        self.drain(arena)?;
        self.collectors().try_for_each(|it| it.count_dropped(arena))
    }

    /// Takes the last records of a run that has stopped after `submitted` tasks.
    pub(crate) fn finish(
        &mut self,
        arena: &Allocation,
        layout: &Layout,
        submitted: u64,
    ) -> Result<()> {
        if !self.clock.is_empty() {
            read_clock(&arena.device, &mut self.clock)?;
        }
        if self.run.mode() == Mode::OnCores && self.run.swimlane_level >= 2 {
            let records = self
                .run
                .width()
                .core_ids()
                .map(|core| arena.read_struct(layout.lifecycle(core)));
            self.lifecycle = records.collect::<Result<_>>()?;
        }
        self.drain_last(arena, submitted)
    }

    /// Takes what a failed run has recorded by now, and notes which tasks its cores hold. The device
    /// may be lost at any time, so this is done early and again later.
    pub(crate) fn salvage(&mut self, arena: &Allocation, layout: &Layout) -> Result<()> {
        if !self.run.is_profiled() {
            return Ok(());
        }
        self.drain_last(arena, arena.load(Layout::SUBMITTED)?.max(self.submitted))?;
        let mut in_flight = Vec::new();
        for core in self.run.width().core_ids() {
            for at in [Dispatch(0), Dispatch(1)].map(|number| layout.payload(core, number)) {
                let task = TaskId::from_bits(arena.load(at + payload::TASK)?);
                let call: Call = arena.read_struct(at + payload::CALL)?;
                // The payloads of a core that never shook hands hold anything.
                if task != TaskId::NONE
                    && call.code != 0
                    && u32::from(call.kernel) < self.run.kernels
                {
                    in_flight.push(InFlight {
                        task: task.to_string(),
                        label: arena.task_label(layout, task)?,
                        func_id: call.kernel.into(),
                        core_id: core.0,
                    });
                }
            }
        }
        self.in_flight = in_flight;
        Ok(())
    }
}

fn read_clock(device: &Device, readings: &mut Vec<ClockReading>) -> Result<()> {
    for _ in 0..ClockAnchors::SAMPLES {
        readings.extend(device.backend()?.read_clock()?);
    }
    Ok(())
}
