//! A warm run of C in its child process, beside the same run in this one.

use std::path::Path;

use anyhow::{Result, ensure};
use simpler::{
    Args, CallConfig, CoreKind, Platform, Runtime, SimClock, Sources, Worker, WorkerConfig,
};

use crate::{interleave, time};

/// The example makes a task of each row.
const COLUMNS: usize = 1024;
/// Runs in a row, so that each side finds its threads as a loop of runs would leave them.
const BATCH: u32 = 20;

pub(crate) fn against_in_process(_: &Worker) -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/c");
    let sources = Sources::new("squares", folder.join("orchestration.c"), "squares");
    let sources = sources.kernel(0, "square", CoreKind::Aiv, folder.join("square.c"));
    for runtime in Runtime::ALL {
        for (clock, rows) in [
            (SimClock::Wall, 1),
            (SimClock::Wall, 512),
            (SimClock::Virtual, 1),
        ] {
            let side = |in_process| {
                let mut config = WorkerConfig::default();
                config.runtime = runtime;
                config.sim_clock = clock;
                config.in_process = in_process;
                let worker = Worker::with_config(Platform::A2a3Sim, config)?;
                // SAFETY: the kernel touches only its task's tensors.
                let callable = unsafe { sources.compile(Platform::A2a3Sim, runtime) }?;
                let callable = worker.register(callable)?;
                let x = vec![3f32; rows * COLUMNS];
                let mut y = x.clone();
                anyhow::Ok(move || {
                    let shape = [rows, COLUMNS];
                    let run = |_| {
                        let args = Args::new()
                            .input(&x, &shape)
                            .output(&mut y, &shape)
                            .scalar(1f32);
                        worker
                            .run(&callable, args, &CallConfig::default())
                            .map(drop)
                    };
                    let batch = time(|| (0..BATCH).try_for_each(run))?;
                    ensure!(y.iter().all(|it| *it == 10.0), "a wrong result");
                    Ok(batch / BATCH)
                })
            };
            let [child, here] = interleave(30, [&mut side(false)?, &mut side(true)?])?;
            println!(
                "us a run of {rows} tasks, {runtime}, {} clock: in a child {}, in process {}: {:.2}x (the target is at most 2x)",
                clock.name(),
                child.show(1e6),
                here.show(1e6),
                child.median() / here.median()
            );
        }
    }
    Ok(())
}
