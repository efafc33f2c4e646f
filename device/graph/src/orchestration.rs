//! What an orchestration function sees, and the [`Runtime`] beneath it.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use simpler_abi::{
    Access, DeviceAddr, Element, MAX_RANK, Scalar, TaskForm, TaskId, TaskLabel, TaskOptions,
    TensorDescriptor,
};

use crate::arguments::missing;
use crate::site::Site;
use crate::task::{Arg, BAD_SHAPE};
use crate::{Arguments, Error, Result, Task, Tensor, descriptor_of};

/// An orchestration function: it submits a run's tasks, in order, while earlier ones execute.
pub type OrchestrationFn = fn(&mut Orchestration<'_>) -> Result;

/// A task on its way to a [`Runtime`]. Its existing tensors are known to be valid.
#[derive(Debug)]
pub struct Request<'a> {
    task: &'a Task<'a>,
    outputs: &'a mut [TensorDescriptor],
    site: Site,
}

impl Request<'_> {
    /// Its kernels.
    #[inline]
    pub fn form(&self) -> TaskForm {
        self.task.form
    }

    /// What else it asks for.
    #[inline]
    pub fn options(&self) -> TaskOptions {
        self.task.options
    }

    /// Its arguments that are marked for the dump.
    #[inline]
    pub fn marks(&self) -> u64 {
        self.task.marks
    }

    /// Its predicate's element and target.
    #[inline]
    pub fn predicate(&self) -> Option<(&TensorDescriptor, i64)> {
        self.task
            .predicate
            .map(|(element, target)| (descriptor_of(element), target))
    }

    /// Each new output that has a first value: its place among them, and the value's bits.
    #[inline]
    pub fn fills(&self) -> impl Iterator<Item = (usize, &TensorDescriptor, u64)> {
        self.task
            .fills
            .iter()
            .map(|fill| (fill.output, &self.outputs[fill.output], fill.bits))
    }

    /// Its tensors in order, new outputs included.
    #[inline]
    pub fn tensors(&self) -> impl Iterator<Item = (Access, &TensorDescriptor)> {
        let mut outputs = self.outputs.iter();
        self.task.args.iter().map_while(move |arg| match *arg {
            Arg::Existing(access, tensor) => Some((access, descriptor_of(tensor))),
            Arg::New { .. } => Some((Access::Output, outputs.next()?)),
        })
    }

    /// The new outputs, which the runtime must place.
    #[inline]
    pub fn outputs(&mut self) -> &mut [TensorDescriptor] {
        self.outputs
    }

    /// Its scalars.
    #[inline]
    pub fn scalars(&self) -> &[Scalar] {
        &self.task.scalars
    }

    /// Its explicit dependencies.
    #[inline]
    pub fn after(&self) -> &[TaskId] {
        &self.task.after
    }

    /// Its label.
    #[inline]
    pub fn label(&self) -> Option<&TaskLabel> {
        self.task.label.as_ref()
    }

    /// Where it was submitted.
    pub fn site(&self) -> Site {
        self.site
    }
}

/// Who finds the dependencies of a scope's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    /// The runtime, from their tensors.
    Auto,
    /// The caller.
    Manual,
}

/// The receiver of an orchestration's tasks: the orchestrator, its journal, or a library's proxy.
///
/// # Safety
/// A successful `submit` has placed every output in memory that stays mapped for the run.
pub unsafe trait Runtime {
    /// Adds a task to the graph, waiting for room if need be.
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId>;

    /// Opens a scope inside the current one.
    fn begin_scope(&mut self, kind: ScopeKind, site: Site) -> Result;

    /// Closes the innermost scope. It never waits.
    fn end_scope(&mut self);

