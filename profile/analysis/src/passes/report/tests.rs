use std::fs;

use fastrand::Rng;
use simpler_abi::Cycles;
use simpler_capture::CaptureFile;
use simpler_capture::swimlane::{Level, Submit};

use super::Cause::*;
use super::*;
use crate::Language;
use crate::model::sample::{Sample, id};
use crate::report::{Options, SchedulerState, write};

/// The report on a folder with the sample's files and these, and its page.
fn report(sample: Option<&Sample>, files: &[(&str, &str)]) -> (Report, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    if let Some(Sample { swimlane, deps, .. }) = sample {
        swimlane.write(&path(CaptureFile::Swimlane.name())).unwrap();
        deps.write(&path(CaptureFile::Deps.name())).unwrap();
    }
    for (name, text) in files {
        fs::write(path(name), text).unwrap();
    }
    let input = Some(folder.path());
    let report = write(Options {
        input,
        ..Options::default()
    })
    .unwrap();
    let page = fs::read_to_string(&report.page).unwrap();
    (report, page)
}

fn micros(report: &Report) -> Vec<(Cause, u64)> {
    let losses = report.losses.iter();
    losses.map(|it| (it.cause, it.size.ns / 1000)).collect()
}

/// The markers of a run, with the spans' lengths in microseconds. The last is the whole.
fn run(inv: u32, [copy_in, bind, device, copy_out, whole]: [u64; 5]) -> String {
    let spans = [
        (".bind.args", copy_in),
        (".bind", bind),
        (".runner_run.device_wall", device),
        (".runner_run.device_wall.sched", device),
        (".validate", copy_out),
        ("", whole),
    ];
    let line = |(name, micros): (&str, u64)| {
        let (depth, ns) = (name.matches('.').count(), micros * 1000);
        format!(
            "[STRACE] v=1 pid=1 tid=1 inv={inv} hid=a depth={depth} name=chip.run{name} ts={inv} dur={ns}\n"
        )
    };
    spans.map(line).concat()
}

#[test]
fn the_path_is_shared_out_by_what_each_step_waited_for() {
    // The last producers are t1, t6 and t8. t6 was ready at 30, but one busy AIC in two is no
    // shortage: the scheduler queued it while core 3 was idle.
    let (found, _) = report(Some(&Sample::worked()), &[]);
    assert_eq!(micros(&found), [(Chain, 45), (Scheduler, 45)]);

    let mut crowded = Sample::worked();
    crowded.task(9, 1, &[], &[(3, [1, 11, 61, 62])]);
    let (found, _) = report(Some(&crowded), &[]);
    assert_eq!(micros(&found), [(Chain, 45), (Cores, 28), (Scheduler, 17)]);
}

#[test]
fn a_task_that_the_graph_lacks_is_not_taken_to_have_been_ready() {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(1, [9, 10, 60, 61])]);
    let listed = sample.deps.clone();
    sample.task(1, 0, &[], &[(1, [62, 63, 70, 71])]);
    sample.deps = listed;
    let (found, _) = report(Some(&sample), &[]);
    assert_eq!(micros(&found), [(Device, 53), (Chain, 7)]);
}

#[test]
fn a_late_submit_is_the_rings_if_it_stalled_and_else_the_orchestrators() {
    for (began, cause) in [(4, Ring), (61, Orchestrator)] {
        let mut sample = Sample::empty();
        sample.swimlane.level = Level::OrchestratorPhases;
        sample.task(0, 0, &[], &[(1, [9, 10, 60, 61])]);
        sample.task(1, 0, &[], &[(2, [9, 10, 20, 21])]);
        sample.task(2, 0, &[], &[(1, [63, 65, 75, 76])]);
        sample.swimlane.core_kinds.push(simpler_abi::CoreKind::Aiv);
        let submit = |(index, start, end)| Submit {
            index,
            task: id(index),
            start: Cycles(start),
            end: Cycles(end),
        };
        sample.swimlane.orchestrators =
            vec![[(0, 1, 2), (1, 2, 3), (2, began, 62)].map(submit).into()];
        let expected = [(cause, 52), (Chain, 10), (Scheduler, 3)];
        assert_eq!(micros(&report(Some(&sample), &[]).0), expected);
    }
}

