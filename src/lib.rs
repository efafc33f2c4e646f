//! A task runtime, simulator and profiler for Huawei Ascend NPUs.
//!
//! You write *kernels*, and an *orchestration* function that submits them as tasks, both with the
//! types in [`device`]. The runtime infers the dependencies from the tensors that tasks touch.
//! A [`Worker`] runs the pair as a [`Callable`]; a [`Session`] records its runs, and reports on them.
//!
//! ```
#![doc = include_str!("../examples/saxpy.rs")]
//! ```

#[cfg(not(any(feature = "sim", feature = "onboard")))]
compile_error!("simpler needs a backend: turn on the `sim` or the `onboard` feature");

pub mod analysis;
pub mod binding;
mod callable;
#[cfg(feature = "cli")]
mod case;
mod children;
#[cfg(feature = "cli")]
pub mod cli;
mod compare;
mod devices;
#[cfg(feature = "cli")]
mod doctor;
mod logger;
mod meter;
pub mod node;
#[cfg(feature = "cli")]
mod observer;
mod platform;
#[cfg(feature = "cli")]
mod replay;
mod session;
mod sources;

pub use half::{bf16, f16};
pub use simpler_abi::{CoreKind, DataType, Element, Stall, Status, TaskId};
pub use simpler_analysis::Language;
pub use simpler_capture::log::Level as LogLevel;
pub use simpler_host::recording::Record;
pub use simpler_host::sink::set_log_level;
pub use simpler_host::sink::spans::Span;
pub use simpler_host::{
    Args, CallConfig, CallableHandle, DeviceBuffer, Diagnostic, Diagnostics, Error, Outcome,
    Progress, Resource, Result, RunHandle, Runtime, RuntimeEnv, Scheduler, SimClock, Worker,
    WorkerConfig,
};

pub use callable::Callable;
pub use compare::{Tolerance, compare};
pub use logger::start_log;
pub use platform::{Platform, PlatformChoice};
pub use session::{Recorded, Session, SessionConfig};
pub use simpler_toolchain::Error as CompileError;
pub use sources::Sources;

/// What the simulator's checks find in kernels: see [`Error::findings`] and [`Outcome::findings`].
pub mod findings {
    pub use simpler_capture::findings::{
        Access, Element, Finding, Kind, Severity, SourceLine, Task, UnknownKind,
    };
}

/// What kernels and orchestration functions are written against. None of it needs `std`.
pub mod device {
    pub use simpler_abi::Comparison;
    pub use simpler_abi::pmu::Pipe;
    pub use simpler_aicore::{Amount, Kernel, KernelFn};
    pub use simpler_graph::{
        Error, Orchestration, OrchestrationFn, Result, Submitted, Task, Tensor,
    };
}
