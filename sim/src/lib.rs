//! A [`Backend`] on the CPU. It runs the device crates at the chip's full width, through the same
//! register protocol: on the `wall` clock with a few threads, or in `virtual_time` with one.
//!
//! This is an internal crate of `simpler`; only what `simpler` re-exports is stable.

mod check;
mod chip_state;
mod code;
mod executor;
mod foreign;
mod gang;
mod isolated;
mod launch;
mod marks;
mod memory;
mod pmu;
mod sharing;
mod stream;
mod threads;
mod timing_only;
mod virtual_time;
mod wall;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

use simpler_abi::{Chip, DeviceAddr, RunDescription};
use simpler_capture::charges::Charges;
use simpler_capture::swimlane::ClockReading;
use simpler_host::findings::{Collector, Finding};
use simpler_host::process::Span;
use simpler_host::timing_only::Withheld;
use simpler_host::{
    Backend, Callable, Code, DeviceInfo, Error, Result, SimClock, Simulation, Usage, WorkerConfig,
    lock, sink,
};

use crate::check::Checker;
use crate::gang::Locals;
use crate::isolated::Isolated;
use crate::launch::{Clock, Launch, Resources};
use crate::memory::AddressSpace;
use crate::threads::Threads;

pub use isolated::serve;
pub use marks::{Marked, Marks};
pub use simpler_tile::timer::{Amount, whole};

/// The most that is poisoned at once in a timing-only run, where more is mostly tensors left out.
const LARGEST_TIMED_WIPE: u64 = 1 << 20;

/// One simulated chip.
#[derive(Debug)]
pub struct Simulator {
    platform: &'static str,
    chip: Chip,
    simulation: Simulation,
    /// A launch keeps the version that it started with, as it does of `code`.
    memory: Mutex<Arc<AddressSpace>>,
    /// The host's writes hold it to read, and [`Mapping::share`](memory::Mapping::share) to write.
    copies: RwLock<()>,
    /// Whether an orchestration on the host has had them in a child.
    shares_tensors: AtomicBool,
    code: Mutex<Arc<code::Table>>,
    isolated: Isolated,
    locals: Arc<Locals>,
    /// What the virtual clock says of the latest launch.
    reading: Mutex<Option<Arc<virtual_time::Reading>>>,
    threads: Threads,
    marks: Option<Marks>,
    /// What it has left out, if it only times its runs.
    withheld: Option<Arc<Withheld>>,
    sanitize: bool,
    /// The checks of the latest launch, until the host has taken their findings.
    checker: Mutex<Option<Arc<Checker>>>,
}

impl Simulator {
    /// Starts a simulator of `chip`, whose artifacts name it `platform`.
    pub fn new(platform: &'static str, chip: Chip, config: &WorkerConfig) -> Result<Self> {
        let (simulation, cpus) = match (
            config.sim_clock,
            thread::available_parallelism().map_or(1, usize::from),
        ) {
            (SimClock::Virtual, _) => (Simulation::Virtual(config.sim_seed), 1),
            (_, cpus) => (Simulation::Wall(cpus as u32), cpus),
        };
        let threads = Threads::start(cpus)
            .map_err(|cause| Error::device(format_args!("cannot start the simulator: {cause}")))?;
        Ok(Self {
            platform,
            chip,
            simulation,
            memory: Default::default(),
            copies: Default::default(),
            shares_tensors: AtomicBool::new(false),
            code: Default::default(),
            isolated: Isolated::new(config),
            locals: Default::default(),
            reading: Default::default(),
            threads,
            marks: None,
            withheld: config.timing_only.then(Arc::default),
            sanitize: config.sanitize,
            checker: Mutex::default(),
        })
    }

    /// Has every kernel on the virtual clock leave its spans in `marks`.
    pub fn with_marks(mut self, marks: Marks) -> Self {
        self.marks = Some(marks);
        self
    }

    fn memory(&self) -> Arc<AddressSpace> {
        Arc::clone(&lock(&self.memory))
    }

    fn is_virtual(&self) -> bool {
        matches!(self.simulation, Simulation::Virtual(_))
    }
}

impl Backend for Simulator {
    fn info(&self) -> DeviceInfo {
        DeviceInfo {
            platform: self.platform,
            clock: if self.is_virtual() { "virtual" } else { "wall" },
            chip: self.chip,
            clusters: self.chip.clusters,
            sync_base: 0,
            simulation: Some(self.simulation),
        }
    }

