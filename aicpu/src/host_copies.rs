//! Keeps the AICPUs' caches and the host's copies in step, which on an a2a3 bypass them.
//!
//! A flush reaches the caches of all AICPUs, so one thread can make it for the others.

use core::sync::atomic::Ordering::{Acquire, Release};

use simpler_abi::{CoreId, Fault, Layout, Memory, Word};

/// The words that lie at the same place in every run end where the handshakes begin.
fn fixed_end() -> Word {
    Layout::handshake(CoreId(0))
}

/// Observes the part of the host's image that a thread needs before it has a role. Every thread
/// calls this first.
pub fn enter(memory: &(impl Memory + ?Sized), layout: &Layout) {
    memory.observe_from_host(Word(0), fixed_end().0);
    if let Some(phases) = layout.phases {
        memory.observe_from_host(phases, layout.host_end.0 - phases.0);
    }
}

/// Observes the rest of the host's image, for all threads.
pub(crate) fn observe_image(memory: &(impl Memory + ?Sized), layout: &Layout) {
    memory.observe_from_host(fixed_end(), layout.image_end.0 - fixed_end().0);
    memory.store(Layout::IMAGE_OBSERVED, 1, Release);
}

pub(crate) fn is_image_observed(memory: &(impl Memory + ?Sized)) -> bool {
    memory.load(Layout::IMAGE_OBSERVED, Acquire) != 0
}

/// Sends the host the counts that it shows as progress, and looks for its cancel.
#[cold]
pub(crate) fn exchange(memory: &(impl Memory + ?Sized), layout: &Layout) {
    memory.start_publish_to_host(Layout::SUBMITTED, 1);
    for thread in 0..layout.run.threads as usize {
        memory.start_publish_to_host(layout.completed(thread), 1);
    }
    Fault::latch_if_cancelled(memory);
}

/// Follows a thread's last write. The last thread to leave writes back all that the host will
/// read, or overwrite for the next run.
pub(crate) fn leave(memory: &(impl Memory + ?Sized), layout: &Layout) {
    if memory.update(Layout::ENDED, |ended| ended + 1) + 1 == u64::from(layout.run.threads) {
        memory.publish_to_host(Word(0), layout.host_end.0);
    }
}
