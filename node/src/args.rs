//! The arguments of a task.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use simpler_abi::{DataType, Element, Scalar, TensorLabel, label_suffix};
use simpler_host::{Error, Result};

use crate::Tensor;
use crate::fate::Fate;
use crate::memory::WorkerId;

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
    /// Each label, with how many tensors had been added when it was given.
    labels: Vec<(usize, TensorLabel)>,
    /// A tensor that the caller knows to be a failed run's output, and that run's error.
    failed_input: Option<(usize, Arc<str>)>,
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

    /// Adds a tensor that the task writes whole. What a chip's kernels leave out is poison in the
    /// simulator, and zeros on an NPU.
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
    /// Other tasks may use the tensor at the same time, and must not race with this one. A chip or
    /// a node gives back only the bytes that it has changed.
    pub unsafe fn untracked(self, tensor: &Tensor) -> Self {
        self.with(tensor, Access::Untracked)
    }

    /// Names the tensor that was added last, in errors and in the chip's `deps.json`. A label of over
    /// 32 bytes is cut, and ends in `~` and a hash of the whole.
    pub fn label(mut self, label: impl std::fmt::Display) -> Self {
        self.labels
            .push((self.tensors.len(), TensorLabel::label(label)));
        self
    }

    /// The label of tensor number `index`.
    pub(crate) fn label_of(&self, index: usize) -> Option<&str> {
        let latest = self.labels.iter().rfind(|(added, _)| *added == index + 1);
        latest?.1.get()
    }

    /// Adds a scalar. The task must ask for it by the same type.
    pub fn scalar(self, value: impl Element) -> Self {
        self.raw_scalar(Scalar::of(value))
    }

    /// Adds a scalar whose type is known only at run time.
    pub fn raw_scalar(mut self, scalar: Scalar) -> Self {
        self.scalars.push(scalar);
        self
    }

    /// [`raw_scalar`](Self::raw_scalar), from a type and the bits of a value.
    pub fn scalar_bits(self, data_type: DataType, bits: u64) -> Self {
        self.raw_scalar(Scalar {
            bits: bits & (u64::MAX >> (64 - 8 * data_type.size())),
            data_type: data_type as u64,
        })
    }

    /// Makes the task fail, since tensor number `index` is the output of a run that failed with `cause`.
    pub fn with_failed_input(mut self, index: usize, cause: &str) -> Self {
        self.failed_input = Some((index, cause.into()));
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

    /// Claims the tensors for a task of `worker`.
    pub(crate) fn hold(self, worker: WorkerId) -> Result<Held> {
        if let Some((0, label)) = self.labels.first() {
            return Err(Error::invalid(format_args!(
                "the label {label:?} comes before any tensor argument; add the tensor first"
            )));
        }
        let is_lost =
            |(tensor, access): (&Tensor, Access)| access.writes() && tensor.is_read_only();
        if let Some(index) = self.uses().position(is_lost) {
            return Err(Error::invalid(format_args!(
                "tensor {index}{} of a task is written, but it is an input of the task above, \
                 so the write would be lost; make it an inout there",
                label_suffix(self.label_of(index))
            )));
        }
        for (index, tensor) in self.tensors.iter().enumerate() {
            let undo = |_: &Error| self.tensors[..index].iter().for_each(Tensor::release);
            tensor.hold(worker).inspect_err(undo)?;
        }
        Ok(Held {
            args: self,
            fate: None,
        })
    }
}

/// Refuses a task that writes bytes which it also has through another argument. No edge can order
/// those two uses.
pub(crate) fn check_apart<'a>(members: impl Iterator<Item = &'a Args> + Clone) -> Result<()> {
    check_uses_apart(members, |access| access != Access::Untracked)
}

/// The same for a job of a child, which gets a copy of each argument: of an untracked one too.
pub(crate) fn check_copies_apart(args: &Args) -> Result<()> {
    match args.access.contains(&Access::Untracked) {
        true => check_uses_apart([args].into_iter(), |_| true),
        false => Ok(()),
    }
}