/// Task 2 is submitted once task 0 has ended, and the run ends with it. Task 1 may run nearly as long.
#[test]
fn an_earlier_submit_is_advised_only_if_the_run_would_be_shorter() {
    for (began, cause, advice) in [(4, Ring, "raise"), (602, Orchestrator, "do less")] {
        for (other_end, is_advised) in [(20, true), (698, false)] {
            let mut sample = Sample::empty();
            sample.swimlane.level = Level::OrchestratorPhases;
            sample
                .swimlane
                .core_kinds
                .extend([simpler_abi::CoreKind::Aiv; 2]);
            sample.task(0, 0, &[], &[(1, [4, 5, 600, 601])]);
            sample.task(1, 0, &[], &[(0, [4, 5, other_end, other_end])]);
            sample.task(2, 0, &[], &[(2, [603, 604, 700, 701])]);
            let submit = |(index, start, end)| Submit {
                index,
                task: id(index),
                start: Cycles(start),
                end: Cycles(end),
            };
            sample.swimlane.orchestrators =
                vec![[(0, 1, 2), (1, 2, 3), (2, began, 603)].map(submit).into()];
            let (found, _) = report(Some(&sample), &[]);
            let loss = &found.losses[0];
            assert_eq!(
                (loss.cause, loss.advice.contains(advice)),
                (cause, is_advised),
                "{found}"
            );
        }
    }
}

#[test]
fn a_large_run_has_a_kernel_most_worth_tuning() {
    let mut sample = Sample::empty();
    for task in 0..20_001u32 {
        let pair = 10 + 200 * u64::from(task / 2);
        let [start, end] = [[0, 150], [150, 200]][task as usize % 2].map(|it| pair + it);
        let before = Vec::from_iter(task.checked_sub(1));
        sample.task(task, task % 2, &before, &[(0, [start, start, end, end])]);
    }
    let profile = sample.capture();
    let findings = Findings::new(&profile, Default::default(), findings::Depth::Full);
    let best = findings.device.as_ref().unwrap().best_kernel().unwrap();
    assert_eq!(
        (&*best.name, best.gain_if_halved_ns),
        ("gemm_0_aic", Some(10_001 * 75_000))
    );
}

/// A chain of short tasks, and then one that is submitted late and ends the run. Beside them may
/// run one that is nearly as long.
#[test]
fn a_large_run_gets_advice_for_a_small_loss_only_if_a_replay_gains() {
    const CHAIN: u32 = 20_001;
    for (other_end, is_advised) in [(20, true), (212_000, false)] {
        let mut sample = Sample::empty();
        sample.swimlane.level = Level::OrchestratorPhases;
        let kinds = &mut sample.swimlane.core_kinds;
        kinds.extend([simpler_abi::CoreKind::Aiv; 2]);
        sample.task(0, 0, &[], &[(0, [1, 1, other_end, other_end])]);
        let mut submits = vec![(0, 1, 1)];
        for task in 1..=CHAIN {
            let start = 10 * u64::from(task) - 9;
            let before = Vec::from_iter(Some(task - 1).filter(|&it| it != 0));
            let row = (1, [start, start, start + 10, start + 10]);
            sample.task(task, 2, &before, &[row]);
            submits.push((task, 1, 1));
        }
        let row = (1, [212_000, 212_000, 212_010, 212_010]);
        sample.task(CHAIN + 1, 2, &[CHAIN], &[row]);
        submits.push((CHAIN + 1, 212_000, 212_000));
        let submit = |(index, start, end)| Submit {
            index,
            task: id(index),
            start: Cycles(start),
            end: Cycles(end),
        };
        sample.swimlane.orchestrators = vec![submits.into_iter().map(submit).collect()];
        let profile = sample.capture();
        let findings = Findings::new(&profile, Default::default(), findings::Depth::Full);
        let found = Report::new(&findings, Language::Rust);
        assert_eq!(micros(&found), [(Chain, 200_020), (Orchestrator, 11_989)]);
        let advice = &found.losses[1].advice;
        assert_eq!(advice.contains("do less"), is_advised, "{advice}");
        // The last submit sets the run's length, so no kernel gains.
        assert_eq!(found.best_kernel, None);
    }
}

