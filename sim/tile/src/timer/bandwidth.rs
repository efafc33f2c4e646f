//! The bandwidth that all cores share.
//!
//! Each transfer under way asks for its own pipe's rate. While they ask for more than the cache has,
//! all are slowed by one factor. Those that go on to the memory are slowed by another, likewise.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::chip::{CACHE_BANDWIDTH, MEMORY_BANDWIDTH};
use super::{Place, Time, whole};

/// Rates are whole bytes a microsecond, so that their sums do not drift.
const MICROSECOND: f64 = 1000.0;

/// What a transfer asks for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    /// Its time on an idle chip.
    pub(super) nanos: f64,
    pub(super) cache_bytes: u64,
    pub(super) memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    /// Its group's progress when it ends.
    end: Time,
    place: Place,
    cache_rate: u64,
    memory_rate: u64,
}

/// Transfers that are slowed alike.
#[derive(Debug, Default)]
struct Group {
    /// How much of its time on an idle chip a transfer would have done since time began.
    progress: f64,
    speed: f64,
    flows: BinaryHeap<Reverse<Flow>>,
    cache_rate: u64,
    memory_rate: u64,
}

impl Group {
    fn time_left(&self) -> f64 {
        let left = |flow: &Reverse<Flow>| (flow.0.end.nanos() - self.progress).max(0.0);
        (self.flows.peek()).map_or(f64::INFINITY, |flow| left(flow) / self.speed)
    }
}

#[derive(Debug, Default)]
pub(super) struct Bandwidth {
    now: f64,
    /// Those that stay in the cache, and the others.
    groups: [Group; 2],
}

impl Bandwidth {
    pub(super) fn begin(&mut self, time: f64, place: Place, demand: Demand) {
        self.reach(time);
        let rate = |bytes: u64| whole(bytes as f64 * MICROSECOND / demand.nanos);
        let group = &mut self.groups[usize::from(demand.memory_bytes > 0)];
        let flow = Flow {
            end: Time::new(group.progress + demand.nanos),
            place,
            cache_rate: rate(demand.cache_bytes),
            memory_rate: rate(demand.memory_bytes),
        };
        group.cache_rate += flow.cache_rate;
        group.memory_rate += flow.memory_rate;
        group.flows.push(Reverse(flow));
        self.share();
    }

    /// When the next transfer ends, unless another begins first.
    pub(super) fn next_end(&self) -> f64 {
        self.now + self.groups[0].time_left().min(self.groups[1].time_left())
    }

    /// Ends that transfer.
    pub(super) fn end(&mut self) -> Option<(f64, Place)> {
        let first = usize::from(self.groups[1].time_left() < self.groups[0].time_left());
        let time = self.next_end();
        let group = &mut self.groups[first];
        let Reverse(flow) = group.flows.pop()?;
        group.cache_rate -= flow.cache_rate;
        group.memory_rate -= flow.memory_rate;
        self.reach(time);
        self.share();
        Some((time, flow.place))
    }

    fn reach(&mut self, time: f64) {
        let passed = (time - self.now).max(0.0);
        self.now += passed;
        for group in &mut self.groups {
            group.progress += passed * group.speed;
        }
    }

    fn share(&mut self) {
        let factor = |bandwidth: f64, asked: f64| (bandwidth * MICROSECOND / asked).min(1.0);
        let [hits, misses] = &mut self.groups;
        let of_memory = factor(MEMORY_BANDWIDTH, misses.memory_rate as f64);
        let asked = hits.cache_rate as f64 + misses.cache_rate as f64 * of_memory;
        hits.speed = factor(CACHE_BANDWIDTH, asked);
        misses.speed = hits.speed * of_memory;
    }
}
