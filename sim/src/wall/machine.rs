//! The schedulers and cores of one launch, and which of them have something to do.
//!
//! A write to a core's command register makes the core runnable, and a step of a core does the
//! same for its scheduler. So the cost follows the work, not the width of the chip.

use simpler_abi::{CoreId, CoreSet, Layout, Mode, Step};
use simpler_aicpu::Scheduler;

use super::hardware::{Bus, Processor, Scheduling};
use crate::chip_state::Resident;
use crate::gang::Gangs;

/// The cores that a thread has leased, to step them outside the lock.
pub(crate) enum Lease {
    Core(CoreId, Resident),
    Gang(Vec<(CoreId, (Resident, Step))>),
}

#[derive(Debug)]
pub(crate) struct Machine {
    schedulers: Vec<Scheduler>,
    /// Each core unless it is lent, and the bit of its scheduler.
    cores: Vec<(Option<Resident>, u32)>,
    /// Whether a core can have more to do after a step, with no new command.
    are_cores_scheduling: bool,
    gangs: Gangs,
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
        let width = layout.run.width();
        let schedulers = layout.run.schedulers();
        let core = |id| {
            (
                Some(Resident::new(layout, id)),
                1 << width.scheduler(id, schedulers),
            )
        };
        let all = width.core_ids().collect();
        Self {
            schedulers: (0..schedulers)
                .map(|thread| Scheduler::new(layout, thread))
                .collect(),
            cores: width.core_ids().map(core).collect(),
            are_cores_scheduling: layout.run.mode() == Mode::OnCores,
            gangs: Gangs::default(),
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

    /// Lends out cores that have something to do, stepping schedulers if that is what it takes.
    #[inline]
    pub(crate) fn lease(&mut self, bus: Bus<'_>) -> Option<Lease> {
        loop {
            if self.sweep.is_empty() {
                if self.runnable().is_empty() {
                    self.step_signalled_schedulers(bus);
                }
                while self.runnable().is_empty() && self.step_all_schedulers(bus) {}
                self.sweep = self.runnable();
            }
            let id = self.sweep.next()?;
            self.commanded.remove(id);
            let cores = self.gangs.admit(bus.chip_state, id);
            self.taken = self.taken | cores;
            self.sweep = self.sweep - cores;
            let mut take = |id: CoreId| self.cores[id.0 as usize].0.take();
            if cores == CoreSet::of(id) {
                return Some(Lease::Core(id, take(id)?));
            } else if !cores.is_empty() {
                return Some(Lease::Gang(
                    cores
                        .filter_map(|id| Some((id, (take(id)?, Step::Idle))))
                        .collect(),
                ));
            }
        }
    }

    /// Takes back a core after its step, in which it gave the `signalled` cores something to do.
    #[inline]
    pub(crate) fn return_core(
        &mut self,
        id: CoreId,
        core: Resident,
        step: Step,
        signalled: CoreSet,
    ) {
        let slot = &mut self.cores[id.0 as usize];
        slot.0 = Some(core);
        self.signalled |= slot.1;
        self.taken.remove(id);
        self.commanded = self.commanded | signalled;
        match step {
            // These cores have no fast path, so no step is spent on their release.
            Step::Idle if slot.0.as_ref().is_some_and(Resident::has_exited) => {
                self.live_cores.remove(id)
            }
            Step::Busy if self.are_cores_scheduling => self.commanded.insert(id),
            _ => {}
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
        let mut waiting = self.live_schedulers;
        let mut moved = false;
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
