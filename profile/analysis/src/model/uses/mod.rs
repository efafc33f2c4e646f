//! The arguments through which tasks touch memory that exists already.
//!
//! Other writers' graphs say less than ours about dummies and about who allocated a tensor. That is
//! evened out here, so that a pass need not know who wrote the file.

mod origins;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use simpler_capture::deps::{Access, ViewId};

use crate::model::byte_runs::ByteRuns;
use crate::model::task_graph::TaskGraph;
pub(crate) use origins::Origins;

/// Why an argument may not do what it is taken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    NoDep,
    NoKernel,
    UnknownBytes,
    UnknownCreator,
}

/// One argument of one task.
pub(crate) struct Use {
    /// Its index in [`Uses::all`].
    pub(crate) number: usize,
    pub(crate) node: usize,
    /// The task's place in the file, which is the order of submission.
    pub(crate) entry: usize,
    /// The argument's place in the task.
    pub(crate) place: usize,
    pub(crate) kind: Access,
    pub(crate) view: ViewId,
    /// Its buffer's address.
    pub(crate) base: u64,
    /// From its first byte to its last.
    pub(crate) hull: Range<u64>,
    pub(crate) doubt: Option<Doubt>,
}

impl Use {
    pub(crate) fn may_write(&self) -> bool {
        !self.kind.only_reads()
    }
}

/// By a task's entry and an argument's place: the task's node, and why the argument is in doubt.
pub(crate) type Doubts = BTreeMap<(usize, usize), (usize, Doubt)>;

pub(crate) struct Uses {
    /// In the order of submission.
    pub(crate) all: Vec<Use>,
    /// The arguments whose addresses the file does not give.
    pub(crate) unplaced: Doubts,
    pub(crate) origins: Origins,
}

impl Uses {
    pub(crate) fn new(graph: TaskGraph<'_>) -> Self {
        let deps = graph.deps();
        let mut all = Vec::new();
        let mut unplaced = Doubts::new();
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
                all.push(Use {
                    number: all.len(),
                    node,
                    entry,
                    place,
                    kind: arg.kind,
                    view,
                    base,
                    hull,
                    doubt,
                });
            }
        }
        Self {
            origins: Origins::new(graph, &all),
            all,
            unplaced,
        }
    }
}
