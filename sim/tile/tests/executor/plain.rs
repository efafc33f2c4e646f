//! Each instruction as plain loops over single elements.

use half::{bf16, f16};
use simpler_abi::DataType::{self, Bfloat16, Float16, Float32, Int8, Int16, Int32, Uint8};
use simpler_tile::{Element, Global, GlobalLayout, Instruction, Operand, Rounding, Tile};

/// An element's address and type.
type Place = (u64, DataType);

pub(crate) fn type_of(element: Element) -> DataType {
    element.data_type().unwrap()
}

pub(crate) fn encode(data_type: DataType, value: f64) -> u64 {
    match data_type {
        Float32 => (value as f32).to_bits().into(),
        Float16 => f16::from_f32(value as f32).to_bits().into(),
        Bfloat16 => bf16::from_f32(value as f32).to_bits().into(),
        _ => (value as i64).cast_unsigned() & (u64::MAX >> (64 - 8 * data_type.size())),
    }
}

pub(crate) fn decode(data_type: DataType, bits: u64) -> f64 {
    match data_type {
        Float32 => f32::from_bits(bits as u32).into(),
        Float16 => f16::from_bits(bits as u16).into(),
        Bfloat16 => bf16::from_bits(bits as u16).into(),
        Int8 => (bits as i8).into(),
        Uint8 => (bits as u8).into(),
        Int16 => (bits as i16).into(),
        Int32 => (bits as i32).into(),
        _ => unreachable!(),
    }
}

pub(crate) fn in_tile(tile: &Tile, row: u32, col: u32) -> Place {
    let (high, wide) = (u32::from(tile.box_rows), u32::from(tile.box_cols));
    let the_box = match tile.is_row_major {
        true => row / high * (tile.cols / wide) + col / wide,
        false => col / wide * (tile.rows / high) + row / high,
    };
    let within = match tile.is_box_row_major {
        true => row % high * wide + col % wide,
        false => col % wide * high + row % high,
    };
    let offset = (the_box * high * wide + within) * u32::from(tile.element.bytes);
    (tile.address + u64::from(offset), type_of(tile.element))
}

fn in_global(global: &Global, row: u32, col: u32) -> Place {
    let (row_dims, col_dims): (&[usize], &[usize]) = match global.layout {
        GlobalLayout::Nd => (&[3, 2, 1, 0], &[4]),
        GlobalLayout::Dn => (&[3], &[4, 2, 1, 0]),
        _ => (&[3, 2], &[4, 1, 0]),
    };
    let mut offset = 0;
    for (mut index, dims) in [(i64::from(row), row_dims), (i64::from(col), col_dims)] {
        let (outermost, inner) = dims.split_last().unwrap();
        for &dim in inner {
            offset += index % global.shape[dim] * global.strides[dim];
            index /= global.shape[dim];
        }
        offset += index * global.strides[*outermost];
    }
    let address = global
        .address
        .wrapping_add_signed(offset * i64::from(global.element.bytes));
    (address, type_of(global.element))
}

fn cells(rows: u32, cols: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..rows).flat_map(move |row| (0..cols).map(move |col| (row, col)))
}

fn valid(tile: &Tile) -> impl Iterator<Item = (u32, u32)> + use<> {
    cells(tile.valid_rows, tile.valid_cols)
}

fn compute(name: &str, data_type: DataType, a: f64, b: f64) -> f64 {
    match name {
        "ADD" => a + b,
        "SUB" => a - b,
        "MUL" => a * b,
        "DIV" => a / b,
        "MAX" | "RELU" if a < b => b,
        "MIN" if b < a => b,
        "MAX" | "RELU" | "MIN" => a,
        "NEG" => -a,
        "SQRT" => a.sqrt(),
        "RSQRT" => 1.0 / a.sqrt(),
        "EXP" if data_type == Float16 => (a as f32).exp().into(),
        "EXP" => a.exp(),
        "EXPDIF" => f64::from((a - b) as f32).exp(),
        _ => panic!("no {name}"),
    }
}

/// A copy of the memory that starts at `base`.
pub(crate) struct Memory {
    pub(crate) base: u64,
    pub(crate) bytes: Vec<u8>,
}

