//! The state of one run's tasks: who waits for whom, and what is ready.

use std::collections::VecDeque;
use std::mem::take;

use simpler_host::{Error, Outcome, Result};

use super::Jobs;
use crate::hazards::Edge;
use crate::job::{Job, JobId, SubJob};
use crate::run::Promise;

#[derive(Debug)]
struct Task {
    /// Its members, until it is ready.
    jobs: Option<Jobs>,
    /// Earlier tasks that have not ended.
    waits: usize,
    /// Members that have not ended.
    members: usize,
    /// Whether it failed, or will be skipped since an input's producer did.
    has_failed: bool,
    successors: Vec<Edge>,
    /// The children that must start it together, if it is a group.
    group: Box<[usize]>,
}

#[derive(Debug)]
pub(super) struct Run {
    pub(super) id: u64,
    promise: Promise,
    tasks: Vec<Task>,
    unfinished: usize,
    pub(super) is_built: bool,
    is_cancelled: bool,
    /// The ready jobs of each child. All get a task's members at once, so groups keep one order.
    pub(super) queues: Vec<VecDeque<Job>>,
    /// How many jobs for each child have not been started or skipped, ready or not.
    pub(super) owed: Vec<usize>,
    pub(super) ready_subs: Vec<SubJob>,
    /// Jobs that will not run, for the scheduler to mark and drop.
    pub(super) skipped: Vec<Jobs>,
    outcomes: Vec<((usize, usize), Vec<Outcome>)>,
    error: Option<Error>,
}

impl Run {
    pub(super) fn new(id: u64, promise: Promise, children: usize) -> Self {
        Self {
            id,
            promise,
            tasks: Vec::new(),
            unfinished: 0,
            is_built: false,
            is_cancelled: false,
            queues: (0..children).map(|_| VecDeque::new()).collect(),
            owed: vec![0; children],
            ready_subs: Vec::new(),
            skipped: Vec::new(),
            outcomes: Vec::new(),
            error: None,
        }
    }

    pub(super) fn add(&mut self, jobs: Jobs, edges: &[Edge]) {
        let (index, mut waits, mut has_failed) = (self.tasks.len(), 0, false);
        for &edge in edges {
            let earlier = &mut self.tasks[edge.task];
            if earlier.members == 0 {
                has_failed |= edge.carries_data && earlier.has_failed;
            } else {
                earlier.successors.push(Edge {
                    task: index,
                    ..edge
                });
                waits += 1;
            }
        }
        let (members, group) = match &jobs {
            Jobs::Subs(jobs) => (jobs.len(), Box::default()),
            Jobs::Children(jobs) => {
                jobs.iter().for_each(|job| self.owed[job.rank] += 1);
                let group = jobs.iter().filter(|_| jobs.len() > 1).map(|job| job.rank);
                (jobs.len(), group.collect())
            }
        };
        self.unfinished += 1;
        self.tasks.push(Task {
            jobs: Some(jobs),
            waits,
            members,
            has_failed,
            successors: Vec::new(),
            group,
        });
        if waits == 0 && !self.release(index) {
            self.end_task(index);
        }
    }

    /// Queues a task that waits for nothing more, or skips it. It returns whether it will run.
    fn release(&mut self, index: usize) -> bool {
        let task = &mut self.tasks[index];
        let will_run = !task.has_failed && !self.is_cancelled;
        match task.jobs.take() {
            Some(jobs) if !will_run => self.skip(jobs),
            Some(Jobs::Subs(jobs)) => self.ready_subs.extend(jobs),
            Some(Jobs::Children(jobs)) => {
                (jobs.into_iter()).for_each(|job| self.queues[job.rank].push_back(job));
            }
            None => {}
        }
        will_run
    }

    fn skip(&mut self, jobs: Jobs) {
        if let Jobs::Children(jobs) = &jobs {
            jobs.iter().for_each(|job| self.owed[job.rank] -= 1);
        }
        self.skipped.push(jobs);
    }

    /// Ends a task, and in turn all that are skipped because of it.
    fn end_task(&mut self, index: usize) {
        let (mut next, mut ended) = (Some(index), Vec::new());
        while let Some(index) = next {
            let task = &mut self.tasks[index];
            (task.members, self.unfinished) = (0, self.unfinished - 1);
            let has_failed = task.has_failed;
            for edge in take(&mut task.successors) {
                let later = &mut self.tasks[edge.task];
                later.has_failed |= has_failed && edge.carries_data;
                later.waits -= 1;
                if later.waits == 0 && !self.release(edge.task) {
                    ended.push(edge.task);
                }
            }
            next = ended.pop();
        }
    }

    pub(super) fn end_job(&mut self, id: JobId, result: Result<Vec<Outcome>>) {
        let task = &mut self.tasks[id.task];
        match result {
            Ok(outcomes) if outcomes.is_empty() => {}
            Ok(outcomes) => self.outcomes.push(((id.task, id.member), outcomes)),
            Err(error) => {
                task.has_failed = true;
                self.error.get_or_insert(error);
            }
        }
        task.members -= 1;
        if task.members == 0 {
            self.end_task(id.task);
        }
    }

    /// Skips all that has not started, with the SUB jobs that were `recalled` from their queue.
    pub(super) fn cancel(&mut self, recalled: VecDeque<SubJob>) {
        self.is_cancelled = true;
        let subs = Vec::from_iter(recalled.into_iter().chain(take(&mut self.ready_subs)));
        let jobs = Vec::from_iter(self.queues.iter_mut().flat_map(take));
        let ids = (subs.iter().map(|job| job.id)).chain(jobs.iter().map(|job| job.id));
        ids.for_each(|id| self.end_job(id, Ok(Vec::new())));
        self.skip(Jobs::Subs(subs));
        self.skip(Jobs::Children(jobs));
    }

    /// The children that must start together with `job`'s, if any must.
    pub(super) fn group(&self, job: &Job) -> &[usize] {
        match job.is_resent {
            true => &[],
            false => &self.tasks[job.id.task].group,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.is_built && self.unfinished == 0
    }

    pub(super) fn report(mut self) {
        self.outcomes.sort_by_key(|(job, _)| *job);
        let outcomes = self.outcomes.into_iter().flat_map(|(_, it)| it).collect();
        self.promise.keep(self.error.map_or(Ok(outcomes), Err));
    }
}
