//! A run's one graph: which executions, kernels and neighbours each task has.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use indexmap::IndexMap;
use simpler_abi::{CoreKind, TaskId};
use simpler_capture::deps::{Deps, Task};

pub(crate) use crate::model::groups::Groups;
use crate::model::id_hash::BuildIdHasher;
use crate::model::links::LinkTables;
pub(crate) use crate::model::names::FunctionName;
use crate::model::names::find_function;
use crate::model::order::Order;
use crate::model::profile::in_parallel;
use crate::{Profile, TaskCounts};

/// Every task that a profile mentions, numbered from 0 as *nodes*. It needs no swimlane: a task
/// then has no rows.
///
/// The tasks that `deps.json` lists come first and in its order, so a listed task's listed
/// producers come before it.
#[derive(Clone, Copy)]
pub(crate) struct TaskGraph<'a> {
    pub(super) profile: &'a Profile,
    pub(super) tables: &'a GraphTables,
}

/// What a [`TaskGraph`] is a view of. A profile builds it once.
#[derive(Debug)]
pub(super) struct GraphTables {
    /// Each node's id, and its place among the tasks of `deps.json`.
    nodes: IndexMap<TaskId, Option<u32>, BuildIdHasher>,
    row_nodes: Vec<usize>,
    row_functions: Vec<Option<u32>>,
    rows: Groups,
    producers: Groups,
    consumers: Groups,
    order: Order,
    has_rings: bool,
    pub(super) links: OnceLock<LinkTables>,
    pub(super) counts: OnceLock<TaskCounts>,
    pub(super) mismatch: OnceLock<Option<String>>,
}

/// What a task is, and for one with kernels where they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Aic,
    Aiv,
    Mix,
    Dummy,
    Alloc,
}

impl Class {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Aic => "aic",
            Self::Aiv => "aiv",
            Self::Mix => "mix",
            Self::Dummy => "dummy",
            Self::Alloc => "alloc",
        }
    }

    pub(crate) fn has_kernel(self) -> bool {
        !matches!(self, Self::Dummy | Self::Alloc)
    }

    /// `submit`, `dummy` or `alloc`.
    pub(crate) fn kind(self) -> &'static str {
        if self.has_kernel() {
            "submit"
        } else {
            self.name()
        }
    }
}

impl GraphTables {
    pub(super) fn new(profile: &Profile) -> Self {
        let listed = profile.deps.as_ref().map_or(&[][..], Deps::tasks);
        let entries = listed.iter().zip(0..);
        let mut nodes: IndexMap<_, _, _> =
            entries.map(|(it, entry)| (it.id, Some(entry))).collect();
        let mut node = |id| {
            let entry = nodes.entry(id);
            let index = entry.index();
            entry.or_insert(None);
            index
        };
        let swimlane = &profile.swimlane;
        for submit in swimlane.orchestrators.iter().flatten() {
            node(submit.task);
        }
        for submit in swimlane.host.iter().flat_map(|host| &host.submits) {
            node(submit.task);
        }
        let row_nodes: Vec<_> = swimlane.tasks.iter().map(|row| node(row.task)).collect();
        let edges: Vec<_> = (profile.deps.iter().flat_map(Deps::edges))
            .map(|edge| (node(edge.pred) as u32, node(edge.succ) as u32))
            .filter(|(from, to)| from != to)
            .collect();
        let edges = || (edges.iter()).map(|&(from, to)| (from as usize, to as usize));

        let slots = kernel_slots(&swimlane.core_kinds);
        let row_functions = swimlane.tasks.iter().zip(&row_nodes).map(|(row, &node)| {
            let in_slot = |&slot: &usize| listed[nodes[node]? as usize].kernels[slot];
            let in_graph = || slots[row.core.0 as usize].iter().find_map(in_slot);
            row.function.map(u32::from).or_else(in_graph)
        });
        let count = nodes.len();
        let of_edges = || {
            let producers = Groups::of(count, edges().map(|(from, to)| (to, from)));
            let order = Order::of(count, |node| producers.get(node));
            (producers, Groups::of(count, edges()), order)
        };
        let of_rows = || {
            let rows = Groups::of(count, row_nodes.iter().copied().zip(0..));
            (rows, row_functions.collect())
        };
        let ((producers, consumers, order), (rows, row_functions)) = in_parallel(of_edges, of_rows);
        Self {
            row_functions,
            rows,
            order,
            producers,
            consumers,
            has_rings: nodes.keys().any(|id| id.to_bits() >> 32 != 0),
            links: OnceLock::new(),
            counts: OnceLock::new(),
            mismatch: OnceLock::new(),
            row_nodes,
            nodes,
        }
    }
}

