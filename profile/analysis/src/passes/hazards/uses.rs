//! The arguments through which tasks touch memory that exists already.

use std::collections::BTreeMap;
use std::ops::Range;

use simpler_capture::deps::{Access, ViewId};

use super::report::Doubt;
use crate::model::byte_runs::ByteRuns;
use crate::passes::deps_viewer::Graph;

/// One argument of one task.
pub(super) struct Use {
    /// Its own place among all the uses.
    pub(super) number: usize,
    pub(super) node: usize,
    /// The task's place in the file, which is the order of submission.
    pub(super) entry: usize,
    /// The argument's place in the task.
    pub(super) place: usize,
    pub(super) kind: Access,
    pub(super) view: ViewId,
    /// Its buffer's address.
    pub(super) base: u64,
    /// From its first byte to its last.
    pub(super) hull: Range<u64>,
    /// Why it may not do what it is taken to.
    pub(super) doubt: Option<Doubt>,
}

impl Use {
    pub(super) fn may_write(&self) -> bool {
        !self.kind.only_reads()
    }
}

/// By a task's entry and an argument's place: the task's node, and why the argument is in doubt.
pub(super) type Doubts = BTreeMap<(usize, usize), (usize, Doubt)>;

pub(super) struct Uses {
    /// In the order of submission.
    pub(super) all: Vec<Use>,
    /// The arguments whose addresses the file does not give.
    pub(super) unplaced: Doubts,
}

impl Uses {
    pub(super) fn new(graph: &Graph<'_>) -> Self {
        let (deps, mut all, mut unplaced) = (graph.deps, Vec::new(), Doubts::new());
        for (entry, task) in deps.tasks().iter().enumerate() {
            // A dummy touches nothing, but other writers list a replayed graph in the same way.
            let is_dummy = task.kernels == [None; 3];
            let Some(node) = graph
                .node(task.id)
                .filter(|_| !(is_dummy && deps.is_ours()))
            else {
                continue;
            };
            for (place, arg) in deps.args(entry).iter().enumerate() {
                let is_empty = arg.view.is_some_and(|it| deps.view(it).shape.contains(&0));
                if arg.kind == Access::Output || is_empty {
                    continue;
                }
                let placed = arg.view.and_then(|view| {
                    let base = graph.buffer(deps.view(view).tensor_id)?.1.addr.0;
                    Some((view, base, ByteRuns::hull(deps.view(view), base)?))
                });
                let Some((view, base, hull)) = placed else {
                    unplaced.insert((entry, place), (node, Doubt::UnknownBytes));
                    continue;
                };
                let doubt = (arg.kind == Access::NoDep).then_some(Doubt::NoDep);
                let doubt = is_dummy.then_some(Doubt::NoKernel).or(doubt);
                let (number, kind) = (all.len(), arg.kind);
                all.push(Use {
                    number,
                    node,
                    entry,
                    place,
                    kind,
                    view,
                    base,
                    hull,
                    doubt,
                });
            }
        }
        Self { all, unplaced }
    }
}
