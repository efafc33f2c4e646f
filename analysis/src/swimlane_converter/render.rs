//! The converter's report as text.

use std::fmt::{self, Display};

use super::{Report, Statistics};
use crate::text::{Align, Printable, Table, counted, figure, micros};

const COLUMNS: [(&str, Align); 10] = [
    ("Func_ID", Align::Left),
    ("Func_Name", Align::Left),
    ("Count", Align::Right),
    ("Avg Exec(us)", Align::Right),
    ("Avg Latency(us)", Align::Right),
    ("Exec%", Align::Right),
    ("Avg Head OH(us)", Align::Right),
    ("Avg Tail OH(us)", Align::Right),
    ("Avg Prop(us)", Align::Right),
    ("Avg Local(us)", Align::Right),
];

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Statistics {
            tasks, cores_used, ..
        } = self.statistics;
        let (tasks, cores) = (counted(tasks, "task"), counted(cores_used, "core"));
        write!(f, "{tasks} on {cores}, swimlane level {}", self.level)?;
        for (key, value) in self.provenance.entries() {
            write!(f, ", {key} {}", Printable(value))?;
        }
        writeln!(f)?;
        if let Some(lost) = self.lost_records.filter(|lost| lost.total() != 0) {
            writeln!(f, "Incomplete capture. Records lost: {}", lost.total())?;
        }
        writeln!(f, "\n{}", self.statistics)?;
        let trace = Printable(self.trace.display());
        writeln!(f, "Trace: {trace} (open it in https://ui.perfetto.dev)")
    }
}

impl Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(observed_span_ns) = self.observed_span_ns else {
            return writeln!(f, "The capture records no task on any core.");
        };
        writeln!(f, "{}", self.table())?;
        let (what, nanos, extent) = match self.test_time_ns {
            Some(nanos) => ("Total Test Time", nanos, "first dispatch to last finish"),
            None => (
                "AICore Observed Span",
                observed_span_ns,
                "first receive to last end",
            ),
        };
        writeln!(f, "{what}: {:.2} us ({extent})", micros(nanos))?;
        if self.test_time_ns.is_some() {
            writeln!(
                f,
                "Latency = Head OH + Exec + Tail OH; Head OH = Prop + Local. TOTAL holds sums."
            )
        } else {
            writeln!(
                f,
                "Latency and overheads need swimlane level 2 or above. TOTAL holds sums."
            )
        }
    }
}

impl Statistics {
    fn table(&self) -> Table {
        let mut table = Table::new(COLUMNS);
        for row in &self.functions {
            let timings = &row.timings;
            let percent = timings.exec_percent();
            table.row(&[
                &row.func_id.map_or("-".to_owned(), |id| id.to_string()),
                &row.name,
                &timings.exec.count,
                &figure(timings.exec.micros(), 2),
                &figure(timings.latency.micros(), 2),
                &percent.map_or("-".to_owned(), |percent| format!("{percent:.1}%")),
                &figure(timings.head.micros(), 2),
                &figure(timings.tail.micros(), 2),
                &figure(timings.propagation.micros(), 2),
                &figure(timings.local_setup.micros(), 2),
            ]);
        }
        table.rule();
        table.row(&[
            &"TOTAL",
            &"",
            &self.total.exec.count,
            &figure(self.total.exec.total_micros(), 2),
            &figure(self.total.latency.total_micros(), 2),
        ]);
        table
    }
}
