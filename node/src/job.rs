//! A task on its way to a child or a SUB thread, and what comes back.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use simpler_abi::{DataType, Scalar, Status};
use simpler_capture::log::Level;
use simpler_capture::log::attributes::{DISPATCH_ID, GROUP_INDEX, RUN_ID, TASK_SLOT, WORKER_ID};
use simpler_host::findings::{Finding, Relayed};
pub(crate) use simpler_host::process::garbled;
use simpler_host::recording::Plan;
use simpler_host::sink::spans::RunTag;
use simpler_host::{CallConfig, Error, Outcome, Result, sink};

use crate::SubFunction;
use crate::args::{Access, Held};
use crate::function::Program;
use crate::memory::Place;

/// Which member of which task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JobId {
    pub(crate) run: u64,
    pub(crate) task: usize,
    pub(crate) member: usize,
    pub(crate) members: usize,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = RUN_ID.is(self.run);
        let task = TASK_SLOT.is(self.task as u64);
        write!(f, "{run} {task} {}", GROUP_INDEX.is(self.member as u64))
    }
}

/// Where a child records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// Its `output_prefix` is the child's own folder.
    pub(crate) config: CallConfig,
    /// The number of that folder among the child's captures.
    pub(crate) capture: u64,
    /// The folder and number that the task's own settings gave it, if a session has replaced them.
    pub(crate) copy: Option<(PathBuf, u64)>,
    /// The folder whose `run.log` gets a copy of the child's log.
    pub(crate) log_folder: Option<PathBuf>,
    /// The session that is recording, with the child's own folder.
    pub(crate) session: Option<Plan>,
}

/// How early a job's inputs may be copied to its chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readable {
    AtItsStart,
    /// Once it is ready and its run is the oldest.
    InItsRun,
    /// Once it is ready, since the run before writes none of them.
    Ahead,
}

/// One member of a task, for a child.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) id: JobId,
    pub(crate) rank: usize,
    pub(crate) program: Arc<Program>,
    pub(crate) args: Held,
    pub(crate) settings: Settings,
    pub(crate) readable: Readable,
    /// Whether it was sent to a child that died before it began.
    pub(crate) is_resent: bool,
}

/// One member of a task, for a SUB thread.
#[derive(Debug)]
pub(crate) struct SubJob {
    pub(crate) id: JobId,
    pub(crate) function: SubFunction,
    pub(crate) args: Held,
    /// Its `dispatch_id`, once it has one.
    pub(crate) number: u64,
}

/// The kinds of place that a job goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Route {
    Chip(usize),
    Node(usize),
    Sub,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chip(rank) => write!(f, "rank {rank}"),
            Self::Node(node) => write!(f, "node {node}"),
            Self::Sub => f.write_str("a SUB worker"),
        }
    }
}

/// One sending of a job. It prints as the attributes that its spans share.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    pub(crate) job: JobId,
    pub(crate) hid: u64,
    pub(crate) route: Route,
    /// From 1, for each child.
    pub(crate) number: u64,
    /// Which of the child's two frames carries it, and how many that frame has carried.
    pub(crate) slot: usize,
    pub(crate) generation: u64,
    /// Whether the child must wait to be activated.
    pub(crate) prepare_only: bool,
}

impl Dispatch {
    /// The dispatch of a job that has not been sent.
    pub(crate) fn new(job: JobId, program: &Program, route: Route) -> Self {
        Self {
            job,
            hid: program.hid,
            route,
            number: 0,
            slot: 0,
            generation: 0,
            prepare_only: false,
        }
    }

    /// The `inv` and `hid` of its spans.
    pub(crate) fn tag(&self) -> RunTag {
        RunTag {
            inv: self.job.run,
            hid: self.hid,
        }
    }

    /// The error of a job that ran and failed.
    pub(crate) fn failed(&self, name: &str, status: Option<Status>, cause: Cause) -> Error {
        let task = self.job.task as u64;
        Error::task(self.job.run, task, name, self.route, status, cause)
    }
}

