//! The `[STRACE]` markers of one run.

use std::sync::Arc;

use simpler_abi::Nanos;
use simpler_capture::log::{DEVICE_CLOCK, Level, Span, encode_span, span_names};

use crate::sink::LogFile;
use crate::{Error, sink};

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid().unsigned_abs()
}

/// Collects a run's spans as they close, and writes them in a few batches.
#[derive(Debug, Default)]
pub(crate) struct Markers {
    /// The fields that all spans share, if markers are on.
    identity: Option<Span<'static>>,
    device: bool,
    records: Vec<u8>,
    /// The files that get them, besides stderr.
    logs: Vec<Arc<LogFile>>,
}

impl Markers {
    /// Starts the markers of run `inv`. `device_strace` is the worker's setting.
    pub(crate) fn new(inv: u64, hid: u64, device_strace: bool, logs: &[Arc<LogFile>]) -> Self {
        let is_wanted =
            sink::is_visible(Level::Timing) || logs.iter().any(|it| it.always_has_spans());
        let on = cfg!(feature = "host-strace") && is_wanted;
        let identity = on.then(|| Span {
            pid: std::process::id(),
            tid: thread_id(),
            inv,
            hid,
            depth: 0,
            name: "",
            ts: Nanos(0),
            dur: Nanos(0),
            attributes: "",
        });
        let records = Vec::with_capacity(if on { 2048 } else { 0 });
        Self {
            identity,
            device: on && device_strace,
            records,
            logs: logs.to_vec(),
        }
    }

    /// The one predicate for device phases: it alone decides whether the run gets a phase buffer,
    /// and set-up, stamping, read-back and emission all follow from that buffer.
    pub(crate) fn wants_device_phases(&self) -> bool {
        cfg!(feature = "host-strace") && self.device
    }

    fn identity(&self) -> Option<Span<'static>> {
        self.identity.filter(|_| cfg!(feature = "host-strace"))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.identity().is_some()
    }

    /// The start of a span.
    pub(crate) fn open(&self) -> Nanos {
        self.identity().map_or(Nanos(0), |_| sink::now())
    }

    /// Ends the host span that began at `start`.
    pub(crate) fn close(&mut self, name: &str, start: Nanos, attributes: &str) {
        if self.identity().is_some() {
            let now = sink::now();
            self.push(now, name, (start, Nanos(now.0 - start.0)), attributes);
        }
    }

    /// Ends the span of the whole run, which has the attributes `identity`.
    pub(crate) fn close_run(&mut self, start: Nanos, identity: &str, error: Option<&Error>) {
        match error.and_then(Error::status) {
            Some(status) => self.close(
                span_names::RUN,
                start,
                &format!("{identity} status={}", status.code()),
            ),
            None => self.close(span_names::RUN, start, identity),
        }
    }

    /// Adds spans on the device clock, each with its offset and length.
    pub(crate) fn device_spans(
        &mut self,
        spans: impl Iterator<Item = (impl AsRef<str>, (Nanos, Nanos))>,
    ) {
        let now = self.open();
        spans.for_each(|(name, time)| self.push(now, name.as_ref(), time, DEVICE_CLOCK));
    }

    fn push(&mut self, now: Nanos, name: &str, (ts, dur): (Nanos, Nanos), attributes: &str) {
        if let Some(identity) = self.identity() {
            let depth = name.bytes().filter(|&byte| byte == b'.').count() as u32 - 1;
            let span = Span {
                depth,
                name,
                ts,
                dur,
                attributes,
                ..identity
            };
            encode_span(&mut self.records, sink::prefix(now), &span);
        }
    }

    pub(crate) fn flush(&mut self) {
        if !self.records.is_empty() {
            sink::write_markers(&self.logs, &self.records);
            self.records.clear();
        }
    }
}

impl Drop for Markers {
    fn drop(&mut self) {
        self.flush();
    }
}
