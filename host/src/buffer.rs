//! Tensors that stay on the device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use simpler_abi::{DataType, Element, TensorDescriptor};
use zerocopy::IntoBytes;

use crate::device::{Allocation, Device};
use crate::failure::Contents;
use crate::timing_only::fill_with_poison;
use crate::{Error, Result, Usage};

/// Describes a whole buffer of the host's, if `device` can hold such a tensor.
pub(crate) fn describe(
    device: &Device,
    data_type: DataType,
    shape: &[usize],
) -> Result<TensorDescriptor, String> {
    let is_small_float = matches!(
        data_type,
        DataType::Fp8E4M3Fn | DataType::Fp8E8M0 | DataType::Fp4E2M1
    );
    if is_small_float && !device.info.chip.has_small_floats {
        return Err(format!(
            "is {data_type}, which {} does not have",
            device.info.platform
        ));
    }
    TensorDescriptor::contiguous(data_type, shape).ok_or_else(|| {
        format!("has shape {shape:?}, but needs 1 to 5 dimensions, with lengths and strides that fit 32 bits")
    })
}

/// Checks that `bytes` are exactly those of `tensor`.
pub(crate) fn check_size(tensor: &TensorDescriptor, bytes: usize) -> Result<(), String> {
    if tensor.buffer_size == bytes as u64 {
        return Ok(());
    }
    let shape = tensor.lengths();
    let wanted = tensor.extent;
    let given = bytes as f64 / tensor.element().size() as f64;
    Err(format!(
        "has shape {shape:?}, which is {wanted} elements, but its data has {given}"
    ))
}

/// A tensor in device memory. Runs use it in place, so it keeps its contents between them.
///
/// Reads and writes wait for the runs submitted before them. If the last of those to write it
/// failed, it cannot be read until that run's `wait` has said so, or it has been written whole.
/// On a [timing-only](crate::WorkerConfig::timing_only) worker it reads as poison once a run may have
/// written it, or a copy to it has been left out.
#[derive(Debug)]
pub struct DeviceBuffer {
    pub(crate) contents: Arc<Contents>,
    pub(crate) descriptor: TensorDescriptor,
}

impl DeviceBuffer {
    /// A buffer that holds `data`, or zeros.
    pub(crate) fn new(
        device: &Arc<Device>,
        data_type: DataType,
        shape: &[usize],
        data: Option<&[u8]>,
    ) -> Result<Self> {
        let refuse = |problem| Error::invalid(format_args!("the device buffer {problem}"));
        let mut descriptor = describe(device, data_type, shape).map_err(refuse)?;
        data.map_or(Ok(()), |data| check_size(&descriptor, data.len()))
            .map_err(refuse)?;
        let memory = device.allocate(descriptor.buffer_size, Usage::Dense, "a device buffer")?;
        let is_left_out = data.is_some_and(|data| device.leaves_out(data_type, data.len()));
        if is_left_out {
            memory.leave_out(0..memory.bytes);
        } else if let Some(data) = data {
            memory.write_elements(0, data)?;
        } else if device.info.simulation.is_none() {
            let zeros = vec![0; memory.bytes.min(1 << 20) as usize];
            for offset in (0..memory.bytes).step_by(1 << 20) {
                memory.write_at(
                    offset,
                    &zeros[..zeros.len().min((memory.bytes - offset) as usize)],
                )?;
            }
        }
        descriptor.place(memory.addr);
        descriptor.address_space = 1;
        let contents = Contents::new(memory);
        contents.reads_as_poison.store(is_left_out, Relaxed);
        Ok(Self {
            contents: Arc::new(contents),
            descriptor,
        })
    }

    /// Takes its zeros away, so that a sanitized run reports a read of what nothing has written since.
    pub(crate) fn blank(self) -> Result<Self> {
        let memory = &self.contents.memory;
        memory.wipe(0..memory.bytes)?;
        self.contents.is_blank.store(true, Relaxed);
        Ok(self)
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.descriptor.element()
    }

    /// The length of each dimension.
    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.descriptor
            .lengths()
            .iter()
            .map(|&length| length as usize)
    }

    /// Copies `data` in, from element `start` in row-major order.
    pub fn write<T: Element>(&self, start: usize, data: &[T]) -> Result<()> {
        let offset = self.locate::<T>(start, data.len())?;
        self.write_bytes(offset, data.as_bytes())
    }

    /// Fills `data`, from element `start` in row-major order.
    pub fn read<T: Element>(&self, start: usize, data: &mut [T]) -> Result<()> {
        let offset = self.locate::<T>(start, data.len())?;
        self.read_bytes(offset, data.as_mut_bytes())
    }

    /// [`write`](Self::write) for any element type, from byte `offset`.
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.write_as(self.data_type(), offset, bytes.len(), || Ok(bytes))
    }

    /// [`write_bytes`](Self::write_bytes), of `len` bytes of any type. A timing-only worker may leave
    /// them out, and then does not call `bytes`.
    #[doc(hidden)]
    pub fn write_as<Bytes: AsRef<[u8]>>(
        &self,
        data_type: DataType,
        offset: usize,
        len: usize,
        bytes: impl FnOnce() -> Result<Bytes>,
    ) -> Result<()> {
        let is_copied = !self.contents.memory.device.leaves_out(data_type, len);
        let bytes = is_copied.then(bytes).transpose()?;
        self.in_turn(offset, len, |memory| {
            match &bytes {
                Some(bytes) => memory.write_elements(offset as u64, &bytes.as_ref()[..len])?,
                None => memory.leave_out(offset as u64..(offset + len) as u64),
            }
            if len as u64 == memory.bytes {
                self.contents.overwritten();
            }
            self.contents.reads_as_poison.fetch_or(!is_copied, Relaxed);
            Ok(())
        })
    }

    /// [`read`](Self::read) for any element type, from byte `offset`.
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let asked = Instant::now();
        self.in_turn(offset, bytes.len(), |memory| {
            match self.contents.unknown_failure(asked) {
                Some(cause) => Err(Error::failed_input("the device buffer", cause)),
                None if self.contents.reads_as_poison.load(Relaxed) => {
                    fill_with_poison(bytes, offset);
                    Ok(())
                }
                None => memory.read_at(offset as u64, bytes),
            }
        })
    }

    /// All of its elements.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut data = vec![T::new_zeroed(); self.descriptor.extent as usize];
        self.read(0, &mut data)?;
        Ok(data)
    }

    fn locate<T: Element>(&self, start: usize, len: usize) -> Result<usize> {
        let data_type = self.data_type();
        let size = self.descriptor.extent;
        if T::DATA_TYPE != data_type || start.saturating_add(len) as u64 > size {
            return Err(Error::invalid(format_args!(
                "cannot copy {len} {} elements at {start} of a device buffer of {size} {data_type}",
                T::DATA_TYPE
            )));
        }
        Ok(start * data_type.size())
    }

    /// Does `copy`, of `len` bytes at `offset`, after the runs that have been submitted.
    fn in_turn(
        &self,
        offset: usize,
        len: usize,
        copy: impl FnOnce(&Allocation) -> Result<()>,
    ) -> Result<()> {
        let memory = &self.contents.memory;
        let size = memory.bytes;
        if offset.saturating_add(len) as u64 > size {
            let problem = format_args!(
                "cannot copy {len} bytes at {offset} of a device buffer of {size} bytes"
            );
            return Err(Error::invalid(problem));
        }
        let _open = memory.device.keep_open()?;
        let _turn = memory.device.queue.join().wait();
        memory.device.backend()?;
        copy(memory)
    }
}
