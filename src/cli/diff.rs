//! `simpler diff`.

use std::path::PathBuf;

use anyhow::bail;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use simpler_analysis::diff::{GateStatus, Judge, MIN_CHANGE, Options, Selection, analyse};

use super::{Output, Unsettled, Usage};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler diff outputs/before outputs/after --fail-above 10")]
pub(crate) struct Args {
    /// The baseline: a log, - for standard input, a capture, a step, or a folder of any of those
    a: PathBuf,

    /// What to compare with it [default with --invocations: A]
    #[arg(required_unless_present = "invocations")]
    b: Option<PathBuf>,

    /// Compare only these of A's and B's invocations, by inv: 3, 2-10, 2- or PID:3
    #[arg(long, num_args = 2, value_names = ["IN_A", "IN_B"], action = clap::ArgAction::Set)]
    invocations: Option<Vec<Selection>>,

    /// Exit with 1 if B is longer than A by more than this, or with 3 if that could be noise
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,

    /// What --fail-above judges: the run's length, or also every kernel, stall and span
    #[arg(long, default_value = "length", requires = "fail_above", value_parser = judge())]
    judge: Judge,

    /// Call no smaller change a change; a lower --fail-above replaces it
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    #[arg(default_value_t = MIN_CHANGE)]
    min_change: f64,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let mut options = Options::new(&args.a, args.b.as_ref().unwrap_or(&args.a));
    options.invocations = (args.invocations.as_deref()).and_then(|both| both.try_into().ok());
    options.limits.min_change = args.min_change;
    options.limits.fail_above = args.fail_above;
    options.limits.judge = args.judge;
    options.language = out.language();
    if options.inputs.map(|it| it.as_os_str()) == ["-"; 2] && options.invocations.is_none() {
        return Err(Usage("standard input can be only one of A and B".to_owned()).into());
    }
    let report = analyse(options)?;
    let text = report.document(out.language());
    out.report_as(&report, text, &report.warnings, args.json)?;
    match report.gate.map(|gate| gate.outcome).zip(report.failure) {
        Some((GateStatus::Unsettled, failure)) => Err(Unsettled(failure).into()),
        Some((_, failure)) => bail!(failure),
        None => Ok(()),
    }
}

fn judge() -> impl TypedValueParser<Value = Judge> {
    PossibleValuesParser::new(["length", "all"]).map(|name| match name.as_str() {
        "all" => Judge::All,
        _ => Judge::Length,
    })
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    (number.filter(|number| number.is_finite() && *number >= 0.0))
        .ok_or("it must be a percentage from 0 up, such as 10 or 2.5")
}
