//! How far a long piece of work has got.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts that the work writes, and that a progress bar reads from another thread.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(crate) done: AtomicU64,
    /// 0 while it is unknown.
    pub(crate) total: AtomicU64,
}

impl Meter {
    pub(crate) fn set(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub(crate) fn advance(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}
