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
use std::time::Instant;

use simpler_abi::{
    Cycles, DeviceAddr, Fault, Hardware, Layout, Memory, Stall, Status, TensorDescriptor,
};
use simpler_graph::journal::{Entry, Journal};
use simpler_graph::{
    Arguments, GlobalMemory, GraphSize, Orchestrator, OrchestratorHardware, Withholding,
};

use super::{Build, HEAP, Mirror};
use crate::findings::Submits;
use crate::guard::STACK_BYTES;
use crate::timing_only::Withheld;
use crate::{Error, Result, sink, waiting};

/// Bytes of a tensor that are fetched at a time.
const CHUNK: u64 = 64 << 10;

/// Bytes, and the address of the first.
type Piece = (u64, Vec<u8>);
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

enum Message {
    Read(u64),
    Done(Box<Done>),
}

struct HostCpu {
    mirror: Arc<Mirror>,
    caller: Sender<Message>,
    answers: Receiver<Piece>,
    fetched: RefCell<Pieces>,
    writes: RefCell<Pieces>,
    /// What the heap will hold where nothing is written.
    blank: [u8; 2],
    withheld: Option<Arc<Withheld>>,
}

impl Build<'_> {
    pub(super) fn orchestrate(&self, mirror: &Arc<Mirror>, layout: &Layout) -> Result<Done> {
        let (caller, messages) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let cpu = HostCpu {
            mirror: Arc::clone(mirror),
            caller,
            answers,
            fetched: Default::default(),
            writes: Default::default(),
            blank: self.device.info.blank(),
            withheld: self.device.withheld.clone(),
        };
        let code = self.callable.callable().orchestration.clone();
        let function = code.host_function()?;
        let own_layout = layout.clone();
        let tensors = self.staged.tensors.clone();
        let scalars = self.args.scalars.clone();
        let submits = match self.device.info.simulation {
            Some(_) => Submits::of_all(self.callable.callable(), self.config.sanitize),
            None => Submits::default(),
        };
        let body = move || {
            let _keeps_its_library = code;
            let mut entries = Vec::new();
            let mut journal = Journal::new(Orchestrator::new(&cpu, &own_layout), |entry| {
                entries.push(entry)
            });
            // SAFETY: the descriptors are consistent, and `HostCpu` follows none of their addresses.
            let arguments = unsafe { Arguments::new(&tensors, &scalars) };
            let result = submits.follow(journal.runtime(), |runtime| {
                // SAFETY: this thread holds the code.
                unsafe { function.call(runtime, arguments) }
            });
            if let Err(error) = result {
                Fault::from(error).latch(cpu.memory());
            }
            let size = journal.finish();
            let _ = cpu.caller.send(Message::Done(Box::new(Done {
                size,
                entries,
                writes: cpu.writes.take(),
                submits,
                error: None,
            })));
        };
        let thread = thread::Builder::new()
            .name("simpler-orch".into())
            .stack_size(STACK_BYTES)
            .spawn(body);
        thread.map_err(|cause| Error::device(format_args!("cannot start a thread: {cause}")))?;
        let done = self.serve(mirror.words(), &messages, &answer);
        // If it is still at work, this stops it at its next call.
        done.inspect_err(|_| Fault::new(Status::ExplicitOrchFatal).latch(mirror.words()))
    }

    /// Answers the thread until it has done, or has been silent for the timeout.
    fn serve(
        &self,
        memory: &[AtomicU64],
        messages: &Receiver<Message>,
        answer: &Sender<Piece>,
    ) -> Result<Done> {
        let timeout = self.config.scheduler_timeout;
        let fail = |fault: Fault| Error::from_fault(&fault, self.callable.callable(), timeout);
        let mut submitted = 0;
        let mut moved_at = Instant::now();
        while moved_at.elapsed() < timeout {
            match messages.recv_timeout(waiting::INTERVAL.min(timeout / 16)) {
                Ok(Message::Done(done)) => {
                    return Ok(Done {
                        error: Fault::latched(memory).map(fail),
                        ..*done
                    });
                }
                Ok(Message::Read(addr)) => {
                    _ = answer.send(self.fetch(addr)?);
                    moved_at = Instant::now();
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::device("the orchestrator's thread has died"));
                }
                Err(RecvTimeoutError::Timeout) => {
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
impl Withholding for HostCpu {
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

impl GlobalMemory for HostCpu {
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
        } else if !is_known && !bytes.is_empty() {
            let _ = self.caller.send(Message::Read(from.0));
            if let Ok((start, chunk)) = self.answers.recv() {
                overlay(start, &chunk, from.0, bytes);
                fetched.insert(start, chunk);
            }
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

impl Hardware for HostCpu {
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

impl OrchestratorHardware for HostCpu {
    /// In this mode the orchestrator never waits.
    fn pause(&self) {}
}
