//! What is sure to come before what: tasks by the graph's edges, and the stretches of kernels that run
//! at once by their signals. Nothing here depends on which ran first.

use std::collections::{BTreeMap, HashMap};

use simpler_abi::TaskId;
use simpler_graph::FullGraph;

/// A task, a join, or a wait of the orchestration. Each comes after all that it waits for.
pub(super) type Node = u32;

/// The graph of a run.
#[derive(Debug, Default)]
pub(super) struct Order {
    /// What each node waits for, rising.
    producers: Vec<Box<[Node]>>,
    /// The node of each task, by ring and position.
    nodes: [Vec<Node>; FullGraph::JOIN_RING + 1],
    /// The orchestration's latest wait, which every later task follows.
    latest_wait: Option<Node>,
    /// The answers that have taken a search. Later searches end at them.
    answers: HashMap<(Node, Node), bool>,
    /// For each node, the latest search that has met it.
    met: Vec<u32>,
    searches: u32,
}

impl Order {
    pub(super) fn node(&self, task: TaskId) -> Option<Node> {
        let ring = self.nodes.get(task.ring())?;
        ring.get(task.local() as usize).copied()
    }

    /// Adds the next task of its ring.
    pub(super) fn add(&mut self, task: TaskId, producers: &[TaskId]) {
        let node = self.push(producers);
        self.nodes[task.ring()].push(node);
    }

    /// Puts all tasks that are yet to be added after `tasks`.
    pub(super) fn wait_for(&mut self, tasks: &[TaskId]) {
        if !tasks.is_empty() {
            self.latest_wait = Some(self.push(tasks));
        }
    }

    fn push(&mut self, producers: &[TaskId]) -> Node {
        let nodes = producers.iter().filter_map(|&it| self.node(it));
        let mut nodes = Vec::from_iter(nodes.chain(self.latest_wait));
        nodes.sort_unstable();
        nodes.dedup();
        self.producers.push(nodes.into());
        self.met.push(0);
        self.producers.len() as Node - 1
    }

    /// Whether `later` starts only once `earlier` has finished.
    pub(super) fn precedes(&mut self, earlier: Node, later: Node) -> bool {
        if earlier >= later {
            return false;
        } else if (self.producers[later as usize].binary_search(&earlier)).is_ok() {
            return true;
        }
        let answer = self.search(earlier, later);
        self.answers.insert((earlier, later), answer);
        answer
    }

    fn search(&mut self, earlier: Node, later: Node) -> bool {
        self.searches += 1;
        let mut stack = vec![later];
        while let Some(node) = stack.pop() {
            match self.answers.get(&(earlier, node)) {
                Some(true) => return true,
                Some(false) => continue,
                None => {}
            }
            let producers = &self.producers[node as usize];
            let Err(first) = producers.binary_search(&earlier) else {
                return true;
            };
            // The one nearest to `earlier` is looked at next.
            for &producer in producers[first..].iter().rev() {
                let met = std::mem::replace(&mut self.met[producer as usize], self.searches);
                stack.extend((met != self.searches).then_some(producer));
            }
        }
        false
    }
}

/// For each call of a kernel that has signalled, how many of its epochs lie in the past. Each signal
/// that a call gives ends one.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock(BTreeMap<u32, u32>);

impl Clock {
    pub(super) fn get(&self, call: u32) -> u32 {
        self.0.get(&call).copied().unwrap_or(0)
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    pub(super) fn reach(&mut self, call: u32, epochs: u32) {
        let known = self.0.entry(call).or_default();
        *known = epochs.max(*known);
    }

    pub(super) fn join(&mut self, other: &Self) {
        (other.0.iter()).for_each(|(&call, &epochs)| self.reach(call, epochs));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_transitive_closure() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50 {
            let mut order = Order::default();
            let mut ancestors: Vec<u64> = Vec::new();
            let mut awaited = 0;
            for local in 0..60 {
                let count = random.usize(..3).min(local as usize);
                let picked = Vec::from_iter((0..count).map(|_| random.u32(..local)));
                let closure = |all, &it: &u32| all | ancestors[it as usize] | 1 << it;
                let all = picked.iter().fold(awaited, closure);
                let picked = Vec::from_iter(picked.iter().map(|&it| TaskId::new(1, it)));
                if random.u8(..20) == 0 {
                    order.wait_for(&picked);
                    awaited = all;
                }
                order.add(TaskId::new(1, local), &picked);
                ancestors.push(all);
            }
            for _ in 0..2000 {
                let pair = [random.u32(..60), random.u32(..60)];
                let [earlier, later] = pair.map(|it| order.node(TaskId::new(1, it)).unwrap());
                let expected = ancestors[pair[1] as usize] >> pair[0] & 1 == 1;
                assert_eq!(order.precedes(earlier, later), expected);
            }
        }
    }
}
