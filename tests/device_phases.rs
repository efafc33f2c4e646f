//! One predicate governs the device phases. It includes the process's log level, so this test has
//! a process to itself.

mod spy;

use std::sync::{Arc, Mutex};
use std::{fs, io};

use simpler::{Args, CallConfig, Callable, LogLevel, Worker, WorkerConfig};

use spy::{Call, Spied};

/// The allocations and copies of an empty run, and its log.
fn observe(level: LogLevel, device_strace: bool) -> (Vec<Call>, String) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let mut config = WorkerConfig::default();
    config.device_strace = device_strace;
    let seen = Arc::clone(&calls);
    let spied = Spied::new(move |call| {
        seen.lock()
            .unwrap()
            .extend((call != Call::Wait).then_some(call))
    });
    let worker = Worker::with_config(spied, config).unwrap();
    let callable = worker.register(Callable::new("empty", |_| Ok(()))).unwrap();
    simpler::set_log_level(level);
    let log = tempfile::NamedTempFile::new().unwrap();
    let stderr = rustix::io::dup(io::stderr()).unwrap();
    rustix::stdio::dup2_stderr(&log).unwrap();
    worker
        .run(&callable, Args::new(), &CallConfig::default())
        .unwrap();
    rustix::stdio::dup2_stderr(stderr).unwrap();
    (
        calls.lock().unwrap().clone(),
        fs::read_to_string(log).unwrap(),
    )
}

#[test]
fn no_transfer_is_left_when_device_phases_are_off() {
    let (quiet, no_log) = observe(LogLevel::Warn, true);
    let [Call::Allocate(_), .., Call::Write(_), Call::Read(counts)] = quiet[..] else {
        panic!("{quiet:?}");
    };
    // Staging, the arena and four heaps; then the launch image, the run's counts, and nothing else.
    assert_eq!((quiet.len(), no_log.as_str()), (8, ""));

    let (disabled, host_log) = observe(LogLevel::Timing, false);
    assert_eq!(disabled, quiet);
    assert_eq!(
        host_log.contains("name=chip.run "),
        cfg!(feature = "host-strace")
    );
    assert!(!host_log.contains("clk=dev"));

    let (enabled, log) = observe(LogLevel::Timing, true);
    if !cfg!(feature = "host-strace") {
        return assert_eq!((enabled, log), (quiet, no_log));
    }
    let buffer: usize = 16 + 416 * 4;
    assert_eq!(enabled[..7], quiet[..7]);
    assert_eq!(
        enabled[7..],
        [
            Call::Write(buffer),
            Call::Read(counts),
            Call::Read(16 + 160 * 4)
        ]
    );
    assert!(log.contains("name=chip.run.runner_run.device_wall ts=0 "));
}
