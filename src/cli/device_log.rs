//! `simpler device-log`.

use std::io;
use std::path::{Path, PathBuf};

use simpler_analysis::device_log::{self, Options, Report};
#[cfg(feature = "onboard")]
use simpler_onboard::explain;

use super::Output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler device-log logs/device-4312.log")]
pub(crate) struct Args {
    /// Logs, folders of captures, chips or steps that hold them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    logs: Vec<PathBuf>,

    /// The capture to check each log's last run against [default: the one beside the log]
    #[arg(long, value_name = "PATH")]
    capture: Option<PathBuf>,

    /// Print the reports as JSON
    #[arg(long)]
    json: bool,
}

#[cfg(not(feature = "onboard"))]
fn explain(_code: i32) -> (&'static str, &'static str) {
    (
        "one of CANN's",
        "it with a build that has the `onboard` feature, which knows them",
    )
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let options = Options {
        capture: args.capture.as_deref(),
        explain,
    };
    let mut reports = Vec::new();
    for log in &args.logs {
        match log == Path::new("-") {
            true => reports.push(device_log::read(
                io::stdin().lock(),
                Path::new("stdin"),
                options,
            )?),
            false => reports.extend(device_log::load(log, options)?),
        }
    }
    for warning in reports.iter().flat_map(|report| &report.warnings) {
        out.warn(warning);
    }
    let text = Vec::from_iter(reports.iter().map(Report::to_string)).join("\n");
    out.report_as(&Logs { logs: reports }, text, &[], args.json)
}

#[derive(serde::Serialize)]
struct Logs {
    logs: Vec<Report>,
}
