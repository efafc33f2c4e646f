//! What the caller learns about a run.

use std::time::Duration;

/// The processors that hand a run's tasks to the cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheduler {
    /// The AICPUs.
    Aicpu,
    /// The first vector core of each cluster.
    Aicore,
}

/// What a successful run did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Tasks submitted, allocations included.
    pub tasks: u64,
    /// From the launch until the device had stopped, on the host's clock.
    pub run_time: Duration,
    /// The same on the simulator's virtual clock, if the run was on that.
    pub virtual_time: Option<Duration>,
    /// Which processors scheduled the tasks.
    pub scheduler: Scheduler,
    /// Why it was those, if there was a choice: with `host_build_graph` on an a5.
    pub scheduler_reason: Option<&'static str>,
    /// What it took afterwards to write the artifacts.
    pub write_time: Duration,
    /// Diagnostic records that did not reach the host. The artifacts count them too.
    pub lost_records: u64,
}

/// How far a run in flight has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Tasks submitted so far.
    pub submitted: u64,
    /// Tasks finished.
    pub finished: u64,
}
