//! Loads one run's records, and holds all that is derived from them.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, panic, thread};

use simpler_capture::deps::Deps;
use simpler_capture::manifest::Manifest;
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::{Level, Skipped, Swimlane};
use simpler_capture::{Provenance, ReadError, file_names, kernel_config};

use crate::model::host_run::HostRun;
use crate::model::names;
use crate::model::runs::Runs;
use crate::model::schedule::{Schedule, ScheduleTables};
use crate::model::task_graph::{GraphTables, TaskGraph};
use crate::{Error, locate};

/// Where a capture's files are. What is not given is looked for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Sources<'a> {
    /// A swimlane file or a capture folder. The default is the newest capture under `outputs/`.
    pub input: Option<&'a Path>,
    /// The graph. The default is `deps.json` beside the swimlane.
    pub deps: Option<&'a Path>,
    /// The name map. The default is the only `name_map*.json` beside the swimlane.
    pub names: Option<&'a Path>,
    /// A `kernel_config.py` to take the names from, if no name map is given. It is never executed.
    pub kernel_config: Option<&'a Path>,
    /// The `run_epoch` to read from a swimlane with several. The default is the last.
    pub epoch: Option<u64>,
}

/// One run's records, from which every analysis works.
///
/// Its files are parsed at most once. Its graph, its schedule and its log's runs are built when
/// they are first needed, and then shared.
#[derive(Debug)]
pub struct Profile {
    /// The swimlane, or else the graph, or else the manifest, which need not exist.
    pub(crate) path: PathBuf,
    /// It has no cores and no rows if none was recorded.
    pub(crate) swimlane: Swimlane,
    has_swimlane: bool,
    pub(crate) deps: Option<Deps>,
    pub(crate) deps_path: Option<PathBuf>,
    pub(crate) names: NameMap,
    pub(crate) manifest: Option<Manifest>,
    /// Whether its run had the PMU on, so that a core held one task at a time.
    had_pmu: bool,
    /// Every file that was named or found.
    pub(crate) files: Vec<PathBuf>,
    /// What is missing from the records, and what follows from that.
    pub(crate) warnings: Vec<String>,
    graph: OnceLock<GraphTables>,
    schedule: OnceLock<ScheduleTables>,
    /// The parts of one run share it.
    log: Arc<OnceLock<Result<Runs, Error>>>,
}

