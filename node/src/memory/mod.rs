//! Memory that a process shares with its children, and the tensors in it.

mod heap;
mod tensor;

pub(crate) use heap::{Block, Inherited, Place};
pub(crate) use tensor::Region;
pub use tensor::Tensor;
