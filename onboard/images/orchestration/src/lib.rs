//! Makes a `no_std` `cdylib` of orchestration functions, for an NPU to load.
//!
//! The functions are the ones that the simulator runs. `../workloads` is a whole example.
#![no_std]

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

#[doc(hidden)]
pub use simpler_abi::table::{Table, VERSION};
use simpler_graph::library;
pub use simpler_graph::{
    Comparison, Error, Orchestration, OrchestrationFn, Result, Submitted, Task, Tensor,
};

/// Exports each function under a symbol: `export! { my_graph = orchestrate }`. Use it once in a
/// library.
#[macro_export]
macro_rules! export {
    ($($symbol:ident = $function:expr),+ $(,)?) => {
        #[unsafe(no_mangle)]
        static SIMPLER_TABLE_VERSION: u32 = $crate::VERSION;
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $symbol(table: *const $crate::Table) -> i32 {
                let function: $crate::OrchestrationFn = $function;
                // SAFETY: only the runtime calls an entry.
                unsafe { $crate::enter(table, function) }
            }
        )+
    };
}

/// The table of the entry that is running.
static TABLE: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// # Safety
/// `table` is what the runtime passed to the entry that is running.
#[doc(hidden)]
pub unsafe fn enter(table: *const Table, function: OrchestrationFn) -> i32 {
    TABLE.store(table.cast_mut(), Relaxed);
    // SAFETY: the library's code runs, and so panics, only within an entry that has accepted its table.
    simpler_image_system::on_panic(|fault| unsafe { library::fail(&*TABLE.load(Relaxed), &fault) });
    // SAFETY: the caller's promise.
    unsafe { library::enter(table, function) }
}
