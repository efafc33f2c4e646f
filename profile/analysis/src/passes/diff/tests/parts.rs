//! Steps, chips and programs are each compared with their own counterpart.

use super::*;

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

/// The log of a node whose one graph takes 1 ms, on either clock.
fn one_graph() -> Runs {
    let start = "[STRACE] v=1 pid=9 tid=9 inv=1 hid=0 depth=0 name=node";
    let spans = [
        "graph_build ts=0 dur=1000000 ",
        "virtual_time ts=0 dur=1000000 clk=dev",
    ];
    let log = tempfile::NamedTempFile::new().unwrap();
    fs::write(&log, spans.map(|it| format!("{start}.{it}\n")).concat()).unwrap();
    Runs::load(&[log.path().to_owned()], |_| ()).unwrap()
}

#[test]
fn a_longer_run_never_passes_and_an_equal_one_always_does() {
    let graph = one_graph();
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
        let [a, within, mut longer] = [100, 109, random.u64(111..300)].map(|percent| Side {
            runs: graph.clone(),
            ..make(percent)
        });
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
fn runs_that_queue_on_one_chip_do_not_pass_for_runs_side_by_side() {
    let chips = |places: [(u16, u64); 2]| {
        side(places.map(|(rank, step)| Round {
            place: Some(Place::of_chip(rank, step)),
            ..repeating(of_length(100), 0)
        }))
    };
    let mut spread = chips([(0, 0), (1, 0)]);
    let mut queued = chips([(0, 0), (0, 1)]);
    assert_eq!(gate(&spread, &spread, 10.0), GateStatus::Unsettled);
    spread.runs = one_graph();
    queued.runs = one_graph();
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
fn steps_that_only_a_has_are_listed_and_leave_the_gate_unsettled() {
    let [a, b] = [5..9, 5..7].map(|steps| {
        side(steps.map(|step| Round {
            place: Some(Place::of_step(step)),
            ..of_length(100)
        }))
    });
    let report = compare(&a, &b);
    let parts = report.with(Movement::OnlyA).map(|it| it.part.as_deref());
    assert_eq!(Vec::from_iter(parts), [Some("step7"), Some("step8")]);
    assert_eq!(
        report.warnings,
        ["B has no step7 (and 1 more), so that is not compared"]
    );
    assert_eq!(compare(&b, &a).with(Movement::OnlyA).count(), 0);
    assert_eq!(gate(&a, &b, 10.0), GateStatus::Unsettled);
    assert_eq!(gate(&b, &a, 10.0), GateStatus::Pass);
}
