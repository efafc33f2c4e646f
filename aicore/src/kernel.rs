//! The API of safe kernels. As on the chip, a kernel copies tiles from global memory into the
//! core's own, computes there, and copies results back.

use core::cell::Cell;
use core::fmt;
use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use arrayvec::ArrayVec;
use simpler_abi::pmu::Pipe;
use simpler_abi::protocol::{Call, Part, payload};
use simpler_abi::{
    Access, ByteSize, DeviceAddr, Element, MAX_RANK, MAX_TASK_SCALARS, MAX_TASK_TENSORS, Memory,
    Scalar, TensorDescriptor, Word, words_of,
};
use simpler_graph::{Arguments, Error, GlobalMemory, Result, Tensor, descriptor_of};
use zerocopy::{FromBytes, IntoBytes};

/// Tiles start on a cache line, which suits every vector instruction.
const TILE_ALIGN: usize = 64;

/// A kernel. Returning an error, or panicking, fails the run.
pub type KernelFn = fn(&Kernel<'_>) -> Result;

/// How much a section of a kernel does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Amount {
    /// It moves so many bytes.
    Bytes(u64),
    /// It does so many floating-point operations.
    Operations(u64),
    /// Neither.
    Nothing,
}

/// Records a kernel's sections. Sections may nest.
pub trait Probe {
    /// A section begins.
    fn enter(&self, pipe: Pipe, amount: Amount);

    /// The innermost one moves the elements of `view`.
    fn locate(&self, _view: &TensorDescriptor) {}

    /// The kernel is about to load or store the elements of `view`, at `site` of its source.
    fn transfer(
        &self,
        _view: &TensorDescriptor,
        _is_store: bool,
        _site: &'static Location<'static>,
    ) {
    }

    /// The kernel is about to wait at a barrier.
    fn barrier(&self) {}

    /// Whether the kernel's results are of no use, since its run is only timed.
    fn is_skipped(&self) -> bool {
        false
    }

    /// Whether loads and stores of `view` are then left undone.
    fn leaves_out(&self, _view: &TensorDescriptor) -> bool {
        false
    }

    /// The innermost one ends.
    fn leave(&self);
}

/// The hardware operations behind a [`Kernel`].
pub trait KernelHardware: GlobalMemory {
    /// Keeps the core busy for `duration`.
    fn spend(&self, duration: Duration);

    /// Adds `duration` to what the kernel takes on a clock that models time.
    fn declare_cost(&self, _duration: Duration) {}

    /// Waits until all of the kernel's gang have called this.
    fn barrier(&self) -> Result {
        Ok(())
    }

    /// Which vector core of its cluster this is; 0 on a matrix core.
    fn lane(&self) -> usize {
        0
    }
}

/// A kernel's handle on its arguments and its core.
pub struct Kernel<'call> {
    hw: &'call dyn KernelHardware,
    arguments: Arguments<'call>,
    part: Part,
    probe: Option<&'call dyn Probe>,
    /// What is left of the core's own memory.
    local: Cell<&'call mut [u8]>,
}

/// What a core offers the kernel that it runs.
pub struct KernelContext<'a> {
    /// The core's hardware.
    pub hw: &'a dyn KernelHardware,
    /// The recorder of the kernel's sections, if there is one.
    pub probe: Option<&'a dyn Probe>,
    /// The core's own memory.
    pub local: &'a mut [u8],
}

impl fmt::Debug for KernelContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelContext").finish_non_exhaustive()
    }
}

/// Calls `function` on `arguments`, as `part` of its task.
#[inline]
pub fn call_kernel(
    function: KernelFn,
    context: KernelContext<'_>,
    arguments: Arguments<'_>,
    part: Part,
) -> Result {
    function(&Kernel {
        hw: context.hw,
        arguments,
        part,
        probe: context.probe,
        local: Cell::new(context.local),
    })
}

/// Calls `function` on the arguments that `kernel_entry` would receive from `payload`.
///
/// # Safety
/// A scheduler filled the payload, in the arena at `arena`, for a task that has not finished.
#[inline]
pub unsafe fn call_kernel_from_payload(
    function: KernelFn,
    context: KernelContext<'_>,
    call: Call,
    memory: &(impl Memory + ?Sized),
    arena: DeviceAddr,
    payload: Word,
) -> Result {
    let arg = |index: u16| memory.load(payload + payload::ARGS + index.into(), Relaxed);
    let mut tensors = ArrayVec::<TensorDescriptor, MAX_TASK_TENSORS>::new();
    for index in 0..call.tensors {
        let at = Word::at(DeviceAddr(arg(index)), arena);
        memory.observe(at, words_of::<TensorDescriptor>());
        tensors.push(memory.read(at));
    }
    let mut scalars = ArrayVec::<Scalar, MAX_TASK_SCALARS>::new();
    for index in 0..call.scalars {
        scalars.push(Scalar::unpack(
            arg(call.tensors + index),
            call.scalar_types,
            index.into(),
        ));
    }
    // SAFETY: the orchestrator wrote these descriptors from valid tensors of this run.
    let arguments = unsafe { Arguments::new(&tensors, &scalars) };
    call_kernel(
        function,
        context,
        arguments,
        memory.read(payload + payload::PART),
    )
}

