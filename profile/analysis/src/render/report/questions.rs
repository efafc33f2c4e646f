//! The eight questions, each answered in a line.

use simpler_capture::CaptureFile;
use simpler_capture::swimlane::Level;

use super::advice::copy_less;
use super::parts::NOTICEABLE_COPYING;
use crate::passes::blame::SchedulerState;
use crate::passes::pmu::{self, Origin};
use crate::passes::report::{Answer, Findings};
use crate::render::text::{counted, time};
use crate::render::{Language, Setting};

/// Each question's id, label and wording, with the files that answer it in full.
const QUESTIONS: [([&str; 3], &[CaptureFile]); 8] = {
    use CaptureFile::{ArgsDump, Deps, Log, Pmu, ScopeStats, Swimlane};
    [
        (
            [
                "host",
                "Host, device",
                "Where did the time go, host or device?",
            ],
            &[Log],
        ),
        (
            [
                "timeline",
                "Timeline",
                "Which task ran when, and on which core?",
            ],
            &[Swimlane, Deps],
        ),
        (
            [
                "scheduler",
                "Scheduler",
                "Is the scheduler the bottleneck, or starved?",
            ],
            &[Swimlane, Deps],
        ),
        (
            [
                "kernel",
                "Kernel to tune",
                "Which kernel is most worth tuning, and what happens inside it?",
            ],
            &[Swimlane, ArgsDump],
        ),
        (
            ["counters", "Counters", "What do the cores' counters say?"],
            &[Pmu],
        ),
        (
            ["graph", "Graph", "What does the task graph look like?"],
            &[Deps],
        ),
        (
            ["rings", "Rings", "Is any ring near its limit?"],
            &[ScopeStats],
        ),
        (
            [
                "arguments",
                "Arguments",
                "What arguments did a task receive?",
            ],
            &[ArgsDump],
        ),
    ]
};

pub(super) fn answers(findings: &Findings<'_>, language: Language) -> [Answer; 8] {
    let device = findings.device.as_ref();
    let blame = device.and_then(|it| it.path.as_ref()).map(|it| &it.1);
    let mut answers = [
        host(findings, language),
        timeline(findings),
        blame.map(|it| it.scheduler().to_string()),
        kernel(findings),
        findings.inputs.counters.as_ref().map(counters),
        graph(findings, language),
        rings(findings),
        arguments(findings, language),
    ]
    .into_iter();
    QUESTIONS.map(|([id, label, question], files)| {
        let lacking = files
            .iter()
            .filter(|it| !findings.inputs.recorded.contains(it));
        let mut needs = Vec::from_iter(lacking.map(|&file| setting_for(file, id, language)));
        if needs.is_empty() {
            needs.extend(deeper(findings, id).map(|it| language.spell(it)));
        }
        // A run that failed may have had a setting on and recorded nothing with it.
        let is_advised = findings.inputs.failure.is_none() && !needs.is_empty();
        Answer {
            id,
            label,
            question,
            answer: answers.next().flatten(),
            needs: is_advised.then(|| needs.join(language.pick([" ", " and ", " and ", " and "]))),
        }
    })
}

fn setting_for(file: CaptureFile, question: &str, language: Language) -> String {
    match file {
        CaptureFile::Log if language == Language::CommandLine => "--log-level timing".into(),
        CaptureFile::Swimlane => language.spell(Setting::ChipSwimlane(4)),
        CaptureFile::ArgsDump if question == "kernel" => language.spell(Setting::DumpForReplay),
        CaptureFile::ArgsDump => language.spell(Setting::DumpArgs),
        _ => language.recording(file),
    }
}

/// What would give a better answer, though the files for it are there.
fn deeper(findings: &Findings<'_>, question: &str) -> Option<Setting> {
    if question == "arguments" {
        return (findings.arguments.as_ref()?.count == 0).then_some(Setting::DumpArgs);
    }
    let device = findings
        .device
        .as_ref()
        .filter(|_| question == "scheduler")?;
    match device.path.as_ref()?.1.scheduler().state {
        SchedulerState::UnknownForCpus => Some(Setting::VirtualClock),
        _ => (device.schedule.swimlane.level < Level::SchedulerPhases)
            .then_some(Setting::ChipSwimlane(4)),
    }
}

