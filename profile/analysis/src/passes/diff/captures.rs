//! The figures of two sets of captures: each kernel and label, the makespan and each class of stall.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use simpler_abi::TaskId;
use simpler_capture::log::span_names::DEVICE_WALL;
use simpler_capture::provenance::Clock;

use super::FEW;
use super::figure::{Figure, Kind};
use super::groups::{Group, Pair};
use super::noise::{Series, Spread, logarithm};
use super::side::{Executions, Round};
use crate::model::stats::{median, median_f64};
use crate::passes::critical_path::Stall;

pub(crate) const MAKESPAN: &str = "makespan";

pub(super) fn figures(sides: [&[Round]; 2]) -> Vec<Figure> {
    let rounds = || sides.into_iter().flatten();
    let mut figures = Vec::new();
    for kind in [Kind::Kernel, Kind::Label] {
        let names = BTreeSet::from_iter(rounds().flat_map(|round| round.executions(kind).keys()));
        let ran = Vec::from_iter(names.into_iter().map(|name| Ran::new(sides, kind, name)));
        let are_single = matches!(sides, [[_], [_]]);
        let figure = |ran: &Ran<'_>| Figure {
            executions_a_task: ran.executions_a_task,
            ..Figure::new(kind, ran.name, typical(ran, are_single))
        };
        let mut own = Vec::from_iter(ran.iter().map(figure));
        if are_single {
            pair_tasks(&mut own, &ratios(&ran));
        }
        figures.append(&mut own);
    }
    figures.extend(path(sides));
    let tick_ns = rounds().map(|round| round.tick_ns).max().unwrap_or(0);
    figures.iter_mut().for_each(|it| it.resolution_ns = tick_ns);
    figures
}

/// The times of one kernel or label, in each capture of each side that has it.
struct Ran<'a> {
    name: &'a str,
    times: [Vec<Cow<'a, Executions>>; 2],
    executions_a_task: Option<[u64; 2]>,
}

