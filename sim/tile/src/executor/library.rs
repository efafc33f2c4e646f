//! Tells which instructions only the PTO library's own code may do, given its version and its build.

use simpler_abi::DataType;
use simpler_abi::pmu::Pipe;

use crate::Operand::{Global as G, Scalar as S, Tile as T};
use crate::{Buffer, Global, GlobalLayout, Instruction, Operand, Tile};

pub(super) fn is_needed(instruction: &Instruction<'_>) -> bool {
    let settings = instruction.settings;
    settings.needs_library
        || settings.is_early_version && has_changed(instruction)
        || settings.has_assertions && may_fail_an_assertion(instruction)
}

fn valid(tile: &Tile) -> (u32, u32) {
    (tile.valid_rows, tile.valid_cols)
}

/// Whether the library's earlier version gives `instruction` another meaning.
fn has_changed(instruction: &Instruction<'_>) -> bool {
    match instruction.operands {
        // It never stores atomically, and takes a transfer's shape from global memory.
        [T(tile), G(global)] | [G(global), T(tile)] => {
            let shape = [1, 1, 1, tile.valid_rows.into(), tile.valid_cols.into()];
            instruction.settings.is_atomic_add || global.shape != shape
        }
        // It takes one value for each row, from an operand of any shape.
        [T(to), T(a), T(b), ..] if instruction.name.starts_with("TROWEXPAND") => {
            let (whole, column) = (valid(to), (to.valid_rows, 1));
            ![[whole, column], [column, whole]].contains(&[valid(a), valid(b)])
        }
        // It rounds each term of a product, and adds a bias only where the product is.
        [T(result), rest @ ..] if instruction.pipe() == Pipe::Cube => {
            let tiles = rest.iter().filter_map(Operand::tile);
            let mut factors = tiles.skip_while(|tile| tile.buffer != Buffer::L0A);
            factors.next().zip(factors.next()).is_none_or(|(a, b)| {
                let data_type = a.element.data_type();
                let has_exact_terms = matches!(data_type, Some(DataType::Float16 | DataType::Int8));
                !has_exact_terms || valid(result) != (a.valid_rows, b.valid_cols)
            })
        }
        _ => false,
    }
}

/// Whether the library might stop the kernel at `instruction`. A wrong yes costs only time.
fn may_fail_an_assertion(instruction: &Instruction<'_>) -> bool {
    match (instruction.name, instruction.operands) {
        (_, [T(tile), G(global)] | [G(global), T(tile)]) => !has_shape_of(global, tile),
        // No element of these divisors may be zero.
        ("TROWEXPANDDIV" | "TCOLEXPANDDIV", _) | ("TDIVS", [_, S(_), _]) => true,
        ("TEXTRACT", [T(to), T(from), S(row), S(col)]) => {
            row.bits.saturating_add(to.valid_rows.into()) > from.valid_rows.into()
                || col.bits.saturating_add(to.valid_cols.into()) > from.valid_cols.into()
        }
        ("TMOV" | "TMIN" | "TNEG" | "TRELU" | "TEXP", [T(to), sources @ ..]) => {
            let mut sources = sources.iter().filter_map(Operand::tile);
            sources.any(|source| valid(source) != valid(to))
        }
        (name, [T(to), T(a), T(b), ..]) if name.starts_with("TROWEXPAND") => {
            let column = if valid(a) == valid(to) { b } else { a };
            let width = match column.is_row_major {
                true => 32 / column.element.bytes.max(1),
                false => 1,
            };
            valid(column) != (to.valid_rows, width.into())
        }
        _ => false,
    }
}

/// Whether the dimensions of `global` make up exactly the valid part of `tile`.
fn has_shape_of(global: &Global, tile: &Tile) -> bool {
    let (rows, cols): (&[usize], &[usize]) = match global.layout {
        GlobalLayout::Nz => (&[2, 3], &[0, 1, 4]),
        _ if tile.is_row_major => (&[0, 1, 2, 3], &[4]),
        _ => (&[3], &[0, 1, 2, 4]),
    };
    let length = |axes: &[usize]| {
        let lengths = axes.iter().map(|&axis| global.shape[axis]);
        lengths.fold(1, i64::saturating_mul)
    };
    (length(rows), length(cols)) == (tile.valid_rows.into(), tile.valid_cols.into())
}
