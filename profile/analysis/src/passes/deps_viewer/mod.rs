//! `simpler deps-viewer`: a run's task graph as a listing, as DOT or as a page.

mod dot;
mod graph;
mod input;
mod labels;
mod reduce;
mod report;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::io::Write;
use std::path::{Path, PathBuf};

use simpler_capture::atomic;

use crate::render::page;
use crate::render::text::counted;
use crate::{Error, locate};
pub(crate) use graph::Graph;
pub(crate) use input::Input;
pub use reduce::EdgeMode;
pub(crate) use reduce::Selection;
pub use report::Report;
pub(crate) use view::{ASSETS, View};

/// What to read and write. What is not given is looked for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A `deps.json` or its folder. The default is the newest under `outputs/`.
    pub input: Option<&'a Path>,
    /// The default is `deps_viewer` beside the input, with the mode and the format's extension.
    pub output: Option<&'a Path>,
    /// The name map. The default is the only `name_map*.json` beside the input.
    pub names: Option<&'a Path>,
    /// What to write.
    pub format: Format,
    /// Which edges to show.
    pub edge_mode: EdgeMode,
    /// How to draw them, in DOT and in the page.
    pub drawing: Drawing<'a>,
}

/// What to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A listing.
    #[default]
    Text,
    /// A page that needs nothing else.
    Html,
    /// Input for Graphviz.
    Dot,
}

/// How a graph is drawn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Drawing<'a> {
    /// The Graphviz layout that DOT asks for. The page is always in layers, like `dot`.
    pub engine: &'a str,
    /// Which way edges run: `LR`, `TB`, `RL` or `BT`.
    pub direction: &'a str,
    /// Whether tasks list their arguments, with each edge drawn to the one that caused it.
    pub tensor_info: bool,
}

impl Default for Drawing<'_> {
    fn default() -> Self {
        Self {
            engine: "dot",
            direction: "LR",
            tensor_info: false,
        }
    }
}

/// Reads a graph and writes it in the format asked for.
pub fn render(options: Options<'_>) -> Result<Report, Error> {
    let input = Input::load(options.input, options.names)?;
    let graph = Graph::new(
        &input.path,
        &input.deps,
        &input.names,
        input.swimlane.as_ref(),
    );
    let selection = Selection::new(&graph, options.edge_mode);
    let usual = (graph.path).with_file_name(default_name(selection.mode, options.format));
    let mut warnings = [input.warnings.clone(), faults(&graph)].concat();
    let output = locate::output(options.output, usual, &input.files, &mut warnings)?;
    let report = Report::new(&selection, &output, input.swimlane.is_some(), warnings);
    atomic::write(&output, |out| match options.format {
        Format::Text => write!(out, "{}", text::Listing(&selection, &report)),
        Format::Dot => write!(out, "{}", dot::Dot(&selection, options.drawing)),
        Format::Html => {
            let title = "Task graph";
            let heading = page::heading(title, &graph.path, &report.provenance, &report.warnings);
            let view = View(&selection, options.drawing);
            let body = format_args!("{heading}<main class='whole'>{view}</main>\n");
            write!(out, "{}", page::document(title, &[ASSETS], body))
        }
    })?;
    Ok(report)
}

/// What is wrong with a graph that could be read.
pub(crate) fn faults(graph: &Graph<'_>) -> Vec<String> {
    let (path, mut faults) = (graph.path.display(), Vec::new());
    if graph.nodes.is_empty() {
        faults.push(format!(
            "{path}: the graph has no tasks; a run with --enable-dep-gen records those that it submits"
        ));
    }
    if let Some(first) = graph.unlisted().next() {
        faults.push(format!(
            "{path} lacks {} that the swimlane timed, such as {}: they ran inside a replayed graph, \
             or the files are from different runs",
            counted(graph.unlisted().count(), "task"),
            graph.label(first)
        ));
    }
    faults.extend(graph.cycle().map(|cycle| {
        format!("{path}: the graph has a cycle, {cycle}; so it cannot be reduced, and every edge is shown")
    }));
    faults
}

fn default_name(mode: EdgeMode, format: Format) -> PathBuf {
    let extension = ["txt", "html", "dot"][format as usize];
    match mode {
        EdgeMode::Full => format!("deps_viewer.{extension}").into(),
        _ => format!("deps_viewer_{}.{extension}", mode.name()).into(),
    }
}
