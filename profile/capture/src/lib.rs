//! A capture folder, and the readers and writers of its files.
//!
//! [`CaptureDir`] alone knows which files a folder holds. The other modules each have one format.
#![forbid(unsafe_code)]

pub mod args_dump;
pub mod atomic;
pub mod cancel;
pub mod charges;
mod compat;
pub mod deps;
pub mod device_log;
mod dir;
mod escaper;
mod file_path;
pub mod findings;
pub mod host_phases;
mod input;
pub mod kernel_config;
pub mod log;
mod magic;
pub mod manifest;
mod modes;
pub mod name_map;
pub mod nodes;
pub mod ownership;
mod parse;
mod pending;
pub mod pipe_trace;
pub mod pmu;
pub mod provenance;
mod records;
pub mod rows;
pub mod scope_stats;
pub mod swimlane;
pub mod tensor_file;
#[cfg(test)]
mod trials;

pub use dir::output::{self, OutputError};
pub use dir::{
    CaptureDir, CaptureFile, Claim, EarlierRun, FindError, OUTPUTS, Part, Parts, PartsRecording,
    Place, Recording,
};
pub use escaper::Escaper;
pub use file_path::{FilePath, folder_of};
pub use input::{ReadError, read_text};
pub use provenance::Provenance;
pub use records::Records;
