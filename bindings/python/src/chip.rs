//! Level 2: one chip.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use simpler::binding::{Direction, HostBuffer, Receipt, Refill, lock};
use simpler::{Args, CallableHandle, DataType, DeviceBuffer, Outcome, RunHandle, Worker};

use crate::arrays::Array;
use crate::code::Files;
use crate::config;
use crate::errors::{convert, invalid};
use crate::findings::{Spelled, spell};
use crate::signals::watch;
use crate::unforked::Unforked;

/// The fields of `simpler.Outcome`.
pub(crate) type Figures = (
    u64,
    f64,
    Option<f64>,
    u64,
    f64,
    f64,
    bool,
    u64,
    bool,
    Spelled,
);

pub(crate) fn figures(outcome: Outcome) -> Figures {
    let share = |part: std::time::Duration| match outcome.kernel_time.is_zero() {
        true => 0.0,
        false => part.div_duration_f64(outcome.kernel_time),
    };
    (
        outcome.tasks,
        outcome.run_time.as_secs_f64(),
        outcome.virtual_time.map(|time| time.as_secs_f64()),
        outcome.lost_records,
        share(outcome.cpu_kernel_time),
        share(outcome.guessed_kernel_time),
        outcome.is_uncalibrated,
        outcome.kernel_tasks,
        outcome.is_sanitized,
        spell(&outcome.findings),
    )
}

/// A `_Tensor` of `_chip.py`: its memory, `DataType`, shape, `ArgDirection` and label.
type Tensor<'py> = (Bound<'py, PyAny>, u8, Vec<usize>, u8, String);

/// The code of a `DataType`, and the bits.
pub(crate) type Scalar = (u8, u64);

fn args(tensors: Vec<Tensor<'_>>, scalars: Vec<Scalar>) -> PyResult<Args<'static>> {
    let mut args = Args::new();
    for (index, tensor) in tensors.into_iter().enumerate() {
        let (memory, data_type, shape, direction, label) = tensor;
        let data_type = config::data_type(data_type)?;
        let direction = match direction {
            1 => Direction::In,
            2 => Direction::Out,
            _ => Direction::InOut,
        };
        if let Ok(memory) = memory.cast::<DeviceMemory>() {
            args = args.device_as(memory.get().0.get()?, direction, data_type, shape);
        } else {
            let array = Array::new(memory, Some(index), direction != Direction::In)?;
            args = args.lent(Box::new(array), direction, data_type, &shape);
        }
        args = args.label(label);
    }
    for (data_type, bits) in scalars {
        args = args.scalar_bits(config::data_type(data_type)?, bits);
    }
    Ok(args)
}

/// A callable on a chip.
#[pyclass(frozen)]
pub(crate) struct Loaded(CallableHandle);

#[pymethods]
impl Loaded {
    #[getter]
    fn hid(&self) -> u64 {
        self.0.hid()
    }
}

/// Bytes on a device.
#[pyclass(frozen)]
pub(crate) struct DeviceMemory(Unforked<DeviceBuffer>);

/// A worker that the calls in progress share. The last to let go closes it.
pub(crate) struct OpenWorker(ManuallyDrop<Worker>);

impl Deref for OpenWorker {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.0
    }
}

impl Drop for OpenWorker {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        unsafe { ManuallyDrop::take(&mut self.0) }.close();
    }
}

/// A device, until it is closed.
#[pyclass(frozen)]
pub(crate) struct Chip(Unforked<Mutex<Option<Arc<OpenWorker>>>>);

impl Chip {
    pub(crate) fn worker(&self) -> PyResult<Arc<OpenWorker>> {
        let worker = lock(self.0.get()?).clone();
        worker.ok_or_else(|| invalid("the worker has been closed"))
    }
}

#[pymethods]
impl Chip {
    #[new]
    fn new(py: Python<'_>, platform: &str, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let platform = config::platform(platform)?;
        let config = config::worker_config(settings)?;
        let worker = py.detach(|| Worker::with_config(platform, config));
        let worker = OpenWorker(ManuallyDrop::new(worker.map_err(convert)?));
        Ok(Self(Unforked::new(Mutex::new(Some(Arc::new(worker))))))
    }

    /// Gives up the device, whatever refers to this or to its buffers. Calls in progress finish first.
    fn close(&self, py: Python<'_>) {
        let worker = self.0.get().ok().and_then(|worker| lock(worker).take());
        py.detach(|| drop(worker));
    }

    fn register(&self, py: Python<'_>, files: Files) -> PyResult<Loaded> {
        let worker = self.worker()?;
        let callable = files.into_callable()?;
        watch(py, worker, |worker| worker.register(callable)).map(Loaded)
    }

