//! How busy a task's pipes were, as text.

use std::fmt;

use crate::passes::core_swimlane::Report;
use crate::render::text::{Align, Printable, Table, counted, figure, micros};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One cluster.
        const CORES_SHOWN: usize = 3;
        let micros = |nanos| figure(Some(micros(nanos)), 3);
        let waits = self.pipes.iter().any(|row| row.waiting_ns != 0);
        let names = ["Core", "Pipe"].map(|name| (name, Align::Left));
        let figures = ["Slices", "Busy (us)", "Of span", "Waiting (us)"];
        let figures = figures.into_iter().take(3 + usize::from(waits));
        let mut table = Table::new(
            names
                .into_iter()
                .chain(figures.map(|it| (it, Align::Right))),
        );
        let mut cores = self.pipes.chunk_by(|a, b| a.core == b.core);
        for row in cores.by_ref().take(CORES_SHOWN).flatten() {
            let share = 100.0 * row.busy_ns as f64 / self.span_ns.max(1) as f64;
            table.row(&[
                &row.core,
                &row.pipe,
                &row.slices,
                &micros(row.busy_ns),
                &format_args!("{share:.1}%"),
                &micros(row.waiting_ns),
            ]);
        }
        write!(f, "{table}")?;
        if let more @ 1.. = cores.count() {
            writeln!(f, "and {}, which --json lists", counted(more, "more core"))?;
        }
        writeln!(f, "\nSpan: {} us", micros(self.span_ns))?;
        let path = Printable(self.trace.display());
        writeln!(f, "Trace: {path} (open it at https://ui.perfetto.dev)")
    }
}
