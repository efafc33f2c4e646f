//! Recording: the table of diagnostics, and the session that records a worker's runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyMapping;
use simpler::analysis::to_json;
use simpler::binding::lock;
use simpler::{Diagnostics, Language, SessionConfig};

use crate::chip::Chip;
use crate::config::value;
use crate::errors::{convert, failure, invalid};
use crate::node::Node;
use crate::unforked::Unforked;

/// A row of the table.
#[pyclass(frozen, get_all)]
pub(crate) struct Diagnostic {
    name: String,
    flag: &'static str,
    field: Option<&'static str>,
    help: &'static str,
    value_name: Option<&'static str>,
    bare: u8,
}

/// The table of diagnostics.
#[pyfunction]
pub(crate) fn diagnostics() -> Vec<Diagnostic> {
    Vec::from(simpler::Diagnostic::ALL.map(|it| Diagnostic {
        name: it.name(),
        flag: it.flag(),
        field: it.field(),
        help: it.help(),
        value_name: it.value_name(),
        bare: it.bare(),
    }))
}

fn named(name: &str) -> PyResult<simpler::Diagnostic> {
    let found = (simpler::Diagnostic::ALL.into_iter()).find(|it| it.name() == name);
    found.ok_or_else(|| invalid(format_args!("there is no diagnostic {name:?}")))
}

/// Reads and checks levels by name.
fn read_levels(levels: &Bound<'_, PyMapping>) -> PyResult<Diagnostics> {
    let mut all = Diagnostics::default();
    for item in levels.items()? {
        let (name, level): (String, Bound<'_, PyAny>) = item.extract()?;
        let diagnostic = named(&name)?;
        let level = value(diagnostic.field().unwrap_or(&name), &level)?;
        all = all.with(diagnostic, level);
    }
    all.validate().map_err(convert)?;
    Ok(all)
}

/// Reads the value of a diagnostic's flag.
#[pyfunction]
pub(crate) fn parse_level(name: &str, text: &str) -> PyResult<u8> {
    named(name)?.parse(text).map_err(convert)
}

/// Checks `levels`, and gives the level of every diagnostic, with those that they imply.
#[pyfunction]
pub(crate) fn settle_diagnostics(levels: &Bound<'_, PyMapping>) -> PyResult<HashMap<String, u8>> {
    let all = read_levels(levels)?;
    Ok((simpler::Diagnostic::ALL.map(|it| (it.name(), all.level(it)))).into())
}

/// A worker of either level.
#[derive(FromPyObject)]
enum AnyWorker<'py> {
    Chip(Bound<'py, Chip>),
    Node(Bound<'py, Node>),
}

/// Records a worker's runs until it is finished.
#[pyclass(frozen)]
pub(crate) struct Session {
    session: Unforked<Mutex<Option<simpler::Session>>>,
    #[pyo3(get)]
    folder: PathBuf,
}

/// What a session has written.
#[pyclass(frozen, get_all)]
pub(crate) struct Recorded {
    captures: u64,
    trace: Option<PathBuf>,
    /// As JSON.
    report: Option<String>,
    text: String,
    warnings: Vec<String>,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        worker: AnyWorker<'_>,
        folder: PathBuf,
        name: String,
        levels: &Bound<'_, PyMapping>,
        first_step: Option<u64>,
    ) -> PyResult<Self> {
        let py = levels.py();
        let mut config = SessionConfig::new(folder);
        config.name = name;
        config.diagnostics = read_levels(levels)?;
        config.first_step = first_step;
        config.language = Language::Python;
        let started = match &worker {
            AnyWorker::Chip(chip) => {
                let worker = chip.get().worker()?;
                py.detach(move || simpler::Session::with_config(&**worker, config))
            }
            AnyWorker::Node(node) => {
                let worker = node.get().worker()?;
                py.detach(|| simpler::Session::with_config(worker, config))
            }
        };
        let session = started.map_err(convert)?;
        Ok(Self {
            folder: session.folder().to_owned(),
            session: Unforked::new(Mutex::new(Some(session))),
        })
    }

    /// Gives the next run the number `step`, unless it would have a later one.
    fn skip_to(&self, py: Python<'_>, step: u64) -> PyResult<()> {
        let session = self.session.get()?;
        py.detach(|| lock(session).iter().for_each(|it| it.skip_to(step)));
        Ok(())
    }

    /// Writes the log, the trace and the report.
    fn finish(&self, py: Python<'_>) -> PyResult<Recorded> {
        let session = self.session.get()?;
        py.detach(|| {
            let session = lock(session).take();
            let session = session.ok_or_else(|| invalid("the session has been finished"))?;
            let recorded = session.finish().map_err(convert)?;
            let report = recorded.report.as_ref();
            let mut warnings = Vec::new();
            for warning in (report.iter().flat_map(|it| &it.warnings)).chain(&recorded.warnings) {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
            Ok(Recorded {
                captures: recorded.captures,
                report: report.map(to_json).transpose().map_err(failure)?,
                text: recorded.to_string(),
                trace: recorded.trace,
                warnings,
            })
        })
    }
}
