//! What a worker that only times its runs leaves out, and how it keeps that from steering them.
//!
//! *Bulk* tensors never reach the device. A task that reads one is *skipped*: its tile arithmetic is
//! not done, so what it writes is missing too, and so on down the graph. Every other task runs whole.
//! [`Withheld`] lists the missing bytes, and whatever would steer by them fails the run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use rangemap::RangeMap;
use serde::{Deserialize, Serialize};
use simpler_abi::{Access, DataType, DeviceAddr, POISON, TaskId, TensorDescriptor};
use simpler_graph::Withholding;

use crate::lock;

/// How errors name the setting.
pub const SETTING: &str = "--timing-only (timing_only)";
/// The largest tensor that is kept whatever its type.
const SMALL: u64 = 64 << 10;
/// The largest output that is poisoned even where that takes memory.
const POISONED_WHOLE: usize = 16 << 20;

/// Whether lengths, indices and tables have this type. The 8-bit integers are those of weights.
pub fn is_index(data_type: DataType) -> bool {
    use DataType::{Int16, Int32, Int64, Uint16, Uint32, Uint64};
    matches!(data_type, Int16 | Int32 | Int64 | Uint16 | Uint32 | Uint64)
}

/// Whether a timing-only worker leaves out the contents of such a tensor.
pub fn is_bulk(data_type: DataType, bytes: u64) -> bool {
    bytes > SMALL && !is_index(data_type)
}

/// Why some bytes are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// The host left them out, or gave poison.
    NotGiven,
    /// A skipped task was to write them.
    Skipped(Writer),
    /// The same, but they are sums of 8-bit products, which are integers and yet no indices. They come
    /// from a matrix core, or from a task that reads such sums and only integers besides.
    Sums,
}

/// A task, among those of all of a device's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    /// The number of its run.
    pub run: u64,
    /// Its id there.
    pub task: TaskId,
}

/// The bytes of a device that do not hold what they would in a full run.
#[derive(Debug, Default)]
pub struct Withheld(Mutex<RangeMap<u64, Cause>>);

/// A [`Withheld`] at one moment, for another process: each range's two ends, and its `Cause`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot(BTreeSet<[u64; 5]>);

impl From<Snapshot> for Withheld {
    fn from(snapshot: Snapshot) -> Self {
        let withheld = Self::default();
        withheld.follow(&Snapshot::default(), &snapshot);
        withheld
    }
}

fn span(start: DeviceAddr, bytes: u64) -> Option<Range<u64>> {
    (bytes > 0).then(|| start.0..start.0 + bytes)
}

fn span_of(view: &TensorDescriptor) -> Option<Range<u64>> {
    let bytes = view.extent * view.element().size() as u64;
    span(view.first_element(), bytes)
}

impl Withheld {
    /// What it lists now.
    pub fn snapshot(&self) -> Snapshot {
        let row = |(&Range { start, end }, cause): (&Range<u64>, &Cause)| match cause {
            Cause::NotGiven => [start, end, 0, 0, 0],
            Cause::Sums => [start, end, 1, 0, 0],
            Cause::Skipped(it) => [start, end, 2, it.run, it.task.to_bits()],
        };
        Snapshot(lock(&self.0).iter().map(row).collect())
    }

    /// The bytes that the host has left out.
    pub fn not_given(&self) -> Vec<Range<u64>> {
        let missing = lock(&self.0);
        let ranges = missing.iter().filter(|it| *it.1 == Cause::NotGiven);
        ranges.map(|it| it.0.clone()).collect()
    }

    /// The bytes among `range` that are not missing.
    pub fn supplied(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        lock(&self.0).gaps(range).collect()
    }

    /// Makes the changes that another list has had. Those made here meanwhile stay, since they are
    /// to other allocations.
    pub fn follow(&self, before: &Snapshot, after: &Snapshot) {
        let missing = &mut *lock(&self.0);
        for &[start, end, ..] in before.0.difference(&after.0) {
            missing.remove(start..end);
        }
        for &[start, end, cause, run, task] in after.0.difference(&before.0) {
            let task = TaskId::from_bits(task);
            let cause = match cause {
                0 => Cause::NotGiven,
                1 => Cause::Sums,
                _ => Cause::Skipped(Writer { run, task }),
            };
            missing.insert(start..end, cause);
        }
    }

    /// Records that the host has left out these bytes.
    pub(crate) fn leave_out(&self, start: DeviceAddr, bytes: u64) {
        if let Some(span) = span(start, bytes) {
            lock(&self.0).insert(span, Cause::NotGiven);
        }
    }

