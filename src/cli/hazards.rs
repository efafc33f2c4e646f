//! `simpler hazards`.

use std::path::PathBuf;

use anyhow::ensure;
use simpler_analysis::hazards::{Report, analyse};
use simpler_analysis::text::counted;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler hazards outputs/my_run")]
pub(crate) struct Args {
    /// A deps.json, or its folder [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// How many rows each table has
    #[arg(long, value_name = "N", default_value_t = Report::TOP, conflicts_with = "json")]
    top: usize,

    /// Print every hazard as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let report = analyse(args.input.as_deref(), args.func_names.as_deref())?;
    out.report_as(&report, report.text(args.top), &report.warnings, args.json)?;
    let hazards = counted(report.count(), "hazard");
    ensure!(report.count() == 0, "{} has {hazards}", report.input);
    Ok(())
}
