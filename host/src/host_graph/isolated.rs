//! Runs an orchestration function in C or C++ in a child process, which shares the mirror.
//!
//! It shares the tensors too, since such a function may read and write them through their addresses.

use std::cell::RefCell;
use std::collections::btree_map::{self, BTreeMap};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simpler_abi::{Layout, Memory, Plain, Word};
use simpler_graph::GraphSize;
use simpler_graph::journal::Entry;
use zerocopy::{FromBytes, IntoBytes};

use super::orchestration::{Done, Job, Message, Orchestrating, Piece};
use super::{Build, Mirror};
use crate::findings::{PackedSubmits, Submits};
use crate::guard::STACK_BYTES;
use crate::process::{Ends, Lost, Pages, Remote, Sandbox, Server, Span, garbled};
use crate::ticket_queue::DEPTH;
use crate::timing_only::{Snapshot, Withheld};
use crate::{Error, Result};

/// The tensors that a child has mapped, in the order of their addresses.
pub(crate) type Mapped = Vec<Span>;

#[derive(Serialize, Deserialize)]
enum Request {
    Build {
        code: u64,
        mirror: Span,
        /// Unless they are those of the last request.
        tensors: Option<Mapped>,
        blank: [u8; 2],
        keeps_submits: bool,
        withheld: Option<Snapshot>,
    },
    /// The address of the bytes that follow, which were asked for.
    Piece(u64),
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Read(u64),
    /// The bytes of each write follow, and then the journal's entries.
    Done {
        #[serde(with = "Size")]
        size: GraphSize,
        writes: Vec<(u64, usize)>,
        submits: PackedSubmits,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "GraphSize")]
struct Size {
    tasks: u64,
    heap: u64,
    pool: u64,
    joins: u64,
    join_pool: u64,
    has_extras: bool,
    has_labels: bool,
}

fn pack_entry(entry: &Entry, bytes: &mut Vec<u8>) {
    let (tag, record) = match entry {
        Entry::Submit(it) => (0, it.as_bytes()),
        Entry::Arg(it) => (1, it.as_bytes()),
        Entry::After(it) => (2, it.as_bytes()),
        Entry::Node(it) => (3, it.as_bytes()),
        Entry::Scope(it) => (4, it.as_bytes()),
    };
    bytes.push(tag);
    bytes.extend_from_slice(record);
}

fn unpack_entry(bytes: &mut &[u8]) -> Option<Entry> {
    fn take<T: Plain>(bytes: &mut &[u8]) -> Option<T> {
        <T as FromBytes>::read_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
    }
    match take::<u8>(bytes)? {
        0 => take(bytes).map(Entry::Submit),
        1 => take(bytes).map(Entry::Arg),
        2 => take(bytes).map(Entry::After),
        3 => take(bytes).map(Entry::Node),
        4 => take(bytes).map(Entry::Scope),
        _ => None,
    }
}

/// A child that is building a graph.
struct InChild<'a> {
    build: &'a Build<'a>,
    remote: &'a mut Remote<Mapped>,
}

impl Orchestrating for InChild<'_> {
    fn receive(&mut self, timeout: Duration) -> Result<Option<Message>> {
        let callable = self.build.callable.callable();
        let (size, writes, submits, bytes) = match self.remote.receive(timeout) {
            Ok(None) => return Ok(None),
            Ok(Some((Reply::Read(addr), _))) => return Ok(Some(Message::Read(addr))),
            Ok(Some((
                Reply::Done {
                    size,
                    writes,
                    submits,
                },
                bytes,
            ))) => (size, writes, submits, bytes),
            Err(Lost) => {
                let timeout = self.build.config.scheduler_timeout;
                let fault = self.remote.blame(callable)?;
                return Err(Error::from_fault(&fault, callable, timeout));
            }
        };
        let mut bytes = &bytes[..];
        let piece = |(addr, len)| Some((addr, bytes.split_off(..len)?.to_vec()));
        let writes: Option<_> = writes.into_iter().map(piece).collect();
        Ok(Some(Message::Done(Box::new(Done {
            size,
            writes: writes.ok_or_else(|| garbled("it is cut"))?,
            entries: std::iter::from_fn(|| unpack_entry(&mut bytes)).collect(),
            submits: Submits::unpack(submits),
            error: None,
        }))))
    }

    fn answer(&mut self, (addr, bytes): Piece) {
        self.remote.send(&Request::Piece(addr), &bytes);
    }
}

