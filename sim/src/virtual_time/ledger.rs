//! Sums what each kernel of a launch is charged.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simpler_abi::pmu::Pipe;
use simpler_abi::{Chip, CoreKind};
use simpler_capture::charges::{Charges, KernelCharge, NanosByName, Peaks, Source};
use simpler_host::lock;
use simpler_tile::timer::{Timing, chip, whole};

#[derive(Debug, Default)]
pub(crate) struct Ledger(Mutex<BTreeMap<(u16, CoreKind, Source), KernelCharge>>);

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn add_named<'a>(sums: &mut NanosByName, more: impl Iterator<Item = (&'a str, f64)>) {
    for (name, nanos) in more.filter(|it| it.1 > 0.0) {
        let nanos = whole(nanos).max(1);
        match sums.get_mut(name) {
            Some(sum) => add(sum, nanos),
            None => _ = sums.insert(name.to_owned(), nanos),
        }
    }
}

impl Ledger {
    /// Adds one execution, which took `nanos`.
    pub(super) fn add(&self, key: (u16, CoreKind, Source), nanos: u64, timing: &Timing) {
        let (kernel, kind, source) = key;
        let rows = &mut *lock(&self.0);
        let row =
            (rows.entry(key)).or_insert_with(|| KernelCharge::new(kernel.into(), kind, source));
        row.executions += 1;
        add(&mut row.time_ns, nanos);
        if source != Source::Modelled {
            return;
        }
        let pipes = || Pipe::ALL.into_iter().map(Pipe::name);
        let totals = &timing.totals;
        add_named(&mut row.busy_ns, pipes().zip(timing.busy));
        add_named(&mut row.flag_wait_ns, pipes().zip(timing.flag_waits));
        let guessed = totals.guessed.iter();
        add_named(
            &mut row.guessed_ns,
            guessed.map(|(name, nanos)| (&**name, *nanos)),
        );
        let gang_wait = timing.gang_waits.into_iter().fold(0.0, f64::max);
        add(&mut row.gang_wait_ns, whole(gang_wait));
        add(&mut row.contention_ns, whole(timing.contention));
        add(&mut row.loaded_bytes, totals.loaded);
        add(&mut row.stored_bytes, totals.stored);
        add(&mut row.memory_bytes, timing.memory_bytes);
        for operations in totals.operations {
            add(&mut row.operations, operations);
        }
    }

    pub(crate) fn charges(&self, simulated: &Chip) -> Charges {
        let a_second = |a_nanosecond: f64| whole(a_nanosecond * 1e9);
        let clock_hz = a_second(chip::CLOCK);
        Charges {
            calibrated: simulated.name == Chip::A2A3.name,
            timing_only: false,
            peaks: Peaks {
                clock_hz,
                memory_bytes: a_second(chip::MEMORY_BANDWIDTH),
                cache_bytes: a_second(chip::CACHE_BANDWIDTH),
                aic_load_bytes: a_second(chip::GLOBAL_TO_L1),
                aiv_load_bytes: a_second(chip::GLOBAL_TO_UB),
                cube_operations: clock_hz * chip::CUBE_SIDE * chip::CUBE_SIDE * chip::CUBE_DEPTH,
                vector_operations: clock_hz * chip::REPEAT / 4,
            },
            kernels: lock(&self.0).values().cloned().collect(),
        }
    }
}
