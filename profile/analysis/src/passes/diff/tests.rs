use std::fs;

use fastrand::Rng;
use simpler_abi::{Cycles, Nanos};
use simpler_capture::deps::{Deps, Task};
use simpler_capture::swimlane::{HostSubmit, HostTimeline, Level};
use simpler_capture::{CaptureFile, Place};

use super::*;
use crate::diff::{Options, analyse};
use crate::model::runs::Runs;
use crate::model::sample::Sample;

/// About normal, with a mean of 0 and a deviation of 1.
fn normal(random: &mut Rng) -> f64 {
    (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
}

/// A time with 1.5% of noise; one in 25 is interrupted, and takes up to four times as long.
#[expect(clippy::cast_sign_loss, reason = "the factor is positive")]
fn noisy(time: f64, random: &mut Rng) -> u64 {
    let interrupted = f64::from(u8::from(random.u8(..25) == 0)) * 3.0 * random.f64();
    (time * (1.0 + 0.015 * normal(random) + interrupted)) as u64
}

fn side(rounds: impl IntoIterator<Item = Round>) -> Side {
    Side {
        captures: Vec::from_iter(rounds),
        ..Side::default()
    }
}

fn round(sample: &Sample) -> Round {
    Round::new(&sample.capture()).unwrap().0
}

fn compare(a: &Side, b: &Side) -> Report {
    Report::new([a, b], Limits::default()).unwrap()
}

fn gate(a: &Side, b: &Side, limit: f64) -> GateStatus {
    let limits = Limits {
        fail_above: Some(limit),
        ..Limits::default()
    };
    Report::new([a, b], limits).unwrap().gate.unwrap().outcome
}

/// A capture of which only the makespan is known.
fn of_length(makespan_ns: u64) -> Round {
    let mut round = Round::default();
    round.breakdown.makespan_ns = makespan_ns;
    round
}

fn repeating(mut round: Round, seed: u64) -> Round {
    round.provenance.clock = Some("virtual".into());
    round.seed = Some(seed);
    round.repeats = true;
    round
}

fn names(report: &Report, verdict: Movement) -> Vec<&str> {
    report.with(verdict).map(|it| it.name.as_str()).collect()
}

/// Six kernels of 16 tasks each, whose sizes differ eightfold. Each round drifts by 1% as a whole.
fn noisy_side(rounds: usize, slowdown: f64, random: &mut Rng) -> Side {
    side((0..rounds).map(|_| {
        let drift = 1.0 + 0.01 * normal(random);
        let kernels = (0..6).map(|kernel| {
            let size = 1e4 * drift * if kernel == 2 { slowdown } else { 1.0 };
            let tasks = (0..16).map(|task| {
                let time = noisy(size * f64::from(1 + task / 2), random);
                (crate::model::sample::id(task), time)
            });
            (format!("k{kernel}"), tasks.collect())
        });
        Round {
            kernels: kernels.collect(),
            tick_ns: 20,
            ..of_length(noisy(1e6 * drift, random))
        }
    }))
}

#[test]
fn ten_percent_in_one_kernel_is_found_and_noise_is_not() {
    let mut random = Rng::with_seed(1);
    for rounds in [1, 10, 30] {
        let (mut found, mut false_alarms) = (0, 0);
        for _ in 0..40 {
            let [a, same, slower] = [1.0, 1.0, 1.1].map(|it| noisy_side(rounds, it, &mut random));
            false_alarms += usize::from(!names(&compare(&a, &same), Movement::Slower).is_empty());
            found += usize::from(names(&compare(&a, &slower), Movement::Slower) == ["k2"]);
        }
        let least = if rounds == 1 { 30 } else { 38 };
        assert!(
            found >= least && false_alarms <= 2,
            "{rounds} rounds: {found} found, {false_alarms} false"
        );
    }
}

#[test]
fn noise_far_above_the_least_change_raises_few_alarms_at_any_number_of_rounds() {
    let mut random = Rng::with_seed(2);
    for counts in [[2, 2], [3, 3], [1, 8], [5, 5], [4, 30], [30, 30]] {
        let mut alarms = 0;
        for _ in 0..400 {
            #[expect(clippy::cast_sign_loss, reason = "it is positive")]
            let mut time = || (1e6 + 1e5 * normal(&mut random)) as u64;
            let series = counts.map(|count| noise::Series::of((0..count).map(|_| time())));
            let mut figure = Figure::new(figure::Kind::Span, "", series);
            figure.judge(0.0, 0.01);
            alarms += usize::from(figure.movement == Movement::Slower);
        }
        assert!(alarms <= 7, "{counts:?}: {alarms}");
    }
}

/// Two tasks in a chain, of 100 and of 200 ticks, with this gap between them.
fn chain(gap: u64) -> Sample {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [1, 10, 110, 111])]);
    sample.task(1, 2, &[0], &[(1, [110, 110 + gap, 310 + gap, 400])]);
    sample
}

