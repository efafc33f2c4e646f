mod clocks;
mod merges;
mod on_core;
mod overhead;
mod pipes;
mod steps;
mod task_forms;

use std::fs;
use std::num::NonZeroU64;

use fastrand::Rng;
use serde_json::Value;
use simpler_abi::{CoreId, CoreKind, Cycles, TaskId};
use simpler_capture::deps::{Deps, Edge, EdgeSource, Task};
use simpler_capture::swimlane::{Level, Phase, PhaseKind, PhaseMetrics, SchedulerStream};
use simpler_capture::swimlane::{Swimlane, TaskRow};

use simpler_capture::{CaptureFile, Provenance};

use super::*;

fn run_on(folder: &Path, options: Options<'_>) -> Result<Conversion, Error> {
    let sources = Sources {
        input: Some(folder),
        ..Sources::default()
    };
    run(sources, options)
}

fn convert_folder(folder: &Path, overhead: bool) -> Result<Report, Error> {
    // Named, so that even senseless times are written as JSON.
    let output = folder.join(CaptureFile::Trace.name());
    let options = Options {
        output: Some(&output),
        overhead,
        ..Options::default()
    };
    match run_on(folder, options)? {
        Conversion::One(report) => Ok(*report),
        Conversion::Merged(merged) => panic!("{merged}"),
    }
}

fn merge(folder: &Path, dispatches: Dispatches, options: Options<'_>) -> Result<Merged, Error> {
    match run_on(
        folder,
        Options {
            dispatches,
            ..options
        },
    )? {
        Conversion::Merged(merged) => Ok(*merged),
        Conversion::One(report) => panic!("{report}"),
    }
}

fn merge_folder(folder: &Path) -> Result<Merged, Error> {
    merge(folder, Dispatches::All, Options::default())
}

fn swimlane(hz: u64) -> Swimlane {
    let hz = NonZeroU64::new(hz).unwrap();
    let cores = [CoreKind::Aic, CoreKind::Aiv];
    let mut swimlane = Swimlane::new(
        Level::SchedulerPhases,
        Provenance::default(),
        hz,
        cores.into(),
    );
    swimlane.core_to_thread = vec![Some(0), Some(0)];
    swimlane.schedulers.push(SchedulerStream::default());
    swimlane
}

fn add_row(swimlane: &mut Swimlane, task: TaskId, core: u32, stamps: [u64; 5]) {
    let [dispatch, receive, start, end, finish] = stamps.map(Cycles);
    swimlane.tasks.push(TaskRow {
        function: None,
        task,
        core: CoreId(core),
        reg_task_id: swimlane.tasks.len() as u32 + 1,
        dispatch,
        receive,
        start,
        end,
        finish,
    });
}

fn add_phase(swimlane: &mut Swimlane, kind: PhaseKind, task: Option<TaskId>, stamps: [u64; 2]) {
    swimlane.schedulers[0].phases.push(Phase {
        kind,
        start: Cycles(stamps[0]),
        end: Cycles(stamps[1]),
        loop_iter: 1,
        tasks_processed: 1,
        task,
    });
}

/// Writes the capture, converts its folder, and returns the trace too.
fn traced(swimlane: &Swimlane, deps: Option<&Deps>) -> (Report, Value) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    swimlane
        .write(&folder.join(CaptureFile::Swimlane.name()))
        .unwrap();
    if let Some(deps) = deps {
        deps.write(&folder.join(CaptureFile::Deps.name())).unwrap();
    }
    let report = convert_folder(folder, false).unwrap();
    (report, read_trace(&folder.join(CaptureFile::Trace.name())))
}

