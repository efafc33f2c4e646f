//! Kernels and orchestration functions that never return, and who is blamed when others wait for them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use simpler::device::{Kernel, KernelFn, Orchestration, OrchestrationFn, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, Error, Platform, Stall, Status, Worker};

use crate::faults::{fail, one_task, vector_then_cube};
use crate::setups::{Setup, on_both_clocks};
use crate::{assert_says, increment, register, run_chain, run_on_zeros, worker_with};

fn impatient() -> Worker {
    worker_with(Platform::A2a3Sim, |config| {
        config.scheduler_timeout = Duration::from_millis(500)
    })
}

fn hang() -> Result {
    loop {
        thread::park();
    }
}

#[test]
fn a_hung_kernel_is_named_and_its_device_is_replaced() {
    let worker = impatient();
    let buffer = worker.upload(&[1u32], &[1]).unwrap();
    let error = fail(&worker, one_task, |_| hang());
    assert!(matches!(
        error,
        Error::Timeout {
            stall: Stall::Kernel,
            ..
        }
    ));
    assert_says(
        &error,
        &[
            "kernel \"subject\" has not returned in task t0 on core ",
            "SIMPLER_SCHEDULER_TIMEOUT_MS",
        ],
    );

    assert_says(
        &buffer.to_vec::<u32>().unwrap_err(),
        &["abandoned", "has not returned"],
    );
    let callable = register(&worker, one_task, increment);
    let stale = worker.run(
        &callable,
        Args::new().device(&buffer),
        &CallConfig::default(),
    );
    assert!(matches!(stale, Err(Error::DeviceLost { .. })));
}

#[test]
fn kernels_that_capture_every_thread_still_time_out() {
    let many = |o: &mut Orchestration| (0..200).try_for_each(|_| o.submit(&Task::aiv(0)).map(drop));
    assert_says(
        &fail(&impatient(), many, |_| hang()),
        &["has not returned", "0 of 200 tasks"],
    );
}

#[test]
fn a_hung_orchestration_times_out() {
    let error = fail(
        &impatient(),
        |o| one_task(o).and_then(|()| hang()),
        increment,
    );
    assert!(matches!(
        error,
        Error::Timeout {
            stall: Stall::Orchestration,
            ..
        }
    ));
    assert_says(&error, &["1 of 1 tasks have finished"]);
}

#[test]
fn a_kernel_that_wakes_after_its_worker_has_gone_finds_its_memory() {
    static RELEASED: AtomicBool = AtomicBool::new(false);
    static STORED: AtomicBool = AtomicBool::new(false);
    fn sleeper(k: &Kernel) -> Result {
        while !RELEASED.load(SeqCst) {
            thread::sleep(Duration::from_millis(5));
        }
        increment(k).map(|()| STORED.store(true, SeqCst))
    }
    fail(&impatient(), one_task, sleeper);
    RELEASED.store(true, SeqCst);
    let has_stored = |_| {
        thread::sleep(Duration::from_millis(10));
        STORED.load(SeqCst)
    };
    assert!((0..3000).any(has_stored));
}

#[test]
fn a_run_queued_behind_a_hung_one_fails_with_its_fault() {
    let worker = impatient();
    let config = CallConfig::default();
    let callable = register(&worker, |o| o.submit(&Task::aiv(0)).map(drop), |_| hang());
    let [first, second] = [(); 2].map(|()| worker.submit(&callable, Args::new(), &config).unwrap());
    assert_says(&second.wait().unwrap_err(), &["has not returned"]);
    assert_eq!(
        first.wait().unwrap_err().status(),
        Some(Status::SchedulerTimeout)
    );
    run_chain(&worker, 10, &config);
}

#[test]
fn a_finished_run_keeps_its_outputs_when_a_later_one_hangs() {
    let worker = impatient();
    let mut data = [6u32];
    let callable = register(&worker, one_task, increment);
    let args = Args::new().inout(&mut data, &[1]);
    let earlier = worker
        .submit(&callable, args, &CallConfig::default())
        .unwrap();
    fail(&worker, one_task, |_| hang());
    earlier.wait().unwrap();
    assert_eq!(data, [7]);
}

/// Calls `check` with an impatient worker of one cluster for each setup and clock. They mostly
/// sleep, so all run at once. Cores 0, 1 and 2 are the AIC and the two AIVs.
fn on_impatient(setups: &[Setup], check: impl Fn(&Worker) + Sync) {
    thread::scope(|scope| {
        for (setup, clock) in on_both_clocks(setups) {
            let worker = setup.worker(clock, |config| {
                config.scheduler_timeout = Duration::from_secs(1);
                config.clusters = Some(1);
            });
            let check = &check;
            let name = format!("{setup:?} {clock:?}");
            thread::Builder::new()
                .name(name)
                .spawn_scoped(scope, move || check(&worker))
                .unwrap();
        }
    });
}

