//! The core's side of the [`protocol`](simpler_abi::protocol).

use core::sync::atomic::Ordering::{Relaxed, Release};

use simpler_abi::protocol::{self, Call, Dispatch, Handshake, Stamps, payload};
use simpler_abi::{
    CoreId, CoreKind, DeviceAddr, Fault, Hardware, LINE, Layout, Memory, Status, Step, Word,
};
use simpler_graph::Result;

/// What a core can do beyond any processor.
pub trait CoreHardware: Hardware {
    /// The id that selects this core's register window.
    fn physical_id(&self) -> u32;

    /// Reads `DATA_MAIN_BASE`.
    fn command(&self) -> u32;

    /// Writes `COND`, after all earlier writes to memory.
    fn report(&self, cond: u32);

    /// Runs the kernel that `call` names, on the arguments in `payload`.
    fn call(&self, call: Call, payload: Word) -> Result;
}

#[derive(Clone, Copy, Debug)]
enum State {
    Started,
    Introduced,
    Open {
        payloads: Word,
        command: u32,
    },
    /// A kernel failed. Any event of a task posted behind it would pass for its FIN.
    Failed,
    Exited,
}

/// One core's resident loop.
#[derive(Clone, Copy, Debug)]
pub struct Core {
    id: CoreId,
    kind: CoreKind,
    arena: DeviceAddr,
    state: State,
}

impl Core {
    /// A core that has just been launched on the arena at `arena`.
    pub fn new(id: CoreId, kind: CoreKind, arena: DeviceAddr) -> Self {
        Self {
            id,
            kind,
            arena,
            state: State::Started,
        }
    }

    /// Acts on the latest command, which may mean running a whole kernel.
    #[inline]
    pub fn step(&mut self, hw: &impl CoreHardware) -> Step {
        let (payloads, last) = match self.state {
            State::Open { payloads, command } => (payloads, command),
            State::Started => return self.introduce(hw),
            State::Introduced => match self.open(hw) {
                Some(payloads) => (payloads, protocol::IDLE),
                None => return Step::Idle,
            },
            State::Failed if hw.command() == protocol::EXIT => return self.exit(hw),
            State::Failed => return Step::Idle,
            State::Exited => return Step::Done,
        };
        let command = hw.command();
        self.state = State::Open { payloads, command };
        match command {
            protocol::EXIT => self.exit(hw),
            _ if command == last => Step::Idle,
            _ => {
                let number = Dispatch(command);
                self.run(hw, number, payloads + number.slot() * payload::WORDS);
                Step::Busy
            }
        }
    }

    fn introduce(&mut self, hw: &impl CoreHardware) -> Step {
        let (memory, at) = (hw.memory(), Layout::handshake(self.id));
        let (kind, physical_id) = (self.kind as u32, hw.physical_id());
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
        Step::Done
    }

    /// The core's payloads, once the scheduler has answered.
    fn open(&self, hw: &impl CoreHardware) -> Option<Word> {
        if hw.command() == protocol::CLOSED {
            return None;
        }
        let at = Layout::handshake(self.id);
        hw.memory().observe(at, LINE);
        let payloads = hw.memory().load(at + Handshake::PAYLOADS, Relaxed);
        (payloads != 0).then(|| {
            hw.report(protocol::COND_IDLE);
            Word::at(DeviceAddr(payloads), self.arena)
        })
    }

    #[inline]
    fn run(&mut self, hw: &impl CoreHardware, number: Dispatch, payload: Word) {
        let memory = hw.memory();
        memory.observe(payload, payload::WORDS);
        let call: Call = memory.read(payload + payload::CALL);
        let stamp = || if call.timed == 0 { 0 } else { hw.counter().0 };
        let receive = stamp();
        hw.report(number.ack());
        let start = stamp();
        let result = hw.call(call, payload);
        if call.timed != 0 {
            memory.write(
                payload + payload::STAMPS,
                &Stamps {
                    receive,
                    start,
                    end: stamp(),
                },
            );
            memory.publish(payload, LINE);
        }
        match result {
            Ok(()) => hw.report(number.fin()),
            Err(error) => {
                let fault = Fault {
                    status: Status::KernelFault.code(),
                    task: memory.load(payload + payload::TASK, Relaxed),
                    kernel: call.kernel.into(),
                    core: self.id.0,
                    ..error.into()
                };
                fault.latch(memory);
                self.state = State::Failed;
            }
        }
    }
}
