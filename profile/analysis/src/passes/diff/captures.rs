//! The figures of two sets of captures: each kernel, the makespan and each class of stall.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::FRAC_1_SQRT_2;

use simpler_capture::log::span_names::DEVICE_WALL;

use super::FEW;
use super::figure::{Figure, Kind};
use super::noise::{Series, Spread};
use super::side::{Executions, Round};
use crate::passes::critical_path::Stall;

pub(super) fn figures(sides: [&[Round]; 2]) -> Vec<Figure> {
    let rounds = || sides.into_iter().flatten();
    let names = BTreeSet::from_iter(rounds().flat_map(|round| round.kernels.keys()));
    let figure = |name: &String| Figure::new(Kind::Kernel, name, kernel(sides, name));
    let mut figures = Vec::from_iter(names.into_iter().map(figure));
    figures.extend(path(sides));
    if let [[a], [b]] = sides {
        let ratios = ratios(a, b);
        pair_tasks(&mut figures, &ratios);
        if repeats(a, b, &ratios) {
            let series = figures.iter_mut().flat_map(|it| [&mut it.a, &mut it.b]);
            for series in series.flatten() {
                series.spread = Some(Spread::NONE);
            }
        }
    }
    let tick_ns = rounds().map(|round| round.tick_ns).max().unwrap_or(0);
    figures.iter_mut().for_each(|it| it.resolution_ns = tick_ns);
    figures
}

/// The kernel's typical time in each capture. With one capture a side, its executions stand in
/// for rounds.
fn kernel(sides: [&[Round]; 2], name: &str) -> [Option<Series>; 2] {
    let ran = sides.map(|side| Vec::from_iter(side.iter().filter_map(|it| it.kernels.get(name))));
    let within = |own: &Executions| Series::of(own.iter().map(|it| it.1));
    let medians = |side: &Vec<_>| {
        let each = side.iter().copied().filter_map(within);
        Vec::from_iter(each.map(|it| it.median_ns))
    };
    let medians = ran.each_ref().map(medians);
    let anchor = Series::of(medians[0].iter().copied());
    let paired = anchor.and_then(|anchor| task_by_task(&ran, anchor.median_ns));
    let typical = paired.unwrap_or(medians);
    [0, 1].map(|side| match sides {
        [[_], [_]] => Some(Series {
            median_ns: *typical[side].first()?,
            ..within(ran[side][0])?
        }),
        _ => Series::of(typical[side].iter().copied()),
    })
}

/// If every capture ran the same tasks, each one's time by how its tasks compare with their usual
/// times, scaled so that A's median is `anchor_ns`. Among tasks of several sizes, one that is
/// interrupted can move a plain median from one size to the next.
fn task_by_task(ran: &[Vec<&Executions>; 2], anchor_ns: u64) -> Option<[Vec<u64>; 2]> {
    let (all, first) = (|| ran.iter().flatten(), ran[1].first()?);
    if anchor_ns == 0 || !all().all(|own| same_tasks(own, first)) {
        return None;
    }
    let usual = (0..first.len()).map(|task| median(all().map(|own| logarithm(own[task].1))));
    let usual = Vec::from_iter(usual);
    let excess = |own: &&Executions| {
        let tasks = own.iter().zip(&usual);
        median(tasks.map(|(task, usual)| logarithm(task.1) - usual))
    };
    let excesses = [0, 1].map(|side| Vec::from_iter(ran[side].iter().map(excess)));
    let in_a = median(excesses[0].iter().copied());
    #[expect(clippy::cast_sign_loss, reason = "no factor is negative")]
    let time = |excess: f64| (anchor_ns as f64 * (excess - in_a).exp()).round() as u64;
    Some(excesses.map(|side| side.into_iter().map(time).collect()))
}

fn same_tasks(a: &Executions, b: &Executions) -> bool {
    a.iter().map(|it| it.0).eq(b.iter().map(|it| it.0))
}

fn logarithm(nanos: u64) -> f64 {
    (nanos.max(1) as f64).ln()
}

