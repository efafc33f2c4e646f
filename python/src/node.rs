//! Level 3: several chips, each in a process, and Python functions on threads of this one.

use std::ffi::c_int;
use std::sync::Mutex;
use std::time::Duration;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use simpler::DataType;
use simpler::node::{self, Args, ChipFunction, SubFunction, Tensor};
use simpler_host::lock;

use crate::chip::{Figures, Scalar, figures};
use crate::code::Files;
use crate::config;
use crate::errors::{convert, invalid};
use crate::unforked::Unforked;

/// Zeroed bytes that this process shares with its chips' processes. It is a writable buffer.
#[pyclass(frozen, weakref)]
pub(crate) struct SharedMemory(Tensor);

#[pymethods]
impl SharedMemory {
    #[new]
    fn new(bytes: usize) -> PyResult<Self> {
        (Tensor::zeros(DataType::Uint8, &[bytes]).map(Self)).map_err(convert)
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let tensor = &this.get().0;
        let (start, len) = (tensor.as_ptr().cast(), tensor.byte_len().cast_signed());
        // SAFETY: Python gives a view to fill, which then keeps this object and so its memory alive.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// Memory, an offset in it, a `DataType`, a shape and a `TensorArgType`.
type View = (Py<SharedMemory>, usize, u8, Vec<usize>, u8);

fn args(views: Vec<View>, scalars: Vec<Scalar>) -> PyResult<Args> {
    let mut args = Args::new();
    for (memory, offset, data_type, shape, tag) in views {
        let tensor = (memory.get().0).view(offset, config::data_type(data_type)?, &shape);
        let tensor = tensor.map_err(convert)?;
        args = match tag {
            0 => args.input(&tensor),
            1 | 3 => args.output(&tensor),
            // SAFETY: no Rust reference is made to the tensor, so a race can only mix up its values.
            4 => unsafe { args.untracked(&tensor) },
            _ => args.inout(&tensor),
        };
    }
    for (data_type, bits) in scalars {
        let data_type = config::data_type(data_type)? as u64;
        args = args.raw_scalar(simpler_abi::Scalar { bits, data_type });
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

#[pymethods]
impl Node {
    #[new]
    fn new(
        platform: &str,
        settings: &Bound<'_, PyDict>,
        devices: Vec<u32>,
        sub_workers: usize,
    ) -> PyResult<Self> {
        let (platform, mut config) = (config::platform(platform)?, node::Config::default());
        config.chip = config::worker_config(settings)?;
        (config.devices, config.sub_workers) = (devices, sub_workers);
        let worker = (settings.py()).detach(|| node::Worker::with_config(platform, config));
        Ok(Self(Unforked::new(worker.map_err(convert)?)))
    }

    fn graph(&self, py: Python<'_>) -> PyResult<Graph> {
        let worker = self.0.get()?;
        let graph = py.detach(|| worker.graph()).map_err(convert)?;
        Ok(Graph(Mutex::new(Some(graph))))
    }
}

/// A run that is being built.
#[pyclass(frozen)]
pub(crate) struct Graph(Mutex<Option<node::Graph>>);

fn ended() -> PyErr {
    invalid("the orchestration function has returned, so its run takes no more tasks")
}

impl Graph {
    fn add(
        &self,
        py: Python<'_>,
        task: impl FnOnce(&mut node::Graph) -> simpler::Result<()> + Send,
    ) -> PyResult<()> {
        let added = py.detach(|| lock(&self.0).as_mut().map(task));
        added.ok_or_else(ended)?.map_err(convert)
    }
}

#[pymethods]
impl Graph {
    /// Submits one task, with a member for each rank.
    fn submit(
        &self,
        routine: &Routine,
        members: Vec<(usize, Vec<View>, Vec<Scalar>)>,
        config: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, config) = (config.py(), config::call_config(config)?);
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
        let run = py.detach(|| lock(&self.0).take().map(node::Graph::finish));
        Ok(NodeRun(Mutex::new(Some(run.ok_or_else(ended)?))))
    }

    /// Cancels the tasks that have not started.
    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(lock(&self.0).take()));
    }
}

/// A run whose graph is complete.
#[pyclass(frozen)]
pub(crate) struct NodeRun(Mutex<Option<node::RunHandle>>);

#[pymethods]
impl NodeRun {
    /// Whether it has ended within so many milliseconds.
    fn wait(&self, py: Python<'_>, millis: u64) -> bool {
        let timeout = Duration::from_millis(millis);
        py.detach(|| (lock(&self.0).as_ref()).is_none_or(|run| run.wait_timeout(timeout)))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Vec<Figures>> {
        let result = py.detach(|| lock(&self.0).take().map(node::RunHandle::wait));
        let result = result.ok_or_else(|| invalid("the run's result has been taken"))?;
        Ok(result.map_err(convert)?.into_iter().map(figures).collect())
    }
}
