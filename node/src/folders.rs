//! Shares out an output folder among a worker's children.

use std::collections::HashMap;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use simpler_capture::{CaptureDir, CaptureFile, Claim, Place};
use simpler_host::recording::{Phase, Plan, already_recording};
use simpler_host::sink::{LogFile, WithSpans};
use simpler_host::{CallConfig, Error, Result};

use crate::job::{Route, Settings};
use crate::open_folder::{OpenFolder, Writer};

/// The folders that a worker has recorded into.
#[derive(Debug)]
pub(crate) struct Folders {
    /// Those that tasks' own settings have named.
    named: HashMap<PathBuf, Arc<OpenFolder>>,
    /// The latest of those, which gets the log.
    current: Option<(PathBuf, Arc<LogFile>)>,
    session: Option<Session>,
    /// Whether the launcher's other processes are this worker's children, and so no rivals.
    owns_job: bool,
}

/// The latest session that has recorded the worker.
#[derive(Debug)]
struct Session {
    plan: Plan,
    folder: Arc<OpenFolder>,
    /// Keeps the folder marked until the log is complete.
    writer: Writer,
    claim: Option<Claim>,
    log: Option<Arc<LogFile>>,
}

impl Folders {
    pub(crate) fn new(routes: &[Route]) -> Self {
        Self {
            named: HashMap::new(),
            current: None,
            session: None,
            owns_job: matches!(routes, [Route::Node(_), ..]),
        }
    }

    /// Makes the folder of `config` the current one, and returns it in a form that holds in any process.
    pub(crate) fn enter(&mut self, config: &CallConfig) -> Result<PathBuf> {
        let mut config = config.clone();
        config.exact_output_prefix |= self.owns_job;
        let given = &config.output_folder();
        let folder = path::absolute(given).map_err(|cause| Error::write(given, cause))?;
        if self.named.get(&folder).is_none_or(|it| !it.is_current()) {
            self.forget(&folder);
            // It stays open for as long as the worker does, so a later run may take it over.
            let (open, _claim) = OpenFolder::begin(given, &folder)?;
            self.named.insert(folder.clone(), open);
        }
        if self.current.as_ref().is_none_or(|it| it.0 != folder) {
            let log = LogFile::append_to(&log_in(&folder), WithSpans::ByLevel)?;
            self.current = Some((folder.clone(), log));
        }
        Ok(folder)
    }

    fn forget(&mut self, folder: &Path) {
        self.current.take_if(|it| it.0 == folder);
        self.named.remove(folder);
    }

    /// That of the session, if one is recording.
    pub(crate) fn plan(&self) -> Option<&Plan> {
        let plan = self.session.as_ref().map(|it| &it.plan);
        plan.filter(|it| it.phase != Phase::Ended)
    }

    /// Clears the folder of `plan`, and records into it from now on.
    pub(crate) fn begin_session(&mut self, plan: Plan) -> Result<()> {
        if let Some(earlier) = self.plan() {
            return Err(already_recording(earlier));
        }
        self.forget(&plan.absolute);
        let (folder, claim) = OpenFolder::begin(plan.folder(), &plan.absolute)?;
        let log = LogFile::append_to(&log_in(&plan.absolute), WithSpans::Always)?;
        let writer = Writer::default();
        writer.add(&folder, None)?;
        self.session = Some(Session {
            plan,
            folder,
            writer,
            claim: Some(claim),
            log: Some(log),
        });
        Ok(())
    }

    /// The session with this id, unless another has begun since.
    fn session(&mut self, id: u64) -> Option<&mut Session> {
        self.session.as_mut().filter(|it| it.plan.id == id)
    }

    pub(crate) fn set_phase(&mut self, id: u64, phase: Phase) {
        if let Some(session) = self.session(id) {
            session.plan.phase = phase;
        }
    }

    /// Completes a session's log, once no task is running. Returns how many captures it has asked for.
    pub(crate) fn close_log(&mut self, id: u64) -> Result<u64> {
        let Some(session) = self.session(id) else {
            return Ok(0);
        };
        let _claim = session.claim.take();
        if let Some(log) = session.log.take() {
            let path = log_in(session.plan.folder());
            log.close().map_err(|cause| Error::write(&path, cause))?;
            session.writer.end(None);
        }
        Ok(session.folder.captures())
    }

