//! Builds a callable: from Rust functions for the simulator, or from compiled files.

use std::path::PathBuf;

use simpler_host::{Code, CodeFile, KernelCode};

use crate::CoreKind;
use crate::children::link_entry;
use crate::device::{KernelFn, OrchestrationFn};
use crate::findings::Kind;

/// An orchestration function with its kernels, for [`Worker::register`](crate::Worker::register).
///
/// Tasks name a kernel by its function id, which must be unique and below 1024. Names appear in
/// errors and traces.
///
/// One that has any file or [`c_kernel`](Self::c_kernel) is simulated in a child process, where its Rust
/// functions do not see this process's statics, unless [`in_process`](crate::WorkerConfig::in_process) is set.
#[derive(Clone, Debug)]
#[must_use]
pub struct Callable(simpler_host::Callable);

impl Callable {
    /// A callable for the simulator, with no kernels yet.
    pub fn new(name: impl Into<String>, orchestration: OrchestrationFn) -> Self {
        Self::of(name.into(), Code::Orchestration(orchestration))
    }

    /// A callable whose orchestration function is `symbol` in a shared library. That is one for this
    /// machine in the simulator and with `host_build_graph`, and otherwise one for an NPU's AICPUs.
    ///
    /// Files are read when the callable is first loaded. To run edited ones, make a new callable.
    ///
    /// # Safety
    /// The library must be sound to load, and `symbol` an orchestration function of it.
    pub unsafe fn from_library(
        name: impl Into<String>,
        library: impl Into<PathBuf>,
        symbol: impl Into<String>,
    ) -> Self {
        link_entry();
        Self::of(
            name.into(),
            CodeFile::new(library.into(), Some(symbol.into())).into(),
        )
    }

    pub(crate) fn of(name: String, orchestration: Code) -> Self {
        Self(simpler_host::Callable {
            name,
            orchestration,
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
        self.with(id, name.into(), kind, Code::Kernel(kernel))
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
        link_entry();
        self.with(id, name.into(), kind, Code::CKernel(entry))
    }

    /// Adds the `kernel_entry` of a file, for cores of `kind`. For the simulator the file is a shared
    /// library. For an NPU, CANN's compiler has built it, and it is linked with `kernel_entry` first.
    ///
    /// # Safety
    /// As for [`c_kernel`](Self::c_kernel).
    pub unsafe fn kernel_file(
        self,
        id: u16,
        name: impl Into<String>,
        kind: CoreKind,
        path: impl Into<PathBuf>,
    ) -> Self {
        link_entry();
        self.with(
            id,
            name.into(),
            kind,
            CodeFile::of_kernel(path.into(), kind).into(),
        )
    }

    /// Has findings of `kind` only be counted, in the kernel that was added last.
    pub fn waive(mut self, kind: Kind) -> Self {
        if let Some(kernel) = self.0.kernels.last_mut() {
            kernel.waived.extend([kind]);
        }
        self
    }

    pub(crate) fn with(mut self, id: u16, name: String, kind: CoreKind, code: Code) -> Self {
        self.0.kernels.push(KernelCode::new(id, name, kind, code));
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
