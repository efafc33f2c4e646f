//! Records runs, and reports on them: the one driver of the command line, Python, pytest and C.

#[cfg(feature = "cli")]
pub(crate) mod cases;
mod folder;
mod recorded;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use simpler_host::launcher;
use simpler_host::recording::{Phase, Plan, Record, Recorder};

pub use folder::create_folder;
pub use recorded::Recorded;

use crate::{Diagnostic, Diagnostics, Language, Result};

/// The settings of a [`Session`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionConfig {
    /// The folder, which is created if need be. If it is empty, the session makes a new
    /// `outputs/<name>_<UTC time>/`.
    pub output_prefix: PathBuf,
    /// The start of that folder's name. The default is `steps`.
    pub name: String,
    /// Records into `output_prefix` itself, and not into `proc<rank>` within it, in one of several
    /// processes that mpirun, srun or torchrun started.
    pub exact_output_prefix: bool,
    /// What is recorded. The default is [`Diagnostics::profile`].
    pub diagnostics: Diagnostics,
    /// The number of the first run. The default is 0. With `None`, one chip's capture lies in the
    /// folder itself, and each run replaces the one before.
    pub first_step: Option<u64>,
    /// Keeps the PMU for [`Session::take_counters`] even if `diagnostics` sets its level. The default
    /// is false: it then counts in every run, and is kept only where a profile merely implies it.
    pub defers_counters: bool,
    /// Whose names for settings the report's advice uses. The default is Rust's.
    pub language: Language,
}

impl SessionConfig {
    /// The default settings, for the folder `output_prefix`.
    pub fn new(output_prefix: impl Into<PathBuf>) -> Self {
        Self {
            output_prefix: output_prefix.into(),
            name: "steps".to_owned(),
            exact_output_prefix: false,
            diagnostics: Diagnostics::profile(),
            first_step: Some(0),
            defers_counters: false,
            language: Language::Rust,
        }
    }
}

/// Records every run that a worker begins between [`start`](Self::start) and
/// [`finish`](Self::finish), from any thread, whether it is submitted or fails.
///
/// Each run's capture goes in `step<N>/`, or in `rank<R>/d<N>/` on several chips, and their spans go
/// in `run.log` at any log level. A run whose own [`CallConfig`](crate::CallConfig) has diagnostics
/// records those too, and its own folder gets a copy of its step.
///
/// Dropping a session completes the captures and the log, but writes no trace or report.
///
/// ```no_run
/// # use simpler::{Args, CallConfig, CallableHandle, Session, SessionConfig, Worker};
/// # fn serve(worker: &Worker, decode: &CallableHandle) -> simpler::Result<()> {
/// let mut config = SessionConfig::new("outputs/decode");
/// config.first_step = Some(5);
/// let session = Session::with_config(worker, config)?;
/// for _ in 5..=8 {
///     worker.run(decode, Args::new(), &CallConfig::default())?;
/// }
/// print!("{}", session.finish()?);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a session stops recording when it is dropped"]
pub struct Session {
    plan: Plan,
    recorder: Arc<dyn Recorder>,
    language: Language,
}

impl Session {
    /// Profiles the runs of `worker` into `folder`. The worker is a [`Worker`](crate::Worker) or a
    /// [`node::Worker`](crate::node::Worker), and can have one session at a time.
    pub fn start(worker: &impl Record, folder: impl Into<PathBuf>) -> Result<Self> {
        Self::with_config(worker, SessionConfig::new(folder))
    }

    /// [`start`](Self::start), with other settings than the default.
    pub fn with_config(worker: &dyn Record, config: SessionConfig) -> Result<Self> {
        config.diagnostics.validate()?;
        let folder = match config.output_prefix {
            named if named.as_os_str().is_empty() => create_folder(&config.name)?,
            named if config.exact_output_prefix => named,
            named => launcher::own_folder(&named),
        };
        let mut plan = Plan::new(&folder, config.diagnostics, config.first_step)?;
        plan.defers_counters = config.diagnostics.is_on(Diagnostic::Pmu)
            && (config.defers_counters || config.diagnostics.given(Diagnostic::Pmu).is_none());
        Ok(Self {
            recorder: worker.record(plan.clone())?,
            plan,
            language: config.language,
        })
    }

    /// The folder that it records into.
    pub fn folder(&self) -> &Path {
        self.plan.folder()
    }

    /// Says whether the runs that begin from now on are captured, or only logged.
    #[cfg(feature = "cli")]
    fn set_capturing(&self, is_on: bool) {
        (self.recorder).set_phase(if is_on { Phase::Capture } else { Phase::Log });
    }

    /// Gives the next run the number `step`, unless it would have a later one. A loop whose step
    /// has made no run calls it to keep the numbers its own. On several chips it does nothing.
    pub fn skip_to(&self, step: u64) {
        self.recorder.skip_to(step);
    }

    /// Adds the cores' counters to the latest capture, from a repeat of its run that `run` makes.
    ///
    /// A profile keeps the PMU off in the runs that it times, since a core that counts is given one
    /// task at a time. If the session has deferred no counters or has no capture, `run` is not called.
    /// No later run is recorded.
    pub fn take_counters<T>(&self, run: impl FnOnce() -> T) -> Result<Option<T>> {
        let captures = self.stop()?;
        if captures == 0 || !self.plan.defers_counters {
            return Ok(None);
        }
        self.recorder.set_phase(Phase::Counters);
        let result = run();
        self.stop().map(|_| Some(result))
    }

    /// Waits for the runs that have begun, and writes their captures, the log, the trace and the
    /// report. A run that failed is reported as such, and is no error here.
    pub fn finish(self) -> Result<Recorded> {
        let captures = self.stop()?;
        Recorded::write(
            &self.plan,
            captures,
            self.recorder.take_records(),
            self.language,
        )
    }

    /// Returns how many captures there are.
    fn stop(&self) -> Result<u64> {
        self.recorder.set_phase(Phase::Ended);
        self.recorder.settle()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            log::error!("a session was not completed: {error}");
        }
    }
}
