//! Computes y = a x + y in eight tasks, and sums y in a ninth, which waits for the others because
//! it reads what they write. Give it a folder to profile the run:
//!
//!     cargo run --release --example saxpy -- outputs/saxpy
//!     cargo run --release -- swimlane-converter outputs/saxpy

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, Platform, Worker};

const SAXPY: u16 = 0;
const SUM: u16 = 1;

fn saxpy(k: &Kernel) -> Result {
    let [x, y] = k.tensors()?;
    let a = k.scalar::<f32>(0)?;
    let tile = k.load::<f32>(&y)?;
    for (y, x) in tile.iter_mut().zip(k.load::<f32>(&x)?) {
        *y += a * *x;
    }
    k.store(&y, tile)
}

fn sum(k: &Kernel) -> Result {
    let [y, total] = k.tensors()?;
    k.store(&total, &[k.load::<f32>(&y)?.iter().sum::<f32>()])
}

fn orchestrate(o: &mut Orchestration) -> Result {
    let [x, y, total] = o.tensors()?;
    let a = o.scalar::<f32>(0)?;
    let [rows, _] = x.dims()?;
    for row in 0..rows {
        let x = x.index(row)?;
        let y = y.index(row)?;
        o.submit(Task::aiv(SAXPY).input(&x).inout(&y).scalar(a))?;
    }
    o.submit(Task::aiv(SUM).input(&y).output_existing(&total))?;
    Ok(())
}

fn main() -> simpler::Result<()> {
    let worker = Worker::new(Platform::A2a3Sim)?;
    let callable = Callable::new("saxpy", orchestrate)
        .kernel(SAXPY, "saxpy", CoreKind::Aiv, saxpy)
        .kernel(SUM, "sum", CoreKind::Aiv, sum);
    let callable = worker.register(callable)?;

    let mut config = CallConfig::default();
    if let Some(folder) = std::env::args_os().nth(1) {
        config.enable_chip_swimlane = 4;
        config.enable_dep_gen = true;
        config.output_prefix = folder.into();
    }

    let x = vec![2f32; 8 * 4096];
    let mut y = vec![1f32; 8 * 4096];
    let mut total = [0f32];
    let args = Args::new()
        .input(&x, &[8, 4096])
        .inout(&mut y, &[8, 4096])
        .output(&mut total, &[1])
        .scalar(3f32);
    let outcome = worker.run(&callable, args, &config)?;

    assert_eq!(total, [7.0 * 8.0 * 4096.0]);
    println!("{} tasks gave a total of {}", outcome.tasks, total[0]);
    Ok(())
}
