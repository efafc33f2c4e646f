//! `deps.json`: a run's tasks, the tensors they touch and the edges between them.
//!
//! Rows are small `Copy` values in flat tables. Arguments and edges refer to a tensor view by a
//! [`ViewId`] and to labels by a [`TextId`]. Equal shapes and equal texts are stored once.

mod read;
mod rows;
#[cfg(test)]
mod tests;
mod views;
mod window;
mod write;

use std::num::NonZeroU32;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use simpler_abi::{RINGS, TaskId};

use crate::Provenance;

pub use simpler_abi::Access;
use views::Views;
pub use views::{Buffer, View, ViewId};

/// The version of the layout. A file that states none has this one.
const SCHEMA_VERSION: u64 = 1;

/// The ring in the ids of joins: dummies that nobody submitted, each of which stands for its producers.
pub const JOIN_RING: usize = RINGS;

/// A task graph. Allocations are not listed as tasks: they appear only as the `pred` of an edge.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deps {
    /// What produced it.
    pub provenance: Provenance,
    /// Submits that never reached the host; `None` if the file's writer did not count them.
    pub lost_records: Option<u64>,
    tasks: Vec<Task>,
    /// Where each task's arguments end in `args`.
    arg_ends: Vec<usize>,
    args: Vec<Arg>,
    edges: Vec<Edge>,
    views: Views,
    texts: IndexSet<Box<str>, FxBuildHasher>,
}

/// Names a label or a site within one [`Deps`]. Equal texts have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextId(NonZeroU32);

/// A submitted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// Its id.
    pub id: TaskId,
    /// Whether it was submitted in a scope that infers no dependencies.
    pub manual_scope: bool,
    /// Whether its consumers may be staged before it ends.
    pub early_dispatch: bool,
    /// The function ids for the AIC, the first AIV and the second AIV. With none, it is a dummy.
    pub kernels: [Option<u32>; 3],
    /// How many blocks run it; above 1 it is SPMD.
    pub block_num: u32,
    /// What the user calls it.
    pub label: Option<TextId>,
    /// The `file:line` of its submit.
    pub site: Option<TextId>,
    /// Whether no block starts until all have their cores. Older files and other writers do not say.
    pub sync_start: bool,
}

impl Task {
    /// An unlabelled task of one block, in a scope that infers dependencies.
    pub const fn new(id: TaskId, kernels: [Option<u32>; 3]) -> Self {
        Self {
            id,
            manual_scope: false,
            early_dispatch: false,
            kernels,
            block_num: 1,
            label: None,
            site: None,
            sync_start: false,
        }
    }
}

/// A tensor argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arg {
    /// Its position among the task's arguments.
    pub index: u32,
    /// How the task uses it.
    pub kind: Access,
    /// What it touches; `None` for an [`Access::Output`].
    pub view: Option<ViewId>,
    /// The task that allocated it. This is stated only where no edge says so, as in a manual scope,
    /// and is otherwise `TaskId::NONE`.
    pub creator: TaskId,
    /// What the user calls the tensor at this use.
    pub label: Option<TextId>,
}

impl Arg {
    /// An unlabelled argument whose creator, if it has one, an edge names.
    pub const fn new(index: u32, kind: Access, view: Option<ViewId>) -> Self {
        Self {
            index,
            kind,
            view,
            creator: TaskId::NONE,
            label: None,
        }
    }
}

/// One reason why `succ` waits for `pred`. A pair may have several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The producer.
    pub pred: TaskId,
    /// The consumer.
    pub succ: TaskId,
    /// The reason.
    pub source: EdgeSource,
}

/// Where an edge came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeSource {
    /// The orchestration asked for it.
    Explicit,
    /// The producer allocated a tensor that the consumer uses.
    Creator {
        /// The consumer's argument.
        arg: u32,
        /// What the consumer touches.
        consumer: ViewId,
    },
    /// The two use the same bytes, and at least one of them writes.
    TensorMap {
        /// Which of them writes.
        reason: Reason,
        /// The consumer's argument.
        arg: u32,
        /// What the consumer touches.
        consumer: ViewId,
        /// What the producer used. Only its shape, offset and strides reach the file.
        producer: ViewId,
        /// Whether the consumer's view contains all of the producer's.
        covered: bool,
    },
}

