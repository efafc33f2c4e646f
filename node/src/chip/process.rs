//! A chip's process, with all the memory that it can reach.

use std::ffi::OsString;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use simpler_host::process::{self, Event, Role, garbled};
use simpler_host::{Error, Result};

use super::mailbox::{Handshake, Mailbox, State};
use crate::Tensor;
use crate::memory::Block;
use crate::scheduler::Inbox;

/// This is held until the process has exited, so none of that memory is reused under it.
#[derive(Debug)]
pub(super) struct Process {
    mailbox: Block,
    inbox: Arc<Inbox>,
    /// The tensors of the job in each frame.
    pub(super) pinned: Mutex<[Vec<Tensor>; 2]>,
    pub(super) child: Arc<process::Process>,
}

impl Process {
    /// Returns at once. `pid` has the process's id for as long as it lives.
    pub(super) fn start(
        words: &[OsString],
        handshake: &Handshake,
        inbox: &Arc<Inbox>,
        pid: &Arc<AtomicU32>,
    ) -> Result<Arc<Self>> {
        let this = Arc::new(Self {
            mailbox: Block::new(size_of::<Mailbox>())?,
            inbox: Arc::clone(inbox),
            pinned: Mutex::default(),
            child: Arc::default(),
        });
        this.mailbox().frames[0].send(handshake, State::Posted)?;
        let role = Role::Chip(serde_json::to_string(&this.mailbox.place).map_err(garbled)?);
        let kept = Arc::clone(&this);
        let pid = Arc::clone(pid);
        let tell = move |event| match event {
            Event::Started(id) => {
                pid.store(id, Relaxed);
                kept.inbox.event_count().notify();
            }
            Event::Exited(id) => _ = pid.compare_exchange(id, 0, Relaxed, Relaxed),
            Event::Ended => kept.inbox.event_count().force_notify(),
        };
        (this.child.start(words, role, tell)).map_err(Error::unavailable)?;
        Ok(this)
    }

    pub(super) fn mailbox(&self) -> &Mailbox {
        // SAFETY: the block is aligned and large enough, and started as zeros, which are a mailbox.
        unsafe { &*self.mailbox.as_ptr().cast() }
    }
}
