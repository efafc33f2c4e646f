//! `simpler run` on several chips, and as one of several processes. `.ci/mpi` has level 4.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::Folder;

const SMALL: &str = "--set m=70 --set k=40 --set n=50 --platform a2a3sim --sim-clusters 1";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[test]
fn several_chips_give_the_product_that_one_gives() {
    let folder = Folder::with(&[]);
    let product = |flags: &str| {
        let run = folder.run(&words(&format!(
            "run matmul {SMALL} --save c=c.npy {flags}"
        )));
        assert!(run.stdout.contains("correct: c"), "{}", run.stderr);
        fs::read(folder.0.path().join("c.npy")).unwrap()
    };
    assert!(product("--device 0-2,7") == product(""));

    let run = folder.run(&words(&format!(
        "run matmul {SMALL} --set m=1 --device 0-1"
    )));
    run.prints("devices 0,1: each computes a share of the rows");
    run.tells(0, "");
}

/// The result is right only if each round starts from zeros.
#[test]
fn a_workload_that_cannot_be_cut_runs_whole_on_each_chip() {
    let line = "run synthetic --set tasks=50 --device 1,3 --rounds 3 --sim-clusters 1";
    let run = Folder::with(&[]).run(&words(line));
    run.prints("result correct: cells matches the reference in 128 values, exactly");
    assert!(run.stdout.contains("100 tasks in"), "{}", run.stdout);
    let has_markers = cfg!(feature = "host-strace");
    for (name, count) in [
        ("graph_build", 3),
        ("submit", 8),
        ("dispatch", 11),
        ("frame_submit", 6),
        ("accept", 6),
        ("sub", 5),
        ("complete", 11),
    ] {
        let found = run.stderr.matches(&format!(" name=node.{name} ")).count();
        assert_eq!(found, if has_markers { count } else { 0 }, "{name}");
    }
    for phase in ["wait", "drain", "dispatch"] {
        let name = format!(" name=node.sched.{phase} ");
        assert_eq!(run.stderr.contains(&name), has_markers, "{name}");
    }
}

/// The offsets are seconds and the drifts 10% to 70%, so each anchor matters. Only a debug build has them.
#[cfg(all(feature = "dfx", feature = "host-strace", debug_assertions))]
#[test]
fn each_task_is_drawn_inside_its_run_though_every_chips_clock_is_out() {
    use serde_json::Value;

    let folder = Folder::with(&[]);
    let flags = "--set tile=16 --device 0-3 --enable-chip-swimlane --output-prefix out";
    let mut command = folder.command(&words(&format!("run matmul {SMALL} {flags}")));
    crate::outcome(command.env("__SIMPLER_DEVICE_CLOCK_SKEW", "3000000000,100000")).tells(0, "");
    let read = |name: &str| -> Value {
        serde_json::from_slice(&fs::read(folder.0.path().join("out").join(name)).unwrap()).unwrap()
    };
    let trace = read("l3_swimlane.json");
    let margin = trace["metadata"]["max_uncertainty_ns"].as_f64().unwrap() / 1e3;
    let slices = || (trace["traceEvents"].as_array().unwrap().iter()).filter(|it| it["ph"] == "X");
    let times = |it: &Value| ["ts", "dur"].map(|key| it[key].as_f64().unwrap());
    for rank in 0..4 {
        let records = read(&format!("rank{rank}/d0/chip_swimlane_records.json"));
        let anchor = &records["metadata"]["clock_anchors"]["samples"][0];
        let device_ns = anchor["device_cycles"].as_u64().unwrap() * 20;
        assert!(device_ns > anchor["host_after_ns"].as_u64().unwrap() + 3_000_000_000);

        let pid = &read(&format!("rank{rank}/d0/dispatch_identity.json"))["host_pid"];
        let run = slices().find(|it| it["name"] == "chip.run.runner_run" && it["pid"] == *pid);
        let [start, length] = times(run.unwrap());
        let tasks = slices().filter(|it| it["args"]["rank"] == rank && it["args"]["run_id"] == 1);
        let tasks = Vec::from_iter(tasks.map(times));
        assert!(tasks.len() >= records["aicore_tasks"].as_array().unwrap().len().max(1));
        for [ts, dur] in tasks {
            assert!(start - margin <= ts && ts + dur <= start + length + margin);
        }
    }
}

