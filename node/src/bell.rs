//! Waiting that spins briefly and then blocks, within a process or between two.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::thread::futex::{self, Flags};

/// About what a sleep and a wake-up cost.
const SPIN: Duration = Duration::from_micros(30);

/// Polls for a moment, and returns whether `is_done` came true. It yields, since the thread that
/// it waits for may need this CPU.
pub(crate) fn spin(is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > SPIN {
            return false;
        }
        thread::yield_now();
    }
    true
}

/// The low bit of a [`Bell`]. The rest of it is the count.
const HAS_SLEEPER: u32 = 1;

/// A count of events. A waiter reads it, looks for work, and then waits for it to change.
/// Zeros are a valid one.
///
/// The mark of a sleeper is in the word that it sleeps on. Were it apart, a slow ringer could clear
/// the mark of one who came after its ring, and no later ring would wake that one.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Bell(AtomicU32);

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
            _ = futex::wake(&self.0, Flags::empty(), i32::MAX.unsigned_abs());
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
            let timeout = timeout.and_then(|it| it.try_into().ok());
            _ = futex::wait(
                &self.0,
                Flags::empty(),
                seen | HAS_SLEEPER,
                timeout.as_ref(),
            );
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The ringer stops only when the sleeper has, so a ring that is lost leaves it asleep for good.
    #[test]
    fn a_sleeper_is_woken_however_its_sleep_and_a_ring_interleave() {
        let (bell, start) = (Bell::default(), Instant::now());
        let is_lost = thread::scope(|scope| {
            let sleeper = scope.spawn(|| {
                while start.elapsed() < Duration::from_millis(300) {
                    bell.sleep(bell.rings(), None);
                }
            });
            while !sleeper.is_finished() && start.elapsed() < Duration::from_secs(20) {
                bell.ring();
            }
            let is_lost = !sleeper.is_finished();
            bell.ring_loudly();
            is_lost
        });
        assert!(!is_lost, "it slept through every ring");
    }
}
