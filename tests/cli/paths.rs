//! Drives `critical-path`, `sched-overhead-analysis` and `what-if` on small files with known figures.

use std::fs;

use serde_json::{Value, json};

use crate::Folder;

const PATH: &str = "critical-path";
const OVERHEAD: &str = "sched-overhead-analysis";

/// At 1 MHz: t1 follows t0 on the AIC, and t2 runs beside them. Rows have five columns.
fn swimlane() -> Value {
    json!({
        "chip_swimlane_level": 2,
        "metadata": {"clock_freq_hz": 1_000_000, "core_types": ["aic", "aiv", "aiv"]},
        "aicore_tasks": [[0, 0, 1, 100, 400], [0, 1, 2, 700, 1100], [1, 2, 1, 150, 250]],
        "aicpu_tasks": [[0, 1, 90, 410], [0, 2, 650, 1120], [1, 1, 140, 260]],
    })
}

fn deps(edges: &[[u8; 2]]) -> Value {
    let task = |id: u8| json!({"task_id": id, "kernel_ids": [0, 1, -1]});
    let edge = |[pred, succ]: &[u8; 2]| json!({"pred": pred, "succ": succ, "source": "explicit"});
    json!({"tasks": ([0, 1, 2].map(task)), "edges": Value::from_iter(edges.iter().map(edge))})
}

fn capture(deps: &dyn ToString) -> Folder {
    Folder::with(&[
        ("run/chip_swimlane_records.json", &swimlane()),
        ("run/deps.json", deps),
    ])
}

fn json(folder: &Folder, args: &[&str]) -> Value {
    let outcome = folder.run(args);
    serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
}

#[test]
fn critical_path_needs_no_names_and_writes_its_report() {
    let folder = capture(&deps(&[[0, 1]]));
    let outcome = folder.run(&[
        "critical_path",
        "run/deps.json",
        "--stdout",
        "--report",
        "r.md",
    ]);
    outcome.prints(
        "[run] makespan=1.000ms CPM=0.70ms(70%) compute=70.0% stall=30.0% (data-wait 30.0%) \
         launch=0.010ms",
    );
    let report = fs::read_to_string(folder.0.path().join("run/r.md")).unwrap();
    assert!(report.contains("0.700 ms (70.0%) over 2 tasks") && outcome.stdout.ends_with(&report));

    let found = json(&folder, &[PATH, ".", "--json"]);
    let stall = &found["captures"][0]["observed_path"]["stall_by_class"]["data-wait"];
    assert_eq!(*stall, json!({"ns": 300_000, "percent": 30.0}));
    folder
        .run(&[PATH, "run", "--report", "../r.md"])
        .tells(2, "no folder");
    folder
        .run(&[PATH, "run", "--report", "deps.json"])
        .tells(1, "one of the inputs");
}

#[test]
fn a_converted_capture_gets_a_trace_for_each_path() {
    let folder = capture(&deps(&[[0, 1]]));
    let trace = |name: &str| fs::read_to_string(folder.0.path().join("run").join(name));
    folder.run(&[PATH, "run"]).tells(0, "");
    assert!(trace("CPM_static.json").is_err());
    folder.run(&["swimlane-converter", "run"]).tells(0, "");
    folder.run(&[PATH, "run"]).tells(0, "");
    for name in ["CPM_static.json", "CPM_observed.json"] {
        let trace = trace(name).unwrap();
        assert!(
            trace.contains("·(t2)") && trace.matches('·').count() == 1,
            "{trace}"
        );
    }
}