impl Profile {
    /// Finds and reads a swimlane, with the graph and the names beside it.
    ///
    /// A file that `sources` names must be good. A graph or name map that is only looked for may
    /// be missing or bad, which costs a warning.
    pub fn load(sources: Sources<'_>) -> Result<Self, Error> {
        let path = locate::swimlane(sources.input)?;
        if fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() == 0) {
            let what = "records: it is empty; a run with --enable-chip-swimlane writes them";
            return Err(Error::Lacks { path, what });
        }
        let beside = || locate::deps(locate::folder_of(&path));
        let deps_path = sources.deps.map(Path::to_owned).or_else(beside);
        let (swimlane, deps) = in_parallel(
            || Swimlane::read_epoch(&path, sources.epoch),
            || deps_path.as_deref().map(Deps::read),
        );
        let (swimlane, skipped) = swimlane?;
        let mut profile = Self::new(path);
        profile.swimlane = swimlane;
        profile.has_swimlane = true;
        profile.files.push(profile.path.clone());
        profile.files.extend(deps_path.clone());
        profile.deps_path = deps_path;
        profile.take_deps(deps, sources.deps.is_some())?;
        profile.load_names(sources)?;
        profile.warn_of_other_runs(skipped.other_runs);
        profile.warn_of_gaps(skipped);
        Ok(profile)
    }

    /// Like [`load`](Self::load), for an analysis that cannot do without a good graph.
    pub fn load_with_graph(sources: Sources<'_>) -> Result<Self, Error> {
        let swimlane = locate::swimlane(sources.input)?;
        let beside = locate::deps(locate::folder_of(&swimlane));
        let profile = Self::load(Sources {
            input: Some(&swimlane),
            deps: sources.deps.or(beside.as_deref()),
            ..sources
        })?;
        profile.require_graph()?;
        Ok(profile)
    }

    /// Finds and reads a graph, with the names beside it. The swimlane may be missing or bad.
    pub fn load_graph(sources: Sources<'_>) -> Result<Self, Error> {
        let path = locate::graph(sources.deps.or(sources.input))?;
        let swimlane_path = locate::swimlane_in(locate::folder_of(&path));
        let (deps, swimlane) = in_parallel(
            || Deps::read(&path),
            || swimlane_path.as_deref().map(Swimlane::read),
        );
        let mut deps = deps?;
        let mut profile = Self::new(path.clone());
        let stated = profile
            .manifest
            .as_ref()
            .and_then(|it| it.lost.get(file_names::DEPS));
        deps.lost_records = stated
            .copied()
            .filter(|&lost| lost != 0)
            .or(deps.lost_records);
        if let Some(lost @ 1..) = deps.lost_records {
            let warning = format!("the graph is incomplete; dependency records lost: {lost}");
            profile.warnings.push(warning);
        }
        profile.deps = Some(deps);
        profile.files = vec![path.clone(), profile.folder().join(file_names::MANIFEST)];
        profile.deps_path = Some(path);
        profile.load_names(sources)?;
        profile.files.extend(swimlane_path);
        match swimlane {
            Some(Ok((swimlane, _))) => {
                profile.swimlane = swimlane;
                profile.has_swimlane = true;
            }
            Some(Err(error)) => {
                (profile.warnings).push(format!("{error}; so only the graph's own tasks are known"))
            }
            None => {}
        }
        Ok(profile)
    }

    /// Reads whatever `folder` holds, which may be nothing. Also gives why files could not be read.
    pub(crate) fn open(folder: &Path) -> (Self, Vec<Error>) {
        let sources = Sources {
            input: Some(folder),
            ..Sources::default()
        };
        let mut failures = Vec::new();
        for load in [Self::load, Self::load_graph] {
            match load(sources) {
                Ok(profile) => return (profile, failures),
                Err(Error::NotCaptured { .. }) => {}
                Err(error) => failures.push(error),
            }
        }
        let profile = Self::new(folder.join(file_names::MANIFEST));
        (profile, failures)
    }

    /// A profile with only the manifest that lies beside `path`.
    fn new(path: PathBuf) -> Self {
        let folder = locate::folder_of(&path);
        let dir = simpler_capture::CaptureDir::at(folder);
        let warnings = dir.marks();
        let manifest = dir.manifest().cloned();
        let had_pmu = dir.had_pmu();
        let provenance = Provenance::default();
        Self {
            path,
            swimlane: Swimlane::new(Level::TaskTiming, provenance, NonZeroU64::MIN, Vec::new()),
            has_swimlane: false,
            deps: None,
            deps_path: None,
            names: NameMap::default(),
            manifest,
            had_pmu,
            files: Vec::new(),
            warnings,
            graph: OnceLock::new(),
            schedule: OnceLock::new(),
            log: Arc::default(),
        }
    }

    /// The folder that its files are in.
    pub(crate) fn folder(&self) -> &Path {
        locate::folder_of(&self.path)
    }

    pub(crate) fn has_swimlane(&self) -> bool {
        self.has_swimlane
    }

    /// Whether its run failed.
    pub(crate) fn is_partial(&self) -> bool {
        self.manifest.as_ref().is_some_and(|it| it.partial)
    }

    /// Whether its run had the PMU on, so that a core held one task at a time.
    pub(crate) fn had_pmu(&self) -> bool {
        self.had_pmu
    }

    /// What produced it, from the first of its files that says.
    pub(crate) fn provenance(&self) -> &Provenance {
        let own = &self.swimlane.provenance;
        let manifest = self.manifest.as_ref().map(|it| &it.provenance);
        let graph = self.deps.as_ref().map(|it| &it.provenance);
        let mut stated = [Some(own), manifest, graph].into_iter().flatten();
        stated
            .find(|it| it.entries().next().is_some())
            .unwrap_or(own)
    }

    /// Whether the device's times are modelled.
    pub(crate) fn is_virtual(&self) -> bool {
        self.provenance().clock.as_deref() == Some("virtual")
    }

    /// Whether the host built the whole graph before the device began.
    pub(crate) fn is_host_built(&self) -> bool {
        self.swimlane.host.is_some()
            || self.provenance().runtime.as_deref() == Some("host_build_graph")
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
        let missing = || Error::NotCaptured {
            folder: self.folder().to_owned(),
            file: file_names::DEPS,
            flag: "--enable-dep-gen",
        };
        self.deps.as_ref().map(drop).ok_or_else(missing)
    }

    /// The runs in its log. The log of a chip or a step is in a folder above.
    pub(crate) fn log(&self) -> Result<&Runs, &Error> {
        let read = || {
            let folder = self.folder();
            let whole = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
            let holds_it = |run: &&Path| locate::chip_captures(run).iter().any(|it| it.1 == whole);
            let run = whole.ancestors().skip(2).take(2).filter(holds_it).last();
            Runs::load(&[run.unwrap_or(folder).to_owned()], |_| ())
        };
        self.log.get_or_init(read).as_ref()
    }

    pub(crate) fn runs(&self) -> Option<&Runs> {
        self.log().ok()
    }

    /// Makes it use the log of another part of the same run, so that the log is read once.
    pub(crate) fn share_log(&mut self, other: &Self) {
        self.log = Arc::clone(&other.log);
    }

    /// The host's side of this run. With no swimlane, that of the log's typical run.
    pub(crate) fn host_run(&self) -> Option<HostRun> {
        let runs = self.runs()?;
        match self.swimlane.tasks.is_empty() {
            true => HostRun::typical(runs),
            false => HostRun::recorded(runs, self.schedule().makespan_ns()),
        }
    }

    fn take_deps(
        &mut self,
        read: Option<Result<Deps, ReadError>>,
        named: bool,
    ) -> Result<(), Error> {
        let without = match self.swimlane.tasks.iter().all(|row| row.function.is_some()) {
            true => "tasks have no dependency arrows",
            false => "tasks have no names and no dependency arrows",
        };
        match read {
            Some(Ok(deps)) => self.deps = Some(deps),
            Some(Err(error)) if named => return Err(error.into()),
            Some(Err(error)) => self.warnings.push(format!("{error}; so {without}")),
            None if self.swimlane.tasks.is_empty() => {}
            None => self.warnings.push(format!(
                "no deps.json in {}, so {without}; a run with --enable-dep-gen writes one",
                self.folder().display()
            )),
        }
        Ok(())
    }

    fn load_names(&mut self, sources: Sources<'_>) -> Result<(), Error> {
        if let Some(path) = sources.kernel_config.filter(|_| sources.names.is_none()) {
            let (names, warnings) = kernel_config::read(path)?;
            self.names = names;
            self.warnings.extend(warnings);
            self.files.push(path.to_owned());
            return Ok(());
        }
        let folder = locate::folder_of(&self.path);
        let (names, path) = names::load(folder, sources.names, &mut self.warnings)?;
        self.names = names;
        self.files.extend(path);
        Ok(())
    }

    fn warn_of_other_runs(&mut self, others: usize) {
        let path = self.path.display();
        if let Some(epoch) = self.swimlane.epoch.filter(|_| others != 0) {
            self.warnings.push(format!(
                "{path} holds {} runs; only run_epoch {epoch} is read, without any host or \
                 lifecycle records; swimlane-converter --epoch chooses another",
                others + 1
            ));
        }
        // One graph serves any platform or clock, but each runtime numbers its tasks in its own way.
        let of_graph = (self.deps.as_ref()).and_then(|deps| deps.provenance.runtime.as_ref());
        if let Some((own, other)) = self.swimlane.provenance.runtime.as_ref().zip(of_graph)
            && let Some(graph) = &self.deps_path
            && own != other
        {
            self.warnings.push(format!(
                "{path} is of the runtime {own} and {} of {other}, so they are from different runs",
                graph.display()
            ));
        }
    }

    fn warn_of_gaps(&mut self, skipped: Skipped) {
        let swimlane = &self.swimlane;
        let lost = swimlane.lost_with_host().unwrap_or_default();
        let orchestrator = if swimlane.host.is_some() {
            "host"
        } else {
            "device"
        };
        let lost_submits = self.deps.as_ref().and_then(|deps| deps.lost_records);
        for (count, what, place) in [
            (lost.tasks, "task records", "device"),
            (lost.scheduler_phases, "scheduler phases", "device"),
            (
                lost.orchestrator_phases,
                "orchestrator phases",
                orchestrator,
            ),
            (lost_submits.unwrap_or(0), "dependency records", "device"),
        ] {
            if count != 0 {
                let warning = format!("the capture is incomplete; {what} lost on the {place}");
                self.warnings.push(format!("{warning}: {count}"));
            }
        }

        let scheduled = swimlane.level >= Level::ScheduleTiming;
        let unscheduled = swimlane.tasks.iter().filter(|row| row.dispatch.0 == 0);
        let steps = swimlane.lifecycle_steps();
        for (count, what) in [
            (
                skipped.unstamped,
                "records left out, as they have no start or no end",
            ),
            (
                skipped.unmatched_dispatches,
                "scheduler rows left out, as no AICore row matches",
            ),
            (
                if scheduled { unscheduled.count() } else { 0 },
                "AICore rows with no scheduler row, and so no latency",
            ),
            (
                skipped.unknown_phases,
                "scheduler phases left out, as their kind is unknown",
            ),
            (
                steps.filter(|(_, start, end)| end < start).count(),
                "lifecycle steps left out, as they end before they start",
            ),
        ] {
            if count != 0 {
                let path = self.path.display();
                self.warnings.push(format!("{path}: {what}: {count}"));
            }
        }
    }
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
