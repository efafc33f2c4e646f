//! The converter's report as text.

use std::fmt::{self, Display};

use simpler_capture::swimlane::Producer;

use super::{Alignment, Report, SimCaveat, Statistics};
use crate::render::text::{Align, Printable, Table, counted, figure, micros};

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
        match self.producer {
            None => {}
            Some(Producer::Aicpu) => writeln!(f, "Scheduled on the AICPU (producer aicpu).")?,
            Some(Producer::Aicore) => writeln!(f, "Scheduled on the AICores (producer aicore).")?,
        }
        if let Some(alignment) = &self.alignment {
            writeln!(f, "{alignment}")?;
        }
        if let Some(caveat) = self.sim_caveat {
            writeln!(f, "{caveat}")?;
        }
        if let Some(lost) = self.lost_records.filter(|lost| lost.total() != 0) {
            writeln!(f, "Incomplete capture. Records lost: {}", lost.total())?;
        }
        writeln!(f, "\n{}", self.statistics)?;
        let trace = Printable(self.trace.display());
        writeln!(f, "Trace: {trace} (open it in https://ui.perfetto.dev)")
    }
}

impl Display for Alignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClockAligned { uncertainty_ns } => write!(
                f,
                "Host and device share one time axis, to within {uncertainty_ns} ns."
            ),
            Self::ContainmentSpliced { uncertainty_ns } => write!(
                f,
                "Device records are centred in the host's span that holds them, so they may be \
                 {uncertainty_ns} ns off."
            ),
            Self::CausalComposite { reason } => write!(
                f,
                "Host records are drawn before the device's; the gap is unknown, as {reason}."
            ),
        }
    }
}

impl Display for SimCaveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cores, state, cpus, waited) = match *self {
            Self::Modelled { seed } => {
                let seed = seed.map_or(String::new(), |seed| format!(", seed {seed}"));
                return write!(
                    f,
                    "Device times are modelled, not measured (virtual clock{seed})."
                );
            }
            Self::CpusShort { busy_cores, cpus } => (busy_cores, "busy at once", cpus, "waited"),
            Self::CpusMaybeShort { cores_used, cpus } => {
                (cores_used, "in use", cpus, "may have waited")
            }
        };
        write!(
            f,
            "Lanes {waited} for CPUs: {cores} cores were {state} on {}. \
             --sim-clock virtual gives a chip-shaped timeline.",
            counted(cpus as usize, "CPU")
        )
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
                "Latency and overheads need the scheduler's stamps (level 2). TOTAL holds sums."
            )
        }
    }
}

impl Statistics {
    fn table(&self) -> Table {
        let mut table = Table::new(COLUMNS);
        for row in &self.functions {
            let timings = &row.timings;
            let percent = row.exec_percent;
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
