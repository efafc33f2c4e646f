//! A chip's process, from both sides.

mod child;
mod endpoint;
mod mailbox;
mod process;
pub(crate) mod serialized;

pub use child::serve;
pub(crate) use endpoint::{Chip, start_all};

/// The last argument of a chip's process.
pub const CHILD_FLAG: &str = "--simpler-chip-child";
/// Where that process finds its mailbox: a file descriptor and a place, as JSON.
const MAILBOX_VARIABLE: &str = "__SIMPLER_MAILBOX";
