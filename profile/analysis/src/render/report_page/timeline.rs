//! The timeline's controls and data. `timeline.js` draws it.

use maud::{Markup, html};
use serde::Serialize;

use super::class_of;
use crate::passes::report::Device;
use crate::render::page::{self, Column};
use crate::render::tasks::{self, Tasks};
use crate::render::text::{Printable, counted};

/// About the most changes of cause that a page holds.
const STRETCHES: u64 = 20_000;

/// Times are in nanoseconds since the first kernel's start.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    span: u64,
    lanes: Vec<Lane>,
    /// The lane of each step of the critical path, and its place there.
    path_lanes: Column,
    path_slices: Column,
    /// The title and the colour of each cause.
    causes: Vec<[&'static str; 2]>,
    /// The end of each stretch of the path, and its place in `causes`.
    stretches: Vec<(u64, usize)>,
}

/// One core's slices.
#[derive(Default, Serialize)]
struct Lane {
    name: String,
    /// From the end of the slice before.
    gap: Column,
    length: Column,
    /// Its task's number, less that of the slice before.
    node: Column,
    /// Its place in the palette.
    kernel: Column,
}

/// For each row, whether a page with `room` for so many holds it: the critical path first, and then
/// the longest.
pub(super) fn held_rows(device: &Device<'_>, room: usize) -> Vec<bool> {
    let rows = &device.schedule.swimlane.tasks;
    let mut is_held = vec![true; rows.len()];
    if let excess @ 1.. = rows.len().saturating_sub(room) {
        let lengths = rows.iter().map(|row| (false, row.end.since(row.start)));
        let mut worth = Vec::from_iter(lengths.zip(0..rows.len()));
        (device.path_rows.iter()).for_each(|&row| worth[row].0.0 = true);
        let (least, ..) = worth.select_nth_unstable(excess);
        least.iter().for_each(|&(_, row)| is_held[row] = false);
    }
    is_held
}

/// `tasks` must hold the task of each row that `is_held`.
pub(super) fn timeline(device: &Device<'_>, tasks: &Tasks<'_>, is_held: &[bool]) -> Markup {
    let mut data = Data {
        span: device.schedule.makespan_ns(),
        ..Data::default()
    };
    data.add_lanes(device, tasks, is_held);
    data.add_stretches(device);
    let left_out = is_held.iter().filter(|&&it| !it).count();
    html! {
        div.timeline {
            div.controls {
                (tasks::search_box("Search the timeline"))
                label { input type="checkbox" name="path" autocomplete="off" checked; " Critical path" }
                (tasks::zoom_buttons())
            }
            output.faint name="pointed" {
                "Click a task to see its producers. Drag to pan; pinch, or scroll with Ctrl, to zoom."
            }
            canvas tabindex="0" role="img" aria-label="Each core's kernels over time" {}
            noscript { "The timeline is drawn by a script, which this browser does not run." }
            p.keys.faint {
                (tasks.palette.keys())
                @if !device.path_rows.is_empty() { span { i.outlined {} "Critical path" } }
                span { i.picked {} "The selection, its producers and its consumers" }
            }
            @if !data.causes.is_empty() {
                p.keys.faint {
                    span { "The top lane is what the path waited for:" }
                    @for [title, class] in &data.causes { span { i class=(class) {} (title) } }
                }
            }
            (page::embed("timeline", &data))
        }
        @if left_out != 0 {
            p.warning {
                "To keep the page small, it leaves out " (Printable(counted(left_out, "execution")))
                ", the shortest first. The run's trace has them all."
            }
        }
        div.slowest {}
    }
}

impl Data {
    fn add_lanes(&mut self, device: &Device<'_>, tasks: &Tasks<'_>, is_held: &[bool]) {
        let schedule = device.schedule;
        let graph = schedule.graph;
        let rows = &schedule.swimlane.tasks;
        let mut places = vec![[0; 2]; rows.len()];
        for core in schedule.cores() {
            let mut lane = Lane {
                name: format!("{} {}", graph.kind_of_row(core[0]), rows[core[0]].core.0),
                ..Lane::default()
            };
            let mut last_end = 0;
            let mut last_task = 0;
            for (slice, &row) in core.iter().filter(|&&row| is_held[row]).enumerate() {
                let start = schedule.instant(rows[row].start);
                let end = schedule.instant(rows[row].end).max(start);
                let task = tasks.places[graph.node_of_row(row)].map_or(0, u64::from);
                places[row] = [self.lanes.len(), slice];
                lane.gap.push_change(last_end, start);
                lane.length.push_change(start, end);
                lane.node.push_change(last_task, task);
                (lane.kernel).push(tasks.palette.place(graph.function_of_row(row)));
                last_end = end;
                last_task = task;
            }
            self.lanes.push(lane);
        }
        for &row in device.path_rows.iter().filter(|&&row| is_held[row]) {
            let [lane, slice] = places[row];
            self.path_lanes.push(lane);
            self.path_slices.push(slice);
        }
    }

    fn add_stretches(&mut self, device: &Device<'_>) {
        let Some((_, blame)) = &device.path else {
            return;
        };
        let is_dense = blame.stretches.len() as u64 > STRETCHES;
        let grain = if is_dense {
            self.span.div_ceil(STRETCHES).max(1)
        } else {
            1
        };
        let mut kept = 0;
        for &(cause, end) in &blame.stretches {
            // Sampled at even instants, each cause keeps its share.
            if end / grain == kept / grain && end != self.span {
                continue;
            }
            kept = end;
            let words = [cause.title(), class_of(cause)];
            if !self.causes.contains(&words) {
                self.causes.push(words);
            }
            let place = self.causes.iter().position(|it| *it == words);
            self.stretches.extend(place.map(|place| (end, place)));
        }
    }
}
