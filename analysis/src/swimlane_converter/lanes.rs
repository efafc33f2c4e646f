//! Puts a capture's records on tracks, and remembers each slice for the arrows.

use std::collections::BTreeMap;

use simpler_abi::{Cycles, Nanos, TaskId};
use simpler_artifacts::swimlane::{Phase, PhaseKind, PhaseMetrics, Submit, Swimlane};

use crate::Capture;
use crate::task_graph::TaskGraph;
use crate::trace::{SliceId, Trace, TrackId};

const ORCHESTRATOR_PID: u32 = 1;
const SCHEDULER_PID: u32 = 2;
const SCHEDULER_VIEW_PID: u32 = 3;
const WORKER_VIEW_PID: u32 = 4;
const GRAPH_PID: u32 = 5;

const ORCHESTRATOR_TIDS: u32 = 4000;
const GRAPH_TIDS: u32 = 5000;
const CORE_TIDS: u32 = 10_000;
const AICPU_TIDS: u32 = 19_000;
const SCHEDULER_TIDS: u32 = 30_000;
/// Leaves room after a core's or a scheduler's lane for the lanes that overlaps open.
const TID_STEP: usize = 10;

/// A node of a replayed graph has ring 1, and its outer task above this many bits of its position.
const GRAPH_NODE_BITS: u32 = 10;

/// What a slice stands for.
pub(super) enum Item<'a> {
    Submit(&'a Submit),
    Phase(&'a Phase, Option<&'a PhaseMetrics>),
    /// A row, from dispatch to finish.
    Scheduled(usize),
    /// A row, from receive to end.
    Executed(usize),
    Allocation(TaskId),
    Dummy(TaskId),
    /// A task whose predicate was false.
    Skipped(TaskId),
    /// A replay, with the number of its nodes that ran on a core.
    Graph(TaskId, usize),
}

/// What the timeline is drawn from.
pub(super) struct Scene<'a> {
    pub(super) swimlane: &'a Swimlane,
    pub(super) graph: &'a TaskGraph<'a>,
    /// The earliest stamp, which becomes time zero.
    origin: Cycles,
}

impl Scene<'_> {
    /// Where a stamp lies on the time axis.
    pub(super) fn time(&self, stamp: Cycles) -> Nanos {
        self.between(self.origin, stamp)
    }

    pub(super) fn between(&self, start: Cycles, end: Cycles) -> Nanos {
        end.since(start).to_nanos(self.swimlane.clock_hz.get())
    }
}

/// The slices of one scheduler thread that arrows touch, each list by rising end.
#[derive(Default)]
pub(super) struct SchedulerSlices {
    pub(super) dispatches: Vec<SliceId>,
    pub(super) completes: Vec<SliceId>,
}

pub(super) struct Timeline<'a> {
    pub(super) scene: Scene<'a>,
    pub(super) trace: Trace<Item<'a>>,
    /// By node.
    pub(super) submits: Vec<Option<SliceId>>,
    /// By node: the Worker View slice of a task that reached no core.
    pub(super) markers: Vec<Option<SliceId>>,
    /// By thread.
    pub(super) schedulers: Vec<SchedulerSlices>,
    /// By row: its slice in the Scheduler View.
    pub(super) scheduled: Vec<Option<SliceId>>,
    /// By row: its slice in the Worker View.
    pub(super) executed: Vec<Option<SliceId>>,
}

impl<'a> Timeline<'a> {
    /// Draws every slice, and no arrow.
    pub(super) fn draw(capture: &'a Capture, graph: &'a TaskGraph<'a>) -> Self {
        let swimlane = &capture.swimlane;
        let (nodes, rows) = (graph.nodes().len(), swimlane.tasks.len());
        let mut timeline = Self {
            scene: Scene {
                swimlane,
                graph,
                origin: origin(swimlane),
            },
            trace: titled_trace(capture),
            submits: vec![None; nodes],
            markers: vec![None; nodes],
            schedulers: Vec::new(),
            scheduled: vec![None; rows],
            executed: vec![None; rows],
        };
        timeline.draw_schedulers();
        timeline.draw_queue_depths();
        timeline.draw_orchestrators();
        timeline.draw_cores();
        timeline.draw_graph_replays();
        timeline
    }

    fn slice(&mut self, track: TrackId, stamps: [Cycles; 2], item: Item<'a>) -> SliceId {
        let interval = stamps.map(|stamp| self.scene.time(stamp));
        self.trace.slice(track, interval, item)
    }

