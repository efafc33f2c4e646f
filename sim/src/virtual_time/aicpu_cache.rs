//! The AICPUs' cache of an a2a3, which the cores see and the host's copies bypass.
//!
//! It is the worst that a chip could be: every line is cached, and none leaves until it is flushed.
//! The arena holds what the cores see. A line that the host or the AICPUs see otherwise has its
//! other contents here.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, fence};

use simpler_abi::{LINE, Memory, Word};
use simpler_host::lock;
use zerocopy::IntoBytes;

use super::cache::lines_of;

type Line = [u64; LINE];

const LINE_BYTES: usize = size_of::<Line>();

/// The host and the AICPUs see the same contents.
const CLEAN: u8 = 0;
/// An AICPU has written the line, and the host sees the other contents.
const DIRTY: u8 = 1;
/// The host has written the line, and the AICPUs see the other contents.
const STALE: u8 = 2;

#[derive(Debug)]
pub(crate) struct AicpuCache {
    /// By line. They change only under the lock.
    states: Box<[AtomicU8]>,
    lines: Mutex<Lines>,
}

#[derive(Debug, Default)]
struct Lines {
    other_contents: HashMap<usize, Line>,
    /// Write-backs that no barrier has completed.
    in_flight: Vec<(usize, Line)>,
}

fn start_of(line: usize) -> Word {
    Word(line * LINE)
}

/// Each line that a copy touches, with the bytes of the line and those of the copy that meet.
fn pieces(offset: usize, len: usize) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    (offset / LINE_BYTES..(offset + len).div_ceil(LINE_BYTES)).map(move |line| {
        let base = line * LINE_BYTES;
        let start = base.max(offset);
        let end = (base + LINE_BYTES).min(offset + len);
        (line, start - base..end - base, start - offset..end - offset)
    })
}

impl AicpuCache {
    pub(crate) fn new(words: usize) -> Self {
        Self {
            // SAFETY: zero is a valid atomic. Zeroed pages cost nothing until they are touched.
            states: unsafe { Box::new_zeroed_slice(words.div_ceil(LINE)).assume_init() },
            lines: Mutex::default(),
        }
    }

    fn state(&self, line: usize) -> u8 {
        self.states[line].load(Acquire)
    }

    /// The host's copy to the device. What it writes under a dirty line is lost at the write-back.
    pub(crate) fn copy_in(&self, arena: &[AtomicU64], offset: usize, bytes: &[u8]) {
        let lines = &mut *lock(&self.lines);
        for (line, in_line, in_copy) in pieces(offset, bytes.len()) {
            let mut contents: Line = arena.read(start_of(line));
            let other = lines.other_contents.entry(line).or_insert(contents);
            if self.state(line) == DIRTY {
                other.as_mut_bytes()[in_line].copy_from_slice(&bytes[in_copy]);
            } else {
                self.states[line].store(STALE, Release);
                contents.as_mut_bytes()[in_line].copy_from_slice(&bytes[in_copy]);
                fence(Release);
                arena.write(start_of(line), &contents);
            }
        }
    }

    /// The host's copy from the device.
    pub(crate) fn copy_out(&self, arena: &[AtomicU64], offset: usize, bytes: &mut [u8]) {
        let lines = &*lock(&self.lines);
        for (line, in_line, in_copy) in pieces(offset, bytes.len()) {
            let contents = match self.state(line) {
                DIRTY => lines.other_contents[&line],
                _ => arena.read(start_of(line)),
            };
            bytes[in_copy].copy_from_slice(&contents.as_bytes()[in_line]);
        }
        fence(Acquire);
    }

    /// What an AICPU reads at `at`, if that is not what the arena holds.
    #[inline]
    pub(super) fn stale_word(&self, at: Word) -> Option<u64> {
        let line = at.0 / LINE;
        if self.state(line) != STALE {
            return None;
        }
        Some(lock(&self.lines).other_contents.get(&line)?[at.0 % LINE])
    }

    /// Precedes an AICPU's write to `at`.
    #[inline]
    pub(super) fn make_dirty(&self, arena: &[AtomicU64], at: Word) {
        let line = at.0 / LINE;
        if self.state(line) != DIRTY {
            let lines = &mut *lock(&self.lines);
            let for_host = arena.read(start_of(line));
            if let Some(stale) = lines.other_contents.insert(line, for_host) {
                arena.write(start_of(line), &stale);
            }
            self.states[line].store(DIRTY, Release);
        }
    }

    /// Discards the stale lines among these words, and begins to write the dirty ones back.
    pub(super) fn start_flush(&self, arena: &[AtomicU64], at: Word, words: usize) {
        for line in lines_of(at, words).filter(|line| self.state(*line) != CLEAN) {
            let lines = &mut *lock(&self.lines);
            lines.in_flight.push((line, arena.read(start_of(line))));
        }
    }

    /// Completes the flushes that have begun.
    pub(super) fn barrier(&self, arena: &[AtomicU64]) {
        let lines = &mut *lock(&self.lines);
        for (line, contents) in lines.in_flight.drain(..) {
            if self.state(line) == DIRTY && arena.read::<Line>(start_of(line)) != contents {
                lines.other_contents.insert(line, contents);
            } else {
                lines.other_contents.remove(&line);
                self.states[line].store(CLEAN, Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    const AT: Word = Word(9);

    struct Bench {
        arena: [AtomicU64; 24],
        cache: AicpuCache,
    }

    impl Bench {
        fn new() -> Self {
            Self {
                arena: Default::default(),
                cache: AicpuCache::new(24),
            }
        }

        fn store(&self, at: Word, value: u64) {
            self.cache.make_dirty(&self.arena, at);
            self.arena.store(at, value, Relaxed);
        }

        fn flush(&self) {
            self.cache.start_flush(&self.arena, AT, 1);
            self.cache.barrier(&self.arena);
        }

        fn host_store(&self, at: Word, value: u64) {
            self.cache
                .copy_in(&self.arena, at.0 * 8, &value.to_ne_bytes());
        }

        fn host_load(&self, at: Word) -> u64 {
            let mut bytes = [0; 8];
            self.cache.copy_out(&self.arena, at.0 * 8, &mut bytes);
            u64::from_ne_bytes(bytes)
        }
    }

    #[test]
    fn the_host_sees_a_write_only_after_a_flush_and_a_barrier() {
        let bench = Bench::new();
        bench.store(AT, 7);
        bench.cache.start_flush(&bench.arena, AT, 1);
        assert_eq!(bench.host_load(AT), 0);
        bench.store(AT, 8);
        bench.cache.barrier(&bench.arena);
        assert_eq!(bench.host_load(AT), 7);
        bench.flush();
        assert_eq!(bench.host_load(AT), 8);
    }

    #[test]
    fn an_aicpu_sees_the_hosts_write_only_after_a_flush() {
        let bench = Bench::new();
        bench.host_store(AT, 7);
        assert_eq!(bench.cache.stale_word(AT), Some(0));
        bench.flush();
        assert_eq!(bench.cache.stale_word(AT), None);
        assert_eq!(bench.arena.load(AT, Relaxed), 7);
    }

    #[test]
    fn the_hosts_write_to_a_line_that_an_aicpu_writes_is_lost() {
        for is_host_first in [false, true] {
            let bench = Bench::new();
            if is_host_first {
                bench.host_store(AT, 7);
            }
            bench.store(AT + 1, 8);
            if !is_host_first {
                bench.host_store(AT, 7);
            }
            bench.flush();
            assert_eq!([bench.host_load(AT), bench.host_load(AT + 1)], [0, 8]);
        }
    }
}
