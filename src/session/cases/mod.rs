//! Runs a [`Case`] under a session: its rounds, their checks, the saved files and the report.

mod checker;
mod chips;
mod request;
mod rounds;
mod save;
mod target;

use std::path::PathBuf;

use anyhow::Result;
use simpler_host::environment::HOST_PHASE_RECORDS;
use simpler_host::findings::{Finding, merge};

pub(crate) use request::Request;
pub(crate) use target::Target;

use crate::case::Case;
use crate::compare::Checked;
use crate::observer::Observer;
use crate::{CallableHandle, Recorded, Runtime, Session, SessionConfig, Worker};
use crate::{Diagnostic, Diagnostics, Error, Language, LogLevel, Outcome, Platform, Record};
use chips::Chips;
use rounds::Rounds;
use save::Saves;

/// A case whose rounds all ran, rightly or wrongly.
#[derive(Debug)]
pub(crate) struct Completed {
    /// The job's parameters, as `key=value` words.
    pub(crate) parameters: String,
    pub(crate) platform: Platform,
    /// How several chips shared the work.
    pub(crate) devices: Option<String>,
    /// One for each round; never empty.
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) checked: Vec<Checked>,
    pub(crate) saved: Vec<PathBuf>,
    pub(crate) recorded: Option<Recorded>,
}

impl Completed {
    /// Those of all rounds and chips.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        merge(self.outcomes.iter().flat_map(|it| it.findings.clone()))
    }
}

/// The error of a round, with what was recorded up to it.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub(crate) struct RecordedFailure {
    pub(crate) error: Error,
    pub(crate) recorded: Recorded,
}

enum Engine {
    Chip(Worker, CallableHandle),
    Chips(Chips),
}

/// Does all that `request` asks. An MPI rank that only serves another has nothing to return.
pub(crate) fn run(
    case: &Case,
    target: Target,
    mut request: Request,
    observer: &mut dyn Observer,
) -> Result<Option<Completed>> {
    let platform = target.platform;
    request.worker.scratch_inputs = case.scratch_inputs();
    let engine = if request.level == 2 {
        let worker = Worker::with_config(platform, request.worker.clone())?;
        worker.validate(&request.call)?;
        let callable = worker.register(target.callable)?;
        Engine::Chip(worker, callable)
    } else {
        request.call.validate()?;
        match Chips::open(case, platform, target.callable, &request, observer)? {
            Some(chips) => Engine::Chips(chips),
            None => return Ok(None),
        }
    };
    drop_unused_settings(&mut request, observer);
    let saves = Saves::plan(case, &request)?;
    let job = observer.stage("making inputs", |_| case.job(&request.overrides))?;
    job.notes.iter().for_each(|note| observer.note(note));
    let session = match &engine {
        Engine::Chip(worker, _) => start_session(worker, case, &request)?,
        Engine::Chips(chips) => start_session(&chips.worker, case, &request)?,
    };
    target.notice.iter().for_each(|it| observer.note(it));
    log::info!("running {} {} on {platform}", case.name(), job.parameters);

    let rounds = Rounds {
        request: &request,
        session: session.as_ref(),
        saves: &saves,
    };
    let parameters = job.parameters.clone();
    let mut devices = None;
    let ran = match engine {
        Engine::Chip(worker, callable) => rounds.on_one_chip(&worker, &callable, job, observer),
        Engine::Chips(chips) => {
            devices = Some(chips.describe(&request));
            chips.run(&rounds, job, observer)
        }
    }?;
    let finish =
        |session: Session| observer.stage("writing the trace and report", |_| session.finish());
    let recorded = session.map(finish).transpose();
    let (outcomes, recorded) = match (ran.outcomes, recorded) {
        (Ok(outcomes), recorded) => (outcomes, recorded?),
        (Err(error), Ok(Some(recorded))) if recorded.captures > 0 => {
            return Err(RecordedFailure { error, recorded }.into());
        }
        (Err(error), _) => return Err(error.into()),
    };
    let warnings = recorded.iter().flat_map(|it| &it.warnings);
    warnings.for_each(|warning| observer.warn(warning));
    Ok(Some(Completed {
        parameters,
        platform,
        devices,
        outcomes,
        checked: ran.checked,
        saved: saves.paths(),
        recorded,
    }))
}

/// Says which settings will have no effect, and leaves them out.
fn drop_unused_settings(request: &mut Request, observer: &mut dyn Observer) {
    if request.diagnostics.any() && request.rounds > 1 && request.capture_round.is_none() {
        observer.note(
            "diagnostics are off, since --rounds is above 1; choose one to profile with --capture-round",
        );
        request.diagnostics = Diagnostics::default();
    } else if let Some(folder) = request
        .output_prefix
        .take_if(|_| !request.diagnostics.any())
    {
        let is_built_here = request.worker.runtime == Runtime::HostBuildGraph && request.level == 2;
        if is_built_here && HOST_PHASE_RECORDS.read() {
            request.call = request.call.clone().in_folder(folder);
        } else {
            observer.note(
                "--output-prefix is not used, since no diagnostic is on; try --enable-chip-swimlane",
            );
        }
    }
}

fn start_session(worker: &dyn Record, case: &Case, request: &Request) -> Result<Option<Session>> {
    if !request.diagnostics.any() {
        return Ok(None);
    }
    // A profile's markers go to `run.log` alone, to keep it to one screen.
    if request.diagnostics.is_on(Diagnostic::Profile) && request.log_level == LogLevel::Timing {
        crate::set_log_level(LogLevel::Warn);
    }
    let config = SessionConfig {
        output_prefix: request.output_prefix.clone().unwrap_or_default(),
        name: case.name().to_owned(),
        exact_output_prefix: true,
        diagnostics: request.diagnostics,
        first_step: None,
        defers_counters: request.diagnostics.is_on(Diagnostic::Profile),
        language: Language::CommandLine,
    };
    Ok(Some(Session::with_config(worker, config)?))
}
