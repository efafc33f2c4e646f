//! The arguments of a run, and their way to the device and back.

use std::fmt;
use std::sync::Arc;

use simpler_abi::{
    BUFFER_ALIGN, DataType, Element, MAX_RUN_SCALARS, MAX_RUN_TENSORS, Scalar, TensorDescriptor,
};
use zerocopy::{FromZeros, IntoBytes};

use crate::buffer::{check_size, describe};
use crate::device::{Allocation, Device};
use crate::{DeviceBuffer, Error, Result};

enum Data<'a> {
    In(&'a [u8]),
    Out(&'a mut [u8]),
    InOut(&'a mut [u8]),
}

impl Data<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::In(bytes) => bytes,
            Self::Out(bytes) | Self::InOut(bytes) => bytes,
        }
    }
}

enum Tensor<'a> {
    Host {
        data: Data<'a>,
        data_type: DataType,
        shape: Vec<usize>,
        offset: u64,
    },
    Device(&'a DeviceBuffer),
}

/// What an orchestration function receives: tensors and scalars, each numbered from 0 in the
/// order they were added.
///
/// Host slices are row-major. They are copied to the device and back, so a stray kernel cannot
/// reach them, and a failed run leaves them as they were.
#[derive(Default)]
#[must_use]
pub struct Args<'a> {
    tensors: Vec<Tensor<'a>>,
    pub(crate) scalars: Vec<Scalar>,
}

/// The arguments on the device.
#[derive(Debug)]
pub(crate) struct Staged {
    pub(crate) tensors: Vec<TensorDescriptor>,
    /// Where the host tensors lie.
    staging: Arc<Allocation>,
    /// The offset and size there of each one that comes back.
    outputs: Vec<(u64, usize)>,
    _buffers: Vec<Arc<Allocation>>,
}

impl<'a> Args<'a> {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor that is copied to the device before the run. Tasks may write that copy,
    /// but it never comes back.
    pub fn input<T: Element>(self, data: &'a [T], shape: &[usize]) -> Self {
        self.input_bytes(T::DATA_TYPE, data.as_bytes(), shape)
    }

    /// Adds a tensor that is copied back after the run. What no kernel writes is arbitrary.
    pub fn output<T: Element>(self, data: &'a mut [T], shape: &[usize]) -> Self {
        self.output_bytes(T::DATA_TYPE, data.as_mut_bytes(), shape)
    }

    /// Adds a tensor that is copied both ways.
    pub fn inout<T: Element>(self, data: &'a mut [T], shape: &[usize]) -> Self {
        self.inout_bytes(T::DATA_TYPE, data.as_mut_bytes(), shape)
    }

    /// [`input`](Self::input), for a type that is known only at run time.
    pub fn input_bytes(self, data_type: DataType, bytes: &'a [u8], shape: &[usize]) -> Self {
        self.host(Data::In(bytes), data_type, shape)
    }

    /// [`output`](Self::output), for a type that is known only at run time.
    pub fn output_bytes(self, data_type: DataType, bytes: &'a mut [u8], shape: &[usize]) -> Self {
        self.host(Data::Out(bytes), data_type, shape)
    }

    /// [`inout`](Self::inout), for a type that is known only at run time.
    pub fn inout_bytes(self, data_type: DataType, bytes: &'a mut [u8], shape: &[usize]) -> Self {
        self.host(Data::InOut(bytes), data_type, shape)
    }

    /// Adds a tensor that is on the device already, and is not copied.
    pub fn device(mut self, buffer: &'a DeviceBuffer) -> Self {
        self.tensors.push(Tensor::Device(buffer));
        self
    }

