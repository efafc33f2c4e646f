//! Runs each analysis that the inputs allow.

use std::cmp::Reverse;
use std::{panic, thread};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use simpler_abi::{Cycles, TaskId};
use simpler_capture::log::span_names::DEVICE_WALL;

use super::blame::Blame;
use super::inputs::Inputs;
use crate::Error;
use crate::model::host_run::HostRun;
use crate::model::schedule::Schedule;
use crate::passes::critical_path;
use crate::passes::deps_viewer::Graph;
use crate::passes::dump_viewer::{Filter, Viewer};
use crate::passes::hazards;
use crate::passes::sched_overhead;
use crate::passes::scope_stats_plot::Peak;
use crate::passes::swimlane_converter::Statistics;
use crate::passes::what_if;
use crate::render::text::{Table, counted};
use crate::trace::converter::SimCaveat;

/// Above so many executions, or tasks in the graph, the replays of `what-if`, the search for hazards
/// and the graph's picture would each take longer than the rest. Their own commands do them.
pub(super) const LARGE: usize = 20_000;
/// How many kernels are replayed at half their time.
const HALVED: usize = 5;
/// A ring that never got this full made no submit wait.
const FULL: f64 = 0.5;

pub(super) struct Findings<'a> {
    pub(super) inputs: &'a Inputs,
    pub(super) host: Option<HostRun>,
    /// `None` unless a kernel was timed.
    pub(super) device: Option<Device<'a>>,
    pub(super) graph: Option<GraphFindings<'a>>,
    pub(super) arguments: Option<Arguments>,
    pub(super) warnings: IndexSet<String>,
}

pub(super) struct Device<'a> {
    pub(super) schedule: &'a Schedule<'a>,
    pub(super) sim_caveat: Option<SimCaveat>,
    pub(super) statistics: Statistics,
    /// By falling time on the path, and then in all. Never empty.
    pub(super) kernels: Vec<Kernel>,
    pub(super) path: Option<(critical_path::Report, Blame)>,
    pub(super) overhead: Option<sched_overhead::Report>,
    pub(super) what_if: Option<what_if::Report>,
}

pub(super) struct Kernel {
    pub(super) function: Option<u32>,
    pub(super) name: String,
    pub(super) runs: u64,
    pub(super) total_ns: u64,
    pub(super) on_path_ns: Option<u64>,
    /// Its longest run.
    pub(super) slowest: (u64, TaskId),
}

pub(super) struct GraphFindings<'a> {
    pub(super) tasks: usize,
    /// `None` if it is [`LARGE`].
    pub(super) drawn: Option<Graph<'a>>,
    pub(super) hazards: Option<Result<hazards::Report, Error>>,
}

/// The size of an args dump, and one of its tasks.
pub(super) struct Arguments {
    pub(super) count: usize,
    pub(super) tasks: usize,
    pub(super) sample: Option<(TaskId, Table)>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(
        inputs: &'a Inputs,
        schedule: Option<&'a Schedule<'a>>,
        mut dump: Option<Viewer>,
    ) -> Self {
        let mut warnings = IndexSet::from_iter(inputs.warnings.iter().cloned());
        let timed = schedule.filter(|it| !it.swimlane.tasks.is_empty());
        if schedule.is_some() && timed.is_none() {
            warnings.insert("the swimlane records no task on any core".to_owned());
        }
        let device = timed.map(|it| Device::new(it, inputs, &mut warnings));
        let slowest = device.as_ref().map(|it| it.kernels[0].slowest.1);
        let arguments = dump.as_mut().map(|it| Arguments::new(it, slowest));
        warnings.extend(dump.into_iter().flat_map(|it| it.warnings));
        Self {
            inputs,
            host: host_run(inputs, timed, &mut warnings),
            device,
            graph: GraphFindings::new(inputs),
            arguments,
            warnings,
        }
    }

    pub(super) fn is_virtual(&self) -> bool {
        self.inputs.provenance.clock.as_deref() == Some("virtual")
    }

    pub(super) fn fullest_ring(&self) -> Option<&Peak> {
        self.inputs.scopes.as_ref()?.report.pressure()
    }

    /// What kind of times these are, and whose.
    pub(super) fn caveats(&self) -> Vec<String> {
        let sim_caveat = self.device.as_ref().and_then(|it| it.sim_caveat);
        let clock = match self.inputs.provenance.platform.as_deref() {
            _ if self.is_virtual() => {
                let modelled = sim_caveat.unwrap_or(SimCaveat::Modelled { seed: None });
                let host = self.host.map_or("", |_| " Host times are this machine's.");
                Some(format!("{modelled}{host}"))
            }
            Some(platform) if platform.ends_with("sim") => {
                Some("Simulated: times are this machine's, not an NPU's.".to_owned())
            }
            Some(_) => None,
            None => Some("The files name no platform, so the times may be a simulator's.".into()),
        };
        let cpus = sim_caveat.filter(|_| !self.is_virtual());
        let chips = &self.inputs.chips;
        let slowest = chips.iter().find(|it| it.is_reported).map(|it| {
            let all = counted(chips.len(), "capture");
            format!("This is {}, the slowest of {all}.", it.folder)
        });
        let all = [clock, cpus.map(|it| it.to_string()), slowest];
        all.into_iter().flatten().collect()
    }
}

