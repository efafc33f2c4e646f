//! The C tables through which code in a library reaches the runtime: [`Table`] for an orchestration
//! function, and [`CoreTable`] for a kernel in the simulator. `include/simpler/table.h` has both in C.
//!
//! A library exports its functions, and [`VERSION_SYMBOL`] as a `uint32_t`. Within one version,
//! structs only grow at their ends, and those that can grow start with their size.
//!
//! A call returns 0, or [`FAILED`] once the run has failed; the runtime already has the reason.
//! Only the thread that called the entry may use the table, and only until the entry returns.

use core::ffi::c_void;

use crate::{Scalar, TaskForm, TaskLabel, TaskOptions, TensorDescriptor};

/// The version that this file describes.
pub const VERSION: u32 = 1;
/// The symbol in which a library states the version that it was built for.
pub const VERSION_SYMBOL: &str = "SIMPLER_TABLE_VERSION";
/// The result of a call or an entry that failed.
pub const FAILED: i32 = -1;

/// The symbol of an [`OrchestrationShim`].
pub const ORCHESTRATION_SHIM_SYMBOL: &str = "simpler_shim_orchestrate";
/// The symbol of a [`KernelShim`].
pub const KERNEL_SHIM_SYMBOL: &str = "simpler_shim_kernel";
/// The symbol in which a kernel's library may state its [`CoreKind`](crate::CoreKind), as a `uint32_t`.
pub const KIND_SYMBOL: &str = "SIMPLER_KERNEL_KIND";
/// Marks a library built with `include/peer`, whose entry may have a config function beside it.
pub const PEER_SYMBOL: &str = "SIMPLER_PEER_HEADERS";

/// An orchestration function in a library that has no shim.
pub type Entry = unsafe extern "C" fn(table: *const Table) -> i32;

/// What a library in C or C++ has its orchestration functions called through. It stops their
/// exceptions and failed assertions. `config` may be null.
pub type OrchestrationShim =
    unsafe extern "C" fn(table: &Table, entry: *const c_void, config: *const c_void) -> i32;

/// A kernel: `void kernel_entry(int64_t *args)`.
pub type KernelEntry = unsafe extern "C" fn(args: *mut u64);

/// As [`OrchestrationShim`], for a kernel.
pub type KernelShim =
    unsafe extern "C" fn(core: &CoreTable, entry: KernelEntry, args: *mut u64) -> i32;

/// `len` values at `start`, which may be null if there are none.
#[derive(Debug)]
#[repr(C)]
pub struct Slice<T> {
    /// The first value.
    pub start: *const T,
    /// How many.
    pub len: usize,
}

impl<T> From<&[T]> for Slice<T> {
    fn from(values: &[T]) -> Self {
        Self {
            start: values.as_ptr(),
            len: values.len(),
        }
    }
}

/// A place in the library's source.
#[derive(Debug)]
#[repr(C)]
pub struct Source {
    /// UTF-8 that lasts as long as the library.
    pub file: Slice<u8>,
    /// The line.
    pub line: u32,
}

/// One tensor of a task.
#[derive(Debug)]
#[repr(C)]
pub struct TaskTensor {
    /// The view. For a new output it gives the type and shape, and is overwritten with the result;
    /// nothing else is written through it.
    pub tensor: *mut TensorDescriptor,
    /// An [`Access`](crate::Access) code.
    pub access: u8,
    /// Non-zero if a new output's elements are to start as `first_value`.
    pub is_filled: u8,
    /// The bits of that value.
    pub first_value: u64,
}

/// A task to submit.
#[derive(Debug)]
#[repr(C)]
pub struct TaskCall {
    /// The size of this struct.
    pub size: usize,
    /// Its kernels.
    pub form: TaskForm,
    /// What else it asks for. The runtime works out `element_size`, `manual_scope` and `is_dumped` itself.
    pub options: TaskOptions,
    /// Its predicate's element, or null.
    pub element: *const TensorDescriptor,
    /// What that is compared with.
    pub target: i64,
    /// Its arguments that are marked for the dump: bit `i` for tensor `i`, and 32 + `i` for scalar `i`.
    pub marks: u64,
    /// Its tensors.
    pub tensors: Slice<TaskTensor>,
    /// Its scalars.
    pub scalars: Slice<Scalar>,
    /// The ids of tasks that it waits for.
    pub after: Slice<u64>,
    /// Where it is submitted.
    pub source: Source,
    /// Its label, or null. A library from before labels gives a `size` that ends here.
    pub label: *const TaskLabel,
}

