//! The arguments of a task.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use simpler_abi::{Element, Scalar};
use simpler_host::{Error, Result};

use crate::Tensor;

/// What a task does with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Input,
    Output,
    InOut,
    /// Anything, with no edge inferred.
    Untracked,
}

impl Access {
    pub(crate) fn reads(self) -> bool {
        self != Self::Output
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::Input
    }
}

/// What a task receives: tensors and scalars, each numbered from 0 in the order they were added.
///
/// A task runs after every earlier one of its run that writes bytes which it touches, or reads
/// bytes which it writes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Args {
    tensors: Vec<Tensor>,
    access: Vec<Access>,
    scalars: Vec<Scalar>,
}

impl Args {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor that the task reads.
    pub fn input(self, tensor: &Tensor) -> Self {
        self.with(tensor, Access::Input)
    }

    /// Adds a tensor that the task writes whole. What a chip's kernels leave out is arbitrary.
    pub fn output(self, tensor: &Tensor) -> Self {
        self.with(tensor, Access::Output)
    }

    /// Adds a tensor that the task reads and writes.
    pub fn inout(self, tensor: &Tensor) -> Self {
        self.with(tensor, Access::InOut)
    }

    /// As [`inout`](Self::inout), but no dependency is inferred from it.
    ///
    /// # Safety
    /// Other tasks may use the tensor at the same time, and must not race with this one.
    pub unsafe fn untracked(self, tensor: &Tensor) -> Self {
        self.with(tensor, Access::Untracked)
    }

    /// Adds a scalar. The task must ask for it by the same type.
    pub fn scalar(self, value: impl Element) -> Self {
        self.raw_scalar(Scalar::of(value))
    }

    /// Adds a scalar whose type is known only at run time.
    #[doc(hidden)]
    pub fn raw_scalar(mut self, scalar: Scalar) -> Self {
        self.scalars.push(scalar);
        self
    }

    /// Puts `tensor` in the place of number `index`, to be used in the same way. It panics if there
    /// is no such number.
    pub fn replace(mut self, index: usize, tensor: &Tensor) -> Self {
        self.tensors[index] = tensor.clone();
        self
    }

    /// The tensors.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Whether there is a tensor number `index`, and the task may write it.
    pub fn is_written(&self, index: usize) -> bool {
        self.access.get(index).is_some_and(|it| it.writes())
    }

    /// The scalars.
    #[doc(hidden)]
    pub fn scalars(&self) -> &[Scalar] {
        &self.scalars
    }

    /// Scalar number `index`, which must have type `T`.
    pub fn scalar_at<T: Element>(&self, index: usize) -> Result<T> {
        match self.scalars.get(index) {
            Some(it) if it.data_type == T::DATA_TYPE as u64 => Ok(Scalar::decode(it.bits)),
            _ => Err(Error::invalid(format_args!(
                "the task has no scalar {index} of type {}",
                T::DATA_TYPE
            ))),
        }
    }

    pub(crate) fn with(mut self, tensor: &Tensor, access: Access) -> Self {
        self.tensors.push(tensor.clone());
        self.access.push(access);
        self
    }

    pub(crate) fn uses(&self) -> impl Iterator<Item = (&Tensor, Access)> {
        self.tensors.iter().zip(self.access.iter().copied())
    }

    /// The tensors that are used in this way.
    #[cfg(feature = "mpi")]
    pub(crate) fn those(&self, way: fn(Access) -> bool) -> Vec<Tensor> {
        let uses = self.uses().filter(|(_, access)| way(*access));
        uses.map(|(tensor, _)| tensor.clone()).collect()
    }

    /// Claims the tensors for a task of the worker with this number and process.
    pub(crate) fn hold(self, worker: (u64, u32)) -> Result<Held> {
        for (index, tensor) in self.tensors.iter().enumerate() {
            let undo = |_: &Error| self.tensors[..index].iter().for_each(Tensor::release);
            tensor.hold(worker).inspect_err(undo)?;
        }
        Ok(Held(self))
    }
}

/// The arguments of a task that has not ended. Only tasks of its worker can reach them.
#[derive(Debug)]
pub(crate) struct Held(Args);

impl Deref for Held {
    type Target = Args;

    fn deref(&self) -> &Args {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.tensors.iter().for_each(Tensor::release);
    }
}
