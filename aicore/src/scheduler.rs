//! The scheduler that runs on the first AIV of each cluster, for a graph that the host has built.
//!
//! After the usual handshakes the AICPU commands [`BOOTSTRAP`](protocol::BOOTSTRAP): each
//! scheduler moves its share of the first ready tasks into its own queues, its *inboxes*. Once all
//! have, it commands [`START`](protocol::START). From then on a scheduler serves its three cores
//! from its inboxes, and steals when those are empty.
//!
//! Cores cannot write each other's registers, so a core's two payloads are slots with two words:
//! [`Layout::posted`] turns a filled slot READY, and [`Layout::done`] echoes its number to free it.
//! The cores' caches are not coherent. So payloads and records, which have one writer at a time,
//! are published and observed; every other shared word is used only [`uncached`](CoreHardware::uncached).

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::protocol::{self, Dispatch, payload};
use simpler_abi::record::{PhaseRecord, PmuRecord, TaskRecord};
use simpler_abi::recorder::{Active, Recorder};
use simpler_abi::{
    CoreId, CoreKind, Cycles, Fault, LINE, Layout, Memory, Queue, Step, TaskId, Word, Work,
};
use simpler_graph::ReadyQueues;
use simpler_graph::dispatch::{Assignment, Job, staged_counts};
use simpler_graph::readiness::Slots;
use simpler_graph::slow_path::{Disposition, SlowPath};

use crate::{Begun, Core, CoreHardware};

/// The lanes in the order they are filled. The scheduler's own is last, since its cluster is not
/// served while it runs a kernel.
const FILL_ORDER: [usize; 3] = [0, 2, OWN_LANE];
const OWN_LANE: usize = 1;
const SLOW_TASKS_A_PASS: u16 = 8;

/// What the scheduler has posted to one of its cores.
#[derive(Clone, Copy, Debug)]
struct Lane {
    core: CoreId,
    /// The number of the latest task posted, and of the latest taken back.
    posted: Dispatch,
    collected: Dispatch,
    jobs: [Job; 2],
}

impl Lane {
    fn load(&self) -> usize {
        usize::from(self.posted != self.collected)
            + usize::from(self.posted == self.collected.next().next())
    }
}

/// The first AIV of a cluster, which both schedules and runs kernels. Only [`new`](Self::new) allocates.
#[derive(Debug)]
pub struct CoreScheduler {
    own: Core,
    layout: Layout,
    agent: usize,
    cluster: u32,
    has_bootstrapped: bool,
    /// Whether it has made a pass since its own core's last kernel, and emptied its slow path.
    may_run: bool,
    lanes: [Lane; 3],
    queues: ReadyQueues,
    /// Its bits of [`Layout::HAS_WORK`] and [`Layout::HAS_IDLE_CORE`], by core kind.
    flags: [[bool; 2]; 2],
    completed: u64,
    passes: u32,
    /// The start of the passes that have found nothing since the last that did.
    idle_since: Option<Cycles>,
    slow_path: SlowPath,
    pmu_records: Active<PmuRecord>,
    task_records: Active<TaskRecord>,
    phase_records: Active<PhaseRecord>,
}

impl CoreScheduler {
    /// The scheduler of `cluster`.
    pub fn new(layout: &Layout, cluster: u32) -> Self {
        let cores = layout.run.width().cluster(cluster);
        let agent = layout.run.dispatchers().start + cluster as usize;
        let lane = |core| Lane {
            core,
            posted: Dispatch(0),
            collected: Dispatch(0),
            jobs: [Job::NONE; 2],
        };
        Self {
            own: Core::new(layout, cores[OWN_LANE]),
            layout: layout.clone(),
            agent,
            cluster,
            has_bootstrapped: false,
            may_run: false,
            lanes: cores.map(lane),
            queues: ReadyQueues::new(layout, agent),
            flags: Default::default(),
            completed: 0,
            passes: 0,
            idle_since: None,
            slow_path: SlowPath::new(layout, agent),
            pmu_records: Active::open(layout, agent),
            task_records: Active::open(layout, agent),
            phase_records: Active::open(layout, agent),
        }
    }

    /// Whether all that is left for it is to be released.
    pub fn has_exited(&self) -> bool {
        self.own.has_exited()
    }

