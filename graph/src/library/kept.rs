//! Descriptors that a library has the runtime keep for it until their scope ends.

use alloc::vec::Vec;
use core::ptr;

use simpler_abi::TensorDescriptor;

/// Descriptors in one block.
const BLOCK: usize = 256;

/// A stack whose entries never move. Only the library reads and writes them.
#[derive(Default)]
pub(super) struct Kept {
    /// Each is empty, and only its capacity is used.
    blocks: Vec<Vec<TensorDescriptor>>,
    used: usize,
    /// What was used as each open scope began.
    scopes: Vec<usize>,
}

impl Kept {
    /// Room for `count` in a row, or null if no block has that much.
    pub(super) fn take(&mut self, count: usize) -> *mut TensorDescriptor {
        if count > BLOCK {
            return ptr::null_mut();
        }
        if self.used % BLOCK + count > BLOCK {
            self.used = self.used.next_multiple_of(BLOCK);
        }
        let (block, first) = (self.used / BLOCK, self.used % BLOCK);
        if block == self.blocks.len() {
            self.blocks.push(Vec::with_capacity(BLOCK));
        }
        self.used += count;
        self.blocks[block].as_mut_ptr().wrapping_add(first)
    }

    pub(super) fn begin_scope(&mut self) {
        self.scopes.push(self.used);
    }

    /// Returns whether one was open.
    pub(super) fn end_scope(&mut self) -> bool {
        self.scopes.pop().map(|used| self.used = used).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_reused_only_after_its_scope() {
        let mut kept = Kept::default();
        let outer = kept.take(BLOCK - 2);
        kept.begin_scope();
        let (last, next) = (kept.take(1), kept.take(2));
        assert_eq!(last, outer.wrapping_add(BLOCK - 2));
        assert_eq!(next, kept.blocks[1].as_mut_ptr());
        assert!(kept.end_scope() && !kept.end_scope());
        assert_eq!(kept.take(2), last);
        assert!(kept.take(BLOCK + 1).is_null());
    }
}
