//! The description of one task.

use alloc::vec::Vec;
use core::fmt;
use core::mem::ManuallyDrop;

use arrayvec::ArrayVec;
use simpler_abi::{
    Access, Comparison, DataType, Element, MAX_RANK, MAX_TASK_SCALARS, MAX_TASK_TENSORS, Scalar,
    TaskForm, TaskId, TaskLabel, TaskOptions, phase,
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

/// The first value of every element of a new output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    /// Which of the task's new outputs.
    pub(crate) output: usize,
    pub(crate) bits: u64,
}

/// A kernel and its arguments, for [`Orchestration::submit`](crate::Orchestration::submit).
///
/// The kernel sees tensors and scalars in the order they were added, each numbered from 0.
/// How a tensor is added decides what the task waits for:
///
/// | Added with | Waits for earlier | Is waited for by later |
/// | --- | --- | --- |
/// | [`input`](Self::input) | writers | writers |
/// | [`inout`](Self::inout), [`output_existing`](Self::output_existing) | readers and writers | readers and writers |
/// | [`output`](Self::output) | | users |
/// | [`no_dep`](Self::no_dep) | | |
///
/// So the result is that of running the tasks one by one. A task always waits for the tasks that
/// allocated its tensors.
#[derive(Debug)]
pub struct Task<'a> {
    pub(crate) form: TaskForm,
    /// It has nothing to drop, and saying so lets a task borrow views made in the same statement.
    pub(crate) args: ManuallyDrop<ArrayVec<Arg<'a>, MAX_TASK_TENSORS>>,
    pub(crate) scalars: ArrayVec<Scalar, MAX_TASK_SCALARS>,
    pub(crate) after: Vec<TaskId>,
    pub(crate) options: TaskOptions,
    /// An element, and what it is compared with.
    pub(crate) predicate: Option<(&'a Tensor<'a>, i64)>,
    pub(crate) fills: Vec<Fill>,
    /// For the args dump: a bit for each tensor, and above those one for each scalar.
    pub(crate) marks: u64,
    pub(crate) label: Option<TaskLabel>,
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
            options: TaskOptions::default(),
            predicate: None,
            fills: Vec::new(),
            marks: 0,
            label: None,
            problem: None,
        }
    }

    /// A task that runs the given kernels, each on its lane of one cluster.
    #[inline]
    fn on_lanes(kernels: [Option<u16>; 3]) -> Self {
        let mut task = Self::new(TaskForm {
            kernels: kernels.map(|id| id.unwrap_or(TaskForm::UNUSED)),
            blocks: 1,
        });
        if kernels.contains(&Some(TaskForm::UNUSED)) {
            task.refuse("the callable has no kernel with function id 65535");
        }
        task
    }

    /// Runs the kernel with function id `kernel` on a matrix core.
    #[inline]
    pub fn aic(kernel: u16) -> Self {
        Self::on_lanes([Some(kernel), None, None])
    }

    /// Runs the kernel with function id `kernel` on a vector core.
    #[inline]
    pub fn aiv(kernel: u16) -> Self {
        Self::on_lanes([None, Some(kernel), None])
    }

    /// Runs a kernel on each of two or three cores of one cluster: its matrix core, and its first
    /// and second vector core. They get the same arguments, run at once, and may wait for each
    /// other. With one kernel it is [`aic`](Self::aic) or [`aiv`](Self::aiv).
    pub fn mix(aic: Option<u16>, aiv0: Option<u16>, aiv1: Option<u16>) -> Self {
        let mut task = match (aic, aiv0) {
            (None, None) => Self::on_lanes([None, aiv1, None]),
            _ => Self::on_lanes([aic, aiv0, aiv1]),
        };
        if task.form == TaskForm::DUMMY {
            task.refuse("a MIX task needs a kernel; one without any is a dummy");
        }
        task
    }

    /// Runs nothing, but waits and is waited for like any task.
    #[inline]
    pub fn dummy() -> Self {
        Self::new(TaskForm::DUMMY)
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

    /// Adds a tensor that the kernel overwrites.
    #[inline]
    pub fn output_existing(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::OutputExisting, tensor))
    }

    /// Adds a tensor whose uses the caller orders itself.
    #[inline]
    pub fn no_dep(&mut self, tensor: &'a Tensor<'_>) -> &mut Self {
        self.push(Arg::Existing(Access::NoDep, tensor))
    }

    /// Adds a new tensor for the kernel to fill. It starts with arbitrary contents, which in the
    /// simulator are NaNs. It lasts at least until the current [scope](crate::Orchestration::scope) ends.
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

    /// Adds a new [`output`](Self::output) whose elements all start as `value`.
    pub fn output_filled<T: Element>(&mut self, value: T, shape: &[usize]) -> &mut Self {
        self.output(T::DATA_TYPE, shape)
            .fill_last(Scalar::of(value).bits)
    }

    pub(crate) fn fill_last(&mut self, bits: u64) -> &mut Self {
        let outputs = self
            .args
            .iter()
            .filter(|arg| matches!(arg, Arg::New { .. }));
        self.fills.extend(
            outputs
                .count()
                .checked_sub(1)
                .map(|output| Fill { output, bits }),
        );
        self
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

    /// Names the task in errors and in `deps.json`, and so in reports and traces. Any number of tasks
    /// may share a label, and its new outputs start with it too.
    ///
    /// A label of up to 64 bytes is kept whole. A longer one is cut, and ends in `~` and a hash of the
    /// whole. `format_args!("layer{i}")` makes a label without allocating.
    pub fn label(&mut self, label: impl fmt::Display) -> &mut Self {
        self.set_label(TaskLabel::label(label))
    }

    pub(crate) fn set_label(&mut self, label: TaskLabel) -> &mut Self {
        self.label = Some(label).filter(|label| *label != TaskLabel::EMPTY);
        self
    }

    /// Makes the task wait for earlier tasks, whatever tensors they use.
    pub fn after(&mut self, tasks: impl IntoIterator<Item = TaskId>) -> &mut Self {
        self.after.extend(tasks);
        self
    }

    /// Runs `count` copies of the task, from 1 to 32767, each of which is told its index. They may
    /// outnumber the cores, and then run in waves. The task finishes when all have.
    pub fn blocks(&mut self, count: usize) -> &mut Self {
        match u16::try_from(count) {
            _ if self.form.lanes().next().is_none() => {
                self.refuse("a task without a kernel has no blocks")
            }
            Ok(blocks @ 1..=TaskForm::MAX_BLOCKS) => {
                self.form.blocks = blocks;
                self
            }
            _ => self.refuse("a task has from 1 to 32767 blocks"),
        }
    }

    /// Starts no block until every block has its cores, so that all may wait for each other. There
    /// must be cores for all: see [`Orchestration::clusters`](crate::Orchestration::clusters).
    pub fn sync_start(&mut self) -> &mut Self {
        self.options.sync_start = 1;
        self
    }

    /// Runs the task only if the one element of `element`, read as a signed integer when the task
    /// is ready, compares so with `target`. Otherwise it finishes at once, and its consumers go on.
    ///
    /// The element is ordered like an [`input`](Self::input), but the kernel does not receive it.
    pub fn predicate(
        &mut self,
        element: &'a Tensor<'_>,
        comparison: Comparison,
        target: i64,
    ) -> &mut Self {
        self.predicate_by_code(element, comparison as u8, target)
    }

    pub(crate) fn predicate_by_code(
        &mut self,
        element: &'a Tensor<'_>,
        comparison: u8,
        target: i64,
    ) -> &mut Self {
        if element.len() != 1 || !(1..=TaskOptions::LAST_COMPARISON).contains(&comparison) {
            return self.refuse("a predicate needs a view of one element, and a comparison");
        }
        self.options.comparison = comparison;
        self.predicate = Some((element, target));
        self.options.element_size = element.data_type().size() as u8;
        self
    }

    /// Counts the task in timing slot 0 to 15. Each slot becomes a `task_slot_N` span, from the
    /// first dispatch to the last finish of its tasks, with no diagnostic on.
    pub fn timing_slot(&mut self, slot: usize) -> &mut Self {
        if slot >= phase::TASK_SLOTS {
            return self.refuse("timing slots go from 0 to 15");
        }
        self.options.timing_slot = slot as u8 + 1;
        self
    }

    /// Marks the tensor added last for the args dump, whose levels 1 and 3 take only marked ones.
    pub fn dump_tensor(&mut self) -> &mut Self {
        self.mark(self.args.len(), 0)
    }

    /// Marks the scalar added last for the args dump.
    pub fn dump_scalar(&mut self) -> &mut Self {
        self.mark(self.scalars.len(), MAX_TASK_TENSORS)
    }

    fn mark(&mut self, added: usize, first_bit: usize) -> &mut Self {
        let Some(index) = added.checked_sub(1) else {
            return self.refuse("an argument is marked for the dump after it is added");
        };
        self.marks |= 1 << (first_bit + index);
        self
    }

    /// Hints that its consumers may be placed on cores before it has finished. The hint is recorded
    /// in `deps.json`; the schedulers do not act on it.
    pub fn allow_early_resolve(&mut self) -> &mut Self {
        self.options.early_resolve = 1;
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
