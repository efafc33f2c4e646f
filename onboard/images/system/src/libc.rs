//! The C library, as far as the images use it.
//!
//! No library is linked, so these imports carry no version and bind to whatever glibc the device's
//! scheduler process has. Each has been in glibc since 2.17, and the host checks an image's imports
//! against a list of such names.

use core::ffi::{c_char, c_int, c_uint, c_void};

pub(crate) const O_WRONLY_CREAT_TRUNC_CLOEXEC: c_int = 0o1 | 0o100 | 0o1000 | 0o2_000_000;
pub(crate) const EINTR: c_int = 4;
pub(crate) const SCHED_OTHER: c_int = 0;
pub(crate) const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    pub(crate) safe fn __errno_location() -> *mut c_int;
    pub(crate) safe fn abort() -> !;
    #[cfg(not(target_arch = "aarch64"))]
    pub(crate) safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub(crate) fn close(file: c_int) -> c_int;
    pub(crate) safe fn dlerror() -> *const c_char;
    pub(crate) fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub(crate) fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub(crate) safe fn fchmod(file: c_int, mode: c_uint) -> c_int;
    pub(crate) fn free(block: *mut c_void);
    pub(crate) safe fn getpid() -> c_int;
    pub(crate) fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub(crate) safe fn posix_memalign(block: &mut *mut c_void, align: usize, size: usize) -> c_int;
    pub(crate) fn rename(from: *const c_char, to: *const c_char) -> c_int;
    pub(crate) safe fn sched_getcpu() -> c_int;
    pub(crate) safe fn sched_setscheduler(thread: c_int, policy: c_int, priority: &c_int) -> c_int;
    pub(crate) safe fn sched_yield() -> c_int;
    pub(crate) fn unlink(path: *const c_char) -> c_int;
    pub(crate) safe fn usleep(micros: c_uint) -> c_int;
    pub(crate) fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
}
