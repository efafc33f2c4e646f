//! The state of one run's tasks: who waits for whom, and what is ready.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use simpler_host::{Error, Outcome, Result};

use super::Jobs;
use super::virtual_time::{self, Done};
use crate::args::FailedInput;
use crate::dependencies::{Dependencies, Edge, Vertex};
use crate::fate::Fate;
use crate::job::{Dispatch, Job, JobId, Route, SubJob};
use crate::run::Promise;

/// A task, or a join: that is a task of one member, which is always skipped.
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

impl Task {
    fn new(jobs: Option<Jobs>, members: usize, group: Box<[usize]>) -> Self {
        Self {
            jobs,
            waits: 0,
            members,
            has_failed: false,
            successors: Vec::new(),
            group,
        }
    }
}

#[derive(Debug)]
pub(super) struct Run {
    pub(super) id: u64,
    promise: Promise,
    fate: Arc<Fate>,
    tasks: Vec<Task>,
    joins: Vec<Task>,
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
    /// For the virtual clock: every edge, even from a task that had ended, as `[earlier, later]`.
    pub(super) edges: Vec<[Vertex; 2]>,
    done: Vec<Done>,
    error: Option<Error>,
}

impl Run {
    pub(super) fn new(promise: Promise, children: usize) -> Self {
        Self {
            id: promise.0.fate.run,
            fate: Arc::clone(&promise.0.fate),
            joins: Vec::new(),
            promise,
            tasks: Vec::new(),
            unfinished: 0,
            is_built: false,
            is_cancelled: false,
            queues: (0..children).map(|_| VecDeque::new()).collect(),
            owed: vec![0; children],
            ready_subs: Vec::new(),
            skipped: Vec::new(),
            edges: Vec::new(),
            done: Vec::new(),
            error: None,
        }
    }

    pub(super) fn add(&mut self, mut jobs: Jobs, dependencies: Dependencies) {
        for joined in dependencies.joins {
            let join = Vertex::Join(self.joins.len());
            self.joins.push(Task::new(None, 1, Box::default()));
            let edge = |vertex| Edge {
                vertex,
                carries_data: true,
            };
            self.link(join, joined.into_iter().map(edge));
        }
        let (members, group) = match &mut jobs {
            Jobs::Subs(jobs) => {
                jobs.iter_mut().for_each(|job| job.args.enter(&self.fate));
                (jobs.len(), Box::default())
            }
            Jobs::Children(jobs) => {
                for job in jobs.iter_mut() {
                    job.args.enter(&self.fate);
                    self.owed[job.rank] += 1;
                }
                let group = jobs.iter().filter(|_| jobs.len() > 1).map(|job| job.rank);
                (jobs.len(), group.collect())
            }
        };
        let task = Vertex::Task(self.tasks.len());
        self.tasks.push(Task::new(Some(jobs), members, group));
        self.link(task, dependencies.edges);
    }

    fn task(&mut self, vertex: Vertex) -> &mut Task {
        match vertex {
            Vertex::Task(index) => &mut self.tasks[index],
            Vertex::Join(index) => &mut self.joins[index],
        }
    }

    /// Makes a new task wait for those of `edges` that have not ended.
    fn link(&mut self, vertex: Vertex, edges: impl IntoIterator<Item = Edge>) {
        self.unfinished += 1;
        for edge in edges {
            self.edges.push([edge.vertex, vertex]);
            let earlier = self.task(edge.vertex);
            if earlier.members == 0 {
                let has_failed = edge.carries_data && earlier.has_failed;
                self.task(vertex).has_failed |= has_failed;
            } else {
                earlier.successors.push(Edge { vertex, ..edge });
                self.task(vertex).waits += 1;
            }
        }
        if self.task(vertex).waits == 0 && !self.release(vertex) {
            self.end_task(vertex);
        }
    }

    /// Queues a task that waits for nothing more, or skips it. It returns whether it will run.
    fn release(&mut self, vertex: Vertex) -> bool {
        let will_run = !self.task(vertex).has_failed && !self.is_cancelled;
        match self.task(vertex).jobs.take() {
            Some(jobs) if !will_run => self.skip(jobs),
            Some(Jobs::Subs(jobs)) => self.ready_subs.extend(jobs),
            Some(Jobs::Children(jobs)) => {
                (jobs.into_iter()).for_each(|job| self.queues[job.rank].push_back(job));
            }
            None => return false,
        }
        will_run
    }

    /// Whether a member of the ready task of `job` reads what a failed run should have written.
    pub(super) fn has_failed_input(&self, job: &Job) -> bool {
        let member = |&rank: &usize| {
            self.queues[rank]
                .iter()
                .find(|it| it.id.task == job.id.task)
        };
        let mut members = self.group(job).iter().filter_map(member).chain([job]);
        members.any(|it| it.args.failed_input(self.id).is_some())
    }