/// Like [`fail`], with `cube` as function 0 and `vector` as function 1.
fn fail_pair(
    worker: &Worker,
    orchestration: OrchestrationFn,
    [cube, vector]: [KernelFn; 2],
) -> Error {
    let callable = Callable::new("pair", orchestration)
        .kernel(0, "cube", CoreKind::Aic, cube)
        .kernel(1, "vector", CoreKind::Aiv, vector);
    let config = CallConfig::default();
    let error = worker
        .run(&worker.register(callable).unwrap(), Args::new(), &config)
        .unwrap_err();
    run_chain(worker, 10, &config);
    error
}

fn one_mix(o: &mut Orchestration) -> Result {
    o.submit(&Task::mix(Some(0), Some(1), Some(1))).map(drop)
}

#[test]
fn every_scheduler_names_a_hung_kernel() {
    on_impatient(&Setup::MAIN, |worker| {
        let error = fail_pair(worker, vector_then_cube, [|_| hang(), |_| Ok(())]);
        assert_says(
            &error,
            &[
                "\"cube\" has not returned in task t1 on core 0",
                "1 of 2 tasks",
            ],
        );
    });
}

/// Where the cores schedule, this one is the scheduler too.
#[test]
fn a_kernel_that_hangs_the_first_vector_core_is_named() {
    on_impatient(&Setup::MAIN, |worker| {
        let two =
            |o: &mut Orchestration| (0..2).try_for_each(|_| o.submit(&Task::aiv(1)).map(drop));
        let first_hangs = |k: &Kernel| if k.lane() == 0 { hang() } else { Ok(()) };
        let error = fail_pair(worker, two, [|_| Ok(()), first_hangs]);
        assert_says(
            &error,
            &["\"vector\" has not returned in task t", "on core 1"],
        );
    });
}

#[test]
fn the_hung_lane_of_a_mix_task_is_the_one_named() {
    on_impatient(&[Setup::Streamed, Setup::HostBuilt], |worker| {
        let second_hangs = |k: &Kernel| if k.lane() == 1 { hang() } else { Ok(()) };
        let error = fail_pair(worker, one_mix, [|_| Ok(()), second_hangs]);
        assert_says(
            &error,
            &["\"vector\" has not returned in task t0 on core 2"],
        );
    });
}

#[test]
fn a_barrier_that_can_never_open_names_both_sides() {
    on_impatient(&[Setup::Streamed, Setup::HostBuilt], |worker| {
        let lanes = |o: &mut Orchestration| o.submit(&Task::mix(Some(0), None, Some(1))).map(drop);
        let error = fail_pair(
            worker,
            lanes,
            [|k| k.barrier().and_then(|()| k.barrier()), |k| k.barrier()],
        );
        let waits = "on core 0: deadlock: it waits at barrier 2 for the kernel on core 2";
        assert_says(&error, &["kernel \"cube\"", "task t0", waits]);
    });
}

#[test]
fn a_failed_lane_is_blamed_and_not_those_that_waited_for_it() {
    on_impatient(&[Setup::Streamed, Setup::HostBuilt], |worker| {
        let error = fail_pair(worker, one_mix, [|_| panic!("bad tile"), |k| k.barrier()]);
        assert_says(&error, &["kernel \"cube\"", "it panicked: bad tile"]);
    });
}

#[test]
fn an_orchestration_may_hang_or_panic_wherever_it_runs() {
    on_impatient(
        &[Setup::Streamed, Setup::Serial, Setup::OnCores],
        |worker| {
            let error = fail(worker, |o| one_task(o).and_then(|()| hang()), increment);
            assert_says(
                &error,
                &[
                    "the orchestration of \"test\" has not returned",
                    "of 1 tasks",
                ],
            );
            let error = fail(worker, |o| one_task(o).map(|()| panic!("lost")), increment);
            assert_says(&error, &["it panicked: lost", "status 9"]);
        },
    );
}

/// The first task lasts longer than the timeout, and the window fills behind it.
#[test]
fn a_long_spmd_task_under_backpressure_is_no_stall() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        o.scope(|o| o.submit(Task::aiv(0).inout(&data).blocks(64)).map(drop))?;
        (0..8).try_for_each(|_| o.scope(one_task))
    }
    fn slow(k: &Kernel) -> Result {
        if k.block_count() == 1 {
            return increment(k);
        }
        k.declare_cost(Duration::from_millis(40));
        thread::sleep(Duration::from_millis(40));
        Ok(())
    }
    on_impatient(&[Setup::Streamed], |worker| {
        let data = run_on_zeros(worker, orchestrate, slow, &crate::rings(4, 0, 0));
        assert_eq!(data.unwrap(), [8; 128]);
    });
}

#[test]
fn a_hung_lane_is_named_and_not_those_that_wait_for_it() {
    on_impatient(&[Setup::Streamed, Setup::HostBuilt], |worker| {
        let second_hangs = |k: &Kernel| if k.lane() == 1 { hang() } else { k.barrier() };
        let error = fail_pair(worker, one_mix, [|k| k.barrier(), second_hangs]);
        assert_says(
            &error,
            &["\"vector\" has not returned in task t0 on core 2"],
        );
    });
}
