//! The AICore of an NPU, for Rust that `scripts/build-images.sh` builds to LLVM IR.
//!
//! All of it must inline into one function that cannot panic, and has no stack slot and no static
//! data. `docs/guides/onboard.md` says why.
#![no_std]

mod intrinsics;
mod kernel;
mod resident;

pub use kernel::{Args, Tensor};
pub use resident::serve;
