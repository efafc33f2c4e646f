//! What `simpler run` calls correct is so, in every round, and on the device and clock that it names.

use std::fs;

use crate::{Folder, Outcome, outcome};

const SCENE: &str = r#"
version = 1
orchestration = { source = "orchestration.c", function = "entry" }
kernel = [{ id = 0, core_type = "aiv", source = "kernel.c" }]
tensor = [{ name = "y", dtype = "int32", shape = [1], expect = 2 }]
scalar = [
    { name = "wrong", dtype = "int64", value = 0 },
    { name = "idle", dtype = "int64", value = 0 },
    { name = "skipped", dtype = "int64", value = 0 },
]

[[case]]
name = "out"

[[case]]
name = "inout"
tensor.y = { value = 7 }

[[case]]
name = "empty"
tensor.y = { shape = [0] }
"#;
/// Submits no task in the run whose number is `skipped`.
const ORCHESTRATION: &str = "
#include <simpler/orchestration.h>
static uint64_t runs;
SIMPLER_ORCHESTRATION(entry) {
    if (++runs == simpler_run_scalar(2).bits) return;
    simpler_task task = simpler_aiv(0);
    simpler_inout(&task, &simpler_run_tensor(0));
    simpler_add_scalar(&task, simpler_run_scalar(0));
    simpler_add_scalar(&task, simpler_run_scalar(1));
    simpler_submit(&task);
}";
/// Gives 666 in the call whose number is `wrong`, and writes nothing in call `idle`.
const KERNEL: &str = "
#include <simpler/kernel.h>
static int64_t calls;
SIMPLER_KERNEL {
    if (++calls == args[2]) return;
    *SIMPLER_DATA(int, simpler_tensor_arg(args, 0)) = calls == args[1] ? 666 : 2;
}";

fn run(folder: &Folder, flags: &str) -> Outcome {
    let mut command = folder.command(&["run", "--platform", "a2a3sim", "--sim-clusters", "1"]);
    command.env("SIMPLER_CACHE_PATH", folder.0.path().join("cache"));
    outcome(command.args(flags.split_whitespace()))
}

/// One test, so that the scene is compiled once.
#[test]
fn every_round_is_checked_and_no_other_run_is() {
    let folder = Folder::with(&[
        ("scene.toml", &SCENE),
        ("orchestration.c", &ORCHESTRATION),
        ("kernel.c", &KERNEL),
    ]);
    let run = |flags: &str| run(&folder, &format!("scene.toml {flags}"));
    let correct = "result correct: y matches the reference in 1 value, exactly";
    for (devices, place) in [("0", "round 2"), ("0-1", "round 2, chip 0")] {
        let rounds = format!("--device {devices} --rounds 3");
        run(&format!("{rounds} --case out")).prints(correct);
        for fault in [
            "--case out --set wrong=2",
            "--case out --set idle=2",
            "--case out --set skipped=2",
            "--case inout --set idle=2",
        ] {
            let outcome = run(&format!("{rounds} {fault}"));
            outcome.tells(1, &format!("1 of 1 values of y ({place}) are wrong"));
            assert!(!outcome.stdout.contains("correct"), "{}", outcome.stdout);
        }

        // The kernel's second call is in the run that takes the counters.
        if cfg!(feature = "dfx") {
            let flags = "--case inout --set wrong=2 --profile --save y=y.npy";
            run(&format!("--device {devices} {flags}")).prints(correct);
            let saved = fs::read(folder.0.path().join("y.npy")).unwrap();
            assert!(saved.ends_with(&2i32.to_le_bytes()));
        }
    }
    run("--case out --rounds 3 --set wrong=3 --log-level warn").tells(1, "y (round 3)");
    run("--case empty --set skipped=1").prints("result not checked");
}

#[test]
#[cfg(feature = "sim")]
fn only_a_run_that_names_no_device_falls_back_and_it_says_so() {
    let folder = Folder::with(&[]);
    let run = |flags: &str| folder.run(&Vec::from_iter(flags.split(' ')));
    for named in ["--device 0", "--device 0-1", "--device 0 --level 3"] {
        let outcome = run(&format!("run vector --set size=16 {named}"));
        assert_eq!((outcome.code, &*outcome.stdout), (1, ""), "{named}");
    }
    for unnamed in ["--level 2", "--level 3", "--sim-clusters 1"] {
        run(&format!("run vector --set size=16 {unnamed}"))
            .tells(0, "running on the simulator, since");
    }
}

#[test]
#[cfg(all(feature = "dfx", feature = "host-strace"))]
fn a_profile_times_the_plain_run_and_still_has_counters() {
    let folder = Folder::with(&[]);
    let read = |name: &str| fs::read_to_string(folder.0.path().join(name)).unwrap();
    let workload = "synthetic --set shape=independent --set tasks=120 --set kernel_ns=10000 --sim-clock virtual";
    for (level, capture) in [(2, ""), (3, "/rank0/d0")] {
        let run = |flags: &str| run(&folder, &format!("{workload} --level {level} {flags}"));
        let microseconds = |flags| {
            let stdout = run(flags).stdout;
            let (_, time) = stdout.split_once("120 tasks in ").expect(&stdout);
            let (number, unit) = time.split_at(time.find(['µ', 'm']).unwrap());
            number.parse::<f64>().unwrap() * if unit.starts_with('m') { 1e3 } else { 1.0 }
        };
        let profiled = microseconds("--profile --output-prefix with");
        assert_eq!(
            profiled,
            microseconds("--profile --enable-pmu 0 --output-prefix without")
        );
        assert!(profiled < 1.05 * microseconds(""));
        assert!(profiled * 1.1 < microseconds("--enable-pmu"));
        assert_eq!(
            read(&format!("with{capture}/pmu.csv")).lines().count(),
            1 + 120
        );

        let [with, without] = ["with", "without"].map(|name| {
            let log = read(&format!("{name}/run.log"));
            let spans = ["chip.run", "node.dispatch", "node.accept", "node.complete"];
            let spans = spans.map(|span| log.matches(&format!(" name={span} ")).count());
            let replay = folder.run(&["what-if", &format!("{name}{capture}"), "--json"]);
            let replay: serde_json::Value = serde_json::from_str(&replay.stdout).unwrap();
            let manifest = read(&format!("{name}{capture}/capture.json"));
            let mut manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap();
            manifest["pid"].take();
            (spans, replay["scenarios"].clone(), manifest)
        });
        assert_eq!(with, without);
        assert!(!folder.0.path().join("with/rank0/d1").exists());
    }
    let identity = read("with/rank0/d0/dispatch_identity.json");
    assert!(identity.contains("\"run_id\": 1,"), "{identity}");
}

/// No task of a chain is ever queued, so only the manifest can tell that one could have been.
#[test]
#[cfg(feature = "dfx")]
fn the_pmu_is_blamed_only_for_a_run_that_had_it_on() {
    let folder = Folder::with(&[]);
    let workload =
        "synthetic --set shape=chain --set tasks=50 --sim-clock virtual --output-prefix out";
    for (flags, is_blamed) in [
        ("--profile", false),
        ("--enable-chip-swimlane --enable-dep-gen --enable-pmu", true),
    ] {
        run(&folder, &format!("{workload} {flags}")).tells(0, "");
        let report = folder.run(&["report", "out", "--json"]).stdout;
        assert_eq!(report.contains("With the PMU on"), is_blamed, "{report}");
    }
}
