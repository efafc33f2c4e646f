//! The process's log: its level, and the sink that writes whole records to stderr.
//!
//! It needs no set-up. Each write holds only whole records and fits `PIPE_BUF`, so threads and
//! processes that share a pipe or a file never tear each other's lines.

pub mod skew;
pub mod spans;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};
use simpler_abi::Nanos;
use simpler_capture::log::{ClockAnchor, Level, Prefix, encode_clock_anchor};

use crate::lock;

const PIPE_BUF: usize = 4096;

static LEVEL: AtomicU8 = AtomicU8::new(Level::Timing as u8);
/// The process whose clock anchor has been written. A forked child writes its own.
static ANCHORED: AtomicU32 = AtomicU32::new(0);
static TRANSCRIPT: Mutex<Option<Transcript>> = Mutex::new(None);

/// A file, opened for appending, that other processes may be copying their logs to as well.
static COPY: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);

struct Transcript {
    text: Vec<u8>,
    /// Records below this go to the transcript alone.
    echo: Level,
}

/// Sets the process's log level. `[STRACE]` markers are written at the default,
/// [`Timing`](Level::Timing), and below; above it, nothing is measured for them either.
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

/// Whether records of `level` are written.
pub fn is_visible(level: Level) -> bool {
    level as u8 >= LEVEL.load(Relaxed)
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

/// Writes encoded records of one level, after the clock anchor if they are the first.
pub fn write(level: Level, records: &[u8]) {
    let mut transcript = lock(&TRANSCRIPT);
    let pid = std::process::id();
    if is_visible(Level::Timing) && ANCHORED.swap(pid, Relaxed) != pid {
        let (mono, wall) = (now(), read_clock(ClockId::Realtime));
        let mut anchor = Vec::new();
        encode_clock_anchor(&mut anchor, prefix(mono), &ClockAnchor { pid, mono, wall });
        send(&mut transcript, Level::Timing, &anchor);
    }
    send(&mut transcript, level, records);
}

fn send(transcript: &mut Option<Transcript>, level: Level, mut records: &[u8]) {
    if let Some((_, file)) = &mut *lock(&COPY) {
        // As for stderr, below.
        let _ = file.write_all(records);
    }
    if let Some(transcript) = transcript {
        transcript.text.extend_from_slice(records);
        if level < transcript.echo {
            return;
        }
    }
    while !records.is_empty() {
        let window = &records[..records.len().min(PIPE_BUF)];
        let end = window
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(window.len(), |at| at + 1);
        // A closed or full stderr must not fail a run.
        let _ = io::stderr().write_all(&records[..end]);
        records = &records[end..];
    }
}

/// Starts keeping a copy of the log. Until it is taken, records below `echo` skip stderr.
pub fn start_transcript(echo: Level) {
    *lock(&TRANSCRIPT) = Some(Transcript {
        text: Vec::new(),
        echo,
    });
}

/// Stops keeping the copy, and returns it.
pub fn take_transcript() -> Vec<u8> {
    lock(&TRANSCRIPT)
        .take()
        .map(|transcript| transcript.text)
        .unwrap_or_default()
}

/// Appends the log to `file`, whose name is `path`, from now on. It gets a clock anchor of its own.
pub fn copy_to(path: PathBuf, file: File) {
    let _order = lock(&TRANSCRIPT);
    *lock(&COPY) = Some((path, file));
    ANCHORED.store(0, Relaxed);
}

/// Stops that, unless the log now goes to another file than `path`.
pub fn stop_copying(path: &Path) {
    lock(&COPY).take_if(|(current, _)| current == path);
}
