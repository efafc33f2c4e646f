//! Turns what a kernel reports into its [`Program`]: tile events, or the sections that it marks.

use std::collections::BTreeMap;
use std::time::Duration;

use simpler_abi::pmu::Pipe;
use simpler_abi::{CoreId, CoreKind, DataType, Width};

use super::cache::Region;
use super::chip::{self, cycles};
use super::price;
use super::program::{Amount, Program};
use crate::{Buffer, Event, Transfer};

/// The CPU time that a kernel may take beyond its work, such as for its first page faults.
const SLACK: Duration = Duration::from_millis(20);
/// Far more than the slowest code takes for one instruction, and for one of its bytes or operations.
const SLOWEST_INSTRUCTION_NS: u64 = 50_000;
const SLOWEST_UNIT_NS: u64 = 100;
/// Where the slots of the queues between cores are taken to lie. No allocation does.
const SLOTS: u64 = 1 << 62;

/// A section that has not ended.
#[derive(Clone, Copy, Debug)]
struct Section {
    pipe: Pipe,
    amount: Option<Amount>,
    region: Option<Region>,
    /// The program's instructions, and the tile instructions among them, when it began.
    instructions: u64,
    tile_instructions: u64,
}

/// How often this core has pushed to one queue, and popped from it.
#[derive(Clone, Copy, Debug, Default)]
struct Uses {
    pushes: u32,
    pops: u32,
}

/// Follows one call of a kernel.
#[derive(Debug)]
pub struct Recorder {
    program: Program,
    width: Width,
    sections: Vec<Section>,
    /// The pipe of the latest section to end.
    last_pipe: Option<Pipe>,
    /// The type of the latest tensor that a section loaded. Sections are taken to compute in it.
    data_type: DataType,
    queues: BTreeMap<u8, Uses>,
    tile_instructions: u64,
    has_marked_arithmetic: bool,
    has_unsized_section: bool,
}

impl Recorder {
    /// For a kernel on `core`. With `keeps_spans`, its timing lists every instruction.
    pub fn new(core: CoreId, width: Width, keeps_spans: bool) -> Self {
        Self {
            program: Program::new(core, keeps_spans),
            width,
            sections: Vec::new(),
            last_pipe: None,
            data_type: DataType::Float32,
            queues: BTreeMap::new(),
            tile_instructions: 0,
            has_marked_arithmetic: false,
            has_unsized_section: false,
        }
    }

    /// The program so far.
    pub fn program(&mut self) -> &mut Program {
        &mut self.program
    }

    fn is_cube(&self) -> bool {
        self.width.kind(self.program.core) == CoreKind::Aic
    }

    /// Adds an event of the tile stream.
    pub fn read(&mut self, event: &Event<'_>) {
        let program = &mut self.program;
        match event {
            Event::Instruction(instruction) => {
                self.tile_instructions += 1;
                price::instruction(program, instruction);
            }
            Event::SetFlag(flag) => program.set_flag(*flag),
            Event::WaitFlag(flag) => program.wait_flag(*flag),
            Event::Barrier(pipe) => program.barrier(*pipe),
            Event::SyncAll => program.meet(),
            Event::Buffers(_) | Event::InLibrary(_) => {}
            Event::Push(transfer) => self.push(transfer),
            Event::Pop(transfer) => self.pop(transfer),
            Event::Free(transfer) => {
                let pipe = self.popping_pipe(transfer);
                for other in self.other_side() {
                    self.program.send(pipe, other, frees_of(transfer));
                }
            }
        }
    }

    /// The cores at the other end of this one's queues.
    fn other_side(&self) -> impl Iterator<Item = CoreId> + use<> {
        let (cluster, lane) = self.width.place(self.program.core);
        let lanes = if lane == 0 { 1..3 } else { 0..1 };
        let cores = self.width.cluster(cluster);
        lanes.map(move |lane| cores[lane])
    }

    fn popping_pipe(&self, transfer: &Transfer<'_>) -> Pipe {
        match (transfer.fifo.is_global(), self.is_cube()) {
            (true, _) => Pipe::Mte2,
            (false, true) => Pipe::Mte1,
            (false, false) => Pipe::Vector,
        }
    }

    fn push(&mut self, transfer: &Transfer<'_>) {
        let pipe = if self.is_cube() {
            Pipe::Fixp
        } else {
            Pipe::Mte3
        };
        let uses = self.queues.entry(transfer.fifo.id).or_default();
        let number = uses.pushes;
        uses.pushes += 1;
        if let Some(freed) = number.checked_sub(transfer.fifo.slots) {
            for other in self.other_side() {
                (self.program).receive(pipe, other, frees_of(transfer), freed);
            }
        }
        match transfer.tile {
            Some(tile) if !transfer.fifo.is_global() => {
                let rate = price::local_rate(pipe, tile.buffer);
                self.program.copy("TPUSH", pipe, tile.valid_bytes(), rate);
            }
            _ => self.use_slot("TPUSH", pipe, transfer, number),
        }
        for other in self.other_side() {
            self.program.send(pipe, other, tiles_of(transfer));
        }
    }

    fn pop(&mut self, transfer: &Transfer<'_>) {
        let pipe = self.popping_pipe(transfer);
        let uses = self.queues.entry(transfer.fifo.id).or_default();
        let number = uses.pops;
        uses.pops += 1;
        for other in self.other_side() {
            (self.program).receive(pipe, other, tiles_of(transfer), number);
        }
        if transfer.fifo.is_global() {
            self.use_slot("TPOP", pipe, transfer, number);
        }
    }

