//! The tensor descriptor that kernels receive.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::{DataType, DeviceAddr, MAX_RANK, TaskId, TensorLabel};

/// The largest buffer. It leaves room to add up the sizes of all of a run's tensors.
const MAX_BYTES: u64 = 1 << 54;

/// How a task uses a tensor, which decides what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Access {
    /// Read, after the creator and earlier writers.
    Input,
    /// Allocated by the runtime for this task, which becomes the creator.
    Output,
    /// Read and written, after the creator and earlier readers and writers.
    InOut,
    /// Written, after the creator and earlier readers and writers.
    OutputExisting,
    /// Used after the creator, and not tracked otherwise.
    NoDep,
    /// Tested by the task's predicate, after the creator and earlier writers. The kernel does not
    /// receive it.
    Predicate,
}

impl Access {
    /// The access with this code, if there is one.
    pub fn from_code(code: u8) -> Option<Self> {
        use Access::{InOut, Input, NoDep, Output, OutputExisting, Predicate};
        [Input, Output, InOut, OutputExisting, NoDep, Predicate]
            .get(usize::from(code))
            .copied()
    }

    /// The name that files use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Input => "INPUT",
            Self::Output => "OUTPUT",
            Self::InOut => "INOUT",
            Self::OutputExisting => "OUTPUT_EXISTING",
            Self::NoDep => "NO_DEP",
            Self::Predicate => "PREDICATE",
        }
    }

    /// Whether the task is sure not to write the tensor.
    pub const fn only_reads(self) -> bool {
        matches!(self, Self::Input | Self::Predicate)
    }
}

/// A strided view of a device buffer: 128 bytes, placed on a 64-byte boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct TensorDescriptor {
    /// Address of the whole buffer; 0 if it is empty.
    pub buffer_addr: u64,
    /// Size of the whole buffer in bytes.
    pub buffer_size: u64,
    /// The task whose output the buffer is, or [`TaskId::NONE`].
    pub creator: u64,
    /// The view's first element, in elements from the start of the buffer.
    pub start_offset: u64,
    /// Generation of the buffer's contents.
    pub version: i32,
    /// Number of dimensions, from 1 to [`MAX_RANK`].
    pub rank: u32,
    /// A [`DataType`] code.
    pub data_type: u8,
    /// Non-zero if writers of this view are not tracked.
    pub manual_dep: u8,
    /// Non-zero if the elements are row-major without gaps.
    pub is_contiguous: u8,
    /// 0 for a staged host tensor, 1 for one that lives on the device.
    pub address_space: u8,
    /// Length of each dimension.
    pub shape: [u32; MAX_RANK],
    /// Elements from the view's first to its last, inclusive; 0 if it has none.
    pub extent: u64,
    /// Step of each dimension in elements.
    pub strides: [u32; MAX_RANK],
    /// The task's [`Access`] code. The kernel ABI leaves this byte undefined.
    pub access: u8,
    /// Non-zero for a run's argument that never comes back, so that a write to it would be lost.
    pub is_read_only: u8,
    /// Non-zero if no other argument can write its bytes either, so that its uses need no order.
    pub is_constant: u8,
    /// Non-zero for a run's argument that starts as poison, wherever nothing has been copied to it.
    pub is_blank: u8,
    /// What the user calls the tensor. Views keep it.
    pub label: TensorLabel,
}

impl TensorDescriptor {
    /// Describes a whole row-major buffer, not yet placed at an address.
    ///
    /// `None` if the rank is not from 1 to [`MAX_RANK`], or a length or stride exceeds 32 bits.
    #[inline]
    pub fn contiguous(data_type: DataType, shape: &[usize]) -> Option<Self> {
        if !(1..=MAX_RANK).contains(&shape.len()) {
            return None;
        }
        let mut tensor = Self::new_zeroed();
        let mut stride: u64 = 1;
        for (axis, &length) in shape.iter().enumerate().rev() {
            tensor.shape[axis] = length.try_into().ok()?;
            tensor.strides[axis] = stride.try_into().ok()?;
            stride *= length.max(1) as u64;
        }
        tensor.extent = if shape.contains(&0) { 0 } else { stride };
        let bytes = tensor.extent.checked_mul(data_type.size() as u64)?;
        tensor.buffer_size = Some(bytes).filter(|bytes| *bytes <= MAX_BYTES)?;
        tensor.creator = TaskId::NONE.to_bits();
        tensor.rank = shape.len() as u32;
        tensor.data_type = data_type as u8;
        tensor.is_contiguous = 1;
        Some(tensor)
    }

    /// Puts the buffer at `addr`, unless it is empty.
    #[inline]
    pub fn place(&mut self, addr: DeviceAddr) {
        self.buffer_addr = if self.buffer_size == 0 { 0 } else { addr.0 };
    }

    /// The element type. An unknown code reads as bytes.
    #[inline]
    pub fn element(&self) -> DataType {
        DataType::from_code(self.data_type).unwrap_or(DataType::Uint8)
    }

    /// The lengths in use.
    #[inline]
    pub fn lengths(&self) -> &[u32] {
        &self.shape[..MAX_RANK.min(self.rank as usize)]
    }

    /// The strides in use.
    #[inline]
    pub fn steps(&self) -> &[u32] {
        &self.strides[..MAX_RANK.min(self.rank as usize)]
    }

    /// Whether the view lies in its buffer and its extent is right, as after any valid operation.
    pub fn is_consistent(&self) -> bool {
        let axes = self.lengths().iter().zip(self.steps());
        let reach = axes.map(|(&length, &step)| u128::from(length.max(1) - 1) * u128::from(step));
        let extent = if self.lengths().contains(&0) {
            0
        } else {
            1 + reach.sum::<u128>()
        };
        let end = (u128::from(self.start_offset) + extent) * self.element().size() as u128;
        extent == self.extent.into() && end <= self.buffer_size.min(MAX_BYTES).into()
    }

    /// The address of the view's first element.
    #[inline]
    pub fn first_element(&self) -> DeviceAddr {
        DeviceAddr(self.buffer_addr).offset(self.start_offset * self.element().size() as u64)
    }
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    #[test]
    fn fields_sit_where_compiled_kernels_expect_them() {
        type T = TensorDescriptor;
        let offsets = [
            offset_of!(T, buffer_addr),
            offset_of!(T, buffer_size),
            offset_of!(T, creator),
            offset_of!(T, start_offset),
            offset_of!(T, version),
            offset_of!(T, rank),
            offset_of!(T, data_type),
            offset_of!(T, manual_dep),
            offset_of!(T, is_contiguous),
            offset_of!(T, address_space),
            offset_of!(T, shape),
            offset_of!(T, extent),
            offset_of!(T, strides),
            offset_of!(T, access),
            offset_of!(T, label),
        ];
        assert_eq!(
            offsets,
            [0, 8, 16, 24, 32, 36, 40, 41, 42, 43, 44, 64, 72, 92, 96]
        );
        assert_eq!(size_of::<T>(), 128);
    }

    #[test]
    fn shapes_beyond_the_descriptor_are_refused() {
        let describe = |shape: &[usize]| TensorDescriptor::contiguous(DataType::Float32, shape);
        assert_eq!(describe(&[2, 3, 4]).unwrap().steps(), [12, 4, 1]);
        assert_eq!(describe(&[2, 0, 4]).unwrap().buffer_size, 0);
        let huge = u32::MAX as usize;
        for shape in [
            &[][..],
            &[1; 6],
            &[huge + 1],
            &[2, 1 << 16, 1 << 16],
            &[huge, huge],
        ] {
            assert_eq!(describe(shape), None, "{shape:?}");
        }
    }
}
