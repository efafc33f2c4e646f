//! The name and the arguments of each kind of slice.

use std::fmt::{self, Display};

use simpler_abi::TaskId;
use simpler_capture::Place;
use simpler_capture::swimlane::{
    HostUpload, Lifecycle, Phase, PhaseKind, PhaseMetrics, Producer, TaskRow,
};

use super::lanes::{Item, Scene};
use crate::model::task_graph::{FunctionName, TaskGraph};
use crate::trace::{Label, pipes};

/// A hint lists no more neighbours than this, since every block of a task repeats it.
const LISTED_NEIGHBOURS: usize = 16;

pub(super) fn describe(item: &Item<'_>, scene: &Scene<'_>, label: &mut Label) {
    match *item {
        Item::Submit(index, task) => submit(index, task, label),
        Item::Upload(record) => upload(record, label),
        Item::Lifecycle(step, record) => lifecycle(step, record, label),
        Item::ThreadLifecycle(step, thread) => {
            label.title("aicpu_lifecycle", step);
            label.number("aicpu_thread_id", thread);
        }
        Item::Pipe(slice) => pipes::describe(&slice, label),
        Item::Phase(record, metrics) => phase(record, metrics, label),
        Item::Scheduled(row) => scheduled(row, scene, label),
        Item::Executed(row) => executed(row, scene, label),
        Item::Allocation(task) => {
            marker("alloc", task, scene.graph, label);
            label.colour("olive");
        }
        Item::Dummy(task) => {
            marker("dummy", task, scene.graph, label);
            label.colour("grey");
        }
        Item::Skipped(task) => {
            let graph = scene.graph;
            let listed = graph.node(task).and_then(|node| graph.listed(node));
            let function = listed.and_then(|task| task.kernels.into_iter().flatten().next());
            marker(graph.function_name(function), task, graph, label);
            label.flag("predicated_pass", false);
        }
        Item::Step(step) => label.title("step", format_args!("step {step}")),
        Item::Graph(task, nodes) => {
            let name = format_args!("GraphExecution({task}, {nodes} visible nodes)");
            label.title("graph_execution", name);
            label.colour("rail_animation");
        }
    }
}

/// Says which of several captures a slice is of.
pub(super) fn place(place: Place, label: &mut Label) {
    let Some(rank) = place.rank else {
        return label.number("step", place.step);
    };
    place.node.inspect(|&node| label.number("node", node));
    label.number("rank", rank);
    label.number("capture", place.step);
}

fn submit(index: u32, task: TaskId, label: &mut Label) {
    label.title("orchestrator", format_args!("submit({task})"));
    label.colour("rail_animation");
    label.text("phase", "orch_submit");
    label.number("submit_idx", index);
    label.number("task_id", task.to_bits());
}

fn upload(upload: &HostUpload, label: &mut Label) {
    label.title("host_h2d", upload.phase.name());
    label.colour("thread_state_iowait");
    label.number("bytes", upload.bytes);
}

fn lifecycle(step: &str, record: &Lifecycle, label: &mut Label) {
    label.title("aicpu_lifecycle", step);
    label.number("worker_id", record.core.0);
    label.number("physical_core_id", record.physical_id);
    label.number("aicpu_thread_id", record.thread);
}

fn phase(phase: &Phase, metrics: Option<&PhaseMetrics>, label: &mut Label) {
    let kind = match phase.kind {
        PhaseKind::ResolveStandalone => PhaseKind::Resolve,
        other => other,
    };
    let name = kind.name();
    let count = phase.tasks_processed;
    label.title("scheduler", format_args!("{name}({count})"));
    label.colour(phase_colour(kind));
    label.text("phase", name);
    label.number("loop_iter", phase.loop_iter);
    label.number("tasks_processed", count);
    if let Some(task) = phase.task {
        label.number("task_id", task.to_bits());
    }
    let metrics = metrics.copied().unwrap_or_default();
    for (key, pops) in [("pop_hit", metrics.pop_hit), ("pop_miss", metrics.pop_miss)] {
        if let Some(pops) = pops {
            label.number(key, pops);
        }
    }
    for (key, depths) in [
        ("shared_at_start (aic,aiv,mix)", metrics.shared_at_start),
        ("shared_at_end (aic,aiv,mix)", metrics.shared_at_end),
    ] {
        if let Some([aic, aiv, mix]) = depths {
            label.text(key, format_args!("{aic}, {aiv}, {mix}"));
        }
    }
}

