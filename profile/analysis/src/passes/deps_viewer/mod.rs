//! A run's task graph: its tasks, its edges with their reasons, and which of those are redundant.

mod reduce;
#[cfg(test)]
mod tests;

use serde::{Serialize, Serializer};
use simpler_abi::TaskId;
use simpler_capture::deps::{Access, EdgeSource, Reason};
use simpler_capture::{FilePath, Provenance};

use crate::TaskCounts;
use crate::model::task_graph::TaskGraph;
pub use reduce::EdgeMode;
pub(crate) use reduce::Selection;

/// A graph's figures, tasks and edges.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: FilePath,
    /// The file that was written.
    pub output: FilePath,
    /// What produced the graph.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The mode that was used, which is `Full` for a graph with a cycle.
    pub edge_mode: EdgeMode,
    /// How many nodes it has: tasks, dummies, joins and allocations.
    pub tasks: usize,
    /// The count that every other command gives.
    pub task_counts: TaskCounts,
    /// Joined pairs of tasks that the mode shows.
    pub unique_task_edges: usize,
    /// The file's rows for those pairs.
    pub annotated_edges: usize,
    /// The file's tensors.
    pub tensors: usize,
    /// Pairs that are redundant by the mode's rule; `None` for a graph with a cycle.
    pub redundant_edges: Option<usize>,
    /// Whether a swimlane was read.
    pub perf_sidecar: bool,
    /// Whether any kernel has a name.
    pub func_name_map: bool,
    /// What the user should be told.
    pub warnings: Vec<String>,
    cycle: Option<Vec<String>>,
    /// By rising id.
    pub nodes: Vec<Node>,
    /// Every joined pair, shown or not, by the ids of its producer and then its consumer.
    pub edges: Vec<Edge>,
}

/// A task, a dummy, a join or an allocation.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// Its id.
    #[serde(serialize_with = "as_decimal")]
    pub task_id: TaskId,
    #[serde(serialize_with = "as_name")]
    task: TaskId,
    /// How the listing spells it.
    pub(crate) label: String,
    /// `submit`, `dummy` or `alloc`.
    pub kind: &'static str,
    core_type: Option<&'static str>,
    kernel_ids: Option<[Option<u32>; 3]>,
    /// The names of its kernels.
    pub name: Option<String>,
    /// How many blocks run it.
    pub block_num: u32,
    /// The label that the orchestration gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_label: Option<String>,
    /// The `file:line` of its submit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Whether it is a dummy that nobody submitted, which stands for its producers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub join: bool,
    /// Whether it runs only if a predicate holds.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub predicated: bool,
    /// Its number in the profile's graph.
    #[serde(skip)]
    pub(crate) node: usize,
}

/// A task that waits for another.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Edge {
    /// The producer.
    #[serde(serialize_with = "as_decimal")]
    pub pred: TaskId,
    /// The consumer.
    #[serde(serialize_with = "as_decimal")]
    pub succ: TaskId,
    /// Whether a longer path implies it, by the mode's rule.
    pub redundant: bool,
    reasons: Reasons,
    /// The places of its ends among the report's nodes.
    #[serde(skip)]
    pub(crate) nodes: [usize; 2],
    /// Its number in the profile's graph.
    #[serde(skip)]
    pub(crate) link: usize,
}

/// Why one task waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EdgeReason {
    /// The orchestration asked for it.
    Explicit,
    /// The producer allocated a tensor that the consumer uses.
    Creator,
    /// The consumer reads what the producer wrote.
    ReadAfterWrite,
    /// The consumer's predicate does.
    Predicate,
    /// The consumer overwrites what the producer read.
    WriteAfterRead,
    /// The consumer overwrites what the producer wrote, without reading it.
    WriteAfterWrite,
}

impl EdgeReason {
    const ALL: [Self; 6] = [
        Self::Explicit,
        Self::Creator,
        Self::ReadAfterWrite,
        Self::Predicate,
        Self::WriteAfterRead,
        Self::WriteAfterWrite,
    ];

    /// The name that `deps.json` uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Explicit => "explicit",
            Self::Creator => "creator",
            Self::ReadAfterWrite => Reason::ReadAfterWrite.name(),
            Self::Predicate => Reason::Predicate.name(),
            Self::WriteAfterRead => Reason::WriteAfterRead.name(),
            Self::WriteAfterWrite => Reason::WriteAfterWrite.name(),
        }
    }
}