#[test]
fn one_bad_capture_does_not_hide_the_others() {
    let folder = Folder::with(&[
        ("a/chip_swimlane_records.json", &swimlane()),
        ("a/deps.json", &"{\"tasks\": ["),
        ("b/chip_swimlane_records.json", &swimlane()),
        ("c/rank0/l2_perf_records.json", &swimlane()),
        ("c/rank0/deps.json", &deps(&[])),
    ]);
    let outcome = folder.run(&[PATH, "."]);
    outcome.tells(1, "a/deps.json: it is cut short at line 1 column 11");
    outcome.tells(1, "b holds no deps.json; a run with --enable-dep-gen");
    assert!(
        outcome.stdout.starts_with("[rank0] makespan=1.000ms"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn overhead_at_level_2_has_all_but_the_schedulers() {
    let folder = capture(&deps(&[[0, 1]]));
    let file = "run/chip_swimlane_records.json";
    let outcome = folder.run(&[
        "sched_overhead_analysis",
        "--chip-swimlane-records-json",
        file,
    ]);
    outcome.prints("All (1 AIC, 2 AIV) 25.0% 0.0% 0.0% 25.0%");
    outcome.prints("No phases were recorded; --enable-chip-swimlane 3 records them.");
    let found = json(&folder, &[OVERHEAD, "run", "--json"]);
    assert_eq!(found["overhead"]["verdict"], "PARTIALLY SCHEDULER-LIMITED");
    assert_eq!(found["path"]["scheduler"]["ns"], 310_000);
    assert!(found["schedulers"].is_null());
}

#[test]
fn what_if_ranks_kernels_or_predicts_one_change() {
    let folder = capture(&deps(&[[0, 1]]));
    // The AIC's 300 and 400, with the same 300 between them.
    let ranking = folder.run(&["what-if", "run"]);
    ranking.prints("func_0_a 650.0 350.0 35.0% 2 700.0 1");
    ranking.prints("--no-overhead 700.0 300.0 30.0%");
    ranking.tells(0, "--enable-chip-swimlane 4 records it");
    let change = ["--scale", "1=9", "--cores", "aiv=1", "--no-overhead"];
    let found = json(
        &folder,
        &[&["what-if", "run", "--json"][..], &change].concat(),
    );
    assert_eq!(found["scenarios"][0]["makespan_ns"], 900_000);
    for (flag, value, problem) in [
        ("--scale", "gemm=2", "these did: func_0_a, func_1_b"),
        ("--scale", "0=half", "such as softmax=0.5"),
        ("--cores", "12", "like aic=12,aiv=24"),
        ("--cores", "aic=0", "a task needs an AIC"),
    ] {
        folder
            .run(&["what-if", "run", flag, value])
            .tells(2, problem);
    }
}

#[test]
fn a_graph_that_does_not_fit_is_reported() {
    for command in [PATH, OVERHEAD, "what-if"] {
        let run = |deps: &dyn ToString| capture(deps).run(&[command, "run"]);
        run(&deps(&[[0, 1], [1, 0]])).tells(1, "t0 -> t1 -> t0");
        run(&"").tells(1, "deps.json: it is empty; a run with --enable-dep-gen");
        run(&json!({"tasks": [], "edges": []})).tells(0, "from another run");
    }
    let converted = capture(&deps(&[[0, 1], [1, 0]])).run(&["swimlane-converter", "run"]);
    converted.tells(0, "t0 -> t1 -> t0");
}

#[test]
fn the_graph_of_a_longer_run_is_reported() {
    let mut longer = deps(&[[0, 1]]);
    let tasks = longer["tasks"].as_array_mut().unwrap();
    tasks.extend(
        [(3, -1), (4, 0), (5, 0)]
            .map(|(id, function)| json!({"task_id": id, "kernel_ids": [function, -1, -1]})),
    );
    for command in [PATH, OVERHEAD, "what-if", "swimlane-converter"] {
        (capture(&longer).run(&[command, "run"])).tells(0, "no core slice, such as t4: 2;");
    }
}

#[test]
fn no_output_replaces_a_record_that_the_command_does_not_read() {
    let folder = capture(&deps(&[]));
    let run = |line: &str| folder.run(&Vec::from_iter(line.split(' ')));
    fs::write(
        folder.0.path().join("a.log"),
        crate::strace_timing::run_span(1, 9),
    )
    .unwrap();
    for name in ["pmu.csv", "stderr.log", "host_phase_records.jsonl.gz"] {
        let path = folder.0.path().join("run").join(name);
        fs::write(&path, "kept").unwrap();
        for command in [
            "swimlane-converter run -o run/",
            "deps-viewer run -o run/",
            "strace-timing a.log --swimlane run/",
            "critical-path run --report ",
        ] {
            run(&format!("{command}{name}")).tells(1, "is the record of a run");
        }
        assert_eq!(fs::read(path).unwrap(), b"kept");
    }
    for _ in 0..2 {
        run("swimlane-converter run -o run/t.json").tells(0, "");
    }
}

#[test]
fn the_graph_and_the_swimlane_stand_for_each_other_and_a_gzipped_copy_for_nothing() {
    let folder = capture(&deps(&[[0, 1]]));
    let names = json!({"callable_id_to_name": {"0": "gemm"}}).to_string();
    for name in ["run/name_map.json", "run/name_map.json.gz"] {
        fs::write(folder.0.path().join(name), &names).unwrap();
    }
    (folder.run(&["what-if", "run/deps.json"])).prints("gemm 650.0 350.0 35.0% 2 700.0 1");
    (folder.run(&["hazards", "run/chip_swimlane_records.json"])).prints("run/deps.json: 3 tasks");
    (folder.run(&[PATH, "run", "--to", "1ms"])).tells(0, "no effect without --traces");
}
