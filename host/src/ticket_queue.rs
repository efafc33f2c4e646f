//! Gives a device to one run or copy at a time, in the order they asked.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::{lock, waiting};

/// One run executes and one may be prepared behind it.
pub(crate) const DEPTH: usize = 2;

#[derive(Debug, Default)]
struct Counts {
    issued: u64,
    served: u64,
    /// The slot of the latest ticket.
    slot: usize,
}

#[derive(Debug, Default)]
pub(crate) struct TicketQueue {
    counts: Mutex<Counts>,
    changed: Condvar,
}

/// A place in the queue. Dropping it passes the turn on.
#[derive(Debug)]
pub(crate) struct Ticket {
    queue: Arc<TicketQueue>,
    number: u64,
    /// Which of the [`DEPTH`] sets of memory is its holder's alone: the first, if the queue was empty.
    pub(crate) slot: usize,
}

impl TicketQueue {
    /// Joins the queue, once it is short enough.
    pub(crate) fn join(self: &Arc<Self>) -> Ticket {
        let mut counts = self.when(|counts| counts.issued - counts.served < DEPTH as u64);
        counts.slot = if counts.issued == counts.served {
            0
        } else {
            1 - counts.slot
        };
        counts.issued += 1;
        Ticket {
            queue: Arc::clone(self),
            number: counts.issued - 1,
            slot: counts.slot,
        }
    }

    fn when(&self, condition: impl Fn(&Counts) -> bool) -> MutexGuard<'_, Counts> {
        loop {
            let (counts, wait) = (self.changed)
                .wait_timeout_while(lock(&self.counts), waiting::INTERVAL, |it| !condition(it))
                .unwrap_or_else(PoisonError::into_inner);
            if !wait.timed_out() {
                return counts;
            }
            drop(counts);
            waiting::run_hook();
        }
    }
}

impl Ticket {
    /// Waits until all earlier tickets have been dropped.
    pub(crate) fn await_turn(&self) {
        drop(self.queue.when(|counts| counts.served == self.number));
    }

    pub(crate) fn wait(self) -> Turn {
        self.await_turn();
        Turn { _ticket: self }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut counts = lock(&self.queue.counts);
        if counts.served == self.number {
            counts.served += 1;
        } else {
            // In a queue of two it is the last, and leaves as if it had never come.
            counts.issued -= 1;
            counts.slot = 1 - counts.slot;
        }
        self.queue.changed.notify_all();
    }
}

/// Proves that no other run is in flight.
#[derive(Debug)]
pub(crate) struct Turn {
    _ticket: Ticket,
}
