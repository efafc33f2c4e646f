//! What each instruction that the executor knows means, as the PTO library's CPU code defines it.
//!
//! Every function here checks all of its operands before it writes, and gives `None` to leave the
//! instruction to the library. It does so wherever that code's order of access could show, as when
//! tiles overlap in part.
#![allow(unsafe_code)]

use std::sync::{Mutex, PoisonError};

use simpler_abi::DataType;

use super::copy::copy;
use super::cpu::Cpu;
use super::numbers::{integer_range, is_float, widen};
use super::product::Product;
use super::scratch::Scratch;
use super::vector::{self, Operation};
use super::view::View;
use crate::{Global, Instruction, Operand, Rounding, Scalar, Tile};

/// Held during any core's atomic store.
static ATOMIC_STORE: Mutex<()> = Mutex::new(());

/// Does one instruction. Holding one proves that the memory of all operands that it sees is there.
pub(super) struct Machine<'a, C> {
    cpu: C,
    scratch: &'a mut Scratch,
}

fn valid_shape(tile: &Tile) -> (usize, usize) {
    (tile.valid_rows as usize, tile.valid_cols as usize)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// Whether computing each element of `to` from the same one of `from` is the same in any order.
fn is_apart_or_same(to: &View<'_>, from: &View<'_>) -> bool {
    to.coincides(from) || !to.overlaps(from)
}

fn binary(name: &str) -> Option<Operation> {
    Some(match name {
        "ADD" => Operation::Add,
        "SUB" => Operation::Sub,
        "MUL" => Operation::Mul,
        "DIV" => Operation::Div,
        "MAX" => Operation::Max,
        "MIN" => Operation::Min,
        "EXPDIF" => Operation::ExpOfDifference,
        _ => return None,
    })
}

fn unary(name: &str) -> Option<Operation> {
    Some(match name {
        "NEG" => Operation::Neg,
        "RELU" => Operation::Relu,
        "SQRT" => Operation::Sqrt,
        "RSQRT" => Operation::Rsqrt,
        "EXP" => Operation::Exp,
        _ => return None,
    })
}

fn index(scalar: &Scalar) -> Option<usize> {
    let is_index = matches!(
        scalar.element.data_type()?,
        DataType::Uint16 | DataType::Uint32
    );
    is_index.then_some(u16::try_from(scalar.bits).ok()?.into())
}

impl<'a, C: Cpu> Machine<'a, C> {
    /// # Safety
    /// As for [`Executor::execute`](super::Executor::execute).
    pub(super) unsafe fn execute(
        cpu: C,
        scratch: &'a mut Scratch,
        instruction: &Instruction<'_>,
    ) -> Option<()> {
        use Operand::{Global as G, Scalar as S, Tile as T};

        let mut machine = Self { cpu, scratch };
        let settings = instruction.settings;
        match (instruction.name.strip_prefix('T')?, instruction.operands) {
            ("LOAD", [T(to), G(from)]) => machine.load(to, from),
            ("STORE", [G(to), T(from)]) => machine.store(to, from, settings.is_atomic_add),
            ("MOV", [T(to), T(from)]) => machine.extract(to, from, (0, 0), valid_shape(from)),
            ("EXTRACT", [T(to), T(from), S(row), S(col)]) => {
                machine.extract(to, from, (index(row)?, index(col)?), valid_shape(to))
            }
            ("MATMUL" | "GEMV", [T(c), T(a), T(b)]) => machine.multiply(c, None, a, b),
            ("MATMUL_ACC" | "GEMV_ACC", [T(c), T(before), T(a), T(b)]) => {
                machine.multiply(c, Some(before), a, b)
            }
            ("MATMUL_BIAS" | "GEMV_BIAS", [T(c), T(a), T(b), T(bias)]) => {
                machine.multiply_with_bias(c, a, b, bias)
            }
            ("CVT", [T(to), T(from)]) => machine.convert(to, from, settings.rounding),
            ("EXPANDS", [T(to), S(value)]) if value.element == to.element => {
                let to = machine.valid(to)?;
                machine.fill(Some(to), value.bits);
                Some(())
            }
            ("FILLPAD" | "FILLPAD_INPLACE" | "FILLPAD_EXPAND", [T(to), T(from)]) => {
                machine.pad(to, from)
            }
            ("ROWSUM", [T(to), T(from), _]) => machine.reduce(to, from, true, true),
            ("ROWMAX", [T(to), T(from), _]) => machine.reduce(to, from, true, false),
            ("COLSUM", [T(to), T(from), ..]) => machine.reduce(to, from, false, true),
            ("COLMAX", [T(to), T(from)]) => machine.reduce(to, from, false, false),
            ("ROWEXPAND", [T(to), T(from)]) => {
                let to = machine.valid(to)?;
                let (height, width) = to.shape();
                machine.assign(
                    &to,
                    &machine.whole(from)?.first((height, 1))?.repeated(width)?,
                )
            }
            ("COLEXPAND", [T(to), T(from)]) => {
                let to = machine.valid(to)?;
                machine.assign(&to, &machine.top_row(from, &to)?)
            }
            (name, [T(to), T(from)]) => {
                let to = machine.valid(to)?;
                machine.map(unary(name)?, &to, &[machine.like(from, &to)?])
            }
            (name, [T(to), T(from), S(value)]) => {
                machine.with_scalar(binary(name.strip_suffix('S')?)?, to, from, value, false)
            }
            ("DIVS", [T(to), S(value), T(from)]) => {
                machine.with_scalar(Operation::Div, to, from, value, true)
            }
            (name, [T(to), T(a), T(b)] | [T(to), T(a), T(b), T(_)]) => {
                machine.with_tile(name, to, a, b)
            }
            _ => None,
        }
    }

    fn whole(&self, tile: &Tile) -> Option<View<'a>> {
        // SAFETY: `self` proves the memory.
        unsafe { View::of_tile(tile) }
    }

    fn global(&self, global: &Global, like: &View<'_>) -> Option<View<'a>> {
        // SAFETY: as in `whole`.
        unsafe { View::of_global(global, like) }
    }

    fn valid(&self, tile: &Tile) -> Option<View<'a>> {
        self.whole(tile)?.first(valid_shape(tile))
    }

    /// As much of `tile` as `other` has, whatever is valid.
    fn like(&self, tile: &Tile, other: &View<'_>) -> Option<View<'a>> {
        self.whole(tile)?.first(other.shape())
    }

    /// The first row of `tile`, once for each row of `other`.
    fn top_row(&self, tile: &Tile, other: &View<'_>) -> Option<View<'a>> {
        let (height, width) = other.shape();
        let row = self.whole(tile)?.first((1, width))?;
        Some(row.transposed().repeated(height)?.transposed())
    }

    fn fill(&self, to: Option<View<'_>>, mut bits: u64) {
        if let Some(to) = to {
            copy(
                self.cpu,
                &to,
                &View::constant(&mut bits, to.data_type(), &to),
            );
        }
    }

    /// Fills all of `whole` that lies beside or below a top left part of this shape.
    fn fill_around(&self, whole: &View<'_>, (height, width): (usize, usize), bits: u64) {
        let (rows, cols) = whole.shape();
        self.fill(whole.part((0, width), (height, cols - width)), bits);
        self.fill(whole.part((height, 0), (rows - height, cols)), bits);
    }

    /// Copies `from` to `to`, and converts if they are different types of float.
    fn assign(&mut self, to: &View<'_>, from: &View<'_>) -> Option<()> {
        require(is_apart_or_same(to, from))?;
        if to.data_type() != from.data_type() {
            require(is_float(to.data_type()) && is_float(from.data_type()))?;
            return vector::map(self.cpu, self.scratch, Operation::Convert, to, &[*from]);
        }
        if !to.coincides(from) {
            copy(self.cpu, to, from);
        }
        Some(())
    }

    fn load(&mut self, tile: &Tile, global: &Global) -> Option<()> {
        let whole = self.whole(tile)?;
        let to = whole.first(valid_shape(tile))?;
        let from = self.global(global, &to)?;
        require(tile.element == global.element && !whole.overlaps(&from))?;
        copy(self.cpu, &to, &from);
        self.fill_around(&whole, to.shape(), tile.pad);
        Some(())
    }

    fn store(&mut self, global: &Global, tile: &Tile, is_atomic: bool) -> Option<()> {
        let from = self.valid(tile)?;
        let to = self.global(global, &from)?;
        require(to.has_distinct_elements())?;
        if !is_atomic {
            return self.assign(&to, &from);
        }
        let _lock = ATOMIC_STORE.lock().unwrap_or_else(PoisonError::into_inner);
        if to.data_type() == from.data_type() {
            return self.map(Operation::Add, &to, &[to, from]);
        }
        require(is_float(to.data_type()) && is_float(from.data_type()) && !to.overlaps(&from))?;
        vector::map(
            self.cpu,
            self.scratch,
            Operation::AddRounded,
            &to,
            &[to, from],
        )
    }

    fn extract(
        &mut self,
        to: &Tile,
        from: &Tile,
        corner: (usize, usize),
        shape: (usize, usize),
    ) -> Option<()> {
        let from = self.whole(from)?.part(corner, shape)?;
        self.assign(&self.like(to, &from)?, &from)
    }

    fn pad(&mut self, to: &Tile, from: &Tile) -> Option<()> {
        require(to.element == from.element && to.valid_rows > 0 && to.valid_cols > 0)?;
        let whole = self.whole(to)?;
        let from = self.valid(from)?;
        let kept = whole.first(from.shape())?;
        require(kept.coincides(&from) || !whole.overlaps(&from))?;
        self.assign(&kept, &from)?;
        self.fill_around(&whole, kept.shape(), to.pad);
        Some(())
    }

    fn multiply(&mut self, c: &Tile, before: Option<&Tile>, a: &Tile, b: &Tile) -> Option<()> {
        // SAFETY: `self` proves the memory, and no view is used while a product lives.
        let product = || unsafe { Product::new(c, a, b) };
        if let Some(before) = before.filter(|before| *before != c) {
            product()?;
            require(before.element == c.element)?;
            let shape = (a.valid_rows as usize, b.valid_cols as usize);
            self.extract(c, before, (0, 0), shape)?;
        }
        product()?.compute(self.cpu, self.scratch, before.is_some());
        Some(())
    }

    fn multiply_with_bias(&mut self, c: &Tile, a: &Tile, b: &Tile, bias: &Tile) -> Option<()> {
        let to = self.valid(c)?;
        let row = self.top_row(bias, &to)?;
        require(bias.element == c.element && !self.whole(c)?.overlaps(&row))?;
        self.multiply(c, None, a, b)?;
        self.map(Operation::Add, &to, &[to, row])
    }

    fn convert(&mut self, to: &Tile, from: &Tile, rounding: Rounding) -> Option<()> {
        let is_plain = |tile: &Tile| tile.is_row_major && (tile.box_rows, tile.box_cols) == (1, 1);
        // Narrowing in place writes only what has been read.
        let trails = to.address == from.address
            && is_plain(to)
            && is_plain(from)
            && to.element.bytes <= from.element.bytes
            && to.cols <= from.cols
            && from.valid_cols > 1;
        let from = self.valid(from)?;
        let to = self.like(to, &from)?;
        require(trails || is_apart_or_same(&to, &from))?;
        match (from.data_type(), to.data_type()) {
            // That would round twice.
            (DataType::Int32, DataType::Bfloat16) => None,
            (old, new) if is_float(new) && (is_float(old) || integer_range(old).is_some()) => {
                vector::map(self.cpu, self.scratch, Operation::Convert, &to, &[from])
            }
            (old, _) if is_float(old) => {
                vector::to_integers(self.cpu, self.scratch, rounding, &to, &from)
            }
            _ => None,
        }
    }

    fn reduce(&mut self, to: &Tile, from: &Tile, is_of_rows: bool, is_sum: bool) -> Option<()> {
        let (mut to, mut from) = (self.whole(to)?, self.valid(from)?);
        if is_of_rows {
            (to, from) = (to.transposed(), from.transposed());
        }
        let to = to.first((1, from.shape().1))?;
        // The library sums a column in the result's type, and a row in `f32`.
        let may_be_narrow = to.data_type() == from.data_type() && (is_of_rows || !is_sum);
        require(to.data_type() == DataType::Float32 || may_be_narrow)?;
        require(is_float(from.data_type()) && !to.overlaps(&from))?;
        vector::reduce_columns(self.cpu, self.scratch, is_sum, &to, &from);
        Some(())
    }

    /// Computes on operands of the result's type.
    fn map(&mut self, operation: Operation, to: &View<'_>, operands: &[View<'_>]) -> Option<()> {
        let fits = |it: &View<'_>| it.data_type() == to.data_type() && is_apart_or_same(to, it);
        require(operands.iter().all(fits))?;
        match (operation.on(to.data_type())?, operands) {
            (operation @ Operation::AddBits, [a, b]) => {
                let operands = [a.as_f32()?, b.as_f32()?];
                vector::map(self.cpu, self.scratch, operation, &to.as_f32()?, &operands)
            }
            (operation, _) => vector::map(self.cpu, self.scratch, operation, to, operands),
        }
    }

    fn with_scalar(
        &mut self,
        operation: Operation,
        to: &Tile,
        from: &Tile,
        scalar: &Scalar,
        is_scalar_first: bool,
    ) -> Option<()> {
        // The library walks both tiles in the result's order.
        let layout = |tile: &Tile| (tile.is_row_major, tile.box_rows, tile.box_cols);
        require(layout(to) == layout(from) && to.element == from.element)?;
        let is_one = (scalar.element, scalar.bits) == (DataType::Int32.into(), 1);
        require(scalar.element == to.element || is_one)?;
        let to = self.valid(to)?;
        let from = self.like(from, &to)?;
        require(is_float(to.data_type()) && is_apart_or_same(&to, &from))?;
        let mut value = [0.0];
        widen(
            scalar.element.data_type()?,
            &scalar.bits.to_le_bytes(),
            &mut value,
        );
        let mut bits = value[0].to_bits().into();
        let constant = View::constant(&mut bits, DataType::Float32, &to);
        let operands = match is_scalar_first {
            true => [constant, from],
            false => [from, constant],
        };
        vector::map(self.cpu, self.scratch, operation, &to, &operands)
    }

    fn with_tile(&mut self, name: &str, to: &Tile, a: &Tile, b: &Tile) -> Option<()> {
        let to = self.valid(to)?;
        let (height, width) = to.shape();
        if let Some(name) = name.strip_prefix("ROWEXPAND") {
            let expanded = |tile: &Tile| {
                let columns = (tile.valid_cols as usize).min(width);
                self.whole(tile)?.first((height, columns))?.repeated(width)
            };
            self.map(binary(name)?, &to, &[expanded(a)?, expanded(b)?])
        } else if let Some(name) = name.strip_prefix("COLEXPAND") {
            self.map(
                binary(name)?,
                &to,
                &[self.like(a, &to)?, self.top_row(b, &to)?],
            )
        } else {
            self.map(
                binary(name)?,
                &to,
                &[self.like(a, &to)?, self.like(b, &to)?],
            )
        }
    }
}
