//! The table of rounds, and the averages under it that scripts read.

use std::fmt::{self, Display};

use super::micros::Micros;
use crate::passes::strace_timing::{Columns, RoundsTable, TRIMMED};
use crate::render::text::{Align, Table, counted};

const HEADINGS: [&str; 5] = ["Host", "Device", "Effective", "Orch", "Sched"];

impl Display for RoundsTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table())?;
        self.write_averages(f)?;
        self.write_trimmed_averages(f)?;
        let unfinished = self
            .rounds
            .iter()
            .filter(|round| round.times_ns.host.is_none());
        for (count, what) in [
            (
                unfinished.count(),
                "never finished, and so not in the Host average",
            ),
            (self.other_runs, "of other callables not shown"),
        ] {
            if count != 0 {
                writeln!(f, "  {} {what}", counted(count, "run"))?;
            }
        }
        Ok(())
    }
}

impl RoundsTable {
    /// The values of the columns that are shown: Host, and any that some round has.
    fn shown<T>(&self, values: [T; 5]) -> impl Iterator<Item = T> {
        let columns = values.into_iter().zip(self.means.into_array()).enumerate();
        columns
            .filter_map(|(column, (value, mean))| (column == 0 || mean.count != 0).then_some(value))
    }

    /// With several processes, each has its own rounds and its own mean.
    fn table(&self) -> Table {
        let several = self.processes.len() > 1;
        let headings = HEADINGS.map(|name| format!("{name} (us)"));
        let figures = self
            .shown(headings.each_ref())
            .map(|name| (name.as_str(), Align::Right));
        let pid = several.then_some(("PID", Align::Right));
        let mut table = Table::new(
            [("Round", Align::Left)]
                .into_iter()
                .chain(figures)
                .chain(pid),
        );
        let mut row = |name: &dyn Display, times: [Micros; 5], pid: u32| {
            let mut cells = vec![name];
            cells.extend(
                self.shown(times.each_ref())
                    .map(|time| time as &dyn Display),
            );
            cells.extend(several.then_some(&pid as &dyn Display));
            table.row(&cells);
        };
        let by_process = self.rounds.chunk_by(|a, b| a.pid == b.pid);
        for (rounds, process) in by_process.zip(&self.processes) {
            for (number, round) in rounds.iter().enumerate() {
                row(
                    &number,
                    round.times_ns.into_array().map(Micros::of),
                    round.pid,
                );
            }
            if several && rounds.len() > 1 {
                row(&"mean", process.means.into_array().map(Micros), process.pid);
            }
        }
        table
    }

    /// Scripts read `Avg <column>: <number>` from this line.
    fn write_averages(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounds = self.rounds.len();
        let means = self.shown(self.means.into_array());
        for (column, (name, mean)) in self.shown(HEADINGS).zip(means).enumerate() {
            let separator = if column == 0 { "  " } else { "  |  " };
            write!(f, "{separator}Avg {name}: {} us", Micros(mean))?;
            if name == "Device" {
                write!(f, " [{}/{rounds}]", mean.count)?;
            }
        }
        writeln!(f, "  ({rounds} rounds)")
    }

    fn write_trimmed_averages(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Columns { host, device, .. } = self.trimmed_means;
        if host.count == 0 {
            return Ok(());
        }
        write!(f, "  Trimmed Avg Host: {} us", Micros(host))?;
        if device.count != 0 {
            write!(f, "  |  Trimmed Avg Device: {} us", Micros(device))?;
        }
        writeln!(
            f,
            "  (dropped {TRIMMED} low + {TRIMMED} high, {} rounds used)",
            host.count
        )
    }
}
