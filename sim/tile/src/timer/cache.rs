//! The L2 cache: fully associative, first in and first out, and write-back. So where an allocation
//! happens to lie changes nothing.

use std::collections::{HashMap, VecDeque};

use super::chip::{BEAT, CACHE_BYTES, CACHE_LINE};
use crate::Footprint;

/// Lines whose stamps are kept together.
const PAGE: u64 = 256;
/// Fewer pages than this are not worth a sweep.
const FEW_PAGES: usize = 4096;

/// Bytes of global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    footprint: Footprint,
    /// Otherwise only the size is known. Such bytes are never in the cache.
    is_located: bool,
}

impl Region {
    /// The elements of `size` bytes from `address`, with a length and a stride in elements for each
    /// of at most five axes, in any order.
    pub fn new(address: u64, size: u64, axes: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let signed = |(length, stride)| (length, i64::try_from(stride).unwrap_or(i64::MAX));
        Self {
            footprint: Footprint::new(address, size, axes.into_iter().map(signed)),
            is_located: true,
        }
    }

    /// So many contiguous bytes, at an unknown address.
    pub fn anywhere(bytes: u64) -> Self {
        Self {
            footprint: Footprint::contiguous(0..bytes),
            is_located: false,
        }
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.footprint.bytes()
    }

    /// Its size if each run is filled up to whole beats.
    pub(super) fn padded_bytes(&self) -> f64 {
        let beats = self.footprint.run().div_ceil(BEAT);
        self.footprint.run_count() as f64 * beats as f64 * BEAT as f64
    }
}

/// The bytes that one transfer moves between the cache and the memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Traffic {
    pub(super) fetched: u64,
    pub(super) written_back: u64,
}

#[derive(Debug)]
pub(super) struct Cache {
    /// In lines.
    capacity: u64,
    /// Counts the lines that have come in.
    arrivals: u64,
    /// For each line, twice the count at which it leaves, plus one if it is dirty.
    pages: HashMap<u64, Box<[u64; PAGE as usize]>>,
    sweep_at: usize,
    /// When dirty lines leave, and how many.
    dirty: VecDeque<(u64, u64)>,
}

impl Default for Cache {
    fn default() -> Self {
        Self::of_lines(CACHE_BYTES / CACHE_LINE)
    }
}

impl Cache {
    pub(super) fn of_lines(capacity: u64) -> Self {
        Self {
            capacity,
            arrivals: 0,
            pages: HashMap::new(),
            sweep_at: FEW_PAGES,
            dirty: VecDeque::new(),
        }
    }

    /// Brings `region` in. A store fetches nothing, and is written back a cache's worth later.
    pub(super) fn access(&mut self, region: &Region, is_store: bool) -> Traffic {
        let before = self.arrivals;
        let mut dirtied = 0;
        match region.bytes() {
            0 => {}
            // What is larger than the cache would only push itself out.
            bytes if region.is_located && bytes <= self.capacity * CACHE_LINE => {
                for run in region.footprint.runs() {
                    let last = run.start.max(run.end - 1);
                    dirtied += self.touch(run.start / CACHE_LINE, last / CACHE_LINE, is_store);
                }
            }
            _ => {
                let lines = region.bytes().div_ceil(CACHE_LINE).min(u32::MAX.into());
                self.arrivals += lines;
                dirtied = lines * u64::from(is_store);
            }
        }
        let missed = self.arrivals - before;
        let mut written_back = dirtied.saturating_sub(self.capacity);
        if dirtied > 0 {
            let leaves = self.arrivals + self.capacity;
            self.dirty.push_back((leaves, dirtied - written_back));
        }
        while let Some(&(_, lines)) = self.dirty.front().filter(|it| it.0 <= self.arrivals) {
            written_back += lines;
            self.dirty.pop_front();
        }
        self.sweep();
        Traffic {
            fetched: if is_store { 0 } else { missed * CACHE_LINE },
            written_back: written_back * CACHE_LINE,
        }
    }

    /// Returns how many of the lines from `first` to `last` it makes dirty.
    fn touch(&mut self, first: u64, last: u64, is_store: bool) -> u64 {
        let mut dirtied = 0;
        for page in first / PAGE..=last / PAGE {
            let stamps = self.pages.entry(page).or_insert_with(|| Box::new([0; _]));
            let from = first.saturating_sub(page * PAGE) as usize;
            let to = (last - page * PAGE).min(PAGE - 1) as usize;
            for stamp in &mut stamps[from..=to] {
                if *stamp / 2 <= self.arrivals {
                    self.arrivals += 1;
                    *stamp = 2 * (self.arrivals + self.capacity);
                }
                dirtied += u64::from(is_store) & !*stamp;
                *stamp |= u64::from(is_store);
            }
        }
        dirtied
    }

    /// Forgets the pages that have left, so that a large model takes no more memory than a small one.
    fn sweep(&mut self) {
        if self.pages.len() >= self.sweep_at {
            let is_in = |stamp: &u64| stamp / 2 > self.arrivals;
            self.pages.retain(|_, stamps| stamps.iter().any(is_in));
            self.sweep_at = FEW_PAGES.max(2 * self.pages.len());
        }
    }
}
