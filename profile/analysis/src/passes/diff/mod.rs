//! `diff`: whether run B is longer than run A, and what got slower, by kernel, stall and span.
//!
//! Each figure is a median over rounds, and has changed only if it moved by more than the rounds'
//! own spread explains. Some figures measure the run's length, and those are what `gate` judges.

mod captures;
mod explain;
mod figure;
mod gate;
mod groups;
mod lengths;
mod noise;
mod selection;
mod side;
mod spans;
#[cfg(test)]
mod tests;

use serde::Serialize;
use simpler_capture::{FilePath, Provenance};

use crate::Error;
use crate::model::grounds::Grounds;

pub(crate) use captures::MAKESPAN;
pub(crate) use explain::explain;
pub use explain::{Contribution, Contributor, Explanation};
pub use figure::{Figure, Kind, Movement};
pub use gate::{Gate, GateStatus, Judge};
pub(crate) use gate::{Reason, Remedy};
pub use noise::Series;
pub use selection::Selection;
pub(crate) use side::{Chosen, Round, Side};

/// The least change that counts, in percent, unless told otherwise.
pub const MIN_CHANGE: f64 = 5.0;
/// The chance that independent noise makes any figure of a report `slower`.
const FALSE_ALARM: f64 = 0.01;
/// Fewer measurements than this take their spread from others like them, if there are any.
pub(crate) const FEW: usize = 5;

/// Which changes count, and which fail the gate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The least change that counts, in percent. A lower `fail_above` replaces it.
    pub min_change: f64,
    /// The limit of the [`Gate`], in percent. Without one there is no gate.
    pub fail_above: Option<f64>,
    /// What the gate judges.
    pub judge: Judge,
}

impl Limits {
    fn check(self) -> Result<(), Error> {
        let limits = [
            ("min_change", Some(self.min_change)),
            ("fail_above", self.fail_above),
        ];
        for (name, value) in limits {
            if let Some(value) = value.filter(|it| !(0.0..=f64::MAX).contains(it)) {
                return Err(Error::BadLimit { name, value });
            }
        }
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            min_change: MIN_CHANGE,
            fail_above: None,
            judge: Judge::Length,
        }
    }
}

/// Every figure on both sides. `Display` gives the changes, and then a table of each kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub(crate) a: Summary,
    pub(crate) b: Summary,
    pub(crate) min_change_percent: f64,
    pub(crate) fail_above_percent: Option<f64>,
    /// Whether the host's spans are left out, as both sides ran on the virtual clock.
    #[serde(skip)]
    pub(crate) omits_host: bool,
    /// Kernels, labels, the critical path, spans, and the lengths of single steps and chips.
    pub figures: Vec<Figure>,
    /// Where the time went in the capture whose makespan rose most, and in the one where it fell
    /// most, if they moved by the least change that counts.
    pub explanations: Vec<Explanation>,
    /// The gate's decision, if [`Limits::fail_above`] is set.
    pub gate: Option<Gate>,
    /// Why B does not pass the gate, and if that is unsettled, what to record. It quotes names from
    /// the files.
    pub failure: Option<String>,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// What one side is made of.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Summary {
    pub(crate) input: FilePath,
    pub(crate) selection: Option<String>,
    files: Vec<FilePath>,
    pub(crate) invocations: usize,
    /// The invocations that never ended, and those that ended in an error.
    pub(crate) unfinished: usize,
    pub(crate) failed: usize,
    pub(crate) captures: usize,
    /// The captures of runs that failed or were interrupted.
    partial: usize,
    /// Why the first of those is partial.
    #[serde(skip)]
    pub(crate) failure: Option<String>,
    /// The graphs of a node or a network in which a task failed.
    #[serde(skip)]
    pub(crate) failed_graphs: usize,
    /// That of the first capture.
    pub(crate) provenance: Option<Provenance>,
    #[serde(skip_serializing_if = "Grounds::is_empty")]
    pub(crate) grounds: Grounds,
    #[serde(skip)]
    pub(crate) is_virtual: bool,
}

