//! The simulator, behind a wrapper that tells a test of every transfer and wait.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use simpler::{Platform, Result, WorkerConfig};
use simpler_abi::{DeviceAddr, RunDescription};
use simpler_host::{Backend, BackendFactory, Callable, Code, DeviceInfo, Usage};

/// A call, with its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Allocate(u64),
    Write(usize),
    Read(usize),
    Wait,
}

#[derive(Clone)]
pub(crate) struct Spied(Arc<dyn Fn(Call) + Send + Sync>);

impl Spied {
    pub(crate) fn new(spy: impl Fn(Call) + Send + Sync + 'static) -> Self {
        Self(Arc::new(spy))
    }
}

impl fmt::Debug for Spied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Spied")
    }
}

impl BackendFactory for Spied {
    fn open(&self, config: &WorkerConfig) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Device {
            inner: Platform::A2a3Sim.open(config)?,
            spy: self.clone(),
        }))
    }
}

#[derive(Debug)]
struct Device {
    inner: Box<dyn Backend>,
    spy: Spied,
}

impl Device {
    fn after(&self, call: Call) -> &dyn Backend {
        self.spy.0(call);
        &*self.inner
    }
}

impl Backend for Device {
    fn info(&self) -> DeviceInfo {
        self.inner.info()
    }

    fn allocate(&self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        self.after(Call::Allocate(bytes)).allocate(bytes, usage)
    }

    fn free(&self, addr: DeviceAddr) {
        self.inner.free(addr);
    }

    fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        self.after(Call::Write(bytes.len())).write(to, bytes)
    }

    fn wipe(&self, at: DeviceAddr, bytes: u64) -> Result<()> {
        self.inner.wipe(at, bytes)
    }

    fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()> {
        self.after(Call::Read(bytes.len())).read(from, bytes)
    }

    fn load_word(&self, from: DeviceAddr) -> Result<u64> {
        self.inner.load_word(from)
    }

    fn store_word(&self, to: DeviceAddr, value: u64) -> Result<()> {
        self.inner.store_word(to, value)
    }

    fn load(&self, code: &Code) -> Result<DeviceAddr> {
        self.inner.load(code)
    }

    unsafe fn launch(&self, run: &RunDescription, callable: &Arc<Callable>) -> Result<()> {
        // SAFETY: the caller's promise, passed on.
        unsafe { self.inner.launch(run, callable) }
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        self.after(Call::Wait).wait(timeout)
    }

    fn abandon(&self) {
        self.inner.abandon();
    }
}
