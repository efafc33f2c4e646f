//! Drives `hazards` on small graphs with known races, and on the built-in workloads.

use serde_json::{Value, json};

use crate::Folder;

/// Task 0 writes elements 0 to 8, task 1 reads 4 to 12, and task 2 overwrites 6 to 14.
fn deps(edges: &[[u8; 2]]) -> Value {
    let task = |(id, kind, start): (u8, &str, u8)| {
        let arg = json!({"idx": 0, "type": kind, "tensor_id": "9", "dtype": "FLOAT32",
                         "shape": [8], "start_offset": start, "strides": [1]});
        json!({"task_id": id, "kernel_ids": [id, -1, -1], "args": [arg]})
    };
    let edge = |[pred, succ]: &[u8; 2]| json!({"pred": pred, "succ": succ, "source": "explicit"});
    json!({
        "tasks": ([(0, "INOUT", 0), (1, "INPUT", 4), (2, "OUTPUT_EXISTING", 6)].map(task)),
        "tensors": [{"tensor_id": "9", "buffer_addr": "4096", "version": 0, "dtype": "FLOAT32",
                     "buffer_numel": "16"}],
        "edges": Value::from_iter(edges.iter().map(edge)),
    })
}

#[test]
fn each_race_comes_with_its_fix_and_exit_1() {
    let folder = Folder::with(&[
        ("racy/deps.json", &deps(&[[0, 1]])),
        (
            "racy/name_map.json",
            &json!({"1": "read\u{1b}", "2": "fill"}),
        ),
        ("sound/deps.json", &deps(&[[0, 1], [1, 2]])),
    ]);
    let outcome = folder.run(&["hazards", "racy"]);
    outcome.tells(1, "racy/deps.json has 2 hazards");
    outcome
        .prints("0 -> 2 write after write f0 arg 0 INOUT fill arg 0 OUTPUT_EXISTING byte 24 of T0");
    outcome.prints(r"1 write after read read\u{1b} arg 0 INPUT fill arg 0 OUTPUT_EXISTING");
    folder
        .run(&["hazards", "racy", "--top", "1"])
        .prints("and 1 more, which --top or --json lists");

    let outcome = folder.run(&["hazards", "racy", "--json"]);
    let found: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        (outcome.code, &found["hazards"][1]["kind"]),
        (1, &json!("write_after_read"))
    );
    assert_eq!(
        found["hazards"][1]["fix"],
        json!({"pred": "1", "succ": "2"})
    );

    let outcome = folder.run(&["hazards", "sound"]);
    outcome.tells(0, "");
    outcome.prints("No hazards.");
}

#[test]
fn what_cannot_be_judged_is_named() {
    let edited = |pointer: &str, value: Value| {
        let mut deps = deps(&[[0, 1], [1, 2]]);
        deps["lost_records"] = json!(0);
        *deps.pointer_mut(pointer).unwrap() = value;
        Folder::with(&[("deps.json", &deps)]).run(&["hazards", "."])
    };
    edited("/lost_records", json!(3)).tells(1, "dependency records lost: 3");
    edited("/edges/1/succ", json!(0)).tells(1, "a cycle, 0 -> 1 -> 0");
    edited("/edges/0/pred", json!(2)).tells(1, "a cycle");
    edited("/edges/1/succ", json!(7)).tells(1, "task 7 waits for 1, but is not listed after it");
    edited("/tasks/2/task_id", json!(0)).tells(1, "task 0 is listed twice");
    let outcome = edited("/tasks/1/args/0/dtype", json!("UNKNOWN"));
    outcome.tells(0, "");
    outcome.prints("Could not judge 1 argument:");
    assert!(outcome.stdout.contains("f1 arg 0 INPUT"));

    let swimlane = json!({
        "chip_swimlane_level": 1,
        "metadata": {"clock_freq_hz": 1000, "core_types": ["aic"]},
        "aicore_tasks": [[0, 9, 1, 100, 400]],
    });
    let folder = Folder::with(&[
        ("deps.json", &deps(&[[0, 1], [1, 2]])),
        ("chip_swimlane_records.json", &swimlane),
    ]);
    folder
        .run(&["hazards", "."])
        .prints("Could not judge 1 task that only the swimlane has.");
}

#[cfg(all(feature = "sim", feature = "dfx"))]
#[test]
fn the_built_in_workloads_have_none() {
    let folder = Folder::with(&[]);
    for workload in [
        "vector",
        "mixed",
        "matmul --set m=40 --set k=48 --set n=24 --set tile=16",
        "paged-attention --set batch=9 --set dim=16 --set block=16 --set context=40 --ring-heap 32768",
        "synthetic --set tasks=300 --set shape=chain",
        "synthetic --set tasks=300 --set shape=independent",
        "synthetic --set tasks=300 --set shape=stencil",
        "synthetic --set tasks=300 --set shape=random",
    ] {
        for runtime in ["tensormap_and_ringbuffer", "host_build_graph"] {
            let words =
                format!("run {workload} --runtime {runtime} --enable-dep-gen --output-prefix run");
            folder.run(&Vec::from_iter(words.split(' '))).tells(0, "");
            let outcome = folder.run(&["hazards", "run"]);
            outcome.prints("No hazards.");
            outcome.tells(0, "");
        }
    }
}
