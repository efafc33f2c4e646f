//! Builds a timeline for Perfetto.
//!
//! A [`Trace`] gathers tracks, slices, arrows and counters in any order. A slice is only an
//! interval and a small key; its name and arguments are asked for as it is written, so a trace
//! takes far less memory than its file. `layout` makes every decision about what goes where, and a
//! back end, `chrome` or `perfetto`, only spells the result.

mod absorb;
mod chrome;
pub(crate) mod converter;
mod counts;
mod emitter;
mod file;
mod host_lanes;
mod label;
mod layout;
mod origin;
mod perfetto;
pub(crate) mod pipes;
pub(crate) mod span_traces;
#[cfg(test)]
mod tests;
mod window;
mod wire;

use rustc_hash::FxHashSet;
use simpler_abi::Nanos;
use simpler_capture::rows;

pub(crate) use absorb::Shift;
pub use counts::TraceCounts;
pub(crate) use file::{Destination, Saved};
pub(crate) use label::Label;
pub use window::Window;

/// A timeline whose slices are known by keys of type `K`.
pub(crate) struct Trace<K> {
    /// Facts about the whole trace.
    metadata: Vec<(&'static str, serde_json::Value)>,
    /// More keys of the JSON document, each with its finished JSON.
    top_level: Vec<(&'static str, String)>,
    processes: Vec<Process>,
    tracks: Vec<Track>,
    slices: Vec<Slice<K>>,
    arrows: Vec<Arrow>,
    /// The arrows so far that might be added again.
    joined: FxHashSet<(SliceId, SliceId, &'static str)>,
    counters: Vec<Counter>,
}

/// A group of tracks. One with no slices and no counters is not written.
struct Process {
    pid: u32,
    sort_index: u32,
    name: String,
}

/// One actor's slices. It takes as many lanes as their overlaps need: none if it has no slices.
struct Track {
    pid: u32,
    tid: u32,
    name: String,
    /// Whether a slice that lies inside another shares its lane.
    nests: bool,
    clock: Clock,
}

/// What a track's times count from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    /// The trace's time axis, which arrows and counters are on too.
    Main,
    /// A device's own zero, whose place on that axis is unknown.
    Device,
}

impl Clock {
    const ALL: [Self; 2] = [Self::Main, Self::Device];
}

struct Slice<K> {
    track: TrackId,
    start: Nanos,
    end: Nanos,
    key: K,
}

struct Arrow {
    name: &'static str,
    from: Point,
    to: Point,
}

/// One quantity over time. The series of one name are shown together.
struct Counter {
    pid: u32,
    name: &'static str,
    series: &'static str,
    samples: Vec<(Nanos, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TrackId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SliceId(usize);

/// An instant in a slice, where an arrow begins or ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    slice: SliceId,
    time: Nanos,
}

impl SliceId {
    /// The instant in this slice that is nearest to `time`.
    pub(crate) fn at(self, time: Nanos) -> Point {
        Point { slice: self, time }
    }
}

impl<K> Trace<K> {
    pub(crate) fn new() -> Self {
        Self {
            metadata: Vec::new(),
            top_level: Vec::new(),
            processes: Vec::new(),
            tracks: Vec::new(),
            slices: Vec::new(),
            arrows: Vec::new(),
            joined: FxHashSet::default(),
            counters: Vec::new(),
        }
    }

    pub(crate) fn metadata(&mut self, key: &'static str, value: impl serde::Serialize) {
        let value = serde_json::to_value(value).expect("facts are numbers, texts and lists");
        self.metadata.push((key, value));
    }

    /// Adds a key beside `traceEvents`. Protobuf keeps the JSON as a piece of metadata.
    pub(crate) fn top_level(&mut self, key: &'static str, value: impl serde::Serialize) {
        let mut json = Vec::new();
        rows::write(&mut json, &value).expect("facts are numbers, texts and lists");
        let json = String::from_utf8(json).expect("JSON is text");
        self.top_level.push((key, json));
    }

    pub(crate) fn process(&mut self, pid: u32, sort_index: u32, name: String) {
        self.processes.push(Process {
            pid,
            sort_index,
            name,
        });
    }

    /// Adds a track. Its first lane gets `tid`, and further lanes the free ids above that.
    pub(crate) fn track(&mut self, pid: u32, tid: u32, name: String) -> TrackId {
        self.tracks.push(Track {
            pid,
            tid,
            name,
            nests: false,
            clock: Clock::Main,
        });
        TrackId(self.tracks.len() - 1)
    }

    /// Adds a track on which slices nest, as a thread's spans do. Equal intervals nest in the order
    /// they were added, and only a partial overlap opens a further lane.
    pub(crate) fn nested_track(&mut self, pid: u32, tid: u32, name: String) -> TrackId {
        let track = self.track(pid, tid, name);
        self.tracks[track.0].nests = true;
        track
    }

    /// Adds a nested track for raw readings of a device's clock. Its slices take no arrows.
    pub(crate) fn device_clock_track(&mut self, pid: u32, tid: u32, name: String) -> TrackId {
        let track = self.nested_track(pid, tid, name);
        self.tracks[track.0].clock = Clock::Device;
        track
    }

    /// Adds a slice. Slices with equal times are drawn in the order they were added, so add causes
    /// before their effects.
    pub(crate) fn slice(&mut self, track: TrackId, [start, end]: [Nanos; 2], key: K) -> SliceId {
        self.slices.push(Slice {
            track,
            start,
            end: end.max(start),
            key,
        });
        SliceId(self.slices.len() - 1)
    }

    /// The start and end that a slice was added with.
    pub(crate) fn interval(&self, slice: SliceId) -> [Nanos; 2] {
        let slice = &self.slices[slice.0];
        [slice.start, slice.end]
    }

    /// The latest end of any slice.
    pub(crate) fn end(&self) -> Nanos {
        let ends = self.slices.iter().map(|slice| slice.end);
        ends.max().unwrap_or_default()
    }

    /// Adds an arrow. Two slices get at most one of each name: the first.
    pub(crate) fn arrow(&mut self, name: &'static str, from: Point, to: Point) {
        if self.joined.insert((from.slice, to.slice, name)) {
            self.distinct_arrow(name, from, to);
        }
    }

    /// The same but faster, for an arrow that the caller adds only once.
    pub(crate) fn distinct_arrow(&mut self, name: &'static str, from: Point, to: Point) {
        self.arrows.push(Arrow { name, from, to });
    }

    /// Adds a series of `(time, value)` samples, unless it never leaves zero.
    pub(crate) fn counter(
        &mut self,
        pid: u32,
        name: &'static str,
        series: &'static str,
        mut samples: Vec<(Nanos, u64)>,
    ) {
        samples.sort_by_key(|&(time, _)| time);
        samples.dedup_by_key(|&mut (_, value)| value);
        if samples.iter().any(|&(_, value)| value != 0) {
            self.counters.push(Counter {
                pid,
                name,
                series,
                samples,
            });
        }
    }
}
