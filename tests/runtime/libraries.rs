//! Kernels and orchestration in C and C++, from the sources in `libraries/`.

mod crashes;
mod layouts;
mod loading;
mod tiles;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use simpler::{
    Args, CallConfig, Callable, CoreKind, Error, Outcome, Platform, Runtime, SimClock, Worker,
};

use crate::{assert_says, worker, worker_with};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FLAGS: &str =
    "-shared -fPIC -Wall -Wextra -Werror -Wl,--wrap=abort,--wrap=__assert_fail,--wrap=__cxa_throw";

/// Builds `source` with the flags that docs/guides/cpp.md gives.
fn compile(source: &Path, library: &Path, flags: &[&str]) {
    let is_c = source.extension().is_some_and(|end| end == "c");
    let mut command = Command::new(if is_c { "cc" } else { "c++" });
    command.args(FLAGS.split(' ')).args(flags).current_dir(ROOT);
    command
        .args(["-Iinclude", "-Iinclude/peer", "-o"])
        .args([library, source]);
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn source(name: &str) -> PathBuf {
    Path::new("tests/runtime/libraries").join(name)
}

/// A library that several tests use. It appears by rename, as another test process may be reading it.
fn shared(name: &str, flag: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let scratch = tempfile::tempdir_in(folder).unwrap();
    let built = scratch.path().join("built");
    let library = folder.join(format!("{name}{flag}.so"));
    compile(&source(name), &built, &[flag]);
    fs::rename(built, &library).unwrap();
    library
}

static GRAPHS: LazyLock<PathBuf> = LazyLock::new(|| shared("graphs.c", "-O2"));
static SCALE: LazyLock<PathBuf> = LazyLock::new(|| shared("scale.c", "-D__DAV_VEC__"));
static PARTS: LazyLock<[PathBuf; 2]> =
    LazyLock::new(|| ["-D__DAV_CUBE__", "-D__DAV_VEC__"].map(|flag| shared("parts.c", flag)));
static PEER_GRAPHS: LazyLock<PathBuf> = LazyLock::new(|| shared("peer_graphs.cpp", "-O2"));
static PEER_KERNEL: LazyLock<PathBuf> = LazyLock::new(|| shared("peer_kernel.cpp", "-O2"));

/// `entry` of `library`, with `kernel` as function 0.
fn callable(library: &Path, entry: &str, kernel: &Path) -> Callable {
    // SAFETY: these sources touch only their tasks' tensors.
    unsafe {
        Callable::from_library(entry, library, entry).kernel_file(0, "first", CoreKind::Aiv, kernel)
    }
}

/// Runs `callable` on the numbers from 0 to 15.
fn run(
    worker: &Worker,
    callable: Callable,
    scalar: impl simpler::Element,
) -> Result<(Vec<f32>, Outcome), Error> {
    let mut data: Vec<_> = (0..16u8).map(f32::from).collect();
    let args = Args::new().inout(&mut data, &[16]).scalar(scalar);
    let outcome = worker.run(&worker.register(callable)?, args, &CallConfig::default())?;
    Ok((data, outcome))
}

fn setup(runtime: Runtime, clock: SimClock) -> Worker {
    worker_with(Platform::A2a3Sim, |it| {
        (it.runtime, it.sim_clock) = (runtime, clock)
    })
}

const RUNTIMES: [Runtime; 2] = [Runtime::TensormapAndRingbuffer, Runtime::HostBuildGraph];
const CLOCKS: [SimClock; 2] = [SimClock::Wall, SimClock::Virtual];

/// A worker for each runtime and clock, and one with no child, as only that models the AICPUs' cache.
fn setups() -> impl Iterator<Item = Worker> {
    RUNTIMES.into_iter().flat_map(|runtime| {
        let in_process = worker_with(Platform::A2a3Sim, |it| {
            it.runtime = runtime;
            it.sim_clock = SimClock::Virtual;
            it.in_process = true;
        });
        let in_children = CLOCKS.map(|clock| setup(runtime, clock));
        in_children.into_iter().chain([in_process])
    })
}

fn expected(value: impl Fn(u8, f32) -> f32) -> Vec<f32> {
    (0..16).map(|index| value(index, index.into())).collect()
}

/// `file:line` of the line of a source that has `text`.
fn line_of(name: &str, text: &str) -> String {
    let lines = fs::read_to_string(Path::new(ROOT).join(source(name))).unwrap();
    format!(
        "{name}:{}",
        1 + lines.lines().position(|it| it.contains(text)).unwrap()
    )
}

#[test]
fn c_makes_views_on_both_runtimes_and_clocks() {
    for worker in setups() {
        let (data, _) = run(&worker, callable(&GRAPHS, "views", &SCALE), 10f32).unwrap();
        assert_eq!(
            data,
            expected(|index, x| if [5, 7, 9, 11].contains(&index) {
                10.0 * x
            } else {
                x
            })
        );
    }
}

#[cfg(feature = "dfx")]
#[test]
fn c_and_cpp_label_their_tasks_and_tensors() {
    for runtime in RUNTIMES {
        let worker = setup(runtime, SimClock::Wall);
        for (library, name) in [(&GRAPHS, "graphs.c"), (&PEER_GRAPHS, "peer_graphs.cpp")] {
            let folder = tempfile::tempdir().unwrap();
            let mut config = CallConfig::default();
            config.enable_dep_gen = true;
            config.output_prefix = folder.path().into();
            let callable = worker.register(callable(library, "labels", &SCALE));
            let mut data = [0f32];
            let args = Args::new().inout(&mut data, &[1]).scalar(0);
            let error = worker.run(&callable.unwrap(), args, &config).unwrap_err();
            assert_says(&error, &["task \"Xm_head\u{fffd}\": "]);

            let deps = fs::read(folder.path().join("deps.json")).unwrap();
            let tasks = &serde_json::from_slice::<serde_json::Value>(&deps).unwrap()["tasks"];
            assert_eq!(tasks[0]["label"], "lm_head\u{fffd}");
            assert_eq!(tasks[0]["args"][0]["label"], "state");
            let site = line_of(name, "// labelled");
            assert_eq!(tasks[0]["site"], format!("tests/runtime/libraries/{site}"));
            assert!(tasks[1].is_object() && tasks[1]["label"].is_null());
        }
    }
}

#[test]
fn c_reads_writes_fills_and_gates() {
    let (data, _) = run(&worker(), callable(&GRAPHS, "elements", &SCALE), 0).unwrap();
    assert_eq!(
        data,
        expected(|index, x| if index == 0 { 42.0 } else { 2.0 * x })
    );
}

#[test]
fn the_lanes_of_a_block_share_memory_that_each_run_clears() {
    // SAFETY: as in `callable`.
    let mix = unsafe {
        callable(&GRAPHS, "mix", &SCALE)
            .kernel_file(1, "cube", CoreKind::Aic, &PARTS[0])
            .kernel_file(2, "vector", CoreKind::Aiv, &PARTS[1])
    };
    for worker in setups() {
        for _ in 0..2 {
            let (data, _) = run(&worker, mix.clone(), 0).unwrap();
            assert_eq!(
                data[..9],
                [400, 401, 410, 411, 420, 421, 430, 431, 8].map(|it: u16| f32::from(it))
            );
        }
    }
}

#[test]
fn a_c_kernel_declares_its_cost() {
    let worker = setup(RUNTIMES[0], SimClock::Virtual);
    let (_, outcome) = run(&worker, callable(&GRAPHS, "views", &SCALE), 1f32).unwrap();
    let time = outcome.virtual_time.unwrap();
    assert!(
        (Duration::from_millis(5)..Duration::from_millis(6)).contains(&time),
        "{time:?}"
    );
}

#[test]
fn the_peers_api_runs_on_both_runtimes_and_clocks() {
    for worker in setups() {
        let graph = callable(&PEER_GRAPHS, "aicpu_orchestration_entry", &PEER_KERNEL);
        let (data, outcome) = run(&worker, graph, 0).unwrap();
        assert_eq!(
            data,
            expected(|index, x| [x + 600.0, x + 6.0, x + 5.0, 12.5][usize::from(index / 4)])
        );
        assert_eq!(outcome.tasks, 302 + 6 + 5 + 2);
    }
}

#[test]
fn a_reference_to_an_output_lasts_as_long_as_its_bytes() {
    let worker = setup(RUNTIMES[0], SimClock::Virtual);
    let layers = callable(&PEER_GRAPHS, "layers", &PEER_KERNEL);
    let (data, _) = run(&worker, layers.clone(), 1).unwrap();
    assert_eq!(data, expected(|_, x| x + 1.0));
    let layers = worker.register(layers).unwrap();
    let run_small = |uses_first: u64| {
        let mut data = expected(|_, x| x);
        let args = Args::new().inout(&mut data, &[16]).scalar(uses_first);
        (worker.run(&layers, args, &crate::rings(0, 4096, 0))).map(|_| data)
    };
    assert_eq!(run_small(0).unwrap(), expected(|_, x| x + 2000.0));
    for way in [1, 2] {
        assert_says(&run_small(way).unwrap_err(), &["given to another output"]);
    }
}

#[test]
fn a_tensor_made_from_an_address_is_ordered_as_the_memory_there() {
    for worker in setups() {
        let alias = callable(&PEER_GRAPHS, "alias", &PEER_KERNEL);
        let (data, _) = run(&worker, alias.clone(), 0).unwrap();
        assert_eq!(
            data,
            expected(|index, x| x + if index < 8 { 1.0 } else { 3.0 })
        );
    }
}

#[test]
fn an_orchestration_can_wait_in_a_loop_of_its_own() {
    for clock in CLOCKS {
        let (data, _) = run(
            &setup(RUNTIMES[0], clock),
            callable(&PEER_GRAPHS, "poll", &PEER_KERNEL),
            0,
        )
        .unwrap();
        assert_eq!(data, expected(|_, x| x + 6.0));
    }
}

/// Each mistake in turn must give its words, at the line of `file` that has its code if any.
fn assert_mistakes(mistake: &Callable, cases: &[(&str, &str, &str)]) {
    for worker in RUNTIMES.map(|runtime| setup(runtime, SimClock::Wall)) {
        for (which, &(words, file, code)) in cases.iter().enumerate() {
            let error = run(&worker, mistake.clone(), which as u64).unwrap_err();
            assert_says(&error, &[words]);
            if !code.is_empty() {
                assert_says(&error, &[&line_of(file, code)]);
            }
        }
        run(&worker, callable(&GRAPHS, "views", &SCALE), 1f32).unwrap();
    }
}

#[test]
fn mistakes_in_c_are_named_with_their_line() {
    let file = "graphs.c";
    let submit = "// mistake";
    let cases = [
        ("no kernel with function id 77", file, submit),
        ("function id 0 is not an AIC kernel", file, submit),
        (
            "asked for tensor 1, but the number given is 1",
            file,
            "which == 2",
        ),
        (
            "cannot view [8] at [9] of a tensor that is FLOAT32 [16]",
            file,
            "which == 3",
        ),
        (
            "an assertion failed: which != 4 (SIGABRT)",
            file,
            "which != 4",
        ),
        ("it called abort", "", ""),
        ("6 is too many", file, "which == 6"),
        ("at most 32 tensors", file, submit),
        ("a tensor has 0 dimensions", file, submit),
        ("ended a scope that it had not begun", "", ""),
        (
            "took args[1] for a scalar, but the task has 1 tensors and 0 scalars",
            "",
            "",
        ),
        (
            "took args[0] for a tensor, but the task has 0 tensors",
            "",
            "",
        ),
        ("from 1 to 32767 blocks", file, submit),
        (
            "null pointer is given for 7 dependencies (status 5",
            file,
            submit,
        ),
        ("a tensor is a null pointer (status 5", file, submit),
        (
            "null pointer is given for 1 dimensions (status 5",
            file,
            "which == 15",
        ),
        (
            "null pointer is given for 2 dimensions (status 5",
            file,
            "which == 16",
        ),
        (
            "null pointer is given for 1 dimensions (status 5",
            file,
            "which == 17",
        ),
        ("null pointer is given for 3 dimensions (status 5", "", ""),
        (
            "a predicate's element is a null pointer (status 5",
            file,
            submit,
        ),
        (
            "null pointer is given for 1 tensor (status 5",
            file,
            "which == 20",
        ),
    ];
    assert_mistakes(&callable(&GRAPHS, "mistake", &SCALE), &cases);
}

#[test]
fn mistakes_in_cpp_are_named_with_their_line() {
    let file = "peer_graphs.cpp";
    let cases = [
        ("it threw an exception: no plan", "", ""),
        ("case 1 (status 5", file, "which == 1"),
        ("an assertion failed: which != 2", file, "which != 2"),
        ("null pointer is given for 2 dependencies (status 5", "", ""),
        ("not given: the task has 1 tensors and 0 scalars", "", ""),
        ("not given: the task has 1 tensors and 2 scalars", "", ""),
        ("it threw an exception: no such tile", "", ""),
        ("kernel \"first\"", "", ""),
        (
            "an assertion failed: args[3] != 8",
            "peer_kernel.cpp",
            "assert(args",
        ),
        ("null pointer is given for 3 scalars (status 5", "", ""),
        ("null pointer is given for 4 scalars (status 5", "", ""),
        (
            "null pointer is given for 2 dimensions (status 5",
            file,
            "which == 11",
        ),
        (
            "null pointer is given for 5 outputs (status 5",
            file,
            "which == 12",
        ),
        (
            "null pointer is given for 1 strides (status 5",
            file,
            "which == 13",
        ),
        (
            "null pointer is given for 3 dimensions (status 5",
            file,
            "which == 14",
        ),
        (
            "null pointer is given for 1 dimensions (status 5",
            file,
            "which == 15",
        ),
        ("null pointer is given for 4 dimensions (status 5", "", ""),
        ("data is at a null pointer (status 5", file, "which == 17"),
    ];
    assert_mistakes(&callable(&PEER_GRAPHS, "mistake", &PEER_KERNEL), &cases);
}

#[test]
fn too_few_arguments_for_the_config_function_fail_the_run() {
    let worker = worker();
    let graph = callable(&PEER_GRAPHS, "aicpu_orchestration_entry", &PEER_KERNEL);
    let error = worker.run(
        &worker.register(graph).unwrap(),
        Args::new().scalar(1),
        &CallConfig::default(),
    );
    assert_says(
        &error.unwrap_err(),
        &["expects 2 arguments, but the run has 0 tensors and 1 scalars"],
    );
}