/// There is at least one value.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn path(sides: [&[Round]; 2]) -> Vec<Figure> {
    let figure = |name: &str, time: &dyn Fn(&Round) -> Option<u64>| {
        let series = sides.map(|side| Series::of(side.iter().filter_map(time)));
        Figure::new(Kind::Path, name, series)
    };
    let makespan = figure("makespan", &|round| Some(round.makespan_ns));
    let whole_ns = makespan.a.map_or(0, |a| a.median_ns);
    let mut figures = vec![makespan, figure("compute", &|it| Some(it.path_ns?.0))];
    for class in Stall::ALL {
        let stall = |round: &Round| Some(round.path_ns?.1.iter().find(|it| it.0 == class)?.1);
        figures.push(figure(&class.to_string(), &stall));
    }
    figures.retain(|figure| figure.a.or(figure.b).is_some());
    figures.iter_mut().for_each(|it| it.whole_ns = whole_ns);
    figures
}

/// For each kernel that ran the same tasks in both, the logarithm of each one's time in B over A.
fn ratios<'a>(a: &'a Round, b: &Round) -> BTreeMap<&'a str, Vec<f64>> {
    let kernels = a.kernels.iter().filter_map(|(name, own)| {
        let other = b.kernels.get(name).filter(|it| same_tasks(it, own))?;
        let ratios = (own.iter().zip(other)).map(|(a, b)| logarithm(b.1) - logarithm(a.1));
        Some((name.as_str(), ratios.collect()))
    });
    kernels.collect()
}

/// Tasks of one kernel differ in size, which is no noise. How unevenly they changed is.
fn pair_tasks(figures: &mut [Figure], ratios: &BTreeMap<&str, Vec<f64>>) {
    let of_all = Spread::of(ratios.values().flatten().copied());
    for figure in figures.iter_mut().filter(|it| it.kind == Kind::Kernel) {
        let Some(own) = ratios.get(figure.name.as_str()) else {
            continue;
        };
        let spread = match own.len() {
            FEW.. => Spread::of(own.iter().copied()),
            _ => of_all,
        };
        for series in [&mut figure.a, &mut figure.b].into_iter().flatten() {
            // A ratio holds the noise of both sides.
            let scale = series.median_ns as f64 * FRAC_1_SQRT_2;
            series.spread = spread.map(|spread| spread.shared(scale));
        }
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
    for figure in figures.iter_mut().filter(|it| it.kind == Kind::Kernel) {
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
    for figure in figures.iter_mut().filter(|it| it.kind == Kind::Span) {
        match round.provenance.clock.as_deref() {
            Some("virtual") if figure.name.starts_with(DEVICE_WALL) => {}
            Some("wall" | "virtual") => figure.resolution_ns = PLACEMENT_NS,
            _ => {}
        }
    }
}

/// Whether a run would give the same times again. On the virtual clock it does if its kernels
/// declare their costs, which shows in all the tasks of each kernel changing alike.
fn repeats(a: &Round, b: &Round, ratios: &BTreeMap<&str, Vec<f64>>) -> bool {
    let is_virtual = |round: &Round| round.provenance.clock.as_deref() == Some("virtual");
    let is_even = |own: &Vec<f64>| own.iter().all(|ratio| (ratio - own[0]).abs() < 1e-3);
    let is_proof = |own: &Vec<f64>| own.len() >= FEW || own[0] == 0.0;
    is_virtual(a)
        && is_virtual(b)
        && a.seed == b.seed
        && ratios.values().all(is_even)
        && ratios.values().any(is_proof)
}

/// What makes the captures unlike, other than their times.
pub(super) fn warnings(sides: [&[Round]; 2]) -> Vec<String> {
    let rounds = || sides.into_iter().flatten();
    let mut warnings = Vec::new();
    let mut check = |what: &str, value: &dyn Fn(&Round) -> Option<String>| {
        let mut stated = rounds().filter_map(|round| Some((value(round)?, round.path.display())));
        if let Some((first, here)) = stated.next()
            && let Some((other, there)) = stated.find(|it| it.0 != first)
        {
            warnings.push(format!(
                "the captures differ in {what}: {first} in {here}, and {other} in {there}"
            ));
        }
    };
    check("platform", &|round| {
        Some(round.provenance.platform.as_ref()?.to_string())
    });
    check("runtime", &|round| {
        Some(round.provenance.runtime.as_ref()?.to_string())
    });
    check("clock", &|round| {
        Some(round.provenance.clock.as_ref()?.to_string())
    });
    check("swimlane level", &|round| Some(round.level.to_string()));
    check("kernel executions", &|round| {
        Some(round.kernels.values().flatten().count().to_string())
    });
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
