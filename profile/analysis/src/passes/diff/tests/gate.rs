//! Which runs pass the gate.

use super::*;

#[test]
fn the_gate_judges_the_length_of_the_runs_in_two_logs() {
    use GateStatus::{Fail, Pass, Unsettled};
    let [a, b] = [0, 60].map(|more| log("a", 1, &BINDS.map(|it| it + more), 0));
    let died = a.clone() + log("a", 11, &[500], 0).lines().next().unwrap() + "\n";
    let failed = a.clone() + &log("a", 11, &[1], 0).replace("1001000 ", "1001000 status=-5");
    let [one, other] = [500, 900].map(|bind| log("a", 1, &[bind], 0));
    let further = a.clone() + &log("c", 11, &[5], 0);
    let sometimes = log(
        "a",
        1,
        &[500, 500, 3000, 500, 500, 3000, 500, 500, 3000, 500],
        0,
    );
    let modelled = a.replace("00 \n", "00 sim_clock=virtual\n");
    for (logs, limit, judge, outcome, failure) in [
        (
            [&a, &b],
            2.0,
            Judge::Length,
            Fail,
            "more than 2%: chip.run +4.0%",
        ),
        ([&a, &b], 4.5, Judge::Length, Pass, ""),
        ([&a, &b], 4.5, Judge::All, Fail, "chip.run.bind +12.0%"),
        ([&b, &a], 0.0, Judge::All, Pass, ""),
        ([&a, &died], 50.0, Judge::Length, Fail, "never finished: 1"),
        (
            [&died, &died],
            50.0,
            Judge::Length,
            Unsettled,
            "record B again",
        ),
        (
            [&a, &failed],
            50.0,
            Judge::Length,
            Fail,
            "runs of B failed: 1",
        ),
        ([&failed, &a], 50.0, Judge::Length, Pass, ""),
        (
            [&one, &other],
            20.0,
            Judge::Length,
            Unsettled,
            "record 30 runs",
        ),
        ([&one, &one], 0.0, Judge::Length, Pass, ""),
        (
            [&a, &further],
            50.0,
            Judge::Length,
            Unsettled,
            "the callable c,",
        ),
        (
            [&a, &sometimes],
            50.0,
            Judge::Length,
            Unsettled,
            "slowest fifth",
        ),
        (
            [&a, &modelled],
            50.0,
            Judge::Length,
            Unsettled,
            "different clocks",
        ),
    ] {
        let report = compare_logs(logs.map(String::as_str), |it| {
            it.limits.fail_above = Some(limit);
            it.limits.judge = judge;
        });
        let report = report.unwrap();
        let found = report.failure.unwrap_or_default();
        assert_eq!(report.gate.unwrap().outcome, outcome, "{failure}: {found}");
        assert!(found.contains(failure), "{found}");
    }
}

#[test]
fn on_the_virtual_clock_every_modelled_run_counts_and_the_host_does_not() {
    let log = |runs: [[u64; 3]; 3]| device_log(&runs, "sim_clock=virtual repeats_with_seed=0");
    let a = log([[1, 900, 100], [1, 900, 200], [1, 900, 300]]);
    let slow_host = log([[1, 9000, 100], [1, 9000, 200], [1, 9000, 300]]);
    let slow_first = log([[1, 900, 190], [1, 900, 200], [1, 900, 300]]);
    for (b, outcome) in [
        (slow_host, GateStatus::Pass),
        (slow_first, GateStatus::Fail),
    ] {
        let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0));
        assert_eq!(report.unwrap().gate.unwrap().outcome, outcome);
    }
}

