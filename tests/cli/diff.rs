//! Drives `diff` on runs of the virtual clock, and on small logs.

use crate::Folder;
use crate::strace_timing::run_span;

#[test]
#[cfg(feature = "dfx")]
fn a_kernel_made_a_tenth_slower_fails_the_gate() {
    use std::fs;

    use serde_json::Value;

    let folder = Folder::with(&[]);
    for (name, nanos) in [("a", 100_000), ("again", 100_000), ("b", 110_000)] {
        let run = format!(
            "run synthetic --set shape=chain --set tasks=20 --set kernel_ns={nanos} --sim-clock \
             virtual --enable-chip-swimlane --enable-dep-gen --output-prefix {name}"
        );
        (folder.run(&Vec::from_iter(run.split(' ')))).tells(0, "");
    }
    (folder.run(&["diff", "a", "again", "--fail-above", "0"])).tells(0, "");
    (folder.run(&["diff", "a", "b", "--fail-above", "15"])).tells(0, "");
    let gate = folder.run(&["diff", "a", "b", "--fail-above", "5%"]);
    gate.tells(1, "slower by more than 5%: makespan +9.8%");
    gate.tells(1, "step +200 us on the critical path");
    gate.prints("step 100.00 0.00 110.00 0.00 +10.0% 5.0% SLOWER");

    let wall =
        "run synthetic --set shape=chain --set tasks=20 --enable-chip-swimlane --output-prefix w";
    (folder.run(&Vec::from_iter(wall.split(' ')))).tells(0, "");
    (folder.run(&["diff", "b", "w", "--fail-above", "5"]))
        .tells(3, "record both sides on one clock");

    let printed = folder.run(&["diff", "a/deps.json", "b/deps.json", "--json"]);
    let report: Value = serde_json::from_str(&printed.stdout).unwrap();
    let (kernel, compute) = (&report["figures"][0], &report["figures"][2]);
    assert_eq!(kernel["change_ns"], 10_000);
    assert_eq!(kernel["a"]["count"], 20);
    assert_eq!(compute["name"], "compute");
    assert_eq!(compute["change_ns"], 200_000);
    assert_eq!(compute["verdict"], "slower");

    // The folder's name is also how its warning begins.
    let file = |name: &str| folder.0.path().join(name);
    fs::rename(file("again"), file("the")).unwrap();
    fs::remove_file(file("the/name_map.json")).unwrap();
    (folder.run(&["diff", "a", "the"])).tells(0, "step of A and func_0_a of B are not compared");
    let manifest = fs::read_to_string(file("the/capture.json")).unwrap();
    let failed = manifest.replace("\"partial\": false", "\"partial\": true");
    fs::write(file("the/capture.json"), failed).unwrap();
    let gate = folder.run(&["diff", "a", "the", "--fail-above", "5"]);
    gate.tells(1, "runs of B failed: 1");
    gate.tells(1, "warning: the: the capture is partial");
    gate.prints("B did not run to its end: its capture does not say why.");
    assert!(!gate.stdout.contains("B is as long"), "{}", gate.stdout);
    for command in [
        "what-if",
        "critical-path",
        "sched-overhead-analysis",
        "hazards",
    ] {
        let said = folder.run(&[command, "the"]);
        said.prints("The run did not reach its end, so this is of its beginning only.");
        assert!(!said.stdout.contains("Worth trying"), "{}", said.stdout);
    }

    fs::write(file("the/capture.json"), "{").unwrap();
    (folder.run(&["diff", "a", "the", "--fail-above", "5"])).tells(3, "record B again");
}

#[test]
#[cfg(feature = "dfx")]
fn a_run_that_failed_before_any_kernel_ended_is_said_to_have_failed() {
    let folder = Folder::with(&[]);
    let run = |line: &str| folder.run(&Vec::from_iter(line.split(' ')));
    let mixed =
        "run mixed --set blocks=8 --set steps=2 --sim-clock virtual --sim-clusters 2 --profile";
    let cause = "needs at least 4 task slots";
    run(&format!("{mixed} --output-prefix a")).tells(0, "");
    run(&format!("{mixed} --ring-task-window 4 --output-prefix b")).tells(1, cause);
    let gate = run("diff a b --fail-above 10");
    gate.tells(1, "runs of B failed: 1");
    let headline = gate
        .stdout
        .lines()
        .find(|it| it.starts_with("B did not run to its end"));
    assert!(
        headline.is_some_and(|it| it.contains(cause)),
        "{}",
        gate.stdout
    );
    for command in [
        "what-if",
        "critical-path",
        "sched-overhead-analysis",
        "diff a/deps.json",
    ] {
        run(&format!("{command} b")).tells(1, cause);
    }
}

#[test]
fn one_log_gives_both_sides_and_each_mistake_has_its_message() {
    let runs = (1..=20).map(|inv| run_span(inv, if inv > 10 { 150 } else { 100 }));
    let folder = Folder::with(&[("a.log", &String::from_iter(runs)), ("none.log", &"text")]);
    let run = |line: &str| folder.run(&Vec::from_iter(line.split(' ')));
    run("diff a.log --invocations 1-10 11-").prints("Slower: chip.run +50.0%");
    for (line, code, message) in [
        ("diff a.log", 2, "<B>"),
        ("diff - -", 2, "only one of A and B"),
        ("diff a.log --invocations 3 x", 2, "a range such as 2-10"),
        ("diff a.log a.log --fail-above -1", 2, "a percentage from 0"),
        (
            "diff a.log a.log --min-change NaN",
            2,
            "a percentage from 0",
        ),
        ("diff a.log --invocations 3 21", 1, "no invocation 21"),
        ("diff a.log none.log", 1, "--log-level timing"),
        ("diff a.log gone", 1, "cannot read gone"),
    ] {
        run(line).tells(code, message);
    }
}
