//! Prints the median nanoseconds of a task in each synthetic shape, and of a warm `vector` run.
//! `scripts/bench-against.py` builds it against two commits, so it uses only the stable API.

use std::time::Instant;

use simpler::{Args, CallConfig, Callable, LogLevel, Platform, Result, Worker};
use simpler_workloads::synthetic::{self, CELL, Shape};
use simpler_workloads::vector;

const TASKS: usize = 200_000;
const WIDTH: usize = 64;
const SIZE: usize = 16_384;

/// The first run is not counted.
fn median_ns(runs: usize, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    run()?;
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[runs / 2].as_nanos() as f64)
}

fn main() -> Result<()> {
    simpler::set_log_level(LogLevel::Warn);
    let worker = Worker::new(Platform::A2a3Sim)?;
    let config = CallConfig::default();
    let callable = worker.register(Callable::from(synthetic::PROGRAM))?;
    for (shape, name) in Shape::ALL {
        let mut cells = vec![0u64; shape.cells(TASKS, WIDTH) * CELL];
        let size = [cells.len()];
        let time = median_ns(3, || {
            let scalars = [shape as usize, TASKS, WIDTH, 0].map(|it| it as u64);
            let args = scalars.into_iter().fold(Args::new(), Args::scalar);
            (worker.run(&callable, args.inout(&mut cells, &size), &config)).map(drop)
        })?;
        println!("{name} {}", time / TASKS as f64);
    }
    let callable = worker.register(Callable::from(vector::PROGRAM))?;
    let [a, b, mut f] = [2f32, 3.0, 0.0].map(|value| vec![value; SIZE]);
    let time = median_ns(2000, || {
        let args = Args::new().input(&a, &[SIZE]).input(&b, &[SIZE]);
        (worker.run(&callable, args.output(&mut f, &[SIZE]), &config)).map(drop)
    })?;
    assert_eq!(f, [47.0; SIZE]);
    println!("vector {time}");
    Ok(())
}
