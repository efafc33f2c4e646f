//! What the search found, in the shape that `--json` prints.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Serialize, Serializer};
use simpler_abi::TaskId;
use simpler_capture::deps::{Access, TextId};
use simpler_capture::{FilePath, Provenance};

use crate::TaskCounts;
use crate::model::sort::ColdSort;
use crate::model::task_graph::TaskGraph;
use crate::model::uses::{Doubt, Use};

/// A graph's hazards, and the arguments that may hide more.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: FilePath,
    /// What produced the graph.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The tasks and dummies that the file lists.
    pub tasks: usize,
    /// What the run is made of.
    pub task_counts: TaskCounts,
    /// The tasks that ran but that the file does not list, and so were not judged.
    pub unlisted_tasks: usize,
    /// Whether every pair is listed. If not, those with no other write between them are.
    pub complete: bool,
    /// What the user should be told.
    pub warnings: Vec<String>,
    /// The hazards by their place in the program, the most frequent first.
    pub findings: Vec<Finding>,
    /// Every pair of tasks that races.
    pub hazards: Vec<Hazard>,
    pub(crate) unjudged: Vec<Unjudged>,
    /// Whether its run failed or was interrupted, so that the program may have more tasks.
    #[serde(skip)]
    pub(crate) is_partial: bool,
}

/// The hazards that one mistake makes: those of one kind between the same two submit lines, kernels
/// and arguments, on tensors with one label.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How many pairs of tasks it has.
    pub count: usize,
    /// The first pair.
    #[serde(flatten)]
    pub first: Hazard,
}

/// Two tasks, by one pair of their arguments that conflict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hazard {
    /// Which of them writes.
    pub kind: Kind,
    /// The argument of the task that was submitted first.
    pub earlier: Argument,
    /// The argument of the other task.
    pub later: Argument,
    /// The later argument's tensor, by its place in the file.
    pub tensor: usize,
    /// What the user calls that tensor.
    pub tensor_label: Option<String>,
    /// A byte that both touch, from the start of that tensor's buffer.
    pub byte: u64,
    pub(crate) fix: Fix,
}

/// What the later task does to bytes that the earlier one uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It reads what the earlier one writes.
    ReadAfterWrite,
    /// It overwrites what the earlier one reads.
    WriteAfterRead,
    /// Both write.
    WriteAfterWrite,
}

/// One argument of one task.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Argument {
    /// The task.
    #[serde(serialize_with = "as_text")]
    pub task: TaskId,
    #[serde(serialize_with = "as_bits")]
    task_id: TaskId,
    /// The task as the listing of `deps-viewer` spells it.
    label: String,
    /// What the user calls the task.
    pub task_label: Option<String>,
    /// The `file:line` of its submit.
    pub site: Option<String>,
    /// Its kernels.
    pub name: String,
    /// The argument's position. `None` for one of several fresh outputs, which the file does not
    /// tell apart.
    pub arg: Option<u32>,
    /// How the task uses it, such as `INPUT`.
    #[serde(rename = "type")]
    pub kind: &'static str,
}

/// The edge to add.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Fix {
    #[serde(serialize_with = "as_bits")]
    pub(crate) pred: TaskId,
    #[serde(serialize_with = "as_bits")]
    pub(crate) succ: TaskId,
}

#[derive(Debug, Serialize)]
pub(crate) struct Unjudged {
    #[serde(flatten)]
    pub(crate) argument: Argument,
    pub(crate) reason: Doubt,
}

fn as_text<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(task)
}

/// As `deps.json` spells an id: a string, which no reader rounds.
fn as_bits<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&task.to_bits())
}

impl Report {
    pub(super) fn new(
        graph: TaskGraph<'_>,
        hazards: Vec<Hazard>,
        complete: bool,
        unjudged: Vec<Unjudged>,
    ) -> Self {
        let repeats = tally(&hazards, |it| {
            (
                it.kind,
                it.earlier.origin(),
                it.later.origin(),
                &it.tensor_label,
            )
        });
        let finding = |(first, count): (&Hazard, usize)| Finding {
            count,
            first: first.clone(),
        };
        Self {
            input: graph.path().into(),
            provenance: graph.deps().provenance.clone(),
            tasks: graph.deps().submitted(),
            task_counts: graph.task_counts(),
            unlisted_tasks: graph.unlisted().count(),
            complete,
            warnings: [graph.profile().warnings.clone(), graph.faults()].concat(),
            findings: repeats.into_iter().map(finding).collect(),
            hazards,
            unjudged,
            is_partial: graph.profile().is_partial(),
        }
    }

