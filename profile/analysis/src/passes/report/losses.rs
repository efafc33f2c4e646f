//! The causes that a run's time is shared among, and what to try against each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use simpler_capture::swimlane::Level;

use super::findings::{Device, Findings};
use crate::model::host_run::HostRun;
use crate::model::overhead;
use crate::model::share::Share;
use crate::render::text::{counted, time};
use crate::trace::converter::SimCaveat;

/// A run of a kernel that takes so many times the mean is pointed out.
const OUTLIER: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Chain,
    Cores,
    Scheduler,
    /// The scheduler's gaps, on a simulator that had too few CPUs.
    SimulatorCpus,
    Orchestrator,
    Ring,
    /// All of those, where the records cannot tell them apart.
    Device,
    DeviceStart,
    Staging,
    HostSetup,
    Launch,
}

/// One cause's part of the run.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Loss {
    pub(super) cause: Cause,
    pub(super) title: &'static str,
    #[serde(flatten)]
    pub(super) size: Share,
    pub(super) evidence: String,
    #[serde(rename = "try")]
    pub(super) advice: String,
}

impl Cause {
    /// Its title, and the verdict on a run that it leads.
    fn words(self) -> [&'static str; 2] {
        match self {
            Self::Chain => ["Dependent kernels", "Bound by a serial chain of kernels"],
            Self::Cores => ["Waiting for a core", "Short of cores"],
            Self::Scheduler => ["Scheduling", "Scheduler-bound"],
            Self::SimulatorCpus => ["Waiting for a CPU", "Bound by the simulator's CPUs"],
            Self::Orchestrator => ["Orchestration", "Bound by the orchestrator"],
            Self::Ring => ["A full ring", "Stalled on a small ring"],
            Self::Device => ["On the device", "Mostly on the device"],
            Self::DeviceStart => [
                "Device start and stop",
                "Bound by the device's start and stop",
            ],
            Self::Staging => ["Host staging", "Dominated by host staging"],
            Self::HostSetup => ["Host set-up", "Dominated by the host's set-up"],
            Self::Launch => ["Launch and wait", "Dominated by launching the run"],
        }
    }

    pub(super) fn title(self) -> &'static str {
        self.words()[0]
    }

    /// What a gap in the blame is called on this device.
    pub(super) fn on(self, device: &Device<'_>) -> Self {
        use SimCaveat::{CpusMaybeShort, CpusShort};
        match (self, device.sim_caveat) {
            (Self::Scheduler, Some(CpusShort { .. } | CpusMaybeShort { .. })) => {
                Self::SimulatorCpus
            }
            _ => self,
        }
    }
}

pub(super) fn verdict(largest: Option<&Loss>) -> String {
    let Some(Loss { cause, size, .. }) = largest else {
        return "No verdict, as nothing was timed.".to_owned();
    };
    format!(
        "{}: {size:.0} of {}.",
        cause.words()[1],
        time(size.whole_ns)
    )
}

/// Every cause that took any time, the largest first.
pub(super) fn ranked(findings: &Findings<'_>) -> Vec<Loss> {
    let mut sizes = BTreeMap::<Cause, u64>::new();
    let mut add = |cause, ns| *sizes.entry(cause).or_default() += ns;
    let makespan = findings.device.as_ref().map(|device| {
        let makespan = device.schedule.makespan_ns();
        match &device.path {
            Some((_, blame)) => (blame.lengths()).for_each(|(cause, ns)| add(cause.on(device), ns)),
            None => add(Cause::Device, makespan),
        }
        makespan
    });
    if let Some(host) = findings.host {
        match makespan {
            Some(makespan) => add(Cause::DeviceStart, host.on_device() - makespan),
            None => add(Cause::Device, host.on_device()),
        }
        add(Cause::Staging, host.staging());
        add(Cause::HostSetup, host.setup);
        // Beside a modelled device, this would be how long the model took to compute.
        if !findings.is_virtual() {
            add(Cause::Launch, host.launch());
        }
    }
    let whole = sizes.values().copied().fold(0, u64::saturating_add);
    let sizes = sizes.into_iter().filter(|&(_, ns)| ns != 0);
    let mut losses = Vec::from_iter(sizes.map(|(cause, ns)| {
        let on_path = || on_path(cause, findings.device.as_ref()?, findings);
        let on_host = || on_host(cause, findings.host?, findings);
        let [evidence, advice] = on_path()
            .or_else(on_host)
            .unwrap_or_else(|| unexplained(findings));
        Loss {
            cause,
            title: cause.title(),
            size: Share::new(ns, whole),
            evidence,
            advice,
        }
    }));
    losses.sort_by_key(|loss| Reverse(loss.size.ns));
    losses
}

/// The evidence for a cause, and the advice.
type Words = [String; 2];

