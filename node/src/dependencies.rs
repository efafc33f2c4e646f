//! Infers a run's edges from the bytes that its tasks touch: a read waits for the last writers of its
//! bytes, and a write for those and for the readers since.
//!
//! Each buffer is a binary tree of byte ranges, so a view is a few subtrees, however many tasks have
//! touched parts of it. Where many tasks would each wait for the same many, a join stands between
//! them. So a task costs time and edges in proportion to the tree's depth.

use std::collections::HashMap;
use std::mem::take;
use std::ops::Range;

use crate::args::{Access, Args};

/// What can be waited for. Tasks and joins are each numbered from 0 in their run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vertex {
    Task(usize),
    /// It ends when all that it waits for have, and has failed if one of those has.
    Join(usize),
}

/// One end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub(crate) vertex: Vertex,
    /// Whether data flows along it, and so failure too. Otherwise it only orders two uses.
    pub(crate) carries_data: bool,
}

/// What a new task waits for.
#[derive(Debug, Default)]
pub(crate) struct Dependencies {
    /// The run's next joins, each as what it waits for.
    pub(crate) joins: Vec<Vec<Vertex>>,
    pub(crate) edges: Vec<Edge>,
}

/// The history of a range of bytes.
#[derive(Debug, Default)]
struct Node {
    /// What stands for the last writers of its bytes, if any has been written.
    writers: Option<Vertex>,
    /// Whether `writers` must be worked out again from the halves.
    is_stale: bool,
    /// Those that have read all of its bytes since any was written.
    readers: Vec<Vertex>,
    halves: Option<Box<[Node; 2]>>,
}

