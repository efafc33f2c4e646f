//! Every layout and number that crosses between the host, the AICPUs and the AICores.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.
#![no_std]
#![forbid(unsafe_code)]

mod chip;
mod data_type;
mod units;

pub use chip::CoreKind;
pub use data_type::{DataType, Element};
pub use units::{ByteSize, CoreId, Cycles, DeviceAddr, Nanos, TaskId};

/// Most dimensions of a tensor.
pub const MAX_RANK: usize = 5;
/// Rings per run; a scope at depth `d` uses ring `min(d, RINGS - 1)`.
pub const RINGS: usize = 4;
