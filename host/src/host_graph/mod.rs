//! `host_build_graph`: the orchestrator runs on the host, in a [`Mirror`] of an arena. What it has
//! used is then copied into a device arena that is just large enough.

mod mirror;
mod orchestration;

use std::sync::Arc;

use simpler_abi::{
    BUFFER_ALIGN, Chip, DeviceAddr, JOIN_RING, Layout, Memory, Mode, Queue, RINGS, RingSizes,
    RunDescription, TaskId,
};
use simpler_capture::host_phases::HostPhase;
use simpler_graph::Shape;
use simpler_graph::readiness::Slots;

use crate::capture::{Capture, HostRecords};
use crate::device::{Allocation, Submission};
use crate::image::Image;
use crate::runner::{DeviceRunner, Slot};
use crate::staging::Staged;
use crate::turns::Ticket;
use crate::{Args, CallableHandle, Result, Usage};
pub(crate) use mirror::Mirror;

/// Where the heap seems to be until its size is known. No device has memory there.
const HEAP: u64 = 1 << 60;
/// Edges that a graph may have. It costs only address space, and no window holds the tasks for more.
const MOST_EDGES: u64 = 1 << 28;

/// What building one run's graph draws on.
pub(crate) struct Build<'a> {
    pub(crate) runner: &'a DeviceRunner,
    pub(crate) ticket: &'a Ticket,
    pub(crate) submission: Submission,
    pub(crate) callable: &'a CallableHandle,
    pub(crate) args: &'a Args<'a>,
    pub(crate) staged: &'a Staged,
    /// The run's number in its markers.
    pub(crate) inv: u64,
}

/// A graph on the device.
pub(crate) struct Built {
    pub(crate) image: Image,
    pub(crate) arena: Arc<Allocation>,
    pub(crate) heap: Arc<Allocation>,

    pub(crate) scheduler_reason: Option<&'static str>,
}

/// What a graph's tasks ask of a scheduler.
#[derive(Default)]
struct Census {
    /// By core kind.
    tasks: [u64; 2],
    has_gangs: bool,
    most_tensors: usize,
}

