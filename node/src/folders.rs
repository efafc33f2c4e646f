//! Shares out an output folder among a worker's children.

use std::collections::HashMap;
use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use simpler_capture::file_names::LOG;
use simpler_capture::nodes::{capture_folder, node_folder};
use simpler_capture::ownership;
use simpler_host::recording::{Phase, Plan, already_recording};
use simpler_host::sink::{LogFile, WithSpans};
use simpler_host::{CallConfig, Error, Result};

use crate::job::{Route, Settings};

/// How many captures each chip has in one folder, by rank.
type Counts = HashMap<usize, u64>;

/// The folders that a worker has recorded into.
#[derive(Debug)]
pub(crate) struct Folders {
    /// Those that tasks' own settings have named.
    captures: HashMap<PathBuf, Counts>,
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
    captures: Counts,
    log: Option<Arc<LogFile>>,
}

impl Folders {
    pub(crate) fn new(routes: &[Route]) -> Self {
        Self {
            captures: HashMap::new(),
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
        if self.current.as_ref().is_none_or(|it| it.0 != folder) {
            if !self.captures.contains_key(&folder) {
                clear(given, &folder)?;
                self.captures.insert(folder.clone(), Counts::new());
            }
            let log = LogFile::append_to(&folder.join(LOG), WithSpans::ByLevel)?;
            self.current = Some((folder.clone(), log));
        }
        Ok(folder)
    }

    fn plan(&self) -> Option<&Plan> {
        let plan = self.session.as_ref().map(|it| &it.plan);
        plan.filter(|it| it.phase != Phase::Ended)
    }

    /// Clears the folder of `plan`, and records into it from now on.
    pub(crate) fn begin_session(&mut self, plan: Plan) -> Result<()> {
        if let Some(earlier) = self.plan() {
            return Err(already_recording(earlier));
        }
        let folder = &plan.absolute;
        if self.captures.remove(folder).is_some() {
            self.current.take_if(|it| it.0 == *folder);
            ownership::mark(&folder.join(LOG));
        }
        clear(plan.folder(), folder)?;
        self.session = Some(Session {
            log: Some(LogFile::append_to(&folder.join(LOG), WithSpans::Always)?),
            captures: Counts::new(),
            plan,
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
        if let Some(log) = session.log.take() {
            let path = session.plan.folder().join(LOG);
            log.close().map_err(|cause| Error::write(&path, cause))?;
            ownership::mark(&path);
        }
        Ok(session.captures.values().sum())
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
        match root {
            Some(plan) if self.plan().is_none() => self.begin_session(plan.clone()),
            _ => Ok(()),
        }
    }

    /// Checks a task's settings. In a session, its diagnostics need no folder of their own.
    pub(crate) fn validate(&self, own: &CallConfig) -> Result<()> {
        match (self.plan()).and_then(|plan| Some((plan.configure(own)?, plan))) {
            Some((config, plan)) => config.in_folder(plan.absolute.clone()).validate(),
            None => own.validate(),
        }
    }

    /// The settings of one more job for the child at `route`.
    pub(crate) fn settings(&mut self, route: Route, own: &CallConfig) -> Result<Settings> {
        let plan = self.plan().cloned();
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
            let counts = self.captures.entry(folder.clone()).or_default();
            settings.capture = route.count(counts, true);
            settings.config.output_prefix = route.capture_folder(&folder, settings.capture);
        }
        settings.log_folder = self.current.as_ref().map(|it| route.log_folder(&it.0));
        if let (Some(config), Some(session)) = (captured, &mut self.session) {
            let earlier = route.count(&mut session.captures, !config.only_adds_counters);
            // A node's own worker numbers its chips' steps.
            if let Route::Chip(_) = route {
                let step = earlier.saturating_add(session.plan.first_step.unwrap_or(0));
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

/// Makes a folder ready for captures. `given` is how the user named it.
fn clear(given: &Path, absolute: &Path) -> Result<()> {
    if absolute.to_str().is_none() {
        return Err(Error::write(
            given,
            io::Error::other("its path is not UTF-8"),
        ));
    }
    simpler_host::prepare_folder(&CallConfig::default().in_folder(given.to_owned()))?;
    simpler_host::set_aside_earlier(absolute).map_err(|cause| Error::write(given, cause))
}

impl Drop for Folders {
    fn drop(&mut self) {
        self.current = None;
        if let Some(id) = self.session.as_ref().map(|it| it.plan.id) {
            // Only a node's session is still open here, and nobody could be told of a failure.
            _ = self.close_log(id);
        }
        // Only now has every process stopped adding to the logs.
        for folder in self.captures.keys() {
            ownership::mark(&folder.join(LOG));
        }
    }
}

impl Route {
    /// The index of this child's latest capture in `counts`, after adding one if `is_new`.
    fn count(self, counts: &mut Counts, is_new: bool) -> u64 {
        let (Self::Chip(child) | Self::Node(child)) = self else {
            return 0;
        };
        let count = counts.entry(child).or_default();
        *count += u64::from(is_new);
        count.saturating_sub(1)
    }

    fn capture_folder(self, parent: &Path, index: u64) -> PathBuf {
        match self {
            Self::Chip(rank) => capture_folder(parent, rank, index),
            _ => self.log_folder(parent),
        }
    }

    /// A node has a log of its own, since it has a clock of its own.
    fn log_folder(self, parent: &Path) -> PathBuf {
        match self {
            Self::Node(node) => node_folder(parent, node),
            _ => parent.to_owned(),
        }
    }
}