impl<'call> Kernel<'call> {
    /// The task's tensor `index`.
    #[inline]
    #[track_caller]
    pub fn tensor(&self, index: usize) -> Result<Tensor<'call>> {
        self.arguments.tensor(index)
    }

    /// All of the task's tensors: `let [a, b, sum] = k.tensors()?`.
    #[inline]
    #[track_caller]
    pub fn tensors<const N: usize>(&self) -> Result<[Tensor<'call>; N]> {
        self.arguments.tensors()
    }

    /// How many tensors the task has.
    #[inline]
    pub fn tensor_count(&self) -> usize {
        self.arguments.tensor_count()
    }

    /// The task's scalar `index`, which must have been given as a `T`.
    #[inline]
    #[track_caller]
    pub fn scalar<T: Element>(&self, index: usize) -> Result<T> {
        self.arguments.scalar(index)
    }

    /// A tile of `len` zeros in the core's own memory. Tiles last until the kernel returns.
    #[inline]
    #[track_caller]
    pub fn tile<T: Element>(&self, len: usize) -> Result<&'call mut [T]> {
        let tile = self.reserve::<T>(len)?;
        tile.as_mut_bytes().fill(0);
        Ok(tile)
    }

    /// Copies `tensor` into a new tile, in row-major order.
    #[inline]
    #[track_caller]
    pub fn load<T: Element>(&self, tensor: &Tensor<'_>) -> Result<&'call mut [T]> {
        let tile = self.reserve(tensor.len())?;
        self.load_into(tensor, tile)?;
        Ok(tile)
    }

    /// Copies `tensor` into `tile`, which must have as many elements, in row-major order.
    #[inline]
    #[track_caller]
    pub fn load_into<T: Element>(&self, tensor: &Tensor<'_>, tile: &mut [T]) -> Result {
        check_fit(tensor, tile)?;
        if let Some(probe) = self.probe {
            probe.transfer(descriptor_of(tensor), false, Location::caller());
        }
        self.section(Pipe::Mte2, Amount::Bytes(size_of_val(tile) as u64), || {
            self.transfer(tensor, |addr, range| {
                // SAFETY: every run of a `Tensor` lies in its buffer.
                unsafe { self.hw.read_global(addr, tile[range].as_mut_bytes()) }
            })
        });
        Ok(())
    }

    /// Copies `tile` to `tensor`, which must have as many elements and not be an input.
    #[inline]
    #[track_caller]
    pub fn store<T: Element>(&self, tensor: &Tensor<'_>, tile: &[T]) -> Result {
        check_fit(tensor, tile)?;
        if descriptor_of(tensor).access == Access::Input as u8 {
            return Err(Error::new(
                "cannot store to a tensor that the task added as an input",
            ));
        } else if descriptor_of(tensor).is_read_only != 0 {
            return Err(Error::new(
                "cannot store to a tensor that the run was given as an input",
            ));
        }
        if let Some(probe) = self.probe {
            probe.transfer(descriptor_of(tensor), true, Location::caller());
        }
        self.section(Pipe::Mte3, Amount::Bytes(size_of_val(tile) as u64), || {
            self.transfer(tensor, |addr, range| {
                // SAFETY: every run of a `Tensor` lies in its buffer.
                unsafe { self.hw.write_global(addr, tile[range].as_bytes()) }
            })
        });
        Ok(())
    }

    /// Calls `copy` with each contiguous run of `tensor`, within the section of a load or a store.
    #[inline]
    fn transfer(&self, tensor: &Tensor<'_>, copy: impl FnMut(DeviceAddr, core::ops::Range<usize>)) {
        let view = descriptor_of(tensor);
        self.probe.inspect(|it| it.locate(view));
        if !self.probe.is_some_and(|it| it.leaves_out(view)) {
            for_each_run(view, copy);
        }
    }

    /// Whether the run is only timed, and nothing will use this kernel's results. Its loads and stores
    /// of large tensors then move nothing, and it may leave out the work within its sections.
    #[inline]
    pub fn is_skipped(&self) -> bool {
        self.probe.is_some_and(|it| it.is_skipped())
    }

    /// Does `work`, and marks it as a section of `pipe` for the simulator's virtual clock, PMU and
    /// core swimlane. Loads and stores mark themselves. With none of those, this only does the work.
    #[inline]
    pub fn section<T>(&self, pipe: Pipe, amount: Amount, work: impl FnOnce() -> T) -> T {
        self.probe.inspect(|probe| probe.enter(pipe, amount));
        let result = work();
        self.probe.inspect(|probe| probe.leave());
        result
    }

    /// Which of the task's [blocks](simpler_graph::Task::blocks) this is, from 0.
    #[inline]
    pub fn block_index(&self) -> usize {
        self.part.block.into()
    }

    /// How many blocks the task has.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.part.blocks.into()
    }

    /// Which vector core of its cluster this runs on, 0 or 1. On a matrix core it is 0.
    pub fn lane(&self) -> usize {
        self.hw.lane()
    }

    /// Waits until every kernel that is sure to run beside this one has got here too: the lanes of
    /// its block, or of all blocks if they [start together](simpler_graph::Task::sync_start). What
    /// they stored before can be loaded after. It is an error if one of them has returned.
    #[track_caller]
    pub fn barrier(&self) -> Result {
        self.probe.inspect(|it| it.barrier());
        match self.hw.barrier() {
            Ok(()) => Ok(()),
            Err(error) => Err(Error::new(error)),
        }
    }

    /// Says how long the kernel would take on an NPU; several calls add up. The simulator's virtual
    /// clock then takes that in place of the price of its sections. Elsewhere it does nothing.
    #[inline]
    pub fn declare_cost(&self, duration: Duration) {
        self.hw.declare_cost(duration);
    }

    /// Keeps the core busy for `duration`, to stand in for real work. On the virtual clock it is
    /// [`declare_cost`](Self::declare_cost).
    #[inline]
    pub fn spend(&self, duration: Duration) {
        self.hw.spend(duration);
    }

    #[inline]
    #[track_caller]
    fn reserve<T: Element>(&self, len: usize) -> Result<&'call mut [T]> {
        let free = self.local.take();
        let padding = free.as_ptr().align_offset(TILE_ALIGN).min(free.len());
        let free = &mut free[padding..];
        match <[T]>::mut_from_prefix_with_elems(free, len) {
            Ok((tile, rest)) => {
                self.local.set(rest);
                Ok(tile)
            }
            Err(error) => {
                let free = error.into_src();
                let left = ByteSize(free.len() as u64);
                self.local.set(free);
                Err(Error::new(format_args!(
                    "a tile of {len} {} elements exceeds the {left} left on the core; \
                     work in pieces with load_into",
                    T::DATA_TYPE
                )))
            }
        }
    }
}