    /// Reports its own task, whose end was [put off](CoreHardware::put_off).
    pub fn finish(&mut self, hw: &impl CoreHardware, begun: Begun) {
        self.own.finish(hw, begun, Ok(()));
    }

    /// Makes one pass, or runs one kernel.
    pub fn step(&mut self, hw: &impl CoreHardware) -> Step {
        let has_own_task = self.may_run && self.lanes[OWN_LANE].load() > 0;
        match hw.command() {
            _ if !self.own.is_open() => match self.own.step(hw) {
                Step::Idle if self.own.is_open() => Step::Busy,
                step => step,
            },
            protocol::BOOTSTRAP if !self.has_bootstrapped => self.bootstrap(hw),
            protocol::START if Fault::is_raised(hw.uncached()) => Step::Idle,
            protocol::START if has_own_task => {
                self.may_run = false;
                self.own.step(hw);
                Step::Busy
            }
            protocol::START => self.pass(hw),
            protocol::EXIT | protocol::CLOSED => {
                self.end_idling(hw, self.now(hw));
                self.own.step(hw)
            }
            _ => Step::Idle,
        }
    }

    fn now(&self, hw: &impl CoreHardware) -> Cycles {
        if self.phase_records.is_on() {
            hw.counter()
        } else {
            Cycles(0)
        }
    }

    fn record(&mut self, hw: &impl CoreHardware, kind: u16, tasks: u16, times: [Cycles; 2]) {
        self.phase_records
            .push(hw, &PhaseRecord::interval(kind, tasks, times, self.passes));
    }

    /// Writes only this scheduler's own queues, status and records.
    fn bootstrap(&mut self, hw: &impl CoreHardware) -> Step {
        let memory = hw.uncached();
        let layout = &self.layout;
        let start = self.now(hw);
        let mut count = 0u16;
        for queue in Queue::ALL {
            let roots = layout.queue(layout.run.schedulers(), queue);
            let share = self.cluster.into()..memory.load(roots.tail, Relaxed);
            for position in share.step_by(layout.run.clusters as usize) {
                self.queues.push(
                    memory,
                    layout,
                    queue,
                    TaskId::from_bits(memory.load(roots.cell(position), Relaxed)),
                );
                count = count.saturating_add(1);
            }
        }
        self.advertise(hw);
        self.record(hw, PhaseRecord::BOOTSTRAP, count, [start, self.now(hw)]);
        self.has_bootstrapped = true;
        memory.store(self.layout.occupancy(self.agent), 1, Release);
        Step::Busy
    }

    fn pass(&mut self, hw: &impl CoreHardware) -> Step {
        // Only the host can end this wait, and it wakes nobody.
        if self.phase_records.must_wait(hw, 2) {
            return Step::Busy;
        }
        self.passes = self.passes.wrapping_add(1);
        let start = self.now(hw);
        let (collected, is_held_up) = self.collect(hw);
        let mut between = start;
        if collected > 0 {
            between = self.now(hw);
            self.end_idling(hw, start);
            self.record(hw, PhaseRecord::COMPLETE, collected, [start, between]);
        }
        if self.phase_records.must_wait(hw, 2) {
            return Step::Busy;
        }
        let (posted, stolen) = self.fill(hw);
        if posted > 0 {
            self.end_idling(hw, start);
            let kind = if stolen {
                PhaseRecord::STEAL
            } else {
                PhaseRecord::DISPATCH
            };
            self.record(hw, kind, posted, [between, self.now(hw)]);
        }
        let has_more = self.serve_slow_path(hw) || is_held_up;
        self.advertise(hw);
        hw.uncached()
            .store(self.layout.completed(self.agent), self.completed, Release);
        self.may_run = !has_more;
        if collected + posted > 0 || has_more || self.lanes[OWN_LANE].load() > 0 {
            return Step::Busy;
        }
        self.idle_since.get_or_insert(start);
        Step::Idle
    }

    /// However many passes found nothing, they make one record.
    fn end_idling(&mut self, hw: &impl CoreHardware, end: Cycles) {
        if let Some(start) = self.idle_since.take() {
            self.record(hw, PhaseRecord::IDLE, 0, [start, end]);
        }
    }