impl<'a> Ran<'a> {
    /// If the sides split their tasks into blocks differently, their executions do not do the same
    /// work. The times are then each task's sum.
    fn new(sides: [&'a [Round]; 2], kind: Kind, name: &'a str) -> Self {
        let of =
            |side: &'a [Round]| (side.iter()).filter_map(move |it| it.executions(kind).get(name));
        let tasks = |own: &'a Executions| own.chunk_by(|a, b| a.0 == b.0);
        let usual = |side| {
            let counts = of(side).flat_map(tasks).map(|task| task.len() as u64);
            median(counts.collect())
        };
        let [a, b] = sides.map(usual);
        let executions_a_task = a.zip(b).filter(|(a, b)| a != b).map(<[u64; 2]>::from);
        let sum = |task: &[(TaskId, u64)]| {
            let times = task.iter().map(|it| it.1);
            (task[0].0, times.fold(0, u64::saturating_add))
        };
        let times = |own| match executions_a_task {
            Some(_) => Cow::Owned(tasks(own).map(sum).collect()),
            None => Cow::Borrowed(own),
        };
        Self {
            name,
            times: sides.map(|side| of(side).map(times).collect()),
            executions_a_task,
        }
    }
}

/// The typical time of a kernel or a label in each capture. With one capture a side, its executions
/// stand in for rounds.
fn typical(ran: &Ran<'_>, are_single: bool) -> [Option<Series>; 2] {
    let ran = (ran.times.each_ref()).map(|side| Vec::from_iter(side.iter().map(|it| &**it)));
    let within = |own: &Executions| Series::of(own.iter().map(|it| it.1));
    let medians = |side: &Vec<_>| {
        let each = side.iter().copied().filter_map(within);
        Vec::from_iter(each.map(|it| it.median_ns))
    };
    let medians = ran.each_ref().map(medians);
    let anchor = Series::of(medians[0].iter().copied());
    let paired = anchor.and_then(|anchor| task_by_task(&ran, anchor.median_ns));
    let typical = paired.unwrap_or(medians);
    [0, 1].map(|side| match are_single {
        true => Some(Series {
            median_ns: *typical[side].first()?,
            ..within(ran[side][0])?
        }),
        false => Series::of(typical[side].iter().copied()),
    })
}

/// If every capture ran the same tasks, each one's time by how its tasks compare with their usual
/// times, scaled so that A's median is `anchor_ns`. Among tasks of several sizes, one that is
/// interrupted can move a plain median from one size to the next.
fn task_by_task(ran: &[Vec<&Executions>; 2], anchor_ns: u64) -> Option<[Vec<u64>; 2]> {
    let all = || ran.iter().flatten();
    let first = ran[1].first()?;
    if anchor_ns == 0 || !all().all(|own| same_tasks(own, first)) {
        return None;
    }
    let usual = |task: usize| median_f64(all().map(|own| logarithm(own[task].1)).collect());
    let usual: Vec<_> = (0..first.len()).map(usual).collect::<Option<_>>()?;
    let excess = |own: &&Executions| {
        let tasks = own.iter().zip(&usual);
        median_f64((tasks.map(|(task, usual)| logarithm(task.1) - usual)).collect())
    };
    let excesses = [0, 1].map(|side| Vec::from_iter(ran[side].iter().filter_map(excess)));
    let in_a = median_f64(excesses[0].clone())?;
    #[expect(clippy::cast_sign_loss, reason = "no factor is negative")]
    let time = |excess: f64| (anchor_ns as f64 * (excess - in_a).exp()).round() as u64;
    Some(excesses.map(|side| side.into_iter().map(time).collect()))
}

fn same_tasks(a: &Executions, b: &Executions) -> bool {
    a.iter().map(|it| it.0).eq(b.iter().map(|it| it.0))
}

fn path(sides: [&[Round]; 2]) -> Vec<Figure> {
    let figure = |name: &str, time: &dyn Fn(&Round) -> Option<u64>| {
        let series = sides.map(|side| Series::of(side.iter().filter_map(time)));
        Figure::new(Kind::Path, name, series)
    };
    let mut makespan = figure(MAKESPAN, &|round| Some(round.makespan_ns()));
    makespan.is_length = true;
    let whole_ns = makespan.a.map_or(0, |a| a.median_ns);
    let mut figures = vec![makespan, figure("compute", &|it| it.breakdown.compute_ns())];
    for class in Stall::ALL {
        figures.push(figure(&class.to_string(), &|it| {
            it.breakdown.stall_ns(class)
        }));
    }
    figures.retain(|figure| figure.a.or(figure.b).is_some());
    figures.iter_mut().for_each(|it| it.whole_ns = whole_ns);
    figures
}

/// For each name with the same tasks on both sides, the logarithm of each task's time in B over A.
fn ratios<'a>(ran: &[Ran<'a>]) -> BTreeMap<&'a str, Vec<f64>> {
    let kernels = ran.iter().filter_map(|ran| {
        let [a, b] = ran.times.each_ref().map(|side| side.first());
        let (a, b) = a.zip(b).filter(|(a, b)| same_tasks(a, b))?;
        let ratios = (a.iter().zip(b.iter())).map(|(a, b)| logarithm(b.1) - logarithm(a.1));
        Some((ran.name, ratios.collect()))
    });
    kernels.collect()
}

/// Tasks of one kernel differ in size, which is no noise. How unevenly they changed is.
fn pair_tasks(figures: &mut [Figure], ratios: &BTreeMap<&str, Vec<f64>>) {
    let of_all = Spread::of(ratios.values().flatten().copied());
    for figure in figures {
        let Some(own) = ratios.get(figure.name.as_str()) else {
            continue;
        };
        figure.spread_like(match own.len() {
            FEW.. => Spread::of(own.iter().copied()),
            _ => of_all,
        });
    }
}