impl fmt::Debug for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").finish_non_exhaustive()
    }
}

#[inline]
#[track_caller]
fn check_fit<T: Element>(tensor: &Tensor<'_>, tile: &[T]) -> Result {
    if tensor.data_type() == T::DATA_TYPE && tensor.len() == tile.len() {
        return Ok(());
    }
    let len = tile.len();
    let data_type = T::DATA_TYPE;
    Err(Error::new(format_args!(
        "a tile of {len} {data_type} elements does not match a tensor that is {tensor:?}"
    )))
}

/// Calls `copy` with each contiguous run of `tensor`: its address, and its row-major positions.
#[inline]
fn for_each_run(
    tensor: &TensorDescriptor,
    mut copy: impl FnMut(DeviceAddr, core::ops::Range<usize>),
) {
    let first = tensor.first_element();
    if tensor.is_contiguous != 0 {
        return copy(first, 0..tensor.extent as usize);
    }
    let lengths = tensor.lengths();
    let steps = tensor.steps();
    let (outer, run) = match steps {
        [outer @ .., 1] => (outer.len(), lengths[outer.len()] as usize),
        _ => (steps.len(), 1),
    };
    let size = tensor.element().size() as u64;
    let mut index = [0; MAX_RANK];
    let mut offset = 0;
    let mut position = 0;
    loop {
        copy(first.offset(offset * size), position..position + run);
        position += run;
        let Some(dim) = (0..outer).rfind(|&dim| index[dim] + 1 < lengths[dim]) else {
            return;
        };
        for inner in dim + 1..outer {
            offset -= u64::from(core::mem::take(&mut index[inner])) * u64::from(steps[inner]);
        }
        index[dim] += 1;
        offset += u64::from(steps[dim]);
    }
}
