//! Finds where two dumps of one graph part ways.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;
use simpler_abi::TaskId;
use simpler_capture::FilePath;
use simpler_capture::args_dump::{Entry, Stage};

use super::compare::{Change, Verdict, compare};
use super::{Viewer, as_hex, short};
use crate::model::sort::ColdSort;
use crate::{Error, Setting};

/// What differs between two dumps.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The manifest of the first dump.
    #[serde(skip)]
    pub input: FilePath,
    /// What the user should be told.
    #[serde(skip)]
    pub warnings: Vec<String>,
    pub(crate) order: Order,
    pub(crate) tasks: usize,
    pub(crate) equal_args: usize,
    /// In both dumps, without all their values in one.
    pub(crate) unknown_args: usize,
    /// In one dump only.
    pub(crate) unmatched_args: usize,
    /// Tasks with an argument that differs, in `order`.
    pub(crate) differing: Vec<TaskDiff>,
}

/// How the tasks were ordered.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Submission,
    /// As they ended in the first dump's run.
    Completion,
}

#[derive(Debug, Serialize)]
pub(crate) struct TaskDiff {
    #[serde(serialize_with = "as_hex")]
    pub(crate) task_id: TaskId,
    pub(crate) task: String,
    pub(crate) kernels: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    pub(crate) inputs: Side,
    pub(crate) outputs: Side,
    pub(crate) args: Vec<ArgDiff>,
}

/// A task's arguments at one stage, taken together: the last of these that holds for any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Side {
    Equal,
    Unknown,
    Different,
}

#[derive(Debug, Serialize)]
pub(crate) struct ArgDiff {
    pub(crate) stage: &'static str,
    pub(crate) arg_index: u32,
    #[serde(flatten)]
    pub(crate) change: Change,
}

/// One argument, as each dump has it.
type Pair<'a> = [Option<&'a Entry>; 2];
type Pairs<'a> = BTreeMap<(Stage, u32), Pair<'a>>;

impl Viewer {
    /// Compares the arguments that have the same task id, stage and index in both dumps.
    pub(crate) fn diff(&self, other: &Self) -> Result<Diff, Error> {
        let ordered = if self.submitted.is_empty() {
            other
        } else {
            self
        };
        let mut tasks = FxHashMap::<TaskId, Pairs<'_>>::default();
        for (side, viewer) in [self, other].into_iter().enumerate() {
            for entry in &viewer.dump.entries {
                let pairs = tasks.entry(entry.task).or_default();
                pairs.entry((entry.stage, entry.index)).or_default()[side] = Some(entry);
            }
        }
        let mut tasks = Vec::from_iter(tasks);
        let mut diff = Diff {
            input: self.manifest().into(),
            warnings: [&self.warnings[..], &other.warnings].concat(),
            order: sort(&mut tasks, &ordered.submitted),
            tasks: tasks.len(),
            equal_args: 0,
            unknown_args: 0,
            unmatched_args: 0,
            differing: Vec::new(),
        };
        let mut outputs_compared = false;
        for (_, pairs) in &tasks {
            let task = diff.compare_task([self, other], pairs)?;
            outputs_compared |= task.outputs != Side::Unknown;
            if !task.args.is_empty() {
                diff.differing.push(task);
            }
        }
        if !outputs_compared && diff.differing.is_empty() {
            let problem = "no task has its outputs in both dumps";
            return Err(Error::unrecorded(problem, Setting::DumpArgs));
        }
        Ok(diff)
    }
}

/// Ids give the order of submission within a ring, but not between rings.
fn sort(tasks: &mut [(TaskId, Pairs<'_>)], submitted: &FxHashMap<TaskId, usize>) -> Order {
    tasks.cold_sort_by_key(|(id, _)| id.to_bits());
    if tasks.is_sorted_by(|a, b| a.0.ring() == b.0.ring()) {
        return Order::Submission;
    }
    if tasks.iter().all(|(id, _)| submitted.contains_key(id)) {
        tasks.sort_by_cached_key(|(id, _)| submitted[id]);
        return Order::Submission;
    }
    // A consumer is dumped after its producers. Files without stamps are in order of arrival.
    let when = |it: &Entry| {
        let offset = (it.bin_size > 0).then_some(it.bin_offset);
        it.taken_at.map(|cycles| cycles.0).or(offset)
    };
    tasks.sort_by_cached_key(|(_, pairs)| {
        let last = pairs.values().filter_map(|it| when(it[0]?)).max();
        last.unwrap_or(u64::MAX)
    });
    Order::Completion
}

impl Diff {
    /// Whether an argument differs, or is in only one of the dumps.
    pub fn differs(&self) -> bool {
        !self.differing.is_empty() || self.unmatched_args > 0
    }

    fn compare_task(
        &mut self,
        viewers: [&Viewer; 2],
        pairs: &Pairs<'_>,
    ) -> Result<TaskDiff, Error> {
        let mut sides = [None; 2];
        let mut args = Vec::new();
        for (&(stage, arg_index), pair) in pairs {
            let (count, side) = match *pair {
                [Some(a), Some(b)] => match compare(viewers, a, b)? {
                    Verdict::Equal => (Some(&mut self.equal_args), Side::Equal),
                    Verdict::Unknown => (Some(&mut self.unknown_args), Side::Unknown),
                    Verdict::Differs(change) => {
                        args.push(ArgDiff {
                            stage: short(stage),
                            arg_index,
                            change,
                        });
                        (None, Side::Different)
                    }
                },
                _ => (Some(&mut self.unmatched_args), Side::Unknown),
            };
            if let Some(count) = count {
                *count += 1;
            }
            sides[stage as usize] = sides[stage as usize].max(Some(side));
        }
        // Level 1 leaves arguments out, so equal ones say nothing of the rest.
        let lists_all = |it: &&Viewer| it.dump.level != Some(1) && it.dump.dropped_records == 0;
        let inputs = match (sides[0], viewers.iter().all(lists_all)) {
            (None | Some(Side::Equal), true) => Side::Equal,
            (Some(Side::Different), _) => Side::Different,
            _ => Side::Unknown,
        };
        let entry = pairs.values().flatten().flatten().next();
        let entry = entry.expect("a task is known by its entries");
        Ok(TaskDiff {
            task_id: entry.task,
            task: entry.task.to_string(),
            kernels: viewers[0].kernels(entry),
            label: viewers.iter().find_map(|it| it.task_label(entry)).cloned(),
            inputs,
            outputs: sides[1].unwrap_or(Side::Unknown),
            args,
        })
    }
}
