//! The counters as tables.

use std::fmt::{self, Display};

use simpler_abi::pmu::Pipe;

use crate::passes::pmu::{Kernel, Origin, Report};
use crate::render::Document;
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, figure};

/// Kernels side by side in one table. Counters have the longer names, so they are the rows.
const KERNELS_ACROSS: usize = 5;

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document().fmt(f)
    }
}

impl Report {
    /// The counters, with a column for each kernel.
    pub fn document(&self) -> Document {
        let mut document = Document::new();
        let Some(event_type) = self.event_type else {
            document.line("Performance counters: no kernel was counted.");
            return document;
        };
        let group = self.group.unwrap_or("an unknown group");
        let has_labels = self.kernels.iter().any(|it| it.label.is_some());
        let by = if has_labels {
            "kernel and label"
        } else {
            "kernel"
        };
        document.line(format_args!(
            "Performance counters: {group} (event type {event_type}), summed by {by}"
        ));
        match self.origin {
            Origin::Device => &mut document,
            Origin::Simulated => document.note("Simulated from the kernels' marks, not an NPU's: a cycle is 1 ns, and a request 64 bytes."),
            Origin::Nothing => document.note("Every count in the file is 0, so it measured nothing; a simulator without counters writes such a file."),
            Origin::Unknown => document.note("No capture.json says whether they are measured or simulated."),
        };
        for caveat in self.grounds.caveats() {
            document.line(caveat);
        }
        for kernels in self.kernels.chunks(KERNELS_ACROSS) {
            document.table(self.table(kernels));
        }
        document
    }

    fn table(&self, kernels: &[Kernel]) -> Table {
        let names = Vec::from_iter(
            kernels
                .iter()
                .map(|it| it.name.clone() + self.grounds.mark(&it.name)),
        );
        let names = names.iter().map(|name| (name.as_str(), Right));
        let mut table = Table::new([("Kernel", Left)].into_iter().chain(names));
        let row = |table: &mut Table, name: &str, cell: &dyn Fn(&Kernel) -> String| {
            let cells: Vec<_> = [name.to_owned()]
                .into_iter()
                .chain(kernels.iter().map(cell))
                .collect();
            table.row(&cells.iter().map(|cell| cell as _).collect::<Vec<_>>());
        };
        if kernels.iter().any(|it| it.label.is_some()) {
            row(&mut table, "Label", &|it| {
                it.label.as_deref().unwrap_or("-").to_owned()
            });
        }
        row(&mut table, "Core", &|it| it.core_type.clone());
        row(&mut table, "Tasks", &|it| it.tasks.to_string());
        if kernels.iter().any(|it| it.runs != it.tasks as u64) {
            row(&mut table, "Runs", &|it| it.runs.to_string());
        }
        row(&mut table, "Cycles", &|it| count(it.cycles));
        row(&mut table, "Cycles a run", &|it| {
            count(it.cycles.map(|all| all / u128::from(it.runs)))
        });
        table.rule();
        for name in &self.columns {
            row(&mut table, name, &|it| count(it.counters[name]));
        }
        let is_counted = |pipe: &&str| kernels.iter().any(|it| it.utilization.contains_key(pipe));
        for (index, pipe) in Pipe::ALL
            .map(Pipe::name)
            .into_iter()
            .filter(is_counted)
            .enumerate()
        {
            if index == 0 {
                table.rule();
            }
            let percent = |it: &Kernel| {
                figure(it.utilization.get(pipe).map(|share| share * 100.0), 1).to_string()
            };
            row(&mut table, &format!("{pipe} busy (%)"), &percent);
        }
        if kernels.iter().any(|it| it.limiting_pipe.is_some()) {
            row(&mut table, "Busiest pipe", &|it| {
                it.limiting_pipe.unwrap_or("-").to_owned()
            });
        }
        table
    }
}

fn count(sum: Option<u128>) -> String {
    sum.map_or_else(|| "not measured".to_owned(), |sum| sum.to_string())
}
