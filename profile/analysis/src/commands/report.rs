//! What held a run back and what to try, on one screen and in one page.
//!
//! [`write()`] takes the folder of one capture, of several steps or of several chips.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use simpler_capture::findings as checks;
use simpler_capture::pipe_trace::Replay;
use simpler_capture::{CaptureDir, CaptureFile};
use simpler_capture::{ReadError, atomic, output};

use crate::model::profile::failure_of;
use crate::model::sort::ColdSort;
pub use crate::passes::blame::{Cause, SchedulerState, SchedulerVerdict};
use crate::passes::dump_viewer::Viewer;
use crate::passes::pmu;
pub use crate::passes::report::bounds::{Bound, Limit};
use crate::passes::report::comparison;
pub use crate::passes::report::comparison::{Comparison, Part, Reason, ReasonKind};
use crate::passes::report::findings::{Depth, Findings};
use crate::passes::report::inputs::Inputs;
pub use crate::passes::report::kernels::Kernel;
pub use crate::passes::report::{LongestChain, Loss, Report};
use crate::passes::scope_stats_plot::Scopes;
use crate::render::report::{failure_verdict, parts};
use crate::render::report_page::{self as page, PANES};
use crate::{Error, Language, Profile};

/// What to read and write.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A capture's folder or one of its files, or the folder of several steps or chips. The default
    /// is the newest under `outputs/`.
    pub input: Option<&'a Path>,
    /// The page to write. The default is `report.html` in that folder.
    pub output: Option<&'a Path>,
    /// How advice spells the settings that it names.
    pub language: Language,
}

/// Reads whatever the folder holds, and writes the page. A bad file costs only its own answers.
pub fn write(options: Options<'_>) -> Result<Report, Error> {
    let dir = match options.input {
        Some(input) => capture_of(input)?,
        None => CaptureDir::open(None, CaptureFile::Swimlane)?,
    };
    let parts = dir.parts();
    if !parts.is_empty() {
        return write_parts(&dir, &parts, options);
    }
    let (profile, failures) = Profile::open(dir, options.language);
    write_one(&profile, failures, options)
}

/// [`write()`], for a capture that is loaded already. The options' input is not used.
pub fn write_profile(profile: &Profile, options: Options<'_>) -> Result<Report, Error> {
    write_one(profile, Vec::new(), options)
}

fn write_one(
    profile: &Profile,
    failures: Vec<Error>,
    options: Options<'_>,
) -> Result<Report, Error> {
    let mut files = Vec::new();
    let inputs = read_inputs(profile, failures, &mut files)?;
    let findings = Findings::new(profile, inputs, Depth::Full);
    let mut report = Report::new(&findings, options.language);
    choose_page(&mut report, &profile.dir, &files, options)?;
    let pane = page::Pane::new("", &report, &findings, 1, options.language);
    save(report, &[pane])
}

