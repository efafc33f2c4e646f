//! Tensors in shared memory, and the count of tasks that keeps the host's hands off them.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rangemap::RangeMap;
use simpler_abi::{DataType, Element};
use simpler_host::{Error, Result, lock};
use zerocopy::IntoBytes;

use super::{Block, Place};
use crate::fate::Fate;
use crate::{sub, waits};

/// Tells workers apart, in a process that has forked too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerId {
    /// Unique in its process.
    pub(crate) number: u64,
    pub(crate) pid: u32,
}

/// Some bytes of a buffer.
pub(crate) struct Region {
    /// The buffer's number. Numbers are never reused.
    pub(crate) buffer: u64,
    pub(crate) buffer_len: usize,
    pub(crate) bytes: Range<usize>,
}

impl Region {
    /// Its ends, in one order for all buffers.
    pub(crate) fn bounds(&self) -> Range<(u64, usize)> {
        (self.buffer, self.bytes.start)..(self.buffer, self.bytes.end)
    }
}

/// The unfinished tasks that have a buffer among their arguments, and what the others have left.
#[derive(Default)]
struct Users {
    worker: u64,
    tasks: usize,
    is_awaited: bool,
    /// The bytes whose last writer failed or was skipped, by its run.
    failed: RangeMap<usize, Arc<Fate>>,
}

struct Buffer {
    number: u64,
    len: usize,
    block: Block,
    users: Mutex<Users>,
    released: Condvar,
}

/// A row-major tensor in memory that this process shares with its chips' processes. Clones and
/// views share it too, and it is freed when the last of them and the last task on it have gone.
#[derive(Clone)]
pub struct Tensor {
    buffer: Arc<Buffer>,
    bytes: Range<usize>,
    data_type: DataType,
    shape: Arc<[usize]>,
    is_read_only: bool,
}

