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

/// A count of events. A waiter reads it, looks for work, and then waits for it to change.
/// Zeros are a valid one.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Bell {
    rings: AtomicU32,
    has_sleeper: AtomicU32,
}

impl Bell {
    pub(crate) fn rings(&self) -> u32 {
        self.rings.load(SeqCst)
    }

    /// Costs a system call only if someone sleeps.
    pub(crate) fn ring(&self) {
        self.rings.fetch_add(1, SeqCst);
        if self.has_sleeper.load(SeqCst) != 0 && self.has_sleeper.swap(0, SeqCst) != 0 {
            _ = futex::wake(&self.rings, Flags::empty(), i32::MAX.unsigned_abs());
        }
    }

    /// Also wakes a sleeper whose last ringer was killed half way.
    pub(crate) fn ring_loudly(&self) {
        self.has_sleeper.store(1, SeqCst);
        self.ring();
    }

    /// Blocks until it has rung since `seen`, or for `timeout`. It may return early.
    pub(crate) fn sleep(&self, seen: u32, timeout: Option<Duration>) {
        self.has_sleeper.store(1, SeqCst);
        let timeout = timeout.and_then(|it| it.try_into().ok());
        _ = futex::wait(&self.rings, Flags::empty(), seen, timeout.as_ref());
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
