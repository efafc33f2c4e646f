//! What the two drawings, DOT and the page, say about tasks, arguments and edges.

use simpler_capture::deps::{EdgeSource, Reason};

use super::graph::{Class, Graph};

/// An argument in words.
pub(super) struct ArgLabel {
    /// Such as `0 INPUT`.
    pub(super) role: String,
    /// Its tensor's place among the file's tensors.
    pub(super) tensor: Option<usize>,
    /// Such as `float32[2, 8]`.
    pub(super) form: String,
    /// Such as `strides [16, 1], buffer of 64`.
    pub(super) storage: String,
    pub(super) offset: u64,
}

/// One row of an edge, and the arguments at its ends, by their places in their tasks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub(super) struct Route {
    pub(super) source: &'static str,
    pub(super) tail: Option<usize>,
    pub(super) head: Option<usize>,
    /// Whether the consumer uses only some of what the producer wrote.
    pub(super) partial: bool,
}

impl Graph<'_> {
    /// ⚡ if its consumers may be staged before it ends, and ★ if it may itself be so staged.
    pub(super) fn marks(&self, node: usize) -> &'static str {
        let is_alloc = |&node: &usize| self.class(node) == Class::Alloc;
        let is_early =
            |node: &usize| is_alloc(node) || self.task(*node).is_some_and(|it| it.early_dispatch);
        let producers = self.producers.get(node);
        let is_staged = producers.iter().all(is_early) && !producers.iter().all(is_alloc);
        ["", "⚡", "★", "⚡★"][usize::from(is_early(&node)) + 2 * usize::from(is_staged)]
    }

    /// Its kernels' names, or else its kind.
    pub(crate) fn title(&self, node: usize) -> String {
        (self.kernel_names(node)).unwrap_or_else(|| self.class(node).kind().to_owned())
    }

    pub(super) fn arg_label(&self, node: usize, place: usize) -> ArgLabel {
        let arg = self.args(node)[place];
        let view = arg.view.map(|view| self.deps.view(view));
        let tensor_id = view
            .map(|it| it.tensor_id)
            .or_else(|| self.created_by(node));
        let buffer = tensor_id.and_then(|id| self.buffer(id));
        let dtype = view.map_or(buffer.and_then(|it| it.1.dtype), |it| it.dtype);
        let mut form = dtype.map_or(String::new(), |it| it.name().to_lowercase());
        form.extend(view.map(|it| format!("{:?}", it.shape)));
        let strides = view.map(|it| format!("strides {:?}", it.strides));
        let size = buffer.map(|it| format!("buffer of {}", it.1.numel));
        ArgLabel {
            role: format!("{} {}", arg.index, arg.kind.name()),
            tensor: buffer.map(|it| it.0),
            form,
            storage: Vec::from_iter(strides.into_iter().chain(size)).join(", "),
            offset: view.map_or(0, |it| it.start_offset),
        }
    }

    pub(super) fn routes(&self, link: usize) -> impl Iterator<Item = Route> {
        let (from, to) = self.links[link];
        self.sources(link).map(move |source| {
            let (source, used, partial) = match source {
                EdgeSource::Explicit => ("explicit", None, false),
                EdgeSource::Creator { arg, consumer } => ("creator", Some((arg, consumer)), false),
                EdgeSource::TensorMap {
                    reason,
                    arg,
                    consumer,
                    covered,
                    ..
                } => {
                    let name = match reason {
                        Reason::ReadAfterWrite => "tensormap",
                        other => other.name(),
                    };
                    (name, Some((arg, consumer)), !covered)
                }
            };
            let was_read = source == Reason::WriteAfterRead.name();
            Route {
                source,
                tail: used.and_then(|(_, view)| {
                    self.user(from, self.deps.view(view).tensor_id, was_read)
                }),
                head: used.and_then(|(arg, _)| self.arg_place(to, arg)),
                partial,
            }
        })
    }

    /// The place of the argument through which `node` read or wrote a tensor, if that can be told.
    fn user(&self, node: usize, tensor_id: u64, reads: bool) -> Option<usize> {
        let place = self.args(node).iter().position(|arg| {
            let is_same = |view| self.deps.view(view).tensor_id == tensor_id;
            arg.kind.only_reads() == reads && arg.view.is_some_and(is_same)
        });
        place.or_else(|| self.only_fresh_output(node))
    }

    /// The file does not name the tensor of a fresh output, but consumers do if there is just one.
    fn created_by(&self, node: usize) -> Option<u64> {
        self.only_fresh_output(node)?;
        let consumers = self.consumers.get(node).iter();
        let mut sources = consumers.flat_map(|&to| self.sources_between(node, to));
        sources.find_map(|source| match source {
            EdgeSource::Creator { consumer, .. } => Some(self.deps.view(consumer).tensor_id),
            _ => None,
        })
    }

    /// The place of its fresh output, if it has just one.
    pub(crate) fn only_fresh_output(&self, node: usize) -> Option<usize> {
        let args = self.args(node);
        let mut fresh = (0..args.len()).filter(|&place| args[place].view.is_none());
        fresh.next().filter(|_| fresh.next().is_none())
    }
}
