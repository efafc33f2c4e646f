//! The memory through which a parent and one chip's process talk. It holds no lock, so either may
//! die at any instruction. Each process gets a new one, which starts as zeros.
//!
//! A frame goes `Idle`, `Posted` (by the parent), `Started`, `Replied` (by the child), and `Idle`
//! again. Whoever has the next move owns its message. Frame 0 first carries the [`Handshake`].

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use simpler_capture::provenance::Platform;
use simpler_host::{Error, Result, WorkerConfig};

use crate::event_count::EventCount;
use crate::job::garbled;
use crate::memory::Place;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, UnsafeCell};

const MESSAGE_BYTES: usize = 120 << 10;

/// The first message to a new process: its platform and settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Handshake {
    pub(super) platform: String,
    pub(super) config: WorkerConfig,
    pub(super) log_level: u8,
    /// The scheduler's event count.
    pub(super) event_count: Place,
    /// The time between heartbeats.
    pub(super) pulse: Duration,
}

impl Handshake {
    /// `limit`, or on an NPU what opening, closing or resetting it may take, if that is longer.
    pub(super) fn allow_for_npu(&self, limit: Duration) -> Duration {
        match Platform::from(self.platform.as_str()).is_simulated() {
            true => limit,
            false => limit.max(simpler_host::environment::OPEN_TIMEOUT.read()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    Posted,
    /// From here on the child may have written the job's outputs.
    Started,
    Replied,
}

#[repr(C, align(128))]
pub(super) struct Frame<const BYTES: usize = MESSAGE_BYTES> {
    state: AtomicU32,
    /// Whether the job may start.
    pub(super) is_active: AtomicBool,
    /// Jobs take the chip in the order of these.
    pub(super) turn: AtomicU32,
    /// Notified by the parent.
    pub(super) event_count: EventCount,
    len: AtomicUsize,
    message: UnsafeCell<[u8; BYTES]>,
}

// SAFETY: the state gives the message to one thread at a time.
unsafe impl<const BYTES: usize> Sync for Frame<BYTES> {}

/// The frame that zeroed memory holds.
#[cfg(test)]
impl<const BYTES: usize> Default for Frame<BYTES> {
    fn default() -> Self {
        Self {
            state: AtomicU32::default(),
            is_active: AtomicBool::default(),
            turn: AtomicU32::default(),
            event_count: EventCount::default(),
            len: AtomicUsize::default(),
            message: UnsafeCell::new([0; BYTES]),
        }
    }
}

impl<const BYTES: usize> Frame<BYTES> {
    pub(super) fn is(&self, state: State) -> bool {
        self.state.load(Acquire) == state as u32
    }

    pub(super) fn set(&self, state: State) {
        self.state.store(state as u32, Release);
    }

    /// Writes the message, and hands it over with `state`.
    pub(super) fn send(&self, message: &impl Serialize, state: State) -> Result<()> {
        let written = self.message.with_mut(|bytes| {
            // SAFETY: the sender has the next move.
            let mut room: &mut [u8] = unsafe { &mut *bytes };
            serde_json::to_writer(&mut room, message).map(|()| BYTES - room.len())
        });
        let len = written.map_err(|cause| {
            Error::invalid(format_args!("it does not fit a chip's mailbox: {cause}"))
        })?;
        self.len.store(len, Relaxed);
        self.set(state);
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        let len = self.len.load(Relaxed).min(BYTES);
        self.message.with(|bytes| {
            // SAFETY: the receiver has the next move.
            let message: &[u8] = unsafe { &*bytes };
            serde_json::from_slice(&message[..len]).map_err(garbled)
        })
    }
}

#[repr(C)]
pub(super) struct Mailbox {
    /// Counted up by the child.
    pub(super) heartbeats: AtomicU32,
    /// Set by the parent, which then notifies the frames' event counts.
    pub(super) must_stop: AtomicBool,
    /// Notified by the child, to end its heartbeat.
    pub(super) event_count: EventCount,
    pub(super) frames: [Frame; 2],
}
