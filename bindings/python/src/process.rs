//! What belongs to the whole process: its log, its spans, and the entry points of its children.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use simpler::LogLevel;
use simpler_host::{lock, sink};

use crate::errors::{invalid, raise};

/// Sets the level of markers and messages.
#[pyfunction]
pub(crate) fn set_log_level(level: &str) -> PyResult<()> {
    simpler::cli::start_log(level.parse().map_err(invalid)?);
    Ok(())
}

/// Starts keeping a copy of the log.
#[pyfunction]
pub(crate) fn start_transcript() {
    sink::start_transcript(LogLevel::Debug);
}

/// Stops keeping the copy, and returns it.
#[pyfunction]
pub(crate) fn take_transcript() -> Vec<u8> {
    sink::take_transcript()
}

/// Creates a new folder under `outputs/`, which no other run can share.
#[pyfunction]
pub(crate) fn create_folder(name: &str) -> PyResult<PathBuf> {
    simpler::cli::create_folder(name).map_err(|error| raise("Error", format!("{error:#}"), None))
}

/// Runs a command line, and gives its exit status. Bad usage ends the process.
#[pyfunction]
pub(crate) fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| simpler::cli::main(words))
}

/// Names the command that starts a chip's process.
#[pyfunction]
pub(crate) fn set_child_command(words: Vec<OsString>) {
    _ = simpler_node::CHILD_COMMAND.set(words);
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
