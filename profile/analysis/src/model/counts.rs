//! The one count of a run's tasks.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::model::task_graph::{Class, TaskGraph};

/// What a run's graph is made of. `Display` gives `18 tasks (and 2 skipped, 4 dummies)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskCounts {
    /// Tasks that ran a kernel, however many blocks each had. With no swimlane, those that have one.
    pub tasks: usize,
    /// Those that have a kernel and did not run it, as their predicate was false or the run failed.
    pub skipped: usize,
    /// Those that were submitted without a kernel.
    pub dummies: usize,
    /// Calls that only allocate tensors.
    pub allocations: usize,
}

impl TaskGraph<'_> {
    pub(crate) fn task_counts(self) -> TaskCounts {
        *self.tables.counts.get_or_init(|| self.count_tasks())
    }

    fn count_tasks(self) -> TaskCounts {
        let is_timed = self.profile().has_swimlane();
        let mut counts = TaskCounts::default();
        for node in self.nodes() {
            match self.class(node) {
                _ if !self.rows(node).is_empty() => counts.tasks += 1,
                // Without a graph, nothing says what a task that ran no kernel was.
                _ if !self.has_edges_recorded() || self.deps().is_join(self.id(node)) => {}
                Class::Dummy => counts.dummies += 1,
                Class::Alloc => counts.allocations += 1,
                _ if is_timed => counts.skipped += 1,
                _ => counts.tasks += 1,
            }
        }
        counts
    }
}

/// A count and its noun, such as `1 task` or `2 tasks`.
pub fn counted(count: usize, noun: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{count} {noun}{}", if count == 1 { "" } else { "s" }))
}
