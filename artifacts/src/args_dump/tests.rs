//! Dumps written, read back and damaged.
