//! Runs an orchestration function on a thread of the host.
//!
//! That thread has only the mirror. It asks the caller for the tensor bytes that it reads, and keeps
//! those that it writes. So if it never returns, it can be left behind with no harm to the device.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use simpler_abi::{
    Cycles, DeviceAddr, Fault, Hardware, Layout, Memory, Plain, Stall, Status, TensorDescriptor,
    Word, words_of,
};
use simpler_graph::journal::{Entry, Journal};
use simpler_graph::{
    Arguments, GlobalMemory, GraphSize, Orchestrator, OrchestratorHardware, Withholding,
};

use super::{Build, HEAP, Mirror};
use crate::findings::Submits;
use crate::guard::STACK_BYTES;
use crate::library::HostFunction;
use crate::process::crash;
use crate::timing_only::Withheld;
use crate::{Code, Error, Result, sink, waiting};

/// Bytes of a tensor that are fetched at a time.
const CHUNK: u64 = 64 << 10;

/// Bytes, and the address of the first.
pub(super) type Piece = (u64, Vec<u8>);
/// Pieces by address. They do not overlap.
type Pieces = BTreeMap<u64, Vec<u8>>;

/// What an orchestration leaves beside the mirror.
pub(super) struct Done {
    pub(super) size: GraphSize,
    pub(super) entries: Vec<Entry>,
    pub(super) writes: Pieces,
    pub(super) submits: Submits,
    /// Why it ended early.
    pub(super) error: Option<Error>,
}

pub(super) enum Message {
    Read(u64),
    Done(Box<Done>),
}

/// An orchestration at work, as the thread that waits for it sees it.
pub(super) trait Orchestrating {
    /// Waits at most `timeout` for its next message.
    fn receive(&mut self, timeout: Duration) -> Result<Option<Message>>;

    /// Gives it the bytes that it has asked for.
    fn answer(&mut self, piece: Piece);
}

struct OnThread {
    messages: Receiver<Message>,
    answers: Sender<Piece>,
}

impl Orchestrating for OnThread {
    fn receive(&mut self, timeout: Duration) -> Result<Option<Message>> {
        match self.messages.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::device("the orchestrator's thread has died"))
            }
            message => Ok(message.ok()),
        }
    }

    fn answer(&mut self, piece: Piece) {
        _ = self.answers.send(piece);
    }
}

/// One call of an orchestration function, whose arguments are in the mirror.
pub(super) struct Job {
    pub(super) function: HostFunction,
    /// Keeps its library loaded.
    pub(super) _code: Code,
    pub(super) mirror: Arc<Mirror>,
    pub(super) layout: Layout,
    pub(super) blank: [u8; 2],
    pub(super) submits: Submits,
    pub(super) withheld: Option<Arc<Withheld>>,
}

struct HostCpu<'a> {
    mirror: Arc<Mirror>,
    /// Asks the caller for the chunk that holds an address.
    fetch: &'a dyn Fn(u64) -> Option<Piece>,
    fetched: RefCell<Pieces>,
    writes: RefCell<Pieces>,
    /// What the heap will hold where nothing is written.
    blank: [u8; 2],
    withheld: Option<Arc<Withheld>>,
}

fn read_list<T: Plain>(memory: &[AtomicU64], first: Word, count: u32) -> Vec<T> {
    let read = |index| memory.read(first + index * words_of::<T>());
    (0..count as usize).map(read).collect()
}

impl Job {
    pub(super) fn run(self, fetch: &dyn Fn(u64) -> Option<Piece>) -> Done {
        let layout = &self.layout;
        let cpu = HostCpu {
            mirror: self.mirror,
            fetch,
            fetched: Default::default(),
            writes: Default::default(),
            blank: self.blank,
            withheld: self.withheld,
        };
        let tensors = read_list(cpu.memory(), layout.tensors, layout.run.tensors);
        let scalars = read_list(cpu.memory(), layout.scalars, layout.run.scalars);
        let mut entries = Vec::new();
        let mut journal = Journal::new(Orchestrator::new(&cpu, layout), |it| entries.push(it));
        // SAFETY: the descriptors are consistent, and `HostCpu` follows none of their addresses.
        let arguments = unsafe { Arguments::new(&tensors, &scalars) };
        let function = self.function;
        let result = self.submits.follow(journal.runtime(), |runtime| {
            // SAFETY: `self` holds the code.
            crash::in_orchestration(|| unsafe { function.call(runtime, arguments) })
        });
        if let Err(error) = result {
            Fault::from(error).latch(cpu.memory());
        }
        let size = journal.finish();
        Done {
            size,
            entries,
            writes: cpu.writes.take(),
            submits: self.submits,
            error: None,
        }
    }
}

