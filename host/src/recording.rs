//! What a session asks of a worker: which runs to capture, where, and with what on.
//!
//! A [`Plan`] is plain data, so it reaches chips and nodes in other processes. Each kind of worker
//! follows it behind a [`Recorder`]; that of one chip is in `steps`.

use std::fmt::Debug;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use simpler_capture::CaptureDir;
use simpler_capture::Records;

use crate::{CallConfig, Diagnostic, Diagnostics, Error, Result};

/// What a session does with the runs that begin now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Each is captured and logged.
    Capture,
    /// They are only logged.
    Log,
    /// They add `pmu.csv` to the latest capture, and are not logged.
    Counters,
    /// Nothing.
    Ended,
}

/// The settings of a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Tells it from the process's other sessions, which may use the same folder.
    pub id: u64,
    /// The folder as the user named it.
    named: PathBuf,
    /// The same from any working directory.
    pub absolute: PathBuf,
    /// What is recorded.
    pub diagnostics: Diagnostics,
    /// The number of the first step. With none, one chip's capture goes in the folder itself.
    pub first_step: Option<u64>,
    /// Whether the PMU is kept for [`Phase::Counters`].
    pub defers_counters: bool,
    /// What is done with a run.
    pub phase: Phase,
}

impl Plan {
    /// A plan for `folder`, which is created and must be writable.
    pub fn new(folder: &Path, diagnostics: Diagnostics, first_step: Option<u64>) -> Result<Self> {
        static PLANS: AtomicU64 = AtomicU64::new(0);
        diagnostics.validate()?;
        crate::prepare_folder(&CallConfig::default().in_folder(folder.to_owned()))?;
        Ok(Self {
            id: PLANS.fetch_add(1, Relaxed),
            named: folder.to_owned(),
            absolute: path::absolute(folder).map_err(|cause| Error::write(folder, cause))?,
            diagnostics,
            first_step,
            defers_counters: false,
            phase: Phase::Capture,
        })
    }

    /// The folder: as it was named, unless the working directory has changed since.
    pub fn folder(&self) -> &Path {
        match path::absolute(&self.named).is_ok_and(|it| it == self.absolute) {
            true => &self.named,
            false => &self.absolute,
        }
    }

    /// The settings of a run that was given `own`, if the session captures it. They lack a folder.
    pub fn configure(&self, own: &CallConfig) -> Option<CallConfig> {
        let mut config = own.clone();
        config.only_adds_counters = self.phase == Phase::Counters;
        for diagnostic in Diagnostic::ALL {
            let asked = own.diagnostic(diagnostic);
            let planned = self.diagnostics.level(diagnostic);
            let level = match (self.phase, diagnostic) {
                (Phase::Log | Phase::Ended, _) => return None,
                (Phase::Counters, Diagnostic::Pmu) => planned,
                (Phase::Counters, _) => 0,
                (_, Diagnostic::Pmu) if self.defers_counters => asked,
                (_, Diagnostic::ChipSwimlane) => asked.max(planned),
                _ if asked != 0 => asked,
                _ => planned,
            };
            config.set_diagnostic(diagnostic, level);
        }
        config.has_diagnostics().then_some(config)
    }

    /// Whether a captured run that was given `own` has asked for its records in another folder.
    pub fn owes_copy(&self, own: &CallConfig) -> bool {
        let real = |folder: &Path| fs::canonicalize(folder).ok();
        self.phase == Phase::Capture
            && own.has_diagnostics()
            && !own.output_prefix.as_os_str().is_empty()
            && real(&own.output_folder()) != real(&self.absolute)
    }

    /// Whether runs go in the session's log.
    pub fn logs_runs(&self) -> bool {
        matches!(self.phase, Phase::Capture | Phase::Log)
    }
}

/// A worker that a `Session` can record: that of one chip, or that of several.
pub trait Record {
    /// Clears the plan's folder, and follows the plan from now on.
    #[doc(hidden)]
    fn record(&self, plan: Plan) -> Result<Arc<dyn Recorder>>;
}

/// A worker's side of one session. It outlives the worker if need be.
pub trait Recorder: Debug + Send + Sync {
    /// Changes what is done with the runs that begin from now on.
    fn set_phase(&self, phase: Phase);

    /// Gives the next run at least the number `step`, where steps are numbered by run.
    fn skip_to(&self, _step: u64) {}

    /// Waits for the runs that have begun, writes their captures, and completes the log.
    /// Returns how many captures there are.
    fn settle(&self) -> Result<u64>;

    /// Whatever it has kept in memory of the last capture.
    fn take_records(&self) -> Records {
        Records::default()
    }
}

/// The error of a second session on one worker.
pub fn already_recording(plan: &Plan) -> Error {
    Error::invalid(format_args!(
        "the worker is being recorded into {} already; finish that session first",
        plan.folder().display()
    ))
}

/// Copies the capture in `from`, if the run left one, to the folder that its own settings named.
pub fn copy_capture(from: &Path, to: &Path) -> Result<()> {
    let from = CaptureDir::at(from);
    if from.manifest().is_some() {
        from.copy_to(&CaptureDir::at(to))?;
    }
    Ok(())
}
