//! The command line: one file a command. Results go to stdout, logs and progress to stderr.

mod companions;
mod completions;
mod core_swimlane;
mod critical_path;
mod deps_viewer;
mod device_log;
mod diff;
mod doctor;
mod dump_viewer;
mod hazards;
mod list;
mod new;
mod output;
mod pmu;
mod progress;
mod report;
mod run;
mod sched_overhead;
mod scope_stats_plot;
mod strace_timing;
mod swimlane_converter;
mod values;
mod what_if;
mod window;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::observer::Usage;
pub use output::Reply;
use output::{Output, describe, print, print_aside, tell_error};
use simpler_analysis::text::Printable;

/// Run task graphs on an Ascend NPU or its simulator, and see where the time went.
#[derive(Debug, Parser)]
#[command(name = "simpler", version)]
#[command(
    after_help = "With no command, it profiles paged attention (matmul on an NPU) and writes a report under outputs/."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the built-in workloads, with their parameters, inputs and outputs
    #[command(after_help = "Example: simpler list")]
    List,
    /// Write a scene with C++ kernels and orchestration, to start your own from
    New(new::Args),
    /// Run a workload or a scene, check its result, and record what the flags ask for
    Run(Box<run::Options>),
    /// Say what held a run back and what to try, on one screen and in one page
    Report(report::Args),
    /// Turn a capture into a Perfetto trace, and print its times by function
    #[command(alias = "swimlane_converter")]
    SwimlaneConverter(swimlane_converter::Args),
    /// Say whether the scheduler or the graph held a run back, and where the scheduler's time went
    #[command(alias = "sched_overhead_analysis")]
    SchedOverheadAnalysis(sched_overhead::Args),
    /// Find the chain of tasks that set a run's length, and what each of them waited for
    #[command(alias = "critical_path")]
    CriticalPath(critical_path::Args),
    /// List or draw a run's task graph, and find the edges that others imply
    #[command(alias = "deps_viewer")]
    DepsViewer(deps_viewer::Args),
    /// Say whether one run is longer than another and why, or fail if it is
    Diff(diff::Args),
    /// Find tasks that touch the same bytes, one of them writing, with nothing to order them
    Hazards(hazards::Args),
    /// Predict a run's length with faster kernels, other blocks or cores, or no overhead
    #[command(alias = "what_if")]
    WhatIf(what_if::Args),
    /// Add up a capture's performance counters by kernel, and name the pipe that limits each
    Pmu(pmu::Args),
    /// Chart how full the rings were at each scope, and say how small they could be
    #[command(alias = "scope_stats_plot")]
    ScopeStatsPlot(scope_stats_plot::Args),
    /// Show where runs spent their time, from the STRACE markers in a log
    #[command(alias = "strace_timing")]
    StraceTiming(strace_timing::Args),
    /// List, export or compare the task arguments that a run with --dump-args recorded
    #[command(alias = "dump_viewer")]
    DumpViewer(dump_viewer::Args),
    /// Show the AICPU threads' counters in a device log, and explain CANN's errors
    #[command(alias = "device_log")]
    DeviceLog(device_log::Args),
    /// Replay one task alone, and trace what each pipe of its cores did
    #[command(alias = "core_swimlane")]
    CoreSwimlane(Box<core_swimlane::Options>),
    /// Check the simulator, CANN, the NPUs and their images, and say what to do about each problem
    Doctor(doctor::Args),
    /// Print a script that completes commands and flags in your shell
    Completions(completions::Args),
}

/// A gate that the records neither pass nor fail. It exits with 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsettled(String);

/// Runs a command line, whose first word is the program's name, and gives its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    crate::node::serve();
    let Err(error) = dispatch(Cli::parse_from(words), &mut Output::Terminal) else {
        return 0;
    };
    tell_error(&error);
    exit_status(&error)
}

/// [`main`] for a program that wants the report of `simpler COMMAND --json WORDS`. It prints nothing,
/// and its advice is for Python.
pub fn call(command: &str, words: impl IntoIterator<Item = OsString>) -> Reply {
    let mut reply = Reply::default();
    let front = ["simpler", command, "--json"].map(OsString::from);
    match Cli::try_parse_from(front.into_iter().chain(words)) {
        Ok(cli) => {
            let mut out = Output::Caller(&mut reply);
            if let Err(error) = dispatch(cli, &mut out) {
                reply.error = Some(match error.downcast_ref::<simpler_analysis::Error>() {
                    Some(error) => Printable(error.spelled(out.language())).to_string(),
                    None => describe(&error),
                });
                reply.status = exit_status(&error);
            }
        }
        Err(error) => {
            // The usage that follows is that of a shell.
            let text = error.to_string();
            let problem = text.split("\n\n").next().unwrap_or_default();
            reply.error = Some(problem.trim_start_matches("error: ").to_owned());
            reply.status = 2;
        }
    }
    reply
}

fn dispatch(cli: Cli, out: &mut Output) -> anyhow::Result<()> {
    match cli.command {
        None => run::demo(out),
        Some(Command::List) => list::run(),
        Some(Command::Completions(args)) => completions::run(&args),
        Some(Command::New(args)) => new::run(&args),
        Some(Command::DeviceLog(args)) => device_log::run(&args, out),
        Some(Command::CoreSwimlane(options)) => core_swimlane::run(&options, out),
        Some(Command::Doctor(args)) => doctor::run(&args, out),
        Some(Command::CriticalPath(args)) => critical_path::run(&args, out),
        Some(Command::SchedOverheadAnalysis(args)) => sched_overhead::run(&args, out),
        Some(Command::DepsViewer(args)) => deps_viewer::run(&args, out),
        Some(Command::Diff(args)) => diff::run(&args, out),
        Some(Command::Hazards(args)) => hazards::run(&args, out),
        Some(Command::WhatIf(args)) => what_if::run(&args, out),
        Some(Command::Pmu(args)) => pmu::run(&args, out),
        Some(Command::ScopeStatsPlot(args)) => scope_stats_plot::run(&args, out),
        Some(Command::DumpViewer(args)) => dump_viewer::run(&args, out),
        Some(Command::Report(args)) => report::run(&args, out),
        Some(Command::Run(options)) => run::run(&options, out),
        Some(Command::SwimlaneConverter(args)) => swimlane_converter::run(&args, out),
        Some(Command::StraceTiming(args)) => strace_timing::run(&args, out),
    }
}

fn exit_status(error: &anyhow::Error) -> u8 {
    let is_setting = matches!(error.downcast_ref(), Some(crate::Error::Config { .. }));
    let is_misused = matches!(
        error.downcast_ref(),
        Some(simpler_analysis::Error::OneFileForSeveral { .. })
    );
    if is_setting || is_misused || error.is::<Usage>() {
        2
    } else if error.is::<Unsettled>() {
        3
    } else {
        1
    }
}
