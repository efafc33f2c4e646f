//! Collects a run's diagnostic records while it runs, and writes them as artifacts afterwards.

mod deps;
mod folder;
mod host;
mod swimlane;

use std::path::Path;

use simpler_abi::record::{
    AfterRecord, ArgRecord, LifecycleRecord, NodeRecord, PhaseRecord, SubmitRecord, TaskRecord,
};
use simpler_abi::record_ring::Consumer;
use simpler_abi::{Layout, Mode, Plain, RunDescription, Stream};
use simpler_artifacts::host_phases::BindPass;
use simpler_artifacts::name_map::NameMap;
use simpler_artifacts::swimlane::{ClockAnchors, ClockReading};
use simpler_artifacts::{Provenance, file_names};

use crate::device::{Allocation, Device};
use crate::{Callable, DeviceInfo, Result, Runtime};

pub(crate) use folder::{prepare_folder, set_aside_stale};
pub(crate) use host::HostRecords;

/// Records per transfer.
const BATCH: usize = 1024;

/// The records of one ring.
#[derive(Debug)]
struct Collector<R> {
    ring: Option<(Consumer<R>, u64)>,
    batch: Vec<R>,
    records: Vec<R>,
    lost: u64,
}

/// A [`Collector`] of any record type.
trait Collect {
    /// Empties the ring, and returns whether it was at least half full.
    fn drain(&mut self, arena: &Allocation) -> Result<bool>;

    /// Adds what the device dropped, once it has stopped.
    fn count_dropped(&mut self, arena: &Allocation) -> Result<()>;
}

impl<R: Plain> Collector<R> {
    fn new(layout: &Layout, stream: Stream) -> Self {
        let ring = layout
            .stream(stream)
            .map(|place| (Consumer::new(place), place.capacity));
        let batch = vec![R::new_zeroed(); if ring.is_some() { BATCH } else { 0 }];
        Self {
            ring,
            batch,
            records: Vec::new(),
            lost: 0,
        }
    }
}

impl<R: Plain> Collect for Collector<R> {
    fn drain(&mut self, arena: &Allocation) -> Result<bool> {
        let Some((consumer, capacity)) = &mut self.ring else {
            return Ok(false);
        };
        let mut taken = 0;
        // One lap at most, so that a fast producer cannot starve the other rings.
        while taken < *capacity {
            let count = consumer.take(arena, &mut self.batch)?;
            match self.records.try_reserve(count) {
                Ok(()) if count == 0 => break,
                Ok(()) => self.records.extend_from_slice(&self.batch[..count]),
                Err(_) => self.lost += count as u64,
            }
            taken += count as u64;
        }
        Ok(2 * taken >= *capacity)
    }

    fn count_dropped(&mut self, arena: &Allocation) -> Result<()> {
        if let Some((consumer, _)) = &self.ring {
            self.lost = self.lost.saturating_add(consumer.dropped(arena)?);
        }
        Ok(())
    }
}

/// All records of one run.
#[derive(Debug)]
pub(crate) struct Capture {
    run: RunDescription,
    submitted: u64,
    /// Those from before the run, then those from after it.
    clock: Vec<ClockReading>,
    bind: Option<BindPass>,
    /// By core, if the cores scheduled.
    lifecycle: Vec<LifecycleRecord>,
    /// By scheduler, as are `phases`.
    tasks: Vec<Collector<TaskRecord>>,
    phases: Vec<Collector<PhaseRecord>>,
    submits: Collector<SubmitRecord>,
    nodes: Collector<NodeRecord>,
    args: Collector<ArgRecord>,
    after: Collector<AfterRecord>,
}

impl Capture {
    pub(crate) fn new(layout: &Layout) -> Self {
        let schedulers = layout.run.dispatchers();
        Self {
            run: layout.run,
            submitted: 0,
            clock: Vec::new(),
            bind: None,
            lifecycle: Vec::new(),
            tasks: schedulers
                .clone()
                .map(|it| Collector::new(layout, Stream::Tasks(it)))
                .collect(),
            phases: schedulers
                .map(|it| Collector::new(layout, Stream::Phases(it)))
                .collect(),
            submits: Collector::new(layout, Stream::Submits),
            nodes: Collector::new(layout, Stream::Nodes),
            args: Collector::new(layout, Stream::Args),
            after: Collector::new(layout, Stream::After),
        }
    }

    fn collectors(&mut self) -> impl Iterator<Item = &mut dyn Collect> {
        let orchestrator: [&mut dyn Collect; 4] = [
            &mut self.submits,
            &mut self.nodes,
            &mut self.args,
            &mut self.after,
        ];
        let tasks = self.tasks.iter_mut().map(|it| it as &mut dyn Collect);
        let phases = self.phases.iter_mut().map(|it| it as &mut dyn Collect);
        orchestrator.into_iter().chain(tasks).chain(phases)
    }

    /// Anchors an NPU's full swimlane to the host's clock, unless the host's build has.
    pub(crate) fn start(&mut self, device: &Device) -> Result<()> {
        if self.run.swimlane_level >= 4 && self.clock.is_empty() && device.info.simulation.is_none()
        {
            read_clock(device, &mut self.clock)?;
        }
        Ok(())
    }

    /// Takes the records that have arrived, and returns whether any ring was filling up.
    pub(crate) fn drain(&mut self, arena: &Allocation) -> Result<bool> {
        self.collectors()
            .try_fold(false, |crowded, it| Ok(it.drain(arena)? || crowded))
    }

    /// Takes the last records of a run that has stopped after `submitted` tasks.
    pub(crate) fn finish(
        &mut self,
        (arena, layout): (&Allocation, &Layout),
        submitted: u64,
    ) -> Result<()> {
        self.submitted = submitted;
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
        self.drain(arena)?;
        self.collectors().try_for_each(|it| it.count_dropped(arena))
    }

    /// Writes the artifacts into `folder`, and returns how many records they lack.
    pub(crate) fn write(
        mut self,
        folder: &Path,
        info: &DeviceInfo,
        callable: &Callable,
    ) -> Result<u64> {
        let runtime = if self.run.mode() < Mode::HostBuilt {
            Runtime::TensormapAndRingbuffer
        } else {
            Runtime::HostBuildGraph
        };
        let provenance = Provenance::new(runtime.name(), info.platform, info.clock);
        let names = callable
            .kernels
            .iter()
            .map(|kernel| (kernel.id.into(), &kernel.name));
        NameMap::new(Some(&callable.name), names).write(&folder.join(file_names::NAME_MAP))?;
        let mut lost =
            self.write_swimlane(&folder.join(file_names::SWIMLANE), provenance.clone(), info)?;
        if let Some(pass) = &self.bind {
            pass.write(&folder.join(file_names::HOST_PHASES))?;
        }
        if self.run.dep_gen != 0 {
            let deps = self.into_deps(provenance)?;
            lost += deps.lost_records.unwrap_or_default();
            deps.write(&folder.join(file_names::DEPS))?;
        }
        if lost > 0 {
            log::warn!("{lost} diagnostic records were lost: the host did not read them in time");
        }
        Ok(lost)
    }
}

fn read_clock(device: &Device, readings: &mut Vec<ClockReading>) -> Result<()> {
    for _ in 0..ClockAnchors::SAMPLES {
        readings.extend(device.backend()?.read_clock()?);
    }
    Ok(())
}
