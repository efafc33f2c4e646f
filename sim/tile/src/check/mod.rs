//! The checker: judges one call's events, each before it takes effect.
//!
//! `effects` and `transfers` say which bytes an instruction touches, over `layout`. `placement`,
//! `races` and `written` judge those, and `order` follows the flags. Global memory's bounds, and the
//! order between cores, are left to the [`Observer`].

mod effects;
mod fault;
mod layout;
mod order;
mod placement;
mod queues;
mod races;
mod transfers;
mod written;

use std::ops::Range;

use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;

use crate::{Buffer, Event, Footprint, Instruction, Operand, Tile};
use effects::{Effect, Effects, Role};
pub use fault::{Actor, Call, Excess, Fault, Halt, NeverSet, Place, Problem};
use order::{Order, Step};
use placement::refuse;
use races::{Access, Races, race};
use transfers::Transfers;
pub use transfers::{GlobalAccess, Use};
use written::Written;

/// How much is checked. Each depth includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Where tiles and transfers lie, and whether a wait hangs. Tiles need not hold their values.
    Bounds,
    /// Races between pipes, and the indices of gathers and scatters.
    #[default]
    Races,
    /// Plain accesses, reads of what nothing has written, and transfers in flight at the end.
    All,
}

/// The core that a kernel is called on.
#[derive(Clone, Copy, Debug)]
pub struct Core {
    /// Its kind.
    pub kind: CoreKind,
    /// Which vector core of its cluster it is; 0 on a matrix core.
    pub lane: u32,
    /// Whether its chip is an a5, and not an a2a3.
    pub is_a5: bool,
}

/// What a [`Checker`] reports to.
pub trait Observer {
    /// Judges an access of global memory, and returns whether it may be made.
    fn allows(&self, access: &GlobalAccess<'_>) -> bool;

    /// Takes a fault, and returns whether it fails the run.
    fn report(&self, fault: &Fault) -> bool;

    /// The integer of `bytes` at `address`, which is in a tile inside its buffer's memory, or in an
    /// access that was allowed.
    fn read(&self, address: u64, bytes: u8) -> u64;
}

/// How an instruction is ordered with the rest of the core's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ordering {
    /// By the kernel's flags.
    Flags,
    /// It loads, waits for all pipes, stores, and lets the next load wait for that.
    Staged,
    /// It waits for all that it needs, and is waited for.
    Alone,
    /// It uses none of the pipes.
    Apart,
}

/// Checks calls of kernels, one after another.
#[derive(Debug)]
pub struct Checker {
    core: Core,
    depth: Depth,
    order: Order,
    races: Races,
    written: Written,
    /// Counts instructions.
    serial: u32,
    /// The buffers' memory, if the kernel reports its plain accesses.
    buffers: Vec<(Buffer, Range<u64>)>,
    /// Memory outside the buffers that the library has popped a tile into.
    popped: Vec<Range<u64>>,
    /// How often each queue has been pushed to.
    pushes: Vec<u32>,
}

impl Checker {
    /// For a call on `core`.
    pub fn new(core: Core, depth: Depth) -> Self {
        let mut checker = Self {
            core,
            depth,
            order: Order::default(),
            races: Races::default(),
            written: Written::default(),
            serial: 0,
            buffers: Vec::new(),
            popped: Vec::new(),
            pushes: Vec::new(),
        };
        checker.restart(core, depth);
        checker
    }

    /// Makes it as new, but keeps its memory.
    pub fn restart(&mut self, core: Core, depth: Depth) {
        self.core = core;
        self.depth = depth;
        self.serial = 0;
        self.order.clear();
        self.races.clear();
        self.races.room = if depth == Depth::All { 2048 } else { 128 };
        self.races.pipes = match core.kind {
            _ if depth == Depth::All => &Pipe::ALL,
            CoreKind::Aic => &[Pipe::Mte2, Pipe::Mte1, Pipe::Cube, Pipe::Fixp],
            CoreKind::Aiv => &[Pipe::Mte2, Pipe::Vector, Pipe::Mte3],
        };
        self.races.judges_vector_pipe = depth == Depth::All && !core.is_a5;
        self.written.clear();
        self.buffers.clear();
        self.popped.clear();
        self.pushes.clear();
    }

