//! Rust's errors as the exceptions of `simpler.errors`.

use std::fmt::Display;

use pyo3::prelude::*;
use simpler::Error;

pub(crate) fn raise(class: &str, message: impl Display, status: Option<u32>) -> PyErr {
    Python::attach(|py| {
        let made = (py.import("simpler.errors"))
            .and_then(|module| module.call_method1(class, (message.to_string(), status)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub(crate) fn failure(message: impl Display) -> PyErr {
    raise("Error", message, None)
}

pub(crate) fn invalid(message: impl Display) -> PyErr {
    raise("InvalidError", message, None)
}

/// The exception for `error`. If Python code caused it, that exception is its `__cause__`.
pub(crate) fn convert(error: Error) -> PyErr {
    let class = match error {
        Error::Config { .. } | Error::Invalid { .. } => "InvalidError",
        _ => "Error",
    };
    let raised = raise(class, &error, error.status().map(|status| status.code()));
    if let found @ [_, ..] = error.findings() {
        let spelled = crate::findings::spell(found);
        let kept =
            Python::attach(|py| raised.value(py).call_method1("_keep", (spelled,)).map(drop));
        if let Err(error) = kept {
            return error;
        }
    }
    if let Error::Task { cause, .. } = error
        && let Ok(cause) = cause.downcast::<PyErr>()
    {
        Python::attach(|py| raised.set_cause(py, Some(*cause)));
    }
    raised
}
