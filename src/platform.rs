//! Backend selection.

use std::fmt;

use simpler_abi::Chip;
use simpler_host::{Backend, Open};
use simpler_sim::Simulator;

use crate::Result;

/// Where a [`Worker`](crate::Worker) runs its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// A simulated Ascend 910B or 910C: 24 matrix and 48 vector cores.
    A2a3Sim,
    /// A simulated Ascend 950: 36 matrix and 72 vector cores.
    A5Sim,
}

impl Platform {
    /// Its name in `--platform` and in artifacts.
    pub const fn name(self) -> &'static str {
        match self {
            Self::A2a3Sim => "a2a3sim",
            Self::A5Sim => "a5sim",
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[doc(hidden)]
impl Open for Platform {
    fn open(&self) -> Result<Box<dyn Backend>> {
        let chip = match self {
            Self::A2a3Sim => Chip::A2A3,
            Self::A5Sim => Chip::A5,
        };
        Ok(Box::new(Simulator::new(self.name(), chip)?))
    }
}
