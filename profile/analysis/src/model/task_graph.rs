//! Joins a capture's timing rows to its graph: which rows, functions and neighbours a task has.

use std::fmt;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use simpler_abi::{CoreKind, TaskId};
use simpler_capture::deps::Task;
use simpler_capture::swimlane::PhaseKind;

use crate::{Capture, Error};

/// Every task that a capture mentions, numbered from 0 as *nodes*.
///
/// The tasks that `deps.json` lists come first and in its order, so a listed task's listed
/// producers come before it.
pub(crate) struct TaskGraph<'a> {
    capture: &'a Capture,
    nodes: IndexMap<TaskId, Option<&'a Task>, FxBuildHasher>,
    row_nodes: Vec<usize>,
    row_functions: Vec<Option<u32>>,
    rows: Groups,
    producers: Groups,
    consumers: Groups,
}

impl<'a> TaskGraph<'a> {
    pub(crate) fn new(capture: &'a Capture) -> Self {
        let deps = capture.deps.as_ref();
        let listed = deps.into_iter().flat_map(|deps| deps.tasks());
        let mut nodes: IndexMap<_, _, _> = listed.map(|task| (task.id, Some(task))).collect();
        let mut node = |id| {
            let entry = nodes.entry(id);
            let index = entry.index();
            entry.or_insert(None);
            index
        };
        let swimlane = &capture.swimlane;
        for submit in swimlane.orchestrators.iter().flatten() {
            node(submit.task);
        }
        for submit in swimlane.host.iter().flat_map(|host| &host.submits) {
            node(submit.task);
        }
        let row_nodes: Vec<_> = swimlane.tasks.iter().map(|row| node(row.task)).collect();
        let edges = deps.into_iter().flat_map(|deps| deps.edges());
        let edges: Vec<_> = edges
            .filter(|edge| edge.pred != edge.succ)
            .map(|edge| (node(edge.pred), node(edge.succ)))
            .collect();

        let slots = kernel_slots(&swimlane.core_kinds);
        let row_functions = swimlane.tasks.iter().zip(&row_nodes).map(|(row, &node)| {
            let listed = |&slot: &usize| nodes[node]?.kernels[slot];
            let listed = || slots[row.core.0 as usize].iter().find_map(listed);
            row.function.map(u32::from).or_else(listed)
        });
        let count = nodes.len();
        Self {
            capture,
            row_functions: row_functions.collect(),
            rows: Groups::new(count, row_nodes.iter().copied().zip(0..).collect()),
            producers: Groups::new(count, edges.iter().map(|&(from, to)| (to, from)).collect()),
            consumers: Groups::new(count, edges),
            row_nodes,
            nodes,
        }
    }

