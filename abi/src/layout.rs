//! How the arena is divided. Host and device each compute it from the [`RunDescription`].

use crate::protocol::{Dispatch, payload};
use crate::record::{AfterRecord, ArgRecord, NodeRecord, PhaseRecord, SubmitRecord, TaskRecord};
use crate::record_ring::Place;
use crate::{
    CoreId, CoreKind, CoreSet, DeviceAddr, Fault, KernelEntry, LINE, MAX_KERNELS,
    MAX_LAUNCHED_THREADS, MAX_RUN_SCALARS, MAX_RUN_TENSORS, MAX_TASK_SCALARS, MAX_TASK_TENSORS,
    MAX_THREADS, RINGS, RunDescription, Scalar, TaskId, TensorDescriptor, Word, phase, words_of,
};

const DESCRIPTOR: usize = words_of::<TensorDescriptor>();
const QUEUES: usize = MAX_THREADS * CoreKind::ALL.len();
const STREAMS: usize = 2 * (MAX_THREADS - 1) + 4;
/// A core's two payloads and its global context.
const MAILBOX: usize = 2 * payload::WORDS + LINE;

/// One record ring. Schedulers have one each of the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// A scheduler's [`TaskRecord`]s.
    Tasks(usize),
    /// A scheduler's [`PhaseRecord`]s.
    Phases(usize),
    /// The orchestrator's [`SubmitRecord`]s.
    Submits,
    /// The orchestrator's [`NodeRecord`]s.
    Nodes,
    /// The orchestrator's [`ArgRecord`]s.
    Args,
    /// The orchestrator's [`AfterRecord`]s.
    After,
}

impl Stream {
    fn index(self) -> usize {
        match self {
            Self::Submits => 0,
            Self::Nodes => 1,
            Self::Args => 2,
            Self::After => 3,
            Self::Tasks(scheduler) => 4 + 2 * scheduler,
            Self::Phases(scheduler) => 5 + 2 * scheduler,
        }
    }

    /// The size of its records, if `run` asks for them.
    fn record_words(self, run: &RunDescription) -> Option<usize> {
        let (wanted, words) = match self {
            Self::Tasks(_) => (run.swimlane_level >= 1, words_of::<TaskRecord>()),
            Self::Phases(_) => (run.swimlane_level >= 3, words_of::<PhaseRecord>()),
            Self::Submits => (run.swimlane_level >= 4, words_of::<SubmitRecord>()),
            Self::Nodes => (run.dep_gen != 0, words_of::<NodeRecord>()),
            Self::Args => (run.dep_gen != 0, words_of::<ArgRecord>()),
            Self::After => (run.dep_gen != 0, words_of::<AfterRecord>()),
        };
        wanted.then_some(words)
    }
}

/// Where one ring's tasks lie.
///
/// Tensor descriptors lie in planes, the `i`th of every task in plane `i`, so that the memory
/// touched follows the arguments in use and not the 32 that a task may have.
#[derive(Clone, Copy, Debug, Default)]
pub struct RingPlace {
    slots: Word,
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
    mailboxes: Word,
    queue_cells: Word,
    queue_capacity: usize,
    rings: [RingPlace; RINGS],
    streams: [Option<Word>; STREAMS],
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
    /// Written by the orchestrator when it has returned: the tasks it submitted, plus one.
    pub const TOTAL: Word = Word(Self::GATE.0 + 1);
    /// Counts the schedulers that have left their loop.
    pub const LEFT: Word = Word(Self::GATE.0 + 2);
    /// Written by the orchestrator: the tasks submitted so far.
    pub const SUBMITTED: Word = after(Self::GATE, 3);
    const BOARDS: Word = after(Self::SUBMITTED, 1);
    const QUEUE_CURSORS: Word = after(Self::BOARDS, MAX_THREADS * LINE);
    const STREAM_CURSORS: Word = after(Self::QUEUE_CURSORS, QUEUES * 2 * LINE);
    /// Where each thread that CANN starts says which CPU it is on.
    pub const SEATS: Word = after(Self::STREAM_CURSORS, STREAMS * Place::CURSOR_WORDS);
    const HANDSHAKES: Word = after(Self::SEATS, MAX_LAUNCHED_THREADS);
    /// No run's [`host_end`](Self::host_end) lies beyond this. A line that one run leaves dirty in
    /// an AICPU's cache can thus never fall on what the host writes for the next.
    const DEVICE_PART: Word = after(
        Self::HANDSHAKES,
        CoreSet::CAPACITY * LINE
            + MAX_RUN_TENSORS * DESCRIPTOR
            + MAX_RUN_SCALARS * words_of::<Scalar>()
            + MAX_KERNELS * words_of::<KernelEntry>()
            + phase::words(MAX_THREADS),
    );

