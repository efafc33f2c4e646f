//! Kernels and orchestration functions that fail, panic or crash.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use simpler::device::{self, Kernel, KernelFn, Orchestration, OrchestrationFn, Result, Task};
use simpler::{
    Args, CallConfig, Callable, CoreKind, DataType, Error, Platform, Status, TaskId, Worker,
};

use crate::setups::{Setup, on_both_clocks};
use crate::{assert_says, increment, register, run_chain, run_on_zeros, worker, worker_with};

pub(crate) fn one_task(o: &mut Orchestration) -> Result {
    let data = o.tensor(0)?;
    o.submit(Task::aiv(0).inout(&data)).map(drop)
}

pub(crate) fn vector_then_cube(o: &mut Orchestration) -> Result {
    let first = o.submit(&Task::aiv(1))?.id();
    o.submit(Task::aic(0).after([first])).map(drop)
}

/// Returns the error, after checking that the same worker runs the next job.
pub(crate) fn fail(worker: &Worker, orchestration: OrchestrationFn, kernel: KernelFn) -> Error {
    let error = run_on_zeros(worker, orchestration, kernel, &CallConfig::default()).unwrap_err();
    run_chain(worker, 10, &CallConfig::default());
    error
}

#[test]
fn a_panicking_kernel_is_named_and_its_consumers_never_run() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    fn second_panics(k: &Kernel) -> Result {
        assert!(CALLS.fetch_add(1, SeqCst) == 0, "bad tile {}", 7);
        increment(k)
    }
    let worker = worker();
    let callable = register(
        &worker,
        |o| (0..5).try_for_each(|_| one_task(o)),
        second_panics,
    );
    let mut data = [40u32];
    let error = worker
        .run(
            &callable,
            Args::new().inout(&mut data, &[1]),
            &CallConfig::default(),
        )
        .unwrap_err();
    assert_says(
        &error,
        &["kernel \"subject\"", "task t1", "it panicked: bad tile 7"],
    );
    assert_eq!(
        (error.status(), CALLS.load(SeqCst), data),
        (Some(Status::KernelFault), 2, [40])
    );
    run_chain(&worker, 10, &CallConfig::default());
}

/// With one AIC, the second task is posted behind the first while that is still running.
#[test]
fn a_task_behind_a_failed_one_does_not_pass_for_its_end() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    fn fails_late(_: &Kernel) -> Result {
        CALLS.fetch_add(1, SeqCst);
        thread::sleep(Duration::from_millis(100));
        Err(device::Error::new("late"))
    }
    let worker = worker_with(Platform::A2a3Sim, |config| config.clusters = Some(1));
    let two = |o: &mut Orchestration| (0..2).try_for_each(|_| o.submit(&Task::aic(0)).map(drop));
    let callable = Callable::new("two", two).kernel(0, "first", CoreKind::Aic, fails_late);
    let error = worker.run(
        &worker.register(callable).unwrap(),
        Args::new(),
        &CallConfig::default(),
    );
    assert_says(&error.unwrap_err(), &["task t0", "late"]);
    assert_eq!(CALLS.load(SeqCst), 1);
}

#[test]
fn a_kernel_that_misuses_its_arguments_is_told_how() {
    let worker = worker();
    let cases: [(KernelFn, &str); 6] = [
        (
            |k| k.load::<f32>(&k.tensor(0)?).map(drop),
            "128 FLOAT32 elements does not match a tensor that is UINT32 [128]",
        ),
        (
            |k| k.store(&k.tensor(0)?, &[1u32; 129]),
            "a tile of 129 UINT32",
        ),
        (
            |k| k.tensor(1).map(drop),
            "asked for tensor 1, but the number given is 1",
        ),
        (|k| k.scalar::<u8>(0).map(drop), "asked for scalar 0"),
        (|k| k.tile::<u64>(usize::MAX).map(drop), "left on the core"),
        (
            |k| k.tensor(0)?.slice(0, 100..200).map(drop),
            "cannot slice 100..200",
        ),
    ];
    for (kernel, message) in cases {
        assert_says(
            &fail(&worker, one_task, kernel),
            &[message, "at tests/runtime/faults.rs:"],
        );
    }
    let as_integer = |o: &mut Orchestration| o.submit(Task::aiv(0).scalar(1u8).scalar(3)).map(drop);
    let error = fail(&worker, as_integer, |k| k.scalar::<f32>(1).map(drop));
    assert_says(&error, &["scalar 1 as FLOAT32, but it was given as INT32"]);
    let as_input = |o: &mut Orchestration| o.submit(Task::aiv(0).input(&o.tensor(0)?)).map(drop);
    assert_says(&fail(&worker, as_input, increment), &["added as an input"]);
}

