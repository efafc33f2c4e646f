//! The orchestrator's own reads and writes of tensors.

use simpler_abi::{Access, DataType, Fault, Memory, RINGS, Status, TaskId, TensorDescriptor};

use super::{Orchestrator, OrchestratorHardware};
use crate::global_memory::WITHHELD;
use crate::site::{At, Site};
use crate::tensor_map::Role;
use crate::{Error, Region, Result, Tensor, TensorMap, descriptor_of};

/// The uses of unfinished tasks, those that order nothing included. It is filled from their slots,
/// and only when an element is read or written.
#[derive(Debug, Default)]
pub(super) struct EveryUse {
    map: TensorMap,
    /// For each ring, the first task that it has not seen.
    next: [u32; RINGS],
}

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    pub(super) fn read_element(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64> {
        let descriptor = descriptor_of(element);
        let mut bits = [0; 8];
        self.await_users(descriptor, Role::Reader, site)?;
        let size = element.data_type().size() * element.len().min(1);
        // SAFETY: a tensor's first element, if it has one, lies in its buffer.
        unsafe {
            self.hw
                .read_global(descriptor.first_element(), &mut bits[..size])
        };
        if (self.hw.withheld()).is_some_and(|it| it.lacks(descriptor.first_element(), size as u64))
        {
            let label = descriptor.label.suffix();
            let message = format_args!("it reads an element{label} {WITHHELD}");
            return Err(Error::invalid_at(site, message));
        }
        Ok(u64::from_le_bytes(bits))
    }

    pub(super) fn write_element(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result {
        if descriptor_of(element).is_read_only != 0 {
            let what = format_args!("the orchestration writes an element of a tensor");
            return Err(self.read_only(what, descriptor_of(element), site));
        }
        self.await_users(descriptor_of(element), Role::Writer, site)?;
        let size = element.data_type().size() * element.len().min(1);
        // SAFETY: as in `read_element`.
        unsafe {
            self.hw.write_global(
                descriptor_of(element).first_element(),
                &bits.to_le_bytes()[..size],
            )
        };
        (self.hw.observer()).inspect(|it| it.wrote(descriptor_of(element)));
        if let Some(withheld) = self.hw.withheld() {
            withheld.supply(descriptor_of(element).first_element(), size as u64);
        }
        Ok(())
    }

    /// Waits for the tasks that write `element`, and for those that read it if it is to be written.
    fn await_users(&mut self, element: &TensorDescriptor, role: Role, site: Site) -> Result {
        self.check_running()?;
        self.check_output(element, site)?;
        let Some(region) = Region::of(element).filter(|_| element.is_constant == 0) else {
            return Ok(());
        };
        (self.hw.observer()).inspect(|it| it.awaited(element, role == Role::Writer));
        if self.every_use.is_some() {
            self.poll();
            self.note_new_uses()?;
        }
        let slots = self.slots();
        let creator = TaskId::from_bits(element.creator);
        let is_finished = |task| slots.is_finished(task);
        let users = match &mut self.every_use {
            Some(all) => all.map.users(TaskId::NONE, &region, role, is_finished),
            None => self.users.users(creator, &region, role, is_finished),
        };
        self.producers.clear();
        self.producers.extend(users.iter().map(|it| it.task));
        (self.producers).extend(Some(creator).filter(|&it| it != TaskId::NONE));
        self.wait_until(
            |this| {
                while this.producers.pop_if(|it| is_finished(*it)).is_some() {}
                this.producers.is_empty()
            },
            |this| {
                let task = this.first_behind(this.producers[this.producers.len() - 1]);
                let label = this.slots().label(task);
                let verb = match role {
                    Role::Reader => "read",
                    Role::Writer => "write",
                };
                let message = format_args!(
                    "to {verb} an element{} it must wait for task {task}{}, but {}",
                    element.label.suffix(),
                    label.suffix(),
                    this.why_held_back()
                );
                Fault::new(Status::TensorWaitTimeout)
                    .saying(message)
                    .at(site)
                    .into()
            },
        )
    }

    /// A task that the user knows: `task` itself, or a member if it is a join.
    fn first_behind(&self, mut task: TaskId) -> TaskId {
        while task.ring() > self.last_ring {
            let entry = self
                .layout
                .ring(task)
                .pool_entry(self.slots().pool_position(task));
            task = TaskId::from_bits(self.hw.memory().read(entry));
        }
        task
    }

    /// Brings `every_use` up to date.
    fn note_new_uses(&mut self) -> Result {
        let slots = self.slots();
        let Some(all) = &mut self.every_use else {
            return Ok(());
        };
        let is_finished = |task| self.retired.includes(task);
        for (index, ring) in self.rings[..=self.last_ring].iter().enumerate() {
            let first = core::mem::replace(&mut all.next[index], ring.head).max(ring.finished);
            for task in (first..ring.head).map(|local| TaskId::new(index, local)) {
                let header = slots.header(task);
                for argument in 0..header.tensors {
                    let at = self.layout.ring(task).tensor(task.local(), argument);
                    let view: TensorDescriptor = self.hw.memory().read(at);
                    let role = match Access::from_code(view.access) {
                        Some(Access::Input) => Role::Reader,
                        _ => Role::Writer,
                    };
                    all.map.note(&view, role, is_finished)?;
                }
                if let Some(extras) = header.has_extras.then(|| slots.extras(task))
                    && let size = extras.options.element_size.into()
                    && let Some(mut tested) = TensorDescriptor::contiguous(DataType::Uint8, &[size])
                {
                    tested.place(extras.element);
                    all.map.note(&tested, Role::Reader, is_finished)?;
                }
                all.map.commit(task);
            }
        }
        Ok(())
    }
}