/// Why two uses of the same bytes are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The consumer reads what the producer wrote.
    #[default]
    ReadAfterWrite,
    /// Its predicate does.
    Predicate,
    /// It overwrites what the producer read.
    WriteAfterRead,
    /// It overwrites what the producer wrote, without reading it.
    WriteAfterWrite,
}

impl Reason {
    /// The name that files use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ReadAfterWrite => "read_after_write",
            Self::Predicate => "predicate",
            Self::WriteAfterRead => "write_after_read",
            Self::WriteAfterWrite => "write_after_write",
        }
    }

    /// Whether the consumer needs the producer's data, and not only its memory.
    pub const fn carries_data(self) -> bool {
        matches!(self, Self::ReadAfterWrite | Self::Predicate)
    }
}

impl Deps {
    /// An empty graph, with no records lost.
    pub fn new(provenance: Provenance) -> Self {
        Self {
            provenance,
            lost_records: Some(0),
            ..Self::default()
        }
    }

    /// Lists a buffer under `tensors` unless it is there already, and returns its `tensor_id`.
    /// It keeps its label only if it is given the same one each time.
    pub fn add_buffer(&mut self, buffer: Buffer) -> u64 {
        let tensor_id = buffer.tensor_id();
        self.views.add_buffer(tensor_id, buffer);
        tensor_id
    }

    /// Stores a view. One id serves any number of arguments and edges.
    ///
    /// # Panics
    /// If the shape or the strides are longer than [`MAX_RANK`](simpler_abi::MAX_RANK).
    pub fn add_view(&mut self, view: View<'_>) -> ViewId {
        self.views.add(view)
    }

    /// Stores a label or a site, unless it is there already.
    pub fn add_text(&mut self, text: &str) -> TextId {
        let index = self.texts.get_index_of(text);
        let index = index.unwrap_or_else(|| self.texts.insert_full(text.into()).0);
        let id = u32::try_from(index + 1).ok().and_then(NonZeroU32::new);
        TextId(id.expect("fewer than 2^32 texts fit in memory"))
    }

    /// The text that this graph gave `id` to. It is the user's, and may hold any character.
    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id.0.get() as usize - 1]
    }

    /// Appends a task and its tensor arguments.
    pub fn push_task(&mut self, task: Task, args: impl IntoIterator<Item = Arg>) {
        self.tasks.push(task);
        self.args.extend(args);
        self.arg_ends.push(self.args.len());
    }

    /// Appends an edge.
    pub fn push_edge(&mut self, edge: Edge) {
        self.edges.push(edge);
    }

    /// Whether we wrote it: only we count lost records. If so, it names the creator of every tensor
    /// that has one, and a task without kernels is a dummy.
    pub fn is_ours(&self) -> bool {
        self.lost_records.is_some()
    }

    /// Whether a task is one of its [joins](JOIN_RING). Other writers' graphs have none.
    pub fn is_join(&self, task: TaskId) -> bool {
        self.is_ours() && task.ring() == JOIN_RING
    }

    /// How many of its tasks the orchestration submitted.
    pub fn submitted(&self) -> usize {
        self.tasks.iter().filter(|it| !self.is_join(it.id)).count()
    }

    /// The tasks and joins, in submission order.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The arguments of the task at `index` in [`tasks`](Self::tasks).
    pub fn args(&self, index: usize) -> &[Arg] {
        &self.args[self.arg_range(index)]
    }

    /// The edges, in the order they were found.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// Each buffer once, with its `tensor_id`, in order of first use.
    pub fn buffers(&self) -> impl ExactSizeIterator<Item = (u64, &Buffer)> {
        self.views.buffers()
    }

    /// The view that this graph gave `id` to.
    pub fn view(&self, id: ViewId) -> View<'_> {
        self.views.get(id)
    }

    fn arg_range(&self, index: usize) -> Range<usize> {
        let start = index.checked_sub(1).map_or(0, |last| self.arg_ends[last]);
        start..self.arg_ends[index]
    }
}
