//! `simpler pmu`.

use std::path::PathBuf;

use simpler_analysis::pmu::{Options, analyse};

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler pmu outputs/matmul")]
pub(crate) struct Args {
    /// A pmu.csv, its folder, or that of several chips or steps [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// Part each kernel's sums by its tasks' labels, which deps.json holds
    #[arg(long)]
    by_label: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut options = Options::default();
    options.input = args.input.as_deref();
    options.names = args.func_names.as_deref();
    options.by_label = args.by_label;
    let parts = analyse(options)?;
    if args.input.is_none() {
        out.note(format_args!("read {}", parts.first().input));
    }
    out.parts(&parts, |it| &it.warnings, args.json)
}
