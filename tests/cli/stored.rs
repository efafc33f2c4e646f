//! What released versions wrote opens whole. The counts were taken from the files' own text.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use simpler_capture::CaptureDir;
use simpler_capture::args_dump::Dump;
use simpler_capture::host_phases::BindPass;
use simpler_capture::nodes::DispatchIdentity;
use simpler_capture::swimlane::Swimlane;
use simpler_capture::{log, pmu, scope_stats};

use crate::Folder;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1.0");

/// One chip's capture, and what it holds.
#[derive(Clone, Copy)]
struct Capture {
    folder: &'static str,
    tasks: usize,
    /// Tasks that only allocate, which only edges name.
    allocations: usize,
    edges: usize,
    executions: usize,
    scheduler_phases: usize,
    scope_records: usize,
}

const fn vector(folder: &'static str, scheduler_phases: usize) -> Capture {
    Capture {
        folder,
        tasks: 5,
        allocations: 0,
        edges: 6,
        executions: 5,
        scheduler_phases,
        scope_records: 4,
    }
}

const VECTORS: [Capture; 5] = [
    vector("device_graph", 9),
    vector("host_graph", 9),
    vector("on_cores", 18),
    vector("chips/rank0/d0", 9),
    vector("chips/rank1/d0", 9),
];
const PROFILE: Capture = Capture {
    folder: "profile",
    tasks: 6,
    allocations: 1,
    edges: 9,
    executions: 13,
    scheduler_phases: 21,
    scope_records: 6,
};

/// Each run's folder, and the spans in its log.
const RUNS: [(&str, usize); 5] = [
    ("device_graph", 15),
    ("host_graph", 11),
    ("on_cores", 11),
    ("profile", 16),
    ("chips", 58),
];

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// A copy of the stored files, which commands may write beside.
pub(crate) fn copy() -> Folder {
    let folder = Folder::with(&[]);
    copy_tree(Path::new(STORED), folder.0.path());
    folder
}

#[track_caller]
fn json(folder: &Folder, command: &str, input: &str) -> Value {
    let outcome = folder.run(&[command, input, "--json"]);
    outcome.tells(0, "");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn the_readers_get_every_record() {
    let stored = Path::new(STORED);
    for capture in VECTORS.into_iter().chain([PROFILE]) {
        let folder = stored.join(capture.folder);
        assert!(!CaptureDir::at(&folder).manifest().unwrap().partial);
        let (swimlane, _) = Swimlane::read(&folder.join("chip_swimlane_records.json")).unwrap();
        let phases = swimlane.schedulers.iter().map(|it| it.phases.len());
        assert_eq!(swimlane.tasks.len(), capture.executions);
        assert_eq!(phases.sum::<usize>(), capture.scheduler_phases);

        let mut rows = 0;
        pmu::read(&folder.join("pmu.csv"), |_| rows += 1).unwrap();
        assert_eq!(rows, capture.executions);
        let mut records = 0;
        let scopes = folder.join("scope_stats/scope_stats.jsonl");
        scope_stats::read(&scopes, |_, _| records += 1).unwrap();
        assert_eq!(records, capture.scope_records);
    }
    for capture in VECTORS {
        let dump = Dump::read(&stored.join(capture.folder)).unwrap();
        let bytes = (dump.entries.iter()).map(|it| dump.payload(it).unwrap().len());
        assert_eq!((dump.entries.len(), bytes.sum()), (15, 832));
    }
    for run in ["host_graph", "on_cores"] {
        let path = stored.join(run).join("host_phase_records.jsonl");
        let passes = BindPass::read_all(&path).unwrap();
        assert_eq!((passes.len(), passes[0].records.len()), (1, 9));
    }
    for rank in 0..2 {
        let identity = DispatchIdentity::read(&stored.join(format!("chips/rank{rank}/d0")));
        assert_eq!(identity.unwrap().unwrap().chip_rank, rank);
    }
    for (run, expected) in RUNS {
        let file = fs::File::open(stored.join(run).join("run.log")).unwrap();
        let mut spans = 0;
        log::read_spans(file, |_| spans += 1).unwrap();
        assert_eq!(spans, expected, "{run}");
    }
}

#[test]
fn every_command_takes_each_capture() {
    let folder = copy();
    for capture in VECTORS.into_iter().chain([PROFILE]) {
        let run = |command| json(&folder, command, capture.folder);
        let graph = run("deps-viewer");
        assert_eq!(graph["tasks"], capture.tasks + capture.allocations);
        assert_eq!(graph["unique_task_edges"], capture.edges);
        assert_eq!(graph["warnings"], json!([]));
        let hazards = run("hazards");
        assert_eq!(hazards["tasks"], capture.tasks);
        assert_eq!(hazards["hazards"], json!([]));

        let slices = &run("swimlane-converter")["counts"]["slices_by_pid"];
        assert_eq!(slices["3"], capture.executions);
        let overhead = run("sched-overhead-analysis");
        assert_eq!(overhead["executions"], capture.executions);
        let path = &run("critical-path")["captures"][0];
        assert_eq!(path["dropped_edges"], 0);
        assert_eq!(run("what-if")["makespan_ns"], path["makespan_ns"]);

        let counters = run("pmu");
        let kernels = counters["kernels"].as_array().unwrap().iter();
        let runs: u64 = kernels.map(|it| it["runs"].as_u64().unwrap()).sum();
        assert_eq!(runs, capture.executions as u64);
        assert_eq!(run("scope-stats-plot")["scopes"], capture.scope_records / 2);
    }
    for capture in VECTORS {
        let dump = json(&folder, "dump-viewer", capture.folder);
        assert_eq!(dump["total_args"], 15);
    }
}

#[test]
fn every_command_takes_each_run() {
    let folder = copy();
    for (run, _) in RUNS {
        assert_eq!(json(&folder, "report", run)["warnings"], json!([]), "{run}");
        let timing = json(&folder, "strace-timing", run);
        let invocations = if run == "chips" { 2 } else { 1 };
        assert_eq!(timing["callables"][0]["invocations"], invocations, "{run}");
    }
    (folder.run(&["diff", "device_graph", "chips/rank1/d0"])).tells(0, "");

    let with_pipes = json(&folder, "swimlane-converter", "device_graph");
    assert_eq!(with_pipes["counts"]["slices_by_pid"]["7"], 9);
    let merged = json(&folder, "swimlane-converter", "chips");
    assert_eq!(merged["rank_count"], 2);
    assert_eq!(merged["counts"]["slices"], 90);
    assert_eq!(merged["warnings"], json!([]));
    // That run had the PMU on, which changes how cores are given tasks.
    let replayed = &json(&folder, "what-if", "profile")["replayed"];
    assert_eq!(replayed["mean_ns"], 296_013);
}

#[test]
#[cfg(feature = "dfx")]
fn a_stored_dump_is_replayed_bit_for_bit() {
    let line = "core-swimlane vector --func-id 0 --dump-json device_graph --restore-arg all";
    (copy().run(&Vec::from_iter(line.split(' '))))
        .prints("Outputs: equal to the dump's, bit for bit (16 elements)");
}

#[test]
fn a_stored_scene_runs() {
    let folder = copy();
    let mut command = folder.command(&["run", "scene", "--sim-clusters", "1"]);
    let outcome = crate::outcome(command.env("SIMPLER_CACHE_PATH", folder.0.path().join("cache")));
    outcome.tells(0, "");
    let correct = "correct: y matches the reference in 32768 values, exactly";
    assert_eq!(outcome.stdout.matches(correct).count(), 2);
}
