//! Task slots, and the one algorithm that decides when a task is ready.
//!
//! A waiting task is on the wake list of one unfinished producer, and keeps its other producers
//! in the dependency pool. Completion closes the list with one compare-and-swap, and then moves
//! each waiter on to its next unfinished producer; a waiter with none left is ready. So exactly
//! one thread at a time holds a waiter, and only that thread touches its header.
//!
//! A finished task's slot may be reused while waiters still name it. The wake word therefore
//! carries its task's position as a tag: another tag means "finished", and makes a late
//! compare-and-swap fail.

use core::convert::Infallible;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::{
    LINE, Layout, Memory, Queue, RingPlace, RingSizes, TaskForm, TaskId, TaskLabel,
    TensorDescriptor, Word,
};
use zerocopy::transmute;

/// Tag, and the first waiter or [`EMPTY`] or [`CLOSED`].
const WAKE: usize = 0;
/// The next waiter on the list that this task is on.
const NEXT: usize = 1;
/// How many of its pool entries are still to be checked.
const UNCHECKED: usize = 2;
/// Position of its first pool entry, under the small fields of its [`Header`].
const POOL: usize = 3;
const FORM: usize = 4;
const SCALAR_TYPES: usize = 5;
const POSITION_BITS: u32 = 48;
/// The bit of those fields that says that the task's label line has been written.
const LABEL_BIT: u32 = 7;

/// A task id has 34 bits. No task reaches the last two positions of a ring.
const LINK_BITS: u32 = 34;
const LINK: u64 = (1 << LINK_BITS) - 1;
const EMPTY: u64 = LINK;
const CLOSED: u64 = LINK - 1;
/// Tasks that one ring can take in a run.
pub(crate) const MAX_TASKS: u32 = u32::MAX - 1;

/// Tasks that share a slot differ by a whole window, so the low bits add nothing.
#[inline]
fn tag(task: TaskId) -> u64 {
    (u64::from(task.local()) / RingSizes::MIN.window) << LINK_BITS
}

#[inline]
fn shows_finished(wake: u64, task: TaskId) -> bool {
    wake & !LINK != tag(task) || wake & LINK == CLOSED
}

/// What a scheduler needs to dispatch a task.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Its kernels.
    pub form: TaskForm,
    /// How many tensors it has.
    pub tensors: usize,
    /// How many scalars it has.
    pub scalars: usize,
    /// Their types, packed.
    pub scalar_types: u64,
    /// Where it goes once it is ready.
    pub queue: Queue,
    /// Whether it is anything but one kernel on one core, and so has
    /// [`Extras`](crate::dispatch::Extras).
    pub has_extras: bool,
    /// Whether it has a label.
    pub has_label: bool,
}

impl Header {
    /// The header of a plain task with no arguments.
    #[inline]
    pub const fn plain(form: TaskForm) -> Self {
        Self {
            form,
            tensors: 0,
            scalars: 0,
            scalar_types: 0,
            queue: form.queue(),
            has_extras: false,
            has_label: false,
        }
    }
}

/// The label of `task`, if it has one and still has its slot. `read_line` reads a line of the arena.
pub fn read_label<E>(
    layout: &Layout,
    task: TaskId,
    read_line: impl Fn(Word) -> Result<[u64; LINE], E>,
) -> Result<Option<TaskLabel>, E> {
    let ring = layout.ring(task);
    let slot = read_line(ring.slot(task.local()))?;
    if slot[WAKE] & !LINK != tag(task) || slot[POOL] >> (POSITION_BITS + LABEL_BIT) & 1 == 0 {
        return Ok(None);
    }
    let line = read_line(ring.label(task.local()))?;
    Ok(Some(transmute!(line)))
}

/// The edges that one completion followed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edges {
    /// The tasks that were waiting for it.
    pub fan_out: u64,
    /// Their other producers that were then looked at.
    pub fan_in: u64,
}

/// The task slots of all rings.
#[derive(Debug)]
pub struct Slots<'a, M: ?Sized> {
    pub(crate) memory: &'a M,
    pub(crate) layout: &'a Layout,
}

impl<'a, M: Memory + ?Sized> Slots<'a, M> {
    /// The slots that `layout` places in `memory`.
    #[inline]
    pub fn new(memory: &'a M, layout: &'a Layout) -> Self {
        Self { memory, layout }
    }

    #[inline]
    fn slot(&self, task: TaskId) -> Word {
        self.layout.ring(task).slot(task.local())
    }

    /// Where the scalar `index` of `task` lies.
    #[inline]
    pub fn scalar(&self, task: TaskId, index: usize) -> Word {
        self.slot(task) + RingPlace::SLOT_HEADER + index
    }

    /// Starts `task` in its slot, whose last task must have finished, and returns whether it is
    /// ready. All but the last of its `producers` go into the pool from `position`.
    #[inline]
    pub fn open(&self, task: TaskId, header: Header, producers: &[TaskId], position: u64) -> bool {
        let memory = self.memory;
        let slot = self.slot(task);
        let (first, pooled) = producers
            .split_last()
            .map_or((None, producers), |(a, b)| (Some(a), b));
        for (position, producer) in (position..).zip(pooled) {
            memory.store(
                self.layout.ring(task).pool_entry(position),
                producer.to_bits(),
                Relaxed,
            );
        }
        memory.store(slot + UNCHECKED, pooled.len() as u64, Relaxed);
        let counts = ((header.queue as usize) << 14
            | usize::from(header.has_extras) << 13
            | header.scalars << 8
            | usize::from(header.has_label) << LABEL_BIT
            | header.tensors) as u64;
        memory.store(slot + POOL, counts << POSITION_BITS | position, Relaxed);
        memory.write(slot + FORM, &header.form);
        memory.store(slot + SCALAR_TYPES, header.scalar_types, Relaxed);
        // Whoever reads the new tag as "finished" must see what the slot's last task wrote.
        memory.store(slot + WAKE, tag(task) | EMPTY, Release);
        !first.is_some_and(|&producer| self.enqueue_waiter(task, producer))
            && self.advance(task, &mut 0)
    }

