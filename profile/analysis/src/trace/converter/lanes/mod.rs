//! Puts a capture's records on tracks, and remembers each slice for the arrows.

mod orchestrators;
mod overhead;
mod pipes;
mod schedulers;

use std::collections::BTreeMap;

use simpler_abi::{CoreId, Cycles, Nanos, TaskId};
use simpler_capture::pipe_trace;
use simpler_capture::swimlane::{HostUpload, Lifecycle, Phase, PhaseKind, PhaseMetrics};
use simpler_capture::swimlane::{Producer, Swimlane};

use super::axis::Axis;
use super::{Drawing, arrows};
use crate::model::task_graph::TaskGraph;
use crate::trace::{SliceId, Trace, TrackId};

const ORCHESTRATOR_PID: u32 = 1;
const SCHEDULER_PID: u32 = 2;
const SCHEDULER_VIEW_PID: u32 = 3;
const WORKER_VIEW_PID: u32 = 4;
const GRAPH_PID: u32 = 5;
const LIFECYCLE_PID: u32 = 6;
const PIPES_PID: u32 = 7;
/// The highest.
pub(super) const STEPS_PID: u32 = 8;

const STEP_TIDS: u32 = 3000;
const GRAPH_TIDS: u32 = 5000;
const CORE_TIDS: u32 = 10_000;
const MARKER_TIDS: u32 = 19_000;
/// Leaves room after a core's or a scheduler's lane for the lanes that overlaps open.
const TID_STEP: u32 = 10;

/// A node of a replayed graph has ring 1, and its outer task above this many bits of its position.
const GRAPH_NODE_BITS: u32 = 10;

/// What a slice stands for.
pub(crate) enum Item<'a> {
    /// A submit, with its position in submission order.
    Submit(u32, TaskId),
    Upload(&'a HostUpload),
    /// A step in starting or stopping a core.
    Lifecycle(&'static str, &'a Lifecycle),
    /// The same for all the cores of an AICPU thread.
    ThreadLifecycle(&'static str, u32),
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
    Pipe(&'a pipe_trace::Slice),
    /// A whole run, with its number among the steps.
    Step(u64),
}

/// What the timeline is drawn from.
pub(super) struct Scene<'a> {
    pub(super) swimlane: &'a Swimlane,
    pub(super) graph: TaskGraph<'a>,
    pub(super) axis: &'a Axis<'a>,
}

impl Scene<'_> {
    /// Where a stamp lies on the time axis.
    pub(super) fn time(&self, stamp: Cycles) -> Nanos {
        self.axis.device(stamp)
    }

    /// The task that an item stands for, if it is drawn in the Worker View.
    pub(super) fn worker_task(&self, item: &Item<'_>) -> Option<TaskId> {
        match *item {
            Item::Executed(row) => Some(self.swimlane.tasks[row].task),
            Item::Allocation(task) | Item::Dummy(task) | Item::Skipped(task) => Some(task),
            _ => None,
        }
    }

    fn core_name(&self, core: CoreId) -> String {
        format!("{}_{}", self.swimlane.core_kinds[core.0 as usize], core.0)
    }
}

/// The phases of one scheduler thread that arrows touch.
#[derive(Default)]
pub(super) struct SchedulerSlices {
    pub(super) dispatches: Phases,
    pub(super) completes: Phases,
}

/// Slices with their ends, by rising end once the thread is drawn.
#[derive(Default)]
pub(super) struct Phases(Vec<(Nanos, SliceId)>);

impl Phases {
    /// The first that has not ended before `time`.
    pub(super) fn first_not_over(&self, time: Nanos) -> Option<SliceId> {
        let over = self.0.partition_point(|&(end, _)| end < time);
        self.0.get(over).map(|&(_, slice)| slice)
    }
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
    /// Draws every slice and arrow.
    pub(super) fn draw(drawing: Drawing<'a>, axis: &'a Axis<'a>) -> Self {
        let swimlane = &drawing.profile.swimlane;
        let graph = drawing.profile.graph();
        let nodes = graph.nodes().len();
        let rows = swimlane.tasks.len();
        let mut timeline = Self {
            scene: Scene {
                swimlane,
                graph,
                axis,
            },
            trace: titled_trace(drawing),
            submits: vec![None; nodes],
            markers: vec![None; nodes],
            schedulers: Vec::new(),
            scheduled: vec![None; rows],
            executed: vec![None; rows],
        };
        timeline.draw_lifecycle();
        timeline.draw_schedulers();
        timeline.draw_queue_depths();
        timeline.draw_orchestrators();
        timeline.draw_host();
        timeline.draw_cores();
        timeline.draw_graph_replays();
        drawing.replay.and_then(|it| timeline.draw_pipes(it));
        arrows::draw(&mut timeline);
        if drawing.overhead {
            timeline.draw_overhead();
        }
        timeline
    }

