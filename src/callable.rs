//! Builds a callable from Rust functions.

use std::sync::Arc;

use simpler_host::KernelCode;
use simpler_sim::Entry;

use crate::CoreKind;
use crate::device::{KernelFn, OrchestrationFn};

/// An orchestration function with its kernels, for [`Worker::register`](crate::Worker::register).
///
/// Tasks name a kernel by its function id, which must be unique and below 1024. Names appear in
/// errors and traces.
#[derive(Clone, Debug)]
#[must_use]
pub struct Callable(simpler_host::Callable);

impl Callable {
    /// A callable with no kernels yet.
    pub fn new(name: impl Into<String>, orchestration: OrchestrationFn) -> Self {
        Self(simpler_host::Callable {
            name: name.into(),
            orchestration: Arc::new(Entry::Orchestration(orchestration)),
            kernels: Vec::new(),
        })
    }

    /// Adds a kernel for cores of `kind`.
    pub fn kernel(
        self,
        id: u16,
        name: impl Into<String>,
        kind: CoreKind,
        kernel: KernelFn,
    ) -> Self {
        self.with(id, name.into(), kind, Entry::Kernel(kernel))
    }

    /// Adds a kernel in the C calling convention, `void kernel_entry(int64_t *args)`.
    ///
    /// # Safety
    /// For every task that names it, `entry` must be sound to call from any thread, and write
    /// nothing on the device but that task's tensors.
    pub unsafe fn c_kernel(
        self,
        id: u16,
        name: impl Into<String>,
        kind: CoreKind,
        entry: unsafe extern "C" fn(args: *mut u64),
    ) -> Self {
        self.with(id, name.into(), kind, Entry::Foreign(entry))
    }

    fn with(mut self, id: u16, name: String, kind: CoreKind, entry: Entry) -> Self {
        self.0.kernels.push(KernelCode {
            id,
            name,
            kind,
            code: Arc::new(entry),
        });
        self
    }
}

#[doc(hidden)]
impl From<Callable> for simpler_host::Callable {
    fn from(callable: Callable) -> Self {
        callable.0
    }
}

#[doc(hidden)]
impl From<simpler_workloads::Program> for Callable {
    fn from(program: simpler_workloads::Program) -> Self {
        let callable = Self::new(program.name, program.orchestration);
        let add = |callable: Self, &(id, name, kind, code)| callable.kernel(id, name, kind, code);
        program.kernels.iter().fold(callable, add)
    }
}