#[test]
fn a_longer_stall_is_put_down_to_its_class() {
    let [a, b] = [10, 50].map(|gap| side((0..10).map(|it| round(&chain(gap + it % 3)))));
    let report = compare(&a, &b);
    assert_eq!(names(&report, Movement::Slower), ["makespan", "data-wait"]);
    let changes = report.with(Movement::Slower).map(|it| it.change_ns);
    assert_eq!(Vec::from_iter(changes), [Some(40_000); 2]);
    assert_eq!(
        names(&compare(&b, &a), Movement::Faster),
        ["makespan", "data-wait"]
    );
}

#[test]
fn a_stall_measured_once_is_judged_only_if_the_run_repeats() {
    for (clock, seeds, verdict) in [
        ("wall", [0, 0], Movement::Unknown),
        ("virtual", [0, 1], Movement::Unknown),
        ("virtual", [1, 1], Movement::Slower),
    ] {
        let [a, b] = [(10, seeds[0]), (50, seeds[1])].map(|(gap, seed)| {
            let round = round(&chain(gap));
            side([if clock == "virtual" {
                repeating(round, seed)
            } else {
                round
            }])
        });
        assert_eq!(names(&compare(&a, &b), verdict), ["makespan", "data-wait"]);
    }
}

#[test]
fn kernels_that_came_or_went_are_listed_and_names_stay_text() {
    let mut renamed = chain(10);
    renamed.names[2] = "\x1b[2Jgelu";
    renamed.task(2, 2, &[], &[(2, [1, 10, 20, 21])]);
    let report = compare(&side([round(&chain(10))]), &side([round(&renamed)]));
    assert_eq!(names(&report, Movement::OnlyA), ["relu"]);
    assert_eq!(names(&report, Movement::OnlyB), ["\x1b[2Jgelu"]);
    assert!(!report.to_string().contains('\x1b'));
    assert!(report.warnings[0].contains("kernel executions: 2 in"));
}

#[test]
fn no_stamps_stop_a_comparison_or_differ_from_themselves() {
    let mut random = Rng::with_seed(3);
    for _ in 0..30 {
        let [a, b] = [1, random.usize(1..3)]
            .map(|count| side((0..count).map(|_| round(&Sample::senseless(&mut random)))));
        let report = compare(&a, &b);
        let text = report.to_string();
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
        let itself = compare(&b, &b);
        assert_eq!(itself.with(Movement::Same).count(), itself.figures.len());
    }
}

/// A run for each of these times in `bind`, with 1000 us besides and a `validate` of `short` ns.
fn log(hid: &str, first_inv: u64, binds: &[u64], short: u64) -> String {
    let run = |(inv, bind): (u64, &u64)| {
        let spans = [
            (".bind", bind * 1000),
            (".validate", short),
            ("", (bind + 1000) * 1000),
        ];
        spans.map(|(leaf, dur)| {
            let fields = format!("inv={inv} hid={hid} depth=0 name=chip.run{leaf} ts=0 dur={dur}");
            format!("[STRACE] v=1 pid=1 tid=1 {fields} \n")
        })
    };
    (first_inv..).zip(binds).flat_map(run).collect()
}

fn compare_logs(logs: [&str; 2], choose: impl Fn(&mut Options<'_>)) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    for (path, log) in paths.iter().zip(logs) {
        fs::write(path, log).unwrap();
    }
    let mut options = Options::new(&paths[0], &paths[1]);
    choose(&mut options);
    analyse(options)
}

const BINDS: [u64; 10] = [9000, 500, 502, 498, 501, 499, 500, 503, 497, 500];

#[test]
fn a_slower_span_is_found_under_a_new_hash_and_a_tiny_one_is_let_be() {
    let other = log("c", 20, &[100; 12], 1000);
    let a = log("a", 1, &BINDS, 1000) + &other;
    let b = log("b", 1, &BINDS.map(|it| it + 100), 3000) + &other;
    let report = compare_logs([&a, &b], |_| ()).unwrap();
    assert_eq!(
        names(&report, Movement::Slower),
        ["chip.run", "chip.run.bind"]
    );
    let text = report.to_string();
    assert!(text.contains("Slower: chip.run +6.7%, chip.run.bind +20.0%\n"));
    assert_eq!(report.with(Movement::Same).count(), 4, "{text}");
}

