//! SUB workers: threads of the parent that run host functions from one queue.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use simpler_abi::Element;
use simpler_capture::log::attributes::{ROLE, Role, SUB_ID};
use simpler_host::guard::panic_message;
use simpler_host::sink::spans::{Spans, Word};
use simpler_host::{Error, Result, lock};

use crate::function::Program;
use crate::job::{Cause, Dispatch, Route, SubJob};
use crate::scheduler::{Event, Inbox, Names};
use crate::{Args, sync};

type Body = dyn Fn(&SubArgs<'_>) -> Result<(), Cause> + Send + Sync;

/// A function that runs as a task on the host. Its error or panic fails that task.
#[derive(Clone)]
pub struct SubFunction(Arc<(Program, Box<Body>)>);

impl SubFunction {
    /// `name` appears in errors and traces.
    pub fn new(
        name: impl Into<String>,
        body: impl Fn(&SubArgs<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let name = name.into();
        let program = Program::named(name.clone(), name.as_bytes());
        Self(Arc::new((program, Box::new(body))))
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0.0
    }
}

impl fmt::Debug for SubFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SubFunction({:?})", self.program().name)
    }
}

/// A SUB task's arguments, with the tensors' own memory as slices.
#[derive(Debug)]
pub struct SubArgs<'a> {
    args: &'a Args,
    /// The writable tensors that have been handed out.
    taken: RefCell<Vec<usize>>,
}

impl Deref for SubArgs<'_> {
    type Target = Args;

    fn deref(&self) -> &Args {
        self.args
    }
}

impl SubArgs<'_> {
    /// Tensor number `index`, which was added with [`Args::input`].
    pub fn input<T: Element>(&self, index: usize) -> Result<&[T]> {
        // SAFETY: the task's edges keep writers off it, and none of its other arguments writes it.
        self.elements(index, false).map(|it| unsafe { &*it })
    }

    /// Tensor number `index`, which was added as an output or an inout. Each is given once.
    #[allow(clippy::mut_from_ref)]
    pub fn output<T: Element>(&self, index: usize) -> Result<&mut [T]> {
        let elements = self.elements(index, true)?;
        let mut taken = self.taken.borrow_mut();
        if taken.contains(&index) {
            let problem = format!("tensor {index} has been taken already");
            return Err(Error::invalid(problem));
        }
        taken.push(index);
        // SAFETY: the task's edges keep all others off it, none of its other arguments overlaps it,
        // and this is the only slice of it.
        Ok(unsafe { &mut *elements })
    }

    fn elements<T: Element>(&self, index: usize, writes: bool) -> Result<*mut [T]> {
        let found = self.args.uses().nth(index);
        let Some((tensor, _)) = found.filter(|(_, access)| access.writes() == writes) else {
            let kind = if writes { "an output" } else { "an input" };
            let problem = format!("tensor {index} is not {kind} of the task");
            return Err(Error::invalid(problem));
        };
        let start = tensor.as_ptr().cast();
        let len = tensor.len_as::<T>()?;
        Ok(std::ptr::slice_from_raw_parts_mut(start, len))
    }
}

thread_local! {
    static WORKER: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The worker that this thread runs SUB tasks for, if it does.
pub(crate) fn current_worker() -> Option<u64> {
    WORKER.get()
}

impl SubJob {
    pub(crate) fn dispatch(&self) -> Dispatch {
        Dispatch {
            number: self.number,
            generation: self.number,
            ..Dispatch::new(self.id, self.function.program(), Route::Sub)
        }
    }

    fn execute(&self) -> Result<()> {
        let args = &*self.args;
        let taken = RefCell::default();
        let call = AssertUnwindSafe(|| (self.function.0.1)(&SubArgs { args, taken }));
        let result = catch_unwind(call)
            .unwrap_or_else(|it| Err(format!("it panicked: {}", panic_message(&*it)).into()));
        let name = &self.function.program().name;
        result.map_err(|cause| self.dispatch().failed(name, None, cause))
    }
}

#[derive(Debug, Default)]
struct Queue {
    jobs: VecDeque<SubJob>,
    sleepers: usize,
    is_closed: bool,
}

#[derive(Debug, Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    /// A hint that can be read without the lock.
    has_jobs: AtomicBool,
}

/// The threads. The members of a group lie together in the queue, so they all come to run at once.
#[derive(Debug)]
pub(crate) struct Pool(Arc<Shared>);

impl Pool {
    pub(crate) fn start(
        threads: usize,
        worker: u64,
        names: &'static Names,
        inbox: &Arc<Inbox>,
    ) -> Result<Self> {
        let pool = Self(Arc::default());
        for number in 0..threads {
            let shared = Arc::clone(&pool.0);
            let inbox = Arc::clone(inbox);
            crate::spawn("simpler-sub", move || {
                WORKER.set(Some(worker));
                shared.serve(number, names, &inbox);
            })?;
        }
        Ok(pool)
    }

    pub(crate) fn push(&self, jobs: impl ExactSizeIterator<Item = SubJob>) {
        let mut queue = lock(&self.0.queue);
        let wanted = jobs.len().min(queue.sleepers);
        queue.jobs.extend(jobs);
        self.0.has_jobs.store(true, Relaxed);
        drop(queue);
        (0..wanted).for_each(|_| self.0.filled.notify_one());
    }

    /// Takes back the jobs that no thread has begun, except the rest of a group that one has.
    pub(crate) fn recall(&self) -> VecDeque<SubJob> {
        let jobs = &mut lock(&self.0.queue).jobs;
        let begun = jobs.iter().take_while(|job| job.id.member != 0).count();
        jobs.split_off(begun)
    }
}

/// Does not wait: a function cannot be stopped, and holds all that it uses.
impl Drop for Pool {
    fn drop(&mut self) {
        drop(self.recall());
        lock(&self.0.queue).is_closed = true;
        self.0.filled.notify_all();
    }
}

impl Shared {
    fn serve(&self, number: usize, names: &Names, inbox: &Inbox) {
        let mut spans = Spans::on_this_thread();
        while let Some(mut job) = self.next(&mut spans) {
            let start = Spans::open();
            let dispatch = job.dispatch();
            let result = job.execute();
            if result.is_ok() {
                job.args.succeed();
            }
            let id = job.id;
            let name = Word(&job.function.program().name);
            let attributes = format_args!(
                "{id} {} {} callable={name}",
                SUB_ID.is(number as u64),
                ROLE.is(Role::Sub)
            );
            spans.close(names.sub, start, dispatch.tag(), attributes);
            if !self.has_jobs.load(Relaxed) {
                spans.flush();
            }
            drop(job);
            _ = inbox.send(Event::SubEnded(dispatch, result.map_err(Box::new)));
        }
    }

    fn next(&self, spans: &mut Spans) -> Option<SubJob> {
        if !self.has_jobs.load(Relaxed) {
            spans.flush();
            sync::spin(|| self.has_jobs.load(Relaxed));
        }
        let mut queue = lock(&self.queue);
        while queue.jobs.is_empty() && !queue.is_closed {
            spans.flush();
            queue.sleepers += 1;
            queue = (self.filled.wait(queue)).unwrap_or_else(PoisonError::into_inner);
            queue.sleepers -= 1;
        }
        self.has_jobs.store(queue.jobs.len() > 1, Relaxed);
        queue.jobs.pop_front()
    }
}
