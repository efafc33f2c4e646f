//! What a platform must provide.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use simpler_abi::{Chip, DeviceAddr, POISON, RunDescription};
use simpler_capture::charges::Charges;
use simpler_capture::swimlane::ClockReading;

use crate::findings::Finding;
use crate::process::Span;
use crate::timing_only::Withheld;
use crate::{Callable, Code, Error, Result, WorkerConfig};

/// Describes an open device.
#[derive(Clone, Copy, Debug)]
pub struct DeviceInfo {
    /// The platform's name, such as `a2a3sim`.
    pub platform: &'static str,
    /// What its counter measures, as artifacts spell it.
    pub clock: &'static str,
    /// Its chip.
    pub chip: Chip,
    /// How many of the chip's clusters work.
    pub clusters: u32,
    /// For [`RunDescription::sync_base`].
    pub sync_base: u64,
    /// How it is simulated, if it is.
    pub simulation: Option<Simulation>,
}

impl DeviceInfo {
    /// What [`Backend::wipe`] repeats from each even address: poison on a simulator, or else zeros.
    pub fn blank(&self) -> [u8; 2] {
        self.simulation.map_or([0; 2], |_| POISON)
    }
}

/// What a simulator's times come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simulation {
    /// Real time, on so many CPUs.
    Wall(u32),
    /// A model, with this seed.
    Virtual(u64),
}

/// How much of an allocation will be touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// All of it, from the start on.
    Dense,
    /// Scattered parts.
    Sparse,
}

/// One open device. A run may be in flight while memory that it does not use is handled.
pub trait Backend: Debug + Send + Sync {
    /// Describes the device.
    fn info(&self) -> DeviceInfo;

    /// Allocates a non-zero number of bytes with arbitrary contents, aligned to 1024. A simulator's are
    /// zeros, which take no memory until they are touched.
    fn allocate(&self, bytes: u64, usage: Usage) -> Result<DeviceAddr>;

    /// Frees an allocation that no run is using.
    fn free(&self, addr: DeviceAddr);

    /// Copies to the device.
    fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()>;

    /// Fills a non-zero number of bytes with [`DeviceInfo::blank`].
    fn wipe(&self, at: DeviceAddr, bytes: u64) -> Result<()>;

    /// Copies from the device.
    fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()>;

    /// Reads a word that the run in flight may be writing, before any later read.
    fn load_word(&self, from: DeviceAddr) -> Result<u64>;

    /// Writes a word that the run in flight may be reading, after all earlier reads.
    fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()>;

    /// Where its [dense](Usage::Dense) allocations lie, so that a child process can map them. Some may
    /// have to move first, which only a simulator's can.
    ///
    /// # Safety
    /// Once `await_idle` has returned, no run is in flight until this call ends.
    unsafe fn share_tensors(&self, _await_idle: &dyn Fn()) -> Result<Vec<Span>> {
        Ok(Vec::new())
    }

    /// Makes `code` callable on the device, and returns its non-zero address there.
    fn load(&self, code: &Code) -> Result<DeviceAddr>;

    /// Starts `run`, whose arena is an allocation. `callable` has the names of its kernels.
    ///
    /// # Safety
    /// No run is in flight. The arena holds a launch image whose addresses all came from this
    /// backend, and whose tensors and heaps lie within allocations that are not freed until
    /// [`wait`](Self::wait) has returned true.
    unsafe fn launch(&self, run: &RunDescription, callable: &Arc<Callable>) -> Result<()>;

    /// Waits at most `timeout`, and returns whether every AICPU thread and core has stopped.
    fn wait(&self, timeout: Duration) -> Result<bool>;

    /// Reads the device's counter against the host's clock, between runs. `None` if the two are
    /// not related.
    fn read_clock(&self) -> Result<Option<ClockReading>> {
        Ok(None)
    }

    /// How long the last run took in a model of time, if it ran in one.
    fn modelled_time(&self) -> Option<Duration> {
        None
    }

    /// What that model has charged the last run's kernels.
    fn charges(&self) -> Option<Charges> {
        None
    }

    /// Takes what its checks have found in the last run, whether or not that has stopped.
    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// The list of what it has left out, if it only times its runs. The host keeps it too.
    fn withheld(&self) -> Option<Arc<Withheld>> {
        None
    }

    /// Ends the latest run by force, if it can, and returns whether that is sure to have stopped. The
    /// device and its memory are then fit for the next.
    fn kill(&self) -> bool {
        false
    }

    /// Stops waiting for the run in flight, and returns any fault of it that has not been told.
    /// The device must then be abandoned.
    fn give_up(&self) -> Option<Error> {
        None
    }

    /// The error that has made it unfit for more work, if any has. It must then be abandoned.
    fn poison(&self) -> Option<String> {
        None
    }

    /// Gives up on the device, and on any run that will not stop. No other call follows, and dropping the backend must
    /// neither wait for the run nor free what it can reach.
    fn abandon(&self);
}

/// A platform: it opens a backend for a [`Worker`](crate::Worker), and another after a fault.
pub trait BackendFactory: Debug + Send + Sync + 'static {
    /// Adjusts settings that cannot work together on this platform.
    fn adjust(&self, _config: &mut WorkerConfig) {}

    /// Opens a fresh device.
    fn open(&self, config: &WorkerConfig) -> Result<Box<dyn Backend>>;
}
