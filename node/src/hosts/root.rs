//! The root's side: an endpoint for each node, and the thread that talks to them all.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Instant;

use simpler_capture::nodes::{NodeClock, RoundTrip, VERSION};
use simpler_host::{Error, Result, sink};

use super::watch::end_job;
use super::wire::{Link, Message, Received, Wire};
use crate::args::Access;
use crate::job::{Job, JobRequest, Reply, Route};
use crate::memory::write_changes;
use crate::scheduler::{Endpoint, Inbox, News};
use crate::{Args, Tensor};

/// The round trips of a burst, of which the quickest is kept.
const TRIPS: u32 = 16;

#[derive(Debug)]
pub(super) enum Command {
    /// A job for a node, with the tensors that it reads and those that it writes.
    Post(usize, Box<JobRequest>, [Vec<Tensor>; 2]),
    Close,
}

/// The channels between the worker and the thread that talks to the nodes.
pub(super) struct Ends {
    commands: Sender<Command>,
    replies: Vec<Receiver<Reply>>,
}

#[derive(Debug)]
struct Remote {
    node: usize,
    link: Arc<Link<Command>>,
    replies: Receiver<Reply>,
    /// Those of the job that the node has.
    untracked: Vec<Untracked>,
}

/// A tensor of which other tasks may be writing parts, with the copies that go and come back.
#[derive(Debug)]
struct Untracked {
    tensor: Tensor,
    before: Tensor,
    after: Tensor,
}

impl Untracked {
    fn new(tensor: &Tensor) -> Result<Self> {
        let copy = || Tensor::zeros(tensor.data_type(), tensor.shape());
        let before = copy()?;
        // SAFETY: they have one size, and the user keeps other tasks off the bytes that this uses.
        unsafe {
            before
                .as_ptr()
                .copy_from(tensor.as_ptr(), tensor.byte_len())
        };
        Ok(Self {
            tensor: tensor.clone(),
            before,
            after: copy()?,
        })
    }

    fn bring_back(self) -> Result<()> {
        let target = self.tensor.as_ptr();
        self.before.with_bytes(|before| {
            // SAFETY: as in `new`.
            (self.after).with_bytes(|after| unsafe { write_changes(target, before, after) })
        })?
    }
}

/// Waits until every node has opened its chips.
pub(super) fn meet(
    Ends { commands, replies }: Ends,
    thread: JoinHandle<()>,
) -> Result<Vec<Box<dyn Endpoint>>> {
    let link = Link::new(commands, thread);
    let remote = |(node, replies)| Remote {
        node,
        link: Arc::clone(&link),
        replies,
        untracked: Vec::new(),
    };
    let nodes = Vec::from_iter(replies.into_iter().enumerate().map(remote));
    for Remote { node, replies, .. } in &nodes {
        if let Err(failure) = replies.recv().map_err(Error::unavailable)? {
            let problem = format!("node {node} cannot start: {}", failure.message);
            return Err(Error::unavailable(problem));
        }
    }
    Ok(nodes.into_iter().map(|it| Box::new(it) as _).collect())
}

impl Endpoint for Remote {
    fn route(&self) -> Route {
        Route::Node(self.node)
    }

    fn post(&mut self, request: JobRequest, job: &Job) {
        let mut args = Args::clone(&job.args);
        let mut returning = args.clone();
        for (index, (tensor, access)) in job.args.uses().enumerate() {
            if access == Access::Untracked {
                let copies = Untracked::new(tensor).unwrap_or_else(|it| end_job(it));
                args = args.replace(index, &copies.before);
                returning = returning.replace(index, &copies.after);
                self.untracked.push(copies);
            }
        }
        let tensors = [args.those(Access::reads), returning.those(Access::writes)];
        (self.link).send(Command::Post(self.node, Box::new(request), tensors));
    }

    fn poll(&mut self, _: Option<usize>) -> Option<News> {
        let reply = self.replies.try_recv().ok()?;
        let mut untracked = self.untracked.drain(..);
        Some(News::Replied(reply.and_then(|outcomes| {
            untracked.try_for_each(Untracked::bring_back)?;
            Ok(outcomes)
        })))
    }

    fn stop(&mut self) {
        self.link.send(Command::Close);
    }
}

/// The first to go waits for the thread, which may be writing its job's tensors.
impl Drop for Remote {
    fn drop(&mut self) {
        self.stop();
        self.link.join();
    }
}

struct Burst {
    trips_left: u32,
    /// When the ping that is out was sent.
    asked: u64,
    quickest: Option<RoundTrip>,
}

/// What the thread knows of one node.
struct Peer {
    node: usize,
    host: String,
    replies: Sender<Reply>,
    /// Where the answer to its job goes.
    written: Vec<Tensor>,
    /// The folder of its log. A job that has one lies between two anchors.
    folder: Option<PathBuf>,
    /// The answer, while the second is measured.
    held: Option<Reply>,
    burst: Option<Burst>,
    latest: Option<RoundTrip>,
    anchors: HashMap<PathBuf, Vec<RoundTrip>>,
    has_left: bool,
}

