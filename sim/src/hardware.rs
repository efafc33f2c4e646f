//! The simulated hardware, as a scheduler and as a core see it.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use simpler_abi::protocol::{Call, payload};
use simpler_abi::{Chip, CoreId, CoreSet, Cycles, DeviceAddr, Hardware, Register, Width, Word};
use simpler_aicore::{CoreHardware, KernelHardware, call_kernel_from_payload};
use simpler_aicpu::SchedulerHardware;
use simpler_graph::{Error, Flat, Result};
use simpler_host::sink;

use crate::code::{Entry, Table, guarded};
use crate::memory::Mapping;

/// One core's registers.
#[derive(Debug, Default)]
struct Window {
    core: CoreId,
    command: AtomicU32,
    cond: AtomicU32,
}

/// What all actors of a launch share.
#[derive(Debug)]
pub(crate) struct Silicon {
    pub(crate) chip: Chip,
    pub(crate) code: Arc<Table>,
    arena: Arc<Mapping>,
    arena_addr: DeviceAddr,
    /// By physical id.
    windows: Vec<Window>,
    /// By core id.
    physical_ids: Vec<u32>,
}

impl Silicon {
    pub(crate) fn new(
        (chip, width): (Chip, Width),
        (arena, arena_addr): (Arc<Mapping>, DeviceAddr),
        code: Arc<Table>,
    ) -> Self {
        let mut windows: Vec<_> = (0..chip.physical_cores)
            .map(|_| Window::default())
            .collect();
        let wire = |core| {
            let (cluster, lane) = width.place(core);
            let physical_id = chip.physical_id(cluster, lane);
            windows[physical_id as usize].core = core;
            physical_id
        };
        let physical_ids = width.core_ids().map(wire).collect();
        Self {
            chip,
            code,
            arena,
            arena_addr,
            windows,
            physical_ids,
        }
    }

    /// The arena and the counter, for one thread.
    pub(crate) fn bus(&self) -> Bus<'_> {
        let nanos_per_cycle = 1_000_000_000 / self.chip.counter_hz;
        Bus {
            silicon: self,
            arena: self.arena.words(),
            nanos_per_cycle,
        }
    }
}

/// What every simulated processor has.
#[derive(Clone, Copy)]
pub(crate) struct Bus<'a> {
    pub(crate) silicon: &'a Silicon,
    arena: &'a [AtomicU64],
    nanos_per_cycle: u64,
}

/// A simulated processor: the bus, and the `role` that it plays.
pub(crate) struct Processor<'a, Role> {
    pub(crate) bus: Bus<'a>,
    pub(crate) role: Role,
}

impl<Role> Flat for Processor<'_, Role> {}

impl<Role> Hardware for Processor<'_, Role> {
    type Memory = [AtomicU64];

    #[inline]
    fn memory(&self) -> &[AtomicU64] {
        self.bus.arena
    }

    #[inline]
    fn counter(&self) -> Cycles {
        Cycles(sink::now().0 / self.bus.nanos_per_cycle + 1)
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
        &self.bus.silicon.chip
    }

    #[inline]
    fn read_register(&self, physical_id: u32, register: Register) -> u32 {
        let window = &self.bus.silicon.windows[physical_id as usize];
        match register {
            Register::Command => window.command.load(Acquire),
            Register::Cond => window.cond.load(Acquire),
            Register::FastPath => 0,
        }
    }

    #[inline]
    fn write_register(&self, physical_id: u32, register: Register, value: u32) {
        if register == Register::Command {
            let window = &self.bus.silicon.windows[physical_id as usize];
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
    physical_id: u32,
    window: &'a Window,
    /// The core's own memory. It holds nothing between kernels, so it belongs to the thread.
    local: RefCell<&'a mut [u8]>,
    pub(crate) ran_kernel: Cell<bool>,
}

impl<'a> Bus<'a> {
    #[inline]
    pub(crate) fn core(self, core: CoreId, local: &'a mut [u8]) -> Processor<'a, Computing<'a>> {
        let physical_id = self.silicon.physical_ids[core.0 as usize];
        let window = &self.silicon.windows[physical_id as usize];
        let (local, ran_kernel) = (RefCell::new(local), Cell::new(false));
        Processor {
            bus: self,
            role: Computing {
                physical_id,
                window,
                local,
                ran_kernel,
            },
        }
    }
}

impl CoreHardware for Processor<'_, Computing<'_>> {
    fn physical_id(&self) -> u32 {
        self.role.physical_id
    }

    #[inline]
    fn command(&self) -> u32 {
        self.role.window.command.load(Acquire)
    }

    #[inline]
    fn report(&self, cond: u32) {
        self.role.window.cond.store(cond, Release);
    }

    #[inline]
    fn call(&self, call: Call, at: Word) -> Result {
        let Bus { silicon, arena, .. } = self.bus;
        self.role.ran_kernel.set(true);
        match silicon.code.get(call.code) {
            Some(Entry::Kernel(function)) => guarded(|| {
                let (payload, local) = (
                    (arena, silicon.arena_addr, at),
                    &mut *self.role.local.borrow_mut(),
                );
                // SAFETY: the core loop calls this only with the payload of a task just posted.
                unsafe { call_kernel_from_payload((function, call), self, payload, local) }
            }),
            Some(Entry::Foreign(function)) => {
                let args = &arena[at.0..at.0 + payload::WORDS][payload::ARGS..];
                // SAFETY: whoever registered the kernel vouched for it, given the arguments of the
                // kernel ABI, and that is what the payload holds.
                unsafe { function(args.as_ptr().cast::<u64>().cast_mut()) };
                Ok(())
            }
            _ => Err(Error::new("the task's code address is no kernel")),
        }
    }
}

impl KernelHardware for Processor<'_, Computing<'_>> {
    fn spend(&self, duration: Duration) {
        let start = Instant::now();
        while start.elapsed() < duration {
            std::hint::spin_loop();
        }
    }
}