impl Build<'_> {
    /// Builds and uploads the graph of `run`. `lay_out` adds the code and arguments to a description.
    pub(crate) fn run(
        &self,
        (slot, capture): (&mut Slot, &mut Capture),
        run: RunDescription,
        lay_out: impl Fn(RunDescription) -> Result<Image>,
    ) -> Result<Built> {
        let device = &self.runner.device;
        let mut records =
            HostRecords::start((device, self.ticket), (&run, &self.runner.config), self.inv)?;
        let unbounded = RingSizes {
            heap: RingSizes::MAX.heap,
            dep_pool: MOST_EDGES,
            ..run.rings[0]
        };
        let joins = RingSizes {
            window: (2 * unbounded.window).min(RingSizes::MAX.window),
            dep_pool: MOST_EDGES,
            ..RingSizes::MIN
        };
        let mut draft = lay_out(RunDescription {
            rings: only(unbounded, joins),
            counter_hz: 1_000_000_000,
            swimlane_level: records.level(&run),
            ..run
        })?;
        draft.place(DeviceAddr(0), [DeviceAddr(HEAP); RINGS]);
        let mirror = Mirror::holding(slot.mirror.take(), &draft)?;
        let done = self.orchestrate(&mirror, &draft.layout)?;
        records.close(HostPhase::HostOrch, 0);

        let (shape, slots) = (done.shape, Slots::new(mirror.words(), &draft.layout));
        let is_allocation = |task| slots.header(task).form.blocks == 0;
        if let Some(error) = done.error {
            capture.adopt(
                records,
                (done.entries, shape.tasks),
                is_allocation,
                |addr| addr,
            );
            return Err(error);
        }
        let heap = slot.heap.at_least(
            device,
            shape.heap,
            (Usage::Dense, "the outputs of the whole graph"),
        )?;
        heap.wipe(0..shape.heap)?;
        heap.wipe_beyond(shape.heap)?;
        let place = |addr: u64| {
            addr.checked_sub(HEAP)
                .map_or(addr, |offset| heap.addr.0 + offset)
        };
        records.close(HostPhase::GmHeap, shape.heap);
        let census = relocate(mirror.words(), &draft.layout, shape, place);
        records.close(HostPhase::Relocate, 0);

        let (run, scheduler_reason) = self.fit(run, shape, &census);
        let mut image = lay_out(run)?;
        let bytes = image.layout.end.bytes().next_power_of_two();
        let arena = slot
            .arena
            .at_least(device, bytes, (Usage::Sparse, "the whole graph"))?;
        image.place(arena.addr, [heap.addr; RINGS]);
        let mut uploaded = mirror.upload((&draft.layout, shape), &mut image, &arena)?;
        for (addr, bytes) in &done.writes {
            self.await_owner(*addr);
            device.backend()?.write(DeviceAddr(place(*addr)), bytes)?;
            uploaded += bytes.len() as u64;
        }
        records.close(HostPhase::GraphUpload, uploaded);

        capture.adopt(records, (done.entries, shape.tasks), is_allocation, place);
        slot.mirror = Some(mirror);
        Ok(Built {
            image,
            arena,
            heap,
            scheduler_reason,
        })
    }

    /// The longest tensor argument that holds `addr`, and the offset there.
    fn owner(&self, addr: u64) -> Option<(usize, u64)> {
        let offsets = self.staged.tensors.iter().map(|it| {
            addr.checked_sub(it.buffer_addr)
                .filter(|offset| *offset < it.buffer_size)
        });
        offsets
            .enumerate()
            .filter_map(|(index, offset)| Some((index, offset?)))
            .max_by_key(|(index, _)| self.staged.tensors[*index].buffer_size)
    }

    /// If `addr` is in a device buffer, waits for the earlier run, which may be using it.
    fn await_owner(&self, addr: u64) {
        if self
            .owner(addr)
            .is_some_and(|(index, _)| self.args.is_on_device(index))
        {
            self.ticket.await_turn();
        }
    }

    /// Sizes the run for its graph, and chooses its scheduler.
    fn fit(
        &self,
        run: RunDescription,
        shape: Shape,
        census: &Census,
    ) -> (RunDescription, Option<&'static str>) {
        let (info, min) = (&self.runner.device.info, RingSizes::MIN);
        let sizes = RingSizes {
            window: shape.tasks.next_power_of_two().max(min.window),
            heap: shape.heap.max(BUFFER_ALIGN),
            dep_pool: shape.pool.max(min.dep_pool),
        };
        let joins = RingSizes {
            window: shape.joins.next_power_of_two().max(min.window),
            dep_pool: shape.join_pool.max(min.dep_pool),
            ..min
        };
        let run = RunDescription {
            rings: only(sizes, joins),
            task_tensors: census.most_tensors as u32,
            ..run
        };
        let reason = if info.chip.name != Chip::A5.name {
            return (run, None);
        } else if info.simulation.is_none() {
            "only the simulator can run the on-core scheduler"
        } else if !self.runner.config.aicore_scheduler {
            "the on-core scheduler is turned off"
        } else if census.has_gangs {
            "the graph has MIX or SPMD tasks"
        } else {
            let useful = census.tasks[0].max(census.tasks[1].div_ceil(2));
            let clusters = useful.clamp(1, run.clusters.into()) as u32;
            let run = RunDescription {
                mode: Mode::OnCores as u32,
                threads: 2,
                clusters,
                ..run
            };
            return (run, Some("every task takes one core"));
        };
        (run, Some(reason))
    }
}

/// Rings of which only those for tasks and for joins are used.
fn only(tasks: RingSizes, joins: RingSizes) -> [RingSizes; RINGS] {
    std::array::from_fn(|ring| match ring {
        0 => tasks,
        JOIN_RING => joins,
        _ => RingSizes::MIN,
    })
}

/// Moves every address of the heap to its `place`, and counts the tasks on the way.
fn relocate(
    memory: &(impl Memory + ?Sized),
    layout: &Layout,
    shape: Shape,
    place: impl Fn(u64) -> u64,
) -> Census {
    let (slots, mut census) = (Slots::new(memory, layout), Census::default());
    for task in (0..shape.tasks as u32).map(|local| TaskId::new(0, local)) {
        let header = slots.header(task);
        match header.form.queue() {
            Queue::Aic | Queue::Aiv => census.tasks[header.form.lead().0 as usize] += 1,
            queue => census.has_gangs |= queue == Queue::Mix,
        }
        census.has_gangs |= header.form.blocks > 1;
        census.most_tensors = census.most_tensors.max(header.tensors);
        if shape.heap > 0 {
            for at in (0..header.tensors).map(|index| layout.ring(task).tensor(task.local(), index))
            {
                memory.write(at, &place(memory.read(at)));
            }
            if header.has_extras {
                slots.relocate_predicate(task, &place);
            }
        }
    }
    census
}
