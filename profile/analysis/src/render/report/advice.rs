//! The evidence for each loss, and what to try against it.
//!
//! Where the run was replayed, a change is advised only if the replay gains by it.

use simpler_capture::swimlane::Level;

use crate::model::host_run::HostRun;
use crate::model::schedule::core_counts;
use crate::model::share::Share;
use crate::passes::report::{Cause, Device, Findings};
use crate::passes::what_if::Limit;
use crate::render::text::{counted, time};
use crate::render::{Language, Setting};

/// A run of a kernel that takes so many times the mean is pointed out.
const OUTLIER: u64 = 5;
const NO_GAIN: &str = "nothing alone: a replay gains nothing, as other tasks then take as long";

pub(super) struct Words {
    pub(super) evidence: String,
    pub(super) advice: String,
}

impl Words {
    fn new(evidence: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            evidence: evidence.into(),
            advice: advice.into(),
        }
    }
}

pub(super) fn words(cause: Cause, findings: &Findings<'_>, language: Language) -> Words {
    let on_device = || on_device(cause, findings, language);
    let on_host = || on_host(cause, findings.host?, findings, language);
    on_device().or_else(on_host).unwrap_or_else(|| {
        let (lacking, setting) = match findings.device {
            Some(_) => ("a task graph that fits", Setting::DepGen),
            None => ("a swimlane", Setting::Profile),
        };
        let advice = match findings.profile.deps_path.is_some() && findings.device.is_some() {
            true => "record the run again, since its graph could not be used".to_owned(),
            false => format!(
                "run with {}, to see what the device waited for",
                language.spell(setting)
            ),
        };
        Words::new(
            format!("Without {lacking}, the device's time cannot be told apart."),
            advice,
        )
    })
}

fn on_device(cause: Cause, findings: &Findings<'_>, language: Language) -> Option<Words> {
    let device = findings.device.as_ref()?;
    let (path, blame) = device.path.as_ref()?;
    Some(match cause {
        Cause::Chain => {
            let chain = &path.static_path;
            let top = &device.kernels[0];
            let mut evidence = format!(
                "The longest chain has {} and {} of compute, which no scheduler can beat. {} is {:.0} of the critical path.",
                counted(chain.steps.len(), "task"),
                time(chain.length.ns),
                top.name,
                Share::new(top.on_path_ns?, path.makespan_ns),
            );
            let profile = findings.profile;
            let may_be_cold =
                profile.charges().is_none() || profile.grounds().took_cpu_time(top.function);
            if may_be_cold
                && let Some(times @ OUTLIER..) = top.slowest.0.checked_div(top.total_ns / top.runs)
            {
                let warm = language.pick([
                    "--rounds 2 --capture-round 2 records",
                    "record",
                    "record",
                    "record",
                ]);
                evidence += &format!(
                    " One run of it took {times} times the mean, as a cold one may; {warm} a warm run."
                );
            }
            Words::new(evidence, any_of([speed_up(device), other_blocks(device)]))
        }
        Cause::Cores => short_of_cores(device),
        Cause::Scheduler => scheduling(device),
        Cause::SimulatorCpus => Words::new(
            "The simulated cores and schedulers took turns on this machine's CPUs. A chip has no such wait.",
            format!(
                "run with {}, which gives each core its own time",
                language.spell(Setting::VirtualClock)
            ),
        ),
        Cause::Orchestrator => Words::new(
            "Cores were idle while tasks that could have run had not been submitted yet.",
            any_of([lift(
                device,
                Limit::Orchestrator,
                "at most that gains",
                submit_less(findings, *blame.totals().get(&cause)?),
            )]),
        ),
        Cause::Device => Words::new(
            "Tasks that deps.json lacks, such as those of a replayed graph, waited for something.",
            "record a run that submits those tasks itself, to see what they wait for",
        ),
        Cause::Ring => {
            let stalls = counted(blame.stalled_submits, "submit");
            let window = language.spell(Setting::RingTaskWindow);
            let advice = match findings.fullest_ring() {
                Some(peak) => format!(
                    "raise {}, as {} filled",
                    language.spell(peak.resource.setting()),
                    peak.title()
                ),
                None if findings.inputs.scopes.is_some() => format!("raise {window}"),
                None => format!(
                    "raise {window}; {} says which ring filled",
                    language.spell(Setting::ScopeStats)
                ),
            };
            Words::new(
                format!("{stalls} waited for older tasks to free room in a ring."),
                any_of([lift(
                    device,
                    Limit::Rings,
                    "rings that never fill gain",
                    &advice,
                )]),
            )
        }
        _ => return None,
    })
}

fn short_of_cores(device: &Device<'_>) -> Words {
    let [aic, aiv] = core_counts(device.schedule.swimlane);
    let evidence = format!(
        "Tasks or blocks were ready while the cores of their kind were busy. The chip has {aic} AIC and {aiv} AIV."
    );
    let more = lift(
        device,
        Limit::Cores,
        "twice as many gain",
        "use more cores or chips",
    );
    Words::new(
        evidence,
        any_of([speed_up(device), more, other_blocks(device)]),
    )
}

