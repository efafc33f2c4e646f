//! Says whether run B is longer than run A and why, and decides whether B passes a gate.
//!
//! ```no_run
//! use std::path::Path;
//! use simpler_analysis::diff::{GateStatus, Options, analyse};
//!
//! let mut options = Options::new(Path::new("before"), Path::new("after"));
//! options.limits.fail_above = Some(10.0);
//! let report = analyse(options)?;
//! assert!(report.gate.is_some_and(|gate| gate.outcome == GateStatus::Pass));
//! # Ok::<(), simpler_analysis::Error>(())
//! ```

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use simpler_capture::{CaptureDir, CaptureFile};

use crate::model::profile::{failure_of, in_parallel};
use crate::model::runs::Runs;
use crate::passes::diff::{Chosen, Round, Side};
use crate::render::{self, Language};
use crate::{Error, Profile, Sources};

pub use crate::passes::diff::{
    Contribution, Contributor, Explanation, Figure, Gate, GateStatus, Judge, Kind, Limits,
    MIN_CHANGE, Movement, Report, Selection, Series,
};

/// What to compare.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A and B: each a log, `-` for standard input, a capture, a step, or a folder of any of those.
    pub inputs: [&'a Path; 2],
    /// Compares only these invocations of the logs, and no swimlane.
    pub invocations: Option<[Selection; 2]>,
    /// Which changes count, and which fail the gate.
    pub limits: Limits,
    /// What [`Report::failure`] words its advice for.
    pub language: Language,
}

impl<'a> Options<'a> {
    /// Compares all that both have, with no gate.
    pub fn new(a: &'a Path, b: &'a Path) -> Self {
        Self {
            inputs: [a, b],
            invocations: None,
            limits: Limits::default(),
            language: Language::Rust,
        }
    }
}

/// Reads both sides and compares them.
pub fn analyse(options: Options<'_>) -> Result<Report, Error> {
    let [a, b] = options.inputs;
    let selection = |side: usize| options.invocations.map(|both| both[side]);
    let (a, b) = if a == b {
        // Standard input can be read only once.
        let a = load(a, selection(0), options.language)?;
        let b = selection(1).map(|selection| Side {
            input: a.input.clone(),
            runs: a.runs.clone(),
            chosen: Chosen::Selection(selection),
            ..Side::default()
        });
        (a, b)
    } else {
        let (a, b) = in_parallel(
            || load(a, selection(0), options.language),
            || load(b, selection(1), options.language),
        );
        (a?, Some(b?))
    };
    let mut report = Report::new([&a, b.as_ref().unwrap_or(&a)], options.limits)?;
    report.failure = render::diff::failure(&report, options.language);
    Ok(report)
}

/// Says where the difference between the makespans of two runs went.
pub fn explain(a: &Profile, b: &Profile) -> Result<Explanation, Error> {
    crate::passes::diff::explain(a, b)
}

fn load(input: &Path, selection: Option<Selection>, language: Language) -> Result<Side, Error> {
    let mut side = Side {
        input: input.to_owned(),
        chosen: selection.map_or(Chosen::All, Chosen::Selection),
        ..Side::default()
    };
    let is_json = (input.to_string_lossy().trim_end_matches(".gz")).ends_with(".json");
    let mut logs = Vec::new();
    if input.is_dir() {
        let captures = CaptureDir::all_under(input, CaptureFile::Swimlane);
        let marked = CaptureDir::all_under(input, CaptureFile::Manifest);
        logs = logs_of(input, captures.iter().chain(&marked));
        if selection.is_none() {
            add_captures(&mut side, &captures, language)?;
            side.partial.extend(marked.iter().filter_map(failure_of));
        }
        // A step's or a chip's log is that of the whole recording.
        let own = BTreeSet::from_iter(side.captures.iter().filter_map(|it| it.invocation));
        let above = captures
            .first()
            .filter(|_| logs.is_empty() && !own.is_empty());
        if let Some(found) = above.and_then(|dir| dir.logs().ok()) {
            logs.extend(found.into_iter().map(PathBuf::from));
            side.chosen = Chosen::Own(own);
        }
    } else if is_json && selection.is_none() {
        let dir = CaptureDir::open(Some(input), CaptureFile::Swimlane)?;
        side.partial.extend(failure_of(&dir));
        add_captures(&mut side, &[dir], language)?;
    } else {
        logs.push(input.to_owned());
    }

    side.runs = Runs::load(&logs, |_| ())?;
    let of_log = side
        .runs
        .cpu_time_warning()
        .filter(|_| side.captures.is_empty());
    let warnings = side
        .runs
        .warnings
        .iter()
        .chain(&of_log)
        .map(|it| placed(input, it));
    side.warnings.splice(..0, warnings);
    if side.captures.is_empty() && side.runs.invocations.is_empty() {
        let dir = CaptureDir::at(input);
        if dir.is_unfinished() {
            dir.require(CaptureFile::Swimlane)?;
        }
        return Err(side.ended_early().unwrap_or_else(|| Error::Lacks {
            path: input.to_owned(),
            what: match language {
                Language::CommandLine => {
                    "swimlane and no chip run's [STRACE] markers; --enable-chip-swimlane \
                    records the one, and --log-level timing the other"
                }
                _ => "swimlane and no chip run's [STRACE] markers; a session records both",
            },
        }));
    }
    Ok(side)
}

/// The logs in `input`, and in the folders of the captures and recordings under it.
fn logs_of<'a>(input: &Path, found: impl Iterator<Item = &'a CaptureDir>) -> Vec<PathBuf> {
    let folders = found.flat_map(|dir| dir.path().ancestors());
    let folders = BTreeSet::from_iter(folders.filter(|it| it.starts_with(input)).chain([input]));
    let logs = (folders.into_iter()).flat_map(|folder| CaptureDir::at(folder).every_log());
    logs.map(PathBuf::from).collect()
}

fn add_captures(side: &mut Side, captures: &[CaptureDir], language: Language) -> Result<(), Error> {
    for dir in captures {
        let swimlane = dir.require(CaptureFile::Swimlane)?;
        let profile = Profile::load(Sources {
            input: Some(&swimlane),
            language,
            ..Sources::default()
        })?;
        let (mut round, warnings) = match Round::new(&profile) {
            // It counts among the side's partial captures.
            Err(error @ Error::EndedEarly { .. }) => {
                side.warnings.push(error.to_string());
                continue;
            }
            round => round?,
        };
        let name = dir.path().strip_prefix(&side.input).ok();
        let name = name.filter(|it| !it.as_os_str().is_empty());
        round.name = name.unwrap_or(dir.path()).display().to_string();
        round.place = dir.place();
        side.captures.push(round);
        (side.warnings).extend(warnings.iter().map(|it| placed(dir.path(), it)));
    }
    Ok(())
}

/// A warning that begins with the file or folder that it is about.
fn placed(place: &Path, warning: &str) -> String {
    let place = place.display().to_string();
    if (warning.strip_prefix(&place)).is_some_and(|rest| rest.starts_with(['/', ':'])) {
        return warning.to_owned();
    }
    format!("{place}: {warning}")
}
