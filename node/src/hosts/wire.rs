//! Messages between ranks: a head in JSON, then the bytes of its tensors. MPI's blocking calls spin,
//! so this polls, and sleeps for longer the longer nothing has happened.

use std::mem::take;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{process, slice};

use mpi::environment::Universe;
use mpi::request::{Request, StaticScope};
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};
use mpi::{Tag, Threading};
use serde::{Deserialize, Serialize};
use simpler_abi::Nanos;
use simpler_host::{Error, Result, lock, sink};

use super::watch::{Watch, end_job};
use crate::Tensor;
use crate::job::{JobRequest, Reply, garbled};
use crate::scheduler::TICKS;

const HEAD: Tag = 0;
const BYTES: Tag = 1;
/// MPI counts in 32 bits, and each piece that arrives is a sign of life.
const PIECE_BYTES: usize = 16 << 20;
/// It polls without sleeping for this long after a message.
const EAGER: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// The first, each way.
    Hello {
        host: String,
        pid: u32,
        version: String,
    },
    Ping,
    /// The node's clock.
    Pong(u64),
    Request(Box<JobRequest>),
    /// The reply to a request. Before any, it says whether the node's chips have opened.
    Reply(Reply),
    /// The last, each way.
    Goodbye,
}

/// A message that has arrived.
#[derive(Debug)]
pub(super) struct Received {
    pub(super) rank: usize,
    pub(super) message: Message,
    pub(super) tensors: Vec<Tensor>,
    /// When its head arrived.
    pub(super) seen: Nanos,
}

type Requests = Vec<Request<'static, [u8]>>;

/// Drops the requests that have completed, and returns whether any had.
fn advance(requests: &mut Requests) -> bool {
    let before = requests.len();
    *requests = Vec::from_iter(take(requests).into_iter().filter_map(|it| it.test().err()));
    requests.len() < before
}

pub(super) struct Wire {
    /// Each with the memory that its requests read.
    leaving: Vec<(Requests, Vec<u8>, Vec<Tensor>)>,
    arriving: Vec<(Requests, Received)>,
    last_activity: Instant,
    /// The time between signs of life.
    pub(super) pulse: Duration,
    world: SimpleCommunicator,
    /// Dropping it finalizes MPI, under the eye of the `watch`.
    _universe: Universe,
    watch: Watch,
}

impl Wire {
    pub(super) fn join(timeout: Duration) -> Result<Self> {
        let (universe, granted) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::unavailable("this process has started MPI once already"))?;
        // Other threads run beside the one that calls MPI.
        if granted == Threading::Single {
            let problem = "this MPI library allows a process only one thread; \
                           use one that grants MPI_THREAD_FUNNELED";
            return Err(Error::unavailable(problem));
        }
        let world = universe.world();
        let peers = match (world.rank(), world.size().unsigned_abs() as usize) {
            (_, ..2) => {
                let problem = "level 4 needs at least two MPI ranks, the root and a node; \
                               start it with mpirun -np 2 or more";
                return Err(Error::unavailable(problem));
            }
            (0, size) => 1..size,
            _ => 0..1,
        };
        let mut wire = Self {
            leaving: Vec::new(),
            arriving: Vec::new(),
            last_activity: Instant::now(),
            pulse: timeout / TICKS,
            watch: Watch::start(peers.clone(), timeout).unwrap_or_else(|it| end_job(it)),
            world,
            _universe: universe,
        };
        let hello = Message::Hello {
            host: (rustix::system::uname().nodename().to_string_lossy()).into_owned(),
            pid: process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        peers.for_each(|rank| wire.send(rank, &hello, Vec::new()));
        Ok(wire)
    }

    /// This process's number as a node. The root has none.
    pub(super) fn node(&self) -> Option<usize> {
        (self.world.rank().unsigned_abs() as usize).checked_sub(1)
    }

    pub(super) fn nodes(&self) -> usize {
        self.world.size().unsigned_abs() as usize - 1
    }