/// Holds one part's records at a time. Only the two that are compared are read again.
fn write_parts(
    run: &CaptureDir,
    found: &[simpler_capture::Part],
    options: Options<'_>,
) -> Result<Report, Error> {
    let mut analyser = PartAnalyser {
        count: found.len(),
        language: options.language,
        log: None,
        files: Vec::new(),
        panes: Vec::new(),
    };
    let mut analysed = Vec::new();
    let mut failures = Vec::new();
    let mut rows = Vec::new();
    let mut slowest_so_far = None;
    for part in found {
        let depth = if rows.len() + 1 < PANES {
            Depth::Full
        } else {
            Depth::Verdict
        };
        match analyser.analyse(part, depth) {
            Ok((profile, row, report)) => {
                rows.push(row);
                analysed.push((part, report, depth));
                if comparison::reported(&rows) + 1 == rows.len() {
                    slowest_so_far = Some((rows.len() - 1, profile));
                }
            }
            Err(error) => failures.push(error),
        }
    }
    if rows.is_empty() {
        let (profile, _) = Profile::open(run.clone(), options.language);
        return write_one(&profile, failures, options);
    }

    let reported = comparison::reported(&rows);
    let warnings = part_warnings(&rows, &analysed, &failures);
    let (part, report, depth) = &analysed[reported];
    let (slowest, mut report) = match slowest_so_far.filter(|it| it.0 == reported) {
        Some((_, profile)) if *depth == Depth::Full => (profile, report.clone()),
        _ => {
            analyser.panes.retain(|it| it.0 != part.place);
            let (profile, _, report) = analyser.analyse(part, Depth::Full)?;
            (profile, report)
        }
    };
    rows[reported].is_reported = true;
    report.comparison = comparison::typical(&rows, reported).map(|typical| {
        let (profile, _) = Profile::open(analysed[typical].0.dir.clone(), options.language);
        let mut comparison = Comparison::new(&rows, [typical, reported], [&profile, &slowest]);
        parts::describe(&mut comparison, &rows);
        comparison
    });
    if slowest.is_virtual() {
        report.caveats.extend(parts::copying_caveat(&rows));
    }
    if let Some(failure) =
        failure_of(run).filter(|_| report.failure.is_none() && !run.is_unfinished())
    {
        report.verdict = failure_verdict(run, &failure);
        report.failure = Some(failure);
        report.losses.clear();
        report.total_ns = None;
    }
    report.sanitized = analysed.iter().all(|it| it.1.sanitized);
    report.findings = checks::merge(analysed.iter().flat_map(|it| it.1.findings.clone()));
    report.input = run.path().into();
    report.parts = rows;
    report.warnings = warnings;
    choose_page(&mut report, run, &analyser.files, options)?;
    analyser.panes.cold_sort_by_key(|it| it.0);
    save(
        report,
        &Vec::from_iter(analyser.panes.into_iter().map(|it| it.1)),
    )
}

struct PartAnalyser {
    count: usize,
    language: Language,
    /// The log that the last part used, with its node.
    log: Option<(Option<u16>, crate::model::profile::SharedLog)>,
    files: Vec<PathBuf>,
    panes: Vec<(simpler_capture::Place, page::Pane)>,
}

impl PartAnalyser {
    fn analyse(
        &mut self,
        part: &simpler_capture::Part,
        depth: Depth,
    ) -> Result<(Profile, Part, Report), Error> {
        let place = part.place;
        let (mut profile, failures) = Profile::open(part.dir.clone(), self.language);
        match &self.log {
            _ if !part.dir.every_log().is_empty() => {}
            Some((node, log)) if *node == place.node => profile.log = log.clone(),
            _ => self.log = Some((place.node, profile.log.clone())),
        }
        let inputs = read_inputs(&profile, failures, &mut self.files)?;
        let findings = Findings::new(&profile, inputs, depth);
        let report = Report::new(&findings, self.language);
        let folder = place.to_string();
        if depth == Depth::Full {
            let pane = page::Pane::new(&folder, &report, &findings, self.count, self.language);
            self.panes.push((place, pane));
        }
        let row = Part {
            folder,
            place,
            step: place.step,
            tasks: report.task_counts.map_or(0, |it| it.tasks),
            makespan_ns: report.makespan_ns.unwrap_or(0),
            total_ns: report.total_ns,
            staging_ns: findings.host.map(|it| it.staging()),
            verdict: report.verdict.clone(),
            losses: report.losses.clone(),
            has_failed: report.failure.is_some(),
            is_reported: false,
        };
        drop(findings);
        Ok((profile, row, report))
    }
}

/// Every part's warnings, since what a part lost may be why it seems faster. One that all of them
/// have is given once.
fn part_warnings(
    rows: &[Part],
    analysed: &[(&simpler_capture::Part, Report, Depth)],
    failures: &[Error],
) -> Vec<String> {
    let is_shared = |it: &&String| {
        analysed
            .iter()
            .all(|(_, report, _)| report.warnings.contains(it))
    };
    let shared = Vec::from_iter(analysed[0].1.warnings.iter().filter(is_shared).cloned());
    let own = rows.iter().zip(analysed).flat_map(|(row, (_, report, _))| {
        let own = report.warnings.iter().filter(|it| !shared.contains(it));
        own.map(|it| format!("{}: {it}", row.folder))
    });
    let own = Vec::from_iter(own.chain(failures.iter().map(left_out)));
    [shared, own].concat()
}

