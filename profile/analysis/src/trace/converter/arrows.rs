//! Draws what led to what. Dependencies join tasks, never blocks, so a wide task adds few arrows.

use simpler_abi::Nanos;

use super::lanes::{SchedulerSlices, Timeline};
use crate::trace::{Point, SliceId};

pub(super) fn draw(timeline: &mut Timeline<'_>) {
    let worker_view = View::new(timeline, &timeline.executed, |node| timeline.markers[node]);
    let scheduler_view = View::new(timeline, &timeline.scheduled, |_| None);
    let nodes = timeline.scene.graph.nodes();
    let completions = nodes.clone().map(|node| completion_of(timeline, node));
    let completions: Vec<_> = completions.collect();
    // Row by row, since a core's rows are in order of time and so are its scheduler's phases.
    let rows = 0..timeline.scene.swimlane.tasks.len();
    let dispatched = Vec::from_iter(rows.map(|row| dispatch_of(timeline, row)));
    for node in nodes {
        dependencies(timeline, &worker_view, node);
        dependencies(timeline, &scheduler_view, node);
        dispatches(timeline, &dispatched, node);
        if let Some(last) = completions[node] {
            completion(timeline, last);
        }
        let producers = timeline.scene.graph.producers(node).iter();
        let settling = producers.filter_map(|&producer| {
            let (stand_in, _) = scheduler_view.sources[producer]?;
            Some(completions[stand_in]?.phase)
        });
        readiness(timeline, settling, &dispatched, node);
    }
}

/// A task's slices in one view.
#[derive(Clone, Copy)]
struct Extent {
    first_to_start: SliceId,
    last_to_end: SliceId,
    /// No consumer may start before this.
    done: Nanos,
}

/// A task's last row to finish, and the `complete` phase that holds that finish or else follows it.
#[derive(Clone, Copy)]
struct Completion {
    row: usize,
    phase: SliceId,
}

/// The tasks as one view shows them.
///
/// A task with no slice hands its edges on: those that leave it to its last ancestor to end, and
/// those that reach it to its first descendant to start. So a barrier between n producers and m
/// consumers gets fewer than n + m arrows, and none of those tasks goes without one.
struct View {
    /// By node: the task that the arrows of its outgoing edges leave from.
    sources: Vec<Option<(usize, Extent)>>,
    /// By node: the slice that the arrows of its incoming edges point at.
    targets: Vec<Option<SliceId>>,
    /// Whether edges pass through any task, so that two of them may give the same arrow.
    has_stand_ins: bool,
}

impl View {
    fn new(
        timeline: &Timeline<'_>,
        row_slices: &[Option<SliceId>],
        marker: impl Fn(usize) -> Option<SliceId>,
    ) -> Self {
        let graph = timeline.scene.graph;
        let trace = &timeline.trace;
        let start = |slice: &SliceId| trace.interval(*slice)[0];
        let extent = |node| {
            let rows = graph.rows(node).iter().filter_map(|&row| row_slices[row]);
            let rows = rows.map(|slice| (trace.interval(slice)[1], slice));
            // A marker spans the waking of its consumers, which may start before it ends.
            let slices = rows.chain(marker(node).map(|slice| (start(&slice), slice)));
            let (done, last_to_end) = slices.clone().max()?;
            Some(Extent {
                first_to_start: slices.map(|(_, slice)| slice).min_by_key(start)?,
                last_to_end,
                done,
            })
        };
        let extents: Vec<_> = graph.nodes().map(extent).collect();
        let own = |(node, extent): (usize, &Option<Extent>)| Some((node, (*extent)?));
        let mut sources: Vec<_> = extents.iter().enumerate().map(own).collect();
        let mut targets: Vec<_> = extents
            .iter()
            .map(|it| Some((*it)?.first_to_start))
            .collect();
        let undrawn = graph.nodes().filter(|&node| extents[node].is_none());
        for node in undrawn.clone() {
            let ancestors = graph.producers(node).iter().filter_map(|&it| sources[it]);
            sources[node] = ancestors.max_by_key(|(_, extent)| extent.done);
        }
        for node in undrawn.clone().rev() {
            let descendants = graph.consumers(node).iter().filter_map(|&it| targets[it]);
            targets[node] = descendants.min_by_key(start);
        }
        let has_stand_ins = undrawn
            .into_iter()
            .any(|node| sources[node].is_some() && targets[node].is_some());
        Self {
            sources,
            targets,
            has_stand_ins,
        }
    }
}

