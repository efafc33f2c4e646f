//! `simpler scope-stats-plot`.

use std::path::PathBuf;

use simpler_analysis::scope_stats_plot::{Options, plot};

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler scope-stats-plot outputs/attention")]
pub(crate) struct Args {
    /// A scope_stats.jsonl, its folder, its capture's, or that of several chips or steps [default: the newest under outputs/]
    jsonl: Option<PathBuf>,

    /// The folder for scope_stats.html [default: beside the input]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut options = Options::default();
    options.input = args.jsonl.as_deref();
    options.out_dir = args.out_dir.as_deref();
    options.language = out.language();
    let parts = plot(options)?;
    if args.jsonl.is_none() {
        out.note(format_args!("read {}", parts.first().input));
    }
    let text = parts.text(|it| it.document(options.language));
    out.parts_as(&parts, text, |it| &it.warnings, args.json)
}
