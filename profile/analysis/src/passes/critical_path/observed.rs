//! The observed path: from the last task, back along whatever each task waited for last.

use std::cmp::Ordering;

use simpler_abi::Cycles;

use super::{Paths, Stall, Step};
use crate::model::schedule::Timed;

/// A task that another may have waited for.
#[derive(Clone, Copy)]
struct Blocker {
    task: Timed,
    /// When it let go: of its output, or of one core.
    until: Cycles,
    class: Stall,
}

impl Paths<'_> {
    /// From first to last. They tile the makespan.
    pub(super) fn observed_steps(self) -> Vec<Step> {
        let schedule = self.schedule;
        // Instants are rounded rather than lengths, so that the nanoseconds add up too.
        let mut frontier = 0;
        let forward = self.walk_back().into_iter().rev();
        let steps = forward.map(|((node, times), class)| {
            let start = schedule.instant(times.start).max(frontier);
            let covered = schedule.instant(times.end).saturating_sub(start);
            let waited = schedule.nanos(times.duration().since(schedule.compute(node)));
            let block_wait_ns = waited.min(covered);
            let compute_ns = covered - block_wait_ns;
            let stall_ns = start - frontier + block_wait_ns;
            frontier = start + covered;
            Step {
                task: self.task(node, times),
                compute_ns,
                stall_ns,
                block_wait_ns,
                class,
            }
        });
        steps.collect()
    }

    fn walk_back(self) -> Vec<(Timed, Stall)> {
        let schedule = self.schedule;
        let on_core = self.core_predecessors();
        let as_producer = |task: Timed| Blocker {
            task,
            until: task.1.end,
            class: Stall::DataWait,
        };
        let mut walk = Vec::new();
        let mut next = self.latest(schedule.tasks().map(as_producer));
        while let Some(Blocker { task, .. }) = next {
            let (node, times) = task;
            let producers = schedule.producers(node);
            let producers = producers.filter(|&(_, producer)| self.precedes(producer, times));
            let holder = on_core[node].and_then(|row| {
                let task = schedule.timed(schedule.graph.node_of_row(row))?;
                (task.1.start < times.start).then_some(Blocker {
                    task,
                    until: schedule.swimlane.tasks[row].end,
                    class: Stall::CoreWait,
                })
            });
            next = self.latest(producers.map(as_producer).chain(holder));
            walk.push((task, next.map_or(Stall::FrontGap, |it| it.class)));
        }
        walk
    }

    fn latest(self, blockers: impl Iterator<Item = Blocker>) -> Option<Blocker> {
        // Ties go by the ids' digits, so that the path is the one that the Python tool finds.
        let digits = |it: &Blocker| self.schedule.graph.id(it.task.0).to_bits().to_string();
        blockers.max_by(|a, b| match a.until.cmp(&b.until) {
            Ordering::Equal => (digits(a), a.class).cmp(&(digits(b), b.class)),
            order => order,
        })
    }

    /// For each node, the row of another task that last held a core on which it began.
    fn core_predecessors(self) -> Vec<Option<usize>> {
        let graph = self.schedule.graph;
        let rows = &self.schedule.swimlane.tasks;
        let mut found = vec![None; graph.nodes().len()];
        let ends_after =
            |row: usize, other: Option<usize>| other.is_none_or(|it| rows[row].end > rows[it].end);
        for core in self.schedule.cores() {
            let mut holder: Option<usize> = None;
            for &row in core {
                let node = graph.node_of_row(row);
                if let Some((held, (_, times))) = holder.zip(self.schedule.timed(node))
                    && rows[row].start == times.start
                    && graph.node_of_row(held) != node
                    && self.is_in_time(rows[held].end, times)
                    && ends_after(held, found[node])
                {
                    found[node] = Some(held);
                }
                if ends_after(row, holder) {
                    holder = Some(row);
                }
            }
        }
        found
    }
}