#[test]
fn two_invocations_are_judged_by_the_spread_of_the_others() {
    let steady = log("a", 1, &BINDS, 0) + &log("a", 11, &[650], 0);
    let unsteady = log("a", 1, &[300, 500, 700, 400, 600, 450, 550, 350], 0);
    let unsteady = unsteady + &log("a", 11, &[650], 0);
    let pick = |a: &'static str, b: &'static str| {
        move |it: &mut Options<'_>| it.invocations = Some([a, b].map(|it| it.parse().unwrap()))
    };
    for (log, slower) in [(&steady, 2), (&unsteady, 0)] {
        let report = compare_logs([log, log], pick("2", "1:11")).unwrap();
        assert_eq!(report.with(Movement::Slower).count(), slower);
        assert_eq!(report.figures[1].change_percent, Some(30.0));
    }
    let error = compare_logs([&steady, &steady], pick("2-", "12-14")).unwrap_err();
    let expected = "has no invocation 12-14; as PID:INV, it has 1:1 to 1:11";
    assert!(error.to_string().ends_with(expected), "{error}");
    for bad in ["", "-3", "4-3", "1:", "a", "1:2:3"] {
        assert!(bad.parse::<Selection>().is_err(), "{bad}");
    }
}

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

/// A log whose runs each have a pid, a time on the host and one on the device, in microseconds.
fn device_log(runs: &[[u64; 3]], attributes: &str) -> String {
    let run = |(inv, [pid, host, device]): (u64, &[u64; 3])| {
        let start = format!("[STRACE] v=1 pid={pid} tid=1 inv={inv} hid=a depth=0 name=chip.run");
        format!(
            "{start}.runner_run.device_wall ts=0 dur={device}000 clk=dev\n\
             {start} ts=0 dur={host}000 {attributes}\n"
        )
    };
    (1..).zip(runs).map(run).collect()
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
fn one_slow_chip_of_a_log_is_not_hidden_by_the_others() {
    let [a, b] = [100, 300].map(|last| {
        let run = |index: u64| [1 + index % 8, 900, if index % 8 == 7 { last } else { 100 }];
        device_log(&Vec::from_iter((0..40).map(run)), "run_id=1 dispatch_id=1")
    });
    let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0)).unwrap();
    let expected = "slower by more than 10%: chip 7 device_wall +200.0%";
    assert_eq!(report.failure.unwrap(), expected);
}

#[test]
fn a_longer_run_never_passes_and_an_equal_one_always_does() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (chips, steps) = (random.u16(1..4), random.u64(1..5));
        let rounds = random.choice([1, 1, 3, 10]).unwrap();
        let is_exact = random.bool();
        let slow = (random.u16(..chips), random.u64(..steps));
        let sizes = Vec::from_iter((0..steps).map(|_| random.u64(1000..100_000)));
        let make = |percent: u64| {
            let places = (0..chips).flat_map(|chip| (0..steps).map(move |step| (chip, step)));
            side(places.flat_map(|(chip, step)| {
                let size = sizes[step as usize] * if (chip, step) == slow { percent } else { 100 };
                (0..rounds).map(move |round| {
                    let mut round = match is_exact {
                        true => repeating(of_length(size), 0),
                        false => of_length(size + size / 10 * round),
                    };
                    let rank = Some(chip).filter(|_| chips > 1);
                    round.place = Some(Place {
                        node: None,
                        rank,
                        step,
                    });
                    round
                })
            }))
        };
        let [a, within, mut longer] = [100, 109, random.u64(111..300)].map(make);
        assert_eq!(gate(&a, &a, 0.0), GateStatus::Pass, "seed {seed}");
        assert_eq!(gate(&a, &within, 10.0), GateStatus::Pass, "seed {seed}");
        assert_eq!(gate(&longer, &a, 10.0), GateStatus::Pass, "seed {seed}");
        let outcome = gate(&a, &longer, 10.0);
        assert_ne!(outcome, GateStatus::Pass, "seed {seed}");
        assert!(!is_exact || outcome == GateStatus::Fail, "seed {seed}");
        // The same steps, numbered otherwise.
        (longer.captures.iter_mut().flat_map(|it| &mut it.place)).for_each(|it| it.step += 20);
        assert_eq!(gate(&a, &longer, 10.0), outcome, "seed {seed}");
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
fn a_folder_of_several_programs_is_compared_program_by_program() {
    let [a, b] = [10, 30].map(|small| {
        side(
            [("big", 1000), ("bigger", 2000), ("small", small)].map(|(name, ns)| Round {
                name: name.to_owned(),
                kernels: [(name.to_owned(), vec![(crate::model::sample::id(0), ns)])].into(),
                ..of_length(ns)
            }),
        )
    });
    assert_ne!(gate(&a, &b, 10.0), GateStatus::Pass);
    assert_eq!(
        compare(&a, &b).explanations[0].part.as_deref(),
        Some("small")
    );
}

