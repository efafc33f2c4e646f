//! The names of a chip run's spans. A span's parent is its name less the last segment.

/// Depth 0: a whole run, from prepare to finalize.
pub const RUN: &str = "chip.run";
/// Depth 1: argument and arena set-up.
pub const BIND: &str = "chip.run.bind";
/// Depth 2: tensor staging.
pub const BIND_ARGS: &str = "chip.run.bind.args";
/// Depth 2: finding or building the arena.
pub const BIND_PREBUILT: &str = "chip.run.bind.prebuilt";
/// Depth 1: from launch until the device has drained.
pub const RUNNER_RUN: &str = "chip.run.runner_run";
/// Depth 1: copying results back.
pub const VALIDATE: &str = "chip.run.validate";
/// Depth 2, device clock: the whole AICPU program. It starts at 0.
pub const DEVICE_WALL: &str = "chip.run.runner_run.device_wall";
/// Depth 3, device clock: AICPU start-up.
pub const PREAMBLE: &str = "chip.run.runner_run.device_wall.preamble";
/// Depth 3, device clock: loading the orchestration.
pub const SO_LOAD: &str = "chip.run.runner_run.device_wall.so_load";
/// Depth 3, device clock: everything between the preamble and the wind-down.
pub const GRAPH_BUILD: &str = "chip.run.runner_run.device_wall.graph_build";
/// Depth 3, device clock: checking the run's configuration.
pub const CONFIG_VALIDATE: &str = "chip.run.runner_run.device_wall.config_validate";
/// Depth 3, device clock: attaching to the arena.
pub const ARENA_WIRE: &str = "chip.run.runner_run.device_wall.arena_wire";
/// Depth 3, device clock: resetting shared memory.
pub const SM_RESET: &str = "chip.run.runner_run.device_wall.sm_reset";
/// Depth 3, device clock: the last thread's wind-down.
pub const POST_ORCH: &str = "chip.run.runner_run.device_wall.post_orch";
/// Depth 3, device clock: the orchestration function.
pub const ORCH: &str = "chip.run.runner_run.device_wall.orch";
/// Depth 3, device clock: the schedulers, from the first start to the last end.
pub const SCHED: &str = "chip.run.runner_run.device_wall.sched";
/// Depth 1: the point from which the next run may launch.
pub const CLAIM_RELEASE: &str = "chip.run.claim_release";

/// Whether `name` is `ancestor` or a span under it.
pub fn is_within(name: &str, ancestor: &str) -> bool {
    let rest = name.strip_prefix(ancestor);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether `name` is a span of a host's scheduler (L3), or of a network of hosts (L4 and above).
pub fn is_host_level(name: &str) -> bool {
    let levels = ["node", "network1", "network2", "network3"];
    levels.iter().any(|level| is_within(name, level))
}
