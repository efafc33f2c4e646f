//! `simpler scope-stats-plot`.

use std::path::PathBuf;

use simpler_analysis::scope_stats_plot::plot;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler scope-stats-plot outputs/attention")]
pub(crate) struct Args {
    /// A scope_stats.jsonl, its folder, or the capture folder
    jsonl: PathBuf,

    /// The folder for scope_stats.html [default: beside the input]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let report = plot(&args.jsonl, args.out_dir.as_deref())?;
    out.report(&report, &report.warnings, args.json)
}
