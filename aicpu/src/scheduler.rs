//! The scheduler: collects finished tasks, wakes their consumers, and posts ready tasks to cores.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::phase::Phase;
use simpler_abi::protocol::payload;
use simpler_abi::record::{PhaseRecord, TaskRecord};
use simpler_abi::{
    CoreId, CoreKind, CoreSet, Cycles, Fault, LINE, Layout, Memory, Stall, Status, Step, Stream,
    TaskId,
};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::Slots;

use crate::board::{Occupancy, Progress};
use crate::cores::{Cores, Posted, SchedulerHardware};
use crate::phases::Phases;
use crate::recorder::{Active, Recorder};
use crate::watchdog::Watchdog;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Launched,
    Greeting,
    /// Waiting for the orchestrator to open the gate.
    Gated,
    Running,
    Stopping,
    Stopped,
}

/// The tasks handled in one phase of a pass, and the times of the first and the last.
#[derive(Clone, Copy, Default)]
struct Tally {
    tasks: u16,
    first: Cycles,
    last: Cycles,
}

impl Tally {
    #[inline]
    fn add(&mut self, now: Cycles) -> Cycles {
        if self.tasks == 0 {
            self.first = now;
        }
        (self.tasks, self.last) = (self.tasks + 1, now);
        now
    }
}

/// One scheduling thread, as a state machine. Only [`new`](Self::new) allocates.
#[derive(Debug)]
pub struct Scheduler {
    layout: Layout,
    thread: usize,
    state: State,
    cores: Cores,
    queues: ReadyQueues,
    /// Tasks between a ready queue and their cores.
    batch: [TaskId; CoreSet::CAPACITY],
    completed: u64,
    passes: u32,
    watchdog: Watchdog,
    phases: Phases,
    task_records: Active<TaskRecord>,
    phase_records: Active<PhaseRecord>,
}

impl Scheduler {
    /// The scheduler on AICPU thread `thread`.
    pub fn new(layout: &Layout, thread: usize) -> Self {
        Self {
            layout: layout.clone(),
            thread,
            state: State::Launched,
            cores: Cores::new(layout, thread),
            queues: ReadyQueues::new(thread),
            batch: [TaskId::NONE; CoreSet::CAPACITY],
            completed: 0,
            passes: 0,
            watchdog: Watchdog::new(Cycles(layout.run.scheduler_timeout)),
            phases: Phases::new(layout, thread),
            task_records: Active::open(layout, Stream::Tasks(thread)),
            phase_records: Active::open(layout, Stream::Phases(thread)),
        }
    }

    /// Does all that can be done now.
    #[inline]
    pub fn step(&mut self, hw: &impl SchedulerHardware) -> Step {
        match self.state {
            State::Launched => {
                self.phases.mark(hw, &[], &[Phase::DeviceWall]);
                self.enter(State::Greeting)
            }
            State::Greeting => self.greet(hw),
            State::Gated | State::Running if Fault::is_raised(hw.memory()) => self.stop(hw),
            State::Gated if hw.memory().load(Layout::GATE, Acquire) == 0 => self.idle(hw),
            State::Gated => {
                self.phases
                    .mark(hw, &[], &[Phase::GraphBuild, Phase::Sched]);
                self.enter(State::Running)
            }
            State::Running => self.pass(hw),
            State::Stopping => self.await_exits(hw),
            State::Stopped => Step::Done,
        }
    }

    /// Whether any of its cores may still be in the resident loop.
    pub fn has_live_cores(&self) -> bool {
        !(self.cores.unopened() | self.cores.open()).is_empty()
    }

    fn enter(&mut self, state: State) -> Step {
        self.state = state;
        self.watchdog = Watchdog::new(Cycles(self.layout.run.scheduler_timeout));
        Step::Busy
    }

    fn greet(&mut self, hw: &impl SchedulerHardware) -> Step {
        for core in self.cores.unopened() {
            self.cores.greet(hw, &self.layout, core);
        }
        let missing = self.cores.unopened();
        if missing.is_empty() {
            self.announce(hw);
            self.enter(State::Gated)
        } else if self.has_given_up_on(hw, missing) {
            self.stop(hw)
        } else {
            Step::Idle
        }
    }

