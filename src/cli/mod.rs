//! The command line: one file a command. Results go to stdout, logs and progress to stderr.

use std::process::ExitCode;

use clap::Parser;

/// Run task graphs on an Ascend NPU or its simulator, and see where the time went.
#[derive(Debug, Parser)]
#[command(name = "simpler", version)]
struct Cli {}

pub(crate) fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
