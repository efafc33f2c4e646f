//! C++ that crashes or hangs costs one run, and nothing else.

use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use rustix::process::{Signal, getpid, kill_process};
use simpler::{
    Args, CallConfig, Callable, CallableHandle, DeviceBuffer, Error, Platform, Runtime, SimClock,
    Status, Worker, node,
};

use super::{CLOCKS, RUNTIMES, callable, line_of, setup, shared};
use crate::setups::{case, rerun, stderr_of_success};
use crate::{assert_says, run_chain, worker_with};

const FILE: &str = "crashes.cpp";
/// Each way's number, and what its error says.
const WAYS: [(u64, &str); 9] = [
    (1, "it crashed with SIGSEGV at address 0xdead00000"),
    (
        2,
        if cfg!(target_arch = "x86_64") {
            "SIGILL"
        } else {
            "SIGTRAP"
        },
    ),
    (3, "it called exit(3)"),
    (4, "SIGSEGV, as its stack of 16 MiB overflowed"),
    (5, "it crashed with SIGSEGV at address 0x0"),
    (6, "it crashed with SIGSEGV at address 0x5000"),
    (7, "it called abort (SIGABRT)"),
    (8, "it threw an exception (SIGABRT)"),
    (9, "its process ended with exit status 9"),
];
const HANG: u64 = 10;
const PRINT: u64 = 11;

/// A process that [`rerun`] has started takes the one that its parent has built.
fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| match case() {
        None => shared(FILE, "-g1"),
        Some(_) => Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{FILE}-g1.so")),
    });
    &LIBRARY
}

fn program() -> Callable {
    callable(library(), "two_tasks", library())
}

/// A worker with the program, and a buffer that it had before that.
struct Rig {
    worker: Worker,
    program: CallableHandle,
    kept: DeviceBuffer,
}

impl Rig {
    fn new(worker: Worker) -> Self {
        Self {
            kept: worker.upload(&[0f32, 5.0], &[2]).unwrap(),
            program: worker.register(program()).unwrap(),
            worker,
        }
    }

    fn args(&self, ways: [u64; 2]) -> Args<'_> {
        ways.into_iter()
            .fold(Args::new().device(&self.kept), Args::scalar)
    }

    fn run(&self, ways: [u64; 2], config: &CallConfig) -> simpler::Result<()> {
        self.worker
            .run(&self.program, self.args(ways), config)
            .map(drop)
    }

    fn fail(&self, ways: [u64; 2]) -> Error {
        self.run(ways, &CallConfig::default()).unwrap_err()
    }

    #[track_caller]
    fn assert_works(&self) {
        let before = self.kept.to_vec::<f32>().unwrap()[0];
        self.run([0, 0], &CallConfig::default()).unwrap();
        assert_eq!(self.kept.to_vec::<f32>().unwrap(), [before + 2.0, 5.0]);
    }

    /// Cancels a run whose kernel hangs, whether or not that has begun.
    fn cancel_a_hang(&self) {
        let config = CallConfig::default();
        let mut run = (self
            .worker
            .submit(&self.program, self.args([0, HANG]), &config))
        .unwrap();
        run.wait_timeout(Duration::from_millis(30));
        self.worker.cancel();
        assert_says(&run.wait().unwrap_err(), &["cancelled"]);
    }
}

#[test]
fn each_crash_is_named_with_its_line_and_the_worker_goes_on() {
    for (runtime, clock) in RUNTIMES.into_iter().zip(CLOCKS.into_iter().rev()) {
        let rig = Rig::new(setup(runtime, clock));
        for (way, words) in WAYS {
            let line = match way {
                9 => String::new(),
                _ => line_of(FILE, &format!("// way {way}")),
            };
            let error = rig.fail([0, way]);
            assert_says(
                &error,
                &["kernel \"first\" failed", "t1 (\"second\")", words, &line],
            );
            assert_eq!(error.status(), Some(Status::KernelFault));
            let error = rig.fail([way, 0]);
            assert_says(
                &error,
                &["orchestration of \"two_tasks\" failed", words, &line],
            );
        }
        rig.assert_works();
        run_chain(&rig.worker, 100, &CallConfig::default());
    }
}

#[test]
fn an_orchestration_reaches_tensors_and_buffers_through_their_addresses() {
    let config = CallConfig::default();
    for runtime in RUNTIMES {
        let worker = setup(runtime, SimClock::Wall);
        let mut buffer = worker.upload(&[0u64], &[1]).unwrap();
        let [direct, locate] = ["direct", "locate"].map(|entry| {
            // SAFETY: they touch only the memory that they are given.
            let callable = unsafe { Callable::from_library(entry, library(), entry) };
            worker.register(callable).unwrap()
        });
        // The first buffer is older than any child, and each round has new memory.
        for len in [1, 1 << 15, 1 << 16] {
            (worker.run(&locate, Args::new().device(&buffer), &config)).unwrap();
            let address = buffer.to_vec::<u64>().unwrap()[0];
            buffer.write(0, &[u64::from(3f32.to_bits())]).unwrap();
            let mut data = vec![4f32; len];
            let args = Args::new().inout(&mut data, &[len]).scalar(address);
            worker.run(&direct, args, &config).unwrap();
            assert_eq!((data[0], buffer.to_vec::<u64>().unwrap()[0]), (7.0, 0));
            buffer = worker.upload(&[0u64], &[1]).unwrap();
        }
    }
}

