//! One ring's heap of runtime-allocated outputs.
//!
//! Positions only grow, and wrap when turned into offsets. A block never straddles the wrap.
//! Where a block goes depends only on the requests before it, never on timing, so a heap size
//! that works once always works. The same holds for which outputs of closed scopes are still there.

use alloc::collections::VecDeque;
use core::ops::Range;

use simpler_abi::{RINGS, TaskId};

/// The blocks of a scope that has closed.
#[derive(Debug)]
struct Closed {
    start: u64,
    /// They are free once each ring has finished its tasks below this position.
    users: [u32; RINGS],
}

/// A live output: one whose bytes have not been reused.
#[derive(Debug)]
struct Output {
    /// Its position in the latest lap that has passed it.
    start: u64,
    bytes: u64,
    creator: TaskId,
    /// The tasks that used it after its scope all lie below these positions.
    late_users: [u32; RINGS],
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
    /// By rising position, within one lap of the head.
    outputs: VecDeque<Output>,
    /// The late users of the outputs that claims have displaced, unless all have finished.
    displaced: Option<[u32; RINGS]>,
    /// The end of the highest block so far.
    used: u64,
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
            outputs: VecDeque::new(),
            displaced: None,
            used: 0,
        }
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The bytes up to the end of the latest block.
    pub(crate) fn head(&self) -> u64 {
        self.head
    }

    /// How many bytes from its start have ever been claimed.
    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    /// Claims one block for outputs of these `sizes`, and returns its offset; it may be used once
    /// [`has_room`](Self::has_room). It avoids the `held` offsets, which its own task uses.
    ///
    /// The error is the bytes of the open scopes and of `held`. If those are within the capacity, the
    /// gaps were too much.
    pub(crate) fn claim(
        &mut self,
        creator: TaskId,
        sizes: impl Iterator<Item = u64> + Clone,
        held: impl Iterator<Item = Range<u64>> + Clone,
    ) -> Result<u64, u64> {
        let bytes = sizes.clone().sum();
        let mut start = self.head;
        if start % self.capacity + self.expected(bytes) > self.capacity {
            start = start.next_multiple_of(self.capacity);
        }
        self.open_bytes += bytes;
        let start = self.avoid(start, bytes, held.clone());
        let fits = |start: &u64| start + bytes - self.open.unwrap_or(*start) <= self.capacity;
        let Some(start) = start.filter(fits) else {
            return Err(self.open_bytes + held.map(|it| it.end - it.start).sum::<u64>());
        };
        self.open.get_or_insert(start);
        self.displace(start..start + bytes);
        self.head = start;
        for bytes in sizes.filter(|&bytes| bytes != 0) {
            self.outputs.push_back(Output {
                start: self.head,
                bytes,
                creator,
                late_users: [0; RINGS],
            });
            self.head += bytes;
        }
        let offset = start % self.capacity;
        self.used = self.used.max(offset + bytes);
        Ok(offset)
    }

    /// The first position from `start` at which `bytes` are clear of `held`, if there is one.
    fn avoid(
        &self,
        mut start: u64,
        bytes: u64,
        held: impl Iterator<Item = Range<u64>> + Clone,
    ) -> Option<u64> {
        while start <= self.head + 2 * self.capacity {
            let offset = start % self.capacity;
            let is_in_the_way = |it: &Range<u64>| it.start < offset + bytes && offset < it.end;
            let Some(obstacle) = held.clone().find(is_in_the_way) else {
                return Some(start);
            };
            start += obstacle.end - offset;
            if obstacle.end + bytes > self.capacity {
                start = start.next_multiple_of(self.capacity);
            }
        }
        None
    }

    /// Forgets the outputs that lie where `block` will, and takes those before it into its lap.
    fn displace(&mut self, block: Range<u64>) {
        let capacity = self.capacity;
        while let Some(mut old) = self
            .outputs
            .pop_front_if(|it| it.start + capacity < block.end)
        {
            old.start += capacity;
            if old.start + old.bytes <= block.start {
                self.outputs.push_back(old);
            } else if old.late_users != [0; RINGS] {
                let all = self.displaced.get_or_insert_default();
                *all = core::array::from_fn(|ring| all[ring].max(old.late_users[ring]));
            }
        }
    }

    /// The index of the output that has the byte at `offset`.
    fn find(&self, offset: u64) -> Option<usize> {
        let behind = self.head.checked_sub(offset + 1)? % self.capacity;
        let position = self.head - 1 - behind;
        let after = self.outputs.partition_point(|it| it.start <= position);
        let index = after.checked_sub(1)?;
        (position - self.outputs[index].start < self.outputs[index].bytes).then_some(index)
    }

    /// The task whose output has the byte at `offset`.
    pub(crate) fn creator_at(&self, offset: u64) -> Option<TaskId> {
        Some(self.outputs[self.find(offset)?].creator)
    }

    /// Keeps the output at `offset` until `user` has finished, and returns its offsets.
    pub(crate) fn hold(&mut self, offset: u64, user: TaskId) -> Option<Range<u64>> {
        let index = self.find(offset)?;
        let output = &mut self.outputs[index];
        output.late_users[user.ring()] = user.local() + 1;
        let first = output.start % self.capacity;
        Some(first..first + output.bytes)
    }

    /// How much room to ask for before the wrap. A scope fits a tight heap only if it starts
    /// afresh. It is likely as large as the last, unless it opens with a larger block than that.
    /// Near the heap's start that would gain little, and displace the last scope's results.
    fn expected(&self, bytes: u64) -> u64 {
        let much = self.capacity / 8;
        match self.open {
            Some(_) => bytes,
            None if bytes > self.last_scope_bytes.max(much) && self.head % self.capacity > much => {
                self.capacity
            }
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
        let oldest = self.closed.front();
        self.displaced.is_none() && oldest.is_none_or(|it| self.head - it.start <= self.capacity)
    }

    /// Ends the open scopes. Tasks from `users` on must [hold](Self::hold) what they use of them.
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
        let are_done = |users: &[u32; RINGS]| (0..RINGS).all(|ring| users[ring] <= finished[ring]);
        while self.closed.pop_front_if(|it| are_done(&it.users)).is_some() {}
        self.displaced.take_if(|users| are_done(users));
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use proptest::prelude::*;

    use super::*;
    use crate::tensor::tests::seeded;

    fn claim(heap: &mut Heap, bytes: u64) -> Result<u64, u64> {
        heap.claim(TaskId::new(1, 0), [bytes].into_iter(), [].into_iter())
    }

    #[test]
    fn a_late_user_keeps_the_next_owner_of_its_bytes_waiting() {
        let mut heap = Heap::new(2048);
        for _ in 0..2 {
            claim(&mut heap, 1024).unwrap();
            heap.close(|| [0; RINGS]);
        }
        assert_eq!(heap.hold(0, TaskId::new(2, 6)), Some(0..1024));
        assert_eq!(claim(&mut heap, 1024), Ok(0));
        heap.reclaim([9, 9, 6, 9]);
        assert!(!heap.has_room());
        heap.reclaim([0, 0, 7, 0]);
        assert!(heap.has_room());
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn an_output_is_there_until_any_byte_of_it_is_given_away(
            claims in prop::collection::vec((0..5u64, 0..3u64, 0..24u64), 0..60),
        ) {
            let mut heap = Heap::new(24);
            let mut owners = vec![None::<(u32, Range<u64>)>; 24];
            for (task, (first, second, used)) in (0..).zip(claims) {
                let held = heap.hold(used, TaskId::new(1, task));
                prop_assert_eq!(&held, &owners[used as usize].clone().map(|it| it.1));
                let sizes = [first, second].into_iter();
                let start = heap.claim(TaskId::new(1, task), sizes, held.clone().into_iter()).unwrap();
                heap.close(|| [0; RINGS]);
                let block = start..start + first + second;
                let meets = |it: &Range<u64>| it.start.max(block.start) < it.end.min(block.end);
                prop_assert!(block.end <= 24 && !held.iter().any(meets));
                owners.iter_mut().for_each(|it| _ = it.take_if(|it| meets(&it.1)));
                for output in [start..start + first, start + first..block.end] {
                    owners[output.start as usize..output.end as usize].fill(Some((task, output)));
                }
                for (offset, owner) in (0..).zip(&owners) {
                    let creator = heap.creator_at(offset).map(TaskId::local);
                    prop_assert_eq!(creator, owner.as_ref().map(|it| it.0));
                }
            }
        }
    }

    #[test]
    fn a_request_as_large_as_a_heap_that_has_just_emptied_fits() {
        let mut heap = Heap::new(4096);
        assert_eq!(claim(&mut heap, 1024), Ok(0));
        heap.close(|| [0, 1, 0, 0]);
        assert_eq!(claim(&mut heap, 4096), Ok(0));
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
                    assert!(claim(&mut heap, bytes).unwrap() + bytes <= capacity);
                }
                heap.close(|| [0; RINGS]);
            }
        }
    }

    #[test]
    fn a_large_scope_after_small_ones_starts_afresh() {
        let mut heap = Heap::new(256 << 20);
        for _ in 0..60 {
            claim(&mut heap, 1 << 20).unwrap();
            heap.close(|| [0; RINGS]);
        }
        assert_eq!(
            [claim(&mut heap, 100 << 20), claim(&mut heap, 100 << 20)],
            [Ok(0), Ok(100 << 20)]
        );
    }

    #[test]
    fn a_large_scope_leaves_a_small_one_at_the_start_alone() {
        let mut heap = Heap::new(256 << 20);
        claim(&mut heap, 1024).unwrap();
        heap.close(|| [0; RINGS]);
        assert_eq!(claim(&mut heap, 200 << 20), Ok(1024));
        assert!(heap.creator_at(0).is_some());
    }

    #[test]
    fn a_scope_that_outgrows_the_heap_says_what_it_needs() {
        let mut heap = Heap::new(4096);
        assert_eq!(claim(&mut heap, 3072), Ok(0));
        assert_eq!(claim(&mut heap, 2048), Err(5120));
    }
}
