//! What holds for all collectors together: they change no result, account for every record, and
//! write what a failed run had.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, Platform, SimClock, Worker, WorkerConfig};
use simpler_capture::CaptureDir;
use simpler_capture::manifest::Manifest;
use simpler_workloads::synthetic::Shape;

use crate::diagnostics::read_swimlane;
use crate::setups::{Setup, on_both_clocks, run_synthetic};
use crate::spy::{Call, Spied};
use crate::{assert_says, increment, register, rings, run_on_zeros, worker};

const SWIMLANE: &str = "chip_swimlane_records.json";
const SCOPES: &str = "scope_stats/scope_stats.jsonl";
const DUMP: &str = "args_dump/args_dump.json";

pub(crate) fn with_everything(mut config: CallConfig, folder: &Path) -> CallConfig {
    config.enable_chip_swimlane = 4;
    config.enable_pmu = 2;
    config.enable_dump_args = 2;
    config.enable_dep_gen = true;
    config.enable_scope_stats = true;
    config.output_prefix = folder.into();
    config
}

fn manifest(folder: &Path) -> Manifest {
    CaptureDir::at(folder).manifest().unwrap().clone()
}

/// The records in a file; for the swimlane, its tasks.
fn written(folder: &Path, name: &str) -> u64 {
    let text = fs::read_to_string(folder.join(name)).unwrap();
    let rows = |key| {
        serde_json::from_str::<Value>(&text).unwrap()[key]
            .as_array()
            .unwrap()
            .len()
    };
    (match name {
        SWIMLANE => read_swimlane(folder).tasks.len(),
        "deps.json" => rows("tasks"),
        DUMP => rows("args"),
        _ => text.lines().count() - 1,
    }) as u64
}

/// So many scopes, each of one task with one inout tensor.
fn chain(o: &mut Orchestration) -> Result {
    let data = o.tensor(0)?;
    (0..o.scalar::<u64>(0)?)
        .try_for_each(|_| o.scope(|o| o.submit(Task::aiv(0).inout(&data)).map(drop)))
}

fn run_chain(
    worker: &Worker,
    tasks: u64,
    config: &CallConfig,
) -> simpler::Result<simpler::Outcome> {
    let callable = register(worker, chain, increment);
    let mut data = [0u32];
    let result = worker.run(
        &callable,
        Args::new().inout(&mut data, &[1]).scalar(tasks),
        config,
    );
    assert_eq!(u64::from(data[0]), tasks);
    result
}

#[test]
fn results_stand_in_the_smallest_rings() {
    let folder = tempfile::tempdir().unwrap();
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let window = if setup == Setup::Streamed { 4 } else { 256 };
        let config = with_everything(rings(window, 1024, 4), folder.path());
        let worker = setup.worker(clock, |config| config.record_capacity = 2);
        assert_eq!(run_chain(&worker, 40, &config).unwrap().lost_records, 0);
        let counts = [SWIMLANE, "deps.json", "pmu.csv", SCOPES, DUMP]
            .map(|name| written(folder.path(), name));
        assert_eq!(counts, [40, 40, 40, 82, 80]);
        let config = with_everything(CallConfig::default(), folder.path());
        run_synthetic(&setup.worker(clock, |_| {}), Shape::Random, 300, 0, &config);
        let manifest = manifest(folder.path());
        assert_eq!(
            (manifest.dfx_flags, manifest.tasks, manifest.partial),
            (31, 300, false)
        );
    }
}

#[test]
fn a_slow_reader_loses_only_what_it_counts() {
    const TASKS: u64 = 3000;
    let folder = tempfile::tempdir().unwrap();
    let mut settings = WorkerConfig::default();
    settings.record_capacity = 16;
    settings.scheduler_timeout = Duration::from_secs(2);
    let slow = Spied::new(|call| {
        if call == Call::Wait {
            std::thread::sleep(Duration::from_millis(1500));
        }
    });
    simpler::set_log_level(simpler::LogLevel::Null);
    let config = with_everything(CallConfig::default(), folder.path());
    let outcome = run_chain(
        &Worker::with_config(slow, settings).unwrap(),
        TASKS,
        &config,
    )
    .unwrap();
    let lost = manifest(folder.path()).lost;
    assert_eq!(outcome.lost_records, lost.values().sum::<u64>());
    for (name, produced) in [
        ("deps.json", TASKS),
        ("pmu.csv", TASKS),
        (SCOPES, 2 * TASKS + 2),
    ] {
        assert_eq!(
            written(folder.path(), name) + lost[name],
            produced,
            "{name}"
        );
    }
    let dump: Value = serde_json::from_slice(&fs::read(folder.path().join(DUMP)).unwrap()).unwrap();
    let whole = written(folder.path(), DUMP) - dump["truncated_args"].as_u64().unwrap();
    assert_eq!(whole + lost[DUMP], 2 * TASKS);
}

