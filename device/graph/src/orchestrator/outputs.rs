//! Placing new outputs, and keeping those that are used after their scope.

use core::sync::atomic::Ordering::Relaxed;
use simpler_abi::{
    BUFFER_ALIGN, DeviceAddr, Layout, Memory, RINGS, Status, TaskId, TensorDescriptor, TensorLabel,
};

use super::{Orchestrator, OrchestratorHardware};
use crate::site::Site;
use crate::{Error, Request, Result};

/// Bytes that a fill writes at a time.
const FILL_BYTES: usize = 1024;

fn padded_size(output: &TensorDescriptor) -> u64 {
    output.buffer_size.next_multiple_of(BUFFER_ALIGN)
}

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    /// Places a task's outputs in one block of its ring's heap, and gives them their first values.
    pub(super) fn allocate(&mut self, task: TaskId, request: &mut Request<'_>) -> Result {
        let ring = task.ring();
        let heap = &mut self.rings[ring].heap;
        let capacity = heap.capacity();
        let sizes = request.outputs().iter().map(padded_size);
        let claimed = heap.claim(task, sizes, self.held.iter().cloned());
        (self.hw.memory()).store(Layout::heap_used(ring), heap.used(), Relaxed);
        let offset =
            claimed.map_err(|need| self.too_small(Status::HeapRingDeadlock, need, capacity))?;
        self.wait_until(
            |this| this.rings[ring].heap.has_room(),
            |this| {
                let span = this.rings[ring].heap.span();
                this.held_back(Status::HeapRingDeadlock, span.max(capacity + 1), capacity)
            },
        )?;
        let spread = self.layout.run.heap_spread();
        let mut addr = DeviceAddr(self.layout.run.heaps[ring]).offset(offset * spread);
        for output in request.outputs() {
            output.place(addr);
            output.creator = task.to_bits();
            output.address_space = 1;
            addr = addr.offset(padded_size(output) * spread);
        }
        if let Some(label) = request.label() {
            let label = TensorLabel::label(label.as_str());
            (request.outputs().iter_mut()).for_each(|output| output.label = label);
        }
        if H::POISONS {
            request.outputs().iter().for_each(|it| self.poison(it));
        }
        for (_, output, bits) in request.fills() {
            self.fill(output, bits);
            self.hw.observer().inspect(|it| it.wrote(output));
        }
        Ok(())
    }

    /// Readies an output that has just been placed, in a simulator.
    #[inline]
    fn poison(&self, output: &TensorDescriptor) {
        let start = DeviceAddr(output.buffer_addr);
        let withheld = self.hw.withheld();
        withheld.inspect(|it| it.supply(start, padded_size(output)));
        if !withheld.is_some_and(|it| it.is_bulk(output)) {
            // SAFETY: its block has just been claimed, and lies in the heap.
            unsafe { self.hw.poison(start, padded_size(output)) };
        }
        self.hw.observer().inspect(|it| it.placed(output));
    }

    /// Where in the heap of `ring` the byte at `addr` counts, if that is not before the heap.
    fn heap_offset(&self, ring: usize, addr: u64) -> Option<u64> {
        Some(addr.checked_sub(self.layout.run.heaps[ring])? / self.layout.run.heap_spread())
    }

    /// Gives every element of a new output these bits.
    fn fill(&self, output: &TensorDescriptor, bits: u64) {
        let size = output.element().size();
        let bits = bits.to_le_bytes();
        let pattern: [u8; FILL_BYTES] = core::array::from_fn(|byte| bits[byte % size]);
        for offset in (0..output.buffer_size).step_by(FILL_BYTES) {
            let len = (output.buffer_size - offset).min(FILL_BYTES as u64) as usize;
            // SAFETY: the output has just been placed, and the range lies in it.
            unsafe {
                self.hw.write_global(
                    DeviceAddr(output.buffer_addr).offset(offset),
                    &pattern[..len],
                )
            };
        }
    }

    /// Whether a scope that is still open keeps the slot and the outputs of `task`.
    #[inline]
    pub(super) fn is_open(&self, task: TaskId) -> bool {
        task.local() >= self.rings[task.ring() % RINGS].open_from()
    }

    /// The task whose output in the heap of `ring` has the byte at `addr`.
    pub(super) fn creator_in(&self, ring: usize, addr: DeviceAddr) -> Option<TaskId> {
        let heap = &self.rings[ring].heap;
        let offset = self.heap_offset(ring, addr.0)?;
        heap.creator_at(Some(offset).filter(|&it| it < heap.capacity())?)
    }

    /// Refuses an output whose bytes have been given to another. Returns whether it is one that only
    /// a hold would keep.
    #[inline]
    pub(super) fn check_output(&mut self, tensor: &TensorDescriptor, site: Site) -> Result<bool> {
        let creator = TaskId::from_bits(tensor.creator);
        if creator == TaskId::NONE || self.is_open(creator) || tensor.buffer_size == 0 {
            return Ok(false);
        }
        if self.creator_in(creator.ring() % RINGS, DeviceAddr(tensor.buffer_addr)) == Some(creator)
        {
            self.late_rings |= 1 << (creator.ring() % RINGS);
            return Ok(true);
        }
        let message = format_args!(
            "an output{} of task {creator} is used after its scope ended, and its bytes have been \
             given to another output; allocate it in an enclosing scope, or raise --ring-heap",
            tensor.label.suffix()
        );
        Err(Error::invalid_at(site, message))
    }

    /// If `tensor` is an output of a closed scope, keeps its bytes until `user` has finished.
    #[inline]
    pub(super) fn hold(&mut self, user: TaskId, tensor: &TensorDescriptor, site: Site) -> Result {
        if self.check_output(tensor, site)? {
            let ring = TaskId::from_bits(tensor.creator).ring() % RINGS;
            let offset = self.heap_offset(ring, tensor.buffer_addr);
            let held = offset.and_then(|it| self.rings[ring].heap.hold(it, user));
            let held = held.filter(|it| ring == user.ring() && !self.held.contains(it));
            self.held.extend(held);
        }
        Ok(())
    }
}
