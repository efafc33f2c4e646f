//! Runs the analyses in this process.

use std::ffi::OsString;
use std::panic;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use simpler::Language;
use simpler::analysis::{self, Cancel};
use simpler::binding::panic_message;

use crate::errors::failure;

/// How often a thread that waits for an analysis lets Python's signal handlers run.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);
/// That of a main thread, where the command line runs them.
const STACK_BYTES: usize = 8 << 20;

/// Does `work` on a thread of its own, and waits without the GIL. If a signal's handler raises
/// meanwhile, as that of Ctrl-C does, that is the result at once, and `work` writes no more files.
fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, result) = mpsc::channel();
    let cancel = Cancel::default();
    let watched = cancel.clone();
    thread::Builder::new()
        .name("simpler-analysis".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let work = panic::AssertUnwindSafe(|| watched.watch(work));
            _ = sender.send(panic::catch_unwind(work));
        })?;
    py.detach(move || {
        loop {
            match result.recv_timeout(SIGNAL_INTERVAL) {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(payload)) => {
                    let cause = panic_message(&*payload);
                    return Err(failure(format_args!("the analysis panicked: {cause}")));
                }
                Err(RecvTimeoutError::Timeout) => {
                    Python::attach(|py| py.check_signals()).inspect_err(|_| cancel.cancel())?;
                }
                Err(RecvTimeoutError::Disconnected) => unreachable!("the thread always sends"),
            }
        }
    })
}

/// All that a command said. `json` is `None` if it failed before it had a report.
#[pyclass(frozen, get_all)]
pub(crate) struct Reply {
    json: Option<String>,
    text: String,
    warnings: Vec<String>,
    notes: Vec<String>,
    error: Option<String>,
    status: u8,
}

/// Runs `simpler <command> --json <words>`. Python's keywords are documented as that command's flags,
/// so the command's own entry reads them.
#[pyfunction]
pub(crate) fn analyse(py: Python<'_>, command: String, words: Vec<OsString>) -> PyResult<Reply> {
    let reply = interruptible(py, move || simpler::cli::call(&command, words))?;
    Ok(Reply {
        json: reply.json,
        text: reply.text,
        warnings: reply.warnings,
        notes: reply.notes,
        error: reply.error,
        status: reply.status,
    })
}

/// The tasks and scheduler phases of a swimlane file, as JSON.
#[pyfunction]
pub(crate) fn read_swimlane(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    let read = move || analysis::read_swimlane(&path).map(|it| analysis::to_json(&it));
    let json = interruptible(py, read)?.map_err(|it| failure(it.spelled(Language::Python)))?;
    json.map_err(failure)
}
