//! A core's performance counters. They count only what has been selected, only while the unit is
//! enabled and the core lets it, and a read clears them. A cycle is a nanosecond.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simpler_abi::pmu::{GROUPS, Model, Pipe};
use simpler_abi::{Chip, CoreKind};
use simpler_host::lock;

use crate::marks::Sum;

/// One core's registers by offset; any other holds 0.
#[derive(Debug, Default)]
pub(crate) struct Unit(Mutex<BTreeMap<usize, u32>>);

/// Where the model keeps the bit of the core's own control register.
const IS_COUNTING: usize = usize::MAX;

impl Unit {
    pub(crate) fn read(&self, chip: &Chip, offset: usize) -> u32 {
        let registers = &mut *lock(&self.0);
        let pmu = chip.pmu;
        if pmu.counters.contains(&offset) || [pmu.total, pmu.total + 4].contains(&offset) {
            return registers.remove(&offset).unwrap_or(0);
        }
        registers.get(&offset).copied().unwrap_or(0)
    }

    pub(crate) fn write(&self, offset: usize, value: u32) {
        lock(&self.0).insert(offset, value);
    }

    pub(crate) fn set_counting(&self, is_on: bool) {
        self.write(IS_COUNTING, is_on.into());
    }

    /// Adds a kernel's `sums`. If it has `declared` a time, the pipes share that as they did the real one.
    pub(crate) fn count(&self, chip: &Chip, kind: CoreKind, sums: &[Sum], declared: Option<u64>) {
        let registers = &mut *lock(&self.0);
        let pmu = chip.pmu;
        let mut enablers = pmu
            .controls
            .iter()
            .copied()
            .chain([(IS_COUNTING, 1), (pmu.limits + 8, u32::MAX)]);
        if enablers.any(|(at, value)| registers.get(&at) != Some(&value)) {
            return;
        }
        let measured: u64 = sums.iter().map(|sum| sum.nanos).sum();
        let total = declared.unwrap_or(measured);
        let of = |pipe: Pipe| sums[pipe as usize];
        for (index, at) in pmu.counters.iter().enumerate() {
            let selected = registers.get(&(pmu.selectors + 4 * index));
            let mut events = GROUPS.iter().flat_map(|group| group.events(chip));
            let count = match events
                .find(|event| Some(&event.code) == selected)
                .and_then(|event| event.model)
            {
                Some(Model::Busy(pipe)) => {
                    (u128::from(of(pipe).nanos) * u128::from(total) / u128::from(measured.max(1)))
                        as u64
                }
                Some(Model::Operations(pipe)) => of(pipe).operations,
                Some(Model::Moved(pipe)) => of(pipe).requests,
                Some(Model::Loads(on)) if on == kind => of(Pipe::Mte2).requests,
                Some(Model::Stores) => of(Pipe::Mte3)
                    .requests
                    .saturating_add(of(Pipe::Fixp).requests),
                Some(Model::Loads(_)) | None => 0,
            };
            let counter = registers.entry(*at).or_default();
            *counter = counter.saturating_add(count.try_into().unwrap_or(u32::MAX));
        }
        let [low, high] =
            [0, 4].map(|word| u64::from(registers.remove(&(pmu.total + word)).unwrap_or(0)));
        let total = total.saturating_add(high << 32 | low);
        registers.extend([
            (pmu.total, total as u32),
            (pmu.total + 4, (total >> 32) as u32),
        ]);
    }
}