    fn complete(&mut self, hw: &impl CoreHardware, task: TaskId) {
        hw.charge(Work::Complete);
        self.queues
            .retire(&Slots::new(hw.uncached(), &self.layout), task);
        self.completed += 1;
    }

    /// Takes back finished tasks. Returns how many, and whether a full record ring held any up.
    fn collect(&mut self, hw: &impl CoreHardware) -> (u16, bool) {
        let mut count = 0;
        for index in 0..self.lanes.len() {
            let core = self.lanes[index].core;
            while self.lanes[index].load() > 0
                && hw.uncached().load(self.layout.done(core), Acquire)
                    != u64::from(self.lanes[index].collected.0)
            {
                if self.task_records.must_wait(hw, 1) || self.pmu_records.must_wait(hw, 1) {
                    return (count, true);
                }
                let number = self.lanes[index].collected.next();
                let job = self.lanes[index].jobs[number.slot()];
                let at = self.layout.payload(core, number);
                hw.memory().observe(at, LINE);
                let dispatched = Cycles(hw.memory().load(at + payload::DISPATCHED, Relaxed));
                let times = [dispatched, job.stamp(hw, &self.layout)];
                if self.task_records.is_on() {
                    self.task_records.push(
                        hw,
                        &job.record(
                            core,
                            number.0,
                            hw.memory().read(at + payload::STAMPS),
                            times,
                        ),
                    );
                }
                Slots::new(hw.uncached(), &self.layout).finish(&job, 0, times);
                if self.layout.run.is_profiled() {
                    self.account(hw, core, at, &job);
                }
                if job.is_dumped {
                    self.queues
                        .push(hw.uncached(), &self.layout, Queue::SlowPath, job.task);
                } else {
                    self.complete(hw, job.task);
                }
                self.lanes[index].collected = number;
                count += 1;
            }
        }
        (count, false)
    }

    /// Records what `core` counted, and notes in the payload at `at` that its task has left.
    fn account(&mut self, hw: &impl CoreHardware, core: CoreId, at: Word, job: &Job) {
        if self.pmu_records.is_on() {
            self.pmu_records.push(
                hw,
                &job.counted(core, staged_counts(hw.memory(), &self.layout, core)),
            );
        }
        hw.memory()
            .store(at + payload::TASK, TaskId::NONE.to_bits(), Relaxed);
        hw.memory().publish(at + payload::TASK, 1);
    }

    /// Gives each idle core a task; then a second to the other two, unless a core elsewhere is idle.
    /// Returns how many it posted, and whether it stole any.
    fn fill(&mut self, hw: &impl CoreHardware) -> (u16, bool) {
        let mut count = 0;
        let mut stolen = false;
        for (load, index) in FILL_ORDER
            .map(|lane| (0, lane))
            .into_iter()
            .chain([(1, 0), (1, 2)])
        {
            let kind = CoreKind::ALL[index.min(1)];
            if self.lanes[index].load() != load
                || load > 0
                    && (self.pmu_records.is_on()
                        || self.others(hw, Layout::HAS_IDLE_CORE, kind) != 0)
            {
                continue;
            }
            let own = self.take(hw, self.agent, kind.into());
            let Some(task) = own.or_else(|| (load == 0).then(|| self.steal(hw, kind))?) else {
                continue;
            };
            self.post(hw, index, task);
            count += 1;
            stolen = stolen || own.is_none();
        }
        (count, stolen)
    }

    fn take(&mut self, hw: &impl CoreHardware, agent: usize, queue: Queue) -> Option<TaskId> {
        let mut task = [TaskId::NONE];
        (self
            .queues
            .take_from(hw.uncached(), &self.layout, agent, queue, &mut task)
            > 0)
        .then_some(task[0])
    }

    /// The other clusters' bits of a bitmap.
    fn others(&self, hw: &impl CoreHardware, bitmap: Word, kind: CoreKind) -> u64 {
        hw.uncached().load(bitmap + kind as usize, Relaxed) & !(1 << self.cluster)
    }

