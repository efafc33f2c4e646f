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

/// Which way a host tensor is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the device.
    In,
    /// From it.
    Out,
    /// Both.
    InOut,
}

/// A host tensor's direction, type, shape and bytes.
type Part<'a> = (Direction, DataType, &'a [usize], &'a [u8]);

/// Host memory that cannot be borrowed for a whole run, since its owner may move or free it. It is
/// asked for at each copy, and must have [`size`](Self::size) bytes then or give an error.
pub trait Lender: Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Shows its bytes to `reader`.
    fn read(&self, reader: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
    /// Lets `writer` fill it.
    fn write(&self, writer: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()>;
}

enum Data<'a> {
    In(&'a [u8]),
    Out(&'a mut [u8]),
    InOut(&'a mut [u8]),
    Lent(Box<dyn Lender>, Direction),
}

impl Data<'_> {
    fn direction(&self) -> Direction {
        match self {
            Self::In(_) => Direction::In,
            Self::Out(_) => Direction::Out,
            Self::InOut(_) => Direction::InOut,
            Self::Lent(_, direction) => *direction,
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::In(bytes) => bytes.len(),
            Self::Out(bytes) | Self::InOut(bytes) => bytes.len(),
            Self::Lent(lender, _) => lender.size(),
        }
    }

    fn read(&self, mut reader: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::In(bytes) => reader(bytes),
            Self::Out(bytes) | Self::InOut(bytes) => reader(bytes),
            Self::Lent(lender, _) => lender.read(&mut reader),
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
    Device {
        memory: Arc<Allocation>,
        data_type: DataType,
        shape: Vec<usize>,
    },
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

    /// Adds a tensor that is copied to the device before the run. It never comes back, so a task
    /// that declares a write to it fails the run.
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
    pub fn device(self, buffer: &DeviceBuffer) -> Self {
        self.device_as(buffer, buffer.data_type(), buffer.shape().collect())
    }

    /// Adds the front of `buffer`, as a tensor of any type and shape.
    #[doc(hidden)]
    pub fn device_as(
        mut self,
        buffer: &DeviceBuffer,
        data_type: DataType,
        shape: Vec<usize>,
    ) -> Self {
        let memory = Arc::clone(&buffer.memory);
        self.tensors.push(Tensor::Device {
            memory,
            data_type,
            shape,
        });
        self
    }

    /// Adds a host tensor that is not borrowed.
    #[doc(hidden)]
    pub fn lent(
        self,
        lender: Box<dyn Lender>,
        direction: Direction,
        data_type: DataType,
        shape: &[usize],
    ) -> Self {
        self.host(Data::Lent(lender, direction), data_type, shape)
    }

    /// Adds a scalar. The orchestration must ask for it by the same type.
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(Scalar::of(value));
        self
    }

    /// [`scalar`](Self::scalar), for a type that is known only at run time: the low bytes of `bits`.
    pub fn scalar_bits(mut self, data_type: DataType, bits: u64) -> Self {
        self.scalars.push(Scalar {
            bits: bits & (u64::MAX >> (64 - 8 * data_type.size())),
            data_type: data_type as u64,
        });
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
                    check_size(&descriptor, data.size()).map_err(refuse)?;
                    descriptor.is_read_only = (data.direction() == Direction::In).into();
                    *offset = end;
                    end += descriptor.buffer_size.next_multiple_of(BUFFER_ALIGN);
                    tensors.push(descriptor);
                }
                Tensor::Device {
                    memory,
                    data_type,
                    shape,
                } => {
                    memory.device.backend()?;
                    if memory.device.id != device.id {
                        return Err(refuse("is a device buffer of another worker".to_owned()));
                    }
                    let mut descriptor = describe(device, *data_type, shape).map_err(refuse)?;
                    if descriptor.buffer_size > memory.bytes {
                        check_size(&descriptor, memory.bytes as usize).map_err(refuse)?;
                    }
                    descriptor.place(memory.addr);
                    descriptor.address_space = 1;
                    tensors.push(descriptor);
                    buffers.push(Arc::clone(memory));
                }
            }
        }
        let (staging, mut outputs) = (staging(end)?, Vec::new());
        for (tensor, descriptor) in self.tensors.iter().zip(&mut tensors) {
            if let Tensor::Host { data, offset, .. } = tensor {
                descriptor.place(staging.addr.offset(*offset));
                if data.direction() != Direction::Out {
                    data.read(|bytes| staging.write_at(*offset, bytes))?;
                }
                if data.direction() != Direction::In {
                    outputs.push((*offset, data.size()));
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

    /// What tensor `index` held when it was staged, if it is a borrowed slice.
    pub(crate) fn host_bytes(&self, index: usize) -> Option<&[u8]> {
        match self.tensors.get(index)? {
            Tensor::Host {
                data: Data::In(bytes),
                ..
            } => Some(bytes),
            Tensor::Host {
                data: Data::Out(bytes) | Data::InOut(bytes),
                ..
            } => Some(bytes),
            _ => None,
        }
    }

    /// The scalars, and each tensor that is a borrowed slice.
    #[doc(hidden)]
    pub fn parts(&self) -> (&[Scalar], impl Iterator<Item = Part<'_>>) {
        let tensors = self
            .tensors
            .iter()
            .enumerate()
            .filter_map(|(index, tensor)| match tensor {
                Tensor::Host {
                    data,
                    data_type,
                    shape,
                    ..
                } => Some((
                    data.direction(),
                    *data_type,
                    &shape[..],
                    self.host_bytes(index)?,
                )),
                Tensor::Device { .. } => None,
            });
        (&self.scalars, tensors)
    }

    pub(crate) fn is_on_device(&self, index: usize) -> bool {
        matches!(self.tensors.get(index), Some(Tensor::Device { .. }))
    }

    /// Lets `fill` write each tensor that comes back, given the next of `sources`.
    #[doc(hidden)]
    pub fn fill_outputs<S: Copy>(
        &mut self,
        sources: impl Iterator<Item = S>,
        fill: impl Fn(S, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let outputs = self.tensors.iter_mut().filter_map(|tensor| match tensor {
            Tensor::Host { data, .. } if data.direction() != Direction::In => Some(data),
            _ => None,
        });
        outputs
            .zip(sources)
            .try_for_each(|(data, source)| match data {
                Data::In(_) => Ok(()),
                Data::Out(bytes) | Data::InOut(bytes) => fill(source, bytes),
                Data::Lent(lender, _) => lender.write(&mut |bytes| fill(source, bytes)),
            })
    }
}

impl Staged {
    /// Copies each output to where `args` has it.
    pub(crate) fn copy_back(&self, args: &mut Args<'_>) -> Result<()> {
        let offsets = self.outputs.iter().map(|&(offset, _)| offset);
        args.fill_outputs(offsets, |offset, bytes| self.staging.read_at(offset, bytes))
    }

    /// Copies each output to new memory on the host.
    pub(crate) fn copy_out(&self) -> Result<Vec<Vec<u8>>> {
        let copy = |&(offset, len): &(u64, usize)| {
            let mut copy = u8::new_vec_zeroed(len).map_err(|_| Error::OutOfMemory {
                purpose: "the host's copy of an output",
                bytes: len as u64,
                cause: "out of host memory".to_owned(),
            })?;
            self.staging.read_at(offset, &mut copy).map(|()| copy)
        };
        self.outputs.iter().map(copy).collect()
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
