//! The figures of two logs: each span of each callable.

use std::collections::{BTreeMap, BTreeSet};

use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::figure::{Figure, Kind};
use super::lengths::slowest_rounds;
use super::noise::Series;
use super::side::{Side, are_exact};
use crate::model::runs::{Invocation, Runs};

/// One callable's invocations on one side.
struct Callable<'a> {
    hid: u64,
    runs: &'a Runs,
    own: Vec<&'a Invocation>,
    /// By the segments of their names, so that a span follows its parent. Each comes with whether it
    /// is on the device's clock.
    spans: BTreeMap<Vec<&'a str>, (Series, bool)>,
}

/// Callables are matched by hash. An edit changes that, so the rest are matched in order of
/// frequency.
pub(super) fn figures(sides: [&Side; 2]) -> Vec<Figure> {
    let omits_host = sides.iter().all(|side| side.is_virtual());
    let [a, b] = sides.map(|side| callables(side, omits_host));
    let [in_a, in_b] = [&a, &b].map(|side| BTreeMap::from_iter(side.iter().map(|it| (it.hid, it))));
    let is_exact = are_exact(sides);
    // Captures tell chips apart better than a log can.
    let by_chip = sides.iter().any(|side| side.captures.is_empty());

    let mut edited = b.iter().filter(|it| !in_a.contains_key(&it.hid));
    let mut figures = Vec::new();
    for own in &a {
        let other = in_b.get(&own.hid).copied().or_else(|| edited.next());
        let mut found = compare(own.hid, [Some(own), other]);
        if let Some(other) = other {
            let lengths = found.iter().filter(|it| it.is_length);
            let parts = lengths.flat_map(|whole| parts(whole, [own, other], by_chip, is_exact));
            found.append(&mut parts.collect());
        }
        figures.append(&mut found);
    }
    figures.extend(edited.flat_map(|new| compare(new.hid, [None, Some(new)])));
    figures
}

fn compare(hid: u64, sides: [Option<&Callable<'_>>; 2]) -> Vec<Figure> {
    let series = |name: &Vec<&str>| sides.map(|side| Some(side?.spans.get(name)?.0));
    let median = |name: &str| series(&name.split('.').collect())[0].map_or(0, |it| it.median_ns);
    let [host, device] = [RUN, DEVICE_WALL].map(median);
    let spans = sides.into_iter().flatten().flat_map(|side| &side.spans);
    let names = BTreeMap::from_iter(spans.map(|(name, &(_, on_device))| (name, on_device)));
    let figures = names.into_iter().map(|(segments, on_device)| {
        let name = segments.join(".");
        Figure {
            hid: Some(format!("{hid:x}")),
            is_length: name == RUN || name == DEVICE_WALL,
            whole_ns: if on_device { device } else { host },
            ..Figure::new(Kind::Span, &name, series(segments))
        }
    });
    figures.collect()
}

/// What the median of a length may hide: one chip of several, or the slowest rounds.
fn parts(whole: &Figure, sides: [&Callable<'_>; 2], by_chip: bool, is_exact: bool) -> Vec<Figure> {
    let [a, b] = sides.map(|side| side.times_by_chip(&whole.name));
    let mut parts = Vec::new();
    if by_chip && b.len() > 1 {
        for (chip, own) in b.iter().enumerate() {
            let other = a.get(chip).cloned().unwrap_or_else(|| a.concat());
            parts.push(Figure {
                part: Some(format!("chip {chip}")),
                a: Series::of(other),
                b: Series::of(own.iter().copied()),
                ..whole.clone()
            });
        }
    }
    // Which chip runs which task may differ from run to run.
    let in_order = a.len() == 1 && b.len() == 1;
    parts.extend(slowest_rounds(
        whole,
        [a.concat(), b.concat()],
        is_exact,
        in_order,
    ));
    parts
}

impl Callable<'_> {
    /// A span's times in the order that they ran, for each chip. In a log, the chips are the
    /// processes that a node dispatched to, by rising pid.
    fn times_by_chip(&self, span: &str) -> Vec<Vec<u64>> {
        let mut pids = BTreeMap::<_, BTreeSet<_>>::new();
        for run in self.own.iter().filter(|run| run.is_dispatched) {
            pids.entry(run.file).or_default().insert(run.pid);
        }
        let find = self.runs.spans_named(span);
        let mut chips = Vec::new();
        for run in &self.own {
            let chip = pids.get(&run.file).filter(|_| run.is_dispatched);
            let chip = chip.map_or(0, |pids| pids.range(..run.pid).count());
            chips.resize(chips.len().max(chip + 1), Vec::new());
            chips[chip].extend(find(run).map(|it| it.dur.0));
        }
        chips
    }
}

/// The callables that a side's invocations ran, the most frequent first.
fn callables(side: &Side, omits_host: bool) -> Vec<Callable<'_>> {
    let runs = &side.runs;
    let mut callables = Vec::new();
    for (hid, invocations) in runs.by_callable() {
        let (mut own, rest): (Vec<_>, Vec<_>) =
            invocations.into_iter().partition(|it| side.holds(it));
        // A failed run's times are no measure of a whole run.
        if own.iter().any(|run| !run.has_failed) {
            own.retain(|run| !run.has_failed);
        }
        let rest = series_by_name(&rest);
        let mut spans = BTreeMap::new();
        for (name, mut series) in series_by_name(&own) {
            // A few invocations say little about noise; the others of their callable say more.
            if let Some(rest) = rest.get(&name)
                && series.count < super::FEW
                && series.count < rest.count
            {
                series.spread = rest.spread.map(|spread| spread.shared(1.0));
            }
            let on_device = runs.on_device_clock(name);
            if on_device || !omits_host {
                spans.insert(runs.name(name).split('.').collect(), (series, on_device));
            }
        }
        if !spans.is_empty() {
            callables.push(Callable {
                hid,
                runs,
                own,
                spans,
            });
        }
    }
    callables
}

fn series_by_name(invocations: &[&Invocation]) -> BTreeMap<u32, Series> {
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for span in invocations.iter().flat_map(|it| it.counted_spans()) {
        times.entry(span.name).or_default().push(span.dur.0);
    }
    let times = times.into_iter();
    times
        .filter_map(|(name, times)| Some((name, Series::of(times)?)))
        .collect()
}
