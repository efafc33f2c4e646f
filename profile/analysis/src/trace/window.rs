//! Cuts a trace by time.

use std::fmt::{self, Display};

use simpler_abi::Nanos;

use super::{Counter, Point, Trace};
use crate::Error;

/// The part of a trace to write. Times count from its first slice, as a viewer's ruler does.
///
/// A slice that reaches into the window is kept whole and at its own time, so that no duration is
/// falsified. An arrow is kept with both of its slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The default is the start.
    pub from: Option<Nanos>,
    /// The default is the end.
    pub to: Option<Nanos>,
}

impl Window {
    /// The indices of the intervals that reach into the window, which counts from their first.
    pub(crate) fn select(self, intervals: &[[Nanos; 2]]) -> Result<Vec<usize>, Error> {
        let all = 0..intervals.len();
        let Some((origin, [from, to])) = self.bounds(intervals) else {
            return Ok(all.collect());
        };
        let shows = |[start, end]: [Nanos; 2]| start < to && (from < end || from == start);
        let kept: Vec<_> = all.filter(|&index| shows(intervals[index])).collect();
        if kept.is_empty() {
            let end = intervals.iter().map(|[_, end]| end.0).max().unwrap_or(0);
            let length = Nanos(end.saturating_sub(origin.0));
            return Err(Error::EmptyWindow(exactly(length).to_string()));
        }
        Ok(kept)
    }

    /// The first start, and the window's ends on that clock; `None` if there is nothing to cut.
    fn bounds(self, intervals: &[[Nanos; 2]]) -> Option<(Nanos, [Nanos; 2])> {
        let origin = intervals.iter().map(|&[start, _]| start).min()?;
        let at = |offset: Nanos| Nanos(origin.0.saturating_add(offset.0));
        let ends = [
            self.from.map_or(origin, at),
            self.to.map_or(Nanos(u64::MAX), at),
        ];
        (self != Self::default()).then_some((origin, ends))
    }

    /// The indices of the slices to draw. Drops the arrows and the samples that are not to be.
    pub(super) fn cut<K>(self, trace: &mut Trace<K>) -> Result<Vec<usize>, Error> {
        let intervals: Vec<_> = trace.slices.iter().map(|it| [it.start, it.end]).collect();
        let kept = self.select(&intervals)?;
        let Some((_, [from, to])) = self.bounds(&intervals) else {
            return Ok(kept);
        };
        let shows = |point: Point| kept.binary_search(&point.slice.0).is_ok();
        trace.arrows.retain(|it| shows(it.from) && shows(it.to));
        for Counter { samples, .. } in &mut trace.counters {
            samples.truncate(samples.partition_point(|&(time, _)| time < to));
            if let Some(current) = samples.iter().rposition(|&(time, _)| time <= from) {
                samples[current].0 = from;
                samples.drain(..current);
            }
        }
        trace.counters.retain(|counter| !counter.samples.is_empty());
        Ok(kept)
    }
}

/// A time as `--from` and `--to` take it.
fn exactly(time: Nanos) -> impl Display {
    let (unit, digits) = match time.0 {
        0..1_000_000 => ("us", 3),
        1_000_000..1_000_000_000 => ("ms", 6),
        _ => ("s", 9),
    };
    let scale = 10u64.pow(digits as u32);
    fmt::from_fn(move |f| write!(f, "{}.{:0digits$}{unit}", time.0 / scale, time.0 % scale))
}
