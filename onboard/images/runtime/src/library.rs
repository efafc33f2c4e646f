//! Loads an orchestration library on the device.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use core::ptr;

use simpler_abi::images::{FileName, LibraryFunction};
use simpler_abi::{Fault, Status};
use simpler_graph::Result;
use simpler_graph::library::{Function, Logger};
use simpler_image_system::cpu;
use simpler_image_system::files::Library;
use simpler_image_system::log::{Level, is_shown, log};

/// The function that `place` names. Its address is noted there for later runs.
///
/// # Safety
/// The host has filled `place` for `device`, with a library that is sound to load.
pub(crate) unsafe fn entry(place: u64, device: u32) -> Result<Function> {
    // SAFETY: the caller's promise. Only the orchestrator's thread uses the place, and a library is
    // never unloaded.
    unsafe {
        let mut function = cpu::from_host::<LibraryFunction>(place, 1)[0];
        if function.entry == 0 {
            let refuse = |problem| Fault::new(Status::InvalidArgs).saying(problem);
            let found = Box::new(load(&function, device).map_err(refuse)?);
            function.entry = Box::into_raw(found).expose_provenance() as u64;
            cpu::to_host(place, function);
        }
        Ok(*ptr::with_exposed_provenance(function.entry as usize))
    }
}

/// # Safety
/// As for [`entry`].
unsafe fn load(function: &LibraryFunction, device: u32) -> core::result::Result<Function, String> {
    let name = FileName {
        hash: function.hash,
        device: device.into(),
    };
    // SAFETY: the caller's promise.
    let library = unsafe { Library::load(name, function.library) }
        .map_err(|cause| format!("the device cannot load its library: {cause}"))?;
    // SAFETY: the caller's promise.
    unsafe { Function::find(function.symbol.as_str(), |name| library.symbol(name)) }
        .map_err(|problem| format!("its library {problem}"))
}

/// Sends a library's lines to the device log.
pub(crate) fn logger() -> Logger {
    Logger {
        level: if is_shown(Level::Info) { 3 } else { 1 },
        write: |level, line| {
            log(
                if level == 1 {
                    Level::Error
                } else {
                    Level::Info
                },
                line,
            )
        },
    }
}
