//! The gaps that a simulator leaves between the outputs of a host-built graph, for its guard bytes.

use std::iter;

use simpler_abi::{Access, BUFFER_ALIGN, Layout, Memory, TaskId, TensorDescriptor};
use simpler_graph::GraphSize;
use simpler_graph::readiness::Slots;

use super::HEAP;

/// The offsets in the heap that have a gap before them, rising.
pub(super) struct Spacing(Vec<u64>);

impl Spacing {
    /// A gap before each output, if the run has guards.
    pub(super) fn new(memory: &(impl Memory + ?Sized), layout: &Layout, size: GraphSize) -> Self {
        let slots = Slots::new(memory, layout);
        let count = if layout.run.guards == 0 {
            0
        } else {
            size.tasks
        };
        let tasks = (0..count as u32).map(|local| TaskId::new(0, local));
        let views = tasks.flat_map(|task| slots.tensors(task));
        let is_new = |it: &TensorDescriptor| it.access == Access::Output as u8;
        let outputs = views.filter(is_new);
        Self(Vec::from_iter(
            outputs.filter_map(|it| it.buffer_addr.checked_sub(HEAP)),
        ))
    }

    /// Where the byte at `offset` lies among the gaps.
    pub(super) fn spread(&self, offset: u64) -> u64 {
        offset + BUFFER_ALIGN * self.0.partition_point(|&it| it <= offset) as u64
    }

    /// Cuts the `bytes` at `addr` wherever a gap will part them.
    pub(super) fn split<'a>(
        &'a self,
        mut addr: u64,
        mut bytes: &'a [u8],
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        iter::from_fn(move || {
            let next = self.0.get(self.0.partition_point(|&it| HEAP + it <= addr));
            let room = next.map_or(u64::MAX, |it| HEAP + it - addr);
            let piece = bytes.split_off(..room.min(bytes.len() as u64) as usize)?;
            let start = addr;
            addr += piece.len() as u64;
            (!piece.is_empty()).then_some((start, piece))
        })
    }
}