fn host(findings: &Findings<'_>, language: Language) -> Option<String> {
    let run = findings.host?;
    let copying = time(run.staging());
    let which = match run.among {
        2.. if findings.device.is_none() => format!(", in the median of {} runs", run.among),
        _ => String::new(),
    };
    if !findings.is_virtual() {
        let own = time(run.whole.saturating_sub(run.on_device()));
        let device = time(run.on_device());
        return Some(format!(
            "{device} on the device and {own} on the host, of which {copying} is copying{which}"
        ));
    }
    let device = run
        .device
        .map_or("no time".to_owned(), |ns| time(ns).to_string());
    let mut answer = format!(
        "{device} modelled on the device; apart from that, this machine copied for {copying}{which}"
    );
    if run.staging() >= NOTICEABLE_COPYING && findings.inputs.failure.is_none() {
        answer += &format!(" ({})", copy_less(findings, language));
    }
    Some(answer)
}

fn timeline(findings: &Findings<'_>) -> Option<String> {
    let device = findings.device.as_ref()?;
    let schedule = device.schedule;
    let mut answer = format!(
        "{} on {} of {} in {}",
        counted(schedule.graph.task_counts().tasks, "task"),
        schedule.cores().count(),
        counted(schedule.swimlane.core_kinds.len(), "core"),
        time(schedule.makespan_ns())
    );
    if device.path.is_some() {
        answer += &format!("; {} on the critical path", device.path_rows.len());
    }
    Some(answer)
}

fn kernel(findings: &Findings<'_>) -> Option<String> {
    let Some(device) = &findings.device else {
        let replay = findings.inputs.replay.as_ref()?;
        return Some(format!("task {} was replayed alone", replay.task));
    };
    let top = &device.kernels[0];
    let figures = format!(
        "{}{}: {} of {} on average, {} at most",
        top.name,
        findings.profile.grounds().mark(&top.name),
        counted(top.runs as usize, "run"),
        time(top.total_ns / top.runs),
        time(top.slowest.0)
    );
    let most = if device.path.is_some() {
        "on the critical path"
    } else {
        "in all"
    };
    Some(match (device.best_kernel(), &device.what_if) {
        (Some(_), _) => figures,
        (None, Some(_)) => format!("none gains alone; most time {most} goes to {figures}"),
        (None, None) => format!("not ranked by a replay; most time {most} goes to {figures}"),
    })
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
        let mark = report.grounds.mark(&kernel.name);
        Some(format!("{}{mark} {percent:.0}% {pipe}", kernel.name))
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

fn graph(findings: &Findings<'_>, language: Language) -> Option<String> {
    findings.profile.deps.as_ref()?;
    let mut answer = findings.profile.graph().task_counts().to_string();
    if let Some(device) = &findings.device
        && let Some((path, _)) = &device.path
        && path.static_path.length.ns != 0
    {
        let chain = &path.static_path;
        let work: f64 = device.kernels.iter().map(|it| it.total_ns as f64).sum();
        let width = work / chain.length.ns as f64;
        answer += &format!(
            ", {} in the longest chain; work for {width:.1} cores",
            chain.steps.len()
        );
    }
    answer += &match &findings.hazards {
        Some(Ok(hazards)) if hazards.count() == 0 => "; no hazard found".to_owned(),
        Some(Ok(hazards)) => format!(
            "; {} ({})",
            counted(hazards.count(), "hazard"),
            language.command("hazards")
        ),
        Some(Err(_)) | None => String::new(),
    };
    Some(answer)
}

fn rings(findings: &Findings<'_>) -> Option<String> {
    let report = &findings.inputs.scopes.as_ref()?.report;
    if report.is_sized_from_graph {
        return Some("sized from the graph, so they cannot run out".to_owned());
    }
    let Some(peak) = findings.fullest_ring() else {
        return Some("no scope that ended took anything from a ring".to_owned());
    };
    let percent = (100.0 * peak.fullness()).min(100.0);
    let state = match percent {
        _ if report.fatal => "before the failure",
        80.0.. => "at the limit",
        50.0.. => "over half full",
        _ => "ample room",
    };
    Some(format!(
        "{state}: the fullest is {}, at {percent:.1}%",
        peak.title()
    ))
}

fn arguments(findings: &Findings<'_>, language: Language) -> Option<String> {
    let dump = findings.arguments.as_ref()?;
    Some(match dump.count {
        0 => "the dump is empty".to_owned(),
        count => format!(
            "{} of {} ({})",
            counted(count, "argument"),
            counted(dump.tasks, "task"),
            language.command("dump-viewer")
        ),
    })
}
