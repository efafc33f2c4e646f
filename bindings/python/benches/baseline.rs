//! The Rust side of `overhead.py`. For each number on stdin it makes so many runs, and prints the
//! nanoseconds of each.

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;
use std::{env, io};

use simpler::{Args, CallConfig, CoreKind, LogLevel, Platform, Runtime, Sources, Worker};

const SHAPE: [usize; 2] = [1, 1024];

fn main() -> Result<(), Box<dyn Error>> {
    simpler::set_log_level(LogLevel::Warn);
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("name the example's folder")?);
    let sources = Sources::new("normalise", folder.join("orchestration.cpp"), "normalise")
        .kernel(0, "sum", CoreKind::Aiv, folder.join("sum.cpp"))
        .kernel(1, "divide", CoreKind::Aiv, folder.join("divide.cpp"));
    let worker = Worker::new(Platform::A2a3Sim)?;
    // SAFETY: the example's kernels touch only the tensors of their tasks.
    let handle =
        worker.register(unsafe { sources.compile(Platform::A2a3Sim, Runtime::default()) }?)?;
    let x = [1f32; SHAPE[1]];
    let mut y = [0f32; SHAPE[1]];
    let config = CallConfig::default();
    for line in io::stdin().lines() {
        let mut times = Vec::new();
        for _ in 0..line?.parse()? {
            let start = Instant::now();
            let args = Args::new().input(&x, &SHAPE).output(&mut y, &SHAPE);
            worker.run(&handle, args.scalar(2048f32), &config)?;
            times.push(start.elapsed().as_nanos());
        }
        assert_eq!(y, [2.0; SHAPE[1]]);
        println!("{times:?}");
    }
    Ok(())
}