    /// Adds a scalar. The orchestration must ask for it by the same type.
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(Scalar::of(value));
        self
    }

    fn host(mut self, data: Data<'a>, data_type: DataType, shape: &[usize]) -> Self {
        self.tensors.push(Tensor::Host {
            data,
            data_type,
            shape: shape.to_vec(),
            offset: 0,
        });
        self
    }

    /// Checks the arguments, and copies the inputs into what `staging` gives for their total size.
    pub(crate) fn stage(
        &mut self,
        device: &Device,
        staging: impl FnOnce(u64) -> Result<Arc<Allocation>>,
    ) -> Result<Staged> {
        let (tensors, scalars) = (self.tensors.len(), self.scalars.len());
        if tensors > MAX_RUN_TENSORS || scalars > MAX_RUN_SCALARS {
            return Err(Error::invalid(format_args!(
                "a run takes at most {MAX_RUN_TENSORS} tensors and {MAX_RUN_SCALARS} scalars, \
                 not {tensors} and {scalars}"
            )));
        }
        let (mut tensors, mut buffers, mut end) = (Vec::with_capacity(tensors), Vec::new(), 0);
        for (index, tensor) in self.tensors.iter_mut().enumerate() {
            let refuse =
                |problem| Error::invalid(format_args!("tensor argument {index} {problem}"));
            match tensor {
                Tensor::Host {
                    data,
                    data_type,
                    shape,
                    offset,
                } => {
                    let descriptor = describe(device, *data_type, shape).map_err(refuse)?;
                    check_size(&descriptor, data.bytes().len()).map_err(refuse)?;
                    *offset = end;
                    end += descriptor.buffer_size.next_multiple_of(BUFFER_ALIGN);
                    tensors.push(descriptor);
                }
                Tensor::Device(buffer) => {
                    buffer.memory.device.backend()?;
                    if buffer.memory.device.id != device.id {
                        return Err(refuse("is a device buffer of another worker".to_owned()));
                    }
                    tensors.push(buffer.descriptor);
                    buffers.push(Arc::clone(&buffer.memory));
                }
            }
        }
        let (staging, mut outputs) = (staging(end)?, Vec::new());
        for (tensor, descriptor) in self.tensors.iter().zip(&mut tensors) {
            if let Tensor::Host { data, offset, .. } = tensor {
                descriptor.place(staging.addr.offset(*offset));
                if !matches!(data, Data::Out(_)) {
                    staging.write_at(*offset, data.bytes())?;
                }
                if !matches!(data, Data::In(_)) {
                    outputs.push((*offset, data.bytes().len()));
                }
            }
        }
        Ok(Staged {
            tensors,
            staging,
            outputs,
            _buffers: buffers,
        })
    }

    /// What host tensor `index` held when it was staged; `None` for a device buffer.
    pub(crate) fn host_bytes(&self, index: usize) -> Option<&[u8]> {
        match self.tensors.get(index)? {
            Tensor::Host { data, .. } => Some(data.bytes()),
            Tensor::Device(_) => None,
        }
    }

    /// The host's side of each tensor that comes back, in order.
    pub(crate) fn outputs(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.tensors.iter_mut().filter_map(|tensor| match tensor {
            Tensor::Host {
                data: Data::Out(bytes) | Data::InOut(bytes),
                ..
            } => Some(&mut **bytes),
            _ => None,
        })
    }
}

impl Staged {
    /// Copies each output to its slice of `to`.
    pub(crate) fn copy_back<'a>(&self, to: impl Iterator<Item = &'a mut [u8]>) -> Result<()> {
        let mut pairs = self.outputs.iter().zip(to);
        pairs.try_for_each(|(&(offset, _), bytes)| self.staging.read_at(offset, bytes))
    }

    /// Copies each output to new memory on the host.
    pub(crate) fn copy_out(&self) -> Result<Vec<Vec<u8>>> {
        let room = |&(_, len): &(u64, usize)| {
            u8::new_vec_zeroed(len).map_err(|_| Error::OutOfMemory {
                purpose: "the host's copy of an output",
                bytes: len as u64,
                cause: "out of host memory".to_owned(),
            })
        };
        let mut copies = self.outputs.iter().map(room).collect::<Result<Vec<_>>>()?;
        self.copy_back(copies.iter_mut().map(Vec::as_mut_slice))?;
        Ok(copies)
    }
}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Args({} tensors, {} scalars)",
            self.tensors.len(),
            self.scalars.len()
        )
    }
}
