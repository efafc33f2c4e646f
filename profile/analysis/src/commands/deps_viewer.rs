//! Writes a run's task graph as a listing, as DOT or as a page, and finds the edges that others imply.

use std::io::Write;
use std::path::Path;

use simpler_capture::{CaptureFile, atomic, output};

use super::parts::given_or_newest;
use crate::passes::deps_viewer::Selection;
pub use crate::passes::deps_viewer::{Edge, EdgeMode, EdgeReason, Node, Report};
pub use crate::render::deps_viewer::Drawing;
use crate::render::deps_viewer::{Dot, Listing, page};
use crate::{Error, Parts, Profile, Sources};

/// What to read and write. What is not given is looked for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A `deps.json`, its folder, or that of several chips or steps. The default is the newest under
    /// `outputs/`.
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

/// Reads each capture's graph, and writes it in the format asked for.
pub fn render(options: Options<'_>) -> Result<Parts<Report>, Error> {
    let input = given_or_newest(options.input, CaptureFile::Deps)?;
    if options.output.is_some() {
        Parts::<Report>::check_single(Some(&input), "--output")?;
    }
    Parts::analyse(Some(&input), |input| {
        render_one(Options { input, ..options })
    })
}

fn render_one(options: Options<'_>) -> Result<Report, Error> {
    let mut profile = Profile::load_graph(Sources {
        input: options.input,
        names: options.names,
        ..Sources::default()
    })?;
    // Of the swimlane only the tasks count, and the phases are as large.
    profile.swimlane.schedulers = Vec::new();
    let graph = profile.graph();
    let selection = &Selection::new(graph, options.edge_mode);
    let usual = (graph.path()).with_file_name(default_name(selection.mode, options.format));
    let mut warnings = [profile.warnings.clone(), graph.faults()].concat();
    let output = output::choose(options.output, usual, &profile.files, &mut warnings)?;
    let report = Report::new(selection, output, warnings);
    atomic::write(&report.output, |out| {
        let report = &report;
        let drawing = options.drawing;
        match options.format {
            Format::Text => write!(out, "{}", Listing { selection, report }),
            Format::Dot => write!(
                out,
                "{}",
                Dot {
                    selection,
                    report,
                    drawing
                }
            ),
            Format::Html => out.write_all(page(selection, report, drawing).as_bytes()),
        }
    })?;
    Ok(report)
}

fn default_name(mode: EdgeMode, format: Format) -> String {
    let extension = match format {
        Format::Text => "txt",
        Format::Html => "html",
        Format::Dot => "dot",
    };
    let words = Vec::from_iter(mode.name().split('_').chain([extension]));
    CaptureFile::DepsView.file_name_with(&words)
}
