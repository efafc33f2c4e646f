//! The runtime, through the public API.

mod api;
#[cfg(feature = "dfx")]
mod args_dump;
#[cfg(feature = "dfx")]
mod collectors;
mod diagnostics;
mod diff;
mod faults;
mod forms;
mod global_memory;
mod hangs;
#[cfg(feature = "dfx")]
mod hazards;
mod host_copies;
mod host_data;
mod host_graph;
mod kernel_abi;
mod labels;
mod libraries;
mod node_data;
mod node_faults;
mod nodes;
mod on_cores;
mod outputs;
mod pipelining;
mod pmu;
mod program_order;
mod random_graphs;
mod rings;
mod scope_stats;
#[cfg(all(feature = "dfx", feature = "host-strace"))]
mod session;
mod setups;
#[cfg(feature = "dfx")]
#[path = "../spy/mod.rs"]
mod spy;
mod timing_only;
mod virtual_time;
mod what_if;

use simpler::device::{Kernel, KernelFn, OrchestrationFn, Result};
use simpler::{
    Args, CallConfig, Callable, CallableHandle, CoreKind, LogLevel, Outcome, Platform, Worker,
    WorkerConfig,
};
use simpler_workloads::synthetic::{self, Shape};

fn worker_with(platform: Platform, edit: impl FnOnce(&mut WorkerConfig)) -> Worker {
    simpler::set_log_level(LogLevel::Null);
    let mut config = WorkerConfig::default();
    edit(&mut config);
    Worker::with_config(platform, config).unwrap()
}

fn worker() -> Worker {
    worker_with(Platform::A2a3Sim, |_| {})
}

fn rings(window: u64, heap: u64, dep_pool: u64) -> CallConfig {
    let mut config = CallConfig::default();
    config.runtime_env.ring_task_window = [window; 4];
    config.runtime_env.ring_heap = [heap; 4];
    config.runtime_env.ring_dep_pool = [dep_pool; 4];
    config
}

/// Adds one to every element of its last tensor, which holds `u32`.
fn increment(k: &Kernel) -> Result {
    let last = k.tensor(k.tensor_count() - 1)?;
    let tile = k.load::<u32>(&last)?;
    tile.iter_mut().for_each(|x| *x = x.wrapping_add(1));
    k.store(&last, tile)
}

/// A callable whose function 0 is `kernel`, on the vector cores.
fn register(worker: &Worker, orchestration: OrchestrationFn, kernel: KernelFn) -> CallableHandle {
    worker
        .register(Callable::new("test", orchestration).kernel(0, "subject", CoreKind::Aiv, kernel))
        .unwrap()
}

/// Runs `orchestration` on 128 zeros, and returns them.
fn run_on_zeros(
    worker: &Worker,
    orchestration: OrchestrationFn,
    kernel: KernelFn,
    config: &CallConfig,
) -> simpler::Result<Vec<u32>> {
    let callable = register(worker, orchestration, kernel);
    let mut data = vec![0u32; 128];
    worker
        .run(&callable, Args::new().inout(&mut data, &[128]), config)
        .map(|_| data)
}

/// Runs a chain of `tasks`, and checks that each ran once and in order.
fn run_chain(worker: &Worker, tasks: u64, config: &CallConfig) -> Outcome {
    let callable = worker.register(Callable::from(synthetic::PROGRAM)).unwrap();
    let mut cell = [0u64; synthetic::CELL];
    let args = [Shape::Chain as u64, tasks, 1, 0]
        .into_iter()
        .fold(Args::new(), Args::scalar);
    let outcome = worker
        .run(&callable, args.inout(&mut cell, &[synthetic::CELL]), config)
        .unwrap();
    assert_eq!(
        (outcome.tasks, cell[0]),
        (tasks, (0..tasks).fold(0, synthetic::mix))
    );
    outcome
}

#[track_caller]
fn assert_says(error: &simpler::Error, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// Writes the trace of the capture in `folder`.
#[cfg(feature = "dfx")]
fn convert(folder: &std::path::Path) -> simpler_analysis::swimlane_converter::Conversion {
    let mut sources = simpler_analysis::Sources::default();
    sources.input = Some(folder);
    simpler_analysis::swimlane_converter::run(sources, Default::default()).unwrap()
}
