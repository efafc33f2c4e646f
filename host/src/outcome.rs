//! What the caller learns about a run.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::lock;

/// An alias, so that serde does not try to borrow it from its input.
type Reason = &'static str;

/// There are only a few reasons, so each that arrives from another process is kept for ever.
fn keep_reason<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Reason>, D::Error> {
    static KEPT: Mutex<BTreeSet<Reason>> = Mutex::new(BTreeSet::new());
    Ok(Option::<String>::deserialize(from)?.map(|text| {
        let mut kept = lock(&KEPT);
        let reason = kept.get(&*text).copied().unwrap_or_else(|| text.leak());
        kept.insert(reason);
        reason
    }))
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
    /// From the launch until the device had stopped, on the host's clock.
    pub run_time: Duration,
    /// The same on the simulator's virtual clock, if the run was on that.
    pub virtual_time: Option<Duration>,
    /// Which processors scheduled the tasks.
    pub scheduler: Scheduler,
    /// Why it was those, if there was a choice: with `host_build_graph` on an a5.
    #[serde(deserialize_with = "keep_reason")]
    pub scheduler_reason: Option<Reason>,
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
