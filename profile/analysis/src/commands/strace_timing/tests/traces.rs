use serde_json::{Value, json};
use simpler_abi::Nanos;

use super::*;

const NODE: &str = "\
[CLOCK_ANCHOR] v=1 pid=5 mono_ns=1000 wall_ns=1800000000000000001
[STRACE] v=1 pid=5 tid=5 inv=1 hid=f depth=0 name=l3.submit ts=2000 dur=1000 run_id=1 task_slot=0
[STRACE] v=1 pid=5 tid=5 inv=1 hid=f depth=0 name=node.submit ts=7000 dur=3000 run_id=1 task_slot=0
[STRACE] v=1 pid=5 tid=5 inv=1 hid=0 depth=0 name=node.graph_build ts=1000 dur=19000 run_id=1
[STRACE] v=1 pid=5 tid=6 inv=1 hid=f depth=0 name=node.frame_submit ts=4100 dur=100 role=worker
[STRACE] v=1 pid=5 tid=6 inv=1 hid=f depth=0 name=node.dispatch ts=4000 dur=500 run_id=1 slot=0 role=scheduler
[STRACE] v=1 pid=5 tid=6 inv=1 hid=f depth=0 name=node.dispatch ts=9000 dur=500 run_id=1 task_slot=0 worker_id=-1
[STRACE] v=1 pid=5 tid=6 inv=2 hid=f depth=0 name=node.dispatch ts=9900 dur=500 run_id=2 task_slot=0
[STRACE] v=1 pid=5 tid=7 inv=1 hid=0 depth=0 name=node.sub ts=9700 dur=9 role=sub sub_id=3
[STRACE] v=1 pid=5 tid=8 inv=0 hid=0 depth=0 name=ext.app.%E7%9F%A9 ts=4000 dur=9 role=scheduler inv=x
[STRACE] v=1 pid=9 tid=9 inv=1 hid=0 depth=0 name=node.accept ts=5000 dur=9 role=child
[STRACE] v=1 pid=10 tid=10 inv=0 hid=0 depth=0 name=ext.loose ts=5000 dur=9 \n";

/// A written trace.
struct Drawn {
    json: Value,
    report: Report,
}

impl Drawn {
    fn new(log: &str, choose: impl for<'a> Fn(&mut Options<'a>, &'a Path)) -> Self {
        Self::with_records(log, &[], choose)
    }

    fn with_records(
        log: &str,
        host_phase_records: &[PathBuf],
        choose: impl for<'a> Fn(&mut Options<'a>, &'a Path),
    ) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut options = Options {
            host_phase_records,
            ..Options::default()
        };
        choose(&mut options, file.path());
        let report = analysed(log, options).unwrap();
        let json = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        Self { json, report }
    }

    fn events(&self, key: &str, value: &str) -> Vec<&Value> {
        let events = self.json["traceEvents"].as_array().unwrap();
        events.iter().filter(|event| event[key] == value).collect()
    }

    /// The names of processes or of threads, sorted.
    fn names(&self, kind: &str) -> Vec<&str> {
        let events = self.events("name", kind).into_iter();
        let mut names: Vec<_> = events
            .map(|it| it["args"]["name"].as_str().unwrap())
            .collect();
        names.sort_unstable();
        names
    }

    /// These fields of each event, as an array of arrays.
    fn fields(&self, key: &str, value: &str, fields: &[&str]) -> Value {
        let row = |event: &Value| {
            let cells = fields.iter().map(|field| event.pointer(field).cloned());
            cells.collect::<Value>()
        };
        self.events(key, value).into_iter().map(row).collect()
    }
}

fn swimlane<'a>(options: &mut Options<'a>, path: &'a Path) {
    options.swimlane = Some(path);
}

fn by_invocation<'a>(options: &mut Options<'a>, path: &'a Path) {
    options.trace = Some(path);
}

