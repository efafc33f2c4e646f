//! Drivers and devices that are old, slow or virtual, and what CANN grants and leaves behind.

use std::fs;
use std::process::Command;

use simpler::{CallConfig, CoreKind, Worker};
use simpler_abi::{Chip, c_header};

use crate::{
    BUILT, Machine, assert_works, device_arch, images, impatient, on, platform, run_vector,
    succeed, vector,
};

#[test]
fn a_driver_without_the_query_for_working_clusters_will_do() {
    let run = "run vector --platform a2a3 --enable-pmu --output-prefix out";
    Machine::new("a2a3")
        .with("FAKE_CANN_CLUSTER_QUERY", "0")
        .simpler(run)
        .says(0, "result    correct")
        .says(0, "since halGetDeviceInfoByBuff failed with 65534");

    let machine = Machine::new("a2a3");
    let libraries = BUILT[0].join("lib64");
    let copy = machine.run(Command::new("cp").arg("-r").arg(libraries).arg("."));
    copy.says(0, "");
    std::os::unix::fs::symlink(BUILT[0].join("libexec"), machine.path("libexec")).unwrap();
    let rename = "s/halGetDeviceInfoByBuff/halGetDeviceInfoByNone/g";
    let driver = machine.path("lib64/libascend_hal.so");
    succeed(Command::new("sed").args(["-i", rename]).arg(driver));
    let home = machine.path("");
    let machine = machine.with("ASCEND_HOME_PATH", home);
    machine
        .simpler(run)
        .says(0, "result    correct")
        .says(0, "lacks halGetDeviceInfoByBuff");
    machine.simpler("doctor").says(0, "All is in place");
}

#[test]
fn a_healthy_open_and_close_may_take_longer_than_the_stream_timeout() {
    // The stream timeout is 1.6 s, and a call on an open device gets a second more.
    let slow = "aclrtSetDevice:1:2800,aclrtResetDevice:1:2800";
    let ran = on(
        || Machine::new("a2a3").with("FAKE_CANN_SLOW", slow),
        || {
            Worker::with_config(platform(), impatient(1))
                .unwrap()
                .close()
        },
    );
    let Some(ran) = ran else { return };
    assert!(!ran.text.contains("did not return"), "{}", ran.text);
    assert_eq!(ran.count("aclrtResetDevice "), 1);
    assert_eq!(ran.count("aclrtResetDeviceForce"), 0);
}

#[test]
fn an_op_timeout_that_cann_cuts_short_is_reported() {
    let run = |op: &str, stream: &str| {
        Machine::new("a2a3")
            .with("SIMPLER_OP_EXECUTE_TIMEOUT_US", op)
            .with("SIMPLER_STREAM_SYNC_TIMEOUT_MS", stream)
            .simpler("run vector --platform a2a3")
    };
    // 254 units of 2^32 ns, and then 11 of them.
    run("3600000000", "3700000").says(0, "op timeout of only 1090.9s and not 3600s");
    run("45000000", "46000").says(0, "CANN made the op timeout 47.2s");
    assert!(!run("45000000", "50000").text.contains("op timeout"));
}

#[test]
fn acls_own_error_numbers_are_named() {
    for (failure, expected) in [
        ("aclInit:1", "500000 (ACL_ERROR_INTERNAL_ERROR)"),
        ("aclrtMalloc:1:100000", "100000 (ACL_ERROR_INVALID_PARAM)"),
        ("aclrtCreateStream:1:200000", "200000 (ACL_ERROR_BAD_ALLOC)"),
        ("rtsFuncGetByName:1", "107000 (ACL_ERROR_RT_PARAM_INVALID)"),
    ] {
        Machine::new("a2a3")
            .with("FAKE_CANN_FAIL", failure)
            .simpler("run vector --platform a2a3")
            .says(1, expected);
    }
}

#[test]
fn a_virtual_npu_is_refused_by_name() {
    let machine = Machine::new("a2a3").with("FAKE_CANN_VIRTUAL", "1");
    let refusal = "NPU 1 is split into virtual NPUs, or is one";
    let ran = machine.simpler("run vector --platform a2a3 --device 1");
    assert_eq!(ran.says(1, refusal).count("aclrtSetDevice"), 0);
    machine
        .simpler("doctor")
        .says(0, "ok  NPU 0")
        .says(0, refusal);
}

