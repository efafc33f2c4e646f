//! One core with a cache of its own, in lock-step with the test that plays its scheduler.
//!
//! The core works on a private copy of the arena. A line comes in from memory only when the core
//! asks, and goes out only when it asks and then waits, so a missing flush shows as stale data.

use std::cell::OnceCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use simpler_abi::protocol::{Handshake, payload};
use simpler_abi::{LINE, Layout, Memory, RunDescription, Word};

pub(crate) const CLUSTERS: u32 = 3;
pub(crate) const PHYSICAL_ID: u32 = 41;
/// The address of the core's own registers.
pub(crate) const WINDOW: u64 = 0x7000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// A report, with the end stamps of both payloads as memory then held them.
    Cond(u32, [u64; 2]),
    /// A kernel ran, and this was its first argument.
    Kernel(u64),
    /// The next report was made while a line was still on its way to memory.
    WriteBackOvertaken,
    /// The next report was made while a pipe was still at work for a kernel.
    PipeOvertaken,
}

/// What both ends can reach.
#[derive(Debug, Default)]
pub(crate) struct Chip {
    pub(crate) memory: Vec<u64>,
    pub(crate) command: u32,
    pub(crate) events: Vec<Event>,
    pub(crate) sync_base: Option<u64>,
    /// What the latest kernel found in the first word of the arena's last line but one.
    pub(crate) kernel_input: u64,
    is_pipe_busy: bool,
    /// Whether the PMU has stopped, and the core has done nothing slow since.
    has_total: bool,
    counter: u64,
    /// The cache as it was last filled, to tell which lines are dirty.
    clean: Vec<u64>,
    /// Lines on their way to memory.
    outgoing: Vec<(usize, [u64; LINE])>,
}

/// The core's end.
pub(crate) struct Core {
    pub(crate) layout: Layout,
    pub(crate) id: simpler_abi::CoreId,
    pub(crate) cache: &'static [AtomicU64],
    pub(crate) chip: Arc<Mutex<Chip>>,
    turns: Receiver<()>,
}

thread_local! {
    pub(crate) static CORE: OnceCell<Core> = const { OnceCell::new() };
}

impl Core {
    fn chip(&self) -> MutexGuard<'_, Chip> {
        self.chip.lock().unwrap()
    }

    /// Lets the test move.
    fn take_turn(&self) {
        // Two hand-overs a read, so that the test knows when the core is waiting here.
        while self.turns.recv().and_then(|()| self.turns.recv()).is_err() {
            thread::park();
        }
    }

    pub(crate) fn command(&self) -> u32 {
        self.take_turn();
        self.chip().command
    }

    pub(crate) fn report(&self, cond: u32) {
        let chip = &mut *self.chip();
        let first = self.layout.payloads(self.id).0;
        let ends =
            [0, 1].map(|slot| chip.memory[first + slot * payload::WORDS + payload::STAMPS + 2]);
        if !chip.outgoing.is_empty() {
            chip.events.push(Event::WriteBackOvertaken);
        }
        if chip.is_pipe_busy {
            chip.events.push(Event::PipeOvertaken);
        }
        chip.events.push(Event::Cond(cond, ends));
    }

    pub(crate) fn counter(&self) -> u64 {
        let chip = &mut *self.chip();
        chip.counter += 1;
        chip.counter
    }

    /// Writes the argument to the last word, and waits neither for its write-back nor for a pipe.
    pub(crate) fn run_kernel(&self, first_argument: u64) {
        self.chip().kernel_input = self.cache[self.cache.len() - 2 * LINE].load(Relaxed);
        self.chip().is_pipe_busy = true;
        let output = Word(self.cache.len() - 1);
        self.cache.store(output, first_argument, Relaxed);
        self.flush(output, 1);
        self.counter();
        self.chip().events.push(Event::Kernel(first_argument));
    }

    /// Sends out the dirty lines among these words, and renews the others.
    pub(crate) fn flush(&self, at: Word, words: usize) {
        // A core that waits to be released reads no command.
        if at == Layout::RELEASED {
            self.take_turn();
        }
        let chip = &mut *self.chip();
        chip.has_total = false;
        for start in (at.0 / LINE * LINE..at.0 + words).step_by(LINE) {
            let mut line: [u64; LINE] = self.cache.read(Word(start));
            if line == chip.clean[start..start + LINE] {
                line.copy_from_slice(&chip.memory[start..start + LINE]);
                self.cache.write(Word(start), &line);
            } else {
                chip.outgoing.push((start, line));
            }
            chip.clean[start..start + LINE].copy_from_slice(&line);
        }
    }

    /// Starts or stops the PMU. Whatever is read of the context or the handshake after a stop would
    /// miss the cache, and here it is rubbish.
    pub(crate) fn set_counting(&self, is_on: bool) {
        let chip = &mut *self.chip();
        chip.has_total = !is_on;
        if !is_on {
            let window = self.layout.payloads(self.id) + payload::WINDOW;
            for at in [window, Layout::handshake(self.id) + Handshake::PAYLOADS] {
                self.cache.store(at, 0xBAD, Relaxed);
                chip.clean[at.0] = 0xBAD;
            }
        }
    }

    /// A register of an a5's PMU reads as its offset, but for a total that has been lost.
    pub(crate) fn read_register(&self, address: u64) -> u32 {
        match address.wrapping_sub(WINDOW) {
            0x4260 | 0x4264 if !self.chip().has_total => 0,
            offset => offset as u32,
        }
    }

    pub(crate) fn drain_pipes(&self) {
        self.chip().is_pipe_busy = false;
    }

    pub(crate) fn barrier(&self) {
        let chip = &mut *self.chip();
        chip.has_total = false;
        for (start, line) in chip.outgoing.drain(..) {
            chip.memory[start..start + LINE].copy_from_slice(&line);
        }
    }
}

