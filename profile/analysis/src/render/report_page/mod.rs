//! `report.html`: the verdict and the losses, and then a section for each question.
//!
//! A run of several chips or steps has a [`Pane`] for each, under a comparison of them all.

mod parts;
mod roofline;
mod sections;
mod timeline;

use maud::{Markup, html};

use crate::model::profile::in_parallel;
use crate::passes::deps_viewer::{EdgeMode, Selection};
use crate::passes::report::{Answer, Cause, Findings, LEADING, Loss, Report};
use crate::render::page::{self, Assets};
use crate::render::tasks::{self, Tasks};
use crate::render::text::{Printable, time};
use crate::render::{Language, graph_view, scope_stats_plot};
use parts::Outline;
use sections::Sections;

const ASSETS: Assets = Assets {
    style: include_str!("report.css"),
    scripts: &[
        include_str!("timeline.js"),
        include_str!("tables.js"),
        include_str!("report.js"),
    ],
};
/// The most executions that a page holds of one capture, and of all. Each takes about 25 bytes,
/// with its task and its edges.
const PANE_ROOM: usize = 250_000;
const PAGE_ROOM: usize = 500_000;
/// How many chips or steps a page can switch between.
pub(crate) const PANES: usize = 32;

/// What the page shows of one capture.
pub(crate) struct Pane {
    name: String,
    body: Markup,
    caveats: Vec<String>,
    /// `None` unless it is one of several, and was timed.
    outline: Option<Outline>,
}

impl Pane {
    /// `report` is the capture's own, and `name` its folder among `parts` chips or steps.
    pub(crate) fn new(
        name: &str,
        report: &Report,
        findings: &Findings<'_>,
        parts: usize,
        language: Language,
    ) -> Self {
        let graph = findings.profile.graph();
        let device = findings.device.as_ref();
        let room = PANE_ROOM.min(PAGE_ROOM / parts.clamp(1, PANES));
        let held_rows = device
            .map(|it| timeline::held_rows(it, room))
            .unwrap_or_default();
        let held_nodes = held_nodes(findings, &held_rows, room);
        // A graph that is searched for hazards is small enough for all of its detail.
        let is_small = findings.hazards.is_some() && graph.nodes().len() <= room / 4;
        let selection = is_small.then(|| Selection::new(graph, EdgeMode::Full));
        let redundant = selection.as_ref().map(|it| &it.redundant[..]);
        let tasks = Tasks::new(graph, redundant, |node| held_nodes[node]);
        let sections = Sections {
            findings,
            bounds: &report.bounds,
            tasks: &tasks,
            held_rows: &held_rows,
            language,
        };
        let (sections, embedded) = in_parallel(
            || report.questions.each_ref().map(|it| sections.under(it.id)),
            || held_nodes.contains(&true).then(|| tasks.embed()),
        );
        let body = html! {
            main.pane data-part=(name) {
                (summary(report, name.is_empty()))
                nav {
                    @for it in &report.questions {
                        a.faint[it.answer.is_none()] href={ "#" (it.id) } { (it.label) }
                    }
                }
                @for (index, answer) in report.questions.iter().enumerate() {
                    section.question id=(answer.id) {
                        h2 { span.number { (index + 1) } (answer.question) }
                        (lead(answer, report))
                        (sections[index])
                    }
                }
                @if let Some(embedded) = embedded { (tasks::panel()) (embedded) }
            }
        };
        Self {
            name: name.to_owned(),
            body,
            caveats: report.caveats.clone(),
            outline: device
                .filter(|_| parts > 1)
                .map(|it| Outline::new(it, &tasks.palette)),
        }
    }
}

/// The whole page. It opens on the pane of the part that `report` is of.
pub(crate) fn page(report: &Report, panes: &[Pane]) -> String {
    let reported = report.parts.iter().find(|it| it.is_reported);
    let is_reported = |pane: &Pane| reported.is_some_and(|it| it.folder == pane.name);
    let first = panes.iter().position(is_reported).unwrap_or(0);
    let body = html! {
        (page::heading("Profile", &report.input, &report.provenance))
        @if !report.parts.is_empty() { (checks(report)) (parts::comparison(report, panes)) }
        @for (index, pane) in panes.iter().enumerate() {
            @if index == first {
                (pane.body)
            } @else {
                template data-part=(pane.name) { (pane.body) }
            }
        }
        footer.faint { "Written by simpler " (env!("CARGO_PKG_VERSION")) "." }
    };
    let assets = [
        tasks::ASSETS,
        graph_view::ASSETS,
        scope_stats_plot::ASSETS,
        ASSETS,
    ];
    page::document(&format!("Profile of {}", report.input), &assets, &body)
}

