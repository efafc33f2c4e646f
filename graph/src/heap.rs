//! One ring's heap of runtime-allocated outputs.
//!
//! Positions only grow, and wrap when turned into offsets. A block never straddles the wrap.
//! Where a block goes depends only on the requests before it, never on timing, so a heap size
//! that works once always works.

use alloc::collections::VecDeque;

use simpler_abi::RINGS;

/// The blocks of a scope that has closed.
#[derive(Debug)]
struct Closed {
    start: u64,
    /// They are free once each ring has finished its tasks below this position.
    users: [u32; RINGS],
}

#[derive(Debug)]
pub(crate) struct Heap {
    capacity: u64,
    head: u64,
    /// Where the blocks of the open scopes begin.
    open: Option<u64>,
    /// Bytes in those blocks, without any skipped at the wrap.
    open_bytes: u64,
    last_scope_bytes: u64,
    closed: VecDeque<Closed>,
}

impl Heap {
    pub(crate) fn new(capacity: u64) -> Self {
        Self {
            capacity,
            head: 0,
            open: None,
            open_bytes: 0,
            last_scope_bytes: 0,
            closed: VecDeque::new(),
        }
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The bytes up to the end of the latest block.
    pub(crate) fn head(&self) -> u64 {
        self.head
    }

    /// Claims a block and returns its offset; it may be used once [`has_room`](Self::has_room).
    /// The error is the bytes of the open scopes. If those are within the capacity, the gap at the
    /// wrap was too much; twice as many always suffice.
    pub(crate) fn claim(&mut self, bytes: u64) -> Result<u64, u64> {
        let mut start = self.head;
        if start % self.capacity + self.expected(bytes) > self.capacity {
            start = start.next_multiple_of(self.capacity);
        }
        self.open_bytes += bytes;
        if start + bytes - self.open.unwrap_or(start) > self.capacity {
            return Err(self.open_bytes);
        }
        self.open.get_or_insert(start);
        self.head = start + bytes;
        Ok(start % self.capacity)
    }

    /// How much room to ask for before the wrap. A scope fits a tight heap only if it starts
    /// afresh. It is likely as large as the last, unless it opens with a larger block than that.
    fn expected(&self, bytes: u64) -> u64 {
        match self.open {
            Some(_) => bytes,
            None if bytes > self.last_scope_bytes.max(self.capacity / 8) => self.capacity,
            None => bytes.max(self.last_scope_bytes),
        }
    }

    /// The bytes from the oldest block in use to the end of the latest.
    pub(crate) fn span(&self) -> u64 {
        self.head
            - self
                .closed
                .front()
                .map(|oldest| oldest.start)
                .or(self.open)
                .unwrap_or(self.head)
    }

    /// Whether the claimed blocks are clear of those that closed scopes still use.
    pub(crate) fn has_room(&self) -> bool {
        self.closed
            .front()
            .is_none_or(|oldest| self.head - oldest.start <= self.capacity)
    }

    /// Ends the open scopes. Only tasks below `users` can hold their tensors.
    #[inline]
    pub(crate) fn close(&mut self, users: impl FnOnce() -> [u32; RINGS]) {
        if let Some(start) = self.open.take() {
            self.last_scope_bytes = core::mem::take(&mut self.open_bytes);
            self.closed.push_back(Closed {
                start,
                users: users(),
            });
        }
    }

    /// Frees the closed scopes whose users are all below `finished`.
    pub(crate) fn reclaim(&mut self, finished: [u32; RINGS]) {
        let is_free =
            |scope: &mut Closed| (0..RINGS).all(|ring| scope.users[ring] <= finished[ring]);
        while self.closed.pop_front_if(is_free).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_as_large_as_a_heap_that_has_just_emptied_fits() {
        let mut heap = Heap::new(4096);
        assert_eq!(heap.claim(1024), Ok(0));
        heap.close(|| [0, 1, 0, 0]);
        assert_eq!(heap.claim(4096), Ok(0));
        heap.reclaim([9, 0, 9, 9]);
        assert!(!heap.has_room());
        heap.reclaim([0, 1, 0, 0]);
        assert!(heap.has_room());
    }

    #[test]
    fn equal_scopes_fit_any_heap_that_holds_one() {
        for capacity in (5120..12_000).step_by(512) {
            let mut heap = Heap::new(capacity);
            for _ in 0..20 {
                for bytes in [1024, 4096] {
                    assert!(heap.claim(bytes).unwrap() + bytes <= capacity);
                }
                heap.close(|| [0; RINGS]);
            }
        }
    }

    #[test]
    fn a_large_scope_after_small_ones_starts_afresh() {
        let mut heap = Heap::new(256 << 20);
        for _ in 0..60 {
            heap.claim(1 << 20).unwrap();
            heap.close(|| [0; RINGS]);
        }
        assert_eq!(
            [heap.claim(100 << 20), heap.claim(100 << 20)],
            [Ok(0), Ok(100 << 20)]
        );
    }

    #[test]
    fn a_scope_that_outgrows_the_heap_says_what_it_needs() {
        let mut heap = Heap::new(4096);
        assert_eq!(heap.claim(3072), Ok(0));
        assert_eq!(heap.claim(2048), Err(5120));
    }
}
