//! Each analysis as a user calls it: load, run and write.

pub(crate) mod parts;
