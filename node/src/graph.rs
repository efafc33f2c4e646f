//! Builds a run's graph, on the caller's thread.

use std::fmt;
use std::sync::{Arc, OnceLock};

use simpler_abi::{MAX_RUN_SCALARS, MAX_RUN_TENSORS, Nanos};
use simpler_capture::log::attributes::{GROUP_INDEX, ROLE, RUN_ID, Role, TASK_SLOT, WORKER_ID};
use simpler_host::recording::Plan;
use simpler_host::sink::spans::{RunTag, Spans, Word};
use simpler_host::{CallConfig, Error, Result, lock};

use crate::args::{Access, check_apart, check_copies_apart};
use crate::dependencies::{Dependencies, Tracker};
use crate::function::Program;
use crate::job::{Job, JobId, Readable, Route, SubJob};
use crate::run::{Ending, Promise};
use crate::scheduler::{Event, Jobs};
use crate::waits::Waits;
use crate::worker::Shared;
use crate::{Args, Routine, RunHandle, SubFunction};

/// A run that is being built. Its tasks start as soon as they are ready and the run before it has
/// ended. Dropping it without [`finish`](Self::finish) cancels those that have not started.
#[derive(Debug)]
pub struct Graph {
    worker: Arc<Shared>,
    run: u64,
    ending: Arc<Ending>,
    tasks: usize,
    tracker: Tracker,
    waits: Waits,
    /// Those of the run before, if that had not ended when this one began.
    earlier: Tracker,
    /// The session's plan as the first task for a child found it. Another thread may start or finish
    /// a session meanwhile, which must record all of this run or none of it.
    plan: OnceLock<Option<Plan>>,
    is_finished: bool,
    spans: Spans,
    started: Option<Nanos>,
}

impl Graph {
    pub(crate) fn open(worker: Arc<Shared>, ending: Arc<Ending>, earlier: Tracker) -> Result<Self> {
        let graph = Self {
            worker,
            run: ending.fate.run,
            ending,
            tasks: 0,
            tracker: Tracker::default(),
            waits: Waits::default(),
            earlier,
            plan: OnceLock::new(),
            is_finished: false,
            spans: Spans::on_this_thread(),
            started: Spans::open(),
        };
        let promise = Promise(Arc::clone(&graph.ending));
        graph.worker.inbox.send(Event::Opened(promise))?;
        Ok(graph)
    }

    /// The run's number in errors and markers. It is unique in the process.
    pub fn run_id(&self) -> u64 {
        self.run
    }

    /// Submits a task to one child: at level 3, to the chip at place `rank` in the device list.
    pub fn submit(
        &mut self,
        function: &(impl Routine + ?Sized),
        rank: usize,
        args: Args,
        config: &CallConfig,
    ) -> Result<()> {
        self.submit_group(function, [(rank, args)], config)
    }

    /// Submits one task with a member on each of several children. They start together, once all
    /// of those are idle, and the task ends when they all have.
    pub fn submit_group(
        &mut self,
        function: &(impl Routine + ?Sized),
        members: impl IntoIterator<Item = (usize, Args)>,
        config: &CallConfig,
    ) -> Result<()> {
        let start = Spans::open();
        let program = function.program();
        let members = Vec::from_iter(members);
        let current = || lock(&self.worker.folders).plan().cloned();
        let plan = self.plan.get_or_init(current).as_ref();
        crate::folders::validate(config, plan)?;
        self.check_members(program, &members)?;
        check_apart(members.iter().map(|(_, args)| args))?;
        (members.iter()).try_for_each(|(_, args)| check_copies_apart(args))?;
        let count = members.len();
        let first = members[0].0;
        // A job that has been prepared cannot be skipped, so none is before its group is known to run.
        let readable = members.iter().map(|(_, args)| self.readable(args));
        let readable = readable.fold(Readable::Ahead, Readable::min);
        let job = |(member, (rank, args)): (usize, (usize, Args))| {
            Ok(Job {
                id: self.id(member, count),
                rank,
                program: Arc::clone(program),
                readable,
                args: args.hold(self.worker.identity)?,
                settings: lock(&self.worker.folders).settings(
                    self.worker.routes[rank],
                    config,
                    &self.ending.folders,
                    plan,
                )?,
                is_resent: false,
            })
        };
        let jobs = (members.into_iter().enumerate().map(job)).collect::<Result<Vec<_>>>()?;
        let dependencies = self.track(jobs.iter().map(|job| &*job.args));
        let event = Event::Submitted(Jobs::Children(jobs), dependencies);
        self.send(event, program, start, count, Some(first))
    }

    /// Submits a host function, for any SUB worker.
    pub fn submit_sub(&mut self, function: &SubFunction, args: Args) -> Result<()> {
        self.submit_sub_group(function, [args])
    }

