//! Readers and writers for simpler's files and logs.
#![forbid(unsafe_code)]

pub mod atomic;
