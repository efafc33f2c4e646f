//! `simpler strace-timing`.

use std::path::{self, PathBuf};

use simpler_analysis::strace_timing::{Options, View, analyse};

use super::swimlane_converter::{is_stdout, reader_left};
use super::{Output, Usage};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler strace-timing run.log --rounds-table")]
pub(crate) struct Args {
    /// Logs, capture folders that hold them, or - for standard input; all are read as one log
    #[arg(required = true)]
    log: Vec<PathBuf>,

    /// Print each callable's spans as a tree in the order they run, with their medians
    #[arg(long)]
    tree: bool,

    /// Print one row for each run of the most frequent callable, and their averages
    #[arg(long)]
    rounds_table: bool,

    /// Exit with 2 unless each run was prepared while the one before it was on the device
    #[arg(long)]
    assert_native_overlap: bool,

    /// The same, and each preparation must also end within that time
    #[arg(long)]
    require_hidden_prepare: bool,

    /// Write a trace with a process for each invocation: .json or .pftrace, and .gz compresses
    #[arg(long, value_name = "PATH")]
    trace_out: Option<PathBuf>,

    /// Write a trace of the real processes and threads, with arrows from submits to dispatches
    #[arg(long, value_name = "PATH")]
    swimlane: Option<PathBuf>,

    /// Draw a host_phase_records.jsonl, or the one in a folder, in the swimlane; may be repeated
    #[arg(long, value_name = "PATH")]
    host_phase_records: Vec<PathBuf>,

    #[command(flatten)]
    window: super::window::WindowArgs,

    /// Print the figures of all the reports as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let options = args.options()?;
    let takes_stdout = (args.trace_out.iter().chain(&args.swimlane)).any(|path| is_stdout(path));
    if takes_stdout && args.json {
        return Err(Usage("--json and a trace cannot both go to stdout".to_owned()).into());
    }
    // A check or a second trace that was not done is a failure, whoever reads stdout.
    let has_more = matches!(options.view, View::Overlap { .. })
        || options.trace.and(options.swimlane).is_some();
    let report = match analyse(options) {
        Err(error) if reader_left(&error) && !has_more => return Ok(()),
        report => report?,
    };
    if args.swimlane.is_none() && !args.host_phase_records.is_empty() {
        out.warn("--host-phase-records has no effect without --swimlane");
    }
    if takes_stdout {
        (report.warnings.iter()).for_each(|warning| out.warn(warning));
        super::print_aside(&report);
    } else {
        out.report(&report, &report.warnings, args.json)?;
    }
    match report.overlap.as_ref().and_then(|it| it.failures.first()) {
        // Scripts tell a failed check from a bad file by the exit status 2.
        Some(first) => Err(Usage(format!("native overlap assertion failed: {first}")).into()),
        None => Ok(()),
    }
}

impl Args {
    fn options(&self) -> Result<Options<'_>, Usage> {
        let mut options = Options::default();
        options.logs = &self.log;
        options.view = self.view();
        options.trace = self.trace_out.as_deref();
        options.swimlane = self.swimlane.as_deref();
        options.host_phase_records = &self.host_phase_records;
        options.window = self.window.window()?;
        let problem = match [options.trace, options.swimlane].map(|it| path::absolute(it?).ok()) {
            [None, None] if options.window != Default::default() => {
                "--from and --to cut a trace; add --swimlane or --trace-out"
            }
            [Some(one), Some(other)] if one == other => "--trace-out and --swimlane name one file",
            _ => return Ok(options),
        };
        Err(Usage(problem.to_owned()))
    }

    fn view(&self) -> View {
        let hidden = self.require_hidden_prepare;
        if self.assert_native_overlap || hidden {
            View::Overlap { hidden }
        } else if self.rounds_table {
            View::Rounds
        } else if self.tree {
            View::Tree
        } else {
            View::Callables
        }
    }
}
