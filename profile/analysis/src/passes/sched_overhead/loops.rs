//! Part 5: what the schedulers did with their time.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use simpler_abi::Cycles;
use simpler_capture::swimlane::{Phase, PhaseKind, Producer, SchedulerStream};

use super::per;
use crate::model::schedule::{Schedule, total};
use crate::model::share::Share;
use crate::model::sort::ColdSort;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Schedulers {
    pub(crate) producer: Producer,
    /// Those that recorded a phase.
    pub(crate) threads: Vec<Thread>,
    /// Summed over the threads, the longest first. Shares are of all threads' time.
    pub(crate) phases: Vec<PhaseTotal>,
    /// Completions that the `complete` phases took in.
    pub(crate) fins: u64,
    pub(crate) dropped_phases: u64,
    pub(crate) fanout: Degrees,
    pub(crate) fanin: Degrees,
    /// Ready-queue pops that found a task; `None` if pops were not counted.
    pub(crate) pop_hit: Option<u64>,
    pub(crate) pop_miss: Option<u64>,
    /// The mean turn of the threads that schedule; `None` if turns were not counted.
    pub(crate) loop_ns: Option<f64>,
    /// The mean Tail OH, in such turns.
    pub(crate) tail_in_loops: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Thread {
    pub(crate) index: usize,
    /// Whether it only resolves dependencies.
    pub(crate) is_resolver: bool,
    pub(crate) loops: u64,
    pub(crate) tasks: u64,
    pub(crate) busy_ns: u64,
    /// From its first phase to its last.
    pub(crate) total_ns: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct PhaseTotal {
    pub(crate) kind: &'static str,
    /// How many were recorded. Gaps add to the time of `idle`, and not to its count.
    pub(crate) count: u64,
    pub(crate) time: Share,
}

/// The distinct edges on one side of the tasks that ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Degrees {
    pub(crate) edges: usize,
    pub(crate) max_degree: usize,
}

/// The count and the time of each kind of phase.
type Tally = IndexMap<PhaseKind, (u64, Cycles), FxBuildHasher>;

impl Schedulers {
    pub(super) fn new(schedule: &Schedule<'_>, mean_tail_ns: f64) -> Self {
        let (swimlane, graph) = (schedule.swimlane, schedule.graph);
        let streams = &swimlane.schedulers;
        let retired = retired(schedule);
        let (mut tally, mut threads) = (Tally::default(), Vec::new());
        for (index, stream) in streams.iter().enumerate() {
            let outer = outer_phases(stream);
            let (busy, whole) = add_up(&outer, &mut tally);
            let turns = stream.phases.iter().map(|phase| phase.loop_iter);
            threads.extend(turns.max().map(|loops| {
                Thread {
                    index,
                    is_resolver: is_resolver(&outer),
                    loops: loops.into(),
                    tasks: retired
                        .as_ref()
                        .map_or_else(|| fins(stream), |it| it[index]),
                    busy_ns: schedule.nanos(busy),
                    total_ns: schedule.nanos(whole),
                }
            }));
        }
        let scheduling = || threads.iter().filter(|thread| !thread.is_resolver);
        let time = scheduling().fold(0, |sum: u64, it| sum.saturating_add(it.total_ns));
        let loop_ns = per(time as f64, scheduling().map(|it| it.loops).sum());
        let metrics = || streams.iter().flat_map(|stream| &stream.metrics);
        let tasks = || schedule.tasks().map(|(node, _)| node);
        Self {
            producer: swimlane.producer,
            phases: phase_totals(schedule, &tally),
            fins: streams.iter().map(fins).sum(),
            dropped_phases: swimlane.lost.map_or(0, |lost| lost.scheduler_phases),
            fanout: Degrees::of(tasks().map(|node| graph.consumers(node).len())),
            fanin: Degrees::of(tasks().map(|node| graph.producers(node).len())),
            pop_hit: measured_sum(metrics().map(|it| it.pop_hit)),
            pop_miss: measured_sum(metrics().map(|it| it.pop_miss)),
            loop_ns,
            tail_in_loops: loop_ns.filter(|&ns| ns > 0.0).map(|ns| mean_tail_ns / ns),
            threads,
        }
    }
}

impl Degrees {
    fn of(degrees: impl Iterator<Item = usize>) -> Self {
        degrees.fold(Self::default(), |all, degree| Self {
            edges: all.edges + degree,
            max_degree: all.max_degree.max(degree),
        })
    }
}

/// A thread's phases in time order, less the markers and those that lie inside another.
fn outer_phases(stream: &SchedulerStream) -> Vec<&Phase> {
    use PhaseKind::*;
    let is_inner = |kind| {
        matches!(
            kind,
            DrainPrepare | DrainPublish | DummyTask | PredicatedSkip
        )
    };
    let mut phases = Vec::from_iter(stream.phases.iter().filter(|it| !is_inner(it.kind)));
    phases.sort_by_key(|phase| (phase.start, phase.kind == Resolve));
    let mut holder_end = Cycles(0);
    phases.retain(|phase| {
        if matches!(phase.kind, Complete | Dummy) {
            holder_end = phase.end;
        }
        phase.kind != Resolve || phase.end > holder_end
    });
    phases
}

/// Adds one thread's outer phases, and the gaps between them, and gives its busy and whole time.
fn add_up(outer: &[&Phase], tally: &mut Tally) -> (Cycles, Cycles) {
    let mut add = |kind, count, time| {
        let sums = tally.entry(kind).or_default();
        *sums = (sums.0 + count, total([sums.1, time]));
    };
    let first = outer.first().map_or(Cycles(0), |phase| phase.start);
    let (mut frontier, mut busy) = (first, 0);
    for phase in outer {
        // Should two overlap, the time is the earlier one's.
        let time = phase.end.since(phase.start.max(frontier));
        add(PhaseKind::Idle, 0, phase.start.since(frontier));
        add(phase.kind, 1, time);
        busy += if phase.kind == PhaseKind::Idle {
            0
        } else {
            time.0
        };
        frontier = frontier.max(phase.end);
    }
    (Cycles(busy), frontier.since(first))
}

fn phase_totals(schedule: &Schedule<'_>, tally: &Tally) -> Vec<PhaseTotal> {
    let whole_ns = schedule.nanos(total(tally.values().map(|&(_, time)| time)));
    let mut totals = Vec::from_iter(tally.iter().map(|(kind, &(count, time))| PhaseTotal {
        kind: kind.name(),
        count,
        time: Share::new(schedule.nanos(time), whole_ns),
    }));
    totals.cold_sort_by_key(|total| Reverse(total.time.ns));
    totals
}

fn is_resolver(outer: &[&Phase]) -> bool {
    use PhaseKind::*;
    let has = |kinds: &[PhaseKind]| outer.iter().any(|it| kinds.contains(&it.kind));
    has(&[Resolve, ResolveStandalone]) && !has(&[Complete, Dispatch])
}

fn fins(stream: &SchedulerStream) -> u64 {
    let completes = (stream.phases.iter()).filter(|it| it.kind == PhaseKind::Complete);
    completes.map(|it| u64::from(it.tasks_processed)).sum()
}

/// For each thread, the tasks whose last finish was on its cores, if the cores' threads are known.
fn retired(schedule: &Schedule<'_>) -> Option<Vec<u64>> {
    let swimlane = schedule.swimlane;
    swimlane.core_to_thread.iter().flatten().next()?;
    let thread_of = |node| {
        let rows = schedule.graph.rows(node).iter();
        let last = (rows.map(|&row| &swimlane.tasks[row])).max_by_key(|row| row.finish)?;
        *swimlane.core_to_thread.get(last.core.0 as usize)?
    };
    let mut counts = vec![0; swimlane.schedulers.len()];
    for thread in schedule.graph.nodes().filter_map(thread_of) {
        if let Some(count) = counts.get_mut(thread as usize) {
            *count += 1;
        }
    }
    Some(counts)
}

fn measured_sum(counts: impl Iterator<Item = Option<u32>>) -> Option<u64> {
    counts.flatten().map(u64::from).reduce(|a, b| a + b)
}
