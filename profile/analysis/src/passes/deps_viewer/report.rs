//! What the command found, in the shape that `--json` prints.

use std::path::Path;

use serde::{Serialize, Serializer};
use simpler_abi::TaskId;
use simpler_capture::Provenance;

use super::EdgeMode;
use super::graph::Graph;
use super::reduce::Selection;

/// A graph's figures, tasks and edges.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: String,
    /// The file that was written.
    pub output: String,
    /// What produced the graph.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The mode that was used, which is `Full` for a graph with a cycle.
    pub edge_mode: EdgeMode,
    /// Tasks, allocations among them.
    pub tasks: usize,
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
    cycle: Option<Vec<Id>>,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
}

#[derive(Debug, Serialize)]
pub(super) struct Node {
    task_id: Id,
    pub(super) label: String,
    kind: &'static str,
    core_type: Option<&'static str>,
    kernel_ids: Option<[Option<u32>; 3]>,
    pub(super) name: Option<String>,
    block_num: u32,
}

#[derive(Debug, Serialize)]
pub(super) struct Edge {
    pred: Id,
    succ: Id,
    pub(super) redundant: bool,
    #[serde(skip)]
    pub(super) nodes: [usize; 2],
}

/// An id as `deps.json` spells it: a string, which no reader rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Id(pub(crate) TaskId);

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.to_bits())
    }
}

impl Report {
    pub(super) fn new(
        selection: &Selection<'_>,
        output: &Path,
        perf_sidecar: bool,
        warnings: Vec<String>,
    ) -> Self {
        let graph = selection.graph;
        let id = |&node: &usize| Id(graph.nodes[node].id);
        let edge = |(&(from, to), &redundant)| Edge {
            pred: id(&from),
            succ: id(&to),
            redundant,
            nodes: [from, to],
        };
        let cycle = graph.order.cycle.as_ref();
        let mut kernels = graph
            .deps
            .tasks()
            .iter()
            .flat_map(|task| task.kernels)
            .flatten();
        Self {
            input: graph.path.display().to_string(),
            output: output.display().to_string(),
            provenance: graph.deps.provenance.clone(),
            edge_mode: selection.mode,
            tasks: graph.nodes.len(),
            unique_task_edges: selection.shown().count(),
            annotated_edges: selection.shown().map(|it| graph.sources(it).len()).sum(),
            tensors: graph.deps.buffers().len(),
            redundant_edges: (cycle.is_none())
                .then(|| selection.redundant.iter().filter(|&&it| it).count()),
            perf_sidecar,
            func_name_map: kernels.any(|id| graph.names.functions.contains_key(&id)),
            warnings,
            cycle: cycle.map(|nodes| nodes.iter().map(id).collect()),
            nodes: graph.all().map(|node| Node::new(graph, node)).collect(),
            edges: graph
                .links
                .iter()
                .zip(&selection.redundant)
                .map(edge)
                .collect(),
        }
    }
}

impl Node {
    fn new(graph: &Graph<'_>, node: usize) -> Self {
        let class = graph.class(node);
        Self {
            task_id: Id(graph.nodes[node].id),
            label: graph.label(node).to_string(),
            kind: class.kind(),
            core_type: class.has_kernel().then(|| class.name()),
            kernel_ids: graph.task(node).map(|task| task.kernels),
            name: graph.kernel_names(node),
            block_num: graph.blocks(node),
        }
    }
}
