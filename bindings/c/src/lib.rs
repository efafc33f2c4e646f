//! The C API of the host. cbindgen makes `include/simpler/host.h` from these sources.
//!
//! - A handle is a number that is never used twice, so a stale one is an error and not a wild pointer.
//! - Every entry point is one `errors::call`, which keeps panics on this side.
//! - What C gives is a plain integer, never an enum or a `bool`, so any value can be checked.
//!
//! The safety contract of every function is the one at the head of the header.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

pub mod buffer;
pub mod callable;
pub mod errors;
mod handles;
pub mod logging;
mod pointers;
pub mod run;
pub mod session;
pub mod worker;
