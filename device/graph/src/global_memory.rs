//! Copies to and from the memory that tensors live in.

use simpler_abi::{DeviceAddr, POISON, TensorDescriptor};

/// What a simulator that only times its runs has left out of its memory.
pub trait Withholding {
    /// Whether the tensor is one whose contents are left out.
    fn is_bulk(&self, tensor: &TensorDescriptor) -> bool;

    /// Whether any of these bytes differs from what a full run would have there.
    fn lacks(&self, start: DeviceAddr, bytes: u64) -> bool;

    /// Records that these bytes have been written, or are new.
    fn supply(&self, start: DeviceAddr, bytes: u64);
}

/// Ends the error of whatever would steer a run by bytes that are left out.
pub(crate) const WITHHELD: &str = "that a timing-only run lacks: it lies in a large tensor that was \
    not copied, or a task whose arithmetic was skipped was to write it; give a typical value in a \
    small input, or run in full";

/// Tensor memory. It is only ever copied, never borrowed, and every byte pattern is a valid element.
/// Copies may race, as those of unordered tasks do: each byte read is then one that was written.
pub trait GlobalMemory {
    /// What is left out of it, in a timing-only run.
    fn withheld(&self) -> Option<&dyn Withholding> {
        None
    }

    /// Fills `bytes` from `from`.
    ///
    /// # Safety
    /// The range is empty or lies in a mapped buffer.
    unsafe fn read_global(&self, from: DeviceAddr, bytes: &mut [u8]);

    /// Copies `bytes` to `to`.
    ///
    /// # Safety
    /// The range is empty or lies in a mapped buffer.
    unsafe fn write_global(&self, to: DeviceAddr, bytes: &[u8]);

    /// Repeats [`POISON`] through `bytes` from `start`.
    ///
    /// # Safety
    /// The range is empty or lies in a mapped buffer.
    unsafe fn poison(&self, start: DeviceAddr, bytes: u64) {
        const PIECE: usize = 8192;
        /// Aligned as tensors are, which copies faster.
        #[repr(align(64))]
        struct Pattern([[u8; 2]; PIECE / 2 + 1]);
        static PATTERN: Pattern = Pattern([POISON; _]);
        let pattern = &PATTERN.0.as_flattened()[(start.0 % 2) as usize..];
        for offset in (0..bytes).step_by(PIECE) {
            let len = (bytes - offset).min(PIECE as u64) as usize;
            // SAFETY: the caller vouches for the range.
            unsafe { self.write_global(start.offset(offset), &pattern[..len]) };
        }
    }
}

/// A processor whose own addresses are device addresses.
pub trait IdentityMapped {
    /// Its [`GlobalMemory::withheld`].
    fn withholding(&self) -> Option<&dyn Withholding> {
        None
    }
}

impl<T: IdentityMapped> GlobalMemory for T {
    #[inline]
    fn withheld(&self) -> Option<&dyn Withholding> {
        self.withholding()
    }

    #[inline]
    unsafe fn read_global(&self, from: DeviceAddr, bytes: &mut [u8]) {
        let from = core::ptr::with_exposed_provenance::<u8>(from.0 as usize);
        // SAFETY: the caller vouches for the range, and no slice points into tensor memory.
        unsafe { copy_shared(from, bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline]
    unsafe fn write_global(&self, to: DeviceAddr, bytes: &[u8]) {
        let to = core::ptr::with_exposed_provenance_mut::<u8>(to.0 as usize);
        // SAFETY: as in `read_global`.
        unsafe { copy_shared(bytes.as_ptr(), to, bytes.len()) }
    }
}

/// Copies bytes that other threads may be copying too, as if each were a relaxed atomic.
///
/// Rust has no such copy that is fast. The compiler must assume of an `asm!` block that it is one, and
/// on these processors the instructions of `memcpy` are.
///
/// # Safety
/// Both ranges are empty or mapped, and they do not overlap.
#[inline]
unsafe fn copy_shared(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        use core::ffi::c_void;
        unsafe extern "C" {
            fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
        }
        if len == 0 {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it is a call by the C ABI, on ranges that the caller vouches for.
        unsafe {
            core::arch::asm!("call {}", in(reg) memcpy, in("rdi") to, in("rsi") from, in("rdx") len, clobber_abi("C"));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        unsafe {
            core::arch::asm!("blr {}", in(reg) memcpy, in("x0") to, in("x1") from, in("x2") len, clobber_abi("C"));
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    for index in 0..len {
        use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            let byte = (*from.add(index).cast::<AtomicU8>()).load(Relaxed);
            AtomicU8::from_ptr(to.add(index)).store(byte, Relaxed);
        }
    }
}
