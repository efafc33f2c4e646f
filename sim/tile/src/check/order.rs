//! Follows a core's flags and barriers: what each pipe knows to be finished, and whether one hangs.
//!
//! A wait stops only its own pipe, so a set may come later in the program. That pipe's work is then
//! held back until the set. It is too late once the kernel itself has to wait: on the scalar pipe,
//! at a barrier of all pipes, or as it returns.

use std::collections::VecDeque;

use simpler_abi::pmu::Pipe;

use super::fault::{Call, NeverSet};
use super::races::Access;
use crate::{Flag, Footprint};

/// The most sets of one flag that are told apart while no wait has taken them.
const MAX_SETS: usize = 64;
/// Behind so many steps, a stopped pipe's accesses are not kept.
const MAX_HELD: usize = 1 << 16;

/// An epoch for each pipe.
type Clock = [u32; 8];

fn join(clock: &mut Clock, other: &Clock) {
    for (epoch, other) in clock.iter_mut().zip(other) {
        *epoch = (*epoch).max(*other);
    }
}

/// A pipe's work is cut into epochs, counted from 1, wherever it waits for all that it has begun.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clocks {
    /// For each pipe, the last epoch of every pipe that is over before its next work starts.
    known: [Clock; Pipe::ALL.len()],
}

impl Clocks {
    /// The epoch of the next work of `pipe`.
    #[inline]
    pub(super) fn epoch(&self, pipe: Pipe) -> u32 {
        self.finished(pipe, pipe).saturating_add(1)
    }

    /// The last epoch of `pipe` that is over before the next work of `before` starts.
    #[inline]
    pub(super) fn finished(&self, pipe: Pipe, before: Pipe) -> u32 {
        self.known[before as usize][pipe as usize]
    }

    /// Ends the epoch of `pipe`, and gives all that is then over.
    #[inline]
    fn close(&mut self, pipe: Pipe) -> Clock {
        self.known[pipe as usize][pipe as usize] = self.epoch(pipe);
        self.known[pipe as usize]
    }

    /// The scalar pipe hands out all work, so what it waits for, every pipe does.
    #[inline]
    fn learn(&mut self, pipe: Pipe, clock: &Clock) {
        match pipe {
            Pipe::Scalar => self.known.iter_mut().for_each(|it| join(it, clock)),
            _ => join(&mut self.known[pipe as usize], clock),
        }
    }

    /// Orders what `from` has been given before what `to` will be, as the hardware or PTO does.
    pub(super) fn pass(&mut self, from: Pipe, to: Pipe) {
        let clock = self.close(from);
        self.learn(to, &clock);
    }
}

#[derive(Debug)]
pub(super) enum Step {
    Set(Flag),
    Wait(Flag),
    Barrier(Pipe),
    /// One that was held back.
    Access(Box<(Access, Footprint)>),
}

impl Step {
    fn pipe(&self) -> Pipe {
        match self {
            Self::Set(flag) => flag.from,
            Self::Wait(flag) => flag.to,
            Self::Barrier(pipe) => *pipe,
            Self::Access(held) => held.0.actor.pipe,
        }
    }
}

/// The sets of one flag that no wait has taken.
#[derive(Debug, Default)]
struct Sets {
    count: u64,
    /// What was over at each, the oldest first. The last also stands for any beyond it.
    clocks: VecDeque<Clock>,
}

/// The order of one core's pipes, during one call of a kernel.
#[derive(Debug, Default)]
pub(super) struct Order {
    pub(super) clocks: Clocks,
    /// Each flag that the call has set.
    flags: Vec<Flag>,
    /// Their sets, and then spare ones.
    sets: Vec<Sets>,
    /// For each pipe that is stopped, its wait and its later steps. The first to stop comes first.
    stopped: Vec<VecDeque<Step>>,
}

impl Order {
    /// Starts anew, and keeps the memory.
    pub(super) fn clear(&mut self) {
        self.clocks = Clocks::default();
        for sets in &mut self.sets[..self.flags.len()] {
            sets.count = 0;
            sets.clocks.clear();
        }
        self.flags.clear();
        self.stopped.clear();
    }

    /// Follows one step. `resumed` gets each access that it no longer holds back.
    #[inline]
    pub(super) fn take(
        &mut self,
        step: Step,
        mut resumed: impl FnMut(&Clocks, &Access, &Footprint),
    ) -> Result<(), NeverSet> {
        if let Some(queue) = self.queue_of(step.pipe()) {
            queue.push_back(step);
        } else if !self.apply(&step) {
            self.stopped.push(VecDeque::from([step]));
        }
        while let Some(index) = (0..self.stopped.len()).find(|&it| self.can_go(it)) {
            match self.stopped[index].pop_front() {
                Some(Step::Access(held)) => resumed(&self.clocks, &held.0, &held.1),
                Some(step) => _ = self.apply(&step),
                None => {}
            }
            self.stopped.retain(|queue| !queue.is_empty());
        }
        match self.queue_of(Pipe::Scalar) {
            Some(_) => self.drain(),
            None => Ok(()),
        }
    }

    /// Holds `access` back if its pipe is stopped, and returns whether it is.
    #[inline]
    pub(super) fn holds_back(&mut self, access: &Access, footprint: &Footprint) -> bool {
        self.queue_of(access.actor.pipe).is_some_and(|queue| {
            if queue.len() < MAX_HELD {
                queue.push_back(Step::Access(Box::new((*access, *footprint))));
            }
            true
        })
    }

