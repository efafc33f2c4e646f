//! How the arena is divided. Host and device each compute it from the [`RunDescription`].

use core::ops::Range;

use crate::protocol::{Dispatch, payload};
use crate::record::{
    AfterRecord, ArgRecord, DumpRecord, LifecycleRecord, NodeRecord, PhaseRecord, PmuRecord,
    ScopeRecord, SubmitRecord, TaskRecord,
};
use crate::record_ring::Place;
use crate::{
    CoreId, CoreSet, DeviceAddr, Fault, JOIN_RING, KernelEntry, LINE, MAX_KERNELS,
    MAX_LAUNCHED_THREADS, MAX_RUN_SCALARS, MAX_RUN_TENSORS, MAX_TASK_SCALARS, MAX_THREADS, Mode,
    Plain, Queue, RINGS, RunDescription, Scalar, TaskId, TensorDescriptor, Word, phase, words_of,
};

const DESCRIPTOR: usize = words_of::<TensorDescriptor>();
const QUEUES: usize = Queue::ALL.len();
/// An agent's status line, the cursors of its queues, and those of its record rings.
const AGENT_BLOCK: usize =
    LINE + QUEUES * 2 * LINE + Stream::of_dispatcher(0).len() * Place::CURSOR_WORDS;
/// Where the cores schedule, each has a line for what is posted to it and one for what it has done.
const SIGNALS: usize = 2 * LINE;
/// A core's two payloads, its global context and its latest counts.
const MAILBOX: usize = payload::COUNTS + LINE;

/// One record ring. Each agent that dispatches has one each of the first four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// A scheduler's [`TaskRecord`]s.
    Tasks(usize),
    /// A scheduler's [`PhaseRecord`]s.
    Phases(usize),
    /// A scheduler's [`PmuRecord`]s.
    Pmu(usize),
    /// A scheduler's [`DumpRecord`]s.
    Dump(usize),
    /// The orchestrator's [`ScopeRecord`]s.
    Scopes,
    /// The orchestrator's [`SubmitRecord`]s.
    Submits,
    /// The orchestrator's [`NodeRecord`]s.
    Nodes,
    /// The orchestrator's [`ArgRecord`]s.
    Args,
    /// The orchestrator's [`AfterRecord`]s.
    After,
}

/// What a record ring carries.
pub trait Record: Plain {
    /// Who sends it: the index of a dispatching agent, or `()` for the orchestrator.
    type Sender;

    /// The ring of `sender` for this type.
    fn stream(sender: Self::Sender) -> Stream;
}

macro_rules! records {
    ($($record:ty: $sender:ty => $stream:expr,)*) => {$(
        impl Record for $record {
            type Sender = $sender;

            #[inline]
            fn stream(sender: $sender) -> Stream {
                ($stream)(sender)
            }
        }
    )*};
}

records! {
    TaskRecord: usize => Stream::Tasks,
    PhaseRecord: usize => Stream::Phases,
    PmuRecord: usize => Stream::Pmu,
    DumpRecord: usize => Stream::Dump,
    ScopeRecord: () => |()| Stream::Scopes,
    SubmitRecord: () => |()| Stream::Submits,
    NodeRecord: () => |()| Stream::Nodes,
    ArgRecord: () => |()| Stream::Args,
    AfterRecord: () => |()| Stream::After,
}

impl Stream {
    const OF_ORCHESTRATOR: [Self; 5] = [
        Self::Scopes,
        Self::Submits,
        Self::Nodes,
        Self::Args,
        Self::After,
    ];

    const fn of_dispatcher(agent: usize) -> [Self; 4] {
        [
            Self::Tasks(agent),
            Self::Phases(agent),
            Self::Pmu(agent),
            Self::Dump(agent),
        ]
    }

    /// The words of data in those of `streams` that come before this one, and how many they are.
    fn after(self, streams: &[Self], run: &RunDescription) -> (usize, usize) {
        let earlier = streams.iter().take_while(|it| **it != self);
        (
            earlier.clone().map(|it| it.data_words(run)).sum(),
            earlier.count(),
        )
    }

