//! The event loop. A step is atomic: it sees the chip as it is when the step begins, and its actor
//! is busy until its own timeline says that it has ended.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fastrand::Rng;
use simpler_abi::{CoreId, Cycles, Memory, Mode, Step};
use simpler_aicpu::Scheduler;

use super::aicpu::AicpuBus;
use super::cache::Cache;
use super::hardware::{Computing, Effect, Processor, Scheduling, Timeline};
use super::{START, Shared, costs};
use crate::chip_state::Resident;
use crate::gang::{Barrier, Gangs};
use crate::launch::Launch;

/// Looks that an idle scheduler takes at its watchdog within one timeout.
const LOOKS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Actor {
    Core(CoreId),
    Scheduler(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrive(Effect),
    /// The actor may have something to do, and steps as soon as it is free.
    Wake(Actor),
    /// The same for a scheduler's watchdog.
    Look(usize),
    Step(Actor),
}

struct ActorSlot<T> {
    actor: T,
    time: Timeline,
    last: Step,
    is_due: bool,
}

type CoreSlot<'a> = ActorSlot<(Resident, Cache<'a>)>;

pub(super) struct Engine<'a> {
    launch: &'a Launch,
    shared: &'a Shared,
    bus: &'a AicpuBus<'a>,
    local: &'a mut [u8],
    /// By time, and then in the order they were added.
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    added: u64,
    pub(super) now: u64,
    /// Each with whether a watchdog event is scheduled for it.
    schedulers: Vec<ActorSlot<(Scheduler, bool)>>,
    cores: Vec<CoreSlot<'a>>,
    live: usize,
    gangs: Gangs,
}

impl<'a> Engine<'a> {
    pub(super) fn new(
        launch: &'a Launch,
        shared: &'a Shared,
        bus: &'a AicpuBus<'a>,
        local: &'a mut [u8],
        random: &mut Rng,
    ) -> Self {
        fn slot<T>(actor: T, random: &mut Rng) -> ActorSlot<T> {
            ActorSlot {
                actor,
                time: Timeline::new(START, random.fork()),
                last: Step::Idle,
                is_due: false,
            }
        }
        let layout = &launch.chip_state.layout;
        let arena = launch.chip_state.arena();
        let width = layout.run.width();
        let schedulers: Vec<_> = (0..layout.run.schedulers())
            .map(|thread| slot((Scheduler::new(layout, thread), false), random))
            .collect();
        let cores: Vec<_> = width
            .core_ids()
            .map(|core| {
                slot(
                    (Resident::new(layout, core), Cache::new(arena, core)),
                    random,
                )
            })
            .collect();
        let live = schedulers.len() + cores.len();
        let events = BinaryHeap::new();
        let gangs = Gangs::default();
        let mut engine = Self {
            launch,
            shared,
            bus,
            local,
            events,
            added: 0,
            now: START,
            schedulers,
            cores,
            live,
            gangs,
        };
        width.core_ids().for_each(|core| {
            engine.add(
                START + random.u64(..costs::MEMORY_DELAY),
                Event::Wake(Actor::Core(core)),
            )
        });
        engine.wake_schedulers(START);
        engine
    }

    fn add(&mut self, time: u64, event: Event) {
        self.added += 1;
        self.events
            .push(Reverse((time.max(self.now), self.added, event)));
    }

    pub(super) fn wake_schedulers(&mut self, time: u64) {
        (0..self.schedulers.len())
            .for_each(|thread| self.add(time, Event::Wake(Actor::Scheduler(thread))));
    }

    /// Handles the next event unless it is later than `until`, and returns whether there was one.
    pub(super) fn advance(&mut self, until: u64) -> bool {
        let is_on = self.live > 0;
        let Some(&Reverse((time, _, event))) =
            self.events.peek().filter(|next| is_on && next.0.0 <= until)
        else {
            return false;
        };
        self.events.pop();
        self.now = time;
        self.shared.beat();
        match event {
            Event::Arrive(effect) => self.deliver(effect),
            Event::Wake(actor) => self.wake(actor),
            Event::Look(thread) => {
                self.schedulers[thread].actor.1 = false;
                self.wake(Actor::Scheduler(thread));
            }
            Event::Step(Actor::Scheduler(thread)) => self.step_scheduler(thread),
            Event::Step(Actor::Core(core)) => self.step_core(core),
        }
        true
    }

    fn scheduler_of(&self, core: CoreId) -> Actor {
        Actor::Scheduler(
            self.launch
                .chip_state
                .layout
                .run
                .width()
                .scheduler(core, self.schedulers.len()),
        )
    }

