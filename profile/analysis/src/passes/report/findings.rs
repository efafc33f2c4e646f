//! Runs each analysis that a capture's files allow.

use std::sync::OnceLock;

use indexmap::IndexSet;
use simpler_abi::TaskId;
use simpler_capture::log::span_names::DEVICE_WALL;

use super::inputs::Inputs;
use super::kernels::{self, Kernel};
use crate::model::host_run::HostRun;
use crate::model::profile::in_parallel;
use crate::model::schedule::Schedule;
use crate::model::sim_clock::SimCaveat;
use crate::model::sort::ColdSort;
use crate::passes::blame::{Blame, Cause};
use crate::passes::dump_viewer::{Filter, Listing, Viewer};
use crate::passes::scope_stats_plot::Peak;
use crate::passes::what_if::Limit;
use crate::passes::{critical_path, hazards, sched_overhead, what_if};
use crate::{Error, Profile};

/// Above so many executions, or tasks in the graph, the search for hazards would take longer than the
/// rest, and is left to its own command. Only the replays that the advice needs are made.
const LARGE: usize = 20_000;
/// How many kernels are replayed at half their time.
const HALVED: usize = 5;
/// A ring that never got this full made no submit wait.
const FULL: f64 = 0.5;

/// How much of a capture to analyse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Enough for its verdict.
    Verdict,
    Full,
}

pub(crate) struct Findings<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) inputs: Inputs,
    pub(crate) host: Option<HostRun>,
    /// `None` unless a kernel was timed.
    pub(crate) device: Option<Device<'a>>,
    /// `None` if there is no graph, or it is [`LARGE`].
    pub(crate) hazards: Option<Result<hazards::Report, Error>>,
    pub(crate) arguments: Option<Arguments>,
    pub(crate) warnings: IndexSet<String>,
}

pub(crate) struct Device<'a> {
    pub(crate) schedule: Schedule<'a>,

    /// Never empty. The one [most worth tuning](Self::best_kernel) is the first.
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) labels: Vec<Kernel>,
    pub(crate) path: Option<(critical_path::Report, Blame)>,
    /// For each step of the critical path, its longest row.
    pub(crate) path_rows: Vec<usize>,
    pub(crate) overhead: Option<sched_overhead::Report>,
    /// `None` unless the run was replayed, and the replay fits it.
    pub(crate) what_if: Option<what_if::Report>,
}

/// The size of an args dump, and one of its tasks.
pub(crate) struct Arguments {
    pub(crate) count: usize,
    pub(crate) tasks: usize,
    pub(crate) sample: Option<(TaskId, Listing)>,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(profile: &'a Profile, mut inputs: Inputs, depth: Depth) -> Self {
        let mut warnings = IndexSet::from_iter(profile.warnings.iter().cloned());
        warnings.extend(inputs.warnings.drain(..));
        let is_timed = !profile.swimlane.tasks.is_empty();
        if profile.has_swimlane() && !is_timed && inputs.failure.is_none() {
            warnings.insert("the swimlane records no task on any core".to_owned());
        }
        let device = is_timed.then(|| Device::new(profile, &inputs, depth, &mut warnings));
        let slowest = device.as_ref().map(|it| it.kernels[0].slowest.1);
        let mut dump = inputs.dump.take();
        if let Some((dump, deps)) = dump.as_mut().zip(profile.deps.as_ref()) {
            dump.use_graph(deps);
        }
        let arguments = dump.as_ref().map(|it| Arguments::new(it, slowest));
        warnings.extend(dump.into_iter().flat_map(|it| it.warnings));
        let host = profile.host_run();
        if inputs.failure.is_none() {
            warnings.extend(log_warnings(profile, host));
        }
        Self {
            profile,
            inputs,
            host,
            device,
            hazards: (depth == Depth::Full)
                .then(|| find_hazards(profile))
                .flatten(),
            arguments,
            warnings,
        }
    }

    /// A log says so too, and may be all that there is.
    pub(crate) fn is_virtual(&self) -> bool {
        let logged = || self.host?.invocation(self.profile.runs()?);
        self.profile.is_virtual() || logged().is_some_and(|run| run.is_virtual)
    }

    pub(crate) fn fullest_ring(&self) -> Option<&Peak> {
        self.inputs.scopes.as_ref()?.report.pressure()
    }
}

/// What is wrong with a log whose run was guessed. The other runs of a log do not concern a
/// capture that says which is its own.
fn log_warnings(profile: &Profile, host: Option<HostRun>) -> Vec<String> {
    let Some(runs) = profile.runs() else {
        return Vec::new();
    };
    let mut warnings = runs.warnings.clone();
    if host.is_some() && profile.run_id().is_some() {
        return warnings;
    }
    let all = || runs.invocations.iter().filter(|it| runs.is_run(it));
    let device = runs.spans_named(DEVICE_WALL);
    let unfinished = all().filter(|it| it.root.is_none()).count();
    let untimed = all().filter(|it| it.root.is_some() && device(it).is_none());
    for (count, what) in [
        (unfinished, "runs in the log that never finished"),
        (
            untimed.count(),
            "runs in the log with no device times, as a run that fails has none",
        ),
    ] {
        warnings.extend((count != 0).then(|| format!("{what}: {count}")));
    }
    if host.is_none() && !profile.swimlane.tasks.is_empty() && all().next().is_some() {
        warnings.push("no run in the log fits the swimlane, so the host's time is left out".into());
    }
    warnings
}

