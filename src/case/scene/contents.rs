//! The elements of a tensor: from a file, written out, or drawn from a seed.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use simpler_abi::Scalar;
use simpler_capture::tensor_file::{self, Array};

use crate::{DataType, Element, bf16, f16};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Contents {
    File(PathBuf),
    /// The bits of every element.
    Constant(u64),
    /// The bits of each element, and the shape of the nested lists that gave them.
    List(Vec<u64>, Vec<usize>),
    Seeded(u64, Range),
}

/// From a first value up to a second, which is left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Range {
    Floats(f64, f64),
    Integers(i128, i128),
}

impl Contents {
    /// Whether it says how many elements there are.
    pub(super) fn has_shape(&self) -> bool {
        matches!(self, Self::File(_) | Self::List(..))
    }

    /// The tensor `name`. A flat list or file may fill any `shape` of its size. Conversions are
    /// added to `notes`.
    pub(super) fn load(
        &self,
        name: &str,
        data_type: DataType,
        shape: Option<&[usize]>,
        notes: &mut Vec<String>,
    ) -> Result<Array> {
        let (array, origin) = match self {
            Self::File(path) => {
                let loaded = tensor_file::read(path, name, data_type)?;
                notes.extend(loaded.notes);
                (loaded.array, path.display().to_string())
            }
            Self::List(elements, shape) => {
                let array = filled(data_type, shape, |at| elements[at])?;
                (array, "the list".to_owned())
            }
            Self::Constant(bits) => return filled(data_type, shape.unwrap_or(&[1]), |_| *bits),
            Self::Seeded(seed, range) => {
                let draw = |at| range.element(data_type, splitmix64(*seed, at));
                return filled(data_type, shape.unwrap_or(&[1]), draw);
            }
        };
        // The device has no tensor without dimensions.
        let shape = shape.unwrap_or(if array.shape().is_empty() {
            &[1]
        } else {
            array.shape()
        });
        if array.shape() == shape {
            return Ok(array);
        }
        let mut reshaped = Array::zeros(data_type, shape.to_vec())?;
        ensure!(
            array.shape().len() <= 1 && array.bytes().len() == reshaped.bytes().len(),
            "{origin} has shape {:?}, but the tensor's is {shape:?}",
            array.shape()
        );
        reshaped.bytes_mut().copy_from_slice(array.bytes());
        Ok(reshaped)
    }
}

/// An array with the bits that `element` gives for each position.
fn filled(data_type: DataType, shape: &[usize], element: impl Fn(usize) -> u64) -> Result<Array> {
    fn fill<const SIZE: usize>(bytes: &mut [u8], element: impl Fn(usize) -> u64) {
        for (at, to) in bytes.as_chunks_mut::<SIZE>().0.iter_mut().enumerate() {
            to.copy_from_slice(&element(at).to_le_bytes()[..SIZE]);
        }
    }
    let mut array = Array::zeros(data_type, shape.to_vec())?;
    match data_type.size() {
        1 => fill::<1>(array.bytes_mut(), element),
        2 => fill::<2>(array.bytes_mut(), element),
        4 => fill::<4>(array.bytes_mut(), element),
        _ => fill::<8>(array.bytes_mut(), element),
    }
    Ok(array)
}

/// Output `at` of SplitMix64. Users keep expected results for seeded inputs, so this is part of the
/// format, which a crate's generator could not promise to be.
fn splitmix64(seed: u64, at: usize) -> u64 {
    let mut z = seed.wrapping_add((at as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

impl Range {
    /// The bits of the value that `random` picks.
    fn element(self, data_type: DataType, random: u64) -> u64 {
        match self {
            Self::Integers(low, end) => {
                (low + i128::from(random) % (end - low)).cast_unsigned() as u64
            }
            Self::Floats(low, end) => {
                let value =
                    (low + (end - low) * ((random >> 40) as f64 / f64::from(1 << 24))) as f32;
                match data_type {
                    DataType::Float16 => Scalar::of(f16::from_f32(value)).bits,
                    DataType::Bfloat16 => Scalar::of(bf16::from_f32(value)).bits,
                    _ => Scalar::of(value).bits,
                }
            }
        }
    }
}

pub(super) fn is_float(data_type: DataType) -> bool {
    matches!(
        data_type,
        DataType::Float32 | DataType::Float16 | DataType::Bfloat16
    )
}

/// The bits of `text` as a value of type `dtype`, if it is one. The 8-bit floats are given as their
/// bytes.
pub(crate) fn bits(dtype: DataType, text: &str) -> Option<u64> {
    fn parse<T: Element + FromStr>(text: &str) -> Option<u64> {
        text.parse().ok().map(|value: T| Scalar::of(value).bits)
    }
    fn float<T: Element + FromStr + Into<f32>>(text: &str) -> Option<u64> {
        let value: T = text.parse().ok()?;
        let overflows = value.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        (!overflows).then(|| Scalar::of(value).bits)
    }
    match dtype {
        DataType::Float32 => float::<f32>(text),
        DataType::Float16 => float::<f16>(text),
        DataType::Bfloat16 => float::<bf16>(text),
        DataType::Int8 => parse::<i8>(text),
        DataType::Int16 => parse::<i16>(text),
        DataType::Int32 => parse::<i32>(text),
        DataType::Int64 => parse::<i64>(text),
        DataType::Uint16 => parse::<u16>(text),
        DataType::Uint32 => parse::<u32>(text),
        DataType::Uint64 => parse::<u64>(text),
        DataType::Bool => (text.parse::<bool>().ok().map(u64::from))
            .or_else(|| parse::<u8>(text).filter(|bits| *bits <= 1)),
        _ => parse::<u8>(text),
    }
}
