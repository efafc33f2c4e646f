//! The orchestrator's private account of one ring: its task window, heap and dependency pool.

use simpler_abi::{Memory, RingSizes, TaskId};

use crate::heap::Heap;
use crate::readiness::Slots;

/// The oldest open scope that has a task in a ring. Nothing from that task on is reclaimed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pin {
    pub(crate) depth: usize,
    pub(crate) from: u32,
}

#[derive(Debug)]
pub(crate) struct Ring {
    index: usize,
    pub(crate) sizes: RingSizes,
    /// How many tasks the window holds.
    pub(crate) slots: u64,
    /// The position of the next task.
    pub(crate) head: u32,
    /// Every task below this is known to have finished.
    pub(crate) finished: u32,
    pub(crate) pin: Option<Pin>,
    pub(crate) heap: Heap,
    pub(crate) pool_head: u64,
    pub(crate) pool_tail: u64,
}

impl Ring {
    pub(crate) fn new(index: usize, sizes: RingSizes, is_reused: bool) -> Self {
        let heap = Heap::new(sizes.heap);
        Self {
            index,
            sizes,
            slots: sizes.window - u64::from(is_reused),
            head: 0,
            finished: 0,
            pin: None,
            heap,
            pool_head: 0,
            pool_tail: 0,
        }
    }

    /// The first position that belongs to an open scope.
    #[inline]
    pub(crate) fn open_from(&self) -> u32 {
        self.pin.map_or(self.head, |pin| pin.from)
    }

    /// Ends the scope at `depth`, and returns whether it held the pin.
    #[inline]
    pub(crate) fn end_scope(&mut self, depth: usize) -> bool {
        self.pin.take_if(|pin| pin.depth == depth).is_some()
    }

    /// The oldest task whose slot is taken.
    #[inline]
    pub(crate) fn tail(&self) -> u32 {
        self.finished.min(self.open_from())
    }

    #[inline]
    pub(crate) fn has_slot(&self) -> bool {
        u64::from(self.head - self.tail()) < self.slots
    }

    #[inline]
    pub(crate) fn has_pool_entries(&self, entries: usize) -> bool {
        self.pool_head - self.pool_tail + entries as u64 <= self.sizes.dep_pool
    }

    /// Catches up with the tasks that have finished, in submission order.
    pub(crate) fn poll<M: Memory + ?Sized>(&mut self, slots: &Slots<'_, M>) {
        let task = |local| TaskId::new(self.index, local);
        let waiting = (self.finished..self.head).find(|&local| !slots.is_finished(task(local)));
        self.pool_tail = waiting.map_or(self.pool_head, |local| slots.pool_position(task(local)));
        self.finished = waiting.unwrap_or(self.head);
    }
}
