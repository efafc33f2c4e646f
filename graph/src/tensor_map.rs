//! The TensorMap: which tasks have written which bytes, and so which a new task must wait for.
//!
//! A written region of about `2^level` bytes is filed under the cell of that size in which it
//! starts, so a lookup probes a few cells however many regions the buffer has. Each region is also
//! on its buffer's chain, which a lookup walks instead when that is shorter. Nothing is removed
//! eagerly: dead entries are unlinked when met, and swept when the table is full.

use alloc::vec::Vec;

use simpler_abi::{Access, Fault, RINGS, Status, TaskId, TensorDescriptor};

use crate::{Region, Result};

const END: u32 = u32::MAX;
const SMALLEST_LEVEL: u32 = 6;
const FIRST_CAPACITY: usize = 128;
/// Indices of [`Entry::next`].
const BY_CELL: usize = 0;
const BY_BUFFER: usize = 1;

/// Why a task must wait for another.
#[derive(Clone, Copy, Debug)]
pub enum Cause<'a> {
    /// The other allocated the tensor.
    Creator,
    /// The other wrote bytes of it.
    Writer {
        /// What it wrote.
        region: &'a Region,
        /// Whether the new task's view holds all of that.
        covered: bool,
    },
}

/// For each ring, the position below which tasks have finished and left their scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retired(pub(crate) [u32; RINGS]);

impl Retired {
    #[inline]
    pub(crate) fn includes(&self, task: TaskId) -> bool {
        task == TaskId::NONE || task.local() < self.0[task.ring() % RINGS]
    }
}

/// Heap addresses recur, so a buffer is known by its creator too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Buffer {
    addr: u64,
    creator: u64,
}

#[derive(Debug)]
struct Entry {
    buffer: Buffer,
    /// [`TaskId::NONE`] once a later writer has covered the region.
    writer: TaskId,
    next: [u32; 2],
    /// Whether a later task has waited for it.
    was_read: bool,
    region: Region,
}

/// The entries of all buffers that hash alike.
#[derive(Clone, Copy, Debug)]
struct Summary {
    levels: u64,
    count: u32,
    first: u32,
}

/// One argument's pass over the entries that it may overlap.
struct Search<'a, F> {
    task: TaskId,
    buffer: Buffer,
    region: Region,
    retired: &'a Retired,
    access: Access,
    /// Whether it has taken over an entry, and needs no new one.
    filed: bool,
    /// Whether the rest of the chain can hold nothing of interest.
    ended: bool,
    found: F,
    /// Entries walked, checked for overlap, and found to overlap.
    counts: [u64; 3],
}

/// The writers of every buffer in use.
#[derive(Debug, Default)]
pub struct TensorMap {
    entries: Vec<Entry>,
    cells: Vec<u32>,
    summaries: Vec<Summary>,
    forgets_overwritten: bool,
    pub(crate) statistics: Statistics,
}

/// What the map has done; all zeros without the `tensormap-profiling` feature.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Statistics {
    pub(crate) lookups: u64,
    pub(crate) inserts: u64,
    /// Entries met on chains, in all and in the longest lookup.
    pub(crate) walked: u64,
    pub(crate) longest: u64,
    pub(crate) overlap_checks: u64,
    pub(crate) overlaps: u64,
}

const COUNTED: u64 = simpler_abi::features::TENSORMAP_PROFILING as u64;

#[inline]
fn mix(value: u64) -> u64 {
    let product = u128::from(value) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

impl Buffer {
    #[inline]
    fn hash(self) -> u64 {
        mix(self.addr ^ self.creator.rotate_left(29))
    }

    /// Neighbouring cells get neighbouring buckets, which keeps a sweep over a buffer in cache.
    #[inline]
    fn bucket(self, level: u32, cell: u64) -> usize {
        mix(self.hash() ^ u64::from(level)).wrapping_add(cell) as usize
    }
}

#[inline]
fn level_of(region: &Region) -> u32 {
    (u64::BITS - (region.end - region.start - 1).leading_zeros()).max(SMALLEST_LEVEL)
}

/// The cells of `level` in which an entry that reaches into `region` can start.
#[inline]
fn cells_near(region: &Region, level: u32) -> core::ops::Range<u64> {
    region.start.saturating_sub((1 << level) - 1) >> level..((region.end - 1) >> level) + 1
}

#[inline]
fn levels_in(mut mask: u64) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let level = (mask != 0).then(|| mask.trailing_zeros());
        mask &= mask.wrapping_sub(1);
        level
    })
}

