//! `simpler doctor`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Output;
use super::values::one_of;
use crate::{LogLevel, Platform, doctor};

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
    #[arg(value_parser = one_of([Platform::A2a3, Platform::A5].map(|it| (it.name(), it))))]
    platform: Option<Platform>,
    /// The self-test's NPU, which must be there [default: 0, if there is one]
    #[arg(long, requires = "self_test", value_name = "N")]
    device: Option<u32>,
    /// The self-test's folder, new or empty [default: a new one under outputs/]
    #[arg(long, requires = "self_test", value_name = "DIR")]
    output_prefix: Option<PathBuf>,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> Result<()> {
    if args.self_test {
        // It sets the environment and the logger, before CANN is loaded.
        ensure!(out.owns_process(), "--self-test needs a process of its own");
        return self_test(args);
    }
    if out.owns_process() {
        crate::start_log(LogLevel::Warn);
    }
    let report = doctor::examine();
    out.report(&report, &[], args.json)?;
    ensure!(
        report.simulator_usable || report.npu_ready,
        "neither the simulator nor an NPU is usable"
    );
    Ok(())
}

#[cfg(not(feature = "onboard"))]
fn self_test(_: &Args) -> Result<()> {
    anyhow::bail!("--self-test needs a build with the `onboard` feature")
}

#[cfg(feature = "onboard")]
fn self_test(args: &Args) -> Result<()> {
    use super::output::{print, print_json, tell};

    let console = doctor::Console {
        show: if args.json {
            |_| Ok(())
        } else {
            |step| print(step)
        },
        warn: |message| tell("warning", message),
    };
    let mut report = doctor::BugReport::start(args.output_prefix.as_deref(), console)?;
    let outcome = doctor::self_test(args.platform, args.device, &mut report);
    report.add_findings(&doctor::examine());
    let folder = simpler_analysis::text::Printable(report.folder().display());
    match &outcome {
        _ if args.json => print_json(&report)?,
        Ok(summary) => print(format_args!("\n{summary} The record is in {folder}\n"))?,
        Err(_) => print(format_args!("\nTo report this, attach {folder}\n"))?,
    }
    outcome.map(drop)
}
