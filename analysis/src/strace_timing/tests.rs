use std::path::Path;

use super::*;
use crate::Runs;

/// A span under `chip.run`, with its times in microseconds.
fn span(pid: u32, inv: u64, leaf: &str, ts: u64, dur: u64) -> String {
    let identity = format!("pid={pid} tid=1 inv={inv} hid=ab depth=1 name=chip.run{leaf}");
    format!("[STRACE] v=1 {identity} ts={ts}000 dur={dur}000 \n")
}

/// A run whose orchestrator works from 2 to 12 us and whose schedulers work from 7 to 37 us.
fn finished_run(inv: u64, host: u64) -> String {
    let spans = [
        (".bind", 0, 4),
        (".runner_run.device_wall", 0, host / 2),
        (".runner_run.device_wall.orch", 2, 10),
        (".runner_run.device_wall.sched", 7, 30),
        ("", 0, host),
    ];
    spans
        .map(|(leaf, ts, dur)| span(1, inv, leaf, ts, dur))
        .concat()
}

fn read(log: &str) -> Runs {
    Runs::read(log.as_bytes(), Path::new("a.log")).unwrap()
}

/// Asserts that the report has these lines, however they are spaced.
#[track_caller]
fn assert_lines(report: impl ToString, expected: &[&str]) {
    let text = report.to_string();
    for expected in expected {
        let same = |line: &str| line.split_whitespace().eq(expected.split_whitespace());
        assert!(text.lines().any(same), "no {expected:?} in\n{text}");
    }
}

#[test]
fn an_unfinished_run_does_not_count_as_zero() {
    let runs = read(
        &[
            finished_run(1, 100),
            finished_run(2, 300),
            span(1, 3, ".bind", 0, 10),
        ]
        .concat(),
    );
    let spans = [
        "callable hid=ab — 3 invocation(s), 1 unfinished",
        "chip.run 2 200.0 100.0 300.0",
        "chip.run.bind 3 6.0 4.0 10.0",
    ];
    assert_lines(CallableReport::new(&runs), &spans);
    let table = RoundsReport::new(&runs).to_string();
    assert_lines(&table, &["1 300.0 150.0 35.0 10.0 30.0", "2 - - - - -"]);
    let averages = "\n  Avg Host: 200.0 us  |  Avg Device: 100.0 us [2/3]  \
                    |  Avg Effective: 35.0 us  |  Avg Orch: 10.0 us  \
                    |  Avg Sched: 30.0 us  (3 rounds)\n";
    assert!(table.contains(averages), "{table}");
}

#[test]
fn more_than_twenty_rounds_add_a_trimmed_mean() {
    let table = |rounds: u64| {
        let log: String = (1..=rounds)
            .rev()
            .map(|n| finished_run(n, 2 * n * n))
            .collect();
        RoundsReport::new(&read(&log)).to_string()
    };
    assert!(!table(20).contains("Trimmed"));
    // Runs 11 and 12 are left: 242 and 288 us.
    let trimmed = "Trimmed Avg Host: 265.0 us | Trimmed Avg Device: 132.5 us \
                   (dropped 10 low + 10 high, 2 rounds used)";
    assert_lines(table(22), &[trimmed, "0 2.0 1.0 35.0 10.0 30.0"]);
}

#[test]
fn processes_callables_warm_ups_and_host_spans_are_kept_apart() {
    let runs = [(8, 1, 10), (9, 1, 100), (8, 2, 30), (9, 2, 300)];
    let mut log = runs
        .map(|(pid, inv, host)| span(pid, inv, "", 0, host))
        .concat();
    log += &span(8, 3, "", 0, 7000).replace("hid=ab", "hid=cd");
    log += &span(8, 0, "", 0, 900).replace("chip.run", "chip.prewarm.build");
    log += &span(8, 1, "", 0, 5).replace("chip.run", "l3.submit");
    let runs = read(&log);
    let rounds = [
        "Round Host (us) PID",
        "1 30.0 8",
        "mean 20.0 8",
        "mean 200.0 9",
        "Avg Host: 110.0 us (4 rounds)",
        "1 run of other callables not shown",
    ];
    assert_lines(RoundsReport::new(&runs), &rounds);
    let report = CallableReport::new(&runs);
    assert_eq!(report.other_spans, 1);
    let spans = [
        "callable hid=ab — 5 invocation(s)",
        "chip.prewarm.build 1 900.0 900.0 900.0",
        "callable hid=cd — 1 invocation(s)",
    ];
    assert_lines(report, &spans);
}

#[test]
fn an_empty_report_says_what_the_log_had() {
    assert_lines(
        CallableReport::new(&read("hello\n")),
        &["No [STRACE] markers found."],
    );
    let warm_up = span(1, 0, "", 0, 9).replace("chip.run", "chip.prewarm.build");
    assert_lines(
        RoundsReport::new(&read(&warm_up)),
        &["The log has 1 span, and no chip run."],
    );
}

#[test]
fn of_two_spans_with_one_name_the_earlier_counts() {
    let runs = read(&(span(1, 1, "", 50, 9) + &span(1, 1, "", 20, 3)));
    assert_lines(CallableReport::new(&runs), &["chip.run 1 3.0 3.0 3.0"]);
    assert!(runs.warnings()[0].ends_with("repeat a pid, inv and name: 1"));
}
