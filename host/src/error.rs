//! Errors as data: each says what went wrong, where, and what to change.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use simpler_abi::record_ring::Corrupt;
use simpler_abi::{ByteSize, Stall, Status, TaskId, label_suffix};
use simpler_capture::atomic::WriteError;
use simpler_capture::findings::{Finding, listing};

use crate::environment::{SCHEDULER_TIMEOUT, Variable};
use crate::findings::Relayed;

/// The result of a call on the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A part of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// Task slots.
    TaskWindow,
    /// Bytes for runtime-allocated outputs.
    Heap,
    /// Edges to unfinished producers.
    DepPool,
}

impl Resource {
    /// The command-line flag and the field that size it.
    pub(crate) const fn setting(self) -> &'static str {
        match self {
            Self::TaskWindow => "--ring-task-window (runtime_env.ring_task_window)",
            Self::Heap => "--ring-heap (runtime_env.ring_heap)",
            Self::DepPool => "--ring-dep-pool (runtime_env.ring_dep_pool)",
        }
    }

    /// What is short, and a setting that would have got past that point.
    fn shortage(self, ring: usize, needed: u64, capacity: u64) -> String {
        let (what, enough) = match self {
            // A ring that is reused keeps one slot free.
            Self::TaskWindow => (
                "task slots",
                needed
                    .saturating_add(capacity % 2)
                    .checked_next_power_of_two(),
            ),
            Self::DepPool => ("dependency entries", Some(needed)),
            Self::Heap if needed > capacity => ("of heap", Some(needed)),
            Self::Heap => (
                "of heap, and a gap where the ring wraps,",
                needed.checked_mul(2),
            ),
        };
        let [needed, capacity, enough] =
            [needed, capacity, enough.unwrap_or(needed)].map(|count| match self {
                Self::Heap => ByteSize(count).to_string(),
                _ => count.to_string(),
            });
        let flag = self.setting();
        format!(
            "needs at least {needed} {what} but ring {ring} holds {capacity}; raise {flag} to {enough} or more"
        )
    }
}