    /// The size of its records; 0 unless `run` asks the device for them.
    fn record_words(self, run: &RunDescription) -> usize {
        let orchestrates = run.mode() < Mode::HostBuilt;
        let (wanted, words) = match self {
            Self::Tasks(_) => (run.swimlane_level >= 1, words_of::<TaskRecord>()),
            Self::Phases(_) => (run.swimlane_level >= 3, words_of::<PhaseRecord>()),
            Self::Pmu(_) => (run.pmu != 0, words_of::<PmuRecord>()),
            Self::Dump(_) => (run.dump_level != 0, words_of::<DumpRecord>()),
            Self::Scopes => (
                orchestrates && run.scope_stats != 0,
                words_of::<ScopeRecord>(),
            ),
            Self::Submits => (
                orchestrates && run.swimlane_level >= 4,
                words_of::<SubmitRecord>(),
            ),
            Self::Nodes => (orchestrates && run.dep_gen != 0, words_of::<NodeRecord>()),
            Self::Args => (orchestrates && run.dep_gen != 0, words_of::<ArgRecord>()),
            Self::After => (orchestrates && run.dep_gen != 0, words_of::<AfterRecord>()),
        };
        usize::from(wanted) * words
    }

    fn data_words(self, run: &RunDescription) -> usize {
        (self.record_words(run) * run.record_capacity as usize).next_multiple_of(LINE)
    }
}

/// Where one ring's tasks lie.
///
/// Tensor descriptors lie in planes, the `i`th of every task in plane `i`, so that the memory
/// touched follows the arguments in use and not the 32 that a task may have.
#[derive(Clone, Copy, Debug, Default)]
pub struct RingPlace {
    slots: Word,
    extras: Word,
    labels: Word,
    planes: Word,
    plane_words: usize,
    slot_mask: u32,
    pool: Word,
    pool_mask: u64,
}

impl RingPlace {
    /// Words at the start of a slot that the runtime keeps for itself. The scalars follow.
    pub const SLOT_HEADER: usize = 6;
    const SLOT: usize = (Self::SLOT_HEADER + MAX_TASK_SCALARS).next_multiple_of(LINE);

    /// The slot of the task at position `local`.
    #[inline]
    pub fn slot(&self, local: u32) -> Word {
        self.slots + (local & self.slot_mask) as usize * Self::SLOT
    }

    /// That task's line for what a plain task has no use for.
    #[inline]
    pub fn extras(&self, local: u32) -> Word {
        self.extras + (local & self.slot_mask) as usize * LINE
    }

    /// That task's line for its label. Only a labelled task touches it.
    #[inline]
    pub fn label(&self, local: u32) -> Word {
        self.labels + (local & self.slot_mask) as usize * LINE
    }

    /// The descriptor of that task's tensor `index`.
    #[inline]
    pub fn tensor(&self, local: u32, index: usize) -> Word {
        self.planes + index * self.plane_words + (local & self.slot_mask) as usize * DESCRIPTOR
    }

    /// The dependency pool's entry at an ever-growing `position`.
    #[inline]
    pub fn pool_entry(&self, position: u64) -> Word {
        self.pool + (position & self.pool_mask) as usize
    }
}

/// Where one ready queue lies.
#[derive(Clone, Copy, Debug)]
pub struct QueuePlace {
    /// Count of tasks taken; any scheduler advances it.
    pub head: Word,
    /// Count of tasks pushed; only the queue's owner writes it.
    pub tail: Word,
    cells: Word,
    mask: u64,
}

impl QueuePlace {
    /// The cell at an ever-growing `position`. A queue has a cell for every task slot.
    #[inline]
    pub fn cell(&self, position: u64) -> Word {
        self.cells + (position & self.mask) as usize
    }
}

/// The place of everything in a run's arena.
///
/// The host writes the words before [`image_end`](Self::image_end) at every launch, zero where
/// it has nothing to say. The device writes each of the others before it reads it.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The description that it was made from, which lies at word 0.
    pub run: RunDescription,
    /// Descriptors of the run's tensor arguments.
    pub tensors: Word,
    /// The run's scalar arguments.
    pub scalars: Word,
    /// The kernel table.
    pub kernels: Word,
    /// The end of what the host writes at a launch.
    pub image_end: Word,
    /// The [`phase`] buffer, if the run has one.
    pub phases: Option<Word>,
    /// The end of all that the host writes, that buffer included.
    pub host_end: Word,
    /// The end of the arena.
    pub end: Word,
    agent_blocks: Word,
    signals: Word,
    mailboxes: Word,
    lifecycle: Word,
    graph_end: Word,
    queue_cells: Word,
    queue_capacity: usize,
    rings: [RingPlace; RINGS],
    records: Word,
}

