//! Keeps a child process's map of device memory the same as its parent's.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, RwLock, Weak};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use simpler_abi::DeviceAddr;
use simpler_host::process::{Pages, Span};
use simpler_host::timing_only::Withheld;
use simpler_host::{Error, Result, lock};

use crate::memory::{AddressSpace, Mapping};

/// What is covered is a multiple of this, and so of any page.
const COVERED: u64 = 64 << 10;

/// The allocations that a child process has mapped.
#[derive(Debug, Default)]
pub(crate) struct Known {
    /// A space that changes moves, so this tells at once that nothing has.
    space: Weak<AddressSpace>,
    spans: BTreeMap<u64, Weak<Mapping>>,
}

/// What a child must unmap and map to have its parent's allocations.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Changes {
    freed: Vec<u64>,
    allocated: Vec<Span>,
}

impl Mapping {
    /// Where a child finds it. If it is still private, it is shared now, while `copies` holds off
    /// the host's writes.
    ///
    /// # Safety
    /// It is shared already, or no launch is in flight.
    pub(crate) unsafe fn share(&self, copies: &RwLock<()>) -> Result<Span> {
        let span = self.pages.span();
        let _alone = (!self.pages.is_shared()).then(|| copies.write());
        // SAFETY: neither the device nor the host is writing.
        unsafe { self.pages.share() }.map_err(|cause| {
            Error::out_of_memory("memory to share with C and C++", span.len as u64, cause)
        })?;
        Ok(span)
    }
}

impl Known {
    /// What the child lacks of `space`, all of which is then shared.
    ///
    /// # Safety
    /// No launch is in flight.
    pub(crate) unsafe fn catch_up(
        &mut self,
        space: &Arc<AddressSpace>,
        copies: &RwLock<()>,
    ) -> Result<Changes> {
        let mut changes = Changes::default();
        if self.space.as_ptr() == Arc::as_ptr(space) {
            return Ok(changes);
        }
        let is_freed = |addr: &u64, known: &mut Weak<Mapping>| {
            space.0.get(addr).map(Arc::as_ptr) != Some(known.as_ptr())
        };
        (changes.freed).extend(self.spans.extract_if(.., is_freed).map(|it| it.0));
        for (&addr, mapping) in &space.0 {
            if self.spans.insert(addr, Arc::downgrade(mapping)).is_some() {
                continue;
            }
            // SAFETY: the caller's promise.
            changes.allocated.push(unsafe { mapping.share(copies) }?);
        }
        self.space = Arc::downgrade(space);
        Ok(changes)
    }
}

impl Changes {
    pub(crate) fn apply(self, space: &Mutex<Arc<AddressSpace>>) -> Result<()> {
        if self.freed.is_empty() && self.allocated.is_empty() {
            return Ok(());
        }
        let mut space = lock(space);
        let space = Arc::make_mut(&mut space);
        (self.freed.into_iter()).for_each(|addr| space.free(DeviceAddr(addr)));
        for span in self.allocated {
            let pages = attach(span).map_err(|cause| {
                Error::out_of_memory("a child's map of device memory", span.len as u64, cause)
            })?;
            space.add(pages, false);
        }
        Ok(())
    }
}

/// A thread on its way out of the last launch keeps freed addresses mapped for a moment.
fn attach(span: Span) -> io::Result<Pages> {
    let start = Instant::now();
    loop {
        match Pages::attach(span) {
            Err(cause)
                if cause.kind() == io::ErrorKind::AddrInUse && start.elapsed().as_secs() < 8 =>
            {
                std::thread::yield_now();
            }
            result => return result,
        }
    }
}

impl AddressSpace {
    /// Has a child `launch` with the tensors that the host has left out covered. A kernel without
    /// tiles reads them all the same, and must not make them take memory.
    pub(crate) fn covering(
        &self,
        withheld: &Withheld,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let parts = withheld.not_given().into_iter().filter_map(|range| {
            let range = range.start.next_multiple_of(COVERED)..range.end / COVERED * COVERED;
            let part = Span {
                address: range.start as usize,
                len: range.end.checked_sub(range.start).filter(|len| *len > 0)? as usize,
            };
            let (mapping, _) = self.find(DeviceAddr(range.start), part.len).ok()?;
            Some((range, part, &mapping.pages))
        });
        let parts = Vec::from_iter(parts);
        for (_, part, pages) in &parts {
            // SAFETY: the part is whole pages of that allocation, and no launch is in flight.
            unsafe { pages.cover(*part, true) }.map_err(Error::device)?;
        }
        launch()?;
        for (range, part, pages) in parts {
            let mut written = Vec::new();
            for supplied in withheld.supplied(&range) {
                let mut bytes = vec![0; (supplied.end - supplied.start) as usize];
                self.read(DeviceAddr(supplied.start), &mut bytes)?;
                written.push((DeviceAddr(supplied.start), bytes));
            }
            // SAFETY: as above, and the launch has ended.
            unsafe { pages.cover(part, false) }.map_err(Error::device)?;
            (written.iter()).try_for_each(|(addr, bytes)| self.write(*addr, bytes))?;
        }
        Ok(())
    }
}
