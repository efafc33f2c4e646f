//! What is put down to chance, and what is not.

use super::*;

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
            let series = counts.map(|count| Series::of((0..count).map(|_| time())));
            let mut figure = Figure::new(Kind::Span, "", series);
            figure.judge(0.0, 0.01);
            alarms += usize::from(figure.movement == Movement::Slower);
        }
        assert!(alarms <= 7, "{counts:?}: {alarms}");
    }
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
