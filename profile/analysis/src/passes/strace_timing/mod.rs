//! `strace-timing`: where runs spent their time, from the `[STRACE]` spans in a log.
//!
//! A span that a run lacks is absent from every figure; it never counts as zero.

mod callables;
mod micros;
mod overlap;
mod rounds;
#[cfg(test)]
mod tests;
mod traces;
mod tree;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::runs::{Runs, STDIN};
use crate::model::span_log::SpanLog;
use crate::render::text::{Printable, counted};
use crate::{Error, Window, locate};

pub use callables::{Callable, Durations, SpanRow};
pub use overlap::Overlap;
pub use rounds::{Averages, Columns, Round, RoundsTable};
pub use traces::WrittenTrace;

/// What to read, and what to make of it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Log files and capture folders, which are read as one log. `-` is standard input.
    pub logs: &'a [PathBuf],
    /// What the report's text shows.
    pub view: View,
    /// A trace to write, with a process for each invocation.
    pub trace: Option<&'a Path>,
    /// A trace to write, with the real processes and threads.
    pub swimlane: Option<&'a Path>,
    /// Files of host phase records, or their folders, to draw in the swimlane.
    pub host_phase_records: &'a [PathBuf],
    /// The part of the traces to write. It counts from the first span on the host's clock.
    pub window: Window,
}

/// What a report's text shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// The mean, least and greatest length of each span, for each callable.
    #[default]
    Callables,
    /// The median of each span, in the order they run.
    Tree,
    /// Each run of the most frequent callable.
    Rounds,
    /// Whether each run was prepared while the one before it was on the device.
    Overlap {
        /// Whether the preparation must also end within that time.
        hidden: bool,
    },
}

/// The figures of a log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The files that were read.
    pub inputs: Vec<String>,
    /// The most often invoked first.
    pub callables: Vec<Callable>,
    /// Spans of hosts and third parties, which only the swimlane shows.
    pub other_spans: usize,
    /// Each run of the most frequent callable.
    pub rounds_table: RoundsTable,
    /// Present with [`View::Overlap`].
    pub overlap: Option<Overlap>,
    /// The trace by invocation, if one was written.
    pub trace: Option<WrittenTrace>,
    /// The swimlane, if one was written.
    pub swimlane: Option<WrittenTrace>,
    /// What was left out. They quote paths: show them as [`Printable`].
    pub warnings: Vec<String>,
    #[serde(skip)]
    view: View,
}

/// Reads the logs, writes any traces, and computes the report.
pub fn analyse(options: Options<'_>) -> Result<Report, Error> {
    let outputs = [options.trace, options.swimlane];
    if outputs == [None; 2] && !matches!(options.view, View::Overlap { .. }) {
        let runs = Runs::load(options.logs, |_| ())?;
        return Ok(Report::new(&runs, options.view));
    }

    let mut log = SpanLog::load(options.logs)?;
    if options.swimlane.is_some() {
        log.add_bind_phases(options.host_phase_records)?;
    }
    let mut inputs = log.runs.files.clone();
    if options.logs.iter().any(|log| log == Path::new(STDIN)) {
        inputs.push("/dev/stdin".into());
    }
    for output in outputs.into_iter().flatten() {
        locate::check_output(output, &inputs)?;
    }

    let mut report = Report::new(&log.runs, options.view);
    if let View::Overlap { hidden } = options.view {
        report.overlap = Some(Overlap::check(&log, hidden));
    }
    if let Some(path) = options.trace {
        report.trace = Some(traces::by_invocation(&log, path, options.window)?);
    }
    if let Some(path) = options.swimlane {
        report.swimlane = Some(traces::swimlane(&log, path, options.window)?);
    }
    let written = report.trace.iter().chain(&report.swimlane);
    (report.warnings).extend(written.filter_map(|trace| trace.counts.size_warning()));
    Ok(report)
}

impl Report {
    pub(crate) fn new(runs: &Runs, view: View) -> Self {
        let files = runs.files.iter();
        Self {
            inputs: files.map(|file| file.display().to_string()).collect(),
            callables: Callable::all(runs),
            other_spans: runs.host_level_spans,
            rounds_table: RoundsTable::new(runs),
            overlap: None,
            trace: None,
            swimlane: None,
            warnings: runs.warnings.clone(),
            view,
        }
    }

    fn write_view(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(overlap) = &self.overlap {
            return overlap.fmt(f);
        } else if self.view == View::Rounds && !self.rounds_table.rounds.is_empty() {
            return self.rounds_table.fmt(f);
        } else if self.view == View::Rounds || self.callables.is_empty() {
            return self.explain_no_runs(f);
        }
        for (index, callable) in self.callables.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            let table = match self.view {
                View::Tree => tree::table(callable),
                _ => callable.table(),
            };
            write!(f, "{}\n{table}", callable.heading(self.view == View::Tree))?;
        }
        Ok(())
    }

    fn explain_no_runs(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.callables.iter().flat_map(|callable| &callable.spans);
        let spans = self.other_spans + rows.map(|row| row.durations.count).sum::<usize>();
        if spans == 0 {
            writeln!(f, "No [STRACE] markers found.")?;
            return writeln!(
                f,
                "A run writes them to stderr when --log-level is timing or lower."
            );
        }
        write!(
            f,
            "The log has {}, and no chip run.",
            counted(spans, "span")
        )?;
        let hint = if self.swimlane.is_none() {
            " --swimlane draws every span."
        } else {
            ""
        };
        writeln!(f, "{hint}")
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_view(f)?;
        if let Some(WrittenTrace { path, counts, .. }) = &self.trace {
            let spans = counted(counts.slices, "span");
            writeln!(f, "Wrote Chrome trace: {} ({spans})", Printable(path))?;
        }
        if let Some(swimlane) = &self.swimlane {
            writeln!(
                f,
                "Wrote host swimlane: {} ({}, {}, {})",
                Printable(&swimlane.path),
                counted(swimlane.counts.slices, "host span"),
                counted(swimlane.counts.arrows, "arrow"),
                counted(swimlane.unaligned_device_spans, "unaligned device span"),
            )?;
        }
        Ok(())
    }
}
