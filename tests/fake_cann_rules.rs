//! The stand-in for CANN enforces its rules, and its wrapper script sets a command up to use it.
#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn home() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR"));
    target.canonicalize().unwrap().join("fake-cann")
}

fn stdout_of(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let stdout = String::from_utf8(stdout).unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.success(), "{status}\n{stdout}{stderr}");
    stdout
}

fn wrapper() -> Command {
    let mut command = Command::new(in_repository("scripts/with-fake-cann.sh"));
    command
        .env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"))
        .env("SIMPLER_IMAGES_PATH", "given")
        .env_remove("FAKE_CANN_SOC");
    command
}

#[test]
fn every_broken_rule_gets_its_code_violation_or_leak() {
    let mut rules = Command::new(in_repository("tests/fake_cann/rules/run.sh"));
    let summary = stdout_of(rules.arg(home()));
    let counts = summary.strip_suffix(" cases passed\n").unwrap();
    let (passed, all) = counts.split_once(" of ").unwrap();
    assert!(passed == all && all != "0", "{summary}");
}

#[test]
fn the_soc_follows_the_platform_unless_it_is_named() {
    let soc = |wrapper: &mut Command, words: &[&str]| {
        let shell = ["sh", "-c", "printf %s \"$FAKE_CANN_SOC\"", "sh"];
        stdout_of(wrapper.args(shell).args(words))
    };
    let a5 = ["--platform", "a5"];
    assert_eq!(soc(&mut wrapper(), &a5), "a5");
    assert_eq!(soc(&mut wrapper(), &["--platform=a5"]), "a5");
    assert_eq!(soc(&mut wrapper(), &["--platform", "a2a3", "a5"]), "");
    assert_eq!(soc(wrapper().args(["--soc", "a2a3"]), &a5), "a2a3");
    assert_eq!(soc(wrapper().env("FAKE_CANN_SOC", "other"), &a5), "other");
}

#[test]
fn a_command_runs_in_the_callers_folder_with_the_chosen_home() {
    let folder = tempfile::tempdir().unwrap();
    let show = "touch here; echo \"$SIMPLER_IMAGES_PATH\" \"$ASCEND_HOME_PATH\"";
    let run = |options: &[&str]| {
        let shell = ["sh", "-c", show];
        stdout_of(wrapper().current_dir(&folder).args(options).args(shell))
    };
    let acl_only = home().join("acl-only");
    assert_eq!(run(&[]), format!("given {}\n", home().display()));
    assert_eq!(
        run(&["--acl-only"]),
        format!("given {}\n", acl_only.display())
    );
    assert!(folder.path().join("here").exists());
    assert!(acl_only.join("lib64/libacl_rt.so").exists());
    assert!(!acl_only.join("lib64/libruntime.so").exists());
}
