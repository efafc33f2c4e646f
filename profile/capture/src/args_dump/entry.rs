//! One argument of one task, at one stage.

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};
use simpler_abi::{Access, Cycles, DataType, MAX_RANK, Scalar, TaskForm, TaskId, TensorDescriptor};

pub(super) type Dims = ArrayVec<u32, MAX_RANK>;

/// When an argument was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// Before the task's first block started.
    #[serde(rename = "before_dispatch")]
    Before,
    /// After its last block ended.
    #[serde(rename = "after_completion")]
    After,
}

impl Stage {
    /// The name that files use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Before => "before_dispatch",
            Self::After => "after_completion",
        }
    }
}

/// What a task does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads it.
    Input,
    /// Writes it.
    Output,
    /// May do both.
    Inout,
}

impl Role {
    /// The name that files use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
            Self::Inout => "inout",
        }
    }
}

impl From<Access> for Role {
    fn from(access: Access) -> Self {
        match access {
            Access::Input | Access::Predicate => Self::Input,
            Access::Output | Access::OutputExisting => Self::Output,
            Access::InOut | Access::NoDep => Self::Inout,
        }
    }
}

/// A row of the manifest. It owns no heap memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The task.
    pub task: TaskId,
    /// Its function ids, in lane order; none if they are unknown.
    pub kernels: ArrayVec<u16, 3>,
    /// Its blocks; 1 if the file does not say.
    pub block_num: u16,
    /// The argument's position: tensors first, then scalars.
    pub index: u32,
    /// What the task does with it.
    pub role: Role,
    /// When it was taken.
    pub stage: Stage,
    /// The system counter at that time, if the file says.
    pub taken_at: Option<Cycles>,
    /// The type of the scalar, or of the tensor's elements.
    pub dtype: DataType,
    /// A scalar's bits, as the kernel gets them; `None` for a tensor.
    pub scalar: Option<u64>,
    /// The view's lengths; none for a scalar.
    pub shape: Dims,
    /// The view's steps on the device, in elements. The payload has no gaps.
    pub strides: Dims,
    /// The view's first element in its buffer.
    pub start_offset: u64,
    /// Where the payload starts in its file.
    pub bin_offset: u64,
    /// The payload's bytes. For the [`Writer`](super::Writer), the bytes to expect.
    pub bin_size: u64,
    /// Whether the payload lacks its end.
    pub truncated: bool,
    /// Whether the payload was lost on its way to the host.
    pub overwritten: bool,
}

impl Entry {
    /// A tensor argument, with all of its bytes announced.
    pub fn tensor(
        task: TaskId,
        form: TaskForm,
        index: u32,
        access: Access,
        stage: Stage,
        tensor: &TensorDescriptor,
    ) -> Self {
        let mut entry = Self {
            role: access.into(),
            stage,
            dtype: tensor.element(),
            shape: tensor.lengths().iter().copied().collect(),
            strides: tensor.steps().iter().copied().collect(),
            start_offset: tensor.start_offset,
            ..Self::bare(task, form, index)
        };
        entry.bin_size = entry.whole_size();
        entry
    }

    /// A scalar argument, whose `index` counts on from the task's tensors.
    pub fn scalar(task: TaskId, form: TaskForm, index: u32, scalar: Scalar) -> Self {
        let code = u8::try_from(scalar.data_type).ok();
        Self {
            dtype: (code.and_then(DataType::from_code)).unwrap_or(DataType::Uint64),
            scalar: Some(scalar.bits),
            ..Self::bare(task, form, index)
        }
    }

    fn bare(task: TaskId, form: TaskForm, index: u32) -> Self {
        Self {
            task,
            kernels: form.lanes().map(|(_, kernel)| kernel).collect(),
            block_num: form.blocks.max(1),
            index,
            role: Role::Input,
            stage: Stage::Before,
            taken_at: None,
            dtype: DataType::Uint64,
            scalar: None,
            shape: Dims::new(),
            strides: Dims::new(),
            start_offset: 0,
            bin_offset: 0,
            bin_size: 0,
            truncated: false,
            overwritten: false,
        }
    }

    /// The same tensor with no bytes announced, as level 3 lists one that is not marked.
    #[must_use]
    pub fn without_payload(self) -> Self {
        Self {
            bin_size: 0,
            ..self
        }
    }

    /// `tensor` or `scalar`, as files say.
    pub fn kind(&self) -> &'static str {
        self.scalar.map_or("tensor", |_| "scalar")
    }

    /// Elements in the view; 1 for a scalar.
    pub fn numel(&self) -> u64 {
        let lengths = self.shape.iter().map(|&length| u64::from(length));
        lengths.fold(1, u64::saturating_mul)
    }

    /// Bytes in a payload that lacks nothing.
    pub fn whole_size(&self) -> u64 {
        self.numel().saturating_mul(self.dtype.size() as u64)
    }

    /// Whether the dump holds the scalar's value, or every element of the tensor.
    pub fn is_whole(&self) -> bool {
        self.scalar.is_some() || !self.overwritten && self.bin_size == self.whole_size()
    }

    /// Whether the strides are those of a row-major tensor of this shape.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1u64;
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        axes.all(|(&length, &stride)| {
            let fits = u64::from(stride) == expected;
            expected = expected.saturating_mul(length.max(1).into());
            fits
        })
    }
}
