//! The eight questions, each answered in a line.

use serde::Serialize;

use super::findings::Findings;
use super::losses::{Cause, Loss};
use crate::model::share::Share;
use crate::passes::pmu::{self, Origin};
use crate::passes::sched_overhead::Verdict;
use crate::render::text::{counted, time};

#[derive(Clone, Debug, Serialize)]
pub(super) struct Answer {
    pub(super) id: &'static str,
    #[serde(skip)]
    pub(super) label: &'static str,
    pub(super) question: &'static str,
    /// `None` if nothing was recorded for it.
    pub(super) answer: Option<String>,
    /// The flags of `simpler run` that record what is missing.
    pub(super) needs: Option<&'static str>,
}

/// An answer, and the flags for what it lacks.
type Reply = (Option<String>, Option<&'static str>);

pub(super) fn answers(findings: &Findings<'_>, losses: &[Loss]) -> [Answer; 8] {
    let or = |answer: Option<String>, flag| match answer {
        Some(_) => (answer, None),
        None => (None, Some(flag)),
    };
    let all: [([&str; 3], Reply); 8] = [
        (
            [
                "host",
                "Host, device",
                "Where did the time go, host or device?",
            ],
            or(host(findings, losses), "--log-level timing"),
        ),
        (
            [
                "timeline",
                "Timeline",
                "Which task ran when, and on which core?",
            ],
            timeline(findings),
        ),
        (
            [
                "scheduler",
                "Scheduler",
                "Is the scheduler the bottleneck, or starved?",
            ],
            scheduler(findings, losses),
        ),
        (
            [
                "kernel",
                "Slowest kernel",
                "What happens inside the slowest kernel?",
            ],
            kernel(findings),
        ),
        (
            ["counters", "Counters", "What do the cores' counters say?"],
            or(
                findings.inputs.counters.as_ref().map(counters),
                "--enable-pmu",
            ),
        ),
        (
            ["graph", "Graph", "What does the task graph look like?"],
            or(graph(findings), "--enable-dep-gen"),
        ),
        (
            ["rings", "Rings", "Is any ring near its limit?"],
            or(rings(findings), "--enable-scope-stats"),
        ),
        (
            [
                "arguments",
                "Arguments",
                "What arguments did a task receive?",
            ],
            arguments(findings),
        ),
    ];
    all.map(|([id, label, question], (answer, needs))| Answer {
        id,
        label,
        question,
        answer,
        needs,
    })
}

fn total(losses: &[Loss], causes: &[Cause]) -> u64 {
    let chosen = losses.iter().filter(|loss| causes.contains(&loss.cause));
    chosen.map(|it| it.size.ns).fold(0, u64::saturating_add)
}

fn host(findings: &Findings<'_>, losses: &[Loss]) -> Option<String> {
    let run = findings.host?;
    let own = total(losses, &[Cause::Staging, Cause::HostSetup, Cause::Launch]);
    let which = match (run.among, &findings.device) {
        (2.., None) => format!(", in the median of {} runs", run.among),
        _ => String::new(),
    };
    Some(format!(
        "{} on the device and {} on the host, of which {} is copying{which}",
        time(run.on_device()),
        time(own),
        time(run.staging())
    ))
}

fn timeline(findings: &Findings<'_>) -> Reply {
    let Some(device) = &findings.device else {
        return (None, Some("--enable-chip-swimlane"));
    };
    let mut answer = format!(
        "{} on {} of {} in {}",
        counted(device.statistics.tasks, "task"),
        device.statistics.cores_used,
        counted(device.schedule.swimlane.core_kinds.len(), "core"),
        time(device.schedule.makespan_ns())
    );
    if let Some((_, blame)) = &device.path {
        answer += &format!("; {} on the critical path", blame.rows.len());
    }
    (
        Some(answer),
        device.path.is_none().then_some("--enable-dep-gen"),
    )
}

fn scheduler(findings: &Findings<'_>, losses: &[Loss]) -> Reply {
    let Some(device) = &findings.device else {
        return (None, Some("--enable-chip-swimlane --enable-dep-gen"));
    };
    let Some((path, _)) = &device.path else {
        return (None, Some("--enable-dep-gen"));
    };
    let share = |causes: &[Cause]| Share::new(total(losses, causes), path.makespan_ns);
    let (gaps, cpus) = (share(&[Cause::Scheduler]), share(&[Cause::SimulatorCpus]));
    if cpus.ns != 0 {
        let answer = format!("cannot be told: {cpus:.0} of the path waits for it or for a CPU");
        return (Some(answer), Some("--sim-clock virtual"));
    }
    let unknown = share(&[Cause::Device]);
    if unknown.ns > gaps.ns {
        let answer =
            format!("cannot be told: {unknown:.0} of the path waits for what the graph lacks");
        return (Some(answer), None);
    }
    let unfed = share(&[Cause::Chain, Cause::Orchestrator, Cause::Ring]);
    let state = match Verdict::of(gaps) {
        Verdict::SchedulerBound => "the bottleneck",
        Verdict::PartlyLimited => "partly the bottleneck",
        Verdict::ComputeBound if share(&[Cause::Cores]).ns > unfed.ns => {
            "neither, as cores are full"
        }
        Verdict::ComputeBound => "starved of ready tasks",
    };
    let answer = format!("{state}: {gaps:.0} of the critical path waits for it");
    let has_phases = (device.overhead.as_ref()).is_some_and(|it| it.schedulers.is_some());
    (
        Some(answer),
        (!has_phases).then_some("--enable-chip-swimlane 4"),
    )
}

fn kernel(findings: &Findings<'_>) -> Reply {
    let replay = findings.inputs.replay.as_ref();
    let needs = (replay.is_none() && findings.arguments.is_none()).then_some("--dump-args 3");
    let Some(kernel) = findings.device.as_ref().map(|it| &it.kernels[0]) else {
        let answer = replay.map(|it| format!("task {} was replayed alone", it.task));
        let flags = needs.map_or(
            "--enable-chip-swimlane",
            |_| "--enable-chip-swimlane --dump-args 3",
        );
        return (answer, Some(flags));
    };
    let answer = format!(
        "{}: {} of {} on average, {} at most",
        kernel.name,
        counted(kernel.runs as usize, "run"),
        time(kernel.total_ns / kernel.runs),
        time(kernel.slowest.0)
    );
    (Some(answer), needs)
}

fn counters(report: &pmu::Report) -> String {
    const NAMED: usize = 2;
    if report.kernels.is_empty() {
        return "no kernel was counted".to_owned();
    } else if report.origin == Origin::Nothing {
        return "every count is 0, so nothing was measured".to_owned();
    }
    let limits = report.kernels.iter().filter_map(|kernel| {
        let pipe = kernel.limiting_pipe?;
        let percent = 100.0 * kernel.utilization[pipe];
        Some(format!("{} {percent:.0}% {pipe}", kernel.name))
    });
    let limits = Vec::from_iter(limits.take(NAMED));
    let simulated = if report.origin == Origin::Simulated {
        " (simulated)"
    } else {
        ""
    };
    if limits.is_empty() {
        let group = report.group.unwrap_or("an unknown group");
        let kernels = counted(report.kernels.len(), "kernel");
        return format!("{group} was counted for {kernels}{simulated}");
    }
    format!("busiest pipes: {}{simulated}", limits.join(", "))
}

fn graph(findings: &Findings<'_>) -> Option<String> {
    let graph = findings.graph.as_ref()?;
    let mut answer = counted(graph.tasks, "task").to_string();
    if let Some(device) = &findings.device
        && let Some((path, _)) = &device.path
        && path.static_path.length.ns != 0
    {
        let (chain, work) = (&path.static_path, device.statistics.total.exec.total_ns);
        let width = work as f64 / chain.length.ns as f64;
        answer += &format!(", {} in the longest chain", chain.steps.len());
        // A task of many blocks lasts longer than its kernels if they have gaps between them.
        if width >= 1.0 {
            answer += &format!("; work for {width:.1} cores");
        }
    }
    answer += &match &graph.hazards {
        Some(Ok(hazards)) if hazards.count() == 0 => "; no hazard found".to_owned(),
        Some(Ok(hazards)) => format!("; {} (simpler hazards)", counted(hazards.count(), "hazard")),
        Some(Err(_)) | None => String::new(),
    };
    Some(answer)
}

fn rings(findings: &Findings<'_>) -> Option<String> {
    if findings.inputs.scopes.as_ref()?.report.is_sized_from_graph {
        return Some("sized from the graph, so they cannot run out".to_owned());
    }
    let Some(peak) = findings.fullest_ring() else {
        return Some("no scope that ended took anything from a ring".to_owned());
    };
    let percent = (100.0 * peak.fullness()).min(100.0);
    let state = match percent {
        80.0.. => "at the limit",
        50.0.. => "over half full",
        _ => "ample room",
    };
    Some(format!(
        "{state}: the fullest is {}, at {percent:.1}%",
        peak.title()
    ))
}

fn arguments(findings: &Findings<'_>) -> Reply {
    const FLAG: &str = "--dump-args 2";
    match &findings.arguments {
        None => (None, Some(FLAG)),
        Some(dump) if dump.count == 0 => (Some("the dump is empty".to_owned()), Some(FLAG)),
        Some(dump) => {
            let (count, tasks) = (counted(dump.count, "argument"), counted(dump.tasks, "task"));
            (
                Some(format!("{count} of {tasks} (simpler dump-viewer)")),
                None,
            )
        }
    }
}
