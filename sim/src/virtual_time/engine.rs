//! The event loop. A step is atomic: it sees the chip as it is when the step begins, and its actor
//! is busy until its own timeline says that it has ended. A kernel's time is known only later, when
//! the [`Timer`] has played it beside the others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fastrand::Rng;
use simpler_abi::{CoreId, Cycles, Memory, Mode, Step};
use simpler_aicpu::Scheduler;
use simpler_tile::timer::{Timer, whole};

use super::aicpu::AicpuBus;
use super::cache::Cache;
use super::hardware::{Computing, Effect, Processor, Scheduling, Timeline};
use super::kernel::{InFlight, Returned};
use super::{START, Shared, costs};
use crate::chip_state::Resident;
use crate::gang::{Barrier, Gangs};
use crate::launch::Launch;

/// Looks that an idle scheduler takes at its watchdog within one timeout.
const LOOKS: u64 = 8;
/// Leaves room to add to, whatever a kernel declares.
const END_OF_TIME: u64 = u64::MAX / 2;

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
    /// The core's kernel ends.
    Finish(CoreId),
}

struct ActorSlot<T> {
    actor: T,
    time: Timeline,
    last: Step,
    is_due: bool,
}

struct CoreState<'a> {
    resident: Resident,
    cache: Cache<'a>,
    /// The kernel that its latest step has called, until the timer has it.
    returned: Option<Returned>,
    in_flight: Option<InFlight>,
}

type CoreSlot<'a> = ActorSlot<CoreState<'a>>;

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
    timer: Timer,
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
                let state = CoreState {
                    resident: Resident::new(layout, core),
                    cache: Cache::new(arena, core),
                    returned: None,
                    in_flight: None,
                };
                slot(state, random)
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
            timer: Timer::default(),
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
        self.play_kernels(until);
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
            Event::Finish(core) => self.finish_kernel(core),
        }
        true
    }

    /// Takes the timer up to the next event, which may be the end of a kernel that it finds.
    fn play_kernels(&mut self, until: u64) {
        loop {
            while let Some(timing) = self.timer.take_ended() {
                let core = timing.core;
                self.add(
                    whole(timing.end.ceil()).min(END_OF_TIME),
                    Event::Finish(core),
                );
                if let Some(kernel) = &mut self.cores[core.0 as usize].actor.in_flight {
                    kernel.timing = timing;
                }
            }
            let next = self.events.peek().map_or(until, |it| it.0.0.min(until));
            if !self.timer.step(next) {
                return;
            }
            self.shared.beat();
        }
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
        let is_release = matches!(actor, Actor::Core(core) if self.cores[core.0 as usize].actor.resident.has_exited());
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
        let slot = &mut self.cores[core.0 as usize];
        slot.is_due = false;
        if slot.actor.in_flight.is_some() {
            return;
        }
        let cores = self.gangs.admit(&launch.chip_state, core);
        let step = |core, slot: &mut CoreSlot<'_>, local: &mut [u8], barrier: Option<&Barrier>| {
            slot.time.reach(now);
            slot.time.spend(costs::TURN);
            let hw = Processor {
                launch,
                shared,
                time: &slot.time,
                memory: &slot.actor.cache,
                role: Computing::new(core, local, barrier),
            };
            slot.last = slot.actor.resident.step(&hw);
            slot.actor.returned = hw.role.into_returned();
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
        let mut programs = Vec::new();
        for core in cores {
            let slot = &mut self.cores[core.0 as usize];
            if let Some(returned) = slot.actor.returned.take() {
                let start = slot.time.now.get();
                let (in_flight, program) = returned.settle(start);
                slot.actor.in_flight = Some(in_flight);
                slot.last = Step::Idle;
                programs.push((start, program));
            }
            self.conclude_core(core);
        }
        if !programs.is_empty() {
            self.timer.start(programs);
        }
    }

    fn finish_kernel(&mut self, core: CoreId) {
        let slot = &mut self.cores[core.0 as usize];
        let Some(kernel) = slot.actor.in_flight.take() else {
            return;
        };
        slot.time.reach(self.now);
        let ledger = &self.shared.reading.ledger;
        let begun = kernel.account(slot.time.now.get(), &self.launch.chip_state, ledger);
        let hw = Processor {
            launch: self.launch,
            shared: self.shared,
            time: &slot.time,
            memory: &slot.actor.cache,
            role: Computing::new(core, &mut [], None),
        };
        slot.actor.resident.finish(&hw, begun);
        slot.last = Step::Busy;
        self.conclude_core(core);
    }

    fn conclude_core(&mut self, core: CoreId) {
        let slot = &self.cores[core.0 as usize];
        let step = slot.last;
        let end = slot.time.now.get();
        let effects = slot.time.outbox.take();
        if step == Step::Done {
            self.bus.note_return(core);
        }
        // What it has to tell is then in memory, which its AICPU polls.
        let is_on_cores = self.launch.chip_state.layout.run.mode() == Mode::OnCores;
        if step == Step::Busy && (effects.is_empty() || is_on_cores) {
            self.add(
                end + costs::MEMORY_DELAY,
                Event::Wake(self.scheduler_of(core)),
            );
        }
        self.conclude(Actor::Core(core), step, end, effects);
    }
}
