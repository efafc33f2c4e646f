//! Which colour each kernel has, in every picture of a run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::Serialize;

use crate::model::sort::ColdSort;
use crate::model::task_graph::TaskGraph;
use crate::render::text::Printable;

/// The classes and variables of `tasks.css`. Further kernels share the last.
pub(crate) const COLOURS: [&str; 9] = [
    "kernel0", "kernel1", "kernel2", "kernel3", "kernel4", "kernel5", "kernel6", "kernel7", "other",
];
const OTHER: usize = COLOURS.len() - 1;

/// A run's kernels, by rising function id.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct Palette(Vec<Kernel>);

#[derive(Serialize)]
struct Kernel {
    #[serde(skip)]
    function: Option<u32>,
    name: String,
    #[serde(skip)]
    mark: &'static str,
    colour: &'static str,
}

impl Palette {
    /// The kernels with the most time, or else the most tasks, get colours of their own. They take
    /// them in the order of their ids, so that the chips and steps of a run agree.
    pub(crate) fn new(graph: TaskGraph<'_>) -> Self {
        let mut weights = BTreeMap::<Option<u32>, (u128, usize)>::new();
        for (index, row) in graph.profile().swimlane.tasks.iter().enumerate() {
            let (time, _) = weights.entry(graph.function_of_row(index)).or_default();
            *time += u128::from(row.end.since(row.start).0);
        }
        for task in graph.deps().tasks() {
            for function in task.kernels.into_iter().flatten() {
                weights.entry(Some(function)).or_default().1 += 1;
            }
        }
        let mut heaviest = Vec::from_iter(weights.keys().copied());
        heaviest.cold_sort_by_key(|function| Reverse(weights[function]));
        heaviest.truncate(OTHER);
        heaviest.cold_sort_by(Ord::cmp);
        let kernel = |function| Kernel {
            function,
            name: Printable(graph.function_name(function)).to_string(),
            mark: graph
                .profile()
                .grounds()
                .mark(&graph.function_name(function).to_string()),
            colour: COLOURS[heaviest.binary_search(&function).unwrap_or(OTHER)],
        };
        Self(weights.into_keys().map(kernel).collect())
    }

    /// The place of a function that a task of the run has.
    pub(crate) fn place(&self, function: Option<u32>) -> usize {
        self.0.partition_point(|it| it.function < function)
    }

    /// The function's place among [`COLOURS`].
    pub(crate) fn colour(&self, function: Option<u32>) -> usize {
        let own = self.0[self.place(function)].colour;
        COLOURS.iter().position(|&it| it == own).unwrap_or(OTHER)
    }

    /// A key to the colours.
    pub(crate) fn keys(&self) -> Markup {
        html! {
            @for kernel in self.0.iter().filter(|it| it.colour != COLOURS[OTHER]) {
                span { i class=(kernel.colour) {} (kernel.name) (kernel.mark) }
            }
            @if self.0.len() > OTHER { span { i.other {} "Other kernels" } }
        }
    }
}
