//! `simpler`, `simpler list` and `simpler run`.

use std::fs;
use std::path::PathBuf;

use crate::{Folder, Outcome};

impl Folder {
    fn empty() -> Self {
        Self::with(&[])
    }

    /// Runs a command line whose words hold no spaces.
    fn simpler(&self, line: &str) -> Outcome {
        self.run(&line.split_whitespace().collect::<Vec<_>>())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Writes a version 1 .npy file.
    fn npy(
        &self,
        name: &str,
        (descr, fortran): (&str, &str),
        shape: &str,
        data: impl IntoIterator<Item = u8>,
    ) {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({shape}), }}");
        let start = b"\x93NUMPY\x01\x00\x76\x00"
            .iter()
            .copied()
            .chain(format!("{header:<117}\n").into_bytes());
        fs::write(self.path(name), Vec::from_iter(start.chain(data))).unwrap();
    }

    fn floats(&self, name: &str, shape: &str, values: impl IntoIterator<Item = f32>) {
        self.npy(
            name,
            ("<f4", "False"),
            shape,
            values.into_iter().flat_map(f32::to_le_bytes),
        );
    }

    fn ints(&self, name: &str, shape: &str, values: &[i64]) {
        self.npy(
            name,
            ("<i8", "False"),
            shape,
            values.iter().flat_map(|x| x.to_le_bytes()),
        );
    }

    /// The values of a float32 .npy file, after checking its shape.
    fn read_floats(&self, name: &str, shape: &str) -> Vec<f32> {
        let bytes = fs::read(self.path(name)).unwrap();
        let (header, data) = bytes.split_at(10 + usize::from(bytes[8]));
        assert!(String::from_utf8_lossy(header).contains(&format!("'shape': ({shape})")));
        data.as_chunks()
            .0
            .iter()
            .copied()
            .map(f32::from_le_bytes)
            .collect()
    }
}

impl Outcome {
    #[track_caller]
    fn is_correct(&self) {
        assert!(
            self.code == 0 && self.stdout.contains("result    correct"),
            "{}{}",
            self.stdout,
            self.stderr
        );
    }
}

#[test]
#[cfg(all(feature = "dfx", feature = "host-strace"))]
fn the_bare_command_leaves_a_trace_with_a_slice_for_every_task() {
    let folder = Folder::empty();
    let [first, _] = [(); 2].map(|()| folder.simpler(""));
    first.is_correct();
    assert!(
        first
            .stderr
            .starts_with("note: running on the simulator, since ")
            && first.stderr.lines().count() == 1
            && first.stdout.lines().count() < 40,
        "{}",
        first.stderr
    );
    let runs = folder.names_in("outputs");
    assert_eq!(runs.len(), 2);
    let run = format!("outputs/{}", runs[0]);
    let files = [
        "capture.json",
        "chip_swimlane_records.json",
        "deps.json",
        "merged_swimlane.json",
        "name_map.json",
        "pmu.csv",
        "report.html",
        "run.log",
        "scope_stats",
    ];
    assert_eq!(folder.names_in(&run), files);

    let trace = fs::read(folder.path(&format!("{run}/merged_swimlane.json"))).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let slices = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["ph"] == "X" && it["pid"] == 4);
    let names: Vec<_> = slices
        .map(|slice| slice["name"].as_str().unwrap().split('(').next().unwrap())
        .collect();
    let count = |wanted| names.iter().filter(|name| **name == wanted).count();
    assert_eq!(
        [
            "qk_matmul",
            "softmax",
            "pv_matmul",
            "online_update",
            "alloc"
        ]
        .map(count),
        [32, 32, 32, 32, 4]
    );
    assert!(
        folder
            .simpler(&format!("strace-timing {run}"))
            .stdout
            .contains("device_wall")
    );
}

#[test]
fn every_workload_is_right_on_both_chips_and_at_odd_sizes() {
    let folder = Folder::empty();
    for line in [
        "vector",
        "vector --set size=0",
        "vector --set size=4099",
        "matmul --set m=33 --set k=70 --set n=17 --set tile=16",
        "matmul --set m=3 --set k=0 --set n=5",
        "matmul --set m=0 --set k=2 --set n=0",
        "paged-attention --set batch=1 --set dim=16 --set block=16 --set context=33",
        "paged_attention --set batch=3 --set heads=3 --set dim=5 --set block=7 --set context=50 --ring-task-window 8",
        "paged-attention --set context=0",
        "paged-attention --set batch=0",
        "paged-attention --set heads=0",
        "synthetic --set shape=chain --set tasks=2000",
        "synthetic --set shape=independent --set tasks=2000",
        "synthetic --set shape=stencil --set width=7 --set tasks=1000 --set kernel_ns=3000",
        "synthetic --set shape=random --set tasks=2000 --ring-task-window 16 --ring-dep-pool 4",
        "synthetic --set tasks=0",
    ] {
        let recorded = match cfg!(feature = "dfx") {
            true => "a5sim --enable-chip-swimlane --enable-dep-gen --output-prefix records",
            false => "a5sim",
        };
        for platform in [
            "a2a3sim",
            "a5sim --aicpu-thread-num 2 --sim-clusters 1",
            recorded,
        ] {
            folder
                .simpler(&format!("run {line} --platform {platform}"))
                .is_correct();
        }
    }
    assert!(!folder.path("outputs").exists());
}