    fn deliver(&mut self, effect: Effect) {
        let chip_state = &self.launch.chip_state;
        match effect {
            Effect::Command(core, value) => {
                chip_state.window_of(core).command.store(value, Relaxed)
            }
            Effect::Cond(core, value) => chip_state.window_of(core).cond.store(value, Relaxed),
            Effect::Signal(_, at, value) => chip_state.arena().store(at, value.into(), Release),
            Effect::Nudge(_) => {}
        }
        self.wake(match effect {
            Effect::Cond(core, _) => self.scheduler_of(core),
            Effect::Command(core, _) | Effect::Signal(core, ..) | Effect::Nudge(core) => {
                Actor::Core(core)
            }
        });
    }

    fn wake(&mut self, actor: Actor) {
        fn book<T>(slot: &mut ActorSlot<T>) -> Option<u64> {
            (slot.last != Step::Done && !std::mem::replace(&mut slot.is_due, true))
                .then(|| slot.time.now.get())
        }
        let free_at = match actor {
            Actor::Core(core) => book(&mut self.cores[core.0 as usize]),
            Actor::Scheduler(thread) => book(&mut self.schedulers[thread]),
        };
        free_at
            .into_iter()
            .for_each(|time| self.add(time, Event::Step(actor)));
    }

    /// Schedules the effects of a step.
    fn conclude(&mut self, actor: Actor, step: Step, end: u64, effects: Vec<(u64, Effect)>) {
        effects
            .into_iter()
            .for_each(|(time, effect)| self.add(time, Event::Arrive(effect)));
        match step {
            Step::Busy => self.add(end, Event::Wake(actor)),
            Step::Done => self.live -= 1,
            Step::Idle => {}
        }
        let is_release =
            matches!(actor, Actor::Core(core) if self.cores[core.0 as usize].actor.0.has_exited());
        if !is_release {
            self.shared.reading.elapsed.fetch_max(end - START, Relaxed);
        }
    }

    fn step_scheduler(&mut self, thread: usize) {
        let launch = self.launch;
        let slot = &mut self.schedulers[thread];
        slot.is_due = false;
        slot.time.reach(self.now);
        slot.time.spend(costs::TURN);
        let hw = Processor {
            launch,
            shared: self.shared,
            time: &slot.time,
            memory: self.bus,
            role: Scheduling,
        };
        slot.last = slot.actor.0.step(&hw);
        let step = slot.last;
        let end = slot.time.now.get();
        let effects = slot.time.outbox.take();
        if !std::mem::replace(&mut slot.actor.1, true) {
            let timeout = Cycles(launch.chip_state.layout.run.scheduler_timeout)
                .to_nanos(launch.chip_state.chip.counter_hz);
            self.add(end.saturating_add(timeout.0 / LOOKS), Event::Look(thread));
        }
        self.conclude(Actor::Scheduler(thread), step, end, effects);
        if step == Step::Busy {
            self.wake_schedulers(end);
        }
    }

    fn step_core(&mut self, core: CoreId) {
        let launch = self.launch;
        let shared = self.shared;
        let now = self.now;
        self.cores[core.0 as usize].is_due = false;
        let cores = self.gangs.admit(&launch.chip_state, core);
        let step = |core, slot: &mut CoreSlot<'_>, local: &mut [u8], barrier: Option<&Barrier>| {
            slot.time.reach(now);
            slot.time.spend(costs::TURN);
            let role = Computing {
                core,
                local: RefCell::new(local),
                barrier,
                has_declared: Cell::new(false),
            };
            slot.last = slot.actor.0.step(&Processor {
                launch,
                shared,
                time: &slot.time,
                memory: &slot.actor.1,
                role,
            });
        };
        if cores.len() == 1 {
            step(core, &mut self.cores[core.0 as usize], self.local, None);
        } else {
            let slots = (0..).map(CoreId).zip(&mut self.cores);
            let mut members: Vec<_> = slots.filter(|(core, _)| cores.contains(*core)).collect();
            launch.run_gang(&mut members, self.local, |core, slot, local, barrier| {
                step(core, slot, local, Some(barrier))
            });
        }
        for core in cores {
            let slot = &self.cores[core.0 as usize];
            let step = slot.last;
            let end = slot.time.now.get();
            let effects = slot.time.outbox.take();
            if step == Step::Done {
                self.bus.note_return(core);
            }
            // What it has to tell is then in memory, which its AICPU polls.
            if step == Step::Busy
                && (effects.is_empty() || launch.chip_state.layout.run.mode() == Mode::OnCores)
            {
                self.add(
                    end + costs::MEMORY_DELAY,
                    Event::Wake(self.scheduler_of(core)),
                );
            }
            self.conclude(Actor::Core(core), step, end, effects);
        }
    }
}