fn phase_colour(kind: PhaseKind) -> &'static str {
    match kind {
        PhaseKind::Complete => "good",
        PhaseKind::Dispatch | PhaseKind::DirectRefill => "terrible",
        PhaseKind::AsyncPoll => "yellow",
        PhaseKind::Release => "olive",
        PhaseKind::Resolve | PhaseKind::Fanin => "vsync_highlight_color",
        PhaseKind::Drain => "cq_build_running",
        PhaseKind::DrainPrepare => "cq_build_attempt_runnable",
        PhaseKind::DrainPublish => "cq_build_attempt_passed",
        PhaseKind::EarlyDispatch | PhaseKind::GraphPrepare | PhaseKind::Bootstrap => {
            "rail_animation"
        }
        _ => "grey",
    }
}

fn scheduled(index: usize, scene: &Scene<'_>, label: &mut Label) {
    let row = &scene.swimlane.tasks[index];
    identify(index, scene, label);
    label.time("dispatch-time-us", scene.time(row.dispatch));
    label.time("finish-time-us", scene.time(row.finish));
    let key = match scene.swimlane.producer {
        Producer::Aicpu => "aicpu-duration-us",
        Producer::Aicore => "scheduler-duration-us",
    };
    label.time(key, scene.axis.between(row.dispatch, row.finish));
}

fn executed(index: usize, scene: &Scene<'_>, label: &mut Label) {
    let row = &scene.swimlane.tasks[index];
    identify(index, scene, label);
    label.time("duration-us", scene.axis.between(row.receive, row.end));
    label.time("kernel-duration-us", scene.axis.between(row.start, row.end));
    label.time("local_setup_us", scene.axis.between(row.receive, row.start));
    surroundings(scene.graph.node_of_row(index), scene.graph, label);
}

/// What both of a row's slices say.
fn identify(index: usize, scene: &Scene<'_>, label: &mut Label) {
    let graph = scene.graph;
    let TaskRow { task, core, .. } = scene.swimlane.tasks[index];
    let function = graph.function_of_row(index);
    let name = graph.function_name(function);
    let says_spmd = |name: &str| {
        let mut windows = name.as_bytes().windows(4);
        windows.any(|window| window.eq_ignore_ascii_case(b"spmd"))
    };
    let node = graph.node_of_row(index);
    let needs_suffix =
        graph.is_spmd(node) && !matches!(name, FunctionName::Given(name) if says_spmd(name));
    let suffix = if needs_suffix { "_spmd" } else { "" };
    title(
        format_args!("{name}{suffix}"),
        task,
        Some(node),
        graph,
        label,
    );
    if graph.profile().grounds().took_cpu_time(function) {
        label.text("time-source", "this machine's CPU time");
    }
    let function = function.map_or(-1, i64::from);
    label.text(
        "event-hint",
        format_args!("Task:{task}, FuncId:{function}, CoreId:{}", core.0),
    );
    label.number("taskId", task.to_bits());
}

/// Names a task's slice `kernel(id)`, after the task's own label if it has one.
fn title(
    kernel: impl Display,
    task: TaskId,
    node: Option<usize>,
    graph: TaskGraph<'_>,
    label: &mut Label,
) {
    let Some(given) = node.and_then(|node| graph.task_label(node)) else {
        return label.title("event", format_args!("{kernel}({task})"));
    };
    label.title("event", format_args!("{given}: {kernel}({task})"));
    label.text("label", given);
}

/// A task that reached no core.
fn marker(name: impl Display, task: TaskId, graph: TaskGraph<'_>, label: &mut Label) {
    title(name, task, graph.node(task), graph, label);
    label.number("taskId", task.to_bits());
    if let Some(node) = graph.node(task) {
        surroundings(node, graph, label);
    }
}

/// What the graph says of a task: where it was submitted, and its neighbours.
fn surroundings(node: usize, graph: TaskGraph<'_>, label: &mut Label) {
    if !graph.has_edges_recorded() {
        return;
    }
    if let Some(site) = graph.listed(node).and_then(|task| task.site) {
        label.text("site", graph.deps().text(site));
    }
    for (key, nodes) in [
        ("fanin-hint", graph.producers(node)),
        ("fanout-hint", graph.consumers(node)),
    ] {
        let hint = fmt::from_fn(|f| {
            write!(f, "{}: [", nodes.len())?;
            for (position, &node) in nodes.iter().take(LISTED_NEIGHBOURS).enumerate() {
                f.write_str(if position == 0 { "" } else { ", " })?;
                graph.id(node).fmt(f)?;
            }
            f.write_str(if nodes.len() > LISTED_NEIGHBOURS {
                ", ...]"
            } else {
                "]"
            })
        });
        label.text(key, hint);
    }
}
