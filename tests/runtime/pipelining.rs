//! One run is prepared while the one before it executes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, SimClock, Status};

use crate::setups::{Setup, on_both_clocks};
use crate::{increment, register};

fn one_task(o: &mut Orchestration) -> Result {
    o.submit(Task::aiv(0).inout(&o.tensor(0)?)).map(drop)
}

fn until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(feature = "host-strace")]
#[test]
fn spans_show_each_bind_inside_the_run_before() {
    use std::sync::atomic::AtomicU32;

    use crate::setups::{case, rerun, stderr_of_success};

    static STARTED: AtomicU32 = AtomicU32::new(0);
    static RELEASED: AtomicU32 = AtomicU32::new(0);
    fn held(_: &Kernel) -> Result {
        let run = STARTED.fetch_add(1, SeqCst);
        until(|| RELEASED.load(SeqCst) > run);
        Ok(())
    }
    if let Some(case) = case() {
        let worker = Setup::MAIN[case].worker(SimClock::Wall, |_| {});
        let callable = register(&worker, |o| o.submit(&Task::aiv(0)).map(drop), held);
        simpler::set_log_level(simpler::LogLevel::Timing);
        let submit = || {
            worker
                .submit(&callable, Args::new(), &CallConfig::default())
                .unwrap()
        };
        let mut running = submit();
        for run in 1..=4 {
            until(|| STARTED.load(SeqCst) == run);
            let next = (run < 4).then(submit);
            RELEASED.store(run, SeqCst);
            running.wait().unwrap();
            let Some(next) = next else { break };
            running = next;
        }
        return;
    }
    for case in 0..Setup::MAIN.len() {
        let log = stderr_of_success(rerun(case));
        let field = |inv: u64, name: &str, key: &str| -> u64 {
            let wanted = [format!(" inv={inv} "), format!(" name=chip.run{name} ")];
            let line = log
                .lines()
                .find(|line| wanted.iter().all(|it| line.contains(it)))
                .expect(&log);
            line.split(' ')
                .find_map(|word| word.strip_prefix(key))
                .expect(line)
                .parse()
                .unwrap()
        };
        let span =
            |inv, name| field(inv, name, "ts=")..field(inv, name, "ts=") + field(inv, name, "dur=");
        for inv in 1..4 {
            let running = span(inv, ".runner_run");
            let bind = span(inv + 1, ".bind");
            assert!(
                running.start <= bind.start && bind.end <= running.end,
                "{log}"
            );
            assert!(
                span(inv, ".claim_release").end <= span(inv + 1, ".runner_run").start,
                "{log}"
            );
        }
        let identities =
            [1, 2, 3, 4].map(|inv| ["slot_id=", "generation="].map(|key| field(inv, "", key)));
        assert_eq!(identities, [[0, 1], [1, 1], [0, 2], [1, 2]]);
    }
}

#[test]
fn a_failed_prepare_does_not_wait_for_the_run_ahead() {
    static RELEASED: AtomicBool = AtomicBool::new(false);
    fn held(k: &Kernel) -> Result {
        until(|| RELEASED.load(SeqCst));
        increment(k)
    }
    let worker = Setup::HostBuilt.worker(SimClock::Wall, |_| {});
    let config = CallConfig::default();
    let mut data = [1u32];
    let good = register(&worker, one_task, held);
    let bad = register(&worker, |o| o.submit(&Task::aiv(9)).map(drop), held);
    let mut ahead = worker
        .submit(&good, Args::new().inout(&mut data, &[1]), &config)
        .unwrap();
    let error = worker.submit(&bad, Args::new(), &config).unwrap_err();
    assert_eq!(
        (error.status(), ahead.is_done()),
        (Some(Status::InvalidArgs), false)
    );
    RELEASED.store(true, SeqCst);
    ahead.wait().unwrap();
    worker
        .run(&good, Args::new().inout(&mut data, &[1]), &config)
        .unwrap();
    assert_eq!(data, [3]);
}

#[test]
fn an_orchestration_sees_what_the_run_ahead_leaves_in_a_device_buffer() {
    fn double_then_add(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        let doubled = 2 * o.read::<u32>(&data, &[0])?;
        o.write(&data, &[0], doubled).and_then(|()| one_task(o))
    }
    fn slow(k: &Kernel) -> Result {
        thread::sleep(Duration::from_millis(5));
        increment(k)
    }
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let worker = setup.worker(clock, |_| {});
        let callable = register(&worker, double_then_add, slow);
        let buffer = worker.upload(&[0u32], &[1]).unwrap();
        let runs = [(); 5].map(|()| {
            worker.submit(
                &callable,
                Args::new().device(&buffer),
                &CallConfig::default(),
            )
        });
        runs.into_iter()
            .for_each(|run| assert_eq!(run.unwrap().wait().unwrap().tasks, 1));
        assert_eq!(buffer.to_vec::<u32>().unwrap(), [0b11111]);
    }
}

#[cfg(feature = "dfx")]
#[test]
fn a_device_buffer_passes_from_run_to_run_uncopied() {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use simpler::{DataType, Runtime, Worker, WorkerConfig};

    use crate::spy::{Call, Spied};

    const LEN: usize = 1 << 20;
    simpler::set_log_level(simpler::LogLevel::Null);
    for runtime in [Runtime::TensormapAndRingbuffer, Runtime::HostBuildGraph] {
        let copied = Arc::new(AtomicUsize::new(0));
        let mut config = WorkerConfig::default();
        config.runtime = runtime;
        let total = Arc::clone(&copied);
        let spied = Spied::new(move |call| {
            if let Call::Read(bytes) | Call::Write(bytes) = call {
                total.fetch_add(bytes, SeqCst);
            }
        });
        let worker = Worker::with_config(spied, config).unwrap();
        let buffer = worker.zeros(DataType::Uint32, &[LEN]).unwrap();
        let callable = register(&worker, one_task, |k| {
            let last = k.tensor(0)?.slice(0, LEN - 1..LEN)?;
            k.store(&last, &[k.load::<u32>(&last)?[0] + 1])
        });
        copied.store(0, SeqCst);
        let runs = [(); 3].map(|()| {
            worker.submit(
                &callable,
                Args::new().device(&buffer),
                &CallConfig::default(),
            )
        });
        runs.into_iter()
            .for_each(|run| assert_eq!(run.unwrap().wait().unwrap().tasks, 1));
        assert!(copied.load(SeqCst) < LEN, "{copied:?} bytes were copied");
        assert_eq!(buffer.to_vec::<u32>().unwrap()[LEN - 1], 3);
    }
}
