//! Which allocation an argument is of. The heap recycles addresses, so they alone do not say.
//!
//! Our files name every creator. Others name each once for a task, however many of its tensors the
//! task uses, and never in a manual scope; the rest is inferred, as far as it is certain.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use simpler_abi::TaskId;
use simpler_capture::deps::EdgeSource;

use super::Use;
use crate::model::task_graph::TaskGraph;

/// Outputs start at multiples of this from the start of their ring's heap.
const HEAP_ALIGNMENT: u64 = 1024;

enum Origin {
    /// The caller's memory.
    Outside,
    Creator(TaskId),
    /// One of `creators`, which are sorted, or else the caller's memory unless it is `in_heap`.
    /// The task is known to use other outputs of those that are `held`.
    Among {
        creators: Vec<TaskId>,
        held: Vec<TaskId>,
        in_heap: bool,
    },
    Unknown,
}

pub(crate) struct Origins {
    /// By the number of the use.
    origins: Vec<Origin>,
    may_recycle: bool,
}

/// For each ring, the addresses that are known to be in its heap.
type Heaps = BTreeMap<usize, Range<u64>>;

impl Origins {
    pub(super) fn new(graph: TaskGraph<'_>, uses: &[Use]) -> Self {
        let mut origins = Vec::with_capacity(uses.len());
        for task in uses.chunk_by(|a, b| a.node == b.node) {
            let rows = rows(graph, task[0].node);
            origins.extend(task.iter().map(|user| stated(graph, user, &rows)));
        }
        if !graph.deps().is_ours() {
            infer(uses, &mut origins);
        }
        Self {
            origins,
            may_recycle: may_recycle(graph),
        }
    }

    /// For two uses of one address, whether it held the same allocation, if that can be told.
    pub(crate) fn share_memory(&self, earlier: &Use, later: &Use) -> Option<bool> {
        use Origin::{Among, Creator, Outside};
        match (&self.origins[earlier.number], &self.origins[later.number]) {
            (Creator(a), Creator(b)) => Some(a == b),
            (Outside, _) | (_, Outside) => Some(true),
            _ if !self.may_recycle => Some(true),
            // What was allocated before the earlier task, and lives until the later one, is the same.
            (Among { creators, .. }, Creator(one)) => Some(creators.binary_search(one).is_ok()),
            (Creator(one), Among { creators, held, .. }) => match creators.binary_search(one) {
                Ok(_) => (creators.len() == 1 || held.contains(one)).then_some(true),
                Err(_) => Some(false),
            },
            (
                Among {
                    creators: before, ..
                },
                Among {
                    creators, in_heap, ..
                },
            ) => {
                match creators
                    .iter()
                    .filter(|it| before.binary_search(it).is_ok())
                    .count()
                {
                    shared if shared == creators.len() => Some(true),
                    0 if *in_heap => Some(false),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    pub(crate) fn creator(&self, user: &Use) -> Option<TaskId> {
        match self.origins[user.number] {
            Origin::Creator(creator) => Some(creator),
            _ => None,
        }
    }

    pub(crate) fn is_unknown(&self, user: &Use) -> bool {
        matches!(self.origins[user.number], Origin::Unknown)
    }
}

/// The edges into `node` from tasks that allocate, by rising producer.
fn rows(graph: TaskGraph<'_>, node: usize) -> Vec<(TaskId, EdgeSource)> {
    let mut rows = Vec::new();
    for &from in graph.producers(node) {
        let may_hide = !graph.deps().is_ours() && graph.allocates(from);
        let sources = graph.sources_between(from, node);
        let sources = sources.filter(|it| may_hide || matches!(it, EdgeSource::Creator { .. }));
        rows.extend(sources.map(|source| (graph.id(from), source)));
    }
    rows.sort_by_key(|row| row.0);
    rows
}

/// What the file says of one use.
fn stated(graph: TaskGraph<'_>, user: &Use, rows: &[(TaskId, EdgeSource)]) -> Origin {
    let own = graph.deps().args(user.entry)[user.place];
    let is_named = |source| matches!(source, EdgeSource::Creator { arg, .. } if arg == own.index);
    let named = rows.iter().find(|row| is_named(row.1)).map(|row| row.0);
    match named.unwrap_or(own.creator) {
        TaskId::NONE if graph.deps().is_ours() => Origin::Outside,
        TaskId::NONE if graph.deps().tasks()[user.entry].manual_scope => Origin::Unknown,
        TaskId::NONE => {
            // A creator's edge is left out if an earlier one came from the same task.
            let earlier = rows.iter().filter(|row| match row.1 {
                EdgeSource::Explicit => true,
                EdgeSource::Creator { arg, .. } | EdgeSource::TensorMap { arg, .. } => {
                    arg < own.index
                }
            });
            let mut creators = Vec::from_iter(earlier.map(|row| row.0));
            creators.dedup();
            let held = rows
                .iter()
                .filter(|row| matches!(row.1, EdgeSource::Creator { .. }));
            let held = held
                .filter(|_| creators.len() > 1)
                .map(|row| row.0)
                .collect();
            Origin::Among {
                creators,
                held,
                in_heap: false,
            }
        }
        creator => Origin::Creator(creator),
    }
}

/// Narrows each origin by where its buffer lies, and by what other uses of that address show.
fn infer(uses: &[Use], origins: &mut [Origin]) {
    let mut heaps = Heaps::new();
    for (user, origin) in uses.iter().zip(&*origins) {
        if let Origin::Creator(creator) = origin {
            let heap = heaps
                .entry(creator.ring())
                .or_insert(user.base..user.hull.end);
            *heap = heap.start.min(user.base)..heap.end.max(user.hull.end);
        }
    }
    let mut outside = FxHashSet::default();
    for (user, origin) in uses.iter().zip(&mut *origins) {
        let Origin::Among {
            creators, in_heap, ..
        } = origin
        else {
            continue;
        };
        let ring = heaps
            .iter()
            .find(|heap| heap.1.contains(&user.base))
            .map(|heap| *heap.0);
        let is_aligned = |heap: &Range<u64>| {
            heap.start
                .abs_diff(user.base)
                .is_multiple_of(HEAP_ALIGNMENT)
        };
        creators.retain(|it| ring.is_none_or(|ring| ring == it.ring()));
        creators.retain(|it| heaps.get(&it.ring()).is_none_or(is_aligned));
        *in_heap = ring.is_some();
        outside.extend(creators.is_empty().then_some(user.base));
    }
    for (user, origin) in uses.iter().zip(origins) {
        if !matches!(origin, Origin::Creator(_)) && outside.contains(&user.base) {
            *origin = Origin::Outside;
        }
    }
}

/// Whether any heap address may have held two allocations.
///
/// Ring 0 lasts the whole run. Ring 1 allocates nothing if its tasks do not, and their ids leave no
/// gap for an allocation that the file does not list. Below deeper tasks such gaps need not show.
fn may_recycle(graph: TaskGraph<'_>) -> bool {
    let inner = (graph.by_id().into_iter()).filter(|&node| graph.id(node).ring() != 0);
    (0..)
        .zip(inner)
        .any(|(local, node)| graph.id(node) != TaskId::new(1, local) || graph.allocates(node))
}
