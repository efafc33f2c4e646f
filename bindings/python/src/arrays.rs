//! The memory of Python's arrays.
//!
//! No address is followed twice. NumPy and torch can both free the memory of an array that is still referred
//! to, so the array is asked again for each copy, and the GIL is held from then until the copy ends.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::{ffi, intern};
use simpler::binding::HostBuffer;
use simpler::{Error, Tolerance};

use crate::{config, errors};

/// Where an array's bytes are, for as long as no Python code runs.
struct Memory {
    start: NonNull<u8>,
    len: usize,
    export: Option<Box<ffi::Py_buffer>>,
}

impl Memory {
    /// The error completes a sentence about the array.
    fn of(array: &Bound<'_, PyAny>, writes: bool) -> Result<Self, String> {
        // SAFETY: the object is alive, and the GIL is held.
        let memory = match unsafe { ffi::PyObject_CheckBuffer(array.as_ptr()) } {
            0 => Self::of_torch(array),
            _ => Self::of_buffer(array, writes),
        };
        memory.unwrap_or_else(|cause| Err(format!("does not lend its memory: {cause}")))
    }

    fn of_buffer(array: &Bound<'_, PyAny>, writes: bool) -> PyResult<Result<Self, String>> {
        // Boxed, since an exporter may point it at itself.
        let mut export = Box::new(MaybeUninit::<ffi::Py_buffer>::uninit());
        // SAFETY: the object is alive, the GIL is held, and success fills `export`.
        let export = unsafe {
            if ffi::PyObject_GetBuffer(array.as_ptr(), export.as_mut_ptr(), ffi::PyBUF_STRIDES) != 0
            {
                return Err(PyErr::fetch(array.py()));
            }
            export.assume_init()
        };
        // SAFETY: it has been filled.
        let is_contiguous = unsafe { ffi::PyBuffer_IsContiguous(&*export, b'C' as _) } != 0;
        let is_read_only = export.readonly != 0;
        let memory = Self {
            start: NonNull::new(export.buf.cast()).unwrap_or(NonNull::dangling()),
            len: export.len.unsigned_abs(),
            export: Some(export),
        };
        Ok(match () {
            () if !is_contiguous => Err(scattered("numpy.ascontiguousarray()")),
            () if writes && is_read_only => Err("is read-only, but would be written".to_owned()),
            () => Ok(memory),
        })
    }

    fn of_torch(tensor: &Bound<'_, PyAny>) -> PyResult<Result<Self, String>> {
        let py = tensor.py();
        let ask = |name| tensor.call_method0(name);
        if !tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()? {
            return Ok(Err("is not on the CPU".to_owned()));
        }
        if !ask(intern!(py, "is_contiguous"))?.is_truthy()? {
            return Ok(Err(scattered(".contiguous()")));
        }
        if ask(intern!(py, "is_neg"))?.is_truthy()? {
            return Ok(Err("is negated lazily; use .resolve_neg()".to_owned()));
        }
        let len: usize = tensor.getattr(intern!(py, "nbytes"))?.extract()?;
        let storage = ask(intern!(py, "untyped_storage"))?;
        let first: usize = storage.call_method0(intern!(py, "data_ptr"))?.extract()?;
        let held: usize = storage.call_method0(intern!(py, "nbytes"))?.extract()?;
        let address: usize = ask(intern!(py, "data_ptr"))?.extract()?;
        let end = (address.checked_sub(first)).and_then(|offset| offset.checked_add(len));
        let start = match NonNull::new(address as *mut u8) {
            _ if len == 0 => NonNull::dangling(),
            Some(start) if first != 0 && end.is_some_and(|end| end <= held) => start,
            _ => return Ok(Err("has had its storage freed".to_owned())),
        };
        let export = None;
        Ok(Ok(Self { start, len, export }))
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the array has just named this memory as its own, and no Python code has run since.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

fn scattered(remedy: &str) -> String {
    format!("is not contiguous in row-major order; make a copy that is with {remedy}")
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(export) = &mut self.export {
            // SAFETY: it was exported once, and a `Memory` never leaves the scope that holds the GIL.
            unsafe { ffi::PyBuffer_Release(&mut **export) }
        }
    }
}

/// An array that must keep its size until the runtime has done with it.
pub(crate) struct Array {
    object: Py<PyAny>,
    address: usize,
    len: usize,
    /// Its place among a run's tensors, if it is one.
    index: Option<usize>,
    /// What [`count_writes`] last gave, for an array that is written.
    writes_seen: Option<AtomicU64>,
}

/// Torch's count of in-place writes, if `array` is all of its storage. Views share their count, so
/// that of a part says nothing about its own elements.
fn count_writes(array: &Bound<'_, PyAny>, len: usize) -> Option<u64> {
    let py = array.py();
    // A tensor of inference mode has no count.
    let count = array.getattr(intern!(py, "_version")).ok()?;
    let storage = array.call_method0(intern!(py, "untyped_storage")).ok()?;
    let held = storage.call_method0(intern!(py, "nbytes")).ok()?;
    (count.extract().ok()).filter(|_| held.extract::<usize>().is_ok_and(|it| it == len))
}

impl Array {
    pub(crate) fn new(
        object: Bound<'_, PyAny>,
        index: Option<usize>,
        writes: bool,
    ) -> PyResult<Self> {
        let memory = Memory::of(&object, writes)
            .map_err(|problem| errors::convert(refuse(index, &problem)))?;
        let is_counted = writes && memory.export.is_none();
        let count = is_counted.then(|| count_writes(&object, memory.len));
        Ok(Self {
            writes_seen: count.flatten().map(AtomicU64::new),
            object: object.unbind(),
            address: memory.start.addr().get(),
            len: memory.len,
            index,
        })
    }