#[test]
fn a_bad_device_list_is_refused_by_name() {
    let folder = Folder::with(&[]);
    for (flags, expected) in [
        ("--device 0-3,2", "names device 2 twice"),
        ("--device 0,99", "names device 99, but a2a3sim has 0 to 15"),
        ("--device 3-1", "\"3-1\" is not a number, or a range"),
        ("--device 0-1 --level 2", "--level 2 is one chip"),
    ] {
        (folder.run(&words(&format!("run matmul {SMALL} {flags}")))).tells(2, expected);
    }
}

#[cfg(feature = "dfx")]
#[test]
fn processes_of_one_launch_keep_their_outputs_apart() {
    let folder = Folder::with(&[]);
    let line = format!("run matmul {SMALL} --enable-dep-gen --output-prefix out --save c=c.npy");
    let launch = |variables: &[(&str, &str)], flags: &str| {
        let mut command = folder.command(&words(&format!("{line} {flags}")));
        crate::outcome(command.envs(variables.iter().copied())).tells(0, "");
    };
    launch(&[("RANK", "1"), ("WORLD_SIZE", "4")], "");
    let by_slurm = [("SLURM_PROCID", "2"), ("SLURM_STEP_NUM_TASKS", "4")];
    launch(&by_slurm, "--device 0-1");
    launch(&[("RANK", "0"), ("WORLD_SIZE", "1")], "");
    for file in [
        "out/proc1/deps.json",
        "c.proc1.npy",
        "out/proc2/run.log",
        "out/proc2/rank1/d0/deps.json",
        "c.proc2.npy",
        "out/deps.json",
        "c.npy",
    ] {
        assert!(folder.0.path().join(file).is_file(), "{file}");
    }
}

#[cfg(feature = "dfx")]
#[test]
fn an_earlier_runs_ranks_are_set_aside_and_other_programs_are_left_alone() {
    let folder = Folder::with(&[("theirs/rank0/weights.bin", &"precious")]);
    let run = |flags| {
        folder.run(&words(&format!(
            "run matmul {SMALL} --enable-dep-gen {flags}"
        )))
    };
    let has = |file| folder.0.path().join(file).exists();
    run("--device 0-1 --output-prefix out").tells(0, "");
    run("--level 3 --output-prefix out").tells(0, "is now rank1.old");
    assert!(has("out/rank0/d0") && has("out/rank1.old/d0") && !has("out/rank1"));

    run("--level 3 --output-prefix theirs").tells(1, "weights.bin is in the way");
    assert!(has("theirs/rank0/weights.bin"));
}

#[cfg(feature = "dfx")]
#[test]
fn runs_on_one_chip_and_on_several_never_mix_in_a_folder() {
    let folder = Folder::with(&[("out/rank7/weights.bin", &"precious")]);
    let run = |flags: &str| {
        let all = "--enable-chip-swimlane --enable-dep-gen --enable-scope-stats --dump-args";
        folder.run(&words(&format!("run matmul {SMALL} {all} {flags}")))
    };
    let has = |file| folder.0.path().join(file).exists();
    run("--output-prefix out").tells(0, "");
    assert!(has("out/rank7/weights.bin") && has("out/args_dump/args_dump.json"));
    fs::remove_dir_all(folder.0.path().join("out/rank7")).unwrap();

    run("--level 3 --output-prefix out").tells(0, "");
    assert!(has("out/l3_swimlane.json") && !has("out/args_dump/args_dump.json"));
    for command in ["deps-viewer", "hazards", "scope-stats-plot"] {
        let outcome = folder.run(&[command, "out"]);
        outcome.tells(0, "");
        assert!(outcome.stdout.contains("rank0/d0"), "{}", outcome.stdout);
    }

    run("--output-prefix out").tells(0, "is now rank0.old");
    assert!(!has("out/rank0") && !has("out/l3_swimlane.json"));
    let paths = folder.run(&["critical-path", "out"]).stdout;
    assert_eq!(paths.matches("makespan=").count(), 1, "{paths}");
}