/// Hands out whole lines.
struct Lines(Word);

impl Lines {
    fn take(&mut self, words: usize) -> Word {
        let start = self.0;
        self.0 = start + words.next_multiple_of(LINE);
        start
    }
}

const fn after(start: Word, words: usize) -> Word {
    Word(start.0 + words.next_multiple_of(LINE))
}

impl Layout {
    /// Whether a fault has been latched. Every actor reads it, and a healthy run never writes it.
    pub const FAULT_STATE: Word = after(Word(0), words_of::<RunDescription>());
    /// The first [`Fault`].
    pub const FAULT: Word = after(Self::FAULT_STATE, 1);
    /// Written by the orchestrator: non-zero once the schedulers may start.
    pub const GATE: Word = after(Self::FAULT, words_of::<Fault>());
    /// Written by the orchestrator when it has returned: all tasks and joins, plus one.
    pub const TOTAL: Word = Word(Self::GATE.0 + 1);
    /// Counts the schedulers that have exited their loop.
    pub const EXITED_SCHEDULERS: Word = Word(Self::GATE.0 + 2);
    /// Written by the orchestrator: non-zero once any task uses [`Queue::Mix`] or [`Queue::SlowPath`].
    pub const HAS_SLOW_TASKS: Word = Word(Self::GATE.0 + 3);
    /// Written by the first scheduler: non-zero once the AICPUs can see all of the host's image.
    pub const IMAGE_OBSERVED: Word = Word(Self::GATE.0 + 4);
    /// Counts the AICPU threads that have written their last.
    pub const ENDED: Word = Word(Self::GATE.0 + 5);
    /// Written by the orchestrator: the tasks submitted so far.
    pub const SUBMITTED: Word = after(Self::GATE, 6);
    /// The task with a synchronised start for which cores are being gathered, and how many it lacks.
    pub const GANG_RESERVATION: Word = after(Self::SUBMITTED, 1 + RINGS);
    /// For each core kind, a bit for each cluster whose scheduler has such tasks to spare.
    pub const HAS_WORK: Word = after(Self::GANG_RESERVATION, 1);
    /// For each core kind, a bit for each cluster that has such a core idle.
    pub const HAS_IDLE_CORE: Word = after(Self::HAS_WORK, 2);
    /// Non-zero once the host has cancelled the run. Only the host writes this line, since an
    /// AICPU's write-back would undo its copy.
    pub const CANCEL: Word = after(Self::HAS_IDLE_CORE, 2);
    /// A bit for each core that may return from its entry. No core writes this line.
    pub const RELEASED: Word = after(Self::CANCEL, 1);
    const STREAM_CURSORS: Word = after(Self::RELEASED, CoreSet::CAPACITY.div_ceil(64));
    /// Where each thread that CANN starts says which CPU it is on.
    pub const THREAD_SLOTS: Word = after(
        Self::STREAM_CURSORS,
        Stream::OF_ORCHESTRATOR.len() * Place::CURSOR_WORDS,
    );
    const HANDSHAKES: Word = after(Self::THREAD_SLOTS, MAX_LAUNCHED_THREADS);
    /// No run's [`host_end`](Self::host_end) lies beyond this. A line that one run leaves dirty in
    /// an AICPU's cache can thus never fall on what the host writes for the next.
    const DEVICE_PART: Word = after(
        Self::HANDSHAKES,
        CoreSet::CAPACITY * (LINE + SIGNALS)
            + (MAX_THREADS + CoreSet::CAPACITY / 3) * AGENT_BLOCK
            + MAX_RUN_TENSORS * DESCRIPTOR
            + MAX_RUN_SCALARS * words_of::<Scalar>()
            + MAX_KERNELS * words_of::<KernelEntry>()
            + phase::words(MAX_THREADS),
    );

    /// Written by the orchestrator: how far from its start the heap of `ring` has been handed out.
    pub const fn heap_used(ring: usize) -> Word {
        Word(Self::SUBMITTED.0 + 1 + ring)
    }

