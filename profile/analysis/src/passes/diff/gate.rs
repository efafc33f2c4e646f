//! Decides whether B passes. A run that is longer than the limit allows never does, and neither does
//! one whose length is not known.

use std::collections::BTreeSet;

use serde::Serialize;
use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::figure::{Figure, Kind, Movement};
use super::groups::Group;
use super::lengths::{BUSIEST_CHIP, GRAPH};
use super::side::{Chosen, Round, Side};
use super::{FEW, Report};

/// So many recordings a side are asked for, to tell a change from noise.
const ENOUGH: usize = 10;

/// Which figures a gate judges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Judge {
    /// The run's length.
    #[default]
    Length,
    /// The run's length, and also any kernel, stall or span that is slower beyond its noise.
    All,
}

/// The decision of a gate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gate {
    /// Whether B passes.
    pub outcome: GateStatus,
    /// What was judged.
    pub judge: Judge,
    #[serde(skip)]
    pub(crate) reason: Option<Reason>,
}

/// Whether B passes a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateStatus {
    /// No measure of its length rose by more than the limit.
    Pass,
    /// It is longer by more than the limit and its noise, or more of its runs failed.
    Fail,
    /// It is longer by more than the limit but that may be noise, or the records cannot tell.
    Unsettled,
}

/// Why B does not pass.
#[derive(Clone, Debug)]
pub(crate) enum Reason {
    /// So many of its runs never ended, which is more than of A's.
    Unfinished(usize),
    /// So many of its runs failed, which is more than of A's.
    Failed(usize),
    Slower(Vec<Figure>),
    MayBeNoise(Vec<Figure>, Remedy),
    DifferentClocks,
    /// This side lacks records, or has a run that failed.
    Incomplete(char),
    /// B ran a callable, with this hash, that has no counterpart in A.
    NewCallable(String),
    /// B's calls take so many percent longer in all, as there are more: rounds, or else work.
    MoreCalls(f64),
    /// B lacks this step or folder of A, which may be the one that got longer.
    MissingRun(String),
    /// B ran on several chips, and no logs show how long they waited for each other.
    NoGraph,
    NoLength,
}

/// What to record to tell a change from noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// So many rounds in each log.
    Rounds(usize),
    /// So many recordings of each side.
    Recordings(usize),
    /// There are enough recordings, and they vary too much.
    QuietMachine,
    SameSeed,
    /// The steps or chips that A lacks.
    SameParts,
}

