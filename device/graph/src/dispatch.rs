//! What any scheduler does with a ready task, whether it runs on an AICPU or on a core.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use simpler_abi::features::DFX;
use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{Call, Dispatch, Part, Stamps, payload};
use simpler_abi::record::{PmuRecord, TaskRecord};
use simpler_abi::{
    CoreId, Cycles, DeviceAddr, Fault, Hardware, KernelEntry, LINE, Layout, Memory, Status, TaskId,
    TaskOptions, Word, phase,
};

use crate::GlobalMemory;
use crate::global_memory::WITHHELD;
use crate::readiness::{Header, Slots};

const OPTIONS: usize = 0;
const ELEMENT: usize = 1;
const TARGET: usize = 2;
/// The first block that no core has been given. Only whoever took the task from a queue uses it.
const NEXT_BLOCK: usize = 3;
/// Dispatches that have not finished.
const UNFINISHED: usize = 4;
const MARKS: usize = 5;

/// What a task has beyond one kernel on one core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// Its options.
    pub options: TaskOptions,
    /// Its predicate's element.
    pub element: DeviceAddr,
    /// What that is compared with.
    pub target: i64,
    /// Its arguments that are marked for the dump.
    pub marks: u64,
}

/// What a core is about to be given: one kernel of one block of a ready task.
#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    /// The task.
    pub task: TaskId,
    /// The task's header.
    pub header: &'a Header,
    /// The function id.
    pub kernel: u16,
    /// The block's index.
    pub block: u16,
}

impl<'a> Assignment<'a> {
    /// A block of a task that has only one kernel.
    #[inline]
    pub fn single(task: TaskId, header: &'a Header, block: u16) -> Self {
        Self {
            task,
            header,
            kernel: header.form.lead().1,
            block,
        }
    }
}

/// What a scheduler remembers of an [`Assignment`] until its core has finished.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// The task.
    pub task: TaskId,
    /// The function id.
    pub kernel: u16,
    /// The task's timing slot plus one, or 0.
    pub timing_slot: u8,
    /// Whether its task counts its unfinished jobs.
    pub is_shared: bool,
    /// Whether the task goes back to [`Queue::SlowPath`](simpler_abi::Queue::SlowPath) before it completes.
    pub is_dumped: bool,
}

impl Job {
    /// No job.
    pub const NONE: Self = Self {
        task: TaskId::NONE,
        kernel: 0,
        timing_slot: 0,
        is_shared: false,
        is_dumped: false,
    };

    /// The counter, if the run wants to know when this job is posted and seen to finish.
    #[inline]
    pub fn stamp(&self, hw: &impl Hardware, layout: &Layout) -> Cycles {
        let is_wanted = DFX && layout.run.swimlane_level >= 2 || self.timing_slot != 0;
        if is_wanted { hw.counter() } else { Cycles(0) }
    }

    /// The record of what `core` counted for it.
    pub fn counted(&self, core: CoreId, counts: Counts) -> PmuRecord {
        PmuRecord {
            task: self.task.to_bits(),
            core: core.0,
            kernel: self.kernel.into(),
            counts,
        }
    }

    /// Its record, given dispatch `number` of `core`, and when that was posted and seen to finish.
    #[inline]
    pub fn record(
        &self,
        core: CoreId,
        number: u32,
        stamps: Stamps,
        times: [Cycles; 2],
    ) -> TaskRecord {
        TaskRecord {
            task: self.task.to_bits(),
            number,
            core: core.0 as u16,
            kernel: self.kernel,
            stamps,
            dispatch: times[0].0,
            finish: times[1].0,
        }
    }
}

/// The counts that `core` has left in its mailbox.
pub fn staged_counts(memory: &(impl Memory + ?Sized), layout: &Layout, core: CoreId) -> Counts {
    let at = layout.payloads(core) + payload::COUNTS;
    memory.observe(at, LINE);
    memory.read(at)
}

