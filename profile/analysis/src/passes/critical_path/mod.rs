//! `critical-path`: the chain of tasks that set the makespan, and the chain that bounds it below.

mod observed;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use simpler_abi::{Cycles, TaskId};
use simpler_capture::FilePath;

use crate::model::basis::Basis;
use crate::model::schedule::{Schedule, Times};
use crate::model::share::Share;
use crate::model::sort::ColdSort;
use crate::{Error, TaskCounts};

pub(crate) use crate::model::chain::TOLERANCE;

/// The two paths of one run. `Display` gives a line that sums them up.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The name of the capture's folder.
    pub name: String,
    #[serde(flatten)]
    pub(crate) basis: Basis,
    /// How many tasks ran a kernel.
    pub tasks: usize,
    pub(crate) task_counts: TaskCounts,
    #[serde(flatten)]
    pub(crate) edges: Edges,
    /// From the first kernel's start to the last one's end.
    pub makespan_ns: u64,
    pub(crate) launch: Launch,
    pub(crate) static_path: StaticPath,
    pub(crate) observed_path: ObservedPath,
    /// The files that were written; the Markdown report is the first.
    pub outputs: Vec<FilePath>,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// The distinct edges that lead from and to a task that ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Edges {
    /// Straight from one to the other.
    #[serde(rename = "edges")]
    pub(crate) direct: usize,
    /// Through tasks that reached no core.
    #[serde(rename = "bridged_edges")]
    pub(crate) bridged: usize,
    /// Left out of both counts and both paths, as the stamps contradict them.
    #[serde(rename = "dropped_edges")]
    pub(crate) dropped: usize,
}

/// The time before the makespan begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Launch {
    /// The device's earliest stamp: a `submit`, a `dispatch` or a `receive`.
    pub(crate) since: &'static str,
    pub(crate) ns: u64,
}

/// The longest chain.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct StaticPath {
    pub(crate) length: Share,
    pub(crate) steps: Vec<ChainStep>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ChainStep {
    #[serde(flatten)]
    pub(crate) task: PathTask,
    pub(crate) compute_ns: u64,
}

/// The chain that the last task really waited for. Compute and stall add up to the makespan.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ObservedPath {
    pub(crate) compute: Share,
    pub(crate) stall: Share,
    /// Every class, the costliest first.
    #[serde(serialize_with = "as_object")]
    pub(crate) stall_by_class: [(Stall, Share); 4],
    /// By falling compute.
    pub(crate) families: Vec<Family>,
    pub(crate) steps: Vec<Step>,
}

/// A task on a path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PathTask {
    /// Its id.
    #[serde(serialize_with = "as_label")]
    pub task: TaskId,
    /// Its first kernel.
    pub name: String,
    /// The label that it was submitted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// From its first start to its last end.
    pub duration_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Step {
    #[serde(flatten)]
    pub(crate) task: PathTask,
    /// Its compute, as far as no earlier step covers that.
    pub(crate) compute_ns: u64,
    /// The gap before it, and `block_wait_ns`.
    pub(crate) stall_ns: u64,
    /// The part of its duration that is not compute.
    pub(crate) block_wait_ns: u64,
    /// What the gap before it waited for.
    pub(crate) class: Stall,
}

/// What a step waited for. Of two that end together, the greater is blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stall {
    /// Nothing that was recorded: it is the first step.
    FrontGap,
    /// The task before it on its core.
    CoreWait,
    /// A producer.
    DataWait,
    /// Inside a wide task: its blocks' dispatch, or cores that other tasks held.
    BlockWait,
}

impl Stall {
    pub(crate) const ALL: [Self; 4] = [
        Self::DataWait,
        Self::CoreWait,
        Self::FrontGap,
        Self::BlockWait,
    ];
}

impl Step {
    /// The part of its stall that is of this class.
    pub(crate) fn stall_of(&self, class: Stall) -> u64 {
        match class {
            Stall::BlockWait => self.block_wait_ns,
            _ if class == self.class => self.stall_ns - self.block_wait_ns,
            _ => 0,
        }
    }
}

/// The steps with one label, or else those whose kernels differ only in a number or a core kind at the end of their names.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Family {
    pub(crate) name: String,
    pub(crate) compute: Share,
    pub(crate) stall_ns: u64,
    pub(crate) count: usize,
}

impl Report {
    /// The longest chain's compute, which no scheduler can beat.
    pub fn longest_chain_ns(&self) -> u64 {
        self.static_path.length.ns
    }

    /// The tasks of the longest chain, from first to last.
    pub fn longest_chain(&self) -> impl Iterator<Item = &PathTask> {
        self.static_path.steps.iter().map(|step| &step.task)
    }

    /// The compute on the observed path. The rest of the makespan is stall.
    pub fn compute_ns(&self) -> u64 {
        self.observed_path.compute.ns
    }

    /// The tasks of the observed path, from first to last.
    pub fn observed_tasks(&self) -> impl Iterator<Item = &PathTask> {
        self.observed_path.steps.iter().map(|step| &step.task)
    }