    /// Has a node's worker do as the root's session does. No task is running.
    #[cfg(feature = "mpi")]
    pub(crate) fn follow(&mut self, root: Option<&Plan>) -> Result<()> {
        if let Some(id) = self.plan().map(|it| it.id) {
            let phase = root
                .filter(|it| it.id == id)
                .map_or(Phase::Ended, |it| it.phase);
            self.set_phase(id, phase);
            if !self.plan().is_some_and(Plan::logs_runs) {
                self.close_log(id)?;
            }
        }
        if let Some(plan) = root.filter(|_| self.plan().is_none()) {
            self.begin_session(plan.clone())?;
            // A node hears of the session's end only with its next task, so the root keeps the mark.
            if let Some(session) = &mut self.session {
                session.writer.end(None);
                session.claim = None;
            }
        }
        Ok(())
    }

    /// The settings of one more job of `run`, which follows `plan`, for the child at `route`.
    pub(crate) fn settings(
        &mut self,
        route: Route,
        own: &CallConfig,
        run: &Writer,
        plan: Option<&Plan>,
    ) -> Result<Settings> {
        let plan = plan.filter(|it| self.session(it.id).is_some()).cloned();
        let captured = plan.as_ref().and_then(|plan| plan.configure(own));
        let has_own_folder = match plan.as_ref().filter(|_| captured.is_some()) {
            Some(plan) => plan.owes_copy(own),
            None => own.has_diagnostics(),
        };
        let mut settings = Settings {
            config: own.clone().in_folder(PathBuf::new()),
            capture: 0,
            copy: None,
            log_folder: None,
            session: plan,
        };
        if has_own_folder {
            let folder = self.enter(own)?;
            settings.capture = route.count(&self.named[&folder], true);
            run.add(&self.named[&folder], route.place(settings.capture))?;
            settings.config.output_prefix = route.capture_folder(&folder, settings.capture);
        }
        settings.log_folder = self.current.as_ref().map(|it| route.log_folder(&it.0));
        if let (Some(config), Some(session)) = (captured, &self.session) {
            (run.only_adds_counters).store(config.only_adds_counters, Relaxed);
            let earlier = route.count(&session.folder, !config.only_adds_counters);
            let step = earlier.saturating_add(session.plan.first_step.unwrap_or(0));
            run.add(&session.folder, route.place(step))?;
            if let Route::Chip(_) = route {
                let folder = route.capture_folder(&session.plan.absolute, step);
                let own = std::mem::replace(&mut settings.config, config.in_folder(folder));
                settings.copy = has_own_folder.then_some((own.output_prefix, settings.capture));
                settings.capture = step;
            }
        }
        if let Some(plan) = &mut settings.session {
            plan.absolute = route.log_folder(&plan.absolute);
        }
        Ok(settings)
    }
}

/// Checks a task's settings. Under a session's `plan`, its diagnostics need no folder of their own.
pub(crate) fn validate(own: &CallConfig, plan: Option<&Plan>) -> Result<()> {
    match plan.and_then(|plan| Some((plan.configure(own)?, plan))) {
        Some((config, plan)) => config.in_folder(plan.absolute.clone()).validate(),
        None => own.validate(),
    }
}

fn log_in(folder: &Path) -> PathBuf {
    CaptureDir::at(folder).path_of(CaptureFile::Log)
}

impl Drop for Folders {
    fn drop(&mut self) {
        self.current = None;
        if let Some(id) = self.session.as_ref().map(|it| it.plan.id) {
            // Only a node's session is still open here, and nobody could be told of a failure.
            _ = self.close_log(id);
        }
    }
}

impl Route {
    /// The index of this child's latest capture in `folder`, after adding one if `is_new`.
    fn count(self, folder: &OpenFolder, is_new: bool) -> u64 {
        match self {
            Self::Chip(child) | Self::Node(child) => folder.count(child, is_new),
            _ => 0,
        }
    }

    /// A node has none, since its own worker numbers its chips' steps.
    fn place(self, step: u64) -> Option<Place> {
        match self {
            Self::Chip(rank) => Some(Place::of_chip(rank as u16, step)),
            _ => None,
        }
    }

    fn capture_folder(self, parent: &Path, step: u64) -> PathBuf {
        (self.place(step)).map_or_else(|| self.log_folder(parent), |it| parent.join(it.to_string()))
    }

    /// A node has a log of its own, since it has a clock of its own.
    fn log_folder(self, parent: &Path) -> PathBuf {
        match self {
            Self::Node(node) => CaptureDir::at(parent).node(node).path().to_owned(),
            _ => parent.to_owned(),
        }
    }
}
