//! Stamps into the device-phase buffer, if the run has one.

use core::sync::atomic::Ordering::Relaxed;

use simpler_abi::phase::{self, Phase};
use simpler_abi::{Hardware, Layout, Memory, Word};

/// Writes one thread's phase stamps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phases {
    buffer: Option<Word>,
    thread: usize,
}

impl Phases {
    pub(crate) fn new(layout: &Layout, thread: usize) -> Self {
        Self {
            buffer: layout.phases,
            thread,
        }
    }

    /// Ends some phases and begins others, all at one instant.
    pub(crate) fn mark(&self, hw: &impl Hardware, ended: &[Phase], begun: &[Phase]) {
        let Some(buffer) = self.buffer else { return };
        let now = hw.counter().0;
        let starts = begun
            .iter()
            .map(|&phase| phase::pair(buffer, self.thread, phase));
        let ends = ended
            .iter()
            .map(|&phase| phase::pair(buffer, self.thread, phase) + 1);
        for at in starts.chain(ends) {
            hw.memory().store(at, now, Relaxed);
            hw.memory().publish_to_host(at, 1);
        }
    }
}