#[test]
fn a_bare_log_of_the_virtual_clock_is_of_the_device_alone() {
    let log = run(1, [900, 950, 40, 9, 2000]).replace("=2000000", "=2000000 sim_clock=virtual");
    let (found, _) = report(None, &[("run.log", &log)]);
    assert_eq!(micros(&found), [(Device, 40)]);
    assert!(found.caveats[0].contains("modelled"), "{found}");
}

#[test]
fn the_losses_add_up_to_the_makespan_of_any_run() {
    let mut random = Rng::with_seed(9);
    for _ in 0..60 {
        let sample = Sample::random(&mut random);
        let rows = || sample.swimlane.tasks.iter();
        let (first, last) = (
            rows().map(|it| it.start.0).min(),
            rows().map(|it| it.end.0).max(),
        );
        let (found, _) = report(Some(&sample), &[]);
        assert_eq!(
            found.total_ns,
            Some(1000 * (last.unwrap() - first.unwrap()))
        );

        let (found, _) = report(Some(&Sample::senseless(&mut random)), &[]);
        let sum: u128 = found.losses.iter().map(|it| u128::from(it.size.ns)).sum();
        assert_eq!(sum, found.total_ns.unwrap_or(0).into());
    }
}

#[test]
fn a_capture_that_names_no_run_gets_the_one_nearest_to_its_makespan() {
    let log = [
        run(1, [900, 950, 400, 9, 2000]),
        run(2, [200, 230, 96, 20, 350]),
        run(3, [100, 110, 80, 1, 200]),
    ];
    let (found, _) = report(Some(&Sample::worked()), &[("run.log", &log.concat())]);
    let expected = [
        (Staging, 220),
        (Chain, 45),
        (Scheduler, 45),
        (HostSetup, 30),
        (DeviceStart, 6),
        (Launch, 4),
    ];
    assert_eq!(micros(&found), expected);
    assert_eq!(found.verdict, "Dominated by host staging: 63% of 350 us.");

    let (found, _) = report(Some(&Sample::worked()), &[("run.log", &log[2])]);
    assert_eq!(found.total_ns, Some(90_000));
    assert!(found.warnings[0].starts_with("no run in the log fits"));
}

#[test]
fn a_log_alone_gives_its_median_run_and_the_flags_for_the_rest() {
    let whole = [500, 100, 300].into_iter().zip(1..);
    let mut log: String = whole
        .map(|(it, inv)| run(inv, [10, 10, it - 30, 5, it]))
        .collect();
    log += run(4, [1; 5]).lines().next().unwrap();
    let (found, _) = report(None, &[("stderr.log", &(log + "\n"))]);
    assert_eq!(micros(&found), [(Device, 270), (Staging, 15), (Launch, 15)]);
    assert_eq!(found.warnings, ["runs in the log that never finished: 1"]);
    let lacking = found
        .questions
        .iter()
        .map(|it| (it.answer.is_none(), it.needs.is_some()));
    assert!(lacking.eq((0..8).map(|index| (index != 0, index != 0))));
}

fn manifest(clock: &str, further: &str) -> String {
    format!(
        r#"{{"version": 1, "platform": "a2a3sim", "clock": "{clock}", "dfx_flags": 2, "tasks": 9,
        "in_flight": [], "lost": {{}}, {further}}}"#
    )
}

