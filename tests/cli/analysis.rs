//! Drives `swimlane-converter` and `strace-timing` on small files with known figures.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Folder, Outcome, outcome};

const SWIMLANE: &str = "chip_swimlane_records.json";
const CONVERT: &str = "swimlane-converter";
const TIMING: &str = "strace-timing";

impl Folder {
    fn capture(swimlane: &Value, deps: &Value) -> Self {
        let names = json!({"0": "gemm", "1": "relu", "2": "bias"});
        Self::with(&[
            (SWIMLANE, swimlane),
            ("deps.json", deps),
            ("name_map.json", &names),
        ])
    }

    /// Converts the capture, and returns the trace's events too.
    fn convert(&self) -> (Outcome, Vec<Value>) {
        let outcome = self.run(&[CONVERT, "."]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        let text = fs::read(self.0.path().join("merged_swimlane.json")).unwrap();
        let trace: Value = serde_json::from_slice(&text).unwrap();
        (outcome, trace["traceEvents"].as_array().unwrap().clone())
    }
}

/// At 1 MHz, so that a cycle is a microsecond: t0 allocates, t1 is a `gemm` on the AIC, and t2 and
/// t3 are `relu`s that follow it on the first AIV, where t3 is dispatched while t2 runs.
fn swimlane(level: u8) -> Value {
    let phase = |kind, start, end| {
        json!({"kind": kind, "start_cycles": start, "end_cycles": end,
               "loop_iter": 1, "tasks_processed": 1})
    };
    let submit = |n: u64| {
        let start = 100 + 2 * n;
        json!({"submit_idx": n, "task_id": n, "start_cycles": start, "end_cycles": start + 1})
    };
    let mut file = json!({
        "chip_swimlane_level": level,
        "metadata": {"clock_freq_hz": 1_000_000, "core_types": ["aic", "aiv", "aiv"],
                     "core_to_thread": [0, 0, 0], "platform": "a2a3sim", "clock": "wall"},
        "aicore_tasks": [[0, 1, 1, 114, 124, 1], [1, 2, 1, 135, 139, 2], [1, 3, 2, 141, 147, 1]],
    });
    let phases = json!([[
        phase("dispatch", 109, 111),
        phase("complete", 129, 131),
        phase("dispatch", 131, 135),
        phase("complete", 141, 150),
    ]]);
    let sections = [
        (
            "aicpu_tasks",
            json!([[0, 1, 110, 130], [1, 1, 132, 142], [1, 2, 134, 149]]),
        ),
        ("aicpu_scheduler_phases", phases),
        (
            "aicpu_orchestrator_phases",
            json!([Value::from_iter((0..4).map(submit))]),
        ),
    ];
    for (key, section) in sections.into_iter().take(usize::from(level) - 1) {
        file[key] = section;
    }
    file
}

/// Tasks as `(id, kernel ids, blocks)`, and explicit edges.
fn graph(tasks: &[(u64, [i32; 3], u32)], edges: &[(u64, u64)]) -> Value {
    let tasks = tasks.iter().map(
        |(id, kernels, blocks)| json!({"task_id": id, "kernel_ids": kernels, "block_num": blocks}),
    );
    let edges = edges
        .iter()
        .map(|(pred, succ)| json!({"pred": pred, "succ": succ, "source": "explicit"}));
    json!({"tasks": tasks.collect::<Value>(), "edges": edges.collect::<Value>()})
}

fn deps() -> Value {
    let tasks = [
        (1, [0, -1, -1], 1),
        (2, [-1, 1, -1], 1),
        (3, [-1, 1, -1], 1),
    ];
    graph(&tasks, &[(0, 1), (1, 2), (1, 2), (1, 3)])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn of_phase<'a>(events: &'a [Value], phase: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["ph"] == phase)
}

fn same_lane(a: &Value, b: &Value) -> bool {
    (&a["pid"], &a["tid"]) == (&b["pid"], &b["tid"])
}

