//! An event as a kernel's library reports it. `include/simpler/tiles.h` has the same layout in C.

use std::{slice, str};

use simpler_abi::pmu::Pipe;

use crate::{Event, Flag, Instruction, Operand, Settings, Transfer};

/// The code of no single pipe, but all.
pub const ALL_PIPES: u32 = 7;

/// Which variant of [`Event`] a [`Message`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Kind {
    Instruction,
    SetFlag,
    WaitFlag,
    Barrier,
    Push,
    Pop,
    Free,
    SyncAll,
    Buffers,
    InLibrary,
}

/// One event. The fields that its kind does not use are zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Message {
    /// An address just after the kernel's code that reports it.
    pub site: usize,
    /// An instruction's name, in ASCII.
    pub name: *const u8,
    /// The operands of an instruction or a transfer.
    pub operands: *const Operand,
    /// The length of the name.
    pub name_len: u32,
    /// How many operands there are.
    pub operand_count: u32,
    /// The [`Pipe`] that sets a flag, or that of a barrier.
    pub from: u32,
    /// The pipe that waits for a flag.
    pub to: u32,
    /// The flag's id, or 1 as the library's code begins.
    pub id: u32,
    /// What it is.
    pub kind: Kind,
    /// The settings of an instruction or a transfer.
    pub settings: Settings,
    /// Whether it is part of the library's own code for another event, and so no event of the kernel.
    pub is_nested: bool,
}

/// Why a [`Message`] is no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// A flag or a barrier names no pipe.
    #[error("it gave a flag or a barrier a pipe that does not exist")]
    Pipe,
    /// A flag's id is out of range.
    #[error("it gave a flag the id {0}; the ids are EVENT_ID0 to EVENT_ID7")]
    Id(i32),
    /// A push, pop or free names no queue.
    #[error("it used a queue between cores that the simulator does not know")]
    Fifo,
}

impl Message {
    /// The event.
    ///
    /// # Safety
    /// `name` and `operands` point to as many valid values as their lengths say.
    #[inline]
    pub unsafe fn decode(&self) -> Result<Event<'_>, Malformed> {
        // SAFETY: the caller's promise.
        let (name, operands) = unsafe {
            (
                str::from_utf8_unchecked(values(self.name, self.name_len)),
                values(self.operands, self.operand_count),
            )
        };
        let is_for_all = self.from == ALL_PIPES || self.to == ALL_PIPES;
        Ok(match self.kind {
            Kind::Instruction => Event::Instruction(Instruction {
                name,
                operands,
                settings: self.settings,
            }),
            // A flag of all pipes is at most a barrier.
            Kind::SetFlag if is_for_all => Event::Barrier(Some(Pipe::Scalar)),
            Kind::WaitFlag | Kind::Barrier if is_for_all => Event::Barrier(None),
            Kind::SetFlag => Event::SetFlag(self.flag()?),
            Kind::WaitFlag => Event::WaitFlag(self.flag()?),
            Kind::Barrier => Event::Barrier(Some(pipe(self.from)?)),
            Kind::Push => Event::Push(self.transfer(operands)?),
            Kind::Pop => Event::Pop(self.transfer(operands)?),
            Kind::Free => Event::Free(self.transfer(operands)?),
            Kind::SyncAll => Event::SyncAll,
            Kind::Buffers => Event::Buffers(operands),
            Kind::InLibrary => Event::InLibrary(self.id != 0),
        })
    }

    fn flag(&self) -> Result<Flag, Malformed> {
        let id = u8::try_from(self.id).ok().filter(|&id| id < 8);
        Ok(Flag {
            from: pipe(self.from)?,
            to: pipe(self.to)?,
            id: id.ok_or(Malformed::Id(self.id.cast_signed()))?,
        })
    }

    fn transfer<'a>(&self, operands: &'a [Operand]) -> Result<Transfer<'a>, Malformed> {
        let fifo = operands.iter().find_map(|operand| match operand {
            Operand::Fifo(fifo) => Some(*fifo),
            _ => None,
        });
        Ok(Transfer {
            fifo: fifo.ok_or(Malformed::Fifo)?,
            tile: operands.iter().find_map(Operand::tile),
            is_split: self.settings.is_split,
        })
    }
}

fn pipe(code: u32) -> Result<Pipe, Malformed> {
    Pipe::ALL.get(code as usize).copied().ok_or(Malformed::Pipe)
}

/// # Safety
/// `start` points to `len` values, unless that is 0.
unsafe fn values<'a, T>(start: *const T, len: u32) -> &'a [T] {
    match len {
        0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts(start, len as usize) },
    }
}
