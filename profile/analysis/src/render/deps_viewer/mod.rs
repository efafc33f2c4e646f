//! The task graph as a listing, as DOT and as a page, and the command's summary.

mod dot;
mod listing;

use std::fmt::{self, Display, Formatter};

use maud::html;

use crate::passes::deps_viewer::{EdgeMode, Report, Selection};
use crate::render::graph_view::{self, GraphView};
use crate::render::page::{self, Assets};
use crate::render::tasks::{self, Tasks};
use crate::render::text::{Printable, counted};
pub(crate) use dot::Dot;
pub(crate) use listing::Listing;

const ASSETS: Assets = Assets {
    style: "",
    scripts: &[include_str!("page.js")],
};

/// How a graph is drawn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Drawing<'a> {
    /// The Graphviz layout that DOT asks for. The page is always in layers, like `dot`.
    pub engine: &'a str,
    /// Which way edges run: `LR`, `TB`, `RL` or `BT`.
    pub direction: &'a str,
    /// Whether tasks list their arguments, with each edge drawn to the one that caused it.
    pub tensor_info: bool,
}

impl Default for Drawing<'_> {
    fn default() -> Self {
        Self {
            engine: "dot",
            direction: "LR",
            tensor_info: false,
        }
    }
}

pub(crate) fn page(selection: &Selection<'_>, report: &Report, drawing: Drawing<'_>) -> String {
    const TITLE: &str = "Task graph";
    let tasks = Tasks::new(selection.graph, Some(&selection.redundant), |_| true);
    let view = GraphView {
        tasks: &tasks,
        mode: selection.mode,
        direction: drawing.direction,
        shows_arguments: drawing.tensor_info,
        is_near: false,
        has_panel: true,
    };
    let body = html! {
        (page::heading(TITLE, &report.input, &report.provenance))
        (page::warnings(&report.warnings))
        main.whole { (view) }
        (tasks.embed())
    };
    page::document(TITLE, &[tasks::ASSETS, graph_view::ASSETS, ASSETS], &body)
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.edge_mode != EdgeMode::Full {
            let count = self.redundant_edges.unwrap_or(0);
            writeln!(
                f,
                "Redundant: {count} of {}",
                counted(self.edges.len(), "edge")
            )?;
            for edge in self.edges.iter().filter(|edge| edge.redundant) {
                let [from, to] = edge.nodes.map(|node| &self.nodes[node].label);
                writeln!(f, "  - {from} -> {to}")?;
            }
        }
        writeln!(
            f,
            "Wrote {}: {}, {}, {}, {}",
            Printable(self.output.display()),
            self.task_counts,
            counted(self.unique_task_edges, "unique edge"),
            counted(self.annotated_edges, "annotated edge"),
            counted(self.tensors, "tensor")
        )
    }
}
