//! Where the AICPU threads' time went by their own counters, and what CANN reported.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;
use simpler_abi::Cycles;
use simpler_capture::device_log::{DeviceLog, Mention, Role, Run, Sign, Thread};
use simpler_capture::{FilePath, Provenance};

use crate::Profile;

/// Gives the name of one of CANN's error numbers, and what to check.
type Explain = fn(i32) -> (&'static str, &'static str);

/// The report on one log.
#[derive(Debug, Serialize)]
pub struct Report {
    pub(crate) log: FilePath,
    pub(crate) runs: Vec<RunReport>,
    pub(crate) errors: Vec<Finding>,
    /// What was left out. They quote paths: show them as [`Printable`](crate::text::Printable).
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RunReport {
    pub(crate) first_line: u64,
    pub(crate) pid: Option<u32>,
    /// The chip or step that it is of, in a log of several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<String>,
    pub(crate) submitted: Option<u64>,
    pub(crate) completed: Option<u64>,
    /// The time of all schedulers, over the tasks that they completed.
    pub(crate) scheduler_ns_per_task: Option<u64>,
    /// The same without their idle time.
    pub(crate) busy_ns_per_task: Option<u64>,
    pub(crate) capture: Option<Comparison>,
    pub(crate) threads: Vec<ThreadReport>,
}

#[derive(Debug, Serialize)]
pub(crate) struct ThreadReport {
    pub(crate) thread: u32,
    pub(crate) role: Role,
    #[serde(flatten)]
    pub(crate) counters: Thread,
}

#[derive(Debug, Serialize)]
pub(crate) struct Comparison {
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    pub(crate) tasks: u64,
    pub(crate) agrees: bool,
    pub(crate) kernel_ns_per_task: Option<u64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) code: Option<i32>,
    pub(crate) name: &'static str,
    pub(crate) check: &'static str,
    pub(crate) count: u64,
    pub(crate) first_line: u64,
    pub(crate) text: String,
}

impl Report {
    pub(crate) fn new(log: DeviceLog, name: &Path, explain: Explain) -> Self {
        let finding = |mention| Finding::new(mention, explain);
        let mut report = Self {
            log: name.into(),
            runs: log.runs.into_iter().map(RunReport::new).collect(),
            errors: log.errors.into_iter().map(finding).collect(),
            warnings: Vec::new(),
        };
        if let Some(damaged) = log.damaged {
            report.warn(format_args!(
                "damaged counter lines left out, from line {}: {}",
                damaged.first_line, damaged.count
            ));
        }
        if log.ends_early {
            report.warn(format_args!("it stops in mid-stream"));
        }
        report
    }

    /// Holds one of its runs against that run's capture.
    pub(crate) fn compare(&mut self, run: usize, profile: &Profile) {
        let run = &mut self.runs[run];
        let Some(completed) = run.completed else {
            return;
        };
        let swimlane = &profile.swimlane;
        let tasks = profile.graph().task_counts().tasks as u64;
        // Tasks that run no kernel are completed too, and only the graph has them.
        let most = (profile.graph().deps().submitted() as u64).max(tasks);
        let agrees = (tasks..=most).contains(&completed);
        let lengths = swimlane.tasks.iter().map(|row| row.end.since(row.start).0);
        let kernels =
            Cycles(lengths.fold(0, u64::saturating_add)).to_nanos(swimlane.clock_hz.get());
        run.capture = Some(Comparison {
            provenance: swimlane.provenance.clone(),
            tasks,
            agrees,
            kernel_ns_per_task: kernels.0.checked_div(completed).filter(|_| agrees),
        });
        if !agrees {
            run.scheduler_ns_per_task = None;
            run.busy_ns_per_task = None;
            let line = run.first_line;
            self.warn(format_args!(
                "its run from line {line} completed {completed} tasks, but {} has {tasks}; they are of different runs, or one is incomplete, so the times per task are withheld",
                profile.path.display()
            ));
        }
    }

    pub(crate) fn warn(&mut self, problem: impl Display) {
        self.warnings.push(format!("{}: {problem}", self.log));
    }
}

impl RunReport {
    fn new(run: Run) -> Self {
        // A sum that lacks one thread's figure would pass for the whole.
        let sum = |role, figure: fn(&Thread) -> Option<u64>| {
            let threads = run.threads.iter().filter(|(key, _)| key.0 == role);
            threads
                .map(|(_, thread)| figure(thread))
                .reduce(|a, b| a?.checked_add(b?))?
        };
        let completed = sum(Role::Scheduler, |thread| thread.tasks);
        let per_task = |figure| sum(Role::Scheduler, figure)?.checked_div(completed?);
        Self {
            first_line: run.first_line,
            pid: run.pid,
            part: None,
            submitted: sum(Role::Orchestrator, |thread| thread.tasks).or(run.submitted),
            completed,
            scheduler_ns_per_task: per_task(|thread| thread.total_ns),
            busy_ns_per_task: per_task(|thread| {
                let idle = thread.phases.iter().find(|phase| phase.name == "idle")?;
                thread.total_ns?.checked_sub(idle.time_ns)
            }),
            capture: None,
            threads: (run.threads.into_iter())
                .map(|((role, thread), counters)| ThreadReport {
                    thread,
                    role,
                    counters,
                })
                .collect(),
        }
    }
}

impl Finding {
    fn new(mention: Mention, explain: Explain) -> Self {
        let Mention {
            sign, lines, text, ..
        } = mention;
        let (name, check) = match sign {
            Sign::Code(code) => explain(code),
            Sign::TaskTimeout => (
                "the op timeout fired",
                "for a hung kernel, or a run longer than SIMPLER_OP_EXECUTE_TIMEOUT_US",
            ),
            Sign::AicpuFailure => (
                "an AICPU entry failed",
                "the library and the entry that it names, and the AICPUs' lines before it",
            ),
            Sign::CoreFault => (
                "a core faulted",
                "the kernel at the program counter that it gives",
            ),
            Sign::Level => (
                "other errors",
                "the first, since later ones are often its echo",
            ),
        };
        Self {
            code: if let Sign::Code(code) = sign {
                Some(code)
            } else {
                None
            },
            name,
            check,
            count: lines.count,
            first_line: lines.first_line,
            text,
        }
    }
}
