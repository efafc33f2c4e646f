//! `simpler pmu`.

use serde_json::{Value, json};

use crate::Folder;

const HEADER: &str = "thread_id,core_id,task_id,func_id,core_type,pmu_total_cycles,\
                      cube_busy_cycles,mte2_busy_cycles,icache_miss,event_type\n";

#[test]
fn counts_are_summed_by_kernel_and_the_busiest_pipe_is_named() {
    let rows = "0,0,0x1,0,0,100,80,10,,2\n0,1,0x1,0,0,300,220,30,,2\n1,30,0x2,5,1,50,0,45,,2\n";
    let manifest = json!({
        "version": 1, "platform": "a2a3sim", "dfx_flags": 4, "tasks": 9, "partial": true,
        "error": "it stalled", "in_flight": [], "lost": {"pmu.csv": 3},
    });
    let folder = Folder::with(&[
        ("out/pmu.csv", &format!("{HEADER}{rows}")),
        ("out/name_map.json", &json!({"0": "ge\u{1b}mm"})),
        ("out/capture.json", &manifest),
    ]);
    let run = folder.run(&["pmu", "out"]);
    for line in [
        "Kernel ge\\u{1b}mm func_5_f",
        "Tasks 1 1",
        "Runs 2 1",
        "Cycles 400 50",
        "cube_busy_cycles 300 0",
        "icache_miss not measured not measured",
        "CUBE busy (%) 75.0 0.0",
        "MTE2 busy (%) 10.0 90.0",
        "Busiest pipe CUBE MTE2",
    ] {
        run.prints(line);
    }
    assert!(run.stdout.contains("Simulated from the kernels' marks"));
    run.tells(0, "partial, as its run failed: it stalled");
    run.tells(0, "records lost from pmu.csv: 3");

    let report: Value =
        serde_json::from_str(&folder.run(&["pmu", "out/pmu.csv", "--json"]).stdout).unwrap();
    let counters = json!({"cube_busy_cycles": 300, "mte2_busy_cycles": 40, "icache_miss": null});
    assert_eq!(report["kernels"][0]["counters"], counters);
    assert_eq!(report["origin"], "simulated");
}

#[test]
fn a_file_of_zeros_measured_nothing() {
    let folder = Folder::with(&[("pmu.csv", &format!("{HEADER}0,0,0x1,0,0,0,0,0,0,2\n"))]);
    let run = folder.run(&["pmu", "."]);
    run.prints("cube_busy_cycles not measured");
    assert!(run.stdout.contains("it measured nothing") && !run.stdout.contains("Busiest"));
}

#[test]
fn a_folder_without_counters_names_the_flag() {
    let run = Folder::with(&[]).run(&["pmu", "."]);
    run.tells(1, "holds no pmu.csv; a run with --enable-pmu writes one");
}

#[test]
fn a_failed_run_without_counters_gives_its_failure_and_no_flag() {
    let manifest = json!({
    "version": 1, "dfx_flags": 4, "tasks": 0, "partial": true, "error": "it stalled",
    "in_flight": [], "lost": {},
    });
    let run = Folder::with(&[("capture.json", &manifest)]).run(&["pmu", "."]);
    run.tells(
        1,
        "holds no pmu.csv; the capture is partial, as its run failed: it stalled",
    );
    assert!(!run.stderr.contains("--enable"), "{}", run.stderr);
}

#[test]
fn with_no_input_the_newest_capture_is_read() {
    let folder = crate::stored::copy();
    let path = |name| folder.0.path().join(name);
    std::fs::create_dir(path("outputs")).unwrap();
    std::fs::rename(path("profile"), path("outputs/a")).unwrap();
    folder.run(&["pmu"]).tells(0, "read outputs/a/pmu.csv");
    folder
        .run(&["scope-stats-plot"])
        .tells(0, "read outputs/a/scope_stats/");
}

#[cfg(all(feature = "dfx", feature = "sim"))]
#[test]
fn the_demonstration_counts_the_group_that_the_environment_names() {
    let folder = Folder::with(&[]);
    let run = crate::outcome(folder.command(&[]).env("SIMPLER_PMU_EVENT_TYPE", "4"));
    run.prints("Counters MEMORY was counted for 4 kernels (simulated)");
    let mut captures = std::fs::read_dir(folder.0.path().join("outputs")).unwrap();
    let file = std::fs::read_to_string(captures.next().unwrap().unwrap().path().join("pmu.csv"));
    assert!(file.unwrap().starts_with(
        "thread_id,core_id,task_id,func_id,core_type,pmu_total_cycles,ub_read_req,ub_write_req,\
         l1_read_req,l1_write_req,l2_read_req,l2_write_req,main_read_req,main_write_req,event_type\n"
    ));
}
