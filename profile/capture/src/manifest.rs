//! `capture.json`: what a capture folder holds, and what it lacks.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::atomic::{self, WriteError};
use crate::{Provenance, ReadError, file_names, parse};

const VERSION: u32 = 1;
/// The bit of [`Manifest::dfx_flags`] for the PMU.
pub const DFX_FLAG_PMU: u32 = 4;

/// The account of one run's capture.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    version: u32,
    /// What made it.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The diagnostics that were on, as `SIMPLER_DFX_FLAG_*` bits.
    pub dfx_flags: u32,
    /// Whether no task ran until the device's orchestration had returned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serial_orchestration: bool,
    /// Tasks that were submitted.
    pub tasks: u64,
    /// Whether the run failed, so that the files end early.
    pub partial: bool,
    /// Why it failed.
    pub error: Option<String>,
    /// The tasks that cores had been given, and had not been seen to finish.
    pub in_flight: Vec<InFlight>,
    /// Records that did not reach each file, by the file's name.
    pub lost: BTreeMap<String, u64>,
}

/// A task on a core, when its run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlight {
    /// The task, as traces name it.
    pub task: String,
    /// The kernel's function id.
    pub func_id: u32,
    /// The core's index.
    pub core_id: u32,
}

impl Manifest {
    /// That of a whole run which lost nothing.
    pub fn new(provenance: Provenance) -> Self {
        Self {
            version: VERSION,
            provenance,
            ..Self::default()
        }
    }

    /// Reads the manifest of `folder`. Captures from other writers have none.
    pub fn read(folder: &Path) -> Result<Option<Self>, ReadError> {
        let path = folder.join(file_names::MANIFEST);
        let manifest: Option<Self> = path.exists().then(|| parse::file(&path)).transpose()?;
        match manifest {
            Some(Self { version, .. }) if version != VERSION => Err(ReadError::invalid(
                &path,
                format!("its version is {version}, and this build reads {VERSION}"),
            )),
            manifest => Ok(manifest),
        }
    }

    /// Whether its run had the PMU on. If not, any `pmu.csv` beside it is from a further run.
    pub fn had_pmu(&self) -> bool {
        self.dfx_flags & DFX_FLAG_PMU != 0
    }

    /// Writes it into `folder`, atomically.
    pub fn write(&self, folder: &Path) -> Result<(), WriteError> {
        atomic::write(&folder.join(file_names::MANIFEST), |out| {
            Ok(serde_json::to_writer_pretty(out, self)?)
        })
    }
}
