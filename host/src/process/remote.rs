//! The parent's side of one process that runs C or C++.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, mem, process};

use serde::Serialize;
use serde::de::DeserializeOwned;
use simpler_abi::Fault;

use super::crash::Record;
use super::link::{self, Inbox, Reply, Request, above_streams};
use super::serialized::{Outline, Piece};
use super::{COMMAND, Ends, Event, Pages, Process, Role, SETTING, describe_exit};
use crate::environment::{SCHEDULER_TIMEOUT, Variable};
use crate::findings::{CodeSite, Finding, SourceLine};
use crate::{Callable, Code, CodeFile, Error, Result, Usage, WorkerConfig, waiting};

/// The least time for which a process may show no sign of life. Loading a library shows none.
const PATIENCE: Duration = Duration::from_secs(10);
const STREAMS: [RawFd; 2] = [libc::STDOUT_FILENO, libc::STDERR_FILENO];

/// The log's level, and the device and inode of each of [`STREAMS`] that is open.
type Output = (log::LevelFilter, [Option<(u64, u64)>; 2]);

/// Code that the process has.
#[derive(Debug)]
struct Loaded {
    /// A file is unloaded once it has been dropped here. Until then this keeps its id from others.
    file: Option<Weak<CodeFile>>,
    /// The address of its library there.
    base: usize,
}

/// The process has died, or has been killed. [`Remote::blame`] says why.
#[derive(Debug)]
pub struct Lost;

/// A message with the bytes that follow it, if one has come in time.
type Received<T> = Result<Option<(T, Vec<u8>)>, Lost>;

/// One process, with the `State` that its user keeps of it. Dropping it ends the process.
#[derive(Debug)]
pub struct Remote<State> {
    /// It starts as the default, with each new process.
    pub state: State,
    process: Arc<Process>,
    /// A forked process must leave its parent's children alone.
    owner: u32,
    socket: Arc<UnixStream>,
    inbox: Inbox,
    record: Arc<Pages>,
    loaded: HashMap<u64, Loaded>,
    selected: Weak<Callable>,
    output: Option<Output>,
    findings: Vec<Finding>,
    /// When it was last sent anything.
    asked: Instant,
    patience: Duration,
    beats: u64,
    /// The sum of the waits since its last sign of life, so time spent suspended does not count.
    silence: Duration,
    is_lost: bool,
}

impl<State: Default> Remote<State> {
    /// Starts a process, and waits until it is ready.
    pub(super) fn start(role: fn(Ends) -> Role, config: &WorkerConfig) -> io::Result<Self> {
        let patience = config.scheduler_timeout.max(PATIENCE);
        let record = Arc::new(Pages::new(size_of::<Record>(), Usage::Sparse, true)?);
        let (ours, theirs) = UnixStream::pair()?;
        let socket = Arc::new(UnixStream::from(above_streams(ours)?));
        socket.set_write_timeout(Some(patience))?;
        let theirs = above_streams(theirs)?;
        let ends = Ends {
            socket: theirs.as_raw_fd(),
            record: record.span(),
        };
        let process = Arc::<Process>::default();
        let for_keeper = Arc::clone(&socket);
        let in_use = (theirs, Arc::clone(&record));
        let words = COMMAND.get().map_or(&[][..], Vec::as_slice);
        process.start(words, role(ends), move |event| {
            let _ = &in_use;
            if matches!(event, Event::Ended) {
                // Another process may hold a copy of the other end, so no read would ever fail.
                _ = for_keeper.shutdown(Shutdown::Both);
            }
        })?;
        let mut this = Self {
            state: State::default(),
            process,
            owner: process::id(),
            socket,
            inbox: Inbox::default(),
            record,
            loaded: HashMap::new(),
            selected: Weak::new(),
            output: None,
            findings: Vec::new(),
            asked: Instant::now(),
            // It may be an interpreter that loads from a slow disk.
            patience: patience.max(config.stream_timeout),
            beats: 0,
            silence: Duration::ZERO,
            is_lost: false,
        };
        if this.await_done().is_err() {
            return Err(io::Error::other(format!("it {}", this.ending())));
        }
        this.patience = patience;
        Ok(this)
    }
}

impl<State> Remote<State> {
    fn record(&self) -> &Record {
        // SAFETY: the pages are aligned and large enough, and any bits are a record.
        unsafe { &*self.record.as_ptr().cast() }
    }

    /// Whether it can take more work.
    pub(super) fn is_alive(&self) -> bool {
        !self.is_lost && self.process.exit().is_none()
    }

    /// Kills it, and returns whether it has gone. If not, it may yet write to shared memory.
    pub fn kill(&mut self) -> bool {
        self.is_lost = true;
        self.process.kill();
        let has_gone = self.process.wait(self.patience).is_some();
        // Its last messages to the log, and its findings.
        let mut next = || (self.inbox).receive(&self.socket, self.asked, Some(self.asked));
        let last: Vec<(Reply<serde::de::IgnoredAny>, _)> = match has_gone {
            true => std::iter::from_fn(|| next().ok()?).collect(),
            false => Vec::new(),
        };
        last.into_iter().for_each(|(it, _)| _ = self.absorb(it));
        has_gone
    }

