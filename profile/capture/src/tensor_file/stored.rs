//! A tensor as a file stores it, and the steps from there to an [`Array`].

use std::fmt;

use memmap2::MmapMut;
use simpler_abi::DataType;

use super::array::{Array, allocate};
use super::convert::{Conversion, conversion};
use super::error::Cause;
use super::{Loaded, transpose};

/// An element type that can be read from a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Device(DataType),
    /// NumPy's default, which no device has.
    Float64,
}

impl Scalar {
    pub(super) fn size(self) -> usize {
        match self {
            Self::Device(data_type) => data_type.size(),
            Self::Float64 => size_of::<f64>(),
        }
    }

    /// Checks a header's type before any data is read. `Err` names a type that is no `Scalar`.
    pub(super) fn accept(found: Result<Self, String>, wanted: DataType) -> Result<Self, Cause> {
        let scalar = found.map_err(|name| wrong_type(name, wanted))?;
        scalar.conversion_to(wanted).map(|_| scalar)
    }

    /// `None` if the type is already the wanted one.
    fn conversion_to(self, wanted: DataType) -> Result<Option<Conversion>, Cause> {
        match conversion(self, wanted) {
            _ if self == Self::Device(wanted) => Ok(None),
            None => Err(wrong_type(self.to_string(), wanted)),
            convert => Ok(convert),
        }
    }
}

/// In lower case, as NumPy and PyTorch spell it.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(data_type) => f.write_str(&data_type.name().to_ascii_lowercase()),
            Self::Float64 => f.write_str("float64"),
        }
    }
}

fn wrong_type(found: String, wanted: DataType) -> Cause {
    let wanted = Scalar::Device(wanted).to_string();
    Cause::WrongType { found, wanted }
}

pub(super) struct Stored {
    pub(super) scalar: Scalar,
    pub(super) shape: Vec<usize>,
    pub(super) big_endian: bool,
    pub(super) fortran_order: bool,
    pub(super) data: MmapMut,
}

impl Stored {
    pub(super) fn into_array(self, wanted: DataType) -> Result<Loaded, Cause> {
        let scalar = self.scalar;
        let shape = self.shape;
        let mut data = self.data;
        let mut notes = Vec::new();
        if self.big_endian && scalar.size() > 1 {
            swap_bytes(&mut data, scalar.size());
            notes.push("converted from big-endian".to_owned());
        }
        if self.fortran_order && transpose::order_matters(&shape) {
            let mut rows = allocate(scalar, &shape)?;
            transpose::to_row_major(&data, &mut rows, &shape, scalar.size());
            data = rows;
            notes.push("converted from Fortran order".to_owned());
        }
        if let Some(convert) = scalar.conversion_to(wanted)? {
            data = convert(&data, &shape)?;
            let wanted = Scalar::Device(wanted);
            notes.push(format!("converted from {scalar} to {wanted}"));
        }
        let array = Array::from_pages(wanted, shape, data);
        Ok(Loaded { array, notes })
    }
}

fn swap_bytes(data: &mut [u8], size: usize) {
    // A size that the compiler knows turns the loop into byte-swap instructions.
    fn swap<const SIZE: usize>(data: &mut [u8]) {
        let (elements, _) = data.as_chunks_mut::<SIZE>();
        elements.iter_mut().for_each(|element| element.reverse());
    }
    match size {
        2 => swap::<2>(data),
        4 => swap::<4>(data),
        _ => swap::<8>(data),
    }
}
