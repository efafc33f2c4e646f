//! The core's side of the [`protocol`](simpler_abi::protocol).
//!
//! `aicore/ir` builds it for an NPU. What a core [driven by registers](Core::driven_by_registers)
//! can reach must therefore inline, and need no panic, stack slot or static data.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use simpler_abi::features::DFX;
use simpler_abi::pmu::Counts;
use simpler_abi::protocol::{self, CLOSED, Call, Dispatch, EXIT, Handshake, Stamps, payload};
use simpler_abi::{
    CoreId, CoreKind, DeviceAddr, Fault, Hardware, LINE, Layout, Memory, Mode, Status, Step, Word,
    Work,
};
use simpler_graph::{GlobalMemory, Result};

/// The hardware operations that only a core needs.
pub trait CoreHardware: Hardware + GlobalMemory {
    /// A core's uncached loads can overtake each other, so one that acquires ends in a barrier.
    type Uncached: Memory + ?Sized;

    /// The arena, by loads, stores and atomics that go round the core's cache.
    fn uncached(&self) -> &Self::Uncached;

    /// Stores `value` uncached, after all earlier writes to memory, for `core` to find.
    fn signal(&self, at: Word, value: u32, _core: CoreId) {
        self.uncached().store(at, value.into(), Release);
    }

    /// Says that the scheduler on `core` may find a task to steal. On hardware it polls anyway.
    fn nudge(&self, _core: CoreId) {}

    /// The id that selects this core's register window.
    fn physical_id(&self) -> u32;

    /// Reads `DATA_MAIN_BASE`.
    fn command(&self) -> u32;

    /// Writes `COND`. It may overtake a write-back that has not been awaited.
    fn report(&self, cond: u32);

    /// Waits until the pipes are idle, and every write-back that was begun has reached memory.
    fn await_write_backs(&self);

    /// Lets the PMU count, or stops it.
    fn set_counting(&self, _is_on: bool) {}

    /// Reads and clears the core's own counters. An a5's total reads 0 unless this follows the stop
    /// at once, without even a load that misses the cache.
    fn take_counts(&self) -> Counts {
        Counts::default()
    }

    /// Runs the kernel that `call` names, on the arguments in `payload`.
    fn call(&self, call: Call, payload: Word) -> Result;

    /// Whether the kernel that has just returned ends only later, as it does on a modelled clock.
    /// The core must then take no step until [`Core::finish`] has been given `begun`.
    #[inline]
    fn put_off(&self, _begun: Begun) -> bool {
        false
    }
}

/// A task that a core has begun, and not yet reported as finished.
#[derive(Clone, Copy, Debug)]
pub struct Begun {
    number: Dispatch,
    payload: Word,
    call: Call,
    receive: u64,
    start: u64,
}

impl Begun {
    /// What its payload asked for.
    pub fn call(&self) -> Call {
        self.call
    }
}

#[derive(Clone, Copy, Debug)]
enum State {
    Started,
    Introduced,
    /// `last` is the latest command, or the number of the latest task from a scheduler on the cores.
    Open {
        payloads: Word,
        last: u32,
    },
    /// A kernel failed. Any event of a task posted behind it would pass for its FIN.
    Failed,
    /// It has reported its exit, and waits to be released.
    Exited,
}

/// The words through which an on-core scheduler and this core signal each other.
#[derive(Clone, Copy, Debug)]
struct Signals {
    scheduler: CoreId,
    posted: Word,
    done: Word,
}

/// One core's resident loop.
#[derive(Clone, Copy, Debug)]
pub struct Core {
    id: CoreId,
    kind: CoreKind,
    arena: DeviceAddr,
    /// `None` if its tasks come through its registers.
    signals: Option<Signals>,
    state: State,
}

impl Core {
    /// A core that has just been launched.
    pub fn new(layout: &Layout, id: CoreId) -> Self {
        let run = &layout.run;
        let width = layout.run.width();
        let signals = (run.mode() == Mode::OnCores).then(|| Signals {
            scheduler: width.cluster(width.place(id).0)[1],
            posted: layout.posted(id),
            done: layout.done(id),
        });
        Self {
            signals,
            ..Self::driven_by_registers(id, width.kind(id), DeviceAddr(run.arena))
        }
    }

    /// A core that has just been launched, in a run that the AICPUs schedule.
    #[inline]
    pub fn driven_by_registers(id: CoreId, kind: CoreKind, arena: DeviceAddr) -> Self {
        Self {
            id,
            kind,
            arena,
            signals: None,
            state: State::Started,
        }
    }