    fn allocate(&self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        let holds_tensors = usage == Usage::Dense;
        let usage = self.withheld.as_ref().map_or(usage, |_| Usage::Sparse);
        let is_shared =
            self.isolated.sandbox.is_used() || holds_tensors && self.shares_tensors.load(Relaxed);
        Arc::make_mut(&mut lock(&self.memory)).allocate(bytes, usage, is_shared, holds_tensors)
    }

    fn free(&self, addr: DeviceAddr) {
        Arc::make_mut(&mut lock(&self.memory)).free(addr);
    }

    fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        let _copying = self.copies.read();
        self.memory().write(to, bytes)
    }

    fn wipe(&self, at: DeviceAddr, bytes: u64) -> Result<()> {
        if self.withheld.is_some() && bytes > LARGEST_TIMED_WIPE {
            return Ok(());
        }
        let _copying = self.copies.read();
        self.memory().poison(at, bytes)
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

    unsafe fn share_tensors(&self, await_idle: &dyn Fn()) -> Result<Vec<Span>> {
        self.shares_tensors.store(true, Relaxed);
        let memory = self.memory();
        let tensors = || memory.0.values().filter(|it| it.holds_tensors);
        if tensors().any(|it| !it.pages.is_shared()) {
            await_idle();
        }
        // SAFETY: the caller's promise.
        (tensors().map(|it| unsafe { it.share(&self.copies) })).collect()
    }

    fn load(&self, code: &Code) -> Result<DeviceAddr> {
        let sandbox = &self.isolated.sandbox;
        if sandbox.takes(code) {
            sandbox.with(|remote| remote.load(code))?;
        }
        let entry = self.entry(code)?;
        Ok(Arc::make_mut(&mut lock(&self.code)).add(entry))
    }

    unsafe fn launch(&self, run: &RunDescription, callable: &Arc<Callable>) -> Result<()> {
        if self.isolated.begin(run, callable) {
            return self.launch_in_child(run, callable);
        }
        let findings = Arc::new(Collector::new(Arc::clone(callable), self.sanitize));
        let resources = Resources {
            chip: self.chip,
            simulation: self.simulation,
            memory: self.memory(),
            code: Arc::clone(&lock(&self.code)),
            locals: Arc::clone(&self.locals),
            marks: self.marks.clone(),
            withheld: self.withheld.clone(),
            findings,
        };
        let arena = DeviceAddr(run.arena);
        // SAFETY: the caller vouches for the image, and the launch keeps all memory mapped.
        let launch = unsafe { Launch::new(resources, arena) }?;
        *lock(&self.checker) = Some(Arc::clone(&launch.chip_state.checker));
        if let Clock::Virtual(clock) = &launch.clock {
            *lock(&self.reading) = Some(Arc::clone(&clock.reading));
        }
        self.threads.begin(Arc::new(launch));
        Ok(())
    }

    fn read_clock(&self) -> Result<Option<ClockReading>> {
        let [before, now, after] = [(); 3].map(|()| sink::now());
        let cycles = wall::counter_at(&self.chip, now);
        Ok((!self.is_virtual()).then_some(ClockReading {
            before,
            raw: cycles.0,
            cycles,
            after,
        }))
    }

    fn modelled_time(&self) -> Option<Duration> {
        if let Some(time) = self.isolated.report(|it| it.modelled_time) {
            return time;
        }
        (lock(&self.reading).as_ref()).map(|it| Duration::from_nanos(it.elapsed.load(Relaxed)))
    }

    fn charges(&self) -> Option<Charges> {
        if let Some(charges) = self.isolated.report(|it| it.charges.clone()) {
            return charges;
        }
        let charges = lock(&self.reading).as_ref()?.ledger.charges(&self.chip);
        Some(Charges {
            timing_only: self.withheld.is_some(),
            ..charges
        })
    }

    fn findings(&self) -> Vec<Finding> {
        if let Some(findings) = self.isolated.report(|it| std::mem::take(&mut it.findings)) {
            return findings;
        }
        (lock(&self.checker).take()).map_or_else(Vec::new, |it| it.conclude())
    }

    fn withheld(&self) -> Option<Arc<Withheld>> {
        self.withheld.clone()
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        (self.wait_for_child(timeout)).unwrap_or_else(|| self.threads.wait(timeout))
    }

    fn kill(&self) -> bool {
        self.isolated.kill()
    }

    fn abandon(&self) {
        self.isolated.kill();
        self.threads.abandon();
        // The memory now goes when the last stuck thread lets go of its launch.
        *lock(&self.memory) = Arc::default();
    }
}
