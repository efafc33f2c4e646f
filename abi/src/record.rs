//! The records that diagnostics send to the host. Times are counter cycles.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::protocol::Stamps;
use crate::{TaskForm, TensorDescriptor};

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

/// A stretch of scheduler work, from swimlane level 3.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PhaseRecord {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The scheduler's pass, from 1.
    pub pass: u32,
    /// [`COMPLETE`](Self::COMPLETE) or [`DISPATCH`](Self::DISPATCH).
    pub kind: u16,
    /// Tasks handled.
    pub tasks: u16,
}

impl PhaseRecord {
    /// Collecting finished tasks and waking their consumers.
    pub const COMPLETE: u16 = 0;
    /// Posting ready tasks to cores.
    pub const DISPATCH: u16 = 1;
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
    /// How many [`ArgRecord`]s it has.
    pub tensors: u32,
    /// How many [`AfterRecord`]s it has.
    pub after: u32,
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