#[test]
fn list_names_every_workload_and_port() {
    let outcome = Folder::empty().simpler("list");
    for word in ["vector:", "matmul:", "paged-attention:", "synthetic:"] {
        assert!(outcome.stdout.contains(word));
    }
    outcome.prints("--input b= FLOAT32 [k, n]");
}

#[test]
fn matmul_reads_files_as_numpy_writes_them() {
    let (folder, (m, k, n)) = (Folder::empty(), (19, 37, 21));
    let (a, b) = (
        |i: u8, j: u8| f64::from((i + 2 * j) % 7),
        |i: u8, j: u8| f32::from((3 * i + j) % 5),
    );
    let by_column = (0..k).flat_map(|j| (0..m).flat_map(move |i| a(i, j).to_be_bytes()));
    folder.npy("A.npy", (">f8", "True"), "19, 37", by_column);
    folder.floats(
        "B.npy",
        "37, 21",
        (0..k).flat_map(|i| (0..n).map(move |j| b(i, j))),
    );
    let outcome = folder.simpler(
        "run matmul --input a=A.npy --input b=B.npy --save c=C.npy --save c=C.safetensors",
    );
    outcome.is_correct();
    for note in ["Fortran", "big-endian", "float64"] {
        outcome.tells(0, note);
    }
    let product = |i, j| (0..k).map(|x| a(i, x) as f32 * b(x, j)).sum::<f32>();
    let expected: Vec<_> = (0..m)
        .flat_map(|i| (0..n).map(move |j| product(i, j)))
        .collect();
    assert_eq!(folder.read_floats("C.npy", "19, 21"), expected);

    folder
        .simpler("run vector --input a=C.safetensors --input b=C.npy --save f=F.npy")
        .is_correct();
    let f = expected
        .iter()
        .map(|c| (2.0 * c + 1.0) * (2.0 * c + 2.0) + 2.0 * c);
    assert_eq!(folder.read_floats("F.npy", "19, 21"), Vec::from_iter(f));
}

#[test]
fn honest_rounding_and_overflow_are_not_called_wrong() {
    let (folder, line) = (
        Folder::empty(),
        "run matmul --input a=a.npy --input b=b.npy --set tile=16",
    );
    for (value, len) in [(0.1, 400_000), (3e38, 32)] {
        let sign = |at: usize| if value > 1.0 && at >= 16 { -1.0 } else { 1.0 };
        folder.floats(
            "a.npy",
            &format!("1, {len}"),
            (0..len).map(|at| value * sign(at)),
        );
        folder.floats("b.npy", &format!("{len}, 1"), vec![1.0; len]);
        folder.simpler(line).is_correct();
    }
}

