//! Shows the loads, stores and barriers of a Rust kernel to the checks of a sanitized run.

use std::panic::Location;

use simpler_abi::TensorDescriptor;
use simpler_abi::pmu::Pipe;
use simpler_aicore::{Amount, Probe};
use simpler_host::findings::Site;
use simpler_tile::Footprint;

use super::Call;
use super::shadow::{Operation, Unit, Verb};

/// Stands before the probe that the kernel would otherwise have.
pub(crate) struct Checking<'a> {
    pub(crate) call: Call<'a>,
    pub(crate) next: Option<&'a dyn Probe>,
}

impl Probe for Checking<'_> {
    fn enter(&self, pipe: Pipe, amount: Amount) {
        self.next.inspect(|it| it.enter(pipe, amount));
    }

    fn locate(&self, view: &TensorDescriptor) {
        self.next.inspect(|it| it.locate(view));
    }

    fn leave(&self) {
        self.next.inspect(|it| it.leave());
    }

    fn transfer(&self, view: &TensorDescriptor, is_store: bool, site: &'static Location<'static>) {
        let axes = view.lengths().iter().zip(view.steps());
        let axes = axes.map(|(&length, &step)| (length.into(), step.into()));
        let footprint = Footprint::new(view.first_element().0, view.element().size() as u64, axes);
        let operation = Operation {
            site: Site::Rust(site),
            verb: if is_store { Verb::Store } else { Verb::Load },
            unit: Unit::Transfer,
        };
        (self.call).move_bytes(operation, footprint.span(), || footprint.runs());
    }

    fn barrier(&self) {
        self.call.barrier();
    }
}
