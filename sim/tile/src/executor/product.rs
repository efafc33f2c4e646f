//! The matrix product.
//!
//! Each element is summed from zero in order of k, with one rounding a term, and only then added to
//! the accumulator. That is the library's order, and vectors across the columns keep it.
#![allow(unsafe_code)]

use std::slice;

use simpler_abi::DataType;

use super::cpu::{Cpu, Line, SIDE};
use super::numbers::from_f16;
use super::scratch::Scratch;
use super::view::View;
use crate::Tile;

const LANES: usize = 16;
/// So many products of two bytes have an exact sum in `f32`.
const EXACT_TERMS: usize = 1024;

/// One box of the right operand: sixteen columns, each of [`SIDE`] bytes of k.
type RightBox = [[f32; 8]; LANES];

/// A product whose tiles have the types and the layouts that the chip asks for.
pub(super) struct Product<'a> {
    left: View<'a>,
    /// Row by row.
    right: &'a [RightBox],
    boxes_in_a_row: usize,
    /// All rows of the first sixteen columns, then those of the next.
    result: &'a mut [Line],
    result_rows: usize,
    width: usize,
}

impl Product<'_> {
    /// # Safety
    /// The tiles' buffers are this thread's, and nothing else uses the tiles while the result lives.
    pub(super) unsafe fn new(result: &Tile, left: &Tile, right: &Tile) -> Option<Self> {
        use DataType::{Bfloat16, Float16, Float32, Int8, Int32};
        // SAFETY: the caller's promise.
        let (c, a, b) = unsafe {
            (
                View::of_tile(result)?,
                View::of_tile(left)?,
                View::of_tile(right)?,
            )
        };
        let (m, k, n) = (
            left.valid_rows as usize,
            left.valid_cols as usize,
            right.valid_cols as usize,
        );
        let box_depth = SIDE / b.data_type().size();
        let layout = |tile: &Tile| {
            let shape = (usize::from(tile.box_rows), usize::from(tile.box_cols));
            (tile.is_row_major, tile.is_box_row_major, shape)
        };
        let is_sound = matches!(
            (a.data_type(), c.data_type()),
            (Float32 | Float16 | Bfloat16, Float32) | (Int8, Int32)
        ) && a.data_type() == b.data_type()
            && layout(right) == (true, false, (box_depth, LANES))
            && layout(result) == (false, true, (LANES, LANES))
            && b.base().cast::<f32>().is_aligned()
            && b.first((k, n)).is_some()
            && c.first((m, n)).is_some()
            && !c.overlaps(&a)
            && !c.overlaps(&b);
        if !is_sound {
            return None;
        }
        let boxes_in_a_row = b.shape().1 / LANES;
        let boxes = b.shape().0 / box_depth * boxes_in_a_row;
        let lines = c.shape().0 * c.shape().1 / LANES;
        Some(Self {
            left: a.first((m, k))?,
            // SAFETY: a whole tile is dense. These two are aligned, and apart.
            right: unsafe { slice::from_raw_parts(b.base().cast(), boxes) },
            boxes_in_a_row,
            // SAFETY: as above.
            result: unsafe { slice::from_raw_parts_mut(c.base().cast(), lines) },
            result_rows: c.shape().0,
            width: n,
        })
    }

    /// Sets the result to the product, or adds that to it.
    pub(super) fn compute<C: Cpu>(mut self, cpu: C, scratch: &mut Scratch, accumulates: bool) {
        let (height, depth) = self.left.shape();
        let left = scratch.first.take(height * depth.next_multiple_of(LANES));
        scratch.staging.read_grouped(cpu, &self.left, LANES, left);
        let left = left.as_chunks::<LANES>().0;
        let is_integer = self.left.data_type() == DataType::Int8;
        let most = if is_integer { EXACT_TERMS } else { depth };
        let panel = scratch.second.take(most.next_multiple_of(SIDE) * 2 * LANES);
        let panel = panel.as_chunks_mut::<LANES>().0;
        for start in (0..depth).step_by(most) {
            let pass = Pass {
                left: &left[start / LANES * height..],
                start,
                depth: most.min(depth - start),
                accumulates: accumulates || start > 0,
                is_integer,
            };
            match const { C::VECTORS >= 32 } {
                true => self.sweep::<C, 8, 2>(cpu, &pass, panel.as_chunks_mut().0),
                false => self.sweep::<C, 6, 1>(cpu, &pass, panel.as_chunks_mut().0),
            }
        }
    }

    /// Does one pass, in blocks of up to `ROWS` rows of `WIDE` vectors, which fill the registers.
    fn sweep<C: Cpu, const ROWS: usize, const WIDE: usize>(
        &mut self,
        cpu: C,
        pass: &Pass<'_>,
        panel: &mut [[Line; WIDE]],
    ) {
        for column in (0..self.width.div_ceil(LANES)).step_by(WIDE) {
            match self.left.data_type().size() {
                4 => self.unpack::<C, 1, WIDE>(cpu, pass, column, panel),
                2 => self.unpack::<C, 2, WIDE>(cpu, pass, column, panel),
                _ => self.unpack::<C, 4, WIDE>(cpu, pass, column, panel),
            }
            let panel = &panel[..pass.depth];
            let row = self.blocks::<C, ROWS, WIDE>(cpu, pass, panel, 0, column);
            let row = self.blocks::<C, 4, WIDE>(cpu, pass, panel, row, column);
            self.blocks::<C, 1, WIDE>(cpu, pass, panel, row, column);
        }
    }

    /// Widens `WIDE` columns of the right operand's boxes into `panel`, which has an entry for each
    /// k. A word holds `PARTS` values of k.
    #[inline(always)]
    fn unpack<C: Cpu, const PARTS: usize, const WIDE: usize>(
        &self,
        cpu: C,
        pass: &Pass<'_>,
        column: usize,
        panel: &mut [[Line; WIDE]],
    ) {
        let box_depth = 8 * PARTS;
        let panel = &mut panel[..pass.depth.next_multiple_of(box_depth)];
        let first = pass.start / box_depth;
        let bits = 32 / PARTS as u32;
        cpu.run(
            #[inline(always)]
            || {
                let words = panel.as_chunks_mut::<PARTS>().0;
                for (row, words) in (first..).zip(words.as_chunks_mut::<8>().0) {
                    for lane in 0..WIDE {
                        // Beyond the last box, any will do: nothing of it is stored.
                        let column = (column + lane).min(self.boxes_in_a_row - 1);
                        let lines = cpu.lines_of(&self.right[row * self.boxes_in_a_row + column]);
                        for (parts, line) in words.iter_mut().zip(&lines) {
                            // Each part goes to the top of its word, which makes a bfloat16 an `f32`.
                            for (index, part) in parts.iter_mut().enumerate() {
                                let shift = 32 - bits * (index as u32 + 1);
                                part[lane] = cpu.store(cpu.field(*line, shift, !0 << (32 - bits)));
                            }
                        }
                    }
                }
                let values = panel.as_flattened_mut().as_flattened_mut();
                if PARTS == 4 {
                    for value in values {
                        *value = (value.to_bits().cast_signed() >> 24) as f32;
                    }
                } else if PARTS == 2 && self.left.data_type() == DataType::Float16 {
                    for value in values {
                        *value = from_f16(value.to_bits() >> 16);
                    }
                }
            },
        );
    }

    /// Does as many blocks of `ROWS` rows from `row` as there are, and returns the row after them.
    #[inline(always)]
    fn blocks<C: Cpu, const ROWS: usize, const WIDE: usize>(
        &mut self,
        cpu: C,
        pass: &Pass<'_>,
        panel: &[[Line; WIDE]],
        mut row: usize,
        column: usize,
    ) -> usize {
        let height = self.left.shape().0;
        if row + ROWS > height {
            return row;
        }
        cpu.run(
            #[inline(always)]
            move || {
                while row + ROWS <= height {
                    let mut sums = [[cpu.splat(0.0); ROWS]; WIDE];
                    for (group, lines) in panel.chunks(LANES).enumerate() {
                        let left = &pass.left[group * height + row..][..ROWS];
                        for (k, lines) in (0..LANES).zip(lines) {
                            for (index, left) in left.iter().enumerate() {
                                let a = cpu.splat(left[k]);
                                for (sums, b) in sums.iter_mut().zip(lines) {
                                    sums[index] = cpu.mul_add(a, cpu.load(*b), sums[index]);
                                }
                            }
                        }
                    }
                    self.store(cpu, pass, sums, row, column);
                    row += ROWS;
                }
                row
            },
        )
    }

    #[inline(always)]
    fn store<C: Cpu, const ROWS: usize, const WIDE: usize>(
        &mut self,
        cpu: C,
        pass: &Pass<'_>,
        sums: [[C::Vector; ROWS]; WIDE],
        row: usize,
        column: usize,
    ) {
        if pass.is_integer || (column + WIDE) * LANES > self.width {
            let mut spilled = [[[0.0; LANES]; ROWS]; WIDE];
            for lane in 0..WIDE {
                for index in 0..ROWS {
                    spilled[lane][index] = cpu.store(sums[lane][index]);
                }
            }
            let columns = column..self.width.div_ceil(LANES);
            for (column, sums) in columns.zip(&spilled) {
                let lines = &mut self.result[column * self.result_rows + row..];
                store_part(cpu, pass, lines, sums, self.width - column * LANES);
            }
            return;
        }
        for (lane, sums) in sums.iter().enumerate() {
            let lines = &mut self.result[(column + lane) * self.result_rows + row..][..ROWS];
            for (line, &sum) in lines.iter_mut().zip(sums) {
                *line = cpu.store(match pass.accumulates {
                    true => cpu.add(cpu.load(*line), sum),
                    false => sum,
                });
            }
        }
    }
}

