//! Memory that a process shares with its children, and the tensors in it.

mod changes;
mod heap;
mod tensor;

pub(crate) use changes::write_changes;
pub(crate) use heap::{Block, Inherited, Place};
pub use tensor::Tensor;
pub(crate) use tensor::WorkerId;
