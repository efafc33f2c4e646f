//! What `simpler run --json` prints.

use serde::Serialize;
use simpler_capture::FilePath;

use crate::cli::output::{describe, findings_of};
use crate::findings::Finding;
use crate::session::cases::{Completed, RecordedFailure};

#[derive(Debug, Default, Serialize)]
pub(super) struct Document {
    pub(super) cases: Vec<Entry>,
}

/// How one case ended.
#[derive(Debug, Default, Serialize)]
pub(super) struct Entry {
    name: String,
    /// Why it failed: in compiling, in a run, or by a wrong result.
    error: Option<String>,
    /// Whether a run with every check came to its findings.
    sanitized: bool,
    findings: Vec<Finding>,
    /// The outputs that were compared with a reference.
    results: Vec<Compared>,
    /// The folder of what was recorded.
    records: Option<FilePath>,
}

#[derive(Debug, Serialize)]
struct Compared {
    name: String,
    correct: bool,
}

impl Entry {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// Adds what its rounds came to.
    pub(super) fn ran(&mut self, run: &Completed) {
        self.sanitized = run.outcomes[0].is_sanitized;
        self.findings = run.findings();
        self.results.extend(run.checked.iter().map(|it| Compared {
            name: it.name.clone(),
            correct: it.verdict.wrong == 0,
        }));
        self.records = run.recorded.as_ref().map(|it| it.folder.clone().into());
    }

    pub(super) fn failed(&mut self, error: &anyhow::Error, sanitize: bool) {
        self.error = Some(describe(error));
        if let findings @ [_, ..] = findings_of(error) {
            self.findings = findings.to_vec();
            self.sanitized = sanitize;
        }
        if let Some(RecordedFailure { recorded, .. }) = error.downcast_ref() {
            self.records = Some(recorded.folder.clone().into());
        }
    }
}