    /// Fails the tasks that would start next, but read what a failed run should have written. The
    /// runs before must have ended. It returns whether there were any.
    pub(super) fn skip_failed_readers(&mut self) -> bool {
        let before = self.skipped.len();
        while self.skip_failed_subs() || self.skip_failed_job() {}
        self.skipped.len() > before
    }

    fn skip_failed_subs(&mut self) -> bool {
        let find = |job: &SubJob| Some((job.id.task, job.args.failed_input(self.id)?));
        let failed = BTreeMap::from_iter(self.ready_subs.iter().filter_map(find));
        if failed.is_empty() {
            return false;
        }
        let is_failed = |job: &mut SubJob| failed.contains_key(&job.id.task);
        let jobs = Vec::from_iter(self.ready_subs.extract_if(.., is_failed));
        self.skip(Jobs::Subs(jobs));
        (failed.into_iter()).for_each(|(task, input)| self.fail_unstarted(task, input));
        true
    }

    fn skip_failed_job(&mut self) -> bool {
        let mut next = self.queues.iter().filter_map(VecDeque::front);
        let Some((job, input)) = next.find_map(|it| Some((it, it.args.failed_input(self.id)?)))
        else {
            return false;
        };
        let task = job.id.task;
        let ranks = match self.group(job) {
            [] => vec![job.rank],
            group => group.to_vec(),
        };
        let jobs = Vec::from_iter(ranks.into_iter().filter_map(|rank| {
            let queue = &mut self.queues[rank];
            queue.remove(queue.iter().position(|it| it.id.task == task)?)
        }));
        self.skip(Jobs::Children(jobs));
        self.fail_unstarted(task, input);
        true
    }

    fn fail_unstarted(&mut self, task: usize, input: FailedInput) {
        input.source.inspect(|source| self.fate.inherit(source));
        let name = format_args!("tensor {} of task {task} of run {}", input.index, self.id);
        self.fail(task, Error::failed_input(name, input.cause));
        self.end_task(Vertex::Task(task));
    }

    fn fail(&mut self, task: usize, error: Error) {
        self.tasks[task].has_failed = true;
        self.fate.fail(&error);
        self.error.get_or_insert(error);
    }

    fn skip(&mut self, jobs: Jobs) {
        if let Jobs::Children(jobs) = &jobs {
            jobs.iter().for_each(|job| self.owed[job.rank] -= 1);
        }
        self.skipped.push(jobs);
    }

    /// Ends a task, and in turn all that are skipped because of it.
    fn end_task(&mut self, vertex: Vertex) {
        let mut next = Some(vertex);
        let mut ended = Vec::new();
        while let Some(vertex) = next {
            self.unfinished -= 1;
            let task = self.task(vertex);
            task.members = 0;
            let has_failed = task.has_failed;
            for edge in take(&mut task.successors) {
                let later = self.task(edge.vertex);
                later.has_failed |= has_failed && edge.carries_data;
                later.waits -= 1;
                if later.waits == 0 && !self.release(edge.vertex) {
                    ended.push(edge.vertex);
                }
            }
            next = ended.pop();
        }
    }

    pub(super) fn complete(&mut self, dispatch: &Dispatch, result: Result<Vec<Outcome>>) {
        let job = dispatch.job;
        match (result, dispatch.route) {
            (Ok(_), Route::Sub) => {}
            (Ok(outcomes), Route::Chip(child) | Route::Node(child)) => {
                self.done.push(Done {
                    job,
                    child,
                    outcomes,
                });
            }
            (Err(error), _) => self.fail(job.task, error),
        }
        self.end_job(job);
    }

    fn end_job(&mut self, id: JobId) {
        let task = &mut self.tasks[id.task];
        task.members -= 1;
        if task.members == 0 {
            self.end_task(Vertex::Task(id.task));
        }
    }

    /// Skips all that has not started, with the SUB jobs that were `recalled` from their queue.
    pub(super) fn cancel(&mut self, recalled: VecDeque<SubJob>) {
        self.is_cancelled = true;
        let subs = Vec::from_iter(recalled.into_iter().chain(take(&mut self.ready_subs)));
        let jobs = Vec::from_iter(self.queues.iter_mut().flat_map(take));
        let ids = (subs.iter().map(|job| job.id)).chain(jobs.iter().map(|job| job.id));
        ids.for_each(|id| self.end_job(id));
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

    /// Puts the outcomes of a run that has ended in order. Returns its tasks' times, if it succeeded on
    /// the virtual clock.
    pub(super) fn conclude(&mut self) -> Vec<(usize, Range<Duration>)> {
        self.done.sort_by_key(|it| (it.job.task, it.job.member));
        let mut outcomes = self.done.iter().flat_map(|it| &it.outcomes);
        if self.error.is_some() || outcomes.all(|it| it.virtual_time.is_none()) {
            return Vec::new();
        }
        virtual_time::place(self.tasks.len(), take(&mut self.edges), &mut self.done)
    }

    pub(super) fn report(self) {
        let outcomes = self.done.into_iter().flat_map(|it| it.outcomes).collect();
        self.promise.keep(self.error.map_or(Ok(outcomes), Err));
    }
}
