//! Which nodes of an acyclic graph lead to which, in linear memory.
//!
//! Questions come in bulk. The longest paths from each end settle most of them at once. The rest
//! are swept forward, 128 starting nodes at a time, over only the nodes that those lead to and no
//! further than the last node that was asked about.

use crate::model::groups::Groups;

/// One bit for each starting node of a sweep.
type Starts = u128;

/// An index of the paths in an acyclic graph.
pub(crate) struct Reach<'a> {
    order: &'a [usize],
    positions: Vec<usize>,
    consumers: &'a Groups,
    forward: LongestPaths,
    backward: LongestPaths,
}

impl<'a> Reach<'a> {
    /// `order` must hold every node, each after its producers.
    pub(crate) fn new(order: &'a [usize], producers: &Groups, consumers: &'a Groups) -> Self {
        let mut positions = vec![0; order.len()];
        for (position, &node) in order.iter().enumerate() {
            positions[node] = position;
        }
        Self {
            order,
            positions,
            consumers,
            forward: LongestPaths::new(order.iter().copied(), producers),
            backward: LongestPaths::new(order.iter().rev().copied(), consumers),
        }
    }

    /// For each `(from, to)`, whether a path of two or more edges leads from one to the other.
    ///
    /// So an edge with a detour is implied by others, and a pair with neither is unordered.
    pub(crate) fn detours(&self, pairs: &[(usize, usize)]) -> Vec<bool> {
        let mut answers: Vec<_> = pairs
            .iter()
            .map(|&(from, to)| self.at_once(from, to))
            .collect();
        let mut open: Vec<_> = (0..pairs.len())
            .filter(|&it| answers[it].is_none())
            .collect();
        open.sort_unstable_by_key(|&it| self.positions[pairs[it].0]);
        let by_start: Vec<_> = open.chunk_by(|&a, &b| pairs[a].0 == pairs[b].0).collect();
        let mut sweep = Sweep::new(self.order.len());
        for batch in by_start.chunks(Starts::BITS as usize) {
            let starts = batch.iter().map(|same| pairs[same[0]].0);
            let ends = batch.iter().copied().flatten().map(|&it| pairs[it].1);
            sweep.run(self, starts, ends);
            for (bit, same) in batch.iter().enumerate() {
                for &it in *same {
                    answers[it] = Some(sweep.far[pairs[it].1] >> bit & 1 == 1);
                }
            }
        }
        answers.into_iter().map(|it| it == Some(true)).collect()
    }

    /// The answer for one pair, if it needs no sweep.
    fn at_once(&self, from: usize, to: usize) -> Option<bool> {
        if self.positions[from] >= self.positions[to] {
            return Some(false);
        }
        (self.forward.detour(from, to)).or_else(|| self.backward.detour(to, from))
    }
}

/// A forest in which each node hangs from the neighbour on its longest path from one end.
struct LongestPaths {
    depths: Vec<usize>,
    /// Each node's number in preorder: its descendants have the next `sizes[node] - 1`.
    numbers: Vec<usize>,
    sizes: Vec<usize>,
}

impl LongestPaths {
    fn new(order: impl DoubleEndedIterator<Item = usize> + Clone, before: &Groups) -> Self {
        let count = order.clone().count();
        let mut depths = vec![0; count];
        let mut parents = vec![None; count];
        for node in order.clone() {
            parents[node] = (before.get(node).iter().copied()).max_by_key(|&it| depths[it]);
            depths[node] = parents[node].map_or(0, |parent| depths[parent] + 1);
        }
        // The roots hang from one more node, whose index is `count`.
        let parent = |node: usize| parents[node].unwrap_or(count);
        let mut sizes = vec![1; count + 1];
        for node in order.clone().rev() {
            sizes[parent(node)] += sizes[node];
        }
        let mut numbers = vec![0; count];
        let mut next = vec![0; count + 1];
        for node in order {
            numbers[node] = next[parent(node)];
            next[parent(node)] += sizes[node];
            next[node] = numbers[node] + 1;
        }
        Self {
            depths,
            numbers,
            sizes,
        }
    }

    /// Whether there is a detour, if the forest shows it.
    fn detour(&self, from: usize, to: usize) -> Option<bool> {
        if self.depths[to] < self.depths[from] + 2 {
            return Some(false);
        }
        let below = self.numbers[from]..self.numbers[from] + self.sizes[from];
        below.contains(&self.numbers[to]).then_some(true)
    }
}

