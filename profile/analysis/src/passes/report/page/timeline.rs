//! The timeline's controls and data. `timeline.js` draws it.

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::passes::report::Device;
use crate::render::page;
use crate::render::text::{Markup, Printable, counted};

/// The most executions that a page holds, which is about 7 MB.
const SLICES: usize = 250_000;
/// About the most changes of cause that it holds.
const STRETCHES: u64 = 20_000;
/// As many as `report.css` has. Further kernels share one.
const COLOURS: usize = 8;

pub(super) struct Timeline<'a>(pub(super) &'a Device<'a>);

/// Times are in nanoseconds since the first kernel's start.
#[derive(Default, Serialize)]
struct Data {
    span: u64,
    kernels: Vec<String>,
    colours: usize,
    lanes: Vec<Lane>,
    /// The lane and the slice of each step.
    path: Vec<[usize; 2]>,
    /// The title and the colour of each cause.
    causes: Vec<[&'static str; 2]>,
    /// The end of each stretch of the path, and its place in `causes`.
    stretches: Vec<(u64, usize)>,
}

/// One core's slices, in columns.
#[derive(Default, Serialize)]
struct Lane {
    name: String,
    /// From the start before.
    step: Vec<u64>,
    length: Vec<u64>,
    kernel: Vec<usize>,
    task: Vec<String>,
}

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let data = Data::new(self.0);
        write!(
            f,
            "<div class='timeline'>{}<p class='keys faint'>",
            include_str!("timeline.html")
        )?;
        for (index, name) in data.kernels.iter().take(COLOURS).enumerate() {
            write!(
                f,
                "<span><i class='kernel{index}'></i>{}</span>",
                Markup(name)
            )?;
        }
        if data.kernels.len() > COLOURS {
            f.write_str("<span><i></i>Others</span>")?;
        }
        if !data.path.is_empty() {
            f.write_str("<span><i class='critical'></i>Critical path</span></p>")?;
            f.write_str(
                "<p class='keys faint'><span>The top lane is what the path waited for:</span>",
            )?;
        }
        for [title, class] in &data.causes {
            write!(f, "<span><i class='{class}'></i>{title}</span>")?;
        }
        writeln!(f, "</p>{}</div>", page::embed(&data))?;
        let held: usize = data.lanes.iter().map(|lane| lane.step.len()).sum();
        if let left_out @ 1.. = self.0.schedule.swimlane.tasks.len() - held {
            writeln!(
                f,
                "<p class='warning'>To keep the page small, it leaves out {}, the shortest first. \
                 <kbd>simpler swimlane-converter</kbd> draws them all.</p>",
                counted(left_out, "execution")
            )?;
        }
        Ok(())
    }
}

impl Data {
    fn new(device: &Device<'_>) -> Self {
        let names = device.kernels.iter();
        let mut data = Self {
            span: device.schedule.makespan_ns(),
            kernels: names.map(|it| Printable(&it.name).to_string()).collect(),
            colours: COLOURS,
            ..Self::default()
        };
        data.add_lanes(device);
        data.add_stretches(device);
        data
    }

    fn add_lanes(&mut self, device: &Device<'_>) {
        let (schedule, rows) = (device.schedule, &device.schedule.swimlane.tasks);
        let path = &device.path_rows;
        let is_held = held(device, path);
        let functions = device.kernels.iter().map(|kernel| kernel.function);
        let kernels: FxHashMap<_, _> = functions.zip(0..).collect();
        let instant =
            |stamp: simpler_abi::Cycles| schedule.nanos(stamp.since(schedule.first_start));
        let mut places = vec![[0; 2]; rows.len()];
        for core in schedule.cores() {
            let id = rows[core[0]].core.0;
            let (mut lane, mut before) = (Lane::default(), 0);
            lane.name = format!("{} {id}", schedule.swimlane.core_kinds[id as usize]);
            for &index in core.iter().filter(|&&row| is_held[row]) {
                let (row, start) = (&rows[index], instant(rows[index].start));
                places[index] = [self.lanes.len(), lane.step.len()];
                lane.step
                    .push(start - std::mem::replace(&mut before, start));
                lane.length.push(instant(row.end).saturating_sub(start));
                lane.kernel
                    .push(kernels[&schedule.graph.function_of_row(index)]);
                lane.task.push(row.task.to_string());
            }
            self.lanes.push(lane);
        }
        let steps = path.iter().filter(|&&row| is_held[row]);
        self.path = steps.map(|&row| places[row]).collect();
    }

    fn add_stretches(&mut self, device: &Device<'_>) {
        let Some((_, blame)) = &device.path else {
            return;
        };
        let is_dense = blame.stretches.len() as u64 > STRETCHES;
        let grain = if is_dense {
            self.span.div_ceil(STRETCHES)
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
            let words = [cause.title(), cause.class()];
            if !self.causes.contains(&words) {
                self.causes.push(words);
            }
            let place = self.causes.iter().position(|it| *it == words);
            self.stretches.extend(place.map(|place| (end, place)));
        }
    }
}

/// For each row, whether the page has room for it. The path comes first, and then the longest.
fn held(device: &Device<'_>, path: &[usize]) -> Vec<bool> {
    let rows = &device.schedule.swimlane.tasks;
    let mut is_held = vec![true; rows.len()];
    if let excess @ 1.. = rows.len().saturating_sub(SLICES) {
        let lengths = rows.iter().map(|row| (false, row.end.since(row.start)));
        let mut worth = Vec::from_iter(lengths.zip(0..rows.len()));
        path.iter().for_each(|&row| worth[row].0.0 = true);
        let (least, ..) = worth.select_nth_unstable(excess);
        least.iter().for_each(|&(_, row)| is_held[row] = false);
    }
    is_held
}
