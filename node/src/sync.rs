//! The atomics and the futex behind the event count and the mailbox. `tests/loom` models this module.

use std::ops::Deref;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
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

/// A word that threads of any process can sleep on.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct Futex(AtomicU32);

impl Futex {
    /// Sleeps if the word holds `expected`. It may return early.
    pub(crate) fn wait(&self, expected: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|it| it.try_into().ok());
        _ = futex::wait(&self.0, Flags::empty(), expected, timeout.as_ref());
    }

    pub(crate) fn wake_all(&self) {
        _ = futex::wake(&self.0, Flags::empty(), i32::MAX.unsigned_abs());
    }
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.0
    }
}

/// A cell whose every use has a scope, so that loom can tell when two overlap.
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[cfg(test)]
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
