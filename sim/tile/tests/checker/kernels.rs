//! Kernels as lists of steps: correct ones of random shape, and the faults that are planted in them.

use fastrand::Rng;
use simpler_abi::pmu::Pipe::{self, Cube, Fixp, Mte1, Mte2, Mte3, Scalar, Vector};
use simpler_abi::{CoreKind, DataType};
use simpler_tile::{Buffer, Flag, Tile};

use crate::{TENSOR_BYTES, tensor, tile};

/// Rows of global memory, which are `pitch` elements apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub(crate) address: u64,
    pub(crate) pitch: u64,
}

/// A result comes first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Load(Tile, Rows),
    Store(Rows, Tile),
    Fill(Tile),
    Add(Tile, Tile, Tile),
    SumRows(Tile, Tile),
    /// From this column on.
    Extract(Tile, Tile, u32),
    /// With the sums so far, if there are any.
    Multiply(Tile, Option<Tile>, Tile, Tile),
    /// Of the first element, by the scalar pipe.
    Get(Tile),
    Put(Tile),
    Set(Flag),
    Wait(Flag),
    Barrier(Option<Pipe>),
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub(crate) kind: CoreKind,
    pub(crate) steps: Vec<Step>,
}

pub(crate) fn flag(from: Pipe, to: Pipe, id: u64) -> Flag {
    let id = id as u8;
    Flag { from, to, id }
}

pub(crate) fn order(from: Pipe, to: Pipe, id: u64) -> [Step; 2] {
    let flag = flag(from, to, id);
    [Step::Set(flag), Step::Wait(flag)]
}

/// Loads and adds two tiles a round, through one to three buffers, and stores columns of a matrix.
/// It then reduces the sums, changes them on the scalar pipe, and reads its own store back.
fn vector(random: &mut Rng) -> Vec<Step> {
    use Step::*;

    let buffers = random.u64(1..=3);
    let ahead = random.u64(..buffers);
    let rounds = random.u64(2..=6);
    let shape = Tile {
        valid_rows: random.u32(1..=4),
        valid_cols: random.u32(9..=16),
        ..tile(Buffer::Ub, DataType::Float32, 4, 16, 0)
    };
    let base = [0, 192 * 1024 - 11 * 256][random.usize(..2)];
    let at = |index: u64| crate::moved(shape, base + 256 * index);
    let total = at(10);
    let sums = Tile {
        valid_cols: 1,
        ..at(9)
    };
    let pitch = 16 * rounds;
    let columns = |which: u64, round: u64| Rows {
        address: tensor(which) + TENSOR_BYTES - 4 * (4 * pitch - 16 * round),
        pitch,
    };

    let mut steps = vec![Fill(total)];
    for id in 0..buffers {
        steps.extend([Set(flag(Vector, Mte2, id)), Set(flag(Mte3, Vector, id))]);
    }
    for turn in 0..rounds + ahead {
        if turn < rounds {
            let id = turn % buffers;
            steps.extend([
                Wait(flag(Vector, Mte2, id)),
                Load(at(id), columns(0, turn)),
                Load(at(3 + id), columns(1, turn)),
                Set(flag(Mte2, Vector, id)),
            ]);
        }
        if let Some(round) = turn.checked_sub(ahead) {
            let id = round % buffers;
            steps.extend([
                Wait(flag(Mte2, Vector, id)),
                Wait(flag(Mte3, Vector, id)),
                Add(at(6 + id), at(id), at(3 + id)),
                Barrier(Some(Vector)),
                Add(total, total, at(6 + id)),
                Set(flag(Vector, Mte2, id)),
            ]);
            steps.extend(order(Vector, Mte3, 0));
            steps.push(Store(columns(2, round), at(6 + id)));
            steps.push(Set(flag(Mte3, Vector, id)));
        }
    }
    for id in 0..buffers {
        steps.extend([Wait(flag(Vector, Mte2, id)), Wait(flag(Mte3, Vector, id))]);
    }
    steps.push(SumRows(sums, total));
    steps.extend(order(Vector, Scalar, 0));
    steps.extend([Get(sums), Put(sums)]);
    steps.extend(order(Scalar, Mte3, 0));
    steps.push(Store(columns(1, 0), sums));
    steps.extend([Barrier(Some(Mte3)), Store(columns(1, 0), total)]);
    steps.extend(order(Mte3, Mte2, 0));
    steps.push(Load(at(0), columns(1, 0)));
    steps.extend(order(Mte2, Mte3, 0));
    steps.push(Store(columns(0, 0), at(0)));
    steps
}