fn check_uses_apart<'a>(
    members: impl Iterator<Item = &'a Args> + Clone,
    counts: fn(Access) -> bool,
) -> Result<()> {
    let mut uses = Vec::new();
    for (member, args) in members.clone().enumerate() {
        let tracked = (args.uses().enumerate())
            .filter(|(_, (tensor, access))| counts(*access) && tensor.byte_len() > 0);
        uses.extend(
            tracked.map(|(index, (it, access))| (it.region().bounds(), access, (member, index))),
        );
    }
    uses.sort_unstable_by_key(|(region, ..)| region.start);
    // The furthest end of any use so far, and of any write.
    let mut used = None;
    let mut written = None;
    for (region, access, this) in uses {
        let rival = if access.writes() { used } else { written };
        if let Some((_, other)) = rival.filter(|(end, _)| *end > region.start) {
            let [a, b]: [(usize, usize); 2] = [this.min(other), this.max(other)];
            let [first, second] = [a, b].map(|(member, index)| {
                let label = members
                    .clone()
                    .nth(member)
                    .and_then(|it| it.label_of(index));
                format!("{index}{}", label_suffix(label))
            });
            let which = match a.0 == b.0 {
                true => format!("tensors {first} and {second} of a task"),
                false => format!(
                    "tensor {first} of member {} and tensor {second} of member {}",
                    a.0, b.0
                ),
            };
            return Err(Error::invalid(format_args!(
                "{which} overlap, and one is written; pass it once as inout, or use views that are apart"
            )));
        }
        used = used.max(Some((region.end, this)));
        written = written.max(access.writes().then_some((region.end, this)));
    }
    Ok(())
}

/// The arguments of a task that has not ended. Only tasks of its worker can reach them.
#[derive(Debug)]
pub(crate) struct Held {
    args: Args,
    /// That of its run, from when the run has taken the task until the task has succeeded.
    fate: Option<Arc<Fate>>,
}

/// An argument that a failed run should have written.
#[derive(Debug)]
pub(crate) struct FailedInput {
    pub(crate) index: usize,
    pub(crate) cause: String,
    pub(crate) source: Option<Arc<Fate>>,
}

impl Held {
    /// From now on, dropping it before [`succeed`](Self::succeed) marks its outputs with `fate`.
    pub(crate) fn enter(&mut self, fate: &Arc<Fate>) {
        self.fate = Some(Arc::clone(fate));
    }

    pub(crate) fn succeed(&mut self) {
        self.fate = None;
        // An untracked tensor may have been written only in part.
        let is_whole = |access| matches!(access, Access::Output | Access::InOut);
        let written = self.uses().filter(|(_, access)| is_whole(*access));
        written.for_each(|(tensor, _)| tensor.mark(None));
    }

    /// Why it cannot run as a task of `run`, given the tasks that have ended so far.
    pub(crate) fn failed_input(&self, run: u64) -> Option<FailedInput> {
        if let Some((index, cause)) = &self.args.failed_input {
            return Some(FailedInput {
                index: *index,
                cause: cause.to_string(),
                source: None,
            });
        }
        let mut read = self.uses().enumerate().filter(|(_, (_, it))| it.reads());
        read.find_map(|(index, (tensor, _))| {
            let source = tensor.failed_writer(run)?;
            Some(FailedInput {
                index,
                cause: source.cause(),
                source: Some(source),
            })
        })
    }
}

impl Deref for Held {
    type Target = Args;

    fn deref(&self) -> &Args {
        &self.args
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(fate) = self.fate.as_ref().filter(|it| !it.is_reported()) {
            let written = self.uses().filter(|(_, access)| access.writes());
            written.for_each(|(tensor, _)| tensor.mark(Some(fate)));
        }
        self.tensors.iter().for_each(Tensor::release);
    }
}
