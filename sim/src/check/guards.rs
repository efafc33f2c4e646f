//! Guard bytes on each side of every buffer, by which a plain store just outside one is found without
//! instrumenting the kernel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

/// Both fit in the gap that the host, the orchestrator or an allocation's margin leaves.
const BEFORE: u64 = 128;
const AFTER: u64 = 512;

/// A whole allocation: a run's argument, a device buffer, or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Buffer {
    pub(super) bytes: Range<u64>,
    pub(super) is_read_only: bool,
    pub(super) was_damaged: bool,
    /// What its guards repeat from each multiple of four.
    pattern: u32,
}

impl Buffer {
    /// Buffers with different `number`s, below 3969, have different guards. So a copy from beyond one
    /// to beyond another shows. Each half of the pattern is a NaN, as poison is, but a signalling one
    /// in the wider types: arithmetic on it changes its bits.
    pub(super) fn new(bytes: Range<u64>, is_read_only: bool, number: u64) -> Self {
        let half = |digit: u64| 0x7F81 + (digit % 63) as u32;
        Self {
            bytes,
            is_read_only,
            was_damaged: false,
            pattern: half(number) | half(number + number / 63) << 16,
        }
    }

    fn guards(&self) -> [Range<u64>; 2] {
        let Range { start, end } = self.bytes;
        [end..end + AFTER, start - BEFORE..start]
    }

    /// What eight bytes of a guard hold from `address`.
    fn word_at(&self, address: u64) -> u64 {
        u64::from(self.pattern.rotate_right(address as u32 % 4 * 8)) * 0x1_0000_0001
    }

    /// # Safety
    /// Its guards are mapped, and lie in no other buffer.
    pub(super) unsafe fn arm(&self) {
        for guard in self.guards() {
            let word = Word(self.word_at(guard.start));
            for at in guard.step_by(8) {
                // SAFETY: the caller's promise.
                unsafe { word_pointer(at).write_volatile(word) };
            }
        }
    }

    /// # Safety
    /// As for [`arm`](Self::arm).
    pub(super) unsafe fn damage(&self) -> Option<Damage> {
        let changes = |guard: Range<u64>| {
            let word = self.word_at(guard.start);
            let starts = (0..(guard.end - guard.start) / 8).map(move |it| guard.start + it * 8);
            // SAFETY: the caller's promise.
            let changes = starts.map(move |at| (at, unsafe { word_pointer(at).read_volatile() }.0));
            changes.filter_map(move |(at, now)| (now != word).then_some((at, now ^ word)))
        };
        let [after, before] = self.guards();
        let first = |(at, bits): (u64, u64)| at + u64::from(bits.trailing_zeros() / 8);
        let last = |(at, bits): (u64, u64)| at + 7 - u64::from(bits.leading_zeros() / 8);
        let nearest_before = changes(before.clone()).next_back().map(last);
        Some(Damage {
            address: changes(after).next().map(first).or(nearest_before)?,
            is_from_below: changes(before.start..before.start + 8).next().is_some(),
        })
    }
}

/// A change to the guards of a buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Damage {
    /// The changed byte that is nearest to the buffer, past its end if there is one.
    pub(super) address: u64,
    /// Whether it includes the lowest bytes, as it does where stores have run on from the buffer before.
    pub(super) is_from_below: bool,
}

/// A buffer may end at any byte.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Word(u64);

fn word_pointer(address: u64) -> *mut Word {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// The buffers of a run by address, and how many it has had.
#[derive(Debug, Default)]
pub(super) struct Buffers(BTreeMap<u64, Buffer>, u64);

impl Buffers {
    /// Adds `buffer`, and forgets the outputs whose place it takes.
    pub(super) fn insert(&mut self, buffer: Buffer) {
        let [after, before] = buffer.guards();
        while let Some((&start, old)) = self.0.range(..after.end + BEFORE).next_back()
            && old.bytes.end + AFTER > before.start
        {
            self.0.remove(&start);
        }
        self.0.insert(buffer.bytes.start, buffer);
        self.1 += 1;
    }

    pub(super) fn count(&self) -> u64 {
        self.1
    }

    /// Says that no kernel that starts from now on has damaged the guards of `buffer`.
    pub(super) fn mark_damaged(&mut self, buffer: &Buffer) {
        (self.0.entry(buffer.bytes.start)).and_modify(|it| it.was_damaged = true);
    }

    pub(super) fn at(&self, address: u64) -> Option<&Buffer> {
        let (_, buffer) = self.0.range(..=address).next_back()?;
        buffer.bytes.contains(&address).then_some(buffer)
    }
}
