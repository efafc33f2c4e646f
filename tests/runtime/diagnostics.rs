//! The swimlane, the graph and the name map that a run writes.
#![cfg(feature = "dfx")]

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use simpler::device::{Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, Platform, Worker};
use simpler_capture::deps::Deps;
use simpler_capture::swimlane::{PhaseKind, Swimlane};

use crate::spy::{Call, Spied};
use crate::{assert_says, increment, run_chain, run_on_zeros, worker, worker_with};

fn recording(level: u8, folder: &Path) -> CallConfig {
    let mut config = CallConfig::default();
    config.enable_chip_swimlane = level;
    config.enable_dep_gen = true;
    config.output_prefix = folder.into();
    config
}

pub(crate) fn files_in(folder: &Path) -> Vec<String> {
    let name =
        |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    Vec::from_iter(BTreeSet::from_iter(fs::read_dir(folder).unwrap().map(name)))
}

fn read_json(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

/// The reader refuses repeated keys and backward intervals, and skips unset stamps.
pub(crate) fn read_swimlane(folder: &Path) -> Swimlane {
    let (swimlane, skipped) = Swimlane::read(&folder.join("chip_swimlane_records.json")).unwrap();
    assert_eq!(skipped, Default::default());
    swimlane
}

fn run_vector(worker: &Worker, config: &CallConfig) {
    let callable = worker
        .register(Callable::from(simpler_workloads::vector::PROGRAM))
        .unwrap();
    let a = [2f32; 64];
    let b = [3f32; 64];
    let mut f = [0f32; 64];
    worker
        .run(
            &callable,
            Args::new()
                .input(&a, &[64])
                .input(&b, &[64])
                .output(&mut f, &[64]),
            config,
        )
        .unwrap();
    assert_eq!(f, [47.0; 64]);
}

#[test]
fn one_run_yields_times_edges_and_names() {
    let folder = tempfile::tempdir().unwrap();
    let folder = &folder.path().join("new/nested");
    run_vector(&worker(), &recording(4, folder));
    assert_eq!(
        files_in(folder),
        [
            "capture.json",
            "chip_swimlane_records.json",
            "deps.json",
            "name_map.json"
        ]
    );

    let names = json!({"0": "add", "1": "add_scalar", "2": "mul"});
    assert_eq!(
        read_json(folder, "name_map.json")["callable_id_to_name"],
        names
    );
    let deps = Deps::read(&folder.join("deps.json")).unwrap();
    let edges = Vec::from_iter(
        deps.edges()
            .iter()
            .map(|edge| format!("{}>{}", edge.pred, edge.succ)),
    );
    assert_eq!(
        edges,
        [
            "t0>r1t0",
            "t0>r1t1",
            "r1t0>r1t2",
            "r1t1>r1t2",
            "r1t2>r1t3",
            "t0>r1t3"
        ]
    );

    let swimlane = read_swimlane(folder);
    let rows: HashMap<_, _> = swimlane.tasks.iter().map(|row| (row.task, row)).collect();
    assert!(
        deps.edges()
            .iter()
            .all(|edge| rows[&edge.pred].finish <= rows[&edge.succ].dispatch)
    );
    for task in deps.tasks() {
        assert_eq!(
            task.kernels,
            [None, rows[&task.id].function.map(u32::from), None]
        );
    }
}

#[test]
fn each_level_adds_to_the_one_before() {
    let folder = tempfile::tempdir().unwrap();
    for (platform, cores, hz) in [
        (Platform::A2a3Sim, 72, 50_000_000),
        (Platform::A5Sim, 108, 1_000_000_000),
    ] {
        let worker = worker_with(platform, |_| {});
        for level in 1..=4 {
            run_chain(&worker, 100, &recording(level, folder.path()));
            let swimlane = read_swimlane(folder.path());
            assert_eq!(
                (
                    swimlane.core_kinds.len(),
                    swimlane.clock_hz.get(),
                    swimlane.tasks.len()
                ),
                (cores, hz, 100)
            );
            assert_eq!(
                swimlane.provenance.platform.as_ref().map(|it| it.as_str()),
                Some(platform.name())
            );
            for row in &swimlane.tasks {
                assert_eq!(row.dispatch.0 != 0, level >= 2);
                assert!(
                    level == 1
                        || [row.dispatch, row.receive, row.start, row.end, row.finish].is_sorted()
                );
            }
            for kind in [PhaseKind::Complete, PhaseKind::Dispatch] {
                let phases = swimlane.schedulers.iter().flat_map(|stream| &stream.phases);
                let tasks: u32 = phases
                    .filter(|phase| phase.kind == kind)
                    .map(|phase| phase.tasks_processed)
                    .sum();
                assert_eq!(tasks, if level >= 3 { 100 } else { 0 });
            }
            assert_eq!(
                swimlane.orchestrators.iter().flatten().count(),
                if level == 4 { 100 } else { 0 }
            );
        }
    }
}

#[test]
fn a_wide_graph_uses_every_vector_core() {
    fn wide(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        o.submit(Task::aiv(0).inout(&data))?;
        (0..128).try_for_each(|index| o.submit(Task::aiv(0).inout(&data.index(index)?)).map(drop))
    }
    // The first task is slow, so that the others become ready together.
    let kernel = |k: &simpler::device::Kernel| {
        std::thread::sleep(Duration::from_millis(if k.tensor(0)?.len() > 1 {
            500
        } else {
            0
        }));
        increment(k)
    };
    let folder = tempfile::tempdir().unwrap();
    run_on_zeros(
        &worker_with(Platform::A5Sim, |_| {}),
        wide,
        kernel,
        &recording(1, folder.path()),
    )
    .unwrap();
    let cores = BTreeSet::from_iter(
        read_swimlane(folder.path())
            .tasks
            .iter()
            .map(|row| row.core.0),
    );
    assert_eq!(cores, (36..108).collect());
}

#[test]
fn an_empty_graph_still_leaves_its_files() {
    let folder = tempfile::tempdir().unwrap();
    run_chain(&worker(), 0, &recording(4, folder.path()));
    assert_eq!(read_swimlane(folder.path()).tasks, []);
    assert_eq!(read_json(folder.path(), "deps.json")["tasks"], json!([]));
}

#[test]
fn tiny_record_rings_lose_nothing_while_the_host_keeps_up() {
    let folder = tempfile::tempdir().unwrap();
    let worker = worker_with(Platform::A2a3Sim, |config| config.record_capacity = 2);
    assert_eq!(
        run_chain(&worker, 500, &recording(4, folder.path())).lost_records,
        0
    );
    assert_eq!(read_swimlane(folder.path()).tasks.len(), 500);
}

#[test]
fn written_plus_lost_equals_run_under_a_slow_reader() {
    const TASKS: u64 = 1_000_000;
    let folder = tempfile::tempdir().unwrap();
    let mut config = simpler::WorkerConfig::default();
    // The device waits a twelfth of the timeout for room, and the host naps for longer.
    config.record_capacity = 16;
    config.scheduler_timeout = Duration::from_secs(2);
    let slow = Spied::new(|call| {
        if call == Call::Wait {
            std::thread::sleep(Duration::from_millis(1500));
        }
    });
    simpler::set_log_level(simpler::LogLevel::Null);
    let outcome = run_chain(
        &Worker::with_config(slow, config).unwrap(),
        TASKS,
        &recording(4, folder.path()),
    );

    let swimlane = read_swimlane(folder.path());
    let deps = Deps::read(&folder.path().join("deps.json")).unwrap();
    let lost = swimlane.lost.unwrap();
    let lost_nodes = deps.lost_records.unwrap();
    assert!(lost.tasks > 0 && !swimlane.tasks.is_empty());
    assert_eq!(swimlane.tasks.len() as u64 + lost.tasks, TASKS);
    assert_eq!(
        swimlane.orchestrators[0].len() as u64 + lost.orchestrator_phases,
        TASKS
    );
    assert_eq!(deps.tasks().len() as u64 + lost_nodes, TASKS);
    let phases: usize = swimlane
        .schedulers
        .iter()
        .map(|stream| stream.phases.len())
        .sum();
    assert_eq!(phases as u64 + lost.scheduler_phases, 2 * TASKS);
    assert_eq!(outcome.lost_records, lost.total() + lost_nodes);
}

#[test]
fn an_unwritable_folder_is_refused_before_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = recording(4, &file.path().join("inside"));
    let error = run_on_zeros(&worker(), |_| panic!("it ran"), increment, &config).unwrap_err();
    assert_says(&error, &["cannot write", "/inside"]);
}

#[test]
fn a_folder_never_holds_a_mix_of_two_runs() {
    let worker = worker();
    let folder = tempfile::tempdir().unwrap();
    let mut config = recording(4, folder.path());
    run_vector(&worker, &config);
    crate::convert(folder.path());
    config.enable_dep_gen = false;
    run_chain(&worker, 3, &config);
    let swimlane = "chip_swimlane_records.json";
    let names = "name_map.json";
    assert_eq!(
        files_in(folder.path()),
        ["capture.json", swimlane, "deps.json.old", names]
    );

    run_on_zeros(&worker, |o| o.tensor(9).map(drop), increment, &config).unwrap_err();
    assert_eq!(read_swimlane(folder.path()).tasks, []);
}
