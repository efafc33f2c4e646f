//! The function that `aicore/cce/rust_entry.cpp` calls.
#![no_std]

/// Runs the resident loop of core `index`, whose kind has the code `kind`.
///
/// # Safety
/// `arena` is that of the run which has launched this core.
#[unsafe(no_mangle)]
unsafe extern "C" fn simpler_core_loop(arena: *mut u64, index: u64, kind: u64) {
    // SAFETY: the caller vouches for the arena.
    unsafe { simpler_npu::serve(arena, index, kind) }
}
