//! Decides where slices and arrows go, so that a viewer shows every one of them.
//!
//! Perfetto drops a slice that partly overlaps another on its lane, and ties an arrow to the
//! innermost slice that is open on the lane at the arrow's time. So on a flat track no two slices
//! of a lane share an instant:
//!
//! - A slice that overlaps another goes to a further lane of its track.
//! - A slice of no length is drawn 1 ns long. Whatever starts in that nanosecond on the same lane
//!   is moved to just after it, and later slices on other lanes move too if they must, so that the
//!   order of starts is kept.
//!
//! On a nested track a slice may also lie wholly inside another. Times change there only so that a
//! slice with an arrow has its first nanosecond to itself.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use simpler_abi::Nanos;

use super::{Arrow, Point, Slice, Trace, Track};

/// Each slice tries these lanes in turn, so there must be few. Any further ones are flat.
const NESTING_LANES: usize = 8;

/// A row of slices that do not partly overlap.
pub(super) struct Lane {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) name: String,
}

pub(super) struct Layout {
    pub(super) lanes: Vec<Lane>,
    /// An index into `lanes` for each slice that is drawn.
    pub(super) lane_of: Vec<usize>,
    /// Those slices' indices, by rising start; a slice comes before those inside it.
    pub(super) order: Vec<usize>,
    pub(super) backward_arrows: usize,
    pub(super) tied_arrows: usize,
}

/// Gives the slices that `order` lists, and the arrows, the times they are drawn at. Removes what
/// is not to be drawn.
pub(super) fn arrange<K>(trace: &mut Trace<K>, mut order: Vec<usize>) -> Layout {
    let Trace {
        slices,
        arrows,
        tracks,
        ..
    } = trace;
    let tracks = &**tracks;
    let distinct = arrows.len();
    arrows.retain(|arrow| slices[arrow.from.slice.0].start <= slices[arrow.to.slice.0].end);
    let forward = arrows.len();

    let nests = |slice: &Slice<K>| tracks[slice.track.0].nests;
    order.sort_by_cached_key(|&index| {
        let slice @ &Slice { start, end, .. } = &slices[index];
        (start, if nests(slice) { !end.0 } else { end.0 })
    });

    let mut packer = Packer::new(tracks);
    if tracks.iter().any(|track| track.nests) {
        let ends = (arrows.iter()).flat_map(|it| [it.from.slice.0, it.to.slice.0]);
        let pinned = ends.filter(|&index| nests(&slices[index]));
        packer.covered_from = pinned.map(|index| (index, Nanos(u64::MAX))).collect();
    }
    let mut lane_of = vec![0; slices.len()];
    for &index in &order {
        let slice = &mut slices[index];
        let nested = nests(slice).then(|| packer.nest(index, slice)).flatten();
        lane_of[index] = nested.unwrap_or_else(|| packer.place(slice));
    }

    arrows.retain_mut(|arrow| aim(arrow, slices, &packer.covered_from));

    let lane_pids = packer.lanes.iter().map(|lane| lane.pid);
    let counter_pids = trace.counters.iter().map(|counter| counter.pid);
    let used: FxHashSet<u32> = lane_pids.chain(counter_pids).collect();
    trace
        .processes
        .retain(|process| used.contains(&process.pid));
    Layout {
        lanes: packer.lanes,
        lane_of,
        order,
        backward_arrows: distinct - forward,
        tied_arrows: forward - arrows.len(),
    }
}

/// Moves the ends of an arrow to instants at which their slices are the innermost. False if it
/// cannot then point forward.
fn aim<K>(arrow: &mut Arrow, slices: &[Slice<K>], covered_from: &FxHashMap<usize, Nanos>) -> bool {
    let within = |point: Point, time: Nanos| {
        let Slice { start, end, .. } = slices[point.slice.0];
        let end = covered_from
            .get(&point.slice.0)
            .map_or(end, |&it| it.min(end));
        time.min(Nanos(end.0 - 1)).max(start)
    };
    let source_start = slices[arrow.from.slice.0].start;
    arrow.to.time = within(arrow.to, arrow.to.time.max(source_start));
    arrow.from.time = within(arrow.from, arrow.from.time.min(arrow.to.time));
    arrow.from.time <= arrow.to.time
}