fn left_out(error: &Error) -> String {
    format!("{error}; so it is left out")
}

/// Reads the files that a profile does not hold. It is an error only if nothing can be read.
fn read_inputs(
    profile: &Profile,
    mut failures: Vec<Error>,
    files: &mut Vec<PathBuf>,
) -> Result<Inputs, Error> {
    use CaptureFile::{
        ArgsDump, ArgsPayloads, Deps, Findings, Log, Manifest, Pipes, Pmu, ScopeStats, Swimlane,
    };
    fn keep<T>(read: Option<Result<T, Error>>, failures: &mut Vec<Error>) -> Option<T> {
        read?.map_err(|error| failures.push(error)).ok()
    }
    let dir = &profile.dir;
    let folder = dir.path();
    let mut inputs = Inputs {
        counters: keep(
            dir.find(Pmu).map(|_| pmu::Report::load(folder, None)),
            &mut failures,
        ),
        scopes: keep(
            dir.find(ScopeStats).map(|_| Scopes::read(dir, None)),
            &mut failures,
        ),
        replay: keep(
            dir.find(Pipes).map(|it| Ok(Replay::read(&it)?)),
            &mut failures,
        ),
        dump: keep(dir.find(ArgsDump).map(|_| Viewer::read(dir)), &mut failures),
        checks: keep(
            dir.find(Findings)
                .map(|it| Ok(checks::Findings::read(&it)?)),
            &mut failures,
        ),
        failure: failure_of(dir),
        ..Inputs::default()
    };
    for file in [
        Swimlane,
        Deps,
        Pmu,
        ScopeStats,
        Pipes,
        ArgsDump,
        ArgsPayloads,
        Findings,
        Manifest,
    ] {
        if let Some(path) = dir.find(file) {
            inputs.recorded.push(file);
            files.push(path.into());
        }
    }
    files.extend(profile.files.iter().cloned());
    match profile.log() {
        Ok(Some(runs)) => files.extend(runs.files.iter().cloned()),
        Ok(None) => {}
        Err(error) => inputs.warnings.push(left_out(error)),
    }
    if profile.runs().is_some_and(|it| !it.invocations.is_empty()) {
        inputs.recorded.push(Log);
    }

    let has_records = profile.has_swimlane()
        || profile.deps.is_some()
        || profile.runs().is_some()
        || inputs.counters.is_some()
        || inputs.scopes.is_some()
        || inputs.replay.is_some()
        || inputs.dump.is_some()
        || inputs.checks.is_some();
    if !has_records && (inputs.failure.is_none() || dir.is_unfinished()) {
        let first = failures.into_iter().next();
        return Err(first
            .or_else(|| profile.read_log().err())
            .unwrap_or_else(|| Error::NothingCaptured {
                folder: folder.to_owned(),
                marks: dir.marks(),
            }));
    }
    inputs.warnings.extend(failures.iter().map(left_out));
    let of_counters = inputs.counters.iter().flat_map(|it| &it.warnings);
    let of_scopes = inputs.scopes.iter().flat_map(|it| &it.report.warnings);
    inputs
        .warnings
        .extend(of_counters.chain(of_scopes).cloned());
    Ok(inputs)
}

fn choose_page(
    report: &mut Report,
    dir: &CaptureDir,
    inputs: &[PathBuf],
    options: Options<'_>,
) -> Result<(), Error> {
    let usual = dir.path_of(CaptureFile::Report);
    report.page = output::choose(options.output, usual, inputs, &mut report.warnings)?;
    Ok(())
}

fn save(report: Report, panes: &[page::Pane]) -> Result<Report, Error> {
    let page = page::page(&report, panes);
    atomic::write(&report.page, |out| out.write_all(page.as_bytes()))?;
    Ok(report)
}

/// A file that is none of a capture's usual ones is taken for a swimlane, as other commands do.
fn capture_of(input: &Path) -> Result<CaptureDir, Error> {
    let found = fs::metadata(input).map_err(|cause| ReadError::new(input, cause))?;
    Ok(match found.is_dir() {
        true => CaptureDir::at(input),
        false => CaptureDir::open(Some(input), CaptureFile::Swimlane)?,
    })
}