    fn peer(&self, rank: usize) -> Process<'_> {
        self.world.process_at_rank((rank as u32).cast_signed())
    }

    /// Nothing may write `tensors` until the answer has come.
    pub(super) fn send(&mut self, rank: usize, message: &Message, tensors: Vec<Tensor>) {
        let head = serde_json::to_vec(message).unwrap_or_else(|it| end_job(garbled(it)));
        // SAFETY: `leaving` keeps the memory until the requests have completed.
        let lend = |start, len| unsafe { slice::from_raw_parts::<'static, u8>(start, len) };
        let pieces = (tensors.iter())
            .flat_map(|it| lend(it.as_ptr().cast_const(), it.byte_len()).chunks(PIECE_BYTES));
        let parts = [(lend(head.as_ptr(), head.len()), HEAD)].into_iter();
        let requests = (parts.chain(pieces.map(|piece| (piece, BYTES))))
            .map(|(bytes, tag)| (self.peer(rank)).immediate_send_with_tag(StaticScope, bytes, tag))
            .collect();
        self.leaving.push((requests, head, tensors));
        self.last_activity = Instant::now();
    }

    /// The next message that has arrived whole. `landing` gives the tensors that its bytes go into,
    /// which nothing else may touch until then.
    pub(super) fn receive(
        &mut self,
        mut landing: impl FnMut(usize, &Message) -> Result<Vec<Tensor>>,
    ) -> Option<Received> {
        self.leaving.retain_mut(|(requests, ..)| {
            advance(requests);
            !requests.is_empty()
        });
        while let Some((rank, message)) = self.next_head() {
            let seen = sink::now();
            let tensors = landing(rank, &message).unwrap_or_else(|it| end_job(it));
            // SAFETY: `arriving` keeps the memory until the requests have completed.
            let lend = |start, len| unsafe { slice::from_raw_parts_mut::<'static, u8>(start, len) };
            let requests = (tensors.iter())
                .flat_map(|it| lend(it.as_ptr(), it.byte_len()).chunks_mut(PIECE_BYTES))
                .map(|it| (self.peer(rank)).immediate_receive_into_with_tag(StaticScope, it, BYTES))
                .collect::<Requests>();
            let received = Received {
                rank,
                message,
                tensors,
                seen,
            };
            if requests.is_empty() {
                return Some(received);
            }
            self.arriving.push((requests, received));
        }
        for (requests, received) in &mut self.arriving {
            if advance(requests) {
                self.watch.hear(received.rank);
            }
        }
        let whole = self.arriving.iter().position(|(it, _)| it.is_empty())?;
        Some(self.arriving.remove(whole).1)
    }

    fn next_head(&mut self) -> Option<(usize, Message)> {
        let found = (self.world.any_process()).immediate_matched_probe_with_tag(HEAD)?;
        let (head, status) = found.matched_receive_vec::<u8>();
        let rank = status.source_rank().unsigned_abs() as usize;
        let message = serde_json::from_slice(&head).unwrap_or_else(|it| end_job(garbled(it)));
        if let Message::Hello { host, pid, version } = &message {
            self.watch.name(rank, format!("host {host}, pid {pid}"));
            if version != env!("CARGO_PKG_VERSION") {
                end_job(format_args!(
                    "MPI rank {rank} has another version, {version}"
                ));
            }
        }
        self.watch.hear(rank);
        self.last_activity = Instant::now();
        Some((rank, message))
    }

    /// Whether no message is on its way in or out.
    pub(super) fn is_quiet(&self) -> bool {
        self.leaving.is_empty() && self.arriving.is_empty()
    }

    /// Waits a little. [`Link::send`] cuts that short.
    pub(super) fn pause(&self) {
        match self.last_activity.elapsed() {
            idle if idle < EAGER || !self.is_quiet() => thread::yield_now(),
            idle => thread::park_timeout(LONGEST_SLEEP.min(idle / 16)),
        }
    }
}

/// Another thread's way to the one that has the [`Wire`]. Dropping it waits for that to end.
#[derive(Debug)]
pub(super) struct Link<T> {
    sender: Sender<T>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl<T> Link<T> {
    pub(super) fn new(sender: Sender<T>, thread: JoinHandle<()>) -> Arc<Self> {
        let thread = Mutex::new(Some(thread));
        Arc::new(Self { sender, thread })
    }

    pub(super) fn send(&self, item: T) {
        _ = self.sender.send(item);
        (lock(&self.thread).iter()).for_each(|it| it.thread().unpark());
    }

    pub(super) fn join(&self) {
        _ = lock(&self.thread).take().map(JoinHandle::join);
    }
}

impl<T> Drop for Link<T> {
    fn drop(&mut self) {
        self.join();
    }
}
