//! Which edges are redundant, and which a mode shows.

use serde::Serialize;
use simpler_capture::deps::{Access, EdgeSource, Reason, ViewId};

use crate::model::byte_runs::ByteRuns;
use crate::model::reach::Reach;
use crate::model::task_graph::TaskGraph;

/// Which edges to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EdgeMode {
    /// All of them.
    #[default]
    Full,
    /// All but those that a longer path implies. A creator's edges stay: they keep its tensors alive.
    Reduced,
    /// Those that `Reduced` leaves out.
    Omitted,
    /// As `Reduced`, but an implied creator edge goes too if the tensor's data flows through the task.
    ReducedDataflow,
    /// Those that `ReducedDataflow` leaves out.
    OmittedDataflow,
}

impl EdgeMode {
    /// Every mode, under the name that the command line and file names use.
    pub const NAMED: [(&str, Self); 5] = [
        ("full", Self::Full),
        ("reduced", Self::Reduced),
        ("omitted", Self::Omitted),
        ("reduced_dataflow", Self::ReducedDataflow),
        ("omitted_dataflow", Self::OmittedDataflow),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub(crate) fn shows(self, is_redundant: bool) -> bool {
        match self {
            Self::Full => true,
            Self::Reduced | Self::ReducedDataflow => !is_redundant,
            Self::Omitted | Self::OmittedDataflow => is_redundant,
        }
    }

    fn follows_data(self) -> bool {
        matches!(self, Self::ReducedDataflow | Self::OmittedDataflow)
    }
}

/// A graph with a verdict on each link.
pub(crate) struct Selection<'a> {
    pub(crate) graph: TaskGraph<'a>,
    pub(crate) mode: EdgeMode,
    pub(crate) redundant: Vec<bool>,
}

impl<'a> Selection<'a> {
    /// A graph with a cycle has no one reduction, so it is shown in full whatever the mode.
    pub(crate) fn new(graph: TaskGraph<'a>, mode: EdgeMode) -> Self {
        let (mode, redundant) = match graph.cycle_nodes() {
            Some(_) => (EdgeMode::Full, vec![false; graph.links().len()]),
            None => (mode, redundant(graph, mode)),
        };
        Self {
            graph,
            mode,
            redundant,
        }
    }
}

fn redundant(graph: TaskGraph<'_>, mode: EdgeMode) -> Vec<bool> {
    let (producers, consumers) = graph.adjacency();
    let reach = Reach::new(&graph.order().nodes, producers, consumers);
    let mut redundant = reach.detours(graph.links());
    for (link, &(creator, task)) in graph.links().iter().enumerate() {
        let may_go = |source| match source {
            EdgeSource::Creator { arg, consumer } => {
                mode.follows_data() && Lifetime::flows_through(graph, creator, task, arg, consumer)
            }
            _ => true,
        };
        redundant[link] = redundant[link] && graph.sources(link).all(may_go);
    }
    redundant
}

/// One buffer that one task created.
struct Lifetime<'a> {
    graph: TaskGraph<'a>,
    creator: usize,
    address: u64,
}

impl<'a> Lifetime<'a> {
    /// Whether `task` updates `view` in place, and each byte both comes from an earlier user of the
    /// buffer and goes on to a later update. Those two then keep the buffer alive around the task.
    fn flows_through(
        graph: TaskGraph<'a>,
        creator: usize,
        task: usize,
        arg: u32,
        view: ViewId,
    ) -> bool {
        let buffer = graph.buffer(graph.deps().view(view).tensor_id);
        let is_update = graph.arg_kind(task, arg) == Some(Access::InOut);
        let Some((_, buffer)) = buffer.filter(|_| is_update) else {
            return false;
        };
        let address = buffer.addr.0;
        let life = Self {
            graph,
            creator,
            address,
        };
        life.bytes(view).is_some_and(|bytes| {
            life.received(task, arg).covers(&bytes) && life.passed_on(task).covers(&bytes)
        })
    }

    /// The bytes that reach an argument of `task` from earlier writers of the buffer.
    fn received(&self, task: usize, arg: u32) -> ByteRuns {
        let mut found = Vec::new();
        for &earlier in self.graph.producers(task) {
            for (_, flow) in self.flows(earlier, task).filter(|it| it.0 == arg) {
                found.extend(self.writes(earlier).map(|(_, held)| flow.shared(&held)));
            }
        }
        ByteRuns::union(found.into_iter())
    }

    /// The bytes that go from `task` to later updates of the buffer.
    fn passed_on(&self, task: usize) -> ByteRuns {
        let mut found = Vec::new();
        for &later in self.graph.consumers(task) {
            for (arg, flow) in self.flows(task, later) {
                let held = self.writes(later).filter(|it| it.0 == arg);
                found.extend(held.map(|(_, held)| flow.shared(&held)));
            }
        }
        ByteRuns::union(found.into_iter())
    }

    /// The bytes that `from` wrote and `to` updates, by argument of `to`.
    fn flows(&self, from: usize, to: usize) -> impl Iterator<Item = (u32, ByteRuns)> {
        self.graph
            .sources_between(from, to)
            .filter_map(move |source| match source {
                EdgeSource::TensorMap {
                    reason: Reason::ReadAfterWrite,
                    arg,
                    consumer,
                    producer,
                    ..
                } if self.graph.arg_kind(to, arg) == Some(Access::InOut) => {
                    Some((arg, self.bytes(consumer)?.shared(&self.bytes(producer)?)))
                }
                _ => None,
            })
    }

    /// The bytes that `task` writes and holds the creator for, by argument.
    fn writes(&self, task: usize) -> impl Iterator<Item = (u32, ByteRuns)> {
        self.graph
            .sources_between(self.creator, task)
            .filter_map(move |source| {
                let EdgeSource::Creator { arg, consumer } = source else {
                    return None;
                };
                match self.graph.arg_kind(task, arg)? {
                    Access::InOut | Access::OutputExisting => Some((arg, self.bytes(consumer)?)),
                    _ => None,
                }
            })
    }

    /// The bytes of a view, if they are known and in this buffer.
    fn bytes(&self, view: ViewId) -> Option<ByteRuns> {
        let view = self.graph.deps().view(view);
        let (_, buffer) = self.graph.buffer(view.tensor_id)?;
        (buffer.addr.0 == self.address).then(|| ByteRuns::of(view, buffer))?
    }
}
