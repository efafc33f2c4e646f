//! The child's side of a [`Remote`](super::Remote): it loads code, and takes on its parent's output.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;
use std::{process, ptr};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::crash::{self, Record};
use super::link::{self, Inbox, Reply, Request};
use super::serialized::Piece;
use super::{Ends, Pages, garbled};
use crate::findings::Finding;
use crate::{Callable, Code, Error, Result, lock};

/// The socket, with the lock that keeps the messages of several threads apart.
static PARENT: OnceLock<(UnixStream, Mutex<()>)> = OnceLock::new();

fn send<Work: Serialize>(reply: &Reply<Work>, bytes: &[u8]) {
    if let Some((socket, order)) = PARENT.get() {
        let _order = lock(order);
        // If the parent has gone, the next read says so.
        _ = link::send(socket, reply, bytes, &[]);
    }
}

/// In a child, sends the parent a finding that has just been made.
pub(crate) fn send_finding(finding: &Finding) {
    if PARENT.get().is_some() {
        send::<()>(&Reply::Finding(Box::new(finding.clone())), &[]);
    }
}

/// Hands each message to the parent's logger, whichever that is.
struct ParentsLog;

impl log::Log for ParentsLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let message = Reply::<()>::Log {
            level: record.level() as usize,
            target: record.target().to_owned(),
            file: record.file().map(str::to_owned),
            line: record.line(),
            text: record.args().to_string(),
        };
        send(&message, &[]);
    }

    fn flush(&self) {}
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// Serves the parent of this process.
#[derive(Debug)]
pub struct Server {
    socket: &'static UnixStream,
    inbox: Inbox,
    record: &'static Record,
    code: HashMap<u64, Code>,
    callable: Option<Arc<Callable>>,
}

impl Server {
    /// Takes over the process's crashes and its log, and tells the parent that it is ready.
    pub fn start(ends: Ends) -> Result<Self> {
        let pages = Box::leak(Box::new(Pages::attach(ends.record).map_err(Error::device)?));
        // SAFETY: the pages are aligned and large enough, stay mapped, and any bits are a record.
        let record = unsafe { &*pages.as_ptr().cast() };
        // SAFETY: the parent left this descriptor open for this purpose.
        let socket = unsafe { UnixStream::from_raw_fd(ends.socket) };
        let socket = &PARENT.get_or_init(|| (socket, Mutex::new(()))).0;
        crash::install(record);
        _ = log::set_logger(&ParentsLog);
        // SAFETY: it is the C library's stream. By lines, what was printed before a crash is not lost.
        unsafe { libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0) };
        send::<()>(&Reply::Done(Ok(0)), &[]);
        Ok(Self {
            socket,
            inbox: Inbox::default(),
            record,
            code: HashMap::new(),
            callable: None,
        })
    }

    /// Waits for work, and does all else that is asked meanwhile. Once the parent has no more use
    /// for this process, it exits.
    pub fn receive<Work: DeserializeOwned>(&mut self) -> Result<(Work, Vec<u8>)> {
        loop {
            let (request, bytes) = match self.inbox.receive(self.socket, Instant::now(), None) {
                Ok(Some(message)) => message,
                Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                    return Err(garbled(cause));
                }
                _ => {
                    self.record.claim(libc::SIGHUP);
                    process::exit(0)
                }
            };
            match request {
                Request::Output(level, streams) => self.take_output(level, &streams),
                Request::Load(id, piece) => {
                    let loaded = self.load(id, piece, &bytes);
                    self.done(loaded.map_err(|error| error.to_string()));
                }
                Request::Unload(ids) => {
                    self.callable = None;
                    self.code.retain(|id, _| !ids.contains(id));
                    self.done(Ok(0));
                }
                Request::Select(outline) => {
                    let unused = || Ok(Code::Orchestration(|_| Ok(())));
                    let callable =
                        outline.build(|id| id.map_or_else(unused, |id| self.code(id)))?;
                    self.callable = Some(Arc::new(callable));
                }
                Request::Work(work) => return Ok((work, bytes)),
            }
        }
    }

    fn take_output(&mut self, level: usize, streams: &[RawFd]) {
        log::set_max_level(
            log::LevelFilter::iter()
                .nth(level)
                .unwrap_or(log::STATIC_MAX_LEVEL),
        );
        for (file, &stream) in self.inbox.files.drain(..).zip(streams) {
            // SAFETY: nothing owns a standard stream.
            unsafe { libc::dup2(file.as_raw_fd(), stream) };
        }
    }

    /// Returns the address of its library, or 0 if it is no file.
    fn load(&mut self, id: u64, piece: Piece, mut contents: &[u8]) -> Result<usize> {
        // SAFETY: the parent described it, and whoever put it in a callable vouched for it.
        let code = unsafe { piece.into_code(&mut contents) }?;
        let base = match &code {
            // SAFETY: as above.
            Code::File(file) => unsafe { file.load() }?,
            _ => 0,
        };
        self.code.insert(id, code);
        Ok(base)
    }

    fn done(&self, result: Result<usize, String>) {
        flush_output();
        send::<()>(&Reply::Done(result), &[]);
    }

    /// The loaded code whose [`id`](Code::id) in the parent is `id`.
    pub fn code(&self, id: u64) -> Result<Code> {
        (self.code.get(&id).cloned()).ok_or_else(|| garbled("its code is not loaded"))
    }

    /// The callable that the parent has [selected](super::Remote::select).
    pub fn callable(&self) -> Result<&Arc<Callable>> {
        (self.callable.as_ref()).ok_or_else(|| garbled("it has no callable"))
    }

    /// Shows the parent that this process is not stuck as a whole.
    pub fn beat(&self) {
        self.record.beats.fetch_add(1, Relaxed);
    }

    /// Answers, after all that users' code has printed.
    pub fn reply(&self, work: &impl Serialize, bytes: &[u8]) {
        flush_output();
        send(&Reply::Work(work), bytes);
    }
}

fn flush_output() {
    // SAFETY: it is the C library's stream.
    unsafe { libc::fflush(stdout) };
    _ = std::io::Write::flush(&mut std::io::stdout());
}
