//! What the checker finds, and its words for that.

use std::fmt::{self, Display};

use arrayvec::ArrayString;
use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;

use super::placement::alignment;
use super::transfers::Use;
use crate::{Buffer, Flag};

/// No tile that was placed on purpose has so large an offset.
const UNPLACED: u64 = 1 << 32;

/// A pipe's name in a kernel's source.
fn spell(pipe: Pipe) -> String {
    let name = match pipe {
        Pipe::Cube => "M",
        Pipe::Fixp => "FIX",
        Pipe::Vector => "V",
        Pipe::Scalar => "S",
        _ => pipe.name(),
    };
    format!("PIPE_{name}")
}

fn arguments(flag: &Flag) -> String {
    let Flag { from, to, id } = *flag;
    format!("({}, {}, EVENT_ID{id})", spell(from), spell(to))
}

/// The flag that a kernel would wait for without end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "deadlock: it calls wait_flag{flag}, but that flag is never set; \
     each wait needs a set_flag{flag} of its own",
    flag = arguments(.0)
)]
pub struct NeverSet(pub Flag);

/// Why the kernel must not go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// It would hang.
    #[error(transparent)]
    NeverSet(#[from] NeverSet),
    /// The observer has said so.
    #[error("a check has stopped it")]
    Stopped,
    /// The observer has let a fault pass that would overwrite the simulator's own memory.
    #[error("it uses a tile outside the memory that simulates its buffer, which no waiver allows")]
    Unmapped,
}

/// An instruction, or a plain access, at its place in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Actor {
    name: ArrayString<20>,
    /// Its pipe.
    pub pipe: Pipe,
    /// An address just after its code.
    pub site: usize,
}

impl Actor {
    #[inline]
    pub(super) fn new(name: &str, pipe: Pipe, site: usize) -> Self {
        let name = ArrayString::from(name).or_else(|_| ArrayString::from("instruction"));
        Self {
            name: name.unwrap_or_default(),
            pipe,
            site,
        }
    }
}

impl Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, spell(self.pipe))
    }
}

/// What a kernel calls to order two accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `set_flag` and `wait_flag`.
    Flag(Flag),
    /// `pipe_barrier`.
    Barrier(Pipe),
}

/// How a tile passes the end of its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// Only with elements that the instruction leaves alone.
    Declared,
    /// It is a temporary, of which the chip may use all or nothing.
    Scratch,
    /// With elements that the instruction touches.
    Touched,
    /// And it passes the end of the memory that simulates the buffer.
    Unmapped,
}

/// A byte of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a buffer, by its offset.
    Tile(Buffer, u64),
    /// In global memory, by its address.
    Global(u64),
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(buffer, offset) => write!(f, "byte {offset:#x} of {buffer}"),
            Self::Global(_) => f.write_str("global memory"),
        }
    }
}

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Problem {
    /// A tile of `bytes` passes the end of its buffer.
    Beyond {
        buffer: Buffer,
        offset: u64,
        bytes: u64,
        capacity: u64,
        excess: Excess,
    },
    /// A tile starts where the chip cannot address it.
    Misaligned { buffer: Buffer, offset: u64 },
    /// A core of this kind has no such buffer.
    WrongCore { buffer: Buffer, kind: CoreKind },
    /// A matrix core gives a tile of its own to an instruction that only a vector core has.
    NoVectorUnit { buffer: Buffer },
    /// Nothing orders the access after the other, which comes `earlier` in the program.
    Race {
        place: Place,
        earlier: Use,
        later: Use,
        fix: Call,
    },
    /// Nothing has written what it reads. The other is a later use of the result.
    Unwritten { buffer: Buffer, offset: u64 },
    /// The kernel returns before this transfer is known to have finished.
    InFlight { address: u64, kind: Use },
}

/// One fault of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where it is.
    pub actor: Actor,
    /// The other access, if there is one.
    pub other: Option<Actor>,
    /// What it is.
    pub problem: Problem,
}

fn verb(kind: Use) -> &'static str {
    match kind {
        Use::Read | Use::Signal => "read",
        Use::Write | Use::Add => "write",
    }
}

