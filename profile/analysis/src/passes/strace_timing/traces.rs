//! `--trace-out` and `--swimlane`: a log as a timeline.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::callables;
use crate::model::runs::Family;
use crate::model::span_log::SpanLog;
use crate::trace::Trace;
use crate::trace::host_lanes;
use crate::{Error, TraceCounts, Window};

/// The lanes of an invocation, with their tids.
const LANES: [(u32, &str); 2] = [(0, "host"), (1, "device (clk=dev)")];
/// Perfetto takes tid 0 for the tid that equals the pid, so no other lane may have that one.
const FIRST_PID: u32 = 1001;

/// A trace that was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WrittenTrace {
    /// Where.
    pub path: String,
    /// What it draws.
    #[serde(flatten)]
    pub counts: TraceCounts,
    /// How many spans on a device's clock it lists and does not draw.
    pub unaligned_device_spans: usize,
}

/// Writes a process for each invocation. Device spans keep their raw offsets, on their own lane.
pub(super) fn by_invocation(
    log: &SpanLog,
    path: &Path,
    window: Window,
) -> Result<WrittenTrace, Error> {
    let callables = log.runs.by_callable().into_iter().enumerate();
    let labels: FxHashMap<_, _> = callables
        .map(|(place, (hid, runs))| (hid, callables::label(place, hid, runs.len())))
        .collect();
    let is_shown = runs_in(log, window)?;
    let mut trace = Trace::new();
    let numbered = log.runs.invocations.iter().zip(FIRST_PID..);
    for (run, pid) in numbered.filter(|(run, _)| is_shown(run.pid, run.inv)) {
        let name = format!("{} inv={} (pid={})", labels[&run.hid], run.inv, run.pid);
        trace.process(pid, pid, name);
        let tracks = LANES.map(|(tid, name)| trace.nested_track(pid, tid, name.to_owned()));
        let mut spans: Vec<_> = run.spans.iter().map(|it| it.index as usize).collect();
        spans.sort_by_key(|&index| log.span(index).depth);
        for index in spans {
            let track = tracks[usize::from(log.span(index).on_device_clock())];
            trace.slice(track, log.interval(index), index);
        }
    }
    save(log, trace, path, Window::default(), 0)
}

/// Writes the real processes and threads.
pub(super) fn swimlane(log: &SpanLog, path: &Path, window: Window) -> Result<WrittenTrace, Error> {
    let mut trace = Trace::new();
    let as_logged = |index| Some(log.interval(index));
    host_lanes::draw(log, &mut trace, |index| index, |process| process, as_logged);
    let is_shown = runs_in(log, window)?;
    let mut unaligned = log.device_spans();
    unaligned.retain(|&index| {
        let span = log.span(index);
        is_shown(span.pid, span.inv)
    });
    host_lanes::add_unaligned(&mut trace, unaligned.iter().map(|&index| log.span(index)));
    save(log, trace, path, window, unaligned.len())
}

/// Tells by its `pid` and `inv` whether a run has a host span in the window. Its device spans have
/// no place on the host's axis, so they go with it.
fn runs_in(log: &SpanLog, window: Window) -> Result<impl Fn(u32, u64) -> bool, Error> {
    let mut shown = None;
    if window != Window::default() {
        let spans = log.host_spans();
        let intervals: Vec<_> = spans.iter().map(|&index| log.interval(index)).collect();
        let inside = window.select(&intervals)?.into_iter();
        let runs = inside
            .map(|place| log.span(spans[place]))
            .filter(|span| Family::of(span.name) == Family::Chip);
        shown = Some(FxHashSet::from_iter(runs.map(|span| (span.pid, span.inv))));
    }
    Ok(move |pid, inv| shown.as_ref().is_none_or(|runs| runs.contains(&(pid, inv))))
}

fn save(
    log: &SpanLog,
    mut trace: Trace<usize>,
    path: &Path,
    window: Window,
    unaligned_device_spans: usize,
) -> Result<WrittenTrace, Error> {
    trace.top_level("displayTimeUnit", "\"ms\"".to_owned());
    host_lanes::add_anchors(log, &mut trace);
    let describe = |&index: &usize, label: &mut _| host_lanes::describe(log, index, label);
    Ok(WrittenTrace {
        path: path.display().to_string(),
        counts: trace.save(path, window, describe)?,
        unaligned_device_spans,
    })
}
