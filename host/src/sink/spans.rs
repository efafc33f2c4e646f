//! Batches of `[STRACE]` spans, and the spans that a caller adds.

use std::fmt::{self, Display, Write};
use std::ops::Range;
use std::sync::Arc;

use simpler_abi::Nanos;
use simpler_capture::log::{self, Level, encode_span};

use crate::sink::{self, LogFile};

/// A batch is written once it has this many bytes.
const BATCH_BYTES: usize = 64 << 10;

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid().unsigned_abs()
}

/// The run that a span belongs to. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunTag {
    /// The run's number in its process.
    pub inv: u64,
    /// A hash of its callable.
    pub hid: u64,
}

impl RunTag {
    /// That of a span which is of no one callable.
    pub fn of(inv: u64) -> Self {
        Self { inv, hid: 0 }
    }
}

/// The spans of one thread, which are written in batches.
#[derive(Debug)]
pub struct Spans {
    pid: u32,
    tid: u32,
    attributes: String,
    records: Vec<u8>,
    /// The files that get them besides stderr, unless all do.
    logs: Option<Vec<Arc<LogFile>>>,
}

impl Spans {
    /// An empty batch on the calling thread's lane.
    pub fn on_this_thread() -> Self {
        Self {
            pid: std::process::id(),
            tid: thread_id(),
            attributes: String::new(),
            records: Vec::new(),
            logs: None,
        }
    }

    /// The same, for the markers of one run, which go to that run's `logs` alone.
    pub(crate) fn of_run(logs: &[Arc<LogFile>]) -> Self {
        let mut spans = Self::on_this_thread();
        spans.records.reserve(2048);
        spans.logs = Some(logs.to_vec());
        spans
    }

    /// The time, if markers are on.
    #[inline]
    pub fn open() -> Option<Nanos> {
        Span::is_enabled().then(sink::now)
    }

    /// Ends the span that began at `start`, if one did.
    #[inline]
    pub fn close(
        &mut self,
        name: &str,
        start: Option<Nanos>,
        run: RunTag,
        attributes: impl Display,
    ) {
        if let Some(start) = start.filter(|_| cfg!(feature = "host-strace")) {
            self.push(name, start..sink::now(), run, &attributes);
        }
    }

    /// Adds a span that has ended already.
    pub fn push(&mut self, name: &str, time: Range<Nanos>, run: RunTag, attributes: &dyn Display) {
        let mut text = std::mem::take(&mut self.attributes);
        text.clear();
        _ = write!(text, "{attributes}");
        let end = time.end;
        self.add(end, &self.span(name, time, run, &text));
        self.attributes = text;
    }

    /// Adds a span on a device's clock, if markers are on.
    pub fn push_on_device(
        &mut self,
        name: &str,
        time: Range<Nanos>,
        run: RunTag,
        attributes: impl Display,
    ) {
        if let Some(now) = Self::open() {
            let text = format!("{attributes} {}", log::DEVICE_CLOCK);
            self.add(now, &self.span(name, time, run, &text));
        }
    }

    /// A span of this thread's, at depth 0.
    pub(crate) fn span<'a>(
        &self,
        name: &'a str,
        time: Range<Nanos>,
        run: RunTag,
        attributes: &'a str,
    ) -> log::Span<'a> {
        log::Span {
            pid: self.pid,
            tid: self.tid,
            inv: run.inv,
            hid: run.hid,
            depth: 0,
            name,
            ts: time.start,
            dur: Nanos(time.end.0.saturating_sub(time.start.0)),
            attributes,
        }
    }

    /// Adds the record of `span`, dated `now`.
    pub(crate) fn add(&mut self, now: Nanos, span: &log::Span<'_>) {
        encode_span(&mut self.records, sink::prefix(now), span);
        if self.records.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    /// Writes the batch.
    pub fn flush(&mut self) {
        match &self.logs {
            _ if self.records.is_empty() => {}
            Some(logs) => sink::write_markers(logs, &self.records),
            None => sink::write(Level::Timing, &self.records),
        }
        self.records.clear();
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Text as one word of a span's attributes: white space and `=` become `_`.
#[derive(Debug)]
pub struct Word<T>(pub T);

impl<T: Display> Display for Word<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_separator = |c: char| c.is_whitespace() || c == '=';
        f.write_str(&self.0.to_string().replace(is_separator, "_"))
    }
}

/// A stretch of the caller's own work, for the host swimlane. It ends when it is dropped, and is
/// logged as `ext.<producer>.<name>` on the lane of the thread that opened it.
///
/// It does nothing without the `host-strace` feature, or above the `timing` log level unless a
/// session is recording.
#[derive(Debug)]
#[must_use = "a span ends when it is dropped"]
pub struct Span(Option<Open>);

#[derive(Debug)]
struct Open {
    lane: Spans,
    name: String,
    attributes: String,
    start: Nanos,
    end: Option<Nanos>,
}

impl Span {
    /// Begins a span now. `producer` names your program or library, and any dot in it becomes `_`.
    /// 64 bytes of the whole name are kept.
    pub fn new(producer: &str, name: &str) -> Self {
        let or_unnamed = |text| if str::is_empty(text) { "unnamed" } else { text };
        Self(Self::is_enabled().then(|| Open {
            lane: Spans::on_this_thread(),
            name: format!(
                "ext.{}.{}",
                or_unnamed(producer).replace('.', "_"),
                or_unnamed(name)
            ),
            attributes: String::new(),
            start: sink::now(),
            end: None,
        }))
    }

    /// Whether spans are being recorded.
    #[inline]
    pub fn is_enabled() -> bool {
        cfg!(feature = "host-strace") && sink::wants_spans()
    }

    /// The clock of all host spans: `CLOCK_MONOTONIC`, in nanoseconds.
    pub fn now() -> u64 {
        sink::now().0
    }

    /// Adds an attribute. White space and `=` become `_`, and 192 bytes of them all are kept.
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        self.set(key, value);
        self
    }

    /// [`with`](Self::with), for what is known only once the span has begun.
    pub fn set(&mut self, key: &str, value: impl Display) {
        if let Some(Open { attributes, .. }) = &mut self.0 {
            let space = if attributes.is_empty() { "" } else { " " };
            // Readers take a span with `clk=dev` anywhere in its attributes off the host's clock.
            let mark = if key.ends_with("clk") { "_" } else { "" };
            _ = write!(attributes, "{space}{}{mark}={}", Word(key), Word(value));
        }
    }

    /// Ends the span, and gives it times that were read from [`now`](Self::now) beforehand.
    pub fn record(mut self, start: u64, end: u64) {
        if let Some(open) = &mut self.0 {
            open.start = Nanos(start);
            open.end = Some(Nanos(end));
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(open) = self.0.as_mut().filter(|_| cfg!(feature = "host-strace")) {
            let time = open.start..open.end.unwrap_or_else(sink::now);
            (open.lane).push(&open.name, time, RunTag::default(), &open.attributes);
        }
    }
}
