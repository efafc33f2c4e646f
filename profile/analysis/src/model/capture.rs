//! Loads one run's swimlane with the graph and the names beside it.

use std::path::{Path, PathBuf};
use std::{fs, panic, thread};

use simpler_capture::deps::Deps;
use simpler_capture::manifest::Manifest;
use simpler_capture::name_map::NameMap;
use simpler_capture::swimlane::{Level, Skipped, Swimlane};
use simpler_capture::{ReadError, kernel_config};

use crate::model::names;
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

/// One run's records.
#[derive(Debug)]
pub struct Capture {
    pub(crate) path: PathBuf,
    pub(crate) swimlane: Swimlane,
    pub(crate) deps: Option<Deps>,
    pub(crate) names: NameMap,
    /// Whether its run failed.
    pub(crate) is_partial: bool,
    /// Whether its run had the PMU on, so that a core held one task at a time.
    pub(crate) had_pmu: bool,
    /// Every file that was named or found.
    pub(crate) files: Vec<PathBuf>,
    /// What is missing from the records, and what follows from that.
    pub(crate) warnings: Vec<String>,
}

impl Capture {
    /// Finds and reads the files.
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
        let (swimlane, deps) = thread::scope(|scope| {
            let deps = scope.spawn(|| deps_path.as_deref().map(Deps::read));
            (Swimlane::read_epoch(&path, sources.epoch), deps.join())
        });
        let deps = deps.unwrap_or_else(|cause| panic::resume_unwind(cause));
        let (swimlane, skipped) = swimlane?;
        let mut capture = Self {
            files: [path.clone()].into_iter().chain(deps_path).collect(),
            had_pmu: crate::model::account::had_pmu(locate::folder_of(&path)),
            path,
            swimlane,
            deps: None,
            names: NameMap::default(),
            is_partial: false,
            warnings: Vec::new(),
        };
        capture.take_deps(deps, sources.deps.is_some())?;
        match sources.kernel_config.filter(|_| sources.names.is_none()) {
            Some(path) => capture.load_kernel_config(path)?,
            None => capture.load_names(sources.names)?,
        }
        capture.warn_of_other_runs(skipped.other_runs);
        capture.warn_of_failure();
        capture.warn_of_gaps(skipped);
        Ok(capture)
    }

    /// The folder that the swimlane is in.
    pub(crate) fn folder(&self) -> &Path {
        locate::folder_of(&self.path)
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

    fn load_names(&mut self, given: Option<&Path>) -> Result<(), Error> {
        let folder = locate::folder_of(&self.path);
        let (names, path) = names::load(folder, given, &mut self.warnings)?;
        self.names = names;
        self.files.extend(path);
        Ok(())
    }

    fn load_kernel_config(&mut self, path: &Path) -> Result<(), Error> {
        let (names, warnings) = kernel_config::read(path)?;
        self.names = names;
        self.warnings.extend(warnings);
        self.files.push(path.to_owned());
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
            && own != other
        {
            self.warnings.push(format!(
                "{path} is of the runtime {own} and {} of {other}, so they are from different runs",
                self.files[1].display()
            ));
        }
    }

    fn warn_of_failure(&mut self) {
        const SHOWN: usize = 8;
        match Manifest::read(self.folder()) {
            Ok(Some(Manifest {
                partial: true,
                in_flight,
                ..
            })) => {
                self.is_partial = true;
                let shown = in_flight
                    .iter()
                    .take(SHOWN)
                    .map(|it| format!("{} on core {}", it.task, it.core_id));
                let rest = (in_flight.len() > SHOWN)
                    .then(|| format!("and {} more in capture.json", in_flight.len() - SHOWN));
                let tasks = shown
                    .chain(rest)
                    .reduce(|all, next| format!("{all}, {next}"));
                self.warnings.push(format!(
                    "the capture is partial, as its run failed; in flight: {}",
                    tasks.as_deref().unwrap_or("none")
                ));
            }
            Ok(_) => {}
            Err(error) => self
                .warnings
                .push(format!("{error}; so the capture may be partial")),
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
