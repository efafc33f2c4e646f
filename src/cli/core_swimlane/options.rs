//! The flags of `simpler core-swimlane`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ValueEnum, value_parser};
use simpler::{Platform, TaskId};
use simpler_analysis::dump_viewer::parse_task;

use crate::cli::run::options::pair;
use crate::cli::run::subject::{self, Subject};

const MSPROF: &str = "msprof";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Engine {
    /// msprof if CANN has it and the workload has kernels for the chip, and otherwise marks
    Auto,
    /// The sections that kernels mark, timed on this machine's CPUs
    Marks,
    /// Each instruction, on CANN's cycle-level simulator
    Msprof,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Restore {
    Slot(usize),
    /// Every tensor that the task reads, unless it is set.
    All,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler core-swimlane vector --func-id mul --restore-arg all")]
pub(crate) struct Options {
    /// Whose kernels to replay: a workload's, which `simpler list` describes, or a scene's
    #[arg(value_name = "WORKLOAD|SCENE", value_parser = subject::Parser, required_unless_present = "convert")]
    pub(super) workload: Option<Subject>,

    /// Which case of a scene that has several
    #[arg(long, value_name = "NAME", conflicts_with = "convert")]
    pub(super) case: Option<String>,

    /// All the kernels of the task, by id or name, with commas
    #[arg(long, value_name = "KERNELS", value_delimiter = ',')]
    pub(super) func_id: Vec<String>,

    /// The task, such as t7, r1t2 or 0x100000002 [default: the lowest that matches]
    #[arg(long, value_name = "ID", value_parser = parse_task)]
    pub(super) task_id: Option<TaskId>,

    /// An args_dump.json, or its folder [default: run the workload for one]
    #[arg(long, value_name = "PATH")]
    pub(super) dump_json: Option<PathBuf>,

    /// Set a parameter of that run
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair::<String>, conflicts_with = "dump_json")]
    pub(super) set: Vec<(String, String)>,

    /// Read an input of that run from a .npy or .safetensors file
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>, conflicts_with = "dump_json")]
    pub(super) input: Vec<(String, PathBuf)>,

    /// Where that run takes place; the replay is on a simulator of the same chip
    #[arg(long, value_parser = platform(), default_value = "a2a3sim")]
    pub(super) platform: Platform,

    /// Which NPU, as CANN numbers those that it shows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) device: u32,

    /// Replace a scalar, or fill a tensor with one value
    #[arg(long, value_name = "SLOT=VALUE", value_parser = setting)]
    pub(super) set_arg: Vec<(usize, String)>,

    /// Give a tensor its dumped contents in place of zeros; `all` does so for every input
    #[arg(long, value_name = "SLOT", value_parser = restore, value_delimiter = ',')]
    pub(super) restore_arg: Vec<Restore>,

    /// The task's blocks [default: as dumped, or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=32767))]
    pub(super) spmd_block_num: Option<u16>,

    /// Start all blocks together, for kernels that wait for other blocks
    #[arg(long)]
    pub(super) sync_start: bool,

    /// What replays the task
    #[arg(long, default_value = "auto")]
    pub(super) engine: Engine,

    /// The folder for what is written [default: a new one under outputs/]
    #[arg(long, value_name = "DIR")]
    pub(super) output_prefix: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// Keep source lines in the kernel
    #[arg(short = 'g', long, help_heading = MSPROF)]
    pub(super) debug_line: bool,

    /// Stop once the workspace is built
    #[arg(long, help_heading = MSPROF)]
    pub(super) no_collect: bool,

    /// Minutes that the simulation may take
    #[arg(long, value_name = "MIN", default_value_t = 120, help_heading = MSPROF)]
    #[arg(value_parser = value_parser!(u32).range(1..=2880))]
    pub(super) msprof_timeout: u32,

    /// Replay nothing, and only convert this trace.json of msprof's for Perfetto
    #[arg(long, value_name = "TRACE", help_heading = MSPROF)]
    #[arg(conflicts_with_all = [
        "workload", "func_id", "task_id", "dump_json", "set", "input", "set_arg", "restore_arg",
        "output_prefix",
    ])]
    pub(super) convert: Option<PathBuf>,

    /// Where --convert writes [default: NAME_perfetto.json beside NAME.json]
    #[arg(short, long, value_name = "PATH", conflicts_with = "workload", help_heading = MSPROF)]
    pub(super) output: Option<PathBuf>,
}

impl Options {
    /// The simulator of the chip.
    pub(super) fn simulator(&self) -> Platform {
        if self.is_for_a5() {
            Platform::A5Sim
        } else {
            Platform::A2a3Sim
        }
    }

    pub(super) fn is_for_a5(&self) -> bool {
        matches!(self.platform, Platform::A5 | Platform::A5Sim)
    }
}

fn platform() -> impl TypedValueParser<Value = Platform> {
    const ALL: [Platform; 4] = [
        Platform::A2a3Sim,
        Platform::A5Sim,
        Platform::A2a3,
        Platform::A5,
    ];
    let find = |name: String| {
        ALL.into_iter()
            .find(|it| it.name() == name)
            .ok_or("no such platform")
    };
    PossibleValuesParser::new(ALL.map(Platform::name)).try_map(find)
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