    /// Submits one task that calls a host function once for each of `members`. The calls may wait
    /// for each other.
    pub fn submit_sub_group(
        &mut self,
        function: &SubFunction,
        members: impl IntoIterator<Item = Args>,
    ) -> Result<()> {
        let start = Spans::open();
        let members = Vec::from_iter(members);
        let count = members.len();
        let threads = self.worker.sub_workers;
        if !(1..=threads).contains(&count) {
            return Err(Error::invalid(format_args!(
                "a SUB task needs at least one member and a SUB worker for each, \
                 but it has {count} and sub_workers is {threads}"
            )));
        }
        check_apart(members.iter())?;
        let job = |(member, args): (usize, Args)| {
            Ok(SubJob {
                id: self.id(member, count),
                function: function.clone(),
                args: args.hold(self.worker.identity)?,
                number: 0,
            })
        };
        let jobs = (members.into_iter().enumerate().map(job)).collect::<Result<Vec<_>>>()?;
        let dependencies = self.track(jobs.iter().map(|job| &*job.args));
        let event = Event::Submitted(Jobs::Subs(jobs), dependencies);
        self.send(event, function.program(), start, count, None)
    }

    /// Ends the build. The next run's may begin.
    pub fn finish(mut self) -> RunHandle {
        self.is_finished = true;
        RunHandle(Arc::clone(&self.ending))
    }

    pub(crate) fn ending(&self) -> Arc<Ending> {
        Arc::clone(&self.ending)
    }

    fn track<'a>(&mut self, args: impl Iterator<Item = &'a Args> + Clone) -> Dependencies {
        self.waits.submit(self.tasks, args.clone());
        self.tracker.add(self.tasks, args)
    }

    fn id(&self, member: usize, members: usize) -> JobId {
        JobId {
            run: self.run,
            task: self.tasks,
            member,
            members,
        }
    }

    fn readable(&self, args: &Args) -> Readable {
        if args.uses().any(|(_, access)| access == Access::Untracked) {
            Readable::AtItsStart
        } else if self.earlier.feeds(args) {
            Readable::InItsRun
        } else {
            Readable::Ahead
        }
    }

    fn check_members(&self, program: &Program, members: &[(usize, Args)]) -> Result<()> {
        let refuse = |problem: fmt::Arguments<'_>| {
            let name = &program.name;
            Err(Error::invalid(format_args!("a task of {name:?} {problem}")))
        };
        if members.is_empty() {
            return refuse(format_args!("has no members"));
        }
        for (member, (rank, args)) in members.iter().enumerate() {
            let tensors = args.tensors().len();
            let scalars = args.scalars().len();
            let routes = &self.worker.routes;
            let Some(route) = routes.get(*rank) else {
                let count = routes.len();
                return refuse(format_args!(
                    "is for child {rank}, but the worker has {count}"
                ));
            };
            if matches!(route, Route::Chip(_)) != program.serialized_callable.is_some() {
                return refuse(format_args!("is not of the level that {route} runs"));
            } else if members[..member].iter().any(|(other, _)| other == rank) {
                return refuse(format_args!("has two members on {route}"));
            } else if tensors > MAX_RUN_TENSORS || scalars > MAX_RUN_SCALARS {
                return refuse(format_args!(
                    "has {tensors} tensors and {scalars} scalars, \
                     but the most is {MAX_RUN_TENSORS} and {MAX_RUN_SCALARS}"
                ));
            }
        }
        Ok(())
    }

    fn send(
        &mut self,
        event: Event,
        program: &Program,
        start: Option<Nanos>,
        members: usize,
        rank: Option<usize>,
    ) -> Result<()> {
        self.worker.inbox.send(event)?;
        let run = RUN_ID.is(self.run);
        let task = TASK_SLOT.is(self.tasks as u64);
        let attributes = fmt::from_fn(|f| {
            let index = GROUP_INDEX.is_some((members == 1).then_some(0));
            write!(f, "{run} {task} {index} group_size={members}")?;
            if let Some(rank) = rank.filter(|_| members == 1) {
                write!(f, " {}", WORKER_ID.is(rank as u64))?;
            }
            let role = ROLE.is(Role::Facade);
            write!(f, " {role} callable={}", Word(&program.name))
        });
        let tag = RunTag {
            inv: self.run,
            hid: program.hid,
        };
        (self.spans).close(self.worker.names.submit, start, tag, attributes);
        self.tasks += 1;
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let run = self.run;
        let is_cancelled = !self.is_finished;
        if is_cancelled {
            self.ending.fate.report();
        }
        let waits = self.waits.edges(self.tasks, self.tracker.joins());
        _ = self.worker.inbox.send(Event::Built {
            is_cancelled,
            waits,
        });
        let name = self.worker.names.graph_build;
        let attributes = format_args!("{} {}", RUN_ID.is(run), ROLE.is(Role::Facade));
        (self.spans).close(name, self.started, RunTag::of(run), attributes);
        self.spans.flush();
        self.worker.end_build(std::mem::take(&mut self.tracker));
    }
}
