//! The user's handle on several chips, or on several hosts.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;
use std::{mem, process};

use simpler_host::recording::{Phase, Plan, Record, Recorder};
use simpler_host::{CallConfig, Error, Outcome, Result, WorkerConfig, lock};

use crate::dependencies::Tracker;
use crate::folders::Folders;
use crate::job::Route;
use crate::memory::WorkerId;
use crate::run::Ending;
use crate::scheduler::{self, Endpoint, Event, Inbox, Names, Scheduler};
use crate::sub::{self, Pool};
use crate::{Graph, chip};

/// One run executes, and one may be built and prepared behind it.
const DEPTH: usize = 2;

/// The settings of a [`Worker`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The chips, each of which gets a process. A chip's rank is its place here. The default is none.
    pub devices: Vec<u32>,
    /// Threads for host functions. The default is 1.
    pub sub_workers: usize,
    /// The settings of every chip, but for its `device`.
    pub chip: WorkerConfig,
    /// A child that shows no sign of life for this long is killed. The default is 10 s.
    pub child_timeout: Duration,
    /// The program and first arguments of a chip's process, which must call `serve`. The default,
    /// empty, starts this program again and enters it before `main`.
    pub child_command: Vec<OsString>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            sub_workers: 1,
            chip: WorkerConfig::default(),
            child_timeout: Duration::from_secs(10),
            child_command: simpler_host::process::COMMAND
                .get()
                .cloned()
                .unwrap_or_default(),
        }
    }
}

impl Config {
    pub(crate) fn validate(&self) -> Result<()> {
        let mut devices = self.devices.iter().enumerate();
        if let Some((_, device)) = devices.find(|(at, it)| self.devices[..*at].contains(it)) {
            let problem = format!("names device {device} twice");
            return Err(Error::config("--device (devices)", problem));
        }
        if !(Duration::from_millis(10)..=Duration::from_secs(1 << 30)).contains(&self.child_timeout)
        {
            return Err(Error::config(
                "child_timeout",
                "must be from 10 ms to 2^30 s",
            ));
        }
        self.chip.validate()
    }
}

/// A platform whose chips can each be opened by a process.
pub trait Chips {
    /// Refuses devices that it does not have, and gives the name that children know it by.
    #[doc(hidden)]
    fn admit(&self, devices: &[u32]) -> Result<&'static str>;
}

#[derive(Debug, Default)]
struct Builds {
    /// The thread that has a graph open.
    builder: Option<ThreadId>,
    /// The latest runs, oldest first.
    recent: VecDeque<Arc<Ending>>,
    /// What the latest has touched.
    tracker: Tracker,
}

/// What a worker shares with its graphs.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) identity: WorkerId,
    pub(crate) routes: Vec<Route>,
    pub(crate) sub_workers: usize,
    pub(crate) names: &'static Names,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) folders: Mutex<Folders>,
    builds: Mutex<Builds>,
    build_ended: Condvar,
}

impl Shared {
    pub(crate) fn end_build(&self, tracker: Tracker) {
        let mut builds = lock(&self.builds);
        builds.builder = None;
        builds.tracker = tracker;
        self.build_ended.notify_one();
    }

    /// Waits until every run that has begun has ended.
    fn wait_for_runs(&self) -> Result<()> {
        let builds = lock(&self.builds);
        if builds.builder == Some(thread::current().id())
            || sub::current_worker() == Some(self.identity.number)
        {
            return Err(Error::invalid(
                "a session cannot start or finish within a graph of its worker; finish the graph first",
            ));
        }
        let latest = builds.recent.back().cloned();
        drop(builds);
        latest.inspect(|run| _ = run.wait(Duration::MAX));
        Ok(())
    }
}

/// Runs graphs of tasks on several chips, each in a process of its own, and on host threads. It may
/// be made in a process that has threads, and be shared between them.
///
/// A chip's process that dies or hangs fails the task that it was running, and is replaced.
/// Dropping the worker cancels its runs and ends those processes, as the parent's death does.
#[derive(Debug)]
pub struct Worker {
    pub(crate) shared: Arc<Shared>,
    pids: Vec<Arc<AtomicU32>>,
    scheduler: Mutex<Option<JoinHandle<()>>>,
}

impl Worker {
    /// Opens `devices` of `platform`, with one SUB worker.
    pub fn new(platform: impl Chips, devices: &[u32]) -> Result<Self> {
        let devices = devices.to_vec();
        let config = Config {
            devices,
            ..Config::default()
        };
        Self::with_config(platform, config)
    }

    /// Opens chips of `platform`, and returns once all are ready.
    pub fn with_config(platform: impl Chips, config: Config) -> Result<Self> {
        config.validate()?;
        let platform = platform.admit(&config.devices)?;
        let inbox = Inbox::new()?;
        let chips = chip::start_all(platform, &config, &inbox)?;
        let pids = chips.iter().map(chip::Chip::pid).collect();
        let chips = chips.into_iter().map(|chip| Box::new(chip) as _).collect();
        let mut worker = Self::over(chips, &scheduler::NODE, inbox, &config)?;
        worker.pids = pids;
        Ok(worker)
    }

