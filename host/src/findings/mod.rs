//! A run's findings, from the check that reports one to the caller who reads it.
//!
//! A backend's checks report to a [`Collector`], which groups repeats. The host takes its groups
//! through [`Backend::findings`](crate::Backend::findings), gives them their source lines, and
//! fails the run if any is an error.

mod collector;
mod lines;
mod loadable;
mod shown;
mod submits;

pub use collector::{Collector, Key, Site};
pub(crate) use loadable::examine;
pub use shown::{show, take_shown};
pub use simpler_capture::findings::{
    Access, CodeSite, Element, Finding, Kind, Kinds, Severity, SourceLine, Task, merge,
};
pub(crate) use submits::PackedSubmits;
pub use submits::Submits;

use crate::{Callable, Error, Outcome, Result};

/// The flag, the field and the variable that turn every check on.
pub const SETTING: &str = "--sanitize (sanitize, SIMPLER_SANITIZE_ENABLE)";
/// The error of a kernel that a check has stopped. The finding is reported in its place.
pub const STOPPED: &str = "a check has stopped it";

/// Gives a run's findings their lines, and then [merges](merge) them.
pub(crate) fn finish(callable: &Callable, mut found: Vec<Finding>) -> Vec<Finding> {
    for access in found.iter_mut().flat_map(Finding::accesses_mut) {
        let code = std::mem::take(&mut access.code);
        let given = access.source.take().map(lines::with_text);
        access.source = given.or_else(|| callable.source_line(&code));
    }
    // Most faulty kernels lack that too, and it is never the cause of another finding.
    found.sort_by_key(|it| it.kind == Kind::MissingWriteBack);
    merge(found)
}

/// The error of a run in another process, as the cause of an [`Error::Task`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Relayed {
    /// Its text.
    pub message: String,
    /// Its findings.
    pub findings: Vec<Finding>,
}

/// How a run with these findings ends, which would otherwise have ended in `result`.
pub(crate) fn judge(result: Result<Outcome>, findings: &[Finding]) -> Result<Outcome> {
    if !findings.iter().any(Finding::fails_run) {
        if result.is_err() {
            // No outcome will carry them, and one may be why the run has failed.
            show(findings);
        }
        return result.map(|outcome| Outcome {
            findings: findings.to_vec(),
            ..outcome
        });
    }
    let is_stop =
        |error: &Error| matches!(error, Error::Kernel { message, .. } if message == STOPPED);
    Err(Error::Findings {
        findings: findings.to_vec(),
        then: (result.err().filter(|it| !is_stop(it))).map(|it| it.to_string()),
    })
}
