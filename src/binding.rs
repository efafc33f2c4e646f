//! What a binding to another language needs beyond the rest of this crate. The C and Python
//! bindings use nothing else.

use std::ffi::OsString;

pub use simpler_abi::{MAX_KERNELS, MAX_RANK, MAX_RUN_TENSORS, POISON, Scalar};
pub use simpler_host::environment::SANITIZE;
pub use simpler_host::findings::take_shown;
pub use simpler_host::guard::panic_message;
pub use simpler_host::timing_only::{is_bulk, poison_output};
pub use simpler_host::waiting::set_hook as set_wait_hook;
pub use simpler_host::{Direction, HostBuffer, Receipt, Refill, copy_changes, lock};
pub use simpler_toolchain::Compiled;

pub use crate::session::create_folder;

/// A finding, or a list of them, as `findings.json` has it.
pub fn findings_json(findings: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(findings).expect("a finding is plain data")
}

/// Sets the command of every child process, as [`child_command`](crate::node::Config::child_command)
/// does for some, for an interpreter that cannot be its own child. Only the first call counts.
pub fn set_child_command(words: Vec<OsString>) {
    _ = simpler_host::process::COMMAND.set(words);
}
