//! The virtual clock: what it models, and that it repeats.

use std::time::Duration;

use simpler::device::{Amount, Kernel, Orchestration, Pipe, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, DataType, Outcome, Platform, SimClock};
use simpler_workloads::synthetic::Shape;

use crate::setups::run_synthetic;
use crate::worker_with;

/// Runs a hundred tasks of a millisecond for each of the 48 vector cores.
fn run_full_load(worker: &simpler::Worker, config: &CallConfig) -> simpler::Outcome {
    run_synthetic(worker, Shape::Independent, 4800, 1_000_000, config)
}

#[test]
fn independent_tasks_take_their_total_cost_over_the_cores() {
    let worker = worker_with(Platform::A2a3Sim, |config| {
        config.sim_clock = SimClock::Virtual
    });
    let time = run_full_load(&worker, &CallConfig::default())
        .virtual_time
        .unwrap();
    println!("{time:?}");
    assert!((100_000..=105_000).contains(&time.as_micros()), "{time:?}");
}

/// Runs `kernel` as 48 blocks, each with a megabyte of its own to load.
fn stream(kernel: fn(&Kernel<'_>) -> Result) -> Outcome {
    let worker = worker_with(Platform::A2a3Sim, |config| {
        config.sim_clock = SimClock::Virtual
    });
    let orchestration = |o: &mut Orchestration<'_>| {
        let mut task = Task::aiv(0);
        task.output(DataType::Uint8, &[48, 1 << 20]).blocks(48);
        o.submit(&task).map(drop)
    };
    let callable = Callable::new("stream", orchestration).kernel(0, "load", CoreKind::Aiv, kernel);
    let callable = worker.register(callable).unwrap();
    worker
        .run(&callable, Args::new(), &CallConfig::default())
        .unwrap()
}

fn load_own_row(k: &Kernel<'_>) -> Result {
    k.load::<u8>(&k.tensor(0)?.index(k.block_index())?)
        .map(drop)
}

#[test]
fn kernels_that_mark_their_work_share_the_memorys_bandwidth_and_repeat() {
    let marked = |k: &Kernel<'_>| {
        k.section(Pipe::Vector, Amount::Operations(0), || ());
        load_own_row(k)
    };
    let [first, second] = [(); 2].map(|()| stream(marked));
    assert_eq!(first.virtual_time, second.virtual_time);
    assert_eq!(first.cpu_kernel_time, Duration::ZERO);
    // Alone, a megabyte takes 10 us. At 1.15 TB/s all take 44 us, and they start 8 us apart.
    let mean = first.kernel_time / 48;
    assert!((35..=44).contains(&mean.as_micros()), "{mean:?}");
}

#[test]
fn a_declared_cost_is_kept_and_a_kernel_that_marks_no_arithmetic_takes_cpu_time() {
    let declared = stream(|k| {
        k.declare_cost(Duration::from_micros(3));
        k.section(Pipe::Vector, Amount::Operations(1 << 30), || {
            load_own_row(k)
        })
    });
    assert_eq!(declared.kernel_time, Duration::from_micros(3 * 48));
    assert_eq!(declared.cpu_kernel_time, Duration::ZERO);
    let silent = stream(load_own_row);
    assert!(silent.kernel_time > Duration::ZERO);
    assert_eq!(silent.cpu_kernel_time, silent.kernel_time);
}

#[cfg(feature = "dfx")]
mod records {
    use std::collections::BTreeSet;
    use std::fs;

    use super::*;
    use crate::diagnostics::read_swimlane;
    use crate::setups::{Setup, swimlane_into};

    #[test]
    fn independent_tasks_keep_every_vector_core_busy() {
        let worker = worker_with(Platform::A2a3Sim, |config| {
            config.sim_clock = SimClock::Virtual
        });
        let folder = tempfile::tempdir().unwrap();
        run_full_load(&worker, &swimlane_into(folder.path()));
        let rows = read_swimlane(folder.path()).tasks;
        let cores = BTreeSet::from_iter(rows.iter().map(|row| row.core.0));
        assert_eq!((rows.len(), cores), (4800, (24..72).collect()));
        // A millisecond is 50,000 cycles of this chip.
        assert!(
            rows.iter()
                .all(|row| (50_000..50_100).contains(&(row.end.0 - row.start.0)))
        );
    }

    fn records(setup: Setup, level: u8, capacity: u32, seed: u64) -> String {
        let worker = setup.worker(SimClock::Virtual, |config| {
            config.sim_seed = seed;
            config.record_capacity = capacity;
            config.clusters = Some(4);
        });
        let folder = tempfile::tempdir().unwrap();
        let mut config = swimlane_into(folder.path());
        config.enable_chip_swimlane = level;
        assert_eq!(
            run_synthetic(&worker, Shape::Stencil, 150, 5000, &config).lost_records,
            0
        );
        fs::read_to_string(folder.path().join("chip_swimlane_records.json")).unwrap()
    }

    #[test]
    fn a_seed_fixes_every_byte_however_the_host_drains() {
        // At level 4 a graph that the host builds has the host's real times too.
        for (setup, level) in [
            (Setup::Streamed, 4),
            (Setup::HostBuilt, 3),
            (Setup::OnCores, 3),
        ] {
            let first = records(setup, level, 16_384, 7);
            for capacity in [16_384, 2] {
                assert!(first == records(setup, level, capacity, 7), "{capacity}");
            }
        }
    }

    #[test]
    fn another_seed_gives_other_times() {
        for setup in Setup::MAIN {
            let [first, second] = [7, 8].map(|seed| {
                let mut file: serde_json::Value = records(setup, 3, 16_384, seed).parse().unwrap();
                file["aicore_tasks"].take()
            });
            assert!(first != second);
        }
    }
}
