//! Replays one task alone, and draws what each pipe of its cores did.

mod argument;
#[cfg(all(feature = "sim", feature = "dfx"))]
mod marks;
mod msprof;
#[cfg(all(feature = "sim", feature = "dfx"))]
mod plan;
mod request;
mod summary;
mod task;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use simpler_analysis::core_swimlane::{TraceFile, convert_msprof};
use simpler_capture::args_dump::Dump;
use simpler_capture::{CaptureDir, CaptureFile};

pub(crate) use request::{Engine, Msprof, Request, Restore};
pub(crate) use summary::Summary;

use crate::case::Case;
use crate::observer::Observer;
use crate::session::create_folder;
use crate::{Worker, WorkerConfig};
use task::Replay;

/// Converts a trace of msprof's for Perfetto. The default output lies beside it.
pub(crate) fn convert(input: &Path, output: Option<&Path>) -> Result<Summary> {
    let mut beside = input.file_stem().unwrap_or_default().to_owned();
    beside.push("_perfetto.json");
    let beside = input.with_file_name(beside);
    let output = output.map_or(TraceFile::Usual(&beside), TraceFile::Named);
    Ok(Summary {
        report: Some(convert_msprof(input, None, output)?),
        ..Summary::default()
    })
}

pub(crate) fn replay(
    case: &Case,
    request: &Request,
    observer: &mut dyn Observer,
) -> Result<Summary> {
    let suits_msprof = matches!(case, Case::Builtin(workload) if workload.has_npu_kernels);
    let uses_msprof = match request.engine {
        None => request.msprof.only_builds || suits_msprof && msprof::require_cann().is_ok(),
        Some(engine) => engine == Engine::Msprof,
    };
    if uses_msprof {
        let name = case.name();
        ensure!(
            suits_msprof,
            "{name} has no kernels that msprof could run; use --engine marks"
        );
        msprof::require_cann()?;
        if request.sync_start {
            observer.note("--sync-start is not used, since msprof runs one block");
        }
    } else if request.msprof.only_builds || request.msprof.keeps_source_lines {
        observer.note("--no-collect and --debug-line are used only with msprof");
    }
    let wanted = task::Wanted::new(case, request)?;
    let make_folder = || match &request.output_prefix {
        Some(given) => fs::create_dir_all(given)
            .map(|()| given.clone())
            .with_context(|| format!("cannot create {}", given.display())),
        None => Ok(create_folder(&format!("core_swimlane_{}", case.name()))?),
    };
    let (dump, folder) = match &request.dump {
        Some(path) => {
            let dump = Dump::read(path)?;
            let marks = CaptureDir::open(Some(path), CaptureFile::ArgsDump)?.marks();
            marks.iter().for_each(|mark| observer.warn(mark));
            (dump, None)
        }
        None => {
            let folder = make_folder()?;
            (record(case, request, &folder, observer)?, Some(folder))
        }
    };
    let replay = Replay::new(&dump, &wanted, request)?;
    if dump.level == Some(1) || dump.dropped_records != 0 {
        observer.warn("the dump is partial, so the task may lack arguments");
    }
    let folder = folder.map_or_else(make_folder, Ok)?;
    let summary = match uses_msprof {
        true => msprof::replay(&replay, request, &folder, observer)?,
        #[cfg(all(feature = "sim", feature = "dfx"))]
        false => marks::replay(&replay, &dump, request, &folder)?,
        #[cfg(not(all(feature = "sim", feature = "dfx")))]
        false => anyhow::bail!(
            "without msprof, a replay needs a build with the `sim` and `dfx` features"
        ),
    };
    Ok(Summary {
        task: Some(replay.to_string()),
        arguments: replay.arguments.iter().map(ToString::to_string).collect(),
        ..summary
    })
}

/// Runs the case for a dump, which has the tensors' contents only if they are wanted.
fn record(
    case: &Case,
    request: &Request,
    folder: &Path,
    observer: &mut dyn Observer,
) -> Result<Dump> {
    let mut job = case.job(&request.overrides)?;
    job.notes.iter().for_each(|note| observer.note(note));
    let mut device = WorkerConfig::default();
    device.device = request.device;
    device.runtime = case.runtime().unwrap_or_default();
    let callable = case.callable(request.platform, device.runtime)?;
    let mut config = case.config().in_folder(folder.to_owned());
    config.enable_dump_args = if request.restore_args.is_empty() {
        3
    } else {
        2
    };
    let worker = Worker::with_config(request.platform, device)?;
    worker.run(&worker.register(callable)?, job.args(), &config)?;
    Ok(Dump::read(folder)?)
}
