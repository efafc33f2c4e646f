//! A run's times by kernel and by task label.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use simpler_abi::TaskId;

use crate::model::schedule::Schedule;
use crate::model::sort::ColdSort;

/// The executions of one kernel, or of the tasks with one label.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The kernel's id, if the capture says. A label has none.
    #[serde(rename = "func_id")]
    pub function: Option<u32>,
    /// The kernel's name, or the label.
    pub name: String,
    /// How many executions there were. A wide task has one for each block and core.
    pub runs: u64,
    /// Their time in all.
    pub total_ns: u64,
    /// Their compute on the critical path; `None` without the graph.
    pub on_path_ns: Option<u64>,
    /// What halving their times would gain; `None` if that was not replayed.
    pub gain_if_halved_ns: Option<i128>,
    /// The longest execution's time and task.
    #[serde(skip)]
    pub(crate) slowest: (u64, TaskId),
}

/// For each step of the critical path, the row that it is charged to and its compute.
pub(super) type PathCompute = [(usize, u64)];

/// By falling time on the path, and then in all.
pub(super) fn by_kernel(schedule: Schedule<'_>, path: Option<&PathCompute>) -> Vec<Kernel> {
    let graph = schedule.graph;
    let key = |row| Some(graph.function_of_row(row));
    grouped(schedule, path, key, |it| {
        (it, graph.function_name(it).to_string())
    })
}

/// The same, for the tasks that have a label.
pub(super) fn by_label(schedule: Schedule<'_>, path: Option<&PathCompute>) -> Vec<Kernel> {
    let graph = schedule.graph;
    let key = |row| graph.task_label(graph.node_of_row(row));
    grouped(schedule, path, key, |label| (None, label.to_owned()))
}

fn grouped<K: Copy + Eq + Hash>(
    schedule: Schedule<'_>,
    path: Option<&PathCompute>,
    key: impl Fn(usize) -> Option<K>,
    describe: impl Fn(K) -> (Option<u32>, String),
) -> Vec<Kernel> {
    let mut groups = IndexMap::<K, Kernel, FxBuildHasher>::default();
    for (index, row) in schedule.swimlane.tasks.iter().enumerate() {
        let Some(key) = key(index) else { continue };
        let ns = schedule.nanos(row.end.since(row.start));
        let group = groups.entry(key).or_insert_with(|| {
            let (function, name) = describe(key);
            Kernel {
                function,
                name,
                runs: 0,
                total_ns: 0,
                on_path_ns: path.map(|_| 0),
                gain_if_halved_ns: None,
                slowest: (ns, row.task),
            }
        });
        group.runs += 1;
        group.total_ns = group.total_ns.saturating_add(ns);
        if ns > group.slowest.0 {
            group.slowest = (ns, row.task);
        }
    }
    for &(row, ns) in path.unwrap_or_default() {
        if let Some(total) = key(row).and_then(|key| groups[&key].on_path_ns.as_mut()) {
            *total += ns;
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.cold_sort_by_key(|it| (Reverse((it.on_path_ns, it.total_ns)), it.function));
    groups
}