#[test]
fn a_full_disk_costs_the_file_and_not_the_outputs() {
    // Level 2 has one record for a task.
    let files = [
        (SWIMLANE, 50),
        ("deps.json", 50),
        ("pmu.csv", 50),
        (SCOPES, 102),
    ];
    for (full, produced) in files {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(full);
        let mut config = with_everything(CallConfig::default(), folder.path());
        config.enable_chip_swimlane = 2;
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink("/dev/full", &path).unwrap();
        assert_says(
            &run_chain(&worker(), 50, &config).unwrap_err(),
            &["cannot write", full, "No space left"],
        );
        assert_eq!(
            Vec::from_iter(manifest(folder.path()).lost),
            [(full.to_owned(), produced)]
        );
        for (name, produced) in files
            .into_iter()
            .chain([(DUMP, 100)])
            .filter(|it| it.0 != full)
        {
            assert_eq!(written(folder.path(), name), produced);
        }
    }
}

#[test]
fn a_run_that_fails_or_hangs_writes_what_it_had() {
    fn graph(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        (0..8).try_for_each(|index| {
            o.submit(Task::aiv((index == 5).into()).inout(&data))
                .map(drop)
        })
    }
    let fails: fn(&Kernel) -> Result = |k| k.tensor(9).map(drop);
    let hangs: fn(&Kernel) -> Result = |_| loop {
        std::thread::park();
    };
    let cases = on_both_clocks(&Setup::MAIN).map(|it| (it, fails));
    let hanging = [
        (Setup::Streamed, SimClock::Wall),
        (Setup::OnCores, SimClock::Virtual),
    ];
    for ((setup, clock), culprit) in cases.chain(hanging.map(|it| (it, hangs))) {
        let folder = tempfile::tempdir().unwrap();
        let mut data = [0u32];
        let worker = setup.worker(clock, |config| {
            config.scheduler_timeout = Duration::from_secs(2)
        });
        let callable = Callable::new("test", graph)
            .kernel(0, "good", CoreKind::Aiv, increment)
            .kernel(1, "bad", CoreKind::Aiv, culprit);
        let callable = worker.register(callable).unwrap();
        let config = with_everything(CallConfig::default(), folder.path());
        let error = worker
            .run(&callable, Args::new().inout(&mut data, &[1]), &config)
            .unwrap_err();

        let manifest = manifest(folder.path());
        assert_eq!(
            (manifest.partial, manifest.error),
            (true, Some(error.to_string()))
        );
        let in_flight = Vec::from_iter(
            manifest
                .in_flight
                .iter()
                .map(|it| (&it.task[..], it.func_id)),
        );
        assert_eq!(in_flight, [("t5", 1)]);
        // The failed task's inputs are there, for a replay.
        assert_eq!(
            [SWIMLANE, "pmu.csv", DUMP].map(|name| written(folder.path(), name)),
            [5, 5, 11]
        );
        let report = crate::convert(folder.path());
        assert!(
            report
                .warnings()
                .iter()
                .any(|it| it.contains("partial") && it.contains("t5")),
            "{:?}",
            report.warnings()
        );
    }
}

#[test]
fn a_failed_orchestration_leaves_its_graph_so_far() {
    fn graph(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        o.submit(Task::aiv(0).inout(&data))?;
        o.scope(|o| o.submit(Task::aiv(7).inout(&data)).map(drop))
    }
    for setup in [Setup::Streamed, Setup::HostBuilt] {
        let folder = tempfile::tempdir().unwrap();
        let config = with_everything(CallConfig::default(), folder.path());
        run_on_zeros(
            &setup.worker(SimClock::Wall, |_| {}),
            graph,
            increment,
            &config,
        )
        .unwrap_err();
        assert!(manifest(folder.path()).partial);
        // Both scopes began, and neither ended.
        assert_eq!(
            ["deps.json", SCOPES].map(|name| written(folder.path(), name)),
            [1, 2]
        );
    }
}

#[test]
fn levels_and_types_that_do_not_exist_are_refused() {
    let worker = crate::worker_with(Platform::A5Sim, |_| {});
    let good = with_everything(CallConfig::default(), Path::new("unused"));
    let mut pmu = good.clone();
    let mut dump = good;
    pmu.enable_pmu = 3;
    dump.enable_dump_args = 4;
    assert_says(
        &worker.validate(&pmu).unwrap_err(),
        &["--enable-pmu", "is 3"],
    );
    assert_says(
        &worker.validate(&dump).unwrap_err(),
        &["--dump-args", "from 1 to 3"],
    );
}
