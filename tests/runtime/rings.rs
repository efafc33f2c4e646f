//! Reclamation, backpressure, and rings that are too small.

use std::time::Duration;

use simpler::device::{Kernel, Orchestration, OrchestrationFn, Result, Task};
use simpler::{CallConfig, DataType, Error, Platform, Resource};

use crate::{assert_says, increment, rings, run_chain, run_on_zeros, worker, worker_with};

#[test]
fn graphs_of_any_size_stream_through_the_smallest_rings() {
    let worker = worker();
    for tasks in [0, 1, 2, 3, 4, 5, 1000, 50_000] {
        run_chain(&worker, tasks, &rings(4, 1024, 4));
        run_chain(&worker, tasks, &CallConfig::default());
    }
}

/// Checks the error, and that the same worker then runs the same graph with the default rings.
fn too_small(
    orchestration: OrchestrationFn,
    config: &CallConfig,
    expected: (u32, Resource, usize, u64, u64),
) -> Error {
    let worker = worker();
    let error = run_on_zeros(&worker, orchestration, increment, config).unwrap_err();
    let Error::RingTooSmall {
        status,
        resource,
        ring,
        needed,
        capacity,
        ..
    } = error
    else {
        panic!("{error}");
    };
    assert_eq!((status.code(), resource, ring, needed, capacity), expected);
    run_on_zeros(&worker, orchestration, increment, &CallConfig::default()).unwrap();
    error
}

fn some_tasks(o: &mut Orchestration, count: usize) -> Result {
    let data = o.tensor(0)?;
    (0..count).try_for_each(|_| o.submit(Task::aiv(0).inout(&data)).map(drop))
}

#[test]
fn a_scope_larger_than_the_window_is_named() {
    let line = line!() + 1;
    let eight = |o: &mut Orchestration| o.scope(|o| some_tasks(o, 8));
    let error = too_small(eight, &rings(4, 0, 0), (1, Resource::TaskWindow, 1, 4, 3));
    let site = format!("the scope at tests/runtime/rings.rs:{line} needs at least 4 task slots");
    assert_says(
        &error,
        &[
            &site,
            "ring 1 holds 3",
            "--ring-task-window",
            "to 8 or more",
            "SCOPE_DEADLOCK",
        ],
    );
}

#[test]
fn deep_scopes_share_the_last_ring() {
    fn nest(o: &mut Orchestration, depth: usize) -> Result {
        some_tasks(o, 3)?;
        if depth == 0 {
            Ok(())
        } else {
            o.scope(|o| nest(o, depth - 1))
        }
    }
    too_small(
        |o| nest(o, 8),
        &rings(4, 0, 0),
        (3, Resource::TaskWindow, 3, 4, 3),
    );
}

#[test]
fn an_output_larger_than_the_heap_is_named() {
    let large = |o: &mut Orchestration| {
        o.submit(Task::aiv(0).output(DataType::Uint32, &[8000]))
            .map(drop)
    };
    let error = too_small(
        large,
        &rings(0, 1024, 0),
        (2, Resource::Heap, 0, 32 << 10, 1024),
    );
    assert_says(
        &error,
        &[
            "outermost scope needs at least 32 KiB",
            "ring 0 holds 1 KiB",
            "--ring-heap",
        ],
    );
}

#[test]
fn a_scope_that_fails_on_the_gap_at_the_wrap_says_so() {
    fn allocate(o: &mut Orchestration, kib: usize) -> Result {
        o.submit(Task::allocation().output(DataType::Uint8, &[kib, 1024]))
            .map(drop)
    }
    fn orchestrate(o: &mut Orchestration) -> Result {
        o.scope(|o| allocate(o, 4))?;
        o.scope(|o| allocate(o, 1).and_then(|()| allocate(o, 6)))
    }
    let error = too_small(
        orchestrate,
        &rings(0, 8 << 10, 0),
        (2, Resource::Heap, 1, 7 << 10, 8 << 10),
    );
    assert_says(
        &error,
        &[
            "7 KiB of heap, and a gap where the ring wraps,",
            "to 14 KiB",
        ],
    );
    run_on_zeros(&worker(), orchestrate, increment, &rings(0, 14 << 10, 0)).unwrap();
}