    /// Waits for the writers of a one-element view, and returns its bits.
    fn read(&mut self, element: &Tensor<'_>, site: Site) -> Result<u64>;

    /// Waits for the readers and writers of a one-element view, and sets its bits.
    fn write(&mut self, element: &Tensor<'_>, bits: u64, site: Site) -> Result;

    /// The task whose output has the byte at `addr`, unless that has been given to another.
    fn creator_at(&self, _addr: DeviceAddr) -> Option<TaskId> {
        None
    }

    /// How many clusters the run has.
    fn clusters(&self) -> u32;

    /// Lets the tasks move on. It is an error once the run has failed.
    fn pause(&mut self) -> Result {
        Ok(())
    }

    /// Fails the run, even if the orchestration goes on as if nothing had happened.
    fn fail(&mut self, error: Error) -> Error;
}

/// An orchestration function's handle on its run.
pub struct Orchestration<'run> {
    pub(crate) runtime: &'run mut dyn Runtime,
    pub(crate) arguments: Arguments<'run>,
    /// The outputs of the latest task.
    outputs: Vec<TensorDescriptor>,
}

impl dyn Runtime + '_ {
    /// Calls `function` with `arguments`, and takes its tasks.
    pub fn orchestrate(&mut self, function: OrchestrationFn, arguments: Arguments<'_>) -> Result {
        function(&mut Orchestration::new(self, arguments))
    }
}

impl<'run> Orchestration<'run> {
    pub(crate) fn new(runtime: &'run mut dyn Runtime, arguments: Arguments<'run>) -> Self {
        Self {
            runtime,
            arguments,
            outputs: Vec::new(),
        }
    }

    /// The run's tensor argument `index`.
    #[track_caller]
    pub fn tensor(&self, index: usize) -> Result<Tensor<'run>> {
        self.arguments.tensor(index)
    }

    /// All of the run's tensor arguments: `let [a, b, c] = o.tensors()?`.
    #[track_caller]
    pub fn tensors<const N: usize>(&self) -> Result<[Tensor<'run>; N]> {
        self.arguments.tensors()
    }

    /// How many tensor arguments the run has.
    pub fn tensor_count(&self) -> usize {
        self.arguments.tensor_count()
    }

    /// The run's scalar argument `index`.
    #[track_caller]
    pub fn scalar<T: Element>(&self, index: usize) -> Result<T> {
        self.arguments.scalar(index)
    }

    /// Adds `task` to the graph. It runs as soon as the tasks that it depends on have finished.
    ///
    /// This waits while the ring is full. An error has already failed the run.
    #[inline]
    #[track_caller]
    pub fn submit(&mut self, task: &Task<'_>) -> Result<Submitted<'_, 'run>> {
        self.submit_at(task, Site::caller())
    }

    #[inline]
    pub(crate) fn submit_at(&mut self, task: &Task<'_>, site: Site) -> Result<Submitted<'_, 'run>> {
        self.outputs.clear();
        let mut problem = task.problem;
        for arg in task.args.iter() {
            if let Arg::New {
                data_type,
                rank,
                shape,
            } = *arg
            {
                let shape: [usize; MAX_RANK] = shape.map(|length| length as usize);
                match TensorDescriptor::contiguous(data_type, &shape[..rank.into()]) {
                    Some(output) => self.outputs.push(output),
                    None => problem = Some(BAD_SHAPE),
                }
            }
        }
        if let Some(problem) = problem {
            let error = Error::invalid_at(site, problem).in_task(task.label.as_ref());
            return Err(self.runtime.fail(error));
        }
        let mut request = Request {
            task,
            outputs: &mut self.outputs,
            site,
        };
        let id = self.runtime.submit(&mut request)?;
        Ok(Submitted {
            id,
            outputs: &self.outputs,
            run: PhantomData,
        })
    }

    /// Runs `body` in a new scope.
    ///
    /// A task keeps its slot and its outputs until its scope has ended, so all tasks of one scope
    /// must fit a ring together. Put the body of a long loop in a scope, and the loop can be of
    /// any length. Ending a scope does not wait for its tasks.
    ///
    /// An output can still be used after its scope, until the ring's heap has come round and given
    /// its bytes to another. From then on, using it is an error. Neither depends on timing.
    #[inline]
    #[track_caller]
    pub fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scope_of(ScopeKind::Auto, body)
    }

    /// Runs `body` in a new scope whose tasks are ordered by [`Task::after`] alone. Their tensors
    /// make them wait for nothing, but later tasks outside it wait for them as usual. Only manual
    /// scopes nest in it.
    #[track_caller]
    pub fn manual_scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scope_of(ScopeKind::Manual, body)
    }

    #[inline]
    #[track_caller]
    fn scope_of<T>(
        &mut self,
        kind: ScopeKind,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.runtime.begin_scope(kind, Site::caller())?;
        let result = body(self);
        self.runtime.end_scope();
        result
    }

    /// How many clusters the run has, each of one matrix core and two vector cores.
    pub fn clusters(&self) -> usize {
        self.runtime.clusters() as usize
    }

    /// The element of `tensor` at `index`, once the tasks submitted so far have written it.
    ///
    /// Where no task runs until the orchestration has returned, an element that one of them writes
    /// is an error.
    #[track_caller]
    pub fn read<T: Element>(&mut self, tensor: &Tensor<'_>, index: &[usize]) -> Result<T> {
        let element = element::<T>("read", "from", tensor, index)?;
        self.runtime
            .read(&element, Site::caller())
            .map(Scalar::decode)
    }

    /// Sets the element of `tensor` at `index`, once the tasks submitted so far have done with it.
    ///
    /// Where no task runs until the orchestration has returned, an element that one of them uses is
    /// an error.
    #[track_caller]
    pub fn write<T: Element>(&mut self, tensor: &Tensor<'_>, index: &[usize], value: T) -> Result {
        let element = element::<T>("write", "to", tensor, index)?;
        self.runtime
            .write(&element, Scalar::of(value).bits, Site::caller())
    }
}

