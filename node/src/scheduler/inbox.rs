//! All that other threads tell the scheduler.

use std::sync::{Arc, Mutex};

use simpler_host::{Error, Result, lock};

use crate::dependencies::{Dependencies, Vertex};
use crate::event_count::EventCount;
use crate::job::{Dispatch, Job, SubJob};
use crate::memory::{Block, Place};
use crate::run::{Promise, closed};

/// The members of a task.
#[derive(Debug)]
pub(crate) enum Jobs {
    Children(Vec<Job>),
    Subs(Vec<SubJob>),
}

/// Runs are built one at a time, so `Submitted` and `Built` are about the newest.
#[derive(Debug)]
pub(crate) enum Event {
    Opened(Promise),
    /// A task, and the earlier ones that it waits for.
    Submitted(Jobs, Dependencies),
    Built {
        is_cancelled: bool,
        /// The edges of the caller's waits, which only the virtual clock needs.
        waits: Vec<[Vertex; 2]>,
    },
    SubEnded(Dispatch, Result<(), Box<Error>>),
    /// The worker has been dropped.
    Closed,
}

#[derive(Debug)]
pub(crate) struct Inbox {
    /// `None` once the scheduler has gone.
    events: Mutex<Option<Vec<Event>>>,
    /// In shared memory, since children notify it too.
    event_count: Block,
}

impl Inbox {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            events: Mutex::new(Some(Vec::new())),
            event_count: Block::new(size_of::<EventCount>())?,
        }))
    }

    pub(crate) fn event_count(&self) -> &EventCount {
        // SAFETY: the block is aligned and large enough, and any bits are a valid event count.
        unsafe { &*self.event_count.as_ptr().cast() }
    }

    pub(crate) fn event_count_place(&self) -> Place {
        self.event_count.place
    }

    pub(crate) fn send(&self, event: Event) -> Result<()> {
        let mut guard = lock(&self.events);
        let events = guard.as_mut().ok_or_else(closed)?;
        events.push(event);
        let is_first = events.len() == 1;
        drop(guard);
        if is_first {
            self.event_count().notify();
        }
        Ok(())
    }

    /// Exchanges the events for the empty list `spare`.
    pub(super) fn take(&self, spare: &mut Vec<Event>) {
        if let Some(events) = &mut *lock(&self.events) {
            std::mem::swap(events, spare);
        }
    }

    pub(super) fn close(&self) {
        let unread = lock(&self.events).take();
        drop(unread);
    }
}
