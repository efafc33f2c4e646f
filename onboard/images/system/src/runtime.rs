//! The allocator and the panic handler.

use core::alloc::{GlobalAlloc, Layout};
use core::panic::PanicInfo;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Release};

use simpler_abi::{Fault, Status, Text};

use crate::libc;
use crate::log::{Level, log};

/// Time for the schedulers to stop their cores, and for the host to read why.
const LAST_WORDS_MICROS: u32 = 200_000;

struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

// SAFETY: `posix_memalign` gives a block of the size and alignment asked for, or none.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut block = ptr::null_mut();
        libc::posix_memalign(
            &mut block,
            layout.align().max(size_of::<usize>()),
            layout.size(),
        );
        block.cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { libc::free(block.cast()) }
    }
}

static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Names the function that tells the host of a panic in this image.
pub fn on_panic(hook: fn(Fault)) {
    HOOK.store(hook as *mut (), Release);
}

static LAST_HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Names the function that runs last after a panic, when the other threads have had their time.
pub fn before_abort(hook: fn()) {
    LAST_HOOK.store(hook as *mut (), Release);
}

/// Nothing can unwind here, so a panic ends the scheduler process, and the host resets the device.
#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let mut fault = Fault::new(Status::ExplicitOrchFatal);
    fault.message = Text::new(format_args!("it panicked: {}", info.message()));
    if let Some(place) = info.location() {
        fault = fault.at_line(place.file(), place.line());
    }
    log(
        Level::Error,
        format_args!("{}: {}", fault.site.as_str(), fault.message.as_str()),
    );
    let hook = HOOK.swap(ptr::null_mut(), AcqRel);
    // SAFETY: only `on_panic` stores anything but null.
    if let Some(hook) = unsafe { core::mem::transmute::<*mut (), Option<fn(Fault)>>(hook) } {
        hook(fault);
    }
    libc::usleep(LAST_WORDS_MICROS);
    let hook = LAST_HOOK.swap(ptr::null_mut(), AcqRel);
    // SAFETY: only `before_abort` stores anything but null.
    if let Some(hook) = unsafe { core::mem::transmute::<*mut (), Option<fn()>>(hook) } {
        hook();
    }
    libc::abort()
}

// The precompiled `alloc` names the unwinder, though nothing unwinds. These keep it from being
// imported, and are not exported.
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    ".set rust_eh_personality, {0}",
    ".set _Unwind_Resume, {0}",
    sym never_unwinds,
);

extern "C" fn never_unwinds() -> ! {
    libc::abort()
}