impl TensorMap {
    /// A map for a run in which no task ever retires. A write that was read and then wholly
    /// overwritten is forgotten, or a loop that reuses a buffer would make every reader follow
    /// every earlier round.
    pub fn for_replay() -> Self {
        Self {
            forgets_overwritten: true,
            ..Self::default()
        }
    }

    /// How many entries it holds. Dead ones count until they are swept.
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Applies one tensor argument of `task`: calls `found` for each task that it must wait for,
    /// and records it if it writes. Tasks in `retired` are forgotten.
    ///
    /// A write is not ordered after an earlier read, nor is [`Access::OutputExisting`] after an
    /// earlier write.
    #[inline]
    pub fn track(
        &mut self,
        task: TaskId,
        (access, tensor): (Access, &TensorDescriptor),
        retired: &Retired,
        mut found: impl FnMut(TaskId, Cause<'_>),
    ) -> Result {
        let creator = TaskId::from_bits(tensor.creator);
        if access != Access::Output && creator != TaskId::NONE {
            found(creator, Cause::Creator);
        }
        let (searches, writes) = match access {
            _ if tensor.manual_dep != 0 => return Ok(()),
            Access::Input => (true, false),
            Access::InOut => (true, true),
            Access::OutputExisting => (self.forgets_overwritten, true),
            Access::Output | Access::NoDep => return Ok(()),
        };
        let Some(region) = Region::of(tensor) else {
            return Ok(());
        };
        let buffer = Buffer {
            addr: tensor.buffer_addr,
            creator: tensor.creator,
        };
        let mut search = Search {
            task,
            buffer,
            region,
            retired,
            access,
            ended: false,
            filed: false,
            counts: [0; 3],
            found,
        };
        if searches && !self.entries.is_empty() {
            self.search(&mut search);
        }
        let (statistics, [walked, checks, overlaps]) = (&mut self.statistics, search.counts);
        if COUNTED != 0 {
            statistics.lookups += u64::from(searches);
            statistics.inserts += u64::from(writes);
            (statistics.walked, statistics.longest) =
                (statistics.walked + walked, statistics.longest.max(walked));
            statistics.overlap_checks += checks;
            statistics.overlaps += overlaps;
        }
        if writes && !search.filed {
            if self.entries.len() == self.summaries.len() {
                self.sweep(retired)?;
            }
            self.entries.push(Entry {
                buffer,
                writer: task,
                next: [END; 2],
                was_read: false,
                region,
            });
            self.link(self.entries.len() - 1);
        }
        Ok(())
    }

    #[inline]
    fn search<F: FnMut(TaskId, Cause<'_>)>(&mut self, search: &mut Search<'_, F>) {
        let slot = search.buffer.hash() as usize & (self.summaries.len() - 1);
        let (summary, region) = (&mut self.summaries[slot], search.region);
        let probes = |level| cells_near(&region, level).count();
        if summary.count as usize <= levels_in(summary.levels).map(probes).sum() {
            let unlinked = search.walk(&mut self.entries, &mut summary.first, BY_BUFFER, |_| true);
            summary.count -= unlinked;
            return;
        }
        let mask = self.cells.len() - 1;
        for level in levels_in(summary.levels) {
            for cell in cells_near(&region, level) {
                let first = &mut self.cells[search.buffer.bucket(level, cell) & mask];
                let in_cell = |old: &Region| old.start >> level == cell && level_of(old) == level;
                search.walk(&mut self.entries, first, BY_CELL, in_cell);
            }
        }
    }

    #[inline]
    fn link(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        let level = level_of(&entry.region);
        let bucket =
            entry.buffer.bucket(level, entry.region.start >> level) & (self.cells.len() - 1);
        let slot = entry.buffer.hash() as usize & (self.summaries.len() - 1);
        let summary = &mut self.summaries[slot];
        entry.next[BY_CELL] = core::mem::replace(&mut self.cells[bucket], index as u32);
        entry.next[BY_BUFFER] = core::mem::replace(&mut summary.first, index as u32);
        summary.levels |= 1 << level;
        summary.count += 1;
    }

    /// Drops dead entries, and leaves the table at most half full.
    #[cold]
    fn sweep(&mut self, retired: &Retired) -> Result {
        self.entries.retain(|entry| !retired.includes(entry.writer));
        let live = self.entries.len();
        let capacity = (2 * live)
            .next_power_of_two()
            .max(self.summaries.len())
            .max(FIRST_CAPACITY);
        self.cells.clear();
        self.summaries.clear();
        if capacity > END as usize
            || self.entries.try_reserve_exact(capacity - live).is_err()
            || self.cells.try_reserve_exact(2 * capacity).is_err()
            || self.summaries.try_reserve_exact(capacity).is_err()
        {
            self.entries.clear();
            let message = format_args!("no memory to track more than {live} written views");
            return Err(Fault::new(Status::TensormapOverflow).saying(message).into());
        }
        self.cells.resize(2 * capacity, END);
        self.summaries.resize(
            capacity,
            Summary {
                levels: 0,
                count: 0,
                first: END,
            },
        );
        (0..live).for_each(|index| self.link(index));
        Ok(())
    }
}

impl<F: FnMut(TaskId, Cause<'_>)> Search<'_, F> {
    /// Visits the `wanted` entries of one chain. Returns how many dead ones it unlinked.
    #[inline]
    fn walk(
        &mut self,
        entries: &mut [Entry],
        first: &mut u32,
        chain: usize,
        wanted: impl Fn(&Region) -> bool,
    ) -> u32 {
        let (mut previous, mut index, mut unlinked) = (END, *first, 0);
        self.ended = false;
        while let Some(entry) = entries.get_mut(index as usize).filter(|_| !self.ended) {
            let next = entry.next[chain];
            self.counts[0] += COUNTED;
            if self.retired.includes(entry.writer) {
                let link = entries.get_mut(previous as usize);
                *link.map_or(&mut *first, |previous| &mut previous.next[chain]) = next;
                unlinked += 1;
            } else {
                if entry.buffer == self.buffer && wanted(&entry.region) {
                    self.meet(entry);
                }
                previous = index;
            }
            index = next;
        }
        unlinked
    }

    #[inline]
    fn meet(&mut self, entry: &mut Entry) {
        self.counts[1] += COUNTED;
        if entry.writer == self.task || !self.region.may_overlap(&entry.region) {
            return;
        }
        self.counts[2] += COUNTED;
        let covered = self.region.covers(&entry.region);
        if self.access == Access::OutputExisting {
            if covered && entry.was_read {
                entry.writer = TaskId::NONE;
            } else {
                // Chains run from new to old, and an equal write has been here since the last read.
                self.ended = covered && entry.region.covers(&self.region);
            }
            return;
        }
        entry.was_read = true;
        (self.found)(
            entry.writer,
            Cause::Writer {
                region: &entry.region,
                covered,
            },
        );
        // The task waits for this writer and writes all of its bytes, so it can stand in for it.
        if covered && self.access == Access::InOut {
            let same_cell =
                (entry.region.start, entry.region.end) == (self.region.start, self.region.end);
            if same_cell && !self.filed {
                (entry.writer, entry.region, entry.was_read) = (self.task, self.region, false);
                self.filed = true;
            } else {
                entry.writer = TaskId::NONE;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeSet;

    use proptest::prelude::*;
    use simpler_abi::DataType;

    use super::*;
    use crate::tensor::tests::{any_view, buffer, seeded};
    use crate::{Tensor, descriptor_of};

    fn producers(
        map: &mut TensorMap,
        task: u32,
        (access, view): (Access, &Tensor<'_>),
        retired: u32,
    ) -> Vec<u32> {
        let mut found = Vec::new();
        let (task, retired) = (TaskId::new(0, task), Retired([retired; RINGS]));
        let note = |producer: TaskId, _: Cause<'_>| found.push(producer.local());
        map.track(task, (access, descriptor_of(view)), &retired, note)
            .unwrap();
        found.sort_unstable();
        found
    }

    #[test]
    fn each_access_waits_for_what_the_rules_say() {
        use Access::*;
        let (map, all) = (&mut TensorMap::default(), buffer(DataType::Float32, &[64]));
        let (left, right) = (all.slice(0, 0..32).unwrap(), all.slice(0, 32..64).unwrap());
        let steps: [(_, _, &[u32]); 8] = [
            (OutputExisting, left, &[]),
            (OutputExisting, left, &[]),
            (InOut, right, &[]),
            (Input, all, &[0, 1, 2]),
            (NoDep, all, &[]),
            (InOut, left, &[0, 1]),
            (Input, all, &[2, 5]),
            (Input, all.slice(0, 9..9).unwrap(), &[]),
        ];
        for (task, (access, view, expected)) in (0..).zip(steps) {
            assert_eq!(
                producers(map, task, (access, &view), 0),
                expected,
                "task {task}"
            );
        }
    }

    #[test]
    fn a_replay_forgets_writes_that_were_read_and_overwritten() {
        let (map, all) = (
            &mut TensorMap::for_replay(),
            buffer(DataType::Float32, &[64]),
        );
        for task in (0..300).step_by(3) {
            assert_eq!(producers(map, task, (Access::OutputExisting, &all), 0), []);
            assert_eq!(
                producers(map, task + 1, (Access::OutputExisting, &all), 0),
                []
            );
            assert_eq!(
                producers(map, task + 2, (Access::Input, &all), 0),
                [task, task + 1]
            );
        }
    }

    #[test]
    fn retired_writers_do_not_make_the_table_grow() {
        let (map, all) = (
            &mut TensorMap::default(),
            buffer(DataType::Uint8, &[100_000, 64]),
        );
        for task in 0..100_000 {
            let row = all.index(task as usize).unwrap();
            assert_eq!(
                producers(map, task, (Access::InOut, &row), task.saturating_sub(50)),
                []
            );
        }
        assert_eq!(map.summaries.len(), FIRST_CAPACITY);
    }

    proptest! {
        #![proptest_config(seeded(40))]

        #[test]
        fn the_index_finds_what_a_plain_list_finds(
            steps in prop::collection::vec((0..5u8, any_view()), 0..900),
            lag in 1..600u32,
        ) {
            let map = &mut TensorMap::default();
            let mut list: Vec<(u32, Region)> = Vec::new();
            for (task, (code, view)) in (0u32..).zip(&steps) {
                let access = [Access::Input, Access::InOut].get(*code as usize).copied();
                let (access, retired) = (access.unwrap_or(Access::OutputExisting), task.saturating_sub(lag));
                let found = producers(map, task, (access, view), retired);
                let mut expected = BTreeSet::new();
                if let Some(new) = Region::of(descriptor_of(view)) {
                    list.retain(|(writer, _)| *writer >= retired);
                    if access != Access::OutputExisting {
                        expected.extend(list.iter().filter(|old| new.may_overlap(&old.1)).map(|old| old.0));
                    }
                    if access == Access::InOut {
                        list.retain(|old| !new.covers(&old.1));
                    }
                    if access != Access::Input {
                        list.push((task, new));
                    }
                }
                prop_assert_eq!(found, Vec::from_iter(expected));
            }
        }
    }
}
