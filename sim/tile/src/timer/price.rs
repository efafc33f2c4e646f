//! What each instruction costs its pipe.

use simpler_abi::DataType;
use simpler_abi::pmu::Pipe;

use super::cache::Region;
use super::chip::{self, BINARY, DIVIDE, GUESS, REDUCE, REPEAT, UNARY, cycles};
use super::program::{Amount, Program};
use crate::{Buffer, Global, GlobalLayout, Instruction, Operand, Tile};

/// Adds `instruction` to `program`, at a guessed price if it has no other.
pub(super) fn instruction(program: &mut Program, instruction: &Instruction<'_>) {
    if known(program, instruction).is_none() {
        guess(program, instruction);
    }
}

fn known(program: &mut Program, instruction: &Instruction<'_>) -> Option<()> {
    let Instruction { name, operands, .. } = *instruction;
    let pipe = instruction.pipe();
    let mut tiles = operands.iter().filter_map(Operand::tile);
    let first = tiles.next()?;
    match (name, pipe) {
        ("TLOAD" | "TSTORE" | "TPREFETCH", _) => {
            let global = operands.iter().find_map(Operand::global)?;
            let rate = global_rate(pipe, first.buffer, global.element.bytes);
            program.transfer(name, pipe, moved_part(global, first), rate);
        }
        (_, Pipe::Cube) => {
            let left = tiles.find(|it| it.buffer == Buffer::L0A)?;
            let right = tiles.find(|it| it.buffer == Buffer::L0B)?;
            let [m, k, n] = [left.valid_rows, left.valid_cols, right.valid_cols].map(u64::from);
            let depth = (k * u64::from(left.element.bytes)).div_ceil(chip::CUBE_DEPTH);
            let blocks = [m, n].map(|side| side.div_ceil(chip::CUBE_SIDE) as f64);
            let is_fp32 = left.element.data_type() == Some(DataType::Float32);
            let nanos = cube_time(blocks[0] * blocks[1] * depth as f64, is_fp32);
            let operations = (m * k).saturating_mul(2 * n);
            program.work(name, pipe, Amount::Operations(operations), nanos);
        }
        ("TMOV" | "TEXTRACT" | "TINSERT", Pipe::Mte1 | Pipe::Fixp | Pipe::Mte3) => {
            let source = tiles.next()?;
            let moved = elements(first).min(elements(source));
            let bytes = moved.saturating_mul(source.element.bytes.into());
            program.copy(name, pipe, bytes, local_rate(pipe, first.buffer));
        }
        ("TEXPANDS", Pipe::Mte2) => program.copy(name, pipe, first.valid_bytes(), chip::L1_OTHER),
        (_, Pipe::Vector) => {
            let source = tiles.next().unwrap_or(first);
            let (count, tile) = vector_cycles(name, first, source)?;
            let operations = Amount::Operations(elements(tile));
            program.work(name, pipe, operations, cycles(count as f64));
        }
        _ => return None,
    }
    Some(())
}

/// Prices an instruction by its largest operand, as a transfer if one is in global memory.
fn guess(program: &mut Program, instruction: &Instruction<'_>) {
    let Instruction { name, operands, .. } = *instruction;
    let pipe = instruction.pipe();
    let tiles = operands.iter().filter_map(Operand::tile);
    let tile = tiles.max_by_key(|it| it.valid_bytes());
    let bytes = tile.map_or(REPEAT, Tile::valid_bytes);
    let nanos = match (operands.iter().find_map(Operand::global), pipe) {
        (Some(global), Pipe::Mte2 | Pipe::Mte3 | Pipe::Fixp) => {
            program.transfer(name, pipe, whole(global), chip::GLOBAL_TO_UB)
        }
        (global, _) => {
            let nanos = match (global, pipe) {
                (Some(_), _) => chip::MEMORY_LATENCY + bytes as f64 / chip::GLOBAL_TO_UB,
                (None, Pipe::Scalar) => cycles(tile.map_or(1, elements) as f64),
                (None, _) => cycles((bytes.div_ceil(REPEAT) * GUESS) as f64),
            };
            program.work(name, pipe, Amount::Bytes(bytes), nanos);
            nanos
        }
    };
    program.note_guess(name, nanos);
}

/// The time of so many of the cube's blocks.
pub(super) fn cube_time(blocks: f64, is_fp32: bool) -> f64 {
    let each = if is_fp32 { chip::CUBE_FP32 } else { 1 };
    chip::CUBE_SETUP + cycles(blocks * each as f64)
}

/// Bytes a nanosecond between `buffer` and global memory, where an element has `size` bytes.
pub(super) fn global_rate(pipe: Pipe, buffer: Buffer, size: u8) -> f64 {
    match (pipe, buffer) {
        (Pipe::Mte2, Buffer::Ub) => chip::GLOBAL_TO_UB,
        (Pipe::Mte2, _) => chip::GLOBAL_TO_L1,
        (_, Buffer::Ub) => chip::UB_TO_GLOBAL,
        (_, Buffer::L0C) => chip::L0C_TO_GLOBAL * f64::from(size.clamp(1, 4)) / 4.0,
        _ => chip::L1_TO_GLOBAL,
    }
}