#[test]
fn a_hung_kernel_or_orchestration_is_killed_and_the_buffers_stay() {
    let hang = |runtime, ways, words| {
        let rig = Rig::new(worker_with(Platform::A2a3Sim, |it| {
            it.runtime = runtime;
            it.scheduler_timeout = Duration::from_millis(100);
        }));
        // A slow machine may time out before the code has begun to hang.
        let is_named = (0..100).any(|_| rig.fail(ways).to_string().contains(words));
        assert!(is_named, "{words}");
        assert_eq!(rig.kept.to_vec::<f32>().unwrap()[1], 5.0);
        assert!((0..100).any(|_| rig.run([0, 0], &CallConfig::default()).is_ok()));
    };
    let orchestration = "the orchestration of \"two_tasks\" has not returned";
    thread::scope(|scope| {
        for runtime in RUNTIMES {
            scope.spawn(move || hang(runtime, [0, HANG], "kernel \"first\" has not returned"));
            scope.spawn(move || hang(runtime, [HANG, 0], orchestration));
        }
    });
}

#[test]
fn a_crash_spares_the_runs_before_and_behind_it() {
    for (runtime, ways) in RUNTIMES.into_iter().zip([[0, 1], [1, 0]]) {
        let rig = Rig::new(setup(runtime, SimClock::Wall));
        let mut data = [[0f32]; 3];
        let runs = data
            .iter_mut()
            .zip([[0, 0], ways, [0, 0]])
            .map(|(data, ways)| {
                let args = ways
                    .into_iter()
                    .fold(Args::new().inout(data, &[1]), Args::scalar);
                rig.worker
                    .submit(&rig.program, args, &CallConfig::default())
            });
        let ended = Vec::from_iter(runs).into_iter().map(|run| run?.wait());
        assert!(ended.map(|it| it.is_ok()).eq([true, false, true]));
        assert_eq!(data, [[2.0], [0.0], [2.0]]);
    }
}

#[cfg(feature = "dfx")]
#[test]
fn the_capture_of_a_run_that_crashed_says_so() {
    for (runtime, ways) in RUNTIMES.into_iter().zip([[0, 1], [1, 0]]) {
        let folder = tempfile::tempdir().unwrap();
        let config = crate::setups::swimlane_into(folder.path());
        let rig = Rig::new(setup(runtime, SimClock::Virtual));
        rig.run(ways, &config).unwrap_err();
        let manifest = fs::read_to_string(folder.path().join("capture.json")).unwrap();
        assert!(manifest.contains("it crashed with SIGSEGV"), "{manifest}");
    }
}

#[test]
fn a_crash_at_level_3_fails_its_task_and_keeps_the_chip() {
    let worker = crate::nodes::node_with(1, |_| {});
    let pids = worker.pids();
    let function = node::ChipFunction::new(program()).unwrap();
    let data = node::Tensor::from_slice(&[0f32], &[1]).unwrap();
    let run = |way: u64| {
        let args = node::Args::new().inout(&data).scalar(0u64).scalar(way);
        worker.run(|graph| graph.submit(&function, 0, args, &CallConfig::default()))
    };
    let line = line_of(FILE, "// way 1");
    assert_says(
        &run(1).unwrap_err(),
        &["on rank 0", "kernel \"first\"", "SIGSEGV", &line],
    );
    run(0).unwrap();
    assert_eq!(
        (data.to_vec::<f32>().unwrap(), worker.pids()),
        (vec![2.0], pids)
    );
}

#[test]
fn a_constructor_that_crashes_refuses_its_library() {
    let folder = tempfile::tempdir().unwrap();
    let bad = folder.path().join("bad.so");
    // The same library, but its mark is a folder that exists.
    let mut contents = fs::read(library()).unwrap();
    let at = memchr::memmem::find(&contents, b"/no such mark").unwrap();
    contents[at..at + 2].copy_from_slice(b"/\0");
    fs::write(&bad, contents).unwrap();
    for runtime in RUNTIMES {
        let rig = Rig::new(setup(runtime, SimClock::Wall));
        for callable in [
            callable(&bad, "two_tasks", library()),
            callable(library(), "two_tasks", &bad),
        ] {
            let words = [
                "bad.so failed at",
                &line_of(FILE, "// at load"),
                "being loaded",
                "SIGSEGV",
            ];
            assert_says(&rig.worker.register(callable).unwrap_err(), &words);
        }
        rig.assert_works();
    }
}

