//! Recorders: a record ring and a limit on waiting for room in it. Without `dfx` they do nothing.

use crate::{Hardware, Layout, Record};

#[cfg(not(feature = "dfx"))]
pub use off::Off as Active;
#[cfg(feature = "dfx")]
pub use ring::ToRing as Active;

/// Where one thread sends records of one type.
pub trait Recorder<R: Record> {
    /// Starts on the ring that `sender` has for them.
    fn open(layout: &Layout, sender: R::Sender) -> Self;

    /// Whether the run asked for these records.
    fn is_on(&self) -> bool;

    /// Whether to try again later because `records` more do not fit. Once the host has kept the
    /// thread waiting too long, this stays false until it makes room, and records are dropped.
    fn must_wait(&mut self, hw: &impl Hardware, records: u64) -> bool;

    /// Whether a record would be sent now, and not dropped.
    fn has_room(&mut self, hw: &impl Hardware) -> bool;

    /// Sends a record, or counts it as lost. Returns whether it was sent.
    fn push(&mut self, hw: &impl Hardware, record: &R) -> bool;
}

#[cfg(feature = "dfx")]
mod ring {
    use crate::Cycles;
    use crate::record_ring::Producer;

    use super::{Hardware, Layout, Record, Recorder};

    /// The recorder of this build.
    #[derive(Debug)]
    pub struct ToRing<R> {
        producer: Option<Producer<R>>,
        patience: Cycles,
        full_since: Option<Cycles>,
    }

    impl<R: Record> Recorder<R> for ToRing<R> {
        fn open(layout: &Layout, sender: R::Sender) -> Self {
            Self {
                producer: layout.stream(R::stream(sender)).map(Producer::new),
                patience: Cycles(layout.run.record_patience),
                full_since: None,
            }
        }

        #[inline]
        fn is_on(&self) -> bool {
            self.producer.is_some()
        }

        #[inline]
        fn must_wait(&mut self, hw: &impl Hardware, records: u64) -> bool {
            let Some(producer) = &mut self.producer else {
                return false;
            };
            while !producer.has_room(hw.memory(), records) {
                if !hw.await_host() {
                    let now = hw.counter();
                    return now.since(*self.full_since.get_or_insert(now)) < self.patience;
                }
            }
            self.full_since = None;
            false
        }

        fn has_room(&mut self, hw: &impl Hardware) -> bool {
            self.producer
                .as_mut()
                .is_some_and(|it| it.has_room(hw.memory(), 1))
        }

        #[inline]
        fn push(&mut self, hw: &impl Hardware, record: &R) -> bool {
            self.producer
                .as_mut()
                .is_some_and(|it| it.push(hw.memory(), record))
        }
    }
}

#[cfg(not(feature = "dfx"))]
mod off {
    use core::marker::PhantomData;

    use super::{Hardware, Layout, Record, Recorder};

    /// The recorder of this build.
    #[derive(Debug)]
    pub struct Off<R>(PhantomData<R>);

    impl<R: Record> Recorder<R> for Off<R> {
        fn open(_: &Layout, _: R::Sender) -> Self {
            Self(PhantomData)
        }

        fn is_on(&self) -> bool {
            false
        }

        fn must_wait(&mut self, _: &impl Hardware, _: u64) -> bool {
            false
        }

        fn has_room(&mut self, _: &impl Hardware) -> bool {
            false
        }

        fn push(&mut self, _: &impl Hardware, _: &R) -> bool {
            false
        }
    }
}
