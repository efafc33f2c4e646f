//! Shows the findings that fail no run, once a process.

use std::io::{self, Write};
use std::sync::Mutex;

use simpler_capture::log::Level;

use super::Finding;
use crate::{lock, sink};

/// The most that one call spells out.
const AT_ONCE: usize = 10;
/// The most that a process shows.
const IN_ALL: usize = 4096;

struct Shown {
    findings: Vec<Finding>,
    /// How many of them [`take_shown`] has given out.
    taken: usize,
}

static SHOWN: Mutex<Shown> = Mutex::new(Shown {
    findings: Vec::new(),
    taken: 0,
});

/// Writes to stderr each warning and note that is neither waived nor has been shown. It needs no
/// logger, but the log level `error` silences it.
pub fn show(findings: &[Finding]) {
    if findings.is_empty() {
        return;
    }
    let shown = &mut lock(&SHOWN).findings;
    let is_same = |a: &Finding, b: &Finding| {
        (a.kind, &a.access.kernel, &a.access.source, &a.message)
            == (b.kind, &b.access.kernel, &b.access.source, &b.message)
    };
    let before = shown.len();
    for finding in findings.iter().filter(|it| !it.is_waived) {
        if shown.len() < IN_ALL && !shown.iter().any(|it| is_same(it, finding)) {
            shown.push(finding.clone());
        }
    }
    let new = &shown[before..];
    let mut text = String::from_iter(new.iter().take(AT_ONCE).map(|it| format!("{it}\n\n")));
    if let Some(more @ 1..) = new.len().checked_sub(AT_ONCE) {
        text += &format!("and {more} more; the report of a profiled run has them all\n\n");
    }
    if sink::is_visible(Level::Warn) {
        // A closed or full stderr must not fail a run.
        _ = io::stderr().write_all(text.as_bytes());
    }
}

/// What has been shown since the last call, for a test runner that hides stderr.
pub fn take_shown() -> Vec<Finding> {
    let Shown { findings, taken } = &mut *lock(&SHOWN);
    findings[std::mem::replace(taken, findings.len())..].to_vec()
}
