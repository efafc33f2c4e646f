//! Turns a panic of a user's function into an error.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use simpler_abi::{Fault, Status};
use simpler_graph::Result;

/// Calls a kernel or an orchestration function.
#[inline]
pub fn guarded(function: impl FnOnce() -> Result) -> Result {
    catch_unwind(AssertUnwindSafe(function)).unwrap_or_else(|payload| {
        let message = format_args!("it panicked: {}", panic_message(&*payload));
        Err(Fault::new(Status::ExplicitOrchFatal).saying(message).into())
    })
}

/// The text that a panic carried.
pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("(no message)")
}

/// The stack of a thread that runs a user's function.
pub const STACK_BYTES: usize = 16 << 20;
