//! The C table through which an orchestration function in a library reaches the runtime.
//!
//! A library exports its [`Entry`] functions, and [`VERSION_SYMBOL`] as a `uint32_t`. Within one
//! version, structs only grow at their ends, and those that can grow start with their size.
//!
//! A call returns 0, or [`FAILED`] once the run has failed; the runtime already has the reason.
//! Only the thread that called the entry may use the table, and only until the entry returns.

use core::ffi::c_void;

use crate::{Scalar, TaskForm, TaskOptions, TensorDescriptor};

/// The version that this file describes.
pub const VERSION: u32 = 1;
/// The symbol in which a library states the version that it was built for.
pub const VERSION_SYMBOL: &str = "SIMPLER_TABLE_VERSION";
/// The result of a call or an entry that failed.
pub const FAILED: i32 = -1;

/// An orchestration function.
pub type Entry = unsafe extern "C" fn(table: *const Table) -> i32;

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
}

/// The run's arguments, and the runtime's functions. Each takes `runtime` first.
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
    pub submit: unsafe extern "C" fn(*mut c_void, task: &TaskCall, id: &mut u64) -> i32,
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
}
