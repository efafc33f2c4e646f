//! The AICPU's threads: where they run, under which policy, and that they heed a cancel.

use std::process::Command;
use std::thread;
use std::time::Duration;

use simpler::{Args, CallConfig, Worker};

use crate::code::{machine_with_rust_library, register};
use crate::{Machine, assert_works, on, platform, succeed};

#[test]
fn a_second_dies_highest_cpus_get_the_roles_and_leave_real_time() {
    let machine = Machine::new("a2a3")
        .with("ASCEND_GLOBAL_LOG_LEVEL", "1")
        .with("ASCEND_PROCESS_LOG_PATH", ".");
    machine
        .simpler("run vector --platform a2a3 --device 1")
        .says(0, "result    correct");
    let log = succeed(
        Command::new("grep")
            .args(["-rh", "CPU "])
            .arg(machine.path(".")),
    );
    let roles = [
        "Spare",
        "Spare",
        "Schedule(0)",
        "Schedule(1)",
        "Schedule(2)",
        "Orchestrate",
    ];
    for (cpu, role) in (10..).zip(roles) {
        assert!(
            log.contains(&format!("CPU {cpu} has the role {role}")),
            "{cpu}\n{log}"
        );
        let has_left = log.contains(&format!("CPU {cpu} left SCHED_FIFO"));
        assert_eq!(has_left, role != "Spare", "{cpu}\n{log}");
    }
}

#[test]
fn a_cancel_costs_no_reset() {
    let ran = on(machine_with_rust_library, || {
        let worker = Worker::new(platform()).unwrap();
        let count_up = register(&worker, "libfaults.so", "count_up").unwrap();
        let mut x = [0f32];
        let args = Args::new().inout(&mut x, &[1]).scalar(f32::INFINITY);
        let mut run = worker
            .submit(&count_up, args, &CallConfig::default())
            .unwrap();
        while run.progress().finished == 0 && !run.is_done() {
            thread::sleep(Duration::from_millis(1));
        }
        worker.cancel();
        assert!(run.wait().unwrap_err().to_string().contains("cancelled"));
        assert_works(&worker);
    });
    ran.inspect(|ran| assert_eq!(ran.count("aclrtResetDeviceForce"), 0));
}