#[test]
fn a_capture_gets_the_run_that_it_names_and_modelled_time_is_never_added_to_the_hosts() {
    let log = run(1, [900, 950, 400, 9, 2000]) + &run(2, [200, 230, 96, 20, 350]);
    for (clock, inv, total_us) in [("wall", 1, 2000), ("virtual", 1, 400), ("wall", 3, 90)] {
        let manifest = manifest(
            clock,
            &format!(r#""partial": false, "pid": 1, "inv": {inv}"#),
        );
        let files = [("run.log", &*log), ("capture.json", &*manifest)];
        let (found, _) = report(Some(&Sample::worked()), &files);
        assert_eq!(found.total_ns, Some(1000 * total_us), "{clock} {inv}");
    }
}

#[test]
fn a_failure_is_the_headline_and_no_setting_is_advised() {
    let mut sample = Sample::worked();
    sample.swimlane.lost.as_mut().unwrap().tasks = 7;
    let manifest = manifest("virtual", r#""partial": true, "error": "<b>\u001b""#);
    let (found, page) = report(
        Some(&sample),
        &[("capture.json", &manifest), ("pmu.csv", "?\n")],
    );
    assert!(
        found
            .to_string()
            .starts_with("The run failed: <b>\\u{1b}.\n"),
        "{found}"
    );
    assert!(found.losses.is_empty() && found.questions.iter().all(|it| it.needs.is_none()));
    for text in [found.to_string(), page] {
        for fact in [
            "lost on the device: 7",
            "is partial",
            "pmu.csv",
            "virtual clock",
        ] {
            assert!(text.contains(fact), "{fact}: {found}");
        }
        assert!(!text.contains('\u{1b}'));
    }
}

#[test]
fn the_scheduler_is_the_bottleneck_only_if_nothing_took_longer() {
    use SchedulerState::*;
    for (gap, state) in [(7, Starved), (8, Partly), (50, Partly), (51, Bottleneck)] {
        let mut sample = Sample::empty();
        sample.task(0, 0, &[], &[(0, [1, 10, 20, 20])]);
        sample.task(1, 0, &[0], &[(0, [20, 20 + gap, 110, 110])]);
        let (found, _) = report(Some(&sample), &[]);
        assert_eq!(found.scheduler.unwrap().state, state, "{gap}");
        assert_eq!(
            found.verdict.starts_with("Scheduler-bound"),
            state == Bottleneck
        );
    }
}

#[test]
fn a_wide_tasks_turns_are_the_cores_and_its_dispatch_is_the_schedulers() {
    let mut sample = Sample::empty();
    let blocks = [(0, 10), (3, 13), (0, 21)].map(|(core, at)| (core, [at, at, at + 10, at + 10]));
    sample.task(0, 0, &[], &blocks);
    let (found, _) = report(Some(&sample), &[]);
    assert_eq!(micros(&found), [(Chain, 10), (Cores, 10), (Scheduler, 1)]);
    assert_eq!(found.compute_ns, Some(20_000));
}

#[test]
fn advice_is_in_the_callers_language() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("run.log"),
        run(1, [900, 950, 40, 9, 1000]),
    )
    .unwrap();
    for (language, upload) in [
        (Language::Python, "worker.upload(array)"),
        (Language::Rust, "Worker::upload"),
        (Language::C, "simpler_buffer_write"),
    ] {
        let input = Some(folder.path());
        let options = Options {
            input,
            language,
            ..Options::default()
        };
        let text = write(options).unwrap().to_string();
        assert!(text.contains(upload) && !text.contains("--"), "{text}");
    }
}

#[test]
fn warnings_and_errors_spell_settings_for_the_caller_and_leave_paths_alone() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a --profile");
    fs::create_dir(&folder).unwrap();
    let options = Options {
        input: Some(&folder),
        language: Language::Python,
        ..Options::default()
    };
    let error = write(options).unwrap_err().spelled(Language::Python);
    assert!(
        error.ends_with(
            "a --profile holds no records and no log; a run with worker.profile(DIR) writes them"
        ),
        "{error}"
    );

    let records = r#"{"chip_swimlane_level": 1, "aicore_tasks": [[0, 0, 1, 5, 9]],
        "metadata": {"clock_freq_hz": 1000, "core_types": ["aiv"]}}"#;
    fs::write(folder.join("chip_swimlane_records.json"), records).unwrap();
    let warnings = write(options).unwrap().warnings;
    let advice = "a run with CallConfig(enable_dep_gen=True) writes one";
    assert!(
        warnings[0].contains("a --profile") && warnings[0].ends_with(advice),
        "{warnings:?}"
    );
}

