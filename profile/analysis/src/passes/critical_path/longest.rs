//! The static path: the chain of dependencies with the most kernel time.

use simpler_abi::Cycles;

use super::Paths;
use crate::model::schedule::{Timed, total};

/// The longest chain that leads to a node, itself included.
#[derive(Clone, Copy, Default)]
struct Chain {
    length: Cycles,
    /// Its last task that ran: the node, unless that reached no core.
    last: Option<usize>,
    /// The one before the node.
    previous: Option<usize>,
}

impl Paths<'_> {
    /// From first to last.
    pub(super) fn longest_chain(self) -> Vec<Timed> {
        let schedule = self.schedule;
        let mut chains = vec![Chain::default(); schedule.graph.nodes().len()];
        for &node in &schedule.order.nodes {
            let own = schedule.timed(node).map(|(_, times)| times);
            let leads_here = |chain: &Chain| {
                let last = chain.last.and_then(|last| schedule.timed(last));
                last.is_some_and(|(_, last)| own.is_none_or(|own| self.precedes(last, own)))
            };
            let offered = schedule.graph.producers(node).iter().map(|&it| chains[it]);
            let best = offered.filter(leads_here).max_by_key(|chain| chain.length);
            let best = best.unwrap_or_default();
            chains[node] = own.map_or(best, |own| Chain {
                length: total([best.length, own.duration()]),
                last: Some(node),
                previous: best.last,
            });
        }
        let end = schedule
            .tasks()
            .max_by_key(|&(node, _)| chains[node].length);
        let before = |&(node, _): &Timed| schedule.timed(chains[node].previous?);
        let mut chain = Vec::from_iter(std::iter::successors(end, before));
        chain.reverse();
        chain
    }
}
