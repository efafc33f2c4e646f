//! The host's end of one record ring. Past a megabyte, records wait for the run's end on disk.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{io, iter, mem};

use simpler_abi::record_ring::Consumer;
use simpler_abi::{Layout, Record, Stream};
use zerocopy::IntoBytes;

use crate::Result;
use crate::device::Allocation;

/// Records per transfer.
const BATCH: usize = 1024;
const SPILL_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Collector<R> {
    stream: Stream,
    /// Its end of the ring and the capacity, if the run has that ring.
    ring: Option<(Consumer<R>, u64)>,
    batch: Vec<R>,
    /// The oldest records and their number, in a file that has no name; then the newest.
    file: Option<File>,
    spilled: usize,
    pub(super) recent: Vec<R>,
    /// Why the file took no more. Later records are only counted.
    failure: Option<io::Error>,
    discarded: u64,
    /// Those that found the ring full.
    dropped: u64,
}

/// A [`Collector`] of any record type.
pub(super) trait Collect {
    /// Starts on its ring, if the run has one.
    fn open(&mut self, layout: &Layout);

    /// Empties the ring, and returns whether it was at least half full. It may use `folder`.
    fn drain(&mut self, arena: &Allocation, folder: &Path) -> Result<bool>;

    /// Notes what the device has dropped.
    fn count_dropped(&mut self, arena: &Allocation) -> Result<()>;
}

impl<R: Record<Sender = ()>> Default for Collector<R> {
    fn default() -> Self {
        Self::of(())
    }
}

impl<R: Record> Collector<R> {
    pub(super) fn of(sender: R::Sender) -> Self {
        Self::on(R::stream(sender))
    }

    fn on(stream: Stream) -> Self {
        Self {
            stream,
            ring: None,
            batch: Vec::new(),
            file: None,
            spilled: 0,
            recent: Vec::new(),
            failure: None,
            discarded: 0,
            dropped: 0,
        }
    }

    /// How many records it holds.
    pub(super) fn len(&self) -> usize {
        self.spilled + self.recent.len()
    }

    pub(super) fn lost(&self) -> u64 {
        self.dropped.saturating_add(self.discarded)
    }

    /// How many the device made.
    pub(super) fn produced(&self) -> u64 {
        self.lost().saturating_add(self.len() as u64)
    }

    fn spill(&mut self, folder: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(folder)?),
        };
        file.write_all_at(
            self.recent.as_bytes(),
            (self.spilled * size_of::<R>()) as u64,
        )?;
        self.spilled += self.recent.len();
        self.recent.clear();
        Ok(())
    }

    /// Gives up its records, oldest first. They end with an error if the disk did not take them all.
    pub(super) fn take(&mut self) -> impl Iterator<Item = io::Result<R>> + use<R> {
        let Self {
            file,
            spilled,
            recent,
            failure,
            ..
        } = mem::replace(self, Self::on(self.stream));
        let mut chunk = Vec::new().into_iter();
        let mut next = 0;
        let from_disk = iter::from_fn(move || {
            if chunk.len() == 0 && next < spilled {
                let mut records = vec![R::new_zeroed(); BATCH.min(spilled - next)];
                let read = file
                    .as_ref()?
                    .read_exact_at(records.as_mut_bytes(), (next * size_of::<R>()) as u64);
                next += records.len();
                if let Err(cause) = read {
                    return Some(Err(cause));
                }
                chunk = records.into_iter();
            }
            chunk.next().map(Ok)
        });
        from_disk
            .chain(recent.into_iter().map(Ok))
            .chain(failure.map(Err))
    }

    /// The same, converted and added to `rows`.
    pub(super) fn take_into<T>(
        &mut self,
        rows: &mut Vec<T>,
        convert: impl Fn(&R) -> T,
    ) -> io::Result<()> {
        rows.try_reserve_exact(self.len())?;
        self.take()
            .try_for_each(|record| record.map(|record| rows.push(convert(&record))))
    }
}

impl<R: Record> Collect for Collector<R> {
    fn open(&mut self, layout: &Layout) {
        if let Some(place) = layout.stream(self.stream) {
            self.ring = Some((Consumer::new(place), place.capacity));
            self.batch = vec![R::new_zeroed(); BATCH];
        }
    }

    fn drain(&mut self, arena: &Allocation, folder: &Path) -> Result<bool> {
        let mut taken = 0;
        // One lap at most, so that a fast producer cannot starve the other rings.
        while let Some((consumer, capacity)) = &mut self.ring {
            let count = if taken < *capacity {
                consumer.take(arena, &mut self.batch)?
            } else {
                0
            };
            if count == 0 {
                return Ok(2 * taken >= *capacity);
            }
            taken += count as u64;
            if self.failure.is_some() {
                self.discarded += count as u64;
                continue;
            }
            self.recent.extend_from_slice(&self.batch[..count]);
            if size_of_val(&self.recent[..]) >= SPILL_BYTES {
                self.failure = self.spill(folder).err();
            }
        }
        Ok(false)
    }

    fn count_dropped(&mut self, arena: &Allocation) -> Result<()> {
        if let Some((consumer, _)) = &self.ring {
            self.dropped = consumer.dropped(arena)?;
        }
        Ok(())
    }
}
