//! `simpler swimlane-converter`.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use simpler_analysis::swimlane_converter::{Options, Report, convert};
use simpler_analysis::text::counted;
use simpler_analysis::{Capture, Error, Sources};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A chip_swimlane_records.json, or its folder [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The trace to write [default: merged_swimlane.json beside the input]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// The task graph, for names and arrows [default: deps.json beside the input]
    #[arg(long, value_name = "PATH")]
    deps_json: Option<PathBuf>,

    /// Add counters that show where cores were idle while tasks were ready
    #[arg(long)]
    overhead: bool,

    #[command(flatten)]
    window: super::window::WindowArgs,

    /// Also list the files that were used, and count what was drawn
    #[arg(short, long)]
    verbose: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let mut sources = Sources::default();
    sources.input = args.input.as_deref();
    sources.deps = args.deps_json.as_deref();
    sources.names = args.func_names.as_deref();
    let output = args.output.as_deref();
    let trace_takes_stdout = output.is_some_and(is_stdout);
    let mut options = Options::default();
    (options.output, options.overhead) = (output, args.overhead);
    options.window = args.window.window()?;
    let report = match convert(&Capture::load(sources)?, options) {
        Err(Error::Write(error))
            if trace_takes_stdout && error.cause.kind() == io::ErrorKind::BrokenPipe =>
        {
            return Ok(());
        }
        converted => converted?,
    };

    if args.verbose {
        tell_details(&report);
    } else if args.input.is_none() {
        super::tell("note", format_args!("read {}", report.inputs[0].display()));
    }
    for warning in &report.warnings {
        super::tell("warning", warning);
    }
    if trace_takes_stdout {
        super::print_aside(report);
        return Ok(());
    }
    super::print(report)
}

fn tell_details(report: &Report) {
    for input in &report.inputs {
        super::tell("note", format_args!("read {}", input.display()));
    }
    let slices = counted(report.counts.slices, "slice");
    let arrows = counted(report.counts.arrows, "arrow");
    let lanes = counted(report.counts.lanes, "lane");
    super::tell(
        "note",
        format_args!("drew {slices} and {arrows} on {lanes}"),
    );
    if report.counts.tied_arrows != 0 {
        let arrows = counted(report.counts.tied_arrows, "arrow");
        super::tell(
            "note",
            format_args!("left out {arrows} between slices that meet in one counter tick"),
        );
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
