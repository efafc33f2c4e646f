//! Drives one scheduler step by step, with the test playing the cores and the clock.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simpler_abi::protocol::{Handshake, payload};
use simpler_abi::{
    Chip, CoreId, CoreKind, Cycles, Fault, Hardware, Layout, Memory, Nanos, Register,
    RunDescription, Step, TaskForm, TaskId,
};
use simpler_aicpu::{Scheduler, SchedulerHardware, close_fast_paths};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::{Header, Slots};

use Access::{LoadBarrier, Read, StoreBarrier, Write};
use Register::{Command, Cond, FastPath};

const FIN: u32 = 1 << 31;
/// The physical id of the only AIC; the AIVs have the next two.
const AIC: u32 = 7;

struct Bench {
    chip: Chip,
    layout: Layout,
    arena: Vec<AtomicU64>,
    now: Cell<u64>,
    conds: [Cell<u32>; 3],
    /// What was written to the AIC's registers.
    writes: RefCell<Vec<(Register, u32)>>,
    /// All that was done to any core's registers.
    accesses: RefCell<Vec<Access>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Read(u32, Register),
    Write(u32, Register, u32),
    StoreBarrier,
    /// With the cores that had been released by then.
    LoadBarrier(u64),
}

impl simpler_graph::IdentityMapped for Bench {}

impl Hardware for Bench {
    type Memory = [AtomicU64];

    fn memory(&self) -> &[AtomicU64] {
        &self.arena
    }

    fn counter(&self) -> Cycles {
        Nanos(self.now.get()).to_cycles(self.chip.counter_hz)
    }
}

impl SchedulerHardware for Bench {
    const BATCHES_COMMANDS: bool = true;

    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn read_pmu(&self, _: u32, _: usize) -> u32 {
        unreachable!("no run here counts")
    }

    fn write_pmu(&self, _: u32, _: usize, _: u32) {
        unreachable!("no run here counts")
    }

    fn read_register(&self, physical_id: u32, register: Register) -> u32 {
        self.accesses.borrow_mut().push(Read(physical_id, register));
        self.conds[(physical_id - AIC) as usize].get()
    }

    fn write_register(&self, physical_id: u32, register: Register, value: u32) {
        self.accesses
            .borrow_mut()
            .push(Write(physical_id, register, value));
        self.writes
            .borrow_mut()
            .extend((physical_id == AIC).then_some((register, value)));
    }

    fn load_barrier(&self) {
        self.accesses
            .borrow_mut()
            .push(LoadBarrier(self.released()));
    }

    fn store_barrier(&self) {
        self.accesses.borrow_mut().push(StoreBarrier);
    }
}

impl Bench {
    /// One cluster, a timeout of one second, and three independent AIC tasks.
    fn new(chip: Chip) -> (Self, Scheduler) {
        Self::with_tasks(chip, CoreKind::Aic)
    }

    fn with_tasks(chip: Chip, kind: CoreKind) -> (Self, Scheduler) {
        let run = RunDescription {
            kernels: 1,
            scheduler_timeout: chip.counter_hz,
            ..RunDescription::MINIMAL
        };
        let layout = Layout::new(run).unwrap();
        let arena: Vec<_> = (0..layout.end.0).map(|_| AtomicU64::new(0)).collect();
        let memory = &arena[..];
        let mut queues = ReadyQueues::new(&layout, 1);
        for task in [0, 1, 2].map(|local| TaskId::new(0, local)) {
            let header = Header::plain(TaskForm::single(kind, 0));
            Slots::new(memory, &layout).open(task, header, &[], 0);
            queues.push(memory, &layout, header.queue, task);
        }
        memory.store(Layout::GATE, 1, Relaxed);
        memory.store(Layout::TOTAL, 4, Relaxed);
        let scheduler = Scheduler::new(&layout, 0);
        let conds = [(); 3].map(|()| Cell::new(u32::MAX));
        (
            Self {
                chip,
                layout,
                arena,
                now: Cell::new(1000),
                conds,
                writes: RefCell::default(),
                accesses: RefCell::default(),
            },
            scheduler,
        )
    }

    fn shake_hands(&self, physical_ids: [u32; 3]) {
        for (core, physical_id) in (0..).zip(physical_ids) {
            let hello = Handshake {
                reserved: 0,
                done: core + 1,
                payloads: 0,
                kind: core.min(1),
                physical_id,
            };
            self.memory().write(Layout::handshake(CoreId(core)), &hello);
        }
    }

    fn started(chip: Chip) -> (Self, Scheduler) {
        let (bench, mut scheduler) = Self::new(chip);
        bench.shake_hands([AIC, AIC + 1, AIC + 2]);
        while scheduler.step(&bench) == Step::Busy {}
        (bench, scheduler)
    }

    /// Sets the AIC's `COND`, and returns the commands that follow.
    fn report(&self, scheduler: &mut Scheduler, cond: u32) -> Vec<u32> {
        self.writes.take();
        self.conds[0].set(cond);
        while scheduler.step(self) == Step::Busy {}
        self.writes
            .take()
            .into_iter()
            .map(|write| write.1)
            .collect()
    }

