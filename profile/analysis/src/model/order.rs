//! Sorts a graph so that producers come first, and finds a cycle where there is one.

/// A graph's nodes in dependency order.
#[derive(Debug)]
pub(crate) struct Order {
    /// Every node, after all of its producers but those that close a cycle.
    pub(crate) nodes: Vec<usize>,
    /// The nodes of one cycle. Each is a producer of the next, and the last of the first.
    pub(crate) cycle: Option<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Not,
    Begun,
    Done,
}

impl Order {
    /// Sorts the nodes below `count`, in linear time and without recursion.
    pub(crate) fn of<'a>(count: usize, producers: impl Fn(usize) -> &'a [usize]) -> Self {
        let mut nodes = Vec::with_capacity(count);
        let mut cycle = None;
        let mut visits = vec![Visit::Not; count];
        let mut path = Vec::new();
        for root in 0..count {
            if visits[root] == Visit::Not {
                path.push((root, producers(root).iter()));
            }
            while let Some((node, rest)) = path.last_mut() {
                visits[*node] = Visit::Begun;
                match rest.next().map(|&next| (next, visits[next])) {
                    Some((next, Visit::Not)) => path.push((next, producers(next).iter())),
                    Some((next, Visit::Begun)) if cycle.is_none() => {
                        let back = path.iter().rev().map(|step| step.0);
                        let others = back.take_while(|&node| node != next);
                        cycle = Some([next].into_iter().chain(others).collect());
                    }
                    Some(_) => {}
                    None => {
                        visits[*node] = Visit::Done;
                        nodes.push(*node);
                        path.pop();
                    }
                }
            }
        }
        Self { nodes, cycle }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(producers: &[&[usize]]) -> Order {
        Order::of(producers.len(), |node| producers[node])
    }

    #[test]
    fn producers_come_first() {
        let order = order(&[&[2, 3], &[], &[3], &[1]]);
        assert_eq!((order.nodes, order.cycle), (vec![1, 3, 2, 0], None));
    }

    #[test]
    fn a_cycle_has_only_the_nodes_that_are_on_it() {
        let found = order(&[&[1], &[3], &[1, 4], &[2], &[]]);
        assert_eq!((found.nodes.len(), found.cycle), (5, Some(vec![1, 2, 3])));
        assert_eq!(order(&[&[], &[0, 1]]).cycle, Some(vec![1]));
    }
}