#[cfg(feature = "dfx")]
#[test]
fn modelled_chips_are_drawn_and_a_run_into_one_chips_folder_marks_the_rest() {
    let folder = Folder::with(&[]);
    let run = |flags: &str| {
        let all = "--enable-chip-swimlane 2 --enable-dep-gen --sim-clock virtual --log-level warn";
        folder.run(&words(&format!("run matmul {SMALL} {all} {flags}")))
    };
    let path = |file| folder.0.path().join(file);
    for _ in 0..2 {
        assert_eq!(run("--device 0-1 --output-prefix out").stderr, "");
    }
    let trace = fs::read_to_string(path("out/l3_swimlane.json")).unwrap();
    assert!(trace.contains("rank1 / Worker View") && !path("out/rank1.old").exists());

    run("--output-prefix out/rank1/d0").tells(0, "");
    assert!(!path("out/l3_swimlane.json").exists());
    assert!(!path("out/rank1/d0/dispatch_identity.json").exists());
    (folder.run(&["critical-path", "out"])).tells(0, "a later one wrote rank1/d0");
    run("--device 0-1 --output-prefix out").tells(0, "");
    assert_eq!(folder.run(&["critical-path", "out"]).stderr, "");
}

#[test]
fn children_die_with_their_parent() {
    let folder = Folder::with(&[]);
    let line = "run synthetic --set tasks=9 --set kernel_ns=4000000000 --set shape=chain \
                --device 0-1 --sim-clusters 1 --log-level info";
    let mut command = folder.command(&words(line));
    let mut parent = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(parent.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("running synthetic")));

    let stat = |pid: &str| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let field = |pid: &str, at: usize| Some(words(stat(pid).rsplit_once(')')?.1)[at].to_owned());
    let all = fs::read_dir("/proc").unwrap().flatten();
    let mut children = Vec::from_iter(all.filter_map(|it| it.file_name().into_string().ok()));
    children.retain(|pid| field(pid, 1) == Some(parent.id().to_string()));
    assert_eq!(children.len(), 2);
    // The memory that they share has no name in any file system.
    let maps = fs::read_to_string(format!("/proc/{}/maps", children[0])).unwrap();
    assert!(maps.contains("/memfd:simpler") && !maps.contains("/dev/shm"));

    parent.kill().unwrap();
    parent.wait().unwrap();
    let deadline = Instant::now() + Duration::from_secs(20);
    while (children.iter()).any(|pid| field(pid, 0).is_some_and(|state| state != "Z")) {
        assert!(Instant::now() < deadline, "a child is left");
        thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(feature = "host-strace")]
#[test]
fn a_callers_own_span_is_drawn_within_the_task_that_it_ran_in() {
    use simpler::node::{Args, SubFunction, Worker};
    use simpler::{Diagnostics, LogLevel, Platform, Session, SessionConfig, Span};

    let folder = Folder::with(&[]);
    let mut config = SessionConfig::new(folder.0.path());
    config.diagnostics = Diagnostics::default();
    // A session's log has the spans at any level.
    simpler::set_log_level(LogLevel::Warn);
    let worker = Worker::new(Platform::A2a3Sim, &[]).unwrap();
    let session = Session::with_config(&worker, config).unwrap();
    let function = SubFunction::new("own", |_| {
        drop(Span::new("my.app", "parse").with("file name", "a=b"));
        Ok(())
    });
    (worker.run(|graph| graph.submit_sub(&function, Args::new()))).unwrap();
    assert_eq!(session.finish().unwrap().captures, 0);

    (folder.run(&words("strace-timing . --swimlane host.json"))).tells(0, "");
    let trace = fs::read(folder.0.path().join("host.json")).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let find = |name| events.iter().find(|it| it["name"] == name).unwrap();
    let [own, task] = ["ext.my_app.parse", "node.sub"].map(find);
    assert_eq!((&own["pid"], &own["tid"]), (&task["pid"], &task["tid"]));
    assert_eq!(own["args"]["file_name"], "a_b");
    let [own, task] = [own, task].map(|it| ["ts", "dur"].map(|key| it[key].as_f64().unwrap()));
    assert!(task[0] <= own[0] && own[0] + own[1] <= task[0] + task[1] + 0.001);
    let arrows = events.iter().filter(|it| it["ph"] == "s");
    assert_eq!(arrows.count(), 1);
}
