//! What one kernel has asked of its core's pipes, in program order and with each step's price.

use std::collections::BTreeMap;

use simpler_abi::CoreId;
use simpler_abi::pmu::Pipe;

use super::cache::Region;
use super::{chip, whole};
use crate::Flag;

/// How many pipes a core has.
pub const PIPES: usize = Pipe::ALL.len();
/// Steps that are kept. Of any more, only each pipe's sum is.
pub const MAX_STEPS: usize = if cfg!(test) { 1 << 13 } else { 1 << 20 };
/// The name of those sums, which count as guesses.
pub const OVERFLOW: &str = "(beyond a million steps)";
/// Sets that may await their waits. A core has fewer flags than this.
const MAX_FLAGS: usize = 512;

/// How much a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// It moves so many bytes.
    Bytes(u64),
    /// It does so many arithmetic operations.
    Operations(u64),
}

/// The signals that one core sends another about one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    from: CoreId,
    to: CoreId,
    queue: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// Keeps the pipe for `nanos`. Its result is there `latency` later.
    Work {
        nanos: f64,
        latency: f64,
    },
    /// Time that the kernel has declared.
    Declared {
        nanos: f64,
    },
    /// Moves `Program::regions[region]`, in `nanos` on an idle chip.
    Transfer {
        nanos: f64,
        region: u32,
    },
    /// Each set has a number of its own, which its wait names.
    Set(u32),
    Wait(u32),
    /// Waits for the pipe's own results.
    Drain,
    /// Waits for every pipe's.
    DrainAll,
    /// Waits for the rest of the gang.
    Meet,
    Send(Link),
    /// Waits for the link's signal of this number, from 0.
    Receive(Link, u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) pipe: Pipe,
    pub(super) action: Action,
}

/// What a program does, whenever it does it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// Instructions or sections that work or move data.
    pub instructions: u64,
    /// The bytes that each pipe moves.
    pub bytes: [u64; PIPES],
    /// Each pipe's arithmetic operations.
    pub operations: [u64; PIPES],
    /// Bytes loaded from global memory.
    pub loaded: u64,
    /// Bytes stored to it.
    pub stored: u64,
    /// The prices that are guesses, summed by the instruction's name.
    pub guessed: BTreeMap<String, f64>,
}

/// The steps of one kernel on one core.
#[derive(Debug)]
pub struct Program {
    pub(super) core: CoreId,
    pub(super) steps: Vec<Step>,
    pub(super) regions: Vec<Region>,
    /// By step, if spans are wanted.
    pub(super) labels: Option<BTreeMap<usize, (String, Option<Amount>)>>,
    pub(super) totals: Totals,
    /// The sets (true) that lack a wait and the waits that lack a set, with their numbers.
    unpaired: Vec<((Flag, bool), u32)>,
    pub(super) sets: u32,
    overflow: [f64; PIPES],
}

impl Program {
    /// An empty program. With `keeps_spans`, its [`Timing`](super::Timing) lists every instruction.
    pub(super) fn new(core: CoreId, keeps_spans: bool) -> Self {
        Self {
            core,
            steps: Vec::new(),
            regions: Vec::new(),
            labels: keeps_spans.then(BTreeMap::new),
            totals: Totals::default(),
            unpaired: Vec::new(),
            sets: 0,
            overflow: [0.0; PIPES],
        }
    }

    fn is_full(&self) -> bool {
        self.steps.len() >= MAX_STEPS
    }

    fn push(&mut self, pipe: Pipe, action: Action) {
        self.steps.push(Step { pipe, action });
    }

    fn push_unless_full(&mut self, pipe: Pipe, action: Action) {
        if !self.is_full() {
            self.push(pipe, action);
        }
    }

    /// Counts an instruction, and returns whether there is room for its step.
    fn admit(&mut self, name: &str, pipe: Pipe, amount: Amount, nanos: f64) -> bool {
        let (sums, count) = match amount {
            Amount::Bytes(count) => (&mut self.totals.bytes, count),
            Amount::Operations(count) => (&mut self.totals.operations, count),
        };
        sums[pipe as usize] = sums[pipe as usize].saturating_add(count);
        self.totals.instructions += 1;
        if self.is_full() {
            self.overflow[pipe as usize] += nanos;
            return false;
        }
        self.label_next(name, Some(amount));
        true
    }

    fn label_next(&mut self, name: &str, amount: Option<Amount>) {
        if let Some(labels) = &mut self.labels {
            labels.insert(self.steps.len(), (name.to_owned(), amount));
        }
    }

    /// Steps between cores order declared time too, so they are kept for longer than the rest.
    fn has_room_between_cores(&self) -> bool {
        self.steps.len() < 2 * MAX_STEPS
    }

    pub(super) fn work(&mut self, name: &str, pipe: Pipe, amount: Amount, nanos: f64) {
        let latency = match pipe {
            Pipe::Vector => chip::VECTOR_LATENCY,
            _ => 0.0,
        };
        if self.admit(name, pipe, amount, nanos) {
            self.push(pipe, Action::Work { nanos, latency });
        }
    }

