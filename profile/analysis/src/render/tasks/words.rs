//! What the drawings of a graph, as DOT or in a page, say about tasks, arguments and edges.

use serde::Serialize;
use simpler_abi::DataType;
use simpler_capture::deps::{EdgeSource, TextId};

use crate::model::task_graph::{Class, TaskGraph};
use crate::passes::deps_viewer::EdgeReason;
use crate::render::text::Printable;

/// An argument as the drawings show it.
pub(crate) struct Argument<'a> {
    pub(crate) facts: Facts<'a>,
    /// Its tensor's place among the file's tensors.
    pub(crate) tensor: Option<usize>,
    pub(crate) offset: u64,
}

/// What a [`Form`] puts in words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Facts<'a> {
    index: u32,
    kind: &'static str,
    label: Option<TextId>,
    dtype: Option<DataType>,
    shape: Option<&'a [u32]>,
    strides: Option<&'a [u32]>,
    /// The elements in its buffer.
    numel: Option<u64>,
}

/// What many arguments have in common.
#[derive(Serialize)]
pub(crate) struct Form {
    /// Such as `0 INPUT`.
    pub(crate) role: String,
    /// The tensor's label, or nothing.
    pub(crate) label: String,
    /// Such as `float32[2, 8]`.
    pub(crate) form: String,
    /// Such as `strides [16, 1], buffer of 64`.
    pub(crate) storage: String,
}

/// One row of an edge, and the arguments at its ends, by their places in their tasks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Route {
    pub(crate) cause: EdgeReason,
    pub(crate) tail: Option<usize>,
    pub(crate) head: Option<usize>,
    /// Whether the consumer uses only some of what the producer used.
    pub(crate) partial: bool,
}

/// Its kernels' names, or else what it is.
pub(crate) fn title(graph: TaskGraph<'_>, node: usize) -> String {
    match graph.listed(node) {
        Some(task) if graph.deps().is_join(task.id) => "join".to_owned(),
        None if !graph.rows(node).is_empty() => {
            graph.function_name(graph.function(node)).to_string()
        }
        _ => graph.title(node),
    }
}

/// What [`marks`] chooses from.
pub(crate) const MARKS: [&str; 4] = ["", "⚡", "★", "⚡★"];

/// A place in [`MARKS`]: ⚡ if its consumers may be staged before it ends, and ★ if it may itself be
/// so staged.
pub(crate) fn marks(graph: TaskGraph<'_>, node: usize) -> usize {
    let is_alloc = |&node: &usize| graph.class(node) == Class::Alloc;
    let is_early =
        |node: &usize| is_alloc(node) || graph.listed(*node).is_some_and(|it| it.early_dispatch);
    let producers = graph.producers(node);
    let is_staged = producers.iter().all(is_early) && !producers.iter().all(is_alloc);
    usize::from(is_early(&node)) + 2 * usize::from(is_staged)
}

impl<'a> Argument<'a> {
    pub(crate) fn new(graph: TaskGraph<'a>, node: usize, place: usize) -> Self {
        let arg = graph.args(node)[place];
        let view = arg.view.map(|view| graph.deps().view(view));
        let tensor_id = (view.map(|it| it.tensor_id)).or_else(|| created_by(graph, node));
        let (tensor, buffer) = tensor_id.and_then(|id| graph.buffer(id)).unzip();
        Self {
            facts: Facts {
                index: arg.index,
                kind: arg.kind.name(),
                label: arg.label,
                dtype: view.map_or(buffer.and_then(|it| it.dtype), |it| it.dtype),
                shape: view.map(|it| it.shape),
                strides: view.map(|it| it.strides),
                numel: buffer.map(|it| it.numel),
            },
            tensor,
            offset: view.map_or(0, |it| it.start_offset),
        }
    }
}

impl Facts<'_> {
    pub(crate) fn form(self, graph: TaskGraph<'_>) -> Form {
        let mut form = (self.dtype).map_or(String::new(), |it| it.name().to_lowercase());
        form.extend(self.shape.map(|it| format!("{it:?}")));
        let strides = self.strides.map(|it| format!("strides {it:?}"));
        let size = self.numel.map(|it| format!("buffer of {it}"));
        let label = self.label.map_or("", |label| graph.deps().text(label));
        Form {
            role: format!("{} {}", self.index, self.kind),
            label: Printable(label).to_string(),
            form,
            storage: Vec::from_iter(strides.into_iter().chain(size)).join(", "),
        }
    }
}

impl Route {
    /// A row that joins two tasks, without the arguments at its ends.
    pub(crate) fn bare(source: EdgeSource) -> Self {
        Self {
            cause: source.into(),
            tail: None,
            head: None,
            partial: matches!(source, EdgeSource::TensorMap { covered: false, .. }),
        }
    }

    pub(crate) fn new(graph: TaskGraph<'_>, link: usize, source: EdgeSource) -> Self {
        let (from, to) = graph.links()[link];
        let bare = Self::bare(source);
        let (EdgeSource::Creator { arg, consumer } | EdgeSource::TensorMap { arg, consumer, .. }) =
            source
        else {
            return bare;
        };
        let tensor_of = |view| graph.deps().view(view).tensor_id;
        let was_read = bare.cause == EdgeReason::WriteAfterRead;
        let tail = graph.args(from).iter().position(|it| {
            it.kind.only_reads() == was_read && it.view.map(tensor_of) == Some(tensor_of(consumer))
        });
        Self {
            tail: tail.or_else(|| only_fresh_output(graph, from)),
            head: graph.arg_place(to, arg),
            ..bare
        }
    }
}

/// The file does not name the tensor of a fresh output, but consumers do if there is just one.
fn created_by(graph: TaskGraph<'_>, node: usize) -> Option<u64> {
    only_fresh_output(graph, node)?;
    let consumers = graph.consumers(node).iter();
    let mut sources = consumers.flat_map(|&to| graph.sources_between(node, to));
    sources.find_map(|source| match source {
        EdgeSource::Creator { consumer, .. } => Some(graph.deps().view(consumer).tensor_id),
        _ => None,
    })
}

/// The place of its fresh output, if it has just one.
fn only_fresh_output(graph: TaskGraph<'_>, node: usize) -> Option<usize> {
    let args = graph.args(node);
    let mut fresh = (0..args.len()).filter(|&place| args[place].view.is_none());
    fresh.next().filter(|_| fresh.next().is_none())
}
