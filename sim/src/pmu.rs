//! A core's performance counters. They count only what has been selected, only while the unit is
//! enabled and the core lets it, and a read clears them. A cycle is a nanosecond.

use std::collections::BTreeMap;
use std::sync::Mutex;

use simpler_abi::pmu::{GROUPS, Model, Pipe};
use simpler_abi::{Chip, CoreKind};
use simpler_host::lock;
use simpler_tile::timer::{PIPES, Totals, whole};

/// Bytes that one request moves.
const REQUEST: u64 = 64;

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

    /// Adds a kernel that took `total`, with its pipes `busy` for so long.
    pub(crate) fn count(
        &self,
        chip: &Chip,
        kind: CoreKind,
        total: u64,
        busy: [f64; PIPES],
        totals: &Totals,
    ) {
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
        let requests = |pipe: Pipe| totals.bytes[pipe as usize].div_ceil(REQUEST);
        for (index, at) in pmu.counters.iter().enumerate() {
            let selected = registers.get(&(pmu.selectors + 4 * index));
            let mut events = GROUPS.iter().flat_map(|group| group.events(chip));
            let count = match events
                .find(|event| Some(&event.code) == selected)
                .and_then(|event| event.model)
            {
                Some(Model::Busy(pipe)) => whole(busy[pipe as usize]),
                Some(Model::Operations(pipe)) => totals.operations[pipe as usize],
                Some(Model::Moved(pipe)) => requests(pipe),
                Some(Model::Loads(on)) if on == kind => requests(Pipe::Mte2),
                Some(Model::Stores) => requests(Pipe::Mte3) + requests(Pipe::Fixp),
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
