//! A core's data cache, which is not coherent with anything.
//!
//! A line comes in when it is first touched, and stays until it is observed. It goes out, whole,
//! only when it is published or observed. So a missing flush reads or leaves stale data, and a line
//! with two writers is caught when the second writes it back. A write-back is in flight until a
//! barrier, and a core that tells another anything meanwhile is caught too.

use std::cell::{Cell, RefCell};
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
    has_write_back_in_flight: Cell<bool>,
}

impl<'a> Cache<'a> {
    pub(super) fn new(memory: &'a [AtomicU64], core: CoreId) -> Self {
        Self {
            memory,
            core,
            lines: RefCell::default(),
            has_write_back_in_flight: Cell::new(false),
        }
    }

    /// Any kernel may end with a write-back that it does not wait for.
    pub(super) fn note_kernel(&self) {
        self.has_write_back_in_flight.set(true);
    }

    pub(super) fn barrier(&self) {
        self.has_write_back_in_flight.set(false);
    }

    /// Notes that the core has written `COND`, or signalled another.
    pub(super) fn note_report(&self) {
        if self.has_write_back_in_flight.get() {
            let message = format_args!("core {} reported with a write-back in flight", self.core.0);
            Fault::new(Status::ProtocolViolation)
                .saying(message)
                .latch(self.memory);
        }
    }

    fn start_write_back(&self, at: Word, words: usize) {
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
            line.fetched = line.words;
            line.is_dirty = false;
            self.has_write_back_in_flight.set(true);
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

pub(super) fn lines_of(at: Word, words: usize) -> std::ops::Range<usize> {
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
        self.start_write_back(at, words);
        self.barrier();
    }

    fn observe(&self, at: Word, words: usize) {
        self.start_write_back(at, words);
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
    fn a_report_may_not_overtake_a_write_back() {
        for has_barrier in [true, false] {
            let memory = &[const { AtomicU64::new(0) }; 256][..];
            let cache = Cache::new(memory, CoreId(0));
            cache.store(AT, 7, Relaxed);
            cache.observe(AT, 1);
            if has_barrier {
                cache.barrier();
            }
            cache.note_report();
            assert_eq!(Fault::is_raised(memory), !has_barrier);
        }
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
