//! What reusing memory costs: the edges that carry no data, where they lengthen the longest chain.

use std::collections::BTreeMap;

use serde::Serialize;
use simpler_abi::Cycles;
use simpler_capture::deps::{Deps, Edge, EdgeSource, Reason};

use crate::model::chain::TOLERANCE;
use crate::model::groups::Groups;
use crate::model::schedule::{Schedule, total};

/// The share of the run below which the cost is not worth a line.
const NOTICEABLE: f64 = 0.02;

/// The cost, and the argument that causes most of it. `Display` gives the evidence.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Reuse {
    /// The longest chain's compute, with those edges and without.
    pub(crate) chain_ns: u64,
    pub(crate) data_chain_ns: u64,
    /// `write_after_read` or `write_after_write`.
    pub(crate) reason: &'static str,
    /// The kernel that waits, its argument, and that one's view the first time.
    pub(crate) kernel: String,
    pub(crate) arg: u32,
    pub(crate) view: String,
    /// The kernel that it waits for, and how often it does on the chain.
    pub(crate) earlier_kernel: String,
    pub(crate) waits: usize,
    #[serde(rename = "try")]
    pub(crate) advice: String,
}

/// The edges of one kind between two kernels.
struct Waits<'a> {
    time: Cycles,
    count: usize,
    first: &'a Edge,
}

fn reason_without_data(edge: &Edge) -> Option<(Reason, u32)> {
    match edge.source {
        EdgeSource::TensorMap { reason, arg, .. } if !reason.carries_data() => Some((reason, arg)),
        _ => None,
    }
}

impl Reuse {
    /// `None` unless the cost is noticeable.
    pub(crate) fn find(schedule: Schedule<'_>) -> Option<Self> {
        let graph = schedule.graph;
        let deps = graph.profile().deps.as_ref()?;
        deps.edges().iter().find_map(reason_without_data)?;
        let link = |edge: &Edge| graph.node(edge.succ).zip(graph.node(edge.pred));
        let with_data = (deps.edges().iter()).filter(|edge| reason_without_data(edge).is_none());
        let sources = Groups::of(graph.nodes().len(), with_data.filter_map(link));

        let all = schedule.chain_ends(Cycles(TOLERANCE), |node| graph.producers(node));
        let end = schedule.end_of_longest(&all)?;
        let data = schedule.chain_ends(Cycles(TOLERANCE), |node| sources.get(node));
        let chain_ns = schedule.nanos(all[end].length);
        let data_chain_ns = schedule.nanos(data.iter().map(|it| it.length).max()?);
        if chain_ns.saturating_sub(data_chain_ns) as f64
            <= NOTICEABLE * schedule.makespan_ns() as f64
        {
            return None;
        }

        let mut is_on_chain = vec![false; all.len()];
        std::iter::successors(Some(end), |&node| all[node].via)
            .for_each(|node| is_on_chain[node] = true);
        let mut groups = BTreeMap::<_, Waits<'_>>::new();
        for edge in deps.edges() {
            if let Some(((reason, arg), (later, before))) =
                reason_without_data(edge).zip(link(edge))
                && is_on_chain[later]
                && all[later].via == Some(before)
                && sources.get(later).binary_search(&before).is_err()
            {
                let earlier = schedule.stand_in(before).map_or(before, |it| it.0);
                let key = (graph.function(later), arg, graph.function(earlier), reason);
                let waits = groups.entry(key).or_insert(Waits {
                    time: Cycles(0),
                    count: 0,
                    first: edge,
                });
                waits.time = total([waits.time, schedule.compute(earlier)]);
                waits.count += 1;
            }
        }
        let ((kernel, arg, earlier_kernel, reason), waits) =
            groups.into_iter().max_by_key(|(_, waits)| waits.time)?;

        Some(Self {
            chain_ns,
            data_chain_ns,
            reason: reason.name(),
            view: view(deps, waits.first)?,
            earlier_kernel: graph.function_name(earlier_kernel).to_string(),
            waits: waits.count,
            advice: String::new(),
            kernel: graph.function_name(kernel).to_string(),
            arg,
        })
    }
}

/// The consumer's view, with its tensor named as `deps-viewer` does.
fn view(deps: &Deps, edge: &Edge) -> Option<String> {
    let EdgeSource::TensorMap { consumer, .. } = edge.source else {
        return None;
    };
    let view = deps.view(consumer);
    let tensor = deps.buffers().position(|(id, _)| id == view.tensor_id)?;
    Some(format!(
        "{:?} at element {} of T{tensor}",
        view.shape, view.start_offset
    ))
}
