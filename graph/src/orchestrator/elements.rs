//! The orchestrator's own reads and writes of tensors.

use simpler_abi::{
    Access, DeviceAddr, Fault, Memory, RINGS, Site, Status, TaskId, TensorDescriptor,
};

use super::{Orchestrator, OrchestratorHardware};
use crate::{Region, Result, Tensor, descriptor_of};

/// Bytes that a fill writes at a time.
const FILL_BYTES: usize = 1024;

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    /// Gives every element of a new output these bits.
    pub(super) fn fill(&self, output: &TensorDescriptor, bits: u64) {
        let (size, bits) = (output.element().size(), bits.to_le_bytes());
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

    pub(super) fn read_element(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        let (descriptor, mut bits) = (descriptor_of(element), [0; 8]);
        self.await_users(descriptor, false, site)?;
        let size = element.data_type().size() * element.len().min(1);
        // SAFETY: a tensor's first element, if it has one, lies in its buffer.
        unsafe {
            self.hw
                .read_global(descriptor.first_element(), &mut bits[..size])
        };
        Ok(u64::from_le_bytes(bits))
    }

    pub(super) fn write_element(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        self.await_users(descriptor_of(element), true, site)?;
        let size = element.data_type().size() * element.len().min(1);
        // SAFETY: as in `read_element`.
        unsafe {
            self.hw.write_global(
                descriptor_of(element).first_element(),
                &bits.to_le_bytes()[..size],
            )
        };
        Ok(())
    }

    /// Waits for the tasks that write `element`, and for those that read it if it is to be written.
    fn await_users(&mut self, element: &TensorDescriptor, will_write: bool, site: Site) -> Result {
        self.check_running()?;
        self.producers.clear();
        // The TensorMap is quick, but knows no readers, and no writers that asked not to be tracked.
        if will_write || self.has_untracked_writes || self.is_manual() || element.manual_dep != 0 {
            self.check_scope(element, site)?;
            self.poll();
            self.scan_for_users(element, will_write);
        } else {
            self.track(TaskId::NONE, (Access::Input, element), site)?;
        }
        let unfinished = |this: &Self| {
            this.producers
                .iter()
                .copied()
                .find(|&task| !this.slots().is_finished(task))
        };
        self.wait_until(
            |this| unfinished(this).is_none(),
            |this| {
                let (task, cause) = (
                    unfinished(this).unwrap_or(TaskId::NONE),
                    this.why_held_back(),
                );
                let verb = if will_write { "write" } else { "read" };
                let message =
                    format_args!("to {verb} an element it must wait for task {task}, but {cause}");
                Fault::new(Status::TensorWaitTimeout)
                    .saying(message)
                    .at(site)
                    .into()
            },
        )
    }

    /// Looks through the arguments of every task that may be unfinished.
    fn scan_for_users(&mut self, element: &TensorDescriptor, with_readers: bool) {
        let (Some(region), slots) = (Region::of(element), self.slots()) else {
            return;
        };
        let bytes =
            element.first_element().0..element.first_element().0 + element.element().size() as u64;
        let touches = |view: TensorDescriptor| {
            (view.buffer_addr, view.creator) == (element.buffer_addr, element.creator)
                && (with_readers || view.access != Access::Input as u8)
                && Region::of(&view).is_some_and(|other| region.may_overlap(&other))
        };
        let tests = |task| {
            let extras = slots.extras(task);
            extras.element.0 < bytes.end
                && bytes.start < extras.element.0 + u64::from(extras.options.element_size)
        };
        let live = (0..RINGS).flat_map(|index| {
            let ring = &self.rings[index];
            (ring.finished..ring.head).map(move |local| TaskId::new(index, local))
        });
        self.producers.extend(live.filter(|&task| {
            let (header, place) = (slots.header(task), self.layout.ring(task));
            let mut views = (0..header.tensors)
                .map(|index| self.hw.memory().read(place.tensor(task.local(), index)));
            views.any(touches) || with_readers && header.has_extras && tests(task)
        }));
    }
}
