//! Converts floats to other floats and integers to other integers.

use std::fmt::Debug;

use half::{bf16, f16};
use memmap2::MmapMut;
use simpler_abi::{DataType, Element};
use zerocopy::{FromBytes, Immutable};

use super::array::{allocate, coordinates};
use super::error::Cause;
use super::stored::Scalar;

/// Converts the aligned, row-major data of an array of the given shape.
pub(super) type Conversion = fn(&[u8], &[usize]) -> Result<MmapMut, Cause>;

/// The conversion between two types, if both are floats or both are integers.
pub(super) fn conversion(from: Scalar, to: DataType) -> Option<Conversion> {
    match from {
        Scalar::Float64 => from_float::<f64>(to),
        Scalar::Device(DataType::Float32) => from_float::<f32>(to),
        Scalar::Device(DataType::Float16) => from_float::<f16>(to),
        Scalar::Device(DataType::Bfloat16) => from_float::<bf16>(to),
        Scalar::Device(DataType::Int8) => from_integer::<i8>(to),
        Scalar::Device(DataType::Int16) => from_integer::<i16>(to),
        Scalar::Device(DataType::Int32) => from_integer::<i32>(to),
        Scalar::Device(DataType::Int64) => from_integer::<i64>(to),
        Scalar::Device(DataType::Uint8) => from_integer::<u8>(to),
        Scalar::Device(DataType::Uint16) => from_integer::<u16>(to),
        Scalar::Device(DataType::Uint32) => from_integer::<u32>(to),
        Scalar::Device(DataType::Uint64) => from_integer::<u64>(to),
        Scalar::Device(_) => None,
    }
}

trait Number: Copy + Debug + FromBytes + Immutable {}

impl<T: Copy + Debug + FromBytes + Immutable> Number for T {}

fn from_float<S: Number + Into<f64>>(to: DataType) -> Option<Conversion> {
    Some(match to {
        DataType::Float32 => floats::<S, f32>,
        DataType::Float16 => floats::<S, f16>,
        DataType::Bfloat16 => floats::<S, bf16>,
        _ => return None,
    })
}

fn from_integer<S: Number + Into<i128>>(to: DataType) -> Option<Conversion> {
    Some(match to {
        DataType::Int8 => integers::<S, i8>,
        DataType::Int16 => integers::<S, i16>,
        DataType::Int32 => integers::<S, i32>,
        DataType::Int64 => integers::<S, i64>,
        DataType::Uint8 => integers::<S, u8>,
        DataType::Uint16 => integers::<S, u16>,
        DataType::Uint32 => integers::<S, u32>,
        DataType::Uint64 => integers::<S, u64>,
        _ => return None,
    })
}

fn floats<S: Number + Into<f64>, T: Float>(data: &[u8], shape: &[usize]) -> Result<MmapMut, Cause> {
    map(data, shape, |value: S| {
        let exact: f64 = value.into();
        let rounded = T::round(exact);
        (!rounded.is_infinite() || exact.is_infinite()).then_some(rounded)
    })
}

fn integers<S: Number + Into<i128>, T: Element + TryFrom<i128>>(
    data: &[u8],
    shape: &[usize],
) -> Result<MmapMut, Cause> {
    map(data, shape, |value: S| T::try_from(value.into()).ok())
}

/// Applies `fit` to each element; `None` means that the value is out of range.
fn map<S: Number, T: Element>(
    data: &[u8],
    shape: &[usize],
    fit: impl Fn(S) -> Option<T>,
) -> Result<MmapMut, Cause> {
    let wanted = Scalar::Device(T::DATA_TYPE);
    let mut pages = allocate(wanted, shape)?;
    let values = <[S]>::ref_from_bytes(data).expect("arrays are aligned for their elements");
    let slots = <[T]>::mut_from_bytes(&mut pages).expect("pages are aligned for any element");
    for (flat, (&value, slot)) in values.iter().zip(slots).enumerate() {
        *slot = fit(value).ok_or_else(|| Cause::OutOfRange {
            value: format!("{value:?}"),
            index: coordinates(flat, shape),
            wanted: wanted.to_string(),
        })?;
    }
    Ok(pages)
}

trait Float: Element {
    /// The nearest value, ties to even.
    fn round(exact: f64) -> Self;
    fn is_infinite(&self) -> bool;
}

impl Float for f32 {
    fn round(exact: f64) -> Self {
        exact as f32
    }

    fn is_infinite(&self) -> bool {
        f32::is_infinite(*self)
    }
}

impl Float for f16 {
    fn round(exact: f64) -> Self {
        Self::from_f32(round_to_odd(exact))
    }

    fn is_infinite(&self) -> bool {
        f16::is_infinite(*self)
    }
}

impl Float for bf16 {
    fn round(exact: f64) -> Self {
        Self::from_f32(round_to_odd(exact))
    }

    fn is_infinite(&self) -> bool {
        bf16::is_infinite(*self)
    }
}

/// Rounds towards zero and sets the last bit if anything was lost, after which rounding to a
/// narrower type gives the same as rounding once. `half`'s own `from_f64` drops low bits first,
/// and so takes values just above a tie for the tie.
fn round_to_odd(exact: f64) -> f32 {
    let nearest = exact as f32;
    let too_far = f64::from(nearest).abs() > exact.abs();
    let inexact = f64::from(nearest) != exact;
    f32::from_bits((nearest.to_bits() - u32::from(too_far)) | u32::from(inexact))
}

#[cfg(test)]
mod tests {
    use simpler_abi::Scalar;

    use super::*;

    /// Tries the tie between each two neighbouring values, and the `f64` on either side of it.
    fn check_rounding<T: Float + Into<f64>>(largest: u64) {
        for low in 0..largest {
            let [below, above]: [f64; 2] =
                [low, low + 1].map(|bits| Scalar::decode::<T>(bits).into());
            let tie = below.midpoint(above);
            for (exact, bits) in [
                (below, low),
                (tie.next_down(), low),
                (tie, low + low % 2),
                (tie.next_up(), low + 1),
            ] {
                assert_eq!(Scalar::of(T::round(exact)).bits, bits, "{exact:e}");
                assert_eq!(
                    Scalar::of(T::round(-exact)).bits,
                    bits | 0x8000,
                    "-{exact:e}"
                );
            }
        }
        assert!(T::round(f64::NAN).into().is_nan());
        assert_eq!(T::round(f64::MAX).into(), f64::INFINITY);
        assert_eq!(T::round(f64::NEG_INFINITY).into(), f64::NEG_INFINITY);
    }

    #[test]
    fn narrowing_rounds_once_to_nearest_even() {
        check_rounding::<f16>(Scalar::of(f16::MAX).bits);
        check_rounding::<bf16>(Scalar::of(bf16::MAX).bits);
    }
}
