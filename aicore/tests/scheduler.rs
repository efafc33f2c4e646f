//! Drives the on-core scheduler step by step, on hardware that logs what goes through its cache.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Relaxed};

use simpler_abi::protocol::{self, Call, Dispatch, Handshake, payload};
use simpler_abi::record::PhaseRecord;
use simpler_abi::{
    CoreId, CoreKind, Cycles, Hardware, LINE, Layout, Memory, Mode, Queue, RunDescription, Step,
    Stream, TaskForm, TaskId, Word, words_of,
};
use simpler_aicore::{CoreHardware, CoreScheduler};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::{Header, Slots};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Event {
    Store(usize),
    Publish(Range<usize>),
    Signal(Word),
}

struct Bench {
    layout: Layout,
    arena: Vec<AtomicU64>,
    now: Cell<u64>,
    command: Cell<u32>,
    log: RefCell<Vec<Event>>,
}

impl simpler_graph::IdentityMapped for Bench {}

impl Memory for Bench {
    fn load(&self, at: Word, order: Ordering) -> u64 {
        self.arena[at.0].load(order)
    }

    fn store(&self, at: Word, value: u64, order: Ordering) {
        self.log.borrow_mut().push(Event::Store(at.0));
        self.arena[at.0].store(value, order);
    }

    fn compare_and_swap(&self, _: Word, _: u64, _: u64) -> Result<(), u64> {
        panic!("a swap through a core's cache is not atomic")
    }

    fn publish(&self, at: Word, words: usize) {
        self.log
            .borrow_mut()
            .push(Event::Publish(at.0..at.0 + words));
    }
}

impl Hardware for Bench {
    type Memory = Self;

    fn memory(&self) -> &Self {
        self
    }

    fn counter(&self) -> Cycles {
        Cycles(self.now.get())
    }
}

impl CoreHardware for Bench {
    type Uncached = [AtomicU64];

    fn uncached(&self) -> &[AtomicU64] {
        &self.arena
    }

    fn signal(&self, at: Word, value: u32, _: CoreId) {
        self.log.borrow_mut().push(Event::Signal(at));
        self.arena[at.0].store(value.into(), Relaxed);
    }

    fn physical_id(&self) -> u32 {
        0
    }

    fn command(&self) -> u32 {
        self.command.get()
    }

    fn report(&self, _: u32) {}

    fn await_write_backs(&self) {}

    fn call(&self, _: Call, _: Word) -> simpler_graph::Result {
        Ok(())
    }
}

impl Bench {
    /// Independent AIC tasks, and a scheduler that has shaken hands for each cluster.
    fn new<const CLUSTERS: usize>(tasks: u32) -> (Self, [CoreScheduler; CLUSTERS]) {
        let run = RunDescription {
            mode: Mode::OnCores as u32,
            clusters: CLUSTERS as u32,
            kernels: 1,
            swimlane_level: 3,
            record_capacity: 8,
            ..RunDescription::MINIMAL
        };
        let layout = Layout::new(run).unwrap();
        let arena: Vec<_> = (0..layout.end.0).map(|_| AtomicU64::new(0)).collect();
        let memory = &arena[..];
        let mut roots = ReadyQueues::new(&layout, run.schedulers());
        for task in (0..tasks).map(|local| TaskId::new(0, local)) {
            let header = Header::plain(TaskForm::single(CoreKind::Aic, 0));
            Slots::new(memory, &layout).open(task, header, &[], 0);
            roots.push(memory, &layout, header.queue, task);
        }
        let bench = Self {
            layout,
            arena,
            now: Cell::new(100),
            command: Cell::new(protocol::IDLE),
            log: RefCell::default(),
        };
        let schedulers = std::array::from_fn(|cluster| {
            let layout = &bench.layout;
            let own = run.width().cluster(cluster as u32)[1];
            let mut scheduler = CoreScheduler::new(layout, cluster as u32);
            scheduler.step(&bench);
            bench.store(
                Layout::handshake(own) + Handshake::PAYLOADS,
                layout.address(layout.payloads(own)).0,
                Relaxed,
            );
            scheduler.step(&bench);
            scheduler
        });
        (bench, schedulers)
    }

    /// One step under `command` at time `now`, and what it logged.
    fn step(&self, scheduler: &mut CoreScheduler, command: u32, now: u64) -> Vec<Event> {
        self.command.set(command);
        self.now.set(now);
        self.log.take();
        scheduler.step(self);
        self.log.take()
    }