fn byte_len(data_type: DataType, shape: &[usize]) -> Result<usize> {
    let len = (shape.iter()).try_fold(data_type.size(), |len, &dim| len.checked_mul(dim));
    len.ok_or_else(|| Error::invalid(format_args!("shape {shape:?} is too large")))
}

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(data_type: DataType, shape: &[usize]) -> Result<Self> {
        Self::in_block(data_type, shape, Block::new)
    }

    /// A tensor of zeros that will hardly be touched, such as the weights of a
    /// [timing-only](simpler_host::WorkerConfig::timing_only) run. It may exceed the host's memory.
    pub fn sparse(data_type: DataType, shape: &[usize]) -> Result<Self> {
        Self::in_block(data_type, shape, Block::sparse)
    }

    fn in_block(
        data_type: DataType,
        shape: &[usize],
        allocate: fn(usize) -> Result<Block>,
    ) -> Result<Self> {
        static BUFFERS: AtomicU64 = AtomicU64::new(0);
        let len = byte_len(data_type, shape)?;
        let buffer = Buffer {
            number: BUFFERS.fetch_add(1, Relaxed),
            len,
            block: allocate(len)?,
            users: Mutex::default(),
            released: Condvar::new(),
        };
        Ok(Self {
            buffer: Arc::new(buffer),
            bytes: 0..len,
            is_read_only: false,
            data_type,
            shape: shape.into(),
        })
    }

    /// A copy of `data`.
    pub fn from_slice<T: Element>(data: &[T], shape: &[usize]) -> Result<Self> {
        let tensor = Self::zeros(T::DATA_TYPE, shape)?;
        tensor.write(data).map(|()| tensor)
    }

    /// The part that starts at byte `offset`, as a tensor of any type and shape.
    pub fn view(&self, offset: usize, data_type: DataType, shape: &[usize]) -> Result<Self> {
        let len = byte_len(data_type, shape)?;
        let fits = (offset.checked_add(len)).is_some_and(|end| end <= self.byte_len());
        if !fits || !(self.bytes.start + offset).is_multiple_of(data_type.size()) {
            return Err(Error::invalid(format_args!(
                "a view of {data_type} {shape:?} at byte {offset} is {} {self:?}",
                if fits { "misaligned in" } else { "outside" }
            )));
        }
        let start = self.bytes.start + offset;
        Ok(Self {
            buffer: Arc::clone(&self.buffer),
            bytes: start..start + len,
            is_read_only: self.is_read_only,
            data_type,
            shape: shape.into(),
        })
    }

    /// A view of these indices of the first dimension.
    pub fn rows(&self, rows: Range<usize>) -> Result<Self> {
        match *self.shape {
            [count, ref row @ ..] if rows.start <= rows.end && rows.end <= count => {
                let offset = rows.start * (self.byte_len() / count.max(1));
                self.view(offset, self.data_type, &[&[rows.len()], row].concat())
            }
            _ => Err(Error::invalid(format_args!(
                "rows {rows:?} are outside {self:?}"
            ))),
        }
    }

    /// The same tensor, which no task may be given to write.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.is_read_only = true;
        self
    }

    /// Whether it is a view of what [`read_only`](Self::read_only) gave.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// Its length in each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its size in bytes.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// Its first byte. Using it is sound only while no task writes what is read, or touches what
    /// is written.
    pub fn as_ptr(&self) -> *mut u8 {
        self.buffer.block.as_ptr().wrapping_add(self.bytes.start)
    }

    /// Copies it out, once every task submitted on it or on a view of it has ended. It fails if
    /// a failed run should have written it, until that run's `wait` has returned the error.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let len = self.len_as::<T>()?;
        let fail = |_| Error::out_of_memory("a copy", self.byte_len() as u64, "out of host memory");
        let mut copy = T::new_vec_zeroed(len).map_err(fail)?;
        self.with_bytes(|bytes| copy.as_mut_bytes().copy_from_slice(bytes))?;
        match self.find_mark(|fate| !fate.is_reported()) {
            Some(fate) => Err(Error::failed_input(format_args!("{self:?}"), fate.cause())),
            None => Ok(copy),
        }
    }

    /// Overwrites it, once every task submitted on it or on a view of it has ended.
    pub fn write<T: Element>(&self, data: &[T]) -> Result<()> {
        if self.len_as::<T>()? != data.len() {
            let problem = format!("{} elements do not make {self:?}", data.len());
            return Err(Error::invalid(problem));
        }
        self.with_bytes(|bytes| bytes.copy_from_slice(data.as_bytes()))?;
        self.mark(None);
        Ok(())
    }

    /// Waits at most `timeout` for the tasks on it or on a view of it, and returns whether none is left.
    pub fn wait_for_tasks(&self, timeout: Duration) -> bool {
        let is_busy = |users: &mut Users| {
            users.is_awaited |= users.tasks > 0;
            users.tasks > 0
        };
        let users = lock(&self.buffer.users);
        let waited = (self.buffer.released).wait_timeout_while(users, timeout, is_busy);
        let is_free = waited.unwrap_or_else(PoisonError::into_inner).0.tasks == 0;
        if is_free {
            waits::note(self.buffer.number);
        }
        is_free
    }

    /// Lends its bytes in the same way. `work` must not use the tensor.
    pub fn with_bytes<R>(&self, work: impl FnOnce(&mut [u8]) -> R) -> Result<R> {
        let mut users = lock(&self.buffer.users);
        while users.tasks > 0 {
            if sub::current_worker() == Some(users.worker) {
                return Err(Error::invalid(format_args!(
                    "a SUB function cannot wait for the tasks on {self:?}; use SubArgs::input or output"
                )));
            }
            users.is_awaited = true;
            users = (self.buffer.released.wait(users)).unwrap_or_else(PoisonError::into_inner);
        }
        waits::note(self.buffer.number);
        // SAFETY: no task has the buffer, and the lock keeps new ones and other threads off it.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.byte_len()) };
        Ok(work(bytes))
    }

    /// Its length in elements, which must be of type `T`.
    pub(crate) fn len_as<T: Element>(&self) -> Result<usize> {
        if T::DATA_TYPE != self.data_type {
            let problem = format!("{self:?} cannot be used as {}", T::DATA_TYPE);
            return Err(Error::invalid(problem));
        }
        Ok(self.byte_len() / size_of::<T>())
    }

    pub(crate) fn region(&self) -> Region {
        Region {
            buffer: self.buffer.number,
            buffer_len: self.buffer.len,
            bytes: self.bytes.clone(),
        }
    }

    /// Records the run that has failed to write it or, with none, that it has been written.
    pub(crate) fn mark(&self, failed: Option<&Arc<Fate>>) {
        let marks = &mut lock(&self.buffer.users).failed;
        match failed {
            _ if self.bytes.is_empty() => {}
            Some(fate) => marks.insert(self.bytes.clone(), Arc::clone(fate)),
            None if marks.is_empty() => {}
            None => marks.remove(self.bytes.clone()),
        }
    }

    /// The run whose failure to write it makes a task of `run` that reads it fail.
    pub(crate) fn failed_writer(&self, run: u64) -> Option<Arc<Fate>> {
        self.find_mark(|fate| fate.spoils(run))
    }

    fn find_mark(&self, counts: impl Fn(&Fate) -> bool) -> Option<Arc<Fate>> {
        let marks = &lock(&self.buffer.users).failed;
        let mut fates = marks.overlapping(&self.bytes).map(|(_, fate)| fate);
        fates
            .find(|it| !self.bytes.is_empty() && counts(it))
            .cloned()
    }

    pub(crate) fn place(&self) -> Place {
        (self.buffer.block.place).part(self.bytes.start, self.byte_len())
    }

    /// Counts one more task of `worker`.
    pub(crate) fn hold(&self, worker: WorkerId) -> Result<()> {
        let mut users = lock(&self.buffer.users);
        let problem = if self.buffer.block.owner() != worker.pid {
            "was made before this process was forked"
        } else if users.tasks > 0 && users.worker != worker.number {
            "is in use by a task of another worker"
        } else {
            users.worker = worker.number;
            users.tasks += 1;
            return Ok(());
        };
        Err(Error::invalid(format_args!("{self:?} {problem}")))
    }

    pub(crate) fn release(&self) {
        let mut users = lock(&self.buffer.users);
        users.tasks -= 1;
        if users.tasks == 0 && std::mem::take(&mut users.is_awaited) {
            self.buffer.released.notify_all();
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?})", self.data_type, self.shape)
    }
}
