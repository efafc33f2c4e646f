//! Readers and writers for simpler's files and logs.
#![forbid(unsafe_code)]

pub mod atomic;
pub mod deps;
pub mod file_names;
pub mod json;
pub mod log;
pub mod name_map;
mod provenance;
pub mod swimlane;
pub mod tensor_file;

pub use provenance::Provenance;
