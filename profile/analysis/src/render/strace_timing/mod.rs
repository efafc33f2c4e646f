//! The text of a log's figures. Scripts read it, so its lines keep their shape.

mod micros;
mod rounds;
mod tree;

use std::fmt::{self, Display};

use crate::passes::strace_timing::{Callable, Overlap, Report, View, WrittenTrace};
use crate::render::text::{Align, Printable, Table, counted};
use micros::Micros;

/// How many failures of the overlap check the text lists.
const LISTED: usize = 10;

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_view(f)?;
        if let Some(WrittenTrace { path, counts, .. }) = &self.trace {
            let spans = counted(counts.slices, "span");
            writeln!(f, "Wrote Chrome trace: {} ({spans})", Printable(path))?;
        }
        if let Some(swimlane) = &self.swimlane {
            writeln!(
                f,
                "Wrote host swimlane: {} ({}, {}, {})",
                Printable(&swimlane.path),
                counted(swimlane.counts.slices, "host span"),
                counted(swimlane.counts.arrows, "arrow"),
                counted(swimlane.unaligned_device_spans, "unaligned device span"),
            )?;
        }
        Ok(())
    }
}

impl Report {
    fn write_view(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(overlap) = &self.overlap {
            return overlap.fmt(f);
        } else if self.view == View::Rounds && !self.rounds_table.rounds.is_empty() {
            return self.rounds_table.fmt(f);
        } else if self.view == View::Rounds || self.callables.is_empty() {
            return self.explain_no_runs(f);
        }
        for (index, callable) in self.callables.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            let table = match self.view {
                View::Tree => tree::table(callable),
                _ => spans(callable),
            };
            write!(f, "{}\n{table}", heading(callable, self.view == View::Tree))?;
        }
        Ok(())
    }

    fn explain_no_runs(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.callables.iter().flat_map(|callable| &callable.spans);
        let spans = self.other_spans + rows.map(|row| row.durations.count).sum::<usize>();
        if spans == 0 {
            writeln!(f, "No [STRACE] markers found.")?;
            return writeln!(
                f,
                "A run writes them to stderr when --log-level is timing or lower."
            );
        }
        write!(
            f,
            "The log has {}, and no chip run.",
            counted(spans, "span")
        )?;
        let hint = if self.swimlane.is_none() {
            " --swimlane draws every span."
        } else {
            ""
        };
        writeln!(f, "{hint}")
    }
}

fn heading(callable: &Callable, labelled: bool) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "callable hid={}", callable.hid)?;
        if labelled {
            write!(f, " ({})", callable.label)?;
        }
        write!(f, " — {} invocation(s)", callable.invocations)?;
        if callable.unfinished != 0 {
            write!(f, ", {} unfinished", callable.unfinished)?;
        }
        Ok(())
    })
}

fn spans(callable: &Callable) -> Table {
    let figures = ["n", "Mean (us)", "Min (us)", "Max (us)"].map(|name| (name, Align::Right));
    let mut table = Table::new([("Span", Align::Left)].into_iter().chain(figures));
    for row in &callable.spans {
        let indent = "  ".repeat(row.name.matches('.').count().saturating_sub(1));
        table.row(&[
            &format_args!("{indent}{}", row.name),
            &row.durations.count,
            &Micros(row.durations.mean()),
            &Micros::of(Some(row.durations.min_ns)),
            &Micros::of(Some(row.durations.max_ns)),
        ]);
    }
    table
}

impl Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.pairs;
        if self.failures.is_empty() {
            return writeln!(
                f,
                "Native overlap verified for {pairs} adjacent dispatch pair(s)."
            );
        }
        let failures = counted(self.failures.len(), "failure");
        writeln!(f, "{failures} in {}:", counted(pairs, "adjacent pair"))?;
        for failure in self.failures.iter().take(LISTED) {
            writeln!(f, "  {failure}")?;
        }
        match self.failures.len().saturating_sub(LISTED) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, which --json lists"),
        }
    }
}