impl Memory {
    pub(crate) fn bits(&self, (address, data_type): Place) -> u64 {
        let bytes = &self.bytes[(address - self.base) as usize..][..data_type.size()];
        (bytes.iter().rev()).fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub(crate) fn set_bits(&mut self, (address, data_type): Place, bits: u64) {
        let size = data_type.size();
        self.bytes[(address - self.base) as usize..][..size]
            .copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    pub(crate) fn get(&self, place: Place) -> f64 {
        decode(place.1, self.bits(place))
    }

    pub(crate) fn set(&mut self, place: Place, value: f64) {
        self.set_bits(place, encode(place.1, value));
    }

    fn assign(&mut self, to: Place, from: Place) {
        match to.1 == from.1 {
            true => self.set_bits(to, self.bits(from)),
            false => self.set(to, self.get(from)),
        }
    }

    fn multiply(&mut self, c: &Tile, before: Option<&Tile>, a: &Tile, b: &Tile) {
        let row_of = |i| Vec::from_iter((0..a.valid_cols).map(|k| self.get(in_tile(a, i, k))));
        let col_of = |j| Vec::from_iter((0..a.valid_cols).map(|k| self.get(in_tile(b, k, j))));
        let rows = Vec::from_iter((0..a.valid_rows).map(row_of));
        let cols = Vec::from_iter((0..b.valid_cols).map(col_of));
        for (i, j) in cells(a.valid_rows, b.valid_cols) {
            let terms = rows[i as usize].iter().zip(&cols[j as usize]);
            let sum = match type_of(c.element) {
                Int32 => terms.map(|(a, b)| a * b).sum(),
                _ => f64::from(terms.fold(0.0, |sum, (&a, &b)| (a as f32).mul_add(b as f32, sum))),
            };
            let total = before.map_or(sum, |before| self.get(in_tile(before, i, j)) + sum);
            self.set(in_tile(c, i, j), total);
        }
    }

    fn reduce(&mut self, name: &str, to: &Tile, from: &Tile) {
        let turn = |line, at| {
            if name.starts_with("ROW") {
                (line, at)
            } else {
                (at, line)
            }
        };
        let (lines, len) = turn(from.valid_rows, from.valid_cols);
        for line in 0..lines {
            let values = (0..len).map(|at| turn(line, at));
            let values = values.map(|(r, c)| self.get(in_tile(from, r, c)) as f32);
            let result = match name.ends_with("SUM") {
                true => values.fold(0.0, |sum, value| sum + value),
                false => values.reduce(|a, b| if a < b { b } else { a }).unwrap(),
            };
            let (r, c) = turn(line, 0);
            self.set(in_tile(to, r, c), result.into());
        }
    }

    pub(crate) fn execute(&mut self, instruction: &Instruction<'_>) {
        use Operand::{Global as G, Scalar as S, Tile as T};

        let name = &instruction.name[1..];
        match (name, instruction.operands) {
            ("LOAD", [T(to), G(from)]) => {
                cells(to.rows, to.cols).for_each(|(r, c)| self.set_bits(in_tile(to, r, c), to.pad));
                valid(to).for_each(|(r, c)| self.assign(in_tile(to, r, c), in_global(from, r, c)));
            }
            ("STORE", [G(to), T(from)]) => valid(from).for_each(|(r, c)| {
                let (to, from) = (in_global(to, r, c), in_tile(from, r, c));
                let before = self.get(to);
                self.assign(to, from);
                if instruction.settings.is_atomic_add {
                    self.set(to, before + self.get(to));
                }
            }),
            ("MOV", [T(to), T(from)]) => {
                for (c, r) in cells(from.valid_cols, from.valid_rows) {
                    self.assign(in_tile(to, r, c), in_tile(from, r, c));
                }
            }
            ("EXTRACT", [T(to), T(from), S(top), S(left)]) => {
                for (c, r) in cells(to.valid_cols, to.valid_rows) {
                    let from = in_tile(from, r + top.bits as u32, c + left.bits as u32);
                    self.assign(in_tile(to, r, c), from);
                }
            }
            ("FILLPAD", [T(to), T(from)]) => cells(to.rows, to.cols).for_each(|(r, c)| {
                match r < from.valid_rows && c < from.valid_cols {
                    true => self.assign(in_tile(to, r, c), in_tile(from, r, c)),
                    false => self.set_bits(in_tile(to, r, c), to.pad),
                }
            }),
            ("EXPANDS", [T(to), S(value)]) => {
                valid(to).for_each(|(r, c)| self.set_bits(in_tile(to, r, c), value.bits));
            }
            ("ROWEXPAND", [T(to), T(from)]) => {
                valid(to).for_each(|(r, c)| self.assign(in_tile(to, r, c), in_tile(from, r, 0)));
            }
            ("COLEXPAND", [T(to), T(from)]) => {
                valid(to).for_each(|(r, c)| self.assign(in_tile(to, r, c), in_tile(from, 0, c)));
            }
            ("CVT", [T(to), T(from)]) => valid(from).for_each(|(r, c)| {
                let value = self.get(in_tile(from, r, c));
                let value = match instruction.settings.rounding {
                    _ if matches!(type_of(to.element), Float32 | Float16 | Bfloat16) => value,
                    Rounding::TiesToEven => value.round_ties_even(),
                    Rounding::TiesAway => value.round(),
                    Rounding::Floor => value.floor(),
                    Rounding::Ceiling => value.ceil(),
                    _ => value.trunc(),
                };
                self.set(in_tile(to, r, c), value);
            }),
            ("MATMUL", [T(c), T(a), T(b)]) => self.multiply(c, None, a, b),
            ("MATMUL_ACC", [T(c), T(before), T(a), T(b)]) => self.multiply(c, Some(before), a, b),
            ("MATMUL_BIAS", [T(to), T(a), T(b), T(bias)]) => {
                self.multiply(to, None, a, b);
                for (r, c) in valid(to) {
                    let sum = self.get(in_tile(to, r, c)) + self.get(in_tile(bias, 0, c));
                    self.set(in_tile(to, r, c), sum);
                }
            }
            ("ROWSUM" | "ROWMAX" | "COLSUM" | "COLMAX", [T(to), T(from), ..]) => {
                self.reduce(name, to, from);
            }
            (_, [T(to), operands @ ..]) => valid(to).for_each(|(r, c)| {
                let value = |index: usize| match operands.get(index) {
                    Some(T(it)) if name.starts_with("ROW") => {
                        self.get(in_tile(it, r, c % it.valid_cols))
                    }
                    Some(T(it)) if name.starts_with("COL") && index == 1 => {
                        self.get(in_tile(it, 0, c))
                    }
                    Some(T(it)) => self.get(in_tile(it, r, c)),
                    Some(S(it)) => decode(type_of(it.element), it.bits),
                    _ => 0.0,
                };
                let operation = name.rsplit("EXPAND").next().unwrap().trim_end_matches('S');
                let result = compute(operation, type_of(to.element), value(0), value(1));
                self.set(in_tile(to, r, c), result);
            }),
            _ => panic!("no {name}"),
        }
    }
}
