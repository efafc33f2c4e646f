//! The cost of a whole small run.

use std::io;
use std::os::fd::AsFd;

use anyhow::{Result, ensure};
use rustix::stdio::dup2_stderr;
use simpler::{Args, CallConfig, Callable, LogLevel, Worker};

use crate::{interleave, time};

const SIZE: usize = 16_384;
/// The same run in `hw-native-sys/simpler`, as recorded on a machine of two CPUs.
const PEER_SECONDS: f64 = 0.056;

pub(crate) fn warm_vector(worker: &Worker) -> Result<()> {
    let callable = worker.register(Callable::from(simpler_workloads::vector::PROGRAM))?;
    let a = vec![2f32; SIZE];
    let b = vec![3f32; SIZE];
    let config = CallConfig::default();
    let mut f = vec![0f32; SIZE];
    let mut run = |level| {
        simpler::set_log_level(level);
        let args = Args::new()
            .input(&a, &[SIZE])
            .input(&b, &[SIZE])
            .output(&mut f, &[SIZE]);
        time(|| worker.run(&callable, args, &config))
    };

    // The markers go to a file, as they would in a job.
    let log = tempfile::tempfile()?;
    let stderr = io::stderr().as_fd().try_clone_to_owned()?;
    dup2_stderr(&log)?;
    let on = interleave(10_000, [&mut || run(LogLevel::Timing)]);
    dup2_stderr(stderr)?;
    let [on] = on?;
    let [off] = interleave(10_000, [&mut || run(LogLevel::Warn)])?;
    ensure!(
        f == [47.0; SIZE] && log.metadata()?.len() > 0,
        "a wrong result, or no markers"
    );

    println!(
        "us a run: markers on {}, off {}",
        on.show(1e6),
        off.show(1e6)
    );
    println!(
        "  {:.0}x the speed recorded for the peer (indicative)",
        PEER_SECONDS / on.median()
    );
    Ok(())
}