    /// Waits for all pipes, as the core does when the kernel has returned.
    pub(super) fn drain(&self) -> Result<(), NeverSet> {
        match self.stopped.first().map(|queue| &queue[0]) {
            Some(Step::Wait(flag)) => Err(NeverSet(*flag)),
            _ => Ok(()),
        }
    }

    /// A flag between two pipes that the call has not used, or else one that is not set.
    pub(super) fn spare_flag(&self, from: Pipe, to: Pipe) -> Call {
        let flags = (0..8).map(|id| Flag { from, to, id });
        let spare = flags.min_by_key(|&flag| self.find(flag).map(|it| self.sets[it].count));
        spare
            .filter(|_| from != to)
            .map_or(Call::Barrier(to), Call::Flag)
    }

    #[inline]
    fn queue_of(&mut self, pipe: Pipe) -> Option<&mut VecDeque<Step>> {
        self.stopped.iter_mut().find(|it| it[0].pipe() == pipe)
    }

    #[inline]
    fn find(&self, flag: Flag) -> Option<usize> {
        self.flags.iter().position(|it| *it == flag)
    }

    fn can_go(&self, queue: usize) -> bool {
        match self.stopped[queue][0] {
            Step::Wait(flag) => self.find(flag).is_some_and(|it| self.sets[it].count > 0),
            _ => true,
        }
    }

    /// Takes `step`, unless it is a wait for a flag that is not set.
    #[inline]
    fn apply(&mut self, step: &Step) -> bool {
        match *step {
            Step::Set(flag) => {
                let index = self.find(flag).unwrap_or_else(|| {
                    self.flags.push(flag);
                    self.flags.len() - 1
                });
                if index == self.sets.len() {
                    self.sets.push(Sets::default());
                }
                let sets = &mut self.sets[index];
                sets.count += 1;
                sets.clocks.truncate(MAX_SETS - 1);
                sets.clocks.push_back(self.clocks.close(flag.from));
            }
            Step::Wait(flag) => {
                let sets = self.find(flag).map(|it| &mut self.sets[it]);
                let Some(sets) = sets.filter(|it| it.count > 0) else {
                    return false;
                };
                self.clocks.learn(flag.to, &sets.clocks[0]);
                sets.count -= 1;
                if sets.clocks.len() > 1 || sets.count == 0 {
                    sets.clocks.pop_front();
                }
            }
            Step::Barrier(pipe) => _ = self.clocks.close(pipe),
            Step::Access(_) => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Event::{self, Barrier, SetFlag, WaitFlag};

    const fn flag(from: Pipe, to: Pipe, id: u8) -> Flag {
        Flag { from, to, id }
    }

    const LOADED: Flag = flag(Pipe::Mte2, Pipe::Vector, 0);
    const USED: Flag = flag(Pipe::Vector, Pipe::Mte2, 0);

    /// How many events pass, and the flag that then hangs.
    fn hang(events: &[Event<'_>]) -> Option<(usize, Flag)> {
        let mut order = Order::default();
        for (index, event) in events.iter().enumerate() {
            let result = match *event {
                SetFlag(flag) => order.take(Step::Set(flag), |_, _, _| {}),
                WaitFlag(flag) => order.take(Step::Wait(flag), |_, _, _| {}),
                _ => order.drain(),
            };
            if let Err(NeverSet(flag)) = result {
                return Some((index, flag));
            }
        }
        order.drain().err().map(|it| (events.len(), it.0))
    }

    #[test]
    fn each_wait_needs_its_own_set() {
        assert_eq!(hang(&[SetFlag(LOADED), WaitFlag(LOADED)]), None);
        assert_eq!(hang(&[SetFlag(LOADED)]), None);
        let twice = [SetFlag(LOADED), WaitFlag(LOADED), WaitFlag(LOADED)];
        assert_eq!(hang(&twice), Some((3, LOADED)));
        let other = Flag { id: 1, ..LOADED };
        assert_eq!(hang(&[SetFlag(LOADED), WaitFlag(other)]), Some((2, other)));
    }

    #[test]
    fn a_set_may_follow_its_wait_until_the_kernel_itself_waits() {
        assert_eq!(hang(&[WaitFlag(LOADED), SetFlag(LOADED)]), None);
        let barrier = [WaitFlag(LOADED), Barrier(None), SetFlag(LOADED)];
        assert_eq!(hang(&barrier), Some((1, LOADED)));
        let scalar = flag(Pipe::Vector, Pipe::Scalar, 2);
        let late = [WaitFlag(scalar), SetFlag(scalar)];
        assert_eq!(hang(&late), Some((0, scalar)));
    }

    #[test]
    fn a_pipe_that_waits_sets_nothing() {
        let circle = [
            WaitFlag(LOADED),
            SetFlag(USED),
            WaitFlag(USED),
            SetFlag(LOADED),
        ];
        assert_eq!(hang(&circle), Some((4, LOADED)));
        let [first, second, third, fourth] = circle;
        assert_eq!(hang(&[first, second, fourth, third]), None);
    }

    #[test]
    fn a_long_loop_that_lacks_its_first_set_is_told_of_that_one() {
        let turn = [
            WaitFlag(USED),
            SetFlag(LOADED),
            WaitFlag(LOADED),
            SetFlag(USED),
        ];
        let mut events = turn.repeat(100_000);
        assert_eq!(hang(&events), Some((400_000, USED)));
        events.insert(0, SetFlag(USED));
        assert_eq!(hang(&events), None);
    }
}