#[test]
fn the_slowest_step_is_reported_with_why_it_is_slower() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let whole = |further: &str| manifest("wall", &format!(r#""partial": false{further}"#));
    fs::write(path("capture.json"), whole("")).unwrap();
    let mut log = String::new();
    // Step 7 copies for 100 us more, and has a second task of lm_head, of 300 us.
    for step in 5..9 {
        let mut sample = Sample::empty();
        sample.task(0, 0, &[], &[(0, [9, 10, 110, 111])]);
        let mut spans = [20, 30, 110, 5, 150];
        if step == 7 {
            sample.labelled_task(1, "lm_head", &[(0, [100, 110, 410, 411])]);
            sample.edge(0, 1);
            spans = [120, 130, 410, 5, 550];
        }
        log += &run(step, spans);
        let file = |file: CaptureFile| path(&format!("step{step}/{}", file.name()));
        fs::create_dir(path(&format!("step{step}"))).unwrap();
        sample.swimlane.write(&file(CaptureFile::Swimlane)).unwrap();
        sample.deps.write(&file(CaptureFile::Deps)).unwrap();
        fs::write(
            file(CaptureFile::Manifest),
            whole(&format!(r#", "pid": 1, "inv": {step}"#)),
        )
        .unwrap();
    }
    fs::write(path("run.log"), log).unwrap();

    let input = Some(folder.path());
    let found = write(Options {
        input,
        ..Options::default()
    })
    .unwrap();
    let lengths = Vec::from_iter(found.parts.iter().map(|it| it.total_ns.unwrap() / 1000));
    assert_eq!(lengths, [150, 150, 550, 150]);
    assert_eq!(found.total_ns, Some(550_000));
    assert_eq!(found.labels[0].name, "lm_head");
    assert_eq!(found.labels[0].on_path_ns, Some(300_000));
    let comparison = found.comparison.unwrap();
    assert_eq!(
        comparison.summary,
        "step7 is the slowest of 4 steps: 550 us, which is 3.67 times the 150 us of a typical one, step6."
    );
    assert_eq!(
        Vec::from_iter(comparison.reasons.iter().map(|it| &*it.text)),
        [
            "It ran 2 tasks instead of 1, mostly more of lm_head",
            "lm_head (func_1_b) on the critical path took 300 us more: 300 us instead of 0 ns",
            "Host staging took 100 us more: 125 us instead of 25.0 us",
        ]
    );
}

#[test]
fn only_a_time_that_was_measured_may_be_a_cold_runs() {
    let mut sample = Sample::empty();
    for task in 0..10u32 {
        let start = 10 + 10 * u64::from(task);
        let end = start + if task == 9 { 900 } else { 10 };
        let before = Vec::from_iter(task.checked_sub(1));
        sample.task(task, 0, &before, &[(0, [start, start, end, end])]);
    }
    for (source, is_said) in [("cpu_time", true), ("modelled", false)] {
        let charges = format!(
            r#""partial": false, "charges": {{"kernels": [{{"func_id": 0, "core_type": "aic",
            "source": "{source}", "executions": 10, "time_ns": 990000}}]}}"#
        );
        let manifest = manifest("virtual", &charges);
        let (_, page) = report(Some(&sample), &[("capture.json", &manifest)]);
        assert_eq!(page.contains("as a cold one may"), is_said, "{source}");
    }
}

#[test]
fn a_single_step_gets_no_table_of_steps() {
    let folder = tempfile::tempdir().unwrap();
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(0, [9, 10, 110, 111])]);
    let whole = manifest("wall", r#""partial": false"#);
    fs::write(folder.path().join("capture.json"), &whole).unwrap();
    for (step, has_table) in [("step0", false), ("step1", true)] {
        let step = folder.path().join(step);
        fs::create_dir(&step).unwrap();
        fs::write(step.join("capture.json"), &whole).unwrap();
        let swimlane = step.join(CaptureFile::Swimlane.name());
        sample.swimlane.write(&swimlane).unwrap();
        let found = write(Options {
            input: Some(folder.path()),
            ..Options::default()
        })
        .unwrap();
        let page = fs::read_to_string(&found.page).unwrap();
        assert!(!found.parts.is_empty());
        assert_eq!(found.to_string().contains("The rest is of"), has_table);
        assert_eq!(page.contains("Busy cores, from 0 to"), has_table);
    }
}