    /// The word of [`RELEASED`](Self::RELEASED) that has the bit of `core`, and that bit.
    #[inline]
    pub const fn release_bit(core: CoreId) -> (Word, u64) {
        (
            Word(Self::RELEASED.0 + core.0 as usize / 64),
            1 << (core.0 % 64),
        )
    }

    /// Divides the arena, or returns `None` if `run` is not valid.
    pub fn new(run: RunDescription) -> Option<Self> {
        if !run.is_valid() {
            return None;
        }
        let cores = run.width().cores() as usize;
        let threads = run.threads as usize;
        let mut lines = Lines(after(Self::HANDSHAKES, cores * LINE));
        let on_cores = usize::from(run.mode() == Mode::OnCores);
        let agent_blocks = lines.take(run.agents() * AGENT_BLOCK);
        let signals = lines.take(on_cores * cores * SIGNALS);
        let tensors = lines.take(run.tensors as usize * DESCRIPTOR);
        let scalars = lines.take(run.scalars as usize * words_of::<Scalar>());
        let kernels = lines.take(run.kernels as usize * words_of::<KernelEntry>());
        let image_end = lines.0;
        let phases = (run.phases != 0).then(|| lines.take(phase::words(threads)));
        let host_end = core::mem::replace(&mut lines.0, Self::DEVICE_PART);
        let mailboxes = lines.take(cores * MAILBOX);
        let lifecycle = lines.take(on_cores * cores * words_of::<LifecycleRecord>());
        let used = if run.mode() < Mode::HostBuilt {
            RINGS
        } else {
            JOIN_RING + 1
        };
        let slots: u64 = run.rings[..used].iter().map(|ring| ring.window).sum();
        let queue_capacity = (slots.next_power_of_two() as usize).max(LINE);
        let queue_cells = lines.take(run.agents() * QUEUES * queue_capacity);
        let mut rings = run.rings.map(|sizes| {
            let window = sizes.window as usize;
            let pool = sizes.dep_pool.next_power_of_two();
            RingPlace {
                slots: lines.take(window * RingPlace::SLOT),
                extras: lines.take(window * LINE),
                labels: lines.take(window * LINE),
                planes: Word(0),
                // The extra descriptor keeps a task's tensors out of one cache set.
                plane_words: (window + 1) * DESCRIPTOR,
                slot_mask: (window - 1) as u32,
                pool: lines.take(pool as usize),
                pool_mask: pool - 1,
            }
        });
        let graph_end = lines.0;
        for ring in &mut rings {
            ring.planes = lines.take(run.task_tensors as usize * ring.plane_words);
        }
        let dispatchers = run.dispatchers().flat_map(Stream::of_dispatcher);
        let streams = Stream::OF_ORCHESTRATOR.into_iter().chain(dispatchers);
        let records = lines.take(streams.map(|stream| stream.data_words(&run)).sum());
        Some(Self {
            run,
            tensors,
            scalars,
            kernels,
            image_end,
            phases,
            host_end,
            end: lines.0,
            agent_blocks,
            signals,
            mailboxes,
            lifecycle,
            graph_end,
            queue_cells,
            queue_capacity,
            rings,
            records,
        })
    }

    /// Every core's payloads.
    pub fn mailboxes(&self) -> Range<Word> {
        self.mailboxes..self.lifecycle
    }

    /// All beyond [`host_end`](Self::host_end) that an AICPU reads or writes, but for records.
    pub fn scheduled_part(&self) -> Range<Word> {
        self.mailboxes..self.graph_end
    }

    /// The address that a kernel needs to reach `word`.
    #[inline]
    pub fn address(&self, word: Word) -> DeviceAddr {
        DeviceAddr(self.run.arena).offset(word.bytes())
    }

    /// Where `agent` counts the tasks that it has completed. The orchestrator counts allocations.
    #[inline]
    pub fn completed(&self, agent: usize) -> Word {
        self.agent_blocks + agent * AGENT_BLOCK
    }

    /// Where `agent` counts the finished jobs that were not their task's last.
    #[inline]
    pub fn jobs(&self, agent: usize) -> Word {
        self.completed(agent) + 2
    }

    /// Where `agent` counts the dummies and the tasks that it has skipped, but not the joins.
    #[inline]
    pub fn skipped(&self, agent: usize) -> Word {
        self.completed(agent) + 3
    }

