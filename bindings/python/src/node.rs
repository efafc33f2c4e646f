//! Level 3: several chips, each in a process, and Python functions on threads of this one.

mod mirrors;
mod shared;

use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use simpler::binding::lock;
use simpler::node::{self, Args, ChipFunction, SubFunction};

use crate::arrays::Array;
use crate::chip::{Figures, Scalar, figures};
use crate::code::Files;
use crate::config;
use crate::errors::{convert, invalid};
use crate::unforked::Unforked;
use mirrors::{Argument, Mirrors};
pub(crate) use shared::{InBuffer, SharedMemory};

/// A tensor of a task.
#[derive(FromPyObject)]
struct View {
    memory: Py<SharedMemory>,
    offset: usize,
    dtype: u8,
    shape: Vec<usize>,
    /// A `TensorArgType`.
    tag: u8,
    /// The error of a failed run that should have written it.
    failure: Option<String>,
    label: String,
}

fn args(views: Vec<View>, scalars: Vec<Scalar>) -> PyResult<Args> {
    let mut args = Args::new();
    for (index, view) in views.into_iter().enumerate() {
        let data_type = config::data_type(view.dtype)?;
        let tensor = (view.memory.get().tensor).view(view.offset, data_type, &view.shape);
        let tensor = tensor.map_err(convert)?;
        if let Some(cause) = &view.failure {
            args = args.with_failed_input(index, cause);
        }
        args = match view.tag {
            0 => args.input(&tensor),
            1 | 3 => args.output(&tensor),
            // SAFETY: no Rust reference is made to the tensor, so a race can only mix up its values.
            4 => unsafe { args.untracked(&tensor) },
            _ => args.inout(&tensor),
        };
        args = args.label(view.label);
    }
    for (data_type, bits) in scalars {
        args = args.scalar_bits(config::data_type(data_type)?, bits);
    }
    Ok(args)
}

/// A callable that any chip can run.
#[pyclass(frozen)]
pub(crate) struct Routine(ChipFunction);

#[pymethods]
impl Routine {
    #[new]
    fn new(files: Files) -> PyResult<Self> {
        (ChipFunction::new(files.into_callable()?).map(Self)).map_err(convert)
    }
}

/// The chips' processes, and the threads for Python functions.
#[pyclass(frozen)]
pub(crate) struct Node(Unforked<node::Worker>);

impl Node {
    pub(crate) fn worker(&self) -> PyResult<&node::Worker> {
        self.0.get()
    }
}

#[pymethods]
impl Node {
    #[new]
    fn new(
        platform: &str,
        settings: &Bound<'_, PyDict>,
        devices: Vec<u32>,
        sub_workers: usize,
    ) -> PyResult<Self> {
        let platform = config::platform(platform)?;
        let mut config = node::Config::default();
        config.chip = config::worker_config(settings)?;
        config.devices = devices;
        config.sub_workers = sub_workers;
        let worker = (settings.py()).detach(|| node::Worker::with_config(platform, config));
        Ok(Self(Unforked::new(worker.map_err(convert)?)))
    }

    fn graph(&self, py: Python<'_>) -> PyResult<Graph> {
        let worker = self.0.get()?;
        let graph = py.detach(|| worker.graph()).map_err(convert)?;
        Ok(Graph {
            graph: Mutex::new(Some(graph)),
            mirrors: Mutex::default(),
        })
    }

    /// Ends the chips' processes, and so every run. In a forked process it does nothing.
    fn close(&self, py: Python<'_>) {
        if let Ok(worker) = self.0.get() {
            py.detach(|| worker.close());
        }
    }
}

/// A run that is being built.
#[pyclass(frozen)]
pub(crate) struct Graph {
    graph: Mutex<Option<node::Graph>>,
    mirrors: Mutex<Mirrors>,
}

fn ended() -> PyErr {
    invalid("the orchestration function has returned, so its run takes no more tasks")
}

/// Locks what is used with the GIL. Its holder may let that go, and then needs it back.
fn lock_attached<'a, T>(py: Python<'_>, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    (mutex.lock_py_attached(py)).unwrap_or_else(PoisonError::into_inner)
}

