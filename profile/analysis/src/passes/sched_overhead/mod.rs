//! `sched-overhead-analysis`: whether the scheduler or the graph held a run back, and where.

mod cores;
mod idle;
mod loops;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::model::basis::Basis;
use crate::model::overhead::states_of;
use crate::model::profile::in_parallel;
use crate::model::schedule::{Schedule, Timed, total};
use crate::model::share::Share;
use crate::passes::blame::SchedulerVerdict;
use crate::{Error, Setting, TaskCounts};

pub(crate) use cores::{Distribution, Switches};
pub(crate) use idle::Overhead;
pub(crate) use loops::Schedulers;

/// The six parts of the analysis. `Display` gives the command's report, without the warnings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    #[serde(flatten)]
    pub(crate) basis: Basis,
    /// Whether the scheduler held the run back. `report` gives the same verdict.
    pub scheduler: SchedulerVerdict,
    /// How many tasks ran a kernel.
    pub tasks: usize,
    pub(crate) task_counts: TaskCounts,
    /// Their rows: a MIX or SPMD task has several.
    pub(crate) executions: usize,
    /// From the first kernel's start to the last one's end.
    pub window_ns: u64,
    /// Over every core of the chip.
    pub(crate) overhead: Overhead,
    /// Over the cores that ran anything.
    pub(crate) overhead_on_used_cores: Overhead,
    pub(crate) switches: Switches,
    pub(crate) head: Distribution,
    pub(crate) tail: Distribution,
    /// `None` if no phase was recorded, as below level 3.
    pub(crate) schedulers: Option<Schedulers>,
    pub(crate) path: Path,
    /// What the figures lack. They may quote a file: show them as
    /// [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

/// The chain of last producers that leads to the last finish. Shares are of its span.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Path {
    pub(crate) tasks: usize,
    /// From its earliest start to that finish.
    pub(crate) span_ns: u64,
    pub(crate) compute: Share,
    /// All that the chain waited for between and inside its tasks, and the first task's dispatch.
    pub(crate) scheduler: Share,
    pub(crate) other: Share,
}

impl Report {
    /// `verdict` is called only for a capture that will do.
    pub(crate) fn new(
        schedule: &Schedule<'_>,
        verdict: impl FnOnce() -> SchedulerVerdict + Send,
    ) -> Result<Self, Error> {
        let (basis, warnings) = Basis::check(schedule)?;
        let swimlane = schedule.swimlane;
        let undispatched = || {
            Error::unrecorded(
                format!("{} has no dispatch times", basis.inputs[0]),
                Setting::ChipSwimlane(2),
            )
        };
        let (head, tail) = cores::head_and_tail(schedule).ok_or_else(undispatched)?;

        let task_counts = schedule.graph.task_counts();
        let has_phases = swimlane.schedulers.iter().any(|it| !it.phases.is_empty());
        let ((states, switches), (scheduler, schedulers)) = in_parallel(
            || {
                let states = states_of(schedule);
                let switches = Switches::new(schedule, &states);
                (states, switches)
            },
            || {
                (
                    verdict(),
                    has_phases.then(|| Schedulers::new(schedule, tail.mean_ns)),
                )
            },
        );
        let [overhead, overhead_on_used_cores] =
            Overhead::of_all_and_used_cores(schedule, &states, scheduler.state);
        Ok(Self {
            basis,
            scheduler,
            tasks: task_counts.tasks,
            task_counts,
            executions: swimlane.tasks.len(),
            window_ns: schedule.makespan_ns(),
            overhead,
            overhead_on_used_cores,
            switches,
            schedulers,
            head,
            tail,
            path: Path::new(schedule),
            warnings,
        })
    }
}

impl Path {
    fn new(schedule: &Schedule<'_>) -> Self {
        let last = schedule.tasks().max_by_key(|(_, times)| times.finish);
        let before = |&(node, _): &Timed| schedule.last_producer(node);
        let back = Vec::from_iter(std::iter::successors(last, before));

        let waits = back.windows(2).map(|it| it[0].1.start.since(it[1].1.end));
        let block_waits =
            (back.iter()).map(|&(node, it)| it.duration().since(schedule.compute(node)));
        let first = back.last().map(|it| it.1).filter(|it| it.dispatch.0 != 0);
        let launch = first.map(|first| first.start.since(first.dispatch));
        let scheduler = schedule.nanos(total(waits.chain(block_waits).chain(launch)));
        let compute = schedule.nanos(total(back.iter().map(|it| schedule.compute(it.0))));
        let ends = last.zip(back.iter().map(|it| it.1.start).min());
        let span_ns = ends.map_or(0, |((_, it), start)| schedule.nanos(it.finish.since(start)));
        let other = span_ns.saturating_sub(compute.saturating_add(scheduler));
        Self {
            tasks: back.len(),
            span_ns,
            compute: Share::new(compute, span_ns),
            scheduler: Share::new(scheduler, span_ns),
            other: Share::new(other, span_ns),
        }
    }
}

pub(crate) fn per(amount: f64, count: u64) -> Option<f64> {
    (count != 0).then(|| amount / count as f64)
}
