//! Two AICPU schedulers, each with one AIC, and two tasks that each need both AICs at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use simpler_abi::protocol::{self, Dispatch, Handshake, Part, payload};
use simpler_abi::{
    Chip, CoreId, CoreKind, Cycles, Hardware, Layout, Memory, Queue, Register, RunDescription,
    TaskForm,
};
use simpler_aicpu::{Scheduler, SchedulerHardware};
use simpler_graph::ReadyQueues;
use simpler_graph::dispatch::Extras;
use simpler_graph::readiness::{Header, Slots};

use crate::{Arena, check, spawn, task};

const ORCHESTRATOR: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Block {
    core: u32,
    number: Dispatch,
    task: u64,
    index: u16,
}

/// A core's physical id is its id. A block ends only once the other of its task has started.
struct Machine {
    arena: Arc<Arena>,
    layout: Layout,
    started: Mutex<Vec<Block>>,
}

impl simpler_graph::IdentityMapped for Machine {}

impl Hardware for Machine {
    type Memory = Arena;

    fn memory(&self) -> &Arena {
        &self.arena
    }

    fn counter(&self) -> Cycles {
        Cycles(1)
    }
}

impl SchedulerHardware for Machine {
    const BATCHES_COMMANDS: bool = true;

    fn chip(&self) -> &Chip {
        &Chip::A5
    }

    fn read_pmu(&self, _: u32, _: usize) -> u32 {
        unreachable!("the run does not count")
    }

    fn write_pmu(&self, _: u32, _: usize, _: u32) {
        unreachable!("the run does not count")
    }

    fn read_register(&self, core: u32, _: Register) -> u32 {
        let started = self.started.lock().unwrap();
        match started.iter().rfind(|block| block.core == core) {
            None => protocol::COND_IDLE,
            Some(own) if started.iter().filter(|it| it.task == own.task).count() < 2 => {
                own.number.ack()
            }
            Some(own) => own.number.fin(),
        }
    }

    fn write_register(&self, core: u32, _: Register, command: u32) {
        if command < protocol::EXIT {
            let number = Dispatch(command);
            let at = self.layout.payload(CoreId(core), number);
            let block = Block {
                core,
                number,
                task: self.arena.load(at + payload::TASK, Relaxed),
                index: self.arena.read::<Part>(at + payload::PART).block,
            };
            self.started.lock().unwrap().push(block);
        }
    }
}

impl Machine {
    fn new() -> Self {
        let run = RunDescription {
            clusters: 2,
            threads: 3,
            kernels: 1,
            ..RunDescription::MINIMAL
        };
        let layout = Layout::new(run).unwrap();
        let head = layout.queue(ORCHESTRATOR, Queue::SlowPath).head;
        let arena = Arena::up_to(layout.end, [Layout::GANG_RESERVATION, head]);
        for core in run.width().core_ids() {
            let handshake = Handshake {
                reserved: 0,
                done: core.0 + 1,
                payloads: 0,
                kind: run.width().kind(core) as u32,
                physical_id: core.0,
            };
            arena.write(Layout::handshake(core), &handshake);
        }
        let form = TaskForm {
            blocks: 2,
            ..TaskForm::single(CoreKind::Aic, 0)
        };
        let header = Header {
            queue: Queue::SlowPath,
            has_extras: true,
            ..Header::plain(form)
        };
        let mut extras = Extras::default();
        extras.options.sync_start = 1;
        let slots = Slots::new(&*arena, &layout);
        let mut queues = ReadyQueues::new(&layout, ORCHESTRATOR);
        for task in [task(0), task(1)] {
            slots.set_extras(task, &header, &extras);
            slots.open(task, header, &[], 0);
            queues.push(&*arena, &layout, header.queue, task);
        }
        arena.store(Layout::HAS_SLOW_TASKS, 1, Relaxed);
        arena.store(Layout::GATE, 1, Relaxed);
        Self {
            arena,
            layout,
            started: Mutex::default(),
        }
    }

    fn has_finished(&self) -> bool {
        let slots = Slots::new(&*self.arena, &self.layout);
        slots.is_finished(task(0)) && slots.is_finished(task(1))
    }
}

fn race() {
    let machine = Arc::new(Machine::new());
    let schedulers = [0, 1].map(|thread| {
        let mut scheduler = Box::new(Scheduler::new(&machine.layout, thread));
        // It starts, shakes hands with its cores, and passes the gate.
        (0..3).for_each(|_| _ = scheduler.step(&*machine));
        scheduler
    });
    let threads = schedulers.map(|mut scheduler| {
        let machine = Arc::clone(&machine);
        spawn(move || {
            (0..3).for_each(|_| _ = scheduler.step(&*machine));
            scheduler
        })
    });
    let mut schedulers = threads.map(|thread| thread.join().unwrap());
    let has_finished = (0..16).any(|turn| {
        schedulers[turn % 2].step(&*machine);
        machine.has_finished()
    });
    let started = machine.started.lock().unwrap();
    assert!(has_finished, "they wait for each other: {started:?}");
    let mut blocks = Vec::from_iter(started.iter().map(|block| (block.task, block.index)));
    blocks.sort();
    let [first, second] = [task(0), task(1)].map(|task| task.to_bits());
    assert_eq!(blocks, [(first, 0), (first, 1), (second, 0), (second, 1)]);
}

#[test]
fn rival_synchronised_starts_take_the_cores_in_turn_and_start_each_block_once() {
    check(2, || spawn(race).join().unwrap());
}
