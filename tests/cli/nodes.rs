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
        ("submit", 6),
        ("dispatch", 9),
        ("frame_submit", 6),
        ("accept", 6),
        ("sub", 3),
        ("complete", 9),
    ] {
        let found = run.stderr.matches(&format!(" name=node.{name} ")).count();
        assert_eq!(found, if has_markers { count } else { 0 }, "{name}");
    }
    for phase in ["wait", "drain", "dispatch"] {
        let name = format!(" name=node.sched.{phase} ");
        assert_eq!(run.stderr.contains(&name), has_markers, "{name}");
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