    /// Notes that `nanos` of its work has a guessed price.
    pub(super) fn note_guess(&mut self, name: &str, nanos: f64) {
        match self.totals.guessed.get_mut(name) {
            Some(sum) => *sum += nanos,
            None => _ = self.totals.guessed.insert(name.to_owned(), nanos),
        }
    }

    /// Moves `bytes` within the core, at `rate` a nanosecond.
    pub(super) fn copy(&mut self, name: &str, pipe: Pipe, bytes: u64, rate: f64) {
        let nanos = chip::TRANSFER_SETUP + bytes as f64 / rate;
        self.work(name, pipe, Amount::Bytes(bytes), nanos);
    }

    /// Loads `region` if the pipe is MTE2, and otherwise stores it, at `rate` bytes a nanosecond.
    /// Returns what that takes on an idle chip.
    pub(super) fn transfer(&mut self, name: &str, pipe: Pipe, region: Region, rate: f64) -> f64 {
        let nanos = chip::TRANSFER_SETUP + region.padded_bytes() / rate;
        let total = match pipe {
            Pipe::Mte2 => &mut self.totals.loaded,
            _ => &mut self.totals.stored,
        };
        *total = total.saturating_add(region.bytes());
        if self.admit(name, pipe, Amount::Bytes(region.bytes()), nanos) {
            let index = self.regions.len() as u32;
            self.regions.push(region);
            self.push(
                pipe,
                Action::Transfer {
                    nanos,
                    region: index,
                },
            );
        }
        nanos
    }

    /// The flag's first pipe raises it, once all its earlier results are there.
    pub(super) fn set_flag(&mut self, flag: Flag) {
        if let Some(number) = self.pair(flag, true) {
            self.push(flag.from, Action::Set(number));
        }
    }

    /// Its other pipe waits for that.
    pub(super) fn wait_flag(&mut self, flag: Flag) {
        if let Some(number) = self.pair(flag, false) {
            self.push(flag.to, Action::Wait(number));
        }
    }

    /// The number that a set shares with its wait, if there is room. Either may come first.
    fn pair(&mut self, flag: Flag, is_set: bool) -> Option<u32> {
        if let Some(at) = self.unpaired.iter().position(|it| it.0 == (flag, !is_set)) {
            return Some(self.unpaired.remove(at).1);
        }
        if self.is_full() {
            return None;
        }
        if self.unpaired.len() == MAX_FLAGS {
            self.unpaired.remove(0);
        }
        self.unpaired.push(((flag, is_set), self.sets));
        self.sets += 1;
        Some(self.sets - 1)
    }

    /// One pipe waits for its own results, or with `None` the whole core for all.
    pub(super) fn barrier(&mut self, pipe: Option<Pipe>) {
        match pipe {
            Some(pipe) => self.push_unless_full(pipe, Action::Drain),
            None => self.push_unless_full(Pipe::Scalar, Action::DrainAll),
        }
    }

    /// The core waits for its own pipes, and then for the rest of its gang.
    pub fn meet(&mut self) {
        if self.has_room_between_cores() {
            self.push(Pipe::Scalar, Action::DrainAll);
            self.push(Pipe::Scalar, Action::Meet);
        } else {
            self.note_guess(OVERFLOW, chip::GANG_BARRIER);
            self.declare(whole(chip::GANG_BARRIER));
        }
    }

    /// `pipe` signals the core `to`, once all its earlier results are there.
    pub(super) fn send(&mut self, pipe: Pipe, to: CoreId, queue: u32) {
        let from = self.core;
        if self.has_room_between_cores() {
            self.push(pipe, Action::Send(Link { from, to, queue }));
        }
    }

    /// `pipe` waits for signal `number` of the core `from`, if that ever sends it.
    pub(super) fn receive(&mut self, pipe: Pipe, from: CoreId, queue: u32, number: u32) {
        let to = self.core;
        if self.has_room_between_cores() {
            self.push(pipe, Action::Receive(Link { from, to, queue }, number));
        }
    }

    /// Adds time that the kernel has declared.
    pub fn declare(&mut self, nanos: u64) {
        let more = nanos as f64;
        match self.steps.last_mut().map(|it| &mut it.action) {
            Some(Action::Declared { nanos }) => *nanos += more,
            _ => self.push(Pipe::Scalar, Action::Declared { nanos: more }),
        }
    }

    /// Drops all but the declared time and the waits for other cores, which then take turns.
    pub fn keep_only_declared(&mut self) {
        use Action::{Declared, Meet, Receive, Send};
        self.steps.retain_mut(|step| {
            step.pipe = Pipe::Scalar;
            matches!(step.action, Declared { .. } | Meet | Send(_) | Receive(..))
        });
        self.labels = None;
        self.totals = Totals::default();
        self.overflow = [0.0; PIPES];
    }

    /// What it has done so far.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Ends it as a core ends a kernel: by draining the pipes.
    pub(super) fn close(&mut self) {
        for (pipe, nanos) in Pipe::ALL.into_iter().zip(self.overflow) {
            if nanos > 0.0 {
                self.note_guess(OVERFLOW, nanos);
                self.label_next(OVERFLOW, None);
                let latency = 0.0;
                self.push(pipe, Action::Work { nanos, latency });
            }
        }
        self.push(Pipe::Scalar, Action::DrainAll);
    }
}