/// Why a call failed. After any of these, the same [`Worker`](crate::Worker) can run again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that cannot work.
    #[error("{setting} {problem}")]
    #[non_exhaustive]
    Config {
        /// The flag and field at fault.
        setting: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A callable, an argument or a copy is malformed.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// Which, and how.
        problem: String,
    },
    /// An artifact or its folder cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Device memory ran out.
    #[error("cannot allocate {} for {purpose}: {cause}", ByteSize(*bytes))]
    #[non_exhaustive]
    OutOfMemory {
        /// What it was for, with the setting that sizes it.
        purpose: &'static str,
        /// How much was asked for.
        bytes: u64,
        /// What the platform said.
        cause: String,
    },
    /// Open scopes need more than a ring holds.
    #[error(
        "{}{} ({status})",
        too_small(&resource.shortage(*ring, *needed, *capacity), site, whole_graph),
        label.as_ref().map_or(String::new(), |label| format!("; it ran out at task {label:?}"))
    )]
    #[non_exhaustive]
    RingTooSmall {
        /// The device's status.
        status: Status,
        /// What ran out.
        resource: Resource,
        /// In which ring.
        ring: usize,
        /// What the open scopes needed when it ran out: slots, bytes or entries.
        needed: u64,
        /// What the ring holds, in the same unit.
        capacity: u64,
        /// `file:line` of the scope, unless it is the orchestration function's own.
        site: Option<String>,
        /// Why the ring must hold the whole graph and not just its open scopes, if it must.
        whole_graph: Option<String>,
        /// The label of the task that did not fit.
        label: Option<String>,
    },
    /// The orchestration function returned an error, misused the runtime, or panicked.
    #[error(
        "the orchestration of {callable:?} failed{}: {message} ({status})",
        at(site)
    )]
    #[non_exhaustive]
    Orchestration {
        /// The device's status.
        status: Status,
        /// The callable's name.
        callable: String,
        /// What went wrong.
        message: String,
        /// `file:line` of the failed call.
        site: Option<String>,
    },
    /// A kernel returned an error or panicked.
    #[error(
        "kernel {kernel:?} failed{} in task {task}{} on core {core}: {message} ({})",
        at(site),
        label_suffix(label.as_deref()),
        Status::KernelFault
    )]
    #[non_exhaustive]
    Kernel {
        /// The kernel's name.
        kernel: String,
        /// The task that ran it.
        task: TaskId,
        /// That task's label.
        label: Option<String>,
        /// The core that it was on.
        core: u32,
        /// What went wrong.
        message: String,
        /// `file:line` of the failed call.
        site: Option<String>,
    },
    /// The simulator's checks found that a kernel would go wrong on an NPU.
    #[error(
        "{}{}",
        listing(findings),
        then.as_ref().map_or(String::new(), |then| format!("\n\nthen the run failed: {then}"))
    )]
    #[non_exhaustive]
    Findings {
        /// All of the run's findings, the errors first.
        findings: Vec<Finding>,
        /// The error that the run went on to have, if any.
        then: Option<String>,
    },
    /// Nothing moved for the scheduler timeout.
    #[error(
        "nothing moved for {timeout:?}: {detail}; if it is only slow, raise {} ({})",
        SCHEDULER_TIMEOUT.name(),
        Status::SchedulerTimeout
    )]
    #[non_exhaustive]
    Timeout {
        /// The timeout in force.
        timeout: Duration,
        /// What the run was waiting for.
        stall: Stall,
        /// The task, kernel and core concerned, and the task counts.
        detail: String,
    },
    /// A buffer or a run belongs to a device that was abandoned.
    #[error("its device was abandoned after a fault, so create it again; the fault was: {cause}")]
    #[non_exhaustive]
    DeviceLost {
        /// The first fault.
        cause: String,
    },
    /// A run or a copy reads what a failed run should have written, and was asked for before that
    /// run's `wait` had returned its error.
    #[error("{input} is the output of an earlier run, which failed: {cause}")]
    #[non_exhaustive]
    FailedInput {
        /// The argument or the buffer.
        input: String,
        /// The error of the first run to fail.
        cause: String,
    },
    /// Something that the platform needs is missing, busy or stale: a library, a device, an image.
    #[error("{problem}")]
    #[non_exhaustive]
    Unavailable {
        /// Which, and what to do.
        problem: String,
    },
    /// A call to CANN or its driver failed.
    #[error(
        "{call} failed with {code} ({name}){}; check {advice}",
        message.as_ref().map_or(String::new(), |message| format!(": {message}"))
    )]
    #[non_exhaustive]
    Driver {
        /// The function.
        call: &'static str,
        /// Its result.
        code: i64,
        /// The name of that number.
        name: &'static str,
        /// CANN's most recent message, if it had one.
        message: Option<String>,
        /// What to check first.
        advice: &'static str,
    },
    /// The runtime reported a fault, and the platform failed in its wake.
    #[error("{fault}; then {then}")]
    #[non_exhaustive]
    Escalated {
        /// What the runtime reported, which is the cause.
        fault: Box<Error>,
        /// What the platform reported.
        then: Box<Error>,
    },
    /// A task of a worker of several chips or hosts ran and failed.
    #[error("task {task} of run {run}, {name:?} on {place}, failed: {cause}")]
    #[non_exhaustive]
    Task {
        /// The run's id.
        run: u64,
        /// The task's place in that run, from 0.
        task: u64,
        /// The name of its function.
        name: String,
        /// The chip, node or SUB worker that ran it.
        place: String,
        /// The device's status, if the error arose there.
        status: Option<Status>,
        /// The error of the level below, or the one that a SUB function returned.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A chip's process died, hung, or could not start. The next task starts another.
    #[error("the process of rank {rank} (device {device}, pid {pid}) {what}")]
    #[non_exhaustive]
    ChildLost {
        /// The chip's place in the device list.
        rank: usize,
        /// Its device.
        device: u32,
        /// The process, or 0 if there was none.
        pid: u32,
        /// The signal that ended it, if one did.
        signal: Option<i32>,
        /// What happened.
        what: String,
    },
    /// The platform itself failed.
    #[error("device error: {message}")]
    #[non_exhaustive]
    Device {
        /// What it said.
        message: String,
    },
}

