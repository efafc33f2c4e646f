//! `simpler what-if`.

use std::path::PathBuf;

use simpler_analysis::what_if::{Change, TOP, predict, rank};
use simpler_analysis::{Error, Profile};

use super::companions::CompanionArgs;
use super::{Output, Usage};
use crate::CoreKind;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler what-if out --scale softmax=0.5 --cores aic=12,aiv=24")]
pub(crate) struct Args {
    /// A swimlane, or its folder [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// Multiply a kernel's times; KERNEL is its name or function id. May be repeated
    #[arg(long, value_name = "KERNEL=FACTOR", value_parser = scale)]
    scale: Vec<(String, f64)>,

    /// Run on so many cores; a kind that is left out keeps its count
    #[arg(long, value_name = "aic=N,aiv=M", value_delimiter = ',', value_parser = cores)]
    cores: Vec<(CoreKind, usize)>,

    /// Let submitting and scheduling take no time
    #[arg(long)]
    no_overhead: bool,

    /// With no change given, how many kernels to rank by what halving each would gain
    #[arg(long, value_name = "N", default_value_t = TOP, conflicts_with_all = ["scale", "cores", "no_overhead"])]
    top: usize,

    #[command(flatten)]
    companions: CompanionArgs,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let sources = args.companions.sources(args.input.as_deref());
    let capture = Profile::load_with_graph(sources)?;

    let mut change = Change::default();
    let count = |kind| args.cores.iter().rfind(|it| it.0 == kind).map(|it| it.1);
    [change.aic, change.aiv] = CoreKind::ALL.map(count);
    (change.scale, change.no_overhead) = (args.scale.clone(), args.no_overhead);
    let report = if change == Change::default() {
        rank(&capture, args.top)?
    } else {
        match predict(&capture, &[change]) {
            Err(Error::BadChange(problem)) => return Err(Usage(problem).into()),
            report => report?,
        }
    };
    out.report(&report, &report.warnings, args.json)
}

fn scale(text: &str) -> Result<(String, f64), &'static str> {
    let pair = text.rsplit_once('=');
    let pair = pair.and_then(|(kernel, factor)| Some((kernel.to_owned(), factor.parse().ok()?)));
    pair.ok_or("it must be a kernel and a number, such as softmax=0.5")
}

fn cores(text: &str) -> Result<(CoreKind, usize), &'static str> {
    let pair = match text.trim().to_ascii_lowercase().split_once('=') {
        Some(("aic", count)) => count.parse().ok().map(|count| (CoreKind::Aic, count)),
        Some(("aiv", count)) => count.parse().ok().map(|count| (CoreKind::Aiv, count)),
        _ => None,
    };
    pair.ok_or("it must be like aic=12,aiv=24")
}
