//! Finds a wait for a flag that is never set, at which a core of the chip would hang.
//!
//! A wait stops only its own pipe, so a set may come later in the program. It is too late once the
//! kernel itself has to wait: on the scalar pipe, at a barrier of all pipes, or as it returns.

use std::collections::VecDeque;

use simpler_abi::pmu::Pipe;

use crate::{Event, Flag};

/// The flag that a kernel would wait for without end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "deadlock: it calls wait_flag({from}, {to}, EVENT_ID{id}), but that flag is never set; \
     each wait needs a set_flag({from}, {to}, EVENT_ID{id}) of its own",
    from = spell(.0.from), to = spell(.0.to), id = .0.id
)]
pub struct NeverSet(pub Flag);

fn spell(pipe: Pipe) -> String {
    let name = match pipe {
        Pipe::Cube => "M",
        Pipe::Fixp => "FIX",
        Pipe::Vector => "V",
        Pipe::Scalar => "S",
        _ => pipe.name(),
    };
    format!("PIPE_{name}")
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Set(Flag),
    Wait(Flag),
}

impl Step {
    fn pipe(self) -> Pipe {
        match self {
            Self::Set(flag) => flag.from,
            Self::Wait(flag) => flag.to,
        }
    }
}

/// The flags of one core, during one call of a kernel.
#[derive(Debug, Default)]
pub struct Flags {
    /// Each flag that is set, and how many waits it can still serve.
    set: Vec<(Flag, u64)>,
    /// For each pipe that is stopped, its wait and its later steps. The first to stop comes first.
    stopped: Vec<VecDeque<Step>>,
}

impl Flags {
    /// Follows one event.
    pub fn read(&mut self, event: &Event<'_>) -> Result<(), NeverSet> {
        let step = match *event {
            Event::SetFlag(flag) => Step::Set(flag),
            Event::WaitFlag(flag) => Step::Wait(flag),
            Event::Barrier(None) => return self.drain(),
            _ => return Ok(()),
        };
        if let Some(queue) = self.queue_of(step.pipe()) {
            queue.push_back(step);
        } else if self.take(step) {
            self.resume();
        } else {
            self.stopped.push(VecDeque::from([step]));
        }
        match self.queue_of(Pipe::Scalar) {
            Some(_) => self.drain(),
            None => Ok(()),
        }
    }

    /// Waits for all pipes, as the core does when the kernel has returned.
    pub fn drain(&self) -> Result<(), NeverSet> {
        match self.stopped.first().map(|queue| queue[0]) {
            Some(Step::Wait(flag) | Step::Set(flag)) => Err(NeverSet(flag)),
            None => Ok(()),
        }
    }

    fn queue_of(&mut self, pipe: Pipe) -> Option<&mut VecDeque<Step>> {
        self.stopped.iter_mut().find(|it| it[0].pipe() == pipe)
    }

    /// Takes every step that nothing stops any longer.
    fn resume(&mut self) {
        while let Some(index) = (0..self.stopped.len()).find(|&it| self.take(self.stopped[it][0])) {
            self.stopped[index].pop_front();
            self.stopped.retain(|queue| !queue.is_empty());
        }
    }

    /// Takes `step`, unless it is a wait for a flag that is not set.
    fn take(&mut self, step: Step) -> bool {
        let (Step::Set(flag) | Step::Wait(flag)) = step;
        match (step, self.set.iter().position(|it| it.0 == flag)) {
            (Step::Set(_), Some(index)) => self.set[index].1 += 1,
            (Step::Set(_), None) => self.set.push((flag, 1)),
            (Step::Wait(_), Some(index)) if self.set[index].1 > 1 => self.set[index].1 -= 1,
            (Step::Wait(_), Some(index)) => drop(self.set.swap_remove(index)),
            (Step::Wait(_), None) => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Event::{Barrier, SetFlag, WaitFlag};

    const fn flag(from: Pipe, to: Pipe, id: u8) -> Flag {
        Flag { from, to, id }
    }

    const LOADED: Flag = flag(Pipe::Mte2, Pipe::Vector, 0);
    const USED: Flag = flag(Pipe::Vector, Pipe::Mte2, 0);

    /// How many events pass, and the flag that then hangs.
    fn hang(events: &[Event<'_>]) -> Option<(usize, Flag)> {
        let mut flags = Flags::default();
        for (index, event) in events.iter().enumerate() {
            if let Err(NeverSet(flag)) = flags.read(event) {
                return Some((index, flag));
            }
        }
        flags.drain().err().map(|it| (events.len(), it.0))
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
