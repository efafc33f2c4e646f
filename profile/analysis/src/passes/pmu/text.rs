//! The counters as tables.

use std::fmt::{self, Display};

use simpler_abi::pmu::Pipe;

use super::{Kernel, Origin, Report};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Table, figure};

/// Kernels side by side in one table. Counters have the longer names, so they are the rows.
const KERNELS_ACROSS: usize = 5;

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(event_type) = self.event_type else {
            return writeln!(f, "Performance counters: no kernel was counted.");
        };
        let group = self.group.unwrap_or("an unknown group");
        writeln!(
            f,
            "Performance counters: {group} (event type {event_type}), summed by kernel"
        )?;
        f.write_str(match self.origin {
            Origin::Device => "",
            Origin::Simulated => "Simulated from the kernels' marks, not an NPU's: a cycle is 1 ns, and a request 64 bytes.\n",
            Origin::Nothing => "Every count in the file is 0, so it measured nothing; a simulator without counters writes such a file.\n",
            Origin::Unknown => "No capture.json says whether they are measured or simulated.\n",
        })?;
        for kernels in self.kernels.chunks(KERNELS_ACROSS) {
            write!(f, "\n{}", self.table(kernels))?;
        }
        Ok(())
    }
}

impl Report {
    fn table(&self, kernels: &[Kernel]) -> Table {
        let names = kernels.iter().map(|kernel| (kernel.name.as_str(), Right));
        let mut table = Table::new([("Kernel", Left)].into_iter().chain(names));
        let row = |table: &mut Table, name: &str, cell: &dyn Fn(&Kernel) -> String| {
            let cells: Vec<_> = [name.to_owned()]
                .into_iter()
                .chain(kernels.iter().map(cell))
                .collect();
            table.row(&cells.iter().map(|cell| cell as _).collect::<Vec<_>>());
        };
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
            row(&mut table, "Limiting pipe", &|it| {
                it.limiting_pipe.unwrap_or("-").to_owned()
            });
        }
        table
    }
}

fn count(sum: Option<u128>) -> String {
    sum.map_or_else(|| "not measured".to_owned(), |sum| sum.to_string())
}
