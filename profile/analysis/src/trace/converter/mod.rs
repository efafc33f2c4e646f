//! `swimlane-converter`: a capture as a Perfetto trace, and its times by function.

mod arrows;
mod axis;
mod labels;
mod lanes;
mod merge;
mod metadata;
mod render;
mod sim_clock;
mod statistics;
#[cfg(test)]
mod tests;
mod unified;

use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_abi::TaskId;
use simpler_capture::nodes::DispatchIdentity;
use simpler_capture::pipe_trace::Replay;
use simpler_capture::swimlane::{Level, LostRecords, Producer};
use simpler_capture::{Provenance, file_names};

use crate::model::task_graph::TaskGraph;
use crate::trace::Shift;
use crate::{Error, Profile, Sources, TraceCounts, Window, locate};

use axis::Axis;

pub use axis::Alignment;
pub use merge::{CaptureRow, Dispatches, Merged, NodeRow, merge, merge_folder, several_chips};
pub use sim_clock::SimCaveat;
pub use statistics::{FunctionRow, Statistics, Timings};

/// What a conversion found. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The files that were read; the swimlane is the first.
    pub inputs: Vec<PathBuf>,
    /// The trace that was written.
    pub trace: PathBuf,
    /// How much it holds.
    pub counts: TraceCounts,
    /// What produced the capture, as far as it says.
    pub provenance: Provenance,
    /// The swimlane level, from 1 to 4.
    pub level: u8,
    /// Who scheduled the run; `None` if the capture does not say, as it need not at level 1.
    pub producer: Option<Producer>,
    /// How the host's records lie against the device's; `None` if there are none.
    pub alignment: Option<Alignment>,
    /// Why a simulated timeline is not a chip's, if it needs saying.
    pub sim_caveat: Option<SimCaveat>,
    /// Records that were lost; `None` if the capture does not say.
    pub lost_records: Option<LostRecords>,
    /// The times by function.
    pub statistics: Statistics,
    /// What the trace and the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::render::text::Printable).
    pub warnings: Vec<String>,
}

/// What to draw, and where.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The trace to write. The default is `merged_swimlane.json` beside the swimlane, or
    /// `l3_swimlane.json` in the folder of several chips.
    pub output: Option<&'a Path>,
    /// Adds counters of idle cores and ready tasks. They need level 2 and the graph.
    pub overhead: bool,
    /// The part of the trace to write. The figures are the whole capture's.
    pub window: Window,
    /// Logs whose host spans to draw too. They also place a capture that has no clock anchors.
    pub host_logs: &'a [PathBuf],
}

/// Loads the capture in `folder` and writes its trace there, as `merged_swimlane.json`.
pub fn convert_folder(folder: &Path, overhead: bool) -> Result<Report, Error> {
    let sources = Sources {
        input: Some(folder),
        ..Sources::default()
    };
    convert(
        &Profile::load(sources)?,
        Options {
            overhead,
            ..Options::default()
        },
    )
}

/// Writes the capture's trace.
pub fn convert(capture: &Profile, options: Options<'_>) -> Result<Report, Error> {
    if options.overhead {
        check_overhead(capture)?;
    }
    let graph = capture.graph();
    let mut inputs = capture.files.clone();
    let mut warnings = capture_warnings(capture, &graph);
    let load_host = || unified::Host::load(options.host_logs, None);
    let host = (!options.host_logs.is_empty())
        .then(load_host)
        .transpose()?;
    if let Some(host) = &host {
        inputs.extend_from_slice(&host.log.runs.files);
        warnings.extend_from_slice(&host.log.runs.warnings);
    }
    let usual = capture.folder().join(file_names::TRACE);
    let output = locate::output(options.output, usual, &inputs, &mut warnings)?;

    let replay = load_replay(capture, &output, &mut warnings);
    let drawing = (capture, &graph, replay.as_ref());
    let (counts, alignment) = match host {
        Some(host) => write_with_host(drawing, host, &output, options)?,
        None => write_alone(drawing, &output, options)?,
    };
    warnings.extend(trace_warnings(&counts));

    let swimlane = &capture.swimlane;
    let statistics = Statistics::new(swimlane, &graph);
    let stated =
        swimlane.level >= Level::ScheduleTiming || swimlane.producer != Producer::default();
    Ok(Report {
        inputs,
        trace: output,
        warnings,
        counts,
        provenance: swimlane.provenance.clone(),
        level: swimlane.level as u8,
        producer: stated.then_some(swimlane.producer),
        alignment,
        sim_caveat: SimCaveat::of(swimlane),
        lost_records: swimlane.lost_with_host(),
        statistics,
    })
}

/// A capture, its graph, and the pipes of one of its tasks.
type Drawing<'a> = (&'a Profile, &'a TaskGraph<'a>, Option<&'a Replay>);

