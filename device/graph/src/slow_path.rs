//! The slow path, for the tasks in [`Queue::SlowPath`](simpler_abi::Queue::SlowPath): it tests their
//! predicates, and dumps their arguments before and after they run. A dump may take many steps, as
//! the host drains it.

use core::sync::atomic::Ordering::Relaxed;

use simpler_abi::record::{DumpHead, DumpRecord};
use simpler_abi::recorder::{Active, Recorder};
use simpler_abi::{
    Access, DeviceAddr, Hardware, Layout, MAX_TASK_TENSORS, Memory, Scalar, TaskId,
    TensorDescriptor,
};
use zerocopy::{FromZeros, IntoBytes};

use crate::GlobalMemory;
use crate::readiness::Slots;

/// Records of a dump that one step sends.
const RECORDS_A_STEP: usize = 256;

/// What the scheduler is to do with a task from the slow path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// It finishes without running: it is a dummy, or its predicate is false.
    Skip(TaskId),
    /// It goes to its cores.
    Run(TaskId),
    /// It has run, and may now complete.
    Complete(TaskId),
    /// Its dump has moved on, and has not ended.
    Dumping,
    /// Its dump waits for the host.
    Waiting,
}

/// How far a dump has got.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    task: TaskId,
    is_after: bool,
    /// The next argument that needs a head.
    argument: usize,
    /// The tensor before that one, with the elements of it that have been sent and that are to be.
    tensor: TensorDescriptor,
    sent: u64,
    wanted: u64,
}

/// One scheduler's slow path.
#[derive(Debug)]
pub struct SlowPath {
    agent: usize,
    cursor: Option<Cursor>,
    records: Active<DumpRecord>,
}

impl SlowPath {
    /// The slow path of `agent`.
    pub fn new(layout: &Layout, agent: usize) -> Self {
        Self {
            agent,
            cursor: None,
            records: Active::open(layout, agent),
        }
    }

    /// Goes on with the current task, or with the one that `take` gives. `None` means there is none.
    pub fn next<M: Memory + ?Sized>(
        &mut self,
        hw: &(impl Hardware + GlobalMemory),
        slots: &Slots<'_, M>,
        take: impl FnOnce() -> Option<TaskId>,
    ) -> Option<Disposition> {
        let mut cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => {
                let task = take()?;
                let is_after = slots.has_run(task);
                if !is_after && !slots.is_to_run(task, hw) {
                    if slots.extras(task).options.is_join == 0 {
                        (slots.memory).update(slots.layout.skipped(self.agent), |count| count + 1);
                    }
                    return Some(Disposition::Skip(task));
                } else if slots.extras(task).options.is_dumped == 0 {
                    return Some(Disposition::Run(task));
                }
                Cursor {
                    task,
                    is_after,
                    argument: 0,
                    tensor: TensorDescriptor::new_zeroed(),
                    sent: 0,
                    wanted: 0,
                }
            }
        };
        let mut disposition = Disposition::Waiting;
        for _ in 0..RECORDS_A_STEP {
            if self.records.must_wait(hw, 1) {
                break;
            } else if !self.send(hw, slots, &mut cursor) {
                return Some(if cursor.is_after {
                    Disposition::Complete(cursor.task)
                } else {
                    Disposition::Run(cursor.task)
                });
            }
            disposition = Disposition::Dumping;
        }
        if disposition == Disposition::Dumping {
            slots
                .memory
                .update(slots.layout.jobs(self.agent), |jobs| jobs + 1);
        }
        self.cursor = Some(cursor);
        Some(disposition)
    }

    /// Sends the next record, if there is one. Where the host has fallen too far behind, a head is
    /// counted as lost and a tensor is cut short.
    fn send<M: Memory + ?Sized>(
        &mut self,
        hw: &(impl Hardware + GlobalMemory),
        slots: &Slots<'_, M>,
        cursor: &mut Cursor,
    ) -> bool {
        let mut record = DumpRecord::new_zeroed();
        let has_room = self.records.has_room(hw);
        if cursor.sent < cursor.wanted && has_room {
            record.len = gather(hw, cursor, &mut record.bytes);
        } else {
            let Some(mut head) = next_head(slots, cursor) else {
                return false;
            };
            head.taken_at = hw.counter().0;
            let elements = head.payload / head.tensor.element().size() as u64;
            cursor.tensor = head.tensor;
            cursor.sent = 0;
            cursor.wanted = elements;
            record.bytes[..size_of::<DumpHead>()].copy_from_slice(head.as_bytes());
            // Room may come between the look and the push, so only the push can say.
            if !self.records.push(hw, &record) {
                cursor.wanted = 0;
            }
            return true;
        }
        self.records.push(hw, &record);
        true
    }
}

