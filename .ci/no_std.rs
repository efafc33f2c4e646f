//! Compiles only if no device crate links `std`, whose panic handler would clash with this one.
#![no_std]

extern crate simpler_abi;
extern crate simpler_aicore;
extern crate simpler_aicpu;
extern crate simpler_graph;
extern crate simpler_workloads;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
