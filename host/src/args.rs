//! The arguments of a run.

use std::fmt;
use std::sync::Arc;

use simpler_abi::{DataType, Element, Scalar, TensorLabel};
use zerocopy::IntoBytes;

use crate::failure::{Contents, FailedInput};
use crate::{DeviceBuffer, Direction, Result};

/// Host memory that cannot be borrowed for a whole run, since its owner may move or free it. It is
/// asked for at each copy, and must have [`size`](Self::size) bytes then or give an error.
pub trait HostBuffer: Send + Sync {
    /// Its size in bytes.
    fn size(&self) -> usize;
    /// Where it begins, which shows whether two arguments overlap.
    fn address(&self) -> usize;
    /// Shows its bytes to `reader`.
    fn read(&self, reader: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
    /// Lets `writer` fill it.
    fn write(&self, writer: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()>;
    /// Whether its owner is known to have written it since this was last asked, whatever the values.
    fn take_written(&self) -> bool {
        false
    }
    /// Tells its owner that a run has changed it.
    fn mark_written(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) enum Data<'a> {
    In(&'a [u8]),
    Out(&'a mut [u8]),
    InOut(&'a mut [u8]),
    Lent(Box<dyn HostBuffer>, Direction),
}

impl Data<'_> {
    pub(crate) fn direction(&self) -> Direction {
        match self {
            Self::In(_) => Direction::In,
            Self::Out(_) => Direction::Out,
            Self::InOut(_) => Direction::InOut,
            Self::Lent(_, direction) => *direction,
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::In(bytes) => bytes.len(),
            Self::Out(bytes) | Self::InOut(bytes) => bytes.len(),
            Self::Lent(buffer, _) => buffer.size(),
        }
    }

    /// Where it begins, if it is lent and not empty.
    pub(crate) fn lent_address(&self) -> Option<usize> {
        match self {
            Self::Lent(buffer, _) if buffer.size() > 0 => Some(buffer.address()),
            _ => None,
        }
    }

    fn borrowed(&self) -> Option<&[u8]> {
        match self {
            Self::In(bytes) => Some(bytes),
            Self::Out(bytes) | Self::InOut(bytes) => Some(bytes),
            Self::Lent(..) => None,
        }
    }

    /// Lets `writer` write it, unless it is an input.
    pub(crate) fn write(&mut self, mut writer: impl FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::In(_) | Self::Lent(_, Direction::In) => Ok(()),
            Self::Out(bytes) | Self::InOut(bytes) => writer(bytes),
            Self::Lent(buffer, _) => buffer.write(&mut writer),
        }
    }

    pub(crate) fn read(&self, mut reader: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match self {
            Self::In(bytes) => reader(bytes),
            Self::Out(bytes) | Self::InOut(bytes) => reader(bytes),
            Self::Lent(buffer, _) => buffer.read(&mut reader),
        }
    }
}

pub(crate) enum Place<'a> {
    Host(Data<'a>),
    Device(Arc<Contents>, Direction),
}

pub(crate) struct Tensor<'a> {
    pub(crate) place: Place<'a>,
    pub(crate) data_type: DataType,
    pub(crate) shape: Vec<usize>,
    pub(crate) label: TensorLabel,
}

/// What an orchestration function receives: tensors and scalars, each numbered from 0 in the
/// order they were added.
///
/// Host slices are row-major. They are copied to the device and back, so a stray kernel cannot
/// reach them, and a failed run leaves them as they were.
#[derive(Default)]
#[must_use]
pub struct Args<'a> {
    pub(crate) tensors: Vec<Tensor<'a>>,
    pub(crate) scalars: Vec<Scalar>,
    pub(crate) failed_input: Option<FailedInput>,
    /// A label that was given before any tensor, which fails the run.
    pub(crate) stray_label: Option<TensorLabel>,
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

    /// Adds a tensor that is copied back after the run, and not to the device. Tasks find it
    /// poisoned on the simulator (a float is NaN), and cleared on an NPU.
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

    /// Adds a tensor that is on the device already, and is not copied. Tasks may read and write it,
    /// so if the run fails, so do the runs that use it and are submitted before that is known.
    pub fn device(self, buffer: &DeviceBuffer) -> Self {
        let shape = buffer.shape().collect();
        self.device_as(buffer, Direction::InOut, buffer.data_type(), shape)
    }

    /// [`device`](Self::device), for a tensor that tasks only read. A failure of the run does not
    /// pass on through it, and a task that declares a write to it fails the run.
    pub fn device_input(self, buffer: &DeviceBuffer) -> Self {
        let shape = buffer.shape().collect();
        self.device_as(buffer, Direction::In, buffer.data_type(), shape)
    }

    /// Adds the front of `buffer`, as a tensor of any type and shape.
    pub fn device_as(
        mut self,
        buffer: &DeviceBuffer,
        direction: Direction,
        data_type: DataType,
        shape: Vec<usize>,
    ) -> Self {
        self.tensors.push(Tensor {
            place: Place::Device(Arc::clone(&buffer.contents), direction),
            data_type,
            shape,
            label: TensorLabel::EMPTY,
        });
        self
    }

    /// Adds a host tensor that is not borrowed. Those that begin at the same byte share one copy on
    /// the device. Any other overlap is refused, unless both tensors are inputs.
    pub fn lent(
        self,
        buffer: Box<dyn HostBuffer>,
        direction: Direction,
        data_type: DataType,
        shape: &[usize],
    ) -> Self {
        self.host(Data::Lent(buffer, direction), data_type, shape)
    }

    /// Makes the run fail, since tensor `index` is the output of a run that failed with `cause`.
    pub fn failed_input(mut self, index: usize, cause: String) -> Self {
        self.failed_input = Some(FailedInput { index, cause });
        self
    }

    /// Names the tensor that was added last, in errors and in `deps.json`. Views of it keep the label.
    ///
    /// A label of up to 32 bytes is kept whole. A longer one is cut, and ends in `~` and a hash of the
    /// whole.
    pub fn label(mut self, label: impl fmt::Display) -> Self {
        let label = TensorLabel::label(label);
        match self.tensors.last_mut() {
            Some(tensor) => tensor.label = label,
            None => self.stray_label = Some(label),
        }
        self
    }

    /// Tensor `index` as errors name it: `2 ("weights")`.
    pub(crate) fn name(&self, index: usize) -> String {
        format!("{index}{}", self.tensors[index].label.suffix())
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
        self.tensors.push(Tensor {
            place: Place::Host(data),
            data_type,
            shape: shape.to_vec(),
            label: TensorLabel::EMPTY,
        });
        self
    }

    /// What the device got of tensor `index`, if it is a borrowed slice that was copied there.
    pub(crate) fn uploaded_bytes(&self, index: usize) -> Option<&[u8]> {
        match &self.tensors[index].place {
            Place::Host(data) if data.direction() != Direction::Out => data.borrowed(),
            _ => None,
        }
    }

    pub(crate) fn is_on_device(&self, index: usize) -> bool {
        matches!(self.tensors[index].place, Place::Device(..))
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
