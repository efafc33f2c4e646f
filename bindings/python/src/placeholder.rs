//! Poison that stands in an array until a run's output arrives there.
//!
//! A refill is found by comparing values, which cannot see one with the values that the array had.
//! Against poison, every refill shows.

use pyo3::prelude::*;
use simpler::binding::{HostBuffer, POISON, copy_changes};

use crate::arrays::Array;
use crate::errors::{convert, invalid};

const BLOCK: usize = 4096;

/// A block of poison for `bytes`. It goes by their address, so that overlapping views agree.
fn poison_for(bytes: &[u8]) -> &'static [u8] {
    static PATTERN: [[u8; 2]; BLOCK / 2 + 1] = [POISON; _];
    &PATTERN.as_flattened()[bytes.as_ptr().addr() % 2..][..BLOCK]
}

/// Whether `element` is poison, and so wide that nobody would have written that as a value.
pub(crate) fn is_surely_poison(element: &[u8]) -> bool {
    element.len() >= 4 && element.chunks(2).all(|pair| pair == POISON)
}

/// An array that has been filled with poison, and what it held before.
#[pyclass]
pub(crate) struct Placeholder {
    array: Array,
    displaced: Vec<u8>,
    element_size: usize,
}

#[pymethods]
impl Placeholder {
    #[new]
    fn new(array: Bound<'_, PyAny>, element_size: usize) -> PyResult<Self> {
        let array = Array::new(array, None, true)?;
        let mut displaced = Vec::new();
        displaced.try_reserve_exact(array.size()).map_err(invalid)?;
        array.mark_written().map_err(convert)?;
        let filled = array.write(&mut |host| {
            displaced.extend_from_slice(host);
            let poison = poison_for(host);
            for block in host.chunks_mut(BLOCK) {
                block.copy_from_slice(&poison[..block.len()]);
            }
            Ok(())
        });
        filled.map_err(convert)?;
        Ok(Self {
            array,
            displaced,
            element_size,
        })
    }

    /// Whether the caller has written every element since.
    fn is_refilled(&self) -> bool {
        let mut is_refilled = false;
        let read = self.array.read(&mut |host| {
            let poison = poison_for(host).chunks(self.element_size).cycle();
            is_refilled = (host.chunks(self.element_size).zip(poison)).all(|(it, old)| it != old);
            Ok(())
        });
        read.is_ok() && is_refilled
    }

    /// Gives each element that is still poison its old value.
    fn restore(&mut self) {
        // It fails only if the array has been resized or freed, and then nothing is left to restore.
        _ = self.array.write(&mut |host| {
            let poison = poison_for(host);
            for (block, old) in host.chunks_mut(BLOCK).zip(self.displaced.chunks_mut(BLOCK)) {
                copy_changes(old, &poison[..block.len()], block, self.element_size);
                block.copy_from_slice(old);
            }
            Ok(())
        });
    }
}
