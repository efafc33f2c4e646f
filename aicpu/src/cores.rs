//! The scheduler's side of the [`protocol`](simpler_abi::protocol), for the cores that it owns.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use simpler_abi::pmu::Group;
use simpler_abi::protocol::{self, Dispatch, Handshake, LocalContext, payload};
use simpler_abi::{
    Chip, CoreId, CoreKind, CoreSet, Cycles, Fault, Hardware, LINE, Layout, Memory, Register,
    Status, TaskId,
};
use simpler_graph::GlobalMemory;
use simpler_graph::dispatch::Job;

use crate::status::{Activity, Occupancy};

/// A read of a register shows that the writes to the same page of this many bytes have landed.
const REGISTER_PAGE: usize = 4096;

/// The hardware operations that only a scheduler's thread needs.
pub trait SchedulerHardware: Hardware + GlobalMemory {
    /// Whether a pass holds its commands back, to send them all after one store barrier. That pays
    /// where a barrier is dear.
    const BATCHES_COMMANDS: bool = false;

    /// The chip that it is on.
    fn chip(&self) -> &Chip;

    /// Whether there is a core with this id, whose registers may be used.
    fn has_core(&self, physical_id: u32) -> bool {
        physical_id < self.chip().physical_cores
    }

    /// Reads a core's register. Later reads of memory need a [`load_barrier`](Self::load_barrier).
    fn read_register(&self, physical_id: u32, register: Register) -> u32;

    /// Writes a core's register. Earlier writes to memory need a [`store_barrier`](Self::store_barrier).
    fn write_register(&self, physical_id: u32, register: Register, value: u32);

    /// Completes all earlier loads, those of registers too.
    #[inline]
    fn load_barrier(&self) {}

    /// Completes all earlier writes to memory, as the cores see them.
    #[inline]
    fn store_barrier(&self) {}

    /// Whether this step is one of those that flush lines to hear from the host, and to tell it
    /// of progress.
    #[inline]
    fn is_host_due(&self) -> bool {
        false
    }

    /// Waits until the writes to a core's command and fast-path registers have landed. They are
    /// posted, and only a read within the same 4 KB shows that: not a barrier, nor an a5's `COND`.
    fn await_register_writes(&self, physical_id: u32, read_back: Register) {
        self.read_register(physical_id, read_back);
        self.load_barrier();
    }

    /// The address of a core's register window, as the core itself reaches it.
    fn window(&self, _physical_id: u32) -> u64 {
        0
    }

    /// Reads the register at `offset` in a core's PMU window.
    fn read_pmu(&self, physical_id: u32, offset: usize) -> u32;

    /// Writes the register at `offset` in a core's PMU window.
    fn write_pmu(&self, physical_id: u32, offset: usize, value: u32);

    /// Says that ready tasks may be left for the other schedulers. On hardware they poll anyway.
    fn wake_siblings(&self) {}
}

/// A task that was given to a core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Posted {
    pub(crate) job: Job,
    pub(crate) number: Dispatch,
    pub(crate) at: Cycles,
}

#[derive(Clone, Copy, Debug)]
struct Lane {
    physical_id: u32,
    /// What its PMU's control registers held.
    pmu_controls: [u32; 2],
    next: Dispatch,
    /// What each of the two payloads holds.
    posted: [Posted; 2],
    /// Which of them runs first.
    front: usize,
}

#[derive(Debug)]
pub(crate) struct Cores {
    /// By core id. Only the owned ones are used.
    lanes: Vec<Lane>,
    owned: [CoreSet; 2],
    /// Cores between the handshake and their exit.
    open: CoreSet,
    /// Cores that have been told to exit.
    told_to_exit: CoreSet,
    /// Cores with a task.
    busy: CoreSet,
    /// Busy cores that have accepted their first task.
    acknowledged: CoreSet,
    /// Busy cores with a second task behind the first.
    doubled: CoreSet,
    /// Cores whose latest task awaits [`send_commands`](Self::send_commands).
    unsent: CoreSet,
}

