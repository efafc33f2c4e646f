//! The longest chain: the sequence of dependent tasks with the most compute.

use simpler_abi::Cycles;

use crate::model::schedule::{Schedule, Times, total};

/// How many ticks a task may seem to start before its producer ends, unless told otherwise.
pub const TOLERANCE: u64 = 2;

/// A sequence of tasks, each of which waits for the one before.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    /// From first to last. Tasks that ran no kernel are passed through, and not listed.
    pub(crate) nodes: Vec<usize>,
    /// The sum of their [compute](Schedule::compute).
    pub(crate) length: Cycles,
}

/// The longest chain that ends with one node.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChainEnd {
    pub(crate) length: Cycles,
    /// The direct producer through which it comes.
    pub(crate) via: Option<usize>,
    /// Its last task that ran a kernel.
    last: Option<usize>,
}

impl Times {
    /// Whether the stamps bear out an edge to `consumer`. Starts rise along such edges, so no walk
    /// along them can loop.
    pub(crate) fn precedes(self, consumer: Self, tolerance: Cycles) -> bool {
        self.end.since(consumer.start) <= tolerance && self.start < consumer.start
    }
}

impl Schedule<'_> {
    /// No scheduler can make the run shorter than this chain.
    pub(crate) fn longest_chain(self) -> Chain {
        self.longest_chain_within(Cycles(TOLERANCE))
    }

    pub(crate) fn longest_chain_within(self, tolerance: Cycles) -> Chain {
        let ends = self.chain_ends(tolerance, |node| self.graph.producers(node));
        let last = self.end_of_longest(&ends);
        let back = std::iter::successors(last, |&node| ends[node].via);
        let mut nodes = Vec::from_iter(back.filter(|&node| self.timed(node).is_some()));
        nodes.reverse();
        let length = last.map_or(Cycles(0), |node| ends[node].length);
        Chain { nodes, length }
    }

    pub(crate) fn end_of_longest(self, ends: &[ChainEnd]) -> Option<usize> {
        let nodes = self.tasks().map(|(node, _)| node);
        nodes.max_by_key(|&node| ends[node].length)
    }

    /// For each node, the longest chain that leads to it along the edges that `producers` gives.
    pub(crate) fn chain_ends<'p>(
        self,
        tolerance: Cycles,
        producers: impl Fn(usize) -> &'p [usize],
    ) -> Vec<ChainEnd> {
        let mut ends = vec![ChainEnd::default(); self.graph.nodes().len()];
        for &node in &self.graph.order().nodes {
            let own = self.timed(node).map(|(_, times)| times);
            let leads_here = |&producer: &usize| {
                let last = ends[producer].last.and_then(|last| self.timed(last));
                last.is_some_and(|(_, last)| own.is_none_or(|own| last.precedes(own, tolerance)))
            };
            let offered = producers(node).iter().copied().filter(leads_here);
            let via = offered.max_by_key(|&producer| ends[producer].length);
            let before = via.map(|producer| ends[producer]).unwrap_or_default();
            ends[node] = ChainEnd {
                length: total([before.length, self.compute(node)]),
                via,
                last: own.map(|_| node).or(before.last),
            };
        }
        ends
    }
}