/// Puts each slice, taken by rising start, on the first lane of its track that has room.
struct Packer<'a> {
    tracks: &'a [Track],
    occupancy: Vec<Occupancy>,
    lanes: Vec<Lane>,
    /// Where each flat lane's last slice is drawn to end.
    drawn_ends: Vec<Nanos>,
    /// Where the last flat slice of all is drawn to start.
    drawn_start: Nanos,
    /// Each `(pid, tid)` that a track asks for or a lane has, and whether a lane has it.
    taken: FxHashMap<(u32, u32), bool>,
    /// For each slice of a nested track that has an arrow: where the first slice inside it starts.
    covered_from: FxHashMap<usize, Nanos>,
}

/// The lanes of one track.
#[derive(Default)]
struct Occupancy {
    /// The lanes that nest, each with its open slices.
    stacks: Vec<(usize, Vec<Open>)>,
    free: BinaryHeap<Reverse<usize>>,
    /// Each with the true end of its last slice.
    busy: BinaryHeap<Reverse<(Nanos, usize)>>,
    opened: usize,
    last_tid: u32,
}

struct Open {
    slice: usize,
    /// The earliest that a slice inside it may start.
    inside: Nanos,
    end: Nanos,
}

impl<'a> Packer<'a> {
    fn new(tracks: &'a [Track]) -> Self {
        Self {
            tracks,
            occupancy: tracks.iter().map(|_| Occupancy::default()).collect(),
            lanes: Vec::new(),
            drawn_ends: Vec::new(),
            drawn_start: Nanos(0),
            taken: tracks.iter().map(|it| ((it.pid, it.tid), false)).collect(),
            covered_from: FxHashMap::default(),
        }
    }

    /// Returns the slice's lane, unless it partly overlaps a slice on every lane that nests.
    fn nest<K>(&mut self, index: usize, slice: &mut Slice<K>) -> Option<usize> {
        let track = slice.track.0;
        let own = u64::from(self.covered_from.contains_key(&index));
        for position in 0..NESTING_LANES {
            if position == self.occupancy[track].stacks.len() {
                let lane = self.open_lane(track);
                self.occupancy[track].stacks.push((lane, Vec::new()));
            }
            let (lane, stack) = &mut self.occupancy[track].stacks[position];
            while stack.pop_if(|open| open.end <= slice.start).is_some() {}
            let outer = stack.last();
            let start = outer.map_or(slice.start, |outer| outer.inside.max(slice.start));
            let inside = Nanos(start.0.saturating_add(own));
            let end = slice.end.max(inside);
            if outer.is_some_and(|outer| outer.end < end) {
                continue;
            }
            if let Some(covered) = outer.and_then(|it| self.covered_from.get_mut(&it.slice)) {
                *covered = start.min(*covered);
            }
            (slice.start, slice.end) = (start, end);
            stack.push(Open {
                slice: index,
                inside,
                end,
            });
            return Some(*lane);
        }
        None
    }

    /// Returns the slice's lane, which is flat.
    fn place<K>(&mut self, slice: &mut Slice<K>) -> usize {
        let track = slice.track.0;
        let Occupancy { free, busy, .. } = &mut self.occupancy[track];
        while let Some(&Reverse((end, lane))) = busy.peek()
            && end <= slice.start
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let lane = match free.pop() {
            Some(Reverse(lane)) => lane,
            None => self.open_lane(track),
        };
        self.occupancy[track].busy.push(Reverse((slice.end, lane)));

        slice.start = slice.start.max(self.drawn_start).max(self.drawn_ends[lane]);
        slice.end = slice.end.max(Nanos(slice.start.0.saturating_add(1)));
        (self.drawn_start, self.drawn_ends[lane]) = (slice.start, slice.end);
        lane
    }

    fn open_lane(&mut self, track: usize) -> usize {
        let &Track {
            pid, tid, ref name, ..
        } = &self.tracks[track];
        let occupancy = &mut self.occupancy[track];
        occupancy.opened += 1;
        let mut name = name.clone();
        if occupancy.opened == 1 {
            occupancy.last_tid = tid;
        } else {
            name = format!("{name} ({})", occupancy.opened);
        }
        if self.taken[&(pid, tid)] {
            while self.taken.contains_key(&(pid, occupancy.last_tid)) {
                occupancy.last_tid = occupancy.last_tid.wrapping_add(1);
            }
        }
        let tid = occupancy.last_tid;
        self.taken.insert((pid, tid), true);
        self.lanes.push(Lane { pid, tid, name });
        self.drawn_ends.push(Nanos(0));
        self.lanes.len() - 1
    }
}
