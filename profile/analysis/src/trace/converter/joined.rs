//! Draws hosts and the captures of their chips on one axis, with arrows from each level to the next.

use rustc_hash::{FxHashMap, FxHashSet};
use simpler_abi::Nanos;
use simpler_capture::Place;

use super::axis::{Axis, HostAxis, Join};
use super::host::{Host, Run, RunIds};
use super::lanes::{Item, STEPS_PID, Timeline};
use super::{Drawing, labels};
use crate::Error;
use crate::trace::host_lanes::{self, Process};
use crate::trace::{Destination, Label, Saved, Shift, SliceId, Trace, Window};

/// Above any pid that Linux gives. A process whose own is taken gets one from here on.
const SPARE_PIDS: u32 = 1 << 22;

/// A capture that has a place on the axis.
pub(crate) struct Placed<'a> {
    pub(crate) drawing: Drawing<'a>,
    pub(crate) ids: &'a RunIds,
    /// `None` if it is the only capture.
    pub(crate) place: Option<Place>,
    /// Whether to mark it as a step.
    pub(crate) is_marked: bool,
    pub(crate) shift: Shift,
    /// An index into the hosts.
    pub(crate) host: usize,
    pub(crate) join: Join,
    pub(crate) run: Option<Run>,
}

pub(crate) enum Key<'a> {
    /// A host, and one of its spans.
    Span(usize, usize),
    /// A capture, and one of its items.
    Item(usize, Item<'a>),
}

/// Writes the trace. `add_metadata` is given it first, with the root's time at zero.
pub(crate) fn save(
    hosts: &[Host],
    parts: &[Placed<'_>],
    destination: Destination,
    window: Window,
    add_metadata: impl FnOnce(&mut Trace<Key<'_>>, Nanos),
) -> Result<Saved, Error> {
    let origin = origin(hosts, parts);
    let axes = Vec::from_iter(parts.iter().map(|part| {
        let host = hosts[part.host].axis(origin);
        Axis::joined(&part.drawing.profile.swimlane, &part.join, host)
    }));

    let mut trace = Trace::new();
    add_metadata(&mut trace, origin);
    let spans = draw_hosts(&mut trace, hosts, parts, origin);
    link_hosts(&mut trace, hosts, &spans);
    let mut scenes = Vec::new();
    for (index, (part, axis)) in parts.iter().zip(&axes).enumerate() {
        let host = &hosts[part.host];
        let mut timeline = Timeline::draw(part.drawing, axis);
        if let Some(place) = part.place.filter(|_| part.is_marked) {
            let whole_run = part
                .run
                .and_then(|run| run.root)
                .map(|it| host.log.interval(it));
            if let Some(interval) = whole_run.or(part.join.extent) {
                timeline.draw_step(place.step, interval.map(|time| axis.host(time)));
            }
        }
        let first = timeline.first_task();
        let moved = trace.absorb(timeline.trace, &part.shift, |item| Key::Item(index, item));
        if let Some(first) = first.map(moved) {
            link_part(&mut trace, part, host, &spans[part.host], first);
        }
        scenes.push(timeline.scene);
    }

    let logs = hosts.iter().map(|host| &host.log);
    let unaligned = logs.flat_map(|log| log.device_spans().into_iter().map(|it| log.span(it)));
    host_lanes::add_unaligned(&mut trace, unaligned);
    trace.save(destination, window, |key, label| match *key {
        Key::Span(host, span) => host_lanes::describe(&hosts[host].log, span, label),
        Key::Item(part, ref item) => {
            labels::describe(item, &scenes[part], label);
            parts[part].describe(item, label);
        }
    })
}

impl Host {
    fn axis(&self, origin: Nanos) -> HostAxis<'_> {
        let clock = self.clock.as_ref();
        HostAxis { origin, clock }
    }
}

impl Placed<'_> {
    fn describe(&self, item: &Item<'_>, label: &mut Label) {
        self.place.inspect(|&place| labels::place(place, label));
        if let (Item::Executed(_), Some(identity)) = (item, &self.ids.dispatch) {
            label.number("run_id", identity.run_id);
            label.number("task_slot", identity.task_slot);
            label.number("dispatch_id", identity.endpoint_dispatch_id);
        }
    }

    /// The process that drove the chip.
    fn pid(&self) -> Option<u32> {
        self.ids.pid().or(self.run.map(|run| run.pid))
    }
}

