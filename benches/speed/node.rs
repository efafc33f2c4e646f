//! What level 3 adds to a task, beside a bare futex round trip between two threads.

use std::os::fd::AsFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use rustix::stdio::dup2_stderr;
use rustix::thread::futex::{self, Flags};
use simpler::device::{self, Kernel, Orchestration, Task};
use simpler::node::{Args, ChipFunction, SubFunction, Tensor, Worker};
use simpler::{CallConfig, Callable, CoreKind, DataType, LogLevel, Platform};

use crate::{interleave, time};

/// One trivial chip task in `hw-native-sys/simpler`, as recorded on a machine of two CPUs.
const PEER_SECONDS: f64 = 0.092;
const TRIPS: u32 = 2_000;
const SUB_TASKS: u32 = 10_000;
const CHIP_TASKS: u32 = 320;
const ROUNDS: usize = 15;
const IDLE: Duration = Duration::from_secs(3);

pub(crate) fn costs(_: &simpler::Worker) -> Result<()> {
    // The markers go to a file, as they would in a job. The children inherit it.
    let log = tempfile::tempfile()?;
    let stderr = io::stderr().as_fd().try_clone_to_owned()?;
    dup2_stderr(&log)?;
    let result = measure();
    dup2_stderr(stderr)?;
    simpler::set_log_level(LogLevel::Warn);
    result?;
    ensure!(log.metadata()?.len() > 0, "no markers were written");
    Ok(())
}

fn measure() -> Result<()> {
    let open = |chips: u32| Worker::new(Platform::A2a3Sim, &Vec::from_iter(0..chips));
    let two = open(2)?;
    let sixteen = open(16)?;
    let callable = Callable::new("count", orchestrate).kernel(0, "count", CoreKind::Aiv, count);
    let function = ChipFunction::new(callable)?;
    let nothing = SubFunction::new("nothing", |_| Ok(()));
    for (markers, level) in [("off", LogLevel::Warn), ("on", LogLevel::Timing)] {
        simpler::set_log_level(level);
        let stream = || {
            two.run(|graph| {
                (0..SUB_TASKS).try_for_each(|_| graph.submit_sub(&nothing, Args::new()))
            })
        };
        let [trip, sub, on_two, on_sixteen] = interleave(
            ROUNDS,
            [
                &mut futex_round_trip,
                &mut || Ok(time(stream)? / SUB_TASKS),
                &mut || chip_tasks(&two, &function, CHIP_TASKS),
                &mut || chip_tasks(&sixteen, &function, CHIP_TASKS),
            ],
        )?;
        let [alone] = interleave(2_000, [&mut || chip_tasks(&two, &function, 1)])?;
        println!("markers {markers}");
        println!("  ns a futex round trip: {}", trip.show(1e9));
        println!(
            "  ns a streamed SUB task: {}, {:.2}x the round trip",
            sub.show(1e9),
            sub.median() / trip.median()
        );
        println!(
            "  us a run of one chip task: {}, {:.0}x the speed recorded for the peer (indicative)",
            alone.show(1e6),
            PEER_SECONDS / alone.median()
        );
        println!(
            "  us a streamed chip task: 2 chips {}, 16 chips {}, {:.2}x",
            on_two.show(1e6),
            on_sixteen.show(1e6),
            on_sixteen.median() / on_two.median()
        );
        let before = cpu_time(&sixteen)?;
        thread::sleep(IDLE);
        let share = (cpu_time(&sixteen)? - before).div_duration_f64(IDLE);
        println!(
            "  16 idle children together: {:.3}% of a CPU",
            share * 100.0
        );
    }
    Ok(())
}

fn count(k: &Kernel) -> device::Result {
    let [counter] = k.tensors()?;
    let tile = k.load::<u32>(&counter)?;
    tile[0] += 1;
    k.store(&counter, tile)
}

fn orchestrate(o: &mut Orchestration) -> device::Result {
    let [counter] = o.tensors()?;
    o.submit(Task::aiv(0).inout(&counter)).map(drop)
}

/// The time for each of `tasks` independent tasks, which go to the chips in turn in one run.
fn chip_tasks(worker: &Worker, function: &ChipFunction, tasks: u32) -> Result<Duration> {
    let rows = tasks as usize;
    let config = CallConfig::default();
    let counters = Tensor::zeros(DataType::Uint32, &[rows, 1])?;
    let elapsed = time(|| {
        worker.run(|graph| {
            (0..rows).try_for_each(|row| {
                let args = Args::new().inout(&counters.rows(row..row + 1)?);
                graph.submit(function, row % worker.children(), args, &config)
            })
        })
    })?;
    ensure!(counters.to_vec::<u32>()? == vec![1; rows], "a wrong result");
    Ok(elapsed / tasks)
}

/// Two threads that wake each other in turn, and do nothing else.
fn futex_round_trip() -> Result<Duration> {
    let turn = AtomicU32::new(0);
    let play = |own: u32| {
        for _ in 0..TRIPS {
            while turn.load(SeqCst) != own {
                _ = futex::wait(&turn, Flags::PRIVATE, 1 - own, None);
            }
            turn.store(1 - own, SeqCst);
            _ = futex::wake(&turn, Flags::PRIVATE, 1);
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(|| play(1));
        Ok(time(|| play(0))? / TRIPS)
    })
}

/// What all the threads of the children have used.
fn cpu_time(worker: &Worker) -> Result<Duration> {
    let mut nanos = 0;
    for pid in worker.pids() {
        for thread in fs::read_dir(format!("/proc/{}/task", pid.context("a child is lost")?))? {
            let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += stat.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
    }
    ensure!(
        nanos > 0,
        "this kernel does not count CPU time in schedstat"
    );
    Ok(Duration::from_nanos(nanos))
}
