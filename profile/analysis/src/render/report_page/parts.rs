//! The chips or steps of a run side by side, each with a small timeline on one scale.

use std::fmt::Display;

use indexmap::IndexSet;
use maud::{Markup, html};

use super::{Pane, class_of};
use crate::passes::report::{Device, Part, Report};
use crate::render::page;
use crate::render::report::parts::noun;
use crate::render::tasks::{COLOURS, Palette};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted, time};

/// The stretches into which a small timeline is cut.
const COLUMNS: usize = 160;
/// The most kernels, and the most labels, whose times are set side by side.
const LISTED: usize = 12;

/// What the comparison keeps of one part.
pub(super) struct Outline {
    makespan_ns: u64,
    /// For each stretch, how many cores ran the kernels of each colour, on average.
    busy: Vec<[f64; COLOURS.len()]>,
    keys: Markup,
    /// The total time of each label, and of each kernel.
    totals: [Vec<(String, u64)>; 2],
}

impl Outline {
    pub(super) fn new(device: &Device<'_>, palette: &Palette) -> Self {
        let schedule = device.schedule;
        let makespan_ns = schedule.makespan_ns().max(1);
        let span = u128::from(makespan_ns);
        let mut busy = vec![[0.0; COLOURS.len()]; COLUMNS];
        for (index, row) in schedule.swimlane.tasks.iter().enumerate() {
            let colour = palette.colour(schedule.graph.function_of_row(index));
            // In these units a stretch is `span` long.
            let [start, end] =
                [row.start, row.end].map(|it| u128::from(schedule.instant(it)) * COLUMNS as u128);
            for column in (start / span..end.div_ceil(span)).take_while(|&it| it < COLUMNS as u128)
            {
                let within = end
                    .min((column + 1) * span)
                    .saturating_sub(start.max(column * span));
                busy[column as usize][colour] += within as f64 / span as f64;
            }
        }
        Self {
            makespan_ns,
            busy,
            keys: palette.keys(),
            totals: [&device.labels, &device.kernels].map(|all| {
                all.iter()
                    .map(|it| {
                        (
                            it.name.clone()
                                + device.schedule.graph.profile().grounds().mark(&it.name),
                            it.total_ns,
                        )
                    })
                    .collect()
            }),
        }
    }

    fn most_busy(&self) -> f64 {
        self.busy
            .iter()
            .map(|it| it.iter().sum())
            .fold(0.0, f64::max)
    }

    /// Busy cores over time, stacked by kernel. The picture is `longest_ns` wide and `most_busy` high.
    fn picture(&self, longest_ns: u64, most_busy: f64) -> Markup {
        let width = 1000.0 * self.makespan_ns as f64 / longest_ns as f64 / COLUMNS as f64;
        // Each colour is drawn with all those below it, and then covered by them.
        let area = |colour: usize| {
            let steps = self.busy.iter().zip(1..).map(|(busy, end)| {
                let height = 100.0 * busy[..=colour].iter().sum::<f64>() / most_busy;
                format!(
                    "V{:.0}H{:.0}",
                    100.0 - height.ceil(),
                    width * f64::from(end)
                )
            });
            format!("M0 100{}V100Z", String::from_iter(steps))
        };
        let is_used = |&colour: &usize| self.busy.iter().any(|it| it[colour] > 0.0);
        html! {
            svg.activity viewBox="0 0 1000 100" preserveAspectRatio="none" role="img" aria-label="Busy cores over time" {
                @for colour in (0..COLOURS.len()).rev().filter(is_used) {
                    path class=(COLOURS[colour]) d=(area(colour)) {}
                }
            }
        }
    }
}

