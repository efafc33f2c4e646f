//! Readers and writers for simpler's files and logs.
#![forbid(unsafe_code)]

pub mod args_dump;
pub mod atomic;
pub mod cancel;
pub mod deps;
pub mod device_log;
pub mod file_names;
pub mod host_phases;
mod input;
pub mod json;
pub mod kernel_config;
pub mod log;
pub mod manifest;
pub mod name_map;
pub mod nodes;
pub mod ownership;
mod parse;
mod pending;
pub mod pipe_trace;
pub mod pmu;
mod provenance;
pub mod scope_stats;
pub mod swimlane;
pub mod tensor_file;
#[cfg(test)]
mod trials;

pub use input::{ReadError, read_text};
pub use provenance::Provenance;
