//! `simpler what-if`.

use std::path::PathBuf;
use std::str::FromStr;

use simpler_analysis::Error;
use simpler_analysis::what_if::{Change, Options, TOP, analyse};

use super::companions::CompanionArgs;
use super::{Output, Usage};
use crate::CoreKind;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler what-if out --scale softmax=0.5 --cores aic=12,aiv=24")]
pub(crate) struct Args {
    /// A swimlane, its folder, or a folder of chips or steps [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// Multiply a kernel's times; KERNEL is its name or function id. May be repeated
    #[arg(long, value_name = "KERNEL=FACTOR", value_parser = scale)]
    scale: Vec<(String, f64)>,

    /// Give each task of a kernel so many blocks, with its work divided evenly. May be repeated
    #[arg(long, value_name = "KERNEL=N", value_parser = blocks)]
    blocks: Vec<(String, usize)>,

    /// Run on so many cores; a kind that is left out keeps its count
    #[arg(long, value_name = "aic=N,aiv=M", value_delimiter = ',', value_parser = cores)]
    cores: Vec<(CoreKind, usize)>,

    /// Let submitting and scheduling take no time
    #[arg(long)]
    no_overhead: bool,

    /// With no change given, how many kernels to rank by what halving each would gain
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with_all = ["scale", "blocks", "cores", "no_overhead"])]
    top: usize,

    #[command(flatten)]
    companions: CompanionArgs,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut change = Change::default();
    let count = |kind| args.cores.iter().rfind(|it| it.0 == kind).map(|it| it.1);
    [change.aic, change.aiv] = CoreKind::ALL.map(count);
    change.scale = args.scale.clone();
    change.blocks = args.blocks.clone();
    change.no_overhead = args.no_overhead;

    let language = out.language();
    let mut options = Options::default();
    options.sources = args.companions.sources(args.input.as_deref(), out);
    options
        .changes
        .extend(Some(change).filter(|it| *it != Change::default()));
    options.top = args.top;
    options.language = language;
    let parts = match analyse(&options) {
        Err(Error::BadChange(problem)) => return Err(Usage(problem).into()),
        parts => parts?,
    };
    let text = parts.text(|it| it.document(language));
    out.parts_as(&parts, text, |it| &it.warnings, args.json)
}

fn scale(text: &str) -> Result<(String, f64), &'static str> {
    kernel_and_number(text).ok_or("it must be a kernel and a number, such as softmax=0.5")
}

fn blocks(text: &str) -> Result<(String, usize), &'static str> {
    kernel_and_number(text).ok_or("it must be a kernel and a count, such as gemm=8")
}

fn kernel_and_number<T: FromStr>(text: &str) -> Option<(String, T)> {
    let (kernel, number) = text.rsplit_once('=')?;
    Some((kernel.to_owned(), number.parse().ok()?))
}

fn cores(text: &str) -> Result<(CoreKind, usize), &'static str> {
    let pair = match text.trim().to_ascii_lowercase().split_once('=') {
        Some(("aic", count)) => count.parse().ok().map(|count| (CoreKind::Aic, count)),
        Some(("aiv", count)) => count.parse().ok().map(|count| (CoreKind::Aiv, count)),
        _ => None,
    };
    pair.ok_or("it must be like aic=12,aiv=24")
}