#[test]
fn registers_that_another_program_holds_are_found_before_any_launch() {
    let busy = "halMemCtl:1:13,halMemCtl:2:13,halMemCtl:3:13,halMemCtl:4:13";
    let ran = Machine::new("a2a3")
        .with("FAKE_CANN_FAIL", busy)
        .simpler("run vector --platform a2a3");
    ran.says(1, "another process that holds this NPU's registers");
    assert!(!ran.calls.contains("Launch"), "{}", ran.calls);
}

#[test]
fn the_runtime_image_has_one_name_in_every_process_and_its_file_lasts_until_the_first_run() {
    let names = [(); 2].map(|()| {
        let machine = || {
            let machine = Machine::new("a2a3");
            let folder = machine.path("");
            machine.with("TMPDIR", folder)
        };
        if crate::env::var_os(crate::CHILD).is_none() {
            let ran = on(machine, || ())?;
            let lookup = ran.calls.lines().find(|it| it.starts_with("rtsFuncGet"));
            return Some(lookup.unwrap().to_owned());
        }
        let worker = Worker::new(platform()).unwrap();
        // The stand-in keeps its device's disk in TMPDIR.
        let list = || succeed(Command::new("find").args([".", "-name", "*.so*"]));
        assert!(list().contains("libsimpler_"));
        assert_works(&worker);
        let files = list();
        assert!(
            files.contains("bootstrap.so") && !files.contains("libsimpler_"),
            "{files}"
        );
        None
    });
    // An operator's name holds a hash of its library's.
    if let [Some(first), Some(second)] = names {
        assert_eq!(first, second);
    }
}

#[test]
fn a_forced_reset_can_be_forbidden() {
    let ran = Machine::new("a2a3")
        .with("SIMPLER_FORCED_RESET_ENABLE", "0")
        .with("FAKE_CANN_FAIL", "aclrtStreamQuery:1:507018")
        .simpler("run vector --platform a2a3");
    // The stand-in's status says that the device was left as it was.
    ran.says(97, "NPU 0 is lost until this process ends");
    assert_eq!(ran.count("aclrtResetDevice"), 0);
}

#[test]
fn an_a5_core_image_that_lacks_a_vector_mode_is_refused() {
    let machine = Machine::new("a5").with("SIMPLER_IMAGES_PATH", "images");
    let copy = machine.path("images");
    succeed(Command::new("cp").arg("-r").arg(images()).arg(&copy));
    let entry = c_header::entry_name(&Chip::A5, CoreKind::Aiv);
    let objcopy = match device_arch() == std::env::consts::ARCH {
        true => "objcopy".to_owned(),
        false => format!("{}-linux-gnu-objcopy", device_arch()),
    };
    for (modes, expected) in [(3, "has the vector modes 3 and not 4"), (4, "ok  images")] {
        let records = [7, 0, 4, 0, 12, 0, 0, 0, 12, 0, 4, 0, modes, 0, 0, 0];
        fs::write(machine.path("records"), records).unwrap();
        succeed(
            Command::new(&objcopy)
                .current_dir(&machine.folder)
                .arg(format!("--add-section=.ascend.meta.{entry}=records"))
                .arg(images().join("a5/resident.elf"))
                .arg(copy.join("a5/resident.elf")),
        );
        machine.simpler("doctor").says(0, expected);
    }
}

#[test]
fn an_a2a3s_cores_get_a_new_stream_after_each_new_kernel_and_only_then() {
    let body = || {
        let worker = Worker::new(platform()).unwrap();
        assert_works(&worker);
        assert_works(&worker);
        let file = images().join("a2a3/matmul/accumulate.elf");
        // SAFETY: no task runs it.
        let more = unsafe { vector().kernel_file(3, "unused", CoreKind::Aiv, file) };
        let more = worker.register(more).unwrap();
        run_vector(&worker, &more, &CallConfig::default()).unwrap();
    };
    let Some(ran) = on(|| Machine::new("a2a3"), body) else {
        return;
    };
    let before_launches = ran.calls.split("rtKernelLaunchWithHandleV2");
    let made = before_launches.map(|calls| calls.matches("aclrtCreateStream").count());
    // Opening makes two.
    assert_eq!(Vec::from_iter(made), [2 + 1, 0, 1, 0]);
}