    /// Judges `event`, which the kernel's code before `site` has reported.
    #[inline]
    pub fn read(
        &mut self,
        event: &Event<'_>,
        site: usize,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        match event {
            Event::Instruction(instruction) => self.instruction(instruction, site, observer)?,
            Event::SetFlag(flag) => self.step(Step::Set(*flag), observer)?,
            Event::WaitFlag(flag) => self.step(Step::Wait(*flag), observer)?,
            Event::Barrier(Some(pipe)) => self.step(Step::Barrier(*pipe), observer)?,
            Event::Barrier(None) => {
                self.order.drain()?;
                self.races.clear();
            }
            Event::SyncAll => self.races.clear(),
            Event::Push(transfer) => self.push(transfer, site, observer)?,
            Event::Pop(transfer) => self.pop(transfer, site, observer)?,
            Event::Buffers(buffers) if self.depth == Depth::All => {
                let memory = |it: &Tile| it.address..it.address + u64::from(it.buffer_bytes);
                let buffers = buffers.iter().filter_map(Operand::tile);
                (self.buffers).extend(buffers.map(|it| (it.buffer, memory(it))));
            }
            Event::Free(_) | Event::Buffers(_) | Event::InLibrary(_) => {}
        }
        Ok(())
    }

    /// Judges a plain load or store of the kernel, and returns whether it is of tile memory.
    /// Any other is taken to be of global memory.
    pub fn scalar(
        &mut self,
        range: Range<u64>,
        is_write: bool,
        site: usize,
        observer: &dyn Observer,
    ) -> Result<bool, Halt> {
        let name = ["scalar load", "scalar store"][usize::from(is_write)];
        let actor = Actor::new(name, Pipe::Scalar, site);
        let found = self.buffers.iter().find(|it| it.1.contains(&range.start));
        let (buffer, memory) = found.map_or((None, 0..0), |it| (Some(it.0), it.1.clone()));
        if let Some(buffer) = buffer {
            let offsets = range.start - memory.start..range.end - memory.start;
            let capacity = self.core.capacity(buffer);
            if !self.core.owns(buffer) {
                let kind = self.core.kind;
                refuse(&actor, Problem::WrongCore { buffer, kind }, observer)?;
            } else if offsets.end > capacity {
                let problem = Problem::Beyond {
                    buffer,
                    offset: offsets.start,
                    bytes: range.end - range.start,
                    capacity,
                    excess: [Excess::Touched, Excess::Unmapped]
                        [usize::from(range.end > memory.end)],
                };
                refuse(&actor, problem, observer)?;
            } else if let Some(fault) = self.written.scalar(&actor, buffer, offsets, is_write) {
                observer.report(&fault);
            }
        }
        self.serial = self.serial.wrapping_add(1);
        let access = Access {
            actor,
            serial: self.serial,
            buffer,
            base: memory.start,
            kind: if is_write { Use::Write } else { Use::Read },
        };
        self.access(&access, &Footprint::contiguous(range), observer);
        Ok(buffer.is_some())
    }