/// Runs the thread, until the nodes have left.
pub(super) fn talk(mut wire: Wire, inbox: &Inbox, joined: impl FnOnce(Ends)) {
    let (mut peers, replies): (Vec<_>, _) = (0..wire.nodes()).map(Peer::new).unzip();
    let (commands, inbound) = mpsc::channel();
    joined(Ends { commands, replies });
    let mut pulsed = Instant::now();
    let mut is_closed = false;
    while !(peers.iter().all(|peer| peer.has_left) && wire.is_quiet()) {
        match inbound.try_recv() {
            Ok(Command::Post(node, request, tensors)) if !is_closed => {
                peers[node].post(&mut wire, request, tensors);
            }
            Ok(Command::Close) if !std::mem::replace(&mut is_closed, true) => {
                (1..=peers.len()).for_each(|rank| wire.send(rank, &Message::Goodbye, Vec::new()));
            }
            _ => {}
        }
        if !is_closed && pulsed.elapsed() >= wire.pulse {
            let idle = peers.iter_mut().filter(|peer| peer.burst.is_none());
            idle.for_each(|peer| peer.begin_burst(&mut wire));
            pulsed = Instant::now();
        }
        let received = wire.receive(|rank, message| match message {
            Message::Reply(Ok(_)) => Ok(peers[rank - 1].written.clone()),
            _ => Ok(Vec::new()),
        });
        match received {
            Some(received) if is_closed => {
                peers[received.rank - 1].has_left |= matches!(received.message, Message::Goodbye);
            }
            Some(received) => peers[received.rank - 1].read(&mut wire, received, inbox),
            None => wire.pause(),
        }
    }
}

impl Peer {
    fn new(node: usize) -> (Self, Receiver<Reply>) {
        let (replies, receiver) = mpsc::channel();
        let peer = Self {
            node,
            host: String::new(),
            replies,
            written: Vec::new(),
            folder: None,
            held: None,
            burst: None,
            latest: None,
            anchors: HashMap::new(),
            has_left: false,
        };
        (peer, receiver)
    }

    fn post(
        &mut self,
        wire: &mut Wire,
        request: Box<JobRequest>,
        [read, written]: [Vec<Tensor>; 2],
    ) {
        let session = request
            .settings
            .session
            .as_ref()
            .filter(|it| it.logs_runs());
        self.folder =
            (session.map(|it| it.absolute.clone())).or(request.settings.log_folder.clone());
        self.written = written;
        self.keep_anchor();
        wire.send(self.node + 1, &Message::Request(request), read);
    }

    fn read(&mut self, wire: &mut Wire, received: Received, inbox: &Inbox) {
        match received.message {
            Message::Hello { host, .. } => self.host = host,
            Message::Reply(reply) => {
                self.written.clear();
                if self.folder.is_none() && self.latest.is_some() {
                    return self.answer(reply, inbox);
                }
                self.held = Some(reply);
                self.begin_burst(wire);
            }
            Message::Pong(node_ns) => {
                let Some(mut burst) = self.burst.take() else {
                    return;
                };
                let trip = RoundTrip {
                    root_before_ns: burst.asked,
                    node_ns,
                    root_after_ns: received.seen.0,
                };
                let both = burst.quickest.into_iter().chain([trip]);
                burst.quickest = both.min_by_key(RoundTrip::length);
                if burst.trips_left > 0 {
                    return self.ping(wire, burst);
                }
                self.latest = burst.quickest;
                if let Some(reply) = self.held.take() {
                    self.keep_anchor();
                    self.write_clock();
                    self.answer(reply, inbox);
                }
            }
            _ => {}
        }
    }

    fn answer(&self, reply: Reply, inbox: &Inbox) {
        _ = self.replies.send(reply);
        inbox.event_count().notify();
    }

    /// Starts a burst of clock measurements, or restarts the one that is under way.
    fn begin_burst(&mut self, wire: &mut Wire) {
        let fresh = |asked| Burst {
            trips_left: TRIPS,
            asked,
            quickest: None,
        };
        match &mut self.burst {
            Some(burst) => *burst = fresh(burst.asked),
            None => self.ping(wire, fresh(0)),
        }
    }

    fn ping(&mut self, wire: &mut Wire, mut burst: Burst) {
        burst.trips_left -= 1;
        burst.asked = sink::now().0;
        wire.send(self.node + 1, &Message::Ping, Vec::new());
        self.burst = Some(burst);
    }

    fn keep_anchor(&mut self) {
        if let (Some(folder), Some(latest)) = (&self.folder, self.latest) {
            let anchors = self.anchors.entry(folder.clone()).or_default();
            anchors.extend(Some(latest).filter(|it| anchors.last() != Some(it)));
        }
    }

    fn write_clock(&self) {
        let Some((folder, anchors)) = self
            .anchors
            .iter()
            .find(|it| Some(it.0) == self.folder.as_ref())
        else {
            return;
        };
        let clock = NodeClock {
            version: VERSION,
            node: self.node as u32,
            host: self.host.clone(),
            anchors: anchors.clone(),
        };
        // If this fails, so does the writing.
        _ = fs::create_dir_all(folder);
        if let Err(error) = clock.write(folder) {
            log::warn!("node {} cannot be placed on a timeline: {error}", self.node);
        }
    }
}
