//! Model-checks the lock-free protocols. Loom stands behind [`Memory`], so it runs the very code
//! that ships, at the smallest capacities.

mod on_cores;
mod sync_start;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

use loom::sync::atomic::AtomicU64;
use loom::thread;
use simpler_abi::record_ring::{Consumer, Corrupt, Link, Place, Producer};
use simpler_abi::{
    CoreKind, Layout, Memory, Queue, RingPlace, RunDescription, TaskForm, TaskId, Word,
};
use simpler_graph::ReadyQueues;
use simpler_graph::readiness::{Header, Slots};

struct Arena {
    /// The words that a test names, whose every access loom reorders.
    modelled: HashMap<Word, AtomicU64>,
    /// Others that it may touch, which are always up to date.
    plain: Vec<std::sync::atomic::AtomicU64>,
}

impl Arena {
    /// Only these words; touching any other is a failure.
    fn new(words: impl IntoIterator<Item = Word>) -> Arc<Self> {
        Self::up_to(Word(0), words)
    }

    fn up_to(end: Word, modelled: impl IntoIterator<Item = Word>) -> Arc<Self> {
        let modelled = modelled.into_iter().map(|word| (word, AtomicU64::new(0)));
        Arc::new(Self {
            modelled: modelled.collect(),
            plain: zerocopy::FromZeros::new_vec_zeroed(end.0).unwrap(),
        })
    }
}

impl Memory for Arena {
    fn load(&self, at: Word, order: Ordering) -> u64 {
        match self.modelled.get(&at) {
            Some(word) => word.load(order),
            None => self.plain.load(at, order),
        }
    }

    fn store(&self, at: Word, value: u64, order: Ordering) {
        match self.modelled.get(&at) {
            Some(word) => word.store(value, order),
            None => self.plain.store(at, value, order),
        }
    }

    fn compare_and_swap(&self, at: Word, current: u64, new: u64) -> Result<(), u64> {
        match self.modelled.get(&at) {
            Some(word) => word
                .compare_exchange(current, new, AcqRel, Acquire)
                .map(drop),
            None => self.plain.compare_and_swap(at, current, new),
        }
    }
}

/// Starts a thread with room for a scheduler.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new()
        .stack_size(1 << 15)
        .spawn(work)
        .unwrap()
}

struct Host<'a>(&'a Arena);

impl Link for Host<'_> {
    type Error = Corrupt;

    fn load(&self, at: Word) -> Result<u64, Corrupt> {
        Ok(self.0.load(at, Acquire))
    }

    fn store(&self, at: Word, value: u64) -> Result<(), Corrupt> {
        self.0.store(at, value, Release);
        Ok(())
    }

    fn read(&self, at: Word, bytes: &mut [u8]) -> Result<(), Corrupt> {
        for (word, bytes) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            *bytes = self.0.load(at + word, Relaxed).to_ne_bytes();
        }
        Ok(())
    }
}

fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

#[test]
fn records_arrive_whole_and_in_order_or_are_counted() {
    const PUSHED: u64 = 4;
    let place = Place {
        cursors: Word(0),
        data: Word(16),
        capacity: 2,
    };
    check(4, move || {
        let arena = Arena::new([0, 1, 8, 16, 17, 18, 19].map(Word));
        let device = Arc::clone(&arena);
        let producer = thread::spawn(move || {
            let mut ring = Producer::new(place);
            (1..=PUSHED).for_each(|number| _ = ring.push(&*device, &[number, !number]));
        });
        let mut ring = Consumer::new(place);
        let mut records = Vec::new();
        let host = Host(&arena);
        let mut take = || {
            let mut batch = [[0u64; 2]; 2];
            let count = ring.take(&host, &mut batch).unwrap();
            records.extend_from_slice(&batch[..count]);
            count
        };
        take();
        take();
        producer.join().unwrap();
        while take() > 0 {}
        assert!(
            records.iter().all(|[number, check]| *check == !number),
            "torn: {records:?}"
        );
        assert!(records.is_sorted_by(|a, b| a[0] < b[0]), "{records:?}");
        assert_eq!(records.len() as u64 + ring.dropped(&host).unwrap(), PUSHED);
    });
}

fn layout() -> Layout {
    Layout::new(RunDescription {
        threads: 3,
        ..RunDescription::MINIMAL
    })
    .unwrap()
}

fn task(local: u32) -> TaskId {
    TaskId::new(0, local)
}

/// Ring 0, with its window of four, and a word for each task to write its result to.
#[derive(Clone)]
struct Ring {
    arena: Arc<Arena>,
    layout: Layout,
}

impl Ring {
    fn new() -> Self {
        let layout = layout();
        let place = *layout.ring(task(0));
        let slots = (0..4)
            .flat_map(|slot| (0..RingPlace::SLOT_HEADER).map(move |word| place.slot(slot) + word));
        let pool = (0..4).map(|position| place.pool_entry(position));
        Self {
            arena: Arena::new(slots.chain(pool).chain((0..5).map(Word))),
            layout,
        }
    }