/// A process's slices, as `lane name start+length`.
fn slices(events: &[Value], pid: u64) -> Vec<String> {
    let describe = |slice: &Value| {
        let mut lanes = of_phase(events, "M").filter(|event| event["name"] == "thread_name");
        let lane = &lanes.find(|lane| same_lane(lane, slice)).unwrap()["args"]["name"];
        let [start, length] = ["ts", "dur"].map(|key| slice[key].as_f64().unwrap());
        format!("{} {} {start}+{length}", text(lane), text(&slice["name"]))
    };
    of_phase(events, "X")
        .filter(|slice| slice["pid"] == pid)
        .map(describe)
        .collect()
}

/// The arrows of one name that leave a process, sorted, by the slices that a viewer ties them to.
fn arrows(events: &[Value], name: &str, pid: u64) -> Vec<String> {
    let time = |event: &Value| event["ts"].as_f64().unwrap();
    let holder = |end: &Value| {
        let lane = of_phase(events, "X").filter(|slice| same_lane(slice, end));
        let slice = lane
            .filter(|slice| time(slice) <= time(end))
            .last()
            .unwrap();
        format!("{}@{}", text(&slice["name"]), time(slice))
    };
    let mut found: Vec<_> = of_phase(events, "s")
        .filter(|start| start["name"] == name && start["pid"] == pid)
        .map(|start| {
            let end = of_phase(events, "f")
                .find(|end| end["id"] == start["id"])
                .unwrap();
            assert!(time(start) <= time(end));
            format!("{} > {}", holder(start), holder(end))
        })
        .collect();
    found.sort();
    found
}

