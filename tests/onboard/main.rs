//! The onboard backend and the real device images, against the stand-in for CANN.
//!
//! CANN is loaded once in a process, and the stand-in reads its settings then. So a test of the API
//! runs itself again as a child, with those settings. The stand-in fails that child at its exit if
//! it has broken a rule or leaked.
#![cfg(all(
    feature = "onboard",
    feature = "sim",
    feature = "dfx",
    feature = "host-strace"
))]

mod aicpu;
mod api;
mod capture;
mod chips;
mod cli;
mod code;
mod drivers;
mod host_data;
mod kernel_flags;
mod locks;
mod pmu;
mod self_test;
mod sources;
mod sweep;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use simpler::{
    Args, CallConfig, Callable, CallableHandle, CoreKind, Platform, Worker, WorkerConfig,
};
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CHILD: &str = "ONBOARD_TEST_CHILD";

/// The stand-in's home and the images, both built on first use. `SIMPLER_TEST_IMAGES` names a folder
/// of images to take instead.
static BUILT: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    let names = ["ASCEND_HOME_PATH", "SIMPLER_IMAGES_PATH"];
    if env::var_os(CHILD).is_some() {
        return names.map(|name| env::var_os(name).unwrap().into());
    }
    let mut script = Command::new(format!("{ROOT}/scripts/with-fake-cann.sh"));
    script
        .env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"))
        .env(
            names[1],
            env::var_os("SIMPLER_TEST_IMAGES").unwrap_or_default(),
        );
    let found = succeed(script.arg("printenv").args(names));
    let mut lines = found.lines();
    names.map(|_| lines.next().unwrap().into())
});

fn images() -> &'static Path {
    &BUILT[1]
}

/// The architecture of the stand-in's device.
fn device_arch() -> String {
    env::var("FAKE_CANN_DEVICE_ARCH").unwrap_or(env::consts::ARCH.into())
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A machine with NPUs, and a folder to work in.
struct Machine {
    folder: TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

/// What a command did.
struct Ran {
    code: Option<i32>,
    /// Its stdout, then its stderr.
    text: String,
    /// The stand-in's log.
    calls: String,
}

impl Machine {
    fn new(soc: &str) -> Self {
        let machine = Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        let log = machine.path("calls.log");
        let locks = machine.path("locks");
        (machine
            .with("ASCEND_HOME_PATH", &BUILT[0])
            .with("SIMPLER_IMAGES_PATH", images()))
        .with("FAKE_CANN_SOC", soc)
        .with("FAKE_CANN_LOG", log)
        .with("SIMPLER_LOCK_PATH", locks)
    }

    fn by_route(soc: &str, has_rts: bool) -> Self {
        let home = BUILT[0].join(if has_rts { "" } else { "acl-only" });
        Self::new(soc).with("ASCEND_HOME_PATH", home)
    }

    fn with(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run(&self, command: &mut Command) -> Ran {
        fs::write(self.path("calls.log"), "").unwrap();
        let output = command
            .current_dir(&self.folder)
            .envs(self.variables.clone())
            .output()
            .unwrap();
        Ran {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
            calls: fs::read_to_string(self.path("calls.log")).unwrap(),
        }
    }

    fn simpler(&self, words: &str) -> Ran {
        self.run(Command::new(env!("CARGO_BIN_EXE_simpler")).args(words.split_whitespace()))
    }

    /// Runs the test of this name on the machine, which must pass.
    #[track_caller]
    fn child(&self, test: &str) -> Ran {
        let mut command = Command::new(env::current_exe().unwrap());
        let ran = self.run(
            command
                .args(["--exact", test, "--nocapture", "--include-ignored"])
                .env(CHILD, "1"),
        );
        ran.says(0, "1 passed");
        ran
    }
}

fn is_child() -> bool {
    let is_child = env::var_os(CHILD).is_some();
    if is_child {
        env_logger::Builder::new()
            .filter_level(log::LevelFilter::Warn)
            .init();
        simpler::set_log_level(simpler::LogLevel::Warn);
    }
    is_child
}

/// Runs `body` in a child on `machine`. Only the parent gets a result.
#[track_caller]
fn on(machine: impl FnOnce() -> Machine, body: impl FnOnce()) -> Option<Ran> {
    if is_child() {
        body();
        return None;
    }
    Some(machine().child(thread::current().name().unwrap()))
}

impl Ran {
    #[track_caller]
    fn says(&self, code: i32, expected: &str) -> &Self {
        assert!(
            self.code == Some(code) && self.text.contains(expected),
            "{:?}, no {expected:?} in\n{}",
            self.code,
            self.text
        );
        self
    }

    fn count(&self, call: &str) -> usize {
        self.calls
            .lines()
            .filter(|line| line.starts_with(call))
            .count()
    }
}

/// The chip of the machine that this child is on.
fn platform() -> Platform {
    match &*env::var("FAKE_CANN_SOC").unwrap() {
        "a5" => Platform::A5,
        _ => Platform::A2a3,
    }
}

/// Timeouts in order, of which the scheduler's is `millis`.
fn impatient(millis: u64) -> WorkerConfig {
    let mut config = WorkerConfig::default();
    [
        config.scheduler_timeout,
        config.op_timeout,
        config.stream_timeout,
    ] = [0, 1000, 1600].map(|more| Duration::from_millis(millis + more));
    config
}

fn built_in_kernel(name: &str) -> PathBuf {
    images().join(format!("{}/vector/{name}.elf", platform()))
}

/// The `vector` workload, with another file in place of its first kernel.
fn vector_with(add: PathBuf) -> Callable {
    // SAFETY: whatever these files do, they do it in the stand-in's own process.
    unsafe {
        Callable::from_library(
            "vector",
            images().join("aicpu/workloads.so"),
            "simpler_vector",
        )
        .kernel_file(0, "add", CoreKind::Aiv, add)
        .kernel_file(
            1,
            "add_scalar",
            CoreKind::Aiv,
            built_in_kernel("add_scalar"),
        )
        .kernel_file(2, "mul", CoreKind::Aiv, built_in_kernel("mul"))
    }
}

fn vector() -> Callable {
    vector_with(built_in_kernel("add"))
}

/// Runs `vector`. If that succeeds, its result must be right.
fn run_vector(
    worker: &Worker,
    vector: &CallableHandle,
    config: &CallConfig,
) -> simpler::Result<()> {
    let a = [1f32, -3., 0.5];
    let b = [2f32, 1., 4.];
    let mut f = [0f32; 3];
    worker.run(
        vector,
        Args::new()
            .input(&a, &[3])
            .input(&b, &[3])
            .output(&mut f, &[3]),
        config,
    )?;
    assert_eq!(f, [23., -2., 40.25]);
    Ok(())
}

#[track_caller]
fn assert_works(worker: &Worker) {
    run_vector(
        worker,
        &worker.register(vector()).unwrap(),
        &CallConfig::default(),
    )
    .unwrap();
}
