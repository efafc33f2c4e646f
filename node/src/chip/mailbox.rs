//! The memory through which a parent and one chip's process talk. It holds no lock, so either may
//! die at any instruction. Each process gets a new one, which starts as zeros.
//!
//! A frame goes `Idle`, `Posted` (by the parent), `Started`, `Replied` (by the child), and `Idle`
//! again. Whoever has the next move owns its message. Frame 0 first carries the [`Greeting`].

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use simpler_host::{Error, Result, WorkerConfig};

use crate::bell::Bell;
use crate::job::garbled;
use crate::memory::Place;

const MESSAGE_BYTES: usize = 120 << 10;

/// What a new process needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) version: String,
    pub(super) platform: String,
    pub(super) config: WorkerConfig,
    pub(super) log_level: u8,
    /// The scheduler's bell.
    pub(super) bell: Place,
    /// The time between heartbeats.
    pub(super) pulse: Duration,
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
pub(super) struct Frame {
    state: AtomicU32,
    /// Whether the job may start.
    pub(super) is_active: AtomicBool,
    /// Jobs take the chip in the order of these.
    pub(super) turn: AtomicU32,
    /// Rung by the parent.
    pub(super) bell: Bell,
    len: AtomicUsize,
    message: UnsafeCell<[u8; MESSAGE_BYTES]>,
}

// SAFETY: the state gives the message to one thread at a time.
unsafe impl Sync for Frame {}

impl Frame {
    pub(super) fn is(&self, state: State) -> bool {
        self.state.load(Acquire) == state as u32
    }

    pub(super) fn set(&self, state: State) {
        self.state.store(state as u32, Release);
    }

    /// Writes the message, and hands it over with `state`.
    pub(super) fn send(&self, message: &impl Serialize, state: State) -> Result<()> {
        // SAFETY: the sender has the next move.
        let mut room: &mut [u8] = unsafe { &mut *self.message.get() };
        serde_json::to_writer(&mut room, message).map_err(|cause| {
            Error::invalid(format_args!("it does not fit a chip's mailbox: {cause}"))
        })?;
        self.len.store(MESSAGE_BYTES - room.len(), Relaxed);
        self.set(state);
        Ok(())
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        // SAFETY: the receiver has the next move.
        let message = unsafe { &*self.message.get() };
        let len = self.len.load(Relaxed).min(MESSAGE_BYTES);
        serde_json::from_slice(&message[..len]).map_err(garbled)
    }
}

#[repr(C)]
pub(super) struct Mailbox {
    /// Counted up by the child.
    pub(super) heartbeats: AtomicU32,
    /// Set by the parent, which then rings all three bells.
    pub(super) is_dismissed: AtomicBool,
    pub(super) bell: Bell,
    pub(super) frames: [Frame; 2],
}
