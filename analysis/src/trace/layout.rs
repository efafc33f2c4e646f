//! Decides where slices and arrows go, so that a viewer shows every one of them.
//!
//! Perfetto drops a slice that partly overlaps another on its lane, and ties an arrow to whichever
//! slice is open on the lane at the arrow's time. So no two slices on a lane share an instant:
//!
//! - A slice that overlaps another goes to a further lane of its track.
//! - A slice of no length is drawn 1 ns long. Whatever starts in that nanosecond on the same lane
//!   is moved to just after it, and later slices on other lanes move too if they must, so that the
//!   order of starts is kept.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;
use simpler_abi::Nanos;

use super::{Arrow, Slice, Trace, Track};

/// A row of slices that do not overlap.
pub(super) struct Lane {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) name: String,
}

pub(super) struct Layout {
    pub(super) lanes: Vec<Lane>,
    /// An index into `lanes` for each slice.
    pub(super) lane_of: Vec<usize>,
    /// The slices' indices, by rising start.
    pub(super) order: Vec<usize>,
    pub(super) backward_arrows: usize,
    pub(super) tied_arrows: usize,
}

/// Gives slices and arrows the times they are drawn at, and removes what is not to be drawn.
pub(super) fn arrange<K>(trace: &mut Trace<K>) -> Layout {
    let (slices, arrows) = (&mut trace.slices, &mut trace.arrows);
    let identity = |arrow: &Arrow| (arrow.from.slice, arrow.to.slice, arrow.name);
    arrows.sort_by_key(identity);
    arrows.dedup_by_key(|arrow| identity(arrow));
    let distinct = arrows.len();
    arrows.retain(|arrow| slices[arrow.from.slice.0].start <= slices[arrow.to.slice.0].end);
    let forward = arrows.len();

    let mut order: Vec<usize> = (0..slices.len()).collect();
    order.sort_by_key(|&index| (slices[index].start, slices[index].end));

    let mut packer = Packer::new(&trace.tracks);
    let mut lane_of = vec![0; slices.len()];
    for &index in &order {
        lane_of[index] = packer.place(&mut slices[index]);
    }

    arrows.retain_mut(|arrow| aim(arrow, slices));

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

/// Moves the ends of an arrow into their slices. False if it cannot then point forward.
fn aim<K>(arrow: &mut Arrow, slices: &[Slice<K>]) -> bool {
    let (source, target) = (&slices[arrow.from.slice.0], &slices[arrow.to.slice.0]);
    let within = |slice: &Slice<K>, time: Nanos| time.min(Nanos(slice.end.0 - 1)).max(slice.start);
    arrow.to.time = within(target, arrow.to.time.max(source.start));
    arrow.from.time = within(source, arrow.from.time.min(arrow.to.time));
    arrow.from.time <= arrow.to.time
}

/// Puts each slice, taken by rising start, on the first free lane of its track.
struct Packer<'a> {
    tracks: &'a [Track],
    occupancy: Vec<Occupancy>,
    lanes: Vec<Lane>,
    /// Where each lane's last slice is drawn to end.
    drawn_ends: Vec<Nanos>,
    /// Where the last slice of all is drawn to start.
    drawn_start: Nanos,
    /// Each `(pid, tid)` that a lane has.
    taken: FxHashSet<(u32, u32)>,
}

/// The lanes of one track.
#[derive(Default)]
struct Occupancy {
    free: BinaryHeap<Reverse<usize>>,
    /// Each with the true end of its last slice.
    busy: BinaryHeap<Reverse<(Nanos, usize)>>,
    last_tid: u32,
}

impl<'a> Packer<'a> {
    fn new(tracks: &'a [Track]) -> Self {
        Self {
            tracks,
            occupancy: tracks.iter().map(|_| Occupancy::default()).collect(),
            lanes: Vec::new(),
            drawn_ends: Vec::new(),
            drawn_start: Nanos(0),
            taken: FxHashSet::default(),
        }
    }

    /// Returns the slice's lane.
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
        let Track { pid, tid, name } = &self.tracks[track];
        let occupancy = &mut self.occupancy[track];
        occupancy.last_tid = occupancy.last_tid.max(*tid);
        while !self.taken.insert((*pid, occupancy.last_tid)) {
            occupancy.last_tid += 1;
        }
        let name = match occupancy.busy.len() {
            0 => name.clone(),
            others => format!("{name} ({})", others + 1),
        };
        self.lanes.push(Lane {
            pid: *pid,
            tid: occupancy.last_tid,
            name,
        });
        self.drawn_ends.push(Nanos(0));
        self.lanes.len() - 1
    }
}
