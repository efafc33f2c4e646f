//! When cores stood idle although a task was ready for them. A core that waits with nothing ready
//! is held up by the graph, which is no overhead.

use simpler_abi::{CoreKind, Cycles};
use simpler_artifacts::swimlane::Swimlane;

use crate::task_graph::TaskGraph;

/// The chip from one instant to the next change. Arrays are by core kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) since: Cycles,
    /// Cores with no kernel running.
    pub(crate) idle: [u64; 2],
    /// Tasks whose producers have ended, and that have not been dispatched.
    pub(crate) ready: [u64; 2],
    /// Whether any kernel runs on that kind.
    is_used: [bool; 2],
}

impl State {
    pub(crate) fn is_overhead(&self, kind: usize) -> bool {
        self.idle[kind] > 0 && self.ready[kind] > 0
    }

    /// Whether it is overhead on every kind that is used.
    pub(crate) fn is_all_overhead(&self) -> bool {
        (0..2).all(|kind| !self.is_used[kind] || self.is_overhead(kind))
    }

    /// Whether work is ready, and all of it has a core free.
    pub(crate) fn has_overhead(&self) -> bool {
        self.ready != [0; 2] && (0..2).all(|kind| self.ready[kind] == 0 || self.is_overhead(kind))
    }
}

/// Every change from the first kernel's start to the last one's end.
pub(crate) fn states(swimlane: &Swimlane, graph: &TaskGraph<'_>) -> Vec<State> {
    let Some(first) = swimlane.tasks.iter().map(|row| row.start).min() else {
        return Vec::new();
    };
    // When, the kind, and what that adds to its running kernels and its ready tasks.
    let mut changes: Vec<(Cycles, usize, [i8; 2])> = Vec::new();
    let (mut ends, mut is_used) = (vec![None; graph.nodes().len()], [false; 2]);
    for node in graph.nodes() {
        let rows = graph.rows(node).iter().map(|&row| &swimlane.tasks[row]);
        let ready = graph
            .producers(node)
            .iter()
            .filter_map(|&it| ends[it])
            .max();
        // A task that reaches no core passes its producers on.
        ends[node] = rows.clone().map(|row| row.end).max().or(ready);
        let (dispatch, mut kinds) = (rows.clone().map(|row| row.dispatch).min(), [false; 2]);
        for row in rows {
            let kind = swimlane.core_kinds[row.core.0 as usize] as usize;
            changes.extend([(row.start, kind, [1, 0]), (row.end, kind, [-1, 0])]);
            (kinds[kind], is_used[kind]) = (true, true);
        }
        if let Some((from, to)) = ready.zip(dispatch).filter(|(from, to)| from < to) {
            let kinds = (0..2).filter(|&kind| kinds[kind]);
            changes.extend(kinds.flat_map(|kind| [(from, kind, [0, 1]), (to, kind, [0, -1])]));
        }
    }
    changes.sort_unstable();
    let cores = CoreKind::ALL
        .map(|kind| swimlane.core_kinds.iter().filter(|it| **it == kind).count() as u64);
    let mut counts = [[0i64; 2]; 2];
    let instants = changes.chunk_by(|a, b| a.0 == b.0).map(|together| {
        for (_, kind, [running, ready]) in together {
            counts[*kind] = [
                counts[*kind][0] + i64::from(*running),
                counts[*kind][1] + i64::from(*ready),
            ];
        }
        let of = |kind: usize, what: usize| u64::try_from(counts[kind][what]).unwrap_or(0);
        State {
            since: together[0].0.max(first),
            idle: [0, 1].map(|kind| cores[kind].saturating_sub(of(kind, 0))),
            ready: [of(0, 1), of(1, 1)],
            is_used,
        }
    });
    instants.collect()
}
