//! `simpler device-log`.

use serde_json::{Value, json};

use crate::{Folder, Outcome};

fn run(folder: &Folder, line: &str) -> Outcome {
    folder.run(&line.split_whitespace().collect::<Vec<_>>())
}

/// The runs in the first log of a `device-log` command.
fn runs(folder: &Folder, arguments: &str) -> Value {
    let outcome = run(folder, &format!("device-log --json {arguments}"));
    outcome.tells(0, "");
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["logs"][0]["runs"].take()
}

/// A run of two schedulers in CANN's layout, which each take 10 us and idle for 4.
fn cann_run(tasks: [u64; 2]) -> String {
    let lines = |(thread, tasks)| {
        [
            &format!("completed={tasks} tasks in 10.000us (20 loops, 0.1 tasks/loop)"),
            "--- Phase Breakdown ---",
            "  complete: 2.500us (25.0%) [fanout: edges=4, max_degree=2, avg=2.0] [fanin: edges=3, max_degree=1, avg=1.5]",
            "  dispatch: 3.500us (35.0%) [pop: hit=2, miss=6, hit_rate=25.0%]",
            "  idle: 4.000us (40.0%)",
        ]
        .map(|line| format!("[INFO] AICPU(41,aicpu_scheduler):2026-03-14-09:26:53.589.793 [a.cpp:8]\n\"Thread {thread}: {line}\"\n"))
    };
    (0..).zip(tasks).flat_map(lines).collect()
}

#[test]
fn each_run_of_each_log_is_reported() {
    let folder = Folder::with(&[
        ("a.log", &(cann_run([2, 3]) + &cann_run([0, 0]))),
        ("b.log", &"hello"),
    ]);
    let report = run(&folder, "device_log a.log b.log");
    report.prints("a.log: 2 runs with counters, no errors");
    report.prints("Run 1, from line 2, process 41: - submitted, 5 completed");
    report.prints(
        "complete 2.500 25.0 fanin_edges=3 fanin_max_degree=1 fanout_edges=4 fanout_max_degree=2",
    );
    report.prints("Per task (us): schedulers 4.000, of which busy 2.400; kernels -");
    report.prints("Per task (us): schedulers -, of which busy -; kernels -");
    report.tells(0, "warning: b.log: no counter lines");
    let dispatch =
        json!({"name": "dispatch", "time_ns": 3500, "counts": {"pop_hit": 2, "pop_miss": 6}});
    assert_eq!(
        runs(&folder, "a.log")[1]["threads"][1]["phases"][1],
        dispatch
    );
    run(&folder, "device-log c.log").tells(1, "cannot read c.log");
    run(&folder, "device-log a.log --capture .").tells(1, "holds no chip_swimlane_records.json");
}

#[cfg(feature = "onboard")]
#[test]
fn an_error_number_is_explained() {
    let log = "[ERROR] RUNTIME(9,demo):2026-03-14-09:26:54.001.207 [api.cc:4]ErrCode=207001 \x07\n";
    let report = run(
        &Folder::with(&[("plog.log", &log.repeat(2))]),
        "device-log plog.log",
    );
    report.prints("Error 207001 (ACL_ERROR_RT_MEMORY_ALLOCATION), on 2 lines from line 1");
    report.prints("Check the device's free memory, with `npu-smi info`.");
    assert!(!report.stdout.contains('\x07'));
}

#[cfg(all(feature = "sim", feature = "dfx"))]
#[test]
fn times_per_task_are_withheld_if_the_capture_is_of_another_run() {
    let folder = Folder::with(&[
        ("out/same.log", &cann_run([2, 3])),
        ("out/other.log", &cann_run([2, 4])),
    ]);
    run(
        &folder,
        "run vector --set size=256 --enable-chip-swimlane --output-prefix out",
    )
    .tells(0, "");
    let same = &runs(&folder, "out/same.log")[0];
    assert_eq!(
        [&same["scheduler_ns_per_task"], &same["capture"]["tasks"]],
        [4000, 5]
    );
    assert!(same["capture"]["kernel_ns_per_task"].is_u64());
    let other = run(&folder, "device-log out/other.log");
    other.tells(
        0,
        "completed 6 tasks, but out/chip_swimlane_records.json has 5",
    );
    other.prints("Per task (us): schedulers -, of which busy -; kernels -");
}

#[cfg(all(
    feature = "sim",
    feature = "sched-profiling",
    feature = "tensormap-profiling"
))]
mod our_lines {
    use super::*;

    /// The report on a run of `workload`, which must draw no warning.
    fn profile(workload: &str) -> Value {
        let folder = Folder::with(&[]);
        let flags = "--sim-clock virtual --log-level info --enable-chip-swimlane --enable-dep-gen --output-prefix out";
        let ran = run(&folder, &format!("run {workload} {flags}"));
        ran.tells(0, "Phase Breakdown");
        assert!(
            !ran.stderr.contains("NaN") && !ran.stderr.contains("inf%"),
            "{}",
            ran.stderr
        );
        assert_eq!(run(&folder, "device-log out").stderr, "");
        let mut runs = runs(&folder, "out");
        assert!(runs[1].is_null(), "{runs}");
        runs[0].take()
    }

    #[test]
    fn count_what_the_graph_has() {
        let report = profile("synthetic --set shape=chain --set tasks=100");
        assert_eq!(
            [
                &report["submitted"],
                &report["completed"],
                &report["capture"]["tasks"]
            ],
            [100; 3]
        );
        let threads = report["threads"].as_array().unwrap();
        assert_eq!(threads.len(), 4);
        assert!(threads[0]["tensor_map"]["lookups"].as_u64() >= Some(100));
        for thread in threads {
            let phases = thread["phases"].as_array().unwrap();
            let sum: u64 = phases
                .iter()
                .map(|it| it["time_ns"].as_u64().unwrap())
                .sum();
            assert_eq!(thread["total_ns"], sum);
        }
    }

    #[test]
    fn agree_with_the_capture_for_tasks_of_many_cores() {
        for runtime in ["tensormap_and_ringbuffer", "host_build_graph"] {
            let report = profile(&format!(
                "mixed --set blocks=40 --set steps=2 --runtime {runtime}"
            ));
            assert_eq!(report["capture"]["agrees"], true);
        }
    }

    #[test]
    fn give_no_time_per_task_for_an_empty_run() {
        let report = profile("synthetic --set tasks=0");
        assert_eq!([&report["submitted"], &report["completed"]], [0, 0]);
        assert!(report["scheduler_ns_per_task"].is_null());
    }

    #[test]
    fn are_absent_with_no_diagnostic() {
        let ran = run(&Folder::with(&[]), "run vector --log-level info");
        ran.tells(0, "running vector");
        assert!(!ran.stderr.contains("Thread"), "{}", ran.stderr);
    }
}