impl Cores {
    pub(crate) fn new(layout: &Layout, scheduler: usize) -> Self {
        let width = layout.run.width();
        let none = CoreSet::default();
        let mut owned = [none; 2];
        for cluster in width.clusters_of(scheduler, layout.run.schedulers()) {
            for core in width.cluster(cluster) {
                owned[width.kind(core) as usize].insert(core);
            }
        }
        let nothing = Posted {
            job: Job::NONE,
            number: Dispatch(0),
            at: Cycles(0),
        };
        let lane = Lane {
            physical_id: 0,
            pmu_controls: [0; 2],
            next: Dispatch::FIRST,
            posted: [nothing; 2],
            front: 0,
        };
        let lanes = alloc::vec![lane; width.cores() as usize];
        Self {
            lanes,
            owned,
            open: none,
            told_to_exit: none,
            busy: none,
            acknowledged: none,
            doubled: none,
            unsent: none,
        }
    }

    /// Cores that have not shaken hands.
    pub(crate) fn unopened(&self) -> CoreSet {
        (self.owned[0] | self.owned[1]) - self.open - self.told_to_exit
    }

    pub(crate) fn open(&self) -> CoreSet {
        self.open
    }

    pub(crate) fn told_to_exit(&self) -> CoreSet {
        self.told_to_exit
    }

    pub(crate) fn owned(&self, kind: CoreKind) -> CoreSet {
        self.owned[kind as usize]
    }

    pub(crate) fn physical_id(&self, core: CoreId) -> u32 {
        self.lanes[core.0 as usize].physical_id
    }

    #[inline]
    pub(crate) fn next_number(&self, core: CoreId) -> Dispatch {
        self.lanes[core.0 as usize].next
    }

    #[inline]
    pub(crate) fn busy(&self) -> CoreSet {
        self.busy
    }

    #[inline]
    pub(crate) fn idle(&self, kind: CoreKind) -> CoreSet {
        self.owned[kind as usize] - self.busy
    }

    /// Busy cores that can take a second task.
    pub(crate) fn half_full(&self, kind: CoreKind) -> CoreSet {
        (self.owned[kind as usize] & self.acknowledged) - self.doubled
    }

    #[inline]
    pub(crate) fn activity(&self) -> Activity {
        match (self.acknowledged.is_empty(), self.busy.is_empty()) {
            (false, _) => Activity::Running,
            (true, false) => Activity::Posted,
            (true, true) => Activity::None,
        }
    }

    #[inline]
    pub(crate) fn occupancy(&self) -> Occupancy {
        Occupancy::new(
            CoreKind::ALL.map(|kind| !self.idle(kind).is_empty()),
            self.activity(),
        )
    }

    /// The task that has been on a core the longest, preferring those known to have started.
    pub(crate) fn oldest(&self) -> Option<(CoreId, Posted)> {
        let candidates = if self.acknowledged.is_empty() {
            self.busy
        } else {
            self.acknowledged
        };
        let front = |core: CoreId| {
            let lane = &self.lanes[core.0 as usize];
            (core, lane.posted[lane.front])
        };
        candidates
            .map(front)
            .min_by_key(|(_, posted)| posted.job.task.local())
    }

