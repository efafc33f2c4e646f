//! The library that CANN's own saves and calls, and that saves the runtime image in turn.
#![no_std]

use core::ffi::c_void;

use simpler_abi::images::{BootstrapArgs, BootstrapBlock, FileName, Stamp};
use simpler_image_system::log::{Level, log};
use simpler_image_system::{cpu, files};

#[used]
#[unsafe(link_section = ".simpler.stamp")]
static STAMP: Stamp = Stamp::BARE;

/// Saves the runtime image, and answers in the block.
///
/// # Safety
/// `args` are those of the host's bootstrap launch.
#[unsafe(export_name = "DynTileFwkBackendKernelServerInit")]
pub unsafe extern "C" fn save_runtime(args: *const BootstrapArgs) -> u32 {
    // SAFETY: the host keeps the block and the image unchanged until this launch has ended.
    unsafe {
        let addr = (&raw const (*args).block).read_unaligned();
        let block = cpu::from_host::<BootstrapBlock>(addr, 1)[0];
        let name = FileName {
            hash: block.hash,
            device: block.device,
        };
        let errno = files::save(name, block.runtime)
            .err()
            .unwrap_or(0)
            .cast_unsigned()
            .into();
        let level = if errno == 0 {
            Level::Info
        } else {
            Level::Error
        };
        log(level, format_args!("saving {name} gave errno {errno}"));
        cpu::to_host(
            addr,
            BootstrapBlock {
                answer: block.hash,
                errno,
                ..block
            },
        );
    }
    0
}

/// CANN refuses a bootstrap library without this symbol, and never calls it for us.
#[unsafe(export_name = "DynTileFwkBackendKernelServer")]
pub extern "C" fn dynamic_server(_: *mut c_void) -> u32 {
    0
}

/// As for [`dynamic_server`].
#[unsafe(export_name = "StaticTileFwkBackendKernelServer")]
pub extern "C" fn static_server(_: *mut c_void) -> u32 {
    0
}
