//! The positional arguments of an orchestration function or a kernel.

use core::fmt;

use simpler_abi::{DataType, Element, Scalar, TensorDescriptor};

use crate::{Error, Result, Tensor};

/// Tensors and scalars, each numbered from 0, with checked access.
#[derive(Clone, Copy, Debug)]
pub struct Arguments<'run> {
    pub(crate) tensors: &'run [TensorDescriptor],
    pub(crate) scalars: &'run [Scalar],
}

impl<'run> Arguments<'run> {
    /// # Safety
    /// Each descriptor is consistent, and its buffer stays mapped for `'run`.
    #[inline]
    pub unsafe fn new(tensors: &'run [TensorDescriptor], scalars: &'run [Scalar]) -> Self {
        Self { tensors, scalars }
    }

    /// Tensor `index`.
    #[inline]
    #[track_caller]
    pub fn tensor(&self, index: usize) -> Result<Tensor<'run>> {
        match self.tensors.get(index) {
            // SAFETY: the promise made to `new`.
            Some(descriptor) => Ok(unsafe { Tensor::new(*descriptor) }),
            None => Err(missing(format_args!("tensor {index}"), self.tensors.len())),
        }
    }

    /// All tensors, if there are `N`.
    #[inline]
    #[track_caller]
    pub fn tensors<const N: usize>(&self) -> Result<[Tensor<'run>; N]> {
        match <&[_; N]>::try_from(self.tensors) {
            // SAFETY: the promise made to `new`.
            Ok(all) => Ok(core::array::from_fn(|index| unsafe {
                Tensor::new(all[index])
            })),
            Err(_) => Err(missing(format_args!("{N} tensors"), self.tensors.len())),
        }
    }

    /// How many tensors there are.
    #[inline]
    pub fn tensor_count(&self) -> usize {
        self.tensors.len()
    }

    /// Scalar `index`, if it was given as a `T`.
    #[inline]
    #[track_caller]
    pub fn scalar<T: Element>(&self, index: usize) -> Result<T> {
        match self.scalars.get(index) {
            Some(scalar) if scalar.data_type == T::DATA_TYPE as u64 => {
                Ok(Scalar::decode(scalar.bits))
            }
            Some(scalar) => Err(Error::invalid(format_args!(
                "asked for scalar {index} as {}, but it was given as {}",
                T::DATA_TYPE,
                DataType::from_code(scalar.data_type as u8).map_or("another type", DataType::name)
            ))),
            None => Err(missing(format_args!("scalar {index}"), self.scalars.len())),
        }
    }
}

#[cold]
#[track_caller]
pub(crate) fn missing(wanted: fmt::Arguments<'_>, count: usize) -> Error {
    Error::invalid(format_args!(
        "asked for {wanted}, but the number given is {count}"
    ))
}
