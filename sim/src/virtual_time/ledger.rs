//! Sums what each kernel of a launch is charged.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simpler_abi::{Chip, CoreKind};
use simpler_capture::charges::{Charges, KernelCharge, Source};
use simpler_host::lock;

#[derive(Debug, Default)]
pub(crate) struct Ledger(Mutex<BTreeMap<(u16, CoreKind, Source), KernelCharge>>);

impl Ledger {
    pub(super) fn add(&self, kernel: u16, kind: CoreKind, source: Source, nanos: u64) {
        let rows = &mut *lock(&self.0);
        let row = (rows.entry((kernel, kind, source)))
            .or_insert_with(|| KernelCharge::new(kernel.into(), kind, source));
        row.executions += 1;
        row.time_ns = row.time_ns.saturating_add(nanos);
    }

    pub(crate) fn charges(&self, _chip: &Chip) -> Charges {
        Charges {
            kernels: lock(&self.0).values().cloned().collect(),
            ..Charges::default()
        }
    }
}
