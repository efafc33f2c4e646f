//! The records that diagnostics send to the host. Times are counter cycles.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::pmu::Counts;
use crate::protocol::Stamps;
use crate::{Cycles, Scalar, TaskForm, TaskId, TaskLabel, TaskOptions, TensorDescriptor, Text};

/// One task on one core, from swimlane level 1.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct TaskRecord {
    /// The task's id.
    pub task: u64,
    /// The core's dispatch number.
    pub number: u32,
    /// The core's index.
    pub core: u16,
    /// The function id.
    pub kernel: u16,
    /// The core's times.
    pub stamps: Stamps,
    /// When the scheduler posted the task; from level 2.
    pub dispatch: u64,
    /// When the scheduler saw that it had finished; from level 2.
    pub finish: u64,
}

/// An interval of scheduler work, from swimlane level 3.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PhaseRecord {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The task that a marker is about.
    pub task: u64,
    /// The scheduler's pass, from 1.
    pub pass: u32,
    /// One of the constants below.
    pub kind: u16,
    /// Tasks handled.
    pub tasks: u16,
}

impl PhaseRecord {
    /// Collecting finished tasks and waking their consumers.
    pub const COMPLETE: u16 = 0;
    /// Posting ready tasks to cores.
    pub const DISPATCH: u16 = 1;
    /// Marks a task with no kernel.
    pub const DUMMY: u16 = 2;
    /// Marks a task whose predicate was false.
    pub const SKIPPED: u16 = 3;
    /// A scheduler on the cores takes its share of the first ready tasks.
    pub const BOOTSTRAP: u16 = 4;
    /// Posting tasks, of which some were stolen from another scheduler.
    pub const STEAL: u16 = 5;
    /// Consecutive passes that found nothing to do.
    pub const IDLE: u16 = 6;

    /// The interval of `pass` in which `tasks` were handled.
    #[inline]
    pub fn interval(kind: u16, tasks: u16, [start, end]: [Cycles; 2], pass: u32) -> Self {
        Self {
            start: start.0,
            end: end.0,
            task: TaskId::NONE.to_bits(),
            pass,
            kind,
            tasks,
        }
    }

    /// The marker of a task that finishes without running, at a time and in a pass.
    pub fn marker(task: TaskId, form: TaskForm, now: Cycles, pass: u32) -> Self {
        let kind = if form == TaskForm::DUMMY {
            Self::DUMMY
        } else {
            Self::SKIPPED
        };
        Self {
            start: now.0,
            end: now.0,
            task: task.to_bits(),
            pass,
            kind,
            tasks: 1,
        }
    }
}

/// What the AICPU did for one core, in a run that the cores schedule; from swimlane level 2.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LifecycleRecord {
    /// The core's physical id.
    pub physical_id: u64,
    /// When each [`Milestone`] was reached.
    pub stamps: [u64; 10],
}

/// A point in a core's life, as the AICPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The core has sent its handshake.
    HandshakeObserved,
    /// All cores have.
    HandshakesComplete,
    /// The check of the topology begins.
    ConfigStart,
    /// That check ends.
    TopologyComplete,
    /// The schedulers have been told to bootstrap.
    ContextsPublished,
    /// The wait for them begins.
    BootstrapWaitStart,
    /// That wait ends.
    BootstrapComplete,
    /// They have been told to start.
    Released,
    /// The core has been told to exit.
    ExitSignalled,
    /// The core has exited.
    ExitAcknowledged,
}

/// The time that one submit took, at swimlane level 4.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SubmitRecord {
    /// The task's id.
    pub task: u64,
    /// Its position among all submits of the run.
    pub index: u64,
    /// When the call began.
    pub start: u64,
    /// When it returned.
    pub end: u64,
}

/// A submitted task, for dependency capture. The counts show whether any of its other records
/// were lost.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NodeRecord {
    /// The task's position among all submits of the run.
    pub index: u64,
    /// Its id.
    pub task: u64,
    /// Its kernels.
    pub form: TaskForm,
    /// What else it asked for.
    pub options: TaskOptions,
    /// How many [`ArgRecord`]s it has. If it has a predicate, the last is that one's element.
    pub tensors: u32,
    /// How many [`AfterRecord`]s it has.
    pub after: u32,
    /// Its label.
    pub label: TaskLabel,
    /// The line of its submit; 0 if that is not known.
    pub line: u32,
    /// The file of its submit.
    pub file: Text<124>,
}

/// One tensor argument of a submitted task.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ArgRecord {
    /// The [`NodeRecord::index`] of its task.
    pub node: u64,
    /// The view, with its access.
    pub tensor: TensorDescriptor,
}

/// One explicit dependency of a submitted task.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct AfterRecord {
    /// The [`NodeRecord::index`] of its task.
    pub node: u64,
    /// The task that it waits for.
    pub producer: u64,
}

/// What one core counted for one task.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PmuRecord {
    /// The task's id.
    pub task: u64,
    /// The core's index.
    pub core: u32,
    /// The function id.
    pub kernel: u32,
    /// The counts.
    pub counts: Counts,
}

/// A piece of the args dump: a [`DumpHead`], or the next bytes of the latest head's tensor.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct DumpRecord {
    /// How many of `bytes` are a tensor's; 0 if they start with a head.
    pub len: u64,
    /// The head or the data.
    pub bytes: [u8; Self::BYTES],
}

impl DumpRecord {
    /// What one holds: whole elements of any type.
    pub const BYTES: usize = 248;
}

/// One argument of a task, before it is dispatched or after it has completed.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct DumpHead {
    /// The task's id.
    pub task: u64,
    /// Its kernels.
    pub form: TaskForm,
    /// The argument's place; scalars follow the tensors.
    pub index: u32,
    /// Non-zero if the task has completed.
    pub is_after: u32,
    /// The system counter, which orders the heads of different schedulers.
    pub taken_at: u64,
    /// Bytes that follow, unless the host is too slow for them.
    pub payload: u64,
    /// The tensor, with its access. Its rank is 0 for a scalar.
    pub tensor: TensorDescriptor,
    /// The scalar.
    pub scalar: Scalar,
}

/// A ring, as a scope begins or ends.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ScopeRecord {
    /// The base name of the scope's file; empty for the function's own scope.
    pub file: Text<32>,
    /// Its line.
    pub line: u32,
    /// Its depth.
    pub depth: u16,
    /// Its ring.
    pub ring: u8,
    /// Non-zero at its end.
    pub is_end: u8,
    /// The tail and the head of the task window, the heap and the dependency pool. All only grow.
    pub cursors: [[u64; 2]; 3],
    /// Views in the TensorMap, of which some may be out of use.
    pub tensormap: u64,
    /// A bit for each ring of which an output has been used after its scope.
    pub late_rings: u64,
}
