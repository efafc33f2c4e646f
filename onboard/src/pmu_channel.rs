//! Keeps an a2a3's firmware off the cores' PMUs while a run counts.
//!
//! The firmware disables them whenever something, such as `npu-smi`, asks how busy the cores are,
//! and every later count is 0. It does not while the driver's channel for task profiles is started.
//! One process at a time can have that channel, so it is held only for the run.

use std::ffi::c_int;
use std::sync::Mutex;

use simpler_cann_sys::hal::{self, CHANNEL_FFTS_PROFILE_BUFFER_TASK as CHANNEL};
use simpler_host::{Error, Result, lock};

use crate::calls::{Api, needed};

/// The channel of one device. It outlives a forced reset, and so cannot belong to a session.
#[derive(Debug, Default)]
pub(crate) struct PmuChannel {
    /// The device's logical id, while the channel is started.
    started: Mutex<Option<u32>>,
}

impl PmuChannel {
    /// A run goes on without the channel, since most short ones are not disturbed.
    pub(crate) fn start(&self, api: &Api, logical_id: u32) {
        match start(api, logical_id) {
            Ok(()) => *lock(&self.started) = Some(logical_id),
            Err(error) => log::warn!(
                "this run's PMU counts may be too low or 0, since the channel that guards them \
                 cannot be had; check for a profiler, such as msprof, on this NPU ({error})"
            ),
        }
    }

    /// Does nothing unless it is started.
    pub(crate) fn stop(&self, api: &Api) {
        api.release(|| {
            let started = lock(&self.started).take();
            started.map_or(Ok(()), |logical_id| stop(api, logical_id))
        });
    }
}

fn start(api: &Api, logical_id: u32) -> Result<()> {
    const NAME: &str = "prof_drv_start";
    // The firmware's settings: which cores to record, eight words for each kind of core, and flags.
    // None is recorded, as nobody would read it. Each kind must still name a type of record.
    const BY_TASK_AND_SUBTASK: u32 = 0b1001;
    let mut settings = [0u32; 18];
    settings[1] = BY_TASK_AND_SUBTASK;
    settings[9] = BY_TASK_AND_SUBTASK;
    let mut request = hal::prof_start_para_t {
        channel_type: hal::PROF_TS_TYPE,
        sample_period: 0,
        real_time: 1,
        user_data_size: size_of_val(&settings) as u32,
        user_data: settings.as_mut_ptr().cast(),
    };
    let hal = api.hal()?;
    needed(hal.prof_stop, "prof_stop", &hal.path)?;
    let start = needed(hal.prof_drv_start, NAME, &hal.path)?;
    // SAFETY: the pointers are to locals, which the driver copies.
    call(api, NAME, || unsafe {
        start(logical_id, CHANNEL, &mut request)
    })
}

fn stop(api: &Api, logical_id: u32) -> Result<()> {
    const NAME: &str = "prof_stop";
    let hal = api.hal()?;
    let stop = needed(hal.prof_stop, NAME, &hal.path)?;
    // SAFETY: it takes any numbers.
    call(api, NAME, || unsafe { stop(logical_id, CHANNEL) })
}

/// These calls do not answer with the HAL's error numbers.
fn call(api: &Api, name: &'static str, call: impl FnOnce() -> c_int) -> Result<()> {
    api.begin(name)?;
    match call() {
        0 => Ok(()),
        code => Err(Error::device(format_args!("{name} failed with {code}"))),
    }
}
