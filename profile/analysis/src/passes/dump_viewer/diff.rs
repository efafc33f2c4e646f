//! Finds where two dumps of one graph part ways.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use rustc_hash::FxHashMap;
use serde::Serialize;
use simpler_abi::TaskId;
use simpler_capture::args_dump::{Entry, Stage};
use simpler_capture::deps::Deps;

use super::compare::{Change, Verdict, compare};
use super::{Viewer, as_hex, short};
use crate::render::text::{Printable, counted};
use crate::{Error, locate};

/// What differs between two dumps.
#[derive(Debug, Serialize)]
pub struct Diff {
    order: Order,
    tasks: usize,
    equal_args: usize,
    /// In both dumps, without all their values in one.
    unknown_args: usize,
    /// In one dump only.
    unmatched_args: usize,
    /// Tasks with an argument that differs, in `order`.
    differing: Vec<TaskDiff>,
}

/// How the tasks were ordered.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Submission,
    /// As they ended in the first dump's run.
    Completion,
}

#[derive(Debug, Serialize)]
struct TaskDiff {
    #[serde(serialize_with = "as_hex")]
    task_id: TaskId,
    kernels: String,
    inputs: Side,
    outputs: Side,
    args: Vec<ArgDiff>,
}

/// A task's arguments at one stage, taken together: the last of these that holds for any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Side {
    Equal,
    Unknown,
    Different,
}

#[derive(Debug, Serialize)]
struct ArgDiff {
    stage: &'static str,
    arg_index: u32,
    #[serde(flatten)]
    change: Change,
}

/// One argument, as each dump has it.
type Pair<'a> = [Option<&'a Entry>; 2];
type Pairs<'a> = BTreeMap<(Stage, u32), Pair<'a>>;

impl Viewer {
    /// Compares the arguments that have the same task id, stage and index in both dumps.
    pub fn diff(&mut self, other: &Self) -> Result<Diff, Error> {
        let submitted = self.submission_order(other);
        let mut tasks = FxHashMap::<TaskId, Pairs<'_>>::default();
        for (side, viewer) in [&*self, other].into_iter().enumerate() {
            for entry in &viewer.dump.entries {
                let pairs = tasks.entry(entry.task).or_default();
                pairs.entry((entry.stage, entry.index)).or_default()[side] = Some(entry);
            }
        }
        let mut tasks = Vec::from_iter(tasks);
        let mut diff = Diff {
            order: sort(&mut tasks, &submitted),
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
            let problem = "no task has its outputs in both dumps; record both with --dump-args 2";
            return Err(Error::NotInDump(problem.to_owned()));
        }
        Ok(diff)
    }

    /// Each task's place in the graph beside either dump; empty if there is none.
    fn submission_order(&mut self, other: &Self) -> FxHashMap<TaskId, usize> {
        let folders = [self.capture_folder(), other.capture_folder()];
        for path in folders.iter().filter_map(|folder| locate::deps(folder)) {
            match Deps::read(&path) {
                Ok(deps) => return deps.tasks().iter().map(|it| it.id).zip(0..).collect(),
                Err(error) => (self.warnings).push(format!("{error}; so it gives no order")),
            }
        }
        FxHashMap::default()
    }
}

/// Ids give the order of submission within a ring, but not between rings.
fn sort(tasks: &mut [(TaskId, Pairs<'_>)], submitted: &FxHashMap<TaskId, usize>) -> Order {
    tasks.sort_unstable_by_key(|(id, _)| id.to_bits());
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
        let (mut sides, mut args) = ([None; 2], Vec::new());
        for (&(stage, arg_index), pair) in pairs {
            let (count, side) = match *pair {
                [Some(a), Some(b)] => match compare(viewers.map(|it| &it.dump), [a, b])? {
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
            kernels: viewers[0].kernels(entry),
            inputs,
            outputs: sides[1].unwrap_or(Side::Unknown),
            args,
        })
    }
}

impl Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self.order {
            Order::Submission => "in submission order",
            Order::Completion => "in order of completion",
        };
        let wrong = || (self.differing.iter()).filter(|it| it.outputs == Side::Different);
        match (wrong().next(), self.differing.first()) {
            (Some(task), _) => write!(f, "First task whose output differs, {order}: {task}")?,
            (_, Some(task)) => write!(f, "First task whose input differs, {order}: {task}")?,
            _ => {}
        }
        let tasks = counted(self.tasks, "task");
        match wrong().count() {
            0 => writeln!(f, "No output differs in {tasks}.")?,
            count => {
                let origins = wrong().filter(|it| it.inputs == Side::Equal).count();
                writeln!(
                    f,
                    "Outputs differ in {count} of {tasks}, {origins} with equal inputs."
                )?;
            }
        }
        let different: usize = self.differing.iter().map(|it| it.args.len()).sum();
        writeln!(
            f,
            "Arguments: {} equal, {different} different, {} without values, {} in one dump only.",
            self.equal_args, self.unknown_args, self.unmatched_args
        )
    }
}

impl Display for TaskDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ({})", self.task_id, Printable(&self.kernels))?;
        for arg in &self.args {
            writeln!(f, "  arg {} {}: {}", arg.arg_index, arg.stage, arg.change)?;
        }
        f.write_str(match self.inputs {
            Side::Equal => "Its inputs are equal, so the difference arose in this task.\n",
            Side::Different => "Its inputs differ, so the difference arose before it.\n",
            Side::Unknown => "The dumps do not hold enough to say that its inputs are equal.\n",
        })
    }
}
