//! What a sanitized run knows of each byte of global memory: whether anything has written it, and
//! the accesses that a later one could race with.
//!
//! Those are the latest store and all that followed it. They form a list, which the bytes with the
//! same history share, so a byte has only the number of its list's head.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::ptr;

use simpler_abi::{POISON, TaskId};
use simpler_host::findings::Site;

use super::Caller;
use super::byte_map::ByteMap;
use super::order::{Clock, Node, Order};

/// What a core's scalar cache writes back at a time.
pub(super) const LINE: u64 = 64;

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Verb {
    Load,
    Store,
    /// An atomic update that orders nothing.
    Add,
    /// An atomic update that is a signal.
    Exchange,
    /// A load that may wait for a signal.
    Wait,
    /// An atomic store.
    Signal,
    /// A store that a [`Wait`](Self::Wait) may wait for, but that goes through the cache like any other.
    VolatileStore,
}

impl Verb {
    pub(super) fn reads(self) -> bool {
        matches!(self, Self::Load | Self::Add | Self::Exchange | Self::Wait)
    }

    pub(super) fn writes(self) -> bool {
        !matches!(self, Self::Load | Self::Wait)
    }

    pub(super) fn is_signal(self) -> bool {
        !self.is_plain() && self != Self::Add
    }

    /// A loop of these stays in one epoch, or it would leave an entry for each turn.
    fn may_spin(self) -> bool {
        matches!(self, Self::Wait | Self::Exchange)
    }

    fn is_plain(self) -> bool {
        matches!(self, Self::Load | Self::Store)
    }

    fn conflicts_with(self, other: Self) -> bool {
        let are_volatile = self == Self::VolatileStore && other == self;
        (self.writes() || other.writes()) && (self.is_plain() || other.is_plain() || are_volatile)
    }
}

/// What makes an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Scalar,
    /// The tile instruction with this name, which is padded with zeros.
    Instruction([u8; 16]),
    /// A Rust kernel's load or store.
    Transfer,
}

/// A place in a kernel that accesses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Operation {
    pub(super) site: Site,
    pub(super) verb: Verb,
    pub(super) unit: Unit,
}

/// Something through which a call orders its past before another's future.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Signal {
    Memory(u64),
    /// No call can be two barriers ahead of another, so every other one may be the same signal.
    Barrier {
        task: TaskId,
        block: Option<u16>,
        is_odd: bool,
    },
    /// The `number`th push, or free, of one lane on a queue.
    Fifo {
        task: TaskId,
        block: u16,
        lane: u8,
        id: u8,
        is_free: bool,
        number: u32,
    },
}

/// Where one call of a kernel stands.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    call: u32,
    epoch: u32,
    /// Whether a signal in memory has ended the epoch. The next begins with the next access that is
    /// no turn of a spin.
    has_signalled: bool,
    /// How many barriers between all cores it has passed.
    phase: u32,
    clock: Clock,
    /// Signals that it waits for. They will have been given by its next access.
    pub(super) awaited: Vec<Signal>,
    /// The list that an operation has made of another in this epoch, by layer.
    steps: BTreeMap<(Layer, u32, u32), u32>,
}

impl Timeline {
    pub(super) fn pass_sync_all(&mut self) {
        self.phase += 1;
        self.steps.clear();
    }

    fn begin_epoch(&mut self) {
        self.has_signalled = false;
        self.epoch += 1;
        self.steps.clear();
    }
}

/// What accesses are compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Layer {
    Bytes,
    /// Stores through the scalar unit, widened to whole lines.
    Lines,
}

/// An access in a list. Lists are numbered by their head, from 1.
#[derive(Clone, Copy, Debug)]
struct Entry {
    call: u32,
    epoch: u32,
    phase: u32,
    operation: u32,
    verb: Verb,
    earlier: u32,
    /// The nearest earlier one with another verb, so that a load need not pass every load before it.
    unlike: u32,
}

/// An earlier access that nothing orders before the one at `address`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conflict {
    pub(super) address: u64,
    pub(super) caller: Caller,
    pub(super) operation: Operation,
}