#[test]
fn real_threads_are_named_by_what_they_wrote() {
    let drawn = Drawn::new(NODE, swimlane);
    let processes = [
        "external producer unattributed (pid=10)",
        "simpler chip child (pid=9)",
        "simpler node (pid=5)",
    ];
    assert_eq!(drawn.names("process_name"), processes);
    let mut lanes = drawn.fields("name", "thread_name", &["/tid", "/args/name"]);
    (lanes.as_array_mut().unwrap()).sort_by_key(|lane| lane[0].as_u64());
    let expected = json!([
        [5, "orchestrator / facade"],
        [6, "scheduler"],
        [7, "sub worker 3"],
        [8, "ext app"],
        [9, "chip child"],
        [10, "tid 10"]
    ]);
    assert_eq!(lanes, expected);
    let args = json!({
        "inv": 0, "hid": "0", "depth": 0, "attrs": "role=scheduler inv=x", "os_tid": 8,
        "role": "scheduler", "wall_ts_ns": "1800000000000003001",
        "wall_time": "2027-01-15T08:00:00.000003001Z"
    });
    assert_eq!(drawn.events("name", "ext.app.矩")[0]["args"], args);
    assert_eq!(
        drawn.events("name", "node.accept")[0]["args"].get("wall_time"),
        None
    );
    let anchors = json!([{"pid": 5, "mono_ns": "1000", "wall_ns": "1800000000000000001"}]);
    assert_eq!(drawn.json["clockAnchors"], anchors);
}

#[test]
fn a_dispatch_has_an_arrow_from_the_last_submit_of_its_slot() {
    let drawn = Drawn::new(&NODE.repeat(2), swimlane);
    assert_eq!(drawn.events("ph", "X").len(), 11);
    let ends = |phase| drawn.fields("ph", phase, &["/tid", "/ts"]);
    assert_eq!(ends("s"), json!([[5, 2.999], [5, 9.0]]));
    assert_eq!(ends("f"), json!([[6, 4.0], [6, 9.0]]));
    let dispatch = &drawn.events("name", "node.dispatch")[1]["args"];
    assert_eq!(dispatch["worker_id"], -1);
    assert_eq!(dispatch["dispatch_key"], "dispatch:5:1:0:-1:-1:0");
}

#[test]
fn only_a_thread_that_interleaves_runs_is_split_by_slot() {
    let lanes = |second| {
        let log = pipelined(1, [0, 10, 10]) + &pipelined(2, second) + &span(1, 3, ".bind", 400, 1);
        let drawn = Drawn::new(&log, swimlane);
        drawn.names("thread_name").join("; ")
    };
    assert_eq!(lanes([111, 120, 120]), "chip child");
    let split = "chip child; pipeline slot 0 (tid 1); pipeline slot 1 (tid 1)";
    assert_eq!(lanes([20, 30, 110]), split);
}

#[test]
fn device_spans_are_listed_and_not_drawn_even_with_no_host_span() {
    let log = span(1, 1, ".runner_run.device_wall", 0, 7).replace(" \n", " clk=dev dev_id=2\n");
    let drawn = Drawn::new(&log, swimlane);
    assert_eq!(drawn.json["traceEvents"], json!([]));
    let listed = json!([{
        "name": "chip.run.runner_run.device_wall", "ts_ns": 0, "dur_ns": 7000, "pid": 1, "tid": 1,
        "inv": 1, "hid": "ab", "depth": 1,
        "attrs": {"raw": "clk=dev dev_id=2", "clk": "dev", "dev_id": 2}
    }]);
    assert_eq!(drawn.json["unalignedDeviceSpans"], listed);
}

#[test]
fn each_invocation_is_a_process_with_its_device_spans_apart() {
    let other = span(2, 1, "", 0, 5).replace("hid=ab", "hid=cd");
    let log = finished_run(1, 100) + &finished_run(2, 100) + &other + NODE;
    let drawn = Drawn::new(&log, by_invocation);
    let names = [
        "decode inv=1 (pid=1)",
        "decode inv=2 (pid=1)",
        "prefill inv=1 (pid=2)",
    ];
    assert_eq!(drawn.names("process_name"), names);
    assert_eq!(drawn.events("ph", "X").len(), 11);
    assert!(
        drawn
            .events("ph", "X")
            .iter()
            .all(|it| it["pid"] != it["tid"])
    );
    let lane = |name| drawn.events("name", name)[0]["tid"].clone();
    assert_eq!(lane("chip.run"), lane("chip.run.bind"));
    assert_ne!(lane("chip.run"), lane("chip.run.runner_run.device_wall"));
}

