//! What the analyses make of the virtual clock's charges.

use std::fs;

use serde_json::{Value, json};

use crate::{Folder, stored};

/// The stored run `profile`, whose functions 0 to 4 are stir, triple, offset, rotate and fold.
fn charged(charges: Value) -> Folder {
    let folder = stored::copy();
    let path = folder.0.path().join("profile/capture.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    manifest["charges"] = charges;
    fs::write(path, manifest.to_string()).unwrap();
    folder
}

fn row(func_id: u32, source: &str, time_ns: u64, mut more: Value) -> Value {
    more["func_id"] = func_id.into();
    more["core_type"] = "aiv".into();
    more["source"] = source.into();
    more["executions"] = 1.into();
    more["time_ns"] = time_ns.into();
    more
}

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.0.path().join("profile").join(name)).unwrap()
}

#[test]
fn every_command_says_what_the_times_rest_on() {
    let folder = charged(
        json!({"calibrated": false, "timing_only": true, "kernels": [
            row(0, "cpu_time", 300, json!({})),
            row(1, "modelled", 600, json!({"busy_ns": {"VECTOR": 500}, "guessed_ns": {"TNEW": 50}})),
            row(4, "cpu_time", 100, json!({})),
        ]}),
    );
    let caveats = [
        "the run computed nothing",
        "The model of a2a3sim is not calibrated",
        "40.0% of the kernels' time is this machine's CPU time, of those that report no work: stir 30.0%, fold 10.0%.",
        "Up to 5.0% of the kernels' time (50 ns) rests on guessed prices of instructions: TNEW 5.0%.",
    ];
    for (line, mark) in [
        ("report profile", "stir AIV 30% this machine's CPU time"),
        ("critical-path profile --stdout", "`stir` (CPU time)"),
        ("swimlane-converter profile", " (CPU time)"),
        ("sched-overhead-analysis profile", ""),
        ("what-if profile", "stir (CPU time)"),
        ("diff profile profile", "stir (CPU time)"),
        ("pmu profile", "stir (CPU time)"),
    ] {
        let run = folder.run(&Vec::from_iter(line.split(' ')));
        let words = Vec::from_iter(run.stdout.split_whitespace()).join(" ");
        for expected in caveats.into_iter().chain([mark]) {
            assert!(
                words.contains(expected),
                "{line}: {expected}\n{}{}",
                run.stdout,
                run.stderr
            );
        }
        assert!(!words.contains("triple (CPU time)"), "{line}");
    }
    let page = read(&folder, "report.html");
    assert!(caveats.iter().all(|it| page.contains(it)) && page.contains("stir (CPU time)"));

    let trace: Value = serde_json::from_str(&read(&folder, "merged_swimlane.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let kernels = Vec::from_iter(events.filter(|it| it["args"]["event-hint"].is_string()));
    assert!(kernels.len() > 4);
    for slice in kernels {
        let name = slice["name"].as_str().unwrap();
        let is_cpu_time = name.starts_with("stir") || name.starts_with("fold");
        assert_eq!(
            slice["args"]["time-source"].is_string(),
            is_cpu_time,
            "{slice}"
        );
    }
}

#[test]
fn a_log_alone_gives_the_share_of_cpu_time() {
    let span = |rest| format!("[STRACE] v=1 pid=1 tid=1 inv=1 hid=1 depth=0 name=chip.run{rest}\n");
    let span = span(".runner_run.device_wall ts=0 dur=7 clk=dev")
        + &span(" ts=5 dur=9 sim_clock=virtual cpu_time_pct=12.5");
    let folder = Folder::with(&[("run.log", &span)]);
    for line in [
        &["strace-timing", "run.log"][..],
        &["diff", "run.log", "run.log"],
    ] {
        folder
            .run(line)
            .tells(0, "up to 12.5% of the kernels' time");
    }
}

#[test]
fn each_kernel_gets_its_bound_and_the_advice_that_fits_it() {
    // A core loads 100 bytes in a nanosecond, and each kernel takes 5000.
    let cases = [
        (
            json!({"busy_ns": {"VECTOR": 4_500, "MTE2": 3_500}, "operations": 250_000, "loaded_bytes": 125_000}),
            "pipe",
            "fewer passes",
        ),
        (
            json!({"busy_ns": {"SCALAR": 3_000}}),
            "pipe",
            "larger instructions",
        ),
        (
            json!({"busy_ns": {"MTE2": 4_500, "VECTOR": 1_500}, "loaded_bytes": 400_000}),
            "memory",
            "or use more cores",
        ),
        (
            json!({"busy_ns": {"MTE2": 4_500}, "loaded_bytes": 45_000}),
            "memory",
            "larger transfers",
        ),
        (
            json!({"busy_ns": {"MTE2": 3_800, "MTE1": 1_200}, "loaded_bytes": 45_000}),
            "memory",
            "double-buffer",
        ),
        (
            json!({"busy_ns": {"MTE3": 4_500}, "stored_bytes": 45_000, "contention_ns": 3_000}),
            "memory",
            "share the bandwidth",
        ),
        (
            json!({"busy_ns": {"MTE2": 2_000, "VECTOR": 2_950}}),
            "waits",
            "double-buffer",
        ),
        (
            json!({"busy_ns": {"VECTOR": 1_500}, "gang_wait_ns": 3_000}),
            "waits",
            "synchronise less",
        ),
        (
            json!({"busy_ns": {"VECTOR": 500, "MTE2": 500}}),
            "waits",
            "more work",
        ),
    ];
    let rows = (0..)
        .zip(&cases)
        .map(|(id, it)| row(id, "modelled", 5000, it.0.clone()));
    let peaks =
        json!({"aiv_load_bytes": 100_000_000_000u64, "vector_operations": 100_000_000_000u64});
    let folder =
        charged(json!({"calibrated": true, "peaks": peaks, "kernels": Vec::from_iter(rows)}));
    let run = folder.run(&["report", "profile", "--json"]);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    for (index, (_, bound, advice)) in cases.into_iter().enumerate() {
        let found = &report["bounds"][index];
        assert!(
            found["bound"] == bound && found["try"].as_str().unwrap().contains(advice),
            "{found}"
        );
    }
    assert_eq!(report["bounds"][0]["pipe"], "VECTOR");
    assert_eq!(report["caveats"].as_array().unwrap().len(), 1);
    let page = read(&folder, "report.html");
    assert!(page.contains("<title>stir: 50 GOP/s at 2.00 a byte</title>"));
    assert!(page.contains("Roofline of one AIV") && !page.contains("Roofline of one AIC"));
}

#[test]
fn a_long_kernel_beside_idle_cores_is_split_and_a_short_one_is_fused() {
    let serial = |ns: u64| json!({"busy_ns": {"MTE2": ns / 2, "VECTOR": ns / 2}});
    let rows = [
        row(4, "modelled", 12_000, serial(12_000)),
        // Its tasks have two blocks already, on a chip of four AIVs.
        row(0, "modelled", 11_000, serial(11_000)),
        row(1, "modelled", 1000, serial(1000)),
    ];
    let run = charged(json!({"kernels": rows})).run(&["report", "profile"]);
    run.prints("stir AIV 46% its own waits (VECTOR 50% busy) double-buffer its tiles, so that loads, arithmetic and stores overlap");
    run.prints("fold AIV 50% its own waits (VECTOR 50% busy) split its tasks into blocks, as most cores of its kind stand idle");
    run.prints("triple AIV 4% its own waits (VECTOR 50% busy) fuse it into a neighbour, or give each task more work");
}
