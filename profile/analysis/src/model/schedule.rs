//! When each task ran, and which producer it waited for last: what every analysis of time needs.

use simpler_abi::Cycles;
use simpler_capture::swimlane::{Swimlane, TaskRow};

use crate::model::order::Order;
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
pub(crate) struct Schedule<'a> {
    pub(crate) swimlane: &'a Swimlane,
    pub(crate) graph: &'a TaskGraph<'a>,
    /// The first kernel's start; 0 if none ran.
    pub(crate) first_start: Cycles,
    /// The last kernel's end.
    pub(crate) last_end: Cycles,
    pub(crate) order: Order,
    times: Vec<Option<Times>>,
    last_producers: Vec<Option<usize>>,
    /// Every row's index, by core and then by time.
    by_core: Vec<usize>,
}

impl<'a> Schedule<'a> {
    pub(crate) fn new(graph: &'a TaskGraph<'a>) -> Self {
        let swimlane = &graph.capture().swimlane;
        let rows = &swimlane.tasks;
        let times = graph.nodes().map(|node| {
            let own = graph.rows(node).iter();
            own.map(|&row| Times::of(&rows[row])).reduce(Times::join)
        });
        let mut by_core = Vec::from_iter(0..rows.len());
        by_core.sort_by_key(|&row| (rows[row].core, rows[row].start, rows[row].end));
        let mut schedule = Self {
            swimlane,
            graph,
            first_start: rows.iter().map(|row| row.start).min().unwrap_or(Cycles(0)),
            last_end: rows.iter().map(|row| row.end).max().unwrap_or(Cycles(0)),
            times: times.collect(),
            order: Order::of(graph.nodes().len(), |node| graph.producers(node)),
            last_producers: vec![None; graph.nodes().len()],
            by_core,
        };
        for &node in &schedule.order.nodes {
            let last = schedule.producers(node).max_by_key(|(_, times)| times.end);
            schedule.last_producers[node] = last.map(|(producer, _)| producer);
        }
        schedule
    }

    /// The node with its times, if it ran on a core.
    pub(crate) fn timed(&self, node: usize) -> Option<Timed> {
        Some((node, self.times[node]?))
    }

    /// Every task that ran on a core.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = Timed> {
        self.graph.nodes().filter_map(|node| self.timed(node))
    }

    /// The node if it ran, or else the last producer that it stands for.
    pub(crate) fn stand_in(&self, node: usize) -> Option<Timed> {
        self.timed(node).or_else(|| self.last_producer(node))
    }

    /// The tasks that a node waited for.
    pub(crate) fn producers(&self, node: usize) -> impl Iterator<Item = Timed> {
        let direct = self.graph.producers(node).iter();
        direct.filter_map(|&producer| self.stand_in(producer))
    }

    /// The one of them whose end made the node ready.
    pub(crate) fn last_producer(&self, node: usize) -> Option<Timed> {
        self.timed(self.last_producers[node]?)
    }

    /// For each core that ran anything, the indices of its rows in the order that they ran.
    pub(crate) fn cores(&self) -> impl Iterator<Item = &[usize]> {
        let rows = &self.swimlane.tasks;
        self.by_core.chunk_by(|&a, &b| rows[a].core == rows[b].core)
    }

    /// The kind of core that a row ran on, as an index.
    pub(crate) fn kind(&self, row: usize) -> usize {
        self.swimlane.core_kinds[self.swimlane.tasks[row].core.0 as usize] as usize
    }

    pub(crate) fn nanos(&self, duration: Cycles) -> u64 {
        duration.to_nanos(self.swimlane.clock_hz.get()).0
    }

    /// From the first kernel's start to the last one's end.
    pub(crate) fn makespan_ns(&self) -> u64 {
        self.nanos(self.last_end.since(self.first_start))
    }
}

/// The sum of some durations, which saturates.
pub(crate) fn total(durations: impl IntoIterator<Item = Cycles>) -> Cycles {
    let counts = durations.into_iter().map(|it| it.0);
    Cycles(counts.fold(0, u64::saturating_add))
}
