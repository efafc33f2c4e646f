//! The graph as a part of a page. The browser lays it out, as only it can measure the labels.

use maud::{Markup, Render, html};

use crate::passes::deps_viewer::EdgeMode;
use crate::render::page::Assets;
use crate::render::tasks::{self, Tasks};
use crate::render::text::{Printable, counted};

/// These follow [`tasks::ASSETS`].
pub(crate) const ASSETS: Assets = Assets {
    style: include_str!("view.css"),
    scripts: &[
        include_str!("subgraph.js"),
        include_str!("layout.js"),
        include_str!("scene.js"),
        include_str!("paint.js"),
        include_str!("view.js"),
    ],
};

/// A canvas with its controls, set as the page first shows them.
pub(crate) struct GraphView<'a> {
    pub(crate) tasks: &'a Tasks<'a>,
    pub(crate) mode: EdgeMode,
    /// `LR`, `TB`, `RL` or `BT`.
    pub(crate) direction: &'a str,
    pub(crate) shows_arguments: bool,
    /// Whether only the tasks around the selected one are drawn.
    pub(crate) is_near: bool,
    /// Whether the selected task is described beside the canvas.
    pub(crate) has_panel: bool,
}

impl Render for GraphView<'_> {
    fn render(&self) -> Markup {
        if self.tasks.graph.nodes().is_empty() {
            return html! { p { "The graph has no tasks." } };
        }
        html! {
            section.graph data-direction=(self.direction) {
                (self.controls())
                div.stage {
                    canvas tabindex="0" role="img" aria-label="The task graph" {}
                    @if self.has_panel { (tasks::panel()) }
                }
                (self.keys())
                noscript { "The graph is drawn by a script, which this browser does not run." }
            }
        }
    }
}

impl GraphView<'_> {
    fn controls(&self) -> Markup {
        html! {
            div.controls {
                (tasks::search_box("Search the graph"))
                select name="extent" aria-label="Extent" autocomplete="off" {
                    option value="all" { "Whole graph" }
                    option value="near" selected[self.is_near] { "Around the selection" }
                }
                @if self.tasks.redundant.is_some() {
                    select name="edges" aria-label="Edges" autocomplete="off" {
                        option value="all" { "All edges" }
                        option value="needed" selected[!self.mode.shows(true)] { "Needed edges" }
                        option value="redundant" selected[!self.mode.shows(false)] { "Redundant edges" }
                    }
                    label {
                        input type="checkbox" name="arguments" autocomplete="off" checked[self.shows_arguments];
                        " Arguments"
                    }
                }
                (tasks::zoom_buttons())
            }
        }
    }

    fn keys(&self) -> Markup {
        let chain = self.tasks.chain.len();
        html! {
            p.keys.faint { output name="counts" {} output name="zoom" {} }
            p.keys.faint {
                (self.tasks.palette.keys())
                @if chain != 0 {
                    span { i.chain {} "The longest chain by time: " (Printable(counted(chain, "task"))) }
                }
            }
            p.keys.shapes.faint {
                span { i.aic {} "AIC" }
                span { i.aiv {} "AIV" }
                span { i.mix {} "MIX" }
                span { i.alloc {} "Allocation" }
                span { i.explicit {} "Explicit edge" }
                span { i.reused {} "Reused memory" }
                span { "×blocks ↓producers ↑consumers" }
                span { "⚡ lets consumers be staged early" }
                span { "★ may be staged early" }
            }
        }
    }
}