impl From<EdgeSource> for EdgeReason {
    fn from(source: EdgeSource) -> Self {
        match source {
            EdgeSource::Explicit => Self::Explicit,
            EdgeSource::Creator { .. } => Self::Creator,
            EdgeSource::TensorMap { reason, .. } => match reason {
                Reason::ReadAfterWrite => Self::ReadAfterWrite,
                Reason::Predicate => Self::Predicate,
                Reason::WriteAfterRead => Self::WriteAfterRead,
                Reason::WriteAfterWrite => Self::WriteAfterWrite,
            },
        }
    }
}

impl Serialize for EdgeReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A bit for each [`EdgeReason`].
#[derive(Clone, Copy, Debug)]
struct Reasons(u8);

impl Reasons {
    fn iter(self) -> impl Iterator<Item = EdgeReason> {
        (EdgeReason::ALL.into_iter()).filter(move |&it| self.0 >> it as u8 & 1 != 0)
    }
}

impl Serialize for Reasons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Edge {
    /// Why the consumer waits, each reason once.
    pub fn reasons(&self) -> impl Iterator<Item = EdgeReason> + use<> {
        self.reasons.iter()
    }
}

/// An id as `deps.json` spells it: a string, which no reader rounds.
fn as_decimal<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&task.to_bits())
}

fn as_name<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(task)
}

impl Report {
    pub(crate) fn new(selection: &Selection<'_>, output: FilePath, warnings: Vec<String>) -> Self {
        let graph = selection.graph;
        let profile = graph.profile();
        let nodes = nodes(graph);
        let edges = edges(selection, &nodes);
        let shown = || edges.iter().filter(|it| selection.mode.shows(it.redundant));
        let cycle = graph.cycle_nodes();
        let decimal = |node| graph.id(node).to_bits().to_string();
        let mut kernels = graph
            .deps()
            .tasks()
            .iter()
            .flat_map(|task| task.kernels)
            .flatten();
        Self {
            input: graph.path().into(),
            output,
            provenance: graph.deps().provenance.clone(),
            edge_mode: selection.mode,
            tasks: nodes.len(),
            task_counts: graph.task_counts(),
            unique_task_edges: shown().count(),
            annotated_edges: shown().map(|it| graph.sources(it.link).len()).sum(),
            tensors: graph.deps().buffers().len(),
            redundant_edges: (cycle.is_none())
                .then(|| edges.iter().filter(|it| it.redundant).count()),
            perf_sidecar: profile.has_swimlane(),
            func_name_map: kernels.any(|id| profile.names.functions.contains_key(&id)),
            warnings,
            cycle: cycle.map(|nodes| nodes.into_iter().map(decimal).collect()),
            nodes,
            edges,
        }
    }
}

/// The ends of edges, and the tasks that have kernels.
fn nodes(graph: TaskGraph<'_>) -> Vec<Node> {
    let mut has_edge = vec![false; graph.nodes().len()];
    for &(from, to) in graph.links() {
        has_edge[from] = true;
        has_edge[to] = true;
    }
    let mut nodes = graph.by_id();
    nodes.retain(|&it| has_edge[it] || graph.class(it).has_kernel() || !graph.rows(it).is_empty());
    nodes.into_iter().map(|it| Node::new(graph, it)).collect()
}

fn edges(selection: &Selection<'_>, nodes: &[Node]) -> Vec<Edge> {
    let graph = selection.graph;
    let mut places = vec![0; graph.nodes().len()];
    for (place, node) in nodes.iter().enumerate() {
        places[node.node] = place;
    }
    let bit = |source| 1 << EdgeReason::from(source) as u8;
    let edge = |(link, &(from, to)): (usize, &(usize, usize))| Edge {
        pred: graph.id(from),
        succ: graph.id(to),
        redundant: selection.redundant[link],
        reasons: Reasons(graph.sources(link).fold(0, |all, it| all | bit(it))),
        nodes: [places[from], places[to]],
        link,
    };
    let mut edges = Vec::from_iter(graph.links().iter().enumerate().map(edge));
    edges.sort_unstable_by_key(|edge| edge.nodes);
    edges
}

impl Node {
    fn new(graph: TaskGraph<'_>, node: usize) -> Self {
        let class = graph.class(node);
        let task = graph.listed(node);
        let text = |text| graph.deps().text(text).to_owned();
        Self {
            task_id: graph.id(node),
            task: graph.id(node),
            label: graph.peer_spelling(node).to_string(),
            kind: class.kind(),
            core_type: class.has_kernel().then(|| class.name()),
            kernel_ids: task.map(|task| task.kernels),
            name: graph.kernel_names(node),
            block_num: graph.blocks(node),
            task_label: task.and_then(|it| it.label).map(text),
            site: task.and_then(|it| it.site).map(text),
            join: graph.deps().is_join(graph.id(node)),
            predicated: (graph.args(node).iter()).any(|it| it.kind == Access::Predicate),
            node,
        }
    }
}
