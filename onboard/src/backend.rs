//! The [`Backend`]: hands each request to the device's driver thread.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use simpler_abi::{Chip, DeviceAddr, RunDescription};
use simpler_cann_sys::acl::ACL_ERROR_RT_MEMORY_ALLOCATION;
use simpler_capture::swimlane::ClockReading;
use simpler_host::environment::{FORCED_RESET, OPEN_TIMEOUT, Variable};
use simpler_host::{Backend, Callable, Code, DeviceInfo, Error, Result, Usage, WorkerConfig, lock};

use crate::calls::Api;
use crate::claim::Claim;
use crate::driver::Driver;
use crate::images::Images;
use crate::loader::Checked;
use crate::owned::Runtime;
use crate::session::{Opening, Session};
use crate::{recovery, route, topology};

/// What CANN gets, beyond the stream timeout, to report that timeout itself.
const MARGIN: Duration = Duration::from_secs(1);
/// A copy goes through a buffer of the driver thread's, which a hung call may keep for ever.
const COPY_BYTES: usize = 4 << 20;
/// The longest sleep between two looks at a run.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// One open NPU.
#[derive(Debug)]
pub struct Npu {
    info: DeviceInfo,
    core_machine: u16,
    link: Link,
}

/// A device's thread, and all that must be given back in the end.
#[derive(Debug)]
struct Link {
    driver: Driver<Session>,
    /// The limit on opening, closing and resetting, which take far longer than other calls.
    open_timeout: Duration,
    held: Mutex<Option<(Runtime, Claim)>>,
}

impl Npu {
    /// Opens `config.device`, which must be a `chip`.
    pub fn open(chip: Chip, config: &WorkerConfig) -> Result<Self> {
        Self::open_in_steps(chip, config, || ())
    }

    /// As [`open`](Self::open). It calls `before_bootstrap` once it has the device and its
    /// registers, and before any code runs there.
    pub fn open_in_steps(
        chip: Chip,
        config: &WorkerConfig,
        before_bootstrap: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let api = Api::new()?;
        route::check(api.cann)?;
        topology::check_driver(api.hal()?, &chip)?;
        let images = Images::find()?.load(&chip)?;
        let core_machine = images.core_machine()?;
        let link = Link::start(api, config)?;
        let logical_id = link.lock_device(chip, config.device)?;
        let opening = Opening {
            chip,
            logical_id,
            images,
            config: config.clone(),
            timeout: link.open_timeout,
        };
        let patience = link.open_timeout.saturating_add(MARGIN);
        let info = link.driver.call_within(patience, move |api, session| {
            let opened = Session::open(api, &opening, before_bootstrap)?;
            Ok(session.insert(opened).info)
        })?;
        Ok(Self {
            info,
            core_machine,
            link,
        })
    }

    /// Does `work`, even on a poisoned device.
    fn with_any<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.link.driver.call(|_, session| {
            work(
                session
                    .as_mut()
                    .ok_or_else(|| Error::device("the device is closed"))?,
            )
        })
    }

    /// Does `work`, or names the error that has poisoned the device.
    fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_any(|session| match session.context.health.poison() {
            Some(cause) => Err(Error::device(format_args!(
                "the device has faulted: {cause}"
            ))),
            None => work(session),
        })
    }
}

impl Link {
    fn start(api: Api, config: &WorkerConfig) -> Result<Self> {
        let claim = Claim::new(config.device)?;
        let open_timeout = OPEN_TIMEOUT.read();
        let driver = Driver::start(api, config.stream_timeout.saturating_add(MARGIN))?;
        let runtime = driver.call_within(open_timeout, |api, _| Runtime::start(api))?;
        Ok(Self {
            driver,
            open_timeout,
            held: Mutex::new(Some((runtime, claim))),
        })
    }

    /// Keeps other processes off NPU `number`, which must be a `chip`. Returns its logical id.
    fn lock_device(&self, chip: Chip, number: u32) -> Result<u32> {
        let logical_id = self.driver.call_within(self.open_timeout, move |api, _| {
            let (found, soc) = topology::identify(api, number)?;
            if found != chip {
                return Err(Error::unavailable(format_args!(
                    "NPU {number} is an {soc}, whose platform is {} and not {}",
                    found.name, chip.name
                )));
            }
            api.logical_id(number.cast_signed())
        })?;
        if let Some((_, claim)) = &mut *lock(&self.held) {
            claim.lock(logical_id)?;
        }
        Ok(logical_id)
    }

