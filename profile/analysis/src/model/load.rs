//! Reads a [`Profile`] from a capture folder, and warns of what its records lack.

use std::fs;
use std::path::{Path, PathBuf};

use simpler_capture::Records;
use simpler_capture::deps::Deps;
use simpler_capture::swimlane::{Level, Skipped, Swimlane};
use simpler_capture::{CaptureDir, CaptureFile, ReadError, kernel_config};

use crate::model::names;
use crate::model::profile::in_parallel;
use crate::{Error, Language, Profile, Setting};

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
    /// How warnings and caveats spell the settings that they name.
    pub language: Language,
}

impl Profile {
    /// Finds and reads a swimlane, with the graph and the names beside it.
    ///
    /// A file that `sources` names must be good. A graph or name map that is only looked for may
    /// be missing or bad, which costs a warning.
    pub fn load(sources: Sources<'_>) -> Result<Self, Error> {
        let dir = CaptureDir::open(sources.input, CaptureFile::Swimlane)?;
        Self::read_swimlane(dir, Records::default(), sources, sources.deps.is_some())
    }

    /// Like [`load`](Self::load), for an analysis that cannot do without a good graph.
    pub fn load_with_graph(sources: Sources<'_>) -> Result<Self, Error> {
        let dir = CaptureDir::open(sources.input, CaptureFile::Swimlane)?;
        let profile = Self::read_swimlane(dir, Records::default(), sources, true)?;
        profile.require_graph()?;
        Ok(profile)
    }

    /// Finds and reads a graph, with the names beside it. The swimlane may be missing or bad.
    pub fn load_graph(sources: Sources<'_>) -> Result<Self, Error> {
        let dir = CaptureDir::open(sources.deps.or(sources.input), CaptureFile::Deps)?;
        Self::read_graph(dir, sources, true)
    }

    /// Reads whatever the folder holds, which may be nothing. Also gives why files could not be read.
    pub(crate) fn open(dir: CaptureDir, language: Language) -> (Self, Vec<Error>) {
        let sources = Sources {
            language,
            ..Sources::default()
        };
        let mut failures = Vec::new();
        let mut keep = |read: Result<Self, Error>| match read {
            Ok(profile) => Some(profile),
            Err(Error::Find(_)) => None,
            Err(error) => {
                failures.push(error);
                None
            }
        };
        let profile = keep(Self::read_swimlane(
            dir.clone(),
            Records::default(),
            sources,
            false,
        ))
        .or_else(|| keep(Self::read_graph(dir.clone(), sources, false)));
        let folder = dir.path().to_owned();
        (
            profile.unwrap_or_else(|| Self::new(dir, folder, language)),
            failures,
        )
    }

    /// Like [`load`](Self::load), for a run that this process has just made.
    pub(crate) fn of_run(
        dir: CaptureDir,
        records: Records,
        sources: Sources<'_>,
    ) -> Result<Self, Error> {
        let records = Some(records).filter(|it| it.are_of(&dir));
        Self::read_swimlane(dir, records.unwrap_or_default(), sources, false)
    }

    fn read_swimlane(
        dir: CaptureDir,
        kept: Records,
        sources: Sources<'_>,
        needs_good_graph: bool,
    ) -> Result<Self, Error> {
        let path = PathBuf::from(dir.require(CaptureFile::Swimlane)?);
        if fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() == 0) {
            let problem = format!("{} has no records: it is empty", path.display());
            return Err(Error::unrecorded(problem, Setting::ChipSwimlane(4)));
        }
        let beside = || dir.find(CaptureFile::Deps).map(PathBuf::from);
        let deps_path = sources.deps.map(Path::to_owned).or_else(beside);
        let (swimlane, deps) = in_parallel(
            || match kept.swimlane {
                Some(swimlane) => Ok((swimlane, Skipped::default())),
                None => Swimlane::read_epoch(&path, sources.epoch),
            },
            || (deps_path.as_deref()).map(|path| kept.deps.map_or_else(|| Deps::read(path), Ok)),
        );
        let (swimlane, skipped) = swimlane?;
        let mut profile = Self::new(dir, path.clone(), sources.language);
        profile.swimlane = swimlane;
        profile.has_swimlane = true;
        profile.files = [path].into_iter().chain(deps_path.clone()).collect();
        profile.deps_path = deps_path;
        profile.take_deps(deps, needs_good_graph)?;
        profile.load_names(sources)?;
        profile.unstamped_records = skipped.unstamped;
        profile.warn_of_other_runs(skipped.other_runs);
        profile.warn_of_gaps(skipped);
        Ok(profile)
    }

    fn read_graph(
        dir: CaptureDir,
        sources: Sources<'_>,
        with_swimlane: bool,
    ) -> Result<Self, Error> {
        let path = PathBuf::from(dir.require(CaptureFile::Deps)?);
        let swimlane_path = dir.find(CaptureFile::Swimlane).filter(|_| with_swimlane);
        let (deps, swimlane) = in_parallel(
            || Deps::read(&path),
            || swimlane_path.as_deref().map(Swimlane::read),
        );
        let mut deps = deps?;
        let stated = dir
            .manifest()
            .and_then(|it| it.lost.get(CaptureFile::Deps.name()));
        deps.lost_records = stated
            .copied()
            .filter(|&lost| lost != 0)
            .or(deps.lost_records);
        let mut profile = Self::new(dir, path.clone(), sources.language);
        if let Some(lost @ 1..) = deps.lost_records {
            let warning = format!("the graph is incomplete; dependency records lost: {lost}");
            profile.warnings.push(warning);
        }
        profile.deps = Some(deps);
        profile.files = vec![path.clone(), profile.dir.path_of(CaptureFile::Manifest)];
        profile.deps_path = Some(path);
        profile.load_names(sources)?;
        profile.files.extend(swimlane_path.map(PathBuf::from));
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

    fn take_deps(
        &mut self,
        read: Option<Result<Deps, ReadError>>,
        must_be_good: bool,
    ) -> Result<(), Error> {
        let without = match self.swimlane.tasks.iter().all(|row| row.function.is_some()) {
            true => "tasks have no dependency arrows",
            false => "tasks have no names and no dependency arrows",
        };
        match read {
            Some(Ok(deps)) => self.deps = Some(deps),
            Some(Err(error)) if must_be_good => return Err(error.into()),
            Some(Err(error)) => self.warnings.push(format!("{error}; so {without}")),
            None if self.swimlane.tasks.is_empty() || self.is_partial() => {}
            None => self.warnings.push(format!(
                "no deps.json in {}, so {without}; a run with {} writes one",
                self.folder().display(),
                self.language.spell(Setting::DepGen)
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
        let folder = self.dir.path();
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
                 lifecycle records; swimlane-converter can be given another epoch",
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
