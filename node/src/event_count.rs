//! Waiting that spins briefly and then blocks, within a process or between two.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::sync::{Futex, spin};

/// The low bit of an [`EventCount`]. The rest of it is the count.
const HAS_SLEEPER: u32 = 1;

/// A count of events. A waiter reads it, looks for work, and then waits for it to change.
/// Zeros are a valid one.
///
/// The mark of a sleeper is in the word that it sleeps on. Were it in another word, a slow notifier
/// could clear the mark of a waiter who came after its event, and no later event would wake that one.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct EventCount(Futex);

impl EventCount {
    pub(crate) fn count(&self) -> u32 {
        self.0.load(SeqCst) & !HAS_SLEEPER
    }

    /// Costs a system call only if someone sleeps.
    pub(crate) fn notify(&self) {
        // The carry clears the mark, and counts the event.
        let counted = |word: u32| Some((word | HAS_SLEEPER).wrapping_add(1));
        let (Ok(before) | Err(before)) = self.0.fetch_update(SeqCst, SeqCst, counted);
        if before & HAS_SLEEPER != 0 {
            self.0.wake_all();
        }
    }

    /// Also wakes a sleeper whose last notifier was killed half way.
    pub(crate) fn force_notify(&self) {
        self.0.fetch_or(HAS_SLEEPER, SeqCst);
        self.notify();
    }

    /// Blocks until the count differs from `seen`, or for `timeout`. It may return early.
    pub(crate) fn sleep(&self, seen: u32, timeout: Option<Duration>) {
        if self.0.fetch_or(HAS_SLEEPER, SeqCst) & !HAS_SLEEPER == seen {
            self.0.wait(seen | HAS_SLEEPER, timeout);
        }
    }

    /// Waits until `is_done` or for `timeout`, and returns whether it is.
    pub(crate) fn wait(&self, timeout: Duration, is_done: impl Fn() -> bool) -> bool {
        let deadline = Instant::now().checked_add(timeout);
        if !timeout.is_zero() && spin(&is_done) {
            return true;
        }
        loop {
            let seen = self.count();
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            match is_done() {
                false if left != Some(Duration::ZERO) => self.sleep(seen, left),
                is_done => return is_done,
            }
        }
    }
}