impl Graph {
    fn add(
        &self,
        py: Python<'_>,
        task: impl FnOnce(&mut node::Graph) -> simpler::Result<()> + Send,
    ) -> PyResult<()> {
        let added = py.detach(|| lock(&self.graph).as_mut().map(task));
        added.ok_or_else(ended)?.map_err(convert)
    }
}

#[pymethods]
impl Graph {
    /// The shared copy of `array`, which is a part of `whole`, for the next task.
    #[pyo3(signature = (array, whole, element_size, reads, writes, is_left_out = false))]
    fn mirror(
        &self,
        array: Bound<'_, PyAny>,
        whole: Bound<'_, PyAny>,
        element_size: usize,
        reads: bool,
        writes: bool,
        is_left_out: bool,
    ) -> PyResult<SharedMemory> {
        let argument = Argument {
            array: Array::new(array, None, writes)?,
            element_size,
            reads,
            writes,
            is_left_out,
        };
        let mut mirrors = lock_attached(whole.py(), &self.mirrors);
        mirrors.share(argument, whole).map(SharedMemory::over)
    }

    /// Records that what a mirrored `array` now holds is a placeholder, and no refill.
    fn ignore_contents(&self, array: Bound<'_, PyAny>) -> PyResult<()> {
        let mut mirrors = lock_attached(array.py(), &self.mirrors);
        (mirrors.ignore_contents(&Array::new(array, None, false)?)).map_err(convert)
    }

    /// Submits one task, with a member for each rank.
    fn submit(
        &self,
        routine: &Routine,
        members: Vec<(usize, Vec<View>, Vec<Scalar>)>,
        config: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let py = config.py();
        let config = config::call_config(config)?;
        let members = (members.into_iter())
            .map(|(rank, views, scalars)| Ok((rank, args(views, scalars)?)))
            .collect::<PyResult<Vec<_>>>()?;
        self.add(py, |graph| graph.submit_group(&routine.0, members, &config))
    }

    /// Submits one task that calls `function` with the number of each member.
    fn submit_sub(
        &self,
        py: Python<'_>,
        name: String,
        function: Py<PyAny>,
        members: Vec<Vec<View>>,
    ) -> PyResult<()> {
        let members = (members.into_iter().zip(0u64..))
            .map(|(views, number)| Ok(args(views, Vec::new())?.scalar(number)))
            .collect::<PyResult<Vec<_>>>()?;
        let function = SubFunction::new(name, move |args| {
            let number = args.scalar_at::<u64>(0)?;
            Python::try_attach(|py| function.call1(py, (number,)).map(drop))
                .ok_or("Python is shutting down")??;
            Ok(())
        });
        self.add(py, |graph| graph.submit_sub_group(&function, members))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<NodeRun> {
        let run = py.detach(|| lock(&self.graph).take().map(node::Graph::finish));
        Ok(NodeRun {
            run: run.ok_or_else(ended)?,
            is_followed: AtomicBool::new(false),
            mirrors: Mutex::new(take(&mut *lock_attached(py, &self.mirrors))),
        })
    }

    /// Cancels the tasks that have not started.
    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(lock(&self.graph).take()));
        take(&mut *lock_attached(py, &self.mirrors));
    }
}

/// A run whose graph is complete.
#[pyclass(frozen)]
pub(crate) struct NodeRun {
    run: node::RunHandle,
    is_followed: AtomicBool,
    mirrors: Mutex<Mirrors>,
}

#[pymethods]
impl NodeRun {
    /// Whether it has ended within so many milliseconds.
    fn wait(&self, py: Python<'_>, millis: u64) -> bool {
        py.detach(|| self.run.wait_timeout(Duration::from_millis(millis)))
    }

    /// Gives its result, once, and copies back what its tasks have written if it has succeeded.
    fn finish(&self, py: Python<'_>) -> PyResult<Vec<Figures>> {
        let mirrors = take(&mut *lock_attached(py, &self.mirrors));
        let outcomes = py.detach(|| self.run.take_result()).map_err(convert)?;
        (mirrors.copy_back(self.is_followed.load(Relaxed))).map_err(convert)?;
        Ok(outcomes.into_iter().map(figures).collect())
    }

    /// Has `finish` fail if it cannot tell whether the caller has filled an output anew.
    fn keep_refills(&self) {
        self.is_followed.store(true, Relaxed);
    }

    /// Records that the caller knows how it has ended.
    fn acknowledge(&self) {
        self.run.acknowledge();
    }
}