    /// Answers the handshake of `core`, if it has arrived.
    pub(crate) fn shake_hands(
        &mut self,
        hw: &impl SchedulerHardware,
        layout: &Layout,
        core: CoreId,
    ) {
        let memory = hw.memory();
        let at = Layout::handshake(core);
        let width = layout.run.width();
        memory.observe(at, LINE);
        if memory.load(at + Handshake::DONE, Acquire) != Handshake::done_word(core) {
            return;
        }
        let Handshake {
            kind, physical_id, ..
        } = memory.read(at);
        if kind != width.kind(core) as u32 || !hw.has_core(physical_id) {
            let message = format_args!(
                "core {} claims kind {kind}, physical id {physical_id}",
                core.0
            );
            return Fault::new(Status::ProtocolViolation)
                .saying(message)
                .latch(memory);
        }
        prepare_payloads(memory, layout, core, hw.window(physical_id));
        if let Some(group) = Group::of(layout.run.pmu) {
            let read = |at| hw.read_pmu(physical_id, at);
            let write = |at, value| hw.write_pmu(physical_id, at, value);
            self.lanes[core.0 as usize].pmu_controls =
                hw.chip().pmu.start(group.events(hw.chip()), read, write);
        }
        if hw.chip().has_fast_path {
            hw.write_register(physical_id, Register::FastPath, protocol::FAST_PATH_OPEN);
        }
        hw.write_register(physical_id, Register::Command, protocol::IDLE);
        // Until the core's first report, `COND` is whatever an earlier launch left, and that must
        // not pass for an event of the first task.
        let stale = hw.read_register(physical_id, Register::Cond);
        if stale == Dispatch::FIRST.ack() || stale == Dispatch::FIRST.fin() {
            self.lanes[core.0 as usize].next = Dispatch::FIRST.next();
        }
        // No command of an earlier launch may be left when the address appears.
        let page = |register| hw.chip().offset(register) / REGISTER_PAGE;
        if page(Register::Cond) == page(Register::Command) {
            hw.load_barrier();
        } else {
            hw.await_register_writes(physical_id, Register::Command);
        }
        hw.store_barrier();
        memory.store(
            at + Handshake::PAYLOADS,
            layout.address(layout.payloads(core)).0,
            Relaxed,
        );
        memory.publish(at, LINE);
        self.lanes[core.0 as usize].physical_id = physical_id;
        self.open.insert(core);
    }

    /// Starts `job`, whose payload is ready, on a core that is idle or half full.
    #[inline]
    pub(crate) fn post<H: SchedulerHardware>(
        &mut self,
        hw: &H,
        core: CoreId,
        job: Job,
        at: Cycles,
    ) {
        let lane = &mut self.lanes[core.0 as usize];
        let number = lane.next;
        lane.next = number.next();
        lane.posted[number.slot()] = Posted { job, number, at };
        if self.busy.contains(core) {
            self.doubled.insert(core);
        } else {
            self.busy.insert(core);
            lane.front = number.slot();
        }
        if H::BATCHES_COMMANDS {
            self.unsent.insert(core);
        } else {
            hw.store_barrier();
            hw.write_register(lane.physical_id, Register::Command, number.0);
        }
    }

    /// Writes the commands that [`post`](Self::post) has held back.
    #[inline]
    pub(crate) fn send_commands<H: SchedulerHardware>(&mut self, hw: &H) {
        if H::BATCHES_COMMANDS && !self.unsent.is_empty() {
            hw.store_barrier();
            for core in core::mem::take(&mut self.unsent) {
                let lane = &self.lanes[core.0 as usize];
                let latest = lane.posted[lane.next.slot() ^ 1].number;
                hw.write_register(lane.physical_id, Register::Command, latest.0);
            }
        }
    }

