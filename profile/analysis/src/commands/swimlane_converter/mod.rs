//! Writes a capture as a trace for Perfetto, and gives its times by function.
//!
//! [`run`] takes one capture, or the folder of a run on several chips or of several steps.

mod merge;
mod placer;
mod select;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use simpler_capture::pipe_trace::Replay;
use simpler_capture::swimlane::{Level, Producer};
use simpler_capture::{CaptureDir, CaptureFile, FilePath};

use crate::model::span_log::SpanLog;
use crate::trace::converter::joined::{self, Placed};
use crate::trace::converter::{Drawing, Host, NoRun, RunIds, metadata};
use crate::trace::{Destination, Saved, Shift};
use crate::{Error, Profile, Setting, Sources, Window};

pub use crate::model::sim_clock::SimCaveat;
pub use crate::passes::swimlane_converter::{
    CaptureRow, Conversion, FunctionRow, Merged, NodeRow, Report, Statistics, Timings,
};
pub use crate::trace::converter::Alignment;
pub use select::Dispatches;

/// What to draw, and where.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The trace to write. The default is `merged_swimlane.json` in the input's folder, or
    /// `l3_swimlane.json` for several chips, with `.pftrace` for `.json` if the trace is large.
    pub output: Option<&'a Path>,
    /// Adds counters of idle cores and ready tasks. They need level 2 and the graph.
    pub overhead: bool,
    /// The part of the trace to write. The figures are the whole capture's.
    pub window: Window,
    /// Logs whose host spans to draw too. They also place a capture that has no clock anchors.
    pub host_logs: &'a [PathBuf],
    /// Which captures to draw, of several chips or steps.
    pub dispatches: Dispatches,
}

/// Loads what `sources` stands for, and writes its trace.
pub fn run(sources: Sources<'_>, options: Options<'_>) -> Result<Conversion, Error> {
    let dir = CaptureDir::open(sources.input, CaptureFile::Swimlane)?;
    if dir.parts().is_empty() {
        if options.dispatches != Dispatches::All {
            let problem =
                "--dispatch and --dispatch-id need a folder that holds rank<R>/d<K> or step<N>";
            return Err(Error::UnsuitableOption(problem));
        }
        let report = convert(&Profile::load(sources)?, options)?;
        return Ok(Conversion::One(Box::new(report)));
    }
    if sources
        .deps
        .or(sources.names)
        .or(sources.kernel_config)
        .is_some()
        || sources.epoch.is_some()
    {
        let problem = "--func-names, -k, --deps-json and --epoch are for one capture; \
                       in a merge, each has its own files";
        return Err(Error::UnsuitableOption(problem));
    }
    Ok(Conversion::Merged(Box::new(merge::merge(
        &dir,
        options,
        sources.language,
    )?)))
}

/// Writes the trace of one capture that is loaded already.
pub fn convert(profile: &Profile, options: Options<'_>) -> Result<Report, Error> {
    if options.overhead {
        check_overhead(profile)?;
    }
    let dir = CaptureDir::at(profile.folder());
    let log = SpanLog::load(options.host_logs)?;
    let inputs = profile.files.iter().chain(&log.runs.files);
    let inputs = Vec::from_iter(inputs.map(|it| FilePath::from(&**it)));
    let mut warnings = profile_warnings(profile);
    warnings.extend_from_slice(&log.runs.warnings);
    let destination = Destination::new(options.output, dir.path_of(CaptureFile::Trace), &inputs)?;

    let replay = load_replay(profile, options.output, &mut warnings);
    let drawing = Drawing {
        replay: replay.as_ref(),
        overhead: options.overhead,
        ..Drawing::of(profile)
    };
    let (saved, alignment) = match options.host_logs {
        [] => drawing.save(destination, options.window, |_| true)?,
        _ => save_with_host(
            drawing,
            &RunIds::read(&dir)?,
            Host::new(log),
            destination,
            options,
        )?,
    };
    warnings.extend(saved.warnings);

    let swimlane = &profile.swimlane;
    let stated =
        swimlane.level >= Level::ScheduleTiming || swimlane.producer != Producer::default();
    Ok(Report {
        inputs,
        trace: saved.path,
        warnings,
        counts: saved.counts,
        provenance: swimlane.provenance.clone(),
        level: swimlane.level as u8,
        producer: stated.then_some(swimlane.producer),
        alignment,
        sim_caveat: profile.sim_caveat(),
        grounds: profile.grounds().clone(),
        language: profile.language,
        lost_records: swimlane.lost_with_host(),
        statistics: Statistics::new(profile),
    })
}

fn save_with_host(
    drawing: Drawing<'_>,
    ids: &RunIds,
    host: Host,
    destination: Destination,
    options: Options<'_>,
) -> Result<(Saved, Option<Alignment>), Error> {
    let swimlane = &drawing.profile.swimlane;
    let refuse = |reason| {
        let path = drawing.profile.path.display();
        let log = options.host_logs[0].display();
        Error::Unjoinable(format!(
            "cannot place {path} among the spans of {log}: {reason}"
        ))
    };
    let (join, run) = host.place(swimlane, ids, true).map_err(refuse)?;
    if run == Err(NoRun::None) {
        return Err(refuse(NoRun::None.to_string()));
    }
    let placed = Placed {
        drawing,
        ids,
        place: None,
        is_marked: false,
        shift: Shift {
            sort_index: 10,
            ..Shift::default()
        },
        host: 0,
        join,
        run: run.ok(),
    };
    let alignment = Some(join.alignment());
    let saved = joined::save(
        &[host],
        &[placed],
        destination,
        options.window,
        |trace, origin| {
            metadata::add(trace, drawing.profile, alignment.as_ref(), origin);
        },
    )?;
    Ok((saved, alignment))
}

fn check_overhead(profile: &Profile) -> Result<(), Error> {
    if profile.swimlane.level < Level::ScheduleTiming {
        return Err(Error::unrecorded(
            "--overhead needs dispatch times",
            Setting::ChipSwimlane(2),
        ));
    } else if profile.deps.is_none() {
        return Err(Error::unrecorded(
            "--overhead needs the task graph",
            Setting::DepGen,
        ));
    }
    Ok(())
}

/// The pipes that `core-swimlane` left in the capture's folder, unless the trace is to replace them.
fn load_replay(
    profile: &Profile,
    output: Option<&Path>,
    warnings: &mut Vec<String>,
) -> Option<Replay> {
    let path = CaptureDir::at(profile.folder()).find(CaptureFile::Pipes);
    let path = path.filter(|path| Some(&**path) != output)?;
    let has_run = |task| profile.swimlane.tasks.iter().any(|row| row.task == task);
    let problem = match Replay::read(&path) {
        Ok(replay) if has_run(replay.task) => return Some(replay),
        Ok(replay) => format!("{path} is of {}, which this run lacks", replay.task),
        Err(error) => error.to_string(),
    };
    warnings.push(format!("{problem}; so there are no pipe lanes"));
    None
}

fn profile_warnings(profile: &Profile) -> Vec<String> {
    let graph = profile.graph();
    let mut warnings = profile.warnings.clone();
    warnings.extend(graph.mismatch());
    let cycle = graph.order().cycle.as_ref();
    warnings.extend(cycle.map(|it| graph.cycle_error(it).to_string()));
    warnings
}
