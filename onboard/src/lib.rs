//! A [`Backend`](simpler_host::Backend) on an Ascend NPU, through CANN.
//!
//! - There are three thin layers: `calls` turns CANN's results into errors, `owned` and `route` give
//!   each resource an owner, and `session` is the sequence that opens a device and runs on it.
//! - CANN binds a context to a thread, and its calls can block for ever. So each device has one
//!   `driver` thread that makes them all, and a caller waits for it for a bounded time.
//! - After a failed launch or wait a device is *poisoned*. Nothing on it is freed or destroyed, as
//!   such calls can hang; `recovery` resets it from a fresh thread.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

mod aicpu;
mod backend;
mod calls;
mod claim;
mod codes;
mod core_image;
mod descriptor_file;
mod driver;
mod elf;
mod images;
mod kernel_file;
mod loader;
mod owned;
mod pmu_channel;
#[cfg(test)]
mod real_compiler_tests;
mod recovery;
mod route;
mod session;
pub mod survey;
mod topology;

pub use backend::Npu;
pub use codes::of_runtime as explain;
pub use images::Images;
pub use survey::identify;
