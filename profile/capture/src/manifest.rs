//! `capture.json`: what a capture folder holds, and what it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::atomic::{self, WriteError};
use crate::charges::Charges;
use crate::{Provenance, ReadError, parse};

const VERSION: u32 = 1;
const UNFINISHED: &str = "its run was interrupted, or is still being recorded";
/// The bit of [`Manifest::dfx_flags`] for the PMU.
pub const DFX_FLAG_PMU: u32 = 4;

/// What a folder's run was, and whether its capture is whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    version: u32,
    /// What made it.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The process that made the run, as its spans in the log have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Which of that process's runs it was, as they have it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inv: Option<u64>,
    /// The diagnostics that were on, as `SIMPLER_DFX_FLAG_*` bits.
    pub dfx_flags: u32,
    /// Whether no task ran until the device's orchestration had returned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serial_orchestration: bool,
    /// Whether it ran on the virtual clock and no kernel took CPU time, so that another run
    /// with the same seed would have the same times.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeats: bool,
    /// Tasks that were submitted.
    pub tasks: u64,
    /// Whether the run failed or the capture is unfinished, so that the files end early.
    pub partial: bool,
    /// Whether the files were still being written, so that any of them may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// Why it failed.
    pub error: Option<String>,
    /// The tasks that cores had been given, and had not been seen to finish.
    pub in_flight: Vec<InFlight>,
    /// Records that did not reach each file, by the file's name.
    pub lost: BTreeMap<String, u64>,
    /// Its parts that belong to a run that failed, each with that run's error.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failed_parts: BTreeMap<String, String>,
    /// Its parts that other runs have recorded since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub later_parts: BTreeSet<String>,
    /// What the virtual clock charged each kernel, if the run was on that clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charges: Option<Charges>,
}

/// A task on a core, when its run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlight {
    /// The task, as traces name it.
    pub task: String,
    /// The task's label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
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

    pub(crate) fn read(path: &Path) -> Result<Self, ReadError> {
        let manifest: Self = parse::file(path)?;
        match manifest.version {
            VERSION => Ok(manifest),
            other => Err(ReadError::invalid(
                path,
                format!("its version is {other}, and this build reads {VERSION}"),
            )),
        }
    }

    pub(crate) fn write(&self, path: &Path) -> Result<(), WriteError> {
        atomic::write(path, |out| Ok(serde_json::to_writer_pretty(out, self)?))
    }

    /// Whether its run had the PMU on. If not, any `pmu.csv` beside it is from a further run.
    pub fn had_pmu(&self) -> bool {
        self.dfx_flags & DFX_FLAG_PMU != 0
    }

    /// What stands in its place while the files are being written.
    pub(crate) fn marked_unfinished(&self) -> Self {
        Self {
            partial: true,
            unfinished: true,
            error: self.error.clone().or_else(|| Some(UNFINISHED.to_owned())),
            ..self.clone()
        }
    }

    /// A colon and why the run failed, if that is known.
    fn cause(&self) -> String {
        (self.error.as_ref()).map_or_else(String::new, |error| format!(": {error}"))
    }

    /// The warning that a partial capture needs.
    pub(crate) fn mark(&self) -> Option<String> {
        const SHOWN: usize = 8;
        if self.unfinished {
            return Some(format!("the capture is unfinished: {UNFINISHED}"));
        }
        let mut mark = format!("the capture is partial, as its run failed{}", self.cause());
        let mut tasks = Vec::from_iter(self.in_flight.iter().take(SHOWN).map(InFlight::to_string));
        if let Some(more @ 1..) = self.in_flight.len().checked_sub(SHOWN) {
            tasks.push(format!("and {more} more in capture.json"));
        }
        if !tasks.is_empty() {
            mark = format!("{mark}; in flight: {}", tasks.join(", "));
        }
        self.partial.then_some(mark)
    }

    /// The warning that a folder with parts of several runs needs.
    pub(crate) fn mixture(&self) -> Option<String> {
        let later = Vec::from_iter(self.later_parts.iter().map(String::as_str)).join(", ");
        (!later.is_empty())
            .then(|| format!("the recording is of several runs: a later one wrote {later}"))
    }
}

impl fmt::Display for InFlight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = simpler_abi::label_suffix(self.label.as_deref());
        write!(f, "{}{label} on core {}", self.task, self.core_id)
    }
}
