//! The scheduler's thread. Each pass waits, drains what has happened, and dispatches what is ready.
//!
//! Only the oldest run starts jobs. A child has at most one active job, and may prepare the next.

mod inbox;
mod lane;
mod names;
mod tasks;
mod virtual_time;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use simpler_abi::Nanos;
use simpler_capture::log::attributes::{ROLE, Role};
use simpler_host::sink::spans::{RunTag, Spans};
use simpler_host::{Outcome, Result};

pub(crate) use inbox::{Event, Inbox, Jobs};
pub(crate) use lane::{Endpoint, News};
pub(crate) use names::*;

use crate::job::{Dispatch, Job, Readable};
use crate::sub::Pool;
use crate::sync;
use lane::{Landing, Lane, Verdict};
use tasks::Run;

/// Silence is counted in ticks and not on a clock, so a job that was suspended whole blames nobody.
pub(crate) const TICKS: u32 = 8;

pub(crate) struct Scheduler {
    /// Before `runs`, so that the children have gone when a run ends for want of a scheduler.
    lanes: Vec<Lane>,
    pool: Pool,
    /// Oldest first.
    runs: VecDeque<Run>,
    inbox: Arc<Inbox>,
    events: Vec<Event>,
    subs_sent: u64,
    subs_ended: u64,
    is_closed: bool,
    names: &'static Names,
    spans: Spans,
    /// When the present wait began, and the jobs then in flight. Passes that do nothing are part of it.
    waiting: Option<(Nanos, u64)>,
}

impl Scheduler {
    pub(crate) fn new(
        children: Vec<Box<dyn Endpoint>>,
        pool: Pool,
        names: &'static Names,
        inbox: Arc<Inbox>,
    ) -> Self {
        Self {
            lanes: children.into_iter().map(Lane::new).collect(),
            pool,
            runs: VecDeque::new(),
            inbox,
            events: Vec::new(),
            subs_sent: 0,
            subs_ended: 0,
            is_closed: false,
            names,
            spans: Spans::on_this_thread(),
            waiting: None,
        }
    }

    pub(crate) fn run(mut self, child_timeout: Duration) {
        let inbox = Arc::clone(&self.inbox);
        let tick = child_timeout / TICKS;
        let event_count = inbox.event_count();
        let mut ticked = Instant::now();
        loop {
            let seen = event_count.count();
            self.pass();
            if self.is_closed {
                return;
            }
            if ticked.elapsed() >= tick {
                self.lanes.iter_mut().for_each(|lane| lane.endpoint.tick());
                ticked = Instant::now();
            }
            if !sync::spin(|| event_count.count() != seen) {
                self.spans.flush();
                let timeout = tick.saturating_sub(ticked.elapsed());
                event_count.sleep(seen, self.runs.front().map(|_| timeout));
            }
        }
    }

    fn pass(&mut self) {
        let oldest = |runs: &VecDeque<Run>| runs.front().map_or(0, |run| run.id);
        let before = oldest(&self.runs);
        let began = Spans::open();
        let events = self.drain();
        let draining = oldest(&self.runs);
        let mut ended = Vec::new();
        while let Some(run) = self.runs.pop_front_if(|run| run.has_ended()) {
            self.lanes.iter_mut().for_each(|it| it.endpoint.forgive());
            ended.push(run);
        }
        let drained = Spans::open();
        let dispatched = if self.is_closed { 0 } else { self.dispatch() };
        if let (Some(began), Some(drained), true) = (began, drained, events + dispatched > 0) {
            let role = ROLE.is(Role::Scheduler);
            let Self { names, spans, .. } = self;
            if let Some((since, jobs)) = self.waiting.take() {
                let reason = if jobs == 0 { "starved" } else { "busy" };
                let attributes = format_args!("reason={reason} in_flight={jobs} {role}");
                spans.push(
                    names.wait_phase,
                    since..began,
                    RunTag::of(before),
                    &attributes,
                );
            }
            if events > 0 {
                let attributes = format_args!("events={events} {role}");
                spans.push(
                    names.drain_phase,
                    began..drained,
                    RunTag::of(draining),
                    &attributes,
                );
            }
            let attributes = format_args!("dispatched={dispatched} {role}");
            let start = Some(drained).filter(|_| dispatched > 0);
            let run = RunTag::of(oldest(&self.runs));
            spans.close(names.dispatch_phase, start, run, attributes);
            let busy = self.lanes.iter().filter(|lane| lane.is_busy()).count() as u64;
            let jobs = busy + self.subs_sent - self.subs_ended;
            self.waiting = self.runs.front().and(Spans::open()).map(|now| (now, jobs));
        }
        if !ended.is_empty() {
            for run in &mut ended {
                for (task, time) in run.conclude() {
                    (self.names).add_virtual_time(&mut self.spans, run.id, task, time);
                }
            }
            // So that a run's markers are in the log when its caller wakes.
            self.spans.flush();
            ended.into_iter().for_each(Run::report);
        }
    }

    /// Takes in all events and news, and returns how many there were.
    fn drain(&mut self) -> usize {
        let mut events = take(&mut self.events);
        self.inbox.take(&mut events);
        let mut count = events.len();
        events.drain(..).for_each(|event| self.handle(event));
        self.events = events;
        for rank in 0..self.lanes.len() {
            match self.lanes[rank].poll() {
                Some(Landing::Ended(dispatch, verdict, result)) => {
                    self.complete(&dispatch, verdict, result);
                }
                Some(Landing::Returned(job)) => {
                    self.runs[0].owed[rank] += 1;
                    self.runs[0].queues[rank].push_front(*job);
                }
                None => continue,
            }
            count += 1;
        }
        self.drop_skipped();
        count
    }

