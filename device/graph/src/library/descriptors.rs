//! Descriptors that a library has the runtime keep for it, for as long as their outputs can be used.
//!
//! The library holds plain references to them, so an address that was reused would silently name
//! another output. None is. The pages of dead descriptors go back to the system, and then read as
//! zeros, which is no tensor.

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

use simpler_abi::{RINGS, TensorDescriptor};

/// The largest page that a processor here may have.
const BLOCK_BYTES: usize = 64 << 10;
const BLOCK: usize = BLOCK_BYTES / size_of::<TensorDescriptor>();
const LAYOUT: Layout = match Layout::from_size_align(BLOCK_BYTES, BLOCK_BYTES) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};
/// Old blocks that are looked at whenever a new one is made.
const TRIES: usize = 4;
const MADV_DONTNEED: c_int = 4;

unsafe extern "C" {
    fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
}

/// Descriptors that never move. The library writes them.
struct Block {
    start: NonNull<TensorDescriptor>,
    used: usize,
}

/// The blocks of one ring's outputs, which are displaced in about the order of their making.
#[derive(Default)]
struct Queue {
    /// Those with entries of open scopes, or else the latest.
    open: Vec<Block>,
    closed: VecDeque<Block>,
}

#[derive(Default)]
pub(super) struct OutputDescriptors {
    queues: [Queue; RINGS],
    dead: Vec<Block>,
    depth: usize,
}

impl OutputDescriptors {
    /// Room for `count` in a row, or null if there is none. It lasts until its scope has ended and
    /// its output is no longer `is_usable`.
    pub(super) fn take(
        &mut self,
        count: usize,
        is_usable: impl Fn(&TensorDescriptor) -> bool,
    ) -> *mut TensorDescriptor {
        let queue = &mut self.queues[self.depth.min(RINGS - 1)];
        if count <= BLOCK && queue.open.last().is_none_or(|it| it.used + count > BLOCK) {
            // A block that is still in use goes to the back of the queue.
            for _ in 0..TRIES.min(queue.closed.len()) {
                match queue.closed.pop_front() {
                    Some(old) if old.entries().iter().rev().any(&is_usable) => {
                        queue.closed.push_back(old)
                    }
                    old => self.dead.extend(old.inspect(Block::release)),
                }
            }
            queue.open.extend(Block::new());
        }
        let block = queue.open.last_mut().filter(|it| it.used + count <= BLOCK);
        block.map_or(ptr::null_mut(), |block| block.take(count))
    }

    pub(super) fn begin_scope(&mut self) {
        self.depth += 1;
    }

    /// Returns whether a scope was open.
    pub(super) fn end_scope(&mut self) -> bool {
        if self.depth == 0 {
            return false;
        } else if let Some(Queue { open, closed }) = self.queues.get_mut(self.depth)
            && open.len() > 1
        {
            closed.extend(open.drain(..open.len() - 1));
        }
        self.depth -= 1;
        true
    }
}

impl Block {
    fn new() -> Option<Self> {
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc(LAYOUT) })?.cast();
        Some(Self { start, used: 0 })
    }

    fn take(&mut self, count: usize) -> *mut TensorDescriptor {
        let first = self.start.as_ptr().wrapping_add(self.used);
        self.used += count;
        // SAFETY: the caller has seen that they fit.
        unsafe { first.write_bytes(0, count) };
        first
    }

    fn entries(&self) -> &[TensorDescriptor] {
        // SAFETY: `take` has cleared them, and the library does not run while they are borrowed.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.used) }
    }

    /// If the system refuses, the descriptors stay as they are, and are refused as stale.
    fn release(&self) {
        // SAFETY: the block is whole pages of our own, and zeros are a valid descriptor.
        unsafe { madvise(self.start.as_ptr().cast(), BLOCK_BYTES, MADV_DONTNEED) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from `alloc` with this layout, and the library has returned.
        unsafe { dealloc(self.start.as_ptr().cast(), LAYOUT) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_is_itself_until_it_is_dead_and_then_blank() {
        const COUNT: u64 = 20 * BLOCK as u64;
        let mut descriptors = OutputDescriptors::default();
        let mut places = Vec::new();
        for number in 1..=COUNT {
            descriptors.begin_scope();
            // The first output lasts, and each other one for 600 more.
            let place = descriptors.take(1, |it| it.creator == 1 || it.creator + 600 >= number);
            // SAFETY: it is room for one.
            unsafe { (*place).creator = number };
            places.push(place);
            assert!(descriptors.end_scope());
        }
        // SAFETY: every place lasts as long as `kept`.
        let creators = Vec::from_iter(places.iter().map(|it| unsafe { (**it).creator }));
        for (number, &creator) in (1..).zip(&creators) {
            assert!(creator == number || creator == 0 && number != 1 && number + 600 < COUNT);
        }
        assert!(creators.iter().filter(|&&it| it != 0).count() <= 5 * BLOCK);
        assert!(descriptors.take(BLOCK + 1, |_| false).is_null() && !descriptors.end_scope());
    }
}
