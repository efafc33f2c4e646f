//! What a task must satisfy before it gets a slot.

use core::fmt;

use simpler_abi::{
    Access, CoreKind, Fault, KernelEntry, Memory, Queue, Status, TaskForm, TaskOptions,
    TensorDescriptor, label_suffix, words_of,
};

use super::{Orchestrator, OrchestratorHardware};
use crate::site::{At, Site};
use crate::{Error, Request, Result};

impl<H: OrchestratorHardware> Orchestrator<'_, H> {
    /// Returns whether the task is plain: an allocation, or one kernel on one core with no options.
    #[inline]
    pub(super) fn check_form(&self, request: &Request<'_>) -> Result<bool> {
        let form = request.form();
        let has_options = request.options() != TaskOptions::default();
        if matches!(form.queue(), Queue::Aic | Queue::Aiv) && form.blocks == 1 && !has_options {
            let (kind, id) = form.lead();
            return self.check_kernel(kind, id, request.site()).map(|()| true);
        }
        if form == TaskForm::ALLOCATION {
            let only_outputs = request
                .tensors()
                .all(|(access, _)| access == Access::Output)
                && request.tensors().next().is_some()
                && request.scalars().is_empty()
                && request.after().is_empty()
                && !has_options;
            let refusal = || {
                Error::invalid_at(
                    request.site(),
                    "an allocation takes new outputs, and nothing else",
                )
            };
            return only_outputs.then_some(true).ok_or_else(refusal);
        }
        for (lane, id) in form.lanes() {
            self.check_kernel(CoreKind::ALL[lane.min(1)], id, request.site())?;
        }
        let (most, units) = match (form.queue(), self.layout.run.clusters) {
            (Queue::Aiv, clusters) => (2 * clusters, "vector cores"),
            (_, clusters) => (clusters, "clusters"),
        };
        if request.options().sync_start != 0 && u32::from(form.blocks) > most {
            let message = format_args!(
                "{} blocks cannot start together on {most} {units}; size the task from `clusters`, or drop `sync_start`",
                form.blocks
            );
            return Err(Fault::new(Status::RequireSyncStartInvalid)
                .saying(message)
                .at(request.site())
                .into());
        }
        Ok(false)
    }

    #[inline]
    fn check_kernel(&self, kind: CoreKind, id: u16, site: Site) -> Result {
        let entry = if u32::from(id) < self.layout.run.kernels {
            self.hw.memory().read(self.layout.kernel(id))
        } else {
            KernelEntry::default()
        };
        if entry.code == 0 {
            Err(Error::invalid_at(
                site,
                format_args!("the callable has no kernel with function id {id}"),
            ))
        } else if entry.kind != kind as u64 {
            Err(Error::invalid_at(
                site,
                format_args!("function id {id} is not an {kind} kernel, but the task is for one"),
            ))
        } else {
            Ok(())
        }
    }

    /// The error for a write to a tensor that never comes back to the host.
    #[cold]
    pub(super) fn read_only(
        &self,
        what: fmt::Arguments<'_>,
        tensor: &TensorDescriptor,
        site: Site,
    ) -> Error {
        let argument = |index: usize| -> TensorDescriptor {
            let at = self.layout.tensors + index * words_of::<TensorDescriptor>();
            self.hw.memory().read(at)
        };
        let holds = |whole: TensorDescriptor| {
            tensor.buffer_addr.wrapping_sub(whole.buffer_addr) < whole.buffer_size.max(1)
        };
        let mut arguments = (0..self.layout.run.tensors as usize).map(argument);
        let index = arguments.position(holds).unwrap_or_default();
        let label = argument(index).label;
        let message = format_args!(
            "{what}{}, but that is the run's tensor {index}{}, which is an input (IN) and never \
             comes back; pass it as INOUT",
            label_suffix(tensor.label.get().filter(|_| tensor.label != label)),
            label.suffix()
        );
        Error::invalid_at(site, message)
    }
}
