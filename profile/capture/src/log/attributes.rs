//! The span attributes that the runtime writes and the analyses read, each with its type.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use crate::provenance::Clock;

/// The run of a worker of several chips; 0 on one chip.
pub const RUN_ID: Key<u64> = Key::new("run_id");
/// The task within that run.
pub const TASK_SLOT: Key<u64> = Key::new("task_slot");
/// The same, as some of other writers' spans have it.
pub const SLOT: Key<u64> = Key::new("slot");
/// The member of the task's group.
pub const GROUP_INDEX: Key<u64> = Key::new("group_index");
/// The child that the task went to.
pub const WORKER_ID: Key<u64> = Key::new("worker_id");
/// How many tasks that child had been sent, this one included; 0 on one chip.
pub const DISPATCH_ID: Key<u64> = Key::new("dispatch_id");
/// Which of two staging slots, or of two mailbox frames, the run used.
pub const SLOT_ID: Key<u64> = Key::new("slot_id");
/// How often that has been used.
pub const GENERATION: Key<u64> = Key::new("generation");
/// The span's `inv`. It comes last, and so shows that the record is whole.
pub const RUN_EPOCH: Key<u64> = Key::new("run_epoch");
/// The SUB worker that ran the task.
pub const SUB_ID: Key<u64> = Key::new("sub_id");
/// What the span's thread does.
pub const ROLE: Key<Role> = Key::new("role");

/// The code of the error that a run ended in.
pub const STATUS: Key<i64> = Key::new("status");
/// How a node's task ended; 0 if it succeeded.
pub const OUTCOME: Key<i64> = Key::new("outcome");
/// The simulator's clock, if the run's device spans are modelled.
pub const SIM_CLOCK: Key<Clock> = Key::new("sim_clock");
/// The virtual clock's seed, if another run with it would have the same device times.
pub const REPEATS_WITH_SEED: Key<u64> = Key::new("repeats_with_seed");
/// How much of its kernels' time was this machine's CPU time, in percent.
pub const CPU_TIME_PCT: Key<f64> = Key::new("cpu_time_pct");

/// The key of an attribute whose value is a `T`.
#[derive(Clone, Copy, Debug)]
pub struct Key<T> {
    /// Its text.
    pub name: &'static str,
    value: PhantomData<T>,
}

impl<T: Display> Key<T> {
    const fn new(name: &'static str) -> Self {
        let value = PhantomData;
        Self { name, value }
    }

    /// The attribute with this value.
    pub fn is(self, value: T) -> impl Display {
        self.is_some(Some(value))
    }

    /// The same, with -1 for no value.
    pub fn is_some(self, value: Option<T>) -> impl Display {
        fmt::from_fn(move |f| match &value {
            Some(value) => write!(f, "{}={value}", self.name),
            None => write!(f, "{}=-1", self.name),
        })
    }
}

/// What a thread of a worker of several chips does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It builds graphs: the caller's thread.
    Facade,
    /// It decides which task goes where.
    Scheduler,
    /// It hands tasks to a child, and takes the replies.
    Worker,
    /// It takes tasks, in a child.
    Child,
    /// It runs host functions.
    Sub,
}

impl Role {
    const NAMES: [(Self, &str); 5] = [
        (Self::Facade, "facade"),
        (Self::Scheduler, "scheduler"),
        (Self::Worker, "worker"),
        (Self::Child, "child"),
        (Self::Sub, "sub"),
    ];
}

impl Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Role {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let found = Self::NAMES.into_iter().find(|it| it.1 == name);
        found.map(|(role, _)| role).ok_or(())
    }
}
