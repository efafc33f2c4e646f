//! One run's records, and all that is derived from them.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{panic, thread};

use simpler_capture::charges::Charges;
use simpler_capture::deps::Deps;
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::{Level, Swimlane};
use simpler_capture::{CaptureDir, CaptureFile, FindError, Provenance};

use crate::model::grounds::Grounds;
use crate::model::host_run::HostRun;
use crate::model::runs::Runs;
use crate::model::schedule::{Schedule, ScheduleTables};
use crate::model::sim_clock::SimCaveat;
use crate::model::task_graph::{GraphTables, TaskGraph};
use crate::{Error, Language};

/// The runs of a log, once they are read. The parts of one run share them.
pub(crate) type SharedLog = Arc<OnceLock<Result<Option<Runs>, Error>>>;

/// One run's records, from which every analysis works.
///
/// Its files are parsed at most once. Its graph, its schedule and its log's runs are built when
/// they are first needed, and then shared.
#[derive(Debug)]
pub struct Profile {
    pub(crate) dir: CaptureDir,
    /// The swimlane, or else the graph, or else the folder.
    pub(crate) path: PathBuf,
    /// It has no cores and no rows if none was recorded.
    pub(crate) swimlane: Swimlane,
    pub(super) has_swimlane: bool,
    /// How many of the swimlane's records were left out, as they have no start or no end.
    pub(crate) unstamped_records: usize,
    pub(crate) deps: Option<Deps>,
    pub(crate) deps_path: Option<PathBuf>,
    pub(crate) names: NameMap,
    /// Every file that was named or found.
    pub(crate) files: Vec<PathBuf>,
    /// What is missing from the records, and what follows from that.
    pub(crate) warnings: Vec<String>,
    /// What its reader drives simpler from.
    pub(crate) language: Language,
    pub(crate) log: SharedLog,
    sim_caveat: OnceLock<Option<SimCaveat>>,
    grounds: OnceLock<Grounds>,
    graph: OnceLock<GraphTables>,
    schedule: OnceLock<ScheduleTables>,
}

impl Profile {
    /// A profile with no records yet.
    pub(super) fn new(dir: CaptureDir, path: PathBuf, language: Language) -> Self {
        let provenance = Provenance::default();
        Self {
            warnings: dir.marks(),
            dir,
            path,
            swimlane: Swimlane::new(Level::TaskTiming, provenance, NonZeroU64::MIN, Vec::new()),
            has_swimlane: false,
            unstamped_records: 0,
            deps: None,
            deps_path: None,
            names: NameMap::default(),
            files: Vec::new(),
            language,
            log: Arc::default(),
            sim_caveat: OnceLock::new(),
            grounds: OnceLock::new(),
            graph: OnceLock::new(),
            schedule: OnceLock::new(),
        }
    }

    /// The folder that its files are in.
    pub(crate) fn folder(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn has_swimlane(&self) -> bool {
        self.has_swimlane
    }

    /// Whether its run failed or was interrupted.
    pub(crate) fn is_partial(&self) -> bool {
        self.dir.manifest().is_some_and(|it| it.partial)
    }

    /// Whether its run had the PMU on, so that a core held one task at a time.
    pub(crate) fn had_pmu(&self) -> bool {
        self.dir.had_pmu()
    }

    pub(crate) fn is_one_of_several_chips(&self) -> bool {
        self.dir.find(CaptureFile::DispatchIdentity).is_some()
    }

    /// What produced it, from the first of its files that says.
    pub(crate) fn provenance(&self) -> &Provenance {
        let own = &self.swimlane.provenance;
        let manifest = self.dir.manifest().map(|it| &it.provenance);
        let graph = self.deps.as_ref().map(|it| &it.provenance);
        let mut stated = [Some(own), manifest, graph].into_iter().flatten();
        stated
            .find(|it| it.entries().next().is_some())
            .unwrap_or(own)
    }

    /// Whether the device's times are modelled.
    pub(crate) fn is_virtual(&self) -> bool {
        self.provenance().is_virtual()
    }

    pub(crate) fn sim_caveat(&self) -> Option<SimCaveat> {
        *self
            .sim_caveat
            .get_or_init(|| SimCaveat::of(&self.swimlane))
    }

    pub(crate) fn grounds(&self) -> &Grounds {
        self.grounds
            .get_or_init(|| Grounds::of(&self.dir, &self.names))
    }

    /// What the virtual clock charged each kernel, if the capture says.
    pub(crate) fn charges(&self) -> Option<&Charges> {
        self.dir.manifest()?.charges.as_ref()
    }

    /// Whether it has a manifest that cannot be read.
    pub(crate) fn has_bad_manifest(&self) -> bool {
        self.dir.manifest().is_none() && self.dir.find(CaptureFile::Manifest).is_some()
    }

    /// Whether the host built the whole graph before the device began.
    pub(crate) fn is_host_built(&self) -> bool {
        self.swimlane.host.is_some() || self.provenance().is_host_built()
    }

    pub(crate) fn graph(&self) -> TaskGraph<'_> {
        TaskGraph {
            profile: self,
            tables: self.graph.get_or_init(|| GraphTables::new(self)),
        }
    }

    pub(crate) fn schedule(&self) -> Schedule<'_> {
        let graph = self.graph();
        self.schedule
            .get_or_init(|| ScheduleTables::new(graph))
            .view(graph)
    }

    pub(crate) fn require_graph(&self) -> Result<(), Error> {
        if self.deps.is_some() {
            return Ok(());
        }
        self.dir.require(CaptureFile::Deps)?;
        Err(Error::Lacks {
            path: self.path.clone(),
            what: "graph that can be read",
        })
    }

    /// The runs in its log, if it has one. The log of a chip or a step is in a folder above.
    pub(crate) fn log(&self) -> Result<Option<&Runs>, &Error> {
        let read = self.log.get_or_init(|| self.read_log());
        read.as_ref().map(Option::as_ref)
    }

    pub(crate) fn read_log(&self) -> Result<Option<Runs>, Error> {
        let logs = match self.dir.logs() {
            Ok(logs) => Vec::from_iter(logs.into_iter().map(PathBuf::from)),
            Err(error @ FindError::SeveralLogs(_)) => return Err(error.into()),
            Err(_) => return Ok(None),
        };
        Runs::load(&logs, |_| ()).map(Some)
    }

    pub(crate) fn runs(&self) -> Option<&Runs> {
        self.log().ok()?
    }

    /// The `pid` and `inv` of its run's spans, if its manifest says.
    pub(crate) fn run_id(&self) -> Option<(u32, u64)> {
        self.dir.manifest().and_then(|it| it.pid.zip(it.inv))
    }

    /// The host's side of this run. Only for a capture that does not name its run is that guessed.
    pub(crate) fn host_run(&self) -> Option<HostRun> {
        let runs = self.runs()?;
        match self.run_id() {
            Some((pid, inv)) => HostRun::named(runs, pid, inv),
            None if self.swimlane.tasks.is_empty() => HostRun::typical(runs),
            None => HostRun::nearest(runs, self.schedule().makespan_ns()),
        }
    }
}

/// Why the run failed, or that it was interrupted.
pub(crate) fn failure_of(dir: &CaptureDir) -> Option<String> {
    let manifest = dir.manifest().filter(|it| it.partial)?;
    Some((manifest.error.clone()).unwrap_or_else(|| "its capture does not say why".to_owned()))
}

/// Runs `second` on another thread meanwhile.
pub(crate) fn in_parallel<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (
            first(),
            second
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause)),
        )
    })
}
