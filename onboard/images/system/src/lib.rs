//! What an AICPU image gets from the device's Linux and from its CPU, in place of `std`. It also
//! gives the image its allocator and its panic handler.
#![no_std]

extern crate alloc;

pub mod cpu;
pub mod files;
mod libc;
pub mod log;
mod runtime;

pub use runtime::{before_abort, on_panic};