/// Captures of one kernel that ran once, each with its folder and its makespan.
fn folders(runs: &[(&str, u64)], is_exact: bool) -> Side {
    side(runs.iter().map(|&(name, ns)| {
        let round = Round {
            name: name.to_owned(),
            ..of_length(ns)
        };
        if is_exact { repeating(round, 0) } else { round }
    }))
}

#[test]
fn a_folder_is_compared_with_its_namesake_whatever_else_is_as_long() {
    for names in [
        ["baseline", "tuned", "x", "y", "z"],
        ["n1", "n2", "n3", "n4", "n5"],
    ] {
        for (before, after) in [
            ([900, 100, 900, 900, 900], [900; 5]),
            ([100, 100, 900, 901, 902], [100, 500, 900, 901, 902]),
        ] {
            let [a, b] =
                [before, after].map(|lengths| Vec::from_iter(names.into_iter().zip(lengths)));
            let [a, b] = [a, b].map(|runs| folders(&runs, true));
            assert_eq!(gate(&a, &b, 10.0), GateStatus::Fail, "{names:?} {after:?}");
            assert_eq!(gate(&b, &a, 10.0), GateStatus::Pass, "{names:?} {after:?}");
        }
    }
}

#[test]
fn sizes_of_one_program_are_not_taken_for_its_rounds() {
    let named = ["tiny", "small", "medium", "large", "huge", "vast"];
    for names in [&named[..], &["n1", "n2", "n3"]] {
        let [a, b] = [100, 190].map(|first| {
            let runs = names
                .iter()
                .copied()
                .zip([first, 200, 400, 800, 1600, 3200]);
            folders(&Vec::from_iter(runs), false)
        });
        assert_ne!(gate(&a, &b, 10.0), GateStatus::Pass, "{names:?}");
        assert_eq!(gate(&b, &a, 10.0), GateStatus::Pass, "{names:?}");
    }
    // Rounds stay rounds where one side has more of them.
    let few = folders(&[("run1", 100), ("run2", 101)], false);
    let more = folders(&[("run1", 100), ("run2", 101), ("run3", 100)], false);
    let report = compare(&few, &more);
    assert!(
        report.figures.iter().all(|it| it.part.is_none()),
        "{report}"
    );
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
fn runs_that_queue_on_one_chip_do_not_pass_for_runs_side_by_side() {
    let chips = |places: [(u16, u64); 2]| {
        side(places.map(|(rank, step)| Round {
            place: Some(Place::of_chip(rank, step)),
            ..repeating(of_length(100), 0)
        }))
    };
    let spread = chips([(0, 0), (1, 0)]);
    let queued = chips([(0, 0), (0, 1)]);
    assert_eq!(gate(&spread, &queued, 10.0), GateStatus::Unsettled);
    assert_eq!(gate(&queued, &spread, 10.0), GateStatus::Pass);
}

#[test]
fn a_node_is_judged_by_its_whole_graphs_and_their_outcomes() {
    let node = |end_us: u64, outcome: u8, clock: &str| {
        let graph = |inv: u64| {
            let start = format!("[STRACE] v=1 pid=9 tid=9 inv={inv} hid=0 depth=0 name=node");
            let [begun, ended] = [0, end_us].map(|us| 1000 * (100_000 * inv + us));
            format!(
                "{start}.complete ts={ended} dur=0 outcome={outcome}\n\
                 {start}.graph_build ts={begun} dur=10 \n"
            )
        };
        device_log(&[[1, 900, 100]; 5], clock) + &String::from_iter((1..=5).map(graph))
    };
    for (end_us, outcome, clock, failure) in [
        (1000, 0, "", None),
        (
            2000,
            0,
            "",
            Some("slower by more than 10%: node graph +100.0%"),
        ),
        (2000, 0, "sim_clock=virtual", None),
        (1000, 1, "", Some("runs of B failed: 5")),
    ] {
        let a = node(1000, 0, clock);
        let b = node(end_us, outcome, clock);
        let report = compare_logs([&a, &b], |it| it.limits.fail_above = Some(10.0));
        assert_eq!(report.unwrap().failure.as_deref(), failure);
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
fn a_mix_task_is_not_put_down_to_its_first_kernel() {
    let [a, b] = [60, 310].map(|end| {
        let mut sample = Sample::empty();
        sample.task(0, 0, &[], &[(0, [1, 10, 50, 51]), (1, [1, 10, end, 400])]);
        sample.deps = Deps::default();
        let task = Task::new(crate::model::sample::id(0), [Some(0), Some(2), None]);
        sample.deps.push_task(task, []);
        sample.capture()
    });
    let cause = &explain(&a, &b).unwrap().contributions[0];
    assert_eq!(cause.name, "gemm_0_aic + relu");
    assert_eq!(cause.change_ns, 250_000);
}

#[test]
fn an_explanation_adds_up_to_the_difference() {
    let random = &mut Rng::with_seed(4);
    for _ in 0..50 {
        let samples = [(); 2].map(|()| Sample::random(random));
        let [a, b] = samples.each_ref().map(|sample| {
            let rows = || sample.swimlane.tasks.iter();
            let ends = rows()
                .map(|it| it.end.0)
                .max()
                .zip(rows().map(|it| it.start.0).min());
            ends.map_or(0, |(end, start)| 1000 * i128::from(end - start))
        });
        let explanation = explain(&samples[0].capture(), &samples[1].capture()).unwrap();
        let changes = explanation.contributions.iter().map(|it| it.change_ns);
        assert_eq!(changes.sum::<i128>(), b - a);
    }
}

#[test]
fn a_lone_capture_is_as_noisy_as_the_rounds_in_its_log() {
    for (step, verdict) in [(1, Movement::Slower), (30, Movement::Same)] {
        let times = Vec::from_iter((0..10).map(|round| 500 + round * step));
        let log = log("a", 1, &times, 0).replace(".bind", ".runner_run.device_wall");
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, log).unwrap();
        let [a, b] = [100, 120].map(|time| {
            let mut sample = Sample::empty();
            (0..8).for_each(|task| sample.task(task, 0, &[], &[(0, [1, 1, 1 + time, 200])]));
            Side {
                runs: Runs::load(&[file.path().to_owned()], |_| ()).unwrap(),
                ..side([round(&sample)])
            }
        });
        assert_eq!(compare(&a, &b).figures[0].movement, verdict);
    }
}

#[test]
fn spans_of_one_simulating_process_a_side_must_move_by_a_millisecond() {
    for (clock, extra_us, verdict) in [
        ("wall", 900, Movement::Same),
        ("wall", 1100, Movement::Slower),
        ("device", 900, Movement::Slower),
    ] {
        let [a, b] = [0, extra_us].map(|extra| {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, log("a", 1, &BINDS.map(|bind| bind + extra), 0)).unwrap();
            let mut round = round(&chain(10));
            round.provenance.clock = Some(clock.into());
            Side {
                runs: Runs::load(&[file.path().to_owned()], |_| ()).unwrap(),
                ..side([round])
            }
        });
        let report = compare(&a, &b);
        assert!(
            names(&report, verdict).contains(&"chip.run.bind"),
            "{clock}"
        );
    }
}

#[test]
fn a_folder_of_captures_gives_rounds_and_what_one_side_lacks_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["a/1", "a/2", "a/3", "b"] {
        fs::create_dir_all(path(name)).unwrap();
        let sample = chain(10);
        let file = |file| path(name).join(file);
        sample
            .swimlane
            .write(&file(CaptureFile::Swimlane.name()))
            .unwrap();
        if name != "b" {
            sample.deps.write(&file(CaptureFile::Deps.name())).unwrap();
        }
    }
    fs::write(path("a/2/run.log"), log("a", 1, &BINDS, 0)).unwrap();
    let report = analyse(Options::new(&path("a"), &path("b"))).unwrap();
    assert_eq!((report.a.captures, report.a.invocations), (3, 10));
    assert_eq!(names(&report, Movement::Same), ["makespan"]);
    assert!(report.warnings[0].contains("--enable-dep-gen"));
    assert!(report.warnings[1].ends_with("b has no log, so spans are not compared"));

    let unlike = analyse(Options::new(&path("a/2/run.log"), &path("b")));
    assert!(matches!(unlike, Err(Error::NothingInCommon(_))));
}
