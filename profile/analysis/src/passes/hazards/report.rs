//! What the command found, in the shape that `--json` prints.

use serde::Serialize;
use simpler_capture::Provenance;
use simpler_capture::deps::Access;

use super::uses::Use;
use crate::passes::deps_viewer::{Graph, Id};

/// A graph's hazards, and the arguments that may hide more.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: String,
    /// What produced the graph.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The tasks that the file lists.
    pub tasks: usize,
    /// Those that ran but that it does not list, and so were not judged.
    pub unlisted_tasks: usize,
    /// Whether every pair is listed. If not, those with no other write between them are.
    pub complete: bool,
    /// What the user should be told.
    pub warnings: Vec<String>,
    pub(crate) hazards: Vec<Hazard>,
    pub(crate) unjudged: Vec<Unjudged>,
}

impl Report {
    pub(super) fn new(
        graph: &Graph<'_>,
        hazards: Vec<Hazard>,
        complete: bool,
        unjudged: Vec<Unjudged>,
    ) -> Self {
        Self {
            input: graph.path.display().to_string(),
            provenance: graph.deps.provenance.clone(),
            tasks: graph.deps.submitted(),
            unlisted_tasks: graph.unlisted().count(),
            complete,
            warnings: Vec::new(),
            hazards,
            unjudged,
        }
    }

    /// How many pairs of tasks it lists.
    pub fn count(&self) -> usize {
        self.hazards.len()
    }
}

/// Two tasks, by one pair of their arguments that conflict.
#[derive(Debug, Serialize)]
pub(crate) struct Hazard {
    pub(super) kind: Kind,
    pub(super) earlier: Argument,
    pub(super) later: Argument,
    /// The later argument's tensor, by its place in the file.
    pub(super) tensor: usize,
    /// A byte that both touch, from the start of that tensor's buffer.
    pub(super) byte: u64,
    pub(super) fix: Fix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
}

#[derive(Debug, Serialize)]
pub(super) struct Argument {
    pub(super) task_id: Id,
    pub(super) label: String,
    pub(super) name: String,
    /// `None` for one of several fresh outputs, which the file does not tell apart.
    pub(super) arg: Option<u32>,
    #[serde(rename = "type")]
    pub(super) kind: &'static str,
}

/// The edge to add.
#[derive(Debug, Serialize)]
pub(super) struct Fix {
    pub(super) pred: Id,
    pub(super) succ: Id,
}

#[derive(Debug, Serialize)]
pub(crate) struct Unjudged {
    #[serde(flatten)]
    pub(super) argument: Argument,
    pub(super) reason: Doubt,
}

/// Why an argument could not be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Doubt {
    NoDep,
    NoKernel,
    UnknownBytes,
    UnknownCreator,
}

impl Hazard {
    pub(super) fn between(graph: &Graph<'_>, earlier: &Use, later: &Use, address: u64) -> Self {
        let argument = Argument::new(graph, earlier.node, Some(earlier.place));
        Self::new(graph, (argument, earlier.may_write()), later, address)
    }

    pub(super) fn after_creator(graph: &Graph<'_>, creator: usize, user: &Use) -> Self {
        let argument = Argument::new(graph, creator, graph.only_fresh_output(creator));
        Self::new(graph, (argument, true), user, user.hull.start)
    }

    fn new(
        graph: &Graph<'_>,
        (earlier, writes): (Argument, bool),
        later: &Use,
        address: u64,
    ) -> Self {
        let tensor = graph.buffer(graph.deps.view(later.view).tensor_id);
        Self {
            kind: match (writes, later.kind) {
                (false, _) => Kind::WriteAfterRead,
                (true, Access::Input | Access::NoDep | Access::Predicate) => Kind::ReadAfterWrite,
                (true, _) => Kind::WriteAfterWrite,
            },
            fix: Fix {
                pred: earlier.task_id,
                succ: Id(graph.id(later.node)),
            },
            earlier,
            later: Argument::new(graph, later.node, Some(later.place)),
            tensor: tensor.map_or(0, |it| it.0),
            byte: address - later.base,
        }
    }
}

impl Unjudged {
    pub(super) fn new(graph: &Graph<'_>, node: usize, place: usize, reason: Doubt) -> Self {
        let argument = Argument::new(graph, node, Some(place));
        Self { argument, reason }
    }
}

impl Argument {
    fn new(graph: &Graph<'_>, node: usize, place: Option<usize>) -> Self {
        let arg = place.map(|place| graph.args(node)[place]);
        Self {
            task_id: Id(graph.id(node)),
            label: graph.label(node).to_string(),
            name: graph.title(node),
            arg: arg.map(|it| it.index),
            kind: arg.map_or(Access::Output, |it| it.kind).name(),
        }
    }
}
