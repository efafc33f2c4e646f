//! `simpler run` on each runtime, chip and clock.

use crate::{Folder, outcome};

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[cfg(feature = "dfx")]
#[test]
fn every_workload_is_correct_and_recorded_everywhere() {
    let workloads = [
        "vector --set size=256",
        "matmul --set m=32 --set k=32 --set n=32 --set tile=16",
        "paged-attention --set batch=2 --set dim=16 --set block=16 --set context=40",
        "synthetic --set tasks=200",
        "mixed --set blocks=40 --set steps=2",
    ];
    for runtime in ["tensormap_and_ringbuffer", "host_build_graph"] {
        for (platform, clock) in ["a2a3sim", "a5sim"]
            .into_iter()
            .flat_map(|it| [(it, "wall"), (it, "virtual")])
        {
            for workload in workloads {
                let line = format!(
                    "run {workload} --runtime {runtime} --platform {platform} --sim-clock {clock} \
                     --enable-chip-swimlane --enable-dep-gen --output-prefix out"
                );
                let folder = Folder::with(&[]);
                let run = folder.run(&words(&line));
                let report = format!("{line}\n{}{}", run.stdout, run.stderr);
                assert!(
                    run.code == 0 && run.stdout.contains("result    correct"),
                    "{report}"
                );
                // Whether the wall clock has too few CPUs depends on the machine.
                let mut warnings = run
                    .stderr
                    .lines()
                    .filter(|it| it.to_lowercase().contains("warn"));
                assert!(
                    warnings.all(|it| clock == "wall" && it.contains("--sim-clock virtual")),
                    "{report}"
                );
                for name in [
                    "chip_swimlane_records.json",
                    "deps.json",
                    "merged_swimlane.json",
                ] {
                    assert!(
                        folder.0.path().join("out").join(name).is_file(),
                        "{name}: {report}"
                    );
                }
            }
        }
    }
}

#[cfg(feature = "host-strace")]
#[test]
fn each_timing_slot_in_use_becomes_a_span() {
    for runtime in ["tensormap_and_ringbuffer", "host_build_graph"] {
        let line = format!(
            "run mixed --set blocks=4 --set steps=1 --sim-clock virtual --runtime {runtime}"
        );
        let log = Folder::with(&[]).run(&words(&line)).stderr;
        let spans = Vec::from_iter(log.lines().filter_map(|line| {
            let fields = words(line.split_once(".task_slot_")?.1);
            let number = |index: usize| {
                fields[index]
                    .rsplit('=')
                    .next()
                    .unwrap()
                    .parse::<u64>()
                    .unwrap()
            };
            Some((number(0), number(1)..number(1) + number(2)))
        }));
        assert!(spans.iter().map(|it| it.0).eq(0..3), "{log}");
        // Each task follows the one before, and its kernels declare 50 us.
        assert!(
            spans
                .iter()
                .all(|(_, time)| time.end - time.start >= 50_000),
            "{log}"
        );
        assert!(spans.is_sorted_by(|a, b| a.1.end <= b.1.start), "{log}");
    }
}

#[test]
fn the_serial_variable_makes_the_window_hold_the_whole_graph() {
    const VARIABLE: &str = "SIMPLER_TMR_SERIAL_ORCH_SCHED_ENABLE";
    let run = |value, window| {
        let line = format!("run synthetic --set tasks=100 --ring-task-window {window}");
        outcome(
            Folder::with(&[])
                .command(&words(&line))
                .env(VARIABLE, value),
        )
    };
    for value in ["1", "true", "T"] {
        run(value, 64).tells(1, VARIABLE);
    }
    for (value, window) in [("1", 128), ("0", 64), ("", 64)] {
        let run = run(value, window);
        assert!(run.stdout.contains("result    correct"), "{}", run.stderr);
    }
}