    /// Where a scheduler tells the others about its cores; 0 until it is ready to start.
    #[inline]
    pub fn occupancy(&self, agent: usize) -> Word {
        self.completed(agent) + 1
    }

    /// Where a scheduler on the cores writes the number of the latest task that is ready for `core`.
    #[inline]
    pub fn posted(&self, core: CoreId) -> Word {
        self.signals + core.0 as usize * SIGNALS
    }

    /// Where `core` answers with the number of the latest task that it has finished.
    #[inline]
    pub fn done(&self, core: CoreId) -> Word {
        self.posted(core) + LINE
    }

    /// The [`LifecycleRecord`] of `core`, in a run that the cores schedule.
    pub fn lifecycle(&self, core: CoreId) -> Word {
        self.lifecycle + core.0 as usize * words_of::<LifecycleRecord>()
    }

    /// The [`Handshake`](crate::protocol::Handshake) of `core`.
    pub fn handshake(core: CoreId) -> Word {
        Self::HANDSHAKES + core.0 as usize * LINE
    }

    /// The two payloads of `core`, one after the other.
    #[inline]
    pub fn payloads(&self, core: CoreId) -> Word {
        self.mailboxes + core.0 as usize * MAILBOX
    }

    /// The payload that dispatch `number` of `core` uses.
    #[inline]
    pub fn payload(&self, core: CoreId, number: Dispatch) -> Word {
        self.payloads(core) + number.slot() * payload::WORDS
    }

    /// The global context of `core`, one line.
    pub fn global_context(&self, core: CoreId) -> Word {
        self.payloads(core) + payload::GLOBAL_CONTEXT
    }

    /// The [`KernelEntry`] of function `id`, which must be below `run.kernels`.
    #[inline]
    pub fn kernel(&self, id: u16) -> Word {
        self.kernels + usize::from(id) * words_of::<KernelEntry>()
    }

    /// The ring that `task` belongs to.
    #[inline]
    pub fn ring(&self, task: TaskId) -> &RingPlace {
        &self.rings[task.ring() % RINGS]
    }

    /// One of the queues into which `agent` pushes ready tasks.
    #[inline]
    pub fn queue(&self, agent: usize, queue: Queue) -> QueuePlace {
        let head = self.completed(agent) + LINE + queue as usize * 2 * LINE;
        QueuePlace {
            head,
            tail: head + LINE,
            cells: self.queue_cells + (agent * QUEUES + queue as usize) * self.queue_capacity,
            mask: self.queue_capacity as u64 - 1,
        }
    }

    /// The record ring of `stream`, if the run asks for its records.
    pub fn stream(&self, stream: Stream) -> Option<Place> {
        let run = &self.run;
        if stream.record_words(run) == 0 {
            return None;
        }
        let (mut data, place) = stream.after(&Stream::OF_ORCHESTRATOR, run);
        let mut cursors = Self::STREAM_CURSORS + place * Place::CURSOR_WORDS;
        if let Stream::Tasks(agent)
        | Stream::Phases(agent)
        | Stream::Pmu(agent)
        | Stream::Dump(agent) = stream
        {
            let own = Stream::of_dispatcher(agent);
            let (before, place) = stream.after(&own, run);
            let (each, _) = Stream::Scopes.after(&own, run);
            cursors =
                self.completed(agent) + (AGENT_BLOCK - (own.len() - place) * Place::CURSOR_WORDS);
            data += run.dispatchers().position(|it| it == agent)? * each + before;
        }
        Some(Place {
            cursors,
            data: self.records + data,
            capacity: run.record_capacity.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_image_ends_before_the_smallest_runs_mailboxes() {
        let largest = RunDescription {
            clusters: CoreSet::CAPACITY as u32 / 3,
            threads: MAX_THREADS as u32,
            tensors: MAX_RUN_TENSORS as u32,
            scalars: MAX_RUN_SCALARS as u32,
            kernels: MAX_KERNELS as u32,
            phases: 1,
            mode: Mode::OnCores as u32,
            ..RunDescription::MINIMAL
        };
        let smallest = Layout::new(RunDescription::MINIMAL).unwrap();
        assert!(Layout::new(largest).unwrap().host_end <= smallest.payloads(CoreId(0)));
    }
}
