//! `simpler doctor`.

#[cfg(feature = "onboard")]
mod bug_report;
#[cfg(feature = "onboard")]
mod self_test;

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use simpler::{CallConfig, LogLevel, Platform, Runtime, Worker, WorkerConfig};
use simpler_analysis::text::Printable;
use simpler_host::environment::{self, OP_TIMEOUT, SCHEDULER_TIMEOUT, STREAM_TIMEOUT, Variable};
use simpler_host::timeouts;

use super::Output;
use crate::builtin::{self, Inputs};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler doctor --self-test --device 1")]
pub(crate) struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Try an NPU step by step, stop at the first failure, and leave a folder for a bug report
    #[arg(long)]
    self_test: bool,
    /// The self-test's chip [default: that of the NPU, or with no NPU both]
    #[arg(long, requires = "self_test")]
    platform: Option<NpuPlatform>,
    /// The self-test's NPU, which must be there [default: 0, if there is one]
    #[arg(long, requires = "self_test", value_name = "N")]
    device: Option<u32>,
    /// The self-test's folder, new or empty [default: a new one under outputs/]
    #[arg(long, requires = "self_test", value_name = "DIR")]
    output_prefix: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum NpuPlatform {
    A2a3,
    A5,
}

#[cfg(feature = "onboard")]
impl Args {
    fn platform(&self) -> Option<Platform> {
        self.platform.map(|platform| match platform {
            NpuPlatform::A2a3 => Platform::A2a3,
            NpuPlatform::A5 => Platform::A5,
        })
    }
}

#[derive(Debug, Serialize)]
struct Check {
    topic: String,
    ok: bool,
    /// What is there, or else what is wrong and what to do.
    detail: String,
}

#[derive(Debug, Serialize)]
struct Report {
    version: &'static str,
    simulator_usable: bool,
    /// Nothing was found that would stop a run; none was tried.
    npu_ready: bool,
    checks: Vec<Check>,
    settings: Vec<Setting>,
}

#[derive(Debug, Serialize)]
struct Setting {
    name: &'static str,
    value: String,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> Result<()> {
    // It sets the environment and the logger, before CANN is loaded.
    ensure!(
        !args.self_test || out.owns_process(),
        "--self-test needs a process of its own"
    );
    #[cfg(feature = "onboard")]
    if args.self_test {
        return self_test::run(args);
    }
    ensure!(
        !args.self_test,
        "--self-test needs a build with the `onboard` feature"
    );
    if out.owns_process() {
        simpler::start_log(LogLevel::Warn);
    }
    let report = examine();
    out.report(&report, &[], args.json)?;
    ensure!(
        report.simulator_usable || report.npu_ready,
        "neither the simulator nor an NPU is usable"
    );
    Ok(())
}

fn examine() -> Report {
    let simulator = (
        "simulator".to_owned(),
        try_simulator().map_err(|error| format!("{error:#}")),
    );
    #[cfg(feature = "onboard")]
    let npu = simpler_onboard::survey::findings();
    #[cfg(not(feature = "onboard"))]
    let npu = vec![(
        "CANN".to_owned(),
        Platform::detect(0)
            .map(|it| it.to_string())
            .map_err(|error| error.to_string()),
    )];
    let npu_ready = npu.iter().all(|(_, state)| state.is_ok());
    let check = |(topic, state): (String, Result<String, String>)| Check {
        topic,
        ok: state.is_ok(),
        detail: state.unwrap_or_else(|problem| problem),
    };
    Report {
        version: env!("CARGO_PKG_VERSION"),
        simulator_usable: simulator.1.is_ok(),
        npu_ready,
        checks: [simulator].into_iter().chain(npu).map(check).collect(),
        settings: settings(npu_ready),
    }
}

fn try_simulator() -> Result<String> {
    let (worker, workload) = (Worker::new(Platform::A2a3Sim)?, builtin::SMALLEST);
    let callable = worker.register(workload.callable(Platform::A2a3Sim, Runtime::default())?)?;
    let mut job = (workload.prepare)(&mut Inputs::new(workload, &[], &[])?)?;
    worker.run(&callable, job.args(), &CallConfig::default())?;
    let verdict = (workload.check)(&job, &indicatif::ProgressBar::hidden());
    ensure!(
        verdict.wrong == 0,
        "it gives wrong results; please report this"
    );
    Ok(format!("ran `{}` correctly", workload.program.name))
}

/// What a run would use.
fn settings(is_for_npu: bool) -> Vec<Setting> {
    let mut config = WorkerConfig::default();
    if is_for_npu {
        timeouts::put_in_order(&mut config);
    }
    let features = [
        ("sim", cfg!(feature = "sim")),
        ("onboard", cfg!(feature = "onboard")),
        ("mpi", cfg!(feature = "mpi")),
        ("host-strace", cfg!(feature = "host-strace")),
    ];
    let features: Vec<_> = features
        .into_iter()
        .chain(simpler_abi::features::ALL)
        .filter_map(|(name, is_on)| is_on.then_some(name))
        .collect();
    let settled = [
        (SCHEDULER_TIMEOUT, config.scheduler_timeout),
        (OP_TIMEOUT, config.op_timeout),
        (STREAM_TIMEOUT, config.stream_timeout),
    ];
    let variables = environment::ALL.iter().map(|variable| {
        let name = variable.name();
        let value = match settled.iter().find(|(timeout, _)| timeout.name() == name) {
            Some((timeout, time)) => timeout.spell(*time),
            None => variable.in_use().unwrap_or("(not set)".to_owned()),
        };
        (name, value)
    });
    [("features", features.join(", "))]
        .into_iter()
        .chain(variables)
        .map(|(name, value)| Setting { name, value })
        .collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "simpler {}\n", self.version)?;
        for Check { topic, ok, detail } in &self.checks {
            writeln!(
                f,
                "{:<3} {topic:<10} {}",
                if *ok { "ok" } else { "no" },
                Printable(detail)
            )?;
        }
        writeln!(f)?;
        for Setting { name, value } in &self.settings {
            writeln!(f, "{name:<37} {}", Printable(value))?;
        }
        writeln!(
            f,
            "\n{}",
            match (self.simulator_usable, self.npu_ready) {
                (_, true) => "All is in place for an NPU. To try one: simpler doctor --self-test",
                (true, false) => "The simulator works. Only an NPU needs what is marked `no`.",
                (false, false) => "Nothing can run until what is marked `no` is mended.",
            }
        )
    }
}