impl<'a> TaskGraph<'a> {
    pub(crate) fn profile(self) -> &'a Profile {
        self.profile
    }

    /// What `deps.json` holds, which is nothing if there is none.
    pub(crate) fn deps(self) -> &'a Deps {
        static NONE: LazyLock<Deps> = LazyLock::new(Deps::default);
        self.profile.deps.as_ref().unwrap_or_else(|| &NONE)
    }

    /// The file that the edges are from.
    pub(crate) fn path(self) -> &'a Path {
        self.profile
            .deps_path
            .as_ref()
            .unwrap_or(&self.profile.path)
    }

    /// Every node.
    pub(crate) fn nodes(self) -> Range<usize> {
        0..self.tables.nodes.len()
    }

    /// Every node, by rising id.
    pub(crate) fn by_id(self) -> Vec<usize> {
        let mut nodes = Vec::from_iter(self.nodes());
        nodes.sort_unstable_by_key(|&node| self.id(node));
        nodes
    }

    pub(crate) fn order(self) -> &'a Order {
        &self.tables.order
    }

    pub(crate) fn node(self, id: TaskId) -> Option<usize> {
        self.tables.nodes.get_index_of(&id)
    }

    pub(crate) fn id(self, node: usize) -> TaskId {
        self.tables.nodes.keys()[node]
    }

    /// The task's place in `deps.json`, whose tasks are in the order of submission.
    pub(crate) fn entry(self, node: usize) -> Option<usize> {
        self.tables.nodes[node].map(|entry| entry as usize)
    }

    /// The task as `deps.json` lists it.
    pub(crate) fn listed(self, node: usize) -> Option<&'a Task> {
        Some(&self.deps().tasks()[self.entry(node)?])
    }

    /// The task's executions, as indices into the swimlane's rows.
    pub(crate) fn rows(self, node: usize) -> &'a [usize] {
        self.tables.rows.get(node)
    }

    /// Whether the profile has a graph. Without one, a task's neighbours are unknown, not absent.
    pub(crate) fn has_edges_recorded(self) -> bool {
        self.profile.deps.is_some()
    }

    /// The tasks that the node waits for, each once.
    pub(crate) fn producers(self, node: usize) -> &'a [usize] {
        self.tables.producers.get(node)
    }

    /// The tasks that wait for the node, each once.
    pub(crate) fn consumers(self, node: usize) -> &'a [usize] {
        self.tables.consumers.get(node)
    }

    /// Every node's producers, and every node's consumers.
    pub(crate) fn adjacency(self) -> (&'a Groups, &'a Groups) {
        (&self.tables.producers, &self.tables.consumers)
    }

    pub(crate) fn node_of_row(self, row: usize) -> usize {
        self.tables.row_nodes[row]
    }

    /// The function that a row ran, if the row or the graph says.
    pub(crate) fn function_of_row(self, row: usize) -> Option<u32> {
        self.tables.row_functions[row]
    }

    pub(crate) fn kind_of_row(self, row: usize) -> CoreKind {
        let swimlane = &self.profile.swimlane;
        swimlane.core_kinds[swimlane.tasks[row].core.0 as usize]
    }

    /// Whether the graph has the task of a row, with the function that the row ran.
    pub(crate) fn lists_row(self, row: usize) -> bool {
        let function = self.function_of_row(row);
        let task = self.listed(self.node_of_row(row));
        function.is_some() && task.is_some_and(|task| task.kernels.contains(&function))
    }

    pub(crate) fn class(self, node: usize) -> Class {
        let task = self.listed(node);
        let ran_on = |kind| {
            self.rows(node)
                .iter()
                .any(|&row| self.kind_of_row(row) == kind)
        };
        let kinds = match task.map(|it| it.kernels.map(|kernel| kernel.is_some())) {
            Some([aic, first, second]) => [aic, first || second],
            None => CoreKind::ALL.map(ran_on),
        };
        match kinds {
            [true, true] => Class::Mix,
            [true, false] => Class::Aic,
            [false, true] => Class::Aiv,
            [false, false] if task.is_some() => Class::Dummy,
            [false, false] => Class::Alloc,
        }
    }

    pub(crate) fn blocks(self, node: usize) -> u32 {
        self.listed(node).map_or(1, |task| task.block_num.max(1))
    }

    /// The function that a task goes by: its first.
    pub(crate) fn function(self, node: usize) -> Option<u32> {
        let listed = self.listed(node).into_iter().flat_map(|task| task.kernels);
        let ran = self
            .rows(node)
            .iter()
            .map(|&row| self.tables.row_functions[row]);
        listed.chain(ran).flatten().next()
    }

    /// Whether the task only allocates: it has no row and no entry, and not for want of a record.
    pub(crate) fn is_allocation(self, node: usize) -> bool {
        let swimlane = &self.profile.swimlane;
        // A task with no row may also be a dummy whose marker was lost.
        let has_every_row = !swimlane.tasks.is_empty()
            && (swimlane.lost).is_none_or(|lost| lost.tasks == 0 && lost.scheduler_phases == 0);
        let deps = self.profile.deps.as_ref();
        let has_every_entry = deps.is_some_and(|deps| deps.lost_records.unwrap_or(0) == 0);
        self.rows(node).is_empty()
            && self.listed(node).is_none()
            && (has_every_row || has_every_entry)
    }

    /// Whether the task has several blocks. Without its entry, rows that no one block fits say so.
    pub(crate) fn is_spmd(self, node: usize) -> bool {
        if let Some(task) = self.listed(node) {
            return task.block_num > 1;
        }
        let swimlane = &self.profile.swimlane;
        let kind = |row: usize| swimlane.core_kinds[swimlane.tasks[row].core.0 as usize];
        let rows = self.rows(node);
        if rows.len() > 3 {
            return true;
        }
        let aics = rows
            .iter()
            .filter(|&&row| kind(row) == CoreKind::Aic)
            .count();
        match (aics, rows) {
            // A block may have two vector kernels and no other, but then they rarely are the same.
            (0, &[first, second]) => {
                self.tables.row_functions[first] == self.tables.row_functions[second]
            }
            _ => aics > 1 || rows.len() - aics > 2,
        }
    }

    pub(crate) fn function_name(self, function: Option<u32>) -> FunctionName<'a> {
        FunctionName::of(&self.profile.names, function)
    }

    /// The function that a user means by a name or a number.
    pub(crate) fn find_function(self, text: &str) -> Option<u32> {
        find_function(&self.profile.names, text)
    }

    /// The names of the task's kernels, each once.
    pub(crate) fn kernel_names(self, node: usize) -> Option<String> {
        self.names_of(self.listed(node)?.kernels)
    }

    /// Such as `qk + softmax`, if there is any kernel.
    pub(crate) fn names_of(self, kernels: [Option<u32>; 3]) -> Option<String> {
        let mut kernels = Vec::from_iter(kernels.into_iter().flatten());
        kernels.dedup();
        let names = kernels
            .into_iter()
            .map(|id| self.function_name(Some(id)).to_string());
        names.reduce(|all, next| format!("{all} + {next}"))
    }

    /// The names of the task's kernels, or else its kind.
    pub(crate) fn title(self, node: usize) -> String {
        (self.kernel_names(node)).unwrap_or_else(|| self.class(node).kind().to_owned())
    }

    /// The label that the task was submitted with, such as `lm_head`.
    pub(crate) fn task_label(self, node: usize) -> Option<&'a str> {
        Some(self.deps().text(self.listed(node)?.label?))
    }

    /// What tables group the task by: its label, or else its kernel.
    pub(crate) fn task_group(self, node: usize) -> String {
        let kernel = || self.function_name(self.function(node)).to_string();
        self.task_label(node).map_or_else(kernel, str::to_owned)
    }

    /// The task as the lines that scripts read spell it: `7`, or `(1, 7)` if any task is outside
    /// ring 0. Everywhere else a task is spelled as its id prints.
    pub(crate) fn peer_spelling(self, node: usize) -> impl Display + use<> {
        let id = self.id(node);
        let has_rings = self.tables.has_rings;
        fmt::from_fn(move |f| match has_rings {
            true => write!(f, "({}, {})", id.to_bits() >> 32, id.local()),
            false => write!(f, "{}", id.local()),
        })
    }
}

/// For each core, the entries of `Task::kernels` that it may have run, the likelier first.
///
/// AIVs come in pairs. A task with two vector kernels runs them on a pair in order; one with a
/// single vector kernel runs it on either core.
fn kernel_slots(core_kinds: &[CoreKind]) -> Vec<&'static [usize]> {
    let mut second_of_pair = true;
    let slots = |kind: &CoreKind| -> &'static [usize] {
        if *kind == CoreKind::Aic {
            return &[0];
        }
        second_of_pair = !second_of_pair;
        if second_of_pair { &[2, 1] } else { &[1, 2] }
    };
    core_kinds.iter().map(slots).collect()
}