impl Report {
    /// Compares two sides. `failure` is left for the caller to word.
    pub(crate) fn new(sides: [&Side; 2], limits: Limits) -> Result<Self, Error> {
        limits.check()?;
        let a = Summary::new(sides[0])?;
        let b = Summary::new(sides[1])?;
        let mut warnings = sides[0].warnings.clone();
        let own = |warning: &&String| !sides[0].warnings.contains(warning);
        warnings.extend(sides[1].warnings.iter().filter(own).cloned());
        let mut both_have = |counts: [usize; 2], what: &str| {
            if (counts[0] == 0) != (counts[1] == 0) {
                let input = if counts[0] == 0 { &a.input } else { &b.input };
                warnings.push(format!("{input} has no {what} are not compared"));
            }
            !counts.contains(&0)
        };
        let has_spans = both_have([a.invocations, b.invocations], "log, so spans");
        let has_captures = both_have([a.captures, b.captures], "swimlane, so kernels and stalls");

        let rounds = sides.map(|side| &side.captures[..]);
        let (pairs, only_a) = groups::pairs(rounds);
        let mut figures = Vec::new();
        if has_captures {
            figures.extend(captures::figures(rounds));
            warnings.extend(captures::warnings(rounds, &pairs, &only_a));
        }
        if has_spans {
            figures.extend(spans::figures(sides));
        }
        if let [[round], [_]] = rounds {
            captures::widen_by_rounds(&mut figures);
            captures::allow_for_placement(&mut figures, round);
        }
        lengths::add(&mut figures, sides, &pairs, &only_a);
        lengths::allow_for_clock(&mut figures, sides);
        if !figures.iter().any(|it| it.a.and(it.b).is_some()) {
            let ended_early = sides.iter().find_map(|side| side.ended_early());
            let inputs = sides.map(|it| it.input.clone());
            return Err(ended_early.unwrap_or(Error::NothingInCommon(inputs)));
        }
        let min_change = (limits.min_change).min(limits.fail_above.unwrap_or(f64::MAX));
        let chance = FALSE_ALARM / figures.len() as f64;
        (figures.iter_mut()).for_each(|figure| figure.judge(min_change, chance));

        let mut report = Self {
            omits_host: has_spans && a.is_virtual && b.is_virtual,
            a,
            b,
            min_change_percent: min_change,
            fail_above_percent: limits.fail_above,
            explanations: explain::extremes(&pairs, min_change),
            gate: None,
            figures,
            failure: None,
            warnings,
        };
        let decide = |limit| Gate::decide(&report, sides, &only_a, limit, limits.judge);
        report.gate = limits.fail_above.map(decide);
        Ok(report)
    }

    /// The figures that measure the run's length on both sides.
    pub fn lengths(&self) -> impl Iterator<Item = &Figure> {
        (self.figures.iter()).filter(|it| it.is_length && it.change_ns.is_some())
    }

    /// The figures that moved in this way.
    pub fn with(&self, movement: Movement) -> impl Iterator<Item = &Figure> {
        self.figures
            .iter()
            .filter(move |it| it.movement == movement)
    }
}

impl Summary {
    fn new(side: &Side) -> Result<Self, Error> {
        let runs = &side.runs;
        let selection = match side.chosen {
            Chosen::Selection(selection) => Some(selection.to_string()),
            _ => None,
        };
        if let Some(asked) = &selection
            && side.invocations().next().is_none()
            && let Some((first, last)) = runs.invocations.first().zip(runs.invocations.last())
        {
            return Err(Error::NoInvocation {
                path: side.input.clone(),
                asked: asked.clone(),
                held: format!("{}:{} to {}:{}", first.pid, first.inv, last.pid, last.inv),
            });
        }
        let files = side.captures.iter().map(|it| &it.path).chain(&runs.files);
        let unfinished = (side.invocations()).filter(|run| run.root.is_none() && runs.is_run(run));
        Ok(Self {
            input: side.input.clone().into(),
            selection,
            files: files.map(|file| file.clone().into()).collect(),
            invocations: side.invocations().count(),
            unfinished: unfinished.count(),
            failed: side.invocations().filter(|run| run.has_failed).count(),
            captures: side.captures.len(),
            partial: side.partial.len(),
            failure: side.partial.first().cloned(),
            failed_graphs: side.host_graphs().filter(|it| it.1.has_failed).count(),
            provenance: side.captures.first().map(|it| it.provenance.clone()),
            grounds: Grounds::sum(side.captures.iter().map(|it| &it.grounds)),
            is_virtual: side.is_virtual(),
        })
    }
}
