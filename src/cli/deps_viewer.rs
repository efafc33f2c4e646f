//! `simpler deps-viewer`.

use std::path::PathBuf;

use simpler_analysis::deps_viewer::{EdgeMode, Format, Options, render};

use super::swimlane_converter::{is_stdout, reader_left};
use super::values::one_of;
use super::{Output, Usage};

const FORMATS: [(&str, Format); 3] = [
    ("text", Format::Text),
    ("html", Format::Html),
    ("dot", Format::Dot),
];

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example: simpler deps-viewer outputs/my_run --format html --edge-mode reduced"
)]
pub(crate) struct Args {
    /// A deps.json, its folder, or that of several chips or steps [default: the newest under outputs/]
    input: Option<PathBuf>,

    /// The file to write [default: deps_viewer[_MODE].txt, .html or .dot beside the input]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// A listing, a page that needs nothing else, or input for Graphviz
    #[arg(long, default_value = "text", value_parser = one_of(FORMATS))]
    format: Format,

    /// Every edge, all but those that a longer path implies, or only those. The dataflow modes also
    /// count a creator's edge as redundant where the tensor's data flows through the task
    #[arg(long, value_name = "MODE", default_value = "full", value_parser = one_of(EdgeMode::NAMED))]
    edge_mode: EdgeMode,

    /// The kernels' names [default: the only name_map*.json beside the input]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// The Graphviz layout that the DOT file asks for [default: dot]
    #[arg(long, value_parser = ["dot", "neato", "sfdp", "fdp", "circo", "twopi"])]
    engine: Option<String>,

    /// Which way edges run in the page or the DOT file [default: LR]
    #[arg(long, value_parser = ["LR", "TB", "RL", "BT"])]
    direction: Option<String>,

    /// Draw each task's arguments, and each edge to the argument that caused it
    #[arg(long)]
    show_tensor_info: bool,

    /// Print the figures, tasks and edges as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args, out: &mut Output) -> anyhow::Result<()> {
    let options = args.options()?;
    if args.format == Format::Html && options.drawing.engine != "dot" {
        out.note("the page is always in layers; --engine takes effect with --format dot");
    }
    let takes_stdout = options.output.is_some_and(is_stdout);
    if takes_stdout && args.json {
        return Err(Usage("--json and --output cannot both go to stdout".to_owned()).into());
    }
    let parts = match render(options) {
        Err(error) if reader_left(&error) => return Ok(()),
        rendered => rendered?,
    };
    let report = parts.first();
    if args.input.is_none() {
        out.note(format_args!("read {}", report.input));
    }
    if takes_stdout {
        report.warnings.iter().for_each(|it| out.warn(it));
        super::print_aside(report);
        return Ok(());
    }
    out.parts(&parts, |it| &it.warnings, args.json)
}

impl Args {
    fn options(&self) -> Result<Options<'_>, Usage> {
        for (flag, is_given) in [
            ("--engine", self.engine.is_some()),
            ("--direction", self.direction.is_some()),
            ("--show-tensor-info", self.show_tensor_info),
        ] {
            if is_given && self.format == Format::Text {
                return Err(Usage(format!("{flag} needs --format html or --format dot")));
            }
        }
        let mut options = Options::default();
        options.input = self.input.as_deref();
        options.output = self.output.as_deref();
        options.names = self.func_names.as_deref();
        options.format = self.format;
        options.edge_mode = self.edge_mode;
        let drawing = &mut options.drawing;
        drawing.engine = self.engine.as_deref().unwrap_or(drawing.engine);
        drawing.direction = self.direction.as_deref().unwrap_or(drawing.direction);
        drawing.tensor_info = self.show_tensor_info;
        Ok(options)
    }
}