    fn request<Work: Serialize>(&mut self, request: &Request<Work>, bytes: &[u8], files: &[RawFd]) {
        self.silence = Duration::ZERO;
        if link::send(&self.socket, request, bytes, files).is_err() {
            self.kill();
        }
        self.asked = Instant::now();
    }

    /// Sends work. If the process has died, [`receive`](Self::receive) says so.
    pub fn send(&mut self, work: &impl Serialize, bytes: &[u8]) {
        self.findings.clear();
        self.request(&Request::Work(work), bytes, &[]);
    }

    /// Deals with a message that is no answer, and gives back any other.
    fn absorb<Work>(&mut self, reply: Reply<Work>) -> Option<Reply<Work>> {
        match reply {
            Reply::Finding(finding) => self.findings.push(*finding),
            Reply::Log {
                level,
                target,
                file,
                line,
                text,
            } => {
                let level = log::Level::iter().find(|it| *it as usize == level);
                log::logger().log(
                    &log::Record::builder()
                        .level(level.unwrap_or(log::Level::Debug))
                        .target(&target)
                        .file(file.as_deref())
                        .line(line)
                        .args(format_args!("{text}"))
                        .build(),
                );
            }
            answer => return Some(answer),
        }
        None
    }

    fn answer<Work: DeserializeOwned>(&mut self, timeout: Duration) -> Received<Reply<Work>> {
        let deadline = Instant::now() + timeout;
        while !self.is_lost {
            match self.inbox.receive(&self.socket, self.asked, Some(deadline)) {
                Ok(Some((reply, bytes))) => match self.absorb(reply) {
                    Some(answer) => return Ok(Some((answer, bytes))),
                    None if Instant::now() < deadline => {}
                    None => return Ok(None),
                },
                Ok(None) => return Ok(None),
                Err(_) => _ = self.kill(),
            }
        }
        Err(Lost)
    }

    /// Waits at most `timeout` for an answer to work.
    pub fn receive<Work: DeserializeOwned>(&mut self, timeout: Duration) -> Received<Work> {
        match self.answer(timeout)? {
            None => Ok(None),
            Some((Reply::Work(work), bytes)) => Ok(Some((work, bytes))),
            Some(_) => {
                self.kill();
                Err(Lost)
            }
        }
    }

    /// Counts a wait in vain, and kills the process if it has not [beaten](super::Server::beat) for too long.
    pub fn count_wait(&mut self, waited: Duration) -> Result<(), Lost> {
        let beats = self.record().beats.load(Relaxed);
        self.silence = match mem::replace(&mut self.beats, beats) == beats {
            true => self.silence + waited,
            false => Duration::ZERO,
        };
        if self.silence < self.patience {
            return Ok(());
        }
        self.kill();
        Err(Lost)
    }

    fn await_done(&mut self) -> Result<Result<usize, String>, Lost> {
        loop {
            match self.answer::<()>(waiting::INTERVAL)? {
                Some((Reply::Done(result), _)) => return Ok(result),
                _ => self.count_wait(waiting::INTERVAL)?,
            }
        }
    }

    /// Readies it for work: it takes on this process's output as that is now, since a test harness
    /// may have redirected it, and unloads the files that have been dropped.
    pub(super) fn refresh(&mut self) -> Result<(), Lost> {
        let identify = |stream| {
            let mut found = mem::MaybeUninit::<libc::stat>::uninit();
            // SAFETY: the call fills in `found`, unless it fails.
            let found = unsafe {
                (libc::fstat(stream, found.as_mut_ptr()) == 0).then(|| found.assume_init())
            };
            found.map(|it| (it.st_dev, it.st_ino))
        };
        let (level, files) = (log::max_level(), STREAMS.map(identify));
        if self.output.replace((level, files)) != Some((level, files)) {
            let open = STREAMS.into_iter().zip(files).filter(|it| it.1.is_some());
            let open = Vec::from_iter(open.map(|it| it.0));
            self.request::<()>(&Request::Output(level as usize, open.clone()), &[], &open);
        }
        let is_dropped =
            |_: &u64, it: &mut Loaded| it.file.as_ref().is_some_and(|it| it.strong_count() == 0);
        let dropped = Vec::from_iter(self.loaded.extract_if(is_dropped).map(|it| it.0));
        if !dropped.is_empty() {
            self.selected = Weak::new();
            self.request::<()>(&Request::Unload(dropped), &[], &[]);
            _ = self.await_done()?;
        }
        self.is_alive().then_some(()).ok_or(Lost)
    }

