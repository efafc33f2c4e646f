//! Loads logs whole, for the analyses that need threads, attributes and dates.

mod bind_phases;

use std::path::PathBuf;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use simpler_abi::Nanos;
use simpler_capture::log::{ClockAnchor, Record, Span};

use crate::Error;
use crate::model::runs::Runs;
use crate::model::sort::ColdSort;

/// Every span in some logs of one machine.
#[derive(Default)]
pub(crate) struct SpanLog {
    /// The chip spans again, by invocation. Their `index` is for [`span`](Self::span).
    pub(crate) runs: Runs,
    /// By process, then by time.
    pub(crate) anchors: Vec<ClockAnchor>,
    /// In the order they were read.
    spans: Vec<Stored>,
    /// The `bind phase=` messages, which name no run.
    bind_lines: Vec<bind_phases::Line>,
    texts: IndexSet<Box<str>, FxBuildHasher>,
}

/// A [`Span`] whose texts are indices into `texts`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    on_device_clock: bool,
    pid: u32,
    tid: u32,
    inv: u64,
    hid: u64,
    depth: u32,
    name: u32,
    ts: Nanos,
    dur: Nanos,
    attributes: u32,
}

/// The label of a callable with so many invocations, at this place in [`Runs::by_callable`].
pub(crate) fn callable_label(place: usize, hid: u64, invocations: usize) -> String {
    match (place, invocations) {
        (_, 1) => "prefill".to_owned(),
        (0, _) => "decode".to_owned(),
        _ => format!("{:.8}", format!("{hid:x}")),
    }
}

impl SpanLog {
    /// Reads what [`Runs::load`] does.
    pub(crate) fn load(inputs: &[PathBuf]) -> Result<Self, Error> {
        let mut log = Self::default();
        log.runs = Runs::load(inputs, |record| log.take(record))?;
        (log.anchors).cold_sort_by_key(|anchor| (anchor.pid, anchor.mono, anchor.wall));
        log.anchors.dedup();
        Ok(log)
    }

    /// How many spans there are, copies included.
    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn span(&self, index: usize) -> Span<'_> {
        let stored = &self.spans[index];
        Span {
            pid: stored.pid,
            tid: stored.tid,
            inv: stored.inv,
            hid: stored.hid,
            depth: stored.depth,
            name: &self.texts[stored.name as usize],
            ts: stored.ts,
            dur: stored.dur,
            attributes: &self.texts[stored.attributes as usize],
        }
    }

    /// The start and end of a span.
    pub(crate) fn interval(&self, index: usize) -> [Nanos; 2] {
        let Stored { ts, dur, .. } = self.spans[index];
        [ts, Nanos(ts.0.saturating_add(dur.0))]
    }

    /// The spans on the host's clock by start, parents first. One that was read twice comes once.
    pub(crate) fn host_spans(&self) -> Vec<usize> {
        let mut found: Vec<_> = (0..self.len()).collect();
        found.retain(|&index| !self.spans[index].on_device_clock);
        found.sort_by_key(|&index| {
            let span = &self.spans[index];
            (span.ts, u64::MAX - span.dur.0, span.depth, span)
        });
        found.dedup_by_key(|index| self.spans[*index]);
        found
    }

    /// The spans on a device's clock, by process, run counter and start.
    pub(crate) fn device_spans(&self) -> Vec<usize> {
        let mut found: Vec<_> = (0..self.len()).collect();
        found.retain(|&index| self.spans[index].on_device_clock);
        found.sort_by_key(|&index| {
            let span = self.span(index);
            let stored = &self.spans[index];
            (span.pid, span.inv, span.ts, span.tid, span.name, stored)
        });
        found.dedup_by_key(|index| self.spans[*index]);
        found
    }

    /// The wall time of an instant in a process, by its last anchor before then, or its first.
    pub(crate) fn wall_time(&self, pid: u32, mono: Nanos) -> Option<Nanos> {
        let later = (self.anchors).partition_point(|it| (it.pid, it.mono) <= (pid, mono));
        let mut nearest = self.anchors[later.saturating_sub(1)..].iter().take(2);
        let anchor = nearest.find(|anchor| anchor.pid == pid)?;
        let wall = i128::from(anchor.wall.0) + i128::from(mono.0) - i128::from(anchor.mono.0);
        wall.try_into().ok().map(Nanos)
    }

    fn take(&mut self, record: &Record<'_>) {
        match *record {
            Record::Span(ref span) => self.push(span),
            Record::Anchor(anchor) => self.anchors.push(anchor),
            Record::BindPhase {
                phase,
                start,
                dur,
                attributes,
            } => {
                let line = bind_phases::Line {
                    phase: self.intern(phase),
                    start,
                    dur,
                    attributes: self.intern(attributes),
                    spans_before: self.len(),
                };
                self.bind_lines.push(line);
            }
            _ => {}
        }
    }

    fn push(&mut self, span: &Span<'_>) {
        let stored = Stored {
            on_device_clock: span.on_device_clock(),
            pid: span.pid,
            tid: span.tid,
            inv: span.inv,
            hid: span.hid,
            depth: span.depth,
            name: self.intern(span.name),
            ts: span.ts,
            dur: span.dur,
            attributes: self.intern(span.attributes),
        };
        self.spans.push(stored);
    }

    fn intern(&mut self, text: &str) -> u32 {
        let known = self.texts.get_index_of(text);
        known.unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32
    }
}
