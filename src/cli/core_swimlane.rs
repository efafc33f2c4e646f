//! `simpler core-swimlane`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use simpler_analysis::{parse_function, parse_task};

use super::Output;
use super::values::{SubjectParser, one_of, pair};
use crate::case::{Case, Overrides, Subject};
use crate::replay::{self, Msprof, Request, Restore};
use crate::{LogLevel, Platform, TaskId};

const MSPROF: &str = "msprof";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Engine {
    /// msprof if CANN has it and the workload has kernels for the chip, and otherwise marks
    Auto,
    /// Tile instructions and marked sections, on the simulator's virtual clock
    Marks,
    /// Each instruction, on CANN's cycle-level simulator
    Msprof,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler core-swimlane vector --func-id mul --restore-arg all")]
pub(crate) struct Options {
    /// Whose kernels to replay: a workload's, which `simpler list` describes, or a scene's
    #[arg(value_name = "WORKLOAD|SCENE", value_parser = SubjectParser, required_unless_present = "convert")]
    workload: Option<Subject>,

    /// Which case of a scene that has several
    #[arg(long, value_name = "NAME", conflicts_with = "convert")]
    case: Option<String>,

    /// All the kernels of the task, by id or name, with commas
    #[arg(long, value_name = "KERNELS", value_delimiter = ',')]
    func_id: Vec<String>,

    /// The task, such as t7, r1t2 or 0x100000002 [default: the lowest that matches]
    #[arg(long, value_name = "ID", value_parser = parse_task)]
    task_id: Option<TaskId>,

    /// An args_dump.json, or its folder [default: run the workload for one]
    #[arg(long, value_name = "PATH")]
    dump_json: Option<PathBuf>,

    /// Set a parameter of that run
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String>, conflicts_with = "dump_json")]
    set: Vec<(String, String)>,

    /// Read an input of that run from a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>, conflicts_with = "dump_json")]
    input: Vec<(String, PathBuf)>,

    /// Where that run takes place; the replay is on a simulator of the same chip
    #[arg(long, value_parser = one_of(Platform::ALL.map(|it| (it.name(), it))), default_value = "a2a3sim")]
    platform: Platform,

    /// Which NPU, as CANN numbers those that it shows
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,

    /// Replace a scalar, or fill a tensor with one value
    #[arg(long, value_name = "SLOT=VALUE", value_parser = setting)]
    set_arg: Vec<(usize, String)>,

    /// Give a tensor its dumped contents in place of zeros; `all` does so for every input
    #[arg(long, value_name = "SLOT", value_parser = restore, value_delimiter = ',')]
    restore_arg: Vec<Restore>,

    /// The task's blocks [default: as dumped, or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=32767))]
    spmd_block_num: Option<u16>,

    /// Start all blocks together, for kernels that wait for other blocks
    #[arg(long)]
    sync_start: bool,

    /// What replays the task
    #[arg(long, default_value = "auto")]
    engine: Engine,

    /// The folder for what is written [default: a new one under outputs/]
    #[arg(long, value_name = "DIR")]
    output_prefix: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Keep source lines in the kernel
    #[arg(short = 'g', long, help_heading = MSPROF)]
    debug_line: bool,

    /// Stop once the workspace is built
    #[arg(long, help_heading = MSPROF)]
    no_collect: bool,

    /// Minutes that the simulation may take
    #[arg(long, value_name = "MIN", default_value_t = 120, help_heading = MSPROF)]
    #[arg(value_parser = value_parser!(u32).range(1..=2880))]
    msprof_timeout: u32,

    /// Replay nothing, and only convert this trace.json of msprof's for Perfetto
    #[arg(long, value_name = "TRACE", help_heading = MSPROF)]
    #[arg(conflicts_with_all = [
        "workload", "func_id", "task_id", "dump_json", "set", "input", "set_arg", "restore_arg",
        "output_prefix",
    ])]
    convert: Option<PathBuf>,

    /// Where --convert writes [default: NAME_perfetto.json beside NAME.json]
    #[arg(short, long, value_name = "PATH", conflicts_with = "workload", help_heading = MSPROF)]
    output: Option<PathBuf>,
}

pub(crate) fn run(options: &Options, out: &mut Output) -> Result<()> {
    if out.owns_process() {
        crate::start_log(LogLevel::Warn);
    }
    let summary = match &options.convert {
        Some(input) => replay::convert(input, options.output.as_deref())?,
        None => {
            let subject = options.workload.as_ref().context("name a workload")?;
            let cases = subject.cases(options.case.as_slice())?;
            let case = Case::only(&cases, "core-swimlane")?;
            let mut request = options.request();
            number_kernels(&mut request, case)?;
            replay::replay(case, &request, out)?
        }
    };
    let warnings = summary.report.as_ref().map_or(&[][..], |it| &it.warnings);
    out.report(&summary, warnings, options.json)?;
    ensure!(
        summary.outputs.is_none_or(|it| it.different == 0),
        "the replay does not reproduce the dump; the task may need --sync-start, its tensors \
         may have overlapped, or the dump may be of another workload or platform"
    );
    Ok(())
}

impl Options {
    fn request(&self) -> Request {
        Request {
            kernels: self.func_id.clone(),
            task: self.task_id,
            dump: self.dump_json.clone(),
            overrides: Overrides {
                set: self.set.clone(),
                input: self.input.clone(),
                timing_only: false,
            },
            platform: self.platform,
            device: self.device,
            set_args: self.set_arg.clone(),
            restore_args: self.restore_arg.clone(),
            blocks: self.spmd_block_num,
            sync_start: self.sync_start,
            engine: match self.engine {
                Engine::Auto => None,
                Engine::Marks => Some(replay::Engine::Marks),
                Engine::Msprof => Some(replay::Engine::Msprof),
            },
            output_prefix: self.output_prefix.clone(),
            msprof: Msprof {
                keeps_source_lines: self.debug_line,
                only_builds: self.no_collect,
                timeout_minutes: self.msprof_timeout,
            },
        }
    }
}

/// Turns spellings such as `f0` and `func_0_a` into numbers, unless a kernel has that name.
fn number_kernels(request: &mut Request, case: &Case) -> Result<()> {
    let simulator = request.simulator();
    for text in request.kernels.iter_mut().filter(|it| it.starts_with('f')) {
        let Some(id) = parse_function(text) else {
            continue;
        };
        let program = case.callable(simulator, case.runtime().unwrap_or_default())?;
        let program = simpler_host::Callable::from(program);
        if program.kernels.iter().all(|kernel| kernel.name != *text) {
            *text = id.to_string();
        }
    }
    Ok(())
}

fn setting(text: &str) -> Result<(usize, String), &'static str> {
    let (slot, value) = pair(text).map_err(|_| "expected a slot, then =, then a value")?;
    Ok((
        slot.parse().map_err(|_| "a slot is a number, from 0")?,
        value,
    ))
}

fn restore(text: &str) -> Result<Restore, &'static str> {
    match text {
        "all" => Ok(Restore::All),
        _ => (text.parse().map(Restore::Slot)).map_err(|_| "expected a slot's number, or all"),
    }
}
