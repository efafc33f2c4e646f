//! The `simpler` command on a machine with NPUs.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{BUILT, Machine, ROOT, device_arch, images, succeed};

fn read_json(machine: &Machine, name: &str) -> Value {
    serde_json::from_slice(&fs::read(machine.path(name)).unwrap()).unwrap()
}

#[test]
fn workloads_give_right_results_and_captures_on_both_chips_by_both_routes() {
    for (soc, has_rts) in [("a2a3", true), ("a2a3", false), ("a5", true), ("a5", false)] {
        let machine = Machine::by_route(soc, has_rts);
        for (workload, tasks) in [
            ("vector --set size=1000", 5),
            ("matmul --set m=33 --set k=40 --set n=17 --set tile=16", 30),
            (
                "synthetic --set tasks=200 --set shape=random --set kernel_ns=100",
                200,
            ),
        ] {
            let flags = "--enable-chip-swimlane --enable-dep-gen --output-prefix out --device 1";
            let ran = machine.simpler(&format!("run {workload} --platform {soc} {flags}"));
            ran.says(0, "result    correct")
                .says(0, "device_wall.sched");
            assert_eq!(ran.count("rt") > 0, has_rts);
            assert_eq!(
                ran.count("aclrtLaunchKernelWithHostArgs"),
                if has_rts { 0 } else { 4 }
            );
            let records = read_json(&machine, "out/chip_swimlane_records.json");
            assert_eq!(records["aicore_tasks"].as_array().unwrap().len(), tasks);
            assert_eq!(
                read_json(&machine, "out/deps.json")["tasks"]
                    .as_array()
                    .unwrap()
                    .len(),
                tasks
            );
            assert_eq!(
                [
                    &records["metadata"]["platform"],
                    &records["metadata"]["clock"]
                ],
                [soc, "device"]
            );
            assert_anchors_enclose_the_tasks(&records);
        }
    }
}

#[test]
fn the_host_can_build_their_graphs_and_the_aicpus_schedule_them() {
    for soc in ["a2a3", "a5"] {
        let machine = Machine::new(soc);
        for workload in [
            "vector",
            "matmul --set m=33 --set k=40 --set n=17 --set tile=16",
            "synthetic --set tasks=200",
        ] {
            let run = format!("run {workload} --platform {soc} --runtime host_build_graph");
            machine
                .simpler(&format!("{run} --rounds 3"))
                .says(0, "result    correct");
            let ran = machine.simpler(&format!("{run} --enable-chip-swimlane --output-prefix out"));
            assert_eq!(
                ran.says(0, "result    correct")
                    .text
                    .contains("on the AICPUs, since only the simulator"),
                soc == "a5"
            );
            let records = read_json(&machine, "out/chip_swimlane_records.json");
            assert_eq!(records["metadata"]["host_capture"]["status"], "complete");
            assert_anchors_enclose_the_tasks(&records);
        }
    }
}

fn assert_anchors_enclose_the_tasks(records: &Value) {
    let samples = records["metadata"]["clock_anchors"]["samples"]
        .as_array()
        .unwrap();
    let [before, after] = [2, 3].map(|index| samples[index]["device_cycles"].as_u64().unwrap());
    assert_eq!(
        (samples.len(), &samples[3]["position"]),
        (6, &"post_device_execution".into())
    );
    for row in records["aicore_tasks"].as_array().unwrap() {
        assert!(
            [
                before,
                row[3].as_u64().unwrap(),
                row[4].as_u64().unwrap(),
                after
            ]
            .is_sorted()
        );
    }
}

