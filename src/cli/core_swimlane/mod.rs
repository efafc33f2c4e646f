//! `simpler core-swimlane`: replays one task alone, and draws what each pipe of its cores did.

mod argument;
#[cfg(all(feature = "sim", feature = "dfx"))]
mod marks;
mod msprof;
mod options;
mod task;

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use simpler::{LogLevel, Worker, WorkerConfig};
use simpler_analysis::core_swimlane::{Report, convert_msprof};
use simpler_analysis::text::{Printable, counted};
use simpler_capture::args_dump::Dump;

pub(crate) use options::Options;

use super::Output;
use super::run::folder;
use super::run::subject::Subject;
use crate::runnable::Runnable;
use options::Engine;
use task::Replay;

/// What the command found. Parts that it did not get to are absent.
#[derive(Default, Serialize)]
struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<String>,
    /// Where the times come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outputs: Option<Comparison>,
    #[serde(flatten)]
    report: Option<Report>,
}

/// The elements that a replay wrote, against those in the dump.
#[derive(Clone, Copy, Default, Serialize)]
struct Comparison {
    compared: u64,
    different: u64,
}

pub(crate) fn run(options: &Options, out: &mut Output) -> Result<()> {
    if out.owns_process() {
        simpler::start_log(LogLevel::Warn);
    }
    let summary = match (&options.convert, &options.workload) {
        (Some(input), _) => convert(input, options.output.as_deref())?,
        (None, workload) => replay(workload.as_ref().context("name a workload")?, options, out)?,
    };
    let warnings = summary.report.iter().flat_map(|report| &report.warnings);
    warnings.for_each(|warning| out.warn(warning));
    out.report(&summary, &[], options.json)?;
    if summary.outputs.is_some_and(|it| it.different != 0) {
        bail!(
            "the replay does not reproduce the dump; the task may need --sync-start, its tensors \
             may have overlapped, or the dump may be of another workload or platform"
        );
    }
    Ok(())
}

fn convert(input: &Path, output: Option<&Path>) -> Result<Summary> {
    let mut beside = input.file_stem().unwrap_or_default().to_owned();
    beside.push("_perfetto.json");
    let beside = input.with_file_name(beside);
    if output.is_none() && input.exists() {
        folder::make_room(&beside)?;
    }
    Ok(Summary {
        report: Some(convert_msprof(input, None, output.unwrap_or(&beside))?),
        ..Summary::default()
    })
}

fn replay(subject: &Subject, options: &Options, out: &mut Output) -> Result<Summary> {
    let what = &*subject.only(options.case.as_slice(), "core-swimlane")?;
    let suits_msprof = matches!(subject, Subject::Builtin(workload) if workload.has_npu_kernels);
    let uses_msprof = match options.engine {
        Engine::Auto => options.no_collect || suits_msprof && msprof::require_cann().is_ok(),
        engine => engine == Engine::Msprof,
    };
    if uses_msprof {
        let name = what.name();
        ensure!(
            suits_msprof,
            "{name} has no kernels that msprof could run; use --engine marks"
        );
        msprof::require_cann()?;
        if options.sync_start {
            out.note("--sync-start is not used, since msprof runs one block");
        }
    } else if options.no_collect || options.debug_line {
        out.note("--no-collect and --debug-line are used only with msprof");
    }
    let wanted = task::Wanted::new(what, options)?;
    let make_folder = || match &options.output_prefix {
        Some(given) => fs::create_dir_all(given)
            .map(|()| given.clone())
            .with_context(|| format!("cannot create {}", given.display())),
        None => Ok(simpler::binding::create_folder(&format!(
            "core_swimlane_{}",
            what.name()
        ))?),
    };
    let (dump, folder) = match &options.dump_json {
        Some(path) => (Dump::read(path)?, None),
        None => {
            let folder = make_folder()?;
            (record(what, options, &folder)?, Some(folder))
        }
    };
    let replay = Replay::new(&dump, &wanted, options)?;
    if dump.level == Some(1) || dump.dropped_records != 0 {
        out.warn("the dump is partial, so the task may lack arguments");
    }
    let folder = folder.map_or_else(make_folder, Ok)?;
    let summary = match uses_msprof {
        true => msprof::replay(&replay, options, &folder)?,
        #[cfg(all(feature = "sim", feature = "dfx"))]
        false => marks::replay(&replay, &dump, options, &folder)?,
        #[cfg(not(all(feature = "sim", feature = "dfx")))]
        false => bail!("without msprof, a replay needs a build with the `sim` and `dfx` features"),
    };
    Ok(Summary {
        task: Some(replay.to_string()),
        arguments: replay.arguments.iter().map(ToString::to_string).collect(),
        ..summary
    })
}

/// Runs the workload for a dump, which has the tensors' contents only if they are wanted.
fn record(what: &dyn Runnable, options: &Options, folder: &Path) -> Result<Dump> {
    let mut job = what.job(&options.set, &options.input)?;
    let (runtime, mut config) = what.settings();
    let mut device = WorkerConfig::default();
    (device.device, device.runtime) = (options.device, runtime.unwrap_or_default());
    let callable = what.callable(options.platform, device.runtime)?;
    config.enable_dump_args = if options.restore_arg.is_empty() { 3 } else { 2 };
    (config.output_prefix, config.exact_output_prefix) = (folder.to_owned(), true);
    let worker = Worker::with_config(options.platform, device)?;
    worker.run(&worker.register(callable)?, job.args(), &config)?;
    Ok(Dump::read(folder)?)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(task) = &self.task {
            writeln!(f, "Task {task}")?;
        }
        for (slot, argument) in self.arguments.iter().enumerate() {
            writeln!(f, "  {slot}: {argument}")?;
        }
        if let Some(outputs) = self.outputs {
            let elements = counted(outputs.compared as usize, "element");
            match outputs.different {
                0 => writeln!(f, "Outputs: equal to the dump's, bit for bit ({elements})")?,
                count => writeln!(f, "Outputs: {count} of {elements} differ from the dump's")?,
            }
        }
        if let Some(workspace) = &self.workspace {
            writeln!(f, "Workspace: {}", Printable(workspace.display()))?;
        }
        if let Some(source) = self.source {
            writeln!(f, "Times: {source}\n")?;
        }
        self.report.iter().try_for_each(|report| report.fmt(f))
    }
}