impl Gate {
    pub(super) fn decide(
        report: &Report,
        sides: [&Side; 2],
        only_a: &[Group<'_>],
        limit: f64,
        judge: Judge,
    ) -> Self {
        let reason =
            reason(report, sides, limit, judge).or_else(|| unmeasured(report, sides[1], only_a));
        let outcome = match reason {
            None => GateStatus::Pass,
            Some(Reason::Unfinished(_) | Reason::Failed(_) | Reason::Slower(_)) => GateStatus::Fail,
            Some(_) => GateStatus::Unsettled,
        };
        Self {
            outcome,
            judge,
            reason,
        }
    }
}

fn reason(report: &Report, sides: [&Side; 2], limit: f64, judge: Judge) -> Option<Reason> {
    let Report { a, b, figures, .. } = report;
    let failed = [a, b].map(|side| side.failed.max(side.partial).max(side.failed_graphs));
    if b.unfinished > a.unfinished {
        return Some(Reason::Unfinished(b.unfinished));
    } else if failed[1] > failed[0] {
        return Some(Reason::Failed(failed[1]));
    } else if have_different_clocks(sides) {
        return Some(Reason::DifferentClocks);
    }
    let lacks_records = sides.map(|side| side.captures.iter().any(|it| it.is_incomplete));
    // A baseline that ended early makes any run look longer.
    if lacks_records[0] || (a.failed != 0 && a.failed == a.invocations) {
        return Some(Reason::Incomplete('A'));
    }
    let over = || figures.iter().filter(|it| it.rose_above(limit));
    let is_judged = |figure: &&Figure| figure.is_length || judge == Judge::All;
    let slower = over().filter(|it| it.movement == Movement::Slower);
    let slower = Vec::from_iter(slower.filter(is_judged).cloned());
    let longer = Vec::from_iter(over().filter(|it| it.is_length).cloned());
    if !slower.is_empty() {
        Some(Reason::Slower(slower))
    } else if lacks_records[1] || b.unfinished + failed[1] != 0 {
        Some(Reason::Incomplete('B'))
    } else if !longer.is_empty() {
        let remedy = remedy(&longer, sides);
        Some(Reason::MayBeNoise(longer, remedy))
    } else if report.lengths().next().is_none() {
        Some(Reason::NoLength)
    } else {
        let compared = BTreeSet::from_iter(report.lengths().map(|it| &it.hid));
        let mut new = report.with(Movement::OnlyB).filter(|it| it.is_length);
        let new = new.find(|it| !compared.contains(&it.hid));
        let new = new.and_then(|it| it.hid.clone()).map(Reason::NewCallable);
        new.or_else(|| more_calls(figures, sides, limit))
    }
}

/// What of B's length the figures leave out. B may use fewer chips, or launch less often on one.
fn unmeasured(report: &Report, b: &Side, only_a: &[Group<'_>]) -> Option<Reason> {
    let chip = |round: &Round| round.place.and_then(|it| Some((it.node, it.rank?)));
    if let Some(missing) = only_a.iter().find(|it| chip(it.rounds[0]).is_none()) {
        return Some(Reason::MissingRun(missing.name.clone()));
    }
    let chips = BTreeSet::from_iter(b.captures.iter().filter_map(chip));
    (chips.len() > 1 && report.lengths().all(|it| it.name != GRAPH)).then_some(Reason::NoGraph)
}

/// A log does not say whether a call repeats the one before or is further work, so a side may be as
/// long as all the calls of one of its processes.
fn more_calls(figures: &[Figure], sides: [&Side; 2], limit: f64) -> Option<Reason> {
    if !sides.iter().all(|it| matches!(it.chosen, Chosen::All)) {
        return None;
    }
    let chips =
        sides.map(|it| BTreeSet::from_iter(it.invocations().map(|it| (it.file, it.pid))).len());
    let hosts = sides.map(|it| it.runs.files.len());
    let levels = BTreeSet::from_iter(sides[0].host_graphs().map(|it| it.0));
    let of_chips = [RUN, DEVICE_WALL].map(|name| (name, None, chips));
    let of_hosts = levels.into_iter().map(|level| (GRAPH, Some(level), hosts));
    of_chips
        .into_iter()
        .chain(of_hosts)
        .find_map(|(name, part, processes)| {
            let own = figures.iter().filter(|it| it.kind == Kind::Span);
            let mut totals = [0.0; 2];
            let mut has_more = false;
            for figure in own.filter(|it| it.name == name && it.part.as_deref() == part) {
                let [(calls_a, ns_a), (calls_b, ns_b)] =
                    [(figure.a, processes[0]), (figure.b, processes[1])].map(
                        |(series, processes)| {
                            series.map_or((0.0, 0.0), |it| {
                                (it.count as f64 / processes as f64, it.median_ns as f64)
                            })
                        },
                    );
                has_more |= calls_b > calls_a;
                totals = [totals[0] + calls_a * ns_a, totals[1] + calls_b * ns_b];
            }
            let percent = 100.0 * (totals[1] - totals[0]) / totals[0];
            (has_more && totals[0] > 0.0 && percent > limit).then_some(Reason::MoreCalls(percent))
        })
}

/// A log says only whether its clock is virtual. A capture may also say which other clock it is.
fn have_different_clocks(sides: [&Side; 2]) -> bool {
    let rounds = sides.iter().flat_map(|side| &side.captures);
    let mut stated = rounds.filter_map(|round| round.provenance.clock.as_ref());
    let differ = stated
        .next()
        .is_some_and(|first| stated.any(|it| it != first));
    differ || (&sides[0].clocks() | &sides[1].clocks()).len() > 1
}

fn remedy(longer: &[Figure], sides: [&Side; 2]) -> Remedy {
    if (longer.iter()).any(|it| it.part.as_deref() == Some(BUSIEST_CHIP)) {
        return Remedy::SameParts;
    }
    let [a, b] = sides.map(Side::seeds);
    if a.is_some() && b.is_some() {
        return if a == b {
            Remedy::SameParts
        } else {
            Remedy::SameSeed
        };
    }
    let counts = |figure: &Figure| [figure.a, figure.b].map(|side| side.map_or(0, |it| it.count));
    let fewest = longer.iter().flat_map(counts).min().unwrap_or(0);
    let recordings = sides.map(|side| match side.captures.first() {
        Some(first) => side
            .captures
            .iter()
            .filter(|it| it.place == first.place)
            .count(),
        None => side.runs.files.len(),
    });
    let are_whole_spans = longer
        .iter()
        .all(|it| it.kind == Kind::Span && it.part.is_none());
    let are_logs = sides.iter().all(|side| side.captures.is_empty());
    if are_logs && are_whole_spans && fewest < FEW {
        Remedy::Rounds(3 * ENOUGH)
    } else if recordings.iter().any(|&count| count < ENOUGH) {
        Remedy::Recordings(ENOUGH)
    } else {
        Remedy::QuietMachine
    }
}
