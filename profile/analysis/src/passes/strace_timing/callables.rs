//! Each span's times, for each callable.

use rustc_hash::FxHashMap;
use serde::Serialize;
use simpler_abi::Nanos;

use crate::Mean;
use crate::model::runs::{Invocation, Runs};
use crate::model::sort::ColdSort;
use crate::model::span_log::callable_label;
use crate::model::stats::median_f64;

/// The invocations that share a `hid`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Callable {
    /// The callable's hash, in hexadecimal as the log has it.
    pub hid: String,
    /// A guess at its part in serving a model: `decode`, `prefill`, or else the start of `hid`.
    pub label: String,
    /// How often it was invoked.
    pub invocations: usize,
    /// How many of those runs never closed their `chip.run` span.
    pub unfinished: usize,
    /// By name, so that a span follows its parent.
    pub spans: Vec<SpanRow>,
    /// From the earlier start of `orch` and `sched` to the later end, in each invocation.
    pub effective: Option<Durations>,
}

/// The spans of one name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SpanRow {
    /// The dotted name.
    pub name: String,
    /// Whether it is timed by the device's clock.
    pub device_clock: bool,
    /// Over the invocations that have it.
    #[serde(flatten)]
    pub durations: Durations,
    /// How far into an invocation it starts on average, on its own clock.
    #[serde(skip)]
    pub(crate) offset_ns: u128,
}

/// A summary of at least one duration.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Durations {
    /// How many.
    pub count: usize,
    /// Their sum.
    pub total_ns: i128,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The mean.
    pub mean_us: f64,
    /// The middle one, or the mean of the middle two.
    pub median_us: f64,
}

impl Durations {
    fn new(times: Vec<Nanos>) -> Option<Self> {
        let mean: Mean = times.iter().copied().collect();
        Some(Self {
            count: times.len(),
            total_ns: mean.total_ns,
            min_ns: times.iter().min()?.0,
            max_ns: times.iter().max()?.0,
            mean_us: mean.micros()?,
            median_us: median_f64(times.iter().map(|time| time.0 as f64).collect())? / 1e3,
        })
    }

    pub(crate) fn mean(&self) -> Mean {
        Mean {
            total_ns: self.total_ns,
            count: self.count as u64,
        }
    }
}

impl Callable {
    pub(super) fn all(runs: &Runs) -> Vec<Self> {
        let effective = runs.effective_times();
        let callables = runs.by_callable().into_iter().enumerate();
        let callables = callables.map(|(place, (hid, invocations))| {
            let each = || invocations.iter();
            Self {
                hid: format!("{hid:x}"),
                label: callable_label(place, hid, invocations.len()),
                invocations: invocations.len(),
                unfinished: (each().filter(|it| it.root.is_none() && runs.is_run(it))).count(),
                spans: rows(runs, &invocations),
                effective: Durations::new(each().filter_map(|it| effective(it)).collect()),
            }
        });
        callables.collect()
    }
}

fn rows(runs: &Runs, invocations: &[&Invocation]) -> Vec<SpanRow> {
    let mut by_name = FxHashMap::<u32, (Vec<Nanos>, u128)>::default();
    for invocation in invocations {
        let on_host = (invocation.spans.iter()).filter(|it| !runs.on_device_clock(it.name));
        let start = on_host.map(|span| span.ts.0).min().unwrap_or_default();
        for span in invocation.counted_spans() {
            let origin = if runs.on_device_clock(span.name) {
                0
            } else {
                start
            };
            let (times, offsets) = by_name.entry(span.name).or_default();
            times.push(span.dur);
            *offsets += u128::from(span.ts.0 - origin);
        }
    }
    let rows = by_name.into_iter().filter_map(|(name, (times, offsets))| {
        Some(SpanRow {
            name: runs.name(name).to_owned(),
            device_clock: runs.on_device_clock(name),
            offset_ns: offsets / times.len() as u128,
            durations: Durations::new(times)?,
        })
    });
    let mut rows: Vec<_> = rows.collect();
    rows.cold_sort_by(|a, b| a.name.split('.').cmp(b.name.split('.')));
    rows
}
