//! Both ends of the C [`table`](simpler_abi::table), for orchestration functions in libraries.

mod caller;
mod server;

use simpler_abi::table::Slice;

pub use caller::{enter, fail};
pub use server::call_entry;

/// # Safety
/// `slice` is empty, or its values stay valid and unchanged for `'a`.
unsafe fn values<'a, T>(slice: &Slice<T>) -> &'a [T] {
    match slice.len {
        0 => &[],
        // SAFETY: the caller vouches for the values.
        len => unsafe { core::slice::from_raw_parts(slice.start, len) },
    }
}
