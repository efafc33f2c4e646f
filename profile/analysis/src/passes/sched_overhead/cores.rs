//! Parts 2 to 4: the time around each kernel, as its core saw it.

use serde::Serialize;
use simpler_abi::Cycles;

use crate::model::overhead::State;
use crate::model::schedule::{Schedule, total};
use crate::model::share::Share;

/// The gaps in which a core picked up a task that it had been given already.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Switches {
    pub(crate) aic: Option<KindSwitches>,
    pub(crate) aiv: Option<KindSwitches>,
    /// What they cost the window at least: the least that any core spent.
    pub(crate) lower_bound: Share,
    /// The sum of each kind's least.
    pub(crate) upper_bound: Share,
}

/// Those of the cores of one kind that ran anything.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct KindSwitches {
    pub(crate) cores: usize,
    pub(crate) count: usize,
    pub(crate) total_ns: u64,
    pub(crate) least_core_ns: u64,
    pub(crate) most_core_ns: u64,
    /// The part of the total in which a task was ready for this kind.
    pub(crate) while_ready: Share,
}

/// Durations, one for each execution that has the scheduler's stamps.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Distribution {
    pub(crate) count: usize,
    pub(crate) p10_ns: u64,
    pub(crate) p25_ns: u64,
    pub(crate) p50_ns: u64,
    pub(crate) p75_ns: u64,
    pub(crate) p90_ns: u64,
    pub(crate) p95_ns: u64,
    pub(crate) p99_ns: u64,
    pub(crate) max_ns: u64,
    pub(crate) mean_ns: f64,
    pub(crate) total_ns: u64,
}

impl Switches {
    pub(super) fn new(schedule: &Schedule<'_>, states: &[State]) -> Self {
        let [aic, aiv] = [0, 1].map(|kind| KindSwitches::new(schedule, states, kind));
        let least = || aic.iter().chain(&aiv).map(|it| it.least_core_ns);
        let share = |ns| Share::new(ns, schedule.makespan_ns());
        Self {
            aic,
            aiv,
            lower_bound: share(least().min().unwrap_or(0)),
            upper_bound: share(least().fold(0, u64::saturating_add)),
        }
    }
}

impl KindSwitches {
    fn new(schedule: &Schedule<'_>, states: &[State], kind: usize) -> Option<Self> {
        let rows = &schedule.swimlane.tasks;
        let (mut gaps, mut by_core) = (Vec::new(), Vec::new());
        for core in schedule.cores().filter(|it| schedule.kind(it[0]) == kind) {
            let earlier = gaps.len();
            for pair in core.windows(2) {
                let end = rows[pair[0]].end;
                let next = &rows[pair[1]];
                if (1..end.0).contains(&next.dispatch.0) && end < next.start {
                    gaps.push((end, next.start));
                }
            }
            by_core.push(total(gaps[earlier..].iter().map(|it| it.1.since(it.0))));
        }
        let ready_until = ready_until(states, kind);
        let ready = |&(from, to): &(_, _)| ready_until(to).since(ready_until(from));
        let total_ns = schedule.nanos(total(by_core.iter().copied()));
        Some(Self {
            cores: by_core.len(),
            count: gaps.len(),
            total_ns,
            least_core_ns: schedule.nanos(*by_core.iter().min()?),
            most_core_ns: schedule.nanos(*by_core.iter().max()?),
            while_ready: Share::new(schedule.nanos(total(gaps.iter().map(ready))), total_ns),
        })
    }
}

/// For the start or the end of any row, how long a task had been ready for this kind by then.
fn ready_until(states: &[State], kind: usize) -> impl Fn(Cycles) -> Cycles {
    let mut sums = Vec::with_capacity(states.len());
    sums.push(0);
    for (index, pair) in states.windows(2).enumerate() {
        let length = pair[1].since.since(pair[0].since).0;
        sums.push(sums[index] + if pair[0].ready[kind] == 0 { 0 } else { length });
    }
    move |stamp| Cycles(sums[states.partition_point(|state| state.since < stamp)])
}

/// The time before and after each kernel; `None` if no row has the scheduler's stamps.
pub(super) fn head_and_tail(schedule: &Schedule<'_>) -> Option<(Distribution, Distribution)> {
    let (mut heads, mut tails) = (Vec::new(), Vec::new());
    for core in schedule.cores() {
        let mut free = Cycles(0);
        for row in core.iter().map(|&row| &schedule.swimlane.tasks[row]) {
            if row.dispatch.0 != 0 {
                // Waiting behind the core's previous kernel is no overhead.
                heads.push(row.start.since(row.dispatch.max(free)));
                tails.push(row.finish.since(row.end));
            }
            free = row.end;
        }
    }
    Distribution::new(schedule, heads).zip(Distribution::new(schedule, tails))
}

impl Distribution {
    fn new(schedule: &Schedule<'_>, mut durations: Vec<Cycles>) -> Option<Self> {
        durations.sort_unstable();
        let count = durations.len();
        let max_ns = schedule.nanos(*durations.last()?);
        let percentile = |percent: usize| schedule.nanos(durations[count * percent / 100]);
        let total_ns = schedule.nanos(total(durations.iter().copied()));
        Some(Self {
            count,
            p10_ns: percentile(10),
            p25_ns: percentile(25),
            p50_ns: percentile(50),
            p75_ns: percentile(75),
            p90_ns: percentile(90),
            p95_ns: percentile(95),
            p99_ns: percentile(99),
            max_ns,
            mean_ns: total_ns as f64 / count as f64,
            total_ns,
        })
    }
}
