//! `simpler critical-path`.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use simpler_analysis::critical_path::{Outputs, Report, TOLERANCE, analyse_and_write, captures};
use simpler_analysis::{Error, Profile};

use super::companions::CompanionArgs;
use super::window::WindowArgs;
use super::{Output, Usage};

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

#[derive(serde::Serialize)]
struct Reports {
    captures: Vec<Report>,
    /// With `--stdout`, how many families the Markdown lists.
    #[serde(skip)]
    top: Option<usize>,
}

impl Display for Reports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.captures.iter().try_for_each(|it| it.fmt(f))?;
        let Some(top) = self.top else { return Ok(()) };
        (self.captures.iter()).try_for_each(|it| write!(f, "\n{}", it.markdown(top)))
    }
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut outputs = Outputs::default();
    (outputs.report, outputs.top) = (&args.report, args.top);
    outputs.traces = (args.traces || args.no_traces).then_some(args.traces);
    outputs.window = args.window.window()?;
    let swimlanes = captures(args.input.as_deref())?;
    let is_alone = swimlanes.len() == 1;
    if !is_alone && args.companions.deps_json.is_some() {
        let count = swimlanes.len();
        let problem = format!("--deps-json is one capture's graph, and the folder holds {count}");
        return Err(Usage(problem).into());
    }

    // One bad capture does not hide the others.
    let (mut captures, mut failures) = (Vec::new(), 0);
    for swimlane in &swimlanes {
        match analyse(swimlane, args, outputs) {
            Ok(report) => {
                for warning in &report.warnings {
                    let place = (!is_alone).then(|| format!("{}: ", swimlane.display()));
                    out.warn(place.unwrap_or_default() + warning);
                }
                captures.push(report);
            }
            Err(error) if is_alone => return Err(error.into()),
            Err(error @ (Error::NotCaptured { .. } | Error::Lacks { .. })) => {
                out.warn(format_args!("skipped: {error}"));
            }
            Err(error) => {
                out.partial_failure(error);
                failures += 1;
            }
        }
    }
    let found = swimlanes.len();
    ensure!(
        !captures.is_empty(),
        "none of the {found} captures could be analysed"
    );
    let top = args.stdout.then_some(args.top);
    out.report(&Reports { captures, top }, &[], args.json)?;
    ensure!(
        failures == 0,
        "{failures} of the {found} captures could not be analysed"
    );
    Ok(())
}

fn analyse(swimlane: &Path, args: &Args, outputs: Outputs<'_>) -> Result<Report, Error> {
    let sources = args.companions.sources(Some(swimlane));
    analyse_and_write(&Profile::load_with_graph(sources)?, args.tol, outputs)
}

fn bare_name(text: &str) -> Result<String, &'static str> {
    let is_bare = Path::new(text).file_name().is_some_and(|name| name == text);
    is_bare
        .then(|| text.to_owned())
        .ok_or("it must be a file name, with no folder")
}
