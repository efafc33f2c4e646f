use std::fs;

use fastrand::Rng;
use simpler_abi::Cycles;
use simpler_capture::swimlane::{Level, Submit};

use super::losses::Cause::{self, *};
use super::*;
use crate::model::sample::{Sample, id};

/// The report on a folder with the sample's files and these, and its page.
fn report(sample: Option<&Sample>, files: &[(&str, &str)]) -> (Report, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    if let Some(Sample { swimlane, deps, .. }) = sample {
        swimlane.write(&path(file_names::SWIMLANE)).unwrap();
        deps.write(&path(file_names::DEPS)).unwrap();
    }
    for (name, text) in files {
        fs::write(path(name), text).unwrap();
    }
    let (input, output) = (Some(folder.path()), None);
    let report = write(Options { input, output }).unwrap();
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
    // The path is t1, t4, t6 and t8. t4 and t6 were ready in time, but one busy AIC in two is no
    // shortage: the scheduler queued them while core 3 was idle.
    let (found, _) = report(Some(&Sample::worked()), &[]);
    assert_eq!(micros(&found), [(Scheduler, 65), (Chain, 25)]);

    let mut crowded = Sample::worked();
    crowded.task(9, 1, &[], &[(3, [1, 11, 61, 62])]);
    let (found, _) = report(Some(&crowded), &[]);
    assert_eq!(micros(&found), [(Cores, 48), (Chain, 25), (Scheduler, 17)]);
}

#[test]
fn a_task_that_the_graph_lacks_is_not_taken_to_have_been_ready() {
    let mut sample = Sample::empty();
    sample.task(0, 0, &[], &[(1, [9, 10, 60, 61])]);
    let listed = sample.deps.clone();
    sample.task(1, 0, &[], &[(1, [62, 63, 70, 71])]);
    sample.deps = listed;
    let (found, _) = report(Some(&sample), &[]);
    assert_eq!(micros(&found), [(Chain, 57), (Device, 3)]);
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
fn the_hosts_time_is_that_of_the_run_that_was_recorded() {
    let log = [
        run(1, [900, 950, 400, 9, 2000]),
        run(2, [200, 230, 96, 20, 350]),
        run(3, [100, 110, 80, 1, 200]),
    ];
    let (found, _) = report(Some(&Sample::worked()), &[("run.log", &log.concat())]);
    let expected = [
        (Staging, 220),
        (Scheduler, 65),
        (HostSetup, 30),
        (Chain, 25),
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

#[test]
fn losses_failures_and_bad_files_are_stated_before_the_verdict() {
    let mut sample = Sample::worked();
    sample.swimlane.provenance = Provenance::new("tensormap_and_ringbuffer", "a2a3sim", "virtual");
    sample.swimlane.lost.as_mut().unwrap().tasks = 7;
    let manifest = r#"{"version": 1, "dfx_flags": 2, "tasks": 9, "partial": true,
        "error": "<b>\u001b", "in_flight": [], "lost": {}}"#;
    let (found, page) = report(
        Some(&sample),
        &[("capture.json", manifest), ("pmu.csv", "?\n")],
    );
    for text in [found.to_string(), page] {
        let top = &text[..text.find(&found.verdict[..20]).unwrap()];
        for fact in [
            "lost on the device: 7",
            "is partial",
            "pmu.csv",
            "virtual clock",
        ] {
            assert!(top.contains(fact), "{fact}: {found}");
        }
        assert!(!text.contains('\u{1b}'));
    }
}
