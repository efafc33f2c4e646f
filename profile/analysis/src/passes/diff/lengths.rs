//! The lengths that an overall median would hide: those of each step and chip, of all chips together,
//! and of the slowest rounds. Also what the virtual clock says about their noise.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use simpler_capture::folder_of;
use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::FEW;
use super::captures::MAKESPAN;
use super::figure::{Figure, Kind};
use super::groups::{Group, Pair};
use super::noise::{Series, Spread, logarithm};
use super::side::{Round, Side, are_exact};
use crate::model::runs::Invocation;
use crate::model::sort::ColdSort;
use crate::model::stats::median;

/// The makespan and the time before it. Where a log has `device_wall`, that covers both.
const SINCE_SUBMIT: &str = "since first submit";
/// The part whose figure adds up all the makespans of one chip.
pub(super) const BUSIEST_CHIP: &str = "busiest chip";

/// The figure of a node's or a network's whole runs. Its part is the level.
pub(super) const GRAPH: &str = "graph";

/// Adds the lengths of each pair of captures, and of the runs that only A has.
pub(super) fn add(
    figures: &mut Vec<Figure>,
    sides: [&Side; 2],
    pairs: &[Pair<'_>],
    only_a: &[Group<'_>],
) {
    let is_compared = |name| (figures.iter()).any(|it| it.name == name && it.a.and(it.b).is_some());
    let is_named = pairs.iter().any(|pair| pair.name.is_some());
    let measures = [
        (Kind::Path, MAKESPAN, true),
        (Kind::Path, SINCE_SUBMIT, !is_compared(DEVICE_WALL)),
        (Kind::Span, DEVICE_WALL, true),
        (Kind::Span, RUN, is_compared(RUN)),
    ];
    if is_named {
        leave_to_parts(figures, sides[1]);
    }
    let logs = sides.map(|side| Log::new(side, is_named));
    let is_exact = are_exact(sides);
    let mut added = Vec::new();
    for (kind, name, _) in measures.into_iter().filter(|&(.., is_wanted)| is_wanted) {
        let mut own = Vec::new();
        for pair in pairs {
            let times = [0, 1].map(|side| {
                let time = |round: &&Round| match name {
                    MAKESPAN => Some(round.makespan_ns()),
                    SINCE_SUBMIT => round.since_submit_ns,
                    span => logs[side].span(round, span),
                };
                Vec::from_iter(pair.rounds[side].iter().filter_map(time))
            });
            let mut figure = Figure {
                part: pair.name.clone(),
                is_length: true,
                ..Figure::new(kind, name, times.clone().map(Series::of))
            };
            if figure.a.and(figure.b).is_none() {
                continue;
            }
            if pair.is_stand_in {
                figure.set_spread(None);
            } else {
                added.extend(slowest_rounds(&figure, times, is_exact, false));
                if is_exact {
                    figure.set_spread(Some(Spread::NONE));
                }
            }
            own.push((figure, pair.is_stand_in));
        }
        let mut paired = Vec::from_iter(own.iter_mut().filter(|it| !it.1).map(|it| &mut it.0));
        share_spread(&mut paired);
        // The makespan of all captures is a figure already.
        if is_named || name != MAKESPAN {
            added.extend(own.into_iter().map(|(figure, _)| figure));
        }
    }
    figures.append(&mut added);
    figures.extend(only_a.iter().map(|group| {
        let series = Series::of(group.rounds.iter().map(|it| it.makespan_ns()));
        Figure {
            part: Some(group.name.clone()),
            ..Figure::new(Kind::Path, MAKESPAN, [series, None])
        }
    }));
    figures.extend(busiest_chip(sides));
    figures.append(&mut whole_graphs(sides));
    let has_own_table = |figure: &Figure| figure.part.is_some();
    figures.cold_sort_by_key(|it| {
        (
            has_own_table(it),
            !has_own_table(it) && it.kind == Kind::Span,
        )
    });
}

/// The sum of the makespans on each side's busiest chip, if B's has more runs than it has in A.
/// Those may be further steps as well as further work, so the figure has no spread and settles nothing.
fn busiest_chip(sides: [&Side; 2]) -> Option<Figure> {
    let [a, b] = sides.map(|side| {
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for round in &side.captures {
            if let Some(place) = round.place.filter(|it| it.rank.is_some()) {
                runs.entry(place).or_default().push(round.makespan_ns());
            }
        }
        let mut chips = BTreeMap::<_, Vec<_>>::new();
        for (place, rounds) in runs {
            (chips.entry((place.node, place.rank)).or_default()).extend(median(rounds));
        }
        chips
    });
    let sum = |runs: &Vec<u64>| runs.iter().copied().fold(0, u64::saturating_add);
    let (chip, runs) = b.iter().max_by_key(|(_, runs)| sum(runs))?;
    let sums = [a.values().map(sum).max()?, sum(runs)];
    (runs.len() > a.get(chip).map_or(1, Vec::len)).then(|| Figure {
        part: Some(BUSIEST_CHIP.to_owned()),
        is_length: true,
        ..Figure::new(Kind::Path, "makespans", sums.map(|ns| Series::of([ns])))
    })
}

/// The length of the graphs of a node or a network, which also hold the host's functions and the
/// waits of one chip for another. On the virtual clock only the chips take time.
fn whole_graphs(sides: [&Side; 2]) -> Vec<Figure> {
    let is_virtual = sides.iter().all(|side| side.is_virtual());
    let is_exact = are_exact(sides);
    let [a, mut b] = sides.map(|side| {
        let mut levels = BTreeMap::<_, Vec<_>>::new();
        for (level, graph) in side.host_graphs().filter(|it| !it.1.has_failed) {
            let length = if is_virtual {
                graph.virtual_ns
            } else {
                graph.length_ns()
            };
            levels.entry(level).or_default().extend(length);
        }
        levels
    });
    let mut figures = Vec::new();
    for (level, in_a) in a {
        let times = [in_a, b.remove(level).unwrap_or_default()];
        let mut whole = Figure {
            part: Some(level.to_owned()),
            is_length: true,
            ..Figure::new(Kind::Span, GRAPH, times.clone().map(Series::of))
        };
        if whole.a.and(whole.b).is_some() {
            if is_exact {
                whole.set_spread(Some(Spread::NONE));
            }
            let slowest = slowest_rounds(&whole, times, is_exact, true);
            figures.extend([whole].into_iter().chain(slowest));
        }
    }
    figures
}

/// A median over different runs is not the length of any. It stops counting as one, unless it is of
/// a log that has runs with no capture.
fn leave_to_parts(figures: &mut Vec<Figure>, b: &Side) {
    let captured = FxHashSet::from_iter(b.captures.iter().filter_map(|it| it.invocation));
    let mut runs = b.invocations().filter(|run| b.runs.is_run(run));
    let covers_log = runs.all(|run| captured.contains(&(run.pid, run.inv)));
    figures.retain(|it| it.part.is_none() || !covers_log);
    for figure in figures
        .iter_mut()
        .filter(|it| it.kind == Kind::Path || covers_log)
    {
        figure.is_length = false;
    }
}

/// Steps that were each measured once show the noise by how unevenly they changed.
fn share_spread(figures: &mut [&mut Figure]) {
    let medians = figures.iter().filter_map(|it| it.a.zip(it.b));
    let of_ratios =
        Spread::of(medians.map(|(a, b)| logarithm(b.median_ns) - logarithm(a.median_ns)));
    for figure in figures {
        if [figure.a, figure.b]
            .iter()
            .flatten()
            .all(|it| it.spread.is_none())
        {
            figure.spread_like(of_ratios);
        }
    }
}

/// Finds the run of each capture in a side's logs.
struct Log<'a> {
    side: &'a Side,
    by_id: FxHashMap<(u32, u64), Vec<&'a Invocation>>,
}

impl<'a> Log<'a> {
    /// If the sides have one run each, the spans' own figures are their lengths, and it finds none.
    fn new(side: &'a Side, has_parts: bool) -> Self {
        let mut by_id = FxHashMap::<_, Vec<_>>::default();
        for run in side.invocations().filter(|_| has_parts) {
            by_id.entry((run.pid, run.inv)).or_default().push(run);
        }
        Self { side, by_id }
    }

    fn span(&self, round: &Round, name: &str) -> Option<u64> {
        let runs = &self.side.runs;
        // Containers give the same pid to every process.
        let is_above =
            |run: &&&Invocation| round.path.starts_with(folder_of(&runs.files[run.file]));
        let namesakes = self.by_id.get(&round.invocation?)?;
        let run = namesakes.iter().find(is_above).or(namesakes.first())?;
        Some(runs.span(run, name)?.dur.0)
    }
}

/// A figure for rounds of B that are longer than its median lets on, if there are such.
///
/// Exact times are compared one by one: `in_order`, or else by rank. So are a few noisy times. Among
/// more, the slowest fifth of B must be slower than all of A but its slowest, which may be a warm-up;
/// or, without their first rounds, B's mean must be slower than all of A.
pub(super) fn slowest_rounds(
    whole: &Figure,
    times: [Vec<u64>; 2],
    is_exact: bool,
    in_order: bool,
) -> Option<Figure> {
    let [mut a, mut b] = times;
    let warm = [a.get(1..)?, b.get(1..)?].map(|side| {
        let sum = side.iter().copied().fold(0, u64::saturating_add);
        sum / side.len().max(1) as u64
    });
    let means = Some(warm).filter(|warm| a[1..].iter().all(|&ns| warm[1] > ns));
    if !(is_exact && in_order && a.len() == b.len()) {
        a.sort_unstable();
        b.sort_unstable();
    }
    let ratio = |[a, b]: [u64; 2]| b as f64 / a.max(1) as f64;
    let (what, pair) = if is_exact || a.len().min(b.len()) < FEW {
        let same_rank = |index: usize| a[((index + 1) * a.len()).div_ceil(b.len()) - 1];
        let pairs = b
            .iter()
            .enumerate()
            .map(|(index, &ns)| [same_rank(index), ns]);
        (
            "worst round",
            pairs.max_by(|&x, &y| ratio(x).total_cmp(&ratio(y)))?,
        )
    } else {
        let fifths = [&a, &b].map(|side| side[side.len() - 1 - side.len() / 5]);
        let fifths = Some(fifths).filter(|pair| pair[1] > a[a.len() - 2]);
        let found = [("mean", means), ("slowest fifth", fifths)].into_iter();
        (found.filter_map(|(what, pair)| Some((what, pair?))))
            .max_by(|x, y| ratio(x.1).total_cmp(&ratio(y.1)))?
    };
    let medians = [whole.a?.median_ns, whole.b?.median_ns];
    let [a, b] = pair.map(|ns| Series::of([ns]));
    let mut figure = Figure {
        part: Some(
            whole
                .part
                .as_ref()
                .map_or_else(|| what.to_owned(), |it| format!("{it}, {what}")),
        ),
        a,
        b,
        ..whole.clone()
    };
    if is_exact {
        figure.set_spread(Some(Spread::NONE));
    }
    (ratio(pair) > ratio(medians).max(1.0)).then_some(figure)
}

/// Sets the noise of times on the virtual clock.
///
/// Runs that repeat have none. Two seeds differ by chance, however often each repeats. Where kernels
/// are timed on this machine, only their part of the makespan can be noise.
pub(super) fn allow_for_clock(figures: &mut [Figure], sides: [&Side; 2]) {
    let overall = figures.iter_mut().filter(|it| it.part.is_none());
    if are_exact(sides) {
        overall.for_each(|figure| figure.set_spread(Some(Spread::NONE)));
    } else if sides
        .iter()
        .all(|side| side.seeds().is_some_and(|it| it.len() == 1))
    {
        let timed = figures
            .iter_mut()
            .filter(|it| matches!(it.kind, Kind::Span | Kind::Path));
        timed.for_each(|figure| figure.set_spread(None));
    } else if let [[a], [b]] = sides.map(|side| &side.captures[..])
        && sides.iter().all(|side| side.is_virtual())
        && let Some(compute_ns) = b.breakdown.compute_ns()
        && b.makespan_ns().saturating_sub(a.makespan_ns()) > compute_ns
        && a.seed == b.seed
    {
        for makespan in overall.filter(|it| it.kind == Kind::Path && it.name == MAKESPAN) {
            makespan.set_spread(Some(Spread::NONE));
            makespan.resolution_ns = compute_ns;
        }
    }
}
