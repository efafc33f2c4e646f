//! `simpler diff`.

use std::path::PathBuf;

use anyhow::bail;
use simpler_analysis::diff::{MIN_CHANGE, Options, Selection, analyse};

use super::{Output, Usage};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler diff before.log after.log --fail-above 10")]
pub(crate) struct Args {
    /// The baseline: a log, - for standard input, a capture, or a folder of logs or of captures
    a: PathBuf,

    /// What to compare with it [default with --invocations: A]
    #[arg(required_unless_present = "invocations")]
    b: Option<PathBuf>,

    /// Compare only these of A's and B's invocations, by inv: 3, 2-10, 2- or PID:3
    #[arg(long, num_args = 2, value_names = ["IN_A", "IN_B"], action = clap::ArgAction::Set)]
    invocations: Option<Vec<Selection>>,

    /// Exit with 1 if anything is slower by more than this and by more than its noise
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    fail_above: Option<f64>,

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
    (options.min_change, options.fail_above) = (args.min_change, args.fail_above);
    if options.inputs.map(|it| it.as_os_str()) == ["-"; 2] && options.invocations.is_none() {
        return Err(Usage("standard input can be only one of A and B".to_owned()).into());
    }
    let report = analyse(options)?;
    out.report(&report, &report.warnings, args.json)?;
    match report.failure {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    (number.filter(|number| number.is_finite() && *number >= 0.0))
        .ok_or("it must be a percentage from 0 up, such as 10 or 2.5")
}
