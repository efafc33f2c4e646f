//! The settings of a run that advice can name. `Language` spells them.

use serde::Serialize;

/// Something that a user can turn on or change for the next run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Setting {
    /// Every diagnostic that a report uses.
    Profile,
    /// The swimlane, at this level.
    ChipSwimlane(u8),
    /// The task graph.
    DepGen,
    /// A dump of every task's arguments.
    DumpArgs,
    /// A dump from which `core-swimlane` can replay a task.
    DumpForReplay,
    /// The cores' counters.
    Pmu,
    /// How full the rings are at each scope.
    ScopeStats,
    /// The size of the rings' task windows.
    RingTaskWindow,
    /// The size of the rings' heaps.
    RingHeap,
    /// The size of the rings' dependency pools.
    RingDepPool,
    /// The simulator's virtual clock.
    VirtualClock,
    /// The runtime that builds the graph on the host.
    HostBuildGraph,
    /// Keeping a tensor on the device between runs.
    Upload,
}
