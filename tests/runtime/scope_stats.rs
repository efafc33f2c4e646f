//! Scope statistics, and the ring sizes that follow from them.
#![cfg(feature = "dfx")]

use simpler::device::{Orchestration, Result, Task};
use simpler::{Args, CallConfig, DataType, Error, SimClock, TaskId, Worker};
use simpler_analysis::scope_stats_plot::{Report, plot};

use crate::setups::Setup;
use crate::{register, rings};

/// Scopes of uneven sizes, nested past the last ring. A task may wait for all the open ones.
fn drawn(o: &mut Orchestration) -> Result {
    fn fill(
        o: &mut Orchestration,
        random: &mut fastrand::Rng,
        mut open: Vec<TaskId>,
        depth: u32,
    ) -> Result {
        for _ in 0..random.u32(1..7) {
            if depth < 5 && random.bool() {
                o.scope(|o| fill(o, random, open.clone(), depth + 1))?;
                continue;
            }
            let mut task = Task::aiv(0);
            task.output(DataType::Uint8, &[random.usize(1..9000)]);
            task.after(open.iter().copied().skip(random.usize(0..2) * open.len()));
            open.push(o.submit(&task)?.id());
        }
        Ok(())
    }
    let mut random = fastrand::Rng::with_seed(o.scalar(0)?);
    fill(o, &mut random, Vec::new(), 0)
}

fn run(worker: &Worker, seed: u64, config: &CallConfig) -> simpler::Result<()> {
    let callable = register(worker, drawn, |_| Ok(()));
    worker
        .run(&callable, Args::new().scalar(seed), config)
        .map(drop)
}

fn record(worker: &Worker, seed: u64, mut config: CallConfig) -> Report {
    let folder = tempfile::tempdir().unwrap();
    config.enable_scope_stats = true;
    config.output_prefix = folder.path().into();
    run(worker, seed, &config).unwrap();
    plot(folder.path(), None).unwrap()
}

#[test]
fn the_smallest_rings_suffice_and_smaller_ones_fail() {
    let worker = Setup::Streamed.worker(SimClock::Wall, |config| config.clusters = Some(2));
    for seed in 0..60 {
        // The second record is of rings so small that their heaps wrap.
        let mut config = rings(256, 4 << 20, 256);
        for _ in 0..2 {
            let settings = record(&worker, seed, config.clone()).settings.unwrap();
            config.runtime_env.ring_task_window = settings.ring_task_window;
            config.runtime_env.ring_heap = settings.ring_heap;
            config.runtime_env.ring_dep_pool = settings.ring_dep_pool;
            run(&worker, seed, &config).unwrap_or_else(|error| panic!("{seed}: {error}"));

            let ring = seed as usize % 4;
            let [mut window, mut heap] = [config.clone(), config.clone()];
            window.runtime_env.ring_task_window[ring] /= 2;
            heap.runtime_env.ring_heap[ring] = settings.least_heap[ring] - 1;
            for (smaller, is_allowed) in [
                (window, settings.ring_task_window[ring] > 4),
                (heap, settings.least_heap[ring] > 1024),
            ] {
                let result = run(&worker, seed, &smaller);
                assert!(
                    !is_allowed || matches!(result, Err(Error::RingTooSmall { .. })),
                    "{seed}: {result:?}"
                );
            }
        }
    }
}

#[test]
fn a_graph_built_on_the_host_needs_a_window_for_all_its_tasks() {
    let worker = Setup::HostBuilt.worker(SimClock::Wall, |config| config.clusters = Some(2));
    for seed in 0..8 {
        let settings = record(&worker, seed, CallConfig::default())
            .settings
            .unwrap();
        let window = settings.ring_task_window[0];
        assert_eq!(settings.flags, format!("--ring-task-window {window}"));
        run(&worker, seed, &rings(window, 0, 0)).unwrap();
        run(&worker, seed, &rings(window / 2, 0, 0)).unwrap_err();
    }
}

#[test]
fn equal_scopes_need_no_room_for_a_gap_however_often_the_heap_wrapped() {
    let equal = |o: &mut Orchestration| {
        let output = |o: &mut Orchestration| {
            o.submit(Task::aiv(0).output(DataType::Uint8, &[1024]))
                .map(drop)
        };
        (0..40).try_for_each(|_| o.scope(|o| (0..3).try_for_each(|_| output(o))))
    };
    let folder = tempfile::tempdir().unwrap();
    let mut config = rings(0, 11 << 10, 0);
    config.enable_scope_stats = true;
    config.output_prefix = folder.path().into();
    crate::run_on_zeros(&crate::worker(), equal, |_| Ok(()), &config).unwrap();
    let settings = plot(folder.path(), None).unwrap().settings.unwrap();
    assert_eq!(settings.ring_heap, [1024, 3072, 1024, 1024]);
}

#[test]
fn serial_orchestration_gets_no_sizes() {
    let worker = Setup::Serial.worker(SimClock::Wall, |_| {});
    let report = record(&worker, 1, CallConfig::default());
    assert!(report.settings.is_none() && report.warnings[0].contains("serial"));
}
