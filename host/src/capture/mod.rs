//! Collects a run's diagnostic records while it runs, and writes them as artifacts afterwards.

mod deps;
mod folder;
mod swimlane;

use std::path::Path;

use simpler_abi::record::{
    AfterRecord, ArgRecord, NodeRecord, PhaseRecord, SubmitRecord, TaskRecord,
};
use simpler_abi::record_ring::Consumer;
use simpler_abi::{Layout, Plain, RunDescription, Stream};
use simpler_artifacts::name_map::NameMap;
use simpler_artifacts::swimlane::{ClockAnchors, ClockReading};
use simpler_artifacts::{Provenance, file_names};

use crate::device::{Allocation, Device};
use crate::{Callable, DeviceInfo, Result};

pub(crate) use folder::{prepare_folder, set_aside_stale};

const RUNTIME: &str = "tensormap_and_ringbuffer";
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
        let schedulers = 0..layout.run.schedulers();
        Self {
            run: layout.run,
            submitted: 0,
            clock: Vec::new(),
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

    /// Anchors a full swimlane to the host's clock. It is called before the run, and after.
    pub(crate) fn read_clock(&mut self, device: &Device) -> Result<()> {
        if self.run.swimlane_level >= 4 {
            for _ in 0..ClockAnchors::SAMPLES {
                self.clock.extend(device.backend()?.read_clock()?);
            }
        }
        Ok(())
    }

    /// Takes the records that have arrived, and returns whether any ring was filling up.
    pub(crate) fn drain(&mut self, arena: &Allocation) -> Result<bool> {
        self.collectors()
            .try_fold(false, |crowded, it| Ok(it.drain(arena)? || crowded))
    }

    /// Takes the last records of a run that has stopped after `submitted` tasks.
    pub(crate) fn finish(&mut self, arena: &Allocation, submitted: u64) -> Result<()> {
        self.submitted = submitted;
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
        let provenance = Provenance::new(RUNTIME, info.platform, info.clock);
        let names = callable
            .kernels
            .iter()
            .map(|kernel| (kernel.id.into(), &kernel.name));
        NameMap::new(Some(&callable.name), names).write(&folder.join(file_names::NAME_MAP))?;
        let mut lost = 0;
        if let Some(swimlane) = self.take_swimlane(provenance.clone(), info.chip.counter_hz) {
            lost += swimlane.lost.unwrap_or_default().total();
            swimlane.write(&folder.join(file_names::SWIMLANE))?;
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