fn read_trace(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The same, with only the trace's events of one phase.
fn converted(swimlane: &Swimlane, deps: &Deps, phase: &str) -> (Report, Vec<Value>) {
    let (report, trace) = traced(swimlane, Some(deps));
    (report, events(&trace, phase).cloned().collect())
}

fn events<'a>(trace: &'a Value, phase: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = trace["traceEvents"].as_array().unwrap().iter();
    all.filter(move |event| event["ph"] == phase)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn same_lane(a: &Value, b: &Value) -> bool {
    (&a["pid"], &a["tid"]) == (&b["pid"], &b["tid"])
}

/// The slices of the process with this name, as `lane: name start+length`.
fn slices(trace: &Value, process: &str) -> Vec<String> {
    let names = |kind| events(trace, "M").filter(move |event| event["name"] == kind);
    let process = names("process_name").find(|event| event["args"]["name"] == process);
    let describe = |slice: &Value| {
        let lane = names("thread_name").find(|lane| same_lane(lane, slice));
        let lane = text(&lane.unwrap()["args"]["name"]);
        let [start, length] = ["ts", "dur"].map(|key| slice[key].as_f64().unwrap());
        format!("{lane}: {} {start}+{length}", text(&slice["name"]))
    };
    let own = events(trace, "X").filter(|slice| slice["pid"] == process.unwrap()["pid"]);
    own.map(describe).collect()
}

/// The arrows of one name that end in a process, sorted, by the names of the slices they join.
fn arrows(trace: &Value, name: &str, pid: u32) -> Vec<String> {
    let time = |event: &Value| event["ts"].as_f64().unwrap();
    let holder = |end: &Value| {
        let begun = events(trace, "X").filter(|it| same_lane(it, end) && time(it) <= time(end));
        text(&begun.last().unwrap()["name"])
    };
    let pairs = events(trace, "s").zip(events(trace, "f"));
    let mut found: Vec<_> = pairs
        .filter(|(_, to)| to["name"] == name && to["pid"] == pid)
        .inspect(|(from, to)| assert!(from["id"] == to["id"] && time(from) <= time(to)))
        .map(|(from, to)| format!("{} > {}", holder(from), holder(to)))
        .collect();
    found.sort();
    found
}

fn id(local: u32) -> TaskId {
    TaskId::new(0, local)
}

#[test]
fn markers_nested_phases_and_replays_get_their_own_lanes() {
    let mut swimlane = swimlane(1_000_000);
    let task = |local| Some(TaskId::new(0, local));
    add_phase(&mut swimlane, PhaseKind::GraphPrepare, task(2), [1, 3]);
    add_phase(&mut swimlane, PhaseKind::DummyTask, task(5), [4, 5]);
    add_phase(&mut swimlane, PhaseKind::PredicatedSkip, task(6), [6, 7]);
    add_phase(&mut swimlane, PhaseKind::Resolve, None, [21, 22]);
    add_phase(&mut swimlane, PhaseKind::Complete, None, [20, 23]);
    add_row(
        &mut swimlane,
        TaskId::new(1, 2 * 1024 + 7),
        0,
        [10, 11, 12, 15, 21],
    );

    let (_, slices) = converted(&swimlane, &Deps::default(), "X");
    let describe = |slice: &Value| {
        let [pid, tid, name, dur] = ["pid", "tid", "name", "dur"].map(|key| &slice[key]);
        format!("{pid} {tid} {} {dur}", name.as_str().unwrap())
    };
    let expected = [
        "2 30000 graph_prepare(1) 2.0",
        "5 5000 GraphExecution(t2, 1 visible nodes) 20.0",
        "4 19000 dummy(t5) 1.0",
        "4 19000 task(t6) 1.0",
        "3 10000 task(r1t2055) 11.0",
        "4 10000 task(r1t2055) 4.0",
        "2 30000 complete(1) 3.0",
        "2 30001 resolve(1) 1.0",
    ];
    assert_eq!(slices.iter().map(describe).collect::<Vec<_>>(), expected);
    assert_eq!(slices[3]["args"]["predicated_pass"], false);
}

#[test]
fn queue_depths_are_drawn_only_where_they_were_measured_and_changed() {
    let mut swimlane = swimlane(1_000_000);
    for (phase, aiv) in [2, 2, 5].into_iter().enumerate() {
        let start = 1 + 10 * phase as u64;
        add_phase(&mut swimlane, PhaseKind::Dispatch, None, [start, start + 3]);
        swimlane.schedulers[0].metrics.push(PhaseMetrics {
            phase,
            shared_at_end: Some([0, aiv, 0]),
            ..PhaseMetrics::default()
        });
    }
    let (_, samples) = converted(&swimlane, &Deps::default(), "C");
    let aiv = samples
        .iter()
        .filter_map(|sample| Some((sample["ts"].as_f64()?, sample["args"]["AIV"].as_u64()?)));
    assert_eq!(aiv.collect::<Vec<_>>(), [(3.0, 2), (23.0, 5)]);

    swimlane.schedulers[0].metrics.clear();
    assert!(converted(&swimlane, &Deps::default(), "C").1.is_empty());
}

#[test]
fn an_empty_file_names_the_flag_that_fills_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(CaptureFile::Swimlane.name()), "").unwrap();
    let error = convert_folder(folder.path(), false)
        .unwrap_err()
        .to_string();
    assert!(error.contains("is empty; run with --enable-chip-swimlane"));
}

/// Extreme stamps and clocks, cycles in the graph, and records that contradict each other.
#[test]
fn a_senseless_capture_still_gets_every_slice() {
    fn stamps<const N: usize>(random: &mut Rng) -> [u64; N] {
        let mut stamps = [(); N].map(|()| random.choice([1, 2, 3, 1 << 40, u64::MAX]).unwrap());
        stamps.sort_unstable();
        stamps
    }
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let mut swimlane = swimlane(random.choice([1, 50_000_000, u64::MAX]).unwrap());
        swimlane.core_to_thread[1] = random.choice([None, Some(0), Some(9)]).unwrap();
        let mut deps = Deps::default();
        for _ in 0..8 {
            let [ran, id, pred, succ] = [(); 4].map(|()| TaskId::new(0, random.u32(0..8)));
            add_row(&mut swimlane, ran, random.u32(0..4), stamps(random));
            let kinds = [
                PhaseKind::Complete,
                PhaseKind::Dispatch,
                PhaseKind::DummyTask,
            ];
            add_phase(
                &mut swimlane,
                random.choice(kinds).unwrap(),
                Some(id),
                stamps(random),
            );
            let task = Task {
                id,
                manual_scope: false,
                early_dispatch: false,
                kernels: [(); 3].map(|()| random.bool().then(|| random.u32(0..1 << 31))),
                block_num: random.u32(0..3),
                label: None,
                site: None,
                sync_start: false,
            };
            deps.push_task(task, []);
            let source = EdgeSource::Explicit;
            deps.push_edge(Edge { pred, succ, source });
        }
        let (report, slices) = converted(&swimlane, &deps, "X");
        assert_eq!(
            (slices.len(), report.counts.slices),
            (24, 24),
            "seed {seed}"
        );
        assert!(report.to_string().contains("Total Test Time"));
    }
}
