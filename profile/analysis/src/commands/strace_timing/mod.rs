//! Where runs spent their time on the host, from the `[STRACE]` spans in their logs.
//!
//! [`analyse`] reads the logs, and can also draw them as a trace.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use simpler_capture::{CaptureDir, CaptureFile};

use crate::model::runs::{Runs, STDIN};
use crate::model::span_log::SpanLog;
use crate::trace::{Destination, Saved, span_traces};
use crate::{Error, Window};

pub use crate::passes::strace_timing::{
    Averages, Callable, Columns, Durations, Overlap, Report, Round, RoundsTable, SpanRow, View,
    WrittenTrace,
};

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

/// Reads the logs, writes any traces, and computes the report.
pub fn analyse(options: Options<'_>) -> Result<Report, Error> {
    let mut report = read_and_write(options)?;
    for log in options.logs.iter().filter(|log| *log != Path::new(STDIN)) {
        let marks = CaptureDir::open(Some(log), CaptureFile::Log)?.marks();
        report.warnings.extend(marks);
    }
    Ok(report)
}

fn read_and_write(options: Options<'_>) -> Result<Report, Error> {
    let has_trace = options.trace.or(options.swimlane).is_some();
    if !has_trace && !matches!(options.view, View::Overlap { .. }) {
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
    let check = |path: Option<&Path>| path.map(|it| Destination::named(it, &inputs)).transpose();
    let trace = check(options.trace)?;
    let swimlane = check(options.swimlane)?;

    let mut report = Report::new(&log.runs, options.view);
    if let View::Overlap { hidden } = options.view {
        report.overlap = Some(Overlap::check(&log, hidden));
    }
    let mut written = |saved: Saved, unaligned_device_spans| {
        report.warnings.extend(saved.warnings);
        WrittenTrace {
            path: saved.path.display().to_string(),
            counts: saved.counts,
            unaligned_device_spans,
        }
    };
    if let Some(destination) = trace {
        let saved = span_traces::by_invocation(&log, destination, options.window)?;
        report.trace = Some(written(saved, 0));
    }
    if let Some(destination) = swimlane {
        let (saved, unaligned) = span_traces::by_thread(&log, destination, options.window)?;
        report.swimlane = Some(written(saved, unaligned));
    }
    Ok(report)
}
