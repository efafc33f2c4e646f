//! `diff`: what got slower from A to B, by span, kernel and class of stall.
//!
//! Each figure is a median over rounds, and has changed only if it moved by more than the rounds'
//! own spread explains.

mod captures;
mod figure;
mod noise;
mod render;
mod selection;
mod side;
mod spans;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::{panic, thread};

use serde::Serialize;
use simpler_capture::Provenance;

use crate::Error;
use figure::{Figure, Verdict};
use side::Side;

pub use selection::Selection;

/// The least change that counts, in percent, unless told otherwise.
pub const MIN_CHANGE: f64 = 5.0;
/// The chance that independent noise makes any figure of a report `slower`.
const FALSE_ALARM: f64 = 0.01;
/// Fewer measurements than this take their spread from others like them, if there are any.
const FEW: usize = 5;

/// What to compare.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A and B: each a log, `-` for standard input, a capture, or a folder of either.
    pub inputs: [&'a Path; 2],
    /// Compares only these invocations of the logs, and no swimlane.
    pub invocations: Option<[Selection; 2]>,
    /// The least change that counts, in percent. A lower `fail_above` replaces it.
    pub min_change: f64,
    /// The limit for [`Report::failure`], in percent.
    pub fail_above: Option<f64>,
}

impl<'a> Options<'a> {
    /// Compares all that both have.
    pub fn new(a: &'a Path, b: &'a Path) -> Self {
        Self {
            inputs: [a, b],
            invocations: None,
            min_change: MIN_CHANGE,
            fail_above: None,
        }
    }
}

/// Every figure on both sides. `Display` gives the changes, and then a table of each kind.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    a: Summary,
    b: Summary,
    min_change_percent: f64,
    fail_above_percent: Option<f64>,
    figures: Vec<Figure>,
    /// Why B does not pass [`Options::fail_above`]. It quotes names from the files.
    pub failure: Option<String>,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::render::text::Printable).
    pub warnings: Vec<String>,
}

/// What one side is made of.
#[derive(Clone, Debug, Serialize)]
struct Summary {
    input: String,
    selection: Option<String>,
    files: Vec<String>,
    invocations: usize,
    unfinished: usize,
    captures: usize,
    /// The captures of runs that failed.
    partial: usize,
    /// That of the first capture.
    provenance: Option<Provenance>,
}

/// Reads both sides and compares them.
pub fn analyse(options: Options<'_>) -> Result<Report, Error> {
    let [a, b] = options.inputs;
    let load = |input| Side::load(input, options.invocations.is_some());
    if a == b {
        let both = load(a)?;
        return Report::new([&both, &both], options);
    }
    let (a, b) = thread::scope(|scope| {
        let b = scope.spawn(|| load(b));
        (load(a), b.join())
    });
    let b = b.unwrap_or_else(|cause| panic::resume_unwind(cause));
    Report::new([&a?, &b?], options)
}

impl Report {
    fn new(sides: [&Side; 2], options: Options<'_>) -> Result<Self, Error> {
        let chosen = |side: usize| options.invocations.map(|both| both[side]);
        let [a, b] = [0, 1].map(|it| Summary::new(sides[it], options.inputs[it], chosen(it)));
        let (a, b) = (a?, b?);
        let mut warnings = sides[0].warnings.clone();
        if a.input != b.input {
            warnings.extend_from_slice(&sides[1].warnings);
        }
        let mut both_have = |counts: [usize; 2], what: &str| {
            if (counts[0] == 0) != (counts[1] == 0) {
                let input = if counts[0] == 0 { &a.input } else { &b.input };
                warnings.push(format!("{input} has no {what} are not compared"));
            }
            !counts.contains(&0)
        };
        let has_spans = both_have([a.invocations, b.invocations], "log, so spans");
        let has_captures = both_have([a.captures, b.captures], "swimlane, so kernels and stalls");

        let mut figures = Vec::new();
        if has_captures {
            let rounds = sides.map(|side| &side.captures[..]);
            figures.extend(captures::figures(rounds));
            warnings.extend(captures::warnings(rounds));
        }
        if has_spans {
            let runs = [0, 1].map(|side| (&sides[side].runs, chosen(side)));
            figures.extend(spans::figures(runs));
        }
        if let [[round], [_]] = sides.map(|side| &side.captures[..]) {
            captures::widen_by_rounds(&mut figures);
            captures::allow_for_placement(&mut figures, round);
        }
        if !figures.iter().any(|it| it.a.and(it.b).is_some()) {
            return Err(Error::NothingInCommon(options.inputs.map(PathBuf::from)));
        }
        let min_change = (options.min_change).min(options.fail_above.unwrap_or(f64::MAX));
        let chance = FALSE_ALARM / figures.len() as f64;
        (figures.iter_mut()).for_each(|figure| figure.judge(min_change, chance));

        let mut report = Self {
            a,
            b,
            min_change_percent: min_change,
            fail_above_percent: options.fail_above,
            figures,
            failure: None,
            warnings,
        };
        if let Some(limit) = options.fail_above {
            report.failure = report.failure_at(limit);
        }
        Ok(report)
    }

    /// A gate does not pass for want of evidence: a run that died, or a rise with no spread at all.
    fn failure_at(&self, limit: f64) -> Option<String> {
        let over = |verdict| {
            let figures = self.with(verdict).filter(|it| it.rose_above(limit));
            render::list(figures)
        };
        if let Some(slower) = over(Verdict::Slower) {
            return Some(format!("slower by more than {limit}%: {slower}"));
        } else if self.b.unfinished > self.a.unfinished {
            return Some(format!("runs of B never finished: {}", self.b.unfinished));
        } else if self.b.partial > self.a.partial {
            return Some(format!("runs of B failed: {}", self.b.partial));
        }
        let is_blind = self.figures.iter().all(|it| it.noise_ns.is_none());
        let unknown = over(Verdict::Unknown).filter(|_| is_blind)?;
        Some(format!(
            "up by more than {limit}%, and one round cannot show that to be noise: {unknown}"
        ))
    }

    fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(move |it| it.verdict == verdict)
    }
}

impl Summary {
    fn new(side: &Side, input: &Path, chosen: Option<Selection>) -> Result<Self, Error> {
        let (runs, all) = (&side.runs, &side.runs.invocations);
        let own = || (all.iter()).filter(|run| chosen.is_none_or(|chosen| chosen.holds(run)));
        if let Some(chosen) = chosen
            && own().next().is_none()
            && let Some((first, last)) = all.first().zip(all.last())
        {
            return Err(Error::NoInvocation {
                path: input.to_owned(),
                asked: chosen.to_string(),
                held: format!("{}:{} to {}:{}", first.pid, first.inv, last.pid, last.inv),
            });
        }
        let files = side.captures.iter().map(|it| &it.path).chain(&runs.files);
        Ok(Self {
            input: input.display().to_string(),
            selection: chosen.map(|chosen| chosen.to_string()),
            files: files.map(|file| file.display().to_string()).collect(),
            invocations: own().count(),
            unfinished: (own().filter(|run| run.root.is_none() && runs.is_run(run))).count(),
            captures: side.captures.len(),
            partial: side.captures.iter().filter(|it| it.is_partial).count(),
            provenance: side.captures.first().map(|it| it.provenance.clone()),
        })
    }
}
