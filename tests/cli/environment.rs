//! The environment variables.

use std::fs;

use serde_json::Value;

use crate::{Folder, Outcome, outcome};

fn run(folder: &Folder, line: &str, variables: &[(&str, &str)]) -> Outcome {
    let words: Vec<_> = line.split(' ').collect();
    outcome(folder.command(&words).envs(variables.iter().copied()))
}

/// The variables that `doctor` prints, with their values in an empty environment.
fn declared() -> Vec<(String, String)> {
    let folder = Folder::with(&[]);
    let report = outcome(folder.command(&["doctor", "--json"]).env_clear());
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().replace("(not set)", "");
    let settings = report["settings"].as_array().unwrap().iter();
    let settings = settings.map(|it| (text(&it["name"]), text(&it["value"])));
    settings.filter(|(name, _)| name != "features").collect()
}

#[test]
fn every_variable_is_documented_with_its_default_and_named_by_the_rules() {
    let rows = include_str!("../../docs/reference/configuration.md").lines();
    let starts = ["| `SIMPLER_", "| `ASCEND_", "| `PTO_"];
    let rows = rows.filter(|row| starts.iter().any(|start| row.starts_with(start)));
    let documented: Vec<_> = rows
        .map(|row| {
            let cell = |at| {
                row.split('|')
                    .nth(at)
                    .unwrap()
                    .trim_matches([' ', '`'])
                    .to_owned()
            };
            (cell(1), cell(2))
        })
        .collect();
    assert_eq!(declared(), documented);
    for (name, default) in documented.iter().filter(|it| it.0.starts_with("SIMPLER_")) {
        let fits = match name.rsplit('_').next().unwrap() {
            "ENABLE" => default == "0" || default == "1",
            "US" | "MS" | "MIB" | "LEVEL" => default.parse::<u64>().is_ok(),
            "TYPE" | "PATH" => default.is_empty(),
            _ => false,
        };
        assert!(fits, "{name} does not end in the kind of its value");
    }
}

#[test]
fn bad_values_and_stray_names_each_warn_once() {
    let cases = [
        (
            "SIMPLER_SCHEDULER_TIMEOUT_MS",
            "5s",
            "is \"5s\", not a whole number from 1 to 2147483647; using 10s",
        ),
        (
            "SIMPLER_DEVICE_STRACE_ENABLE",
            "false",
            "is \"false\", not 1 or 0; using 1",
        ),
        (
            "SIMPLER_HBG_BIND_BREAKDOWN_ENABLE",
            "yes",
            "is \"yes\", not 1 or 0; using 0",
        ),
        (
            "PTO2_RING_HEAP",
            "1024",
            "is set, but has no effect; use --ring-heap",
        ),
        (
            "SIMPLER_DFX",
            "0",
            "is set, but has no effect; use the Cargo feature dfx",
        ),
        (
            "SIMPLER_DEVICE_STRACE",
            "0",
            "is set, but has no effect; did you mean SIMPLER_DEVICE_STRACE_ENABLE?",
        ),
        (
            "SIMPLER_IMAGE_PATH",
            "",
            "is set, but has no effect; did you mean SIMPLER_IMAGES_PATH?",
        ),
        (
            "SIMPLER_COLOUR",
            "1",
            "is set, but has no effect; `simpler doctor` lists the variables",
        ),
    ];
    let variables = cases.map(|(name, value, _)| (name, value));
    for line in ["doctor", "run vector --set size=256 --rounds 2"] {
        let log = run(&Folder::with(&[]), line, &variables).stderr;
        for (name, _, warning) in cases {
            assert_eq!(
                log.matches(&format!("{name} {warning}")).count(),
                1,
                "{name}: {log}"
            );
        }
        assert_eq!(log.matches("[WARN]").count(), cases.len(), "{log}");
    }
}

const HOST_BUILT: &str = "run vector --set size=256 --runtime host_build_graph --output-prefix out";

#[test]
fn the_breakdown_logs_a_host_build_and_writes_no_file() {
    let (folder, on) = (
        Folder::with(&[]),
        [("SIMPLER_HBG_BIND_BREAKDOWN_ENABLE", "1")],
    );
    let built = run(&folder, HOST_BUILT, &on);
    for text in [
        "] bind phase=host_orch start_ns=",
        "] bind phase=graph_upload start_ns=",
        "] host-orch phase=submit_task total_ns=",
        " count=5 ",
    ] {
        built.tells(0, text);
    }
    assert!(!folder.0.path().join("out").exists());
    let quiet = format!("{HOST_BUILT} --log-level warn");
    for silent in [run(&folder, HOST_BUILT, &[]), run(&folder, &quiet, &on)] {
        assert!(!silent.stderr.contains("phase="), "{}", silent.stderr);
    }
}

#[test]
fn host_phase_records_gain_a_line_for_each_round() {
    let (folder, on) = (
        Folder::with(&[]),
        [("SIMPLER_HBG_HOST_PHASE_RECORDS_ENABLE", "1")],
    );
    let submits_by_line = |flags| {
        run(&folder, &format!("{HOST_BUILT} {flags}"), &on).tells(0, "");
        let text = fs::read_to_string(folder.0.path().join("out/host_phase_records.jsonl"));
        Vec::from_iter(
            text.unwrap()
                .lines()
                .map(|line| line.matches("submit_task").count()),
        )
    };
    assert_eq!(submits_by_line("--rounds 3"), [5, 5, 5]);
    if cfg!(feature = "dfx") {
        assert_eq!(submits_by_line("--enable-chip-swimlane 1"), [5]);
    }
}

#[cfg(feature = "dfx")]
#[test]
fn the_event_type_replaces_the_configured_one_but_does_not_turn_the_pmu_on() {
    let header = |flag, value| {
        let (folder, line) = (
            Folder::with(&[]),
            format!("run vector --set size=256 --output-prefix out {flag}"),
        );
        let ran = run(&folder, &line, &[("SIMPLER_PMU_EVENT_TYPE", value)]);
        ran.tells(
            0,
            if value == "3" {
                "SIMPLER_PMU_EVENT_TYPE is \"3\", not"
            } else {
                ""
            },
        );
        let table = fs::read_to_string(folder.0.path().join("out/pmu.csv")).ok()?;
        table.lines().next().map(str::to_owned)
    };
    for (value, column) in [
        ("4", "ub_read_req"),
        ("memory", "ub_read_req"),
        ("3", "icache_miss"),
    ] {
        assert!(
            header("--enable-pmu", value).unwrap().contains(column),
            "{value}"
        );
    }
    assert_eq!(header("--enable-dep-gen", "4"), None);
}

#[test]
fn doctor_says_what_pto_needs_and_how_to_get_it() {
    let folder = Folder::with(&[("other/include/pto/common/a.h", &"")]);
    for (root, words) in [
        ("", "pto-isa checkout cd4a3d3f`, and set PTO_ISA_ROOT"),
        ("absent", "absent has no include/pto"),
        ("other", "a version that simpler does not know"),
    ] {
        let mut doctor = folder.command(&["doctor"]);
        doctor.env("PTO_ISA_ROOT", root);
        let report = outcome(doctor.env("SIMPLER_CXX_PATH", "no-such-g++")).stdout;
        assert!(report.contains(words), "{report}");
        assert!(
            report.contains("no  PTO's g++  there is no compiler"),
            "{report}"
        );
    }
}
