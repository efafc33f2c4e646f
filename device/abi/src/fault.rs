//! Status codes, and the record in which a run's first fault travels to the host.

use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::{Layout, Memory, TaskId, TaskLabel, Text, words_of};

/// Why a run failed on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// One scope holds more tasks than its ring's window.
    ScopeDeadlock = 1,
    /// Open scopes need more heap than their ring has.
    HeapRingDeadlock = 2,
    /// Several scopes together hold more tasks than their ring's window, and none can be reclaimed.
    FlowControlDeadlock = 3,
    /// A task has more producers in open scopes than its ring's dependency pool holds.
    DepPoolOverflow = 4,
    /// The orchestration misused the runtime.
    InvalidArgs = 5,
    /// A task with a synchronised start has more blocks than the run has cores.
    RequireSyncStartInvalid = 7,
    /// The orchestration waits for a task that cannot start until it has returned.
    TensorWaitTimeout = 8,
    /// The orchestration returned an error of its own, or panicked.
    ExplicitOrchFatal = 9,
    /// The table of written views could not grow.
    TensormapOverflow = 11,
    /// Nothing moved for the scheduler timeout.
    SchedulerTimeout = 100,
    /// A kernel returned an error or panicked.
    KernelFault = 200,
    /// A core or the host broke the launch protocol.
    ProtocolViolation = 201,
}

const STATUSES: [(Status, &str); 12] = [
    (Status::ScopeDeadlock, "SCOPE_DEADLOCK"),
    (Status::HeapRingDeadlock, "HEAP_RING_DEADLOCK"),
    (Status::FlowControlDeadlock, "FLOW_CONTROL_DEADLOCK"),
    (Status::DepPoolOverflow, "DEP_POOL_OVERFLOW"),
    (Status::InvalidArgs, "INVALID_ARGS"),
    (
        Status::RequireSyncStartInvalid,
        "REQUIRE_SYNC_START_INVALID",
    ),
    (Status::TensorWaitTimeout, "TENSOR_WAIT_TIMEOUT"),
    (Status::ExplicitOrchFatal, "EXPLICIT_ORCH_FATAL"),
    (Status::TensormapOverflow, "TENSORMAP_OVERFLOW"),
    (Status::SchedulerTimeout, "SCHEDULER_TIMEOUT"),
    (Status::KernelFault, "KERNEL_FAULT"),
    (Status::ProtocolViolation, "PROTOCOL_VIOLATION"),
];

impl Status {
    /// The status with this code, if there is one.
    pub fn from_code(code: u32) -> Option<Self> {
        STATUSES
            .iter()
            .map(|row| row.0)
            .find(|status| status.code() == code)
    }

    /// Its number.
    pub const fn code(self) -> u32 {
        self as u32
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = STATUSES
            .iter()
            .find(|row| row.0 == *self)
            .map_or("", |row| row.1);
        write!(f, "status {}, SIMPLER_ERROR_{name}", self.code())
    }
}

/// What the scheduler saw when it timed out; the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stall {
    /// A task is on a core.
    Kernel = 1,
    /// A task is ready, but every core is idle.
    Ready = 3,
    /// Only waiting tasks remain.
    Waiting = 4,
    /// The orchestration function has not returned.
    Orchestration = 5,
    /// A core did not answer the handshake or the exit command.
    Core = 99,
}

impl Stall {
    /// The stall with this code, if there is one.
    pub fn from_code(code: u32) -> Option<Self> {
        [
            Self::Kernel,
            Self::Ready,
            Self::Waiting,
            Self::Orchestration,
            Self::Core,
        ]
        .into_iter()
        .find(|stall| *stall as u32 == code)
    }
}

/// Everything known about a fault. Which fields mean something depends on the status.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Fault {
    /// A [`Status`] code.
    pub status: u32,
    /// A [`Stall`] code.
    pub stall: u32,
    /// The task at fault.
    pub task: u64,
    /// Its function id.
    pub kernel: u32,
    /// The core it was on.
    pub core: u32,
    /// The ring that is too small.
    pub ring: u64,
    /// What the ring would have to hold; for a timeout, the tasks submitted.
    pub needed: u64,
    /// What the ring holds; for a timeout, the tasks finished.
    pub capacity: u64,
    /// The label of the task that was being submitted. That of a running task is in the arena.
    pub label: TaskLabel,
    /// `file:line` in the user's source, if known.
    pub site: Text<96>,
    /// What went wrong, where the numbers do not say.
    pub message: Text<368>,
}

/// The latch's first word: nothing, a writer at work, or a whole record.
const CLEAR: u64 = 0;
const CLAIMED: u64 = 1;

impl Fault {
    /// The value of [`Layout::FAULT_STATE`] once the record behind it is whole.
    pub const LATCHED: u64 = 2;

    /// A fault with no details.
    pub fn new(status: Status) -> Self {
        Self {
            status: status.code(),
            task: TaskId::NONE.to_bits(),
            ..Self::new_zeroed()
        }
    }

    /// Adds a message.
    #[must_use]
    pub fn saying(self, message: impl fmt::Display) -> Self {
        Self {
            message: Text::new(message),
            ..self
        }
    }

    /// Adds the place in the user's source.
    #[must_use]
    pub fn at_line(self, file: &str, line: u32) -> Self {
        let file = &file[file.ceil_char_boundary(file.len().saturating_sub(80))..];
        Self {
            site: Text::new(format_args!("{file}:{line}")),
            ..self
        }
    }

    /// The message, after the label of the task that it is about.
    pub fn reason(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            if let Some(label) = self.label.get() {
                write!(f, "task {label:?}: ")?;
            }
            f.write_str(self.message.as_str())
        })
    }

    /// Stops the run with this fault, unless another came first.
    #[cold]
    pub fn latch(&self, memory: &(impl Memory + ?Sized)) {
        if memory
            .compare_and_swap(Layout::FAULT_STATE, CLEAR, CLAIMED)
            .is_ok()
        {
            memory.write(Layout::FAULT, self);
            memory.publish_to_host(Layout::FAULT, words_of::<Self>());
            memory.store(Layout::FAULT_STATE, Self::LATCHED, Release);
            memory.publish_to_host(Layout::FAULT_STATE, 1);
        }
    }

    /// Stops the run if the host has cancelled it. The fault has no status: the host knows why.
    pub fn latch_if_cancelled(memory: &(impl Memory + ?Sized)) {
        memory.observe_from_host(Layout::CANCEL, 1);
        if memory.load(Layout::CANCEL, Relaxed) != 0 {
            Self::new_zeroed()
                .saying("the host cancelled it")
                .latch(memory);
        }
    }

    /// Whether the run is to stop.
    #[inline]
    pub fn is_raised(memory: &(impl Memory + ?Sized)) -> bool {
        memory.load(Layout::FAULT_STATE, Relaxed) != CLEAR
    }

    /// The run's fault, once its record is whole.
    pub fn latched(memory: &(impl Memory + ?Sized)) -> Option<Self> {
        (memory.load(Layout::FAULT_STATE, Acquire) == Self::LATCHED)
            .then(|| memory.read(Layout::FAULT))
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicU64;

    use super::*;

    #[test]
    fn the_first_fault_wins() {
        let memory = &[const { AtomicU64::new(0) }; 256][..];
        assert!(!Fault::is_raised(memory));
        Fault::new(Status::KernelFault)
            .saying("first")
            .latch(memory);
        Fault::new(Status::InvalidArgs)
            .saying("second")
            .latch(memory);
        let fault = Fault::latched(memory).unwrap();
        assert_eq!((fault.status, fault.message.as_str()), (200, "first"));
    }
}
