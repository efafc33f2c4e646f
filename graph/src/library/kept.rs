//! Descriptors that a library has the runtime keep for it, for as long as their outputs can be used.

use alloc::collections::VecDeque;
use alloc::vec;
use alloc::vec::Vec;
use core::ptr;

use simpler_abi::{RINGS, TensorDescriptor};
use zerocopy::FromZeros;

/// Descriptors in one block.
const BLOCK: usize = 64;
/// Old blocks that are looked at before a new one is made.
const TRIES: usize = 4;

/// The descriptors of one ring's outputs, which are displaced in about the order of their making.
#[derive(Default)]
struct Queue {
    /// Their entries never move, and the library writes them.
    blocks: VecDeque<Vec<TensorDescriptor>>,
    /// Entries taken of the last block.
    used: usize,
    /// How many of the last blocks have entries of open scopes.
    open: usize,
    /// The block to look at next for reuse.
    next: usize,
}

#[derive(Default)]
pub(super) struct Kept {
    queues: [Queue; RINGS],
    depth: usize,
}

impl Kept {
    /// Room for `count` in a row, or null if no block has that much. It is reused only once its scope
    /// has ended, and its output is no longer `is_usable`.
    pub(super) fn take(
        &mut self,
        count: usize,
        is_usable: impl Fn(&TensorDescriptor) -> bool,
    ) -> *mut TensorDescriptor {
        if count > BLOCK {
            return ptr::null_mut();
        }
        let queue = &mut self.queues[self.depth.min(RINGS - 1)];
        if queue.blocks.is_empty() || queue.used + count > BLOCK {
            let block = queue.spare_block(is_usable);
            (queue.blocks)
                .push_back(block.unwrap_or_else(|| vec![TensorDescriptor::new_zeroed(); BLOCK]));
            queue.used = 0;
            queue.open += 1;
        }
        queue.open = queue.open.max(1);
        queue.used += count;
        let last = queue.blocks.len() - 1;
        (queue.blocks[last].as_mut_ptr()).wrapping_add(queue.used - count)
    }

    pub(super) fn begin_scope(&mut self) {
        self.depth += 1;
    }

    /// Returns whether one was open.
    pub(super) fn end_scope(&mut self) -> bool {
        if self.depth == 0 {
            return false;
        } else if let Some(queue) = self.queues.get_mut(self.depth) {
            queue.open = 0;
        }
        self.depth -= 1;
        true
    }
}

impl Queue {
    /// A block with nothing usable in it. The search goes on where the last ended, so that an output
    /// which outlasts later ones keeps only its own block.
    fn spare_block(
        &mut self,
        is_usable: impl Fn(&TensorDescriptor) -> bool,
    ) -> Option<Vec<TensorDescriptor>> {
        let closed = self.blocks.len() - self.open;
        for _ in 0..closed.min(TRIES) {
            self.next %= closed;
            if !self.blocks[self.next].iter().rev().any(&is_usable) {
                return self.blocks.remove(self.next);
            }
            self.next += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_reused_only_after_its_scope_and_its_output() {
        let mut kept = Kept::default();
        for number in 1..=100 * BLOCK as u64 {
            kept.begin_scope();
            // The first output lasts, and each other one for 200 more.
            let is_usable = |it: &TensorDescriptor| it.creator == 1 || it.creator + 200 >= number;
            let place = kept.take(1, is_usable);
            // SAFETY: it is room for one.
            unsafe {
                assert!((*place).creator == 0 || !is_usable(&*place));
                (*place).creator = number;
            }
            assert!(kept.end_scope());
        }
        assert!(kept.queues[1].blocks.len() <= 12);
        kept.begin_scope();
        let mut open = Vec::from_iter((0..20 * BLOCK).map(|_| kept.take(1, |_| false)));
        open.sort_unstable();
        assert!(open.windows(2).all(|pair| pair[0] != pair[1]));
        assert!(kept.take(BLOCK + 1, |_| false).is_null());
        assert!(kept.end_scope() && !kept.end_scope());
    }
}
