//! Draws the steps of one chip one after another, for when the time between them is not known.

use simpler_abi::Nanos;
use simpler_capture::Place;

use super::axis::Axis;
use super::joined::Key;
use super::lanes::Timeline;
use super::{Drawing, labels};
use crate::Error;
use crate::trace::{Destination, Saved, Shift, Trace, Window};

/// A step is followed by a gap of its own length over this.
const GAPS_PER_STEP: u64 = 20;

/// Writes the trace. `add_metadata` is given it first.
pub(crate) fn save(
    steps: &[(Place, Drawing<'_>)],
    destination: Destination,
    window: Window,
    add_metadata: impl FnOnce(&mut Trace<Key<'_>>),
) -> Result<Saved, Error> {
    let axes = Vec::from_iter(steps.iter().map(|(_, it)| Axis::new(&it.profile.swimlane)));
    let mut trace = Trace::new();
    add_metadata(&mut trace);
    let mut shift = Shift::default();
    let mut scenes = Vec::new();
    for (index, (&(place, drawing), axis)) in steps.iter().zip(&axes).enumerate() {
        let mut timeline = Timeline::draw(drawing, axis);
        let length = timeline.trace.end();
        timeline.draw_step(place.step, [Nanos(0), length]);
        _ = trace.absorb(timeline.trace, &shift, |item| Key::Item(index, item));
        scenes.push(timeline.scene);
        let gap = 1 + length.0 / GAPS_PER_STEP;
        shift.time.0 = shift.time.0.saturating_add(length.0).saturating_add(gap);
    }
    trace.save(destination, window, |key, label| {
        if let Key::Item(index, item) = key {
            labels::describe(item, &scenes[*index], label);
            labels::place(steps[*index].0, label);
        }
    })
}