    fn slots(&self) -> Slots<'_, Arena> {
        Slots::new(&self.arena, &self.layout)
    }

    /// Submits a task, and returns it if it is ready at once.
    fn submit(&self, local: u32, producers: &[u32]) -> Vec<u32> {
        let header = Header::plain(TaskForm::single(CoreKind::Aiv, 0));
        let ids: Vec<_> = producers.iter().copied().map(task).collect();
        let is_ready = self.slots().open(task(local), header, &ids, 0);
        is_ready
            .then(|| self.start(local, producers))
            .into_iter()
            .collect()
    }

    /// Runs a task, and returns those that this makes ready. All of them read `producers`.
    fn finish(&self, local: u32, producers: &[u32]) -> Vec<u32> {
        self.arena.store(Word(local as usize), 1, Relaxed);
        let mut woken = Vec::new();
        self.slots().complete(task(local), |ready| {
            woken.push(self.start(ready.local(), producers))
        });
        woken
    }

    fn start(&self, local: u32, producers: &[u32]) -> u32 {
        for &producer in producers {
            assert_eq!(
                self.arena.load(Word(producer as usize), Relaxed),
                1,
                "t{local} ran too soon"
            );
        }
        local
    }

    fn spawn(&self, work: impl FnOnce(Self) -> Vec<u32> + 'static) -> thread::JoinHandle<Vec<u32>> {
        let ring = self.clone();
        thread::spawn(move || work(ring))
    }
}

fn all_ready(
    own: Vec<u32>,
    others: impl IntoIterator<Item = thread::JoinHandle<Vec<u32>>>,
) -> Vec<u32> {
    let mut all: Vec<_> = others
        .into_iter()
        .flat_map(|other| other.join().unwrap())
        .chain(own)
        .collect();
    all.sort_unstable();
    all
}

#[test]
fn a_task_submitted_while_its_producers_finish_is_ready_once() {
    check(4, || {
        let ring = Ring::new();
        ring.submit(0, &[]);
        ring.submit(1, &[]);
        let schedulers = [0, 1].map(|local| ring.spawn(move |ring| ring.finish(local, &[0, 1])));
        assert_eq!(all_ready(ring.submit(2, &[0, 1]), schedulers), [2]);
    });
}

#[test]
fn waiters_that_meet_on_one_list_are_all_woken() {
    check(4, || {
        let ring = Ring::new();
        ring.submit(0, &[]);
        ring.submit(1, &[]);
        ring.submit(2, &[0, 1]);
        let schedulers = [0, 1].map(|local| ring.spawn(move |ring| ring.finish(local, &[0])));
        assert_eq!(all_ready(ring.submit(3, &[0]), schedulers), [2, 3]);
    });
}

/// Task 2 moves on to task 0 just as that finishes and its slot goes to task 4.
#[test]
fn a_waiter_never_waits_on_a_reused_slot() {
    check(5, || {
        let ring = Ring::new();
        ring.submit(0, &[]);
        ring.submit(1, &[]);
        ring.submit(2, &[0, 1]);
        let schedulers = [0, 1].map(|local| ring.spawn(move |ring| ring.finish(local, &[0, 1])));
        while !ring.slots().is_finished(task(0)) {
            thread::yield_now();
        }
        ring.submit(4, &[]);
        assert_eq!(all_ready(Vec::new(), schedulers), [2]);
    });
}

#[test]
fn each_ready_task_is_taken_by_one_scheduler() {
    check(3, || {
        let layout = layout();
        let kind = Queue::Aiv;
        let queues = [0, 1, 2].map(|thread| layout.queue(thread, kind));
        let cursors = queues.iter().flat_map(|queue| [queue.head, queue.tail]);
        let arena = Arena::new(cursors.chain((0..3).map(|position| queues[2].cell(position))));
        let take = {
            let arena = Arc::clone(&arena);
            let layout = layout.clone();
            move |thread, most| {
                let mut tasks = vec![TaskId::NONE; most];
                let count =
                    ReadyQueues::new(&layout, thread).take(&*arena, &layout, kind, &mut tasks);
                tasks[..count]
                    .iter()
                    .map(|task| task.local())
                    .collect::<Vec<_>>()
            }
        };
        let schedulers = [0, 1].map(|thread| {
            let take = take.clone();
            thread::spawn(move || take(thread, 2))
        });
        let mut orchestrator = ReadyQueues::new(&layout, 2);
        (1..=3).for_each(|local| orchestrator.push(&*arena, &layout, kind, task(local)));
        let mut taken = all_ready(Vec::new(), schedulers);
        taken.extend(take(0, 3));
        assert_eq!(taken, [1, 2, 3]);
    });
}
