//! The events of the stream, which arrive in the kernel's program order.

use simpler_abi::pmu::Pipe;

use crate::{Buffer, Fifo, Operand, Tile};

/// One thing that a kernel does. Placing or reshaping a tile is none, since the chip does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// Work for one pipe. It is reported before it is done.
    Instruction(Instruction<'a>),
    /// The pipe `from` sets the flag, once it has finished its earlier work.
    SetFlag(Flag),
    /// The pipe `to` starts no later work until the flag is set, and clears it.
    WaitFlag(Flag),
    /// The pipe finishes its earlier work before it starts more. With `None`, the whole core does.
    Barrier(Option<Pipe>),
    /// Waits for a free slot, and sends a tile. It is reported before the tile can be popped.
    Push(Transfer<'a>),
    /// Waits for a tile. It is reported after that has come, and so after its push. In each
    /// direction of a queue, a core's `n`th pop takes the other side's `n`th push.
    Pop(Transfer<'a>),
    /// Gives back the slot of the oldest tile popped. It is reported before the slot can be used.
    Free(Transfer<'a>),
    /// A barrier between all cores of the task. The PTO library's CPU code does not wait at it.
    SyncAll,
    /// Where the core's buffers are, as a tile at the start of each. Only a kernel that reports its
    /// plain accesses sends this, and the next.
    Buffers(&'a [Operand]),
    /// The library's own code for an event begins, or ends. Its accesses are not the kernel's.
    InLibrary(bool),
}

/// One tile instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// Its name in the PTO library, such as `TMATMUL_ACC`.
    pub name: &'a str,
    /// Its operands in the library's order, which has the destination first.
    pub operands: &'a [Operand],
    /// What else it was given.
    pub settings: Settings,
}

impl Instruction<'_> {
    /// The pipe that does it.
    pub fn pipe(&self) -> Pipe {
        use Buffer::{Bias, L0A, L0B, L0C, L1, Other, Scaling, Ub};

        let buffer = |index: usize| Some(self.operands.get(index)?.tile()?.buffer);
        match (self.name, buffer(0), buffer(1)) {
            ("TLOAD" | "TPREFETCH" | "TGET" | "TGET_ASYNC", ..) => Pipe::Mte2,
            ("TPUT_ASYNC" | "TBROADCAST", ..) => Pipe::Mte3,
            // Into a tile, these two are vector instructions. Otherwise they are collectives.
            ("TGATHER", None, _) => Pipe::Mte2,
            ("TSCATTER", None, _) => Pipe::Mte3,
            ("TCI" | "TPRINT" | "TNOTIFY" | "TWAIT", ..) => Pipe::Scalar,
            (name, ..) if name.starts_with("TMATMUL") || name.starts_with("TGEMV") => Pipe::Cube,
            (_, _, Some(L0C)) | (_, Some(Scaling), _) => Pipe::Fixp,
            ("TSTORE" | "TPUT", ..) | (_, Some(L1), Some(Ub)) => Pipe::Mte3,
            (_, Some(L0A | L0B | Bias | Other), _) => Pipe::Mte1,
            (_, Some(L1), _) => Pipe::Mte2,
            _ => Pipe::Vector,
        }
    }
}

/// An instruction's template arguments and modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Settings {
    /// How a conversion to an integer rounds.
    pub rounding: Rounding,
    /// Whether a store adds to memory.
    pub is_atomic_add: bool,
    /// Whether each vector core pushes or pops half of a tile. Otherwise only the first takes part.
    pub is_split: bool,
    /// Whether only the library's code may do it: it has a mode that the stream does not carry,
    /// or the kernel is built with `_DEBUG`.
    pub needs_library: bool,
    /// Whether it comes from the earlier of the two known versions of the library.
    pub is_early_version: bool,
    /// Whether the library's code for it has assertions, as the kernel is built without `NDEBUG`.
    pub has_assertions: bool,
    /// Whether its flags are not the kernel's to write: the compiler adds them, or the library does.
    pub is_automatic: bool,
    /// Whether the hardware orders it with other users of its tile in L0C.
    pub has_unit_flag: bool,
    /// Whether a gather or a scatter has an index for each row, and not for each element.
    pub is_by_row: bool,
    /// What it does with an index beyond its table.
    pub out_of_range: OutOfRange,
}

/// What a gather or a scatter does with an index beyond its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum OutOfRange {
    /// It follows the index.
    #[default]
    Follow,
    /// It touches no global memory.
    Skip,
    /// It takes the last entry.
    Clamp,
    /// It counts on from the first.
    Wrap,
}

/// How a number becomes an integer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Rounding {
    /// Not given, and so as a cast does: towards zero.
    #[default]
    None,
    /// To the nearest, and a tie to the even one.
    TiesToEven,
    /// To the nearest, and a tie away from zero.
    TiesAway,
    /// Down.
    Floor,
    /// Up.
    Ceiling,
    /// Towards zero.
    Truncate,
    /// To the nearest, and a tie to the odd one.
    TiesToOdd,
}

/// A signal from one pipe of a core to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flag {
    /// The pipe that sets it.
    pub from: Pipe,
    /// The pipe that waits for it.
    pub to: Pipe,
    /// Which of the flags between those two it is.
    pub id: u8,
}

/// One core's use of a [`Fifo`]. The direction follows from the kind of that core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer<'a> {
    /// The queue.
    pub fifo: Fifo,
    /// The tile that is pushed or popped.
    pub tile: Option<&'a Tile>,
    /// As [`Settings::is_split`].
    pub is_split: bool,
}

/// What is left for the kernel to do about an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing.
    Done = 0,
    /// It must run the library's own code.
    Declined = 1,
}

/// Follows the stream of one call of a kernel.
pub trait Reader {
    /// The kernel has reported `event`. `site` is an address just after the code that did.
    fn read(&self, event: &Event<'_>, site: usize);
}

#[cfg(test)]
mod tests {
    use simpler_abi::DataType;

    use super::*;

    #[test]
    fn a_moves_pipe_follows_from_its_buffers() {
        let tile = |buffer| Operand::Tile(Tile::plain(buffer, DataType::Float32, 16, 16));
        let [ub, l1, l0b, l0c] = [Buffer::Ub, Buffer::L1, Buffer::L0B, Buffer::L0C].map(tile);
        for (name, operands, pipe) in [
            ("TLOAD", [ub, Operand::Opaque], Pipe::Mte2),
            ("TSTORE", [Operand::Opaque, ub], Pipe::Mte3),
            ("TSTORE", [Operand::Opaque, l0c], Pipe::Fixp),
            ("TMOV", [ub, ub], Pipe::Vector),
            ("TMOV", [l1, l0c], Pipe::Fixp),
            ("TEXTRACT", [l0b, l1], Pipe::Mte1),
            ("TMATMUL_ACC", [l0c, l0c], Pipe::Cube),
            ("TGATHER", [ub, ub], Pipe::Vector),
            ("TGATHER", [Operand::Opaque, ub], Pipe::Mte2),
            ("TUNHEARD_OF", [ub, ub], Pipe::Vector),
        ] {
            let instruction = Instruction {
                name,
                operands: &operands,
                settings: Settings::default(),
            };
            assert_eq!(instruction.pipe(), pipe, "{name}");
        }
    }
}
