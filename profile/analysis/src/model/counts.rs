//! The one count of a run's tasks.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::model::task_graph::{Class, TaskGraph};
use crate::render::text::counted;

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

impl Display for TaskCounts {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", counted(self.tasks, "task"))?;
        let others = [
            (self.skipped, "skipped", "skipped"),
            (self.dummies, "dummy", "dummies"),
            (self.allocations, "allocation", "allocations"),
        ];
        let others = others.into_iter().filter(|it| it.0 != 0);
        let others = others
            .map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }));
        match Vec::from_iter(others).join(", ").as_str() {
            "" => Ok(()),
            others => write!(f, " (and {others})"),
        }
    }
}
