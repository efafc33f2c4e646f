//! The graph in Graphviz's language.

use std::fmt::{self, Display, Formatter};

use maud::{Markup, html};

use super::Drawing;
use crate::model::task_graph::Class;
use crate::passes::deps_viewer::{Edge, EdgeReason, Node, Report, Selection};
use crate::render::tasks::words::{self, Argument, Route};
use crate::render::text::Printable;

const SPMD_BORDER: &str = "#c0241b";

pub(crate) struct Dot<'a> {
    pub(crate) selection: &'a Selection<'a>,
    pub(crate) report: &'a Report,
    pub(crate) drawing: Drawing<'a>,
}

impl Display for Dot<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph deps {{")?;
        writeln!(f, "  layout={};", label(html! { (self.drawing.engine) }))?;
        writeln!(
            f,
            "  rankdir={};",
            label(html! { (self.drawing.direction) })
        )?;
        if self.report.nodes.is_empty() {
            writeln!(f, "  label=\"The graph has no tasks\";")?;
        }
        writeln!(f, "  node [fontname=Helvetica, fontsize=10];")?;
        writeln!(
            f,
            "  edge [color=\"#566070\", fontname=Helvetica, fontsize=8];"
        )?;
        (self.report.nodes.iter()).try_for_each(|node| self.node(f, node))?;
        (self.report.edges.iter()).try_for_each(|edge| self.edge(f, edge))?;
        writeln!(f, "}}")
    }
}

impl Dot<'_> {
    fn node(&self, f: &mut Formatter<'_>, node: &Node) -> fmt::Result {
        let graph = self.selection.graph;
        let (shape, style, fill) = match graph.class(node.node) {
            Class::Aic => ("box", "filled,rounded", "#a9cbff"),
            Class::Aiv => ("ellipse", "filled", "#ffd0a0"),
            Class::Mix => ("diamond", "filled", "#a3e2c0"),
            Class::Dummy => ("box", "filled", "#e3e7ec"),
            Class::Alloc => ("note", "filled,dashed", "#e3e7ec"),
        };
        write!(f, "  {} [", node.task_id.to_bits())?;
        if node.block_num > 1 {
            write!(f, "color=\"{SPMD_BORDER}\", ")?;
        }
        let caption = self.caption(node);
        let args = graph.args(node.node).len();
        if !self.drawing.tensor_info || args == 0 {
            let look = format_args!("shape={shape}, style=\"{style}\", fillcolor=\"{fill}\"");
            return writeln!(f, "{look}, label={}];", label(caption));
        }
        let table = html! {
            table border="0" cellborder="1" cellspacing="0" {
                tr { td bgcolor=(fill) { (caption) } }
                @for place in 0..args {
                    @let Argument { facts, tensor, offset } = Argument::new(graph, node.node, place);
                    @let form = facts.form(graph);
                    tr { td port={ "a" (place) } align="left" balign="left" {
                        (form.role)
                        @if !form.label.is_empty() { " " (form.label) }
                        @if let Some(tensor) = tensor { " T" (tensor) }
                        @if !form.storage.is_empty() {
                            " " (form.form) br {} "offset " (offset) ", " (form.storage)
                        }
                    } }
                }
            }
        };
        writeln!(f, "shape=plain, label={}];", label(table))
    }

    fn caption(&self, node: &Node) -> Markup {
        let graph = self.selection.graph;
        let title = Printable(words::title(graph, node.node));
        html! {
            (words::MARKS[words::marks(graph, node.node)]) (Printable(node.task_id)) " · "
            @match &node.task_label {
                Some(label) => { (Printable(label)) " (" (title) ")" }
                None => (title),
            }
            @if node.block_num > 1 { " ×" (node.block_num) }
            " ↓" (graph.producers(node.node).len()) " ↑" (graph.consumers(node.node).len())
        }
    }

    /// Edges that the mode leaves out are there but invisible, so every mode has the same layout.
    fn edge(&self, f: &mut Formatter<'_>, edge: &Edge) -> fmt::Result {
        let graph = self.selection.graph;
        let [from, to] = [edge.pred, edge.succ].map(|task| task.to_bits());
        let hidden = (!self.selection.mode.shows(edge.redundant)).then_some(" [style=invis]");
        if !self.drawing.tensor_info {
            let look = edge
                .reasons()
                .filter(|&it| it != EdgeReason::Creator)
                .map(look)
                .min();
            return writeln!(f, "  {from} -> {to}{};", hidden.or(look).unwrap_or(""));
        }
        graph.sources(edge.link).try_for_each(|source| {
            let route = Route::new(graph, edge.link, source);
            let [tail, head] = [route.tail, route.head]
                .map(|place| place.map_or(String::new(), |it| format!(":a{it}")));
            let look = hidden.unwrap_or(match route.cause {
                EdgeReason::Explicit => " [style=dashed]",
                EdgeReason::ReadAfterWrite if route.partial => " [label=partial]",
                other => look(other),
            });
            writeln!(f, "  {from}{tail} -> {to}{head}{look};")
        })
    }
}

/// An edge's attributes. Those of a plain edge are empty, and so sort first.
fn look(reason: EdgeReason) -> &'static str {
    match reason {
        EdgeReason::Explicit | EdgeReason::Creator | EdgeReason::ReadAfterWrite => "",
        EdgeReason::Predicate => " [label=predicate]",
        EdgeReason::WriteAfterRead => " [style=dotted, label=write_after_read]",
        EdgeReason::WriteAfterWrite => " [style=dotted, label=write_after_write]",
    }
}

/// An HTML-like label. Graphviz expands `\N` and the like even there, and its XML parser refuses
/// two characters.
fn label(markup: Markup) -> String {
    let text = markup.into_string().replace('\\', "\\\\");
    format!("<{}>", text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}