/// The scheduler's end.
pub(crate) struct Rig {
    pub(crate) layout: Layout,
    chip: Arc<Mutex<Chip>>,
    turns: SyncSender<()>,
    pub(crate) has_returned: bool,
}

impl Rig {
    /// Launches `program` as core `id`, with `command` left in its register and rubbish in its cache.
    pub(crate) fn launch(
        id: simpler_abi::CoreId,
        command: u32,
        sync_base: u64,
        program: impl FnOnce(&Core) + Send + 'static,
    ) -> Self {
        let mut run = RunDescription {
            clusters: CLUSTERS,
            sync_base,
            ..RunDescription::MINIMAL
        };
        let words = Layout::new(run).unwrap().end.0;
        let cache = Vec::from_iter((0..words).map(|_| AtomicU64::new(0))).leak();
        run.arena = cache.as_ptr() as u64;
        cache.write(Word(0), &run);
        let memory: Vec<_> = cache.iter().map(|word| word.load(Relaxed)).collect();
        let clean = vec![0xBAD; words];
        cache.iter().for_each(|word| word.store(0xBAD, Relaxed));
        let chip = Arc::new(Mutex::new(Chip {
            memory,
            clean,
            command,
            ..Chip::default()
        }));
        let (turns, inbox) = mpsc::sync_channel(0);
        let layout = Layout::new(run).unwrap();
        let core = Core {
            layout: layout.clone(),
            id,
            cache,
            chip: Arc::clone(&chip),
            turns: inbox,
        };
        thread::spawn(move || CORE.with(|cell| program(cell.get_or_init(|| core))));
        let has_returned = turns.send(()).is_err();
        Self {
            layout,
            chip,
            turns,
            has_returned,
        }
    }

    pub(crate) fn chip(&self) -> MutexGuard<'_, Chip> {
        self.chip.lock().unwrap()
    }

    /// Writes the command, lets the core read it a few times, and returns what the core did.
    pub(crate) fn command(&mut self, command: u32) -> Vec<Event> {
        self.chip().command = command;
        self.has_returned = (0..8).any(|_| self.turns.send(()).is_err());
        std::mem::take(&mut self.chip().events)
    }
}