    fn released(&self) -> u64 {
        self.memory().load(Layout::RELEASED, Relaxed)
    }

    fn finished(&self) -> [bool; 3] {
        let slots = Slots::new(self.memory(), &self.layout);
        [0, 1, 2].map(|local| slots.is_finished(TaskId::new(0, local)))
    }

    fn payload_tasks(&self) -> [u64; 2] {
        let first = self.layout.payloads(CoreId(0));
        [0, 1].map(|slot| {
            self.memory()
                .load(first + slot * 64 + payload::TASK, Relaxed)
        })
    }

    /// Steps once a millisecond until the run fails, and returns when and why.
    fn time_out(&self, scheduler: &mut Scheduler) -> (u32, Fault) {
        let failure = (1..5000).find_map(|millis| {
            self.now.update(|now| now + 1_000_000);
            scheduler.step(self);
            Some((millis, Fault::latched(self.memory())?))
        });
        failure.unwrap()
    }
}

#[test]
fn a_core_is_opened_before_its_first_task() {
    let (bench, _) = Bench::started(Chip::A2A3);
    let expected = [
        (Register::FastPath, 0xE),
        (Register::Command, 0x7FFF_FFFD),
        (Register::Command, 1),
    ];
    assert_eq!(bench.writes.take(), expected);
    assert_eq!(Bench::started(Chip::A5).0.writes.take(), expected[1..]);
}

#[test]
fn a_second_task_is_posted_only_after_the_first_is_acknowledged() {
    let (bench, mut scheduler) = Bench::started(Chip::A5);
    assert_eq!(bench.report(&mut scheduler, u32::MAX), []);
    assert_eq!(bench.report(&mut scheduler, 1), [2]);
    assert_eq!(bench.report(&mut scheduler, 1), []);
    assert_eq!(bench.payload_tasks(), [1, 0]);
    assert_eq!(bench.finished(), [false; 3]);
}

#[test]
fn pending_ack_implies_running_fin() {
    let (bench, mut scheduler) = Bench::started(Chip::A5);
    bench.report(&mut scheduler, 1);
    assert_eq!(bench.report(&mut scheduler, 2), [3]);
    assert_eq!(bench.finished(), [true, false, false]);
    assert_eq!(bench.payload_tasks(), [1, 2]);
}

#[test]
fn pending_fin_finishes_both() {
    let (bench, mut scheduler) = Bench::started(Chip::A5);
    bench.report(&mut scheduler, 1);
    assert_eq!(bench.report(&mut scheduler, 2 | FIN), [3]);
    assert_eq!(bench.finished(), [true, true, false]);
}

#[test]
fn a_command_that_the_core_has_not_seen_is_not_overwritten() {
    let (bench, mut scheduler) = Bench::started(Chip::A5);
    bench.report(&mut scheduler, 1);
    assert_eq!(bench.report(&mut scheduler, 1 | FIN), []);
    assert_eq!(bench.finished(), [true, false, false]);
}

#[test]
fn the_run_ends_when_every_core_has_exited() {
    let (bench, mut scheduler) = Bench::started(Chip::A2A3);
    bench.report(&mut scheduler, 1 | FIN);
    bench.report(&mut scheduler, 2 | FIN);
    assert_eq!(bench.report(&mut scheduler, 3 | FIN), [0x7FFF_FFF0]);
    assert_eq!(
        bench.report(&mut scheduler, 0xFFFF_FFFE),
        [0x7FFF_FFFD, 0xF]
    );
    assert_eq!(scheduler.step(&bench), Step::Idle);
    bench.conds.iter().for_each(|cond| cond.set(0xFFFF_FFFE));
    assert_eq!(scheduler.step(&bench), Step::Done);
}

#[test]
fn the_last_launchs_exit_does_not_pass_for_this_ones() {
    let (bench, mut scheduler) = Bench::started(Chip::A5);
    bench.conds[1].set(0xFFFF_FFFE);
    for number in 1..=3 {
        bench.report(&mut scheduler, number | FIN);
    }
    bench.conds[2].set(0xFFFF_FFFE);
    bench.report(&mut scheduler, 0xFFFF_FFFE);
    assert_eq!(scheduler.step(&bench), Step::Idle);
    assert!(scheduler.has_live_cores());
    for (cond, step) in [(u32::MAX, Step::Idle), (0xFFFF_FFFE, Step::Done)] {
        bench.conds[1].set(cond);
        assert_eq!(scheduler.step(&bench), step);
    }
    assert!(!scheduler.has_live_cores());
}

#[test]
fn what_an_earlier_launch_left_in_cond_does_not_pass_for_an_event_of_a_task() {
    for stale in [1, 1 | FIN, 2, 2 | FIN] {
        let (bench, mut scheduler) = Bench::new(Chip::A5);
        bench.conds[0].set(stale);
        bench.shake_hands([AIC, AIC + 1, AIC + 2]);
        let [_opening, first] = bench.report(&mut scheduler, stale)[..] else {
            panic!("a second task was posted on the word of {stale:#x}");
        };
        assert_eq!(bench.finished(), [false; 3]);
        assert_eq!(bench.report(&mut scheduler, first | FIN), [first + 1]);
        assert_eq!(bench.finished(), [true, false, false]);
    }
}