#[test]
fn a_window_keeps_the_device_spans_of_the_runs_in_it() {
    let run = |inv| {
        span(1, inv, ".runner_run.device_wall", 0, inv) + &span(1, inv, "", 5000 + 100 * inv, 50)
    };
    let log = run(1) + &run(2) + &run(3);
    let window = Window {
        from: Some(Nanos(90_000)),
        to: Some(Nanos(110_000)),
    };
    let drawn = Drawn::new(&log, |options, path| {
        (options.trace, options.window) = (Some(path), window)
    });
    assert_eq!(drawn.fields("ph", "X", &["/args/inv"]), json!([[2], [2]]));
    let drawn = Drawn::new(&log, |options, path| {
        (options.swimlane, options.window) = (Some(path), window)
    });
    assert_eq!(drawn.fields("ph", "X", &["/args/inv"]), json!([[2]]));
    assert_eq!(drawn.report.swimlane.unwrap().unaligned_device_spans, 1);
    assert_eq!(drawn.json["unalignedDeviceSpans"][0]["inv"], 2);
}

#[test]
fn bind_phases_go_to_their_own_process_and_records_replace_them() {
    let line =
        |start| format!("f: [a.cpp:1] bind phase=args start_ns={start}000 dur_ns=1000 n=1\n");
    let log = line(12) + &span(1, 1, ".bind", 10, 20) + &line(13) + &span(2, 1, ".bind", 11, 20);
    let log = log + &line(99);
    let fields = ["/pid", "/ts", "/args/src"];
    let drawn = Drawn::new(&log, swimlane);
    let expected = json!([[1, 12.0, "bind_phase"], [2, 13.0, "bind_phase"]]);
    assert_eq!(
        drawn.fields("name", "chip.run.bind.args", &fields),
        expected
    );
    assert!(drawn.report.warnings[0].ends_with("lie in no chip.run.bind: 1"));

    let pass = |start: u64| {
        let record = |phase, tid| json!({"phase": phase, "start_ns": start, "end_ns": start + 9, "detail": 0, "tid": tid});
        let records = [record("args", 1), record("record_node", 4)];
        json!({"pid": 1, "inv": 1, "clock": "host_monotonic_ns", "dropped": 0, "records": records})
    };
    let folder = tempfile::tempdir().unwrap();
    let records = format!("{}\n{}\n{{\"pid\":1", pass(12_000), pass(500_000));
    fs::write(folder.path().join("host_phase_records.jsonl"), records).unwrap();
    let drawn = Drawn::with_records(&log, &[folder.path().to_owned()], swimlane);
    let expected = json!([[1, 12.0, "host_phase_records"], [2, 13.0, "bind_phase"]]);
    assert_eq!(
        drawn.fields("name", "chip.run.bind.args", &fields),
        expected
    );
    let inner = drawn.fields(
        "name",
        "chip.run.bind.host_orch.record_node",
        &["/tid", "/args/depth"],
    );
    assert_eq!(inner, json!([[4, 3]]));
    assert!(drawn.names("thread_name").contains(&"graph record worker"));
    let warnings = drawn.report.warnings.join("\n");
    assert!(
        warnings.contains("cut short") && warnings.contains("time: 1; is the file from another")
    );
}

#[test]
fn no_damage_to_a_log_stops_a_report_or_spoils_a_trace() {
    let valid = format!(
        "{NODE}{}",
        pipelined(1, [0, 10, 10]) + &pipelined(2, [20, 30, 110])
    ) + &finished_run(3, 100)
        + "] bind phase=args start_ns=1 dur_ns=2 \n";
    let values = [
        "0",
        "1",
        "4294967295",
        "18446744073709551615",
        "",
        ".",
        "%22%1B",
        "chip.run",
    ];
    let views = [
        View::Callables,
        View::Tree,
        View::Rounds,
        View::Overlap { hidden: true },
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..200 {
        let mut log = valid.clone();
        for _ in 0..rng.usize(1..40) {
            let keys: Vec<_> = log.match_indices('=').map(|(at, _)| at + 1).collect();
            let start = rng.choice(keys).unwrap();
            let length = log[start..].find([' ', '\n']).unwrap();
            log.replace_range(start..start + length, rng.choice(values).unwrap());
        }
        for trace in [swimlane, by_invocation] {
            let drawn = Drawn::new(&log, |options, path| {
                options.view = views[case % views.len()];
                trace(options, path);
            });
            assert!(!drawn.report.to_string().contains('\x1b'));
            let written = drawn
                .report
                .trace
                .as_ref()
                .or(drawn.report.swimlane.as_ref());
            assert_eq!(
                drawn.events("ph", "X").len(),
                written.unwrap().counts.slices
            );
        }
    }
}
