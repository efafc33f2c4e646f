//! `src/sync.rs`, on loom.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use loom::sync::{Condvar, Mutex};

pub(crate) fn spin(is_done: impl Fn() -> bool) -> bool {
    is_done()
}

/// No sleep times out, so a lost wake-up is a deadlock, which loom reports.
#[derive(Debug, Default)]
pub(crate) struct Futex {
    word: AtomicU32,
    queue: Mutex<()>,
    sleepers: Condvar,
}

impl Futex {
    pub(crate) fn wait(&self, expected: u32, _: Option<Duration>) {
        let queue = self.queue.lock().unwrap();
        if self.word.load(Relaxed) == expected {
            drop(self.sleepers.wait(queue));
        }
    }

    pub(crate) fn wake_all(&self) {
        let _queue = self.queue.lock().unwrap();
        self.sleepers.notify_all();
    }
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}
