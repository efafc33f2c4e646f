//! `scope_stats.html`: one file, with no script and nothing to fetch.

use std::fmt::{self, Display, Formatter};

use super::tally::Tally;
use super::text::{PEAK_COLUMNS, percent, place};
use super::{Report, Resource, Settings};
use crate::render::page::{self, Assets};
use crate::render::text::Align::{self, Left, Right};
use crate::render::text::Markup;

pub(crate) const ASSETS: Assets = Assets {
    style: include_str!("page.css"),
    scripts: &[],
};
const TITLE: &str = "Scope statistics";
/// Most rows of a table.
const ROWS: usize = 64;
const LEGEND: &str = "<p>Each scope of a ring, in the order that they ended. \
    <b class='own'>Allocated</b> (dashed) is what the scope took. \
    <b class='live'>Live at exit</b> adds what earlier scopes still held. \
    <b class='high'>High water</b> (wide) supposes that nothing was freed meanwhile, so it can pass the \
    <b class='capacity'>capacity</b> (dotted). Where scopes share a step, it shows their most.</p>";

pub(super) struct Page<'a>(pub(super) &'a Report, pub(super) &'a Tally);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        page::document(TITLE, &[ASSETS], fmt::from_fn(|f| self.body(f))).fmt(f)
    }
}

impl Page<'_> {
    fn body(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        page::heading(TITLE, &report.input, &report.provenance, &report.warnings).fmt(f)?;
        self.contents(f)
    }

    pub(super) fn contents(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let class = if report.fatal { "danger" } else { "" };
        writeln!(f, "<p class='{class}'>{}</p>", Markup(report.headline()))?;
        let open = report.open.iter().map(|it| {
            (
                0.0,
                [
                    place(&it.site).to_owned(),
                    it.depth.to_string(),
                    it.ring.to_string(),
                ],
            )
        });
        table(
            f,
            report.open_title(),
            [("Site", Left), ("Depth", Right), ("Ring", Right)],
            open,
        )?;
        report.settings.iter().try_for_each(|it| settings(f, it))?;
        table(
            f,
            "Peaks",
            PEAK_COLUMNS,
            report.peaks.iter().map(|it| (it.fullness(), it.cells())),
        )?;
        self.sites(f)?;
        self.charts(f)
    }

    fn sites(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let columns = [
            "Site",
            "Ring",
            "Scopes",
            "Most tasks",
            "Most heap",
            "Most pool entries",
            "Highest use",
        ];
        let rows = self.0.sites.iter().map(|it| {
            let [tasks, heap, pool] =
                Resource::ALL.map(|of| of.show(it.allocated[of as usize]).to_string());
            let site = place(&it.site).to_owned();
            (
                it.fullest,
                [
                    site,
                    it.ring.to_string(),
                    it.scopes.to_string(),
                    tasks,
                    heap,
                    pool,
                    percent(it.fullest),
                ],
            )
        });
        table(
            f,
            "By site",
            columns.map(|name| (name, if name == "Site" { Left } else { Right })),
            rows,
        )
    }

    fn charts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(report, tally) = self;
        if report.scopes == 0 {
            return Ok(());
        }
        writeln!(f, "<h2>Charts</h2>{LEGEND}<div class='charts'>")?;
        let mut peaks: Vec<_> = report.peaks.iter().collect();
        peaks.sort_by_key(|peak| (peak.ring, peak.resource as usize));
        for peak in peaks {
            let (resource, ring) = (peak.resource, peak.ring);
            let (name, capacity) = (resource.name(), resource.show(peak.capacity));
            let svg = tally.series[ring][resource as usize].svg(
                ["high", "live", "own"],
                resource,
                peak.capacity,
            );
            writeln!(
                f,
                "<figure><figcaption><b>Ring {ring}: {name}</b>, of {capacity}</figcaption>{svg}</figure>"
            )?;
        }
        let limit = report
            .tensormap_max
            .map(|most| format!(", of {most}"))
            .unwrap_or_default();
        let svg = tally.tensormap.svg(
            ["live"],
            Resource::DepPool,
            report.tensormap_max.unwrap_or(0),
        );
        writeln!(
            f,
            "<figure><figcaption><b>All rings: TensorMap</b>{limit}</figcaption>{svg}</figure></div>"
        )
    }
}

fn settings(f: &mut Formatter<'_>, settings: &Settings) -> fmt::Result {
    writeln!(
        f,
        "<h2>The smallest rings that are sure to suffice</h2><code>{}</code>",
        settings.flags
    )?;
    f.write_str("<p>Small rings save memory, but the orchestrator waits whenever one is full.")?;
    if settings.least_heap != settings.ring_heap {
        let least = settings
            .least_heap
            .map(|bytes| Resource::Heap.show(bytes).to_string());
        write!(
            f,
            " The heaps allow for a gap where they wrap; less than {} cannot work.",
            least.join(", ")
        )?;
    }
    f.write_str("</p>\n")
}

/// Each row comes with its fullness, which colours it. Writes nothing if there are no rows.
fn table<const N: usize>(
    f: &mut Formatter<'_>,
    title: &str,
    columns: [(&str, Align); N],
    rows: impl ExactSizeIterator<Item = (f64, [String; N])>,
) -> fmt::Result {
    let (count, class) = (rows.len(), |align| {
        if align == Right { " class='right'" } else { "" }
    });
    if count == 0 {
        return Ok(());
    }
    write!(f, "<h2>{title}</h2><table><tr>")?;
    for (name, align) in columns {
        write!(f, "<th{}>{name}", class(align))?;
    }
    for (fullness, cells) in rows.take(ROWS) {
        f.write_str(match fullness {
            0.8.. => "\n<tr class='danger'>",
            0.5.. => "\n<tr class='warning'>",
            _ => "\n<tr>",
        })?;
        for (cell, (_, align)) in cells.iter().zip(columns) {
            write!(f, "<td{}>{}", class(align), Markup(cell))?;
        }
    }
    writeln!(f, "</table>")?;
    if count > ROWS {
        writeln!(f, "<p>And {} more, which --json lists.</p>", count - ROWS)?;
    }
    Ok(())
}