    /// The Worker View track for the tasks that an AICPU thread settles itself.
    fn aicpu_track(&mut self, thread: usize) -> TrackId {
        let tid = AICPU_TIDS + thread as u32;
        self.trace
            .track(WORKER_VIEW_PID, tid, format!("AICPU_{thread}"))
    }

    fn draw_schedulers(&mut self) {
        let tids = (SCHEDULER_TIDS..).step_by(TID_STEP);
        for (thread, (stream, tid)) in self.scene.swimlane.schedulers.iter().zip(tids).enumerate() {
            let outer = self
                .trace
                .track(SCHEDULER_PID, tid, format!("Sched_{thread}"));
            let inner =
                self.trace
                    .track(SCHEDULER_PID, tid + 1, format!("Sched_{thread} (nested)"));
            let aicpu = self.aicpu_track(thread);
            let mut slices = SchedulerSlices::default();
            let mut metrics = stream.metrics.iter().peekable();
            for (index, phase) in stream.phases.iter().enumerate() {
                let measured = metrics.next_if(|metrics| metrics.phase == index);
                let stamps = [phase.start, phase.end];
                let item = Item::Phase(phase, measured);
                match (phase.kind, phase.task) {
                    (PhaseKind::DummyTask, Some(task)) => {
                        self.mark(aicpu, stamps, task, Item::Dummy);
                    }
                    (PhaseKind::PredicatedSkip, Some(task)) => {
                        self.mark(aicpu, stamps, task, Item::Skipped);
                    }
                    (PhaseKind::Complete, _) => {
                        slices.completes.push(self.slice(outer, stamps, item))
                    }
                    (PhaseKind::Dispatch | PhaseKind::EarlyDispatch | PhaseKind::Drain, _) => {
                        slices.dispatches.push(self.slice(outer, stamps, item));
                    }
                    (PhaseKind::Resolve | PhaseKind::DrainPrepare | PhaseKind::DrainPublish, _) => {
                        self.slice(inner, stamps, item);
                    }
                    _ => _ = self.slice(outer, stamps, item),
                }
            }
            for list in [&mut slices.dispatches, &mut slices.completes] {
                list.sort_by_key(|&slice| self.trace.interval(slice)[1]);
            }
            self.schedulers.push(slices);
        }
    }

    fn mark(
        &mut self,
        track: TrackId,
        stamps: [Cycles; 2],
        task: TaskId,
        item: fn(TaskId) -> Item<'a>,
    ) {
        let slice = self.slice(track, stamps, item(task));
        if let Some(node) = self.scene.graph.node(task) {
            self.markers[node] = Some(slice);
        }
    }

    fn draw_queue_depths(&mut self) {
        for (queue, series) in ["AIC", "AIV", "MIX"].into_iter().enumerate() {
            let streams = self.scene.swimlane.schedulers.iter();
            let measured = streams.flat_map(|stream| {
                let metrics = stream.metrics.iter();
                metrics.map(|metrics| (&stream.phases[metrics.phase], metrics.shared_at_end))
            });
            // The other kinds carry depths that were never sampled.
            let samples = measured
                .filter(|(phase, _)| {
                    matches!(phase.kind, PhaseKind::Complete | PhaseKind::Dispatch)
                })
                .filter_map(|(phase, depths)| {
                    Some((self.scene.time(phase.end), depths?[queue].into()))
                });
            self.trace.counter(
                SCHEDULER_PID,
                ("shared_ready_queue", series),
                samples.collect(),
            );
        }
    }

    fn draw_orchestrators(&mut self) {
        let (swimlane, graph) = (self.scene.swimlane, self.scene.graph);
        // An orchestrator's thread may have an empty stream of its own after the schedulers'.
        let mut streams = swimlane.schedulers.iter();
        let last_scheduler = streams.rposition(|stream| !stream.phases.is_empty());
        let schedulers = last_scheduler.map_or(0, |last| last + 1);
        for (thread, submits) in swimlane.orchestrators.iter().enumerate() {
            let tid = ORCHESTRATOR_TIDS + thread as u32;
            let track = self
                .trace
                .track(ORCHESTRATOR_PID, tid, format!("Orch_{thread}"));
            let aicpu = self.aicpu_track(schedulers + thread);
            for submit in submits {
                let stamps = [submit.start, submit.end];
                let slice = self.slice(track, stamps, Item::Submit(submit));
                let Some(node) = graph.node(submit.task) else {
                    continue;
                };
                self.submits[node] = Some(slice);
                if self.markers[node].is_none() && graph.is_allocation(node) {
                    self.mark(aicpu, stamps, submit.task, Item::Allocation);
                }
            }
        }
    }