    /// Has it load `code`, unless it has that already. A library's constructors run now.
    pub fn load(&mut self, code: &Code) -> Result<()> {
        if self.loaded.contains_key(&code.id()) {
            return Ok(());
        }
        let (piece, contents) = Piece::of(code)?;
        self.request::<()>(&Request::Load(code.id(), piece), contents, &[]);
        let file = match code {
            Code::File(file) => Some(file),
            _ => None,
        };
        let base = match (self.await_done(), file) {
            (Ok(Ok(base)), _) => base,
            (Ok(Err(problem)), Some(_)) => return Err(Error::invalid(problem)),
            (Ok(Err(problem)), None) => {
                let advice = format_args!("{problem}; {SETTING} runs it in this one");
                return Err(Error::unavailable(advice));
            }
            (Err(Lost), Some(file)) => return Err(file.refuse(&self.blame_load(code))),
            (Err(Lost), None) => return Err(self.error()),
        };
        let file = file.map(Arc::downgrade);
        self.loaded.insert(code.id(), Loaded { file, base });
        Ok(())
    }

    /// Makes `callable` that of the work which follows, and returns whether another was. It loads the
    /// kernels, and the orchestration too if `orchestrates`, which must not vary.
    pub fn select(&mut self, callable: &Arc<Callable>, orchestrates: bool) -> Result<bool> {
        if self.selected.as_ptr() == Arc::as_ptr(callable) {
            return Ok(false);
        }
        let outline = Outline::of(callable, |code| {
            let is_used = orchestrates || !std::ptr::eq(code, &callable.orchestration);
            let load = || self.load(code).map(|()| code.id());
            is_used.then(load).transpose()
        })?;
        self.request::<()>(&Request::Select(outline), &[], &[]);
        self.selected = Arc::downgrade(callable);
        Ok(true)
    }

    /// Takes the findings that it had sent of its last work. Each is counted once.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        mem::take(&mut self.findings)
    }

    /// How the process ended, as the end of a sentence about it.
    fn ending(&self) -> String {
        match self.process.exit() {
            _ if self.silence >= self.patience => format!(
                "did not answer for {:?} and was killed; if it is only slow, raise {}",
                self.patience,
                SCHEDULER_TIMEOUT.name()
            ),
            Some(exit) => describe_exit(exit),
            None => "has not exited on signal 9 (SIGKILL)".to_owned(),
        }
    }

    /// What the code did to lose its process.
    fn cause(&self) -> String {
        let status = self.process.exit().and_then(|it| it.as_ref().ok()?.code());
        (self.record().describe(status)).unwrap_or_else(|| format!("its process {}", self.ending()))
    }

    fn error(&self) -> Error {
        let cause = self.cause();
        Error::device(format_args!(
            "the simulator failed outside any kernel or orchestration function: {cause}"
        ))
    }

    /// The user's line among the calls of the crash. `func_id` places a library in `callable`.
    fn line(
        &self,
        callable: &Callable,
        func_id: impl Fn(usize) -> Option<Option<u16>>,
    ) -> Option<SourceLine> {
        let calls = self.record().calls().filter_map(|[base, offset]| {
            let offset = offset as u64;
            func_id(base).map(|func_id| CodeSite { func_id, offset })
        });
        callable.source_line(&Vec::from_iter(calls))
    }

    fn blame_load(&self, code: &Code) -> String {
        let callable = Callable {
            name: String::new(),
            orchestration: code.clone(),
            kernels: Vec::new(),
        };
        let is_new = |base| self.loaded.values().all(|it| it.base != base);
        let line = self.line(&callable, |base| is_new(base).then_some(None));
        let at = line.map_or(String::new(), |line| format!(" at {line}"));
        format!("failed{at} while it was being loaded: {}", self.cause())
    }

    /// The fault of the kernel or orchestration function of `callable` that has lost the process.
    /// It is an error if none was running.
    pub fn blame(&self, callable: &Callable) -> Result<Fault> {
        let (fault, is_sure) = self.record().culprit().ok_or_else(|| self.error())?;
        let doubt = match is_sure {
            true => "",
            false => " (other kernels were running too, and any may be the cause)",
        };
        let fault = fault.saying(format_args!("{}{doubt}", self.cause()));
        let func_id = |base| {
            let kernels = callable.kernels.iter().map(|it| (Some(it.id), &it.code));
            let mut all = kernels.chain([(None, &callable.orchestration)]);
            let is_there = |code: &Code| {
                self.loaded
                    .get(&code.id())
                    .is_some_and(|it| it.base == base)
            };
            all.find(|it| is_there(it.1)).map(|it| it.0)
        };
        let line = self.line(callable, func_id);
        Ok(line.map_or(fault, |it| fault.at_line(&it.file, it.line)))
    }
}

impl<State> Drop for Remote<State> {
    /// An idle process exits by itself, so that its libraries' destructors run.
    fn drop(&mut self) {
        if self.owner == process::id() && self.is_alive() {
            _ = self.socket.shutdown(Shutdown::Write);
            if self.process.wait(PATIENCE).is_none() {
                self.kill();
            }
        }
    }
}
