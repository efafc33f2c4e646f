//! `simpler critical-path`.

use std::fmt;
use std::path::{Path, PathBuf};

use simpler_analysis::critical_path::{self, Outputs, TOLERANCE};

use super::Output;
use super::companions::CompanionArgs;
use super::window::WindowArgs;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler critical-path out --stdout")]
pub(crate) struct Args {
    /// A swimlane, or a folder with captures at any depth [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The name of the Markdown report, which is written in each capture's folder
    #[arg(long, value_name = "NAME", default_value = Outputs::default().report, value_parser = bare_name)]
    report: String,

    /// How many kernel families the report lists
    #[arg(long, value_name = "N", default_value_t = Outputs::default().top)]
    top: usize,

    /// How many counter ticks a task may seem to start before its producer ends
    #[arg(long, value_name = "TICKS", default_value_t = TOLERANCE)]
    tol: u64,

    /// Also print the Markdown report
    #[arg(long, conflicts_with = "json")]
    stdout: bool,

    /// Write CPM_static.json and CPM_observed.json [default: if the folder has a converted trace]
    #[arg(long)]
    traces: bool,

    /// Do not write them
    #[arg(long, conflicts_with = "traces")]
    no_traces: bool,

    #[command(flatten)]
    window: WindowArgs,

    #[command(flatten)]
    companions: CompanionArgs,

    /// Print the reports as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut outputs = Outputs::default();
    outputs.report = &args.report;
    outputs.top = args.top;
    outputs.traces = (args.traces || args.no_traces).then_some(args.traces);
    outputs.window = args.window.window()?;
    let sources = args.companions.sources(args.input.as_deref(), out);
    let reports = critical_path::run(sources, args.tol, outputs)?;
    let text = fmt::from_fn(|f| {
        write!(f, "{reports}")?;
        let mut printed = reports.0.iter().filter(|_| args.stdout);
        printed.try_for_each(|(_, report)| write!(f, "\n{}", report.markdown(args.top)))
    });
    out.report_as(
        &reports,
        text,
        &reports.0.warnings(out.language(), |it| &it.warnings),
        args.json,
    )?;
    out.check_parts(&reports.0)
}

fn bare_name(text: &str) -> Result<String, &'static str> {
    let is_bare = Path::new(text).file_name().is_some_and(|name| name == text);
    is_bare
        .then(|| text.to_owned())
        .ok_or("it must be a file name, with no folder")
}