    fn snapshot(&self) -> Vec<u64> {
        self.arena.iter().map(|word| word.load(Relaxed)).collect()
    }
}

#[test]
fn a_trace_is_published_before_its_slot_turns_ready() {
    let (bench, [mut scheduler]) = Bench::new(2);
    bench.step(&mut scheduler, protocol::BOOTSTRAP, 200);
    let log = bench.step(&mut scheduler, protocol::START, 300);
    let ready = Event::Signal(bench.layout.posted(CoreId(0)));
    let signals = Vec::from_iter((0..log.len()).filter(|&index| log[index] == ready));
    assert_eq!(signals.len(), 2);
    for (number, signal) in (1..).zip(signals) {
        let slot = bench.layout.payload(CoreId(0), Dispatch(number));
        assert_eq!(bench.load(slot + payload::DISPATCHED, Relaxed), 300);
        for (index, event) in log.iter().enumerate() {
            if let Event::Store(word) = event
                && (slot.0..slot.0 + payload::WORDS).contains(word)
            {
                let publishes =
                    |it: &Event| matches!(it, Event::Publish(words) if words.contains(word));
                assert!(
                    index < signal && log[index..signal].iter().any(publishes),
                    "word {word}: {log:?}"
                );
            }
        }
    }
}

#[test]
fn bootstrap_writes_only_lines_of_its_own() {
    let (bench, schedulers) = Bench::new::<3>(3);
    let layout = &bench.layout;
    let mut taken = BTreeSet::new();
    // Only uncached atomics change the bitmaps, so no write-back can undo another's bit.
    let bitmaps = BTreeSet::from([Layout::HAS_WORK, Layout::HAS_IDLE_CORE].map(|at| at.0 / LINE));
    for (agent, mut scheduler) in layout.run.dispatchers().zip(schedulers) {
        let before = bench.snapshot();
        let log = bench.step(&mut scheduler, protocol::BOOTSTRAP, 200);
        let after = bench.snapshot();
        let cached = BTreeSet::from_iter(log.iter().filter_map(|event| match event {
            Event::Store(word) => Some(word / LINE),
            _ => None,
        }));
        let changed = (0..after.len())
            .filter(|&word| before[word] != after[word])
            .map(|word| word / LINE);
        let written = &(&BTreeSet::from_iter(changed) - &bitmaps) | &cached;

        let inbox = layout.queue(agent, Queue::Aic);
        let records = layout.stream(Stream::Phases(agent)).unwrap();
        let own = [
            inbox.tail,
            inbox.cell(0),
            layout.occupancy(agent),
            records.cursors,
            records.data,
        ];
        assert!(
            written.is_subset(&own.iter().map(|at| at.0 / LINE).collect()),
            "{written:?}"
        );
        assert!(written.into_iter().all(|line| taken.insert(line)));
        assert_eq!(ReadyQueues::depth(&bench, layout, agent, Queue::Aic), 1);
    }
}

#[test]
fn idle_passes_merge_into_one_record() {
    let (bench, [mut scheduler]) = Bench::new(1);
    bench.step(&mut scheduler, protocol::BOOTSTRAP, 200);
    bench.step(&mut scheduler, protocol::START, 300);
    for now in 400..10_000 {
        bench.now.set(now);
        assert_eq!(scheduler.step(&bench), Step::Idle);
    }
    bench.store(bench.layout.done(CoreId(0)), 1, Relaxed);
    for now in 10_000..20_000 {
        bench.step(&mut scheduler, protocol::START, now);
    }
    bench.step(&mut scheduler, protocol::EXIT, 20_000);

    let ring = bench
        .layout
        .stream(Stream::Phases(bench.layout.run.dispatchers().start))
        .unwrap();
    let records = (0..bench.load(ring.cursors, Relaxed) as usize).map(|index| {
        let record: PhaseRecord = bench.read(ring.data + index * words_of::<PhaseRecord>());
        (record.kind, record.start, record.end)
    });
    let expected = [
        (PhaseRecord::BOOTSTRAP, 200, 200),
        (PhaseRecord::DISPATCH, 300, 300),
        (PhaseRecord::IDLE, 400, 10_000),
        (PhaseRecord::COMPLETE, 10_000, 10_000),
        (PhaseRecord::IDLE, 10_001, 20_000),
    ];
    assert_eq!(Vec::from_iter(records), expected);
}