#[test]
fn a_kernel_prints_to_wherever_the_output_now_goes() {
    library();
    if case().is_none() {
        return drop(stderr_of_success(rerun(0)));
    }
    let rig = Rig::new(setup(Runtime::default(), SimClock::Wall));
    let terminal = io::stdout().as_fd().try_clone_to_owned().unwrap();
    for _ in 0..2 {
        let mut file = tempfile::tempfile().unwrap();
        rustix::stdio::dup2_stdout(&file).unwrap();
        let result = rig.run([0, PRINT], &CallConfig::default());
        rustix::stdio::dup2_stdout(&terminal).unwrap();
        result.unwrap();
        let mut text = String::new();
        file.rewind()
            .and_then(|()| file.read_to_string(&mut text))
            .unwrap();
        assert_eq!(text, "from the kernel\nand a part of a line");
    }
}

#[test]
fn a_pipe_that_the_program_closes_is_not_kept_open() {
    library();
    if case().is_none() {
        return drop(stderr_of_success(rerun(0)));
    }
    let (mut reader, writer) = io::pipe().unwrap();
    // As C makes one: it is not closed by `exec`.
    rustix::io::fcntl_setfd(&writer, rustix::io::FdFlags::empty()).unwrap();
    rustix::io::ioctl_fionbio(&reader, true).unwrap();
    let rig = Rig::new(setup(Runtime::HostBuildGraph, SimClock::Wall));
    drop(writer);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    rig.assert_works();
}

/// The state and the parent of a process.
fn state_of(pid: &str) -> Option<(String, u32)> {
    let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

fn children() -> Vec<String> {
    let names = fs::read_dir("/proc").unwrap().flatten();
    let names = names.filter_map(|it| it.file_name().into_string().ok());
    names
        .filter(|pid| state_of(pid).is_some_and(|it| it.1 == process::id()))
        .collect()
}

fn eventually(condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() && start.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(2));
    }
    condition()
}

#[test]
fn no_process_outlives_a_parent_that_is_killed() {
    library();
    if case().is_some() {
        let rig = Rig::new(setup(Runtime::HostBuildGraph, SimClock::Wall));
        let config = CallConfig::default();
        let _run = rig
            .worker
            .submit(&rig.program, rig.args([0, HANG]), &config);
        eprint!("{}", children().join(" "));
        kill_process(getpid(), Signal::KILL).unwrap();
    }
    let pids = String::from_utf8(rerun(0).stderr).unwrap();
    assert_eq!(pids.split(' ').count(), 2, "{pids}");
    let is_dead = |pid| state_of(pid).is_none_or(|it| it.0 == "Z");
    assert!(eventually(|| pids.split(' ').all(is_dead)));
}

/// Threads, descriptors and children; and KiB of private and of shared memory.
fn holdings() -> ([usize; 3], [u64; 2]) {
    let entries = |folder| fs::read_dir(folder).unwrap().flatten().map(|it| it.path());
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let private = (status.lines()).find_map(|it| it.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    let is_shared =
        |it: &PathBuf| fs::read_link(it).is_ok_and(|it| it.to_string_lossy().contains("memfd:"));
    let shared = entries("/proc/self/fd").filter(is_shared);
    let shared = shared
        .map(|it| fs::metadata(it).unwrap().blocks() / 2)
        .sum();
    let [threads, files] = ["/proc/self/task", "/proc/self/fd"].map(|it| entries(it).count());
    (
        [threads, files, children().len()],
        [private.unwrap().trim().parse().unwrap(), shared],
    )
}

#[test]
fn a_hundred_crashes_and_hangs_leave_nothing_behind() {
    library();
    if case().is_none() {
        return drop(stderr_of_success(rerun(0)));
    }
    let rigs = RUNTIMES.map(|runtime| Rig::new(setup(runtime, SimClock::Wall)));
    let mut random = fastrand::Rng::with_seed(16);
    let mut fail = |count| {
        for round in 0..count {
            let rig = &rigs[round % 2];
            let (way, words) = WAYS[random.usize(..WAYS.len())];
            match round % 33 {
                0 | 1 if round < 40 => rig.cancel_a_hang(),
                _ if random.bool() => assert_says(&rig.fail([0, way]), &[words]),
                _ => assert_says(&rig.fail([way, 0]), &[words]),
            }
        }
        rigs.iter().for_each(Rig::assert_works);
    };
    fail(8);
    // Each worker has a process for its launches, and one has another for its orchestration.
    let (before, memory) = holdings();
    assert_eq!(before[2], 3);
    fail(100);
    let is_flat = || {
        holdings()
            .0
            .into_iter()
            .zip(before)
            .all(|(now, then)| now <= then)
    };
    assert!(eventually(is_flat), "{before:?} to {:?}", holdings());
    let grown = holdings().1;
    assert!(
        (0..2).all(|it| grown[it] < memory[it] + 2048),
        "{memory:?} to {grown:?} KiB"
    );
    drop(rigs);
    assert!(
        eventually(|| children().is_empty() && holdings().1[1] == 0),
        "{:?}",
        holdings()
    );
}