/// Bytes a nanosecond into `buffer`, from another of the cluster's.
pub(super) fn local_rate(pipe: Pipe, buffer: Buffer) -> f64 {
    match (pipe, buffer) {
        (Pipe::Fixp, _) => chip::L0C_TO_L1,
        (Pipe::Mte3, _) => chip::UB_TO_GLOBAL,
        (_, Buffer::L0A) => chip::L1_TO_L0A,
        (_, Buffer::L0B) => chip::L1_TO_L0B,
        _ => chip::L1_OTHER,
    }
}

fn elements(tile: &Tile) -> u64 {
    u64::from(tile.valid_rows) * u64::from(tile.valid_cols)
}

fn region(global: &Global, shape: [i64; 5]) -> Region {
    let lengths = shape.map(|length| length.max(0).unsigned_abs());
    let axes = lengths
        .into_iter()
        .zip(global.strides.map(i64::unsigned_abs));
    Region::new(global.address, global.element.bytes.into(), axes)
}

fn whole(global: &Global) -> Region {
    region(global, global.shape)
}

/// As much of `global` as the valid part of `tile` holds.
fn moved_part(global: &Global, tile: &Tile) -> Region {
    let is_matrix = matches!(global.layout, GlobalLayout::Nd | GlobalLayout::Dn);
    let part = match global.shape {
        [1, 1, 1, rows, cols] if is_matrix => {
            let rows = rows.min(tile.valid_rows.into());
            region(global, [1, 1, 1, rows, cols.min(tile.valid_cols.into())])
        }
        _ => whole(global),
    };
    let size = global.element.bytes.into();
    match part.bytes() <= elements(tile).saturating_mul(size) {
        true => part,
        false => Region::new(global.address, size, [(elements(tile), 1)]),
    }
}

/// The cycles of a vector instruction, and the tile that it goes through.
fn vector_cycles<'a>(name: &str, result: &'a Tile, source: &'a Tile) -> Option<(u64, &'a Tile)> {
    let rows = |tile: &Tile| u64::from(tile.valid_rows);
    let across = |tile: &Tile| {
        let bytes = u64::from(tile.valid_cols) * u64::from(tile.element.bytes);
        bytes.div_ceil(REPEAT)
    };
    // One repeat can span several rows only if no padding lies between them.
    let repeats = |tile: &Tile| match tile.valid_cols == tile.cols || !tile.is_row_major {
        true => tile.valid_bytes().div_ceil(REPEAT),
        false => rows(tile) * across(tile),
    };
    let by_row = |each: u64, tile: &'a Tile| Some((rows(tile).saturating_mul(each), tile));
    let each = match name {
        "TROWSUM" | "TROWMAX" | "TROWMIN" => {
            return by_row(REDUCE + across(source).saturating_sub(1), source);
        }
        "TCOLSUM" | "TCOLMAX" | "TCOLMIN" => {
            return by_row(chip::ROW_STEP + BINARY * across(source), source);
        }
        "TROWEXPAND" => return by_row(chip::ROW_STEP + UNARY * across(result), result),
        "TCVT" if source.element.bytes > result.element.bytes => {
            return Some((BINARY * repeats(source), source));
        }
        _ => match name.strip_prefix("TROWEXPAND") {
            Some(operation) => return by_row(repeat_cycles(operation)? * across(result), result),
            None => repeat_cycles(name.strip_prefix("TCOLEXPAND").or(name.get(1..))?)?,
        },
    };
    Some((each * repeats(result), result))
}

/// The cycles of one repeat of an operation on each element. The empty name is a plain copy.
fn repeat_cycles(operation: &str) -> Option<u64> {
    Some(match operation {
        "" | "MOV" | "EXTRACT" | "INSERT" | "CONCAT" | "EXPANDS" | "FILLPAD"
        | "FILLPAD_INPLACE" | "FILLPAD_EXPAND" | "ADDS" | "SUBS" | "MULS" | "MAXS" | "MINS"
        | "NEG" | "ABS" | "RELU" | "LRELU" | "RSQRT" => UNARY,
        "ADD" | "SUB" | "MUL" | "MAX" | "MIN" | "AND" | "OR" | "NOT" | "AXPY" | "SHLS" | "SHRS"
        | "CMP" | "CMPS" | "SEL" | "SELS" | "PARTADD" | "PARTMUL" | "PARTMAX" | "PARTMIN"
        | "CVT" | "EXP" | "LOG" | "SQRT" => BINARY,
        "EXPDIF" => 2 * BINARY,
        "DIV" => DIVIDE,
        "DIVS" | "RECIP" => UNARY + DIVIDE,
        _ => return None,
    })
}
