//! Copies to and from the memory that tensors live in.

use simpler_abi::DeviceAddr;

/// Tensor memory. It is only ever copied, never borrowed, and every byte pattern is a valid element.
/// The copies are not atomic, so tasks that race on it do form a data race.
pub trait GlobalMemory {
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
}

/// A processor whose own addresses are device addresses.
pub trait Flat {}

impl<T: Flat> GlobalMemory for T {
    #[inline]
    unsafe fn read_global(&self, from: DeviceAddr, bytes: &mut [u8]) {
        let from = core::ptr::with_exposed_provenance::<u8>(from.0 as usize);
        // SAFETY: the caller vouches for the range, and no slice points into tensor memory.
        unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline]
    unsafe fn write_global(&self, to: DeviceAddr, bytes: &[u8]) {
        let to = core::ptr::with_exposed_provenance_mut::<u8>(to.0 as usize);
        // SAFETY: as in `read_global`.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}