#[test]
fn without_device_spans_the_phase_buffer_is_neither_allocated_nor_copied() {
    // A header of 16 bytes, and for each of 4 threads 10 phases and 16 task slots of 16 bytes.
    let whole = 16 + 4 * 26 * 16;
    let phases = 16 + 4 * 10 * 16;
    let observe = |enable| {
        let ran = Machine::new("a2a3")
            .with("SIMPLER_DEVICE_STRACE_ENABLE", enable)
            .simpler("run vector --platform a2a3");
        let sizes = ran.calls.lines().filter_map(|line| {
            line.strip_prefix("aclrtMalloc size=")?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        });
        let sizes: Vec<_> = sizes.collect();
        let copies = [format!("h2d size={whole} "), format!("d2h size={phases} ")]
            .map(|copy| ran.count(&format!("aclrtMemcpy kind={copy}")));
        (
            copies,
            ran.says(0, "name=chip.run ").text.contains("clk=dev"),
            sizes,
        )
    };
    let on = observe("1");
    let off = observe("0");
    assert_eq!(
        [(on.0, on.1), (off.0, off.1)],
        [([1, 1], true), ([0, 0], false)]
    );
    // Its place in the arena is set aside either way, so it never has an allocation.
    assert_eq!(off.2, on.2);
}

#[test]
fn auto_takes_an_npu_where_it_can_and_says_why_where_it_cannot() {
    Machine::new("a5")
        .simpler("run vector")
        .says(0, "note: running on NPU 0, platform a5\n")
        .says(0, "platform  a5\n");
    Machine::new("a2a3")
        .simpler("")
        .says(0, "workload  matmul")
        .says(0, "platform  a2a3\n");
    for (machine, workload, cause) in [
        (
            Machine::new("a2a3"),
            "paged-attention",
            "paged-attention has kernels only for the simulator",
        ),
        (
            Machine::new("a2a3").with("FAKE_CANN_DEVICES", "0"),
            "vector",
            "aclrtGetDeviceCount failed with 207004 (ACL_ERROR_RT_NO_DEVICE)",
        ),
        (
            Machine::new("Ascend310P3"),
            "vector",
            "NPU 0 is an \"Ascend310P3\"",
        ),
        (
            Machine::new("a2a3").with("SIMPLER_IMAGES_PATH", "none"),
            "vector",
            "the device's images are not in none",
        ),
    ] {
        let notice = format!("note: running on the simulator, since {cause}");
        machine
            .simpler(&format!("run {workload}"))
            .says(0, &notice)
            .says(0, "platform  a2a3sim");
        for named in ["--platform a2a3", "--device 0"] {
            machine
                .simpler(&format!("run {workload} {named}"))
                .says(1, &format!("error: {cause}"));
        }
    }
}

#[test]
fn a_device_that_cannot_be_had_is_named() {
    let machine = Machine::new("a2a3").with("FAKE_CANN_BUSY", "1");
    machine
        .simpler("run vector --device 2")
        .says(1, "there is no NPU 2: CANN shows 2");
    machine.simpler("run vector --platform a5").says(
        1,
        "NPU 0 is an Ascend910B3, whose platform is a2a3 and not a5",
    );
    machine
        .simpler("run vector --platform a2a3 --sim-clusters 1")
        .says(2, "--sim-clusters is for the simulator");
    let busy = machine.simpler("run vector --device 1");
    busy.says(
        1,
        "aclrtSetDevice failed with 507033 (ACL_ERROR_RT_DEV_SETUP_ERROR): ",
    )
    .says(1, "; check whether the device is busy");
    assert_eq!(busy.count("aclrtResetDevice"), 0);
}

#[test]
fn a_missing_library_or_symbol_is_named() {
    let machine = Machine::new("a2a3");
    let home = machine.path("home");
    let empty = machine.path("empty.c");
    fs::create_dir_all(home.join("lib64")).unwrap();
    fs::write(&empty, "int aclInit(void) { return 0; }").unwrap();
    succeed(
        Command::new("cc")
            .args(["-shared", "-o"])
            .arg(home.join("lib64/libacl_rt.so"))
            .arg(empty),
    );
    let machine = machine.with("ASCEND_HOME_PATH", &home);
    machine
        .simpler("run vector --platform a2a3")
        .says(1, "libacl_rt.so lacks aclFinalize, ");
    machine
        .simpler("doctor")
        .says(0, "no  CANN")
        .says(0, "aclrtMalloc")
        .says(0, "The simulator works");
    fs::write(home.join("lib64/libacl_rt.so"), "").unwrap();
    machine
        .simpler("run vector --platform a2a3")
        .says(1, "cannot load ");
    machine
        .simpler("run vector")
        .says(0, "running on the simulator, since cannot load ");
}