/// From each producer's last slice to the task's first.
fn dependencies(timeline: &mut Timeline<'_>, view: &View, node: usize) {
    let Some(target) = view.targets[node] else {
        return;
    };
    let trace = &mut timeline.trace;
    let [start, _] = trace.interval(target);
    for &producer in timeline.scene.graph.producers(node) {
        let Some((_, producer)) = view.sources[producer] else {
            continue;
        };
        let (name, source) = if producer.done <= start {
            ("dependency", producer.last_to_end)
        } else {
            ("hb_violation", producer.first_to_start)
        };
        let from = source.at(trace.interval(source)[0]);
        match view.has_stand_ins {
            true => trace.arrow(name, from, target.at(start)),
            false => trace.distinct_arrow(name, from, target.at(start)),
        }
    }
}

/// From the task's submit to each phase that dispatched it, and on to each of its slices.
fn dispatches(timeline: &mut Timeline<'_>, dispatched: &[Option<Point>], node: usize) {
    let rows = timeline.scene.graph.rows(node);
    for &row in rows {
        let Some(dispatch) = dispatched[row] else {
            continue;
        };
        let trace = &mut timeline.trace;
        if let Some(submit) = timeline.submits[node] {
            let from = submit.at(trace.interval(submit)[1]);
            match rows.len() {
                1 => trace.distinct_arrow("submit→dispatch", from, dispatch),
                _ => trace.arrow("submit→dispatch", from, dispatch),
            }
        }
        let stamps = &timeline.scene.swimlane.tasks[row];
        let targets = [
            (timeline.scheduled[row], stamps.dispatch),
            (timeline.executed[row], stamps.start),
        ];
        for (slice, stamp) in targets {
            if let Some(slice) = slice {
                trace.distinct_arrow("dispatch", dispatch, slice.at(timeline.scene.time(stamp)));
            }
        }
    }
}

/// From the task's last slice to the phase that saw it finish.
fn completion(timeline: &mut Timeline<'_>, Completion { row, phase }: Completion) {
    let finish = timeline
        .scene
        .time(timeline.scene.swimlane.tasks[row].finish);
    let trace = &mut timeline.trace;
    for slice in [timeline.scheduled[row], timeline.executed[row]]
        .into_iter()
        .flatten()
    {
        trace.distinct_arrow(
            "complete",
            slice.at(trace.interval(slice)[1]),
            phase.at(finish),
        );
    }
}

/// From the phase that settled the task's last producer to its first dispatch, if that came later.
fn readiness(
    timeline: &mut Timeline<'_>,
    settling: impl Iterator<Item = SliceId>,
    dispatched: &[Option<Point>],
    node: usize,
) {
    let graph = timeline.scene.graph;
    let rows = &timeline.scene.swimlane.tasks;
    let settled = settling.map(|phase| (timeline.trace.interval(phase)[1], phase));
    if let Some((end, phase)) = settled.max()
        && let Some(&first) = graph
            .rows(node)
            .iter()
            .min_by_key(|&&row| rows[row].dispatch)
        && let Some(dispatch) = dispatched[first]
        && end <= timeline.scene.time(rows[first].dispatch)
    {
        timeline
            .trace
            .arrow("complete→ready", phase.at(end), dispatch);
    }
}

/// The instant of a row's dispatch, in the phase that holds it.
fn dispatch_of(timeline: &Timeline<'_>, row: usize) -> Option<Point> {
    let time = timeline
        .scene
        .time(timeline.scene.swimlane.tasks[row].dispatch);
    let phase = scheduler_of(timeline, row)?
        .dispatches
        .first_not_over(time)?;
    (timeline.trace.interval(phase)[0] <= time).then(|| phase.at(time))
}

fn completion_of(timeline: &Timeline<'_>, node: usize) -> Option<Completion> {
    let rows = &timeline.scene.swimlane.tasks;
    let &last = timeline
        .scene
        .graph
        .rows(node)
        .iter()
        .max_by_key(|&&row| rows[row].finish)?;
    let time = timeline.scene.time(rows[last].finish);
    let phase = scheduler_of(timeline, last)?
        .completes
        .first_not_over(time)?;
    Some(Completion { row: last, phase })
}

/// The thread that drives a row's core, if the row has that thread's stamps.
fn scheduler_of<'t>(timeline: &'t Timeline<'_>, row: usize) -> Option<&'t SchedulerSlices> {
    timeline.scheduled[row]?;
    let swimlane = timeline.scene.swimlane;
    let thread = (*swimlane
        .core_to_thread
        .get(swimlane.tasks[row].core.0 as usize)?)?;
    timeline.schedulers.get(thread as usize)
}