/// The head of the next argument that the level and the stage ask for.
fn next_head<M: Memory + ?Sized>(slots: &Slots<'_, M>, cursor: &mut Cursor) -> Option<DumpHead> {
    let Cursor { task, is_after, .. } = *cursor;
    let level = slots.layout.run.dump_level;
    let header = slots.header(task);
    let marks = slots.extras(task).marks;
    while cursor.argument < header.tensors + header.scalars {
        let index = cursor.argument;
        let mut head = DumpHead::new_zeroed();
        cursor.argument += 1;
        head.task = task.to_bits();
        head.form = header.form;
        head.index = index as u32;
        head.is_after = is_after.into();
        let scalar = index.checked_sub(header.tensors);
        let is_marked = marks >> scalar.map_or(index, |scalar| MAX_TASK_TENSORS + scalar) & 1 != 0;
        let is_due = if let Some(scalar) = scalar {
            head.scalar = Scalar::unpack(
                slots.memory.load(slots.scalar(task, scalar), Relaxed),
                header.scalar_types,
                scalar,
            );
            !is_after
        } else {
            let at = slots.layout.ring(task).tensor(task.local(), index);
            slots
                .memory
                .observe_from_host(at, simpler_abi::words_of::<TensorDescriptor>());
            head.tensor = slots.memory.read(at);
            let elements: u64 = head
                .tensor
                .lengths()
                .iter()
                .map(|&length| u64::from(length))
                .product();
            head.payload =
                u64::from(is_marked || level == 2) * elements * head.tensor.element().size() as u64;
            match Access::from_code(head.tensor.access) {
                Some(Access::Input) => !is_after,
                Some(Access::Output | Access::OutputExisting) => is_after,
                _ => true,
            }
        };
        if is_due && (is_marked || level > 1) {
            return Some(head);
        }
    }
    None
}

/// Copies the next elements in row-major order, and returns how many bytes they are.
fn gather(memory: &impl GlobalMemory, cursor: &mut Cursor, bytes: &mut [u8]) -> u64 {
    let tensor = &cursor.tensor;
    let size = cursor.tensor.element().size() as u64;
    let count = (bytes.len() as u64 / size).min(cursor.wanted - cursor.sent);
    let mut done = 0;
    let lengths = tensor.lengths();
    let steps = tensor.steps();
    while done < count {
        let mut rest = cursor.sent + done;
        let mut offset = 0;
        for (&length, &step) in lengths.iter().zip(steps).rev() {
            offset += rest % u64::from(length) * u64::from(step);
            rest /= u64::from(length);
        }
        let run = match (lengths, steps) {
            ([.., length], [.., 1]) => {
                (u64::from(*length) - (cursor.sent + done) % u64::from(*length)).min(count - done)
            }
            _ => 1,
        };
        let from = DeviceAddr(tensor.first_element().0 + offset * size);
        // SAFETY: these elements lie in the view, whose task has not completed.
        unsafe {
            memory.read_global(
                from,
                &mut bytes[(done * size) as usize..][..(run * size) as usize],
            )
        };
        done += run;
    }
    cursor.sent += count;
    count * size
}
