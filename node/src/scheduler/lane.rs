//! One child, and the jobs that it has been given.

use std::fmt::Debug;

use simpler_capture::log::attributes::{ROLE, Role};
use simpler_host::sink::spans::Spans;
use simpler_host::{Error, Outcome, Result};

use super::Names;
use crate::job::{Dispatch, Job, JobRequest, Reply, Route};

/// A message from a child, or its loss.
#[derive(Debug)]
pub(crate) enum News {
    /// The active job has ended.
    Replied(Reply),
    /// The child has gone, with all that it had been sent, and touches no tensor any more.
    Lost {
        error: Error,
        /// Whether the active job can be sent again, since it had not begun.
        may_resend: bool,
    },
}

/// A transport to one child. No call blocks, and the scheduler's event count tells of any news.
pub(crate) trait Endpoint: Debug + Send {
    fn route(&self) -> Route;

    /// Whether it can be sent a job. If not, it starts what is needed, such as a new process.
    fn get_ready(&mut self) -> bool {
        true
    }

    /// Whether it can prepare a job behind the active one.
    fn can_prepare(&self) -> bool {
        false
    }

    fn post(&mut self, request: JobRequest, job: &Job);

    /// Starts the job that was posted to `slot` with `prepare_only`.
    fn activate(&mut self, _slot: usize) {}

    /// `active` is the slot of the job that has been started, if one has.
    fn poll(&mut self, active: Option<usize>) -> Option<News>;

    /// Called [`TICKS`](super::TICKS) times in each `child_timeout`, while a run is open.
    fn tick(&mut self) {}

    /// Called between runs: a child that could not be started gets another chance.
    fn forgive(&mut self) {}

    /// Begins to close. Dropping it then waits for that.
    fn stop(&mut self);
}

/// How a job ended: the `outcome` of its `complete` span.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Success,
    TaskFailed,
    ChildLost,
    Skipped,
}

/// What has become of a child's active job.
pub(super) enum Landing {
    Ended(Dispatch, Verdict, Result<Vec<Outcome>>),
    Returned(Box<Job>),
}

#[derive(Debug)]
pub(super) struct Lane {
    /// Before `active`, so that the child has gone when that job's tensors are released.
    pub(super) endpoint: Box<dyn Endpoint>,
    active: Option<(Dispatch, Job)>,
    /// That of the job at the head of the child's queue, if the child is preparing it.
    staged: Option<Dispatch>,
    dispatches: u64,
    generations: [u64; 2],
}

impl Lane {
    pub(super) fn new(endpoint: Box<dyn Endpoint>) -> Self {
        Self {
            endpoint,
            active: None,
            staged: None,
            dispatches: 0,
            generations: [0; 2],
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.active.is_some()
    }

    pub(super) fn can_start(&mut self) -> bool {
        !self.is_busy() && self.endpoint.get_ready()
    }

    pub(super) fn can_stage(&self) -> bool {
        self.staged.is_none() && self.endpoint.can_prepare()
    }

    /// Starts the job from the head of its queue.
    pub(super) fn start(&mut self, job: Job, spans: &mut Spans, names: &Names) {
        let dispatch = match self.staged.take() {
            Some(dispatch) => {
                let opened = Spans::open();
                self.endpoint.activate(dispatch.slot);
                let attributes = format_args!("{dispatch} {}", ROLE.is(Role::Worker));
                spans.close(names.activate, opened, dispatch.tag(), attributes);
                dispatch
            }
            None => self.post(&job, false, spans, names),
        };
        self.active = Some((dispatch, job));
    }

    /// Has the child prepare the job at the head of its queue.
    pub(super) fn stage(&mut self, job: &Job, spans: &mut Spans, names: &Names) {
        self.staged = Some(self.post(job, true, spans, names));
    }

    fn post(
        &mut self,
        job: &Job,
        prepare_only: bool,
        spans: &mut Spans,
        names: &Names,
    ) -> Dispatch {
        let start = Spans::open();
        let slot = self.active.as_ref().map_or(0, |(it, _)| 1 - it.slot);
        self.dispatches += 1;
        self.generations[slot] += 1;
        let dispatch = Dispatch {
            job: job.id,
            hid: job.program.hid,
            route: self.endpoint.route(),
            number: self.dispatches,
            slot,
            generation: self.generations[slot],
            prepare_only,
        };
        let request = JobRequest::new(dispatch, job);
        let opened = Spans::open();
        self.endpoint.post(request, job);
        let attributes = format_args!("{dispatch} {}", ROLE.is(Role::Worker));
        spans.close(names.frame_submit, opened, dispatch.tag(), attributes);
        names.close_dispatch(spans, start, &dispatch);
        dispatch
    }

    pub(super) fn poll(&mut self) -> Option<Landing> {
        let active = self.active.as_ref().map(|(dispatch, _)| dispatch.slot);
        let news = self.endpoint.poll(active)?;
        if matches!(news, News::Lost { .. }) {
            self.staged = None;
        }
        let (dispatch, mut job) = self.active.take()?;
        let (verdict, result) = match news {
            News::Replied(Ok(outcomes)) => {
                job.args.succeed();
                (Verdict::Success, Ok(outcomes))
            }
            News::Replied(Err(failure)) => {
                let error = failure.of(&dispatch, &job.program.name);
                (Verdict::TaskFailed, Err(error))
            }
            News::Lost { may_resend, .. } if may_resend && !job.is_resent => {
                job.is_resent = true;
                return Some(Landing::Returned(Box::new(job)));
            }
            News::Lost { error, .. } => (Verdict::ChildLost, Err(error)),
        };
        Some(Landing::Ended(dispatch, verdict, result))
    }
}