impl<M: Memory + ?Sized> Slots<'_, M> {
    #[inline]
    fn extras_at(&self, task: TaskId) -> Word {
        self.layout.ring(task).extras(task.local())
    }

    /// Gives `task` its extras, before it is opened.
    pub fn set_extras(&self, task: TaskId, header: &Header, extras: &Extras) {
        let memory = self.memory;
        let at = self.extras_at(task);
        let jobs = header.form.lanes().count() as u64 * u64::from(header.form.blocks);
        memory.write(at + OPTIONS, &extras.options);
        memory.write(
            at + ELEMENT,
            &[
                extras.element.0,
                extras.target.cast_unsigned(),
                0,
                jobs,
                extras.marks,
            ],
        );
    }

    /// The extras of a task that has them.
    pub fn extras(&self, task: TaskId) -> Extras {
        let memory = self.memory;
        let at = self.extras_at(task);
        Extras {
            options: memory.read(at + OPTIONS),
            element: DeviceAddr(memory.load(at + ELEMENT, Relaxed)),
            target: memory.load(at + TARGET, Relaxed).cast_signed(),
            marks: memory.load(at + MARKS, Relaxed),
        }
    }

    /// Moves a task's predicate, for a host that learns late where its heap is.
    pub fn relocate_predicate(&self, task: TaskId, place: impl Fn(u64) -> u64) {
        self.memory.update(self.extras_at(task) + ELEMENT, place);
    }

    /// Whether a task that has extras has had kernels, and all have finished.
    pub(crate) fn has_run(&self, task: TaskId) -> bool {
        self.memory.load(self.extras_at(task) + UNFINISHED, Relaxed) == 0
            && self.header(task).form.lanes().next().is_some()
    }

    /// Whether a ready task that has extras is to run: it has a kernel, and no false predicate.
    pub(crate) fn is_to_run(&self, task: TaskId, tensors: &impl GlobalMemory) -> bool {
        let Extras {
            options,
            element,
            target,
            ..
        } = self.extras(task);
        let mut bits = [0; 8];
        // SAFETY: the orchestrator took the address and the size from a tensor of this run.
        unsafe {
            tensors.read_global(
                element,
                &mut bits[..usize::from(options.element_size).min(8)],
            )
        };
        if (tensors.withheld()).is_some_and(|it| it.lacks(element, options.element_size.into())) {
            let message = format_args!("the predicate of task {task} tests an element {WITHHELD}");
            (Fault::new(Status::InvalidArgs).saying(message)).latch(self.memory);
        }
        self.header(task).form.lanes().next().is_some()
            && options.admits(u64::from_le_bytes(bits), target)
    }

    /// The lines from which the host reads the labels of the tasks that the cores hold.
    pub fn label_lines_in_flight(&self) -> impl Iterator<Item = Word> {
        let payloads = |core| [0, 1].map(|number| self.layout.payload(core, Dispatch(number)));
        (self.layout.run.width().core_ids())
            .flat_map(payloads)
            .map(|at| TaskId::from_bits(self.memory.load(at + payload::TASK, Relaxed)))
            .filter(|task| *task != TaskId::NONE)
            .flat_map(|task| {
                let ring = self.layout.ring(task);
                [ring.slot(task.local()), ring.label(task.local())]
            })
    }

    /// Takes the next blocks of a task, `most` at most. If more are left, it must be queued again.
    #[inline]
    pub fn claim_blocks(&self, task: TaskId, header: &Header, most: usize) -> Range<u16> {
        if header.form.blocks == 1 {
            return 0..1;
        }
        let at = self.extras_at(task) + NEXT_BLOCK;
        let first = self.memory.load(at, Relaxed);
        let end = (first + most as u64).min(header.form.blocks.into());
        self.memory.store(at, end, Relaxed);
        first as u16..end as u16
    }

    /// Writes the call for `assignment` into the payload at `at`, in the memory of
    /// `hw`, and leaves it to be published.
    #[inline]
    pub fn fill_payload(&self, hw: &impl Hardware, at: Word, assignment: Assignment<'_>) -> Job {
        let Assignment {
            task,
            header,
            kernel,
            block,
        } = assignment;
        let memory = hw.memory();
        let layout = self.layout;
        let mut job = Job {
            task,
            kernel,
            ..Job::NONE
        };
        let mut part = Part::WHOLE;
        if header.has_extras {
            let options = self.extras(task).options;
            let blocks = header.form.blocks;
            let lanes = header.form.lanes().count() as u16;
            let gang = if options.sync_start == 0 {
                lanes
            } else {
                lanes * blocks
            };
            part = Part {
                block,
                blocks,
                gang,
                is_synchronised: options.sync_start.into(),
            };
            job.timing_slot = options.timing_slot;
            job.is_dumped = options.is_dumped != 0;
            job.is_shared = lanes > 1 || blocks > 1 || job.is_dumped;
        }
        let call = Call {
            code: self.memory.read::<KernelEntry>(layout.kernel(kernel)).code,
            kernel,
            tensors: header.tensors as u16,
            scalars: header.scalars as u16,
            scalar_types: header.scalar_types,
            timed: u8::from(DFX && layout.run.swimlane_level != 0),
            counted: u8::from(DFX && layout.run.pmu != 0) << layout.run.cores_read_pmu,
        };
        memory.write(at + payload::CALL, &call);
        memory.write(at + payload::PART, &part);
        for index in 0..header.tensors {
            let descriptor = layout.ring(task).tensor(task.local(), index);
            memory.store(
                at + payload::ARGS + index,
                layout.address(descriptor).0,
                Relaxed,
            );
            hw.prefetch(descriptor);
            hw.prefetch(descriptor + LINE);
        }
        for index in 0..header.scalars {
            let scalar = self.memory.load(self.scalar(task, index), Relaxed);
            memory.store(at + payload::ARGS + header.tensors + index, scalar, Relaxed);
        }
        memory.write(
            at + payload::LOCAL_CONTEXT,
            &[i32::from(part.block), i32::from(part.blocks)],
        );
        memory.store(at + payload::TASK, task.to_bits(), Relaxed);
        job
    }

    /// Takes in a finished job, and returns whether it was its task's last. `times` are when it was
    /// posted and seen to finish, which go to the timing slots of AICPU thread `thread`.
    #[inline]
    pub fn finish(&self, job: &Job, thread: usize, times: [Cycles; 2]) -> bool {
        if let (Some(slot), Some(buffer)) = (job.timing_slot.checked_sub(1), self.layout.phases) {
            let pair = phase::task_pair(
                buffer,
                thread,
                self.layout.run.threads as usize,
                slot.into(),
            );
            phase::widen(self.memory, buffer, pair, times);
        }
        !job.is_shared
            || self
                .memory
                .update(self.extras_at(job.task) + UNFINISHED, |jobs| jobs - 1)
                == 1
    }
}
