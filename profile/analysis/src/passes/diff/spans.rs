//! The figures of two logs: each span of each callable.

use std::collections::BTreeMap;

use simpler_capture::log::span_names::{DEVICE_WALL, RUN};

use super::Selection;
use super::figure::{Figure, Kind};
use super::noise::Series;
use crate::model::runs::{Invocation, Runs};

/// One callable's spans, by the segments of their names, so that a span follows its parent.
struct Callable<'a> {
    hid: u64,
    /// With whether each is on the device's clock.
    spans: BTreeMap<Vec<&'a str>, (Series, bool)>,
}

/// Callables are matched by hash. An edit changes that, so the rest are matched in order of
/// frequency.
pub(super) fn figures(sides: [(&Runs, Option<Selection>); 2]) -> Vec<Figure> {
    let [a, b] = sides.map(|(runs, chosen)| callables(runs, chosen));
    let [in_a, in_b] = [&a, &b].map(|side| BTreeMap::from_iter(side.iter().map(|it| (it.hid, it))));
    let mut edited = b.iter().filter(|it| !in_a.contains_key(&it.hid));
    let mut figures = Vec::new();
    for own in &a {
        let other = in_b.get(&own.hid).copied().or_else(|| edited.next());
        figures.extend(compare(own.hid, [Some(own), other]));
    }
    figures.extend(edited.flat_map(|new| compare(new.hid, [None, Some(new)])));
    figures
}

fn compare(hid: u64, sides: [Option<&Callable<'_>>; 2]) -> Vec<Figure> {
    let series = |name: &Vec<&str>| sides.map(|side| Some(side?.spans.get(name)?.0));
    let median = |name: &str| series(&name.split('.').collect())[0].map_or(0, |it| it.median_ns);
    let (host, device) = (median(RUN), median(DEVICE_WALL));
    let spans = sides.into_iter().flatten().flat_map(|side| &side.spans);
    let names = BTreeMap::from_iter(spans.map(|(name, &(_, on_device))| (name, on_device)));
    let figures = names.into_iter().map(|(name, on_device)| Figure {
        hid: Some(format!("{hid:x}")),
        whole_ns: if on_device { device } else { host },
        ..Figure::new(Kind::Span, &name.join("."), series(name))
    });
    figures.collect()
}

/// The callables that the chosen invocations ran, the most frequent first.
fn callables(runs: &Runs, chosen: Option<Selection>) -> Vec<Callable<'_>> {
    let mut callables = Vec::new();
    for (hid, invocations) in runs.by_callable() {
        let is_chosen = |run: &&Invocation| chosen.is_none_or(|chosen| chosen.holds(run));
        let (own, rest): (Vec<_>, Vec<_>) = invocations.into_iter().partition(is_chosen);
        let rest = series_by_name(&rest);
        let spans = series_by_name(&own).into_iter().map(|(name, mut series)| {
            // A few invocations say little about noise; the others of their callable say more.
            if let Some(rest) = rest.get(&name)
                && series.count < super::FEW
                && series.count < rest.count
            {
                series.spread = rest.spread.map(|spread| spread.shared(1.0));
            }
            let segments = runs.name(name).split('.').collect();
            (segments, (series, runs.on_device_clock(name)))
        });
        let spans = BTreeMap::from_iter(spans);
        callables.extend((!spans.is_empty()).then_some(Callable { hid, spans }));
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
