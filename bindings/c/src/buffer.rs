//! Tensors that stay on the device.

use std::ffi::c_void;

use simpler::DeviceBuffer;

use crate::errors::{call, simpler_result};
use crate::handles::{self, Object};
use crate::pointers::{self, array, bytes_mut, fresh, lengths};
use crate::worker::{Opened, simpler_worker};

/// A row-major tensor in device memory. Runs use it in place.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct simpler_buffer {
    /// 0 for none.
    pub id: u64,
}

impl Object for DeviceBuffer {
    const NOUN: &str = "buffer";
}

/// Allocates a tensor of zeros. `data_type` is a simpler_data_type, and `shape` has `rank` lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_buffer_new(
    worker: simpler_worker,
    data_type: u32,
    rank: u32,
    shape: *const u32,
    buffer: *mut simpler_buffer,
) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let (handle, shape) = unsafe { (fresh(buffer, "buffer")?, lengths(shape, rank, "shape")?) };
        let data_type = pointers::data_type(data_type, "data_type")?;
        let opened = handles::get::<Opened>(worker.id)?;
        handle.id = handles::add(opened.worker.zeros(data_type, &shape)?, worker.id)?;
        Ok(())
    })
}

/// Copies `size` bytes into a buffer, from its byte `offset`. This waits for runs that have begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_buffer_write(
    buffer: simpler_buffer,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let bytes = unsafe { array(data.cast(), size, "data") }?;
        Ok(handles::get::<DeviceBuffer>(buffer.id)?.write_bytes(offset, bytes)?)
    })
}

/// Copies `size` bytes out of a buffer, from its byte `offset`. This waits for runs that have begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_buffer_read(
    buffer: simpler_buffer,
    offset: usize,
    data: *mut c_void,
    size: usize,
) -> simpler_result {
    call(|| {
        // SAFETY: the header's contract.
        let bytes = unsafe { bytes_mut(data.cast(), size, "data") }?;
        Ok(handles::get::<DeviceBuffer>(buffer.id)?.read_bytes(offset, bytes)?)
    })
}

/// Frees a buffer, once no run uses it.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_buffer_free(buffer: simpler_buffer) -> simpler_result {
    call(|| handles::remove::<DeviceBuffer>(buffer.id))
}
