//! The flags of `simpler run` that choose what is recorded, and when.

#[cfg(feature = "dfx")]
use std::fs;

use crate::{Folder, Outcome};

const EVERYTHING: &str = "--enable-chip-swimlane --enable-dep-gen --enable-pmu --dump-args 2 --enable-scope-stats --output-prefix out";

fn run(folder: &Folder, flags: &str) -> Outcome {
    folder.run(&Vec::from_iter(
        ["run"].into_iter().chain(flags.split_whitespace()),
    ))
}

#[cfg(feature = "dfx")]
fn read(folder: &Folder, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(folder.0.path().join(name)).unwrap()).into_owned()
}

#[test]
#[cfg(feature = "dfx")]
fn flags_that_lack_another_name_it() {
    for (flags, expected) in [
        (
            "--enable-swimlane-overhead --enable-dep-gen",
            "requires --enable-chip-swimlane",
        ),
        (
            "--enable-swimlane-overhead --enable-chip-swimlane 1",
            "at level 2 or above",
        ),
        (
            "--capture-round 3 --rounds 2 --enable-pmu",
            "--rounds 3 or more",
        ),
        ("--capture-round 1", "something to record"),
        ("--enable-pmu 3", "4 MEMORY, 5 MEMORY_L0"),
    ] {
        run(&Folder::with(&[]), &format!("vector {flags}")).tells(2, expected);
    }
}

#[test]
#[cfg(not(feature = "dfx"))]
fn a_diagnostic_that_was_compiled_out_is_an_error() {
    for flag in EVERYTHING
        .split("--")
        .filter(|it| it.starts_with(['e', 'd']))
    {
        let folder = Folder::with(&[]);
        run(&folder, &format!("vector --{flag}")).tells(2, "needs a build with the `dfx` feature");
    }
}

#[test]
#[cfg(feature = "dfx")]
fn outputs_are_the_same_bytes_with_every_diagnostic_on() {
    for (workload, output) in [
        ("vector", "f"),
        ("matmul --set m=64 --set n=64 --set k=64 --set tile=16", "c"),
        ("mixed", "cells"),
    ] {
        for runtime in [
            "tensormap_and_ringbuffer",
            "host_build_graph --platform a5sim",
        ] {
            let folder = Folder::with(&[]);
            for (file, flags) in [("plain.npy", ""), ("recorded.npy", EVERYTHING)] {
                let outcome = run(
                    &folder,
                    &format!("{workload} --runtime {runtime} --save {output}={file} {flags}"),
                );
                assert_eq!(outcome.code, 0, "{}", outcome.stderr);
            }
            let [plain, recorded] = ["plain.npy", "recorded.npy"]
                .map(|name| fs::read(folder.0.path().join(name)).unwrap());
            assert!(plain == recorded, "{workload} on {runtime}");
        }
    }
}

#[test]
#[cfg(feature = "dfx")]
fn one_round_of_several_is_recorded() {
    let folder = Folder::with(&[]);
    let outcome = run(
        &folder,
        &format!(
            "vector --rounds 4 --capture-round 3 --enable-swimlane-overhead --runtime host_build_graph {EVERYTHING}"
        ),
    );
    assert!(
        outcome.stdout.contains("median of 4 rounds"),
        "{}",
        outcome.stderr
    );
    assert_eq!(read(&folder, "out/pmu.csv").lines().count(), 6);
    assert!(read(&folder, "out/merged_swimlane.json").contains("oh_aiv_ready"));
    let phases: serde_json::Value =
        serde_json::from_str(&read(&folder, "out/host_phase_records.jsonl")).unwrap();
    assert_eq!(phases["inv"], 3);
}

#[test]
#[cfg(feature = "dfx")]
fn a_failed_run_says_so_first_and_leaves_a_timeline() {
    let folder = Folder::with(&[]);
    let flags = "vector --platform a2a3sim --ring-heap 64KiB --profile";
    let outcome = run(&folder, &format!("{flags} {EVERYTHING}"));
    outcome.tells(
        1,
        "the timeline up to the failure is out/merged_swimlane.json",
    );
    let first = outcome.stderr.lines().next().unwrap();
    assert!(
        first.starts_with("error: ") && first.contains("--ring-heap"),
        "{first}"
    );
    assert!(read(&folder, "out/capture.json").contains("\"partial\": true"));
}

/// A limit on the size of files stops the records that wait on disk, as a full one does.
#[test]
#[cfg(feature = "dfx")]
fn outputs_are_saved_when_the_records_do_not_fit_the_disk() {
    let folder = Folder::with(&[]);
    let line = format!(
        "trap '' XFSZ; ulimit -f 1200; exec \"$0\" run vector --set size=65536 --save f=f.npy {EVERYTHING}"
    );
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &line, env!("CARGO_BIN_EXE_simpler")])
        .current_dir(folder.0.path());
    crate::outcome(&mut shell).tells(1, "File too large");
    assert_eq!(
        run(&folder, "vector --set size=65536 --save f=plain.npy").code,
        0
    );
    assert!(read(&folder, "f.npy") == read(&folder, "plain.npy"));
    assert!(read(&folder, "out/capture.json").contains("args_dump/args_dump.json"));
    assert_eq!(read(&folder, "out/pmu.csv").lines().count(), 6);
}
