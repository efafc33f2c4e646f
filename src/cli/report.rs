//! `simpler report`.

use std::path::PathBuf;

use simpler_analysis::report::{Options, write};

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler report outputs/my-run -o my-run.html")]
pub(crate) struct Args {
    /// A capture's folder or one of its files, or the folder of several steps or chips [default: the newest under outputs/]
    #[arg(value_name = "DIR")]
    input: Option<PathBuf>,

    /// The page to write [default: report.html in DIR]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut options = Options::default();
    options.input = args.input.as_deref();
    options.output = args.output.as_deref();
    options.language = out.language();
    let report = write(options)?;
    // The text has them at its top.
    let warnings = if args.json { &report.warnings[..] } else { &[] };
    out.report(&report, warnings, args.json)
}
