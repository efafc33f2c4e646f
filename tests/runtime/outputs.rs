//! What a new output holds, and how long it lasts.

use std::time::Duration;

use simpler::device::{Kernel, Orchestration, OrchestrationFn, Result, Task, Tensor};
use simpler::{CallConfig, DataType, SimClock, Status};

use crate::setups::{Setup, on_both_clocks};
use crate::{assert_says, rings, run_on_zeros};

/// Sets its last tensor to its first plus one. With one tensor it does nothing, slowly.
fn step(k: &Kernel) -> Result {
    if k.tensor_count() == 1 {
        k.spend(Duration::from_millis(5));
        return Ok(());
    }
    let tile = k.load::<u32>(&k.tensor(0)?)?;
    tile.iter_mut().for_each(|x| *x = x.wrapping_add(1));
    k.store(&k.tensor(1)?, tile)
}

/// A scope of one task, whose output it returns.
fn layer<'run>(o: &mut Orchestration<'run>, from: &Tensor<'run>) -> Result<Tensor<'run>> {
    o.scope(|o| {
        o.submit(Task::aiv(0).input(from).output_like(from))?
            .output(0)
    })
}

fn finish<'run>(o: &mut Orchestration<'run>, from: &Tensor<'run>) -> Result {
    o.submit(Task::aiv(0).input(from).inout(&o.tensor(0)?))
        .map(drop)
}

fn run(
    setup: Setup,
    clock: SimClock,
    program: OrchestrationFn,
    heap: u64,
) -> simpler::Result<Vec<u32>> {
    run_on_zeros(
        &setup.worker(clock, |_| {}),
        program,
        step,
        &rings(0, heap, 0),
    )
}

fn carried(o: &mut Orchestration) -> Result {
    let mut state = o.tensor(0)?;
    for _ in 0..40 {
        state = layer(o, &state)?;
    }
    assert_eq!(o.read::<u32>(&state, &[5]).unwrap_or(40), 40);
    finish(o, &state)
}

#[test]
fn a_loop_carries_each_result_into_the_next_scope() {
    for (setup, clock) in on_both_clocks(&[Setup::Streamed]) {
        for heap in [2048, 3072, 0] {
            assert_eq!(run(setup, clock, carried, heap).unwrap(), [41; 128]);
        }
        let deep: OrchestrationFn = |o| o.scope(|o| o.scope(|o| o.scope(carried)));
        assert_eq!(run(setup, clock, deep, 2048).unwrap(), [41; 128]);
        let error = run(setup, clock, carried, 1024).unwrap_err();
        assert_eq!(error.status(), Some(Status::HeapRingDeadlock));
    }
}

#[test]
#[cfg(feature = "dfx")]
fn the_rings_that_scope_stats_advise_hold_such_a_loop() {
    let worker = Setup::Streamed.worker(SimClock::Virtual, |_| {});
    let folder = tempfile::tempdir().unwrap();
    let mut config = rings(0, 8192, 0);
    config.enable_scope_stats = true;
    config.output_prefix = folder.path().into();
    run_on_zeros(&worker, carried, step, &config).unwrap();
    let report = crate::scope_stats::plot(folder.path());
    assert_eq!(report.settings.unwrap().ring_heap, [1024, 8192, 1024, 1024]);
}

#[test]
fn a_late_reader_holds_the_bytes_until_it_has_finished() {
    fn program(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        let mut other = layer(o, &data)?;
        let one = layer(o, &data)?;
        let slow = o.submit(Task::aiv(0).no_dep(&data))?.id();
        o.submit(Task::aiv(0).input(&one).no_dep(&data).after([slow]))?;
        for _ in 0..10 {
            other = layer(o, &other)?;
        }
        Ok(())
    }
    for (setup, clock) in on_both_clocks(&[Setup::Streamed]) {
        assert_eq!(run(setup, clock, program, 4096).unwrap(), [2; 128]);
    }
}

#[test]
fn an_output_that_every_task_uses_is_never_given_away() {
    fn program(o: &mut Orchestration) -> Result {
        let table = layer(o, &o.tensor(0)?)?;
        let mut last = table;
        for _ in 0..20 {
            last = layer(o, &table)?;
        }
        finish(o, &last)
    }
    assert_eq!(
        run(Setup::Streamed, SimClock::Virtual, program, 3072).unwrap(),
        [3; 128]
    );
}

#[test]
fn an_output_is_refused_exactly_once_its_bytes_have_been_given_away() {
    fn program<const LATER: usize, const USE: u8>(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        let first = layer(o, &data)?;
        (0..LATER).try_for_each(|_| layer(o, &data).map(drop))?;
        let element = first.index(0)?;
        match USE {
            0 => finish(o, &first),
            1 => o.read::<u32>(&first, &[0]).map(drop),
            2 => o.write(&first, &[0], 1u32),
            _ => o
                .submit(Task::dummy().predicate(&element, simpler::device::Comparison::Eq, 0))
                .map(drop),
        }
    }
    let too_late: [OrchestrationFn; 4] = [
        program::<4, 0>,
        program::<4, 1>,
        program::<4, 2>,
        program::<4, 3>,
    ];
    for (setup, clock) in on_both_clocks(&[Setup::Streamed]) {
        assert_eq!(run(setup, clock, program::<3, 0>, 4096).unwrap(), [2; 128]);
        for program in too_late {
            let error = run(setup, clock, program, 4096).unwrap_err();
            assert_says(
                &error,
                &[
                    "r1t0 is used after its scope ended",
                    "--ring-heap",
                    "outputs.rs:",
                ],
            );
            assert_eq!(error.status(), Some(Status::InvalidArgs));
        }
    }
}

#[test]
fn an_output_that_nothing_wrote_is_nan_and_not_an_earlier_runs() {
    fn program<const FORM: u8>(o: &mut Orchestration) -> Result {
        let mut task = match FORM {
            0 => Task::allocation(),
            _ => Task::aiv(0),
        };
        if FORM == 2 {
            task.blocks(2);
        }
        let unwritten = o.submit(task.output(DataType::Uint32, &[128]))?.output(0)?;
        finish(o, &unwritten)
    }
    fn earlier(o: &mut Orchestration) -> Result {
        o.submit(Task::allocation().output_filled(7u32, &[128]))
            .map(drop)
    }
    for (setup, clock) in on_both_clocks(&[Setup::Streamed, Setup::HostBuilt]) {
        let worker = setup.worker(clock, |_| {});
        let programs: [OrchestrationFn; 3] = [program::<0>, program::<1>, program::<2>];
        for program in programs {
            run_on_zeros(&worker, earlier, step, &CallConfig::default()).unwrap();
            let data = run_on_zeros(&worker, program, step, &CallConfig::default()).unwrap();
            assert!(data.iter().all(|&it| f32::from_bits(it - 1).is_nan()));
        }
    }
}
