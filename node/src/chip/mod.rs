//! A chip's process, from both sides.

mod child;
mod endpoint;
mod mailbox;
mod process;

pub use child::serve;
pub(crate) use endpoint::{Chip, start_all};
