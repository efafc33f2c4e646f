//! The default report: each span's times, for each callable.

use std::fmt::{self, Display};

use rustc_hash::FxHashMap;
use serde::Serialize;
use simpler_artifacts::log::span_names;

use crate::runs::Invocation;
use crate::text::{Align, Table, figure, micros};
use crate::{Mean, Runs};

/// The spans of every callable in a log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CallableReport {
    /// The most often invoked first.
    pub callables: Vec<Callable>,
    /// Spans of hosts and third parties, which the report leaves out.
    pub other_spans: usize,
}

/// The invocations that share a `hid`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Callable {
    /// The callable's hash, in hexadecimal as the log has it.
    pub hid: String,
    /// How often it was invoked.
    pub invocations: usize,
    /// How many of those runs never closed their `chip.run` span.
    pub unfinished: usize,
    /// By name, so that a span follows its parent.
    pub spans: Vec<SpanRow>,
}

/// One span name's durations, over the invocations that have it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SpanRow {
    /// The dotted name.
    pub name: String,
    /// The mean, and the number of invocations.
    pub mean: Mean,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

impl CallableReport {
    /// Computes the report.
    pub fn new(runs: &Runs) -> Self {
        let callables = runs.by_callable().into_iter();
        Self {
            callables: callables
                .map(|(hid, invocations)| Callable::new(runs, hid, &invocations))
                .collect(),
            other_spans: runs.host_level_spans(),
        }
    }
}

impl Callable {
    fn new(runs: &Runs, hid: u64, invocations: &[&Invocation]) -> Self {
        let mut rows = FxHashMap::default();
        for span in invocations.iter().flat_map(|invocation| &invocation.spans) {
            let row = rows.entry(span.name).or_insert_with(|| SpanRow {
                name: runs.name(span.name).to_owned(),
                mean: Mean::default(),
                min_ns: u64::MAX,
                max_ns: 0,
            });
            row.mean.add(span.dur.0.into());
            (row.min_ns, row.max_ns) = (row.min_ns.min(span.dur.0), row.max_ns.max(span.dur.0));
        }
        let mut spans: Vec<SpanRow> = rows.into_values().collect();
        spans.sort_by(|a, b| a.name.split('.').cmp(b.name.split('.')));
        let unfinished = invocations.iter().filter(|invocation| {
            runs.is_run(invocation) && runs.span(invocation, span_names::RUN).is_none()
        });
        Self {
            hid: format!("{hid:x}"),
            invocations: invocations.len(),
            unfinished: unfinished.count(),
            spans,
        }
    }
}

impl Display for CallableReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, others)) = self.callables.split_first() else {
            return super::explain_no_runs(f, self.other_spans);
        };
        write!(f, "{first}")?;
        others
            .iter()
            .try_for_each(|callable| write!(f, "\n{callable}"))
    }
}

impl Display for Callable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "callable hid={} — {} invocation(s)",
            self.hid, self.invocations
        )?;
        if self.unfinished != 0 {
            write!(f, ", {} unfinished", self.unfinished)?;
        }
        let figures = ["n", "Mean (us)", "Min (us)", "Max (us)"].map(|name| (name, Align::Right));
        let mut table = Table::new([("Span", Align::Left)].into_iter().chain(figures));
        for row in &self.spans {
            let indent = "  ".repeat(row.name.matches('.').count().saturating_sub(1));
            table.row(&[
                &format_args!("{indent}{}", row.name),
                &row.mean.count,
                &figure(row.mean.micros(), 1),
                &figure(Some(micros(row.min_ns)), 1),
                &figure(Some(micros(row.max_ns)), 1),
            ]);
        }
        write!(f, "\n{table}")
    }
}
