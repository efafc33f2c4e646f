//! Whether a tile lies where the chip can reach it: in a buffer of this core, and aligned.

use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;

use super::effects::{Effect, Role};
use super::layout::{self, Window, storage_bytes};
use super::{Actor, Checker, Core, Excess, Fault, Halt, Observer, Problem};
use crate::{Buffer, Tile};

/// Of a tile's offset in `buffer`, in bytes, as the manual of Ascend C gives it. PTO asks only for 32.
#[inline]
pub(super) fn alignment(buffer: Buffer) -> u64 {
    match buffer {
        Buffer::Ub | Buffer::L1 | Buffer::Other => 32,
        Buffer::L0C | Buffer::Bias | Buffer::Scaling => 64,
        Buffer::L0A | Buffer::L0B => 512,
    }
}

/// Whether the instruction can work on tiles in a matrix core's buffers. PTO's CPU code lets any.
pub(super) fn suits_matrix_core(name: &str) -> bool {
    matches!(
        name,
        "TLOAD" | "TSTORE" | "TMOV" | "TINSERT" | "TEXPANDS" | "TIMG2COL" | "MGATHER" | "MSCATTER"
    ) || ["TMATMUL", "TEXTRACT", "TGEMV", "TFILLPAD"]
        .iter()
        .any(|it| name.starts_with(it))
}

impl Core {
    /// The real size of `buffer`.
    #[inline]
    pub(super) fn capacity(&self, buffer: Buffer) -> u64 {
        let [a2a3, a5] = match buffer {
            Buffer::Ub => [192, 256],
            Buffer::L1 => [512, 512],
            Buffer::L0A | Buffer::L0B => [64, 64],
            Buffer::L0C => [128, 256],
            Buffer::Bias => [1, 4],
            Buffer::Scaling => [2, 4],
            Buffer::Other => [0, 4],
        };
        1024 * if self.is_a5 { a5 } else { a2a3 }
    }

    #[inline]
    pub(super) fn owns(&self, buffer: Buffer) -> bool {
        (buffer == Buffer::Ub) == (self.kind == CoreKind::Aiv)
    }

    /// Whether nothing can be wrong with the place of `effect`, as is usual.
    #[inline]
    pub(super) fn holds(&self, effect: &Effect<'_>) -> bool {
        let Effect { tile, window, .. } = *effect;
        let end = tile.offset.saturating_add(storage_bytes(tile));
        end <= self.capacity(tile.buffer).min(tile.buffer_bytes.into())
            && tile.offset & (alignment(tile.buffer) - 1) == 0
            && window.row_range().end <= tile.rows.into()
            && window.col_range().end <= tile.cols.into()
    }

    /// What is wrong with the place of `effect`.
    #[cold]
    fn misplacement(&self, effect: &Effect<'_>) -> Option<Problem> {
        let Effect { tile, window, role } = *effect;
        let Tile { buffer, offset, .. } = *tile;
        let capacity = self.capacity(buffer);
        let declared = offset.saturating_add(storage_bytes(tile));
        let touched = match role {
            Role::Read(_) | Role::Write => end_of(tile, window),
            Role::MayWrite | Role::Scratch => 0,
        };
        let end = declared.max(touched);
        let excess = match role {
            _ if end <= capacity.min(tile.buffer_bytes.into()) => None,
            Role::Scratch => Some(Excess::Scratch),
            _ if end > tile.buffer_bytes.into() => Some(Excess::Unmapped),
            _ if touched > capacity || offset >= capacity => Some(Excess::Touched),
            _ => Some(Excess::Declared),
        };
        let beyond = excess.map(|excess| Problem::Beyond {
            buffer,
            offset,
            bytes: (end - offset).max(storage_bytes(tile)),
            capacity,
            excess,
        });
        let is_misaligned = touched > 0 && !offset.is_multiple_of(alignment(buffer));
        match excess {
            None | Some(Excess::Declared) if is_misaligned => {
                Some(Problem::Misaligned { buffer, offset })
            }
            _ => beyond,
        }
    }
}

impl Checker {
    /// Judges the place of a tile that the core does not simply hold.
    #[cold]
    pub(super) fn place(
        &self,
        actor: &Actor,
        effect: &Effect<'_>,
        observer: &dyn Observer,
    ) -> Result<(), Halt> {
        let tile = effect.tile;
        let is_popped = self.popped.iter().any(|it| it.contains(&tile.address));
        // Such a tile will be placed by the compiler or by the queue, so only its size can be wrong.
        let moved = Tile { offset: 0, ..*tile };
        let tile = match is_popped || tile.offset == Tile::OWN_STORAGE {
            true => &moved,
            false => tile,
        };
        match self.core.misplacement(&Effect { tile, ..*effect }) {
            // The scalar pipe can address any element.
            Some(Problem::Misaligned { .. }) if actor.pipe == Pipe::Scalar => Ok(()),
            Some(problem) => refuse(actor, problem, observer),
            None => Ok(()),
        }
    }
}

/// Reports a problem with a tile's place, which stops the kernel if it is certain.
#[cold]
pub(super) fn refuse(actor: &Actor, problem: Problem, observer: &dyn Observer) -> Result<(), Halt> {
    let is_error = observer.report(&Fault {
        actor: *actor,
        other: None,
        problem,
    });
    match problem {
        Problem::Beyond { excess, .. } => match excess {
            Excess::Declared | Excess::Scratch => Ok(()),
            _ if is_error => Err(Halt::Stopped),
            Excess::Touched => Ok(()),
            Excess::Unmapped => Err(Halt::Unmapped),
        },
        _ if is_error => Err(Halt::Stopped),
        _ => Ok(()),
    }
}

/// Whether all of `effect` lies in the memory that simulates its buffer.
pub(super) fn is_mapped(effect: &Effect<'_>) -> bool {
    let tile = effect.tile;
    end_of(tile, effect.window).max(tile.offset) <= tile.buffer_bytes.into()
}

/// The offset in the buffer at which `window` ends, or 0 if it is empty.
fn end_of(tile: &Tile, window: Window) -> u64 {
    let mut end = 0;
    layout::in_tile(tile, tile.offset, window, |it| end = it.span().end.max(end));
    end
}