impl Build<'_> {
    pub(super) fn orchestrate_in(
        &self,
        sandbox: &Sandbox<Mapped>,
        mirror: &Mirror,
    ) -> Result<Done> {
        let backend = self.device.backend()?;
        // SAFETY: no other run starts while it is this one's turn.
        let tensors = unsafe { backend.share_tensors(&|| self.ticket.await_turn()) }?;
        sandbox.with(|remote| self.ask(remote, mirror, tensors))
    }

    fn ask(&self, remote: &mut Remote<Mapped>, mirror: &Mirror, tensors: Mapped) -> Result<Done> {
        let code = &self.callable.callable().orchestration;
        remote.load(code)?;
        let request = Request::Build {
            code: code.id(),
            mirror: mirror.0.span(),
            tensors: (remote.state != tensors).then(|| tensors.clone()),
            blank: self.device.info.blank(),
            keeps_submits: self.submits().is_kept(),
            withheld: self.device.withheld.as_ref().map(|it| it.snapshot()),
        };
        remote.state = tensors;
        remote.send(&request, &[]);
        let build = self;
        let done = self.serve(mirror.words(), &mut InChild { build, remote });
        done.inspect_err(|_| _ = remote.kill())
    }
}

/// Builds the graphs that the parent of this process asks for. It returns only with an error.
pub fn serve(ends: Ends) -> Result<()> {
    let thread = thread::Builder::new()
        .name("simpler-orch".into())
        .stack_size(STACK_BYTES)
        .spawn(move || build_graphs(&RefCell::new(Server::start(ends)?)));
    let ended = thread.map_err(Error::device)?.join();
    ended.unwrap_or_else(|_| Err(Error::device("the orchestrator's thread has died")))
}

fn build_graphs(server: &RefCell<Server>) -> Result<()> {
    let mut mirrors = Vec::<Arc<Mirror>>::new();
    let mut mapped = BTreeMap::new();
    loop {
        let Request::Build {
            code,
            mirror,
            tensors,
            blank,
            keeps_submits,
            withheld,
        } = server.borrow_mut().receive()?.0
        else {
            return Err(garbled("no bytes were asked for"));
        };
        if let Some(tensors) = tensors {
            // A tensor may lie where a mirror was.
            mirrors.retain(|it| it.0.span() == mirror);
            remap(&mut mapped, tensors)?;
        }
        let mirror = attach(&mut mirrors, mirror)?;
        let layout = Layout::new(mirror.words().read(Word(0)));
        let code = server.borrow().code(code)?;
        let job = Job {
            function: code.host_function()?,
            _code: code,
            layout: layout.ok_or_else(|| garbled("its run cannot be laid out"))?,
            mirror,
            blank,
            submits: Submits::all_or_none(keeps_submits),
            withheld: withheld.map(|it| Arc::new(Withheld::from(it))),
        };
        let done = job.run(&|addr| {
            let mut server = server.borrow_mut();
            server.reply(&Reply::Read(addr), &[]);
            match server.receive() {
                Ok((Request::Piece(start), bytes)) => Some((start, bytes)),
                _ => None,
            }
        });
        let mut bytes = Vec::new();
        (done.writes.values()).for_each(|it| bytes.extend_from_slice(it));
        (done.entries.iter()).for_each(|it| pack_entry(it, &mut bytes));
        let reply = Reply::Done {
            size: done.size,
            writes: Vec::from_iter(done.writes.iter().map(|(addr, it)| (*addr, it.len()))),
            submits: done.submits.pack(),
        };
        server.borrow().reply(&reply, &bytes);
    }
}

fn remap(mapped: &mut BTreeMap<Span, Pages>, tensors: Mapped) -> Result<()> {
    mapped.retain(|span, _| tensors.binary_search(span).is_ok());
    for span in tensors {
        if let btree_map::Entry::Vacant(place) = mapped.entry(span) {
            place.insert(Pages::attach(span).map_err(Error::device)?);
        }
    }
    Ok(())
}

/// The mirror at `span`. Runs take turns with a few, which `known` keeps mapped.
fn attach(known: &mut Vec<Arc<Mirror>>, span: Span) -> Result<Arc<Mirror>> {
    if let Some(mirror) = known.iter().find(|it| it.0.span() == span) {
        return Ok(Arc::clone(mirror));
    }
    let end = |it: Span| it.address + it.len;
    known.retain(|it| end(it.0.span()) <= span.address || end(span) <= it.0.span().address);
    known.drain(..(known.len() + 1).saturating_sub(DEPTH));
    let mirror = Arc::new(Mirror(Pages::attach(span).map_err(Error::device)?));
    known.push(Arc::clone(&mirror));
    Ok(mirror)
}
