//! The chip in virtual time. Each processor has a [`Timeline`] that its work moves on, and what it
//! tells another arrives as an [`Effect`], later.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};
use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{COND_EXITED, Call, payload};
use simpler_abi::{Chip, CoreId, Cycles, Hardware, Memory, Nanos, Register, TaskId, Word, Work};
use simpler_aicore::{Begun, CoreHardware, KernelHardware};
use simpler_aicpu::SchedulerHardware;
use simpler_graph::{IdentityMapped, Result};
use simpler_tile::timer::Program;

use super::aicpu::AicpuBus;
use super::cache::Cache;
use super::kernel::Returned;
use super::{Shared, costs};
use crate::chip_state::PostedCall;
use crate::gang::Barrier;
use crate::launch::Launch;
use crate::marks::{Detail, Tracer};

/// How long the model stands still at a time, in real time, for the host to drain a record ring.
const HOST_NAP: Duration = Duration::from_micros(50);

/// Something that reaches a core, or its scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Command(CoreId, u32),
    Cond(CoreId, u32),
    Signal(CoreId, Word, u32),
    Nudge(CoreId),
}

/// One processor's own time, in nanoseconds.
#[derive(Debug)]
pub(super) struct Timeline {
    pub(super) now: Cell<u64>,
    random: RefCell<Rng>,
    /// Its effects arrive in the order they were caused, and this is when the last does.
    last_arrival: Cell<u64>,
    pub(super) outbox: RefCell<Vec<(u64, Effect)>>,
}

impl Timeline {
    pub(super) fn new(now: u64, random: Rng) -> Self {
        Self {
            now: now.into(),
            random: random.into(),
            last_arrival: now.into(),
            outbox: RefCell::default(),
        }
    }

    pub(super) fn jitter(&self, nanos: u64) -> u64 {
        self.random
            .borrow_mut()
            .u64(nanos - nanos / costs::JITTER..=nanos + nanos / costs::JITTER)
    }

    pub(super) fn reach(&self, time: u64) {
        self.now.update(|now| now.max(time));
    }

    fn advance(&self, nanos: u64) {
        self.now.update(|now| now + nanos);
    }

    pub(super) fn spend(&self, cost: u64) {
        self.advance(self.jitter(cost));
    }

    fn send(&self, effect: Effect, delay: u64) {
        self.last_arrival
            .update(|last| last.max(self.now.get() + self.jitter(delay)));
        self.outbox
            .borrow_mut()
            .push((self.last_arrival.get(), effect));
    }
}

/// A processor for the length of one step, which reaches the arena through `memory`.
pub(super) struct Processor<'a, M: ?Sized, Role> {
    pub(super) launch: &'a Launch,
    pub(super) shared: &'a Shared,
    pub(super) time: &'a Timeline,
    pub(super) memory: &'a M,
    pub(super) role: Role,
}

/// What a processor is charged for some work, and what it does then.
pub(super) trait Charged {
    const COSTS: fn(Work) -> u64 = costs::of;

    fn after_charge(&self, _arena: &[AtomicU64]) {}
}

impl<M: ?Sized, Role> IdentityMapped for Processor<'_, M, Role> {
    fn withholding(&self) -> Option<&dyn simpler_graph::Withholding> {
        Some(&*self.launch.chip_state.timing_only.as_ref()?.withheld)
    }
}

impl<M: Memory + ?Sized, Role: Charged> Hardware for Processor<'_, M, Role> {
    type Memory = M;

    fn memory(&self) -> &M {
        self.memory
    }

    fn counter(&self) -> Cycles {
        Nanos(self.time.now.get()).to_cycles(self.launch.chip_state.chip.counter_hz)
    }

    fn charge(&self, work: Work) {
        // A step's writes to the ready queues show at once, so a dispatch waits for their time.
        if work == Work::Dispatch {
            self.time.reach(self.shared.latest_finish.load(Relaxed));
        }
        match work {
            Work::Launch | Work::TakeGraph { .. } | Work::Reset { .. } => {
                self.time.advance(costs::of(work));
            }
            _ => self.time.spend(Role::COSTS(work)),
        }
        if work == Work::Complete {
            self.shared
                .latest_finish
                .fetch_max(self.time.now.get(), Relaxed);
        }
        self.shared.beat();
        self.role.after_charge(self.launch.chip_state.arena());
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        log::info!("{line}");
    }

    fn await_host(&self) -> bool {
        self.shared.beat();
        std::thread::sleep(HOST_NAP);
        !self.launch.is_over()
    }
}

pub(super) struct Scheduling;

impl Charged for Scheduling {}

impl SchedulerHardware for Processor<'_, AicpuBus<'_>, Scheduling> {
    fn chip(&self) -> &Chip {
        &self.launch.chip_state.chip
    }

    fn read_pmu(&self, physical_id: u32, offset: usize) -> u32 {
        self.time.spend(costs::REGISTER_READ);
        self.launch.chip_state.units[physical_id as usize].read(self.chip(), offset)
    }

    fn write_pmu(&self, physical_id: u32, offset: usize, value: u32) {
        self.time.spend(costs::REGISTER_WRITE);
        self.launch.chip_state.units[physical_id as usize].write(offset, value);
    }

    fn read_register(&self, physical_id: u32, register: Register) -> u32 {
        let window = &self.launch.chip_state.windows[physical_id as usize];
        // A run's time ends with its cores' exits, and leaves out the read-back that releases them.
        if register == Register::Cond || window.read(Register::Cond) != COND_EXITED {
            self.time.spend(costs::REGISTER_READ);
        }
        let value = window.read(register);
        self.memory.note_read(window.core, register, value);
        value
    }

