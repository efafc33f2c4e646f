//! Profiles steps 5 to 8 of a loop in which step 7 does more work, and prints the report:
//!
//!     cargo run --release --example steps -- outputs/steps

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, LogLevel, Platform};
use simpler::{Session, SessionConfig, SimClock, Worker, WorkerConfig};

fn halve(k: &Kernel) -> Result {
    let [row] = k.tensors()?;
    let tile = k.load::<f32>(&row)?;
    tile.iter_mut().for_each(|x| *x /= 2.0);
    k.store(&row, tile)
}

/// Halves each row as many times as the scalar says.
fn orchestrate(o: &mut Orchestration) -> Result {
    let state = o.tensor(0)?;
    let [rows, _] = state.dims()?;
    for _ in 0..o.scalar::<u32>(0)? {
        for row in 0..rows {
            o.submit(Task::aiv(0).inout(&state.index(row)?))?;
        }
    }
    Ok(())
}

fn main() -> simpler::Result<()> {
    // This keeps the markers off stderr. The session's log still gets them.
    simpler::start_log(LogLevel::Warn);
    let mut device = WorkerConfig::default();
    device.sim_clock = SimClock::Virtual;
    let worker = Worker::with_config(Platform::A2a3Sim, device)?;
    let callable = Callable::new("decay", orchestrate).kernel(0, "halve", CoreKind::Aiv, halve);
    let callable = worker.register(callable)?;
    let state = worker.upload(&vec![1f32; 8 * 16384], &[8, 16384])?;
    let run = |step: u64| {
        let passes: u32 = if step == 7 { 6 } else { 2 };
        let args = Args::new().device(&state).scalar(passes);
        worker.run(&callable, args, &CallConfig::default())
    };

    for step in 0..5 {
        run(step)?;
    }
    let mut config = SessionConfig::new(std::env::args_os().nth(1).unwrap_or_default());
    config.first_step = Some(5);
    let session = Session::with_config(&worker, config)?;
    for step in 5..=8 {
        run(step)?;
    }
    print!("{}", session.finish()?);
    Ok(())
}
