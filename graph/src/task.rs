//! The description of one task.

use alloc::vec::Vec;
use core::mem::ManuallyDrop;

use arrayvec::ArrayVec;
use simpler_abi::{
    Access, CoreKind, DataType, Element, MAX_RANK, MAX_TASK_SCALARS, MAX_TASK_TENSORS, Scalar,
    TaskForm, TaskId,
};

use crate::Tensor;

const TOO_MANY_TENSORS: &str = "a task takes at most 32 tensors";
const TOO_MANY_SCALARS: &str = "a task takes at most 16 scalars";
pub(crate) const BAD_SHAPE: &str =
    "an output needs 1 to 5 dimensions, with lengths and strides that fit 32 bits";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arg<'a> {
    Existing(Access, &'a Tensor<'a>),
    New {
        data_type: DataType,
        rank: u8,
        shape: [u32; MAX_RANK],
    },
}

/// A kernel and its arguments, for [`Orchestration::submit`](crate::Orchestration::submit).
///
/// The kernel sees tensors and scalars in the order they were added, each numbered from 0.
/// How a tensor is added decides what the task waits for:
///
/// | Added with | Waits for earlier writers | Later tasks wait for it |
/// | --- | --- | --- |
/// | [`input`](Self::input) | yes | no |
/// | [`output`](Self::output) | | yes |
/// | [`inout`](Self::inout) | yes | yes |
/// | [`output_existing`](Self::output_existing) | no | yes |
/// | [`no_dep`](Self::no_dep) | no | no |
///
/// A task always waits for the tasks that allocated its tensors. It never waits for an earlier
/// *reader*: order those with [`after`](Self::after).
#[derive(Debug)]
pub struct Task<'a> {
    pub(crate) form: TaskForm,
    /// It has nothing to drop, and saying so lets a task borrow views made in the same statement.
    pub(crate) args: ManuallyDrop<ArrayVec<Arg<'a>, MAX_TASK_TENSORS>>,
    pub(crate) scalars: ArrayVec<Scalar, MAX_TASK_SCALARS>,
    pub(crate) after: Vec<TaskId>,
    /// The first misuse, which `submit` reports.
    pub(crate) problem: Option<&'static str>,
}

impl<'a> Task<'a> {
    #[inline]
    pub(crate) fn new(form: TaskForm) -> Self {
        Self {
            form,
            args: ManuallyDrop::default(),
            scalars: ArrayVec::new(),
            after: Vec::new(),
            problem: None,
        }
    }

    /// Runs the kernel with function id `kernel` on a matrix core.
    #[inline]
    pub fn aic(kernel: u16) -> Self {
        Self::new(TaskForm::single(CoreKind::Aic, kernel))
    }

    /// Runs the kernel with function id `kernel` on a vector core.
    #[inline]
    pub fn aiv(kernel: u16) -> Self {
        Self::new(TaskForm::single(CoreKind::Aiv, kernel))
    }

    /// Runs nothing, and only allocates its [`output`](Self::output)s.
    #[inline]
    pub fn allocation() -> Self {
        Self::new(TaskForm::ALLOCATION)
    }

    /// Adds a tensor that the kernel reads.
    #[inline]
    pub fn input(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::Input, tensor))
    }

    /// Adds a tensor that the kernel reads and writes.
    #[inline]
    pub fn inout(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::InOut, tensor))
    }

    /// Adds a tensor that the kernel overwrites, and that no unfinished task writes.
    #[inline]
    pub fn output_existing(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::OutputExisting, tensor))
    }

    /// Adds a tensor whose uses the caller orders itself.
    #[inline]
    pub fn no_dep(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::NoDep, tensor))
    }

    /// Adds a new tensor for the kernel to fill. It starts with arbitrary contents, and may be
    /// given to tasks until the current scope ends.
    #[inline]
    pub fn output(&mut self, data_type: DataType, shape: &[usize]) -> &mut Self {
        if shape.len() > MAX_RANK || shape.iter().any(|&length| length > u32::MAX as usize) {
            return self.refuse(BAD_SHAPE);
        }
        let lengths = core::array::from_fn(|dim| shape.get(dim).map_or(0, |&length| length as u32));
        self.push(Arg::New {
            data_type,
            rank: shape.len() as u8,
            shape: lengths,
        })
    }

    /// Adds a new [`output`](Self::output) with the type and shape of `tensor`.
    #[inline]
    pub fn output_like(&mut self, tensor: &Tensor<'_>) -> &mut Self {
        let shape = crate::descriptor_of(tensor).shape;
        self.push(Arg::New {
            data_type: tensor.data_type(),
            rank: tensor.rank() as u8,
            shape,
        })
    }

    /// Adds a scalar. A safe kernel must ask for it by the same type.
    #[inline]
    pub fn scalar(&mut self, value: impl Element) -> &mut Self {
        self.push_scalar(Scalar::of(value))
    }

    #[inline]
    pub(crate) fn push_scalar(&mut self, scalar: Scalar) -> &mut Self {
        match self.scalars.try_push(scalar) {
            Ok(()) => self,
            Err(_) => self.refuse(TOO_MANY_SCALARS),
        }
    }

    /// Makes the task wait for earlier tasks, whatever tensors they use.
    pub fn after(&mut self, tasks: impl IntoIterator<Item = TaskId>) -> &mut Self {
        self.after.extend(tasks);
        self
    }

    #[inline]
    pub(crate) fn push(&mut self, arg: Arg<'a>) -> &mut Self {
        match self.args.try_push(arg) {
            Ok(()) => self,
            Err(_) => self.refuse(TOO_MANY_TENSORS),
        }
    }

    #[inline]
    fn refuse(&mut self, problem: &'static str) -> &mut Self {
        self.problem.get_or_insert(problem);
        self
    }
}