/// For each node, whether the page holds it. If they do not all fit, it holds the tasks on the
/// timeline and their producers, or with no timeline the first.
fn held_nodes(findings: &Findings<'_>, held_rows: &[bool], room: usize) -> Vec<bool> {
    let graph = findings.profile.graph();
    let count = graph.nodes().len();
    if graph.has_edges_recorded() && (count <= room || held_rows.is_empty()) {
        return graph.nodes().map(|node| node < room).collect();
    }
    let mut is_held = vec![false; count];
    let rows = (0..held_rows.len()).filter(|&row| held_rows[row]);
    let mut needs_producers = Vec::from_iter(rows.map(|row| graph.node_of_row(row)));
    (needs_producers.iter()).for_each(|&node| is_held[node] = true);
    while let Some(node) = needs_producers.pop() {
        for &producer in graph.producers(node) {
            let was_held = std::mem::replace(&mut is_held[producer], true);
            if !was_held && graph.rows(producer).is_empty() {
                needs_producers.push(producer);
            }
        }
    }
    is_held
}

/// Each finding, as the terminal shows it. The errors are open.
fn checks(report: &Report) -> Markup {
    html! {
        @if let Some(line) = report.checks_line() {
            section.findings {
                p { b { (line) } }
                @for finding in &report.findings {
                    @let text = finding.to_string();
                    @let mut lines = text.lines();
                    details open[finding.fails_run()] {
                        summary.faint[finding.is_waived] { (Printable(lines.next().unwrap_or_default())) }
                        pre { @for line in lines { (Printable(line)) "\n" } }
                    }
                }
            }
        }
    }
}

/// The findings of several parts stand above all panes, and not in each.
fn summary(report: &Report, is_whole_run: bool) -> Markup {
    let has_failed = report.failure.is_some();
    let verdict = html! { p.verdict.danger[has_failed] { (Printable(&report.verdict)) } };
    let without_failure = |warning: &String| match &report.failure {
        Some(failure) => warning.replace(&format!(": {failure}"), ""),
        None => warning.clone(),
    };
    html! {
        @if has_failed { (verdict) }
        @if is_whole_run { (checks(report)) }
        (page::warnings(report.warnings.iter().map(without_failure)))
        @for caveat in &report.caveats { p.caveat { (Printable(caveat)) } }
        @if !has_failed { (verdict) }
        @if !report.losses.is_empty() { (losses(&report.losses)) }
        @if let Some(reuse) = &report.reuse {
            section.reuse {
                h3 { "Reused memory" }
                p { (Printable(reuse)) }
                p { b { "Try:" } " " (Printable(&reuse.advice)) "." }
            }
        }
    }
}

fn losses(losses: &[Loss]) -> Markup {
    let percent = |loss: &Loss| loss.size.percent().unwrap_or(0.0);
    html! {
        svg.shares role="img" aria-label="The run, by cause" {
            @for (index, loss) in losses.iter().enumerate() {
                @let left = losses[..index].iter().map(percent).fold(0.0, |sum, it| sum + it);
                rect class=(class_of(loss.cause)) x=(format!("{left:.2}%"))
                    width=(format!("{:.2}%", percent(loss))) height="100%" {
                    title { (loss.title) ": " (Printable(loss.size)) }
                }
            }
        }
        ol.losses {
            @for loss in losses.iter().take(LEADING) {
                li class=(class_of(loss.cause)) {
                    h3 { (loss.title) }
                    p.size { (Printable(time(loss.size.ns))) " " small { (format!("{:.0}", loss.size)) } }
                    p.faint { (Printable(&loss.evidence)) }
                    p { b { "Try:" } " " (Printable(&loss.advice)) "." }
                }
            }
        }
        p.keys.faint {
            @for loss in losses.iter().skip(LEADING) {
                span { i class=(class_of(loss.cause)) {} (loss.title) " " (Printable(time(loss.size.ns))) }
            }
        }
    }
}

fn lead(it: &Answer, report: &Report) -> Markup {
    // A kernel's name keeps its case.
    let is_name = |answer: &str| report.kernels.iter().any(|it| answer.starts_with(&it.name));
    html! {
        @match (&it.answer, &it.needs) {
            (Some(answer), _) => p.answer.sentence[!is_name(answer)] { (Printable(answer)) "." },
            (None, None) => p.faint { "Nothing was recorded." },
            (None, Some(_)) => {}
        }
        @if let Some(settings) = &it.needs {
            p.needs.faint {
                @if it.answer.is_some() { "For more, run with " } @else { "Not recorded. Run with " }
                kbd { (settings) } "."
            }
        }
    }
}

/// The class that gives a cause's colour, which is also the name of the variable that holds it.
fn class_of(cause: Cause) -> &'static str {
    match cause {
        Cause::Chain => "by-chain",
        Cause::Device => "by-device",
        Cause::Cores => "by-cores",
        Cause::Scheduler | Cause::SimulatorCpus => "by-scheduler",
        Cause::Orchestrator => "by-orchestrator",
        Cause::Ring => "by-ring",
        Cause::DeviceStart => "by-start",
        Cause::Staging => "by-staging",
        Cause::HostSetup => "by-setup",
        Cause::Launch => "by-launch",
    }
}
