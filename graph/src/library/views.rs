//! The functions of the table that make views, each in the place of the one that it is given.

use core::ffi::c_void;

use arrayvec::ArrayVec;
use simpler_abi::table::{Slice, Source};
use simpler_abi::{DataType, DeviceAddr, Fault, MAX_RANK, TensorDescriptor};

use super::server::{serve, site, tensor};
use super::values;
use crate::{Error, Orchestration, Result, Tensor, descriptor_of};

/// A number for each dimension. One more is enough for too many to be refused.
///
/// # Safety
/// As for [`values`].
unsafe fn axes(start: *const u32, len: usize) -> ArrayVec<usize, { MAX_RANK + 1 }> {
    let len = len.min(MAX_RANK + 1);
    // SAFETY: the caller's promise.
    let numbers = unsafe { values(&Slice { start, len }) };
    numbers.iter().map(|&number| number as usize).collect()
}

/// # Safety
/// The library keeps the rules of the table.
unsafe fn replace(
    (runtime, view, source): (*mut c_void, &mut TensorDescriptor, &Source),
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
    let (shape, site) = unsafe { (axes(shape.start, shape.len), site(source)) };
    let (code, addr) = (buffer.data_type, DeviceAddr(buffer.buffer_addr));
    let described =
        DataType::from_code(code).and_then(|it| TensorDescriptor::contiguous(it, &shape));
    let work = |_: &mut Orchestration<'_>| {
        let message = format_args!("no tensor has data type {code} and the shape {shape:?}");
        *buffer = described.ok_or_else(|| Error::invalid_at(site, message))?;
        buffer.place(addr);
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
        replace((runtime, view, source), |it| {
            it.view(&axes(shape, it.rank()), &axes(offset, it.rank()))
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
        replace((runtime, view, source), |it| {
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
        replace((runtime, view, source), |it| {
            it.permute(&axes(order.start, order.len))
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
        replace((runtime, view, source), |it| {
            it.reshape(&axes(shape.start, shape.len))
        })
    }
}