    /// Whether it has shaken hands, and not failed or exited.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open { .. })
    }

    /// Whether all that is left for it is to be released.
    #[inline]
    pub fn has_exited(&self) -> bool {
        matches!(self.state, State::Exited)
    }

    /// Acts on the latest command, which may mean running a whole kernel.
    #[inline]
    pub fn step(&mut self, hw: &impl CoreHardware) -> Step {
        let (payloads, last) = match self.state {
            State::Open { payloads, last } => (payloads, last),
            State::Started => return self.introduce(hw),
            State::Introduced => match self.open(hw) {
                Some(opened) => opened,
                None => return Step::Idle,
            },
            State::Failed if matches!(hw.command(), EXIT | CLOSED) => return self.exit(hw),
            State::Failed => return Step::Idle,
            State::Exited => return self.await_release(hw),
        };
        let next = match (hw.command(), self.signals) {
            (EXIT | CLOSED, _) => return self.exit(hw),
            (command, None) => command,
            (_, Some(signals)) if hw.uncached().load(signals.posted, Acquire) == last.into() => {
                last
            }
            (_, Some(_)) => Dispatch(last).next().0,
        };
        if next == last {
            return Step::Idle;
        }
        self.state = State::Open {
            payloads,
            last: next,
        };
        self.run(
            hw,
            Dispatch(next),
            payloads + Dispatch(next).slot() * payload::WORDS,
        );
        Step::Busy
    }

    fn introduce(&mut self, hw: &impl CoreHardware) -> Step {
        let memory = hw.memory();
        let at = Layout::handshake(self.id);
        let kind = self.kind as u32;
        let physical_id = hw.physical_id();
        memory.write(
            at,
            &Handshake {
                reserved: 0,
                done: 0,
                payloads: 0,
                kind,
                physical_id,
            },
        );
        memory.store(at + Handshake::DONE, Handshake::done_word(self.id), Release);
        memory.publish(at, LINE);
        self.state = State::Introduced;
        Step::Busy
    }

    fn exit(&mut self, hw: &impl CoreHardware) -> Step {
        self.state = State::Exited;
        hw.report(protocol::COND_EXITED);
        Step::Idle
    }

    fn await_release(&self, hw: &impl CoreHardware) -> Step {
        let (at, bit) = Layout::release_bit(self.id);
        hw.memory().observe(at, 1);
        if hw.memory().load(at, Acquire) & bit == 0 {
            return Step::Idle;
        }
        Step::Done
    }

    /// Takes the scheduler's answer, if it has come.
    fn open(&mut self, hw: &impl CoreHardware) -> Option<(Word, u32)> {
        if hw.command() == CLOSED {
            return None;
        }
        let at = Layout::handshake(self.id);
        hw.memory().observe(at, LINE);
        let addr =
            Some(hw.memory().load(at + Handshake::PAYLOADS, Relaxed)).filter(|addr| *addr != 0)?;
        let payloads = Word::at(DeviceAddr(addr), self.arena);
        let last = self.signals.map_or(protocol::IDLE, |_| 0);
        hw.report(protocol::COND_IDLE);
        self.state = State::Open { payloads, last };
        Some((payloads, last))
    }

    #[inline]
    fn run(&mut self, hw: &impl CoreHardware, number: Dispatch, payload: Word) {
        let memory = hw.memory();
        memory.observe(payload, payload::WORDS);
        let call: Call = memory.read(payload + payload::CALL);
        let receive = stamp(hw, call);
        if self.signals.is_none() {
            hw.report(number.ack());
        }
        hw.charge(Work::Start);
        let start = stamp(hw, call);
        if DFX && call.counted != 0 {
            hw.set_counting(true);
        }
        let result = hw.call(call, payload);
        let begun = Begun {
            number,
            payload,
            call,
            receive,
            start,
        };
        if result.is_err() || !hw.put_off(begun) {
            self.finish(hw, begun, result);
        }
    }

    /// Reports a task whose kernel has ended with `result`.
    #[inline(always)]
    pub fn finish(&mut self, hw: &impl CoreHardware, begun: Begun, result: Result) {
        let Begun {
            number,
            payload,
            call,
            receive,
            start,
        } = begun;
        let memory = hw.memory();
        let is_counted = DFX && call.counted != 0;
        // A kernel need not wait for its own pipes and write-backs, and FIN would overtake them.
        hw.await_write_backs();
        let end = stamp(hw, call);
        if is_counted {
            hw.set_counting(false);
        }
        if is_counted && call.counted > 1 {
            let at = Word(payload.0 - number.slot() * payload::WORDS) + payload::COUNTS;
            memory.write(at, &hw.take_counts());
            memory.publish(at, LINE);
        }
        if call.timed != 0 {
            memory.write(
                payload + payload::STAMPS,
                &Stamps {
                    receive,
                    start,
                    end,
                },
            );
            memory.publish(payload, LINE);
        }
        match (result, self.signals) {
            (Ok(()), None) => hw.report(number.fin()),
            (Ok(()), Some(signals)) => hw.signal(signals.done, number.0, signals.scheduler),
            (Err(error), _) => {
                let fault = Fault {
                    status: Status::KernelFault.code(),
                    task: memory.load(payload + payload::TASK, Relaxed),
                    kernel: call.kernel.into(),
                    core: self.id.0,
                    ..error.into()
                };
                fault.latch(hw.uncached());
                self.state = State::Failed;
            }
        }
    }
}

/// The counter, if `call` is timed.
#[inline(always)]
fn stamp(hw: &impl Hardware, call: Call) -> u64 {
    if call.timed == 0 { 0 } else { hw.counter().0 }
}
