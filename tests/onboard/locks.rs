//! Two processes of simpler never have one NPU at once.

use std::fs::{self, File};
use std::process::Command;

use simpler::Worker;

use crate::{Machine, ROOT, on, platform, run_vector, vector};

const SIMPLER: &str = env!("CARGO_BIN_EXE_simpler");

#[test]
fn another_process_is_refused_until_the_worker_has_gone() {
    on(
        || Machine::new("a2a3"),
        || {
            let other = |device| {
                let mut command = Command::new(SIMPLER);
                command.args(["run", "vector", "--device", device]);
                let output = command.env("FAKE_CANN_LOG", "other.log").output().unwrap();
                let errors = String::from_utf8(output.stderr).unwrap();
                (output.status.success(), errors)
            };
            let worker = Worker::new(platform()).unwrap();
            let (has_run, errors) = other("0");
            assert!(
                !has_run && errors.contains("NPU 0 is busy: another process holds "),
                "{errors}"
            );
            let calls = fs::read_to_string("other.log").unwrap();
            assert!(!calls.contains("etDevice "), "{calls}");
            assert!(other("1").0);
            drop(worker);
            assert!(other("0").0);
        },
    );
}

#[test]
fn the_script_hands_on_the_locks_that_it_holds_and_no_others() {
    // The stand-in's NPUs 0 and 1 have the logical ids 2 and 3.
    let machine = Machine::new("a2a3").with("ASCEND_RT_VISIBLE_DEVICES", "2,3");
    let run = |device: &str| {
        let mut script = Command::new(format!("{ROOT}/scripts/onboard-run.sh"));
        script.args("--device 0 --log-wait 0 --lock-dir shared --".split(' '));
        machine.run(script.args([SIMPLER, "run", "vector", "--device", device]))
    };
    fs::create_dir_all(machine.path("shared/simpler-npu-3.lock")).unwrap();
    let second = File::open(machine.path("shared/simpler-npu-3.lock")).unwrap();
    second.lock().unwrap();
    run("0").says(0, "result    correct");
    run("1").says(1, "shared/simpler-npu-3.lock; choose another");
}

#[test]
fn a_lock_that_cannot_be_taken_is_named() {
    let machine = Machine::new("a2a3");
    fs::write(machine.path("locks"), "").unwrap();
    machine
        .simpler("run vector --device 0")
        .says(1, "cannot lock ")
        .says(1, "set SIMPLER_LOCK_PATH");
}

#[test]
fn a_lock_that_was_handed_on_by_another_host_does_not_count() {
    let machine = Machine::new("a2a3").with("SIMPLER_HELD_LOCK_PATH", "held");
    for folder in ["held", "held/another-boot", "locks"] {
        fs::create_dir_all(machine.path(folder).join("simpler-npu-2.lock")).unwrap();
    }
    let own = File::open(machine.path("locks/simpler-npu-2.lock")).unwrap();
    own.lock().unwrap();
    (machine.simpler("run vector --device 0")).says(1, "NPU 0 is busy");
}

fn assert_is_locked() {
    let lock = File::open("locks/simpler-npu-2.lock").unwrap();
    assert!(matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)));
}

#[test]
fn a_reset_that_fails_keeps_the_lock() {
    let resets = [1, 2, 3].map(|nth| format!("aclrtResetDeviceForce:{nth}"));
    let failures = format!("aclrtStreamQuery:1:507018,{}", resets.join(","));
    on(
        || Machine::new("a2a3").with("FAKE_CANN_FAIL", failures),
        || {
            let worker = Worker::new(platform()).unwrap();
            let vector = worker.register(vector()).unwrap();
            run_vector(&worker, &vector, &Default::default()).unwrap_err();
            worker.close();
            assert_is_locked();
        },
    );
}

#[test]
fn an_open_that_hangs_keeps_the_lock() {
    let machine = || {
        Machine::new("a2a3")
            .with("FAKE_CANN_HANG", "aclrtSetDevice:1")
            .with("SIMPLER_OPEN_TIMEOUT_MS", "1000")
    };
    on(machine, || {
        let error = Worker::new(platform()).unwrap_err().to_string();
        assert!(error.contains("aclrtSetDevice did not return"), "{error}");
        assert_is_locked();
    });
}