#[track_caller]
fn element<'run, T: Element>(
    verb: &str,
    way: &str,
    tensor: &Tensor<'run>,
    index: &[usize],
) -> Result<Tensor<'run>> {
    if tensor.data_type() != T::DATA_TYPE {
        return Err(Error::invalid(format_args!(
            "cannot {verb} {} {way} {tensor:?}",
            T::DATA_TYPE
        )));
    }
    tensor.view(&[1; MAX_RANK][..tensor.rank()], index)
}

impl fmt::Debug for Orchestration<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Orchestration").finish_non_exhaustive()
    }
}

/// The task that was just submitted.
#[derive(Clone, Copy, Debug)]
pub struct Submitted<'a, 'run> {
    id: TaskId,
    pub(crate) outputs: &'a [TensorDescriptor],
    run: PhantomData<&'run ()>,
}

impl<'run> Submitted<'_, 'run> {
    /// Its id, for [`Task::after`].
    #[inline]
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// Its new output `index`, counting only those added with [`Task::output`].
    #[inline]
    #[track_caller]
    pub fn output(&self, index: usize) -> Result<Tensor<'run>> {
        match self.outputs.get(index) {
            // SAFETY: the runtime has placed it, as `Runtime` promises.
            Some(output) => Ok(unsafe { Tensor::new(*output) }),
            None => Err(missing(format_args!("output {index}"), self.outputs.len())),
        }
    }

    /// All of its new outputs: `let [sum] = o.submit(task)?.outputs()?`.
    #[inline]
    #[track_caller]
    pub fn outputs<const N: usize>(&self) -> Result<[Tensor<'run>; N]> {
        match <&[_; N]>::try_from(self.outputs) {
            // SAFETY: as in `output`.
            Ok(outputs) => Ok(outputs.map(|output| unsafe { Tensor::new(output) })),
            Err(_) => Err(missing(format_args!("{N} outputs"), self.outputs.len())),
        }
    }
}
