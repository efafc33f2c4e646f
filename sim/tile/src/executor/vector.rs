//! What the vector unit does: arithmetic element by element, conversions and reductions.
//!
//! All is computed in `f32`. For a 16-bit float, one such operation and a second rounding give the
//! same as rounding once.

use simpler_abi::DataType;

use super::cpu::Cpu;
use super::numbers::{exp, integer_range};
use super::scratch::Scratch;
use super::view::View;
use crate::Rounding;

/// About how many elements are computed at a time, so that they stay in the first cache.
const BAND: usize = 2048;

/// What is done to each element, or each pair of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Convert,
    Neg,
    Relu,
    Sqrt,
    Rsqrt,
    Exp,
    /// The C library's exponential in single precision.
    SingleExp,
    Add,
    /// Adds the second, once that is rounded to the result's type.
    AddRounded,
    /// Adds the bits as integers.
    AddBits,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    ExpOfDifference,
}

/// Sets `to` from one or two `operands` of its shape.
pub(super) fn map(
    cpu: impl Cpu,
    scratch: &mut Scratch,
    operation: Operation,
    to: &View<'_>,
    operands: &[View<'_>],
) -> Option<()> {
    let is_turned = !to.runs_along_rows();
    let to = turned(to, is_turned);
    let (height, width) = to.shape();
    let band = BAND.div_ceil(width);
    for top in (0..height).step_by(band) {
        let shape = (band.min(height - top), width);
        let first = scratch.first.take(shape.0 * width);
        let second = scratch.second.take(shape.0 * width);
        for (operand, values) in operands.iter().zip([&mut *first, &mut *second]) {
            let part = turned(operand, is_turned).part((top, 0), shape)?;
            scratch.staging.read(cpu, &part, values);
        }
        if operation == Operation::AddRounded {
            scratch.staging.round(cpu, to.data_type(), second);
        }
        cpu.run(
            #[inline(always)]
            || apply(operation, first, second),
        );
        let part = to.part((top, 0), shape)?;
        scratch.staging.write(cpu, &part, first);
    }
    Some(())
}

fn turned<'a>(view: &View<'a>, is_turned: bool) -> View<'a> {
    if is_turned { view.transposed() } else { *view }
}

#[inline(always)]
fn apply(operation: Operation, first: &mut [f32], second: &[f32]) {
    #[inline(always)]
    fn each(first: &mut [f32], second: &[f32], of: impl Fn(f32, f32) -> f32) {
        for (a, b) in first.iter_mut().zip(second) {
            *a = of(*a, *b);
        }
    }
    match operation {
        Operation::Convert | Operation::Exp => {}
        Operation::Neg => each(first, second, |a, _| -a),
        Operation::Relu => each(first, second, |a, _| max(a, 0.0)),
        Operation::Sqrt => each(first, second, |a, _| a.sqrt()),
        Operation::Rsqrt => each(first, second, |a, _| (1.0 / f64::from(a).sqrt()) as f32),
        Operation::SingleExp => each(first, second, |a, _| a.exp()),
        Operation::Add | Operation::AddRounded => each(first, second, |a, b| a + b),
        Operation::AddBits => each(first, second, |a, b| {
            f32::from_bits(a.to_bits().wrapping_add(b.to_bits()))
        }),
        Operation::Sub | Operation::ExpOfDifference => each(first, second, |a, b| a - b),
        Operation::Mul => each(first, second, |a, b| a * b),
        Operation::Div => each(first, second, |a, b| a / b),
        Operation::Max => each(first, second, max),
        Operation::Min => each(first, second, |a, b| if b < a { b } else { a }),
    }
    if matches!(operation, Operation::Exp | Operation::ExpOfDifference) {
        exp(first);
    }
}

/// As in C++: `a`, unless `b` is greater.
#[inline(always)]
fn max(a: f32, b: f32) -> f32 {
    if a < b { b } else { a }
}

/// Rounds the floats of `from` to the integers of `to`. It writes nothing unless they all fit.
pub(super) fn to_integers(
    cpu: impl Cpu,
    scratch: &mut Scratch,
    rounding: Rounding,
    to: &View<'_>,
    from: &View<'_>,
) -> Option<()> {
    #[inline(always)]
    fn each(values: &mut [f32], of: impl Fn(f32) -> f32) {
        values.iter_mut().for_each(|value| *value = of(*value));
    }
    let range = integer_range(to.data_type())?;
    let (height, width) = from.shape();
    let values = scratch.first.take(height * width);
    scratch.staging.read(cpu, from, values);
    let do_all_fit = cpu.run(
        #[inline(always)]
        || {
            match rounding {
                Rounding::None | Rounding::Truncate => each(values, f32::trunc),
                Rounding::TiesToEven => each(values, f32::round_ties_even),
                Rounding::TiesAway => each(values, f32::round),
                Rounding::Floor => each(values, f32::floor),
                Rounding::Ceiling => each(values, f32::ceil),
                Rounding::TiesToOdd => return false,
            }
            let mut do_all_fit = true;
            for &value in &*values {
                do_all_fit &= (value >= range.start) & (value < range.end);
            }
            do_all_fit
        },
    );
    do_all_fit.then(|| scratch.staging.write(cpu, to, values))
}

/// Sets the one row of `to` to each column's sum, or else its maximum, taken from top to bottom.
pub(super) fn reduce_columns(
    cpu: impl Cpu,
    scratch: &mut Scratch,
    is_sum: bool,
    to: &View<'_>,
    from: &View<'_>,
) {
    const LANES: usize = 16;
    let (height, width) = from.shape();
    let padded = width.next_multiple_of(LANES);
    let values = scratch.first.take(height * padded);
    if width != padded {
        // What an earlier instruction left there could be subnormal, and so slow.
        values[height * (padded - LANES)..].fill(0.0);
    }
    scratch.staging.read_grouped(cpu, from, LANES, values);
    let results = scratch.second.take(padded);
    cpu.run(
        #[inline(always)]
        || {
            let groups = values.as_chunks::<LANES>().0.chunks(height);
            for (result, rows) in results.as_chunks_mut::<LANES>().0.iter_mut().zip(groups) {
                if is_sum {
                    let mut sums = cpu.splat(0.0);
                    for row in rows {
                        sums = cpu.add(sums, cpu.load(*row));
                    }
                    *result = cpu.store(sums);
                } else {
                    let mut maxima = rows[0];
                    for row in rows {
                        for (maximum, value) in maxima.iter_mut().zip(row) {
                            *maximum = max(*maximum, *value);
                        }
                    }
                    *result = maxima;
                }
            }
        },
    );
    scratch.staging.write(cpu, to, &mut results[..width]);
}

impl Operation {
    /// The operation that gives the library's bits for elements of `data_type`, if one does.
    pub(super) fn on(self, data_type: DataType) -> Option<Self> {
        use DataType::{Bfloat16, Float16, Float32, Int32};
        match (self, data_type) {
            (_, Float32) => Some(self),
            (Self::Exp, Float16) => Some(Self::SingleExp),
            (Self::Exp | Self::ExpOfDifference | Self::Rsqrt, _) => None,
            (_, Float16 | Bfloat16) => Some(self),
            (Self::Add, Int32) => Some(Self::AddBits),
            _ => None,
        }
    }
}
