//! `args_dump/`: the arguments that tasks received and the tensors that they left.
//!
//! A manifest lists the [`Entry`]s. Each tensor's payload, its view gathered row-major, lies in one
//! headerless file beside it, in the order of arrival.

mod document;
mod entry;
mod read;
mod scalar;
#[cfg(test)]
mod tests;
mod write;

use std::path::PathBuf;

use crate::Provenance;

pub use entry::{Entry, Role, Stage};
pub use write::Writer;

/// A dump that was read. Its payloads stay in their file until they are asked for.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Dump {
    /// What produced it.
    pub provenance: Provenance,
    /// 1 for marked arguments, 2 for all, 3 for all with only the marked tensors' payloads.
    pub level: Option<u8>,
    /// Records that never reached the host.
    pub dropped_records: u64,
    /// In the manifest's order: by task, stage and index.
    pub entries: Vec<Entry>,
    /// The manifest's path.
    pub manifest: PathBuf,
    payloads: Option<PathBuf>,
}
