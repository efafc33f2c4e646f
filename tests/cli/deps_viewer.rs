//! Drives `deps-viewer` on a small graph with known answers, and on a run's own.

use std::fs;

use serde_json::{Value, json};

use crate::Folder;

const VIEWER: &str = "deps-viewer";
/// Task 0 allocates and 3 is a dummy. The edge from 1 to 3 is redundant, and one edge is there twice.
const EDGES: [[u8; 2]; 5] = [[0, 1], [1, 2], [1, 2], [1, 3], [2, 3]];

fn deps(edges: &[[u8; 2]]) -> Value {
    let edge = |[pred, succ]: &[u8; 2]| json!({"pred": pred, "succ": succ, "source": "explicit"});
    json!({
        "tasks": [
            {"task_id": "1", "kernel_ids": [0, -1, -1]},
            {"task_id": "2", "kernel_ids": [0, 1, 1], "block_num": 4},
            {"task_id": "3", "kernel_ids": [-1, -1, -1]},
        ],
        "edges": Value::from_iter(edges.iter().map(edge)),
    })
}

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.0.path().join(name)).unwrap()
}

#[test]
fn the_listing_has_the_lines_that_scripts_read() {
    let folder = Folder::with(&[
        ("outputs/run/rank0/d0/deps.json", &deps(&EDGES)),
        ("outputs/run/rank0/d0/name_map.json", &json!({"0": "gemm"})),
    ]);
    let outcome = folder.run(&["deps_viewer", "--edge-mode", "reduced"]);
    outcome.prints("Redundant: 1 of 4 edges");
    assert!(outcome.stdout.contains("\n  - 1 -> 3\n"));
    let listing = read(&folder, "outputs/run/rank0/d0/deps_viewer_reduced.txt");
    let expected = "\
SUMMARY
  source_deps_json: outputs/run/rank0/d0/deps.json
  tasks: 4
  unique_task_edges: 3
  annotated_edges: 4
  tensors: 0
  perf_sidecar: no
  func_name_map: yes
  redundant_edges: 1

TASK INDEX
TASK 0 kind=alloc func_id=none fanin=0 fanout=1
TASK 1 kind=submit func_id=[0,-1,-1] fanin=1 fanout=1 name=gemm
TASK 2 kind=submit func_id=[0,1,1] SPMD block num = 4 fanin=1 fanout=1 name=gemm + func_1_b
TASK 3 kind=dummy func_id=none fanin=1 fanout=0

=== TASK 0 kind=alloc func_id=none ===
FANIN 0
FANOUT 1
  -> 1
";
    assert!(listing.starts_with(expected), "{listing}");
    assert!(listing.ends_with("FANIN 1\n  <- 2\nFANOUT 0\n"));
}

#[test]
fn json_has_every_pair_with_its_verdict() {
    let folder = Folder::with(&[("deps.json", &deps(&EDGES))]);
    let found: Value = serde_json::from_str(&folder.run(&[VIEWER, ".", "--json"]).stdout).unwrap();
    let figures = [
        "tasks",
        "unique_task_edges",
        "annotated_edges",
        "redundant_edges",
    ];
    assert_eq!(figures.map(|key| found[key].clone()), [4, 4, 5, 1]);
    assert_eq!(
        found["edges"][2],
        json!({"pred": "1", "succ": "3", "redundant": true, "reasons": ["explicit"]})
    );
    assert_eq!(found["nodes"][2]["core_type"], "mix");
    assert_eq!(found["output"], "./deps_viewer.txt");
}

#[test]
fn names_stay_text_in_every_format() {
    let names = json!({"0": "</script><b>\"&\\N\u{1b}\n\u{ffff}"});
    let folder = Folder::with(&[("deps.json", &deps(&EDGES)), ("name_map.json", &names)]);
    for (format, extension, name) in [
        ("text", "txt", r#"name=</script><b>"&\N\u{1b}\n"#),
        (
            "dot",
            "dot",
            r"&lt;/script&gt;&lt;b&gt;&quot;&amp;\\N\\u{1b}\\n",
        ),
        ("html", "html", r#"\u003c/script>\u003cb>\"&\\N\\u{1b}\\n"#),
    ] {
        folder.run(&[VIEWER, ".", "--format", format]).tells(0, "");
        let file = read(&folder, &format!("deps_viewer.{extension}"));
        assert!(file.contains(name) && !file.contains('\u{1b}'), "{file}");
        assert_eq!(file.contains("<b>"), format == "text");
        assert_eq!(file.contains('\u{ffff}'), format != "dot");
    }
}

#[test]
fn dot_keeps_the_other_edges_for_the_layout() {
    let folder = Folder::with(&[("deps.json", &deps(&EDGES))]);
    let flags = "--format dot --edge-mode omitted --engine sfdp --direction TB -o /dev/stdout";
    let outcome = folder.run(&Vec::from_iter(
        [VIEWER, "."].into_iter().chain(flags.split(' ')),
    ));
    for line in [
        "layout=<sfdp>;",
        "rankdir=<TB>;",
        "1 -> 3;",
        "1 -> 2 [style=invis];",
    ] {
        outcome.prints(line);
    }
    assert!(outcome.stdout.ends_with("}\n"));
    outcome.tells(0, "Redundant: 1 of 4 edges");
}

#[test]
fn a_cycle_is_named_and_shown_in_full() {
    let folder = Folder::with(&[("deps.json", &deps(&[[0, 1], [1, 2], [2, 3], [3, 1]]))]);
    let outcome = folder.run(&[VIEWER, "deps.json", "--edge-mode", "reduced"]);
    outcome.tells(0, "deps.json: the graph has a cycle, t1 -> t2 -> t3 -> t1;");
    assert!(read(&folder, "deps_viewer.txt").contains("unique_task_edges: 4\n"));
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    let folder = Folder::with(&[
        (
            "empty/deps.json",
            &json!({"tasks": [], "edges": [], "lost_records": 2}),
        ),
        ("cut/deps.json", &&deps(&EDGES).to_string()[..90]),
        ("run/deps.json", &deps(&EDGES)),
        ("run/chip_swimlane_records.json", &"{"),
    ]);
    for (args, code, message) in [
        ("", 1, "holds no deps.json; a run with --enable-dep-gen"),
        ("empty", 0, "the graph has no tasks"),
        ("empty --format html", 0, "dependency records lost: 2"),
        ("cut", 1, "cut/deps.json"),
        ("run", 0, "so only the graph's own tasks are known"),
        ("run -o run/deps.json", 1, "is one of the inputs"),
        ("run --func-names none.json", 1, "none.json"),
        ("run --direction TB", 2, "--direction needs --format html"),
        ("run --json -o /dev/stdout", 2, "cannot both go to stdout"),
    ] {
        let args = Vec::from_iter([VIEWER].into_iter().chain(args.split_whitespace()));
        folder.run(&args).tells(code, message);
    }
}

#[cfg(all(feature = "sim", feature = "dfx"))]
#[test]
fn the_vector_workload_has_five_tasks_and_six_edges() {
    let folder = Folder::with(&[]);
    let flags = ["--enable-dep-gen", "--enable-chip-swimlane", "1"];
    folder
        .run(&[&["run", "vector"][..], &flags].concat())
        .tells(0, "");
    let outcome = folder.run(&[VIEWER, "-o", "/dev/stdout"]);
    for line in [
        "tasks: 5",
        "unique_task_edges: 6",
        "perf_sidecar: yes",
        "platform: a2a3sim",
    ] {
        outcome.prints(line);
    }
}
