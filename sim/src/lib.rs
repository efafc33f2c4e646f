//! A [`Backend`] on the CPU. It runs the device crates at the chip's full width, through the same
//! register protocol, on a few threads.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

mod code;
mod hardware;
mod launch;
mod machine;
mod memory;
mod threads;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use simpler_abi::{Chip, DeviceAddr, RunDescription};
use simpler_host::{Backend, Code, DeviceInfo, Error, Result, Usage, lock};

use crate::code::Entry;
use crate::launch::Launch;
use crate::memory::AddressSpace;
use crate::threads::Threads;

/// One simulated chip.
#[derive(Debug)]
pub struct Simulator {
    info: DeviceInfo,
    /// A launch keeps the version that it started with, as it does of `code`.
    memory: Mutex<Arc<AddressSpace>>,
    code: Mutex<Arc<code::Table>>,
    threads: Threads,
}

impl Simulator {
    /// Starts a simulator of `chip`, whose artifacts name it `platform`.
    pub fn new(platform: &'static str, chip: Chip) -> Result<Self> {
        Ok(Self {
            info: DeviceInfo {
                platform,
                clock: "wall",
                chip,
                clusters: chip.clusters,
                sync_base: 0,
            },
            memory: Mutex::default(),
            code: Mutex::default(),
            threads: Threads::start().map_err(|cause| {
                Error::device(format_args!("cannot start the simulator: {cause}"))
            })?,
        })
    }

    fn memory(&self) -> Arc<AddressSpace> {
        Arc::clone(&lock(&self.memory))
    }
}

impl Backend for Simulator {
    fn info(&self) -> DeviceInfo {
        self.info
    }

    fn allocate(&self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        Arc::make_mut(&mut lock(&self.memory)).allocate(bytes, usage)
    }

    fn free(&self, addr: DeviceAddr) {
        Arc::make_mut(&mut lock(&self.memory)).free(addr);
    }

    fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        self.memory().write(to, bytes)
    }

    fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()> {
        self.memory().read(from, bytes)
    }

    fn load_word(&self, from: DeviceAddr) -> Result<u64> {
        self.memory().load_word(from)
    }

    fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()> {
        self.memory().store_word(to, value)
    }

    fn load(&self, code: &Code) -> Result<DeviceAddr> {
        let entry = Entry::of(code).ok_or_else(|| {
            Error::invalid("the simulator runs functions, not files built for an NPU")
        })?;
        Ok(Arc::make_mut(&mut lock(&self.code)).add(entry))
    }

    unsafe fn launch(&self, run: &RunDescription) -> Result<()> {
        let (arena, code) = (DeviceAddr(run.arena), Arc::clone(&lock(&self.code)));
        // SAFETY: the caller vouches for the image, and the launch keeps all memory mapped.
        let launch = unsafe { Launch::new(self.info.chip, self.memory(), arena, code) }?;
        self.threads.begin(Arc::new(launch));
        Ok(())
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        self.threads.wait(timeout)
    }

    fn abandon(&self) {
        self.threads.abandon();
        // The memory now goes when the last stuck thread lets go of its launch.
        *lock(&self.memory) = Arc::default();
    }
}
