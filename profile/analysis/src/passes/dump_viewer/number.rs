//! An element of any type, decoded from its bits.

use std::fmt::{self, Display};

use half::{bf16, f16};
use serde::{Serialize, Serializer};
use simpler_abi::{DataType, Scalar};

/// Every type's values fit one of these exactly. A byte of two 4-bit floats stays a byte.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    /// A whole number, or a `BOOL`.
    Integer(i128),
    /// A float of any width.
    Float(f32),
}

impl Number {
    /// The element of type `dtype` that has these bits.
    #[inline]
    pub fn of(dtype: DataType, bits: u64) -> Self {
        match dtype {
            DataType::Float32 => Self::Float(Scalar::decode(bits)),
            DataType::Float16 => Self::Float(Scalar::decode::<f16>(bits).into()),
            DataType::Bfloat16 => Self::Float(Scalar::decode::<bf16>(bits).into()),
            DataType::Fp8E4M3Fn => Self::Float(e4m3(bits as u8)),
            DataType::Fp8E8M0 => Self::Float(e8m0(bits as u8)),
            DataType::Int8 => Self::Integer(Scalar::decode::<i8>(bits).into()),
            DataType::Int16 => Self::Integer(Scalar::decode::<i16>(bits).into()),
            DataType::Int32 => Self::Integer(Scalar::decode::<i32>(bits).into()),
            DataType::Int64 => Self::Integer(bits.cast_signed().into()),
            _ => Self::Integer(bits.into()),
        }
    }

    /// How far apart two values are; `None` unless both are finite.
    #[inline]
    pub fn distance(self, other: Self) -> Option<f64> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.abs_diff(b) as f64),
            (Self::Float(a), Self::Float(b)) => {
                Some((f64::from(a) - f64::from(b)).abs()).filter(|it| it.is_finite())
            }
            _ => None,
        }
    }
}

/// The bits of each whole element of a payload.
pub fn elements(dtype: DataType, payload: &[u8]) -> impl Iterator<Item = u64> {
    let little_endian = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &it| bits << 8 | u64::from(it));
    payload.chunks_exact(dtype.size()).map(little_endian)
}

fn e4m3(bits: u8) -> f32 {
    let exponent = i32::from(bits >> 3 & 15);
    let fraction = f32::from(bits & 7);
    let size = match exponent {
        _ if bits & 0x7F == 0x7F => f32::NAN,
        0 => fraction / 512.0,
        _ => (8.0 + fraction) * 2f32.powi(exponent - 10),
    };
    if bits < 0x80 { size } else { -size }
}

fn e8m0(bits: u8) -> f32 {
    match bits {
        0 => f32::MIN_POSITIVE / 2.0,
        u8::MAX => f32::NAN,
        _ => f32::from_bits(u32::from(bits) << 23),
    }
}

/// The shortest text that reads back as the same value.
impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// JSON has no NaN or infinity, so those are strings.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(value) => serializer.serialize_i128(value),
            Self::Float(value) if value.is_finite() => serializer.serialize_f32(value),
            Self::Float(_) => serializer.collect_str(self),
        }
    }
}

/// C's `%.*g`.
pub(crate) fn general(value: f64, digits: u8) -> String {
    let scientific = format!("{value:.*e}", usize::from(digits) - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let exponent: i32 = exponent.parse().expect("Rust writes a decimal exponent");
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match usize::try_from(i32::from(digits) - 1 - exponent) {
        Ok(decimals) if exponent >= -4 => trimmed(&format!("{value:.decimals$}")),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
