//! The graph as a fragment of a page. The browser lays it out, as only it can measure the labels.

use std::fmt::{self, Display, Formatter};
use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::Drawing;
use super::graph::{Graph, halves};
use super::labels::Route;
use super::reduce::Selection;
use crate::render::page::{self, Assets};
use crate::render::text::Printable;

/// What a page that holds a [`View`] must include.
pub(crate) const ASSETS: Assets = Assets {
    style: include_str!("view.css"),
    scripts: &[
        include_str!("model.js"),
        include_str!("layout.js"),
        include_str!("scene.js"),
        include_str!("paint.js"),
        include_str!("panel.js"),
        include_str!("view.js"),
    ],
};

/// A canvas with its controls and data. A page may hold several.
pub(crate) struct View<'a>(pub(crate) &'a Selection<'a>, pub(crate) Drawing<'a>);

impl Display for View<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(selection, drawing) = *self;
        if selection.graph.nodes.is_empty() {
            return writeln!(f, "<p>The graph has no tasks.</p>");
        }
        let (controls, data) = (include_str!("view.html"), Data::new(selection, drawing));
        writeln!(
            f,
            "<section class='graph'>{controls}{}</section>",
            page::embed(&data)
        )
    }
}

/// What `model.js` reads. It is in columns, and what repeats is stored once, to keep the page small.
#[derive(Default, Serialize)]
struct Data<'a> {
    direction: &'a str,
    tensor_info: bool,
    /// Whether to show, at first, the edges that are needed and those that are redundant.
    shows: [bool; 2],
    // By node.
    ring: Vec<u32>,
    local: Vec<u32>,
    depth: Vec<usize>,
    kind: Vec<usize>,
    /// For each argument in turn: its place in `forms`, its tensor plus 1, and its place in `offsets`.
    args: Vec<Vec<usize>>,
    fanout: Vec<usize>,
    // By link, and so by producer.
    /// The consumer's node less the producer's.
    step: Vec<i128>,
    reason: Vec<usize>,
    // What the columns refer to.
    kinds: Distinct<Kind>,
    forms: Distinct<[String; 3]>,
    offsets: Distinct<String>,
    reasons: Distinct<Reason>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Kind {
    class: &'static str,
    title: String,
    marks: &'static str,
    kernels: [Option<u32>; 3],
    blocks: u32,
    manual: bool,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Reason {
    redundant: bool,
    routes: Vec<Route>,
}

impl<'a> Data<'a> {
    fn new(selection: &Selection<'_>, drawing: Drawing<'a>) -> Self {
        let graph = selection.graph;
        let mut data = Self {
            direction: drawing.direction,
            tensor_info: drawing.tensor_info,
            shows: [false, true].map(|is_redundant| selection.mode.shows(is_redundant)),
            depth: depths(graph),
            ..Self::default()
        };
        graph.all().for_each(|node| data.push_node(graph, node));
        for (link, &(from, to)) in graph.links.iter().enumerate() {
            let (redundant, routes) = (selection.redundant[link], graph.routes(link).collect());
            data.step.push(to as i128 - from as i128);
            data.reason
                .push(data.reasons.place(Reason { redundant, routes }));
        }
        data
    }

    fn push_node(&mut self, graph: &Graph<'_>, node: usize) {
        let ((ring, local), task) = (halves(graph.nodes[node].id), graph.task(node));
        self.ring.push(ring);
        self.local.push(local);
        self.fanout.push(graph.consumers.get(node).len());
        self.kind.push(self.kinds.place(Kind {
            class: graph.class(node).name(),
            title: Printable(graph.title(node)).to_string(),
            marks: graph.marks(node),
            kernels: task.map_or([None; 3], |it| it.kernels),
            blocks: graph.blocks(node),
            manual: task.is_some_and(|it| it.manual_scope),
        }));
        let args = (0..graph.args(node).len()).flat_map(|place| {
            let arg = graph.arg_label(node, place);
            [
                self.forms.place([arg.role, arg.form, arg.storage]),
                arg.tensor.map_or(0, |tensor| tensor + 1),
                self.offsets.place(arg.offset.to_string()),
            ]
        });
        self.args.push(args.collect());
    }
}

/// The longest path to each node. An edge that closes a cycle does not count.
fn depths(graph: &Graph<'_>) -> Vec<usize> {
    let mut next = vec![0; graph.nodes.len()];
    for &node in &graph.order.nodes {
        next[node] = 1 + graph
            .producers
            .get(node)
            .iter()
            .map(|&it| next[it])
            .max()
            .unwrap_or(0);
    }
    next.into_iter().map(|next| next - 1).collect()
}

/// A list in which no value is twice.
struct Distinct<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Eq + Hash> Distinct<T> {
    fn place(&mut self, value: T) -> usize {
        self.0.insert_full(value).0
    }
}

impl<T: Serialize> Serialize for Distinct<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}