fn host_run(
    inputs: &Inputs,
    schedule: Option<&Schedule<'_>>,
    warnings: &mut IndexSet<String>,
) -> Option<HostRun> {
    let runs = inputs.runs.as_ref()?;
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
    let Some(schedule) = schedule else {
        return HostRun::typical(runs);
    };
    let recorded = HostRun::recorded(runs, schedule.makespan_ns());
    if recorded.is_none() && all().next().is_some() {
        let problem = "no run in the log fits the swimlane, so the host's time is left out";
        warnings.insert(problem.to_owned());
    }
    recorded
}

impl<'a> Device<'a> {
    fn new(schedule: &'a Schedule<'a>, inputs: &Inputs, warnings: &mut IndexSet<String>) -> Self {
        let (swimlane, scopes) = (schedule.swimlane, inputs.scopes.as_ref());
        let is_full = |peak: &Peak| peak.fullness() >= FULL;
        let may_have_filled = scopes.is_none_or(|it| {
            let report = &it.report;
            report.peaks.iter().any(is_full) || report.fatal || !report.warnings.is_empty()
        });
        let sim_caveat = SimCaveat::of(swimlane);
        // A replay knows nothing of the simulator's waits for a CPU.
        let can_replay = swimlane.tasks.len() <= LARGE
            && matches!(sim_caveat, None | Some(SimCaveat::Modelled { .. }));
        let (path, overhead, what_if) = thread::scope(|scope| {
            let overhead = scope.spawn(|| sched_overhead::Report::new(schedule).ok());
            let path = critical_path::Report::new(schedule, critical_path::TOLERANCE).map(|path| {
                let blame = Blame::new(schedule, &path, may_have_filled);
                (path, blame)
            });
            let what_if = can_replay.then(|| what_if::Report::ranking(schedule, HALVED).ok());
            (path, overhead.join(), what_if.flatten())
        });
        match &path {
            Ok((path, _)) => warnings.extend(path.warnings.iter().cloned()),
            // The capture has warned of that.
            Err(Error::NotCaptured { .. }) => {}
            Err(error) => _ = warnings.insert(error.to_string()),
        }
        let (statistics, path) = (Statistics::new(schedule.graph.profile()), path.ok());
        Self {
            schedule,
            sim_caveat,
            kernels: kernels(schedule, &statistics, path.as_ref().map(|it| &it.1)),
            statistics,
            path,
            overhead: overhead.unwrap_or_else(|cause| panic::resume_unwind(cause)),
            what_if: what_if.filter(what_if::Report::fits),
        }
    }

    /// What halving a kernel's times would gain, if that was replayed.
    pub(super) fn gain_of_halving(&self, kernel: &Kernel) -> Option<i128> {
        let mut halvings = self.what_if.as_ref()?.halvings.iter();
        let found = halvings.find(|it| it.func_id == kernel.function)?;
        Some(found.prediction.gain_ns)
    }
}

fn kernels(schedule: &Schedule<'_>, statistics: &Statistics, blame: Option<&Blame>) -> Vec<Kernel> {
    let mut slowest = FxHashMap::<_, (u64, TaskId)>::default();
    for (index, row) in schedule.swimlane.tasks.iter().enumerate() {
        let own = (row.end.since(row.start).0, row.task);
        let most = slowest.entry(schedule.graph.function_of_row(index));
        let most = most.or_insert(own);
        *most = if own.0 > most.0 { own } else { *most };
    }
    let mut kernels = Vec::from_iter(statistics.functions.iter().map(|row| {
        let (ticks, task) = slowest[&row.func_id];
        Kernel {
            function: row.func_id,
            name: row.name.clone(),
            runs: row.timings.exec.count,
            total_ns: row.timings.exec.total_ns.try_into().unwrap_or(u64::MAX),
            on_path_ns: blame.map(|it| it.on_path.get(&row.func_id).copied().unwrap_or(0)),
            slowest: (schedule.nanos(Cycles(ticks)), task),
        }
    }));
    kernels.sort_by_key(|kernel| Reverse((kernel.on_path_ns, kernel.total_ns)));
    kernels
}

impl<'a> GraphFindings<'a> {
    fn new(inputs: &'a Inputs) -> Option<Self> {
        let (path, deps, names, swimlane) = match (&inputs.capture, &inputs.lone_graph) {
            (Some(it), _) => (
                it.files.get(1)?,
                it.deps.as_ref()?,
                &it.names,
                Some(&it.swimlane),
            ),
            (None, Some(it)) => (&it.path, &it.deps, &it.names, None),
            (None, None) => return None,
        };
        let tasks = deps.submitted();
        let is_small = tasks.max(swimlane.map_or(0, |it| it.tasks.len()) / 8) <= LARGE
            && deps.edges().len() <= 8 * LARGE;
        let search = || hazards::find(&Graph::with_every_task(path, deps, names, swimlane));
        Some(Self {
            tasks,
            drawn: is_small.then(|| Graph::new(path, deps, names, swimlane)),
            hazards: is_small.then(search),
        })
    }
}

impl Arguments {
    /// Lists the task `wanted`, or else the first. A dump can be far larger than all else, so no
    /// other task's bytes are read.
    fn new(viewer: &mut Viewer, wanted: Option<TaskId>) -> Self {
        let mut tasks = Vec::from_iter(viewer.entries().iter().map(|entry| entry.task));
        let count = tasks.len();
        tasks.dedup();
        let task = wanted.filter(|it| tasks.contains(it));
        let task = task.or(tasks.first().copied());
        let filter = Filter {
            task,
            ..Filter::default()
        };
        Self {
            count,
            tasks: tasks.len(),
            sample: task.and_then(|task| Some((task, viewer.list(&filter).ok()?.0.table()))),
        }
    }
}
