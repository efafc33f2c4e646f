//! Opens and closes a device.

use std::ffi::c_char;
use std::mem::offset_of;
use std::time::Duration;

use simpler::{Platform, Runtime, SimClock, Worker, WorkerConfig};

use crate::errors::{call, simpler_result};
use crate::handles::{self, Object};
use crate::pointers::{choice, fresh, grown};

/// One chip, which runs callables one after another.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct simpler_worker {
    /// 0 for none.
    pub id: u64,
}

/// A worker's settings. Zero or NULL takes the default, except in the first two.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct simpler_worker_config {
    /// The sizeof this struct.
    pub size: usize,
    /// "a2a3sim", "a5sim", "a2a3" or "a5".
    pub platform: *const c_char,
    /// "tensormap_and_ringbuffer" or "host_build_graph".
    pub runtime: *const c_char,
    /// "wall" or "virtual".
    pub sim_clock: *const c_char,
    /// The seed of the virtual clock.
    pub sim_seed: u64,
    /// Which NPU.
    pub device: u32,
    /// How many clusters to use.
    pub clusters: u32,
    /// A run fails when no task is submitted or finishes for this long.
    pub scheduler_timeout_ms: u64,
    /// Non-zero to only time runs, on a simulator's virtual clock. Large tensors are not copied, tile
    /// arithmetic on them is skipped, and every output is poison.
    pub timing_only: u64,
    /// Non-zero for every check of the simulator, as with SIMPLER_SANITIZE_ENABLE=1. Callables are compiled for it.
    pub sanitize: u64,
    /// Non-zero to simulate kernels in this process, for a debugger, as with SIMPLER_IN_PROCESS_ENABLE=1.
    pub in_process: u64,
}

pub(crate) struct Opened {
    pub(crate) worker: Worker,
    pub(crate) platform: Platform,
    pub(crate) runtime: Runtime,
    pub(crate) sanitize: bool,
}

impl Object for Opened {
    const NOUN: &str = "worker";
}

/// Opens a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn simpler_worker_open(
    config: *const simpler_worker_config,
    worker: *mut simpler_worker,
) -> simpler_result {
    // SAFETY: the header's contract.
    call(|| unsafe {
        let handle = fresh(worker, "worker")?;
        let given = grown(
            config,
            "config",
            offset_of!(simpler_worker_config, timing_only),
        )?;
        let platforms = Platform::ALL.map(|it| (it.name(), it));
        let platform = choice(given.platform, "config.platform", &platforms)?;
        let mut config = WorkerConfig::default();
        if !given.runtime.is_null() {
            let runtimes = Runtime::ALL.map(|it| (it.name(), it));
            config.runtime = choice(given.runtime, "config.runtime", &runtimes)?;
        }
        let clocks = SimClock::ALL.map(|it| (it.name(), it));
        let clock = (!given.sim_clock.is_null())
            .then(|| choice(given.sim_clock, "config.sim_clock", &clocks));
        config.timing_only = given.timing_only != 0;
        config.sanitize |= given.sanitize != 0;
        config.in_process |= given.in_process != 0;
        config.choose_clock(clock.transpose()?)?;
        if given.scheduler_timeout_ms != 0 {
            config.scheduler_timeout = Duration::from_millis(given.scheduler_timeout_ms);
        }
        config.sim_seed = given.sim_seed;
        config.device = given.device;
        config.clusters = (given.clusters != 0).then_some(given.clusters);
        let opened = Opened {
            platform,
            runtime: config.runtime,
            sanitize: config.sanitize,
            worker: Worker::with_config(platform, config)?,
        };
        handle.id = handles::add(opened, 0)?;
        Ok(())
    })
}

/// Closes a worker, and frees its buffers, callables and session. Other threads' calls that have begun still finish.
#[unsafe(no_mangle)]
pub extern "C" fn simpler_worker_close(worker: simpler_worker) -> simpler_result {
    call(|| handles::remove::<Opened>(worker.id))
}