/// The run's arguments, and the runtime's functions. Those that act on the run take `runtime` first.
#[derive(Debug)]
#[repr(C)]
pub struct Table {
    /// The size of this struct.
    pub size: u32,
    /// [`VERSION`].
    pub version: u32,
    /// Opaque.
    pub runtime: *mut c_void,
    /// How many clusters the run has.
    pub clusters: u32,
    /// The run's tensors.
    pub tensors: Slice<TensorDescriptor>,
    /// The run's scalars.
    pub scalars: Slice<Scalar>,
    /// Adds a task, and gives its id.
    pub submit: unsafe extern "C" fn(*mut c_void, task: *const TaskCall, id: &mut u64) -> i32,
    /// Opens a scope, which is a manual one if `is_manual` is non-zero.
    pub begin_scope: unsafe extern "C" fn(*mut c_void, is_manual: u32, source: &Source) -> i32,
    /// Closes the innermost scope.
    pub end_scope: unsafe extern "C" fn(*mut c_void),
    /// Waits for the writers of a view's first element, and gives its bits.
    pub read: unsafe extern "C" fn(*mut c_void, &TensorDescriptor, &Source, bits: &mut u64) -> i32,
    /// Waits for the readers and writers of a view's first element, and sets its bits.
    pub write: unsafe extern "C" fn(*mut c_void, &TensorDescriptor, &Source, bits: u64) -> i32,
    /// Fails the run with a [`Status`](crate::Status) code, a message and a `file:line`.
    pub fail: unsafe extern "C" fn(*mut c_void, status: u32, message: Slice<u8>, site: Slice<u8>),
    /// Makes a tensor that has only its address and type a row-major buffer of this shape.
    pub describe:
        unsafe extern "C" fn(*mut c_void, &mut TensorDescriptor, Slice<u32>, &Source) -> i32,
    /// Narrows a view to a box. `shape` and `offset` have a number for each dimension.
    pub view: unsafe extern "C" fn(
        *mut c_void,
        &mut TensorDescriptor,
        shape: *const u32,
        offset: *const u32,
        &Source,
    ) -> i32,
    /// Narrows a dimension of a view to every `step`th index from `start` and below `end`.
    pub slice: unsafe extern "C" fn(
        *mut c_void,
        &mut TensorDescriptor,
        dim: u32,
        start: u32,
        end: u32,
        step: u32,
        &Source,
    ) -> i32,
    /// Puts the dimensions of a view in this order.
    pub permute:
        unsafe extern "C" fn(*mut c_void, &mut TensorDescriptor, Slice<u32>, &Source) -> i32,
    /// Gives a contiguous view this shape.
    pub reshape:
        unsafe extern "C" fn(*mut c_void, &mut TensorDescriptor, Slice<u32>, &Source) -> i32,
    /// Room for the descriptors of a task's outputs, for as long as those can be used. It is null if
    /// there is none.
    pub keep: unsafe extern "C" fn(*mut c_void, count: usize) -> *mut TensorDescriptor,
    /// Lets the tasks move on, for a function that waits for them in a loop of its own.
    pub pause: unsafe extern "C" fn(*mut c_void) -> i32,
    /// Writes a line to the log. The levels go from 1 for an error to 4 for debugging.
    pub log: unsafe extern "C" fn(*mut c_void, level: u32, line: Slice<u8>),
    /// The highest level that is shown.
    pub log_level: u32,
    /// Makes any bytes into a task's label.
    pub make_task_label: unsafe extern "C" fn(text: Slice<u8>, label: *mut TaskLabel),
    /// Makes any bytes into a tensor's label.
    pub label_tensor: unsafe extern "C" fn(text: Slice<u8>, &mut TensorDescriptor),
}

/// What the simulator offers one call of a kernel. Each function takes `core` first.
#[derive(Debug)]
#[repr(C)]
pub struct CoreTable {
    /// The size of this struct.
    pub size: u32,
    /// [`VERSION`].
    pub version: u32,
    /// Opaque.
    pub core: *mut c_void,
    /// How many tensors the task has.
    pub tensors: u32,
    /// How many scalars follow them.
    pub scalars: u32,
    /// Which vector core of its cluster this is; 0 on a matrix core.
    pub lane: u32,
    /// Fails the kernel, as [`Table::fail`] does an orchestration. The status is ignored.
    pub fail: unsafe extern "C" fn(*mut c_void, status: u32, message: Slice<u8>, site: Slice<u8>),
    /// Begins a section on a [`Pipe`](crate::pmu::Pipe). `unit` is 1 for bytes, 2 for operations.
    pub enter: unsafe extern "C" fn(*mut c_void, pipe: u32, unit: u32, amount: u64),
    /// Ends the innermost section.
    pub leave: unsafe extern "C" fn(*mut c_void),
    /// Waits for the kernels that are sure to run beside this one.
    pub barrier: unsafe extern "C" fn(*mut c_void) -> i32,
    /// Adds to what the kernel takes on the virtual clock.
    pub declare_cost: unsafe extern "C" fn(*mut c_void, nanos: u64),
    /// Memory that the cores of the cluster share under `key`. It is zero when the run starts. If
    /// it is null the kernel has failed.
    pub shared: unsafe extern "C" fn(*mut c_void, key: u64, bytes: usize) -> *mut c_void,
    /// Takes a tile event, as `include/simpler/tiles.h` lays it out. It returns 0 if the event's work
    /// is done, 1 if the kernel must do it, or [`FAILED`].
    pub report: unsafe extern "C" fn(*mut c_void, event: *const c_void) -> i32,
    /// Non-zero if the core has the buffers of an a5.
    pub is_a5: u32,
    /// What `include/simpler/sanitize.h` tells of each access; null unless the run is sanitized.
    pub watch: *mut c_void,
}