impl Fault {
    /// Whether kernels that have it are known to be right on the chip.
    pub fn is_advice(&self) -> bool {
        match self.problem {
            Problem::Beyond { excess, .. } => excess == Excess::Declared,
            Problem::Race { fix, .. } => fix == Call::Barrier(Pipe::Vector),
            _ => false,
        }
    }

    /// Finishes a sentence that begins with the kernel's name.
    pub fn message(&self) -> String {
        let name = self.actor.name;
        match self.problem {
            Problem::Beyond { buffer, offset, .. } if offset >= UNPLACED => {
                format!("gives {name} a tile that has no place in {buffer}")
            }
            Problem::Beyond {
                buffer,
                offset,
                bytes,
                capacity,
                ..
            } => format!(
                "gives {name} a tile of {bytes} bytes at {offset:#x} of {buffer}, which ends at \
                 {capacity:#x} ({} KiB)",
                capacity / 1024
            ),
            Problem::Misaligned { buffer, offset } => format!(
                "gives {name} a tile at {offset:#x} of {buffer}, which is not aligned to \
                 {} bytes",
                alignment(buffer)
            ),
            Problem::WrongCore { buffer, kind } => {
                let core = match kind {
                    CoreKind::Aic => "matrix",
                    CoreKind::Aiv => "vector",
                };
                format!(
                    "runs on a {core} core, which has no {buffer}, and gives {name} a tile there"
                )
            }
            Problem::NoVectorUnit { buffer } => {
                format!(
                    "runs on a matrix core, which has no {name}, and gives that a tile in {buffer}"
                )
            }
            Problem::Race {
                place,
                earlier,
                later,
                ..
            } => format!(
                "{}s {place} with {}, while an earlier {} may still {} it",
                verb(later),
                self.actor,
                self.other.unwrap_or(self.actor),
                verb(earlier)
            ),
            Problem::Unwritten { buffer, offset } => {
                let place = Place::Tile(buffer, offset);
                let user = (self.other).map(|it| format!(", and {} uses the result", it.name));
                let user = user.unwrap_or_default();
                format!("reads {place} with {name}, but nothing has written it{user}")
            }
            Problem::InFlight { .. } => {
                format!("returns while {} may still be in flight", self.actor)
            }
        }
    }

    /// What to change.
    pub fn fix(&self) -> String {
        let later = self.actor.name;
        let earlier = self.other.unwrap_or(self.actor).name;
        match self.problem {
            Problem::Beyond { offset, .. } if offset >= UNPLACED => {
                "give the tile an offset in its buffer with TASSIGN".into()
            }
            Problem::Beyond {
                buffer,
                bytes,
                capacity,
                ..
            } => match capacity.checked_sub(bytes) {
                Some(last) => {
                    let last = last - last % alignment(buffer);
                    format!("place the tile at {last:#x} or below, or use smaller tiles")
                }
                None => "work in smaller tiles".into(),
            },
            Problem::Misaligned { buffer, offset } => format!(
                "place the tile at a multiple of {}, such as {:#x}",
                alignment(buffer),
                offset.next_multiple_of(alignment(buffer))
            ),
            Problem::WrongCore { kind, .. } => {
                let (other, guard) = match kind {
                    CoreKind::Aic => ("aiv", "__DAV_VEC__"),
                    CoreKind::Aiv => ("aic", "__DAV_CUBE__"),
                };
                format!(
                    "register and submit the kernel as \"{other}\", or put this code under \
                     #ifdef {guard}"
                )
            }
            Problem::NoVectorUnit { .. } => {
                format!("store or push the tile, and do the {later} in UB on a vector core")
            }
            Problem::Race { fix, .. } => match fix {
                Call::Flag(flag) => format!(
                    "call set_flag{0} after the {earlier}, and wait_flag{0} before the {later}",
                    arguments(&flag)
                ),
                Call::Barrier(pipe) => {
                    format!("call pipe_barrier({}) between the two", spell(pipe))
                }
            },
            Problem::Unwritten { .. } => "load the tile or fill it with TEXPANDS first, or make \
                                          its valid part no larger than its data"
                .into(),
            Problem::InFlight { .. } => "end the kernel with pipe_barrier(PIPE_ALL)".into(),
        }
    }
}