#[test]
fn the_table_averages_each_function() {
    let (outcome, _) = Folder::capture(&swimlane(4), &deps()).convert();
    outcome.prints("3 tasks on 2 cores, swimlane level 4, platform a2a3sim, clock wall");
    outcome.prints("0 gemm 1 10.00 20.00 50.0% 4.00 6.00 3.00 1.00");
    // Exec 4 and 6, latency 10 and 15, head 3 and 7, tail 3 and 2, prop 1 and 6, local 2 and 1.
    outcome.prints("1 relu 2 5.00 12.50 40.0% 5.00 2.50 3.50 1.50");
    outcome.prints("TOTAL 3 20.00 45.00");
    outcome.prints("Total Test Time: 39.00 us (first dispatch to last finish)");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn every_task_has_a_slice_and_overlaps_get_their_own_lane() {
    let (_, events) = Folder::capture(&swimlane(4), &deps()).convert();
    let workers = [
        "AICPU_1 alloc(t0) 0+1",
        "AIC_0 gemm(t1) 13+11",
        "AIV_1 relu(t2) 33+6",
        "AIV_1 relu(t3) 40+7",
    ];
    assert_eq!(slices(&events, 4), workers);
    let scheduled = [
        "AIC_0 gemm(t1) 10+20",
        "AIV_1 relu(t2) 32+10",
        "AIV_1 (2) relu(t3) 34+15",
    ];
    assert_eq!(slices(&events, 3), scheduled);
    assert_eq!((slices(&events, 2).len(), slices(&events, 1).len()), (4, 4));
    assert!(!events.iter().any(|event| event["args"]["name"] == "AIV_2"));
}

#[test]
fn arrows_join_the_right_slices_once() {
    let (_, events) = Folder::capture(&swimlane(4), &deps()).convert();
    let dependencies = [
        "alloc(t0)@0 > gemm(t1)@13",
        "gemm(t1)@13 > relu(t2)@33",
        "gemm(t1)@13 > relu(t3)@40",
    ];
    assert_eq!(arrows(&events, "dependency", 4), dependencies);
    assert_eq!(arrows(&events, "dependency", 3).len(), 2);
    let submits = [
        "submit(t1)@2 > dispatch(1)@9",
        "submit(t2)@4 > dispatch(1)@31",
        "submit(t3)@6 > dispatch(1)@31",
    ];
    assert_eq!(arrows(&events, "submit→dispatch", 1), submits);
    assert_eq!(arrows(&events, "dispatch", 2).len(), 6);
    let completions = [
        "gemm(t1)@13 > complete(1)@29",
        "relu(t2)@33 > complete(1)@41",
        "relu(t3)@40 > complete(1)@41",
    ];
    assert_eq!(arrows(&events, "complete", 4), completions);
    assert_eq!(
        arrows(&events, "complete→ready", 2),
        ["complete(1)@29 > dispatch(1)@31"]
    );
}

#[test]
fn each_level_adds_a_process() {
    for level in 1..=4 {
        let (outcome, events) = Folder::capture(&swimlane(level), &deps()).convert();
        let processes = events
            .iter()
            .filter(|event| event["name"] == "process_name");
        assert_eq!((processes.count(), &*outcome.stderr), (level.into(), ""));
        if level == 1 {
            outcome.prints("1 relu 2 5.00 - - - - - 1.50");
            outcome.prints("AICore Observed Span: 34.00 us (first receive to last end)");
        }
    }
}

#[test]
fn wide_tasks_name_each_lane_and_get_one_arrow_even_through_a_dummy() {
    let mut file = swimlane(1);
    let row = |task: u64, block: u64, core: u64| {
        let start = 100 * task + 10 * block + core;
        json!([core, task, 2 * task + block, start, start + 5])
    };
    let blocks = [(1, 0), (1, 1), (3, 0), (3, 1)].into_iter();
    file["aicore_tasks"] = blocks
        .flat_map(|(task, block)| [0, 1, 2].map(|core| row(task, block, core)))
        .collect();
    let tasks = [(1, [0, 1, 2], 2), (2, [-1; 3], 1), (3, [0, 1, 2], 2)];
    let (outcome, events) = Folder::capture(&file, &graph(&tasks, &[(1, 2), (2, 3)])).convert();
    outcome.prints("1 relu 4 5.00 - - - - - 0.00");
    outcome.prints("2 bias 4 5.00 - - - - - 0.00");
    assert_eq!(
        arrows(&events, "dependency", 4),
        ["bias_spmd(t1)@12 > gemm_spmd(t3)@200"]
    );
}

#[test]
fn a_consumer_that_starts_too_early_is_marked_and_no_arrow_points_back() {
    let mut file = swimlane(1);
    file["aicore_tasks"] = json!([
        [0, 1, 1, 110, 130],
        [1, 2, 1, 120, 140],
        [2, 3, 1, 100, 105]
    ]);
    let (outcome, events) = Folder::capture(&file, &deps()).convert();
    assert_eq!(
        arrows(&events, "hb_violation", 4),
        ["gemm(t1)@10 > relu(t2)@20"]
    );
    outcome.tells(0, "would point back in time: 1");
}

#[test]
fn tasks_shorter_than_a_tick_keep_their_slices_and_arrows() {
    let mut file = swimlane(1);
    file["aicore_tasks"] = json!([
        [1, 2, 1, 100, 100],
        [1, 3, 2, 100, 100],
        [0, 1, 1, 100, 100]
    ]);
    let (_, events) = Folder::capture(&file, &deps()).convert();
    let expected = ["gemm(t1)@0 > relu(t2)@0", "gemm(t1)@0 > relu(t3)@0.001"];
    assert_eq!(arrows(&events, "dependency", 4), expected);
}

#[test]
fn an_empty_capture_says_so() {
    let mut file = swimlane(1);
    file["aicore_tasks"] = json!([]);
    let (outcome, events) = Folder::with(&[(SWIMLANE, &file)]).convert();
    outcome.prints("The capture records no task on any core.");
    assert!(events.is_empty());
}

#[test]
fn missing_or_bad_siblings_cost_a_warning_and_named_ones_an_error() {
    let (outcome, events) = Folder::with(&[(SWIMLANE, &swimlane(4))]).convert();
    outcome.tells(0, "--enable-dep-gen");
    assert_eq!(
        slices(&events, 4)[..2],
        ["AICPU_1 alloc(t0) 0+1", "AIC_0 task(t1) 13+11"]
    );

    let folder = Folder::with(&[(SWIMLANE, &swimlane(1)), ("deps.json", &"{\"tasks\":[")]);
    let cut = "cannot read ./deps.json: it is cut short";
    folder.convert().0.tells(0, &format!("warning: {cut}"));
    let named = folder.run(&[CONVERT, ".", "--deps-json", "./deps.json"]);
    named.tells(1, &format!("error: {cut}"));

    let other_run = graph(&[(1, [0, -1, -1], 1)], &[]);
    let (outcome, _) = Folder::capture(&swimlane(1), &other_run).convert();
    outcome.tells(0, "does not account for 2 of 3 core slices");
}

#[test]
fn one_of_several_name_maps_must_be_chosen_and_its_names_stay_text() {
    let folder = Folder::with(&[
        (SWIMLANE, &swimlane(1)),
        ("deps.json", &deps()),
        ("name_map_a.json", &json!({"0": "a"})),
        ("name_map_b.json", &json!({"0": "b\u{1b}[2J"})),
    ]);
    let (outcome, _) = folder.convert();
    outcome.tells(0, "holds 2 name maps, so functions go by number");
    outcome.prints("0 func_0_a 1 10.00 - - - - - 1.00");
    let chosen = folder.run(&[CONVERT, SWIMLANE, "--func-names", "name_map_b.json"]);
    chosen.prints(r"0 b\u{1b}[2J 1 10.00 - - - - - 1.00");
}

#[test]
fn a_kernel_config_is_parsed_and_json_has_the_figures() {
    let config = "open('ran', 'w')\nKERNELS = [{'func_id': 0, 'name': 'mine'}, make(1)]";
    let folder = Folder::capture(&swimlane(4), &deps());
    fs::write(folder.0.path().join("k.py"), config).unwrap();
    let outcome = folder.run(&[CONVERT, ".", "-k", "k.py", "--json"]);
    outcome.tells(0, "k.py:2: this part of KERNELS has no literal");
    assert!(!folder.0.path().join("ran").exists());
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["schema_version"], 1);
    assert_eq!(report["statistics"]["functions"][0]["name"], "mine");
    assert_eq!(report["counts"]["slices_by_pid"]["3"], 3);
}

