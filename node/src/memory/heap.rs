//! Blocks of shared [`Pages`], which grow by segments that each process maps once.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::process;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use simpler_host::process::{Pages, Span};
use simpler_host::{Error, Result, Usage, lock};

const ALIGN: usize = 1024;
/// Segments are multiples of this. Only pages that are touched take memory.
const SEGMENT_BYTES: usize = 64 << 20;
/// A freed block of this size goes back to the system; a smaller one is just cleared.
const RETURNED_BYTES: usize = 256 << 10;
const MAX_SPARSE_BYTES: usize = 1 << 46;

/// Where some bytes lie, in terms that hold in every process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    segment: Span,
    offset: usize,
    pub(crate) len: usize,
}

impl Place {
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        let offset = self.offset + offset;
        Self {
            offset,
            len,
            ..self
        }
    }
}

/// The free ranges, each at a segment's number and an offset. They hold zeros, and none touches another.
#[derive(Debug, Default)]
struct FreeRanges {
    lengths: BTreeMap<(usize, usize), usize>,
    by_length: BTreeSet<(usize, (usize, usize))>,
}

impl FreeRanges {
    fn insert(&mut self, segment: usize, offset: usize, len: usize) {
        if len > 0 {
            self.lengths.insert((segment, offset), len);
            self.by_length.insert((len, (segment, offset)));
        }
    }

    /// Removes the range that starts at `offset`, and gives its length, which is 0 if there is none.
    fn remove(&mut self, segment: usize, offset: usize) -> usize {
        let len = self.lengths.remove(&(segment, offset)).unwrap_or(0);
        self.by_length.remove(&(len, (segment, offset)));
        len
    }

    /// Takes `len` bytes from the shortest range that has them.
    fn take(&mut self, len: usize) -> Option<(usize, usize)> {
        let &(room, (segment, offset)) = self.by_length.range((len, (0, 0))..).next()?;
        self.remove(segment, offset);
        self.insert(segment, offset + len, room - len);
        Some((segment, offset))
    }

    fn give(&mut self, segment: usize, offset: usize, len: usize) {
        let end = offset + len + self.remove(segment, offset + len);
        let start = match self
            .lengths
            .range((segment, 0)..(segment, offset))
            .next_back()
        {
            Some((&(_, before), room)) if before + room == offset => before,
            _ => offset,
        };
        self.remove(segment, start);
        self.insert(segment, start, end - start);
    }
}

#[derive(Debug, Default)]
struct Space {
    segments: Vec<Arc<Pages>>,
    free: FreeRanges,
}

#[derive(Debug)]
struct Heap {
    /// A forked process must leave its parent's heap alone, and makes another.
    owner: u32,
    space: Mutex<Space>,
}

impl Heap {
    fn of_this_process() -> Arc<Self> {
        static CURRENT: Mutex<Option<Arc<Heap>>> = Mutex::new(None);
        let mut current = lock(&CURRENT);
        let owner = process::id();
        current.take_if(|heap| heap.owner != owner);
        let space = Mutex::default();
        Arc::clone(current.get_or_insert_with(|| Arc::new(Self { owner, space })))
    }

    fn allocate(self: Arc<Self>, len: usize) -> io::Result<Block> {
        let Space { segments, free } = &mut *lock(&self.space);
        loop {
            if let Some((index, offset)) = free.take(len) {
                let pages = Arc::clone(&segments[index]);
                return Ok(Block {
                    heap: Arc::clone(&self),
                    segment: index,
                    place: Place {
                        segment: pages.span(),
                        offset,
                        len,
                    },
                    pages,
                });
            }
            let size = len.next_multiple_of(SEGMENT_BYTES);
            segments.push(Arc::new(Pages::new(size, Usage::Sparse, true)?));
            free.insert(segments.len() - 1, 0, size);
        }
    }
}

/// An allocation, which starts as zeros.
#[derive(Debug)]
pub(crate) struct Block {
    heap: Arc<Heap>,
    segment: usize,
    pages: Arc<Pages>,
    pub(crate) place: Place,
}

impl Block {
    pub(crate) fn new(len: usize) -> Result<Self> {
        Pages::check_size(len)
            .map_err(|cause| Error::out_of_memory("shared memory", len as u64, cause))?;
        Self::sparse(len)
    }

    /// One that may exceed the host's memory.
    pub(crate) fn sparse(len: usize) -> Result<Self> {
        let block = match len <= MAX_SPARSE_BYTES {
            true => Heap::of_this_process().allocate(len.max(1).next_multiple_of(ALIGN)),
            false => Err(io::Error::other("no process has that much address space")),
        };
        block.map_err(|cause| Error::out_of_memory("shared memory", len as u64, cause))
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.pages.as_ptr().wrapping_add(self.place.offset)
    }

    /// The process that made it.
    pub(crate) fn owner(&self) -> u32 {
        self.heap.owner
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.owner() != process::id() {
            return;
        }
        let Place { offset, len, .. } = self.place;
        if len < RETURNED_BYTES || self.pages.release(offset, len).is_err() {
            // SAFETY: the block is mapped, and nothing refers to it any more.
            unsafe { self.as_ptr().write_bytes(0, len) };
        }
        lock(&self.heap.space).free.give(self.segment, offset, len);
    }
}

/// The parent's heap, as a child sees it.
#[derive(Debug, Default)]
pub(crate) struct Inherited(Mutex<BTreeMap<Span, Pages>>);

impl Inherited {
    /// The bytes at `place`, which stay mapped while `self` lives.
    pub(crate) fn find(&self, place: Place) -> Result<*mut [u8]> {
        let fail = |cause| Error::out_of_memory("shared memory", place.segment.len as u64, cause);
        let mut segments = lock(&self.0);
        let pages = match segments.entry(place.segment) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Pages::attach(place.segment).map_err(fail)?),
        };
        let start = pages.as_ptr().wrapping_add(place.offset);
        Ok(std::ptr::slice_from_raw_parts_mut(start, place.len))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_zeros_never_overlap_and_are_reused() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut live = Vec::new();
        for stamp in (1..=255u8).cycle().take(1500) {
            let len = 1 << random.u32(0..20);
            let block = Block::new(len).unwrap();
            // SAFETY: the block is this test's alone.
            let bytes = unsafe { std::slice::from_raw_parts_mut(block.as_ptr(), len) };
            assert!(*bytes == *vec![0; len]);
            bytes.fill(stamp);
            live.push((block, bytes, stamp));
            if live.len() > 20 {
                let (block, bytes, stamp) = live.swap_remove(random.usize(..20));
                assert!(*bytes == *vec![stamp; bytes.len()]);
                assert_eq!(block.segment, 0);
            }
        }
    }
}
