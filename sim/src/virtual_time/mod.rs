//! The virtual clock: a seeded discrete-event run of the same device code, on one thread.
//!
//! The orchestration function is blocking code, so that thread is the orchestrator's. Whenever the
//! orchestrator spends time or waits, the [`Engine`] catches up with it.

mod aicpu;
mod aicpu_cache;
mod cache;
mod costs;
mod engine;
mod hardware;
mod kernel;
mod ledger;

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use simpler_abi::{Chip, CoreId, Cycles, Fault, LINE, Layout, Memory, Stall, Status, TaskId, Word};
use simpler_aicpu::Watchdog;
use simpler_graph::OrchestratorHardware;
use simpler_graph::readiness::Slots;
use simpler_host::{lock, sink};

use crate::chip_state::ChipState;
use crate::launch::Launch;
use aicpu::AicpuBus;
pub(crate) use aicpu_cache::AicpuCache;
use engine::Engine;
use hardware::{Charged, Processor, Timeline};
use ledger::Ledger;

/// When every launch begins. In records, a time of 0 means unset.
const START: u64 = 1000;

/// A kernel at work: its core, task and function id.
type Work = (CoreId, TaskId, u16);

/// What the clock says of a launch, also after it has ended.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// Nanoseconds since the start.
    pub(crate) elapsed: AtomicU64,
    pub(crate) ledger: Ledger,
}

/// What the host and the threads of a gang see of a launch.
#[derive(Debug)]
pub(crate) struct Shared {
    seed: u64,
    pub(crate) reading: Arc<Reading>,
    /// When the latest task was taken in.
    latest_finish: AtomicU64,
    /// Counts the signs of life, in real time. While user code hangs, virtual time stands still.
    beats: AtomicU64,
    watchdog: Mutex<Watchdog>,
    running: Mutex<Vec<Work>>,
}

/// Lists a kernel as running until it is dropped.
struct Running<'a>(&'a Shared, Work);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.0.running).retain(|work| *work != self.1);
    }
}

impl Shared {
    pub(crate) fn new(chip: &Chip, layout: &Layout, seed: u64) -> Self {
        let timeout = Cycles(layout.run.scheduler_timeout).to_nanos(chip.counter_hz);
        Self {
            seed,
            reading: Default::default(),
            latest_finish: Default::default(),
            beats: Default::default(),
            watchdog: Mutex::new(Watchdog::new(Cycles(timeout.0))),
            running: Default::default(),
        }
    }

    fn beat(&self) {
        self.beats.fetch_add(1, Relaxed);
    }

    fn running(&self, work: Work) -> Running<'_> {
        lock(&self.running).push(work);
        Running(self, work)
    }

    /// Fails the run, from the host's thread, if user code has kept the model for the timeout.
    pub(crate) fn keep_watch(&self, chip_state: &ChipState) {
        if !lock(&self.watchdog).has_expired(self.beats.load(Relaxed), Cycles(sink::now().0)) {
            return;
        }
        let memory = chip_state.arena();
        let layout = &chip_state.layout;
        let mut fault = Fault {
            stall: Stall::Orchestration as u32,
            ..Fault::new(Status::SchedulerTimeout)
        };
        fault.needed = memory.load(Layout::SUBMITTED, Relaxed);
        fault.capacity = (0..layout.run.agents())
            .map(|agent| memory.load(layout.completed(agent), Relaxed))
            .sum();
        if let Some((core, task, kernel)) = lock(&self.running).iter().min() {
            fault.stall = Stall::Kernel as u32;
            fault.core = core.0;
            fault.task = task.to_bits();
            fault.kernel = (*kernel).into();
        }
        // The schedulers are held up with the model, and would have flushed what the host now reads.
        if let Some(cache) = chip_state.aicpu_cache() {
            cache.start_flush(memory, Word(0), layout.mailboxes().end.0);
            for line in Slots::new(memory, layout).label_lines_in_flight() {
                cache.start_flush(memory, line, LINE);
            }
            cache.barrier(memory);
        }
        fault.latch(memory);
    }
}

/// The orchestrator, whose thread also runs everything else.
struct Orchestrating<'a> {
    engine: RefCell<Engine<'a>>,
    time: &'a Timeline,
    /// The tasks and the gate that the schedulers have been woken for.
    announced: Cell<[u64; 2]>,
}

impl Orchestrating<'_> {
    /// Wakes the schedulers for whatever the orchestrator has done since its last call here.
    fn announce(&self, engine: &mut Engine<'_>, memory: &[AtomicU64]) {
        let state = [Layout::SUBMITTED, Layout::GATE].map(|at| memory.load(at, Relaxed));
        if self.announced.replace(state) != state {
            engine.wake_schedulers(engine.now);
        }
    }
}

impl Charged for Orchestrating<'_> {
    fn after_charge(&self, memory: &[AtomicU64]) {
        let engine = &mut *self.engine.borrow_mut();
        self.announce(engine, memory);
        while engine.advance(self.time.now.get()) {}
        engine.now = engine.now.max(self.time.now.get());
    }
}

impl OrchestratorHardware for Processor<'_, AicpuBus<'_>, Orchestrating<'_>> {
    const POISONS: bool = true;

    fn observer(&self) -> Option<&dyn simpler_graph::Observer> {
        self.launch.chip_state.checker.observer()
    }

    fn pause(&self) {
        let engine = &mut *self.role.engine.borrow_mut();
        self.role.announce(engine, self.launch.chip_state.arena());
        engine.advance(u64::MAX);
        self.time.reach(engine.now);
    }
}

/// Runs a whole launch.
pub(crate) fn run(launch: &Launch, shared: &Shared, local: &mut [u8]) {
    let mut random = Rng::with_seed(shared.seed);
    let bus = &AicpuBus::new(&launch.chip_state);
    simpler_aicpu::enter(bus, &launch.chip_state.layout);
    let time = &Timeline::new(START, random.fork());
    let engine = Engine::new(launch, shared, bus, local, &mut random);
    let role = Orchestrating {
        engine: engine.into(),
        time,
        announced: Cell::default(),
    };
    let hw = Processor {
        launch,
        shared,
        time,
        memory: bus,
        role,
    };
    // SAFETY: the promise made to `Launch::new`, and the launch keeps the memory mapped.
    unsafe { launch.chip_state.orchestrate(&hw) };
    let mut engine = hw.role.engine.into_inner();
    engine.wake_schedulers(time.now.get());
    while engine.advance(u64::MAX) {}
    launch.end();
}
