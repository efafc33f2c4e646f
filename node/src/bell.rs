//! Waiting that spins briefly and then blocks, within a process or between two.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::sync::{Futex, spin};

/// The low bit of a [`Bell`]. The rest of it is the count.
const HAS_SLEEPER: u32 = 1;

/// A count of events. A waiter reads it, looks for work, and then waits for it to change.
/// Zeros are a valid one.
///
/// The mark of a sleeper is in the word that it sleeps on. Were it apart, a slow ringer could clear
/// the mark of one who came after its ring, and no later ring would wake that one.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Bell(Futex);

impl Bell {
    pub(crate) fn rings(&self) -> u32 {
        self.0.load(SeqCst) & !HAS_SLEEPER
    }

    /// Costs a system call only if someone sleeps.
    pub(crate) fn ring(&self) {
        // The carry clears the mark, and counts the ring.
        let rung = |word: u32| Some((word | HAS_SLEEPER).wrapping_add(1));
        let (Ok(before) | Err(before)) = self.0.fetch_update(SeqCst, SeqCst, rung);
        if before & HAS_SLEEPER != 0 {
            self.0.wake_all();
        }
    }

    /// Also wakes a sleeper whose last ringer was killed half way.
    pub(crate) fn ring_loudly(&self) {
        self.0.fetch_or(HAS_SLEEPER, SeqCst);
        self.ring();
    }

    /// Blocks until it has rung since `seen`, or for `timeout`. It may return early.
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
            let seen = self.rings();
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            match is_done() {
                false if left != Some(Duration::ZERO) => self.sleep(seen, left),
                is_done => return is_done,
            }
        }
    }
}
