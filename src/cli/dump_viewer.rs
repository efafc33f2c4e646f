//! `simpler dump-viewer`.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use simpler_abi::TaskId;
use simpler_analysis::dump_viewer::{Filter, Format, diff, export, list};
use simpler_analysis::parse_task;
use simpler_capture::args_dump::{Role, Stage};

use super::Output;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("exports").multiple(true).args(["index", "export", "npy"]))]
#[command(after_help = "Example: simpler dump-viewer outputs/vector --task t2 --stage after")]
pub(crate) struct Args {
    /// An args_dump.json, its folder, its capture's, or that of several chips or steps [default: the newest under outputs/]
    dump: Option<PathBuf>,

    /// Only this task: t7, r2t7, "(2, 7)" or 0x0000000200000007. A bare 7 is t7, or else position 7 of any ring
    #[arg(short, long, value_parser = task)]
    task: Option<(TaskId, bool)>,

    /// Only tasks or tensors with this label, which deps.json holds
    #[arg(short, long)]
    label: Option<String>,

    /// Only what was taken before dispatch, or after completion
    #[arg(short, long, value_parser = stages())]
    stage: Option<Stage>,

    /// Only arguments with this role
    #[arg(short, long, value_parser = roles())]
    role: Option<Role>,

    /// Only the argument at this position in its task
    #[arg(short, long, value_name = "N")]
    arg: Option<u32>,

    /// Export the entry that the list calls idx N
    #[arg(short, long, value_name = "N")]
    index: Option<usize>,

    /// Write each chosen argument to a text file
    #[arg(short, long)]
    export: bool,

    /// Write each chosen argument to a .npy file instead
    #[arg(long)]
    npy: bool,

    /// The folder to export into [default: txt/ or npy/ in the dump's folder]
    #[arg(short, long, value_name = "DIR", requires = "exports")]
    output: Option<PathBuf>,

    /// Find the first task whose output differs in another dump; exit with 1 if anything differs
    #[arg(long, value_name = "OTHER")]
    #[arg(conflicts_with_all = ["task", "label", "stage", "role", "arg", "exports", "output"])]
    diff: Option<PathBuf>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// A task, and whether it is spelled as a bare position.
fn task(text: &str) -> Result<(TaskId, bool), &'static str> {
    Ok((parse_task(text)?, text.trim().parse::<u32>().is_ok()))
}

fn stages() -> impl TypedValueParser<Value = Stage> {
    let names = [("before", Stage::Before), ("after", Stage::After)];
    let names = names.map(|(name, stage)| PossibleValue::new(name).alias(stage.name()));
    PossibleValuesParser::new(names).map(|name| match name.starts_with("before") {
        true => Stage::Before,
        false => Stage::After,
    })
}

fn roles() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["input", "output", "inout"]).map(|name| match name.as_str() {
        "input" => Role::Input,
        "output" => Role::Output,
        _ => Role::Inout,
    })
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let input = args.dump.as_deref();
    let tell_input = |out: &mut Output, manifest: &Path| {
        if input.is_none() {
            out.note(format_args!("read {}", manifest.display()));
        }
    };
    let filter = Filter {
        task: args.task.map(|it| it.0),
        any_ring: args.task.is_some_and(|it| it.1),
        label: args.label.as_deref(),
        stage: args.stage,
        role: args.role,
        arg: args.arg,
        index: args.index,
    };
    if let Some(other) = &args.diff {
        let parts = diff(input, other)?;
        tell_input(out, &parts.first().input);
        out.parts(&parts, |it| &it.warnings, args.json)?;
        anyhow::ensure!(
            !parts.iter().any(|(_, it)| it.differs()),
            "the dumps differ"
        );
        Ok(())
    } else if args.export || args.npy || args.index.is_some() {
        let format = if args.npy { Format::Npy } else { Format::Text };
        let parts = export(input, &filter, format, args.output.as_deref())?;
        tell_input(out, &parts.first().input);
        out.parts(&parts, |it| &it.warnings, args.json)
    } else {
        let parts = list(input, &filter)?;
        tell_input(out, &parts.first().input);
        out.parts(&parts, |it| &it.warnings, args.json)
    }
}