#[test]
fn a_folder_of_ranks_is_merged_and_flags_of_the_other_mode_are_refused() {
    let [low, high] = [3, 4].map(swimlane);
    let paths = [0, 1].map(|rank| format!("outputs/a/rank{rank}/d0/{SWIMLANE}"));
    let folder = Folder::with(&[(&paths[0], &high), (&paths[1], &low)]);
    for (args, code, expected) in [
        (&[CONVERT][..], 1, "rank1/d0 has swimlane level 3"),
        (
            &[CONVERT, "outputs/a", "--dispatch", "d1"],
            1,
            "no rank0/d1",
        ),
        (
            &[CONVERT, "outputs/a", "--dispatch-id", "1"],
            2,
            "such as 1:0",
        ),
        (&[CONVERT, "outputs/a", "-k", "k.py"], 2, "for one capture"),
        (
            &[CONVERT, &paths[0], "--dispatch", "d0"],
            2,
            "need a folder",
        ),
        (&[CONVERT, &paths[0], "--epoch", "2"], 1, "no run_epoch 2"),
        (
            &["sched-overhead-analysis", "outputs/a"],
            1,
            "outputs/a/rank0/d0 holds no deps.json",
        ),
    ] {
        folder.run(args).tells(code, expected);
    }
}

#[test]
fn lost_records_are_flagged() {
    let mut file = swimlane(4);
    file["metadata"]["lost_records"] = json!({"tasks": 1});
    file["aicore_tasks"].as_array_mut().unwrap().pop();
    let (outcome, events) = Folder::capture(&file, &deps()).convert();
    outcome.prints("Incomplete capture. Records lost: 1");
    outcome.tells(0, "task records lost on the device: 1");
    // The task whose row is lost does not pass for an allocation.
    assert_eq!(slices(&events, 4).len(), 3);
}

