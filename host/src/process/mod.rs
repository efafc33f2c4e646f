//! Child processes that can be killed and replaced: a chip of level 3, or C and C++ at any level.
//!
//! - A child is this program started again, never a fork, since the parent may have threads.
//! - It dies with its parent. All that the two share is [`Pages`] of files that have no name.
//! - C and C++ run in the process of a [`Sandbox`]: a [`Remote`] to the parent, and a [`Server`] within.

pub mod crash;
mod link;
mod pages;
mod remote;
mod sandbox;
pub mod serialized;
mod server;
mod start;

use std::fmt;

pub use pages::{Pages, Span};
pub use remote::{Lost, Remote};
pub use sandbox::Sandbox;
pub use server::Server;
pub(crate) use server::send_finding;
pub use start::{COMMAND, Ends, Event, Process, Role, accept, describe_exit, set_entry};

use crate::Error;
pub use crate::host_graph::serve as serve_orchestration;

/// The flag and the field that keep C and C++ in the caller's process.
pub const SETTING: &str = "--in-process (in_process)";

/// The error for a message that makes no sense.
pub fn garbled(cause: impl fmt::Display) -> Error {
    Error::device(format_args!(
        "a message between processes cannot be understood: {cause}"
    ))
}
