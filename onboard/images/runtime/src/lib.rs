//! The AICPU program as CANN launches it. [`simpler_abi::images`] describes the launches.
#![no_std]

extern crate alloc;

mod hardware;
mod library;

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use simpler_abi::images::{FileName, InitArgs, InitReply, RunArgs, Stamp};
use simpler_abi::{Fault, Hardware, Layout, Memory, Step, Word, words_of};
use simpler_aicpu::{Role, Scheduler, close_fast_paths, orchestrate, pass_gate};
use simpler_graph::OrchestratorHardware;
use simpler_graph::library::call_function;
use simpler_image_system::log::{Level, log};
use simpler_image_system::{before_abort, cpu, files, on_panic};

use crate::hardware::{Aicpu, Arena};

#[used]
#[unsafe(link_section = ".simpler.stamp")]
static STAMP: Stamp = Stamp::CURRENT;

/// The [`RunArgs`] of the latest run, for the panic handler.
static LATEST: [AtomicU64; words_of::<RunArgs>()] = [const { AtomicU64::new(0) }; _];

/// The file that this image was loaded from. It stays until CANN has found both entries.
static FILE: [AtomicU64; words_of::<FileName>()] = [const { AtomicU64::new(0) }; _];
static HAS_FILE: AtomicBool = AtomicBool::new(false);

/// The result of a launch that has left cores running, which only a reset stops.
const FAILED: u32 = 1;

/// Tells the host what this image was built from, and which CPUs it may use.
///
/// # Safety
/// `args` are those of the host's init launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_aicpu_init(args: *const InitArgs) -> u32 {
    // SAFETY: the caller's promise.
    let args = unsafe { args.read_unaligned() };
    let mut cpus = 0;
    if args.stamp == STAMP {
        FILE.write(Word(0), &args.file);
        HAS_FILE.store(true, Ordering::Release);
        cpus = pool();
    }
    // SAFETY: the host allocated the reply for this.
    unsafe { cpu::to_host(args.reply, InitReply { stamp: STAMP, cpus }) };
    0
}

/// The CPUs that the device's own driver gives the AICPU scheduler, or 0.
fn pool() -> u64 {
    type Query = unsafe extern "C" fn(device: u32, module: i32, info: i32, &mut u64) -> i32;
    const AICPU: i32 = 1;
    const OCCUPY: i32 = 8;
    let mut mask = 0;
    // SAFETY: this is the function's signature. On the device, its own id is 0.
    unsafe {
        let query =
            core::mem::transmute::<*mut c_void, Option<Query>>(files::symbol(c"halGetDeviceInfo"));
        if query.is_some_and(|query| query(0, AICPU, OCCUPY, &mut mask) == 0) {
            mask
        } else {
            0
        }
    }
}

/// One thread's share of a run.
///
/// # Safety
/// `args` are those of the host's launch, and name an arena that holds a launch image.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_aicpu_run(args: *const RunArgs) -> u32 {
    // SAFETY: the caller's promise, here and below.
    let args = unsafe { args.read_unaligned() };
    // SAFETY: as above.
    let Some((hw, layout)) = (unsafe { Aicpu::new(&args) }) else {
        log(Level::Error, "the run's description makes no sense");
        return FAILED;
    };
    LATEST.write(Word(0), &args);
    on_panic(|fault| {
        // SAFETY: this image runs nothing between launches, so that arena is still there.
        let start = unsafe { Arena::new(latest_args().arena, Layout::GATE, false) };
        fault.latch(&start);
    });
    before_abort(|| {
        // SAFETY: as in the other hook.
        if let Some((hw, layout)) = unsafe { Aicpu::new(&latest_args()) } {
            close_fast_paths(&hw, &layout);
        }
    });
    // SAFETY: as above.
    let result = unsafe { live(&hw, &layout, &args) };
    if HAS_FILE.swap(false, Ordering::Acquire) {
        files::remove(FILE.read::<FileName>(Word(0)));
    }
    result
}

fn latest_args() -> RunArgs {
    LATEST.read(Word(0))
}

/// # Safety
/// The arena holds a launch image.
unsafe fn live(hw: &Aicpu, layout: &Layout, args: &RunArgs) -> u32 {
    let cpu = cpu::current();
    let Some(role) = pass_gate(hw, layout, args.cpus, cpu) else {
        log(
            Level::Error,
            format_args!("CPU {cpu} found no role in the pool {:#x}", args.cpus),
        );
        return FAILED;
    };
    log(Level::Info, format_args!("CPU {cpu} has the role {role:?}"));
    if role != Role::Spare {
        cpu::leave_real_time();
    }
    match role {
        Role::Spare => 0,
        Role::Schedule(thread) => schedule(hw, layout, thread),
        Role::Orchestrate => {
            // SAFETY: the image names the run's memory, and a library that its user vouched for.
            unsafe {
                orchestrate(hw, layout, |runtime, arguments| {
                    let function = library::entry(layout.run.orchestration, args.device)?;
                    call_function(function, library::logger(), runtime, arguments)
                });
            }
            0
        }
    }
}

fn schedule(hw: &Aicpu, layout: &Layout, thread: usize) -> u32 {
    let mut scheduler = Scheduler::new(layout, thread);
    loop {
        match scheduler.step(hw) {
            Step::Busy => hw.resume(),
            Step::Idle => hw.pause(),
            Step::Done => break,
        }
    }
    if let Some(fault) = Fault::latched(hw.memory()).filter(|_| thread == 0) {
        log(Level::Error, format_args!("the run failed: {fault:?}"));
    }
    if scheduler.has_live_cores() {
        log(
            Level::Error,
            format_args!("scheduler {thread} could not stop its cores"),
        );
        return FAILED;
    }
    0
}
