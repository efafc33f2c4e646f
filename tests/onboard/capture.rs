//! Every collector at once, through the AICPU images.

use std::fs;

use simpler_capture::CaptureDir;

use crate::Machine;

const EVERYTHING: &str =
    "--enable-chip-swimlane --enable-dep-gen --enable-pmu --dump-args 2 --enable-scope-stats";

/// Each argument's bytes, in the manifest's order.
fn payloads(machine: &Machine, folder: &str) -> Vec<Vec<u8>> {
    let [list, bytes] = ["args_dump.json", "args.bin"]
        .map(|name| fs::read(machine.path(&format!("{folder}/args_dump/{name}"))).unwrap());
    let list: serde_json::Value = serde_json::from_slice(&list).unwrap();
    let payload = |entry: &serde_json::Value| {
        let [offset, size] =
            ["bin_offset", "bin_size"].map(|key| entry[key].as_u64().unwrap() as usize);
        bytes[offset..][..size].to_vec()
    };
    list["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(payload)
        .collect()
}

#[test]
fn an_npu_records_what_the_simulator_does() {
    for (soc, runtime) in [
        ("a2a3", "tensormap_and_ringbuffer"),
        ("a2a3", "host_build_graph"),
        ("a5", "tensormap_and_ringbuffer"),
        ("a5", "host_build_graph"),
    ] {
        let machine = Machine::new(soc);
        for platform in [soc, "a2a3sim"] {
            let run = format!(
                "run vector --set size=1000 --platform {platform} --runtime {runtime} --output-prefix {platform}"
            );
            machine
                .simpler(&format!("{run} {EVERYTHING}"))
                .says(0, "result    correct");
        }
        let dumped = payloads(&machine, soc);
        assert!(dumped == payloads(&machine, "a2a3sim"), "{soc} {runtime}");
        assert_eq!(dumped.concat().len(), 13 * 4000);
        let lines = |name| {
            fs::read_to_string(machine.path(&format!("{soc}/{name}")))
                .unwrap()
                .lines()
                .count()
        };
        assert_eq!(
            ["pmu.csv", "scope_stats/scope_stats.jsonl"].map(lines),
            [6, 5]
        );
    }
}

#[test]
fn a_failed_run_is_written_and_marked() {
    for soc in ["a2a3", "a5"] {
        let machine = Machine::new(soc);
        machine
            .simpler(&format!(
                "run vector --platform {soc} --ring-heap 64KiB --output-prefix out {EVERYTHING}"
            ))
            .says(1, "marked partial");
        let manifest = CaptureDir::at(machine.path("out"))
            .manifest()
            .unwrap()
            .clone();
        assert_eq!((manifest.partial, manifest.tasks), (true, 2));
        assert!(
            manifest
                .in_flight
                .iter()
                .all(|it| ["t0", "r1t0"].contains(&&it.task[..])),
            "{manifest:?}"
        );
    }
}