    /// Closes the device in good order if it can, and by force if it must.
    fn close(&self) {
        // Held throughout, so that a second caller waits.
        let mut held = lock(&self.held);
        let Some((runtime, claim)) = held.take() else {
            return;
        };
        let api = &self.driver.api;
        let closed = self.driver.call_within(self.open_timeout, |_, session| {
            if let Some(error) = session.take().and_then(|session| session.give_up()) {
                log::error!("the run that was given up on had faulted: {error}");
            }
            Ok(())
        });
        api.health.is_closed.store(true, Ordering::Release);
        let device = claim.device;
        let was_bound = api.health.was_bound.load(Ordering::Acquire);
        if closed.is_err() && !was_bound && claim.is_locked() {
            log::error!("NPU {device} is lost until this process ends, as opening it has hung");
            // The call that is in flight may yet take the device.
            return std::mem::forget((runtime, claim));
        }
        if let Some(cause) = api.health.poison().filter(|_| was_bound) {
            if !FORCED_RESET.read() {
                let switch = FORCED_RESET.name();
                log::error!(
                    "NPU {device} is lost until this process ends, as {switch} is 0 and {cause}"
                );
                // Its cores may still be running, so nobody else may have it.
                return std::mem::forget((runtime, claim));
            }
            log::info!("resetting NPU {device}, since {cause}");
            if let Err(error) = recovery::recover(api, device, self.open_timeout) {
                log::error!("NPU {device} is lost, as resetting it failed: {error}");
                // Finalising ACL over a dead device can hang or crash, and a reset may be in flight.
                return std::mem::forget((runtime, claim));
            }
        }
        let finalise = |driver: Driver<()>| {
            driver.call(|api, _| {
                api.pmu_channel.stop(api);
                drop(runtime);
                Ok(())
            })
        };
        let finalised =
            Driver::start(api.with_fresh_health(), self.open_timeout).and_then(finalise);
        if let Err(error) = closed.and(finalised) {
            log::warn!("cannot close the device in good order: {error}");
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

impl Backend for Npu {
    fn info(&self) -> DeviceInfo {
        self.info
    }

    fn allocate(&self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        self.with(move |session| Ok(session.allocate(bytes, usage)))?
            .map_err(|error| match error {
                // The host adds what the memory was for.
                Error::Driver { code, .. } if code == i64::from(ACL_ERROR_RT_MEMORY_ALLOCATION) => {
                    Error::device(error)
                }
                error => error,
            })
    }

    fn free(&self, addr: DeviceAddr) {
        // After a failure the reset frees it.
        let _ = self.with(move |session| {
            session.free(addr);
            Ok(())
        });
    }

    fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        for (offset, piece) in (0..).step_by(COPY_BYTES).zip(bytes.chunks(COPY_BYTES)) {
            let piece = piece.to_vec();
            self.with(move |session| session.context.write(to.offset(offset), &piece))?;
        }
        Ok(())
    }

    fn wipe(&self, at: DeviceAddr, bytes: u64) -> Result<()> {
        self.with(move |session| session.context.clear(at, bytes as usize))
    }

    /// The runtime's own status is read after a fault, so this tries even then.
    fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()> {
        for (offset, piece) in (0..).step_by(COPY_BYTES).zip(bytes.chunks_mut(COPY_BYTES)) {
            let mut copy = vec![0; piece.len()];
            let read = move |session: &mut Session| {
                session
                    .context
                    .read(from.offset(offset), &mut copy)
                    .map(|()| copy)
            };
            piece.copy_from_slice(&self.with_any(read)?);
        }
        Ok(())
    }

    fn load_word(&self, from: DeviceAddr) -> Result<u64> {
        let mut word = [0; 8];
        self.read(from, &mut word)
            .map(|()| u64::from_ne_bytes(word))
    }

    fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()> {
        self.write(to, &value.to_ne_bytes())
    }

    fn load(&self, code: &Code) -> Result<DeviceAddr> {
        let code = Checked::new(code, &self.info.chip, self.core_machine)?;
        self.with(|session| session.load(code))
    }

    unsafe fn launch(&self, run: &RunDescription, _: &Arc<Callable>) -> Result<()> {
        let run = *run;
        // SAFETY: the caller's promise.
        self.with(move |session| unsafe { session.launch(&run) })
    }

    /// Polls, since a wait that times out in CANN poisons the device.
    fn wait(&self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while !self.with(Session::poll)? {
            let waited = start.elapsed();
            let Some(left) = timeout.checked_sub(waited) else {
                return Ok(false);
            };
            thread::sleep((waited / 8).min(POLL_INTERVAL).min(left));
        }
        Ok(true)
    }

    fn read_clock(&self) -> Result<Option<ClockReading>> {
        self.with(|session| session.read_clock().map(Some))
    }

    fn give_up(&self) -> Option<Error> {
        self.with(|session| Ok(session.give_up())).ok()?
    }

    fn poison(&self) -> Option<String> {
        self.link.driver.api.health.poison().cloned()
    }

    fn abandon(&self) {
        self.link.close();
    }
}
