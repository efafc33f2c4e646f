//! `simpler pmu`.

use std::path::PathBuf;

use simpler_analysis::pmu::Report;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler pmu outputs/matmul")]
pub(crate) struct Args {
    /// A pmu.csv, or its folder
    input: PathBuf,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let report = Report::load(&args.input, args.func_names.as_deref())?;
    out.report(&report, &report.warnings, args.json)
}
