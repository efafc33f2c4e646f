//! A scheduler's life: it shakes hands with its cores, waits at the gate, makes passes until the
//! run is over or stuck, and stops its cores.

mod counters;
mod forms;
mod lifecycle;
mod pass;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::phase::Phase;
use simpler_abi::record::{Milestone, PhaseRecord, PmuRecord, TaskRecord};
use simpler_abi::recorder::{Active, Recorder};
use simpler_abi::{
    CoreId, CoreSet, Cycles, Fault, LINE, Layout, Memory, Mode, Queue, Stall, Status, Step, TaskId,
    Work,
};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::Slots;
use simpler_graph::slow_path::SlowPath;

use crate::cores::{Cores, SchedulerHardware};
use crate::host_copies;
use crate::phases::Phases;
use crate::status::{Occupancy, Progress};
use crate::watchdog::Watchdog;
use counters::Counters;
use forms::GangReservation;
use lifecycle::Lifecycle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Launched,
    Handshaking,
    /// Waiting for the orchestrator to open the gate.
    Gated,
    Running,
    /// Where the cores schedule: waiting until they are ready to, and then watching them.
    Bootstrapping,
    Watching,
    Stopping,
    Stopped,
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
    reservation: GangReservation,
    completed: u64,
    passes: u32,
    watchdog: Watchdog,
    phases: Phases,
    lifecycle: Lifecycle,
    slow_path: SlowPath,
    counters: Counters,
    pmu_records: Active<PmuRecord>,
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
            queues: ReadyQueues::new(layout, thread),
            batch: [TaskId::NONE; CoreSet::CAPACITY],
            reservation: GangReservation::default(),
            completed: 0,
            passes: 0,
            watchdog: Watchdog::new(Cycles(layout.run.scheduler_timeout)),
            phases: Phases::new(layout, thread),
            lifecycle: Lifecycle::new(layout),
            slow_path: SlowPath::new(layout, thread),
            counters: Counters::default(),
            pmu_records: Active::open(layout, thread),
            task_records: Active::open(layout, thread),
            phase_records: Active::open(layout, thread),
        }
    }

    /// Does all that can be done now.
    #[inline]
    pub fn step(&mut self, hw: &impl SchedulerHardware) -> Step {
        if hw.is_host_due() && self.thread == 0 {
            host_copies::exchange(hw.memory(), &self.layout);
        }
        match self.state {
            State::Launched => self.start(hw),
            State::Handshaking => self.shake_hands(hw),
            State::Stopping => self.await_exits(hw),
            State::Stopped => Step::Done,
            _ if Fault::is_raised(hw.memory()) => self.stop(hw),
            State::Running => match self.pass(hw) {
                true => Step::Busy,
                false => self.idle(hw),
            },
            State::Watching => self.idle(hw),
            State::Gated if hw.memory().load(Layout::GATE, Acquire) == 0 => self.idle(hw),
            State::Gated => {
                self.phases
                    .mark(hw, &[], &[Phase::GraphBuild, Phase::Sched]);
                match self.layout.run.mode() {
                    Mode::OnCores => self.start_bootstrap(hw),
                    _ => {
                        self.counters.start(hw, &self.layout);
                        self.enter(State::Running)
                    }
                }
            }
            State::Bootstrapping => self.await_bootstrap(hw),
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

    #[cold]
    fn start(&mut self, hw: &impl SchedulerHardware) -> Step {
        let memory = hw.memory();
        // In a run that has failed, the first scheduler may never have got its role.
        if self.thread == 0 || Fault::is_raised(memory) {
            host_copies::observe_image(memory, &self.layout);
        }
        if !host_copies::is_image_observed(memory) {
            return Step::Idle;
        }
        self.phases.mark(hw, &[], &[Phase::DeviceWall]);
        self.enter(State::Handshaking)
    }

    fn shake_hands(&mut self, hw: &impl SchedulerHardware) -> Step {
        for core in self.cores.unopened() {
            self.cores.shake_hands(hw, &self.layout, core);
        }
        self.lifecycle
            .reach(hw, Milestone::HandshakeObserved, self.cores.open());
        let missing = self.cores.unopened();
        if missing.is_empty() {
            self.lifecycle
                .reach(hw, Milestone::HandshakesComplete, self.cores.open());
            self.announce(hw);
            self.enter(State::Gated)
        } else if self.has_given_up_on(hw, missing) {
            self.stop(hw)
        } else {
            Step::Idle
        }
    }

    #[inline]
    fn announce(&self, hw: &impl SchedulerHardware) {
        let memory = hw.memory();
        let layout = &self.layout;
        memory.store(
            layout.occupancy(self.thread),
            self.cores.occupancy().0,
            Relaxed,
        );
        memory.store(layout.completed(self.thread), self.completed, Release);
    }

    /// Nothing moved: the run may be over, or stuck.
    fn idle(&mut self, hw: &impl SchedulerHardware) -> Step {
        let memory = hw.memory();
        let layout = &self.layout;
        let progress = Progress::read(memory, layout);
        // Until the gate opens, the orchestrator's thread may still be taking the graph in.
        if progress.is_finished() && self.state != State::Gated {
            return self.stop(hw);
        }
        let moves = progress.submitted + progress.completed + progress.jobs;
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
        fault.needed = progress.submitted;
        fault.capacity = progress.completed;
        let oldest = self
            .cores
            .oldest()
            .map(|(core, posted)| (core, posted.job.task, posted.job.kernel));
        fault.stall =
            if let Some((core, task, kernel)) = oldest.or_else(|| self.oldest_on_cores(hw)) {
                fault.task = task.to_bits();
                fault.kernel = kernel.into();
                fault.core = core.0;
                Stall::Kernel
            } else if self.state == State::Gated {
                Stall::Orchestration
            } else if Queue::ALL
                .into_iter()
                .any(|queue| ReadyQueues::any(hw.memory(), &self.layout, queue))
            {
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
        self.counters
            .report(hw, &self.layout, self.thread, self.passes, self.completed);
        if Fault::is_raised(hw.memory()) {
            host_copies::exchange(hw.memory(), &self.layout);
            // The host reads from them which tasks were in flight.
            let mailboxes = self.layout.mailboxes();
            hw.memory()
                .publish_to_host(mailboxes.start, mailboxes.end.0 - mailboxes.start.0);
            for line in Slots::new(hw.memory(), &self.layout).label_lines_in_flight() {
                hw.memory().publish_to_host(line, LINE);
            }
        }
        let exited = hw
            .memory()
            .update(Layout::EXITED_SCHEDULERS, |exited| exited + 1)
            + 1;
        if exited == self.layout.run.schedulers() as u64 {
            self.phases.mark(hw, &[], &[Phase::PostOrch]);
            if self.layout.run.mode() < Mode::HostBuilt {
                let tasks = hw.memory().load(Layout::SUBMITTED, Relaxed);
                hw.charge(Work::Reset { tasks });
            }
        }
        hw.wake_siblings();
        self.enter(State::Stopping)
    }

    fn await_exits(&mut self, hw: &impl SchedulerHardware) -> Step {
        self.cores.tell_to_exit(hw, &self.layout);
        let open = self.cores.open();
        let told_to_exit = self.cores.told_to_exit();
        self.lifecycle
            .reach(hw, Milestone::ExitSignalled, told_to_exit);
        self.lifecycle
            .reach(hw, Milestone::ExitAcknowledged, told_to_exit - open);
        if !open.is_empty() && !self.has_given_up_on(hw, open) {
            return Step::Idle;
        }
        self.cores.retire(hw, &self.layout);
        self.write_lifecycle(hw);
        self.phases
            .mark(hw, &[Phase::PostOrch, Phase::DeviceWall], &[]);
        host_copies::leave(hw.memory(), &self.layout);
        self.state = State::Stopped;
        Step::Done
    }
}
