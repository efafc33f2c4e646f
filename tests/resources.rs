//! What a long-lived process holds. The counts are the whole process's, so one test runs at a time:
//! the short one, or with `--ignored` the long one.

use std::time::Duration;
use std::{fs, thread};

use simpler::device::{Orchestration, Task};
use simpler::{Args, CallConfig, Callable, LogLevel, Platform, Worker};

fn entries(folder: &str) -> usize {
    fs::read_dir(folder).unwrap().count()
}

/// Threads, descriptors and mappings; and resident KiB.
fn holdings() -> ([usize; 3], usize) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    let mappings = fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .count();
    (
        [
            entries("/proc/self/task"),
            entries("/proc/self/fd"),
            mappings,
        ],
        resident.unwrap().trim().parse().unwrap(),
    )
}

/// The state and the count of context switches of each of our threads.
fn activity() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let ours = statuses.filter(|status| status.starts_with("Name:\tsimpler-"));
    let wanted = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
    ours.map(|status| status.lines().filter(wanted).collect())
        .collect()
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    (0..3000).any(|_| {
        thread::sleep(Duration::from_millis(20));
        condition()
    })
}

#[test]
fn runs_leave_nothing_behind_and_an_idle_worker_sleeps() {
    #[cfg(target_arch = "x86_64")]
    has_no_entry_for_a_child();
    leaves_nothing_behind(10_000);
}

/// This program has only Rust kernels, so a linker that can drops all that would take it over.
#[cfg(target_arch = "x86_64")]
fn has_no_entry_for_a_child() {
    let program = fs::read("/proc/self/exe").unwrap();
    // Word by word, so that they are not found in this function.
    let has = |words: &[&str]| memchr::memmem::find(&program, words.join(" ").as_bytes()).is_some();
    assert!(!has(&["Linker:", "LLD"]) || !has(&["cannot", "serve", "its", "parent"]));
}

#[test]
#[ignore = "ten times as long, which CI runs"]
fn a_hundred_thousand_runs_leave_nothing_behind() {
    leaves_nothing_behind(100_000);
}

fn leaves_nothing_behind(runs: u32) {
    simpler::set_log_level(LogLevel::Warn);
    let ([threads, descriptors, _], _) = holdings();
    let worker = Worker::new(Platform::A2a3Sim).unwrap();
    let config = CallConfig::default();
    let bad = |o: &mut Orchestration| o.submit(&Task::aiv(0)).map(drop);
    let run = |round: u32| {
        let vector = worker
            .register(Callable::from(simpler_workloads::vector::PROGRAM))
            .unwrap();
        let a = worker.upload(&[2f32; 16], &[16]).unwrap();
        let b = [3f32; 16];
        let mut f = [0f32; 16];
        let args = Args::new()
            .device(&a)
            .input(&b, &[16])
            .output(&mut f, &[16]);
        if round.is_multiple_of(10) {
            let bad = worker.register(Callable::new("bad", bad)).unwrap();
            worker.run(&bad, Args::new(), &config).unwrap_err();
            worker
                .submit(&vector, args, &config)
                .unwrap()
                .wait()
                .unwrap();
        } else {
            worker.run(&vector, args, &config).unwrap();
        }
        assert_eq!(f, [47.0; 16]);
    };

    (0..1000).for_each(run);
    let (before, resident) = holdings();
    (0..runs).for_each(run);
    let (after, now_resident) = holdings();
    assert_eq!(after[..2], before[..2]);
    assert!(after[2] <= before[2] + 8, "{before:?} to {after:?}");
    assert!(
        now_resident < resident + 1024,
        "{resident} to {now_resident} KiB"
    );

    assert!(eventually(|| activity()
        .iter()
        .all(|thread| thread.contains("sleeping"))));
    let asleep = activity();
    thread::sleep(Duration::from_millis(300));
    assert!(asleep.len() >= 3);
    assert_eq!(activity(), asleep);

    drop(worker);
    assert!(eventually(|| holdings().0[..2] == [threads, descriptors]));
}