/// All of a capture's executions share one moment, so they cannot show how rounds differ. The
/// rounds in its log can: a kernel is taken to vary at least as much as their time on the device.
pub(super) fn widen_by_rounds(figures: &mut [Figure]) {
    let device = figures
        .iter()
        .find(|it| it.kind == Kind::Span && it.name == DEVICE_WALL);
    let sides = device.into_iter().flat_map(|it| [it.a, it.b]).flatten();
    let shares = (sides.filter(|it| it.count >= FEW))
        .filter_map(|it| Some(it.spread?.deviation / it.median_ns.max(1) as f64));
    let share = shares.fold(0.0, f64::max);
    for figure in (figures.iter_mut()).filter(|it| matches!(it.kind, Kind::Kernel | Kind::Label)) {
        for series in [&mut figure.a, &mut figure.b].into_iter().flatten() {
            if let Some(spread) = &mut series.spread {
                spread.deviation = spread.deviation.max(share * series.median_ns as f64);
            }
        }
    }
}

/// The simulator's spans depend on where a process's threads and pages happened to land, which
/// holds for all its rounds. With one process a side, no spread shows that.
pub(super) fn allow_for_placement(figures: &mut [Figure], round: &Round) {
    const PLACEMENT_NS: u64 = 1_000_000;
    if round.provenance.clock == Some(Clock::Wall) {
        let spans = figures.iter_mut().filter(|it| it.kind == Kind::Span);
        spans.for_each(|figure| figure.resolution_ns = PLACEMENT_NS);
    }
}

/// What makes the captures unlike, other than their times.
pub(super) fn warnings(
    sides: [&[Round]; 2],
    pairs: &[Pair<'_>],
    only_a: &[Group<'_>],
) -> Vec<String> {
    let all = || sides.into_iter().flatten();
    let tasks = |pair: &Pair<'_>| {
        let count = |round: &Round| Some(round.breakdown.tasks);
        difference("tasks", pair.rounds.iter().flatten().copied(), count)
    };
    let differences = [
        difference("platform", all(), |round| {
            round.provenance.platform.as_ref()
        }),
        difference("runtime", all(), |round| round.provenance.runtime.as_ref()),
        difference("clock", all(), |round| round.provenance.clock.as_ref()),
        difference("swimlane level", all(), |round| Some(round.level)),
        (pairs.iter().filter(|pair| !pair.is_stand_in)).find_map(tasks),
    ];
    let mut warnings = Vec::from_iter(differences.into_iter().flatten());
    let only_b = pairs.iter().filter(|it| it.is_stand_in);
    if let Some(name) = some_of(only_b.flat_map(|it| &it.name)) {
        warnings.push(format!(
            "A has no {name}, so that is compared with the median of A's captures"
        ));
    }
    if let Some(name) = some_of(only_a.iter().map(|it| &it.name)) {
        warnings.push(format!("B has no {name}, so that is not compared"));
    }
    let [a, b] =
        sides.map(|side| BTreeSet::from_iter(side.iter().flat_map(|it| it.kernels.keys())));
    if let Some((gone, new)) = a.difference(&b).next().zip(b.difference(&a).next()) {
        warnings.push(format!(
            "kernels are matched by name, so {gone} of A and {new} of B are not compared; if they \
             are one kernel, give both sides the same name map"
        ));
    }
    warnings
}

/// The first of some names, and how many more there are.
fn some_of<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<String> {
    let first = names.next()?;
    Some(match names.count() {
        0 => first.clone(),
        more => format!("{first} (and {more} more)"),
    })
}

/// A warning, if two rounds state different values.
fn difference<'a, T: Display + PartialEq>(
    what: &str,
    rounds: impl Iterator<Item = &'a Round>,
    value: impl Fn(&'a Round) -> Option<T>,
) -> Option<String> {
    let mut stated = rounds.filter_map(|round| Some((value(round)?, round.path.display())));
    let (first, here) = stated.next()?;
    let (other, there) = stated.find(|it| it.0 != first)?;
    Some(format!(
        "the captures differ in {what}: {first} in {here}, and {other} in {there}"
    ))
}
