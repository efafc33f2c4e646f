//! What the caller learns about a run.

use std::time::Duration;

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};

use crate::findings::Finding;

/// Every [`Outcome::scheduler_reason`].
pub(crate) mod reasons {
    pub(crate) const NOT_SIMULATED: &str = "only the simulator can run the on-core scheduler";
    pub(crate) const TURNED_OFF: &str = "the on-core scheduler is turned off";
    pub(crate) const WIDE_TASKS: &str = "the graph has MIX or SPMD tasks";
    pub(crate) const NARROW_TASKS: &str = "every task takes one core";
    pub(super) const ALL: [&str; 4] = [NOT_SIMULATED, TURNED_OFF, WIDE_TASKS, NARROW_TASKS];
}

/// An alias, so that serde does not try to borrow the text from its input.
type Reason = &'static str;

fn known_reason<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Reason>, D::Error> {
    let find = |text: String| {
        let reason = reasons::ALL.into_iter().find(|it| *it == text);
        reason.ok_or_else(|| Error::invalid_value(Unexpected::Str(&text), &"a scheduler's reason"))
    };
    Option::deserialize(from)?.map(find).transpose()
}

/// The processors that hand a run's tasks to the cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scheduler {
    /// The AICPUs.
    Aicpu,
    /// The first vector core of each cluster.
    Aicore,
}

/// What a successful run did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Tasks submitted, allocations included.
    pub tasks: u64,
    /// Those that ran a kernel, as analyses count tasks: no allocation, dummy or skipped task.
    pub kernel_tasks: u64,
    /// From the launch until the device had stopped, on the host's clock.
    pub run_time: Duration,
    /// The same on the simulator's virtual clock, if the run was on that.
    pub virtual_time: Option<Duration>,
    /// On the virtual clock, the time of all kernels, summed over the cores. Otherwise zero.
    pub kernel_time: Duration,
    /// The part of that which is this machine's CPU time, as its kernels reported no work.
    pub cpu_kernel_time: Duration,
    /// The part of it that rests on guessed prices of instructions.
    pub guessed_kernel_time: Duration,
    /// Whether it was on the virtual clock of a chip whose model was never compared with silicon.
    pub is_uncalibrated: bool,
    /// At levels 3 and 4, how long after its graph's start it begins on the virtual clock, having
    /// waited for its producers and its chip. Otherwise zero.
    pub virtual_start: Duration,
    /// Which processors scheduled the tasks.
    pub scheduler: Scheduler,
    /// Why it was those, if there was a choice: with `host_build_graph` on an a5.
    #[serde(deserialize_with = "known_reason")]
    pub scheduler_reason: Option<Reason>,
    /// What it took afterwards to write the artifacts.
    pub write_time: Duration,
    /// Diagnostic records that did not reach the host. The artifacts count them too.
    pub lost_records: u64,
    /// Whether it had every check of the simulator.
    pub is_sanitized: bool,
    /// The checks' warnings and notes, and the findings that were waived.
    pub findings: Vec<Finding>,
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
