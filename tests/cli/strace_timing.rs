//! Drives `strace-timing` on small logs with known figures.

use std::fs;

use serde_json::{Value, json};

use crate::{Folder, outcome};

const TIMING: &str = "strace-timing";

/// A whole run that took this many microseconds.
pub(crate) fn run_span(inv: u64, micros: u64) -> String {
    format!(
        "[STRACE] v=1 pid=1 tid=1 inv={inv} hid=ab depth=0 name=chip.run ts=0 dur={micros}000 \n"
    )
}

#[test]
fn a_log_is_found_in_its_folder_and_gives_each_report() {
    let folder = Folder::with(&[("run.log", &(run_span(1, 100) + &run_span(2, 300)))]);
    (folder.run(&[TIMING, "."])).prints("chip.run 2 200.0 100.0 300.0");
    (folder.run(&[TIMING, ".", "--tree"])).prints("chip.run 2 200.0");
    let table = folder.run(&["strace_timing", "run.log", "--tree", "--rounds-table"]);
    table.prints("Avg Host: 200.0 us (2 rounds)");

    let printed = folder.run(&[TIMING, ".", "--json", "--swimlane", "s.pftrace"]);
    let report: Value = serde_json::from_str(&printed.stdout).unwrap();
    let span = json!({
        "name": "chip.run", "device_clock": false, "count": 2, "total_ns": 400_000,
        "min_ns": 100_000, "max_ns": 300_000, "mean_us": 200.0, "median_us": 200.0
    });
    assert_eq!(report["callables"][0]["spans"], json!([span]));
    assert_eq!(report["rounds_table"]["avg_us"]["host"], 200.0);
    assert_eq!(report["swimlane"]["slices"], 2);
}

#[test]
fn files_and_the_logs_of_each_process_are_read_as_one() {
    let folder = Folder::with(&[
        ("logs/host.1.log", &run_span(1, 100)),
        ("logs/host.2.log", &run_span(2, 200)),
        ("logs/build.log", &run_span(3, 9000)),
        ("more.txt", &run_span(4, 600)),
    ]);
    let report = folder.run(&[TIMING, "logs", "more.txt"]);
    report.prints("chip.run 3 300.0 100.0 600.0");
}

#[test]
fn a_cut_record_on_stdin_is_skipped_with_its_line() {
    let log = run_span(1, 100) + run_span(2, 300).trim_end_matches(['0', ' ', '\n']);
    let folder = Folder::with(&[("a.log", &log)]);
    let piped = |args: &[&str]| {
        let stdin = fs::File::open(folder.0.path().join("a.log")).unwrap();
        outcome(folder.command(args).stdin(stdin))
    };
    let report = piped(&[TIMING, "-"]);
    report.prints("chip.run 1 100.0 100.0 100.0");
    report.tells(0, "warning: stdin:2: a record is cut");
    piped(&[TIMING, "-", "--swimlane", "a.log"]).tells(1, "one of the inputs");
}

#[test]
fn each_mistake_has_its_message_and_status() {
    let folder = Folder::with(&[("a.log", &run_span(1, 100))]);
    for (words, code, expected) in [
        ("--trace-out ./a.log", 1, "one of the inputs"),
        ("--trace-out t --swimlane ./t", 2, "name one file"),
        ("--to 1ms", 2, "add --swimlane or --trace-out"),
        ("--trace-out t --from 1s", 1, "no slice lies between"),
        ("--host-phase-records .", 0, "no effect without --swimlane"),
        (
            "--host-phase-records . --swimlane t",
            1,
            "holds no host_phase_records.jsonl",
        ),
        (
            "--assert-native-overlap",
            2,
            "native overlap assertion failed: no process has two",
        ),
    ] {
        let args: Vec<_> = [TIMING, "a.log"]
            .into_iter()
            .chain(words.split(' '))
            .collect();
        folder.run(&args).tells(code, expected);
    }
}

#[test]
fn a_trace_on_stdout_has_it_to_itself() {
    let folder = Folder::with(&[("a.log", &run_span(1, 100))]);
    let printed = folder.run(&[TIMING, "a.log", "--swimlane", "/dev/stdout"]);
    let trace: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!(trace["unalignedDeviceSpans"], json!([]));
    printed.tells(0, "Wrote host swimlane");

    let args = [TIMING, "a.log", "--swimlane", "/dev/stdout"];
    (folder.run(&[&args[..], &["--json"]].concat())).tells(2, "cannot both go to stdout");
    let into_closed_pipe = |more: &[&str]| {
        let (_, closed) = std::io::pipe().unwrap();
        outcome(folder.command(&args).args(more).stdout(closed))
    };
    into_closed_pipe(&[]).tells(0, "");
    assert_ne!(into_closed_pipe(&["--assert-native-overlap"]).code, 0);
}
