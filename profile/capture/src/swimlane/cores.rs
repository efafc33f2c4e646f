//! Core ids and core types, as a swimlane file has them.

use serde::{Deserialize, Serialize};
use simpler_abi::{CoreId, CoreKind};

/// Far above any chip. It bounds the tables that are indexed by core or by thread.
pub(super) const MAX_CORES: u32 = 4096;

pub(super) fn bounded_core(core: u32) -> Result<CoreId, String> {
    let beyond = || format!("core {core} is beyond the limit of {MAX_CORES} cores");
    (core < MAX_CORES)
        .then_some(CoreId(core))
        .ok_or_else(beyond)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CoreType {
    Aic,
    Aiv,
}

impl From<CoreType> for CoreKind {
    fn from(core_type: CoreType) -> Self {
        match core_type {
            CoreType::Aic => Self::Aic,
            CoreType::Aiv => Self::Aiv,
        }
    }
}

impl From<CoreKind> for CoreType {
    fn from(kind: CoreKind) -> Self {
        match kind {
            CoreKind::Aic => Self::Aic,
            CoreKind::Aiv => Self::Aiv,
        }
    }
}
