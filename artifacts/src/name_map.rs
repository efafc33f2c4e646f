//! `name_map.json`: the names of a callable's kernels.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::atomic::{self, WriteError};

/// The level of a map whose keys are function ids on one chip.
const CHIP_LEVEL: u32 = 2;

/// The names in one callable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NameMap {
    /// The orchestration function's name.
    pub orchestrator: Option<String>,
    /// Kernel names by function id.
    pub functions: BTreeMap<u32, String>,
}

#[derive(Serialize)]
struct Written<'a> {
    level: u32,
    orchestrator_name: Option<&'a str>,
    callable_id_to_name: &'a BTreeMap<u32, String>,
}

impl NameMap {
    /// A map of `(function id, name)` pairs.
    pub fn new(
        orchestrator: Option<&str>,
        functions: impl IntoIterator<Item = (u32, impl Into<String>)>,
    ) -> Self {
        let functions = functions.into_iter().map(|(id, name)| (id, name.into()));
        Self {
            orchestrator: orchestrator.map(str::to_owned),
            functions: functions.collect(),
        }
    }

    /// Writes the map to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        let written = Written {
            level: CHIP_LEVEL,
            orchestrator_name: self.orchestrator.as_deref(),
            callable_id_to_name: &self.functions,
        };
        atomic::write(path, |out| Ok(serde_json::to_writer_pretty(out, &written)?))
    }
}