/// With a zero query every position weighs the same, so the result is the mean of the values.
#[test]
fn attention_follows_the_block_table_and_the_lengths() {
    let folder = Folder::empty();
    folder.floats("q.npy", "3, 1, 1", [0.0; 3]);
    folder.floats("v.npy", "3, 2, 1", [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
    folder.ints("table.npy", "3, 2", &[2, 0, 1, -1, -1, -1]);
    folder.ints("lens.npy", "3,", &[4, 1, 0]);
    let line = "run paged-attention --input query=q.npy --input value_cache=v.npy \
                --input block_table=table.npy --input context_lens=lens.npy --save out=out.npy";
    folder.simpler(line).is_correct();
    assert_eq!(folder.read_floats("out.npy", "3, 1, 1"), [12.75, 4.0, 0.0]);

    folder.ints("lens.npy", "3,", &[4, 3, 0]);
    folder
        .simpler(line)
        .tells(1, "block_table[1, 1] is -1, but the caches have 3 blocks");
    folder.ints("lens.npy", "3,", &[5, 1, 0]);
    folder
        .simpler(line)
        .tells(1, "context_lens[0] is 5, but block_table has 2 pages of 2");
}

#[test]
fn bad_input_gets_one_message_before_any_device_work() {
    let folder = Folder::with(&[("file", &"")]);
    folder.floats("a.npy", "2, 3", [0.0; 6]);
    folder.floats("cut.npy", "2, 3", [0.0; 5]);
    folder.floats("row.npy", "3,", [0.0; 3]);
    folder.ints("int.npy", "1, 1", &[1]);
    for (line, code, message) in [
        (
            "matmul --input a=a.npy --input b=a.npy",
            1,
            "makes k = 2, but input a (a.npy), of shape [2, 3], makes k = 3",
        ),
        (
            "matmul --input a=a.npy --set m=9",
            1,
            "makes m = 2, but --set makes m = 9",
        ),
        (
            "matmul --input a=row.npy",
            1,
            "has shape [3], but must be [m, k]",
        ),
        ("matmul --input a=int.npy", 1, "int.npy"),
        ("matmul --input a=cut.npy", 1, "cut.npy"),
        ("matmul --input a=none.npy", 1, "none.npy"),
        (
            "matmul --input x=a.npy",
            2,
            "no \"x\" for --input; it has a, b",
        ),
        ("matmul --input a=a.npy --input a=a.npy", 2, "names a twice"),
        (
            "matmul --set rows=3",
            2,
            "no \"rows\" for --set; it has m, k, n, tile",
        ),
        ("matmul --set m=-1", 2, "m is \"-1\""),
        ("matmul --set tile=20", 2, "multiple of 16"),
        ("matmul --save d=d.npy", 2, "no \"d\" for --save"),
        ("matmul --save c=c.txt", 1, "c.txt"),
        ("matmul --save c=none/c.npy", 1, "cannot write none/c.npy"),
        ("synthetic --set shape=ring", 2, "one of chain, independent"),
        ("synthetic --set width=0", 2, "at least 1"),
        ("vector --ring-task-window 12", 2, "--ring-task-window"),
        ("vector --ring-heap 1023", 2, "--ring-heap"),
        ("vector --ring-dep-pool 4,4,3,4", 2, "is 3 for ring 2"),
        ("vector --aicpu-thread-num 9", 2, "--aicpu-thread-num"),
        (
            "paged-attention --platform a2a3",
            1,
            "use --platform a2a3sim",
        ),
        #[cfg(feature = "dfx")]
        (
            "vector --enable-dep-gen --output-prefix file/x",
            1,
            "cannot write file/x",
        ),
    ] {
        let outcome = folder.simpler(&format!("run {line}"));
        outcome.tells(code, message);
        let is_notice = |line: &&str| line.starts_with("note: running on the simulator");
        assert_eq!(
            (
                outcome.stderr.lines().skip_while(is_notice).count(),
                &*outcome.stdout
            ),
            (1, ""),
            "{}",
            outcome.stderr
        );
    }
    assert!(!folder.names_in(".").contains(&"outputs".to_owned()));
    folder
        .simpler("run matmull")
        .tells(2, "a similar value exists: 'matmul'");
}

#[test]
fn a_ring_that_is_too_small_says_what_to_raise() {
    let outcome = Folder::empty().simpler("run vector --ring-heap 128KiB");
    outcome.tells(
        1,
        "needs at least 192 KiB of heap but ring 1 holds 128 KiB; raise --ring-heap",
    );
    Folder::empty()
        .simpler("run vector --ring-heap 192KiB")
        .is_correct();
}

#[test]
fn a_hung_kernel_does_not_keep_the_process_alive() {
    let folder = Folder::empty();
    let mut command = folder.command(&["run", "synthetic", "--set", "kernel_ns=4000000000"]);
    let outcome = crate::outcome(command.env("SIMPLER_SCHEDULER_TIMEOUT_MS", "200"));
    outcome.tells(
        1,
        "nothing moved for 200ms: kernel \"step\" has not returned",
    );
}

#[test]
#[cfg(feature = "host-strace")]
fn rounds_turn_diagnostics_off_and_feed_the_rounds_table() {
    let folder = Folder::empty();
    let outcome = folder.simpler("run synthetic --set tasks=50 --rounds 3 --enable-chip-swimlane");
    outcome.is_correct();
    outcome.tells(0, "diagnostics are off");
    assert_eq!(folder.names_in("."), [""; 0]);
    fs::write(folder.path("log"), outcome.stderr).unwrap();
    let table = folder.simpler("strace-timing log --rounds-table").stdout;
    assert!(
        table.contains("[3/3]") && table.contains("Avg Sched: "),
        "{table}"
    );
}

#[cfg(feature = "host-strace")]
mod markers {
    use super::*;

    fn field<'a>(line: &'a str, key: &str) -> &'a str {
        line.split(' ')
            .find_map(|word| word.strip_prefix(key))
            .unwrap()
    }

    #[test]
    fn a_run_logs_an_anchor_and_then_nested_spans() {
        let log = Folder::empty()
            .simpler("run vector --platform a5sim")
            .stderr;
        let (anchor, spans) = log.split_once('\n').unwrap();
        assert!(anchor.contains("[TIMING] clock_anchor: [CLOCK_ANCHOR] v=1 pid="));
        let leaves: Vec<_> = spans
            .lines()
            .map(|line| field(line, "name=").rsplit('.').next().unwrap())
            .collect();
        let expected = "args prebuilt bind runner_run device_wall preamble graph_build config_validate \
                        arena_wire post_orch orch sched validate claim_release run";
        assert_eq!(leaves.join(" "), expected);

        let interval = |leaf: &str| {
            let line = spans
                .lines()
                .nth(leaves.iter().position(|it| *it == leaf).unwrap())
                .unwrap();
            let [ts, dur] = ["ts=", "dur="].map(|key| field(line, key).parse::<u64>().unwrap());
            (ts, ts + dur)
        };
        for (outer, inner) in [
            ("run", "bind"),
            ("bind", "args"),
            ("run", "validate"),
            ("graph_build", "orch"),
            ("graph_build", "sched"),
        ] {
            assert!(
                [
                    interval(outer).0,
                    interval(inner).0,
                    interval(inner).1,
                    interval(outer).1
                ]
                .is_sorted()
            );
        }
        assert!(interval("preamble").1 <= interval("graph_build").0);
        assert!(interval("device_wall").1 <= interval("runner_run").1 - interval("runner_run").0);
    }

    #[test]
    fn the_hid_is_the_callables_in_every_process() {
        let hid = |line| {
            let log = Folder::empty().simpler(line).stderr;
            field(log.lines().last().unwrap(), "hid=").to_owned()
        };
        assert_eq!(
            hid("run vector"),
            hid("run vector --set size=8 --platform a5sim")
        );
        assert_ne!(hid("run vector"), hid("run synthetic"));
    }

    #[test]
    fn the_level_and_the_variable_silence_them() {
        let folder = Folder::empty();
        assert_eq!(
            folder
                .simpler("run vector --platform a2a3sim --log-level warn")
                .stderr,
            ""
        );
        folder
            .simpler("run vector --log-level info")
            .tells(0, "[INFO] simpler::session::cases: ");
        let mut command = folder.command(&["run", "vector"]);
        let log = crate::outcome(command.env("SIMPLER_DEVICE_STRACE_ENABLE", "0")).stderr;
        assert!(log.contains("name=chip.run.runner_run ") && !log.contains("clk=dev"));
    }

    #[test]
    fn processes_that_share_a_pipe_tear_no_record() {
        let (folder, (reader, writer)) = (Folder::empty(), std::io::pipe().unwrap());
        let start = |_| {
            let mut command = folder.command(&[
                "run",
                "vector",
                "--set",
                "size=8",
                "--platform",
                "a2a3sim",
                "--rounds",
                "300",
            ]);
            command
                .stdout(std::process::Stdio::null())
                .stderr(writer.try_clone().unwrap())
                .spawn()
                .unwrap()
        };
        let children = [0; 4].map(start);
        drop(writer);
        let log = std::io::read_to_string(reader).unwrap();
        assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 4]);
        assert!(log.lines().all(|line| line.starts_with("[mono_ns=") && line.matches("[mono_ns=").count() == 1));
        assert_eq!(log.matches("name=chip.run ").count(), 1200);
    }
}

#[test]
fn a_timing_only_run_takes_the_time_of_a_full_one() {
    let folder = Folder::with(&[]);
    for case in [
        "matmul --set m=256 --set k=256 --set n=256",
        "paged_attention",
    ] {
        let run = |flag: &str| {
            let line = format!("run {case} {flag}");
            folder.run(&Vec::from_iter(line.split_whitespace()))
        };
        let full = run("--sim-clock virtual").stdout;
        let timed = run("--timing-only");
        timed.prints(full.lines().find(|it| it.starts_with("time ")).unwrap());
        timed.prints("result not checked");
        assert!(full.contains("correct") && !timed.stdout.contains("correct"));
    }
}

#[test]
fn only_the_a5s_model_is_called_not_calibrated() {
    for (platform, is_called) in [("a2a3sim", false), ("a5sim", true)] {
        let run =
            Folder::with(&[]).run(&["run", "vector", "--timing-only", "--platform", platform]);
        run.prints("result not checked");
        assert_eq!(run.stdout.contains("not calibrated"), is_called);
    }
}