#[test]
fn what_the_clocks_mean_is_in_the_report_and_no_warning() {
    let mut file = swimlane(3);
    file["chip_swimlane_level"] = json!(4);
    file["metadata"]["sim_cpus"] = json!(1);
    file["aicpu_tasks"][0][3] = json!(133);
    file["host_device_uploads"] =
        json!([{"phase": "sm_h2d", "start_host_ns": 7000, "end_host_ns": 9000, "detail": 64}]);
    let (outcome, events) = Folder::capture(&file, &deps()).convert();
    outcome.prints("Scheduled on the AICPU (producer aicpu).");
    outcome.prints(
        "Host records are drawn before the device's; the gap is unknown, \
         as the capture has no clock anchors.",
    );
    outcome.prints(
        "Lanes waited for CPUs: 2 cores were busy at once on 1 CPU. \
         --sim-clock virtual gives a chip-shaped timeline.",
    );
    assert_eq!(slices(&events, 1), ["H2D sm_h2d 0+2"]);
    assert_eq!(outcome.stderr, "");
}

#[test]
fn the_default_input_is_the_newest_capture() {
    let [old, new] = ["b", "a"].map(|name| format!("outputs/{name}/{SWIMLANE}"));
    let folder = Folder::with(&[(&old, &"stale"), (&new, &swimlane(1))]);
    let stale = fs::File::open(folder.0.path().join(old)).unwrap();
    stale.set_modified(std::time::UNIX_EPOCH).unwrap();
    folder.run(&["swimlane_converter"]).tells(0, &new);
    assert!(
        folder
            .0
            .path()
            .join("outputs/a/merged_swimlane.json")
            .exists()
    );
}

#[test]
fn a_trace_on_stdout_is_not_mixed_with_the_report() {
    let folder = Folder::capture(&swimlane(4), &deps());
    let outcome = folder.run(&[CONVERT, ".", "-v", "-o", "/dev/stdout"]);
    let trace: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        trace["metadata"],
        json!({"platform": "a2a3sim", "clock": "wall"})
    );
    outcome.tells(0, "Total Test Time");
    outcome.tells(0, "drew 15 slices and 21 arrows on 8 lanes");
}

#[test]
fn bad_files_exit_1_and_bad_usage_exits_2() {
    let later_version = "[STRACE] v=2 pid=1\n";
    let folder = Folder::with(&[
        ("good.json", &swimlane(1)),
        ("deps.json", &deps()),
        ("graph.json", &deps()),
        ("v2.log", &later_version),
    ]);
    for (args, code, expected) in [
        (&[CONVERT, "."][..], 1, "--enable-chip-swimlane"),
        (
            &[CONVERT, "absent.json"],
            1,
            "error: cannot read absent.json",
        ),
        (&[CONVERT, "deps.json"], 1, "--enable-chip-swimlane"),
        (
            &[CONVERT, "graph.json"],
            1,
            "missing field `chip_swimlane_level`",
        ),
        (
            &[CONVERT, "good.json", "-o", "no/t.json"],
            1,
            "cannot write no/t.json",
        ),
        (
            &[CONVERT, "good.json", "-o", "deps.json"],
            1,
            "one of the inputs",
        ),
        (&[TIMING, "absent.log"], 1, "error: cannot read absent.log"),
        (
            &[TIMING, "v2.log"],
            1,
            "v2.log:1: the [STRACE] version is not 1",
        ),
        (&[TIMING], 2, "<LOG>"),
    ] {
        folder.run(args).tells(code, expected);
    }
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let folder = crate::stored::copy();
    for args in [[CONVERT, "profile"], [TIMING, "profile"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = outcome(folder.command(&args).stdout(Stdio::from(writer)));
        assert_eq!((closed.code, &*closed.stderr), (0, ""));
    }
}