impl Build<'_> {
    /// What is to follow the orchestration's submits.
    pub(super) fn submits(&self) -> Submits {
        match self.device.info.simulation {
            Some(_) => Submits::of_all(self.callable.callable(), self.config.sanitize),
            None => Submits::default(),
        }
    }

    pub(super) fn orchestrate(&self, mirror: &Arc<Mirror>, layout: &Layout) -> Result<Done> {
        let (caller, messages) = mpsc::channel();
        let (answers, pieces) = mpsc::channel();
        let code = &self.callable.callable().orchestration;
        let job = Job {
            function: code.host_function()?,
            _code: code.clone(),
            mirror: Arc::clone(mirror),
            layout: layout.clone(),
            blank: self.device.info.blank(),
            submits: self.submits(),
            withheld: self.device.withheld.clone(),
        };
        let body = move || {
            let done = job.run(&|addr| {
                _ = caller.send(Message::Read(addr));
                pieces.recv().ok()
            });
            _ = caller.send(Message::Done(Box::new(done)));
        };
        let thread = thread::Builder::new()
            .name("simpler-orch".into())
            .stack_size(STACK_BYTES)
            .spawn(body);
        thread.map_err(|cause| Error::device(format_args!("cannot start a thread: {cause}")))?;
        let done = self.serve(mirror.words(), &mut OnThread { messages, answers });
        // If it is still at work, this stops it at its next call.
        done.inspect_err(|_| Fault::new(Status::ExplicitOrchFatal).latch(mirror.words()))
    }

    /// Answers the orchestration until it has done, or has been silent for the timeout.
    pub(super) fn serve(
        &self,
        memory: &[AtomicU64],
        orchestration: &mut dyn Orchestrating,
    ) -> Result<Done> {
        let timeout = self.config.scheduler_timeout;
        let fail = |fault: Fault| Error::from_fault(&fault, self.callable.callable(), timeout);
        let mut submitted = 0;
        let mut moved_at = Instant::now();
        while moved_at.elapsed() < timeout {
            match orchestration.receive(waiting::INTERVAL.min(timeout / 16))? {
                Some(Message::Done(done)) => {
                    return Ok(Done {
                        error: Fault::latched(memory).map(fail),
                        ..*done
                    });
                }
                Some(Message::Read(addr)) => {
                    orchestration.answer(self.fetch(addr)?);
                    moved_at = Instant::now();
                }
                None => {
                    let before =
                        std::mem::replace(&mut submitted, memory.load(Layout::SUBMITTED, Relaxed));
                    if before != submitted {
                        moved_at = Instant::now();
                    }
                    waiting::run_hook();
                    self.device.unless_cancelled(self.submission)?;
                }
            }
        }
        let stalled = Fault {
            stall: Stall::Orchestration as u32,
            needed: submitted,
            ..Fault::new(Status::SchedulerTimeout)
        };
        Err(fail(Fault::latched(memory).unwrap_or(stalled)))
    }

    /// The chunk of a tensor argument that holds `addr`.
    fn fetch(&self, addr: u64) -> Result<Piece> {
        let (index, offset) = self
            .owner(addr)
            .ok_or_else(|| Error::device("the orchestration read outside its tensors"))?;
        let tensor = &self.staged.tensors[index];
        let start = offset / CHUNK * CHUNK;
        let first = tensor.buffer_addr + start;
        let mut bytes = vec![0; CHUNK.min(tensor.buffer_size - start) as usize];
        if let Some(host) = self.args.uploaded_bytes(index) {
            let len = bytes.len();
            bytes.copy_from_slice(&host[start as usize..][..len]);
        } else {
            self.await_owner(addr);
            self.device.backend()?.read(DeviceAddr(first), &mut bytes)?;
        }
        Ok((first, bytes))
    }
}

