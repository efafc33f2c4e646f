//! `simpler hazards`.

use std::path::PathBuf;

use anyhow::ensure;
use simpler_analysis::hazards::{Report, analyse};
use simpler_analysis::text::counted;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler hazards outputs/my_run")]
pub(crate) struct Args {
    /// A deps.json, its folder, or a folder of chips or steps [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// How many findings are shown
    #[arg(long, value_name = "N", default_value_t = Report::TOP, conflicts_with = "json")]
    top: usize,

    /// Print every hazard as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut sources = out.sources(args.input.as_deref());
    sources.names = args.func_names.as_deref();
    let parts = analyse(sources)?;
    let language = out.language();
    let text = parts.text(|it| it.document_of_top(args.top, language));
    out.parts_as(&parts, text, |it| &it.warnings, args.json)?;
    let racy = parts.iter().map(|(_, it)| it).filter(|it| it.count() != 0);
    let racy = racy.map(|it| format!("{} has {}", it.input, counted(it.count(), "hazard")));
    let racy = Vec::from_iter(racy);
    ensure!(racy.is_empty(), "{}", racy.join("; "));
    Ok(())
}
