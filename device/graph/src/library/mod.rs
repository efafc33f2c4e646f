//! Both ends of the C [`table`](simpler_abi::table), for orchestration functions in libraries.

mod caller;
mod descriptors;
mod function;
mod labels;
mod server;
mod views;

use simpler_abi::table::Slice;
use simpler_abi::{Fault, Status};

use crate::site::Site;
use crate::{Error, Result};

pub use caller::{enter, fail};
pub use function::{Function, check_version};
pub use server::{Logger, call_function};

/// # Safety
/// `slice` is empty or null, or its values stay valid and unchanged for `'a`.
unsafe fn values<'a, T>(slice: &Slice<T>) -> &'a [T] {
    match slice.len {
        0 => &[],
        _ if slice.start.is_null() => &[],
        // SAFETY: the caller vouches for the values.
        len => unsafe { core::slice::from_raw_parts(slice.start, len) },
    }
}

/// The same for a list that a library gives, of `what`. A null pointer to some is an error.
///
/// # Safety
/// As for [`values`].
unsafe fn listed<'a, T>(slice: &Slice<T>, what: &str, site: Site) -> Result<&'a [T]> {
    if slice.start.is_null() && slice.len != 0 {
        let message = format_args!("a null pointer is given for {} {what}", slice.len);
        return Err(Error::invalid_at(site, message));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { values(slice) })
}

/// The text in `bytes`, up to its first invalid byte.
///
/// # Safety
/// `bytes` is empty, or stays valid and unchanged for `'a`.
unsafe fn text<'a>(bytes: &Slice<u8>) -> &'a str {
    // SAFETY: the caller's promise.
    let mut chunks = unsafe { values(bytes) }.utf8_chunks();
    chunks.next().map_or("", |chunk| chunk.valid())
}

/// The fault that a library reports with `message`, and a `site` that is `file:line` or empty.
///
/// # Safety
/// Both are valid during the call.
pub unsafe fn reported(status: Status, message: &Slice<u8>, site: &Slice<u8>) -> Fault {
    // SAFETY: the caller's promise.
    let (fault, site) = unsafe { (Fault::new(status).saying(text(message)), text(site)) };
    let place = site
        .rsplit_once(':')
        .and_then(|(file, line)| Some((file, line.parse().ok()?)));
    place.map_or(fault, |(file, line)| fault.at_line(file, line))
}
