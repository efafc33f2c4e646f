//! The command line: one file a command. Results go to stdout, logs and progress to stderr.

mod strace_timing;
mod swimlane_converter;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use simpler_analysis::text::Printable;

/// Run task graphs on an Ascend NPU or its simulator, and see where the time went.
#[derive(Debug, Parser)]
#[command(name = "simpler", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Turn a capture into a Perfetto trace, and print its times by function
    #[command(alias = "swimlane_converter")]
    SwimlaneConverter(swimlane_converter::Args),
    /// Show where runs spent their time, from the STRACE markers in a log
    #[command(alias = "strace_timing")]
    StraceTiming(strace_timing::Args),
}

pub(crate) fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::SwimlaneConverter(args) => swimlane_converter::run(&args),
        Command::StraceTiming(args) => strace_timing::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell("error", format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Writes a result to stdout. A reader that has had enough, such as `head`, is no error.
fn print(result: impl Display) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write!(out, "{result}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Writes one line to stderr, such as a `warning` or a `note`.
fn tell(kind: &str, message: impl Display) {
    print_aside(format_args!("{kind}: {}\n", Printable(message)));
}

/// Writes to stderr, all at once. If that fails there is nowhere left to say so.
fn print_aside(text: impl Display) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}
