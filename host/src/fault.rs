//! Turns the fault that a device has latched into an [`Error`].

use std::time::Duration;

use simpler_abi::{Fault, Stall, Status, TaskId};

use crate::findings::CodeSite;
use crate::{Callable, Error, Resource};

/// Its `file:line`. A library that knows only an offset in itself gives that, with the file `+`.
fn site_of(fault: &Fault, callable: &Callable) -> Option<String> {
    let site = fault.site.get()?;
    let Some(offset) = site.strip_prefix("+:") else {
        return Some(site.to_owned());
    };
    let is_kernel = fault.status == Status::KernelFault.code();
    let call = CodeSite {
        func_id: is_kernel.then_some(fault.kernel as u16),
        offset: offset.parse().ok()?,
    };
    callable.source_line(&[call]).map(|line| line.to_string())
}

/// How the messages begin of what `include/simpler/shim.h` catches before it can raise `SIGABRT`.
const ABORTS: [&str; 3] = [
    "it called abort",
    "an assertion failed: ",
    "it threw an exception",
];

impl Error {
    /// Decodes what the device latched during a run of `callable`.
    pub(crate) fn from_fault(fault: &Fault, callable: &Callable, timeout: Duration) -> Self {
        let message = fault.message.as_str();
        let is_abort = ABORTS.iter().any(|it| message.starts_with(it));
        let signal = if is_abort { " (SIGABRT)" } else { "" };
        let message = format!("{message}{signal}");
        let site = site_of(fault, callable);
        let label = fault.label.get().map(str::to_owned);
        let Some(status) = Status::from_code(fault.status) else {
            return Self::device(format_args!("unknown status {}: {message}", fault.status));
        };
        let resource = match status {
            Status::ScopeDeadlock | Status::FlowControlDeadlock => Resource::TaskWindow,
            Status::HeapRingDeadlock => Resource::Heap,
            Status::DepPoolOverflow => Resource::DepPool,
            Status::KernelFault => {
                let kernel = callable.kernel_name(fault.kernel);
                return Self::Kernel {
                    kernel,
                    task: TaskId::from_bits(fault.task),
                    label,
                    core: fault.core,
                    message,
                    site,
                };
            }
            Status::SchedulerTimeout => return Self::from_stall(fault, callable, timeout),
            Status::ProtocolViolation => return Self::device(format_args!("{message} ({status})")),
            _ => {
                let callable = callable.name.clone();
                return Self::Orchestration {
                    status,
                    callable,
                    message: format!("{}{signal}", fault.reason()),
                    site,
                };
            }
        };
        let ring = fault.ring as usize;
        let needed = fault.needed;
        let capacity = fault.capacity;
        Self::RingTooSmall {
            status,
            resource,
            ring,
            needed,
            capacity,
            site,
            whole_graph: Some(message).filter(|cause| !cause.is_empty()),
            label,
        }
    }

    fn from_stall(fault: &Fault, callable: &Callable, timeout: Duration) -> Self {
        let stall = Stall::from_code(fault.stall).unwrap_or(Stall::Core);
        let counts = format!("{} of {} tasks have finished", fault.capacity, fault.needed);
        let detail = match stall {
            Stall::Kernel => format!(
                "kernel {:?} has not returned in task {}{} on core {}, and {counts}",
                callable.kernel_name(fault.kernel),
                TaskId::from_bits(fault.task),
                fault.label.suffix(),
                fault.core
            ),
            Stall::Ready => format!("a task is ready but no core took it, and {counts}"),
            Stall::Waiting => format!("only waiting tasks remain, and {counts}"),
            Stall::Orchestration => {
                format!(
                    "the orchestration of {:?} has not returned, and {counts}",
                    callable.name
                )
            }
            _ => format!("core {} does not answer", fault.core),
        };
        Self::Timeout {
            timeout,
            stall,
            detail,
        }
    }
}
