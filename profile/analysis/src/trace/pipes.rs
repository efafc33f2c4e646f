//! Draws a lane for each pipe of each core.

use simpler_abi::Nanos;
use simpler_capture::pipe_trace::{PipeTrace, Slice};

use super::{Label, SliceId, Trace, TrackId};

/// The lanes of a pipe take the thread ids that follow its own.
pub(super) const TIDS_PER_PIPE: u32 = 1000;

/// A trace with a process for each core. [`describe`] labels its slices.
pub(crate) fn draw(pipes: &PipeTrace) -> Trace<&Slice> {
    let mut trace = Trace::new();
    let mut tracks = vec![TrackId(0); pipes.tracks.len()];
    let order = pipes.tracks_in_order();
    let cores = order.chunk_by(|&a, &b| pipes.tracks[a].core == pipes.tracks[b].core);
    for (core, pid) in cores.zip(1..) {
        trace.process(pid, pid, pipes.tracks[core[0]].core.clone());
        for (&index, place) in core.iter().zip(1u32..) {
            let tid = place.wrapping_mul(TIDS_PER_PIPE);
            tracks[index] = trace.track(pid, tid, pipes.tracks[index].pipe.clone());
        }
    }
    add_slices(&mut trace, pipes, &tracks, |time| time, |slice| slice);
    trace
}

/// Adds each slice, at the times that `place` gives, and each flow.
pub(super) fn add_slices<'a, K>(
    trace: &mut Trace<K>,
    pipes: &'a PipeTrace,
    tracks: &[TrackId],
    place: impl Fn(Nanos) -> Nanos,
    key: impl Fn(&'a Slice) -> K,
) -> Vec<SliceId> {
    // A cycle is under a nanosecond. Given a length here, short instructions spread over lanes;
    // left to the layout, each would delay the next.
    let add = |slice: &'a Slice| {
        let times = [slice.start, slice.end.max(Nanos(slice.start.0 + 1))];
        trace.slice(tracks[slice.track], times.map(&place), key(slice))
    };
    let slices: Vec<_> = pipes.slices.iter().map(add).collect();
    for flow in &pipes.flows {
        let [from, to] = flow.map(|index| slices[index].at(place(pipes.slices[index].end)));
        trace.arrow("flag", from, to);
    }
    slices
}

pub(crate) fn describe(slice: &&Slice, label: &mut Label) {
    label.title("pipe", &slice.name);
    for (key, value) in &slice.args {
        label.text(key.clone(), value);
    }
}
