//! The record ring, which carries every diagnostic from one device thread to the host.
//!
//! The producer owns `head` and `dropped`, the consumer owns `tail`, and all three only grow.
//! A record is written before `head` passes it and read before `tail` does. A record that finds
//! the ring full is counted instead, so records read plus `dropped` equals records pushed.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::IntoBytes;

use crate::{LINE, Memory, Plain, Word, words_of};

/// Where one ring lies in the arena.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// Two zeroed lines: the producer's, then the consumer's.
    pub cursors: Word,
    /// The records.
    pub data: Word,
    /// How many records fit, a power of two.
    pub capacity: u64,
}

impl Place {
    /// Words at `cursors`.
    pub const CURSOR_WORDS: usize = 2 * LINE;

    fn head(&self) -> Word {
        self.cursors
    }

    fn dropped(&self) -> Word {
        self.cursors + 1
    }

    fn tail(&self) -> Word {
        self.cursors + LINE
    }

    #[inline]
    fn record<R>(&self, position: u64) -> Word {
        self.data + (position & (self.capacity - 1)) as usize * words_of::<R>()
    }
}

/// The device's end of a ring.
#[derive(Debug)]
pub struct Producer<R> {
    place: Place,
    head: u64,
    /// `tail` when last read; it is read again only when the ring looks full.
    tail: u64,
    dropped: u64,
    record: PhantomData<R>,
}

impl<R: Plain> Producer<R> {
    /// Starts on an empty ring.
    pub fn new(place: Place) -> Self {
        Self {
            place,
            head: 0,
            tail: 0,
            dropped: 0,
            record: PhantomData,
        }
    }

    /// Whether `records` more would fit now.
    #[inline]
    pub fn has_room(&mut self, memory: &(impl Memory + ?Sized), records: u64) -> bool {
        if self.head + records > self.tail + self.place.capacity {
            memory.observe_from_host(self.place.tail(), 1);
            self.tail = memory.load(self.place.tail(), Acquire);
        }
        self.head + records <= self.tail + self.place.capacity
    }

    /// Appends `record`, or counts it as dropped. Returns whether it was appended.
    #[inline]
    pub fn push(&mut self, memory: &(impl Memory + ?Sized), record: &R) -> bool {
        let has_room = self.has_room(memory, 1);
        if has_room {
            let at = self.place.record::<R>(self.head);
            memory.write(at, record);
            memory.publish_to_host(at, words_of::<R>());
            self.head += 1;
            memory.store(self.place.head(), self.head, Release);
        } else {
            self.dropped += 1;
            memory.store(self.place.dropped(), self.dropped, Relaxed);
        }
        memory.start_publish_to_host(self.place.cursors, 2);
        has_room
    }
}

/// The host's way into the arena while a run is in flight.
pub trait Link {
    /// Why a transfer failed.
    type Error: From<Corrupt>;

    /// Reads a word, with acquire ordering.
    fn load(&self, at: Word) -> Result<u64, Self::Error>;

    /// Writes a word, with release ordering.
    fn store(&self, at: Word, value: u64) -> Result<(), Self::Error>;

    /// Copies words that nobody is writing.
    fn read(&self, at: Word, bytes: &mut [u8]) -> Result<(), Self::Error>;
}

/// A ring's `head` claims more records than the ring holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The host's end of a ring.
#[derive(Debug)]
pub struct Consumer<R> {
    place: Place,
    tail: u64,
    record: PhantomData<R>,
}

impl<R: Plain> Consumer<R> {
    /// Starts on an empty ring.
    pub fn new(place: Place) -> Self {
        Self {
            place,
            tail: 0,
            record: PhantomData,
        }
    }

    /// Moves the oldest records into `records`, and returns how many. 0 means that the ring is
    /// empty; any other count may leave more behind.
    pub fn take<L: Link>(&mut self, link: &L, records: &mut [R]) -> Result<usize, L::Error> {
        let waiting = link.load(self.place.head())?.wrapping_sub(self.tail);
        if waiting > self.place.capacity {
            return Err(Corrupt.into());
        }
        let before_wrap = self.place.capacity - self.tail % self.place.capacity;
        let count = records.len().min(waiting.min(before_wrap) as usize);
        if count > 0 {
            link.read(
                self.place.record::<R>(self.tail),
                records[..count].as_mut_bytes(),
            )?;
            self.tail += count as u64;
            link.store(self.place.tail(), self.tail)?;
        }
        Ok(count)
    }

    /// How many records found the ring full. Final once the producer has stopped.
    pub fn dropped<L: Link>(&self, link: &L) -> Result<u64, L::Error> {
        link.load(self.place.dropped())
    }
}
