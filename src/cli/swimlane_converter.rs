//! `simpler swimlane-converter`.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use simpler_analysis::Error;
use simpler_analysis::swimlane_converter::{self, Conversion, Dispatches, Options};
use simpler_analysis::text::counted;

use super::{Output, Usage};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler swimlane-converter outputs/my-run -o trace.pftrace")]
pub(crate) struct Args {
    /// A chip_swimlane_records.json, its folder, or the folder of several chips or steps [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The trace to write [default: merged_swimlane.json beside the input; l3_swimlane.json for several chips; .pftrace if it is large]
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

    /// Of several chips or steps, draw only this step [default: all]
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
    let number = text.strip_prefix('d').or(text.strip_prefix("step"));
    let number = number.unwrap_or(text).parse();
    number
        .map(Dispatches::Numbered)
        .map_err(|_| "expected a folder's name, such as d0 or step5")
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
    let mut sources = out.sources(args.input.as_deref());
    sources.epoch = args.epoch;
    sources.deps = args.deps_json.as_deref();
    sources.names = args.func_names.as_deref();
    sources.kernel_config = args.kernel_config.as_deref();
    let mut options = Options::default();
    options.output = args.output.as_deref();
    options.overhead = args.overhead;
    options.window = args.window.window()?;
    options.host_logs = &args.host_log;
    options.dispatches = args.dispatch.or(args.dispatch_id).unwrap_or_default();
    let conversion = match swimlane_converter::run(sources, options) {
        Err(Error::UnsuitableOption(problem)) => return Err(Usage(problem.to_owned()).into()),
        Err(error) if reader_left(&error) => return Ok(()),
        converted => converted?,
    };
    args.tell_details(&conversion, out);
    if !args.trace_takes_stdout() {
        return out.report(&conversion, conversion.warnings(), args.json);
    }
    conversion.warnings().iter().for_each(|it| out.warn(it));
    super::print_aside(conversion);
    Ok(())
}

impl Args {
    fn trace_takes_stdout(&self) -> bool {
        self.output.as_deref().is_some_and(is_stdout)
    }

    fn tell_details(&self, conversion: &Conversion, out: &mut Output) {
        let inputs = conversion.inputs();
        if !self.verbose {
            if self.input.is_none() {
                let chosen: &Path = match conversion {
                    Conversion::One(_) => &inputs[0],
                    Conversion::Merged(merged) => &merged.folder,
                };
                out.note(format_args!("read {}", chosen.display()));
            }
            return;
        }
        inputs
            .iter()
            .for_each(|input| out.note(format_args!("read {input}")));
        let counts = conversion.counts();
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
