//! `simpler core-swimlane`. CANN's compiler and msprof are the scripts in `fake_msprof/`.

use std::{env, fs};

use serde_json::{Value, json};

use crate::{Folder, Outcome, outcome};

fn words(line: &str) -> Vec<&str> {
    ["core-swimlane"]
        .into_iter()
        .chain(line.split(' '))
        .collect()
}

fn read(folder: &Folder, name: &str) -> Vec<u8> {
    fs::read(folder.0.path().join(name)).unwrap()
}

/// Each slice of a trace, as its core, its lane and its event.
fn slices(folder: &Folder, name: &str) -> Vec<(String, String, Value)> {
    let trace: Value = serde_json::from_slice(&read(folder, name)).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let name = |kind: &str, of: &Value| {
        let names = |it: &&Value| it["name"] == kind && it["pid"] == of["pid"];
        let fits = |it: &&Value| it["tid"].is_null() || it["tid"] == of["tid"];
        let event = events.iter().filter(names).find(fits).unwrap();
        event["args"]["name"].as_str().unwrap().to_owned()
    };
    let slices = events.iter().filter(|event| event["ph"] == "X");
    let place = |it: &Value| {
        (
            name("process_name", it),
            name("thread_name", it),
            it.clone(),
        )
    };
    slices.map(place).collect()
}

/// Two loads that overlap, and a flag for which the vector pipe waits.
fn msprof_trace() -> Value {
    let event = |ph: &str, name: &str, pipe: &str, ts: f64, dur: f64| {
        json!({"ph": ph, "name": name, "pid": "core0.veccore0", "tid": pipe, "id": 1, "ts": ts,
               "dur": dur, "args": {"pc_addr": "0x10"}})
    };
    json!({"displayTimeUnit": "ns", "traceEvents": [
        event("X", "MOV", "MTE2", 1.0, 0.5),
        event("X", "MOV", "MTE2", 1.25, 0.5),
        event("B", "SET_FLAG", "MTE2", 1.75, 0.0),
        event("E", "SET_FLAG", "MTE2", 1.8, 0.0),
        event("B", "WAIT_FLAG", "VECTOR", 1.0, 0.0),
        event("E", "WAIT_FLAG", "VECTOR", 1.8, 0.0),
        event("s", "flow", "MTE2", 1.75, 0.0),
        event("f", "flow", "VECTOR", 1.0, 0.0),
        event("X", "VADD", "VECTOR", 1.8, 0.2),
    ]})
}

/// A task of `vector` that adds 0.5 to every other element of a buffer, from its second.
fn dumped_task(sums: [f32; 3]) -> Folder {
    let entry = |slot: u32, role: &str, stage: &str, step: u32| {
        json!({"task_id": "0x100000002", "func_id": [1], "arg_index": slot, "role": role,
               "stage": stage, "dtype": "FLOAT32", "shape": [3], "strides": [step],
               "start_offset": step - 1, "bin_offset": 12 * slot, "bin_size": 12})
    };
    let scalar = json!({"task_id": "0x100000002", "func_id": [1], "arg_index": 2, "role": "input",
        "stage": "before_dispatch", "kind": "scalar", "dtype": "FLOAT32", "value": 0.5,
        "shape": [], "strides": [], "start_offset": 0, "bin_offset": 0, "bin_size": 0});
    let (input, output) = (
        entry(0, "input", "before_dispatch", 2),
        entry(1, "output", "after_completion", 1),
    );
    let folder = Folder::with(&[
        (
            "dump/args_dump.json",
            &json!({"bin_file": "args.bin", "args": [input, scalar, output]}),
        ),
        ("cann/trace.json", &msprof_trace()),
    ]);
    let payloads = [[1.0, 2.0, 4.0], sums].map(floats).concat();
    fs::write(folder.0.path().join("dump/args.bin"), payloads).unwrap();
    folder
}

fn floats(values: [f32; 3]) -> Vec<u8> {
    values.map(f32::to_le_bytes).concat()
}