    fn handle(&mut self, event: Event) {
        let is_alone = self.runs.len() == 1;
        match (event, self.runs.back_mut()) {
            (Event::Opened(promise), _) => {
                self.runs.push_back(Run::new(promise, self.lanes.len()));
            }
            (Event::Submitted(jobs, dependencies), Some(run)) => run.add(jobs, dependencies),
            (
                Event::Built {
                    is_cancelled,
                    waits,
                },
                Some(run),
            ) => {
                run.edges.extend(waits);
                run.is_built = true;
                if is_cancelled {
                    let recalled = match is_alone {
                        true => self.pool.recall(),
                        false => VecDeque::new(),
                    };
                    self.subs_ended += recalled.len() as u64;
                    run.cancel(recalled);
                }
            }
            (Event::SubEnded(dispatch, result), _) => {
                self.subs_ended += 1;
                match result {
                    Ok(()) => self.complete(&dispatch, Verdict::Success, Ok(Vec::new())),
                    Err(error) => self.complete(&dispatch, Verdict::TaskFailed, Err(*error)),
                }
            }
            (Event::Closed, _) => self.is_closed = true,
            (event, None) => unreachable!("{event:?} came with no run open"),
        }
    }

    fn complete(&mut self, dispatch: &Dispatch, verdict: Verdict, result: Result<Vec<Outcome>>) {
        let start = Spans::open();
        self.runs[0].complete(dispatch, result);
        (self.names).close_complete(&mut self.spans, start, dispatch, verdict);
    }

    fn drop_skipped(&mut self) {
        for jobs in self.runs.iter_mut().flat_map(|run| take(&mut run.skipped)) {
            let mut mark = |dispatch: Dispatch| {
                let start = Spans::open();
                self.names
                    .close_complete(&mut self.spans, start, &dispatch, Verdict::Skipped);
            };
            match jobs {
                Jobs::Subs(jobs) => jobs.iter().for_each(|job| mark(job.dispatch())),
                Jobs::Children(jobs) => {
                    let route = |job: &Job| self.lanes[job.rank].endpoint.route();
                    (jobs.iter())
                        .for_each(|job| mark(Dispatch::new(job.id, &job.program, route(job))));
                }
            }
        }
    }

    /// Starts and stages all that can be, and returns how many jobs that was.
    fn dispatch(&mut self) -> usize {
        if self.runs.front_mut().is_some_and(Run::skip_failed_readers) {
            // Their outputs are marked before any later writer starts, and the run may have ended.
            self.drop_skipped();
            self.inbox.event_count().notify();
        }
        let Some(run) = self.runs.front_mut() else {
            return 0;
        };
        let mut count = run.ready_subs.len();
        for job in &mut run.ready_subs {
            let start = Spans::open();
            self.subs_sent += 1;
            job.number = self.subs_sent;
            (self.names).close_dispatch(&mut self.spans, start, &job.dispatch());
        }
        if count > 0 {
            self.pool.push(run.ready_subs.drain(..));
        }
        let ranks = 0..self.lanes.len();
        count += ranks.clone().map(|rank| self.start(rank)).sum::<usize>();
        count + ranks.filter(|&rank| self.stage(rank)).count()
    }

    /// Starts the next job of child `rank` with the rest of its group, if all of those can start.
    fn start(&mut self, rank: usize) -> usize {
        let run = &mut self.runs[0];
        let Some(job) = run.queues[rank].front() else {
            return 0;
        };
        let is_next = |rank: usize| {
            run.queues[rank]
                .front()
                .is_some_and(|it| it.id.task == job.id.task)
        };
        let alone = [rank];
        let group = Some(run.group(job)).filter(|it| !it.is_empty());
        let group = group.unwrap_or(&alone);
        if !self.lanes[rank].can_start()
            || !(group.iter()).all(|&rank| is_next(rank) && self.lanes[rank].can_start())
        {
            return 0;
        }
        let group = group.to_vec();
        for &rank in &group {
            if let Some(job) = run.queues[rank].pop_front() {
                run.owed[rank] -= 1;
                self.lanes[rank].start(job, &mut self.spans, self.names);
            }
        }
        group.len()
    }

    /// Has child `rank` prepare the job that it is sure to run next. Only a run that has been built
    /// can be sure, as any other may be cancelled or grow.
    fn stage(&mut self, rank: usize) -> bool {
        let (run, soonest) = match (&self.runs[0], self.runs.get(1)) {
            (oldest, Some(next)) if oldest.owed[rank] == 0 => (next, Readable::Ahead),
            (oldest, _) => (oldest, Readable::InItsRun),
        };
        let lane = &mut self.lanes[rank];
        let job = run.queues[rank].front();
        let job = job.filter(|job| run.is_built && job.readable >= soonest && lane.can_stage());
        let job = job.filter(|job| !run.has_failed_input(job));
        job.map(|job| lane.stage(job, &mut self.spans, self.names))
            .is_some()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.inbox.close();
        self.lanes.iter_mut().for_each(|it| it.endpoint.stop());
    }
}
