//! Draws a log as a timeline, by invocation or by thread.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::runs::Family;
use crate::model::sort::ColdSort;
use crate::model::span_log::{SpanLog, callable_label};
use crate::trace::{Destination, Saved, Trace, host_lanes};
use crate::{Error, Window};

/// Perfetto takes tid 0 for the tid that equals the pid, so no other lane may have that one.
const FIRST_PID: u32 = 1001;

/// Writes a process for each invocation. Device spans keep their raw offsets, on their own lane.
pub(crate) fn by_invocation(
    log: &SpanLog,
    destination: Destination,
    window: Window,
) -> Result<Saved, Error> {
    let callables = log.runs.by_callable().into_iter().enumerate();
    let labels: FxHashMap<_, _> = callables
        .map(|(place, (hid, runs))| (hid, callable_label(place, hid, runs.len())))
        .collect();
    let is_shown = runs_in(log, window)?;
    let mut trace = Trace::new();
    let numbered = log.runs.invocations.iter().zip(FIRST_PID..);
    for (run, pid) in numbered.filter(|(run, _)| is_shown(run.pid, run.inv)) {
        let name = format!("{} inv={} (pid={})", labels[&run.hid], run.inv, run.pid);
        trace.process(pid, pid, name);
        let tracks = [
            trace.nested_track(pid, 0, "host".to_owned()),
            trace.device_clock_track(pid, 1, "device (clk=dev)".to_owned()),
        ];
        let mut spans: Vec<_> = run.spans.iter().map(|it| it.index as usize).collect();
        spans.cold_sort_by_key(|&index| log.span(index).depth);
        for index in spans {
            let track = tracks[usize::from(log.span(index).on_device_clock())];
            trace.slice(track, log.interval(index), index);
        }
    }
    save(log, trace, destination, Window::default())
}

/// Writes the real processes and threads. Also returns how many device spans it only lists.
pub(crate) fn by_thread(
    log: &SpanLog,
    destination: Destination,
    window: Window,
) -> Result<(Saved, usize), Error> {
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
    Ok((save(log, trace, destination, window)?, unaligned.len()))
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
    destination: Destination,
    window: Window,
) -> Result<Saved, Error> {
    trace.top_level("displayTimeUnit", "ms");
    host_lanes::add_anchors(log, &mut trace);
    let describe = |&index: &usize, label: &mut _| host_lanes::describe(log, index, label);
    trace.save(destination, window, describe)
}
