//! dlog, which writes to CANN's own log files.

use std::ffi::c_char;

use crate::table::table;

table! {
    /// The functions of `libunified_dlog.so` or `libascendalog.so`, whichever has them.
    pub struct Dlog in ["libunified_dlog.so", "libascendalog.so"];
    required {
        fn DlogRecord(moduleId: i32, level: i32, fmt: *const c_char, ...);
        fn CheckLogLevel(moduleId: i32, logLevel: i32) -> i32;
    }
    optional {
        fn dlog_setlevel(moduleId: i32, level: i32, enableEvent: i32) -> i32;
    }
}

pub const DLOG_DEBUG: i32 = 0;
pub const DLOG_INFO: i32 = 1;
pub const DLOG_WARN: i32 = 2;
pub const DLOG_ERROR: i32 = 3;
pub const DLOG_NULL: i32 = 4;

pub const RUNTIME: i32 = 7;
pub const CCECPU: i32 = 25;
pub const APP: i32 = 33;
pub const AICPU: i32 = 36;
pub const ASCENDCL: i32 = 48;

pub const MSG_LENGTH: usize = 1024;
