//! Reads every file of a capture folder, each once.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_capture::pipe_trace::Replay;
use simpler_capture::{Provenance, ReadError, file_names};

use crate::model::account;
use crate::model::runs::Runs;
use crate::passes::deps_viewer;
use crate::passes::dump_viewer::Viewer;
use crate::passes::pmu;
use crate::passes::scope_stats_plot::Scopes;
use crate::{Error, Profile, Sources, locate};

/// One capture of a run on several chips.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Chip {
    /// Such as `rank1/d0`.
    pub(super) folder: String,
    pub(super) tasks: usize,
    pub(super) makespan_ns: u64,
    /// Whether the report is of this one.
    pub(super) is_reported: bool,
}

#[derive(Default)]
pub(super) struct Inputs {
    /// The folder that was asked for.
    pub(super) given: PathBuf,
    /// The one that the records are in: the same, or a chip's.
    pub(super) folder: PathBuf,
    pub(super) chips: Vec<Chip>,
    pub(super) provenance: Provenance,
    pub(super) capture: Option<Profile>,
    /// The graph, if there is no `capture` to hold it.
    pub(super) lone_graph: Option<deps_viewer::Input>,
    pub(super) runs: Option<Runs>,
    pub(super) counters: Option<pmu::Report>,
    pub(super) scopes: Option<Scopes>,
    pub(super) replay: Option<Replay>,
    pub(super) dump: Option<Viewer>,
    /// Those that the page must not replace.
    pub(super) files: Vec<PathBuf>,
    pub(super) warnings: Vec<String>,
    /// Why each file that is there could not be read.
    failures: Vec<Error>,
}

impl Inputs {
    pub(super) fn load(input: Option<&Path>) -> Result<Self, Error> {
        let several = locate::several_chips(input);
        let given = match several.as_deref().or(input) {
            Some(folder) => checked_folder(folder)?,
            None => locate::folder_of(&locate::swimlane(None)?).to_owned(),
        };
        let mut inputs = Self {
            folder: given.clone(),
            given,
            ..Self::default()
        };
        match several {
            Some(_) => inputs.load_slowest_chip(),
            None => inputs.capture = inputs.load_capture(&inputs.given.clone()),
        }
        inputs.load_the_rest();
        if inputs.files.is_empty() {
            let nothing = || Error::NotCaptured {
                folder: inputs.given.clone(),
                file: "records and no log",
                flag: "--profile",
            };
            return Err(inputs.failures.drain(..).next().unwrap_or_else(nothing));
        }
        inputs.gather_warnings();
        Ok(inputs)
    }

    /// A file that was not captured is no failure.
    fn keep<T>(&mut self, read: Result<T, Error>) -> Option<T> {
        match read {
            Ok(value) => return Some(value),
            Err(Error::NotCaptured { .. }) => {}
            Err(error) => self.failures.push(error),
        }
        None
    }

    fn load_capture(&mut self, folder: &Path) -> Option<Profile> {
        let sources = Sources {
            input: Some(folder),
            ..Sources::default()
        };
        let capture = self.keep(Profile::load(sources))?;
        self.files.extend_from_slice(&capture.files);
        Some(capture)
    }

    fn load_slowest_chip(&mut self) {
        let (captures, mut slowest) = (locate::chip_captures(&self.given), None::<usize>);
        if let Some((_, first)) = captures.first() {
            self.folder.clone_from(first);
        }
        for (_, folder) in captures {
            let Some(capture) = self.load_capture(&folder) else {
                continue;
            };
            let name = folder.strip_prefix(&self.given).unwrap_or(&folder);
            let schedule = capture.schedule();
            let chip = Chip {
                folder: name.display().to_string(),
                tasks: schedule.tasks().count(),
                makespan_ns: schedule.makespan_ns(),
                is_reported: false,
            };
            // What another chip lost may be why it seems faster.
            let own = capture.warnings.iter();
            (self.warnings).extend(own.map(|it| format!("{}: {it}", chip.folder)));
            if slowest.is_none_or(|it| self.chips[it].makespan_ns < chip.makespan_ns) {
                slowest = Some(self.chips.len());
                (self.capture, self.folder) = (Some(capture), folder);
            }
            self.chips.push(chip);
        }
        if let Some((capture, slowest)) = self.capture.as_mut().zip(slowest) {
            capture.warnings.clear();
            self.chips[slowest].is_reported = true;
        }
    }

    fn load_the_rest(&mut self) {
        let folder = self.folder.clone();
        if self.capture.is_none() {
            self.lone_graph = self.keep(deps_viewer::Input::load(Some(&folder), None));
        }
        self.runs = self.keep(Runs::load(std::slice::from_ref(&self.given), |_| ()));
        self.counters = self.keep(pmu::Report::load(&folder, None));
        self.scopes = self.keep(Scopes::load(&folder, None));
        let replay = locate::pipes(&folder).and_then(|path| {
            let replay = self.keep(Replay::read(&path).map_err(Error::from))?;
            self.files.push(path);
            Some(replay)
        });
        self.replay = replay;
        let has_dump = folder.join(file_names::ARGS_DUMP).is_dir();
        let dump = has_dump.then(|| self.keep(Viewer::open(Some(&folder))));
        let dump = dump.flatten();

        let files = &mut self.files;
        files.extend(self.lone_graph.iter().flat_map(|it| it.files.clone()));
        files.extend(self.runs.iter().flat_map(|it| it.files.clone()));
        files.extend(self.counters.iter().map(|it| it.input.clone()));
        files.extend(self.scopes.iter().map(|it| it.report.input.clone()));
        if let Some(dump) = &dump {
            files.extend([
                dump.manifest().to_owned(),
                dump.manifest().with_file_name(file_names::ARGS_PAYLOADS),
            ]);
        }
        self.dump = dump;
    }

    fn gather_warnings(&mut self) {
        let (name, warnings) = (file_names::MANIFEST, &mut self.warnings);
        self.files.push(self.folder.join(name));
        let of_folder = account::load(&self.folder, name, warnings).provenance;
        let of_swimlane = self.capture.iter().map(|it| &it.swimlane.provenance);
        let mut stated = of_swimlane.filter(|it| it.entries().next().is_some());
        self.provenance = stated.next().cloned().unwrap_or(of_folder);

        let left_out = |error: &Error| format!("{error}; so it is left out");
        warnings.extend(self.failures.iter().map(left_out));
        for own in [
            self.capture.as_ref().map(|it| &it.warnings),
            self.lone_graph.as_ref().map(|it| &it.warnings),
            self.runs.as_ref().map(|it| &it.warnings),
            self.counters.as_ref().map(|it| &it.warnings),
            self.scopes.as_ref().map(|it| &it.report.warnings),
        ] {
            warnings.extend(own.into_iter().flatten().cloned());
        }
    }
}

fn checked_folder(path: &Path) -> Result<PathBuf, Error> {
    let found = fs::metadata(path).map_err(|cause| ReadError::new(path, cause))?;
    if !found.is_dir() {
        let problem = "it is a file, and a report is of a whole folder";
        let cause = std::io::Error::new(ErrorKind::NotADirectory, problem);
        return Err(ReadError::new(path, cause).into());
    }
    Ok(path.to_owned())
}