    /// The header of a task that is ready.
    #[inline]
    pub fn header(&self, task: TaskId) -> Header {
        let counts = self.memory.load(self.slot(task) + POOL, Relaxed) >> POSITION_BITS;
        Header {
            form: self.memory.read(self.slot(task) + FORM),
            tensors: counts as usize % (1 << LABEL_BIT),
            scalars: (counts >> 8) as usize % 32,
            has_extras: counts >> 13 & 1 != 0,
            has_label: counts >> LABEL_BIT & 1 != 0,
            queue: Queue::ALL[(counts >> 14) as usize],
            scalar_types: self.memory.load(self.slot(task) + SCALAR_TYPES, Relaxed),
        }
    }

    /// The tensors of a task that still has its slot.
    pub fn tensors(&self, task: TaskId) -> impl Iterator<Item = TensorDescriptor> {
        let place = self.layout.ring(task);
        let indices = 0..self.header(task).tensors;
        indices.map(move |index| self.memory.read(place.tensor(task.local(), index)))
    }

    /// Writes the label of `task`, before it is opened with [`Header::has_label`].
    pub(crate) fn set_label(&self, task: TaskId, label: TaskLabel) {
        let line: [u64; LINE] = transmute!(label);
        let at = self.layout.ring(task).label(task.local());
        self.memory.write(at, &line);
    }

    /// The label of an unfinished task; empty if it has none.
    pub fn label(&self, task: TaskId) -> TaskLabel {
        let read_line = |at| Ok::<_, Infallible>(self.memory.read(at));
        let Ok(label) = read_label(self.layout, task, read_line);
        label.unwrap_or(TaskLabel::EMPTY)
    }

    /// Where the pool entries of a task that still has its slot begin.
    #[inline]
    pub(crate) fn pool_position(&self, task: TaskId) -> u64 {
        self.memory.load(self.slot(task) + POOL, Relaxed) % (1 << POSITION_BITS)
    }

    /// Calls `edge` with each producer and consumer that `task` records, in a graph that the host has
    /// built and that has not started: its own producers in the pool, and the tasks on its wake list.
    pub fn edges_at_rest(&self, task: TaskId, mut edge: impl FnMut(TaskId, TaskId)) {
        let load = |at| self.memory.load(at, Relaxed);
        let position = self.pool_position(task);
        for entry in position..position + load(self.slot(task) + UNCHECKED) {
            let producer = load(self.layout.ring(task).pool_entry(entry));
            edge(TaskId::from_bits(producer), task);
        }
        let mut link = load(self.slot(task) + WAKE) & LINK;
        while link != EMPTY && link != CLOSED {
            let waiter = TaskId::from_bits(link);
            edge(task, waiter);
            link = load(self.slot(waiter) + NEXT);
        }
    }

    /// Whether a submitted task has finished. If so, its writes are visible.
    #[inline]
    pub fn is_finished(&self, task: TaskId) -> bool {
        shows_finished(self.memory.load(self.slot(task) + WAKE, Acquire), task)
    }

    /// Marks `task` as finished, and calls `ready` for each task that this makes ready. The slot
    /// of `task` may be reused from the first moment.
    #[inline]
    pub fn complete(&self, task: TaskId, mut ready: impl FnMut(TaskId)) -> Edges {
        let mut edges = Edges::default();
        let mut link = self
            .memory
            .update(self.slot(task) + WAKE, |_| tag(task) | CLOSED)
            & LINK;
        while link != EMPTY {
            let waiter = TaskId::from_bits(link);
            // Read first: once the waiter is on another list, it belongs to another thread.
            link = self.memory.load(self.slot(waiter) + NEXT, Relaxed);
            edges.fan_out += 1;
            if self.advance(waiter, &mut edges.fan_in) {
                ready(waiter);
            }
        }
        edges
    }

    /// Enqueues `waiter` on its next unfinished producer, or returns true if it has none.
    #[inline]
    fn advance(&self, waiter: TaskId, checked: &mut u64) -> bool {
        let memory = self.memory;
        let slot = self.slot(waiter);
        let position = self.pool_position(waiter);
        for unchecked in (0..memory.load(slot + UNCHECKED, Relaxed)).rev() {
            let entry = self.layout.ring(waiter).pool_entry(position + unchecked);
            memory.store(slot + UNCHECKED, unchecked, Relaxed);
            *checked += 1;
            if self.enqueue_waiter(waiter, TaskId::from_bits(memory.load(entry, Relaxed))) {
                return false;
            }
        }
        true
    }

    /// Puts `waiter` on the wake list of `producer`, unless that has finished.
    #[inline]
    fn enqueue_waiter(&self, waiter: TaskId, producer: TaskId) -> bool {
        let at = self.slot(producer) + WAKE;
        let mut wake = self.memory.load(at, Acquire);
        while !shows_finished(wake, producer) {
            self.memory
                .store(self.slot(waiter) + NEXT, wake & LINK, Relaxed);
            match self
                .memory
                .compare_and_swap(at, wake, tag(producer) | waiter.to_bits())
            {
                Ok(()) => return true,
                Err(now) => wake = now,
            }
        }
        false
    }
}
