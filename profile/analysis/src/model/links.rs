//! What `deps.json` says about the graph's nodes: arguments, buffers and the reasons for edges.

use rustc_hash::FxHashMap;
use simpler_capture::deps::{Access, Arg, Buffer, EdgeSource};

use crate::model::task_graph::TaskGraph;

/// Built on first use, since only the analyses of the graph itself need it.
#[derive(Debug)]
pub(super) struct LinkTables {
    /// Producer and consumer, sorted. Unlike the graph's lists, it keeps an edge from a task to itself.
    links: Vec<(usize, usize)>,
    /// The indices of the file's edges by link; where each link's begin, and where the last's end.
    edges: Vec<u32>,
    starts: Vec<u32>,
    /// For each `tensor_id`, its place in the file and its buffer.
    buffers: FxHashMap<u64, (usize, Buffer)>,
}

impl LinkTables {
    fn new(graph: TaskGraph<'_>) -> Self {
        let deps = graph.deps();
        let mut ends = Vec::with_capacity(deps.edges().len());
        ends.extend(
            (deps.edges().iter().zip(0u32..)).filter_map(|(edge, index)| {
                Some((
                    [graph.node(edge.pred)? as u32, graph.node(edge.succ)? as u32],
                    index,
                ))
            }),
        );
        ends.sort_unstable();
        let by_link = || ends.chunk_by(|a, b| a.0 == b.0);
        let links = Vec::from_iter(by_link().map(|same| same[0].0.map(|it| it as usize).into()));
        let mut starts = Vec::with_capacity(links.len() + 1);
        starts.push(0);
        by_link().for_each(|same| starts.push(starts[starts.len() - 1] + same.len() as u32));
        // Collected where `ends` lies, so that the two are never held at once.
        let mut edges = Vec::from_iter(ends.into_iter().map(|(_, edge)| edge));
        edges.shrink_to_fit();
        let buffers = deps.buffers().enumerate();
        Self {
            edges,
            starts,
            links,
            buffers: (buffers.map(|(place, (id, buffer))| (id, (place, *buffer)))).collect(),
        }
    }
}

impl<'a> TaskGraph<'a> {
    fn link_tables(self) -> &'a LinkTables {
        self.tables.links.get_or_init(|| LinkTables::new(self))
    }

    /// Each pair of producer and consumer once, sorted.
    pub(crate) fn links(self) -> &'a [(usize, usize)] {
        &self.link_tables().links
    }

    /// Why a link's consumer waits for its producer.
    pub(crate) fn sources(self, link: usize) -> impl ExactSizeIterator<Item = EdgeSource> + 'a {
        let LinkTables { edges, starts, .. } = self.link_tables();
        let own = edges[starts[link] as usize..starts[link + 1] as usize].iter();
        own.map(move |&edge| self.deps().edges()[edge as usize].source)
    }

    /// The same for two nodes, which need not be joined.
    pub(crate) fn sources_between(
        self,
        from: usize,
        to: usize,
    ) -> impl Iterator<Item = EdgeSource> + 'a {
        let link = self.links().binary_search(&(from, to));
        link.into_iter().flat_map(move |link| self.sources(link))
    }

    /// A tensor's place among the file's tensors, and its buffer.
    pub(crate) fn buffer(self, tensor_id: u64) -> Option<(usize, &'a Buffer)> {
        let (place, buffer) = self.link_tables().buffers.get(&tensor_id)?;
        Some((*place, buffer))
    }

    pub(crate) fn args(self, node: usize) -> &'a [Arg] {
        self.entry(node)
            .map_or(&[], |entry| self.deps().args(entry))
    }

    /// The place among [`args`](Self::args) of the argument with this index.
    pub(crate) fn arg_place(self, node: usize, index: u32) -> Option<usize> {
        self.args(node).iter().position(|arg| arg.index == index)
    }

    pub(crate) fn arg_kind(self, node: usize, index: u32) -> Option<Access> {
        Some(self.args(node)[self.arg_place(node, index)?].kind)
    }

    /// Whether the node is an allocation, or has fresh outputs.
    pub(crate) fn allocates(self, node: usize) -> bool {
        self.entry(node).is_none() || self.args(node).iter().any(|it| it.kind == Access::Output)
    }
}
