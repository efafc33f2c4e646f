//! Readers and writers for simpler's files and logs.
