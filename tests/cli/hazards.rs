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
    outcome.prints("write after write at byte 24 of T0");
    outcome.prints("to fix add the edge t0 -> t2");
    outcome.prints(r"earlier t1 read\u{1b} arg 0 INPUT");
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
fn a_loop_is_one_finding_with_its_lines_in_each_chip() {
    let task = |id: u8| {
        let (kind, site) = [("INPUT", "o.cpp:11"), ("INOUT", "o.cpp:12")][usize::from(id % 2)];
        let arg = json!({"idx": 0, "type": kind, "tensor_id": "9", "dtype": "FLOAT32", "shape": [2],
                         "start_offset": id / 2 * 2, "strides": [1], "label": "rows"});
        // The last pair runs the same kernels, from another line.
        let site = if id == 7 { "o.cpp:20" } else { site };
        json!({"task_id": id, "kernel_ids": [id % 2, -1, -1], "args": [arg], "site": site,
               "label": format!("layer{}", id / 2)})
    };
    let mut racy = deps(&[]);
    racy["tasks"] = (0..8).map(task).collect();
    let folder = Folder::with(&[
        ("run/rank0/d0/deps.json", &deps(&[[0, 1], [1, 2]])),
        ("run/rank1/d0/deps.json", &racy),
    ]);
    let outcome = folder.run(&["hazards", "run"]);
    outcome.tells(1, "run/rank1/d0/deps.json has 4 hazards");
    outcome.prints("No hazards.");
    outcome.prints("4 hazards, from 2 places in the program.");
    outcome.prints("write after read at byte 0 of rows (T0), the first of 3 such pairs");
    outcome.prints("earlier t0 layer0 (func_0_a) arg 0 INPUT, submitted at o.cpp:11");
    outcome.prints("later t7 layer3 (func_1_b) arg 0 INOUT, submitted at o.cpp:20");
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
    edited("/edges/1/succ", json!(0)).tells(1, "a cycle, t0 -> t1 -> t0");
    edited("/edges/0/pred", json!(2)).tells(1, "a cycle");
    edited("/edges/1/succ", json!(7)).tells(1, "task t7 waits for t1, but is not listed after it");
    edited("/tasks/2/task_id", json!(0)).tells(1, "task t0 is listed twice");
    let outcome = edited("/tasks/1/args/0/dtype", json!("UNKNOWN"));
    outcome.tells(0, "");
    outcome.prints("Could not judge 1 argument:");
    assert!(outcome.stdout.contains("t1 func_1_b arg 0 INPUT"));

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
