//! A run's findings, from the check that reports one to the caller who reads it.
//!
//! A backend's checks report to a [`Collector`], which groups repeats. The host takes its groups
//! through [`Backend::findings`](crate::Backend::findings), gives them their source lines, and
//! fails the run if any is an error.

mod collector;
mod lines;
mod shown;
mod submits;

pub use collector::{Collector, Key, Site};
pub use shown::{show, take_shown};
pub use simpler_capture::findings::{
    Access, CodeSite, Element, Finding, Kind, Kinds, Severity, SourceLine, Task,
};
pub use submits::Submits;

use crate::{Callable, Error, Outcome, Result};

/// The flag and the field that turn every check on.
pub const SETTING: &str = "--sanitize (sanitize)";
/// The error of a kernel that a check has stopped. The finding is reported in its place.
pub const STOPPED: &str = "a check has stopped it";

/// Gives a run's findings their lines, makes one of those that then read the same, and sorts them.
pub(crate) fn finish(callable: &Callable, found: Vec<Finding>) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    for mut finding in found {
        for access in finding.accesses_mut() {
            let code = std::mem::take(&mut access.code);
            let given = access.source.take().map(lines::with_text);
            access.source = given.or_else(|| callable.source_line(&code));
        }
        match merged.iter_mut().find(|it| is_repeat(it, &finding)) {
            Some(first) => first.count += finding.count,
            None => merged.push(finding),
        }
    }
    merged.sort_by_key(|it| (it.is_waived, it.severity));
    merged
}

/// A compiler makes many instructions of one line, as when it unrolls a loop.
fn is_repeat(first: &Finding, second: &Finding) -> bool {
    fn place(access: &Access) -> (u16, &Option<SourceLine>, Option<usize>) {
        let argument = access.tensor.as_ref().map(|it| it.argument);
        (access.func_id, &access.source, argument)
    }
    (first.kind, first.severity, &first.message) == (second.kind, second.severity, &second.message)
        && place(&first.access) == place(&second.access)
        && first.other.as_ref().map(place) == second.other.as_ref().map(place)
}

/// How a run with these findings ends, which would otherwise have ended in `result`.
pub(crate) fn judge(result: Result<Outcome>, findings: &[Finding]) -> Result<Outcome> {
    if !findings.iter().any(Finding::fails_run) {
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