/// Why a buffer may have unwritten bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blank {
    /// It has been poisoned for this run.
    Fresh = 1,
    /// Copies and earlier runs have written to it unseen, so less than a word of poison may be data.
    Kept,
}

#[derive(Debug, Default)]
pub(super) struct Shadow {
    pub(super) order: Order,
    /// The [`Blank`] of a byte that no known access has written, or 0.
    unwritten: ByteMap,
    layers: [ByteMap; 2],
    history: History,
    signals: HashMap<Signal, Clock>,
}

#[derive(Debug, Default)]
struct History {
    entries: Vec<Entry>,
    operations: Vec<Operation>,
    numbers: HashMap<Operation, u32>,
    calls: Vec<(Caller, Node)>,
}

impl Shadow {
    /// Makes `bytes` a new buffer. Whatever used them before has finished.
    pub(super) fn renew(&mut self, bytes: Range<u64>, blank: Blank) {
        let lines = bytes.start..bytes.end.next_multiple_of(LINE);
        (self.layers.iter_mut()).for_each(|it| it.fill(lines.clone(), 0));
        self.unwritten.fill(bytes.end..lines.end, 0);
        self.unwritten.fill(bytes, blank as u32);
    }

    pub(super) fn supply(&mut self, bytes: Range<u64>) {
        self.unwritten.fill(bytes, 0);
    }

    pub(super) fn is_written(&mut self, bytes: Range<u64>) -> bool {
        self.unwritten.is_clear(bytes)
    }

    /// The first of `bytes` that nothing has written. Writes that no check sees, such as an
    /// orchestration's through a pointer, show in that the poison has gone from their word.
    ///
    /// # Safety
    /// The buffers that have been [renewed](Self::renew) are mapped.
    pub(super) unsafe fn first_unwritten(&mut self, bytes: Range<u64>) -> Option<u64> {
        let mut first = None;
        let words = bytes.start / 4 * 4..bytes.end.next_multiple_of(4);
        self.unwritten.update(words, |stretch, value| {
            if value == 0 || first.is_some() {
                return value;
            }
            let starts = (stretch.start / 4 * 4..stretch.end).step_by(4);
            let pieces = starts.map(|at| at.max(stretch.start)..(at + 4).min(stretch.end));
            // SAFETY: the caller's promise.
            let is_poison = |piece: &Range<u64>| piece.clone().all(|at| unsafe { is_poison(at) });
            let can_tell = |it: &Range<u64>| value == Blank::Fresh as u32 || it.end - it.start == 4;
            let mut poisoned = pieces.filter(can_tell).filter(is_poison).peekable();
            let value = poisoned.peek().map_or(0, |_| value);
            let met = poisoned.find(|it| it.start < bytes.end && bytes.start < it.end);
            first = met.map(|it| it.start.max(bytes.start));
            value
        });
        first
    }

    pub(super) fn begin(&mut self, caller: Caller) -> Timeline {
        let calls = &mut self.history.calls;
        calls.push((caller, self.order.node(caller.task).unwrap_or(0)));
        Timeline {
            call: calls.len() as u32 - 1,
            ..Timeline::default()
        }
    }

    fn receive(&self, timeline: &mut Timeline) {
        for signal in timeline.awaited.drain(..) {
            (self.signals.get(&signal)).inspect(|it| timeline.clock.join(it));
        }
    }

    /// Orders all that the call has filed before whatever follows a wait for `signal`.
    pub(super) fn give(&mut self, timeline: &mut Timeline, signal: Signal) {
        self.receive(timeline);
        let clock = self.signals.entry(signal).or_default();
        clock.join(&timeline.clock);
        clock.reach(timeline.call, timeline.epoch + 1);
        match signal {
            Signal::Memory(_) => timeline.has_signalled = true,
            _ => timeline.begin_epoch(),
        }
    }