    fn run(
        &self,
        callable: &Loaded,
        tensors: Vec<Tensor<'_>>,
        scalars: Vec<Scalar>,
        config: &Bound<'_, PyAny>,
    ) -> PyResult<Figures> {
        let py = config.py();
        let worker = self.worker()?;
        let config = config::call_config(config)?;
        let args = args(tensors, scalars)?;
        watch(py, worker, |worker| worker.run(&callable.0, args, &config)).map(figures)
    }

    fn submit(
        &self,
        callable: &Loaded,
        tensors: Vec<Tensor<'_>>,
        scalars: Vec<Scalar>,
        config: &Bound<'_, PyAny>,
        failed_input: Option<(usize, String)>,
    ) -> PyResult<ChipRun> {
        let py = config.py();
        let worker = self.worker()?;
        let config = config::call_config(config)?;
        let mut args = args(tensors, scalars)?;
        if let Some((index, cause)) = failed_input {
            args = args.failed_input(index, cause);
        }
        let run = watch(py, worker, |worker| {
            worker.submit(&callable.0, args, &config)
        })?;
        Ok(ChipRun {
            receipt: run.receipt(),
            refill: Mutex::new(Refill::Overwrite),
            run: Unforked::new(Mutex::new(Some(run))),
        })
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        let worker = lock(self.0.get()?).clone();
        py.detach(|| worker.into_iter().for_each(|worker| worker.cancel()));
        Ok(())
    }

    fn allocate(&self, py: Python<'_>, bytes: usize) -> PyResult<DeviceMemory> {
        // One dimension has 32 bits.
        let row = bytes.div_ceil(u32::MAX as usize).max(1).next_power_of_two();
        let shape = [bytes.div_ceil(row), row];
        let buffer = watch(py, self.worker()?, |worker| {
            worker.uninitialized(DataType::Uint8, &shape)
        })?;
        Ok(DeviceMemory(Unforked::new(buffer)))
    }

    /// Copies a whole array to `memory` at `offset`, or fills it from there.
    fn copy(
        &self,
        memory: &DeviceMemory,
        offset: usize,
        array: Bound<'_, PyAny>,
        data_type: u8,
        to_device: bool,
    ) -> PyResult<()> {
        let py = array.py();
        let worker = self.worker()?;
        let buffer = memory.0.get()?;
        let array = Array::new(array, None, !to_device)?;
        // The device's turn must not be awaited with the GIL, so the bytes rest here in between.
        let room = || -> simpler::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            (bytes.try_reserve_exact(array.size())).map_err(simpler::Error::invalid)?;
            Ok(bytes)
        };
        let data_type = config::data_type(data_type)?;
        watch(py, worker, |_| {
            if to_device {
                return buffer.write_as(data_type, offset, array.size(), || {
                    let mut bytes = room()?;
                    array.read(&mut |from| {
                        bytes.extend_from_slice(from);
                        Ok(())
                    })?;
                    Ok(bytes)
                });
            }
            let mut bytes = room()?;
            bytes.resize(array.size(), 0);
            buffer.read_bytes(offset, &mut bytes)?;
            array.write(&mut |to| {
                to.copy_from_slice(&bytes);
                Ok(())
            })?;
            array.mark_written()
        })
    }
}

/// A submitted run.
#[pyclass(frozen)]
pub(crate) struct ChipRun {
    run: Unforked<Mutex<Option<RunHandle<'static>>>>,
    receipt: Receipt,
    refill: Mutex<Refill>,
}

#[pymethods]
impl ChipRun {
    /// Whether it has ended within so many milliseconds.
    fn wait(&self, py: Python<'_>, millis: u64) -> PyResult<bool> {
        let run = self.run.get()?;
        let timeout = Duration::from_millis(millis);
        Ok(py.detach(|| (lock(run).as_mut()).is_none_or(|run| run.wait_timeout(timeout))))
    }

    /// Copies the outputs back, and writes any artifacts.
    fn finish(&self, py: Python<'_>) -> PyResult<Figures> {
        let refill = *lock(&self.refill);
        let run = self.run.get()?;
        let result = py.detach(|| {
            let run = lock(run).take();
            run.map(|run| run.deliver(refill))
        });
        let result = result.ok_or_else(|| invalid("the run's result has been taken"))?;
        result.map(figures).map_err(convert)
    }

    /// Has `finish` leave an output alone if the caller has filled it anew.
    fn keep_refills(&self) {
        *lock(&self.refill) = Refill::Keep;
    }

    /// Records that the caller knows how the run ended.
    fn acknowledge(&self) {
        self.receipt.acknowledge();
    }
}
