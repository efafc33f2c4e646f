//! Owns what has threads behind it, on behalf of a Python object.

use std::mem::ManuallyDrop;
use std::process;

use pyo3::prelude::*;

use crate::errors::invalid;

/// A value that only the process which made it may use or drop, since a fork has none of its threads.
/// It is dropped without the GIL, as that may wait for them.
pub(crate) struct Unforked<T: Send> {
    value: ManuallyDrop<T>,
    pid: u32,
}

impl<T: Send> Unforked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: ManuallyDrop::new(value),
            pid: process::id(),
        }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        match self.pid == process::id() {
            true => Ok(&self.value),
            false => Err(invalid(
                "this was made before the process was forked; make a new Worker here",
            )),
        }
    }
}

impl<T: Send> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.pid == process::id() {
            // SAFETY: this is its last use.
            let value = unsafe { ManuallyDrop::take(&mut self.value) };
            Python::try_attach(|py| py.detach(|| drop(value)));
        }
    }
}
