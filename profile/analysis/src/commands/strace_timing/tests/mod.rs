//! Logs with figures that can be worked out on paper.

mod traces;

use std::fs;

use super::*;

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

/// Analyses a log with these options, apart from their `logs`.
fn analysed(log: &str, options: Options<'_>) -> Result<Report, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    let logs = &[file.path().to_owned()];
    analyse(Options { logs, ..options })
}

fn report(log: &str, view: View) -> Report {
    let options = Options {
        view,
        ..Options::default()
    };
    analysed(log, options).unwrap()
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
    let log = finished_run(1, 100) + &finished_run(2, 300) + &span(1, 3, ".bind", 0, 10);
    let spans = [
        "callable hid=ab — 3 invocation(s), 1 unfinished",
        "chip.run 2 200.0 100.0 300.0",
        "chip.run.bind 3 6.0 4.0 10.0",
    ];
    assert_lines(report(&log, View::Callables), &spans);
    let table = report(&log, View::Rounds).to_string();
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
        report(&log, View::Rounds).to_string()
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
    let rounds = [
        "Round Host (us) PID",
        "1 30.0 8",
        "mean 20.0 8",
        "mean 200.0 9",
        "Avg Host: 110.0 us (4 rounds)",
        "1 run of other callables not shown",
    ];
    assert_lines(report(&log, View::Rounds), &rounds);
    let report = report(&log, View::Callables);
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
        report("hello\n", View::Callables),
        &["No [STRACE] markers found."],
    );
    let warm_up = span(1, 0, "", 0, 9).replace("chip.run", "chip.prewarm.build");
    assert_lines(
        report(&warm_up, View::Rounds),
        &["The log has 1 span, and no chip run. --swimlane draws every span."],
    );
}

#[test]
fn of_two_spans_with_one_name_the_earlier_counts() {
    let log = span(1, 1, ".bind", 50, 9) + &span(1, 1, "", 0, 60) + &span(1, 1, ".bind", 20, 3);
    let report = report(&log, View::Callables);
    assert_lines(&report, &["chip.run.bind 1 3.0 3.0 3.0"]);
    assert!(report.warnings[0].ends_with("repeat a pid, inv and name: 1"));
}

#[test]
fn a_copy_of_a_run_counts_once_and_a_namesake_apart() {
    let (first, second) = (finished_run(1, 100), finished_run(1, 300));
    let report = report(&format!("{first}{second}{first}"), View::Rounds);
    let rows = [
        "0 100.0 50.0 35.0 10.0 30.0",
        "1 300.0 150.0 35.0 10.0 30.0",
    ];
    assert_lines(&report, &rows);
    assert_eq!(report.rounds_table.rounds.len(), 2);
    assert!(report.warnings[0].ends_with("read twice, and count once: 5"));
    assert!(report.warnings[1].ends_with("which count apart: 1"));
}

#[test]
fn the_order_of_lines_does_not_matter() {
    let log: String = (1..9).map(|inv| finished_run(inv, 50 * inv)).collect();
    let mut lines: Vec<_> = log.split_inclusive('\n').collect();
    fastrand::Rng::with_seed(1).shuffle(&mut lines);
    for view in [View::Callables, View::Tree, View::Rounds] {
        let shuffled = report(&lines.concat(), view);
        assert_eq!(shuffled.to_string(), report(&log, view).to_string());
        assert!(shuffled.warnings.is_empty());
    }
}

#[test]
fn the_tree_has_medians_in_running_order_though_the_last_run_crashed() {
    let mut log = finished_run(1, 100) + &finished_run(2, 9000) + &finished_run(3, 300);
    log += &(span(1, 1, ".after.all", 90, 1) + &span(1, 2, ".after.all", 90, 2));
    log += &span(1, 4, ".bind", 0, 10);
    let expected = "\
callable hid=ab (decode) — 4 invocation(s), 1 unfinished
Span                      Clock  n  Median (us)
-----------------------------------------------
chip.run                         3        300.0
  bind                           4          4.0
  after.all                      2          1.5
  runner_run.device_wall  [dev]  3        150.0
    Effective             [dev]  3         35.0
      orch (concurrent)   [dev]  3         10.0
      sched (concurrent)  [dev]  3         30.0
";
    assert_eq!(report(&log, View::Tree).to_string(), expected);
}

#[test]
fn times_are_exact_at_any_magnitude() {
    let run = |inv, dur: u64| span(1, inv, "", 0, 7).replace("7000", &dur.to_string());
    let log = run(1, u64::MAX) + &run(2, u64::MAX - 1000);
    let row = "chip.run 2 18446744073709551.1 18446744073709550.6 18446744073709551.6";
    assert_lines(report(&log, View::Callables), &[row]);
}

#[test]
fn records_that_a_process_lost_are_reported() {
    let drops = |total| format!("[HOSTLOG_DROPS] v=1 pid=4 new=1 total={total} queue_full=1\n");
    let report = report(&(drops(3) + &drops(8)), View::Callables);
    assert_eq!(
        report.warnings,
        ["records that process 4 says it could not write to its log: 8"]
    );
}

/// A pipelined run: its bind's start and end, and then when it launches. It is on the device for
/// 100 us and releases its claim as it leaves.
fn pipelined(inv: u64, [start, end, launch]: [u64; 3]) -> String {
    let slot = inv % 2;
    let identity = format!(" run_id=0 dispatch_id=0 slot_id={slot} generation=1 run_epoch={inv}\n");
    span(1, inv, ".bind", start, end - start)
        + &span(1, inv, ".runner_run", launch, 100)
        + &span(1, inv, ".claim_release", launch + 100, 1)
        + &span(1, inv, "", start, launch + 101 - start).replace(" \n", &identity)
}

#[test]
fn each_rule_of_the_overlap_check_holds_up_to_its_boundary() {
    let check = |log: &str, hidden| report(log, View::Overlap { hidden }).to_string();
    let first = pipelined(1, [0, 10, 10]);
    let verified = "Native overlap verified for 1 adjacent dispatch pair(s).";
    for (second, hidden, expected) in [
        ([20, 110, 110], true, verified),
        ([109, 111, 111], false, verified),
        ([5, 11, 110], true, verified),
        (
            [20, 111, 111],
            true,
            "inv=2: not hidden: its bind ended 1000 ns after",
        ),
        (
            [110, 120, 120],
            false,
            "no overlap: its bind began 0 ns after",
        ),
        (
            [5, 10, 110],
            false,
            "no overlap: its bind ended 0 ns before",
        ),
        (
            [20, 30, 109],
            false,
            "it launched 1000 ns before claim_release of inv=1",
        ),
        ([1, 2, 5], false, "inv=1: it is out of order"),
    ] {
        let text = check(&(first.clone() + &pipelined(2, second)), hidden);
        assert!(text.contains(expected), "{second:?}: {text}");
    }
    let second = pipelined(2, [20, 30, 110]);
    for (from, to, expected) in [
        ("pid=1", "pid=2", "no process has two finished runs"),
        (
            "run_epoch=2",
            "run_epoch=0",
            "no process has two finished runs",
        ),
        ("dispatch_id=0", "dispatch_id=1", "it is out of order"),
        (" generation=1", "", "no whole number for generation"),
        ("claim_release", "other", "it has no chip.run.claim_release"),
        (
            "0 generation=1 run_epoch=2",
            "1 generation=1 run_epoch=1",
            "the same identity",
        ),
    ] {
        let text = check(&(first.clone() + &second.replace(from, to)), false);
        assert!(text.contains(expected), "{to}: {text}");
    }
}
