//! `swimlane-converter`: a capture as a Perfetto trace, and its times by function.

mod arrows;
mod axis;
mod labels;
mod lanes;
mod render;
mod sim_clock;
mod statistics;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_abi::TaskId;
use simpler_artifacts::swimlane::{Level, LostRecords, Producer};
use simpler_artifacts::{Provenance, file_names};

use crate::task_graph::TaskGraph;
use crate::{Capture, Error, Sources, TraceCounts, Window};

use axis::Axis;

pub use axis::Alignment;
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
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// What to draw, and where.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The trace to write. The default is `merged_swimlane.json` beside the swimlane.
    pub output: Option<&'a Path>,
    /// Adds counters of idle cores and ready tasks. They need level 2 and the graph.
    pub overhead: bool,
    /// The part of the trace to write. The figures are the whole capture's.
    pub window: Window,
}

/// Loads the capture in `folder` and writes its trace there, as `merged_swimlane.json`.
pub fn convert_folder(folder: &Path, overhead: bool) -> Result<Report, Error> {
    let sources = Sources {
        input: Some(folder),
        ..Sources::default()
    };
    convert(
        &Capture::load(sources)?,
        Options {
            overhead,
            ..Options::default()
        },
    )
}

/// Writes the capture's trace.
pub fn convert(
    capture: &Capture,
    Options {
        output,
        overhead,
        window,
    }: Options<'_>,
) -> Result<Report, Error> {
    if overhead && capture.swimlane.level < Level::ScheduleTiming {
        return Err(Error::NoOverhead(
            "dispatch times; run with --enable-chip-swimlane 2 or above",
        ));
    } else if overhead && capture.deps.is_none() {
        return Err(Error::NoOverhead(
            "the task graph; run with --enable-dep-gen",
        ));
    }
    let usual = || capture.folder().join(file_names::TRACE);
    let output = output.map_or_else(usual, Path::to_owned);
    capture.check_output(&output)?;

    let graph = TaskGraph::new(capture);
    let axis = Axis::new(&capture.swimlane);
    let mut timeline = lanes::Timeline::draw(capture, &graph, &axis);
    arrows::draw(&mut timeline);
    if overhead {
        timeline.draw_overhead();
    }
    let describe = |item: &_, label: &mut _| labels::describe(item, &timeline.scene, label);
    let counts = timeline.trace.save(&output, window, describe)?;

    let swimlane = &capture.swimlane;
    let statistics = Statistics::new(swimlane, &graph);
    let stated =
        swimlane.level >= Level::ScheduleTiming || swimlane.producer != Producer::default();
    Ok(Report {
        inputs: capture.files.clone(),
        trace: output,
        warnings: warnings(capture, &graph, &counts),
        counts,
        provenance: swimlane.provenance.clone(),
        level: swimlane.level as u8,
        producer: stated.then_some(swimlane.producer),
        alignment: axis.alignment,
        sim_caveat: SimCaveat::of(swimlane),
        lost_records: swimlane.lost_with_host(),
        statistics,
    })
}

/// Writes the capture's trace with a set of tasks picked out. In the Worker View every other task
/// is called `·(<id>)`, so that Perfetto gives them all one colour.
pub(crate) fn highlight(
    capture: &Capture,
    graph: &TaskGraph<'_>,
    (output, window): (&Path, Window),
    is_picked: impl Fn(TaskId) -> bool,
) -> Result<TraceCounts, Error> {
    capture.check_output(output)?;
    let axis = Axis::new(&capture.swimlane);
    let mut timeline = lanes::Timeline::draw(capture, graph, &axis);
    arrows::draw(&mut timeline);
    let scene = &timeline.scene;
    timeline.trace.save(output, window, |item, label| {
        labels::describe(item, scene, label);
        if let Some(task) = scene.worker_task(item).filter(|&task| !is_picked(task)) {
            label.title("event", format_args!("·({task})"));
        }
    })
}

fn warnings(capture: &Capture, graph: &TaskGraph<'_>, counts: &TraceCounts) -> Vec<String> {
    let mut warnings = capture.warnings.clone();
    let rows = capture.swimlane.tasks.len();
    let unlisted = (0..rows).filter(|&row| !graph.lists_row(row)).count();
    if capture.deps.is_some() && unlisted != 0 {
        warnings.push(format!(
            "deps.json does not account for {unlisted} of {rows} core slices; it is incomplete or \
             from another run, or they belong to a replayed graph"
        ));
    }
    if counts.backward_arrows != 0 {
        warnings.push(format!(
            "arrows left out, as they would point back in time: {}",
            counts.backward_arrows
        ));
    }
    warnings.extend(counts.size_warning());
    warnings
}