    /// Files an access to `runs`, and gives one conflict with each other operation that has any.
    pub(super) fn file(
        &mut self,
        timeline: &mut Timeline,
        layer: Layer,
        operation: Operation,
        runs: impl Iterator<Item = Range<u64>>,
    ) -> Vec<Conflict> {
        self.receive(timeline);
        if timeline.has_signalled && !operation.verb.may_spin() {
            timeline.begin_epoch();
        }
        let mut filing = Filing {
            number: self.history.number(operation),
            verb: operation.verb,
            layer,
            history: &mut self.history,
            order: &mut self.order,
            timeline,
            conflicts: Vec::new(),
        };
        let mut latest = None;
        for run in runs {
            self.layers[layer as usize].update(run, |stretch, list| match latest {
                Some((old, new)) if old == list => new,
                _ => latest.insert((list, filing.step(list, stretch.start))).1,
            });
        }
        filing.conflicts
    }
}

/// # Safety
/// `address` is mapped.
pub(super) unsafe fn is_poison(address: u64) -> bool {
    // SAFETY: the caller's promise. A kernel that races with this read gets a finding for that.
    let byte = unsafe { ptr::with_exposed_provenance::<u8>(address as usize).read_volatile() };
    byte == POISON[address as usize % 2]
}

impl History {
    fn number(&mut self, operation: Operation) -> u32 {
        *self.numbers.entry(operation).or_insert_with(|| {
            self.operations.push(operation);
            self.operations.len() as u32 - 1
        })
    }

    fn head(&self, list: u32) -> Option<Entry> {
        Some(self.entries[list.checked_sub(1)? as usize])
    }
}

/// One access on its way into the lists.
struct Filing<'a> {
    number: u32,
    verb: Verb,
    layer: Layer,
    history: &'a mut History,
    order: &'a mut Order,
    timeline: &'a mut Timeline,
    conflicts: Vec<Conflict>,
}

impl Filing<'_> {
    /// Compares the access with `list`, which the byte at `address` has, and gives its new list.
    fn step(&mut self, list: u32, address: u64) -> u32 {
        let key = (self.layer, self.number, list);
        if let Some(&known) = self.timeline.steps.get(&key) {
            return known;
        }
        self.compare(list, address);
        let Timeline {
            call, epoch, phase, ..
        } = *self.timeline;
        let head = self.history.head(list);
        let own = head.filter(|it| (it.call, it.epoch, it.phase) == (call, epoch, phase));
        let new = if self.verb == Verb::Store && list != 0 {
            self.step(0, address)
        } else if own.is_some_and(|it| it.verb == self.verb || it.verb == Verb::Store) {
            list
        } else {
            let like = head.filter(|it| it.verb == self.verb);
            self.history.entries.push(Entry {
                call,
                epoch,
                phase,
                operation: self.number,
                verb: self.verb,
                earlier: list,
                unlike: like.map_or(list, |it| it.unlike),
            });
            self.history.entries.len() as u32
        };
        self.timeline.steps.insert(key, new);
        new
    }

    fn compare(&mut self, mut list: u32, address: u64) {
        while let Some(entry) = self.history.head(list) {
            if !entry.verb.conflicts_with(self.verb) {
                list = entry.unlike;
                continue;
            }
            list = entry.earlier;
            let operation = self.history.operations[entry.operation as usize];
            let is_known = self.conflicts.iter().any(|it| it.operation == operation);
            if !is_known && !self.follows(&entry) {
                self.conflicts.push(Conflict {
                    address,
                    caller: self.history.calls[entry.call as usize].0,
                    operation,
                });
            }
        }
    }

    fn follows(&mut self, entry: &Entry) -> bool {
        let timeline = &*self.timeline;
        let node = |call: u32| self.history.calls[call as usize].1;
        let earlier = node(entry.call);
        let mut past = [timeline.call].into_iter().chain(timeline.clock.calls());
        entry.call == timeline.call
            || timeline.clock.get(entry.call) > entry.epoch
            // The PTO library's CPU code does not wait at such a barrier, so either may have run first.
            || earlier == node(timeline.call) && entry.phase != timeline.phase
            || past.any(|call| self.order.precedes(earlier, node(call)))
    }
}
