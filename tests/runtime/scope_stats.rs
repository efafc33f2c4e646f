//! Scope statistics, and the ring sizes that follow from them.
#![cfg(feature = "dfx")]

use std::time::Duration;

use simpler::device::{Orchestration, Result, Task};
use simpler::{Args, CallConfig, DataType, Error, SimClock, TaskId, Worker};
use simpler_analysis::scope_stats_plot::{self, Options, Report};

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

/// Gives the run's length on the virtual clock.
fn run(worker: &Worker, seed: u64, config: &CallConfig) -> simpler::Result<Option<Duration>> {
    let callable = register(worker, drawn, |kernel| {
        kernel.declare_cost(Duration::from_micros(20));
        Ok(())
    });
    let outcome = worker.run(&callable, Args::new().scalar(seed), config)?;
    Ok(outcome.virtual_time)
}

pub(crate) fn plot(folder: &std::path::Path) -> Report {
    let mut options = Options::default();
    options.input = Some(folder);
    scope_stats_plot::plot(options).unwrap().first().clone()
}

fn record(worker: &Worker, seed: u64, mut config: CallConfig) -> Report {
    let folder = tempfile::tempdir().unwrap();
    config.enable_scope_stats = true;
    config.output_prefix = folder.path().into();
    run(worker, seed, &config).unwrap();
    plot(folder.path())
}

#[test]
fn the_smallest_rings_suffice_and_smaller_ones_fail() {
    let worker = Setup::Streamed.worker(SimClock::Wall, |config| config.clusters = Some(2));
    for seed in 0..60 {
        // The second record is of rings so small that their heaps wrap.
        let mut config = rings(256, 4 << 20, 256);
        for _ in 0..2 {
            let settings = record(&worker, seed, config.clone()).settings.unwrap();
            config.runtime_env.ring_task_window = settings.smallest.ring_task_window;
            config.runtime_env.ring_heap = settings.smallest.ring_heap;
            config.runtime_env.ring_dep_pool = settings.smallest.ring_dep_pool;
            run(&worker, seed, &config).unwrap_or_else(|error| panic!("{seed}: {error}"));

            let ring = seed as usize % 4;
            let [mut window, mut heap] = [config.clone(), config.clone()];
            window.runtime_env.ring_task_window[ring] /= 2;
            heap.runtime_env.ring_heap[ring] = settings.least_heap[ring] - 1;
            for (smaller, is_allowed) in [
                (window, settings.smallest.ring_task_window[ring] > 4),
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
fn the_rings_on_offer_are_smaller_and_no_slower() {
    let worker = Setup::Streamed.worker(SimClock::Virtual, |config| config.clusters = Some(2));
    let mut slowed_by_the_smallest = 0;
    for seed in 0..12 {
        let length = |window, heap, pool| {
            let mut config = CallConfig::default();
            config.runtime_env.ring_task_window = window;
            config.runtime_env.ring_heap = heap;
            config.runtime_env.ring_dep_pool = pool;
            run(&worker, seed, &config).unwrap().unwrap()
        };
        let it = record(&worker, seed, CallConfig::default())
            .settings
            .unwrap();
        assert!(
            it.ring_task_window.iter().all(|&size| size <= 2048),
            "{it:?}"
        );
        assert!(it.ring_heap.iter().all(|&size| size <= 8 << 20), "{it:?}");
        let allowed = length([0; 4], [0; 4], [0; 4]).mul_f64(1.01);
        let offered = length(it.ring_task_window, it.ring_heap, it.ring_dep_pool);
        assert!(offered <= allowed, "{seed}: {offered:?} > {allowed:?}");
        let it = it.smallest;
        slowed_by_the_smallest +=
            u32::from(length(it.ring_task_window, it.ring_heap, it.ring_dep_pool) > allowed);
    }
    assert_ne!(slowed_by_the_smallest, 0);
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
    let settings = plot(folder.path()).settings.unwrap();
    assert_eq!(settings.smallest.ring_heap, [1024, 3072, 1024, 1024]);
}

#[test]
fn serial_orchestration_gets_no_sizes() {
    let worker = Setup::Serial.worker(SimClock::Wall, |_| {});
    let report = record(&worker, 1, CallConfig::default());
    assert!(report.settings.is_none() && report.warnings[0].contains("serial"));
}
