//! An open device, and owned allocations on it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};

use simpler_abi::record_ring::Link;
use simpler_abi::{DataType, DeviceAddr, Layout, Plain, TaskId, Word};
use simpler_graph::Withholding;
use simpler_graph::readiness::read_label;

use crate::host_graph::Mapped;
use crate::process::{Role, Sandbox};
use crate::ticket_queue::TicketQueue;
use crate::timing_only::{Withheld, is_bulk};
use crate::{Backend, Code, DeviceInfo, Error, Result, Usage, WorkerConfig, lock};

/// A backend that can be given up on. It closes when it is told to, or else when its last
/// allocation is dropped.
#[derive(Debug)]
pub(crate) struct Device {
    /// Unique in the process.
    pub(crate) id: u64,
    pub(crate) info: DeviceInfo,
    /// What it has left out, if it only times its runs.
    pub(crate) withheld: Option<Arc<Withheld>>,
    /// Where the host builds a graph, if that is for a simulator and its orchestration is C or C++.
    sandbox: Mutex<Option<Arc<Sandbox<Mapped>>>>,
    /// Orders runs and copies.
    pub(crate) queue: Arc<TicketQueue>,
    /// Keeps the backend open, as each run in flight also does.
    open: Mutex<Option<Arc<dyn Backend>>>,
    backend: Weak<dyn Backend>,
    /// The fault after which it was abandoned.
    lost: OnceLock<String>,
    released: Once,
    /// How often its runs have been cancelled.
    cancellations: AtomicU64,
}

/// Tells a run whether it has been cancelled since it was submitted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Submission(u64);

impl Device {
    pub(crate) fn new(backend: Box<dyn Backend>, config: &WorkerConfig) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let backend = Arc::<dyn Backend>::from(backend);
        let sandbox = |_| Arc::new(Sandbox::new(Role::Orchestration, config));
        Arc::new(Self {
            sandbox: Mutex::new(backend.info().simulation.map(sandbox)),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            info: backend.info(),
            withheld: backend.withheld(),
            queue: Arc::default(),
            backend: Arc::downgrade(&backend),
            open: Mutex::new(Some(backend)),
            lost: OnceLock::new(),
            released: Once::new(),
            cancellations: AtomicU64::new(0),
        })
    }

    /// Where the host runs `orchestration`, unless that is this process.
    pub(crate) fn sandbox_for(&self, orchestration: &Code) -> Option<Arc<Sandbox<Mapped>>> {
        let sandbox = lock(&self.sandbox).clone();
        sandbox.filter(|it| it.takes(orchestration))
    }

    /// Whether it leaves out the contents of such a tensor.
    pub(crate) fn leaves_out(&self, data_type: DataType, bytes: usize) -> bool {
        self.withheld.is_some() && is_bulk(data_type, bytes as u64)
    }

    pub(crate) fn backend(&self) -> Result<Arc<dyn Backend>> {
        match self.lost.get() {
            None => self.backend.upgrade().ok_or_else(closed),
            Some(cause) => Err(Error::DeviceLost {
                cause: cause.clone(),
            }),
        }
    }

    /// Keeps the backend open for a run or a copy that is about to begin.
    pub(crate) fn keep_open(&self) -> Result<Arc<dyn Backend>> {
        lock(&self.open).clone().ok_or_else(closed)
    }

    /// Drops the backend, with all of its memory, once the runs and copies that have begun end.
    pub(crate) fn close(&self) {
        let backend = lock(&self.open).take();
        let sandbox = lock(&self.sandbox).take();
        drop((backend, sandbox));
    }

    /// Whether it can take more work. If not, it has been abandoned by the time this returns.
    pub(crate) fn is_sound(&self) -> bool {
        let poison = || self.backend.upgrade()?.poison();
        let cause = self.lost.get().cloned().or_else(poison);
        cause.map(|cause| self.abandon(cause)).is_none()
    }

    pub(crate) fn abandon(&self, cause: String) {
        // Whoever comes second waits, so that nobody opens the device again while it is being reset.
        let _ = self.lost.set(cause);
        if let Some(backend) = self.backend.upgrade() {
            self.released.call_once(|| backend.abandon());
        }
    }

    pub(crate) fn cancel_runs(&self) {
        self.cancellations.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn submission(&self) -> Submission {
        Submission(self.cancellations.load(Ordering::Relaxed))
    }

    pub(crate) fn unless_cancelled(&self, since: Submission) -> Result<()> {
        match self.submission().0 == since.0 {
            true => Ok(()),
            false => Err(Error::unavailable("the run was cancelled")),
        }
    }

    pub(crate) fn allocate(
        self: &Arc<Self>,
        bytes: u64,
        usage: Usage,
        purpose: &'static str,
    ) -> Result<Allocation> {
        match self.backend()?.allocate(bytes.max(1), usage) {
            Ok(addr) => {
                self.withheld.iter().for_each(|it| it.supply(addr, bytes));
                Ok(Allocation {
                    device: Arc::clone(self),
                    addr,
                    bytes,
                    used: AtomicU64::new(bytes),
                })
            }
            Err(Error::Device { message }) => Err(Error::OutOfMemory {
                purpose,
                bytes,
                cause: message,
            }),
            Err(other) => Err(other),
        }
    }
}