/// A stretch of k that is summed in registers.
struct Pass<'a> {
    /// The left operand from `start`: all rows of sixteen values of k, then those of the next.
    left: &'a [Line],
    start: usize,
    depth: usize,
    accumulates: bool,
    is_integer: bool,
}

/// Stores sums that are integers, or of which only the first `width` columns count.
#[inline(never)]
fn store_part(cpu: impl Cpu, pass: &Pass<'_>, lines: &mut [Line], sums: &[Line], width: usize) {
    cpu.run(
        #[inline(always)]
        || {
            // Whole lines are one run of values.
            let run = if width >= LANES {
                sums.len() * LANES
            } else {
                width
            };
            let lines = lines.as_flattened_mut().chunks_mut(run.max(LANES));
            for (values, sums) in lines.zip(sums.as_flattened().chunks(run.max(LANES))) {
                for (value, &sum) in values.iter_mut().zip(&sums[..run]) {
                    let before = if pass.accumulates { value.to_bits() } else { 0 };
                    *value = if pass.is_integer {
                        // SAFETY: a sum of `EXACT_TERMS` products of bytes is within 2^24.
                        let sum = unsafe { sum.to_int_unchecked::<i32>() };
                        f32::from_bits(before.wrapping_add_signed(sum))
                    } else if pass.accumulates {
                        f32::from_bits(before) + sum
                    } else {
                        sum
                    };
                }
            }
        },
    );
}
