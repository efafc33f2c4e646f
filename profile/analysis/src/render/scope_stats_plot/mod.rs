//! Scope statistics as a summary for a terminal, and as `scope_stats.html`, which has no script.

mod chart;

use std::fmt::{self, Display};

use maud::{Markup, html};
use simpler_abi::{ByteSize, RINGS};
use simpler_capture::scope_stats::ROOT_SITE;

use crate::passes::scope_stats_plot::{Report, Resource, Scopes, Settings, fraction};
use crate::render::page::{self, Assets};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, counted};
use crate::render::{Bar, Document, Language, Tone};

pub(crate) const ASSETS: Assets = Assets {
    style: include_str!("chart.css"),
    scripts: &[],
};

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document(Language::CommandLine).fmt(f)
    }
}

impl Report {
    /// The summary, with ring sizes as `language` sets them.
    pub fn document(&self, language: Language) -> Document {
        let mut document = self.headline();
        if !self.peaks.is_empty() {
            document.table(self.peak_table());
        }
        document.append(self.open_scopes());
        if let Some(sizes) = self.sizes_in(language) {
            document.paragraph(format_args!("{}:", self.sizes_title()));
            document.command(sizes);
        }
        document.paragraph(format_args!("Charts: {}", self.page));
        document
    }

    fn headline(&self) -> Document {
        let scopes = counted(self.scopes as usize, "scope");
        let peak = self.tensormap_peak;
        let limit =
            (self.tensormap_max).map(|max| format!(" of {max} ({})", percent(fraction(peak, max))));
        let site = (self.tensormap_site.as_deref()).map(|it| format!(", in {}", place(it)));
        let [limit, site] = [limit, site].map(Option::unwrap_or_default);
        let mut document = Document::new();
        match self.scopes {
            _ if self.fatal => {
                document.warning(format_args!("The run failed after {scopes} had ended."))
            }
            0 => document.line("No scope was recorded."),
            _ => document.line(format_args!(
                "{scopes}; the TensorMap's entries peaked at {peak}{limit}{site}."
            )),
        };
        if self.is_sized_from_graph {
            document.line(
                "The host built the graph and sized the rings from it, so none could run out.",
            );
        }
        document
    }

    /// How much of a ring was used, and whether that is worth a look.
    fn usage(&self, fullness: f64) -> (String, Tone) {
        let tone = match fullness {
            _ if self.is_sized_from_graph => return ("-".to_owned(), Tone::Calm),
            0.8.. => Tone::Danger,
            0.5.. => Tone::Warning,
            _ => Tone::Calm,
        };
        (percent(fullness), tone)
    }

    fn peak_table(&self) -> Table {
        let figures = [
            "Ring",
            "Allocated",
            "Live at exit",
            "High water",
            "Capacity",
            "Use",
            "Scope",
        ];
        let columns = [("Resource", Left)]
            .into_iter()
            .chain(figures.map(|it| (it, Right)));
        let mut table = Table::new(columns.chain([("Site", Left)]));
        for peak in &self.peaks {
            let show = |amount| peak.resource.show(amount);
            let (usage, tone) = self.usage(peak.fullness());
            let capacity = show(peak.capacity);
            table.row(&[
                &peak.resource.name(),
                &peak.ring,
                &show(peak.most.allocated),
                &show(peak.most.live_at_exit),
                &show(peak.most.high_water),
                if self.is_sized_from_graph {
                    &"as needed"
                } else {
                    &capacity
                },
                &usage,
                &peak.scope,
                &place(&peak.site),
            ]);
            table.mark(tone);
        }
        table
    }

    /// A bar for each resource of a ring that can run out.
    pub(crate) fn bars(&self) -> impl Iterator<Item = Bar> {
        let peaks = self.peaks.iter().filter(|_| !self.is_sized_from_graph);
        peaks.map(|peak| {
            let [used, all] =
                [peak.most.high_water, peak.capacity].map(|it| peak.resource.show(it));
            let (_, tone) = self.usage(peak.fullness());
            Bar::new(
                peak.title(),
                peak.fullness(),
                format_args!("{used} of {all}"),
            )
            .toned(tone)
        })
    }