fn with_cann(folder: &Folder, line: &str) -> Outcome {
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fake_msprof");
    let mut command = folder.command(&words(line));
    command.env("PATH", format!("{tools}:{}", env::var("PATH").unwrap()));
    outcome(command.env("ASCEND_HOME_PATH", folder.0.path().join("cann")))
}

#[test]
fn an_msprof_trace_is_spread_over_lanes_and_summed() {
    let folder = Folder::with(&[("trace.json", &msprof_trace())]);
    let converted = folder.run(&words("--convert trace.json"));
    converted.prints("core0.veccore0 MTE2 3 0.800 80.0% 0.000");
    converted.prints("core0.veccore0 VECTOR 2 0.200 20.0% 0.800");
    let slices = slices(&folder, "trace_perfetto.json");
    let found = slices
        .iter()
        .map(|(_, lane, it)| format!("{lane} {} {}", it["ts"], it["dur"]));
    let expected = [
        "MTE2 1.0 0.5",
        "VECTOR 1.0 0.8",
        "MTE2 (2) 1.25 0.5",
        "MTE2 1.75 0.05",
        "VECTOR 1.8 0.2",
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(slices[0].2["args"]["pc_addr"], "0x10");

    let report = folder.run(&words("--convert trace.json --json")).stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&report).unwrap()["counts"]["arrows"],
        1
    );
    let onto_itself = folder.run(&words("--convert trace.json -o ./trace.json"));
    onto_itself.tells(1, "is one of the inputs");
}

#[test]
fn instructions_under_a_nanosecond_delay_nothing() {
    let event = |index: u32| {
        json!({"ph": "X", "name": "ADD", "pid": "core0.veccore0", "tid": "SCALAR",
               "ts": f64::from(index) * 0.0005, "dur": 0.0005})
    };
    let trace = json!({"traceEvents": (0..=200).map(event).collect::<Vec<_>>()});
    let folder = Folder::with(&[("trace.json", &trace)]);
    folder.run(&words("--convert trace.json")).tells(0, "");
    assert_eq!(slices(&folder, "trace_perfetto.json")[200].2["ts"], 0.1);
}

#[test]
fn with_cann_the_workspace_is_built_and_computes_the_task() {
    let folder = dumped_task([1.5, 2.5, 4.5]);
    let line =
        "vector --dump-json dump --func-id f1 --restore-arg 0 --set-arg 2=10 --output-prefix out";
    let replayed = with_cann(
        &folder,
        &format!("{line} --platform a5sim --msprof-timeout 7"),
    );
    replayed.prints("core0.veccore0 MTE2 3 0.800 80.0% 0.000");
    assert!(read(&folder, "out/workspace/left.bin").ends_with(&floats([11.0, 12.0, 14.0])));
    let calls = String::from_utf8(read(&folder, "cann/calls")).unwrap();
    assert!(calls.contains("--cce-aicore-arch=dav-c310"), "{calls}");
    assert!(
        calls.contains("--soc-version=dav_3510 --timeout=7"),
        "{calls}"
    );

    // The trace of the run before must not pass for this one's.
    fs::remove_file(folder.0.path().join("cann/trace.json")).unwrap();
    with_cann(&folder, line).tells(1, "msprof exported no simulator/trace.json");

    let edited = folder.0.path().join("out/workspace/settings.sh");
    fs::write(&edited, "mine").unwrap();
    with_cann(&folder, &format!("{line} --no-collect")).prints("Workspace: out/workspace_2");
    assert_eq!(fs::read(edited).unwrap(), b"mine");
}