    /// Reads `COND` of a busy core, and calls `finished` for each task that it shows has finished,
    /// with the core's physical id.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        hw: &impl SchedulerHardware,
        core: CoreId,
        mut finished: impl FnMut(Posted, u32),
    ) {
        let lane = &mut self.lanes[core.0 as usize];
        let cond = hw.read_register(lane.physical_id, Register::Cond);
        loop {
            let front = lane.posted[lane.front & 1];
            let behind = lane.posted[!lane.front & 1].number;
            if cond == front.number.ack() {
                return self.acknowledged.insert(core);
            }
            let doubled = self.doubled.contains(core);
            let overtaken = doubled && (cond == behind.ack() || cond == behind.fin());
            if cond != front.number.fin() && !overtaken {
                return;
            }
            hw.load_barrier();
            finished(front, lane.physical_id);
            self.acknowledged.remove(core);
            if !doubled {
                return self.busy.remove(core);
            }
            self.doubled.remove(core);
            lane.front ^= 1;
        }
    }

    /// Tells each open core to exit, and closes the windows of those that have. A task that has not
    /// started never will.
    pub(crate) fn tell_to_exit(&mut self, hw: &impl SchedulerHardware, layout: &Layout) {
        for core in self.open {
            let physical_id = self.physical_id(core);
            let has_exited = hw.read_register(physical_id, Register::Cond) == protocol::COND_EXITED;
            match (self.told_to_exit.contains(core), has_exited) {
                (false, false) => {
                    hw.write_register(physical_id, Register::Command, protocol::EXIT);
                    self.told_to_exit.insert(core);
                }
                (true, true) => {
                    hw.write_register(physical_id, Register::Command, protocol::IDLE);
                    self.close(hw, layout, core);
                    self.open.remove(core);
                }
                // It has yet to exit, or to replace the last launch's report.
                _ => {}
            }
        }
    }

    /// Closes the windows of the cores that have not exited, and then lets all return. That is the
    /// order known to work on silicon, and it is free, since a launch lasts until its last core returns.
    pub(crate) fn retire(&self, hw: &impl SchedulerHardware, layout: &Layout) {
        for core in self.open {
            self.close(hw, layout, core);
        }
        release(hw.memory(), self.open | self.told_to_exit);
    }

    /// Leaves the PMU and the fast path of `core` as they were found.
    fn close(&self, hw: &impl SchedulerHardware, layout: &Layout, core: CoreId) {
        let lane = &self.lanes[core.0 as usize];
        if layout.run.pmu != 0 {
            let pmu = hw.chip().pmu;
            pmu.stop(lane.pmu_controls, |at, value| {
                hw.write_pmu(lane.physical_id, at, value)
            });
            // These writes are posted too, each to a page of its own.
            for (at, _) in pmu.controls {
                hw.read_pmu(lane.physical_id, *at);
            }
        }
        if hw.chip().has_fast_path {
            close_fast_path(hw, lane.physical_id);
        } else {
            hw.await_register_writes(lane.physical_id, Register::Command);
        }
    }
}

fn close_fast_path(hw: &impl SchedulerHardware, physical_id: u32) {
    hw.write_register(physical_id, Register::FastPath, protocol::FAST_PATH_CLOSE);
    // The command register lies behind the path that has just been closed.
    hw.await_register_writes(physical_id, Register::FastPath);
}

/// Closes the fast path of each core that has been answered and not released, for a thread that
/// is about to end the process under their schedulers.
pub fn close_fast_paths(hw: &impl SchedulerHardware, layout: &Layout) {
    let memory = hw.memory();
    for core in layout.run.width().core_ids() {
        let handshake: Handshake = memory.read(Layout::handshake(core));
        let (released, bit) = Layout::release_bit(core);
        let is_open = handshake.payloads != 0 && memory.load(released, Acquire) & bit == 0;
        if is_open && hw.chip().has_fast_path && hw.has_core(handshake.physical_id) {
            close_fast_path(hw, handshake.physical_id);
        }
    }
}

/// Lets `cores`, whose windows are closed, return from their entry.
fn release(memory: &(impl Memory + ?Sized), cores: CoreSet) {
    let mut words = [0; CoreSet::CAPACITY.div_ceil(64)];
    for (at, bit) in cores.map(Layout::release_bit) {
        words[at.0 - Layout::RELEASED.0] |= bit;
    }
    for (index, bits) in words.into_iter().enumerate().filter(|(_, bits)| *bits != 0) {
        memory.update(Layout::RELEASED + index, |others| others | bits);
        memory.publish(Layout::RELEASED + index, 1);
    }
}

/// Writes the parts of a core's payloads that are the same for every task.
fn prepare_payloads(memory: &(impl Memory + ?Sized), layout: &Layout, core: CoreId, window: u64) {
    let global = layout.global_context(core);
    let sub_block = layout.run.width().place(core).1.saturating_sub(1);
    memory.write(global, &[u64::from(sub_block), 0, 0, window]);
    memory.publish(global, LINE);
    for at in [Dispatch(0), Dispatch(1)].map(|number| layout.payload(core, number)) {
        let local = at + payload::LOCAL_CONTEXT;
        memory.store(
            at + payload::LOCAL_CONTEXT_ARG,
            layout.address(local).0,
            Relaxed,
        );
        memory.store(
            at + payload::GLOBAL_CONTEXT_ARG,
            layout.address(global).0,
            Relaxed,
        );
        memory.write(
            local,
            &LocalContext {
                block_index: 0,
                block_count: 1,
                completion: [0; 4],
                task: TaskId::NONE.to_bits(),
            },
        );
    }
}
