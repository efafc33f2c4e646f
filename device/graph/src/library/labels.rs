//! The functions of the table that make labels of a library's bytes.

use core::fmt::{self, Write};

use simpler_abi::table::Slice;
use simpler_abi::{TaskLabel, TensorDescriptor, Text};

use super::values;

/// Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// As for [`values`].
unsafe fn label<const N: usize>(text: &Slice<u8>) -> Text<N> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { values(text) };
    Text::label(fmt::from_fn(|f| {
        bytes.utf8_chunks().try_for_each(|chunk| {
            f.write_str(chunk.valid())?;
            match chunk.invalid() {
                [] => Ok(()),
                _ => f.write_char(char::REPLACEMENT_CHARACTER),
            }
        })
    }))
}

pub(super) unsafe extern "C" fn make_task_label(text: Slice<u8>, made: *mut TaskLabel) {
    // SAFETY: the library keeps the rules of the table.
    unsafe { made.write(label(&text)) }
}

pub(super) unsafe extern "C" fn label_tensor(text: Slice<u8>, view: &mut TensorDescriptor) {
    // SAFETY: as in `make_task_label`.
    view.label = unsafe { label(&text) };
}