    /// A task may seem to start `tolerance` ticks before its producer ends.
    pub(crate) fn new(schedule: &Schedule<'_>, tolerance: u64) -> Result<Self, Error> {
        let (basis, mut warnings) = Basis::check(schedule)?;
        let paths = Paths {
            schedule,
            tolerance: Cycles(tolerance),
        };
        let task_counts = schedule.graph.task_counts();
        let edges = paths.edges();
        if edges.dropped != 0 {
            warnings.push(format!(
                "edges left out, as the consumer starts before the producer ends: {}; deps.json \
                 may be from another run, or the cores' clocks differ by more than the tolerance",
                edges.dropped
            ));
        }
        Ok(Self {
            name: String::new(),
            basis,
            tasks: task_counts.tasks,
            task_counts,
            edges,
            makespan_ns: schedule.makespan_ns(),
            launch: paths.launch(),
            static_path: paths.static_path(),
            observed_path: ObservedPath::new(paths.observed_steps(), schedule.makespan_ns()),
            outputs: Vec::new(),
            warnings,
        })
    }
}

#[derive(Clone, Copy)]
struct Paths<'a> {
    schedule: &'a Schedule<'a>,
    tolerance: Cycles,
}

impl Paths<'_> {
    /// Whether something that ended then can be what a task waited for.
    fn is_in_time(self, end: Cycles, task: Times) -> bool {
        end.since(task.start) <= self.tolerance
    }

    fn precedes(self, producer: Times, consumer: Times) -> bool {
        producer.precedes(consumer, self.tolerance)
    }

    fn edges(self) -> Edges {
        let schedule = self.schedule;
        let mut edges = Edges::default();
        for (node, consumer) in schedule.tasks() {
            for &producer in schedule.graph.producers(node) {
                match schedule.stand_in(producer) {
                    None => {}
                    Some((_, times)) if !self.precedes(times, consumer) => edges.dropped += 1,
                    Some((ran, _)) if ran == producer => edges.direct += 1,
                    Some(_) => edges.bridged += 1,
                }
            }
        }
        edges
    }

    fn launch(self) -> Launch {
        let Schedule {
            swimlane,
            first_start,
            ..
        } = *self.schedule;
        let submits = swimlane.orchestrators.iter().flatten();
        let rows = swimlane.tasks.iter();
        let stamps = (submits.map(|submit| (submit.start, "submit")))
            .chain(rows.flat_map(|row| [(row.dispatch, "dispatch"), (row.receive, "receive")]));
        let earliest = stamps.filter(|it| it.0.0 != 0).min_by_key(|it| it.0);
        let (stamp, since) = earliest.unwrap_or((first_start, "receive"));
        let ns = self.schedule.nanos(first_start.since(stamp));
        Launch { since, ns }
    }

    fn static_path(self) -> StaticPath {
        let schedule = self.schedule;
        let chain = schedule.longest_chain_within(self.tolerance);
        let timed = chain.nodes.iter().filter_map(|&node| schedule.timed(node));
        let steps = timed.map(|(node, times)| ChainStep {
            task: self.task(node, times),
            compute_ns: schedule.nanos(schedule.compute(node)),
        });
        StaticPath {
            length: Share::new(schedule.nanos(chain.length), schedule.makespan_ns()),
            steps: steps.collect(),
        }
    }

    fn task(self, node: usize, times: Times) -> PathTask {
        let graph = self.schedule.graph;
        PathTask {
            task: graph.id(node),
            name: graph.function_name(graph.function(node)).to_string(),
            label: graph.task_label(node).map(str::to_owned),
            duration_ns: self.schedule.nanos(times.duration()),
        }
    }
}

impl ObservedPath {
    fn new(steps: Vec<Step>, makespan_ns: u64) -> Self {
        let share = |ns| Share::new(ns, makespan_ns);
        let mut stall_by_class = Stall::ALL.map(|class| {
            (
                class,
                share(steps.iter().map(|step| step.stall_of(class)).sum()),
            )
        });
        stall_by_class.cold_sort_by_key(|(_, stall)| Reverse(stall.ns));
        let mut families = IndexMap::new();
        for step in &steps {
            let label = step.task.label.as_deref();
            let name = label.unwrap_or_else(|| family(&step.task.name));
            let family = families.entry(name).or_insert_with(|| Family {
                name: name.to_owned(),
                compute: share(0),
                stall_ns: 0,
                count: 0,
            });
            family.compute.ns += step.compute_ns;
            family.stall_ns += step.stall_ns;
            family.count += 1;
        }
        let mut families = Vec::from_iter(families.into_values());
        families.cold_sort_by_key(|family| Reverse(family.compute.ns));
        Self {
            compute: share(steps.iter().map(|step| step.compute_ns).sum()),
            stall: share(steps.iter().map(|step| step.stall_ns).sum()),
            stall_by_class,
            families,
            steps,
        }
    }
}

/// A name less a final `_aic` or `_aiv`, and then less a final `_<digits>`.
fn family(name: &str) -> &str {
    let mut stripped = ["_aic", "_aiv"]
        .iter()
        .filter_map(|it| name.strip_suffix(it));
    let stem = stripped.next().unwrap_or(name);
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let numbered = stem.rsplit_once('_').filter(|(_, end)| is_number(end));
    let stem = numbered.map_or(stem, |(stem, _)| stem);
    if stem.is_empty() { name } else { stem }
}

fn as_label<S: Serializer>(task: &TaskId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(task)
}

fn as_object<S: Serializer>(pairs: &[(Stall, Share); 4], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(*pairs)
}