    /// Divides the arena, or returns `None` if `run` is not valid.
    pub fn new(run: RunDescription) -> Option<Self> {
        if !run.is_valid() {
            return None;
        }
        let (cores, threads) = (run.width().cores() as usize, run.threads as usize);
        let mut lines = Lines(after(Self::HANDSHAKES, cores * LINE));
        let tensors = lines.take(run.tensors as usize * DESCRIPTOR);
        let scalars = lines.take(run.scalars as usize * words_of::<Scalar>());
        let kernels = lines.take(run.kernels as usize * words_of::<KernelEntry>());
        let image_end = lines.0;
        let phases = (run.phases != 0).then(|| lines.take(phase::words(threads)));
        let host_end = core::mem::replace(&mut lines.0, Self::DEVICE_PART);
        let mailboxes = lines.take(cores * MAILBOX);
        let slots: u64 = run.rings.iter().map(|ring| ring.window).sum();
        let queue_capacity = slots.next_power_of_two() as usize;
        let queue_cells = lines.take(QUEUES * queue_capacity);
        let rings = run.rings.map(|sizes| {
            let (window, pool) = (sizes.window as usize, sizes.dep_pool.next_power_of_two());
            // The extra descriptor keeps a task's tensors out of one cache set.
            let plane_words = (window + 1) * DESCRIPTOR;
            RingPlace {
                slots: lines.take(window * RingPlace::SLOT),
                planes: lines.take(MAX_TASK_TENSORS * plane_words),
                plane_words,
                slot_mask: (window - 1) as u32,
                pool: lines.take(pool as usize),
                pool_mask: pool - 1,
            }
        });
        let mut streams = [None; STREAMS];
        let schedulers = (0..run.schedulers()).flat_map(|s| [Stream::Tasks(s), Stream::Phases(s)]);
        for stream in
            schedulers.chain([Stream::Submits, Stream::Nodes, Stream::Args, Stream::After])
        {
            let words = stream.record_words(&run);
            streams[stream.index()] = words.map(|w| lines.take(w * run.record_capacity as usize));
        }
        Some(Self {
            run,
            tensors,
            scalars,
            kernels,
            image_end,
            phases,
            host_end,
            end: lines.0,
            mailboxes,
            queue_cells,
            queue_capacity,
            rings,
            streams,
        })
    }

    /// The address that a kernel needs to reach `word`.
    #[inline]
    pub fn address(&self, word: Word) -> DeviceAddr {
        DeviceAddr(self.run.arena).offset(word.bytes())
    }

    /// Where `thread` counts the tasks that it has completed. The orchestrator counts allocations.
    #[inline]
    pub fn completed(thread: usize) -> Word {
        Self::BOARDS + thread * LINE
    }

    /// Where `scheduler` tells its siblings about its cores; 0 until its handshakes are done.
    #[inline]
    pub fn occupancy(scheduler: usize) -> Word {
        Self::completed(scheduler) + 1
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
        self.payloads(core) + 2 * payload::WORDS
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

    /// The queue into which `thread` pushes tasks that are ready for cores of `kind`.
    #[inline]
    pub fn queue(&self, thread: usize, kind: CoreKind) -> QueuePlace {
        let index = thread * CoreKind::ALL.len() + kind as usize;
        let head = Self::QUEUE_CURSORS + index * 2 * LINE;
        QueuePlace {
            head,
            tail: head + LINE,
            cells: self.queue_cells + index * self.queue_capacity,
            mask: self.queue_capacity as u64 - 1,
        }
    }

    /// The record ring of `stream`, if the run asks for its records.
    pub fn stream(&self, stream: Stream) -> Option<Place> {
        Some(Place {
            cursors: Self::STREAM_CURSORS + stream.index() * Place::CURSOR_WORDS,
            data: self.streams[stream.index()]?,
            capacity: self.run.record_capacity.into(),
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
            ..RunDescription::MINIMAL
        };
        let smallest = Layout::new(RunDescription::MINIMAL).unwrap();
        assert!(Layout::new(largest).unwrap().host_end <= smallest.payloads(CoreId(0)));
    }
}