fn on_path(cause: Cause, device: &Device<'_>, findings: &Findings<'_>) -> Option<Words> {
    let (path, blame) = device.path.as_ref()?;
    let scenario = |index: usize, change: &str| {
        let gain = device
            .what_if
            .as_ref()
            .map(|it| it.scenarios[index].prediction.gain_ns);
        gained(gain).map_or_else(String::new, |gain| format!(" {change} would gain {gain}."))
    };
    Some(match cause {
        Cause::Chain => {
            let (chain, top) = (&path.static_path, &device.kernels[0]);
            let evidence = format!(
                "The longest chain has {} and takes {}, however many cores there are.",
                counted(chain.steps.len(), "task"),
                time(chain.length.ns)
            );
            let advice = format!(
                "{}, or split the work so that more runs at once",
                speed_up(device)
            );
            let share = Share::new(top.on_path_ns?, path.makespan_ns);
            let mut evidence = format!("{evidence} {} is {share:.0} of the path.", top.name);
            if let Some(times @ OUTLIER..) = top.slowest.0.checked_div(top.total_ns / top.runs) {
                evidence += &format!(
                    " One run of it took {times} times the mean, as a cold one may; \
                     --rounds 2 --capture-round 2 records a warm run."
                );
            }
            [evidence, advice]
        }
        Cause::Cores => {
            let [aic, aiv] = overhead::cores(device.schedule);
            let evidence = format!(
                "Tasks were ready while the cores of their kind were busy. The chip has {aic} AIC \
                 and {aiv} AIV.{}",
                scenario(1, "Twice as many")
            );
            [
                evidence,
                format!("{}, or use more cores or chips", speed_up(device)),
            ]
        }
        Cause::Scheduler => {
            let all = device.statistics.total.exec;
            let mean = u64::try_from(all.total_ns / i128::from(all.count)).ok()?;
            let mut evidence = format!(
                "Tasks on the path were ready but not running. A kernel takes {} on average.{}",
                time(mean),
                scenario(0, "A runtime that took no time")
            );
            if device.schedule.graph.profile().had_pmu() {
                evidence += " With the PMU on, no task is queued behind a running one.";
            }
            if device.schedule.swimlane.level < Level::OrchestratorPhases {
                evidence += " Below swimlane level 4 this includes any wait for a submit.";
            }
            [
                evidence,
                "submit fewer and longer tasks, by fusing kernels or by larger tiles".into(),
            ]
        }
        Cause::SimulatorCpus => [
            "The simulated cores and schedulers took turns on this machine's CPUs. A chip has no \
             such wait."
                .into(),
            "run with --sim-clock virtual, which gives each core its own time".into(),
        ],
        Cause::Orchestrator => [
            "Cores were idle while tasks that could have run had not been submitted yet.".into(),
            "submit fewer tasks or do less between submits; or use --runtime host_build_graph"
                .into(),
        ],
        Cause::Device => [
            "Tasks that deps.json lacks, such as those of a replayed graph, waited for something."
                .into(),
            "record a run that submits those tasks itself, to see what they wait for".into(),
        ],
        Cause::Ring => {
            let stalls = counted(blame.stalled_submits, "submit");
            let evidence = format!("{stalls} waited for older tasks to free room in a ring.");
            let advice = match findings.fullest_ring() {
                Some(peak) => format!("raise {}, as {} filled", peak.resource.flag(), peak.title()),
                None => {
                    "raise --ring-task-window; --enable-scope-stats says which ring filled".into()
                }
            };
            [evidence, advice]
        }
        _ => return None,
    })
}

/// Names the kernel whose halving gains most, or else the one with the most time on the path.
fn speed_up(device: &Device<'_>) -> String {
    let best = device.what_if.as_ref().and_then(|it| it.halvings.first());
    match best.and_then(|it| Some((&it.name, gained(Some(it.prediction.gain_ns))?))) {
        Some((name, gain)) => format!("speed up {name} (halved, it gains {gain})"),
        None => format!("speed up {}", device.kernels[0].name),
    }
}

fn gained(gain_ns: Option<i128>) -> Option<String> {
    let gain = u64::try_from(gain_ns?).ok().filter(|&ns| ns != 0)?;
    Some(time(gain).to_string())
}

fn on_host(cause: Cause, host: HostRun, findings: &Findings<'_>) -> Option<Words> {
    let is_host_built = findings.inputs.provenance.runtime.as_deref() == Some("host_build_graph");
    let words = |evidence: &str, advice: &str| [evidence.to_owned(), advice.to_owned()];
    Some(match cause {
        Cause::Staging => words(
            &format!(
                "Copying tensors to the device took {}, and back {}.",
                time(host.copy_in),
                time(host.copy_out)
            ),
            "keep tensors on the device between runs, with Worker::upload",
        ),
        Cause::HostSetup if is_host_built => words(
            "The host ran the orchestration and uploaded the graph before the device began.",
            "submit fewer tasks, or use the default runtime, which builds the graph as it runs",
        ),
        Cause::HostSetup => words(
            "The host prepared the runtime's memory and code, which takes longest on a first run.",
            "give each run more work, and keep one Worker for all runs",
        ),
        Cause::Launch => words(
            "The host started the device, waited to see it end, and took in any records.",
            "give each run more work; time it with --rounds 20, which records nothing",
        ),
        Cause::DeviceStart => words(
            "The device's time before the first kernel and after the last, such as waking the cores.",
            "give each run more work, since this cost is paid once a run",
        ),
        _ => return None,
    })
}

fn unexplained(findings: &Findings<'_>) -> Words {
    let (lacking, flag) = match findings.device {
        Some(_) => ("a task graph that fits", "--enable-dep-gen"),
        None => ("a swimlane", "--profile"),
    };
    [
        format!("Without {lacking}, the device's time cannot be told apart."),
        format!("run with {flag}, to see what the device waited for"),
    ]
}