impl fmt::Display for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (worker, kind) = match self.route {
            Route::Chip(rank) => (Some(rank as u64), "local_mailbox"),
            Route::Node(node) => (Some(node as u64), "remote_l3"),
            Route::Sub => (None, "sub"),
        };
        write!(
            f,
            "{} {} {} endpoint_kind={kind} prepare_only={}",
            self.job,
            WORKER_ID.is_some(worker),
            DISPATCH_ID.is(self.number),
            u8::from(self.prepare_only)
        )
    }
}

/// Why a task failed.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TensorArgument {
    pub(crate) place: Place,
    pub(crate) data_type: u8,
    pub(crate) shape: Vec<usize>,
    pub(crate) access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
}

pub(crate) fn data_type(code: u8) -> Result<DataType> {
    DataType::from_code(code).ok_or_else(|| garbled("an unknown data type"))
}

/// A job as a child receives it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JobRequest {
    pub(crate) dispatch: Dispatch,
    pub(crate) name: String,
    pub(crate) digest: String,
    pub(crate) serialized_callable: Option<Place>,
    pub(crate) tensors: Vec<TensorArgument>,
    scalars: Vec<(u64, u64)>,
    pub(crate) settings: Settings,
    log_level: u8,
}

impl JobRequest {
    pub(crate) fn new(dispatch: Dispatch, job: &Job) -> Self {
        let tensors = job
            .args
            .uses()
            .enumerate()
            .map(|(index, (tensor, access))| TensorArgument {
                place: tensor.place(),
                data_type: tensor.data_type() as u8,
                shape: tensor.shape().to_vec(),
                access,
                label: job.args.label_of(index).map(str::to_owned),
            });
        let scalars = job.args.scalars().iter();
        Self {
            dispatch,
            name: job.program.name.clone(),
            digest: job.program.digest.clone(),
            serialized_callable: job
                .program
                .serialized_callable
                .as_ref()
                .map(|it| it.place()),
            tensors: tensors.collect(),
            scalars: scalars.map(|it| (it.bits, it.data_type)).collect(),
            settings: job.settings.clone(),
            log_level: sink::log_level() as u8,
        }
    }

    pub(crate) fn scalars(&self) -> impl Iterator<Item = Scalar> {
        (self.scalars.iter()).map(|&(bits, data_type)| Scalar { bits, data_type })
    }

    pub(crate) fn log_level(&self) -> Level {
        sink::level_of(self.log_level)
    }
}

/// An error of a child, as its parent receives it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) message: String,
    status: Option<u32>,
    findings: Vec<Finding>,
}

impl Failure {
    /// The parent's error for `dispatch`, which ran the function `name`.
    pub(crate) fn of(self, dispatch: &Dispatch, name: &str) -> Error {
        let status = self.status.and_then(Status::from_code);
        let cause = Relayed {
            message: self.message,
            findings: self.findings,
        };
        dispatch.failed(name, status, Box::new(cause))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut message = error.to_string();
        let mut findings = error.findings().to_vec();
        // A reply must fit its frame. Findings' text has no control character to grow in JSON.
        let room = if findings.is_empty() {
            8 << 10
        } else {
            24 << 10
        };
        message.truncate(message.floor_char_boundary(room));
        fit(&mut findings);
        let status = error.status().map(Status::code);
        Self {
            message,
            status,
            findings,
        }
    }
}

/// Keeps as many of a run's gravest findings as a reply has room for. Its capture has them all.
pub(crate) fn fit(findings: &mut Vec<Finding>) {
    let mut room = 56usize << 10;
    findings.retain(|finding| {
        let bytes = serde_json::to_vec(finding).map_or(usize::MAX, |it| it.len() + 1);
        room = room.saturating_sub(bytes);
        room > 0
    });
}

/// A child's answer: an outcome for each run on a chip.
pub(crate) type Reply = Result<Vec<Outcome>, Failure>;
