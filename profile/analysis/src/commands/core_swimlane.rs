//! Draws what each pipe of each core did during one task, and says how busy the pipes were.

use std::path::{Path, PathBuf};

use simpler_abi::TaskId;
use simpler_capture::pipe_trace::{Flaws, PipeTrace};

use crate::trace::{Destination, pipes};
use crate::{Error, Window};

pub use crate::passes::core_swimlane::{PipeRow, Report};

/// Where the trace goes.
#[derive(Clone, Copy, Debug)]
pub enum TraceFile<'a> {
    /// A file that the user named. Its name chooses the format.
    Named(&'a Path),
    /// A `.json` file that nobody named. A trace that is too large for that gets `.pftrace`.
    Usual(&'a Path),
}

impl TraceFile<'_> {
    fn destination(self, inputs: &[PathBuf]) -> Result<Destination, Error> {
        match self {
            Self::Named(path) => Destination::named(path, inputs),
            Self::Usual(path) => Destination::new(None, path.to_owned(), inputs),
        }
    }
}

/// Writes the trace that msprof exported to `input` as one that Perfetto shows whole.
pub fn convert_msprof(
    input: &Path,
    task: Option<TaskId>,
    output: TraceFile<'_>,
) -> Result<Report, Error> {
    let pipes = PipeTrace::read_msprof(input)?;
    let destination = output.destination(&[input.to_owned()])?;
    write(&pipes, task, "msprof op simulator", destination)
}

/// Writes `pipes`, which are those of `task` with times from `source`.
pub fn draw(
    pipes: &PipeTrace,
    task: TaskId,
    source: &str,
    output: TraceFile<'_>,
) -> Result<Report, Error> {
    write(pipes, Some(task), source, output.destination(&[])?)
}

fn write(
    pipes: &PipeTrace,
    task: Option<TaskId>,
    source: &str,
    destination: Destination,
) -> Result<Report, Error> {
    let mut trace = pipes::draw(pipes);
    trace.metadata("source", source);
    if let Some(task) = task {
        trace.metadata("task_id", task.to_bits().to_string());
    }
    let mut saved = trace.save(destination, Window::default(), pipes::describe)?;
    saved.warnings.extend(warnings(pipes.flaws));
    let first = pipes.slices.iter().map(|slice| slice.start.0).min();
    let last = pipes.slices.iter().map(|slice| slice.end.0).max();
    Ok(Report {
        trace: saved.path,
        counts: saved.counts,
        span_ns: last.unwrap_or(0) - first.unwrap_or(0),
        pipes: PipeRow::all(pipes),
        warnings: saved.warnings,
    })
}

fn warnings(flaws: Flaws) -> Vec<String> {
    let all = [
        (
            flaws.foreign,
            "events left out, as they are not slices or flows of a core",
        ),
        (
            flaws.unpaired,
            "flag operations drawn with no length, as they lack a beginning or an end",
        ),
        (
            flaws.loose,
            "flow events left out, as they join no two slices",
        ),
    ];
    let found = all.into_iter().filter(|(count, _)| *count != 0);
    found
        .map(|(count, what)| format!("{what}: {count}"))
        .collect()
}
