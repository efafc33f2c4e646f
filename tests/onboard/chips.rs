//! Several NPUs, each opened by a process of its own.

use std::time::Duration;

use simpler::node;

use crate::{Machine, impatient, on, platform};

#[test]
fn two_npus_share_a_product_and_a_third_is_named() {
    let machine = Machine::new("a2a3");
    let run = "run matmul --set m=33 --set k=40 --set n=17 --set tile=16";
    let flags = "--enable-chip-swimlane --output-prefix out";
    let ran = machine.simpler(&format!("{run} --device 0-1 {flags}"));
    ran.says(0, "result    correct").says(0, "platform  a2a3\n");
    assert!(machine.path("out/rank1/d0/capture.json").is_file());
    let opener = |device: u32| {
        let call = format!("aclrtSetDevice device={device} pid=");
        let pid = |line: &'_ str| Some(line.strip_prefix(&call)?.to_owned());
        ran.calls.lines().filter_map(pid).next_back().unwrap()
    };
    assert_ne!(opener(0), opener(1));

    (machine.simpler(&format!("{run} --device 1-2"))).says(1, "rank 1 (device 2");
}

#[test]
fn a_chips_process_may_take_longer_to_open_than_the_stream_timeout() {
    // The stream timeout is 1.6 s, after which a silent child would get one second more.
    let machine = || Machine::new("a2a3").with("FAKE_CANN_SLOW", "aclrtSetDevice:1:3500");
    on(machine, || {
        let mut config = node::Config::default();
        config.devices = vec![0];
        config.chip = impatient(1);
        config.child_timeout = Duration::from_secs(1);
        let worker = node::Worker::with_config(platform(), config).unwrap();
        assert!(worker.pids()[0].is_some());
    });
}

#[test]
fn a_chips_process_may_take_longer_to_close_than_the_child_timeout() {
    let machine = || Machine::new("a2a3").with("FAKE_CANN_SLOW", "aclrtDestroyStream:1:2500");
    let ran = on(machine, || {
        let mut config = node::Config::default();
        config.devices = vec![0];
        config.child_timeout = Duration::from_secs(1);
        drop(node::Worker::with_config(platform(), config).unwrap());
    });
    ran.inspect(|ran| assert_eq!(ran.count("aclFinalize"), 1, "{}", ran.calls));
}
