//! Several chips (level 3) and, with the `mpi` feature, several hosts (level 4).
//!
//! A [`Worker`] gives each chip a process. You build a [`Graph`] of tasks for the chips and for host
//! threads, over [`Tensor`]s in shared memory, and the edges follow from the bytes that tasks touch.
//!
//! ```
#![doc = include_str!("../examples/chips.rs")]
//! ```

use simpler_node::Chips;
#[cfg(feature = "mpi")]
pub use simpler_node::NodeFunction;
pub use simpler_node::{
    Args, ChipFunction, Config, Graph, Routine, RunHandle, SubArgs, SubFunction, Tensor, Worker,
};

pub use crate::devices::parse_devices;
use crate::{Error, Platform, Result, children};

/// As many as the largest server has.
const SIMULATED_DEVICES: u32 = 16;

/// Returns at once, unless this process was started for a chip. Then it serves that chip and exits.
///
/// Only a program that is named in [`Config::child_command`] needs to call it.
pub fn serve() {
    children::serve(false);
}

#[doc(hidden)]
impl Chips for Platform {
    fn admit(&self, devices: &[u32]) -> Result<&'static str> {
        // A child that has got this far must not start children of its own.
        serve();
        children::link_entry();
        let mut simulated = devices.iter().filter(|_| self.is_simulated());
        match simulated.find(|&&device| device >= SIMULATED_DEVICES) {
            None => Ok(self.name()),
            Some(device) => Err(Error::config(
                "--device (devices)",
                format!(
                    "names device {device}, but {self} has 0 to {}",
                    SIMULATED_DEVICES - 1
                ),
            )),
        }
    }
}