    /// The clusters in `bits`, from the next one on, so that not all pick the same.
    fn in_turn(&self, bits: u64) -> impl Iterator<Item = u32> + use<> {
        let first = self.cluster;
        let mut bits = bits.rotate_right(self.cluster);
        core::iter::from_fn(move || {
            let offset = (bits != 0).then(|| bits.trailing_zeros())?;
            bits &= bits - 1;
            Some((first + offset) % u64::BITS)
        })
    }

    fn steal(&mut self, hw: &impl CoreHardware, kind: CoreKind) -> Option<TaskId> {
        let first = self.layout.run.dispatchers().start;
        let mut victims = self.in_turn(self.others(hw, Layout::HAS_WORK, kind));
        victims.find_map(|cluster| self.take(hw, first + cluster as usize, kind.into()))
    }

    fn post(&mut self, hw: &impl CoreHardware, index: usize, task: TaskId) {
        let lane = &mut self.lanes[index];
        let slots = Slots::new(hw.uncached(), &self.layout);
        let number = lane.posted.next();
        let header = slots.header(task);
        let at = self.layout.payload(lane.core, number);
        hw.charge(Work::Dispatch);
        let job = slots.fill_payload(hw, at, Assignment::single(task, &header, 0));
        // The trace is published first: the core writes this line back as soon as it sees READY.
        hw.memory().store(
            at + payload::DISPATCHED,
            job.stamp(hw, &self.layout).0,
            Relaxed,
        );
        hw.memory().publish(at, payload::WORDS);
        hw.signal(self.layout.posted(lane.core), number.0, lane.core);
        lane.posted = number;
        lane.jobs[number.slot()] = job;
    }

    /// Takes some tasks through the slow path, and returns whether there were any.
    fn serve_slow_path(&mut self, hw: &impl CoreHardware) -> bool {
        for count in 0..SLOW_TASKS_A_PASS {
            if self.phase_records.must_wait(hw, 2) {
                return true;
            }
            let memory = hw.uncached();
            let layout = &self.layout;
            let mut next = [TaskId::NONE];
            let slots = Slots::new(memory, layout);
            let take = || {
                (self
                    .queues
                    .take_from(memory, layout, self.agent, Queue::SlowPath, &mut next)
                    > 0)
                .then_some(next[0])
            };
            match self.slow_path.next(hw, &slots, take) {
                None => return count > 0,
                Some(Disposition::Dumping | Disposition::Waiting) => break,
                Some(Disposition::Run(task)) => {
                    self.queues
                        .push(memory, layout, slots.header(task).form.queue(), task)
                }
                Some(Disposition::Complete(task)) => self.complete(hw, task),
                Some(Disposition::Skip(task)) if slots.extras(task).options.is_join != 0 => {
                    self.complete(hw, task)
                }
                Some(Disposition::Skip(task)) => {
                    let form = slots.header(task).form;
                    let now = self.now(hw);
                    self.end_idling(hw, now);
                    self.phase_records
                        .push(hw, &PhaseRecord::marker(task, form, now, self.passes));
                    self.complete(hw, task);
                }
            }
        }
        true
    }

    /// Updates its bits of the bitmaps, which only guide: a stale one costs a look, never a task.
    fn advertise(&mut self, hw: &impl CoreHardware) {
        let memory = hw.uncached();
        let bit = 1 << self.cluster;
        for (kind, lanes) in CoreKind::ALL.into_iter().zip([0..1, 1..3]) {
            let waiting = ReadyQueues::depth(memory, &self.layout, self.agent, kind.into());
            let flags = [
                waiting > 0,
                self.lanes[lanes].iter().any(|lane| lane.load() == 0),
            ];
            let before = core::mem::replace(&mut self.flags[kind as usize], flags);
            for (index, bitmap) in [Layout::HAS_WORK, Layout::HAS_IDLE_CORE]
                .into_iter()
                .enumerate()
            {
                if flags[index] != before[index] {
                    memory.update(bitmap + kind as usize, |bits| bits ^ bit);
                }
            }
            if waiting > 0 {
                let idle = self
                    .in_turn(self.others(hw, Layout::HAS_IDLE_CORE, kind))
                    .take(waiting as usize);
                idle.for_each(|cluster| {
                    hw.nudge(self.layout.run.width().cluster(cluster)[OWN_LANE])
                });
            }
        }
    }
}