pub(super) fn comparison(report: &Report, panes: &[Pane]) -> Markup {
    let noun = noun(&report.parts);
    let outlines = || panes.iter().filter_map(|it| it.outline.as_ref());
    let longest_ns = outlines().map(|it| it.makespan_ns).max().unwrap_or(0);
    let most_busy = outlines().map(Outline::most_busy).fold(0.0, f64::max);
    let pane_of = |part: &Part| panes.iter().find(|it| it.name == part.folder);
    let reported = report.parts.iter().find(|it| it.is_reported);
    let is_reported = |pane: &Pane| reported.is_some_and(|it| it.folder == pane.name);
    html! {
        section.parts {
            (findings(report))
            @for caveat in &report.caveats {
                @if !panes.iter().any(|it| it.caveats.contains(caveat)) { p.caveat { (Printable(caveat)) } }
            }
            @if report.parts.len() > 1 {
                table {
                    tr {
                        th.sentence { (noun) }
                        th.right { "Tasks" }
                        th.right { "Makespan" }
                        th.right { "Length" }
                        th { "Largest loss" }
                        th { "Busy cores, from 0 to " (Printable(time(longest_ns))) }
                    }
                    @for part in &report.parts {
                        @let pane = pane_of(part);
                        tr data-part=[pane.map(|it| &it.name)] {
                            td { @if pane.is_some() { button.link { (part.folder) } } @else { (part.folder) } }
                            (figures(part))
                            td {
                                @if let Some(outline) = pane.and_then(|it| it.outline.as_ref()) {
                                    (outline.picture(longest_ns, most_busy))
                                }
                            }
                        }
                    }
                }
            }
            @if let Some(outline) = outlines().next() { p.keys.faint { (outline.keys) } }
            @if let more @ 1.. = report.parts.len().saturating_sub(panes.len()) {
                p.faint {
                    "To keep the page small, it has only the figures of " (Printable(counted(more, noun)))
                    ". A report on the folder of one has the rest."
                }
            }
            @if longest_ns != 0 {
                details {
                    summary { "Each kernel's total time, side by side" }
                    @for table in totals(panes) { (table) }
                }
            }
        }
        div.switch {
            label {
                "Showing "
                select name="part" autocomplete="off" {
                    @for pane in panes { option selected[is_reported(pane)] { (pane.name) } }
                }
            }
        }
    }
}

/// The run's failure or which part is the slowest, and then what the parts lack.
fn findings(report: &Report) -> Markup {
    html! {
        @if report.failure.is_some() {
            p.verdict.danger { (Printable(&report.verdict)) }
        } @else if let Some(comparison) = &report.comparison {
            p.finding { (Printable(&comparison.summary)) }
            @if !comparison.reasons.is_empty() {
                ul { @for reason in &comparison.reasons { li { (Printable(&reason.text)) "." } } }
            }
        }
        @if !report.warnings.is_empty() {
            details {
                summary { (Printable(counted(report.warnings.len(), "warning"))) }
                (page::warnings(&report.warnings))
            }
        }
    }
}

fn figures(part: &Part) -> Markup {
    html! {
        td.right { (part.tasks) }
        td.right { (Printable(time(part.makespan_ns))) }
        td.right { @match part.total_ns { Some(ns) => (Printable(time(ns))), None => "-" } }
        td.keys {
            @match part.losses.first() {
                Some(loss) => span { i class=(class_of(loss.cause)) {} (loss.title) (format!(" {:.0}", loss.size)) },
                None if part.has_failed => "Failed",
                None => "Not timed",
            }
        }
    }
}

/// A table of labels, if there are any, and one of kernels. Each has a column for each part.
fn totals(panes: &[Pane]) -> impl Iterator<Item = Table> {
    let timed = || {
        panes
            .iter()
            .filter_map(|it| Some((it.name.as_str(), it.outline.as_ref()?)))
    };
    let tables = ["Label", "Kernel"].into_iter().enumerate();
    tables.filter_map(move |(group, heading)| {
        let leading = timed().flat_map(|(_, it)| it.totals[group].iter().take(LISTED));
        let names = IndexSet::<_>::from_iter(leading.map(|(name, _)| name));
        let parts = timed().map(|(name, _)| (name, Right));
        let mut table = Table::new([(heading, Left)].into_iter().chain(parts));
        for &name in &names {
            let cells = timed().map(|(_, outline)| {
                let total = outline.totals[group].iter().find(|it| it.0 == *name);
                total.map_or("-".to_owned(), |it| time(it.1).to_string())
            });
            let cells = Vec::from_iter([name.clone()].into_iter().chain(cells));
            table.row(&Vec::from_iter(cells.iter().map(|it| it as &dyn Display)));
        }
        (!names.is_empty()).then_some(table)
    })
}