fn find_hazards(profile: &Profile) -> Option<Result<hazards::Report, Error>> {
    let deps = profile.deps.as_ref()?;
    let is_small = deps.submitted().max(profile.swimlane.tasks.len() / 8) <= LARGE
        && deps.edges().len() <= 8 * LARGE;
    is_small.then(|| hazards::find(profile))
}

impl<'a> Device<'a> {
    fn new(
        profile: &'a Profile,
        inputs: &Inputs,
        depth: Depth,
        warnings: &mut IndexSet<String>,
    ) -> Self {
        let schedule = profile.schedule();
        let may_have_filled = inputs.scopes.as_ref().is_none_or(|it| {
            let report = &it.report;
            let is_full = report
                .pressure()
                .is_some_and(|peak| peak.fullness() >= FULL);
            is_full || report.fatal || !report.warnings.is_empty()
        });

        // A replay knows nothing of the simulator's waits for a CPU.
        let can_replay = depth == Depth::Full
            && inputs.failure.is_none()
            && matches!(
                profile.sim_caveat(),
                None | Some(SimCaveat::Modelled { .. })
            );
        let blame = OnceLock::new();
        let blamed = || blame.get_or_init(|| Blame::new(schedule, may_have_filled));
        let analyse = || {
            blamed();
            let path = critical_path::Report::new(&schedule, critical_path::TOLERANCE);
            match &path {
                Ok(path) => warnings.extend(path.warnings.iter().cloned()),
                // The profile has warned that it has no graph.
                Err(_) if profile.deps.is_none() => {}
                Err(error) => _ = warnings.insert(error.spelled(profile.language)),
            }
            let path = path.ok();
            let compute = path.as_ref().map(|it| path_compute(schedule, it));
            let overhead = (depth == Depth::Full)
                .then(|| sched_overhead::Report::new(&schedule, || blamed().scheduler()).ok());
            if can_replay {
                // The page needs them, and this thread would only wait for the replays.
                schedule.graph.links();
            }
            let device = Self {
                schedule,
                kernels: kernels::by_kernel(schedule, compute.as_deref()),
                labels: kernels::by_label(schedule, compute.as_deref()),
                path: None,
                path_rows: compute.iter().flatten().map(|it| it.0).collect(),
                overhead: overhead.flatten(),
                what_if: None,
            };
            (device, path)
        };
        let replay = || can_replay.then(|| replay(schedule, blamed)).flatten();
        let ((mut device, path), what_if) = in_parallel(analyse, replay);
        device.path = path.zip(blame.into_inner());
        device.what_if = what_if;
        device.rank_kernels();
        device
    }

    fn rank_kernels(&mut self) {
        let Some(what_if) = &self.what_if else { return };
        for kernel in &mut self.kernels {
            let halving = what_if
                .halvings
                .iter()
                .find(|it| it.func_id == kernel.function);
            kernel.gain_if_halved_ns = halving.map(|it| it.prediction.gain_ns);
        }
        if let Some(best) = what_if.best_halving() {
            self.kernels
                .cold_sort_by_key(|kernel| kernel.function != best.func_id);
        }
    }

    /// The kernel most worth tuning: the one whose halving gains most, as `what-if` finds.
    pub(crate) fn best_kernel(&self) -> Option<&Kernel> {
        self.what_if
            .as_ref()?
            .best_halving()
            .map(|_| &self.kernels[0])
    }
}

/// `blame` is asked for only after the first replay, so that another thread can find it meanwhile.
fn replay<'a>(
    schedule: Schedule<'_>,
    blame: impl FnOnce() -> &'a Blame,
) -> Option<what_if::Report> {
    let is_large = schedule.swimlane.tasks.len() > LARGE;
    let limits = || {
        let totals = blame().totals();
        let limits = [
            (Limit::Scheduler, Cause::Scheduler),
            (Limit::Cores, Cause::Cores),
            (Limit::Rings, Cause::Ring),
            (Limit::Orchestrator, Cause::Orchestrator),
        ];
        // The page of a small run shows these two in any case.
        let is_shown = |limit| !is_large && matches!(limit, Limit::Scheduler | Limit::Cores);
        let wanted = (limits.into_iter()).filter(|it| totals.contains_key(&it.1) || is_shown(it.0));
        wanted.map(|it| it.0).collect()
    };
    let top = if is_large { 1 } else { HALVED };
    what_if::Report::advising(&schedule, top, limits)
}

fn path_compute(schedule: Schedule<'_>, path: &critical_path::Report) -> Vec<(usize, u64)> {
    let rows = &schedule.swimlane.tasks;
    let steps = path.observed_path.steps.iter().filter_map(|step| {
        let own = schedule
            .graph
            .rows(schedule.graph.node(step.task.task)?)
            .iter();
        let longest = own.max_by_key(|&&row| rows[row].end.since(rows[row].start))?;
        Some((*longest, step.compute_ns))
    });
    steps.collect()
}

impl Arguments {
    /// Lists the task `wanted`, or else the first. A dump can be far larger than all else, so no
    /// other task's bytes are read.
    fn new(viewer: &Viewer, wanted: Option<TaskId>) -> Self {
        let mut tasks = Vec::from_iter(viewer.entries().iter().map(|entry| entry.task));
        let count = tasks.len();
        let task = wanted.filter(|it| tasks.contains(it));
        let task = task.or(tasks.first().copied());
        tasks.cold_sort_by(Ord::cmp);
        tasks.dedup();
        let filter = Filter {
            task,
            ..Filter::default()
        };
        Self {
            count,
            tasks: tasks.len(),
            sample: task.and_then(|task| Some((task, viewer.list(&filter).ok()?))),
        }
    }
}