    /// Records a copy from the host. Poison in it is the output of an earlier run, and so is missing.
    pub(crate) fn receive(&self, start: DeviceAddr, bytes: &[u8]) {
        self.supply(start, bytes.len() as u64);
        if bytes.chunks(2).all(|it| POISON.starts_with(it)) {
            return self.leave_out(start, bytes.len() as u64);
        }
        let pairs = bytes.as_chunks::<2>().0;
        let mut offset = 0;
        for run in pairs.chunk_by(|one, next| (*one == POISON) == (*next == POISON)) {
            let len = size_of_val(run);
            // Two bytes among others may be a value.
            if run[0] == POISON && len >= 4 {
                self.leave_out(start.offset(offset), len as u64);
            }
            offset += len as u64;
        }
    }

    /// Whether the arithmetic of a task with these tensors is skipped. If so, all that it writes is
    /// missing from now on. The error says why it cannot be timed.
    pub fn admit(
        &self,
        task: Writer,
        has_matrix_kernel: bool,
        tensors: &[TensorDescriptor],
    ) -> Result<bool, String> {
        let missing = &mut *lock(&self.0);
        let access = |view: &TensorDescriptor| Access::from_code(view.access);
        let mut lacks_input = false;
        let mut makes_sums = false;
        let mut reads_only_integers = true;
        for (index, view) in tensors.iter().enumerate() {
            let is_read = !matches!(access(view), Some(Access::Output | Access::OutputExisting));
            let Some(span) = span_of(view).filter(|_| is_read) else {
                continue;
            };
            lacks_input |= self.is_bulk(view);
            makes_sums |= view.element() == DataType::Int8;
            reads_only_integers &= is_index(view.element());
            for (_, &cause) in missing.overlapping(span) {
                lacks_input = true;
                match cause {
                    Cause::Sums => makes_sums = true,
                    // Its other blocks have begun.
                    Cause::Skipped(writer) if writer == task => {}
                    _ if is_index(view.element()) => return Err(refusal(index, view, cause)),
                    _ => {}
                }
            }
        }
        makes_sums &= has_matrix_kernel || reads_only_integers;
        let written =
            (tensors.iter()).filter(|it| access(it) != Some(Access::Input) && it.is_read_only == 0);
        let writes_bulk = written.clone().map(|it| self.is_bulk(it));
        if !lacks_input && writes_bulk.min() != Some(true) {
            return Ok(false);
        }
        for (view, span) in written.filter_map(|it| Some((it, span_of(it)?))) {
            let are_sums = makes_sums && view.element() == DataType::Int32;
            let cause = match are_sums {
                true => Cause::Sums,
                false => Cause::Skipped(task),
            };
            missing.insert(span, cause);
        }
        Ok(true)
    }
}

fn refusal(index: usize, view: &TensorDescriptor, cause: Cause) -> String {
    let why = match cause {
        Cause::Skipped(Writer { task, .. }) => {
            format!("task {task} was to write them, and its arithmetic was skipped")
        }
        _ => "they are an earlier run's poison, or were uploaded as another type".to_owned(),
    };
    format!(
        "the integers of its tensor {index}{} may steer it, but a timing-only run lacks them: \
         {why}; give typical values as an input, or run in full",
        view.label.suffix()
    )
}

impl Withholding for Withheld {
    fn is_bulk(&self, tensor: &TensorDescriptor) -> bool {
        is_bulk(tensor.element(), tensor.buffer_size)
    }

    fn lacks(&self, start: DeviceAddr, bytes: u64) -> bool {
        span(start, bytes).is_some_and(|span| lock(&self.0).overlaps(&span))
    }

    fn supply(&self, start: DeviceAddr, bytes: u64) {
        if let Some(span) = span(start, bytes) {
            lock(&self.0).remove(span);
        }
    }
}

/// Repeats [`POISON`] through `bytes`, which begin at byte `offset` of a tensor.
pub(crate) fn fill_with_poison(bytes: &mut [u8], offset: usize) {
    let pair = [POISON[offset % 2], POISON[1 - offset % 2]];
    let (pairs, odd) = bytes.as_chunks_mut();
    pairs.fill(pair);
    odd.fill(pair[0]);
}

/// Poisons an output on the host. Of a very large one it leaves out the pages that take no memory
/// yet, but for the first and the last.
pub fn poison_output(bytes: &mut [u8]) {
    if bytes.len() <= POISONED_WHOLE {
        return fill_with_poison(bytes, 0);
    }
    // SAFETY: the call has no precondition.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs() as usize;
    let lead = bytes.as_ptr().addr() % page;
    let len = lead + bytes.len();
    let mut residency = vec![1u8; len.div_ceil(page)];
    let first_page = bytes.as_mut_ptr().wrapping_sub(lead);
    // SAFETY: those pages are mapped, and `residency` has a byte for each. A failure leaves it as it is.
    unsafe { libc::mincore(first_page.cast(), len, residency.as_mut_ptr()) };
    for (index, flags) in residency.iter().enumerate() {
        if flags & 1 != 0 || index == 0 || index + 1 == residency.len() {
            let start = (index * page).saturating_sub(lead);
            let end = ((index + 1) * page).min(len) - lead;
            fill_with_poison(&mut bytes[start..end], start);
        }
    }
}