/// Products over several steps of depth, through one or two buffers in L1 and in L0.
fn matrix(random: &mut Rng) -> Vec<Step> {
    use Step::*;

    let buffers = random.u64(1..=2);
    let depth = random.u64(1..=2);
    let results = random.u64(1..=2);
    let valid_rows = random.u32(3..=8);
    let boxed = |buffer, data_type, cols, offset| Tile {
        box_rows: 4,
        box_cols: 4,
        is_row_major: buffer == Buffer::L0B,
        is_box_row_major: buffer != Buffer::L0B,
        ..tile(buffer, data_type, 8, cols, offset)
    };
    let short = |tile| Tile { valid_rows, ..tile };
    let half = |buffer, cols, offset| boxed(buffer, DataType::Float16, cols, offset);
    let sums = short(boxed(Buffer::L0C, DataType::Float32, 8, 128 * 1024 - 256));
    let block = |which: u64, index: u64| Rows {
        address: tensor(which) + 32 * index,
        pitch: 64,
    };

    let mut frees = vec![flag(Fixp, Cube, 0)];
    frees.extend((0..buffers).flat_map(|id| [flag(Mte1, Mte2, id), flag(Cube, Mte1, id)]));
    let mut steps = Vec::from_iter(frees.iter().copied().map(Set));
    for turn in 0..results * depth {
        let id = turn % buffers;
        let staged_left = short(half(Buffer::L1, 16, 512 * id));
        let staged_right = half(Buffer::L1, 16, 512 * id + 256);
        steps.extend([
            Wait(flag(Mte1, Mte2, id)),
            Load(staged_left, block(0, turn)),
            Load(staged_right, block(1, turn)),
        ]);
        steps.extend(order(Mte2, Mte1, id));
        for part in 0..2 {
            let id = part % buffers;
            let left = short(half(Buffer::L0A, 8, 512 * id));
            let right = half(Buffer::L0B, 8, 64 * 1024 - 512 * (id + 1));
            let is_first = turn % depth == 0 && part == 0;
            steps.extend([
                Wait(flag(Cube, Mte1, id)),
                Extract(left, staged_left, 8 * part as u32),
                Extract(right, staged_right, 8 * part as u32),
            ]);
            steps.extend(order(Mte1, Cube, id));
            steps.extend(is_first.then_some(Wait(flag(Fixp, Cube, 0))));
            steps.push(Multiply(sums, (!is_first).then_some(sums), left, right));
            steps.push(Set(flag(Cube, Mte1, id)));
        }
        steps.push(Set(flag(Mte1, Mte2, id)));
        if (turn + 1) % depth == 0 {
            steps.extend(order(Cube, Fixp, 0));
            steps.extend([Store(block(2, turn), sums), Set(flag(Fixp, Cube, 0))]);
        }
    }
    steps.extend(frees.into_iter().map(Wait));
    steps
}

impl Kernel {
    pub(crate) fn correct(random: &mut Rng) -> Self {
        let (kind, mut steps, storing) = match random.bool() {
            true => (CoreKind::Aiv, vector(random), Mte3),
            false => (CoreKind::Aic, matrix(random), Fixp),
        };
        match random.bool() {
            true => steps.push(Step::Barrier(None)),
            false => steps.extend(order(storing, Scalar, 7)),
        }
        Self { kind, steps }
    }

    /// Makes one change, which may or may not be a fault.
    pub(crate) fn plant(&mut self, random: &mut Rng) {
        while self
            .change(random.usize(..self.steps.len()), random)
            .is_none()
        {}
    }

    fn change(&mut self, at: usize, random: &mut Rng) -> Option<()> {
        use Step::*;

        let steps = &mut self.steps;
        let shift = [-512, -256, -32, 4, 32, 64, 256, 512][random.usize(..8)];
        match (random.u32(..4), &mut steps[at]) {
            (change @ (0 | 2), Set(flag)) => {
                let Flag { from, to, id } = *flag;
                let own = *flag;
                let is_its_wait = |it: &Step| matches!(it, Wait(other) if *other == own);
                let wait = at + steps[at..].iter().position(is_its_wait)?;
                if change == 0 {
                    steps.remove(wait);
                    steps.remove(at);
                } else {
                    [steps[at], steps[wait]] = order(to, from, id.into());
                }
            }
            (3, Set(flag) | Wait(flag)) if random.u32(..4) == 0 => flag.id ^= 1,
            (1, Set(_) | Wait(_)) if random.bool() => _ = steps.remove(at),
            (_, Barrier(_)) | (0, Load(..) | Fill(_) | Extract(..)) => _ = steps.remove(at),
            (0, Multiply(to, before @ None, ..)) => *before = Some(*to),
            (1, Load(_, rows) | Store(rows, _)) => {
                rows.address = rows.address.checked_add_signed(shift)?;
            }
            (1, Extract(_, _, column)) => *column += 4,
            (2, Load(tile, _) | Fill(tile) | Add(tile, ..) | Extract(tile, ..) | Put(tile))
            | (2, Multiply(tile, ..) | SumRows(tile, _))
            | (3, Store(_, tile) | Add(_, tile, _) | Extract(_, tile, _) | Multiply(.., tile))
            | (3, SumRows(_, tile) | Get(tile)) => {
                *tile = crate::moved(*tile, tile.offset.checked_add_signed(shift)?);
            }
            _ => return None,
        }
        Some(())
    }
}