fn closed() -> Error {
    Error::invalid("the worker has been closed, and its device buffers freed")
}

/// Device memory that is freed on drop. A run holds all that it uses.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) device: Arc<Device>,
    pub(crate) addr: DeviceAddr,
    pub(crate) bytes: u64,
    /// How far from its start an earlier run's bytes may lie. At first that is anywhere, since the
    /// memory may have been another allocation's.
    used: AtomicU64,
}

impl Allocation {
    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let backend = self.device.backend()?;
        if bytes.is_empty() {
            Ok(())
        } else {
            backend.write(self.addr.offset(offset), bytes)
        }
    }

    /// [`write_at`](Self::write_at), for the elements of a tensor.
    pub(crate) fn write_elements(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        if let Some(withheld) = &self.device.withheld {
            withheld.receive(self.addr.offset(offset), bytes);
        }
        self.write_at(offset, bytes)
    }

    /// Records that a timing-only worker has not copied `range`.
    pub(crate) fn leave_out(&self, range: Range<u64>) {
        if let Some(withheld) = &self.device.withheld {
            withheld.leave_out(self.addr.offset(range.start), range.end - range.start);
        }
    }

    pub(crate) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let backend = self.device.backend()?;
        if bytes.is_empty() {
            Ok(())
        } else {
            backend.read(self.addr.offset(offset), bytes)
        }
    }

    /// Overwrites whatever an earlier run left in `range`.
    pub(crate) fn wipe(&self, range: Range<u64>) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let start = self.addr.offset(range.start);
        let bytes = range.end - range.start;
        (self.device.withheld.iter()).for_each(|it| it.supply(start, bytes));
        self.device.backend()?.wipe(start, bytes)
    }

    /// Wipes what earlier runs left beyond the first `bytes`, which are the next one's.
    pub(crate) fn wipe_beyond(&self, bytes: u64) -> Result<()> {
        self.wipe(bytes..self.used.load(Ordering::Relaxed))?;
        self.set_used(bytes);
        Ok(())
    }

    /// Records that a run may have written the first `bytes`.
    pub(crate) fn set_used(&self, bytes: u64) {
        self.used.store(bytes.min(self.bytes), Ordering::Relaxed);
    }

    /// The label of an unfinished task of the run whose arena this is.
    pub(crate) fn task_label(&self, layout: &Layout, task: TaskId) -> Result<Option<String>> {
        let label = read_label(layout, task, |at| self.read_struct(at))?;
        Ok(label.and_then(|label| label.get().map(str::to_owned)))
    }

    /// Reads a struct that nobody is writing.
    pub(crate) fn read_struct<T: Plain>(&self, at: Word) -> Result<T> {
        let mut value = T::new_zeroed();
        self.read_at(at.bytes(), value.as_mut_bytes())?;
        Ok(value)
    }
}

/// An allocation that later runs reuse. It only grows.
#[derive(Debug, Default)]
pub(crate) struct CachedAllocation(Option<Arc<Allocation>>);

impl CachedAllocation {
    pub(crate) fn at_least(
        &mut self,
        device: &Arc<Device>,
        bytes: u64,
        usage: Usage,
        purpose: &'static str,
    ) -> Result<Arc<Allocation>> {
        let memory = match self.0.take().filter(|memory| memory.bytes >= bytes) {
            Some(memory) => memory,
            None => Arc::new(device.allocate(bytes, usage, purpose)?),
        };
        Ok(Arc::clone(self.0.insert(memory)))
    }
}

impl Link for Allocation {
    type Error = Error;

    fn load(&self, at: Word) -> Result<u64> {
        self.device
            .backend()?
            .load_word(self.addr.offset(at.bytes()))
    }

    fn store(&self, at: Word, value: u64) -> Result<()> {
        self.device
            .backend()?
            .store_word(self.addr.offset(at.bytes()), value)
    }

    fn read(&self, at: Word, bytes: &mut [u8]) -> Result<()> {
        self.read_at(at.bytes(), bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Ok(backend) = self.device.backend() {
            backend.free(self.addr);
        }
    }
}