#[test]
fn a_timeout_lasts_as_long_on_both_chips() {
    for chip in [Chip::A2A3, Chip::A5] {
        let (bench, mut scheduler) = Bench::started(chip);
        bench.report(&mut scheduler, 1 | FIN);
        let (millis, fault) = bench.time_out(&mut scheduler);
        assert_eq!(
            (millis, fault.status, fault.stall, fault.task, fault.core),
            (1000, 100, 1, 1, 0)
        );
    }
}

#[test]
fn a_silent_core_is_named() {
    let (bench, mut scheduler) = Bench::new(Chip::A5);
    bench.shake_hands([AIC, AIC + 1, AIC + 2]);
    bench
        .memory()
        .store(Layout::handshake(CoreId(2)), 0, Relaxed);
    let (_, fault) = bench.time_out(&mut scheduler);
    assert_eq!((fault.status, fault.stall, fault.core), (100, 99, 2));
}

#[test]
fn a_physical_id_beyond_the_chip_is_refused() {
    let (bench, mut scheduler) = Bench::new(Chip::A2A3);
    bench.shake_hands([AIC, AIC + 1, 75]);
    let (_, fault) = bench.time_out(&mut scheduler);
    assert_eq!(
        (fault.status, fault.message.as_str()),
        (201, "core 2 claims kind 1, physical id 75")
    );
}

#[test]
fn a_pass_pays_one_store_barrier_and_a_load_barrier_only_for_a_fin() {
    let (bench, mut scheduler) = Bench::with_tasks(Chip::A5, CoreKind::Aiv);
    bench.shake_hands([AIC, AIC + 1, AIC + 2]);
    while scheduler.step(&bench) == Step::Busy {}
    let looks = [Read(AIC + 1, Cond), Read(AIC + 2, Cond)];
    let posts = [Write(AIC + 1, Command, 1), Write(AIC + 2, Command, 1)];
    let expected = [&[StoreBarrier][..], &posts, &looks].concat();
    assert!(bench.accesses.take().ends_with(&expected));

    bench.conds[2].set(1 | FIN);
    scheduler.step(&bench);
    let refill = [LoadBarrier(0), StoreBarrier, Write(AIC + 2, Command, 2)];
    assert_eq!(bench.accesses.take(), [&looks[..], &refill].concat());
}

#[test]
fn cores_are_released_together_after_every_close_has_been_read_back() {
    let (bench, mut scheduler) = Bench::started(Chip::A2A3);
    for number in 1..=3 {
        bench.report(&mut scheduler, number | FIN);
    }
    bench.accesses.take();
    bench.report(&mut scheduler, 0xFFFF_FFFE);
    let expected = [
        Read(AIC, Cond),
        Write(AIC, Command, 0x7FFF_FFFD),
        Write(AIC, FastPath, 0xF),
        Read(AIC, FastPath),
        LoadBarrier(0),
    ];
    assert_eq!(bench.accesses.take()[..5], expected);
    assert_eq!(bench.released(), 0);
    bench.conds.iter().for_each(|cond| cond.set(0xFFFF_FFFE));
    assert_eq!(scheduler.step(&bench), Step::Done);
    let last = [Read(AIC + 2, FastPath), LoadBarrier(0)];
    assert!(bench.accesses.take().ends_with(&last));
    assert_eq!(bench.released(), 0b111);
}

#[test]
fn a_hung_cores_fast_path_is_closed_all_the_same() {
    let (bench, mut scheduler) = Bench::started(Chip::A2A3);
    bench.time_out(&mut scheduler);
    while scheduler.step(&bench) != Step::Done {
        bench.now.update(|now| now + 100_000_000);
    }
    assert!(
        bench
            .writes
            .take()
            .ends_with(&[(Command, 0x7FFF_FFF0), (FastPath, 0xF)])
    );
    assert!(scheduler.has_live_cores());
    assert_eq!(bench.released(), 0b111);
}

#[test]
fn a_panic_closes_the_fast_paths_that_are_open() {
    let (bench, mut scheduler) = Bench::new(Chip::A2A3);
    bench.shake_hands([AIC, AIC + 1, AIC + 2]);
    bench
        .memory()
        .store(Layout::handshake(CoreId(2)), 0, Relaxed);
    while scheduler.step(&bench) == Step::Busy {}
    bench.memory().store(Layout::RELEASED, 1, Relaxed);
    bench.accesses.take();
    close_fast_paths(&bench, &bench.layout);
    let expected = [
        Write(AIC + 1, FastPath, 0xF),
        Read(AIC + 1, FastPath),
        LoadBarrier(1),
    ];
    assert_eq!(bench.accesses.take(), expected);
}
