//! A scheduler on the cores and its AIC, which pass two payloads back and forth by two signals.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use simpler_abi::protocol::{self, Call, Dispatch, Handshake, payload};
use simpler_abi::{
    CoreId, CoreKind, Cycles, Hardware, Layout, Memory, Mode, RunDescription, TaskForm, TaskId,
    Word,
};
use simpler_aicore::{Core, CoreHardware, CoreScheduler};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::{Header, Slots};

use crate::{Arena, check, spawn, task};

const AIC: CoreId = CoreId(0);
const SCHEDULER: CoreId = CoreId(1);
/// One more than there are payloads.
const TASKS: u32 = 3;

/// The word that a task's kernel sets.
fn output(task: TaskId) -> Word {
    Word(task.local() as usize)
}

struct Cluster {
    arena: Arc<Arena>,
    layout: Layout,
    command: AtomicU32,
    /// The task that each kernel found in its payload.
    ran: Mutex<Vec<u64>>,
}

impl simpler_graph::IdentityMapped for Cluster {}

impl Hardware for Cluster {
    type Memory = Arena;

    fn memory(&self) -> &Arena {
        &self.arena
    }

    fn counter(&self) -> Cycles {
        Cycles(1)
    }
}

impl CoreHardware for Cluster {
    type Uncached = Arena;

    fn uncached(&self) -> &Arena {
        &self.arena
    }

    fn physical_id(&self) -> u32 {
        0
    }

    fn command(&self) -> u32 {
        self.command.load(Relaxed)
    }

    fn report(&self, _: u32) {}

    fn await_write_backs(&self) {}

    fn call(&self, _: Call, at: Word) -> simpler_graph::Result {
        let task = self.arena.load(at + payload::TASK, Relaxed);
        self.ran.lock().unwrap().push(task);
        self.arena
            .store(output(TaskId::from_bits(task)), 1, Relaxed);
        Ok(())
    }
}

impl Cluster {
    fn new() -> Self {
        let run = RunDescription {
            mode: Mode::OnCores as u32,
            kernels: 1,
            ..RunDescription::MINIMAL
        };
        let layout = Layout::new(run).unwrap();
        let signals = [layout.posted(AIC), layout.done(AIC)];
        let payloads = [0, 1].map(|number| layout.payload(AIC, Dispatch(number)) + payload::TASK);
        let outputs = (0..TASKS).map(task).map(output);
        let arena = Arena::up_to(layout.end, outputs.chain(signals).chain(payloads));
        let mut roots = ReadyQueues::new(&layout, run.schedulers());
        for task in (0..TASKS).map(task) {
            let header = Header::plain(TaskForm::single(CoreKind::Aic, 0));
            Slots::new(&*arena, &layout).open(task, header, &[], 0);
            roots.push(&*arena, &layout, header.queue, task);
        }
        Self {
            arena,
            layout,
            command: protocol::IDLE.into(),
            ran: Mutex::default(),
        }
    }

    fn answer(&self, core: CoreId) {
        let payloads = self.layout.address(self.layout.payloads(core));
        self.arena.store(
            Layout::handshake(core) + Handshake::PAYLOADS,
            payloads.0,
            Relaxed,
        );
    }

    /// Makes one pass, and returns how many tasks have finished. Their outputs must be there.
    fn pass(&self, scheduler: &mut CoreScheduler) -> usize {
        scheduler.step(self);
        let slots = Slots::new(&*self.arena, &self.layout);
        let finished = (0..TASKS).map(task).filter(|task| slots.is_finished(*task));
        let check =
            |task: &TaskId| assert_eq!(self.arena.load(output(*task), Relaxed), 1, "{task}");
        finished.inspect(check).count()
    }
}

fn race() {
    let cluster = Arc::new(Cluster::new());
    let mut scheduler = Box::new(CoreScheduler::new(&cluster.layout, 0));
    let mut aic = Core::new(&cluster.layout, AIC);
    let mut step_both = || (scheduler.step(&*cluster), aic.step(&*cluster));
    step_both();
    cluster.answer(AIC);
    cluster.answer(SCHEDULER);
    step_both();
    cluster.command.store(protocol::BOOTSTRAP, Relaxed);
    step_both();
    cluster.command.store(protocol::START, Relaxed);

    let shared = Arc::clone(&cluster);
    let core = spawn(move || {
        (0..TASKS).for_each(|_| _ = aic.step(&*shared));
        aic
    });
    (0..2).for_each(|_| _ = cluster.pass(&mut scheduler));
    let mut aic = core.join().unwrap();
    assert!((0..8).any(|_| {
        aic.step(&*cluster);
        cluster.pass(&mut scheduler) == TASKS as usize
    }));
    let expected = Vec::from_iter((0..TASKS).map(|local| task(local).to_bits()));
    assert_eq!(*cluster.ran.lock().unwrap(), expected);
}

#[test]
fn a_signal_brings_its_payload_and_its_echo_the_kernels_output() {
    check(3, || spawn(race).join().unwrap());
}