    fn draw_cores(&mut self) {
        let (swimlane, graph) = (self.scene.swimlane, self.scene.graph);
        let tids = (CORE_TIDS..).step_by(TID_STEP);
        let cores = swimlane.core_kinds.iter().zip(tids).enumerate();
        let tracks: Vec<[TrackId; 2]> = cores
            .map(|(core, (kind, tid))| {
                [SCHEDULER_VIEW_PID, WORKER_VIEW_PID]
                    .map(|pid| self.trace.track(pid, tid, format!("{kind}_{core}")))
            })
            .collect();
        // In the graph's order, so that a producer comes before a consumer at the same instant.
        for &index in graph.nodes().flat_map(|node| graph.rows(node)) {
            let row = &swimlane.tasks[index];
            let [scheduler_view, worker_view] = tracks[row.core.0 as usize];
            if row.dispatch != Cycles(0) {
                let stamps = [row.dispatch, row.finish];
                self.scheduled[index] =
                    Some(self.slice(scheduler_view, stamps, Item::Scheduled(index)));
            }
            let stamps = [row.receive, row.end];
            self.executed[index] = Some(self.slice(worker_view, stamps, Item::Executed(index)));
        }
    }

    /// One slice for each replay of a recorded graph: from its expansion to its last node's finish.
    fn draw_graph_replays(&mut self) {
        let (swimlane, graph) = (self.scene.swimlane, self.scene.graph);
        let mut replays = BTreeMap::<TaskId, ([Cycles; 2], usize)>::new();
        for phase in swimlane.schedulers.iter().flat_map(|stream| &stream.phases) {
            if let (PhaseKind::GraphPrepare, Some(outer)) = (phase.kind, phase.task) {
                let ([start, _], _) = replays
                    .entry(outer)
                    .or_insert(([phase.start, phase.end], 0));
                *start = phase.start.min(*start);
            }
        }
        for node in graph.nodes().filter(|&node| graph.id(node).ring() == 1) {
            let outer = TaskId::new(0, graph.id(node).local() >> GRAPH_NODE_BITS);
            let rows = graph.rows(node).iter().map(|&row| &swimlane.tasks[row]);
            if let Some(([_, end], nodes)) = replays.get_mut(&outer)
                && let Some(last) = rows.map(|row| row.finish.max(row.end)).max()
            {
                (*end, *nodes) = (last.max(*end), *nodes + 1);
            }
        }
        let track = self.trace.track(GRAPH_PID, GRAPH_TIDS, "Graph".to_owned());
        for (outer, (stamps, nodes)) in replays {
            self.slice(track, stamps, Item::Graph(outer, nodes));
        }
    }
}

fn origin(swimlane: &Swimlane) -> Cycles {
    let rows = swimlane
        .tasks
        .iter()
        .flat_map(|row| [row.dispatch, row.receive]);
    let phases = swimlane.schedulers.iter().flat_map(|stream| &stream.phases);
    let submits = swimlane.orchestrators.iter().flatten();
    rows.chain(phases.map(|phase| phase.start))
        .chain(submits.map(|submit| submit.start))
        .filter(|stamp| stamp.0 != 0)
        .min()
        .unwrap_or_default()
}

/// A trace with its processes and its metadata.
fn titled_trace<K>(capture: &Capture) -> Trace<K> {
    let mut trace = Trace::new();
    let orchestrator = capture.names.orchestrator.as_deref();
    let orchestrator = format!("AICPU {}", orchestrator.unwrap_or("Orchestrator"));
    for (pid, sort_index, name) in [
        (ORCHESTRATOR_PID, 1, orchestrator.as_str()),
        (GRAPH_PID, 1, "Graph Execution"),
        (SCHEDULER_PID, 2, "AICPU Scheduler"),
        (SCHEDULER_VIEW_PID, 3, "Scheduler View"),
        (WORKER_VIEW_PID, 4, "Worker View"),
    ] {
        trace.process(pid, sort_index, name.to_owned());
    }
    for (key, value) in capture.swimlane.provenance.entries() {
        trace.metadata(key, value.to_owned());
    }
    if let Some(lost) = capture.swimlane.lost {
        let status = if lost.total() == 0 {
            "complete"
        } else {
            "partial"
        };
        trace.metadata("trace_status", status.to_owned());
    }
    trace
}
