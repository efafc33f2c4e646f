//! Conversions and functions of single numbers, written without branches so that loops vectorise.

use simpler_abi::DataType;

/// Whether values of this type can be computed on as `f32`.
pub(super) fn is_float(data_type: DataType) -> bool {
    use DataType::{Bfloat16, Float16, Float32};
    matches!(data_type, Float32 | Float16 | Bfloat16)
}

/// The least value of an integer type that is converted, and one more than its greatest.
pub(super) fn integer_range(data_type: DataType) -> Option<std::ops::Range<f32>> {
    match data_type {
        DataType::Int8 => Some(-128.0..128.0),
        DataType::Uint8 => Some(0.0..256.0),
        DataType::Int16 => Some(-32768.0..32768.0),
        DataType::Int32 => Some(i32::MIN as f32..i32::MAX as f32),
        _ => None,
    }
}

/// Converts `bytes`, which hold a float type or one with an [`integer_range`], to `values`.
#[inline(always)]
pub(super) fn widen(data_type: DataType, bytes: &[u8], values: &mut [f32]) {
    #[inline(always)]
    fn each<const SIZE: usize>(bytes: &[u8], values: &mut [f32], of: impl Fn([u8; SIZE]) -> f32) {
        for (value, bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
            *value = of(*bytes);
        }
    }
    let word = |bytes| u32::from(u16::from_ne_bytes(bytes));
    match data_type {
        DataType::Float16 => each(bytes, values, |it| from_f16(word(it))),
        DataType::Bfloat16 => each(bytes, values, |it| f32::from_bits(word(it) << 16)),
        DataType::Int8 => each(bytes, values, |it| i8::from_ne_bytes(it).into()),
        DataType::Uint8 => each(bytes, values, |it| u8::from_ne_bytes(it).into()),
        DataType::Int16 => each(bytes, values, |it| i16::from_ne_bytes(it).into()),
        DataType::Int32 => each(bytes, values, |it| i32::from_ne_bytes(it) as f32),
        _ => each(bytes, values, f32::from_ne_bytes),
    }
}

/// The reverse of [`widen`]. It rounds to the nearest float, and a tie to the even one.
#[inline(always)]
pub(super) fn narrow(data_type: DataType, values: &[f32], bytes: &mut [u8]) {
    #[inline(always)]
    fn each<const SIZE: usize>(values: &[f32], bytes: &mut [u8], of: impl Fn(f32) -> [u8; SIZE]) {
        for (bytes, value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
            *bytes = of(*value);
        }
    }
    match data_type {
        DataType::Float16 => each(values, bytes, |it| to_f16(it).to_ne_bytes()),
        DataType::Bfloat16 => each(values, bytes, |it| to_bf16(it).to_ne_bytes()),
        DataType::Int8 | DataType::Uint8 => each(values, bytes, |it| [small_integer(it) as u8]),
        DataType::Int16 => each(values, bytes, |it| (small_integer(it) as u16).to_ne_bytes()),
        DataType::Int32 => each(values, bytes, |it| (it as i32).to_ne_bytes()),
        _ => each(values, bytes, f32::to_ne_bytes),
    }
}

/// A word whose low 22 bits are those of the whole number `value`.
#[inline(always)]
fn small_integer(value: f32) -> u32 {
    (value + (3 << 22) as f32).to_bits()
}

/// The half-precision number in the low 16 bits of `word`.
#[inline(always)]
pub(super) fn from_f16(word: u32) -> f32 {
    const REBIAS: u32 = (127 - 15) << 23;
    let magnitude = word & 0x7fff;
    let bits = match magnitude {
        ..0x0400 => (magnitude.cast_signed() as f32 * (1.0 / (1 << 24) as f32)).to_bits(),
        0x7c00.. => (magnitude << 13) + 2 * REBIAS,
        _ => (magnitude << 13) + REBIAS,
    };
    f32::from_bits(bits | (word & 0x8000) << 16)
}

#[inline(always)]
fn to_f16(value: f32) -> u16 {
    const REBIAS: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: u32 = REBIAS + (1 << 23);
    let magnitude = value.abs().to_bits();
    // The last place of a half is that of a subnormal result, so the addition does the rounding.
    let subnormal = (value.abs() + 0.5)
        .to_bits()
        .wrapping_sub(0.5_f32.to_bits());
    let rounded = magnitude
        .wrapping_sub(REBIAS)
        .wrapping_add(0xfff + (magnitude >> 13 & 1))
        >> 13;
    let bits = match magnitude {
        ..LEAST_NORMAL => subnormal,
        0x7f80_0001.. => 0x7e00 | magnitude >> 13 & 0x3ff,
        _ => rounded.min(0x7c00),
    };
    (bits | value.to_bits() >> 16 & 0x8000) as u16
}

#[inline(always)]
fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = match value.is_nan() {
        true => bits | 1 << 22,
        false => bits + 0x7fff + (bits >> 16 & 1),
    };
    (rounded >> 16) as u16
}

/// Replaces each value by its exponential in double precision, rounded to `f32`.
///
/// A polynomial comes close enough to decide nearly every rounding. The C library decides the rest.
#[inline(always)]
pub(super) fn exp(values: &mut [f32]) {
    /// More than the relative errors of the polynomial and of the C library together.
    const DOUBT: f64 = 1.0 / (1_u64 << 38) as f64;
    for chunk in values.chunks_mut(64) {
        let mut results = [0.0; 64];
        let mut has_doubts = false;
        for (result, &value) in results.iter_mut().zip(&*chunk) {
            let near = near_exp(value);
            let (low, high) = ((near * (1.0 - DOUBT)) as f32, (near * (1.0 + DOUBT)) as f32);
            *result = if low == high { low } else { f32::NAN };
            has_doubts |= low != high;
        }
        if has_doubts {
            for (result, &value) in results.iter_mut().zip(&*chunk) {
                if result.is_nan() {
                    *result = f64::from(value).exp() as f32;
                }
            }
        }
        chunk.copy_from_slice(&results[..chunk.len()]);
    }
}

/// The exponential to 41 bits, as far as `f32` has a value for it.
#[inline(always)]
fn near_exp(value: f32) -> f64 {
    use std::f64::consts::{LN_2, LOG2_E};
    /// Adding this rounds to a whole number, and leaves that in the low bits.
    const WHOLE: f64 = (3_u64 << 51) as f64;
    const FACTORIALS: [f64; 10] = [362880., 40320., 5040., 720., 120., 24., 6., 2., 1., 1.];
    let x = f64::from(value.clamp(-110.0, 90.0));
    let power = x.mul_add(LOG2_E, WHOLE);
    let rest = (power - WHOLE).mul_add(-LN_2, x);
    let mut series = 1.0 / 3_628_800.0;
    for factorial in FACTORIALS {
        series = rest.mul_add(series, 1.0 / factorial);
    }
    series * f64::from_bits(power.to_bits().wrapping_add(1023) << 52)
}
