//! The schedulers and cores of one launch, and which of them have something to do.
//!
//! A write to a core's command register makes the core runnable, and a step of a core does the
//! same for its scheduler. So the cost follows the work, not the width of the chip.

use simpler_abi::{CoreId, CoreSet, DeviceAddr, Layout, Step};
use simpler_aicore::Core;
use simpler_aicpu::Scheduler;

use crate::hardware::{Bus, Processor, Scheduling};

#[derive(Debug)]
pub(crate) struct Machine {
    schedulers: Vec<Scheduler>,
    /// Each core, and the bit of its scheduler.
    cores: Vec<(Core, u32)>,
    /// Schedulers that have not ended, as bits.
    live_schedulers: u32,
    /// Those whose cores have moved since their last step.
    signalled: u32,
    live_cores: CoreSet,
    /// Cores with a command that they may not have seen.
    commanded: CoreSet,
    /// Cores that a thread is stepping.
    taken: CoreSet,
    /// What is left of the current sweep over the commanded cores, which keeps it fair.
    sweep: CoreSet,
}

impl Machine {
    pub(crate) fn new(layout: &Layout) -> Self {
        let (width, schedulers) = (layout.run.width(), layout.run.schedulers());
        let core = |id| {
            let core = Core::new(id, width.kind(id), DeviceAddr(layout.run.arena));
            (core, 1 << width.scheduler(id, schedulers))
        };
        let all = width
            .core_ids()
            .fold(CoreSet::default(), |all, core| all | CoreSet::of(core));
        Self {
            schedulers: (0..schedulers)
                .map(|thread| Scheduler::new(layout, thread))
                .collect(),
            cores: width.core_ids().map(core).collect(),
            live_schedulers: (1 << schedulers) - 1,
            signalled: 0,
            live_cores: all,
            commanded: all,
            taken: CoreSet::default(),
            sweep: CoreSet::default(),
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.live_schedulers == 0 && self.live_cores.is_empty()
    }

    #[inline]
    fn runnable(&self) -> CoreSet {
        (self.commanded & self.live_cores) - self.taken
    }

    /// Lends out a core that has something to do, stepping schedulers if that is what it takes.
    #[inline]
    pub(crate) fn take_core(&mut self, bus: Bus<'_>) -> Option<(CoreId, Core)> {
        if self.sweep.is_empty() {
            if self.runnable().is_empty() {
                self.step_signalled_schedulers(bus);
            }
            while self.runnable().is_empty() && self.step_all_schedulers(bus) {}
            self.sweep = self.runnable();
        }
        let id = self.sweep.next()?;
        self.commanded.remove(id);
        self.taken.insert(id);
        Some((id, self.cores[id.0 as usize].0))
    }

    /// Takes back a core after its step.
    #[inline]
    pub(crate) fn return_core(&mut self, id: CoreId, core: Core, step: Step) {
        let slot = &mut self.cores[id.0 as usize];
        slot.0 = core;
        self.signalled |= slot.1;
        self.taken.remove(id);
        if step == Step::Done {
            self.live_cores.remove(id);
        }
    }

    /// Steps the schedulers whose cores have moved.
    pub(crate) fn step_signalled_schedulers(&mut self, bus: Bus<'_>) {
        self.step_schedulers(bus, self.signalled);
    }

    /// Steps every scheduler once, and returns whether any moved.
    pub(crate) fn step_all_schedulers(&mut self, bus: Bus<'_>) -> bool {
        self.step_schedulers(bus, self.live_schedulers)
    }

    /// Steps the schedulers in `wanted`, and the others if one of those asks for it.
    fn step_schedulers(&mut self, bus: Bus<'_>, mut wanted: u32) -> bool {
        let hw = Processor {
            bus,
            role: Scheduling::default(),
        };
        let (mut waiting, mut moved) = (self.live_schedulers, false);
        while wanted & waiting != 0 {
            let thread = (wanted & waiting).trailing_zeros();
            waiting &= !(1 << thread);
            match self.schedulers[thread as usize].step(&hw) {
                Step::Busy => moved = true,
                Step::Idle => {}
                Step::Done => self.live_schedulers &= !(1 << thread),
            }
            if hw.role.woke_siblings.get() {
                wanted = u32::MAX;
            }
        }
        self.signalled = 0;
        self.commanded = self.commanded | hw.role.commanded.get();
        moved
    }
}