#[test]
fn an_orchestration_that_misuses_the_runtime_is_told_how() {
    fn nest(o: &mut Orchestration) -> Result {
        o.scope(nest)
    }
    fn crowd(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        let mut task = Task::aiv(0);
        for _ in 0..33 {
            task.input(&data);
        }
        o.submit(&task).map(drop)
    }
    let worker = worker();
    let cases: [(OrchestrationFn, &str); 10] = [
        (
            |o| o.submit(&Task::aiv(5)).map(drop),
            "no kernel with function id 5",
        ),
        (
            |o| o.submit(&Task::aiv(u16::MAX)).map(drop),
            "no kernel with function id 65535",
        ),
        (
            |o| o.submit(&Task::aic(0)).map(drop),
            "function id 0 is not an AIC kernel",
        ),
        (
            |o| o.submit(&Task::allocation()).map(drop),
            "an allocation takes new outputs",
        ),
        (
            |o| {
                o.submit(Task::aiv(0).output(DataType::Uint8, &[]))
                    .map(drop)
            },
            "1 to 5 dimensions",
        ),
        (
            |o| o.submit(Task::aiv(0).after([TaskId::new(0, 0)])).map(drop),
            "t0 is not an earlier task",
        ),
        (
            |o| {
                let mut task = Task::aiv(0);
                for value in 0..17 {
                    task.scalar(value);
                }
                o.submit(&task).map(drop)
            },
            "at most 16 scalars",
        ),
        (
            |o| o.tensors::<2>().map(drop),
            "asked for 2 tensors, but the number given is 1",
        ),
        (crowd, "at most 32 tensors"),
        (nest, "at most 64 scopes"),
    ];
    for (orchestration, message) in cases {
        let error = fail(&worker, orchestration, increment);
        assert_says(&error, &[message, "at tests/runtime/faults.rs:"]);
        assert_eq!(error.status(), Some(Status::InvalidArgs));
    }
}

#[test]
fn an_orchestration_may_fail_or_panic() {
    let worker = worker();
    let error = fail(
        &worker,
        |_| Err(device::Error::new("no such mode")),
        increment,
    );
    assert_says(
        &error,
        &["orchestration of \"test\"", "no such mode", "status 9"],
    );
    let error = fail(&worker, |o| one_task(o).map(|()| panic!("lost")), increment);
    assert_says(&error, &["it panicked: lost"]);
}

#[test]
fn an_ignored_error_still_fails_the_run() {
    fn careless(o: &mut Orchestration) -> Result {
        let _ = o.submit(&Task::aiv(9));
        assert!(one_task(o).is_err());
        Ok(())
    }
    assert_says(&fail(&worker(), careless, increment), &["function id 9"]);
}

#[test]
fn a_c_kernel_of_the_program_that_crashes_costs_one_run() {
    unsafe extern "C" fn stray(_: *mut u64) {
        // SAFETY: none; its process exists to fault here, on a page that is never mapped.
        unsafe { std::ptr::without_provenance_mut::<u64>(8).write_volatile(1) }
    }
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        let callable =
            Callable::new("crash", vector_then_cube).kernel(1, "fine", CoreKind::Aiv, |_| Ok(()));
        // SAFETY: as in `stray`.
        let callable = unsafe { callable.c_kernel(0, "culprit", CoreKind::Aic, stray) };
        let worker = setup.worker(clock, |config| config.clusters = Some(1));
        let callable = worker.register(callable).unwrap();
        let result = worker.run(&callable, Args::new(), &CallConfig::default());
        let words = "kernel \"culprit\" failed in task t1 on core 0: it crashed with SIGSEGV at address 0x8";
        assert_says(&result.unwrap_err(), &[words]);
        run_chain(&worker, 10, &CallConfig::default());
    }
}

#[test]
fn where_no_task_runs_during_orchestration_a_wait_blames_the_mode() {
    fn many(o: &mut Orchestration) -> Result {
        (0..20).try_for_each(|_| o.scope(one_task))
    }
    fn bulky(o: &mut Orchestration) -> Result {
        (0..3).try_for_each(|_| {
            o.scope(|o| {
                o.submit(Task::aiv(0).output(DataType::Uint32, &[256]))
                    .map(drop)
            })
        })
    }
    fn tangled(o: &mut Orchestration) -> Result {
        let mut earlier = Vec::new();
        for _ in 0..8 {
            let data = o.tensor(0)?;
            earlier.push(o.scope(|o| {
                Ok(
                    o.submit(Task::aiv(0).inout(&data).after(earlier.iter().copied()))?
                        .id(),
                )
            })?);
        }
        Ok(())
    }
    let reads: OrchestrationFn =
        |o| one_task(o).and_then(|()| o.read::<u32>(&o.tensor(0)?, &[3]).map(drop));
    let writes: OrchestrationFn = |o| one_task(o).and_then(|()| o.write(&o.tensor(0)?, &[3], 1u32));
    // The last says whether host_build_graph fails too: it sizes the heap and the pool itself.
    let cases: [(OrchestrationFn, _, _, _, _); 5] = [
        (bulky, (0, 2048, 0), 2, "--ring-heap", false),
        (many, (16, 0, 0), 3, "--ring-task-window", true),
        (tangled, (0, 0, 8), 4, "--ring-dep-pool", false),
        (
            reads,
            (0, 0, 0),
            8,
            "to read an element it must wait for task t0",
            true,
        ),
        (
            writes,
            (0, 0, 0),
            8,
            "to write an element it must wait for task t0",
            true,
        ),
    ];
    for (setup, clock) in on_both_clocks(&[Setup::Streamed, Setup::Serial, Setup::HostBuilt]) {
        let worker = setup.worker(clock, |_| {});
        for (orchestration, (window, heap, pool), code, advice, fails_on_host) in cases {
            let result = run_on_zeros(
                &worker,
                orchestration,
                increment,
                &crate::rings(window, heap, pool),
            );
            let cause = match setup {
                Setup::Serial => "SIMPLER_TMR_SERIAL_ORCH_SCHED_ENABLE",
                Setup::HostBuilt if fails_on_host => "host_build_graph",
                _ => {
                    result.unwrap();
                    continue;
                }
            };
            assert_says(
                &result.unwrap_err(),
                &[cause, advice, &format!("(status {code},")],
            );
        }
    }
}
