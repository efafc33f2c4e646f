//! `simpler sched-overhead-analysis`.

use std::path::PathBuf;

use simpler_analysis::sched_overhead;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler sched-overhead-analysis out")]
pub(crate) struct Args {
    /// A chip_swimlane_records.json, or a folder: of a capture, or of several steps or chips [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The same as INPUT
    #[arg(long, value_name = "PATH", conflicts_with = "input")]
    chip_swimlane_records_json: Option<PathBuf>,

    /// The task graph [default: deps.json beside the input]
    #[arg(long, value_name = "PATH")]
    deps_json: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut sources =
        out.sources((args.input.as_deref()).or(args.chip_swimlane_records_json.as_deref()));
    sources.deps = args.deps_json.as_deref();
    let parts = sched_overhead::run(sources)?;
    let language = out.language();
    let text = parts.text(move |it| it.document(language));
    out.parts_as(&parts, text, |it| &it.warnings, args.json)
}