    /// How many pairs of tasks it lists.
    pub fn count(&self) -> usize {
        self.hazards.len()
    }

    /// The first of the arguments that one line leaves in doubt for one reason, and their number.
    pub(crate) fn doubts(&self) -> Vec<(&Unjudged, usize)> {
        tally(&self.unjudged, |it| (it.reason, it.argument.origin()))
    }
}

/// The first item with each key and how many have it, the commonest first.
fn tally<'a, T, K: Eq + Hash>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(&'a T, usize)> {
    let mut groups = IndexMap::<_, _, FxBuildHasher>::default();
    for item in items {
        groups.entry(key(item)).or_insert((item, 0)).1 += 1;
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.cold_sort_by_key(|group| Reverse(group.1));
    groups
}

impl Hazard {
    pub(super) fn between(graph: TaskGraph<'_>, earlier: &Use, later: &Use, address: u64) -> Self {
        let mut hazard = Self::new(graph, earlier.node, Some(earlier.place), later);
        hazard.byte = address - later.base;
        if !earlier.may_write() {
            hazard.kind = Kind::WriteAfterRead;
        }
        hazard
    }

    pub(super) fn after_creator(graph: TaskGraph<'_>, creator: usize, user: &Use) -> Self {
        let args = graph.args(creator);
        let mut fresh = (0..args.len()).filter(|&place| args[place].view.is_none());
        let only = fresh.next().filter(|_| fresh.next().is_none());
        Self::new(graph, creator, only, user)
    }

    /// The hazard of a use with an earlier task that writes its first byte.
    fn new(graph: TaskGraph<'_>, writer: usize, place: Option<usize>, later: &Use) -> Self {
        let tensor = graph.buffer(graph.deps().view(later.view).tensor_id);
        let of_earlier = || graph.args(writer)[place?].label;
        let label = graph.args(later.node)[later.place]
            .label
            .or_else(of_earlier);
        Self {
            kind: match later.kind {
                Access::Input | Access::NoDep | Access::Predicate => Kind::ReadAfterWrite,
                _ => Kind::WriteAfterWrite,
            },
            fix: Fix {
                pred: graph.id(writer),
                succ: graph.id(later.node),
            },
            earlier: Argument::new(graph, writer, place),
            later: Argument::new(graph, later.node, Some(later.place)),
            tensor: tensor.map_or(0, |it| it.0),
            tensor_label: text(graph, label),
            byte: later.hull.start - later.base,
        }
    }
}

impl Unjudged {
    pub(super) fn new(graph: TaskGraph<'_>, node: usize, place: usize, reason: Doubt) -> Self {
        let argument = Argument::new(graph, node, Some(place));
        Self { argument, reason }
    }
}

impl Argument {
    fn new(graph: TaskGraph<'_>, node: usize, place: Option<usize>) -> Self {
        let arg = place.map(|place| graph.args(node)[place]);
        let task = graph.listed(node);
        Self {
            task: graph.id(node),
            task_id: graph.id(node),
            label: graph.peer_spelling(node).to_string(),
            task_label: text(graph, task.and_then(|it| it.label)),
            site: text(graph, task.and_then(|it| it.site)),
            name: graph.title(node),
            arg: arg.map(|it| it.index),
            kind: arg.map_or(Access::Output, |it| it.kind).name(),
        }
    }

    /// What the tasks that one line of an orchestration submits have in common.
    fn origin(&self) -> impl Eq + Hash {
        (&self.site, &self.name, self.arg, self.kind)
    }
}

fn text(graph: TaskGraph<'_>, id: Option<TextId>) -> Option<String> {
    id.map(|id| graph.deps().text(id).to_owned())
}
