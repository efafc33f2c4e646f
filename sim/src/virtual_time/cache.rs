//! A core's data cache, which is not coherent with anything.
//!
//! A line comes in when it is first touched, and stays until it is observed. It goes out, whole,
//! only when it is published or observed. So a missing flush reads or leaves stale data, and a line
//! with two writers is caught when the second writes it back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use simpler_abi::{CoreId, Fault, LINE, Memory, Status, Word};

#[derive(Debug)]
struct Line {
    words: [u64; LINE],
    /// What memory held when the two last agreed.
    fetched: [u64; LINE],
    is_dirty: bool,
}

#[derive(Debug)]
pub(super) struct Cache<'a> {
    memory: &'a [AtomicU64],
    core: CoreId,
    lines: RefCell<HashMap<usize, Line>>,
}

impl<'a> Cache<'a> {
    pub(super) fn new(memory: &'a [AtomicU64], core: CoreId) -> Self {
        Self {
            memory,
            core,
            lines: RefCell::default(),
        }
    }

    fn with_line<T>(&self, at: Word, work: impl FnOnce(&mut Line) -> T) -> T {
        work(
            self.lines
                .borrow_mut()
                .entry(at.0 / LINE)
                .or_insert_with(|| {
                    let words = self.memory.read(Word(at.0 / LINE * LINE));
                    // The host's side of a record ring is the one thing that runs beside the model.
                    std::sync::atomic::fence(Ordering::Acquire);
                    Line {
                        words,
                        fetched: words,
                        is_dirty: false,
                    }
                }),
        )
    }
}

fn lines_of(at: Word, words: usize) -> std::ops::Range<usize> {
    at.0 / LINE..(at.0 + words).div_ceil(LINE)
}

impl Memory for Cache<'_> {
    fn load(&self, at: Word, _: Ordering) -> u64 {
        self.with_line(at, |line| line.words[at.0 % LINE])
    }

    fn store(&self, at: Word, value: u64, _: Ordering) {
        self.with_line(at, |line| {
            (line.words[at.0 % LINE], line.is_dirty) = (value, true)
        });
    }

    /// It is atomic for this core alone.
    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64> {
        let found = self.load(at, Ordering::Relaxed);
        (found == current)
            .then(|| self.store(at, new, Ordering::Relaxed))
            .ok_or(found)
    }

    fn publish(&self, at: Word, words: usize) {
        let lines = &mut *self.lines.borrow_mut();
        for index in lines_of(at, words) {
            let Some(line) = lines.get_mut(&index).filter(|line| line.is_dirty) else {
                continue;
            };
            let start = Word(index * LINE);
            if self.memory.read::<[u64; LINE]>(start) != line.fetched {
                let message = format_args!(
                    "core {} wrote back the line at byte {} of the arena over another's writes",
                    self.core.0,
                    start.bytes()
                );
                Fault::new(Status::ProtocolViolation)
                    .saying(message)
                    .latch(self.memory);
            }
            std::sync::atomic::fence(Ordering::Release);
            self.memory.write(start, &line.words);
            (line.fetched, line.is_dirty) = (line.words, false);
        }
    }

    fn observe(&self, at: Word, words: usize) {
        self.publish(at, words);
        let lines = &mut *self.lines.borrow_mut();
        lines_of(at, words).for_each(|index| _ = lines.remove(&index));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    const AT: Word = Word(200);

    #[test]
    fn a_write_crosses_only_with_a_publish_and_an_observe() {
        let memory = &[const { AtomicU64::new(0) }; 256][..];
        let [writer, reader] = [0, 1].map(|core| Cache::new(memory, CoreId(core)));
        writer.store(AT, 7, Relaxed);
        assert_eq!([memory.load(AT, Relaxed), reader.load(AT, Relaxed)], [0, 0]);
        writer.publish(AT, 1);
        assert_eq!([memory.load(AT, Relaxed), reader.load(AT, Relaxed)], [7, 0]);
        reader.observe(AT + 7, 1);
        assert_eq!(reader.load(AT, Relaxed), 7);
        assert!(!Fault::is_raised(memory));
    }

    #[test]
    fn two_writers_of_one_line_lose_a_write_and_are_caught() {
        let memory = &[const { AtomicU64::new(0) }; 256][..];
        let caches = [0, 1].map(|core| Cache::new(memory, CoreId(core)));
        (0..)
            .zip(&caches)
            .for_each(|(word, cache)| cache.store(AT + word, 7, Relaxed));
        caches.iter().for_each(|cache| cache.publish(AT, 1));
        assert_eq!(memory.read::<[u64; 2]>(AT), [0, 7]);
        assert!(
            Fault::latched(memory)
                .unwrap()
                .message
                .as_str()
                .starts_with("core 1 wrote back the line at byte 1600")
        );
    }
}
