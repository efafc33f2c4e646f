//! Element types of tensors.

use core::fmt;

use half::{bf16, f16};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The type of a tensor's elements. The discriminant is the code that a kernel sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum DataType {
    /// `f32`.
    Float32,
    /// IEEE half precision.
    Float16,
    /// `i32`.
    Int32,
    /// `i16`.
    Int16,
    /// `i8`.
    Int8,
    /// `u8`.
    Uint8,
    /// The upper half of an `f32`.
    Bfloat16,
    /// `i64`.
    Int64,
    /// `u64`.
    Uint64,
    /// `u16`.
    Uint16,
    /// `u32`.
    Uint32,
    /// One byte, 0 or 1.
    Bool,
    /// 8-bit float with 4 exponent bits (a5 only).
    Fp8E4M3Fn,
    /// 8-bit power-of-two scale (a5 only).
    Fp8E8M0,
    /// One byte that holds two 4-bit floats (a5 only).
    Fp4E2M1,
}

/// Type, name in files and bytes per element, by code.
const TYPES: [(DataType, &str, u8); 15] = [
    (DataType::Float32, "FLOAT32", 4),
    (DataType::Float16, "FLOAT16", 2),
    (DataType::Int32, "INT32", 4),
    (DataType::Int16, "INT16", 2),
    (DataType::Int8, "INT8", 1),
    (DataType::Uint8, "UINT8", 1),
    (DataType::Bfloat16, "BFLOAT16", 2),
    (DataType::Int64, "INT64", 8),
    (DataType::Uint64, "UINT64", 8),
    (DataType::Uint16, "UINT16", 2),
    (DataType::Uint32, "UINT32", 4),
    (DataType::Bool, "BOOL", 1),
    (DataType::Fp8E4M3Fn, "FP8E4M3FN", 1),
    (DataType::Fp8E8M0, "FP8E8M0", 1),
    (DataType::Fp4E2M1, "FP4E2M1", 1),
];

impl DataType {
    /// The type with this code, if there is one.
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        TYPES.get(usize::from(code)).map(|row| row.0)
    }

    /// The type with this name, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        let row = TYPES.iter().find(|row| row.1.eq_ignore_ascii_case(name));
        row.map(|row| row.0)
    }

    /// The upper-case name that files use.
    pub const fn name(self) -> &'static str {
        TYPES[self as usize].1
    }

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        TYPES[self as usize].2 as usize
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that tensors and scalar arguments can hold. Every bit pattern is a valid value.
pub trait Element: sealed::Plain {
    /// The tensor type that holds it.
    const DATA_TYPE: DataType;
}

/// A scalar argument. The kernel ABI passes only its bits; safe code checks its type too.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Scalar {
    /// The value, zero-extended.
    pub bits: u64,
    /// A [`DataType`] code.
    pub data_type: u64,
}

impl Scalar {
    const TYPE_BITS: usize = 4;

    /// The scalar for `value`.
    #[inline]
    pub fn of<T: Element>(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(value.as_bytes());
        Self {
            bits: u64::from_le_bytes(bytes),
            data_type: T::DATA_TYPE as u64,
        }
    }

    /// The value of type `T` in the low bits of `bits`.
    #[inline]
    pub fn decode<T: Element>(bits: u64) -> T {
        let mut value = T::new_zeroed();
        value
            .as_mut_bytes()
            .copy_from_slice(&bits.to_le_bytes()[..size_of::<T>()]);
        value
    }

    /// The types of a task's scalars, in one word.
    #[inline]
    pub fn pack_types(scalars: &[Self]) -> u64 {
        scalars.iter().rfold(0, |types, scalar| {
            types << Self::TYPE_BITS | scalar.data_type
        })
    }

    /// A task's scalar `index`, from its bits and that word.
    #[inline]
    pub fn unpack(bits: u64, types: u64, index: usize) -> Self {
        Self {
            bits,
            data_type: (types >> (index * Self::TYPE_BITS)) % (1 << Self::TYPE_BITS),
        }
    }
}

mod sealed {
    use super::{FromBytes, Immutable, IntoBytes, KnownLayout};

    pub trait Plain:
        Copy + Send + Sync + FromBytes + IntoBytes + Immutable + KnownLayout + 'static
    {
    }
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {$(
        impl sealed::Plain for $rust {}
        impl Element for $rust {
            const DATA_TYPE: DataType = DataType::$variant;
        }
    )*};
}

elements!(
    f32 => Float32, f16 => Float16, bf16 => Bfloat16,
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64,
    u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_names_round_trip() {
        for code in 0..15 {
            let data_type = DataType::from_code(code).unwrap();
            assert_eq!(data_type as u8, code);
            assert_eq!(DataType::from_name(data_type.name()), Some(data_type));
        }
        assert_eq!(DataType::from_code(15), None);
        assert_eq!(DataType::from_name("bfloat16"), Some(DataType::Bfloat16));
    }

    #[test]
    fn scalars_are_zero_extended() {
        assert_eq!(Scalar::of(-1i32).bits, 0x0000_0000_FFFF_FFFF);
        assert_eq!(Scalar::of(1.0f32).bits, 0x3F80_0000);
        assert_eq!(Scalar::decode::<i16>(0xABCD_FFFE), -2);
    }
}
