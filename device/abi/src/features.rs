//! The build switches of the device crates. Code tests these constants, and needs no `cfg`.

/// The recorders.
pub const DFX: bool = cfg!(feature = "dfx");
/// The orchestrator's counters.
pub const ORCH_PROFILING: bool = cfg!(feature = "orch-profiling");
/// The schedulers' counters.
pub const SCHED_PROFILING: bool = cfg!(feature = "sched-profiling");
/// The TensorMap's counters.
pub const TENSORMAP_PROFILING: bool = cfg!(feature = "tensormap-profiling");

/// Each Cargo feature, and whether this build has it.
pub const ALL: [(&str, bool); 4] = [
    ("dfx", DFX),
    ("orch-profiling", ORCH_PROFILING),
    ("sched-profiling", SCHED_PROFILING),
    ("tensormap-profiling", TENSORMAP_PROFILING),
];