/// The root's time at the earliest record.
fn origin(hosts: &[Host], parts: &[Placed<'_>]) -> Nanos {
    let placed = hosts.iter().filter(|host| host.is_placed());
    let spans = placed.filter_map(|host| {
        let &first = host.log.host_spans().first()?;
        Some((host, host.log.span(first).ts))
    });
    let records = parts.iter().filter_map(|part| {
        Some((
            &hosts[part.host],
            part.join.start(&part.drawing.profile.swimlane)?,
        ))
    });
    let starts = (spans.chain(records)).map(|(host, time)| host.axis(Nanos(0)).at(time));
    starts.min().unwrap_or_default()
}

/// Returns the slice of each span of each host. A chip's process goes just above its device.
fn draw_hosts(
    trace: &mut Trace<Key<'_>>,
    hosts: &[Host],
    parts: &[Placed<'_>],
    origin: Nanos,
) -> Vec<Vec<Option<SliceId>>> {
    let of_part = |part: &Placed<'_>| part.shift.pid..=part.shift.pid + STEPS_PID;
    let mut taken: FxHashSet<u32> = parts.iter().flat_map(of_part).collect();
    let mut spare = SPARE_PIDS..;
    let draw = |(index, host): (usize, &Host)| {
        if !host.is_placed() {
            return vec![None; host.log.len()];
        }
        let own = || parts.iter().filter(|part| part.host == index);
        let place = |process: Process| {
            let chip = own().find(|part| part.pid() == Some(process.pid));
            let first = chip.or_else(|| own().next().filter(|_| host.node.is_some()));
            let above = first.map_or(0, |part| part.shift.sort_index - 5);
            let prefix = chip.map_or_else(|| host.prefix(), |part| part.shift.prefix.clone());
            let mut pids = [process.pid].into_iter().chain(&mut spare);
            Process {
                pid: pids.find(|&pid| taken.insert(pid)).unwrap_or_default(),
                sort_index: above + process.sort_index,
                name: prefix + &process.name,
            }
        };
        let axis = host.axis(origin);
        let interval = |span| Some(host.log.interval(span).map(|time| axis.at(time)));
        host_lanes::draw(
            &host.log,
            trace,
            |span| Key::Span(index, span),
            place,
            interval,
        )
    };
    hosts.iter().enumerate().map(draw).collect()
}

/// From each dispatch to the span in which its child took it, on the same host or on another.
fn link_hosts(trace: &mut Trace<Key<'_>>, hosts: &[Host], spans: &[Vec<Option<SliceId>>]) {
    let drawn = |leaf| {
        hosts.iter().zip(spans).flat_map(move |(host, slices)| {
            (host.handovers(leaf)).filter_map(|(name, span)| Some((name, slices[span]?)))
        })
    };
    let dispatches: FxHashMap<_, _> = drawn("dispatch").collect();
    for (name, accept) in drawn("accept") {
        if let Some(&dispatch) = dispatches.get(&name) {
            link(trace, "dispatch→accept", dispatch, accept);
        }
    }
}

/// From the host's submit, and from the span that launched the run, to the device's first task.
fn link_part(
    trace: &mut Trace<Key<'_>>,
    part: &Placed<'_>,
    host: &Host,
    spans: &[Option<SliceId>],
    first_task: SliceId,
) {
    let submit = part.ids.dispatch.as_ref().zip(part.join.extent);
    let submit = submit.and_then(|(identity, [_, end])| host.submit(identity, end));
    let runner = part.run.map(|run| run.runner);
    for (name, span) in [("submit→device", submit), ("launch→device", runner)] {
        if let Some(slice) = span.and_then(|span| spans[span]) {
            link(trace, name, slice, first_task);
        }
    }
}

fn link(trace: &mut Trace<Key<'_>>, name: &'static str, from: SliceId, to: SliceId) {
    let [from, to] = [from, to].map(|slice| slice.at(trace.interval(slice)[0]));
    trace.arrow(name, from, to);
}