    #[inline]
    fn pass(&mut self, hw: &impl SchedulerHardware) -> Step {
        if self.phase_records.must_wait(hw, 2) {
            return Step::Idle;
        }
        self.passes = self.passes.wrapping_add(1);
        let completed = self.complete(hw);
        let timed = self.phase_records.is_on();
        let between = if timed && completed.tasks > 0 {
            hw.counter()
        } else {
            Cycles(0)
        };
        let mut dispatched = Tally::default();
        for kind in CoreKind::ALL {
            self.dispatch(hw, kind, &mut dispatched);
        }
        self.announce(hw);
        if timed {
            self.record_phase(
                hw,
                PhaseRecord::COMPLETE,
                Tally {
                    last: between,
                    ..completed
                },
            );
            let first = if completed.tasks > 0 {
                between
            } else {
                dispatched.first
            };
            self.record_phase(
                hw,
                PhaseRecord::DISPATCH,
                Tally {
                    first,
                    ..dispatched
                },
            );
        }
        if completed.tasks + dispatched.tasks > 0 {
            Step::Busy
        } else {
            self.idle(hw)
        }
    }

    /// The counter, if dispatch and finish times are wanted.
    #[inline]
    fn clock<'a>(&self, hw: &'a impl SchedulerHardware) -> impl Fn() -> Cycles + 'a {
        let wanted = self.task_records.is_on() && self.layout.run.swimlane_level >= 2;
        move || if wanted { hw.counter() } else { Cycles(0) }
    }

    #[inline]
    fn complete(&mut self, hw: &impl SchedulerHardware) -> Tally {
        let (memory, layout, clock) = (hw.memory(), &self.layout, self.clock(hw));
        let (slots, mut tally) = (Slots::new(memory, layout), Tally::default());
        for core in self.cores.busy() {
            // One look at a core can show that both of its tasks have finished.
            if self.task_records.must_wait(hw, 2) {
                break;
            }
            self.cores.poll(hw, core, |posted| {
                let finish = tally.add(clock());
                slots.complete(posted.task, |ready| {
                    self.queues
                        .push(memory, layout, slots.header(ready).form.lead().0, ready);
                });
                if self.task_records.is_on() {
                    self.task_records
                        .push(hw, &task_record(memory, layout, (core, posted), finish));
                }
            });
        }
        self.completed += u64::from(tally.tasks);
        tally
    }

    /// Fills idle cores. A task goes behind a running one only if no core of the chip is idle.
    #[inline]
    fn dispatch(&mut self, hw: &impl SchedulerHardware, kind: CoreKind, tally: &mut Tally) {
        if self.fill(hw, kind, self.cores.idle(kind), tally) {
            let mut all = Occupancy::all(hw.memory(), &self.layout).enumerate();
            if all.any(|(thread, cores)| thread != self.thread && cores.has_idle(kind)) {
                hw.wake_siblings();
            } else {
                self.fill(hw, kind, self.cores.half_full(kind), tally);
            }
        }
    }

    /// Posts ready tasks to `cores`, and returns whether each got one.
    #[inline]
    fn fill(
        &mut self,
        hw: &impl SchedulerHardware,
        kind: CoreKind,
        cores: CoreSet,
        tally: &mut Tally,
    ) -> bool {
        let (wanted, clock) = (cores.len(), self.clock(hw));
        let taken = self
            .queues
            .take(hw.memory(), &self.layout, kind, &mut self.batch[..wanted]);
        for (&task, core) in self.batch[..taken].iter().zip(cores) {
            self.cores
                .post(hw, &self.layout, (core, task), || tally.add(clock()));
        }
        taken == wanted
    }

    #[inline]
    fn announce(&self, hw: &impl SchedulerHardware) {
        hw.memory().store(
            Layout::occupancy(self.thread),
            self.cores.occupancy().0,
            Relaxed,
        );
        hw.memory()
            .store(Layout::completed(self.thread), self.completed, Release);
    }

    #[inline]
    fn record_phase(&mut self, hw: &impl SchedulerHardware, kind: u16, tally: Tally) {
        if tally.tasks > 0 {
            let (start, end) = (tally.first.0, tally.last.0);
            let record = PhaseRecord {
                start,
                end,
                pass: self.passes,
                kind,
                tasks: tally.tasks,
            };
            self.phase_records.push(hw, &record);
        }
    }

    /// Nothing moved: the run may be over, or stuck.
    fn idle(&mut self, hw: &impl SchedulerHardware) -> Step {
        let (memory, layout) = (hw.memory(), &self.layout);
        let progress = Progress::read(memory, layout);
        if progress.is_finished() {
            return self.stop(hw);
        }
        let moves = progress.submitted + progress.completed;
        let expired = self.watchdog.has_expired(moves, hw.counter());
        // The report is left to the scheduler that knows the most about the stuck task.
        if expired && !Occupancy::all(memory, layout).any(|it| it.is_beyond(self.cores.activity()))
        {
            self.diagnose(hw, progress).latch(memory);
            return self.stop(hw);
        }
        Step::Idle
    }

    #[cold]
    fn diagnose(&self, hw: &impl SchedulerHardware, progress: Progress) -> Fault {
        let mut fault = Fault::new(Status::SchedulerTimeout);
        (fault.needed, fault.capacity) = (progress.submitted, progress.completed);
        fault.stall = if let Some((core, posted)) = self.cores.oldest() {
            (fault.task, fault.kernel) = (posted.task.to_bits(), posted.kernel.into());
            fault.core = core.0;
            Stall::Kernel
        } else if ReadyQueues::any(hw.memory(), &self.layout) {
            Stall::Ready
        } else if progress.completed < progress.submitted {
            Stall::Waiting
        } else {
            Stall::Orchestration
        } as u32;
        fault
    }

    /// Whether `cores` have been silent for the timeout; if so, the run has failed.
    fn has_given_up_on(&mut self, hw: &impl SchedulerHardware, mut cores: CoreSet) -> bool {
        let expired = self.watchdog.has_expired(cores.len() as u64, hw.counter());
        if let Some(CoreId(core)) = cores.next().filter(|_| expired) {
            let fault = Fault {
                stall: Stall::Core as u32,
                core,
                ..Fault::new(Status::SchedulerTimeout)
            };
            fault.latch(hw.memory());
        }
        expired
    }

    #[cold]
    fn stop(&mut self, hw: &impl SchedulerHardware) -> Step {
        self.phases
            .mark(hw, &[Phase::Sched, Phase::GraphBuild], &[]);
        let mut left = 0;
        while let Err(now) = hw.memory().compare_and_swap(Layout::LEFT, left, left + 1) {
            left = now;
        }
        if left + 1 == self.layout.run.schedulers() as u64 {
            self.phases.mark(hw, &[], &[Phase::PostOrch]);
        }
        hw.wake_siblings();
        self.enter(State::Stopping)
    }

    fn await_exits(&mut self, hw: &impl SchedulerHardware) -> Step {
        for core in self.cores.open() {
            self.cores.dismiss(hw, core);
        }
        let open = self.cores.open();
        if !open.is_empty() && !self.has_given_up_on(hw, open) {
            return Step::Idle;
        }
        self.phases
            .mark(hw, &[Phase::PostOrch, Phase::DeviceWall], &[]);
        self.state = State::Stopped;
        Step::Done
    }
}

#[inline]
fn task_record(
    memory: &(impl Memory + ?Sized),
    layout: &Layout,
    (core, posted): (CoreId, Posted),
    finish: Cycles,
) -> TaskRecord {
    let payload = layout.payload(core, posted.number);
    memory.observe(payload, LINE);
    TaskRecord {
        task: posted.task.to_bits(),
        number: posted.number.0,
        core: core.0 as u16,
        kernel: posted.kernel,
        stamps: memory.read(payload + payload::STAMPS),
        dispatch: posted.at.0,
        finish: finish.0,
    }
}