#[test]
fn a_length_that_is_not_known_does_not_pass() {
    let lossy = |ns| Round {
        is_incomplete: true,
        ..repeating(of_length(ns), 0)
    };
    let whole = |ns| repeating(of_length(ns), 0);
    for (a, b, outcome) in [
        (whole(100), lossy(50), GateStatus::Unsettled),
        (whole(100), lossy(200), GateStatus::Fail),
        (lossy(100), whole(200), GateStatus::Unsettled),
        (of_length(100), whole(50), GateStatus::Unsettled),
        (
            whole(100),
            repeating(of_length(200), 1),
            GateStatus::Unsettled,
        ),
    ] {
        assert_eq!(gate(&side([a]), &side([b]), 10.0), outcome);
    }
}

#[test]
fn one_call_that_makes_a_whole_log_longer_does_not_pass() {
    for count in [3, 10] {
        let mut binds = vec![500; count];
        let a = log("a", 1, &binds, 0);
        binds[1] = 50_000;
        let b = log("a", 1, &binds, 0);
        let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0)).unwrap();
        assert_eq!(
            report.gate.unwrap().outcome,
            GateStatus::Unsettled,
            "{count}"
        );
    }
}

#[test]
fn building_a_graph_on_the_host_counts_unless_the_clock_is_virtual() {
    for (clock, outcome) in [
        ("device", GateStatus::Unsettled),
        ("virtual", GateStatus::Pass),
    ] {
        let [a, b] = [10_000, 900_000].map(|ns| {
            let mut sample = chain(10);
            sample.swimlane.level = Level::OrchestratorPhases;
            sample.swimlane.provenance.clock = Some(clock.into());
            let submit = |index: u32| HostSubmit {
                index,
                task: crate::model::sample::id(index),
                start: Nanos(1 + ns * u64::from(index)),
                end: Nanos(2 + ns * u64::from(index)),
            };
            sample.swimlane.host = Some(HostTimeline {
                submits: vec![submit(0), submit(1)],
                uploads: Vec::new(),
                expected: 2,
            });
            side([round(&sample)])
        });
        assert_eq!(gate(&a, &b, 10.0), outcome, "{clock}");
    }
}

#[test]
fn a_task_that_never_ended_leaves_the_length_unknown() {
    let mut cut = chain(10);
    cut.swimlane.tasks[1].end = Cycles(0);
    let [a, b] = [chain(10), cut].map(|sample| side([round(&sample)]));
    assert_eq!(gate(&a, &b, 10.0), GateStatus::Unsettled);
}

#[test]
fn more_calls_do_not_pass_for_more_rounds_unless_all_of_them_are_within_the_limit() {
    let a = log("a", 1, &[1000; 20], 0) + &log("c", 30, &[0; 2], 0);
    for (calls, bind, others, outcome) in [
        (21, 1000, 2, GateStatus::Pass),
        (40, 0, 2, GateStatus::Pass),
        (10, 1000, 2, GateStatus::Pass),
        (40, 1000, 2, GateStatus::Unsettled),
        (20, 1000, 9, GateStatus::Unsettled),
    ] {
        let b = log("a", 1, &vec![bind; calls], 0) + &log("c", 50, &vec![0; others], 0);
        let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0)).unwrap();
        assert_eq!(report.gate.unwrap().outcome, outcome, "{calls} {others}");
        assert!(report.failure.is_none_or(|it| it.contains("more calls")));
    }
    // The same calls on more chips take no longer.
    let [a, b] = [2, 4].map(|chips| {
        let runs = Vec::from_iter((1..=chips).map(|pid| [pid, 900, 100]));
        device_log(&runs, "run_id=1 dispatch_id=1")
    });
    let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0));
    assert_eq!(report.unwrap().failure, None);
}

#[test]
fn a_limit_that_is_no_percentage_is_refused() {
    let a = log("a", 1, &BINDS, 0);
    for bad in [f64::NAN, f64::INFINITY, -1.0] {
        let error = compare_logs([&a, &a], |it| it.limits.fail_above = Some(bad)).unwrap_err();
        assert!(error.to_string().starts_with("fail_above is"), "{error}");
        let error = compare_logs([&a, &a], |it| it.limits.min_change = bad).unwrap_err();
        assert!(error.to_string().starts_with("min_change is"), "{error}");
    }
}
