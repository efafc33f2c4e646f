//! What passes between the host and the AICPUs of an a2a3, whose cache the virtual clock models.

use std::thread;
use std::time::Duration;

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, Platform, Runtime, SimClock, Worker};
use simpler_workloads::synthetic::Shape;

use crate::setups::{CLOCKS, run_synthetic};
use crate::{assert_says, register, rings, worker_with};

fn a2a3(clock: SimClock) -> Worker {
    worker_with(Platform::A2a3Sim, |config| config.sim_clock = clock)
}

fn endless(o: &mut Orchestration<'_>) -> Result {
    loop {
        o.scope(|o| o.submit(&Task::aiv(0)).map(drop))?;
    }
}

fn nothing(k: &Kernel) -> Result {
    k.declare_cost(Duration::from_micros(1));
    Ok(())
}

#[test]
fn a_run_shows_its_progress_and_a_cancel_stops_it_without_losing_the_device() {
    for clock in CLOCKS {
        let worker = a2a3(clock);
        let buffer = worker.upload(&[7u32, 8], &[2]).unwrap();
        let callable = register(&worker, endless, nothing);
        let run = worker
            .submit(&callable, Args::new(), &rings(64, 1 << 16, 64))
            .unwrap();
        let has_progressed = (0..20_000).any(|_| {
            thread::sleep(Duration::from_millis(1));
            run.progress().finished > 0
        });
        worker.cancel();
        assert_says(&run.wait().unwrap_err(), &["the run was cancelled"]);
        assert!(has_progressed, "{clock:?}");
        assert_eq!(buffer.to_vec::<u32>().unwrap(), [7, 8], "{clock:?}");
    }
}

#[test]
fn no_line_of_one_run_outlasts_it_in_the_aicpus_cache() {
    for runtime in [Runtime::TensormapAndRingbuffer, Runtime::HostBuildGraph] {
        let worker = worker_with(Platform::A2a3Sim, |config| {
            config.sim_clock = SimClock::Virtual;
            config.runtime = runtime;
        });
        // The first is the largest, so that the others have its arena, divided otherwise.
        for (shape, tasks) in [
            (Shape::Stencil, 300),
            (Shape::Chain, 20),
            (Shape::Independent, 90),
            (Shape::Stencil, 300),
        ] {
            let outcome = run_synthetic(&worker, shape, tasks, 1000, &CallConfig::default());
            assert_eq!(outcome.tasks, tasks as u64);
        }
    }
}
