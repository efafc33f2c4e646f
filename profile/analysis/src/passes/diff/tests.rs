use std::fs;

use fastrand::Rng;
use simpler_capture::file_names;

use super::side::Round;
use super::*;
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
        runs: Runs::default(),
        captures: Vec::from_iter(rounds),
        warnings: Vec::new(),
    }
}

fn round(sample: &Sample) -> Round {
    Round::new(&sample.capture()).unwrap().0
}

fn compare(a: &Side, b: &Side) -> Report {
    Report::new([a, b], Options::new(Path::new("a"), Path::new("b"))).unwrap()
}

fn names(report: &Report, verdict: Verdict) -> Vec<&str> {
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
            makespan_ns: noisy(1e6 * drift, random),
            path: PathBuf::new(),
            provenance: Provenance::default(),
            level: 1,
            is_partial: false,
            seed: None,
            tick_ns: 20,
            path_ns: None,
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
            false_alarms += usize::from(!names(&compare(&a, &same), Verdict::Slower).is_empty());
            found += usize::from(names(&compare(&a, &slower), Verdict::Slower) == ["k2"]);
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
            alarms += usize::from(figure.verdict == Verdict::Slower);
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
    assert_eq!(names(&report, Verdict::Slower), ["makespan", "data-wait"]);
    let changes = report.with(Verdict::Slower).map(|it| it.change_ns);
    assert_eq!(Vec::from_iter(changes), [Some(40_000); 2]);
    assert_eq!(
        names(&compare(&b, &a), Verdict::Faster),
        ["makespan", "data-wait"]
    );
}

#[test]
fn a_stall_measured_once_is_judged_only_if_the_run_repeats() {
    for (clock, seeds, verdict) in [
        ("wall", [0, 0], Verdict::Unknown),
        ("virtual", [0, 1], Verdict::Unknown),
        ("virtual", [1, 1], Verdict::Slower),
    ] {
        let [a, b] = [(10, seeds[0]), (50, seeds[1])].map(|(gap, seed)| {
            let mut round = round(&chain(gap));
            (round.provenance.clock, round.seed) = (Some(clock.into()), Some(seed));
            side([round])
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
    assert_eq!(names(&report, Verdict::OnlyA), ["relu"]);
    assert_eq!(names(&report, Verdict::OnlyB), ["\x1b[2Jgelu"]);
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
        assert_eq!(itself.with(Verdict::Same).count(), itself.figures.len());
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
        names(&report, Verdict::Slower),
        ["chip.run", "chip.run.bind"]
    );
    let text = report.to_string();
    assert!(text.contains("Slower: chip.run +6.7%, chip.run.bind +20.0%\n"));
    assert_eq!(report.with(Verdict::Same).count(), 4, "{text}");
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
        assert_eq!(report.with(Verdict::Slower).count(), slower);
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
fn the_gate_fails_on_a_real_rise_a_dead_run_and_a_rise_it_cannot_judge() {
    let [a, b] = [0, 20].map(|more| log("a", 1, &BINDS.map(|it| it + more), 0));
    let died = a.clone() + log("a", 11, &[500], 0).lines().next().unwrap() + "\n";
    let [one, other] = [500, 900].map(|bind| log("a", 1, &[bind], 0));
    for (logs, limit, failure) in [
        ([&a, &b], 2.0, Some("more than 2%: chip.run.bind +4.0%")),
        ([&a, &b], 4.5, None),
        ([&b, &a], 0.0, None),
        ([&a, &died], 50.0, Some("never finished: 1")),
        ([&one, &other], 50.0, Some("noise: chip.run.bind +80.0%")),
        ([&one, &one], 0.0, None),
    ] {
        let report = compare_logs(logs.map(String::as_str), |it| it.fail_above = Some(limit));
        match (report.unwrap().failure, failure) {
            (Some(found), Some(expected)) => assert!(found.ends_with(expected), "{found}"),
            (found, expected) => assert_eq!(found.as_deref(), expected),
        }
    }
}

#[test]
fn a_lone_capture_is_as_noisy_as_the_rounds_in_its_log() {
    for (step, verdict) in [(1, Verdict::Slower), (30, Verdict::Same)] {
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
        assert_eq!(compare(&a, &b).figures[0].verdict, verdict);
    }
}

#[test]
fn spans_of_one_simulating_process_a_side_must_move_by_a_millisecond() {
    for (clock, extra_us, verdict) in [
        ("wall", 900, Verdict::Same),
        ("wall", 1100, Verdict::Slower),
        ("virtual", 900, Verdict::Same),
        ("device", 900, Verdict::Slower),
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
        let (sample, file) = (chain(10), |file| path(name).join(file));
        sample.swimlane.write(&file(file_names::SWIMLANE)).unwrap();
        if name != "b" {
            sample.deps.write(&file(file_names::DEPS)).unwrap();
        }
    }
    fs::write(path("a/2/run.log"), log("a", 1, &BINDS, 0)).unwrap();
    let report = analyse(Options::new(&path("a"), &path("b"))).unwrap();
    assert_eq!((report.a.captures, report.a.invocations), (3, 10));
    assert_eq!(names(&report, Verdict::Same), ["makespan"]);
    assert!(report.warnings[0].contains("--enable-dep-gen"));
    assert!(report.warnings[1].ends_with("b has no log, so spans are not compared"));

    let unlike = analyse(Options::new(&path("a/2/run.log"), &path("b")));
    assert!(matches!(unlike, Err(Error::NothingInCommon(_))));
}