    fn site_table(&self) -> Table {
        let figures = [
            "Ring",
            "Scopes",
            "Most tasks",
            "Most heap",
            "Most pool entries",
            "Highest use",
        ];
        let mut table = Table::new(
            [("Site", Left)]
                .into_iter()
                .chain(figures.map(|it| (it, Right))),
        );
        for site in &self.sites {
            let [tasks, heap, pool] = Resource::ALL.map(|it| it.show(site.allocated[it as usize]));
            let (usage, tone) = self.usage(site.fullest);
            table.row(&[
                &place(&site.site),
                &site.ring,
                &site.scopes,
                &tasks,
                &heap,
                &pool,
                &usage,
            ]);
            table.mark(tone);
        }
        table
    }

    fn open_scopes(&self) -> Document {
        let mut document = Document::new();
        if !self.open.is_empty() {
            document.line(match self.fatal {
                true => "Left open by the failure, outermost first:",
                false => "With no end in the file, outermost first:",
            });
        }
        for scope in &self.open {
            document.line(format_args!(
                "  {} in ring {}",
                place(&scope.site),
                scope.ring
            ));
        }
        document
    }

    fn sizes_title(&self) -> &'static str {
        match self.is_sized_from_graph {
            true => "The smallest window that holds the graph",
            false => "Rings that save memory and do not slow the run",
        }
    }

    /// The sizes on offer, as `language` sets them. A host-built graph takes only a window.
    pub(crate) fn sizes_in(&self, language: Language) -> Option<String> {
        let settings = self.settings.as_ref()?;
        let window = settings.ring_task_window;
        let all = match self.is_sized_from_graph {
            true => &[("ring_task_window", [window[0]; RINGS])][..],
            false => &[
                ("ring_task_window", window),
                ("ring_heap", settings.ring_heap),
                ("ring_dep_pool", settings.ring_dep_pool),
            ],
        };
        let spell = |&(name, sizes): &(&str, [u64; RINGS])| {
            let numbers = sizes.map(|it| it.to_string()).join(", ");
            language.pick([
                flag(name, sizes),
                format!("config.runtime_env.{name} = [{numbers}];"),
                format!("config.runtime_env.{name} = [{numbers}];"),
                format!(".{name} = {{{numbers}}},"),
            ])
        };
        Some(Vec::from_iter(all.iter().map(spell)).join(" "))
    }
}

/// Such as `--ring-heap 1KiB,4MiB,1KiB,1KiB`.
fn flag(name: &str, sizes: [u64; RINGS]) -> String {
    let sizes = sizes.map(|size| match name {
        "ring_heap" => ByteSize(size)
            .to_string()
            .replace(" bytes", "")
            .replace(' ', ""),
        _ => size.to_string(),
    });
    let is_uniform = sizes.iter().all(|size| *size == sizes[0]);
    let sizes = if is_uniform { &sizes[..1] } else { &sizes };
    format!("--{} {}", name.replace('_', "-"), sizes.join(","))
}

impl Scopes {
    pub(crate) fn page(&self, language: Language) -> String {
        const TITLE: &str = "Scope statistics";
        let body = html! {
            (page::heading(TITLE, &self.report.input, &self.report.provenance))
            (page::warnings(&self.report.warnings))
            (self.contents(language))
        };
        page::document(TITLE, &[ASSETS], &body)
    }

    /// The tables and charts, for any page that has [`ASSETS`].
    pub(crate) fn contents(&self, language: Language) -> Markup {
        let report = &self.report;
        let mut document = report.headline();
        document.append(report.open_scopes());
        if let Some((settings, sizes)) = report.settings.as_ref().zip(report.sizes_in(language)) {
            document.title(report.sizes_title()).command(sizes);
            if !report.is_sized_from_graph {
                document.note(smallest(settings));
            }
        }
        if report.scopes != 0 {
            document.title("Peaks").table(report.peak_table());
            document.title("By site").table(report.site_table());
        }
        html! {
            (document)
            @if report.scopes != 0 { h2 { "Charts" } (chart::charts(self)) }
        }
    }
}

fn smallest(settings: &Settings) -> String {
    let list = |resource: Resource, sizes: [u64; RINGS]| {
        sizes.map(|it| resource.show(it).to_string()).join(", ")
    };
    let sizes = &settings.smallest;
    format!(
        "If memory matters more than speed, the run still completes with windows of {}, heaps of {} \
         and pools of {}. The orchestrator then waits for room, which can make it many times slower.",
        list(Resource::TaskWindow, sizes.ring_task_window),
        list(Resource::Heap, sizes.ring_heap),
        list(Resource::DepPool, sizes.ring_dep_pool),
    )
}

fn place(site: &str) -> &str {
    if site == ROOT_SITE {
        "(the function itself)"
    } else {
        site
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}
