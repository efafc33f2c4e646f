//! Finds what this machine can run on, and tries an NPU step by step.

#[cfg(feature = "onboard")]
mod bug_report;
#[cfg(feature = "onboard")]
mod self_test;

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;
use simpler_analysis::text::Printable;
use simpler_host::environment::{self, OP_TIMEOUT, SCHEDULER_TIMEOUT, STREAM_TIMEOUT, Variable};
use simpler_host::timeouts;

#[cfg(feature = "onboard")]
pub(crate) use {
    bug_report::{BugReport, Console},
    self_test::self_test,
};

use crate::case::{Overrides, builtin};
use crate::meter::Meter;
use crate::{CallConfig, Platform, Runtime, Sources, Worker, WorkerConfig};

#[derive(Debug, Serialize)]
struct Check {
    topic: String,
    ok: bool,
    /// What is there, or else what is wrong and what to do.
    detail: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    version: &'static str,
    pub(crate) simulator_usable: bool,
    /// Nothing was found that would stop a run; none was tried.
    pub(crate) npu_ready: bool,
    /// Kernels that use the PTO tile library can be compiled for the simulator, and are modelled.
    pto_ready: bool,
    checks: Vec<Check>,
    settings: Vec<Setting>,
}

#[derive(Debug, Serialize)]
struct Setting {
    name: &'static str,
    value: String,
}

pub(crate) fn examine() -> Report {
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
    let [library, compiler] = simpler_toolchain::examine_pto(&Sources::new("", "", "").settings);
    let pto = [
        ("PTO".to_owned(), library),
        ("PTO's g++".to_owned(), compiler),
    ];
    let check = |(topic, state): (String, Result<String, String>)| Check {
        topic,
        ok: state.is_ok(),
        detail: state.unwrap_or_else(|problem| problem),
    };
    Report {
        version: env!("CARGO_PKG_VERSION"),
        simulator_usable: simulator.1.is_ok(),
        npu_ready,
        pto_ready: pto.iter().all(|(_, state)| state.is_ok()),
        checks: [simulator]
            .into_iter()
            .chain(npu)
            .chain(pto)
            .map(check)
            .collect(),
        settings: settings(npu_ready),
    }
}

fn try_simulator() -> Result<String> {
    let worker = Worker::new(Platform::A2a3Sim)?;
    let workload = builtin::SMALLEST;
    let callable = worker.register(workload.callable(Platform::A2a3Sim, Runtime::default())?)?;
    let mut job = workload.job(&Overrides::default())?;
    worker.run(&callable, job.args(), &CallConfig::default())?;
    let checked = job.check(&Meter::default());
    ensure!(
        checked[0].verdict.wrong == 0,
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
                (true, false) if !self.pto_ready => {
                    "The simulator works. Only an NPU needs what is marked `no`, but for the rows of \
                     PTO, which kernels written with that library need."
                }
                (true, false) => "The simulator works. Only an NPU needs what is marked `no`.",
                (false, false) => "Nothing can run until what is marked `no` is mended.",
            }
        )
    }
}
