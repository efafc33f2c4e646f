//! A tensor in host memory.

use std::fmt;

use memmap2::{MmapMut, MmapOptions};
use simpler_abi::{DataType, Element};
use zerocopy::{FromBytes, IntoBytes};

use super::error::{Cause, Error};
use super::stored::Scalar;

/// A dense tensor: row-major, little-endian, and aligned for its element type.
pub struct Array {
    data_type: DataType,
    shape: Vec<usize>,
    storage: Box<dyn Storage>,
}

impl Array {
    /// An array of zeros. Fails if it does not fit in memory.
    pub fn zeros(data_type: DataType, shape: Vec<usize>) -> Result<Self, Error> {
        let pages = allocate(Scalar::Device(data_type), &shape).map_err(Error::making)?;
        Ok(Self::from_pages(data_type, shape, pages))
    }

    /// An array of zeros that will hardly be touched, and so may exceed the machine's memory.
    pub fn sparse(data_type: DataType, shape: Vec<usize>) -> Result<Self, Error> {
        let scalar = Scalar::Device(data_type);
        let len = byte_length(scalar, &shape).map_err(Error::making)?;
        let pages = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        let pages = pages.map_err(|_| Error::making(too_large(scalar, &shape)))?;
        Ok(Self::from_pages(data_type, shape, pages))
    }

    /// Takes over `values` without copying. Fails if their number is not the product of `shape`.
    pub fn from_vec<T: Element>(shape: Vec<usize>, values: Vec<T>) -> Result<Self, Error> {
        if byte_length(Scalar::Device(T::DATA_TYPE), &shape).ok() != Some(size_of_val(&*values)) {
            let count = values.len();
            return Err(Error::making(Cause::Count { count, shape }));
        }
        Ok(Self {
            data_type: T::DATA_TYPE,
            shape,
            storage: Box::new(values),
        })
    }

    /// `pages` comes from [`allocate`] for the same type and shape.
    pub(super) fn from_pages(data_type: DataType, shape: Vec<usize>, pages: MmapMut) -> Self {
        Self {
            data_type,
            shape,
            storage: Box::new(pages),
        }
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The length of each dimension, outermost first; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes.
    pub fn bytes(&self) -> &[u8] {
        self.storage.bytes()
    }

    /// The elements as bytes, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.storage.bytes_mut()
    }

    /// The elements, or `None` if they are not of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let bytes = (self.data_type == T::DATA_TYPE).then(|| self.bytes())?;
        <[T]>::ref_from_bytes(bytes).ok()
    }

    /// The elements for writing, or `None` if they are not of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        let bytes = (self.data_type == T::DATA_TYPE).then(|| self.bytes_mut())?;
        <[T]>::mut_from_bytes(bytes).ok()
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array")
            .field("data_type", &self.data_type)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        self.as_slice().as_bytes()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.as_mut_slice().as_mut_bytes()
    }
}

impl Storage for MmapMut {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// The size of an array's data. As in NumPy, a zero does not excuse other dimensions from fitting,
/// so no product of dimensions overflows once this has succeeded.
pub(super) fn byte_length(scalar: Scalar, shape: &[usize]) -> Result<usize, Cause> {
    let grow = |bytes: usize, &length: &usize| bytes.checked_mul(length.max(1));
    let bytes = shape.iter().try_fold(scalar.size(), grow);
    let bytes = bytes.ok_or_else(|| too_large(scalar, shape))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

/// Zeroed pages for an array. They take up memory only once they are written, so a pipe that
/// promises more than it delivers costs nothing.
pub(super) fn allocate(scalar: Scalar, shape: &[usize]) -> Result<MmapMut, Cause> {
    let pages = MmapMut::map_anon(byte_length(scalar, shape)?);
    let pages = pages.map_err(|_| too_large(scalar, shape))?;
    // Faulting small pages in costs more than filling them. A refusal only loses that speed.
    #[cfg(target_os = "linux")]
    pages.advise(memmap2::Advice::HugePage).ok();
    Ok(pages)
}

fn too_large(scalar: Scalar, shape: &[usize]) -> Cause {
    Cause::TooLarge {
        element: scalar.to_string(),
        shape: shape.to_vec(),
    }
}

/// The coordinates of the element at row-major position `flat`.
pub fn coordinates(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, length) in index.iter_mut().zip(shape).rev() {
        *coordinate = flat % length;
        flat /= length;
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_are_given_only_in_the_array_s_own_type() {
        let mut array = Array::zeros(DataType::Int32, vec![1, 2]).unwrap();
        array.as_mut_slice::<i32>().unwrap()[1] = 0x0102;
        assert_eq!(array.bytes(), [0, 0, 0, 0, 2, 1, 0, 0]);
        assert_eq!(array.as_slice::<f32>(), None);
        assert_eq!(array.as_mut_slice::<u32>(), None);
    }

    #[test]
    fn empty_arrays_have_empty_slices() {
        let zeros = Array::zeros(DataType::Int64, vec![3, 0]).unwrap();
        let taken = Array::from_vec::<i64>(vec![0], Vec::new()).unwrap();
        assert_eq!(zeros.as_slice::<i64>(), Some(&[][..]));
        assert_eq!(taken.as_slice::<i64>(), Some(&[][..]));
    }

    #[test]
    fn impossible_sizes_are_errors() {
        for shape in [vec![1 << 30, 1 << 30], vec![1 << 61], vec![usize::MAX, 2]] {
            let error = Array::zeros(DataType::Float32, shape).unwrap_err();
            assert!(error.to_string().contains("does not fit in memory"));
        }
        let error = Array::from_vec(vec![2, 2], vec![1u8; 3]).unwrap_err();
        let expected = "3 values do not make an array of shape [2, 2]";
        assert_eq!(error.to_string(), expected);
    }
}
