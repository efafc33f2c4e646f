//! Lets Python's signal handlers run while a thread waits for a chip.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::prelude::*;
use simpler::Worker;

use crate::chip::OpenWorker;
use crate::errors;

enum Watch {
    Off,
    On(Arc<OpenWorker>),
    Raised(PyErr),
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::Off) };
}

pub(crate) fn install() {
    simpler::binding::set_wait_hook(|| {
        // It is off while the handlers run, as they may call anything.
        WATCH.set(match WATCH.replace(Watch::Off) {
            Watch::On(worker) => match Python::attach(|py| py.check_signals()) {
                Ok(()) => Watch::On(worker),
                Err(raised) => {
                    worker.cancel();
                    Watch::Raised(raised)
                }
            },
            other => other,
        });
    });
}

/// Does `work` without the GIL. If a signal's handler raises meanwhile, as that of Ctrl-C does, the
/// worker's runs are cancelled and that exception is the result.
pub(crate) fn watch<T: Send>(
    py: Python<'_>,
    worker: Arc<OpenWorker>,
    work: impl FnOnce(&Worker) -> simpler::Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(move || {
        let outer = WATCH.replace(Watch::On(Arc::clone(&worker)));
        let result = work(&worker);
        match WATCH.replace(outer) {
            Watch::Raised(raised) => Err(raised),
            _ => Ok(result),
        }
    });
    result?.map_err(errors::convert)
}