    /// Moves the tile of push or pop `number` to or from its slot in global memory.
    fn use_slot(&mut self, name: &str, pipe: Pipe, transfer: &Transfer<'_>, number: u32) {
        let Some(tile) = transfer.tile else { return };
        let fifo = transfer.fifo;
        let (cluster, lane) = self.width.place(self.program.core);
        let is_from_cube = self.is_cube() != (pipe == Pipe::Mte2);
        let queue = u64::from(cluster) << 9 | u64::from(fifo.id) << 1 | u64::from(is_from_cube);
        let halves =
            2 * u64::from(number % fifo.slots.max(1)) + u64::from(lane == 2 && transfer.is_split);
        let offset = halves.wrapping_mul(fifo.slot_bytes.into()) / 2;
        let address = (SLOTS | queue << 40).wrapping_add(offset);
        let region = Region::new(address, 1, [(tile.valid_bytes(), 1)]);
        let rate = price::global_rate(pipe, tile.buffer, tile.element.bytes);
        self.program.transfer(name, pipe, region, rate);
    }

    /// A section begins.
    pub fn enter(&mut self, pipe: Pipe, amount: Option<Amount>) {
        self.sections.push(Section {
            pipe,
            amount,
            region: None,
            instructions: self.program.totals.instructions,
            tile_instructions: self.tile_instructions,
        });
    }

    /// The innermost section moves `region`, whose elements are of `data_type`.
    pub fn locate(&mut self, region: Region, data_type: DataType) {
        if let Some(section) = self.sections.last_mut() {
            section.region = Some(region);
            if section.pipe == Pipe::Mte2 {
                self.data_type = data_type;
            }
        }
    }

    /// The innermost section ends. One with tile instructions in it has been priced by those.
    pub fn leave(&mut self) {
        let is_own = |it: &Section| it.tile_instructions == self.tile_instructions;
        let Some(section) = self.sections.pop().filter(is_own) else {
            return;
        };
        let Some(amount) = section.amount else {
            self.has_unsized_section |= section.instructions == self.program.totals.instructions;
            return;
        };
        let pipe = section.pipe;
        // Sections have no flags, so each may need all that came before it.
        if self.last_pipe.replace(pipe) != Some(pipe) {
            self.program.barrier(None);
        }
        match amount {
            Amount::Bytes(bytes) => self.move_bytes(pipe, bytes, section.region),
            Amount::Operations(count) => {
                self.has_marked_arithmetic = true;
                let nanos = arithmetic_time(pipe, count as f64, self.data_type);
                self.program.work(pipe.name(), pipe, amount, nanos);
            }
        }
    }

    fn move_bytes(&mut self, pipe: Pipe, bytes: u64, region: Option<Region>) {
        let buffer = match (pipe, self.is_cube()) {
            (Pipe::Fixp, _) => Buffer::L0C,
            (_, true) => Buffer::L1,
            (_, false) => Buffer::Ub,
        };
        let name = pipe.name();
        match pipe {
            Pipe::Mte2 | Pipe::Mte3 | Pipe::Fixp => {
                let region = region.unwrap_or(Region::anywhere(bytes));
                let rate = price::global_rate(pipe, buffer, 4);
                self.program.transfer(name, pipe, region, rate);
            }
            Pipe::Scalar => self.program.copy(name, pipe, bytes, 8.0 * chip::CLOCK),
            Pipe::Mte1 => self.program.copy(name, pipe, bytes, chip::L1_TO_L0B),
            _ => (self.program).copy(name, pipe, bytes, chip::REPEAT as f64 * chip::CLOCK),
        }
    }

    /// Whether what the kernel has reported can stand for all that it did in `cpu_time`.
    ///
    /// It cannot if the kernel computes in plain code: between its loads and stores, with no tile
    /// that comes from anywhere or goes anywhere, or for far longer than its instructions explain.
    pub fn is_whole(&self, cpu_time: Duration) -> bool {
        let totals = &self.program.totals;
        let has_traffic = totals.loaded > 0 || totals.stored > 0 || !self.queues.is_empty();
        let has_work = self.has_marked_arithmetic || self.tile_instructions > 0 && has_traffic;
        let units = totals.bytes.iter().chain(&totals.operations);
        let explained = units
            .map(|count| count.saturating_mul(SLOWEST_UNIT_NS))
            .fold(
                totals.instructions * SLOWEST_INSTRUCTION_NS,
                u64::saturating_add,
            );
        has_work && !self.has_unsized_section && cpu_time <= SLACK + Duration::from_nanos(explained)
    }

    /// Ends the sections that are still open.
    pub fn leave_all(&mut self) {
        while !self.sections.is_empty() {
            self.leave();
        }
    }

    /// The program of a kernel that has returned.
    pub fn into_program(self) -> Program {
        self.program
    }
}

/// The number of the signals that say that a queue has a tile.
fn tiles_of(transfer: &Transfer<'_>) -> u32 {
    2 * u32::from(transfer.fifo.id)
}

/// The number of those that say that it has a free slot.
fn frees_of(transfer: &Transfer<'_>) -> u32 {
    tiles_of(transfer) + 1
}

fn arithmetic_time(pipe: Pipe, operations: f64, data_type: DataType) -> f64 {
    let bytes = operations * data_type.size() as f64;
    match pipe {
        Pipe::Cube => {
            let block = 2 * chip::CUBE_SIDE * chip::CUBE_SIDE * chip::CUBE_DEPTH;
            price::cube_time(bytes / block as f64, data_type == DataType::Float32)
        }
        Pipe::Vector => cycles((bytes / chip::REPEAT as f64).ceil() * chip::BINARY as f64),
        _ => cycles(operations),
    }
}