    /// Whether [`HostBuffer::take_written`] can tell.
    pub(crate) fn counts_writes(&self) -> bool {
        self.writes_seen.is_some()
    }

    fn memory(&self, py: Python<'_>, writes: bool) -> simpler::Result<Memory> {
        let memory = Memory::of(self.object.bind(py), writes).and_then(|memory| {
            let (before, now) = (self.len, memory.len);
            let changed = || format!("had {before} bytes, and now has {now}");
            (now == before).then_some(memory).ok_or_else(changed)
        });
        memory.map_err(|problem| refuse(self.index, &problem))
    }
}

fn refuse(index: Option<usize>, problem: &str) -> Error {
    match index {
        Some(index) => Error::invalid(format_args!("tensor argument {index} {problem}")),
        None => Error::invalid(format_args!("the array {problem}")),
    }
}

impl HostBuffer for Array {
    fn size(&self) -> usize {
        self.len
    }

    fn address(&self) -> usize {
        self.address
    }

    fn take_written(&self) -> bool {
        self.writes_seen.as_ref().is_some_and(|seen| {
            let now = Python::attach(|py| count_writes(self.object.bind(py), self.len));
            now.is_some_and(|now| seen.swap(now, Relaxed) != now)
        })
    }

    fn mark_written(&self) -> simpler::Result<()> {
        Python::attach(|py| mark_written(self.object.bind(py))).map_err(|cause| {
            let problem = format!("has been written, but torch cannot be told so: {cause}");
            refuse(self.index, &problem)
        })
    }

    fn read(&self, reader: &mut dyn FnMut(&[u8]) -> simpler::Result<()>) -> simpler::Result<()> {
        Python::attach(|py| reader(self.memory(py, false)?.bytes()))
    }

    fn write(
        &self,
        writer: &mut dyn FnMut(&mut [u8]) -> simpler::Result<()>,
    ) -> simpler::Result<()> {
        Python::attach(|py| {
            let memory = self.memory(py, true)?;
            // SAFETY: as in `bytes`; it is writable, and this is the only slice of it.
            writer(unsafe { std::slice::from_raw_parts_mut(memory.start.as_ptr(), memory.len) })
        })
    }
}

fn memory(array: &Bound<'_, PyAny>, writes: bool) -> PyResult<Memory> {
    Memory::of(array, writes).map_err(|problem| errors::convert(refuse(None, &problem)))
}

/// The address and size of an array's bytes.
#[pyfunction]
pub(crate) fn locate(array: &Bound<'_, PyAny>, writes: bool) -> PyResult<(usize, usize)> {
    memory(array, writes).map(|memory| (memory.start.as_ptr() as usize, memory.len))
}

/// Copies the bytes of one array over those of another of the same size.
#[pyfunction]
pub(crate) fn copy(target: &Bound<'_, PyAny>, source: &Bound<'_, PyAny>) -> PyResult<()> {
    let to = memory(target, true)?;
    let from = memory(source, false)?;
    if to.len != from.len {
        return Err(errors::invalid(format_args!(
            "cannot copy {} bytes to an array of {}",
            from.len, to.len
        )));
    }
    // SAFETY: both arrays have just named this memory as theirs, and `to` is writable.
    unsafe { from.start.copy_to(to.start, to.len) };
    mark_written(target)
}

/// Whether two arrays have the same bytes. With `spot_check` it compares only 64 KiB, spread evenly.
#[pyfunction]
pub(crate) fn is_equal(
    one: &Bound<'_, PyAny>,
    other: &Bound<'_, PyAny>,
    spot_check: bool,
) -> PyResult<bool> {
    const SPOT: usize = 256;
    const SPOTS: usize = 256;
    let one = memory(one, false)?;
    let other = memory(other, false)?;
    if !spot_check || one.len != other.len {
        return Ok(one.bytes() == other.bytes());
    }
    let step = one.len.div_ceil(SPOT * SPOTS).max(1);
    let spots = one.bytes().chunks(SPOT).step_by(step);
    Ok(spots.eq(other.bytes().chunks(SPOT).step_by(step)))
}

/// Counts a write to a torch tensor, or to a NumPy view of one, so that autograd refuses to use
/// what it had saved of it.
#[pyfunction]
pub(crate) fn mark_written(array: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = array.py();
    let mut owner = array.clone();
    // SAFETY: the object is alive, and the GIL is held.
    while unsafe { ffi::PyObject_CheckBuffer(owner.as_ptr()) } != 0 {
        match owner.getattr_opt(intern!(py, "base"))? {
            Some(base) if !base.is_none() => owner = base,
            _ => return Ok(()),
        }
    }
    // A tensor of inference mode has no count.
    if let Some(is_inference) = owner.getattr_opt(intern!(py, "is_inference"))?
        && !is_inference.call0()?.is_truthy()?
    {
        let graph = py.import(intern!(py, "torch.autograd.graph"))?;
        graph.call_method1(intern!(py, "increment_version"), (owner,))?;
    }
    Ok(())
}

/// Says how `found` differs from `expected`, if it does.
#[pyfunction]
pub(crate) fn compare(
    name: &str,
    data_type: u8,
    shape: Vec<usize>,
    found: &Bound<'_, PyAny>,
    expected: &Bound<'_, PyAny>,
    rtol: f64,
    atol: f64,
) -> PyResult<Option<String>> {
    let data_type = config::data_type(data_type)?;
    let found = memory(found, false)?;
    let expected = memory(expected, false)?;
    let tolerance = Tolerance { rtol, atol };
    Ok(simpler::compare(
        name,
        data_type,
        &shape,
        found.bytes(),
        expected.bytes(),
        tolerance,
    ))
}