    fn write_register(&self, physical_id: u32, register: Register, value: u32) {
        let core = self.launch.chip_state.windows[physical_id as usize].core;
        self.time.spend(costs::REGISTER_WRITE);
        self.memory.note_write(core, register, value);
        if register == Register::Command {
            self.time
                .send(Effect::Command(core, value), costs::COMMAND_DELAY);
        }
    }

    fn load_barrier(&self) {
        self.memory.load_barrier();
    }

    fn store_barrier(&self) {
        self.memory.store_barrier();
    }

    fn is_host_due(&self) -> bool {
        true
    }
}

pub(super) struct Computing<'a> {
    core: CoreId,
    local: RefCell<&'a mut [u8]>,
    barrier: Option<&'a Barrier>,
    /// These are of the kernel that the step calls, if it calls one.
    tracer: OnceCell<Tracer>,
    has_declared: Cell<bool>,
    cpu_time: Cell<Duration>,
    begun: Cell<Option<Begun>>,
}

impl<'a> Computing<'a> {
    pub(super) fn new(core: CoreId, local: &'a mut [u8], barrier: Option<&'a Barrier>) -> Self {
        Self {
            core,
            local: local.into(),
            barrier,
            tracer: OnceCell::new(),
            has_declared: Cell::new(false),
            cpu_time: Cell::default(),
            begun: Cell::new(None),
        }
    }

    /// The kernel that the step has called, unless that failed.
    pub(super) fn into_returned(self) -> Option<Returned> {
        Some(Returned {
            begun: self.begun.get()?,
            tracer: self.tracer.into_inner()?,
            has_declared: self.has_declared.get(),
            cpu_time: self.cpu_time.get(),
        })
    }

    fn record(&self, add: impl FnOnce(&mut Program)) {
        if let Some(tracer) = self.tracer.get() {
            add(tracer.recorder.borrow_mut().program());
        }
    }
}

impl Charged for Computing<'_> {
    const COSTS: fn(Work) -> u64 = costs::on_core;
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

impl CoreHardware for Processor<'_, Cache<'_>, Computing<'_>> {
    type Uncached = [AtomicU64];

    fn uncached(&self) -> &[AtomicU64] {
        self.launch.chip_state.arena()
    }

    fn signal(&self, at: Word, value: u32, core: CoreId) {
        self.memory.note_report();
        let effect = Effect::Signal(core, at, value);
        if core == self.role.core {
            self.time
                .outbox
                .borrow_mut()
                .push((self.time.now.get(), effect));
        } else {
            self.time.send(effect, costs::MEMORY_DELAY);
        }
    }

    fn nudge(&self, core: CoreId) {
        self.time.send(Effect::Nudge(core), costs::MEMORY_DELAY);
    }

    fn set_counting(&self, is_on: bool) {
        self.launch
            .chip_state
            .unit_of(self.role.core)
            .set_counting(is_on);
    }

    fn take_counts(&self) -> Counts {
        self.launch.chip_state.take_counts(self.role.core)
    }

    fn physical_id(&self) -> u32 {
        self.launch.chip_state.window_of(self.role.core).physical_id
    }

    fn command(&self) -> u32 {
        self.launch
            .chip_state
            .window_of(self.role.core)
            .read(Register::Command)
    }

    fn report(&self, cond: u32) {
        self.memory.note_report();
        self.time
            .send(Effect::Cond(self.role.core, cond), costs::COND_DELAY);
    }

    fn await_write_backs(&self) {
        self.memory.barrier();
    }

    fn call(&self, call: Call, at: Word) -> Result {
        let core = self.role.core;
        let task = TaskId::from_bits(self.memory.load(at + payload::TASK, Relaxed));
        self.memory.note_kernel();
        let _running = self.shared.running((core, task, call.kernel));
        let chip_state = &self.launch.chip_state;
        let detail = match (&chip_state.marks, call.counted) {
            (Some(_), _) => Detail::Spans,
            (None, 0) => Detail::None,
            (None, _) => Detail::Sums,
        };
        let width = chip_state.layout.run.width();
        let tracer = (self.role.tracer).get_or_init(|| Tracer::start(core, width, detail));
        let posted = PostedCall {
            core,
            memory: self.memory,
            call,
            at,
        };
        let local = &mut *self.role.local.borrow_mut();
        let skipping = match &chip_state.timing_only {
            Some(timing_only) => timing_only.admit(task, &posted, chip_state)?,
            None => None,
        };
        let start = cpu_time();
        let result = chip_state.call(&posted, self, Some(tracer), skipping.as_ref(), local);
        self.role.cpu_time.set(cpu_time().saturating_sub(start));
        result
    }

    fn put_off(&self, begun: Begun) -> bool {
        self.role.begun.set(Some(begun));
        true
    }
}

impl KernelHardware for Processor<'_, Cache<'_>, Computing<'_>> {
    fn spend(&self, duration: Duration) {
        self.declare_cost(duration);
    }

    fn declare_cost(&self, duration: Duration) {
        self.role.has_declared.set(true);
        let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
        self.role.record(|program| program.declare(nanos));
    }

    fn barrier(&self) -> Result {
        if let Some(barrier) = self.role.barrier {
            barrier.wait(self.role.core)?;
            self.role.record(Program::meet);
        }
        Ok(())
    }

    fn lane(&self) -> usize {
        self.launch.chip_state.lane(self.role.core)
    }
}