fn write_alone(
    (capture, graph, replay): Drawing<'_>,
    output: &Path,
    options: Options<'_>,
) -> Result<(TraceCounts, Option<Alignment>), Error> {
    let axis = Axis::new(&capture.swimlane);
    let mut timeline = titled(capture, graph, &axis, replay);
    if options.overhead {
        timeline.draw_overhead();
    }
    let describe = |item: &_, label: &mut _| labels::describe(item, &timeline.scene, label);
    let counts = timeline.trace.save(output, options.window, describe)?;
    Ok((counts, axis.alignment.clone()))
}

fn write_with_host(
    drawing: Drawing<'_>,
    host: unified::Host,
    output: &Path,
    options: Options<'_>,
) -> Result<(TraceCounts, Option<Alignment>), Error> {
    let capture = drawing.0;
    let identity = DispatchIdentity::read(capture.folder())?;
    let refuse = |reason| {
        let (path, log) = (capture.path.display(), options.host_logs[0].display());
        Error::Unjoinable(format!(
            "cannot place {path} among the spans of {log}: {reason}"
        ))
    };
    let (join, run) = host
        .place(&capture.swimlane, identity.as_ref(), true)
        .map_err(refuse)?;
    if run == Err(unified::NoRun::None) {
        return Err(refuse(unified::NoRun::None.to_string()));
    }
    let part = unified::Part {
        drawing,
        identity: identity.as_ref(),
        place: None,
        shift: Shift {
            sort_index: 10,
            ..Shift::default()
        },
        host: 0,
        join,
        run: run.ok(),
    };
    let alignment = Some(join.alignment());
    let counts = unified::write((&[host], &[part]), output, options, |trace, origin| {
        metadata::add(trace, &capture.swimlane, alignment.as_ref(), origin);
    })?;
    Ok((counts, alignment))
}

/// The timeline of a capture alone, with its metadata.
fn titled<'a>(
    capture: &'a Profile,
    graph: &'a TaskGraph<'a>,
    axis: &'a Axis<'a>,
    replay: Option<&'a Replay>,
) -> lanes::Timeline<'a> {
    let mut timeline = lanes::Timeline::draw(capture, graph, axis, replay);
    let alignment = axis.alignment.as_ref();
    metadata::add(
        &mut timeline.trace,
        &capture.swimlane,
        alignment,
        axis.origin(),
    );
    timeline
}

fn check_overhead(capture: &Profile) -> Result<(), Error> {
    if capture.swimlane.level < Level::ScheduleTiming {
        return Err(Error::NoOverhead(
            "dispatch times; run with --enable-chip-swimlane 2 or above",
        ));
    } else if capture.deps.is_none() {
        return Err(Error::NoOverhead(
            "the task graph; run with --enable-dep-gen",
        ));
    }
    Ok(())
}

/// The pipes that `core-swimlane` left in the capture's folder, if any.
fn load_replay(capture: &Profile, output: &Path, warnings: &mut Vec<String>) -> Option<Replay> {
    let path = locate::pipes(capture.folder()).filter(|path| path != output)?;
    let problem = match Replay::read(&path) {
        Ok(replay)
            if capture
                .swimlane
                .tasks
                .iter()
                .any(|row| row.task == replay.task) =>
        {
            return Some(replay);
        }
        Ok(replay) => format!(
            "{} is of {}, which this run lacks",
            path.display(),
            replay.task
        ),
        Err(error) => error.to_string(),
    };
    warnings.push(format!("{problem}; so there are no pipe lanes"));
    None
}

/// Writes the capture's trace with a set of tasks picked out. In the Worker View every other task
/// is called `·(<id>)`, so that Perfetto gives them all one colour.
pub(crate) fn highlight(
    capture: &Profile,
    graph: &TaskGraph<'_>,
    (output, window): (&Path, Window),
    is_picked: impl Fn(TaskId) -> bool + Sync,
) -> Result<TraceCounts, Error> {
    let axis = Axis::new(&capture.swimlane);
    let timeline = titled(capture, graph, &axis, None);
    let scene = &timeline.scene;
    timeline.trace.save(output, window, |item, label| {
        labels::describe(item, scene, label);
        if let Some(task) = scene.worker_task(item).filter(|&task| !is_picked(task)) {
            label.title("event", format_args!("·({task})"));
        }
    })
}

fn capture_warnings(capture: &Profile, graph: &TaskGraph<'_>) -> Vec<String> {
    let mut warnings = capture.warnings.clone();
    warnings.extend(graph.mismatch());
    let cycle = graph.order().cycle.as_ref();
    warnings.extend(cycle.map(|it| graph.cycle_error(it).to_string()));
    warnings
}

fn trace_warnings(counts: &TraceCounts) -> Vec<String> {
    let mut warnings = Vec::new();
    if counts.backward_arrows != 0 {
        warnings.push(format!(
            "arrows left out, as they would point back in time: {}",
            counts.backward_arrows
        ));
    }
    warnings.extend(counts.size_warning());
    warnings
}
