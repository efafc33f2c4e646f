//! The tile engine. A kernel's instructions, flags and barriers reach the simulator as one stream of
//! [`Event`]s, which are plain data. Nothing here needs the PTO library, whose kernels are their source.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

#![deny(unsafe_code)]

pub mod check;
mod event;
mod executor;
mod footprint;
mod operand;
pub mod timer;
#[allow(unsafe_code)]
pub mod wire;

pub use check::{GlobalAccess, Use};
pub use event::{
    Event, Flag, Instruction, OutOfRange, Outcome, Reader, Rounding, Settings, Transfer,
};
pub use executor::Executor;
pub use footprint::Footprint;
pub use operand::{Buffer, Element, Fifo, Global, GlobalLayout, Operand, Scalar, Tile};