    /// Marks the whole capture as a step, on a lane above the others.
    pub(super) fn draw_step(&mut self, step: u64, interval: [Nanos; 2]) {
        self.trace.process(STEPS_PID, 0, "Steps".to_owned());
        let track = self.trace.track(STEPS_PID, STEP_TIDS, "Steps".to_owned());
        self.trace.slice(track, interval, Item::Step(step));
    }

    /// The Worker View slice of the task that a core received first.
    pub(super) fn first_task(&self) -> Option<SliceId> {
        let slices = self.executed.iter().flatten().copied();
        slices.min_by_key(|&slice| self.trace.interval(slice))
    }

    fn slice(&mut self, track: TrackId, stamps: [Cycles; 2], item: Item<'a>) -> SliceId {
        let interval = stamps.map(|stamp| self.scene.time(stamp));
        self.trace.slice(track, interval, item)
    }

    /// The Worker View track for the tasks that a scheduler or an orchestrator settles itself.
    fn marker_track(&mut self, index: usize, name: String) -> TrackId {
        self.trace
            .track(WORKER_VIEW_PID, MARKER_TIDS + index as u32, name)
    }

    fn mark(
        &mut self,
        track: TrackId,
        times: [Nanos; 2],
        task: TaskId,
        item: fn(TaskId) -> Item<'a>,
    ) {
        let slice = self.trace.slice(track, times, item(task));
        if let Some(node) = self.scene.graph.node(task) {
            self.markers[node] = Some(slice);
        }
    }

    fn draw_cores(&mut self) {
        let Scene {
            swimlane, graph, ..
        } = self.scene;
        let tracks: Vec<[TrackId; 2]> = (0..swimlane.core_kinds.len() as u32)
            .map(|core| {
                let tid = CORE_TIDS + core * TID_STEP;
                let name = self.scene.core_name(CoreId(core));
                [SCHEDULER_VIEW_PID, WORKER_VIEW_PID]
                    .map(|pid| self.trace.track(pid, tid, name.clone()))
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
        let Scene {
            swimlane, graph, ..
        } = self.scene;
        let mut replays = BTreeMap::<TaskId, ([Cycles; 2], usize)>::new();
        for phase in swimlane.schedulers.iter().flat_map(|stream| &stream.phases) {
            if let (PhaseKind::GraphPrepare, Some(outer)) = (phase.kind, phase.task) {
                let ([start, _], _) = replays
                    .entry(outer)
                    .or_insert(([phase.start, phase.end], 0));
                *start = phase.start.min(*start);
            }
        }
        for node in graph.nodes() {
            let id = graph.id(node);
            let packed = (id.ring() == 1).then(|| TaskId::new(0, id.local() >> GRAPH_NODE_BITS));
            let outer = id.parent().or(packed);
            let rows = graph.rows(node).iter().map(|&row| &swimlane.tasks[row]);
            if let Some(([_, end], nodes)) = outer.and_then(|it| replays.get_mut(&it))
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

/// A trace with its processes.
fn titled_trace<K>(drawing: Drawing<'_>) -> Trace<K> {
    let mut trace = Trace::new();
    let swimlane = &drawing.profile.swimlane;
    let place = if swimlane.host.is_some() {
        "Host"
    } else {
        "AICPU"
    };
    let orchestrator = drawing.profile.names.orchestrator.as_deref();
    let orchestrator = orchestrator.filter(|_| !drawing.is_shared);
    let orchestrator = format!("{place} {}", orchestrator.unwrap_or("Orchestrator"));
    let scheduler = match swimlane.producer {
        Producer::Aicpu => "AICPU Scheduler",
        Producer::Aicore => "AICore Scheduler",
    };
    for (pid, sort_index, name) in [
        (ORCHESTRATOR_PID, 1, orchestrator.as_str()),
        (GRAPH_PID, 1, "Graph Execution"),
        (LIFECYCLE_PID, 2, "AICPU Lifecycle"),
        (SCHEDULER_PID, 2, scheduler),
        (SCHEDULER_VIEW_PID, 3, "Scheduler View"),
        (WORKER_VIEW_PID, 4, "Worker View"),
    ] {
        trace.process(pid, sort_index, name.to_owned());
    }
    trace
}