#[test]
fn a_stale_or_damaged_image_is_refused_by_name_before_cann_is_called() {
    type Edit = fn(Vec<u8>) -> Vec<u8>;
    fn restamp(mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
        let stamp = simpler_abi::images::Stamp::CURRENT;
        let stamp = [stamp.layout, stamp.features]
            .map(u64::to_le_bytes)
            .concat();
        for start in 0..bytes.len() - 16 {
            bytes[start + at] ^= u8::from(bytes[start..].starts_with(&stamp));
        }
        bytes
    }
    let cases: [(&str, Edit, &str); 7] = [
        (
            "aicpu/runtime.so",
            |bytes| restamp(bytes, 0),
            "runtime.so is stale: its layout hash is",
        ),
        (
            "aicpu/runtime.so",
            |bytes| restamp(bytes, 8),
            "it has the features [], and this build has [dfx]",
        ),
        (
            "aicpu/runtime.so",
            |bytes| bytes[..bytes.len() / 2].to_vec(),
            "runtime.so is not a whole 64-bit ELF file",
        ),
        (
            "aicpu/runtime.so",
            |_| fs::read(images().join("aicpu/bootstrap.so")).unwrap(),
            "does not export \"simpler_aicpu_init\"",
        ),
        (
            "aicpu/bootstrap.so",
            |_| Vec::new(),
            "bootstrap.so is not a whole",
        ),
        (
            "aicpu/bootstrap.so",
            |bytes| [&bytes[..18], &[243, 0], &bytes[20..]].concat(),
            "is not a shared library for aarch64",
        ),
        (
            "a2a3/resident.elf",
            |_| fs::read(images().join("a5/resident.elf")).unwrap(),
            "resident.elf is stale, or for another chip",
        ),
    ];
    for (file, edit, expected) in cases {
        let machine = Machine::new("a2a3").with("SIMPLER_IMAGES_PATH", "images");
        succeed(
            Command::new("cp")
                .arg("-r")
                .arg(images())
                .arg(machine.path("images")),
        );
        fs::write(
            machine.path("images").join(file),
            edit(fs::read(images().join(file)).unwrap()),
        )
        .unwrap();
        let ran = machine.simpler("run vector --platform a2a3");
        assert_eq!(
            ran.says(1, expected)
                .says(1, "run scripts/build-images.sh")
                .calls,
            ""
        );
        machine.simpler("doctor").says(0, expected);
    }
}

#[test]
fn building_the_images_again_replaces_a_wrong_one_however_new() {
    let machine = Machine::new("a2a3").with("SIMPLER_IMAGES_PATH", "images");
    let copy = machine.path("images");
    succeed(Command::new("cp").arg("-r").arg(images()).arg(&copy));
    fs::copy(copy.join("a5/resident.elf"), copy.join("a2a3/resident.elf")).unwrap();
    let mut build = Command::new(format!("{ROOT}/scripts/build-images.sh"));
    build.env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"));
    machine
        .run(build.args(["--arch", &device_arch(), "--out", "images"]))
        .says(0, "built into images");
    machine.simpler("run vector --device 0").says(0, "correct");
}

#[test]
fn an_installed_binary_finds_the_images_beside_it_or_in_the_data_folder() {
    for (folder, variable) in [
        ("share", "HOME"),
        (".local/share", "HOME"),
        ("data", "XDG_DATA_HOME"),
    ] {
        let machine = Machine::new("a2a3")
            .with("SIMPLER_IMAGES_PATH", "")
            .with("XDG_DATA_HOME", "");
        let value = machine.path(if folder == "data" { "data" } else { "" });
        let machine = machine.with(variable, value);
        let link = format!("{folder}/simpler/images");
        for folder in ["bin", &format!("{folder}/simpler")] {
            fs::create_dir_all(machine.path(folder)).unwrap();
        }
        std::os::unix::fs::symlink(images(), machine.path(&link)).unwrap();
        succeed(
            Command::new("cp")
                .arg(env!("CARGO_BIN_EXE_simpler"))
                .arg(machine.path("bin")),
        );
        machine
            .run(Command::new(machine.path("bin/simpler")).args(["run", "vector", "--device", "0"]))
            .says(0, "correct");
    }
}

