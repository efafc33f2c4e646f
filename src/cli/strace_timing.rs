//! `simpler strace-timing`.

use std::io;
use std::path::{Path, PathBuf};

use simpler_analysis::Runs;
use simpler_analysis::strace_timing::{CallableReport, RoundsReport};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A log, a capture folder that holds one, or - for standard input
    log: PathBuf,

    /// Print one row for each run of the most frequent callable, and their averages
    #[arg(long)]
    rounds_table: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let runs = if args.log == Path::new("-") {
        Runs::read(io::stdin().lock(), Path::new("stdin"))?
    } else {
        Runs::load(&args.log)?
    };
    for warning in runs.warnings() {
        super::tell("warning", warning);
    }
    if args.rounds_table {
        super::print(RoundsReport::new(&runs))
    } else {
        super::print(CallableReport::new(&runs))
    }
}
