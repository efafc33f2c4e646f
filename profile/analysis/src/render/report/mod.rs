//! Puts a report's findings in words, for the caller's language.

mod advice;
pub(crate) mod bounds;
pub(crate) mod parts;
mod questions;
mod text;

use std::fmt::{self, Display, Formatter};

use simpler_capture::CaptureDir;
use simpler_capture::deps::Reason;
use simpler_capture::findings::tally;

use crate::model::sim_clock::SimCaveat;
use crate::passes::blame::{SchedulerState, SchedulerVerdict};
use crate::passes::report::reuse::Reuse;
use crate::passes::report::{Bound, Cause, Findings, LongestChain, Loss, Report, losses};
use crate::render::text::{counted, time};
use crate::{Language, passes};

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

    pub(crate) fn title(self) -> &'static str {
        self.words()[0]
    }
}

impl Display for SchedulerVerdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (state, awaited) = match self.state {
            SchedulerState::Bottleneck => ("the device's bottleneck", "it"),
            SchedulerState::Partly => ("partly the bottleneck", "it"),
            SchedulerState::CoresFull => ("neither, as cores are full", "it"),
            SchedulerState::Starved => ("starved of ready tasks", "it"),
            SchedulerState::UnknownForCpus => ("cannot be told", "it or for a CPU"),
            SchedulerState::UnknownForGraph => ("cannot be told", "what the graph lacks"),
        };
        write!(
            f,
            "{state}: {:.0} of the makespan waits for {awaited}",
            self.share
        )
    }
}

impl Reuse {
    fn advised(self) -> Self {
        let advice = format!(
            "give {}'s argument {} a new output, or a view of only the bytes that it writes; if the \
             two never touch the same bytes, pass it as no_dep",
            self.kernel, self.arg
        );
        Self { advice, ..self }
    }
}

impl Display for Reuse {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verb = match self.reason == Reason::WriteAfterRead.name() {
            true => "reads",
            false => "writes",
        };
        write!(
            f,
            "Waiting to reuse memory lengthens the longest chain from {} to {}: {}'s argument {} ({}) \
             overwrites what {} {verb}, {} on that chain.",
            time(self.data_chain_ns),
            time(self.chain_ns),
            self.kernel,
            self.arg,
            self.view,
            self.earlier_kernel,
            counted(self.waits, "time"),
        )
    }
}

impl Report {
    /// The report of one capture, whose page is yet to be chosen.
    pub(crate) fn new(findings: &Findings<'_>, language: Language) -> Self {
        let profile = findings.profile;
        let device = findings.device.as_ref();
        let path = device.and_then(|it| it.path.as_ref());
        let losses = Vec::from_iter(losses::ranked(findings).into_iter().map(|(cause, size)| {
            let words = advice::words(cause, findings, language);
            Loss {
                cause,
                title: cause.title(),
                size,
                evidence: words.evidence,
                advice: words.advice,
            }
        }));
        let scheduler = path.map(|(_, blame)| blame.scheduler());
        let failure = findings.inputs.failure.clone();
        let checks = findings.inputs.checks.clone().unwrap_or_default();
        let mut caveats = [caveats(findings, language), profile.grounds().caveats()].concat();
        if checks.sanitized {
            caveats
                .push("Sanitized: any time that is this machine's includes the checks.".to_owned());
        }
        let has_tasks = profile.has_swimlane() || profile.deps.is_some();
        Self {
            input: profile.folder().into(),
            page: Default::default(),
            provenance: profile.provenance().clone(),
            parts: Vec::new(),
            comparison: None,
            caveats,
            grounds: profile.grounds().clone(),
            warnings: findings.warnings.iter().cloned().collect(),
            verdict: match &failure {
                Some(failure) => failure_verdict(&profile.dir, failure),
                None => verdict(losses.first(), scheduler),
            },
            failure,
            sanitized: checks.sanitized,
            findings: checks.findings,
            total_ns: losses.first().map(|loss| loss.size.whole_ns),
            makespan_ns: device.map(|it| it.schedule.makespan_ns()),
            task_counts: has_tasks.then(|| profile.graph().task_counts()),
            compute_ns: path.map(|(path, _)| path.observed_path.compute.ns),
            longest_chain: path.map(|(path, _)| LongestChain {
                tasks: path.static_path.steps.len(),
                ns: path.static_path.length.ns,
            }),
            scheduler,
            best_kernel: device.and_then(|it| Some(it.best_kernel()?.name.clone())),
            losses,
            kernels: device.map(|it| it.kernels.clone()).unwrap_or_default(),
            bounds: passes::report::bounds::find(profile)
                .into_iter()
                .map(Bound::in_words)
                .collect(),
            labels: device.map(|it| it.labels.clone()).unwrap_or_default(),
            reuse: path
                .and_then(|_| Reuse::find(profile.schedule()))
                .map(Reuse::advised),
            questions: questions::answers(findings, language),
        }
    }
}

impl Report {
    /// What the checks came to, unless they were the usual ones and found nothing.
    pub(crate) fn checks_line(&self) -> Option<String> {
        let name = if self.sanitized {
            "Sanitized"
        } else {
            "Checks"
        };
        (self.sanitized || !self.findings.is_empty())
            .then(|| format!("{name}: {}.", tally(&self.findings)))
    }
}

pub(crate) fn failure_verdict(dir: &CaptureDir, failure: &str) -> String {
    let headline = match dir.manifest().is_some_and(|it| it.unfinished) {
        true => "No verdict, as the capture is unfinished",
        false => "The run failed",
    };
    format!("{headline}: {}.", failure.trim_end_matches('.'))
}

fn verdict(largest: Option<&Loss>, scheduler: Option<SchedulerVerdict>) -> String {
    let Some(Loss { cause, size, .. }) = largest else {
        return "No verdict, as nothing was timed.".to_owned();
    };
    let words = match (cause, scheduler.map(|it| it.state)) {
        // The orchestrator and a full ring took longer together.
        (Cause::Scheduler, Some(SchedulerState::Partly)) => "Partly limited by the scheduler",
        _ => cause.words()[1],
    };
    format!("{words}: {size:.0} of {}.", time(size.whole_ns))
}

/// What kind of times these are.
fn caveats(findings: &Findings<'_>, language: Language) -> Vec<String> {
    let sim_caveat = findings.profile.sim_caveat();
    if findings.is_virtual() {
        let modelled = sim_caveat.unwrap_or(SimCaveat::Modelled { seed: None });
        let host = findings
            .host
            .map_or("", |_| " The verdict is about the device alone.");
        return vec![format!("{}{host}", modelled.words(language))];
    }
    let provenance = findings.profile.provenance();
    let clock = if provenance.is_simulated() {
        Some("Simulated: times are this machine's, not an NPU's.")
    } else if provenance.platform.is_none() {
        Some("The files name no platform, so the times may be a simulator's.")
    } else {
        None
    };
    let cpus = sim_caveat.map(|it| it.words(language));
    clock.map(str::to_owned).into_iter().chain(cpus).collect()
}
