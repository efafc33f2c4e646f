//! Caches, barriers and the counter. An AICPU is an aarch64; the other half of this file serves the
//! stand-in for CANN, whose memory is coherent.

use core::ptr;

pub use arch::{await_flushes, counter, load_barrier, store_barrier};

use crate::libc;

/// The CPU that this thread is on, or `u32::MAX`.
pub fn current() -> u32 {
    libc::sched_getcpu().cast_unsigned()
}

/// Lets another thread have this CPU, if one wants it.
pub fn yield_now() {
    libc::sched_yield();
}

/// Takes this thread out of the real-time class that CANN gives it, in which Linux stops a thread
/// that spins for some 40 ms a second. A refusal costs only those stalls.
pub fn leave_real_time() {
    libc::sched_setscheduler(0, libc::SCHED_OTHER, &0);
}

/// Writes back and discards this CPU's copy of some memory. It makes the CPU's writes visible to
/// the host's copies, and theirs to the CPU.
///
/// # Safety
/// The range is mapped.
#[inline]
pub unsafe fn flush(addr: u64, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { start_flush(addr, bytes) };
    await_flushes();
}

/// Begins a [`flush`], and does not wait for it.
///
/// # Safety
/// The range is mapped.
#[inline]
pub unsafe fn start_flush(addr: u64, bytes: usize) {
    if bytes > 0 {
        // SAFETY: each of these lines holds a byte of the range.
        unsafe { arch::start_flush((addr & !63..addr + bytes as u64).step_by(64)) }
    }
}

/// The `count` values that the host has copied to `addr`.
///
/// # Safety
/// They are mapped and aligned, and nothing writes them for `'a`.
pub unsafe fn from_host<'a, T>(addr: u64, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe {
        flush(addr, count * size_of::<T>());
        core::slice::from_raw_parts(ptr::with_exposed_provenance(addr as usize), count)
    }
}

/// Writes `value` at `addr`, for the host to copy.
///
/// # Safety
/// The place is mapped and aligned, and nothing else is using it.
pub unsafe fn to_host<T>(addr: u64, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        ptr::with_exposed_provenance_mut::<T>(addr as usize).write(value);
        flush(addr, size_of::<T>());
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use core::arch::asm;

    #[inline]
    pub(super) unsafe fn start_flush(lines: impl Iterator<Item = u64>) {
        // SAFETY: the lines are mapped, and no value that a CPU has written is lost.
        unsafe {
            lines.for_each(
                |line| asm!("dc civac, {}", in(reg) line, options(nostack, preserves_flags)),
            );
        }
    }

    /// Completes the flushes that this thread has begun.
    #[inline]
    pub fn await_flushes() {
        // SAFETY: it only waits.
        unsafe { asm!("dsb sy", "isb", options(nostack, preserves_flags)) }
    }

    /// Completes all earlier stores, as the AICores see them.
    #[inline]
    pub fn store_barrier() {
        // SAFETY: it only waits.
        unsafe { asm!("dsb st", options(nostack, preserves_flags)) }
    }

    /// Completes all earlier loads, those of registers too.
    #[inline]
    pub fn load_barrier() {
        // SAFETY: it only waits.
        unsafe { asm!("dsb ld", options(nostack, preserves_flags)) }
    }

    /// The chip's system counter, which runs at `_hz`.
    #[inline]
    pub fn counter(_hz: u64) -> u64 {
        let cycles;
        // SAFETY: Linux lets every process read it. The `isb` keeps the read from moving up.
        unsafe {
            asm!("isb", "mrs {}, cntvct_el0", out(reg) cycles, options(nostack, preserves_flags))
        };
        cycles
    }
}

#[cfg(not(target_arch = "aarch64"))]
mod arch {
    use core::sync::atomic::{Ordering, fence};

    pub(super) unsafe fn start_flush(_: impl Iterator<Item = u64>) {}

    /// Completes the flushes that this thread has begun.
    pub fn await_flushes() {
        fence(Ordering::SeqCst);
    }

    /// Completes all earlier stores.
    pub fn store_barrier() {
        fence(Ordering::Release);
    }

    /// Completes all earlier loads.
    pub fn load_barrier() {
        fence(Ordering::Acquire);
    }

    /// The monotonic clock, in cycles of `hz`.
    pub fn counter(hz: u64) -> u64 {
        let mut time = [0; 2];
        crate::libc::clock_gettime(1, &mut time);
        time[0] * hz + time[1] * hz / 1_000_000_000
    }
}
