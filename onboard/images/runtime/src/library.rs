//! Loads an orchestration library on the device.

use alloc::format;
use alloc::string::String;
use core::ffi::c_void;
use core::ptr;

use simpler_abi::images::{FileName, LibraryFunction};
use simpler_abi::table::{Entry, VERSION, VERSION_SYMBOL};
use simpler_abi::{Fault, Status};
use simpler_graph::Result;
use simpler_image_system::cpu;
use simpler_image_system::files::Library;

/// The function that `place` names. Its address is noted there for later runs.
///
/// # Safety
/// The host has filled `place` for `device`, with a library that is sound to load.
pub(crate) unsafe fn entry(place: u64, device: u32) -> Result<Entry> {
    // SAFETY: the caller's promise. Only the orchestrator's thread uses the place, and a symbol of
    // a library of this version is an `Entry`.
    unsafe {
        let mut function = cpu::from_host::<LibraryFunction>(place, 1)[0];
        if function.entry == 0 {
            let refuse = |problem| Fault::new(Status::InvalidArgs).saying(problem);
            function.entry = load(&function, device).map_err(refuse)?.expose_provenance() as u64;
            cpu::to_host(place, function);
        }
        let entry = ptr::with_exposed_provenance_mut(function.entry as usize);
        Ok(core::mem::transmute::<*mut c_void, Entry>(entry))
    }
}

/// # Safety
/// As for [`entry`].
unsafe fn load(
    function: &LibraryFunction,
    device: u32,
) -> core::result::Result<*mut c_void, String> {
    let name = FileName {
        hash: function.hash,
        device: device.into(),
    };
    // SAFETY: the caller's promise.
    let library = unsafe { Library::load(name, function.library) }
        .map_err(|cause| format!("the device cannot load its library: {cause}"))?;
    let find = |name| {
        library
            .symbol(name)
            .ok_or_else(|| format!("its library has no symbol {name}"))
    };
    // SAFETY: the table defines this symbol as a `uint32_t`.
    match unsafe { find(VERSION_SYMBOL)?.cast::<u32>().read() } {
        VERSION => Ok(find(function.symbol.as_str())?.as_ptr()),
        other => Err(format!(
            "its library was built for version {other} of the table, not {VERSION}"
        )),
    }
}
