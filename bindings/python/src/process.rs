//! What belongs to the whole process: its log, its spans, and the entry points of its children.

use std::ffi::OsString;
use std::sync::Mutex;

use pyo3::prelude::*;
use simpler::binding::{self, lock};

use crate::errors::invalid;

/// Sets the level of markers and messages.
#[pyfunction]
pub(crate) fn set_log_level(level: &str) -> PyResult<()> {
    simpler::start_log(level.parse().map_err(invalid)?);
    Ok(())
}

/// Runs a command line, and gives its exit status. Bad usage ends the process.
#[pyfunction]
pub(crate) fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| simpler::cli::main(words))
}

/// Names the command that starts a chip's process.
#[pyfunction]
pub(crate) fn set_child_command(words: Vec<OsString>) {
    binding::set_child_command(words);
}

/// Serves a chip and exits, if this process was started for one.
#[pyfunction]
pub(crate) fn serve(py: Python<'_>) {
    py.detach(simpler::node::serve);
}

/// A span that has begun.
#[pyclass(frozen)]
pub(crate) struct Span(Mutex<Option<simpler::Span>>);

#[pymethods]
impl Span {
    #[new]
    fn new(producer: &str, name: &str) -> Self {
        Self(Mutex::new(Some(simpler::Span::new(producer, name))))
    }

    fn set(&self, key: &str, value: &str) {
        if let Some(span) = &mut *lock(&self.0) {
            span.set(key, value);
        }
    }

    fn end(&self) {
        drop(lock(&self.0).take());
    }
}
