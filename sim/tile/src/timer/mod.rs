//! The timer: what kernels would take on the chip.
//!
//! A kernel first runs to its end, and leaves a [`Program`]. The [`Timer`] then plays the programs
//! of all cores side by side, in the order of modelled time, so that they share the L2 cache and
//! the memory's bandwidth. No thread's speed can change a result. Times are nanoseconds.

mod bandwidth;
mod cache;
pub mod chip;
mod pipes;
mod price;
mod program;
mod recorder;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use simpler_abi::pmu::Pipe;

use bandwidth::Bandwidth;
use cache::Cache;
use pipes::{Core, Signals};

pub use cache::Region;
pub use pipes::{Span, Timing};
pub use program::{Amount, MAX_STEPS, OVERFLOW, PIPES, Program, Totals};
pub use recorder::Recorder;

/// The nearest whole number to a time or a rate.
#[expect(clippy::cast_sign_loss, reason = "neither is negative")]
pub fn whole(value: f64) -> u64 {
    value.round() as u64
}

/// The pipe of one core of one gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    gang: u64,
    member: usize,
    pipe: Pipe,
}

/// A time that is not negative, which makes its bits sort as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Time(u64);

impl Time {
    fn new(nanos: f64) -> Self {
        Self(nanos.to_bits())
    }

    fn nanos(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Kernels that may wait for each other.
#[derive(Debug)]
struct Gang {
    /// `None` once it has ended.
    members: Vec<Option<Core>>,
    signals: Signals,
    /// Its transfers that are due or under way.
    transfers: usize,
}

/// The cores and the memory of one chip, for one run. The cache starts empty.
#[derive(Debug, Default)]
pub struct Timer {
    gangs: BTreeMap<u64, Gang>,
    started: u64,
    due: BinaryHeap<Reverse<(Time, Place)>>,
    bandwidth: Bandwidth,
    cache: Cache,
    ended: Vec<Timing>,
}

impl Timer {
    /// Starts one kernel, or those of a gang, each at its time. None is before the last step's.
    pub fn start(&mut self, kernels: Vec<(u64, Program)>) {
        let signals = Signals::new(kernels.iter().map(|it| &it.1));
        let member = |(time, program)| Some(Core::new(time as f64, program));
        let gang = Gang {
            members: kernels.into_iter().map(member).collect(),
            signals,
            transfers: 0,
        };
        self.started += 1;
        self.gangs.insert(self.started, gang);
        self.run(self.started, None);
    }

    /// Begins or ends the next transfer unless that is after `until`, and says whether it did.
    pub fn step(&mut self, until: u64) -> bool {
        let begins = self.due.peek().map_or(f64::INFINITY, |it| it.0.0.nanos());
        let ends = self.bandwidth.next_end();
        if begins.min(ends) > until as f64 {
            return false;
        }
        if begins < ends {
            self.begin_transfer();
        } else {
            self.end_transfer();
        }
        true
    }

    /// Takes a kernel whose end is known. That end may still lie ahead.
    pub fn take_ended(&mut self) -> Option<Timing> {
        self.ended.pop()
    }

    fn begin_transfer(&mut self) -> Option<()> {
        let Reverse((time, place)) = self.due.pop()?;
        let core = self.gangs.get_mut(&place.gang)?.members[place.member].as_mut()?;
        let demand = core.begin_transfer(place.pipe, &mut self.cache)?;
        self.bandwidth.begin(time.nanos(), place, demand);
        Some(())
    }

    fn end_transfer(&mut self) -> Option<()> {
        let (time, place) = self.bandwidth.end()?;
        let gang = self.gangs.get_mut(&place.gang)?;
        gang.transfers -= 1;
        (gang.members[place.member].as_mut()?).end_transfer(place.pipe, time);
        self.run(place.gang, Some(place.member));
        Some(())
    }

    /// Takes a gang as far as it can go before a transfer ends. Only `member` can move at first.
    fn run(&mut self, id: u64, member: Option<usize>) {
        let Some(gang) = self.gangs.get_mut(&id) else {
            return;
        };
        let all = 0..gang.members.len();
        let mut members = member.map_or(all.clone(), |it| it..it + 1);
        loop {
            for member in std::mem::replace(&mut members, all.clone()) {
                let Some(core) = &mut gang.members[member] else {
                    continue;
                };
                core.run(&mut gang.signals, |time, pipe| {
                    let place = Place {
                        gang: id,
                        member,
                        pipe,
                    };
                    gang.transfers += 1;
                    self.due.push(Reverse((Time::new(time), place)));
                });
                let ended = gang.members[member].take_if(|core| core.has_ended());
                self.ended.extend(ended.map(Core::into_timing));
            }
            if gang.signals.take_news() {
                continue;
            }
            if gang.transfers > 0 {
                return;
            }
            if gang.members.iter().all(Option::is_none) {
                self.gangs.remove(&id);
                return;
            }
            // The kernels did return, so these waits are the model's mistake.
            gang.signals.give_up();
        }
    }
}
