//! Gives a device to one run or copy at a time, in the order they asked.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::lock;

/// One run executes and one may be prepared behind it.
const DEPTH: u64 = 2;

#[derive(Debug, Default)]
struct Counts {
    issued: u64,
    served: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Turns {
    counts: Mutex<Counts>,
    changed: Condvar,
}

/// A place in the line. Dropping it passes the turn on.
#[derive(Debug)]
pub(crate) struct Ticket {
    turns: Arc<Turns>,
    number: u64,
}

impl Turns {
    /// Joins the line, once it is short enough.
    pub(crate) fn join(self: &Arc<Self>) -> Ticket {
        let mut counts = self.when(|counts| counts.issued - counts.served < DEPTH);
        counts.issued += 1;
        Ticket {
            turns: Arc::clone(self),
            number: counts.issued - 1,
        }
    }

    fn when(&self, condition: impl Fn(&Counts) -> bool) -> MutexGuard<'_, Counts> {
        let counts = self
            .changed
            .wait_while(lock(&self.counts), |counts| !condition(counts));
        counts.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket {
    /// Waits until all earlier tickets have been dropped.
    pub(crate) fn wait(self) -> Turn {
        drop(self.turns.when(|counts| counts.served == self.number));
        Turn { _ticket: self }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.turns
            .when(|counts| counts.served == self.number)
            .served += 1;
        self.turns.changed.notify_all();
    }
}

/// Proves that no other run is in flight.
#[derive(Debug)]
pub(crate) struct Turn {
    _ticket: Ticket,
}