fn scheduling(device: &Device<'_>) -> Words {
    let schedule = device.schedule;
    let work = device
        .kernels
        .iter()
        .fold(0, |sum: u64, it| sum.saturating_add(it.total_ns));
    let mut evidence = format!(
        "Tasks or blocks were ready beside idle cores. A kernel takes {} on average.",
        time(work / schedule.swimlane.tasks.len() as u64),
    );
    let gain = gain(device, Limit::Scheduler);
    if let Some(Some(ns)) = gain {
        evidence += &format!(" A runtime that took no time would gain {}.", time(ns));
    }
    if schedule.graph.profile().had_pmu() {
        evidence += " With the PMU on, no task is queued behind a running one.";
    }
    if schedule.swimlane.level < Level::OrchestratorPhases {
        evidence += " Below swimlane level 4 this includes any wait for a submit.";
    }
    let fuse = (gain != Some(None))
        .then(|| "submit fewer and longer tasks, by fusing kernels or by larger tiles".to_owned());
    Words::new(evidence, any_of([other_blocks(device), fuse]))
}

/// `None` if the run was not replayed. If it was, only a replay can show a gain.
fn gain(device: &Device<'_>, limit: Limit) -> Option<Option<u64>> {
    let lifted = device.what_if.as_ref()?.lifted(limit);
    Some(lifted.and_then(|it| it.gain()))
}

/// `advice`, unless a replay shows that lifting `limit` gains nothing or loses.
fn lift(device: &Device<'_>, limit: Limit, gains: &str, advice: &str) -> Option<String> {
    match gain(device, limit) {
        None => Some(advice.to_owned()),
        Some(ns) => Some(format!("{advice} ({gains} {})", time(ns?))),
    }
}

/// Half as many tasks save half of `submits_ns`, and at worst double the longest chain.
fn submit_less(findings: &Findings<'_>, submits_ns: u64) -> &'static str {
    let path = findings.device.as_ref().and_then(|it| it.path.as_ref());
    match path.is_some_and(|(path, _)| path.static_path.length.ns < submits_ns / 2) {
        true => "submit fewer tasks, or do less between submits",
        false => "do less between submits",
    }
}

fn any_of<const N: usize>(changes: [Option<String>; N]) -> String {
    let joined = changes
        .into_iter()
        .flatten()
        .reduce(|all, next| format!("{all}, or {next}"));
    joined.unwrap_or_else(|| NO_GAIN.to_owned())
}

/// Names a kernel only if a replay shows it to be the one most worth tuning.
fn speed_up(device: &Device<'_>) -> Option<String> {
    if device.what_if.is_none() {
        return Some("speed up the kernels on the critical path".to_owned());
    }
    let best = device.best_kernel()?;
    let gain = time(best.gain_if_halved_ns?.try_into().ok()?);
    Some(format!("speed up {} (halved, it gains {gain})", best.name))
}

fn other_blocks(device: &Device<'_>) -> Option<String> {
    device.what_if.as_ref()?.block_advice()
}

/// What to do about copying. A chip of several has no memory that lasts between runs.
pub(super) fn copy_less(findings: &Findings<'_>, language: Language) -> String {
    match findings.profile.is_one_of_several_chips() {
        true => "pass each chip only the part of a tensor that it uses".to_owned(),
        false => format!(
            "keep tensors on the device between runs, with {}",
            language.spell(Setting::Upload)
        ),
    }
}

fn on_host(
    cause: Cause,
    host: HostRun,
    findings: &Findings<'_>,
    language: Language,
) -> Option<Words> {
    Some(match cause {
        Cause::Staging => Words::new(
            format!(
                "Copying tensors to the device took {}, and back {}.",
                time(host.copy_in),
                time(host.copy_out)
            ),
            copy_less(findings, language),
        ),
        Cause::HostSetup if findings.profile.is_host_built() => Words::new(
            "The host ran the orchestration and uploaded the graph before the device began.",
            submit_less(findings, host.setup),
        ),
        Cause::HostSetup => Words::new(
            "The host prepared the runtime's memory and code, which takes longest on a first run.",
            "join runs into one, and keep one worker for all runs",
        ),
        Cause::Launch => Words::new(
            "The host started the device, waited to see it end, and took in any records.",
            match language {
                Language::CommandLine => {
                    "join runs into one; time it with --rounds 20, which records nothing"
                }
                _ => "join runs into one; time it again with nothing recorded",
            },
        ),
        Cause::DeviceStart => Words::new(
            "The device's time before the first kernel and after the last, such as waking the cores.",
            "join runs into one, since this cost is paid once a run",
        ),
        _ => return None,
    })
}
