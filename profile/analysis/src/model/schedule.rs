//! When each task ran, and which producer it waited for last: what every analysis of time needs.

use simpler_abi::{CoreKind, Cycles};
use simpler_capture::swimlane::{Swimlane, TaskRow};

use crate::model::compute;
use crate::model::task_graph::TaskGraph;

/// A task's stamps, over all its executions. The scheduler's are 0 if no row has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Times {
    /// The earliest.
    pub(crate) dispatch: Cycles,
    /// The earliest.
    pub(crate) start: Cycles,
    /// The latest.
    pub(crate) end: Cycles,
    /// The latest.
    pub(crate) finish: Cycles,
}

impl Times {
    fn of(row: &TaskRow) -> Self {
        Self {
            dispatch: row.dispatch,
            start: row.start,
            end: row.end,
            finish: row.finish,
        }
    }

    fn join(self, other: Self) -> Self {
        let stamped = [self.dispatch, other.dispatch].into_iter();
        Self {
            dispatch: stamped.filter(|it| it.0 != 0).min().unwrap_or(Cycles(0)),
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            finish: self.finish.max(other.finish),
        }
    }

    pub(crate) fn duration(self) -> Cycles {
        self.end.since(self.start)
    }
}

/// A node that ran on a core, and when.
pub(crate) type Timed = (usize, Times);

/// The times of a [`TaskGraph`]'s nodes.
///
/// A node that reached no core, such as a dummy or an allocation, has none. It stands for the
/// last of its own producers, so a chain goes on through it.
#[derive(Clone, Copy)]
pub(crate) struct Schedule<'a> {
    pub(crate) swimlane: &'a Swimlane,
    pub(crate) graph: TaskGraph<'a>,
    /// The first kernel's start; 0 if none ran.
    pub(crate) first_start: Cycles,
    /// The last kernel's end.
    pub(crate) last_end: Cycles,
    tables: &'a ScheduleTables,
}

/// What a [`Schedule`] is a view of. A profile builds it once.
#[derive(Debug)]
pub(super) struct ScheduleTables {
    first_start: Cycles,
    last_end: Cycles,
    times: Vec<Option<Times>>,
    compute: Vec<Cycles>,
    last_producers: Vec<Option<usize>>,
    /// Every row's index, by core and then by time.
    by_core: Vec<usize>,
}

impl ScheduleTables {
    pub(super) fn new(graph: TaskGraph<'_>) -> Self {
        let swimlane = &graph.profile().swimlane;
        let rows = &swimlane.tasks;
        let times = Vec::from_iter(graph.nodes().map(|node| {
            let own = graph.rows(node).iter();
            own.map(|&row| Times::of(&rows[row])).reduce(Times::join)
        }));
        let cores = core_counts(swimlane);
        let compute = times.iter().enumerate().map(|(node, times)| {
            times.map_or(Cycles(0), |it| {
                compute::of(graph, node, cores).min(it.duration())
            })
        });
        let mut last_producers = vec![None; times.len()];
        for &node in &graph.order().nodes {
            let stand_in = |&it: &usize| times[it].map(|_| it).or(last_producers[it]);
            let producers = graph.producers(node).iter().filter_map(stand_in);
            last_producers[node] = producers.max_by_key(|&it| times[it].map(|it| it.end));
        }
        let mut by_core = Vec::from_iter(0..rows.len());
        by_core.sort_by_key(|&row| (rows[row].core, rows[row].start, rows[row].end));
        Self {
            first_start: rows.iter().map(|row| row.start).min().unwrap_or(Cycles(0)),
            last_end: rows.iter().map(|row| row.end).max().unwrap_or(Cycles(0)),
            compute: compute.collect(),
            times,
            last_producers,
            by_core,
        }
    }

    pub(super) fn view<'a>(&'a self, graph: TaskGraph<'a>) -> Schedule<'a> {
        Schedule {
            swimlane: &graph.profile().swimlane,
            graph,
            first_start: self.first_start,
            last_end: self.last_end,
            tables: self,
        }
    }
}

/// How many cores of each kind the chip has.
pub(crate) fn core_counts(swimlane: &Swimlane) -> [u64; 2] {
    let kinds = &swimlane.core_kinds;
    CoreKind::ALL.map(|kind| kinds.iter().filter(|it| **it == kind).count() as u64)
}

impl<'a> Schedule<'a> {
    /// The least time in which the task's kernels could have run on this chip: its longest block,
    /// or more if its blocks must take turns. Unlike its duration, this leaves out their dispatch.
    pub(crate) fn compute(self, node: usize) -> Cycles {
        self.tables.compute[node]
    }

    /// A stamp as nanoseconds since the first kernel's start.
    pub(crate) fn instant(self, stamp: Cycles) -> u64 {
        self.nanos(stamp.since(self.first_start))
    }

    /// The node with its times, if it ran on a core.
    pub(crate) fn timed(self, node: usize) -> Option<Timed> {
        Some((node, self.tables.times[node]?))
    }

    /// Every task that ran on a core.
    pub(crate) fn tasks(self) -> impl Iterator<Item = Timed> {
        self.graph.nodes().filter_map(move |node| self.timed(node))
    }

    /// The node if it ran, or else the last producer that it stands for.
    pub(crate) fn stand_in(self, node: usize) -> Option<Timed> {
        self.timed(node).or_else(|| self.last_producer(node))
    }

    /// The tasks that a node waited for.
    pub(crate) fn producers(self, node: usize) -> impl Iterator<Item = Timed> {
        let direct = self.graph.producers(node).iter();
        direct.filter_map(move |&producer| self.stand_in(producer))
    }

    /// The one of them whose end made the node ready.
    pub(crate) fn last_producer(self, node: usize) -> Option<Timed> {
        self.timed(self.tables.last_producers[node]?)
    }

    /// For each core that ran anything, the indices of its rows in the order that they ran.
    pub(crate) fn cores(self) -> impl Iterator<Item = &'a [usize]> {
        let rows = &self.swimlane.tasks;
        self.tables
            .by_core
            .chunk_by(move |&a, &b| rows[a].core == rows[b].core)
    }

    /// The kind of core that a row ran on, as an index.
    pub(crate) fn kind(self, row: usize) -> usize {
        self.graph.kind_of_row(row) as usize
    }

    pub(crate) fn nanos(self, duration: Cycles) -> u64 {
        duration.to_nanos(self.swimlane.clock_hz.get()).0
    }

    /// From the first kernel's start to the last one's end.
    pub(crate) fn makespan_ns(self) -> u64 {
        self.nanos(self.last_end.since(self.first_start))
    }
}

/// The sum of some durations, which saturates.
pub(crate) fn total(durations: impl IntoIterator<Item = Cycles>) -> Cycles {
    let counts = durations.into_iter().map(|it| it.0);
    Cycles(counts.fold(0, u64::saturating_add))
}