#[test]
fn mistakes_in_the_choice_of_task_and_arguments_are_named() {
    let folder = dumped_task([0.0; 3]);
    for (flags, code, message) in [
        (
            "--json",
            2,
            "--func-id from add (0), add_scalar (1), mul (2)",
        ),
        ("--func-id div", 2, "vector has no kernel \"div\""),
        ("--func-id 1,2", 1, "it has [add_scalar (1)]"),
        ("--task-id t2", 1, "has no task t2"),
        (
            "--task-id r1t2 --set-arg 3=1",
            2,
            "the task has 3 arguments",
        ),
        (
            "--task-id 0x100000002 --set-arg 2=x",
            2,
            "not a value of type FLOAT32",
        ),
        (
            "--func-id 1 --set-arg 0=1 --restore-arg 0",
            2,
            "--set-arg names it too",
        ),
        ("--func-id 1 --restore-arg 1", 2, "it is an output"),
        ("--func-id 1 --restore-arg 2", 2, "it is a scalar"),
    ] {
        let line = format!("vector --engine marks --dump-json dump {flags}");
        folder.run(&words(&line)).tells(code, message);
    }
    let mut command = folder.command(&words("vector --func-id 1 --engine msprof"));
    outcome(command.env_remove("ASCEND_HOME_PATH")).tells(1, "ASCEND_HOME_PATH is not set");
    assert!(!folder.0.path().join("outputs").exists());
}

#[cfg(all(feature = "sim", feature = "dfx"))]
mod marks {
    use super::*;

    fn replay(folder: &Folder, line: &str) -> Outcome {
        folder.run(&words(&format!(
            "{line} --engine marks --output-prefix out"
        )))
    }

    #[test]
    fn a_replay_is_held_against_the_dump_only_if_it_was_given_the_same() {
        let line = "vector --dump-json dump --func-id add_scalar";
        let right = replay(
            &dumped_task([1.5, 2.5, 4.5]),
            &format!("{line} --restore-arg 0"),
        );
        right.prints("Outputs: equal to the dump's, bit for bit (3 elements)");

        let folder = dumped_task([1.5, 2.5, 5.0]);
        let wrong = replay(&folder, &format!("{line} --restore-arg all"));
        wrong.prints("Outputs: 1 of 3 elements differ from the dump's");
        wrong.tells(1, "does not reproduce the dump");
        for line in [
            line.to_owned(),
            format!("{line} --restore-arg all --set-arg 2=0.25"),
        ] {
            let unchecked = replay(&folder, &line);
            assert!(unchecked.code == 0 && !unchecked.stdout.contains("Outputs"));
        }
    }

    #[test]
    fn dumped_inputs_reproduce_dumped_outputs() {
        for (task, elements) in [
            ("vector --set size=5000 --func-id mul", 5000),
            (
                "matmul --set m=20 --set n=24 --set k=28 --set tile=16 --func-id tile_product",
                256,
            ),
            (
                "mixed --set blocks=5 --set steps=1 --func-id triple,offset",
                15,
            ),
            (
                "mixed --set blocks=5 --set steps=1 --func-id rotate --sync-start",
                160,
            ),
        ] {
            let replayed = replay(&Folder::with(&[]), &format!("{task} --restore-arg all"));
            replayed.prints(&format!(
                "Outputs: equal to the dump's, bit for bit ({elements} elements)"
            ));
        }
    }

    #[test]
    fn a_mix_task_has_lanes_on_three_cores() {
        let folder = Folder::with(&[]);
        replay(&folder, "mixed --set blocks=1 --set steps=1 --func-id 1,2").tells(0, "");
        let slices = slices(&folder, "out/trace_perfetto.json");
        let moves = slices.iter().filter(|(.., it)| it["args"]["bytes"] == "8");
        let mut moves: Vec<_> = moves
            .map(|(core, lane, _)| format!("{} {lane}", core.split_once('.').unwrap().1))
            .collect();
        moves.sort();
        let expected = "cubecore0 FIXP, cubecore0 MTE2, veccore0 MTE2, veccore0 MTE3, veccore1 MTE2, veccore1 MTE3";
        assert_eq!(moves.join(", "), expected);

        let unrecorded = replay(
            &folder,
            "mixed --dump-json out --func-id 1,2 --restore-arg 0",
        );
        unrecorded.tells(1, "record them with --dump-args 2 (enable_dump_args=2)");
    }
}
