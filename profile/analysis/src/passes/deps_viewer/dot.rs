//! The graph in Graphviz's language.

use std::fmt::{self, Display, Formatter};

use super::Drawing;
use super::graph::{Class, Graph};
use super::reduce::Selection;
use crate::render::text::Markup;

const SPMD_BORDER: &str = "#c0241b";

pub(super) struct Dot<'a>(pub(super) &'a Selection<'a>, pub(super) Drawing<'a>);

impl Display for Dot<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(selection, drawing) = *self;
        let graph = selection.graph;
        writeln!(f, "digraph deps {{")?;
        writeln!(f, "  layout=<{}>;", Markup(drawing.engine))?;
        writeln!(f, "  rankdir=<{}>;", Markup(drawing.direction))?;
        if graph.nodes.is_empty() {
            writeln!(f, "  label=\"The graph has no tasks\";")?;
        }
        writeln!(f, "  node [fontname=Helvetica, fontsize=10];")?;
        writeln!(
            f,
            "  edge [color=\"#566070\", fontname=Helvetica, fontsize=8];"
        )?;
        graph.all().try_for_each(|node| self.node(f, node))?;
        (0..graph.links.len()).try_for_each(|link| self.edges(f, link))?;
        writeln!(f, "}}")
    }
}

impl Dot<'_> {
    fn node(&self, f: &mut Formatter<'_>, node: usize) -> fmt::Result {
        let graph = self.0.graph;
        let (shape, style, fill) = match graph.class(node) {
            Class::Aic => ("box", "filled,rounded", "#a9cbff"),
            Class::Aiv => ("ellipse", "filled", "#ffd0a0"),
            Class::Mix => ("diamond", "filled", "#a3e2c0"),
            Class::Dummy => ("box", "filled", "#e3e7ec"),
            Class::Alloc => ("note", "filled,dashed", "#e3e7ec"),
        };
        write!(f, "  {} [", graph.nodes[node].id.to_bits())?;
        if graph.blocks(node) > 1 {
            write!(f, "color=\"{SPMD_BORDER}\", ")?;
        }
        let caption = text(caption(graph, node));
        if !self.1.tensor_info || graph.args(node).is_empty() {
            return writeln!(
                f,
                "shape={shape}, style=\"{style}\", fillcolor=\"{fill}\", label=<{caption}>];"
            );
        }
        write!(
            f,
            "shape=plain, label=<<table border=\"0\" cellborder=\"1\" cellspacing=\"0\">"
        )?;
        write!(f, "<tr><td bgcolor=\"{fill}\">{caption}</td></tr>")?;
        for place in 0..graph.args(node).len() {
            let arg = graph.arg_label(node, place);
            write!(
                f,
                "<tr><td port=\"a{place}\" align=\"left\" balign=\"left\">{}",
                arg.role
            )?;
            if let Some(tensor) = arg.tensor {
                write!(f, " T{tensor}")?;
            }
            if !arg.storage.is_empty() {
                write!(
                    f,
                    " {}<br/>offset {}, {}",
                    arg.form, arg.offset, arg.storage
                )?;
            }
            write!(f, "</td></tr>")?;
        }
        writeln!(f, "</table>>];")
    }

    /// Edges that the mode leaves out are there but invisible, so every mode has the same layout.
    fn edges(&self, f: &mut Formatter<'_>, link: usize) -> fmt::Result {
        let graph = self.0.graph;
        let (from, to) = graph.links[link];
        let [from, to] = [from, to].map(|node| graph.nodes[node].id.to_bits());
        let hidden = (!self.0.shows(link)).then_some(" [style=invis]");
        if !self.1.tensor_info {
            return writeln!(f, "  {from} -> {to}{};", hidden.unwrap_or(""));
        }
        graph.routes(link).try_for_each(|route| {
            let port = |place: Option<usize>| place.map_or(String::new(), |it| format!(":a{it}"));
            let look = hidden.unwrap_or(match route.source {
                "explicit" => " [style=dashed]",
                _ if route.partial => " [label=partial]",
                _ => "",
            });
            writeln!(
                f,
                "  {from}{} -> {to}{}{look};",
                port(route.tail),
                port(route.head)
            )
        })
    }
}

/// Text for an HTML-like label. Graphviz expands `\N` and the like even there, and its XML parser
/// refuses two characters.
fn text(value: impl Display) -> String {
    let text = Markup(value).to_string().replace('\\', "\\\\");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn caption(graph: &Graph<'_>, node: usize) -> impl Display {
    fmt::from_fn(move |f| {
        write!(
            f,
            "{}{} · {}",
            graph.marks(node),
            graph.label(node),
            graph.title(node)
        )?;
        if graph.blocks(node) > 1 {
            write!(f, " ×{}", graph.blocks(node))?;
        }
        let [fanin, fanout] = [&graph.producers, &graph.consumers].map(|it| it.get(node).len());
        write!(f, " ↓{fanin} ↑{fanout}")
    })
}
