//! The schedulers and clocks that a behaviour must hold on, and tests that need their own process.

use std::process::{Command, Output};
use std::{env, thread};

use simpler::{
    Args, CallConfig, Callable, Outcome, Platform, Runtime, SimClock, Worker, WorkerConfig,
};
use simpler_workloads::synthetic::{self, CELL, Shape};

pub(crate) const CLOCKS: [SimClock; 2] = [SimClock::Wall, SimClock::Virtual];

/// Who builds the graph, and who schedules it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setup {
    Streamed,
    Serial,
    HostBuilt,
    OnCores,
}

impl Setup {
    pub(crate) const MAIN: [Self; 3] = [Self::Streamed, Self::HostBuilt, Self::OnCores];

    /// A simulated a5, which is the chip that has them all.
    pub(crate) fn worker(self, clock: SimClock, edit: impl FnOnce(&mut WorkerConfig)) -> Worker {
        println!("{self:?} on the {clock:?} clock");
        crate::worker_with(Platform::A5Sim, |config| {
            if matches!(self, Self::HostBuilt | Self::OnCores) {
                config.runtime = Runtime::HostBuildGraph;
            }
            config.serial_orchestration = self == Self::Serial;
            config.aicore_scheduler = self == Self::OnCores;
            config.sim_clock = clock;
            edit(config);
        })
    }
}

pub(crate) fn on_both_clocks(setups: &[Setup]) -> impl Iterator<Item = (Setup, SimClock)> {
    setups
        .iter()
        .flat_map(|&setup| CLOCKS.map(|clock| (setup, clock)))
}

/// Runs tasks that each take `kernel_ns`, and checks them against a serial run.
pub(crate) fn run_synthetic(
    worker: &Worker,
    shape: Shape,
    tasks: usize,
    kernel_ns: u64,
    config: &CallConfig,
) -> Outcome {
    const WIDTH: usize = 16;
    let callable = worker.register(Callable::from(synthetic::PROGRAM)).unwrap();
    let mut expected = vec![0u64; shape.cells(tasks, WIDTH)];
    for index in 0..tasks {
        let (cell, others) = shape.plan(index, WIDTH);
        let sum = expected[others]
            .iter()
            .fold(expected[cell], |sum, it| sum.wrapping_add(*it));
        expected[cell] = synthetic::mix(sum, index as u64);
    }
    let mut cells = vec![0u64; expected.len() * CELL];
    let scalars = [shape as u64, tasks as u64, WIDTH as u64, kernel_ns];
    let args = scalars.into_iter().fold(Args::new(), Args::scalar);
    let args = args.inout(&mut cells, &[expected.len() * CELL]);
    let outcome = worker.run(&callable, args, config).unwrap();
    assert!(cells.into_iter().step_by(CELL).eq(expected));
    outcome
}

#[cfg(feature = "dfx")]
pub(crate) fn swimlane_into(folder: &std::path::Path) -> CallConfig {
    let mut config = CallConfig::default();
    config.enable_chip_swimlane = 4;
    config.output_prefix = folder.into();
    config
}

#[cfg(feature = "dfx")]
pub(crate) fn hazards_in(
    folder: &std::path::Path,
) -> simpler_analysis::Parts<simpler_analysis::hazards::Report> {
    let mut sources = simpler_analysis::Sources::default();
    sources.input = Some(folder);
    simpler_analysis::hazards::analyse(sources).unwrap()
}

const CASE: &str = "RERUN_TEST_CASE";

/// The case to play, in a process that [`rerun`] has started.
pub(crate) fn case() -> Option<usize> {
    env::var(CASE).ok().map(|case| case.parse().unwrap())
}

/// Runs the calling test again, alone in a process.
pub(crate) fn rerun(case: usize) -> Output {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env(CASE, case.to_string()).output().unwrap()
}

#[track_caller]
pub(crate) fn stderr_of_success(output: Output) -> String {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{stdout}{stderr}"
    );
    stderr
}
