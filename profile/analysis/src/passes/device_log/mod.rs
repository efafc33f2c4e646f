//! `device-log`: where the AICPU threads' time went by their own counters, and what CANN reported.

mod text;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustc_hash::FxHashSet;
use serde::Serialize;
use simpler_capture::device_log::{DeviceLog, Mention, Role, Run, Sign, Thread};
use simpler_capture::{Provenance, ReadError};

use crate::{Error, Profile, Sources, locate};

/// What a report draws on besides its log.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The capture of the log's last run. The default is the one beside the log, if there is one.
    pub capture: Option<&'a Path>,
    /// Gives the name of one of CANN's error numbers, and what to check.
    pub explain: fn(i32) -> (&'static str, &'static str),
}

/// The report on one log.
#[derive(Debug, Serialize)]
pub struct Report {
    log: String,
    runs: Vec<RunReport>,
    errors: Vec<Finding>,
    /// What was left out. They quote paths: show them as [`Printable`](crate::render::text::Printable).
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
struct RunReport {
    first_line: u64,
    pid: Option<u32>,
    submitted: Option<u64>,
    completed: Option<u64>,
    /// The time of all schedulers, over the tasks that they completed.
    scheduler_ns_per_task: Option<u64>,
    /// The same without their idle time.
    busy_ns_per_task: Option<u64>,
    capture: Option<Comparison>,
    threads: Vec<ThreadReport>,
}

#[derive(Debug, Serialize)]
struct ThreadReport {
    thread: u32,
    role: Role,
    #[serde(flatten)]
    counters: Thread,
}

#[derive(Debug, Serialize)]
struct Comparison {
    #[serde(flatten)]
    provenance: Provenance,
    tasks: u64,
    agrees: bool,
    kernel_ns_per_task: Option<u64>,
}

#[derive(Debug, Serialize)]
struct Finding {
    code: Option<i32>,
    name: &'static str,
    check: &'static str,
    count: u64,
    first_line: u64,
    text: String,
}

impl Report {
    /// Reads a log file, or the log in a capture folder.
    pub fn load(input: &Path, options: Options<'_>) -> Result<Self, Error> {
        let path = locate::log(input)?;
        let file = File::open(&path).map_err(|cause| ReadError::new(&path, cause))?;
        let mut report = Self::read(file, &path, options)?;
        if options.capture.is_none()
            && report
                .runs
                .last()
                .is_some_and(|run| run.completed.is_some())
        {
            match report.compare(locate::folder_of(&path)) {
                Ok(()) | Err(Error::NotCaptured { .. }) => {}
                Err(error) => report.warn(format_args!("its task count is not checked: {error}")),
            }
        }
        Ok(report)
    }

    /// Reads a log from anywhere. Messages call it `name`.
    pub fn read(text: impl Read, name: &Path, options: Options<'_>) -> Result<Self, Error> {
        let log = DeviceLog::read(text).map_err(|cause| ReadError::new(name, cause))?;
        let finding = |mention| Finding::new(mention, options);
        let mut report = Self {
            log: name.display().to_string(),
            runs: log.runs.into_iter().map(RunReport::new).collect(),
            errors: log.errors.into_iter().map(finding).collect(),
            warnings: Vec::new(),
        };
        if let Some(damaged) = log.damaged {
            let (line, count) = (damaged.first_line, damaged.count);
            report.warn(format_args!(
                "damaged counter lines left out, from line {line}: {count}"
            ));
        }
        if log.ends_early {
            report.warn(format_args!("it stops in mid-stream"));
        }
        if report.runs.is_empty() && report.errors.is_empty() {
            report.warn(format_args!(
                "no counter lines; they need a build with --features sched-profiling,tensormap-profiling, and a run with a diagnostic and --log-level info (on an NPU, ASCEND_GLOBAL_LOG_LEVEL=1)"
            ));
        }
        options
            .capture
            .map_or(Ok(()), |capture| report.compare(capture))?;
        Ok(report)
    }

    /// Holds the last run against a capture, which is always that of its folder's last run.
    fn compare(&mut self, input: &Path) -> Result<(), Error> {
        let sources = Sources {
            input: Some(input),
            ..Sources::default()
        };
        let Profile {
            path,
            swimlane,
            deps,
            ..
        } = Profile::load(sources)?;
        let Some((completed, run)) = self
            .runs
            .last_mut()
            .and_then(|run| Some((run.completed?, run)))
        else {
            return Ok(());
        };
        let tasks = FxHashSet::from_iter(swimlane.tasks.iter().map(|row| row.task)).len() as u64;
        // Tasks that run no kernel are completed too, and only the graph has them.
        let most = deps.map_or(0, |deps| deps.submitted() as u64).max(tasks);
        let agrees = (tasks..=most).contains(&completed);
        let lengths = swimlane
            .tasks
            .iter()
            .map(|row| row.end.0.saturating_sub(row.start.0));
        let kernels = simpler_abi::Cycles(lengths.fold(0, u64::saturating_add))
            .to_nanos(swimlane.clock_hz.get());
        run.capture = Some(Comparison {
            provenance: swimlane.provenance,
            tasks,
            agrees,
            kernel_ns_per_task: kernels.0.checked_div(completed).filter(|_| agrees),
        });
        if !agrees {
            (run.scheduler_ns_per_task, run.busy_ns_per_task) = (None, None);
            self.warn(format_args!(
                "its last run completed {completed} tasks, but {} has {tasks}; they are of different runs, or one is incomplete, so the times per task are withheld",
                path.display()
            ));
        }
        Ok(())
    }

    fn warn(&mut self, problem: std::fmt::Arguments<'_>) {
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
    fn new(
        Mention {
            sign, lines, text, ..
        }: Mention,
        options: Options<'_>,
    ) -> Self {
        let (name, check) = match sign {
            Sign::Code(code) => (options.explain)(code),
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
