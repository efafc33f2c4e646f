//! The cost of a near-empty task.

use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use simpler::{Args, CallConfig, Callable, Platform, Runtime, Scheduler, Worker, WorkerConfig};
use simpler_workloads::synthetic::{CELL, PROGRAM, Shape};

use crate::interleave;

/// The word that makes this program do one run, and nothing else.
pub(crate) const ONE_RUN: &str = "one-run";

pub(crate) const SHAPES: [(Shape, &str); 2] =
    [(Shape::Chain, "chain"), (Shape::Stencil, "stencil")];
pub(crate) const TASKS: usize = 200_000;
const MANY_TASKS: usize = 2_000_000;
const WIDTH: usize = 64;
pub(crate) const NANOS_PER_TASK: f64 = 1e9 / TASKS as f64;

/// The time of the whole `run` call less its file writing, and that of the file writing.
pub(crate) fn run(
    worker: &Worker,
    shape: Shape,
    tasks: usize,
    config: &CallConfig,
) -> Result<[Duration; 2]> {
    let callable = worker.register(Callable::from(PROGRAM))?;
    let mut cells = vec![0u64; shape.cells(tasks, WIDTH) * CELL];
    let size = [cells.len()];
    let scalars = [shape as usize, tasks, WIDTH, 0];
    let args = scalars
        .iter()
        .fold(Args::new().inout(&mut cells, &size), |args, &it| {
            args.scalar(it as u64)
        });
    let start = Instant::now();
    let outcome = worker.run(&callable, args, config)?;
    let elapsed = start.elapsed();
    ensure!(
        (outcome.tasks, outcome.lost_records) == (tasks as u64, 0),
        "{outcome:?}"
    );
    Ok([elapsed - outcome.write_time, outcome.write_time])
}

pub(crate) fn plain(worker: &Worker, shape: Shape, tasks: usize) -> Result<Duration> {
    Ok(run(worker, shape, tasks, &CallConfig::default())?[0])
}

pub(crate) fn output(program: impl AsRef<OsStr>, args: &[&str]) -> Result<String> {
    let output = Command::new(program).args(args).output()?;
    ensure!(
        output.status.success(),
        "{args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A C++ library's build plus run.
fn baseline(library: &str, shape: &str) -> Result<Duration> {
    let program =
        std::env::var_os("BENCH_BASELINES").context("run this through scripts/bench.sh")?;
    let text = output(
        program,
        &[library, shape, &TASKS.to_string(), &WIDTH.to_string()],
    )?;
    Ok(Duration::from_nanos(
        text.split_whitespace()
            .map(str::parse::<u64>)
            .sum::<Result<_, _>>()?,
    ))
}

pub(crate) fn against_baselines(worker: &Worker) -> Result<()> {
    for (shape, name) in SHAPES {
        let [ours, taskflow, tbb] = interleave(
            15,
            [
                &mut || plain(worker, shape, TASKS),
                &mut || baseline("taskflow", name),
                &mut || baseline("tbb", name),
            ],
        )?;
        let [a, b, c] = [&ours, &taskflow, &tbb].map(|samples| samples.show(NANOS_PER_TASK));
        let [to_taskflow, to_tbb] = [taskflow, tbb].map(|other| ours.median() / other.median());
        println!("{name}, ns a task: simpler {a}, Taskflow {b}, oneTBB {c}");
        println!("  {to_taskflow:.2}x Taskflow's time, {to_tbb:.2}x oneTBB's");
    }
    Ok(())
}

/// The other ways to run a graph: built on the host, and on an a5 by either scheduler.
pub(crate) fn built_on_host(_: &Worker) -> Result<()> {
    let mut config = CallConfig::default();
    config.runtime_env.ring_task_window[0] = TASKS.next_power_of_two() as u64;
    let worker = |platform, scheduler| {
        let mut config = WorkerConfig::default();
        config.runtime = Runtime::HostBuildGraph;
        config.aicore_scheduler = scheduler == Scheduler::Aicore;
        Worker::with_config(platform, config)
    };
    let workers = [
        worker(Platform::A2a3Sim, Scheduler::Aicpu)?,
        worker(Platform::A5Sim, Scheduler::Aicpu)?,
        worker(Platform::A5Sim, Scheduler::Aicore)?,
    ];
    for (shape, name) in SHAPES {
        let time = |index: usize| Ok(run(&workers[index], shape, TASKS, &config)?[0]);
        let [a2a3, aicpu, aicore, taskflow] = interleave(
            11,
            [
                &mut || time(0),
                &mut || time(1),
                &mut || time(2),
                &mut || baseline("taskflow", name),
            ],
        )?;
        println!(
            "{name}, ns a task: Taskflow {}",
            taskflow.show(NANOS_PER_TASK)
        );
        for (way, samples) in [
            ("a2a3", a2a3),
            ("a5, AICPU scheduler", aicpu),
            ("a5, AICore scheduler", aicore),
        ] {
            let ratio = samples.median() / taskflow.median();
            println!(
                "  {way}: {}, {ratio:.2}x Taskflow's time",
                samples.show(NANOS_PER_TASK)
            );
        }
    }
    Ok(())
}

pub(crate) fn at_scale(worker: &Worker) -> Result<()> {
    for (shape, name) in SHAPES {
        let [few, many] = interleave(
            9,
            [&mut || plain(worker, shape, TASKS), &mut || {
                Ok(plain(worker, shape, MANY_TASKS)? / (MANY_TASKS / TASKS) as u32)
            }],
        )?;
        let a = few.show(NANOS_PER_TASK);
        let b = many.show(NANOS_PER_TASK);
        let peak = peak_mib(&[name, &MANY_TASKS.to_string()])?;
        println!("{name}, ns a task: {a} at {TASKS} tasks, {b} at {MANY_TASKS}");
        println!(
            "  {:.2}x; peak memory {:.1} MiB",
            many.median() / few.median(),
            peak
        );
    }
    Ok(())
}

/// The most memory that a process holds over [`one_run`] with these words.
pub(crate) fn peak_mib(words: &[&str]) -> Result<f64> {
    let kib: f64 = output(std::env::current_exe()?, &[&[ONE_RUN], words].concat())?
        .trim()
        .parse()?;
    Ok(kib / 1024.0)
}

/// Runs so many tasks of a shape, and prints the most KiB that this process has held.
pub(crate) fn one_run(name: &str, tasks: usize, is_recorded: bool) -> Result<()> {
    let (shape, _) = SHAPES
        .into_iter()
        .find(|shape| shape.1 == name)
        .context("no such shape")?;
    let folder = tempfile::tempdir()?;
    let mut config = CallConfig::default();
    if is_recorded {
        config.enable_chip_swimlane = 4;
        config.enable_dep_gen = true;
        config.output_prefix = folder.path().into();
    }
    run(&Worker::new(Platform::A2a3Sim)?, shape, tasks, &config)?;
    print_peak()
}

pub(crate) fn print_peak() -> Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{}", peak.context("no VmHWM in /proc/self/status")?);
    Ok(())
}