/// Copies what `from` has of the bytes that `to` stands for, and returns whether it had any.
fn overlay(start: u64, from: &[u8], addr: u64, to: &mut [u8]) -> bool {
    let shared = start.max(addr)..(start + from.len() as u64).min(addr + to.len() as u64);
    shared
        .clone()
        .for_each(|at| to[(at - addr) as usize] = from[(at - start) as usize]);
    !shared.is_empty()
}

/// Its own writes reach the device's list when they are uploaded.
impl Withholding for HostCpu<'_> {
    fn is_bulk(&self, tensor: &TensorDescriptor) -> bool {
        self.withheld.iter().any(|it| it.is_bulk(tensor))
    }

    fn lacks(&self, start: DeviceAddr, bytes: u64) -> bool {
        let writes = self.writes.borrow();
        let is_written = |addr: u64| {
            let nearest = writes.range(..=addr).next_back();
            nearest.is_some_and(|(first, piece)| addr < first + piece.len() as u64)
        };
        self.withheld.iter().any(|it| it.lacks(start, bytes))
            && !(start.0..start.0 + bytes).all(is_written)
    }

    fn supply(&self, _: DeviceAddr, _: u64) {}
}

impl GlobalMemory for HostCpu<'_> {
    fn withheld(&self) -> Option<&dyn Withholding> {
        self.withheld.is_some().then_some(self)
    }

    /// Reads one element, which never lies across two chunks.
    unsafe fn read_global(&self, from: DeviceAddr, bytes: &mut [u8]) {
        let fetched = &mut *self.fetched.borrow_mut();
        let nearest = fetched.range(..=from.0).next_back();
        let is_known = nearest.is_some_and(|(start, chunk)| overlay(*start, chunk, from.0, bytes));
        if from.0 >= HEAP {
            for (addr, byte) in (from.0..).zip(&mut *bytes) {
                *byte = self.blank[(addr % 2) as usize];
            }
        } else if !is_known
            && !bytes.is_empty()
            && let Some((start, chunk)) = (self.fetch)(from.0)
        {
            overlay(start, &chunk, from.0, bytes);
            fetched.insert(start, chunk);
        }
        let writes = self.writes.borrow();
        for (start, written) in writes.range(..from.0 + bytes.len() as u64).rev() {
            if !overlay(*start, written, from.0, bytes) {
                break;
            }
        }
    }

    unsafe fn write_global(&self, DeviceAddr(mut to): DeviceAddr, mut bytes: &[u8]) {
        let writes = &mut *self.writes.borrow_mut();
        while !bytes.is_empty() {
            let next = writes.range(to + 1..to + bytes.len() as u64).next();
            let mut len = next.map_or(bytes.len(), |(start, _)| (start - to) as usize);
            match writes.range_mut(..=to).next_back() {
                Some((start, piece)) if to < start + piece.len() as u64 => {
                    let rest = &mut piece[(to - start) as usize..];
                    len = len.min(rest.len());
                    rest[..len].copy_from_slice(&bytes[..len]);
                }
                // Only the heap is sure to be one allocation.
                Some((start, piece)) if *start >= HEAP && to == start + piece.len() as u64 => {
                    piece.extend(&bytes[..len])
                }
                _ => _ = writes.insert(to, bytes[..len].to_vec()),
            }
            to += len as u64;
            bytes = &bytes[len..];
        }
    }
}

impl Hardware for HostCpu<'_> {
    type Memory = [AtomicU64];

    #[inline]
    fn memory(&self) -> &[AtomicU64] {
        self.mirror.words()
    }

    /// The host's clock, in nanoseconds.
    fn counter(&self) -> Cycles {
        Cycles(sink::now().0)
    }

    fn log(&self, line: std::fmt::Arguments<'_>) {
        log::info!("{line}");
    }
}

impl OrchestratorHardware for HostCpu<'_> {
    /// In this mode the orchestrator never waits.
    fn pause(&self) {}
}
