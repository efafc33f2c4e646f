//! Charts of each scope's use of a ring.

use maud::{Markup, html};

use crate::model::sort::ColdSort;
use crate::passes::scope_stats_plot::{Resource, Scopes, Series};

/// The plot's edges, in a picture of 460 by 190.
const LEFT: f64 = 66.0;
const RIGHT: f64 = 450.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 165.0;

pub(super) fn charts(scopes: &Scopes) -> Markup {
    let report = &scopes.report;
    let mut peaks = Vec::from_iter(&report.peaks);
    peaks.cold_sort_by_key(|peak| (peak.ring, peak.resource as usize));
    html! {
        p {
            "Each scope of a ring, in the order that they ended. "
            b { "Allocated" } " (dashed) is what the scope took. "
            b { "Live at exit" } " (solid) adds what earlier scopes still held. "
            b { "High water" } " (wide) supposes that nothing was freed meanwhile"
            @if !report.is_sized_from_graph { ", so it can pass the " b { "capacity" } " (dotted)" }
            ". Where scopes share a step, it shows their most."
        }
        div.charts {
            @for peak in peaks {
                @let capacity = Some(peak.capacity).filter(|_| !report.is_sized_from_graph);
                @let series = &scopes.tally.series[peak.ring][peak.resource as usize];
                @let title = format!("Ring {}: {}", peak.ring, peak.resource.name());
                (chart(&title, series, ["high", "live", "own"], peak.resource, capacity))
            }
            (chart("All rings: TensorMap", &scopes.tally.tensormap, ["live"], Resource::DepPool, report.tensormap_max))
        }
    }
}

/// A line for each figure of `series`, with its class. The capacity is drawn if it is in range.
fn chart<const N: usize>(
    title: &str,
    series: &Series<N>,
    classes: [&str; N],
    unit: Resource,
    capacity: Option<u64>,
) -> Markup {
    let peak = series.most().into_iter().max().unwrap_or(0);
    let tick = peak.div_ceil(4).next_power_of_two();
    let top = tick.saturating_mul(peak / tick + 1);
    let y = |value: u64| format!("{:.1}", BOTTOM - (BOTTOM - TOP) * value as f64 / top as f64);
    let x = |scope: u64| LEFT + (RIGHT - LEFT) * scope as f64 / series.len() as f64;
    let level = |value| format!("M{LEFT} {}H{RIGHT}", y(value));
    let line = |figure: usize| {
        let mut steps = series.steps().peekable();
        let first = steps.peek().map_or(0, |(_, step)| step[figure]);
        let steps = steps.map(|(end, step)| format!("V{}H{:.1}", y(step[figure]), x(end)));
        format!("M{LEFT} {}{}", y(first), String::from_iter(steps))
    };
    html! {
        figure {
            figcaption {
                b { (title) }
                @if let Some(capacity) = capacity { ", of " (unit.show(capacity).to_string()) }
            }
            svg.chart viewBox="0 0 460 190" role="img" aria-label=(title) {
                @for value in (0..=top / tick).map(|count| count * tick) {
                    path.grid d=(level(value)) {}
                    text x="60" y=(y(value)) dy="4" text-anchor="end" { (unit.show(value).to_string()) }
                }
                text x=(LEFT) y="182" { "scope 0" }
                text x=(RIGHT) y="182" text-anchor="end" { (series.len() - 1) }
                @if let Some(capacity) = capacity.filter(|it| (1..=top).contains(it)) {
                    path.capacity d=(level(capacity)) {}
                }
                @for (figure, class) in classes.into_iter().enumerate() {
                    path class=(class) d=(line(figure)) {}
                }
            }
        }
    }
}