    pub(crate) fn over(
        children: Vec<Box<dyn Endpoint>>,
        names: &'static Names,
        inbox: Arc<Inbox>,
        config: &Config,
    ) -> Result<Self> {
        static WORKERS: AtomicU64 = AtomicU64::new(0);
        let number = WORKERS.fetch_add(1, Relaxed);
        let pool = Pool::start(config.sub_workers, number, names, &inbox)?;
        let routes = Vec::from_iter(children.iter().map(|child| child.route()));
        let shared = Arc::new(Shared {
            identity: WorkerId {
                number,
                pid: process::id(),
            },
            folders: Mutex::new(Folders::new(&routes)),
            routes,
            sub_workers: config.sub_workers,
            names,
            inbox: Arc::clone(&inbox),
            builds: Mutex::default(),
            build_ended: Condvar::new(),
        });
        let timeout = config.child_timeout;
        let schedule = move || Scheduler::new(children, pool, names, inbox).run(timeout);
        Ok(Self {
            shared,
            pids: Vec::new(),
            scheduler: Mutex::new(Some(crate::spawn("simpler-sched", schedule)?)),
        })
    }

    /// How many children it has: chips at level 3, and nodes at level 4.
    pub fn children(&self) -> usize {
        self.shared.routes.len()
    }

    /// The process of each chip, by rank. One that has been lost has none until its next task.
    pub fn pids(&self) -> Vec<Option<u32>> {
        let pids = self.pids.iter().map(|pid| pid.load(Relaxed));
        pids.map(|pid| (pid != 0).then_some(pid)).collect()
    }

    /// Copies the log of this process and of its children to `run.log` in the folder of `config`,
    /// from now on. The first task that records into a folder does so too.
    pub fn log_to(&self, config: &CallConfig) -> Result<()> {
        lock(&self.shared.folders).enter(config).map(drop)
    }

    /// Begins a run. This waits while another graph is being built, or two runs have not ended.
    pub fn graph(&self) -> Result<Graph> {
        let WorkerId { number, pid } = self.shared.identity;
        let this = Some(thread::current().id());
        if pid != process::id() || sub::current_worker() == Some(number) {
            let problem =
                "a worker cannot be used in a forked process, or by its own SUB functions";
            return Err(Error::invalid(problem));
        }
        let builds = lock(&self.shared.builds);
        if builds.builder == this {
            let problem = "this thread has a graph open on the worker; finish or drop that first";
            return Err(Error::invalid(problem));
        }
        let builds = (self.shared.build_ended).wait_while(builds, |it| it.builder.is_some());
        let mut builds = builds.unwrap_or_else(PoisonError::into_inner);
        builds.builder = this;
        builds.recent.retain(|run| !run.wait(Duration::ZERO));
        let tracker = Some(mem::take(&mut builds.tracker)).filter(|_| !builds.recent.is_empty());
        let ending = Ending::new();
        let is_full = builds.recent.len() == DEPTH;
        builds.recent.push_back(Arc::clone(&ending));
        let oldest = is_full.then(|| builds.recent.pop_front()).flatten();
        drop(builds);
        oldest.inspect(|run| _ = run.wait(Duration::MAX));
        Graph::open(
            Arc::clone(&self.shared),
            ending,
            tracker.unwrap_or_default(),
        )
    }

    /// Builds a graph with `build`, and waits for it as [`RunHandle::wait`](crate::RunHandle::wait)
    /// does. If `build` fails, tasks that have not started are cancelled.
    pub fn run(&self, build: impl FnOnce(&mut Graph) -> Result<()>) -> Result<Vec<Outcome>> {
        let mut graph = self.graph()?;
        if let Err(error) = build(&mut graph) {
            let ending = graph.ending();
            drop(graph);
            ending.wait(Duration::MAX);
            return Err(error);
        }
        graph.finish().wait()
    }

    /// Does what dropping it does, for a binding that cannot tell who else refers to it.
    pub fn close(&self) {
        let Some(scheduler) = lock(&self.scheduler).take() else {
            return;
        };
        // A forked process has none of the threads, and the children are not its own.
        if self.shared.identity.pid != process::id() {
            return mem::forget(scheduler);
        }
        _ = self.shared.inbox.send(Event::Closed);
        // A SUB function that owns its worker may be dropped on the scheduler's thread.
        if scheduler.thread().id() != thread::current().id() {
            _ = scheduler.join();
        }
    }
}

impl Record for Worker {
    fn record(&self, plan: Plan) -> Result<Arc<dyn Recorder>> {
        // So that the session's log has no part of an earlier run.
        self.shared.wait_for_runs()?;
        let id = plan.id;
        lock(&self.shared.folders).begin_session(plan)?;
        let worker = Arc::clone(&self.shared);
        Ok(Arc::new(Recording { worker, id }))
    }
}

/// A worker's side of the session with this id.
#[derive(Debug)]
struct Recording {
    worker: Arc<Shared>,
    id: u64,
}

impl Recorder for Recording {
    fn set_phase(&self, phase: Phase) {
        lock(&self.worker.folders).set_phase(self.id, phase);
    }

    fn settle(&self) -> Result<u64> {
        let waited = self.worker.wait_for_runs();
        let captures = lock(&self.worker.folders).close_log(self.id);
        waited.and(captures)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.close();
    }
}
