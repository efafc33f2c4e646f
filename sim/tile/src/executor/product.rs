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
type RightBox = [[u32; 8]; LANES];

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
            && b.base().cast::<u32>().is_aligned()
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
            cpu.run(
                #[inline(always)]
                || match const { C::VECTORS >= 32 } {
                    true => self.sweep::<C, 8, 2>(cpu, &pass, panel.as_chunks_mut().0),
                    false => self.sweep::<C, 6, 1>(cpu, &pass, panel.as_chunks_mut().0),
                },
            );
        }
    }

    /// Does one pass, in blocks of up to `ROWS` rows of `WIDE` vectors, which fill the registers.
    #[inline(always)]
    fn sweep<C: Cpu, const ROWS: usize, const WIDE: usize>(
        &mut self,
        cpu: C,
        pass: &Pass<'_>,
        panel: &mut [[Line; WIDE]],
    ) {
        let height = self.left.shape().0;
        for column in (0..self.width.div_ceil(LANES)).step_by(WIDE) {
            for lane in 0..WIDE {
                // Beyond the last box, any will do: nothing of it is stored.
                let column = (column + lane).min(self.boxes_in_a_row - 1);
                self.unpack(cpu, pass, column, panel, lane);
            }
            let panel = &panel[..pass.depth];
            let mut row = 0;
            while row < height {
                row += match height - row {
                    1 => self.block::<C, 1, WIDE>(cpu, pass, panel, row, column),
                    2..4 => self.block::<C, 2, WIDE>(cpu, pass, panel, row, column),
                    left if left < ROWS => self.block::<C, 4, WIDE>(cpu, pass, panel, row, column),
                    _ => self.block::<C, ROWS, WIDE>(cpu, pass, panel, row, column),
                };
            }
        }
    }

    /// Puts one column of the right operand's boxes into `lane` of `panel`, a line for each k.
    #[inline(always)]
    fn unpack<C: Cpu, const WIDE: usize>(
        &self,
        cpu: C,
        pass: &Pass<'_>,
        column: usize,
        panel: &mut [[Line; WIDE]],
        lane: usize,
    ) {
        let data_type = self.left.data_type();
        let in_a_word = 4 / data_type.size();
        let box_depth = 8 * in_a_word;
        let mut index = pass.start / box_depth * self.boxes_in_a_row + column;
        let mut k = 0;
        while k < pass.depth {
            let lines = cpu.lines_of(&self.right[index]);
            let to = &mut panel[k..][..box_depth];
            match data_type {
                DataType::Float32 => {
                    spread::<1, WIDE>(&lines, to, lane, |word, _| f32::from_bits(word))
                }
                DataType::Bfloat16 => spread::<2, WIDE>(&lines, to, lane, |word, part| {
                    f32::from_bits(word >> (16 * part) << 16)
                }),
                DataType::Float16 => {
                    spread::<2, WIDE>(&lines, to, lane, |word, part| from_f16(word >> (16 * part)))
                }
                _ => spread::<4, WIDE>(&lines, to, lane, |word, part| {
                    ((word << (24 - 8 * part)).cast_signed() >> 24) as f32
                }),
            }
            index += self.boxes_in_a_row;
            k += box_depth;
        }
    }

    /// Does `ROWS` rows from `row`, in `WIDE` boxes from `column`, and returns how many rows that is.
    #[inline(always)]
    fn block<C: Cpu, const ROWS: usize, const WIDE: usize>(
        &mut self,
        cpu: C,
        pass: &Pass<'_>,
        panel: &[[Line; WIDE]],
        row: usize,
        column: usize,
    ) -> usize {
        let height = self.left.shape().0;
        let mut sums = [[cpu.splat(0.0); WIDE]; ROWS];
        for (group, lines) in panel.chunks(LANES).enumerate() {
            let left = &pass.left[group * height + row..][..ROWS];
            for (k, lines) in (0..LANES).zip(lines) {
                for (sums, left) in sums.iter_mut().zip(left) {
                    let a = cpu.splat(left[k]);
                    for (sum, b) in sums.iter_mut().zip(lines) {
                        *sum = cpu.mul_add(a, cpu.load(*b), *sum);
                    }
                }
            }
        }
        for lane in 0..WIDE {
            let width = self.width.saturating_sub((column + lane) * LANES);
            if width == 0 {
                break;
            }
            let lines = &mut self.result[(column + lane) * self.result_rows + row..][..ROWS];
            if width < LANES || pass.is_integer {
                let mut spilled = [[0.0; LANES]; ROWS];
                for (line, sums) in spilled.iter_mut().zip(&sums) {
                    *line = cpu.store(sums[lane]);
                }
                finish(cpu, pass, lines, &spilled, width.min(LANES));
            } else if pass.accumulates {
                for (line, sums) in lines.iter_mut().zip(&sums) {
                    *line = cpu.store(cpu.add(cpu.load(*line), sums[lane]));
                }
            } else {
                for (line, sums) in lines.iter_mut().zip(&sums) {
                    *line = cpu.store(sums[lane]);
                }
            }
        }
        ROWS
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

/// Widens lines of words, which each hold `PARTS` values of k, to a line for each of those.
#[inline(always)]
fn spread<const PARTS: usize, const WIDE: usize>(
    lines: &[[u32; LANES]; 8],
    to: &mut [[Line; WIDE]],
    lane: usize,
    value: impl Fn(u32, usize) -> f32,
) {
    for (words, to) in lines.iter().zip(to.as_chunks_mut::<PARTS>().0) {
        for (part, to) in to.iter_mut().enumerate() {
            for (to, &word) in to[lane].iter_mut().zip(words) {
                *to = value(word, part);
            }
        }
    }
}

/// Stores sums that are integers, or of which only the first `width` columns count.
#[inline(never)]
fn finish(cpu: impl Cpu, pass: &Pass<'_>, lines: &mut [Line], sums: &[Line], width: usize) {
    cpu.run(
        #[inline(always)]
        || {
            for (line, sums) in lines.iter_mut().zip(sums) {
                let mut new = *sums;
                for (new, old) in new.iter_mut().zip(&*line) {
                    if pass.is_integer {
                        // SAFETY: a sum of `EXACT_TERMS` products of bytes is within 2^24.
                        let sum = unsafe { new.to_int_unchecked::<i32>() }.cast_unsigned();
                        let old = if pass.accumulates { old.to_bits() } else { 0 };
                        *new = f32::from_bits(old.wrapping_add(sum));
                    } else if pass.accumulates {
                        *new += old;
                    }
                }
                for (index, (old, new)) in line.iter_mut().zip(new).enumerate() {
                    *old = if index < width { new } else { *old };
                }
            }
        },
    );
}
