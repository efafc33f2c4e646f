//! The chip on the wall clock, as a scheduler and as a core see it. Its memory is coherent.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use simpler_abi::pmu::Counts;
use simpler_abi::protocol::Call;
use simpler_abi::{Chip, CoreId, CoreSet, Cycles, Hardware, Memory, Register, Word};
use simpler_aicore::{CoreHardware, KernelHardware};
use simpler_aicpu::SchedulerHardware;
use simpler_graph::{IdentityMapped, Result};
use simpler_host::sink;

use crate::chip_state::{ChipState, PostedCall, Window};
use crate::gang::Barrier;

/// What every simulated processor has.
#[derive(Clone, Copy)]
pub(crate) struct Bus<'a> {
    pub(crate) chip_state: &'a ChipState,
    arena: &'a [AtomicU64],
    nanos_per_cycle: u64,
}

/// The counter at a time of the host's clock.
pub(crate) fn counter_at(chip: &Chip, now: simpler_abi::Nanos) -> Cycles {
    Cycles(sink::skew::DEVICE.apply(now).to_cycles(chip.counter_hz).0 + 1)
}

impl<'a> Bus<'a> {
    pub(crate) fn new(chip_state: &'a ChipState) -> Self {
        Self {
            chip_state,
            arena: chip_state.arena(),
            nanos_per_cycle: 1_000_000_000 / chip_state.chip.counter_hz,
        }
    }

    #[inline]
    pub(crate) fn core(
        self,
        core: CoreId,
        local: &'a mut [u8],
        barrier: Option<&'a Barrier>,
    ) -> Processor<'a, Computing<'a>> {
        let window = self.chip_state.window_of(core);
        let local = RefCell::new(local);
        Processor {
            bus: self,
            role: Computing {
                window,
                local,
                barrier,
                ran_kernel: Default::default(),
                signalled: Default::default(),
            },
        }
    }
}

/// A simulated processor: the bus, and the `role` that it plays.
pub(crate) struct Processor<'a, Role> {
    pub(crate) bus: Bus<'a>,
    pub(crate) role: Role,
}

impl<Role> IdentityMapped for Processor<'_, Role> {}

impl<Role> Hardware for Processor<'_, Role> {
    type Memory = [AtomicU64];

    #[inline]
    fn memory(&self) -> &[AtomicU64] {
        self.bus.arena
    }

    #[inline]
    fn counter(&self) -> Cycles {
        Cycles(sink::skew::DEVICE.apply(sink::now()).0 / self.bus.nanos_per_cycle + 1)
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        log::info!("{line}");
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn prefetch(&self, at: Word) {
        let line = self.bus.arena.as_ptr().wrapping_add(at.0);
        // SAFETY: a prefetch changes no state and never faults, whatever the address.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly))
        };
    }
}

/// A scheduler, and whom its steps have given something to do.
#[derive(Default)]
pub(crate) struct Scheduling {
    pub(crate) commanded: Cell<CoreSet>,
    pub(crate) woke_siblings: Cell<bool>,
}

impl SchedulerHardware for Processor<'_, Scheduling> {
    fn chip(&self) -> &Chip {
        &self.bus.chip_state.chip
    }

    fn read_pmu(&self, physical_id: u32, offset: usize) -> u32 {
        self.bus.chip_state.units[physical_id as usize].read(self.chip(), offset)
    }

    fn write_pmu(&self, physical_id: u32, offset: usize, value: u32) {
        self.bus.chip_state.units[physical_id as usize].write(offset, value);
    }

    #[inline]
    fn read_register(&self, physical_id: u32, register: Register) -> u32 {
        self.bus.chip_state.windows[physical_id as usize].read(register)
    }

    #[inline]
    fn write_register(&self, physical_id: u32, register: Register, value: u32) {
        if register == Register::Command {
            let window = &self.bus.chip_state.windows[physical_id as usize];
            window.command.store(value, Release);
            self.role
                .commanded
                .update(|cores| cores | CoreSet::of(window.core));
        }
    }

    #[inline]
    fn wake_siblings(&self) {
        self.role.woke_siblings.set(true);
    }
}

/// A core, for the length of one step.
pub(crate) struct Computing<'a> {
    window: &'a Window,
    /// The core's own memory. It holds nothing between kernels, so it belongs to the thread.
    local: RefCell<&'a mut [u8]>,
    barrier: Option<&'a Barrier>,
    pub(crate) ran_kernel: Cell<bool>,
    /// The cores that it has given something to do.
    pub(crate) signalled: Cell<CoreSet>,
}

impl CoreHardware for Processor<'_, Computing<'_>> {
    type Uncached = [AtomicU64];

    #[inline]
    fn uncached(&self) -> &[AtomicU64] {
        self.bus.arena
    }

    #[inline]
    fn signal(&self, at: Word, value: u32, core: CoreId) {
        self.bus.arena.store(at, value.into(), Release);
        self.nudge(core);
    }

    #[inline]
    fn nudge(&self, core: CoreId) {
        self.role
            .signalled
            .update(|cores| cores | CoreSet::of(core));
    }

    fn set_counting(&self, is_on: bool) {
        self.bus
            .chip_state
            .unit_of(self.role.window.core)
            .set_counting(is_on);
    }

    fn take_counts(&self) -> Counts {
        self.bus.chip_state.take_counts(self.role.window.core)
    }

    fn physical_id(&self) -> u32 {
        self.role.window.physical_id
    }

    #[inline]
    fn command(&self) -> u32 {
        self.role.window.read(Register::Command)
    }

    #[inline]
    fn report(&self, cond: u32) {
        self.role.window.cond.store(cond, Release);
    }

    #[inline]
    fn await_write_backs(&self) {}

    #[inline]
    fn call(&self, call: Call, at: Word) -> Result {
        self.role.ran_kernel.set(true);
        let posted = PostedCall {
            core: self.role.window.core,
            memory: self.bus.arena,
            call,
            at,
        };
        let local = &mut *self.role.local.borrow_mut();
        self.bus.chip_state.run_kernel(&posted, self, local)
    }
}

impl KernelHardware for Processor<'_, Computing<'_>> {
    fn spend(&self, duration: Duration) {
        let start = (!duration.is_zero()).then(Instant::now);
        while start.is_some_and(|start| start.elapsed() < duration) {
            std::hint::spin_loop();
        }
    }

    fn barrier(&self) -> Result {
        self.role
            .barrier
            .map_or(Ok(()), |barrier| barrier.wait(self.role.window.core))
    }

    fn lane(&self) -> usize {
        self.bus.chip_state.lane(self.role.window.core)
    }
}