fn too_small(shortage: &str, site: &Option<String>, whole_graph: &Option<String>) -> String {
    match (whole_graph, site) {
        (Some(cause), _) => format!("{cause}, so the whole graph {shortage}"),
        (None, Some(site)) => format!("the scope at {site} {shortage}, or split the scope"),
        (None, None) => format!("the outermost scope {shortage}, or split the scope"),
    }
}

fn at(site: &Option<String>) -> String {
    site.as_ref()
        .map_or(String::new(), |site| format!(" at {site}"))
}

impl Error {
    /// The status that the device reported, if the error arose there.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::RingTooSmall { status, .. } | Self::Orchestration { status, .. } => Some(*status),
            Self::Kernel { .. } | Self::Findings { .. } => Some(Status::KernelFault),
            Self::Timeout { .. } => Some(Status::SchedulerTimeout),
            Self::Escalated { fault, .. } => fault.status(),
            Self::Task { status, .. } => *status,
            _ => None,
        }
    }

    /// The findings of the run, if they are why it failed. That run may be a task of several chips.
    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Findings { findings, .. } => findings,
            Self::Task { cause, .. } => {
                let relayed = cause.downcast_ref::<Relayed>();
                relayed.map_or(&[], |it| &it.findings)
            }
            _ => &[],
        }
    }

    /// Its text for a place that takes one line. Of findings, that is only the first one's headline.
    #[doc(hidden)]
    pub fn brief(&self) -> String {
        let mut text = self.to_string();
        if !self.findings().is_empty() {
            text.truncate(text.find('\n').unwrap_or(text.len()));
        }
        text
    }

    /// Something missing, busy or stale, for backends to report.
    #[doc(hidden)]
    pub fn unavailable(problem: impl fmt::Display) -> Self {
        Self::Unavailable {
            problem: problem.to_string(),
        }
    }

    /// A failed call, with its code's name and advice, for backends to report.
    #[doc(hidden)]
    pub fn driver(
        call: &'static str,
        code: i64,
        name: &'static str,
        advice: &'static str,
        message: Option<String>,
    ) -> Self {
        Self::Driver {
            call,
            code,
            name,
            message,
            advice,
        }
    }

    /// A failure of the platform, for backends to report.
    #[doc(hidden)]
    pub fn device(message: impl fmt::Display) -> Self {
        Self::Device {
            message: message.to_string(),
        }
    }

    /// An [`Error::Invalid`], for code of yours that simpler calls, such as a graph's builder.
    pub fn invalid(problem: impl fmt::Display) -> Self {
        Self::Invalid {
            problem: problem.to_string(),
        }
    }

    /// A read of a failed run's output.
    pub fn failed_input(input: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::FailedInput {
            input: input.to_string(),
            cause: cause.to_string(),
        }
    }

    /// A file or folder that cannot be written.
    #[doc(hidden)]
    pub fn write(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        let path = path.into();
        Self::Write { path, cause }
    }

    /// An allocation that failed.
    #[doc(hidden)]
    pub fn out_of_memory(purpose: &'static str, bytes: u64, cause: impl fmt::Display) -> Self {
        Self::OutOfMemory {
            purpose,
            bytes,
            cause: cause.to_string(),
        }
    }

    /// A failed task, for the levels above the chip to report.
    #[doc(hidden)]
    pub fn task(
        run: u64,
        task: u64,
        name: &str,
        place: impl fmt::Display,
        status: Option<Status>,
        cause: Box<dyn std::error::Error + Send + Sync>,
    ) -> Self {
        Self::Task {
            run,
            task,
            name: name.to_owned(),
            place: place.to_string(),
            status,
            cause,
        }
    }

    /// A lost process, for them too.
    #[doc(hidden)]
    pub fn child_lost(rank: usize, device: u32, pid: u32, signal: Option<i32>, what: &str) -> Self {
        Self::ChildLost {
            rank,
            device,
            pid,
            signal,
            what: what.to_owned(),
        }
    }

    /// A setting that cannot work.
    #[doc(hidden)]
    pub fn config(setting: &'static str, problem: impl fmt::Display) -> Self {
        Self::Config {
            setting,
            problem: problem.to_string(),
        }
    }
}

impl From<WriteError> for Error {
    fn from(error: WriteError) -> Self {
        Self::Write {
            path: error.path,
            cause: error.cause,
        }
    }
}

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::device("a record ring was overwritten; a kernel may have written outside its tensors")
    }
}
