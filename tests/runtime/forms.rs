//! MIX, SPMD and synchronised tasks, and the misuse of each form.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use simpler::device::{Comparison, Kernel, Orchestration, OrchestrationFn, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, SimClock, Status};

use crate::setups::{Setup, case, on_both_clocks, rerun, stderr_of_success};
use crate::{assert_says, increment, run_on_zeros};

/// Elements in a cache line.
const LINE: usize = 16;
const ROUNDS: usize = 3;
const CORES: usize = 108;

fn idle(k: &Kernel) -> Result {
    k.spend(Duration::from_micros(20));
    Ok(())
}

/// Each member of the gang takes its neighbour's value, which needs all of them to be running.
fn pass_round(k: &Kernel, place: usize) -> Result {
    let seats = k.tensor(0)?;
    let [count, _] = seats.dims()?;
    let value = k.load::<u32>(&seats.index((place + 1) % count)?)?;
    k.barrier()?;
    k.store(&seats.index(place)?, value)
}

fn full_width_among_others(o: &mut Orchestration) -> Result {
    let [all, vectors] = o.tensors()?;
    let clusters = o.clusters();
    for _ in 0..ROUNDS {
        for (mut gang, seats, blocks) in [
            (Task::mix(Some(2), Some(3), Some(3)), &all, clusters),
            (Task::aiv(4), &vectors, 2 * clusters),
        ] {
            for _ in 0..40 {
                for task in [
                    Task::aic(0),
                    Task::aiv(1),
                    Task::mix(Some(0), Some(1), None),
                ] {
                    o.submit(&task)?;
                }
            }
            o.submit(gang.inout(seats).blocks(blocks).sync_start())?;
        }
    }
    Ok(())
}

fn check_full_width(setup: Setup, clock: SimClock) {
    let callable = Callable::new("wide", full_width_among_others)
        .kernel(0, "cube", CoreKind::Aic, idle)
        .kernel(1, "vector", CoreKind::Aiv, idle)
        .kernel(2, "lead", CoreKind::Aic, |k| {
            pass_round(k, 3 * k.block_index())
        })
        .kernel(3, "wing", CoreKind::Aiv, |k| {
            pass_round(k, 3 * k.block_index() + 1 + k.lane())
        })
        .kernel(4, "peer", CoreKind::Aiv, |k| pass_round(k, k.block_index()));
    let seats = |count: usize, shift: usize| {
        Vec::from_iter((0..count).flat_map(|seat| [((seat + shift) % count) as u32; LINE]))
    };
    let worker = setup.worker(clock, |_| {});
    let mut all = seats(CORES, 0);
    let mut vectors = seats(72, 0);
    let args = Args::new()
        .inout(&mut all, &[CORES, LINE])
        .inout(&mut vectors, &[72, LINE]);
    worker
        .run(
            &worker.register(callable).unwrap(),
            args,
            &CallConfig::default(),
        )
        .unwrap();
    assert_eq!((all, vectors), (seats(CORES, ROUNDS), seats(72, ROUNDS)));
}

#[test]
fn a_synchronised_start_gets_the_whole_chip() {
    on_both_clocks(&[Setup::Streamed, Setup::HostBuilt])
        .for_each(|(setup, clock)| check_full_width(setup, clock));
}

#[test]
fn a_synchronised_start_gets_the_whole_chip_on_one_cpu() {
    if case().is_none() {
        stderr_of_success(rerun(0));
        return;
    }
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    sched_setaffinity(None, &one).unwrap();
    for setup in [Setup::Streamed, Setup::HostBuilt] {
        check_full_width(setup, SimClock::Wall);
    }
}

/// The orchestrator supplies work faster than the cores do it, so they never idle by themselves.
#[cfg(feature = "dfx")]
#[test]
fn a_stream_of_smaller_tasks_does_not_starve_a_wide_one() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        for index in 0..2000 {
            if index == 100 {
                let blocks = o.clusters();
                o.submit(
                    Task::mix(Some(2), Some(1), Some(1))
                        .blocks(blocks)
                        .sync_start(),
                )?;
            }
            o.submit(&Task::aic(0))?;
            o.submit(Task::aiv(1).blocks(2))?;
            o.submit(&Task::mix(Some(0), Some(1), None))?;
        }
        Ok(())
    }
    fn busy(k: &Kernel) -> Result {
        k.declare_cost(Duration::from_millis(1));
        Ok(())
    }
    let worker = Setup::Streamed.worker(SimClock::Virtual, |_| {});
    let folder = tempfile::tempdir().unwrap();
    let callable = Callable::new("stream", orchestrate)
        .kernel(0, "cube", CoreKind::Aic, busy)
        .kernel(1, "vector", CoreKind::Aiv, busy)
        .kernel(2, "wide", CoreKind::Aic, busy);
    let config = crate::setups::swimlane_into(folder.path());
    worker
        .run(&worker.register(callable).unwrap(), Args::new(), &config)
        .unwrap();
    let rows = crate::diagnostics::read_swimlane(folder.path()).tasks;
    let wide = rows.iter().filter(|row| row.function == Some(2));
    assert_eq!(wide.clone().count(), 36);
    let start = wide.map(|row| row.start).max().unwrap();
    let others = rows
        .iter()
        .filter(|row| row.task != simpler::TaskId::new(0, 300));
    // Each core may finish the task that it runs, and the one behind it.
    let ahead = others.filter(|row| row.start < start).count();
    assert!(ahead <= 2 * CORES, "{ahead} kernels went first");
}

