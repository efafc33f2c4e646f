//! The summary for a terminal, and the words and rows that the page shares with it.

use std::fmt::{self, Display};

use simpler_capture::scope_stats::ROOT_SITE;

use super::tally::fraction;
use super::{Peak, Report};
use crate::render::text::Align::{self, Left, Right};
use crate::render::text::{Printable, Table, counted};

pub(super) const PEAK_COLUMNS: [(&str, Align); 9] = [
    ("Resource", Left),
    ("Ring", Right),
    ("Allocated", Right),
    ("Live at exit", Right),
    ("High water", Right),
    ("Capacity", Right),
    ("Use", Right),
    ("Scope", Right),
    ("Site", Left),
];

pub(super) fn place(site: &str) -> &str {
    if site == ROOT_SITE {
        "(the function itself)"
    } else {
        site
    }
}

pub(super) fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}

impl Peak {
    pub(super) fn cells(&self) -> [String; 9] {
        let show = |amount| self.resource.show(amount).to_string();
        [
            self.resource.name().to_owned(),
            self.ring.to_string(),
            show(self.most.allocated),
            show(self.most.live_at_exit),
            show(self.most.high_water),
            show(self.capacity),
            percent(self.fullness()),
            self.scope.to_string(),
            place(&self.site).to_owned(),
        ]
    }
}

impl Report {
    pub(super) fn headline(&self) -> String {
        let scopes = counted(self.scopes as usize, "scope");
        match self.fatal {
            true => format!("The run failed after {scopes} had ended."),
            false if self.scopes == 0 => "No scope was recorded.".to_owned(),
            false => {
                let peak = self.tensormap_peak;
                let limit = self.tensormap_max.map_or_else(String::new, |max| {
                    format!(" of {max} ({})", percent(fraction(peak, max)))
                });
                let site = self.tensormap_site.as_deref();
                let site = site.map_or_else(String::new, |it| format!(", in {}", place(it)));
                format!("{scopes}; the TensorMap's entries peaked at {peak}{limit}{site}.")
            }
        }
    }

    pub(super) fn open_title(&self) -> &'static str {
        if self.fatal {
            "Left open by the failure"
        } else {
            "With no end in the file"
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", Printable(self.headline()))?;
        if !self.peaks.is_empty() {
            let mut table = Table::new(PEAK_COLUMNS);
            for cells in self.peaks.iter().map(Peak::cells) {
                table.row(&cells.each_ref().map(|cell| cell as _));
            }
            write!(f, "\n{table}")?;
        }
        if !self.open.is_empty() {
            writeln!(f, "\n{}, outermost first:", self.open_title())?;
        }
        for scope in &self.open {
            writeln!(
                f,
                "  {} in ring {}",
                Printable(place(&scope.site)),
                scope.ring
            )?;
        }
        if let Some(settings) = &self.settings {
            writeln!(
                f,
                "\nThe smallest rings that are sure to suffice:\n  {}",
                settings.flags
            )?;
        }
        writeln!(f, "\nCharts: {}", Printable(self.page.display()))
    }
}