    pub(crate) fn capture(&self) -> &'a Capture {
        self.capture
    }

    /// Every node.
    pub(crate) fn nodes(&self) -> std::ops::Range<usize> {
        0..self.nodes.len()
    }

    pub(crate) fn node(&self, id: TaskId) -> Option<usize> {
        self.nodes.get_index_of(&id)
    }

    pub(crate) fn id(&self, node: usize) -> TaskId {
        self.nodes.keys()[node]
    }

    /// The task's entry in `deps.json`.
    pub(crate) fn listed(&self, node: usize) -> Option<&'a Task> {
        self.nodes[node]
    }

    /// The task's executions, as indices into the swimlane's rows.
    pub(crate) fn rows(&self, node: usize) -> &[usize] {
        self.rows.get(node)
    }

    /// Whether the capture has a graph. Without one, a task's neighbours are unknown, not absent.
    pub(crate) fn has_edges_recorded(&self) -> bool {
        self.capture.deps.is_some()
    }

    /// The tasks that it waits for, each once.
    pub(crate) fn producers(&self, node: usize) -> &[usize] {
        self.producers.get(node)
    }

    /// The tasks that wait for it, each once.
    pub(crate) fn consumers(&self, node: usize) -> &[usize] {
        self.consumers.get(node)
    }

    pub(crate) fn node_of_row(&self, row: usize) -> usize {
        self.row_nodes[row]
    }

    /// The function that a row ran, if the row or the graph says.
    pub(crate) fn function_of_row(&self, row: usize) -> Option<u32> {
        self.row_functions[row]
    }

    /// Whether the graph has the task of a row, with the function that the row ran.
    pub(crate) fn lists_row(&self, row: usize) -> bool {
        let (task, function) = (self.listed(self.row_nodes[row]), self.row_functions[row]);
        function.is_some() && task.is_some_and(|task| task.kernels.contains(&function))
    }

    /// A warning, if the graph and the swimlane are not of the same tasks.
    pub(crate) fn mismatch(&self) -> Option<String> {
        self.unlisted_rows().or_else(|| self.untimed_tasks())
    }

    /// Task ids start again in each run, so the graph of a longer run accounts for every row.
    fn untimed_tasks(&self) -> Option<String> {
        let swimlane = &self.capture.swimlane;
        if self.capture.is_partial || swimlane.lost.is_some_and(|lost| lost.total() != 0) {
            return None;
        }
        let phases = swimlane.schedulers.iter().flat_map(|it| &it.phases);
        let skips = phases.filter(|phase| phase.kind == PhaseKind::PredicatedSkip);
        let skipped = FxHashSet::from_iter(skips.filter_map(|phase| phase.task));
        let idle = self.nodes().filter(|&node| self.rows(node).is_empty());
        let mut untimed = (idle.filter_map(|node| self.listed(node)))
            .filter(|task| task.kernels != [None; 3] && !skipped.contains(&task.id));
        let first = untimed.next()?.id;
        Some(format!(
            "tasks of deps.json that have a kernel and no core slice, such as {first}: {}; the \
             files are from different runs, the run was cut short, or predicates were false",
            untimed.count() + 1
        ))
    }

    /// The error for a cycle of these nodes.
    pub(crate) fn cycle_error(&self, cycle: &[usize]) -> Error {
        const SHOWN: usize = 8;
        let step = |&node: &usize| format!("{} -> ", self.id(node));
        let shown = String::from_iter(cycle.iter().take(SHOWN).map(step));
        let rest = if cycle.len() > SHOWN { "... -> " } else { "" };
        Error::Cycle {
            path: self.capture.files[1].clone(),
            tasks: format!("{shown}{rest}{}", self.id(cycle[0])),
        }
    }

    fn unlisted_rows(&self) -> Option<String> {
        let rows = self.row_nodes.len();
        let unlisted = (0..rows).filter(|&row| !self.lists_row(row)).count();
        (self.has_edges_recorded() && unlisted != 0).then(|| {
            format!(
                "deps.json does not account for {unlisted} of {rows} core slices; it is incomplete \
                 or from another run, or they belong to a replayed graph"
            )
        })
    }

    /// The function that a task goes by: its first.
    pub(crate) fn function(&self, node: usize) -> Option<u32> {
        let listed = self.listed(node).into_iter().flat_map(|task| task.kernels);
        let ran = self.rows(node).iter().map(|&row| self.row_functions[row]);
        listed.chain(ran).flatten().next()
    }

    /// Whether the task only allocates: it has no row and no entry, and not for want of a record.
    pub(crate) fn is_allocation(&self, node: usize) -> bool {
        let swimlane = &self.capture.swimlane;
        // A task with no row may also be a dummy whose marker was lost.
        let has_every_row = !swimlane.tasks.is_empty()
            && (swimlane.lost).is_none_or(|lost| lost.tasks == 0 && lost.scheduler_phases == 0);
        let deps = self.capture.deps.as_ref();
        let has_every_entry = deps.is_some_and(|deps| deps.lost_records.unwrap_or(0) == 0);
        self.rows(node).is_empty()
            && self.listed(node).is_none()
            && (has_every_row || has_every_entry)
    }

    /// Whether the task has several blocks. Without its entry, rows that no one block fits say so.
    pub(crate) fn is_spmd(&self, node: usize) -> bool {
        if let Some(task) = self.listed(node) {
            return task.block_num > 1;
        }
        let swimlane = &self.capture.swimlane;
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
            (0, &[first, second]) => self.row_functions[first] == self.row_functions[second],
            _ => aics > 1 || rows.len() - aics > 2,
        }
    }

    pub(crate) fn function_name(&self, function: Option<u32>) -> FunctionName<'a> {
        let Some(id) = function else {
            return FunctionName::Unknown;
        };
        let name = self.capture.names.functions.get(&id);
        name.map_or(FunctionName::Numbered(id), |name| FunctionName::Given(name))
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

/// What reports call a function.
#[derive(Clone, Copy)]
pub(crate) enum FunctionName<'a> {
    /// The name map's name.
    Given(&'a str),
    /// `func_<id>_<letters>`. Perfetto ignores digits when it picks a colour; the letters count.
    Numbered(u32),
    /// `task`.
    Unknown,
}

impl fmt::Display for FunctionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Given(name) => f.write_str(name),
            Self::Numbered(id) => {
                write!(f, "func_{id}_")?;
                write_letters(f, id)
            }
            Self::Unknown => f.write_str("task"),
        }
    }
}

/// Counts like spreadsheet columns: `a` to `z`, then `aa`.
fn write_letters(f: &mut fmt::Formatter<'_>, number: u32) -> fmt::Result {
    if let Some(higher) = (number / 26).checked_sub(1) {
        write_letters(f, higher)?;
    }
    write!(f, "{}", char::from(b'a' + (number % 26) as u8))
}

/// A sorted set of members for each key, all in one allocation.
pub(crate) struct Groups {
    starts: Vec<usize>,
    members: Vec<usize>,
}

impl Groups {
    /// Groups `(key, member)` pairs whose keys are below `keys`.
    pub(crate) fn new(keys: usize, mut pairs: Vec<(usize, usize)>) -> Self {
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts = vec![0; keys + 1];
        for &(key, _) in &pairs {
            starts[key + 1] += 1;
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        let members = pairs.iter().map(|&(_, member)| member).collect();
        Self { starts, members }
    }

    pub(crate) fn get(&self, key: usize) -> &[usize] {
        &self.members[self.starts[key]..self.starts[key + 1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unnamed_functions_get_letters_like_spreadsheet_columns() {
        let names = [0, 25, 26, 701, 702].map(|id| FunctionName::Numbered(id).to_string());
        let expected = [
            "func_0_a",
            "func_25_z",
            "func_26_aa",
            "func_701_zz",
            "func_702_aaa",
        ];
        assert_eq!(names, expected);
    }

    #[test]
    fn groups_hold_each_member_once() {
        let groups = Groups::new(3, vec![(2, 5), (0, 9), (2, 1), (2, 5)]);
        assert_eq!(
            [0, 1, 2].map(|key| groups.get(key)),
            [&[9][..], &[], &[1, 5]]
        );
    }
}