    /// Judges the kernel's return.
    pub fn finish(&self, observer: &dyn Observer) -> Result<(), Halt> {
        self.order.drain()?;
        let entry = self.races.in_flight(&self.order.clocks);
        if let Some(entry) = entry.filter(|_| self.depth == Depth::All) {
            observer.report(&Fault {
                actor: entry.access.actor,
                other: None,
                problem: Problem::InFlight {
                    address: entry.footprint.span().start,
                    kind: entry.access.kind,
                },
            });
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self, step: Step, observer: &dyn Observer) -> Result<(), NeverSet> {
        let mut found = Vec::new();
        let result = self.order.take(step, |clocks, access, footprint| {
            (self.races).add(clocks, access, footprint, |old, byte| {
                found.push((*old, *access, byte))
            });
        });
        for (old, access, byte) in &found {
            observer.report(&race(&self.order, old, access, *byte));
        }
        result
    }

    #[inline]
    fn access(&mut self, access: &Access, footprint: &Footprint, observer: &dyn Observer) {
        if !self.order.holds_back(access, footprint) {
            (self.races).add(&self.order.clocks, access, footprint, |old, byte| {
                observer.report(&race(&self.order, old, access, byte));
            });
        }
    }

    fn ordering(&self, instruction: &Instruction<'_>, is_known: bool) -> Ordering {
        match instruction.name {
            _ if instruction.settings.is_automatic => Ordering::Alone,
            "TWAIT" | "TPREFETCH" | "TPUT_ASYNC" | "TGET_ASYNC" => Ordering::Apart,
            _ if !is_known => Ordering::Alone,
            "TPUT" | "TGET" => Ordering::Staged,
            // Only an a5's vector pipe does these without flags of their own.
            "MGATHER" | "MSCATTER" if !self.core.is_a5 || self.core.kind == CoreKind::Aic => {
                Ordering::Alone
            }
            // With a temporary it works on both the scalar and the vector pipe.
            "TCI" if instruction.operands.len() > 2 => Ordering::Alone,
            _ => Ordering::Flags,
        }
    }

    fn instruction(
        &mut self,
        instruction: &Instruction<'_>,
        site: usize,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        let mut actor = Actor::new(instruction.name, instruction.pipe(), site);
        let mut effects = Effects::default();
        let is_known = effects.add_instruction(instruction);
        let ordering = self.ordering(instruction, is_known);
        if ordering == Ordering::Staged {
            actor.pipe = Pipe::Mte2;
        }
        let is_move = || matches!(instruction.name, "TMOV" | "TEXTRACT" | "TINSERT");
        // An a5's cores can move a tile into the buffer of another in their cluster.
        if let [to, _, ..] = effects.0[..]
            && !self.core.owns(to.tile.buffer)
            && self.core.is_a5
            && matches!(to.tile.buffer, Buffer::Ub | Buffer::L1)
            && is_move()
        {
            self.place(&actor, &to, observer)?;
            effects.0.remove(0);
        }
        if self.core.kind == CoreKind::Aic
            && let Some(buffer) = effects.0.first().map(|it| it.tile.buffer)
            && is_known
            && self.core.owns(buffer)
            && !placement::suits_matrix_core(instruction.name)
        {
            refuse(&actor, Problem::NoVectorUnit { buffer }, observer)?;
        }
        let has_races = self.depth > Depth::Bounds && ordering != Ordering::Apart;
        let has_races = has_races && ordering != Ordering::Alone;
        if ordering == Ordering::Alone {
            self.races.clear();
        } else if instruction.settings.has_unit_flag {
            self.order_accumulator(actor.pipe);
        }
        self.touch(&actor, &mut effects, has_races, observer)?;

        if instruction.operands.iter().any(|it| it.global().is_some()) {
            let has_values = self.depth > Depth::Bounds;
            let mut visit = |global: &GlobalAccess<'_>| {
                if ordering == Ordering::Staged && global.kind != Use::Read {
                    self.races.clear();
                    actor.pipe = Pipe::Mte3;
                }
                let is_allowed = observer.allows(global);
                if has_races && is_allowed {
                    let access = Access {
                        actor,
                        serial: self.serial,
                        buffer: None,
                        base: 0,
                        kind: global.kind,
                    };
                    self.access(&access, &global.footprint, observer);
                }
                is_allowed
            };
            let mut transfers = Transfers {
                instruction,
                site,
                memory: has_values.then_some(observer),
                visit: &mut visit,
                is_stopped: false,
            };
            transfers.visit_all();
            if transfers.is_stopped {
                return Err(Halt::Stopped);
            }
        }
        if ordering == Ordering::Staged {
            self.order.clocks.pass(Pipe::Mte3, Pipe::Mte2);
        }
        Ok(())
    }

    /// With its unit flag, the hardware orders the products into L0C and the moves out of it.
    fn order_accumulator(&mut self, pipe: Pipe) {
        match pipe {
            Pipe::Cube => self.order.clocks.pass(Pipe::Fixp, Pipe::Cube),
            _ => self.order.clocks.pass(Pipe::Cube, Pipe::Fixp),
        }
    }

    /// Judges what one instruction does to tiles.
    #[inline]
    fn touch(
        &mut self,
        actor: &Actor,
        effects: &mut Effects<'_>,
        has_races: bool,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        self.serial = self.serial.wrapping_add(1);
        let mut are_all_inside = true;
        for effect in &effects.0 {
            let buffer = effect.tile.buffer;
            if !self.core.owns(buffer) && effect.role != Role::MayWrite {
                let kind = self.core.kind;
                refuse(actor, Problem::WrongCore { buffer, kind }, observer)?;
            }
            if !self.core.holds(effect) {
                are_all_inside = false;
                self.place(actor, effect, observer)?;
            }
        }
        for effect in effects.0.iter().filter(|_| has_races) {
            let Effect { tile, window, role } = *effect;
            let kind = match role {
                // Another pipe that races with this read has raced with the write.
                Role::Read(_) if !self.races.judges_vector_pipe && effects.overwrites(effect) => {
                    continue;
                }
                Role::Read(_) => Use::Read,
                Role::Write => Use::Write,
                // An a5 works in registers instead.
                Role::Scratch if !self.core.is_a5 => Use::Write,
                Role::Scratch | Role::MayWrite => continue,
            };
            let access = Access {
                actor: *actor,
                serial: self.serial,
                buffer: Some(tile.buffer),
                base: tile.address.wrapping_sub(tile.offset),
                kind,
            };
            layout::in_tile(tile, tile.address, window, |footprint| {
                self.access(&access, &footprint, observer);
            });
        }
        // Without its plain stores, nothing is known to be unwritten.
        if !self.buffers.is_empty() {
            if !are_all_inside {
                effects.0.retain(|it| placement::is_mapped(it));
            }
            (self.written).follow(actor, &effects.0, |fault| _ = observer.report(&fault));
        }
        Ok(())
    }
}
