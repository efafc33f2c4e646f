//! Memory that this process shares with its chips' processes, as a Python buffer.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;
use simpler::DataType;
use simpler::binding::lock;
use simpler::node::Tensor;

use crate::arrays::locate;
use crate::errors::convert;

/// The host buffers that may have arrays over them, by address.
static BUFFERS: Mutex<BTreeMap<usize, Listed>> = Mutex::new(BTreeMap::new());

struct Listed {
    tensor: Tensor,
    /// Tells it from an earlier buffer at its address.
    number: u64,
}

/// Where an array lies in a host buffer.
#[pyclass(frozen, get_all)]
pub(crate) struct InBuffer {
    /// No other buffer has had it.
    number: u64,
    whole: Py<SharedMemory>,
    part: Py<SharedMemory>,
}

/// Bytes that this process shares with its chips' processes. A new one holds zeros.
#[pyclass(frozen)]
pub(crate) struct SharedMemory {
    pub(super) tensor: Tensor,
    is_listed: bool,
}

pub(super) fn bytes(len: usize) -> simpler::Result<Tensor> {
    Tensor::zeros(DataType::Uint8, &[len])
}

pub(super) fn part(whole: &Tensor, offset: usize, len: usize) -> simpler::Result<Tensor> {
    whole.view(offset, DataType::Uint8, &[len])
}

impl SharedMemory {
    pub(super) fn over(tensor: Tensor) -> Self {
        let is_listed = false;
        Self { tensor, is_listed }
    }
}

#[pymethods]
impl SharedMemory {
    #[new]
    fn new(bytes: usize) -> PyResult<Self> {
        let tensor = self::bytes(bytes).map_err(convert)?;
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let listed = Listed {
            tensor: tensor.clone(),
            number: COUNT.fetch_add(1, Relaxed),
        };
        lock(&BUFFERS).insert(tensor.as_ptr().addr(), listed);
        let is_listed = true;
        Ok(Self { tensor, is_listed })
    }

    /// The host buffer that holds `array`, if one does.
    #[staticmethod]
    fn find(array: &Bound<'_, PyAny>) -> PyResult<Option<InBuffer>> {
        let (address, len) = locate(array, false)?;
        let found = (lock(&BUFFERS).range(..=address).next_back()).and_then(|(start, it)| {
            let part = part(&it.tensor, address - start, len).ok()?;
            Some((it.number, it.tensor.clone(), part))
        });
        let Some((number, whole, part)) = found else {
            return Ok(None);
        };
        Ok(Some(InBuffer {
            number,
            whole: Py::new(array.py(), Self::over(whole))?,
            part: Py::new(array.py(), Self::over(part))?,
        }))
    }

    /// The same bytes, as a buffer that cannot be written.
    fn read_only(&self) -> Self {
        Self::over(self.tensor.clone().read_only())
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let tensor = &this.get().tensor;
        let start = tensor.as_ptr().cast();
        let len = tensor.byte_len().cast_signed();
        let is_read_only = tensor.is_read_only().into();
        // SAFETY: Python gives a view to fill, which then keeps this object and so its memory alive.
        match unsafe {
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, is_read_only, flags)
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        if self.is_listed {
            lock(&BUFFERS).remove(&self.tensor.as_ptr().addr());
        }
    }
}
