//! `simpler doctor --self-test`.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{BUILT, Machine, ROOT, images, succeed};

const STEPS: [&str; 15] = [
    "libraries",
    "compiler",
    "images",
    "open",
    "bootstrap",
    "handshake",
    "one task",
    "graph",
    "swimlane",
    "dep-gen",
    "dump-args",
    "scope-stats",
    "pmu",
    "cancel",
    "close",
];
const SELF_TEST: &str = "doctor --self-test --output-prefix report";

/// The mark and the name of each step in the folder.
fn steps(machine: &Machine) -> Vec<String> {
    let steps = fs::read_to_string(machine.path("report/steps.txt")).unwrap();
    let firsts = steps.lines().filter(|line| !line.starts_with(' '));
    firsts.map(|it| it[..16].trim_end().to_owned()).collect()
}

fn passed(steps: &[&str]) -> Vec<String> {
    steps.iter().map(|name| format!("ok  {name}")).collect()
}

#[test]
fn every_step_passes_on_both_chips() {
    for soc in ["a2a3", "a5"] {
        let machine = Machine::new(soc);
        let mut script = Command::new(format!("{ROOT}/scripts/with-fake-cann.sh"));
        script
            .env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"))
            .arg(env!("CARGO_BIN_EXE_simpler"));
        let ran = machine.run(script.args(SELF_TEST.split(' ')).args(["--platform", soc]));
        ran.says(0, "Every step passed. The record is in report");
        assert_eq!(steps(&machine), passed(&STEPS));
        assert_eq!(ran.count("aclrtResetDeviceForce"), 0);
        for file in [
            "doctor.txt",
            "logs/simpler.log",
            "swimlane/chip_swimlane_records.json",
            "dep-gen/deps.json",
            "dump-args/args_dump",
            "scope-stats/scope_stats",
            "pmu/pmu.csv",
        ] {
            assert!(machine.path("report").join(file).exists(), "{file}");
        }
        let log = fs::read_to_string(machine.path("report/logs/simpler.log")).unwrap();
        assert!(log.contains("/synthetic/step.elf is at 0x"), "{log}");
        let mut search = Command::new("grep");
        search.args(["-rq", "has the role Orchestrate"]);
        succeed(search.arg(machine.path("report/logs")));
        machine
            .simpler(SELF_TEST)
            .says(2, "report is not an empty folder");
    }
}

#[test]
fn it_stops_at_the_step_whose_call_fails() {
    for (call, nth, step) in [
        ("aclInit", 1, "libraries"),
        ("halMemCtl", 1, "open"),
        ("rtAicpuKernelLaunchExWithArgs", 1, "bootstrap"),
        ("rtKernelLaunchWithHandleV2", 1, "handshake"),
        ("rtKernelLaunchWithHandleV2", 2, "one task"),
        ("halMemCtl", 2, "pmu"),
        ("rtKernelLaunchWithHandleV2", 9, "cancel"),
        ("rtsBinaryUnload", 1, "close"),
    ] {
        let machine = Machine::new("a2a3").with("FAKE_CANN_FAIL", format!("{call}:{nth}"));
        let ran = machine.simpler(SELF_TEST);
        ran.says(1, "To report this, attach report");
        let error = ran.text.lines().last().unwrap();
        assert!(
            error.starts_with(&format!("error: the self-test failed at step `{step}`: "))
                && error.contains(&format!("{call} failed with")),
            "{}",
            ran.text
        );
        let mut expected = passed(STEPS.split(|name| *name == step).next().unwrap());
        expected.push(format!("no  {step}"));
        assert_eq!(steps(&machine), expected);
    }
}

#[test]
fn a_wrong_result_fails_its_step() {
    let machine = Machine::new("a2a3").with("SIMPLER_IMAGES_PATH", "images");
    let copy = machine.path("images");
    succeed(Command::new("cp").arg("-r").arg(images()).arg(&copy));
    let kernels = copy.join("a2a3/vector");
    fs::copy(kernels.join("mul.elf"), kernels.join("add.elf")).unwrap();
    machine
        .simpler(SELF_TEST)
        .says(1, "at step `swimlane`: `vector` ran, but gave ");
}

#[test]
fn with_no_npu_it_takes_the_steps_that_need_only_the_compiler() {
    let machine = Machine::new("a2a3").with("FAKE_CANN_DEVICES", "0");
    let ran = machine.simpler("doctor --self-test --json");
    if fs::exists("/dev/davinci_manager").unwrap() {
        ran.says(1, "/dev/davinci* shows an NPU");
        return;
    }
    let report: Value = serde_json::from_str(&ran.says(0, "").text).unwrap();
    let steps = report["steps"].as_array().unwrap().iter();
    let states = Vec::from_iter(steps.map(|step| step["state"].as_str().unwrap()));
    assert_eq!(states, ["skipped", "passed", "passed", "skipped"]);
    let folder = machine.path(report["folder"].as_str().unwrap());
    assert!(folder.join("steps.txt").is_file());
    machine
        .simpler("doctor --self-test --device 0")
        .says(1, "at step `libraries`: aclrtGetDeviceCount failed");

    // A toolkit with no driver, whose compiler is broken.
    let home = machine.path("home");
    fs::create_dir_all(home.join("bin")).unwrap();
    succeed(
        Command::new("cp")
            .arg("-r")
            .arg(BUILT[0].join("lib64"))
            .arg(&home),
    );
    fs::remove_file(home.join("lib64/libascend_hal.so")).unwrap();
    for tool in ["bin/ccec", "bin/ld.lld"] {
        std::os::unix::fs::symlink("/bin/false", home.join(tool)).unwrap();
    }
    machine
        .with("ASCEND_HOME_PATH", home)
        .with("FAKE_CANN_DEVICES", "2")
        .simpler(SELF_TEST)
        .says(1, "there is no NPU: libascend_hal.so is not in")
        .says(1, "at step `compiler`");
}
