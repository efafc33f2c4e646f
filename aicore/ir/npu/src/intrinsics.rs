//! Instructions of the core. `rewrite/src/intrinsics.ll` defines these functions.

unsafe extern "C" {
    pub(crate) fn hivm_invalidate_line(line: *mut u64);
    pub(crate) fn hivm_invalidate_cache(any_address: *mut u64);
    pub(crate) fn hivm_write_back_line(line: *mut u64);
    pub(crate) fn hivm_write_back_cache(any_address: *mut u64);
    /// Waits until every pipe has finished what it was given.
    pub(crate) safe fn hivm_drain_pipes();
    /// Waits until all earlier writes and write-backs have arrived.
    pub(crate) safe fn hivm_barrier();
    pub(crate) safe fn hivm_control() -> u64;
    pub(crate) fn hivm_set_control(value: u64);
}