/// The marks of one sweep. They are kept for the next, which clears only those that were made.
struct Sweep {
    /// For each node, the starts that lead to it.
    near: Vec<Starts>,
    /// Those that do so by two or more edges.
    far: Vec<Starts>,
    /// For each node, its own bit if it is a start.
    own: Vec<Starts>,
    /// A bit for each position in the order that is still to be visited.
    pending: Vec<u64>,
    visited: Vec<usize>,
}

impl Sweep {
    fn new(count: usize) -> Self {
        Self {
            near: vec![0; count],
            far: vec![0; count],
            own: vec![0; count],
            pending: vec![0; count.div_ceil(64)],
            visited: Vec::new(),
        }
    }

    /// Fills `far` for `ends`. Each start must come before one of them.
    fn run(
        &mut self,
        reach: &Reach<'_>,
        starts: impl Iterator<Item = usize>,
        ends: impl Iterator<Item = usize>,
    ) {
        for node in self.visited.drain(..) {
            (self.near[node], self.far[node], self.own[node]) = (0, 0, 0);
        }
        let positions = &reach.positions;
        let depths = &reach.forward.depths;
        let mut first = usize::MAX;
        let mut last = 0;
        let mut deepest = 0;
        for end in ends {
            last = last.max(positions[end]);
            deepest = deepest.max(depths[end]);
        }
        for (bit, start) in starts.enumerate() {
            self.own[start] = 1 << bit;
            self.schedule(positions[start]);
            first = first.min(positions[start]);
        }
        for word in first / 64..=last / 64 {
            while self.pending[word] != 0 {
                let node = reach.order[64 * word + self.pending[word].trailing_zeros() as usize];
                self.pending[word] &= self.pending[word] - 1;
                self.visited.push(node);
                for &next in reach.consumers.get(node) {
                    if positions[next] <= last && depths[next] <= deepest {
                        self.far[next] |= self.near[node];
                        self.near[next] |= self.near[node] | self.own[node];
                        self.schedule(positions[next]);
                    }
                }
            }
        }
    }

    fn schedule(&mut self, position: usize) {
        self.pending[position / 64] |= 1 << (position % 64);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::model::order::Order;

    /// The edges of a seeded acyclic graph, whose numbering is not a dependency order.
    pub(crate) fn random_edges(seed: u64, count: usize) -> Vec<(usize, usize)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut nodes: Vec<_> = (0..count).collect();
        random.shuffle(&mut nodes);
        let span = random.usize(2..=count);
        let most = random.usize(2..6);
        let mut edges = Vec::new();
        for to in 1..count {
            for _ in 0..random.usize(..=most) {
                edges.push((nodes[random.usize(to.saturating_sub(span)..to)], nodes[to]));
            }
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    /// For each node, whether a path of `least` or more edges leads to it, by plain search.
    pub(crate) fn search(consumers: &Groups, count: usize, from: usize, least: usize) -> Vec<bool> {
        let mut open = vec![from];
        for _ in 0..least {
            open = Vec::from_iter(open.iter().flat_map(|&it| consumers.get(it)).copied());
        }
        let mut found = vec![false; count];
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut found[node], true) {
                open.extend(consumers.get(node));
            }
        }
        found
    }

    fn with_reach(count: usize, edges: &[(usize, usize)], check: impl FnOnce(&Reach<'_>)) {
        let producers = Groups::new(count, edges.iter().map(|&(from, to)| (to, from)).collect());
        let consumers = Groups::new(count, edges.to_vec());
        let order = Order::of(count, |node| producers.get(node));
        check(&Reach::new(&order.nodes, &producers, &consumers));
    }

    #[test]
    fn every_pair_agrees_with_a_plain_search() {
        for (seed, count) in (0..40).zip([2, 9, 30, 65, 12, 20, 40, 300].into_iter().cycle()) {
            with_reach(count, &random_edges(seed, count), |reach| {
                let pairs = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
                let expected = (0..count).flat_map(|from| search(reach.consumers, count, from, 2));
                let found = reach.detours(&Vec::from_iter(pairs));
                assert!(found.into_iter().eq(expected), "seed {seed}");
            });
        }
    }

    #[test]
    fn edges_that_span_a_whole_grid_need_no_sweep() {
        let (count, width) = (2002, 8);
        let inner = 1..count - 1;
        let sink = count - 1;
        let long = Vec::from_iter(inner.clone().flat_map(|node| [(0, node), (node, sink)]));
        let short = inner.flat_map(|node| [(node, node + width), (node, node + width + 1)]);
        let edges = Vec::from_iter(short.filter(|edge| edge.1 < sink).chain(long.clone()));
        with_reach(count, &edges, |reach| {
            assert!(
                long.iter()
                    .all(|&(from, to)| reach.at_once(from, to).is_some())
            );
        });
    }
}