/// 127 tasks that each write one element, then one that uses them all.
fn fan_in(o: &mut Orchestration, scoped: bool) -> Result {
    let data = o.tensor(0)?;
    for index in 0..127 {
        let write =
            |o: &mut Orchestration| o.submit(Task::aiv(0).inout(&data.index(index)?)).map(drop);
        if scoped { o.scope(write) } else { write(o) }?;
    }
    some_tasks(o, 1)
}

#[test]
fn more_explicit_producers_than_the_pool_holds_are_named() {
    let error = too_small(
        |o| {
            let ids = (0..127).map(|_| Ok(o.submit(&Task::dummy())?.id()));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            o.submit(Task::dummy().after(ids)).map(drop)
        },
        &rings(0, 0, 4),
        (4, Resource::DepPool, 0, 127, 4),
    );
    assert_says(&error, &["--ring-dep-pool"]);
}

#[test]
fn inferred_producers_are_waited_for_instead() {
    for orchestration in [
        |o: &mut Orchestration| fan_in(o, true),
        |o: &mut Orchestration| fan_in(o, false),
    ] {
        let data = run_on_zeros(&worker(), orchestration, increment, &rings(0, 0, 4)).unwrap();
        assert_eq!((&data[..127], data[127]), (&[2; 127][..], 1));
    }
}

#[test]
fn scopes_in_turn_take_most_of_the_heap() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        for kib in [1024, 1024, 1536, 4, 1536] {
            o.scope(|o| {
                o.submit(
                    Task::aiv(0)
                        .output(DataType::Uint8, &[kib, 1024])
                        .inout(&data),
                )
                .map(drop)
            })?;
        }
        Ok(())
    }
    let data = run_on_zeros(&worker(), orchestrate, increment, &rings(0, 1536 << 10, 0)).unwrap();
    assert_eq!(data, [5; 128]);
}

#[test]
fn an_output_lives_until_its_readers_in_inner_scopes_have_finished() {
    /// Fills a new tensor with its scalar, or copies one tensor to another after a pause.
    fn kernel(k: &Kernel) -> Result {
        let Ok([from, to]) = k.tensors() else {
            return k.store(&k.tensor(0)?, &[k.scalar::<u32>(0)?]);
        };
        std::thread::sleep(Duration::from_millis(20));
        k.store::<u32>(&to, k.load(&from)?)
    }
    fn orchestrate(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        (0..4).try_for_each(|index| {
            o.scope(|o| {
                let [value] = o
                    .submit(
                        Task::aiv(0)
                            .output(DataType::Uint32, &[1])
                            .scalar(index as u32 + 1),
                    )?
                    .outputs()?;
                let copy = |o: &mut Orchestration| {
                    o.submit(Task::aiv(0).input(&value).inout(&data.index(index)?))
                        .map(drop)
                };
                o.scope(copy)?;
                // Leaves the copy to another thread, so that this one is free to run ahead.
                std::thread::sleep(Duration::from_millis(5));
                Ok(())
            })
        })
    }
    let data = run_on_zeros(&worker(), orchestrate, kernel, &rings(0, 1024, 0)).unwrap();
    assert_eq!(data[..4], [1, 2, 3, 4]);
}

#[test]
fn slow_kernels_under_backpressure_are_no_stall() {
    fn slow(k: &Kernel) -> Result {
        std::thread::sleep(Duration::from_millis(150));
        increment(k)
    }
    let worker = worker_with(Platform::A5Sim, |config| {
        config.scheduler_timeout = Duration::from_secs(1)
    });
    let ten = |o: &mut Orchestration| (0..10).try_for_each(|_| o.scope(|o| some_tasks(o, 1)));
    assert_eq!(
        run_on_zeros(&worker, ten, slow, &rings(4, 0, 0)).unwrap(),
        [10; 128]
    );
}

#[test]
fn rings_that_cannot_be_allocated_are_named() {
    let worker = worker();
    let error = run_on_zeros(&worker, |_| Ok(()), increment, &rings(0, 1 << 48, 0)).unwrap_err();
    assert_says(&error, &["cannot allocate 256 TiB", "--ring-heap"]);
    run_chain(&worker, 3, &CallConfig::default());
}