#[test]
fn doctor_reports_the_machine_and_the_settings_in_force() {
    let machine = Machine::by_route("a5", false).with("SIMPLER_SCHEDULER_TIMEOUT_MS", "60000");
    let ran = machine.simpler("doctor");
    ran.says(
        0,
        "NPU 1      Ascend950PR_9599 (--platform a5), logical id 3, 2 AICs, 4 AIVs",
    );
    ran.says(0, "through public ACL")
        .says(0, "must rise in that order")
        .says(0, "SIMPLER_SCHEDULER_TIMEOUT_MS          10000");
    assert_eq!(ran.count("aclrtSetDevice"), 0);
    let report: Value =
        serde_json::from_str(&Machine::new("a2a3").simpler("doctor --json").text).unwrap();
    assert_eq!(
        [&report["simulator_usable"], &report["npu_ready"]],
        [true, true]
    );
    assert!(
        report["checks"][1]["detail"]
            .as_str()
            .unwrap()
            .starts_with(BUILT[0].to_str().unwrap())
    );
}

#[test]
fn doctor_does_not_call_a_machine_ready_on_which_a_first_run_would_fail() {
    let machine = Machine::new("a2a3");
    for (from, to) in [(&*BUILT[0].join("lib64"), "lib64"), (images(), "images")] {
        succeed(Command::new("cp").arg("-r").arg(from).arg(machine.path(to)));
    }
    fs::remove_file(machine.path("images/aicpu/workloads.so")).unwrap();
    fs::write(machine.path("hal.c"), "void halGetDeviceInfo(void) {}").unwrap();
    let old_driver = ["-shared", "hal.c", "-o", "lib64/libascend_hal.so"];
    machine.run(Command::new("cc").args(old_driver)).says(0, "");
    let home = machine.path("");
    let machine = machine.with("ASCEND_HOME_PATH", home);
    let lack = "libascend_hal.so lacks halMemCtl";
    machine
        .simpler("doctor")
        .says(0, lack)
        .says(0, "Only an NPU needs");
    machine.simpler("run vector --device 0").says(1, lack);
    machine
        .with("SIMPLER_IMAGES_PATH", "images")
        .simpler("doctor")
        .says(0, "no  images     cannot read images/aicpu/workloads.so");
}

#[test]
fn the_runtimes_own_status_reaches_the_user_and_the_bundled_device_log() {
    let machine = Machine::new("a2a3")
        .with("ASCEND_GLOBAL_LOG_LEVEL", "1")
        .with("SIMPLER_LOCK_PATH", ".");
    let mut script = Command::new(format!("{ROOT}/scripts/onboard-run.sh"));
    script.args(["--output", "bundle", "--", env!("CARGO_BIN_EXE_simpler")]);
    let ran = machine.run(script.args("run vector --platform a2a3 --ring-heap 1KiB".split(' ')));
    ran.says(1, "ring 0 holds 1 KiB; raise --ring-heap");
    assert_eq!(ran.count("aclrtResetDeviceForce"), 0);
    let log = succeed(
        Command::new("grep")
            .args(["-rh", "simpler: "])
            .arg(machine.path("bundle/logs")),
    );
    for expected in [
        "[ERROR] AICPU",
        "the run failed: Fault { status: 2,",
        "CPU 7 has the role Orchestrate",
        "CPU 4 has the role Schedule(0)",
        "CPU 3 has the role Spare",
    ] {
        assert!(log.contains(expected), "{expected}\n{log}");
    }
}
