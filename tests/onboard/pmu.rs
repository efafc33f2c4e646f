//! The events that reach the PMUs' selectors, and the channel that guards them. The stand-in's
//! counters read back their selectors.

use std::fs;

use simpler::{CallConfig, Worker};

use crate::{Machine, on, platform, run_vector, vector};

/// Each group's event codes in hexadecimal, from the first counter in use.
const A2A3: [&str; 7] = [
    "49 4a 4b 4c 4d 4e 4f",
    "8 a 9 b c d 55 54",
    "15 16 31 32 f 10 12 13",
    "1b 1c 21 22 27 28",
    "64 65 66",
    "3d 10 13 3e 43 44 37 38",
    "500 502 504 506 508 50a",
];
const A5: [&str; 7] = [
    "323 324",
    "501 301 1 701 202 203 34 35 714",
    "400 401 56f 571 570 572 707 709",
    "304 703 306 705 712 30a 308",
    "3556 3540 3502 3528",
    "3 5 70c 206 204 571 572",
    "424 425 426 42a 42b 42c",
];

#[test]
fn each_group_selects_its_events_on_both_chips() {
    for (soc, groups) in [("a2a3", A2A3), ("a5", A5)] {
        let machine = Machine::new(soc);
        for (group, codes) in [1, 2, 4, 5, 6, 7, 8].into_iter().zip(groups) {
            // Two products on AICs, and their sum on an AIV.
            let workload = "matmul --set m=16 --set k=32 --set n=16 --set tile=16";
            let ran = machine.simpler(&format!(
                "run {workload} --platform {soc} --enable-pmu {group} --output-prefix out"
            ));
            ran.says(0, &format!("(event type {group}), summed by kernel\n\n"));

            let codes = codes
                .split(' ')
                .map(|code| u32::from_str_radix(code, 16).unwrap().to_string());
            let counts = format!(",100000,{},{group}", Vec::from_iter(codes).join(","));
            let file = fs::read_to_string(machine.path("out/pmu.csv")).unwrap();
            let kinds = file
                .lines()
                .skip(1)
                .map(|row| row.strip_suffix(&counts)?.chars().last());
            let mut kinds = Vec::from_iter(kinds);
            kinds.sort_unstable();
            assert_eq!(
                kinds,
                ['0', '0', '1'].map(Some),
                "{counts} on {soc}:\n{file}"
            );
        }
    }
}

/// The calls on the channel, and those that it must lie around, in order.
fn channel_calls(calls: &str) -> Vec<&str> {
    let names = calls.lines().filter_map(|line| line.split(' ').next());
    let wanted = ["prof_", "rtKernelLaunch", "aclrtResetDeviceForce"];
    Vec::from_iter(names.filter(|name| wanted.iter().any(|it| name.starts_with(it))))
}

/// Runs `vector` with each of these settings of the PMU, and returns which runs succeeded.
fn run_counted<const N: usize>(groups: [u8; N]) -> [bool; N] {
    let worker = Worker::new(platform()).unwrap();
    let vector = worker.register(vector()).unwrap();
    groups.map(|group| {
        let mut config = CallConfig::default();
        config.enable_pmu = group;
        config.output_prefix = "out".into();
        run_vector(&worker, &vector, &config).is_ok()
    })
}

const START: &str = "prof_drv_start";
const LAUNCH: &str = "rtKernelLaunchWithHandleV2";
const STOP: &str = "prof_stop";

#[test]
fn the_channel_that_guards_the_pmus_is_held_only_while_a_run_counts() {
    let body = || assert_eq!(run_counted([2, 0, 2]), [true; 3]);
    let Some(ran) = on(|| Machine::new("a2a3"), body) else {
        return;
    };
    let expected = [START, LAUNCH, STOP, LAUNCH, START, LAUNCH, STOP];
    assert_eq!(channel_calls(&ran.calls), expected);
}

#[test]
fn after_a_fault_the_channel_is_stopped_once_the_device_is_reset() {
    let machine = || Machine::new("a2a3").with("FAKE_CANN_FAIL", format!("{LAUNCH}:1"));
    let body = || assert_eq!(run_counted([2, 2]), [false, true]);
    let Some(ran) = on(machine, body) else { return };
    let expected = [
        START,
        LAUNCH,
        "aclrtResetDeviceForce",
        STOP,
        START,
        LAUNCH,
        STOP,
    ];
    assert_eq!(channel_calls(&ran.calls), expected);
}

#[test]
fn a_run_goes_on_with_a_warning_if_a_profiler_has_the_channel() {
    let ran = Machine::new("a2a3")
        .with("FAKE_CANN_FAIL", format!("{START}:1"))
        .simpler("run vector --platform a2a3 --enable-pmu --output-prefix out");
    ran.says(0, "result    correct")
        .says(0, "PMU counts may be too low or 0")
        .says(0, "prof_drv_start failed with -10")
        .says(0, "Every count in the file is 0");
    assert_eq!(ran.count(STOP), 0);
}
