//! `host_build_graph`: the orchestrator runs on the host, in a [`Mirror`] of an arena. What it has
//! used is then copied into a device arena that is just large enough.

mod isolated;
mod mirror;
mod orchestration;
mod spacing;

use std::sync::Arc;

use simpler_abi::{
    BUFFER_ALIGN, Chip, DeviceAddr, JOIN_RING, Layout, Memory, Mode, Queue, RINGS, RingSizes,
    RunDescription, TaskId,
};
use simpler_capture::host_phases::HostPhase;
use simpler_graph::readiness::Slots;
use simpler_graph::{GraphSize, Withholding};

use crate::capture::{Capture, HostRecords};
use crate::device::{Allocation, CachedAllocation, Device, Submission};
use crate::findings::Submits;
use crate::image::Image;
use crate::outcome::reasons;
use crate::staging::Staged;
use crate::ticket_queue::Ticket;
use crate::{Args, CallableHandle, Result, Usage, WorkerConfig};
pub(crate) use isolated::Mapped;
pub use isolated::serve;
use mirror::Mirror;
use spacing::Spacing;

/// Where the heap seems to be until its size is known. No device has memory there.
const HEAP: u64 = 1 << 60;
/// Edges that a graph may have. It costs only address space, and no window holds the tasks for more.
const MOST_EDGES: u64 = 1 << 28;

/// The memory of one host-built graph, which a later run reuses.
#[derive(Debug, Default)]
pub(crate) struct GraphMemory {
    arena: CachedAllocation,
    heap: CachedAllocation,
    mirror: Option<Arc<Mirror>>,
}

/// The inputs for building one run's graph.
pub(crate) struct Build<'a> {
    pub(crate) device: &'a Arc<Device>,
    pub(crate) config: &'a WorkerConfig,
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
    pub(crate) submits: Submits,
    pub(crate) scheduler_reason: Option<&'static str>,
}

/// Counts of a graph's tasks, from which its scheduler is chosen.
#[derive(Default)]
struct TaskCounts {
    /// By core kind.
    tasks: [u64; 2],
    has_gangs: bool,
    most_tensors: usize,
}

impl Build<'_> {
    /// Builds and uploads the graph of `run`. `lay_out` adds the code and arguments to a description.
    pub(crate) fn run(
        &self,
        memory: &mut GraphMemory,
        capture: &mut Capture,
        run: RunDescription,
        lay_out: impl Fn(RunDescription) -> Result<Image>,
    ) -> Result<Built> {
        let device = self.device;
        let mut records = HostRecords::start(device, self.ticket, &run, self.config, self.inv)?;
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
        let sandbox = device.sandbox_for(&self.callable.callable().orchestration);
        let mirror = Mirror::holding(memory.mirror.take(), &draft, sandbox.is_some())?;
        let done = match sandbox {
            Some(sandbox) => self.orchestrate_in(&sandbox, &mirror)?,
            None => self.orchestrate(&mirror, &draft.layout)?,
        };
        records.close(HostPhase::HostOrch, 0);

        let size = done.size;
        let slots = Slots::new(mirror.words(), &draft.layout);
        let is_allocation = |task| slots.header(task).form.blocks == 0;
        if let Some(error) = done.error {
            capture.adopt(records, done.entries, size.tasks, is_allocation, |addr| {
                addr
            });
            return Err(error);
        }
        let spacing = Spacing::new(mirror.words(), &draft.layout, size);
        let heap_bytes = spacing.spread(size.heap);
        let heap = memory.heap.at_least(
            device,
            heap_bytes,
            Usage::Dense,
            "the outputs of the whole graph",
        )?;
        heap.wipe(0..heap_bytes)?;
        heap.wipe_beyond(heap_bytes)?;
        let place = |addr: u64| {
            addr.checked_sub(HEAP)
                .map_or(addr, |offset| heap.addr.0 + spacing.spread(offset))
        };
        records.close(HostPhase::GmHeap, size.heap);
        let counts = relocate(mirror.words(), &draft.layout, size, place);
        records.close(HostPhase::Relocate, 0);

        let (run, scheduler_reason) = self.fit(run, size, &counts);
        let mut image = lay_out(run)?;
        let bytes = image.layout.end.bytes().next_power_of_two();
        let arena = memory
            .arena
            .at_least(device, bytes, Usage::Sparse, "the whole graph")?;
        image.place(arena.addr, [heap.addr; RINGS]);
        let mut uploaded = mirror.upload(&draft.layout, size, &mut image, &arena)?;
        let writes = done.writes.iter();
        for (addr, bytes) in writes.flat_map(|(addr, bytes)| spacing.split(*addr, bytes)) {
            self.await_owner(addr);
            let to = DeviceAddr(place(addr));
            device.backend()?.write(to, bytes)?;
            (device.withheld.iter()).for_each(|it| it.supply(to, bytes.len() as u64));
            uploaded += bytes.len() as u64;
        }
        records.close(HostPhase::GraphUpload, uploaded);

        capture.adopt(records, done.entries, size.tasks, is_allocation, place);
        memory.mirror = Some(mirror);
        Ok(Built {
            image,
            arena,
            heap,
            submits: done.submits,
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
        size: GraphSize,
        counts: &TaskCounts,
    ) -> (RunDescription, Option<&'static str>) {
        let info = &self.device.info;
        let min = RingSizes::MIN;
        let sizes = RingSizes {
            window: size.tasks.next_power_of_two().max(min.window),
            heap: size.heap.max(BUFFER_ALIGN),
            dep_pool: size.pool.max(min.dep_pool),
        };
        let joins = RingSizes {
            window: size.joins.next_power_of_two().max(min.window),
            dep_pool: size.join_pool.max(min.dep_pool),
            ..min
        };
        let run = RunDescription {
            rings: only(sizes, joins),
            task_tensors: counts.most_tensors as u32,
            ..run
        };
        let reason = if info.chip.name != Chip::A5.name {
            return (run, None);
        } else if info.simulation.is_none() {
            reasons::NOT_SIMULATED
        } else if !self.config.aicore_scheduler {
            reasons::TURNED_OFF
        } else if counts.has_gangs {
            reasons::WIDE_TASKS
        } else {
            let useful = counts.tasks[0].max(counts.tasks[1].div_ceil(2));
            let clusters = useful.clamp(1, run.clusters.into()) as u32;
            let run = RunDescription {
                mode: Mode::OnCores as u32,
                threads: 2,
                clusters,
                ..run
            };
            return (run, Some(reasons::NARROW_TASKS));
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
    size: GraphSize,
    place: impl Fn(u64) -> u64,
) -> TaskCounts {
    let slots = Slots::new(memory, layout);
    let mut counts = TaskCounts::default();
    for task in (0..size.tasks as u32).map(|local| TaskId::new(0, local)) {
        let header = slots.header(task);
        match header.form.queue() {
            Queue::Aic | Queue::Aiv => counts.tasks[header.form.lead().0 as usize] += 1,
            queue => counts.has_gangs |= queue == Queue::Mix,
        }
        counts.has_gangs |= header.form.blocks > 1;
        counts.most_tensors = counts.most_tensors.max(header.tensors);
        if size.heap > 0 {
            for at in (0..header.tensors).map(|index| layout.ring(task).tensor(task.local(), index))
            {
                memory.write(at, &place(memory.read(at)));
            }
            if header.has_extras {
                slots.relocate_predicate(task, &place);
            }
        }
    }
    counts
}
