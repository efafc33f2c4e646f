//! Findings, as `simpler.findings` reads them.

use pyo3::prelude::*;
use simpler::findings::Finding;

/// Each as JSON and as text.
pub(crate) type Spelled = Vec<(String, String)>;

pub(crate) fn spell(findings: &[Finding]) -> Spelled {
    let both = |it: &Finding| (simpler::binding::findings_json(it), it.to_string());
    findings.iter().map(both).collect()
}

/// The warnings and notes that have been written to stderr since the last call.
#[pyfunction]
pub(crate) fn take_shown(py: Python<'_>) -> Vec<String> {
    let shown = py.detach(simpler::binding::take_shown);
    shown.iter().map(Finding::to_string).collect()
}

/// Whether the environment asks for sanitized runs.
#[pyfunction]
pub(crate) fn sanitizes_by_default() -> bool {
    simpler::binding::SANITIZE.read()
}
