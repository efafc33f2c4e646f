//! Reads what C passes. `what` is the parameter's name in errors.
//!
//! Each function that takes a pointer requires it to be null, or valid until the call from C ends.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::slice;

use simpler::DataType;
use simpler::binding::MAX_RANK;

use crate::errors::{Failure, Result};

/// Fails unless there can be `count` items at `start`. Null will do for none.
pub(crate) fn check_array<T>(start: *const T, count: usize, what: &str) -> Result {
    if start.is_null() && count > 0 {
        return Err(Failure::null(what));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        let problem = format_args!("{what} cannot have {count} items");
        return Err(Failure::invalid(problem));
    }
    Ok(())
}

pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    check_array(start, count, what)?;
    Ok(match count {
        0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts(start, count) },
    })
}

pub(crate) unsafe fn bytes_mut<'a>(
    start: *mut u8,
    size: usize,
    what: &str,
) -> Result<&'a mut [u8]> {
    check_array(start, size, what)?;
    Ok(match size {
        0 => &mut [],
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts_mut(start, size) },
    })
}

/// The place for a new handle, which is zero until there is one.
pub(crate) unsafe fn fresh<'a, T: Default>(place: *mut T, what: &str) -> Result<&'a mut T> {
    check_array(place, 1, what)?;
    // SAFETY: the caller's promise.
    unsafe {
        place.write(T::default());
        Ok(&mut *place)
    }
}

/// Fails unless the struct at `start`, which begins with its size, is as large as ours.
pub(crate) unsafe fn check_size<T>(start: *const T, what: &str) -> Result {
    check_array(start, 1, what)?;
    // SAFETY: the caller's promise.
    let size = unsafe { start.cast::<usize>().read() };
    let known = size_of::<T>();
    if size != known {
        return Err(Failure::invalid(format_args!(
            "{what}.size is {size}, but this library's struct has {known} bytes; \
             set it with sizeof, and use the library's own header"
        )));
    }
    Ok(())
}

/// A copy of a struct that begins with its size.
pub(crate) unsafe fn sized<T: Copy>(start: *const T, what: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { check_size(start, what).map(|()| start.read()) }
}

/// [`sized`], for a struct that an older header ends after `old_size` bytes. The rest is then zeros,
/// which must be valid.
pub(crate) unsafe fn grown<T: Copy>(start: *const T, what: &str, old_size: usize) -> Result<T> {
    check_array(start, 1, what)?;
    // SAFETY: the caller's promise, and the struct has as many bytes as it says.
    unsafe {
        if start.cast::<usize>().read() != old_size {
            return sized(start, what);
        }
        let mut whole = std::mem::MaybeUninit::<T>::zeroed();
        (whole.as_mut_ptr().cast::<u8>()).copy_from(start.cast(), old_size);
        Ok(whole.assume_init())
    }
}

pub(crate) unsafe fn path<'a>(start: *const c_char, what: &str) -> Result<&'a OsStr> {
    check_array(start, 1, what)?;
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) };
    Ok(OsStr::from_bytes(text.to_bytes()))
}

pub(crate) unsafe fn text<'a>(start: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = unsafe { path(start, what) }?.to_str();
    text.ok_or_else(|| Failure::invalid(format_args!("{what} is not UTF-8")))
}

/// What the text at `start` names among `choices`.
pub(crate) unsafe fn choice<T: Copy>(
    start: *const c_char,
    what: &str,
    choices: &[(&str, T)],
) -> Result<T> {
    // SAFETY: the caller's promise.
    let name = unsafe { text(start, what) }?;
    let found = choices.iter().find(|choice| choice.0 == name);
    found.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let names = names.join(", ");
        Failure::invalid(format_args!(
            "{what} is {name:?}, but must be one of {names}"
        ))
    })
}

pub(crate) fn data_type(code: u32, what: &str) -> Result<DataType> {
    let known = u8::try_from(code).ok().and_then(DataType::from_code);
    known.ok_or_else(|| Failure::invalid(format_args!("{what} is {code}, which is no data type")))
}

/// The first `rank` lengths at `shape`.
pub(crate) unsafe fn lengths(shape: *const u32, rank: u32, what: &str) -> Result<Vec<usize>> {
    if !(1..=MAX_RANK).contains(&(rank as usize)) {
        let problem = format_args!("{what} has rank {rank}, but needs 1 to {MAX_RANK} dimensions");
        return Err(Failure::invalid(problem));
    }
    // SAFETY: the caller's promise.
    let lengths = unsafe { array(shape, rank as usize, what) }?;
    Ok(lengths.iter().map(|&length| length as usize).collect())
}