/// Parts a range at a power of two, where views tend to begin.
fn halve(range: &Range<usize>) -> [Range<usize>; 2] {
    let middle = range.start + range.len().next_power_of_two() / 2;
    [range.start..middle, middle..range.end]
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

fn covers(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Node {
    fn written_by(writers: Option<Vertex>) -> Self {
        Self {
            writers,
            ..Self::default()
        }
    }

    fn split(&mut self) -> &mut [Node; 2] {
        let writers = self.writers;
        (self.halves).get_or_insert_with(|| Box::new([writers; 2].map(Self::written_by)))
    }

    /// Whether any of `bytes` has been written. The node stands for `range`.
    fn is_written(&self, range: Range<usize>, bytes: &Range<usize>) -> bool {
        match &self.halves {
            _ if !overlap(&range, bytes) => false,
            Some(halves) if !covers(bytes, &range) => (halves.iter().zip(halve(&range)))
                .any(|(half, range)| half.is_written(range, bytes)),
            _ => self.is_stale || self.writers.is_some(),
        }
    }
}

/// Adds one task to the trees.
struct Visit {
    task: Vertex,
    /// How many joins the run had before.
    earlier_joins: usize,
    found: Dependencies,
}

impl Visit {
    /// One vertex that stands for all of `vertices`.
    fn join(&mut self, mut vertices: Vec<Vertex>) -> Option<Vertex> {
        vertices.dedup();
        if vertices.len() < 2 {
            return vertices.pop();
        }
        self.found.joins.push(vertices);
        Some(Vertex::Join(
            self.earlier_joins + self.found.joins.len() - 1,
        ))
    }

    fn wait_for(&mut self, vertices: impl IntoIterator<Item = Vertex>, carries_data: bool) {
        let edge = |vertex| Edge {
            vertex,
            carries_data,
        };
        self.found.edges.extend(vertices.into_iter().map(edge));
    }

    fn writers(&mut self, node: &mut Node) -> Option<Vertex> {
        if take(&mut node.is_stale) {
            let halves = node.split().each_mut().map(|half| self.writers(half));
            node.writers = self.join(halves.into_iter().flatten().collect());
        }
        node.writers
    }

    fn read(&mut self, node: &mut Node, range: Range<usize>, bytes: &Range<usize>) {
        if covers(bytes, &range) {
            let writers = self.writers(node);
            self.wait_for(writers, true);
            node.readers.push(self.task);
        } else if overlap(&range, bytes) {
            for (half, range) in node.split().iter_mut().zip(halve(&range)) {
                self.read(half, range, bytes);
            }
        }
    }

    fn write(&mut self, node: &mut Node, range: Range<usize>, bytes: &Range<usize>, reads: bool) {
        if covers(bytes, &range) {
            let old = std::mem::replace(node, Node::written_by(Some(self.task)));
            self.supersede(old, reads);
        } else if overlap(&range, bytes) {
            let readers = self.join(take(&mut node.readers));
            for (half, range) in node.split().iter_mut().zip(halve(&range)) {
                half.readers.extend(readers);
                self.write(half, range, bytes, reads);
            }
            node.is_stale = true;
        }
    }

    /// Waits for all that have used the bytes of `node`.
    fn supersede(&mut self, node: Node, reads: bool) {
        self.wait_for(node.readers, false);
        match node.halves {
            Some(halves) => (*halves)
                .into_iter()
                .for_each(|it| self.supersede(it, reads)),
            None => self.wait_for(node.writers, reads),
        }
    }
}

/// What one run has touched.
#[derive(Debug, Default)]
pub(crate) struct Tracker {
    /// By buffer.
    trees: HashMap<u64, Node>,
    joins: usize,
    has_untracked: bool,
}

impl Tracker {
    /// Notes the arguments of `task`, of which none overlaps one that it writes.
    pub(crate) fn add<'a>(
        &mut self,
        task: usize,
        args: impl Iterator<Item = &'a Args>,
    ) -> Dependencies {
        let mut visit = Visit {
            task: Vertex::Task(task),
            earlier_joins: self.joins,
            found: Dependencies::default(),
        };
        for (tensor, access) in args.flat_map(Args::uses) {
            self.has_untracked |= access == Access::Untracked;
            if access == Access::Untracked || tensor.byte_len() == 0 {
                continue;
            }
            let region = tensor.region();
            let tree = self.trees.entry(region.buffer).or_default();
            match access.writes() {
                true => visit.write(tree, 0..region.buffer_len, &region.bytes, access.reads()),
                false => visit.read(tree, 0..region.buffer_len, &region.bytes),
            }
        }
        let mut found = visit.found;
        self.joins += found.joins.len();
        (found.edges).sort_unstable_by_key(|edge| (edge.vertex, !edge.carries_data));
        found.edges.dedup_by_key(|edge| edge.vertex);
        found
    }

    pub(crate) fn joins(&self) -> usize {
        self.joins
    }

    /// Whether this run may write anything that `args` reads.
    pub(crate) fn feeds(&self, args: &Args) -> bool {
        let read = args.uses().filter(|(_, access)| access.reads());
        read.map(|(tensor, _)| tensor.region()).any(|region| {
            let is_written = |tree: &Node| tree.is_written(0..region.buffer_len, &region.bytes);
            self.has_untracked || self.trees.get(&region.buffer).is_some_and(is_written)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use simpler_abi::DataType;

    use super::*;
    use crate::Tensor;

    #[test]
    fn edges_are_those_of_a_model_that_follows_each_byte() {
        let whole = Tensor::zeros(DataType::Uint8, &[24]).unwrap();
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut tracker = Tracker::default();
            let mut joins = Vec::new();
            let mut model = vec![(None, Vec::new()); 24];
            for task in 0..60 {
                let start = random.usize(..24);
                let bytes = start..random.usize(start..=24);
                let access = [Access::Input, Access::Output, Access::InOut][random.usize(..3)];
                let args = Args::new().with(&whole.rows(bytes.clone()).unwrap(), access);

                let is_written = model[bytes.clone()].iter().any(|it| it.0.is_some());
                assert!(bytes.is_empty() || tracker.feeds(&args) == (access.reads() && is_written));
                let mut expected = BTreeMap::<usize, bool>::new();
                for (writer, readers) in &mut model[bytes] {
                    if let Some(writer) = *writer {
                        *expected.entry(writer).or_default() |= access.reads();
                    }
                    if access.writes() {
                        (readers.drain(..)).for_each(|it| _ = expected.entry(it).or_default());
                        *writer = Some(task);
                    } else {
                        readers.push(task);
                    }
                }

                let mut found = tracker.add(task, [&args].into_iter());
                joins.append(&mut found.joins);
                let mut tasks = BTreeMap::<usize, bool>::new();
                while let Some(edge) = found.edges.pop() {
                    match edge.vertex {
                        Vertex::Task(task) => *tasks.entry(task).or_default() |= edge.carries_data,
                        Vertex::Join(join) => (found.edges)
                            .extend(joins[join].iter().map(|&vertex| Edge { vertex, ..edge })),
                    }
                }
                assert_eq!(tasks, expected);
            }
        }
    }

    /// The rows that the tasks of a step use, given its number and how many there are.
    type Pattern = fn(usize, usize) -> Vec<(Range<usize>, Access)>;

    /// The edges, joins, nodes and noted readers after `steps` steps on a tensor of as many rows.
    fn size_after(steps: usize, uses: Pattern) -> usize {
        fn size(node: &Node) -> usize {
            let halves = node.halves.iter().flat_map(|it| it.iter());
            1 + node.readers.len() + halves.map(size).sum::<usize>()
        }
        let whole = Tensor::zeros(DataType::Uint8, &[steps, 24]).unwrap();
        let mut tracker = Tracker::default();
        let mut total = 0;
        let all = (0..steps).flat_map(|step| uses(step, steps));
        for (task, (rows, access)) in all.enumerate() {
            let args = Args::new().with(&whole.rows(rows).unwrap(), access);
            let found = tracker.add(task, [&args].into_iter());
            total += found.edges.len() + found.joins.concat().len();
        }
        total + tracker.trees.values().map(size).sum::<usize>()
    }

    #[test]
    fn the_graph_grows_in_step_with_the_tasks() {
        use Access::{InOut, Input, Output};
        let patterns: [Pattern; 4] = [
            |step, _| vec![(step..step + 1, Output), (0..step + 1, Input)],
            |step, steps| vec![(step..steps, Input)],
            |step, steps| vec![(0..steps - step, InOut), (0..steps, Input)],
            |step, steps| match step < steps / 2 {
                true => vec![(0..steps, Input)],
                false => vec![(step..step + 1, Output)],
            },
        ];
        for (number, uses) in patterns.into_iter().enumerate() {
            let [small, large] = [200, 800].map(|steps| size_after(steps, uses));
            assert!(large < 5 * small, "pattern {number}: {small}, then {large}");
        }
    }
}
