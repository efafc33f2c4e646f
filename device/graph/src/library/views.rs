//! The functions of the table that make views, each in the place of the one that it is given.

use core::ffi::c_void;

use arrayvec::ArrayVec;
use simpler_abi::table::{Slice, Source};
use simpler_abi::{DataType, DeviceAddr, Fault, MAX_RANK, TaskId, TensorDescriptor};

use super::listed;
use super::server::{serve, site, tensor};
use crate::site::At;
use crate::{Error, Orchestration, Result, Tensor, descriptor_of};

/// A number for each dimension. One more is enough for too many to be refused.
///
/// # Safety
/// As for [`listed`].
unsafe fn axes(
    start: *const u32,
    len: usize,
    source: &Source,
) -> Result<ArrayVec<usize, { MAX_RANK + 1 }>> {
    let len = len.min(MAX_RANK + 1);
    // SAFETY: the caller's promise.
    let numbers = unsafe { listed(&Slice { start, len }, "dimensions", site(source)) }?;
    Ok(numbers.iter().map(|&number| number as usize).collect())
}

/// # Safety
/// The library keeps the rules of the table.
unsafe fn replace(
    runtime: *mut c_void,
    view: &mut TensorDescriptor,
    source: &Source,
    derive: impl for<'a> FnOnce(&Tensor<'a>) -> Result<Tensor<'a>>,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        serve(runtime, |_| {
            let derived = derive(tensor(view, site(source))?);
            *view = *descriptor_of(&derived.map_err(|error| Fault::from(error).at(site(source)))?);
            Ok(())
        })
    }
}

pub(super) unsafe extern "C" fn describe(
    runtime: *mut c_void,
    buffer: &mut TensorDescriptor,
    shape: Slice<u32>,
    source: &Source,
) -> i32 {
    // SAFETY: the library keeps the rules of the table, here and in the functions below.
    let (shape, site) = unsafe { (axes(shape.start, shape.len, source), site(source)) };
    let code = buffer.data_type;
    let addr = DeviceAddr(buffer.buffer_addr);
    let work = |o: &mut Orchestration<'_>| {
        let shape = shape?;
        let described =
            DataType::from_code(code).and_then(|it| TensorDescriptor::contiguous(it, &shape));
        let message = format_args!("no tensor has data type {code} and the shape {shape:?}");
        *buffer = described.ok_or_else(|| Error::invalid_at(site, message))?;
        buffer.place(addr);
        // Whatever it is called, it is ordered and protected as the memory that it lies in.
        buffer.creator = o.runtime.creator_at(addr).unwrap_or(TaskId::NONE).to_bits();
        let holds = |it: &&TensorDescriptor| addr.0.wrapping_sub(it.buffer_addr) < it.buffer_size;
        let holders = o.arguments.tensors.iter().filter(holds);
        buffer.label = holders.clone().next().map_or(buffer.label, |it| it.label);
        buffer.is_constant = holders.map(|it| it.is_constant).min().unwrap_or(0);
        buffer.is_read_only = buffer.is_constant;
        Ok(())
    };
    // SAFETY: as above.
    unsafe { serve(runtime, work) }
}

pub(super) unsafe extern "C" fn view(
    runtime: *mut c_void,
    view: &mut TensorDescriptor,
    shape: *const u32,
    offset: *const u32,
    source: &Source,
) -> i32 {
    // SAFETY: as in `describe`.
    unsafe {
        replace(runtime, view, source, |it| {
            it.view(
                &axes(shape, it.rank(), source)?,
                &axes(offset, it.rank(), source)?,
            )
        })
    }
}

pub(super) unsafe extern "C" fn slice(
    runtime: *mut c_void,
    view: &mut TensorDescriptor,
    dim: u32,
    start: u32,
    end: u32,
    step: u32,
    source: &Source,
) -> i32 {
    let [dim, start, end, step] = [dim, start, end, step].map(|number| number as usize);
    // SAFETY: as in `describe`.
    unsafe {
        replace(runtime, view, source, |it| {
            it.slice(dim, start..end)?.step_by(dim, step)
        })
    }
}

pub(super) unsafe extern "C" fn permute(
    runtime: *mut c_void,
    view: &mut TensorDescriptor,
    order: Slice<u32>,
    source: &Source,
) -> i32 {
    // SAFETY: as in `describe`.
    unsafe {
        replace(runtime, view, source, |it| {
            it.permute(&axes(order.start, order.len, source)?)
        })
    }
}

pub(super) unsafe extern "C" fn reshape(
    runtime: *mut c_void,
    view: &mut TensorDescriptor,
    shape: Slice<u32>,
    source: &Source,
) -> i32 {
    // SAFETY: as in `describe`.
    unsafe {
        replace(runtime, view, source, |it| {
            it.reshape(&axes(shape.start, shape.len, source)?)
        })
    }
}
