//! Draws runs one after another on the device's clock, for when the time between them is not known.

use rustc_hash::FxHashMap;
use simpler_abi::Nanos;
use simpler_capture::Place;

use super::axis::Axis;
use super::joined::Key;
use super::lanes::Timeline;
use super::{Drawing, labels};
use crate::Error;
use crate::trace::{Destination, Saved, Shift, Trace, Window};

/// A run is followed by a gap of its own length over this.
const GAPS_PER_RUN: u64 = 20;

/// One capture.
pub(crate) struct Step<'a> {
    pub(crate) place: Place,
    pub(crate) drawing: Drawing<'a>,
    /// Tells its chip's lanes from those of others.
    pub(crate) shift: Shift,
    /// Which of its host's runs it belongs to, and how long after that run's start it begins.
    pub(crate) run: u64,
    pub(crate) start: Nanos,
}

/// Writes the trace, in which each host begins at zero. `add_metadata` is given it first.
pub(crate) fn save(
    mut steps: Vec<Step<'_>>,
    destination: Destination,
    window: Window,
    add_metadata: impl FnOnce(&mut Trace<Key<'_>>),
) -> Result<Saved, Error> {
    steps.sort_by_key(|it| (it.place.node, it.run, it.start, it.place));
    let axes = Vec::from_iter(
        steps
            .iter()
            .map(|it| Axis::new(&it.drawing.profile.swimlane)),
    );
    let mut trace = Trace::new();
    add_metadata(&mut trace);
    let mut scenes = Vec::new();
    for host in steps.chunk_by(|a, b| a.place.node == b.place.node) {
        let mut run_start = 0u64;
        for run in host.chunk_by(|a, b| a.run == b.run) {
            let mut chip_ends = FxHashMap::<_, u64>::default();
            for step in run {
                let index = scenes.len();
                let mut timeline = Timeline::draw(step.drawing, &axes[index]);
                let length = timeline.trace.end();
                timeline.draw_step(step.place.step, [Nanos(0), length]);
                let chip_end = chip_ends.entry(step.place.rank).or_default();
                let start = step.start.0.max(*chip_end);
                *chip_end = start.saturating_add(length.0);
                let shift = Shift {
                    time: Nanos(run_start.saturating_add(start)),
                    ..step.shift.clone()
                };
                _ = trace.absorb(timeline.trace, &shift, |item| Key::Item(index, item));
                scenes.push(timeline.scene);
            }
            let length = chip_ends.into_values().max().unwrap_or(0);
            run_start =
                (run_start.saturating_add(length)).saturating_add(1 + length / GAPS_PER_RUN);
        }
    }
    trace.save(destination, window, |key, label| {
        if let Key::Item(index, item) = key {
            labels::describe(item, &scenes[*index], label);
            labels::place(steps[*index].place, label);
        }
    })
}
