//! The process's log: its level, and the sink that writes whole records to stderr.
//!
//! It needs no set-up. Each write holds only whole records and fits `PIPE_BUF`, so threads and
//! processes that share a pipe or a file never tear each other's lines.

pub mod skew;
pub mod spans;

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use rustix::time::{ClockId, clock_gettime};
use simpler_abi::Nanos;
use simpler_capture::log::{ClockAnchor, Level, Prefix, encode_clock_anchor};

use crate::{Error, Result, lock};

const PIPE_BUF: usize = 4096;

static LEVEL: AtomicU8 = AtomicU8::new(Level::Timing as u8);
static STDERR_ANCHOR: Anchor = Anchor(AtomicU32::new(0));
/// The open log files. Its lock also orders all writes.
static FILES: Mutex<Vec<Weak<LogFile>>> = Mutex::new(Vec::new());
/// How many of them take spans at any level.
static FILES_WITH_SPANS: AtomicUsize = AtomicUsize::new(0);

/// Sets the process's log level. `[STRACE]` markers are written at the default,
/// [`Timing`](Level::Timing), and below; above it, they are measured only for a session.
pub fn set_log_level(level: Level) {
    LEVEL.store(level as u8, Relaxed);
}

/// The process's log level.
pub fn log_level() -> Level {
    level_of(LEVEL.load(Relaxed))
}

/// The level that has this value.
pub fn level_of(value: u8) -> Level {
    use Level::{Debug, Error, Info, Null, Timing, Warn};
    let mut levels = [Debug, Info, Timing, Warn, Error].into_iter();
    levels.find(|&level| level as u8 >= value).unwrap_or(Null)
}

/// Whether records of `level` are written to stderr.
pub fn is_visible(level: Level) -> bool {
    level as u8 >= LEVEL.load(Relaxed)
}

/// Whether spans are written anywhere: to stderr, or to a session's log.
#[inline]
pub fn wants_spans() -> bool {
    is_visible(Level::Timing) || FILES_WITH_SPANS.load(Relaxed) > 0
}

fn read_clock(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    Nanos(time.tv_sec.unsigned_abs() * 1_000_000_000 + time.tv_nsec.unsigned_abs())
}

/// The host's monotonic clock.
#[inline]
pub fn now() -> Nanos {
    skew::HOST.apply(read_clock(ClockId::Monotonic))
}

/// The prefix of a record that this thread writes at `mono`.
pub fn prefix(mono: Nanos) -> Prefix {
    // SAFETY: `pthread_self` has no preconditions.
    let thread = unsafe { libc::pthread_self() } as usize as u64;
    Prefix { mono, thread }
}

/// Writes encoded records of one level to stderr and to every log file.
pub fn write(level: Level, records: &[u8]) {
    let files = lock(&FILES);
    write_to_stderr(level, records);
    (files.iter().filter_map(Weak::upgrade)).for_each(|file| file.write(level, records));
}

/// Writes a run's markers to stderr and to that run's own log files.
pub(crate) fn write_markers(files: &[Arc<LogFile>], records: &[u8]) {
    let _order = lock(&FILES);
    write_to_stderr(Level::Timing, records);
    (files.iter()).for_each(|file| file.write(Level::Timing, records));
}

fn write_to_stderr(level: Level, mut records: &[u8]) {
    if !is_visible(level) {
        return;
    }
    // A closed or full stderr must not fail a run.
    if is_visible(Level::Timing) {
        _ = STDERR_ANCHOR.write_once(&mut io::stderr());
    }
    while !records.is_empty() {
        let window = &records[..records.len().min(PIPE_BUF)];
        let end = window
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(window.len(), |at| at + 1);
        _ = io::stderr().write_all(&records[..end]);
        records = &records[end..];
    }
}

/// The process whose clock anchor a log has. A forked child writes its own.
#[derive(Debug)]
struct Anchor(AtomicU32);

impl Anchor {
    fn write_once(&self, out: &mut dyn Write) -> io::Result<()> {
        let pid = std::process::id();
        if self.0.swap(pid, Relaxed) == pid {
            return Ok(());
        }
        let mono = now();
        let wall = read_clock(ClockId::Realtime);
        let mut record = Vec::new();
        encode_clock_anchor(&mut record, prefix(mono), &ClockAnchor { pid, mono, wall });
        out.write_all(&record)
    }
}

/// When a [`LogFile`] gets spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithSpans {
    /// When stderr does.
    ByLevel,
    /// At any log level.
    Always,
}

/// A file that gets a copy of the log while this lives: all messages and spans, but the markers of
/// only those runs that name it. Other processes may append to the same file.
#[derive(Debug)]
pub struct LogFile {
    /// The error, once a write has failed; `None` once it is closed.
    file: Mutex<Option<io::Result<File>>>,
    spans: WithSpans,
    anchor: Anchor,
}

impl LogFile {
    pub(crate) fn new(file: File, spans: WithSpans) -> Arc<Self> {
        let log = Arc::new(Self {
            file: Mutex::new(Some(Ok(file))),
            spans,
            anchor: Anchor(AtomicU32::new(0)),
        });
        FILES_WITH_SPANS.fetch_add(log.always_has_spans().into(), Relaxed);
        let mut files = lock(&FILES);
        files.retain(|file| file.strong_count() > 0);
        files.push(Arc::downgrade(&log));
        log
    }

    /// Opens or creates the file at `path`.
    pub fn append_to(path: &Path, spans: WithSpans) -> Result<Arc<Self>> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.map_err(|cause| Error::write(path, cause))?;
        Ok(Self::new(file, spans))
    }

    pub(crate) fn always_has_spans(&self) -> bool {
        self.spans == WithSpans::Always
    }

    fn write(&self, level: Level, records: &[u8]) {
        let has_spans = self.always_has_spans() || is_visible(Level::Timing);
        let mut state = lock(&self.file);
        if let Some(Ok(file)) = &mut *state
            && (is_visible(level) || level == Level::Timing && has_spans)
        {
            let anchored = match has_spans {
                true => self.anchor.write_once(file),
                false => Ok(()),
            };
            if let Err(cause) = anchored.and_then(|()| file.write_all(records)) {
                *state = Some(Err(cause));
            }
        }
    }

    /// Whether it is still the file at `path`, which a later run may have replaced.
    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |found: Metadata| (found.dev(), found.ino());
        match &*lock(&self.file) {
            Some(Ok(file)) => {
                file.metadata().map(identity).ok() == path.metadata().map(identity).ok()
            }
            _ => true,
        }
    }

    /// Takes no more records, and returns the error of a write that failed.
    pub fn close(&self) -> io::Result<()> {
        lock(&self.file).take().transpose().map(drop)
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        FILES_WITH_SPANS.fetch_sub(self.always_has_spans().into(), Relaxed);
    }
}
