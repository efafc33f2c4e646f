//! `simpler swimlane-converter`.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use simpler_analysis::swimlane_converter::{Dispatches, Options, convert, merge, several_chips};
use simpler_analysis::text::counted;
use simpler_analysis::{Error, Profile, Sources, TraceCounts};

use super::{Output, Usage};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler swimlane-converter outputs/my-run -o trace.pftrace")]
pub(crate) struct Args {
    /// A chip_swimlane_records.json, its folder, or the folder of a run on several chips [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The trace to write [default: merged_swimlane.json beside the input; l3_swimlane.json for several chips]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// Take the names from the KERNELS list of a Python file, which is parsed and never executed
    #[arg(short, long, value_name = "PATH")]
    kernel_config: Option<PathBuf>,

    /// The task graph, for names and arrows [default: deps.json beside the input]
    #[arg(long, value_name = "PATH")]
    deps_json: Option<PathBuf>,

    /// Add counters that show where cores were idle while tasks were ready
    #[arg(long)]
    overhead: bool,

    /// Draw this log's host spans too; they also place a capture that has no clock anchors
    #[arg(long, value_name = "PATH")]
    host_log: Vec<PathBuf>,

    /// Of several chips, draw only this capture of each [default: all]
    #[arg(long, value_name = "dN", value_parser = parse_dispatch)]
    dispatch: Option<Dispatches>,

    /// Of several chips, draw only the captures of this task
    #[arg(long, value_name = "RUN:SLOT", value_parser = parse_dispatch_id, conflicts_with = "dispatch")]
    dispatch_id: Option<Dispatches>,

    /// Of a swimlane with several runs, the run_epoch to draw [default: the last]
    #[arg(long, value_name = "N")]
    epoch: Option<u64>,

    #[command(flatten)]
    window: super::window::WindowArgs,

    /// Also list the files that were used, and count what was drawn
    #[arg(short, long)]
    verbose: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn parse_dispatch(text: &str) -> Result<Dispatches, &'static str> {
    let number = text.strip_prefix('d').unwrap_or(text).parse();
    number
        .map(Dispatches::Numbered)
        .map_err(|_| "expected a folder's name, such as d0")
}

fn parse_dispatch_id(text: &str) -> Result<Dispatches, &'static str> {
    let pair = text.split_once(':');
    let task = pair
        .and_then(|(run, slot)| Some(Dispatches::OfTask(run.parse().ok()?, slot.parse().ok()?)));
    task.ok_or("expected a run_id and a task_slot, such as 1:0")
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    if args.json && args.trace_takes_stdout() {
        return Err(Usage("--json and the trace cannot both go to stdout".to_owned()).into());
    }
    let mut options = Options::default();
    (options.output, options.overhead) = (args.output.as_deref(), args.overhead);
    (options.window, options.host_logs) = (args.window.window()?, &args.host_log);
    let result = match several_chips(args.input.as_deref()) {
        Some(folder) => several(args, &folder, options, out),
        None => one(args, options, out),
    };
    match &result {
        Err(error) if error.downcast_ref().is_some_and(reader_left) => Ok(()),
        _ => result,
    }
}

fn one(args: &Args, options: Options<'_>, out: &mut Output) -> anyhow::Result<()> {
    if args.dispatch.or(args.dispatch_id).is_some() {
        let problem = "--dispatch and --dispatch-id need a folder that holds rank<R>/d<K>";
        return Err(Usage(problem.to_owned()).into());
    }
    let mut sources = Sources::default();
    (sources.input, sources.epoch) = (args.input.as_deref(), args.epoch);
    sources.deps = args.deps_json.as_deref();
    sources.names = args.func_names.as_deref();
    sources.kernel_config = args.kernel_config.as_deref();
    let report = convert(&Profile::load(sources)?, options)?;
    args.tell_details(&report.inputs[0], &report.inputs, &report.counts, out);
    args.print(&report, &report.warnings, out)
}

fn several(
    args: &Args,
    folder: &Path,
    options: Options<'_>,
    out: &mut Output,
) -> anyhow::Result<()> {
    let files = [&args.func_names, &args.kernel_config, &args.deps_json];
    if files.iter().any(|file| file.is_some()) || args.epoch.is_some() {
        let problem = "--func-names, -k, --deps-json and --epoch are for one capture; \
                       in a merge, each has its own files";
        return Err(Usage(problem.to_owned()).into());
    }
    let wanted = args.dispatch.or(args.dispatch_id).unwrap_or_default();
    let merged = merge(folder, wanted, options)?;
    args.tell_details(folder, &merged.inputs, &merged.counts, out);
    args.print(&merged, &merged.warnings, out)
}

impl Args {
    fn trace_takes_stdout(&self) -> bool {
        self.output.as_deref().is_some_and(is_stdout)
    }

    fn print(
        &self,
        report: &(impl Display + Serialize),
        warnings: &[String],
        out: &mut Output,
    ) -> anyhow::Result<()> {
        if !self.trace_takes_stdout() {
            return out.report(report, warnings, self.json);
        }
        warnings.iter().for_each(|warning| out.warn(warning));
        super::print_aside(report);
        Ok(())
    }

    fn tell_details(
        &self,
        chosen: &Path,
        inputs: &[PathBuf],
        counts: &TraceCounts,
        out: &mut Output,
    ) {
        let mut tell_read = |input: &Path| out.note(format_args!("read {}", input.display()));
        if !self.verbose {
            if self.input.is_none() {
                tell_read(chosen);
            }
            return;
        }
        inputs.iter().for_each(|input| tell_read(input));
        let slices = counted(counts.slices, "slice");
        let arrows = counted(counts.arrows, "arrow");
        let lanes = counted(counts.lanes, "lane");
        out.note(format_args!("drew {slices} and {arrows} on {lanes}"));
        for (pid, count) in &counts.slices_by_pid {
            out.note(format_args!("slices of pid {pid}: {count}"));
        }
        for (name, count) in &counts.arrows_by_name {
            out.note(format_args!("arrows named {name}: {count}"));
        }
        if counts.tied_arrows != 0 {
            let arrows = counted(counts.tied_arrows, "arrow");
            out.note(format_args!(
                "left out {arrows} between slices that meet in one counter tick"
            ));
        }
    }
}

/// Whether `path` is where stdout goes, and keeps what it is given. `/dev/null` does not.
pub(super) fn is_stdout(path: &Path) -> bool {
    let identity = |file: io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    let stdout = identity(stdout.and_then(|stdout| File::from(stdout).metadata()));
    stdout.is_some()
        && stdout == identity(fs::metadata(path))
        && stdout != identity(fs::metadata("/dev/null"))
}

/// Whether an output went to stdout, whose reader, such as `head`, has had enough.
pub(super) fn reader_left(error: &Error) -> bool {
    matches!(error, Error::Write(error)
        if error.cause.kind() == io::ErrorKind::BrokenPipe && is_stdout(&error.path))
}