#[test]
fn c_kernels_of_a_mix_block_may_wait_for_each_other_and_know_their_place() {
    const BLOCKS: usize = 50;
    /// Each arrival's block, block count, and seat: 0 for the AIC, and then by lane.
    static ARRIVED: Mutex<Vec<[i32; 3]>> = Mutex::new(Vec::new());
    static CHANGED: Condvar = Condvar::new();
    unsafe extern "C" fn meet<const FIRST_SEAT: i32>(args: *mut u64) {
        // SAFETY: arguments 48 and 49 are the addresses of the contexts, which start with these.
        let ([block, blocks], lane) = unsafe {
            (
                *(*args.add(48) as *const [i32; 2]),
                *(*args.add(49) as *const i32),
            )
        };
        let mut arrived = ARRIVED.lock().unwrap();
        arrived.push([block, blocks, FIRST_SEAT * (1 + lane)]);
        CHANGED.notify_all();
        drop(CHANGED.wait_while(arrived, |all| {
            all.iter().filter(|it| it[0] == block).count() < 3
        }));
    }
    let orchestrate = |o: &mut Orchestration| {
        o.submit(Task::mix(Some(0), Some(1), Some(1)).blocks(BLOCKS))
            .map(drop)
    };
    for (setup, clock) in on_both_clocks(&[Setup::Streamed, Setup::HostBuilt]) {
        // SAFETY: they write nothing on the device.
        let callable = unsafe {
            Callable::new("meet", orchestrate)
                .c_kernel(0, "cube", CoreKind::Aic, meet::<0>)
                .c_kernel(1, "vector", CoreKind::Aiv, meet::<1>)
        };
        let worker = setup.worker(clock, |config| config.in_process = true);
        worker
            .run(
                &worker.register(callable).unwrap(),
                Args::new(),
                &CallConfig::default(),
            )
            .unwrap();
        let mut arrived = std::mem::take(&mut *ARRIVED.lock().unwrap());
        arrived.sort_unstable();
        assert_eq!(
            arrived,
            Vec::from_iter((0..50).flat_map(|block| [0, 1, 2].map(|seat| [block, 50, seat])))
        );
    }
}

#[test]
fn the_misuse_of_each_form_is_named() {
    let cases: [(OrchestrationFn, &str); 11] = [
        (
            |o| o.submit(&Task::mix(None, None, None)).map(drop),
            "a MIX task needs a kernel",
        ),
        (
            |o| o.submit(&Task::mix(Some(0), Some(0), None)).map(drop),
            "function id 0 is not an AIC kernel",
        ),
        (
            |o| o.submit(Task::aiv(0).blocks(0)).map(drop),
            "from 1 to 32767 blocks",
        ),
        (
            |o| o.submit(Task::aiv(0).blocks(32_768)).map(drop),
            "from 1 to 32767 blocks",
        ),
        (
            |o| o.submit(Task::dummy().blocks(2)).map(drop),
            "without a kernel has no blocks",
        ),
        (
            |o| {
                o.submit(Task::allocation().output_filled(1u8, &[1]).sync_start())
                    .map(drop)
            },
            "an allocation takes new outputs",
        ),
        (
            |o| o.submit(Task::aiv(0).timing_slot(16)).map(drop),
            "timing slots go from 0 to 15",
        ),
        (
            |o| {
                o.submit(Task::aiv(0).predicate(&o.tensor(0)?, Comparison::Eq, 0))
                    .map(drop)
            },
            "a predicate needs a view of one element",
        ),
        (|o| o.manual_scope(|o| o.scope(|_| Ok(()))), "manual scope"),
        (
            |o| o.read::<f32>(&o.tensor(0)?, &[0]).map(drop),
            "cannot read FLOAT32 from",
        ),
        (
            |o| o.write(&o.tensor(0)?, &[0], 1u8),
            "cannot write UINT8 to",
        ),
    ];
    for setup in [Setup::Streamed, Setup::OnCores] {
        let worker = setup.worker(SimClock::Wall, |_| {});
        for (orchestration, message) in cases {
            let error = run_on_zeros(&worker, orchestration, increment, &CallConfig::default())
                .unwrap_err();
            assert_says(&error, &[message, "at tests/runtime/forms.rs:", "status 5"]);
        }
    }
}

#[test]
fn a_synchronised_start_wider_than_the_chip_is_refused() {
    let cases: [(OrchestrationFn, &str); 2] = [
        (
            |o| o.submit(Task::aiv(0).blocks(73).sync_start()).map(drop),
            "73 blocks cannot start together on 72 vector cores",
        ),
        (
            |o| {
                o.submit(Task::mix(None, Some(0), Some(0)).blocks(37).sync_start())
                    .map(drop)
            },
            "37 blocks cannot start together on 36 clusters",
        ),
    ];
    for setup in [Setup::Streamed, Setup::HostBuilt] {
        let worker = setup.worker(SimClock::Wall, |_| {});
        for (orchestration, message) in cases {
            let error = run_on_zeros(&worker, orchestration, increment, &CallConfig::default())
                .unwrap_err();
            assert_says(&error, &[message]);
            assert_eq!(error.status(), Some(Status::RequireSyncStartInvalid));
        }
    }
}
