//! A device log's report as text.

use std::fmt::{self, Display};

use simpler_capture::device_log::{Counts, Role};

use crate::passes::device_log::{Finding, Report, RunReport, ThreadReport};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted, figure, micros};

pub(crate) const NO_COUNTERS: &str = "no counter lines; they need a build with --features \
    sched-profiling,tensormap-profiling, and a run with a diagnostic and --log-level info (on an \
    NPU, ASCEND_GLOBAL_LOG_LEVEL=1)";

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = if self.errors.is_empty() {
            ", no errors"
        } else {
            ""
        };
        writeln!(
            f,
            "{}: {} with counters{errors}",
            Printable(&self.log),
            counted(self.runs.len(), "run")
        )?;
        for (number, run) in (1..).zip(&self.runs) {
            write!(f, "\nRun {number}, {run}")?;
        }
        self.errors
            .iter()
            .try_for_each(|finding| write!(f, "\n{finding}"))
    }
}

impl Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.part.iter()).try_for_each(|part| write!(f, "{part}, "))?;
        write!(f, "from line {}", self.first_line)?;
        self.pid
            .iter()
            .try_for_each(|pid| write!(f, ", process {pid}"))?;
        writeln!(
            f,
            ": {} submitted, {} completed",
            whole(self.submitted),
            whole(self.completed)
        )?;
        if let Some(capture) = &self.capture {
            write!(f, "Capture: {}", counted(capture.tasks as usize, "task"))?;
            (capture.provenance.entries())
                .try_for_each(|(key, value)| write!(f, ", {key} {}", Printable(value)))?;
            writeln!(f)?;
        }
        let mut table = Table::new([
            ("Thread", Left),
            ("Phase", Left),
            ("us", Right),
            ("%", Right),
            ("Counts", Left),
        ]);
        for thread in &self.threads {
            thread.add_to(&mut table);
        }
        writeln!(
            f,
            "\n{table}\nPer task (us): schedulers {}, of which busy {}; kernels {}",
            time(self.scheduler_ns_per_task),
            time(self.busy_ns_per_task),
            time(self.capture.as_ref().and_then(|it| it.kernel_ns_per_task)),
        )
    }
}

impl ThreadReport {
    fn add_to(&self, table: &mut Table) {
        let thread = &self.counters;
        let role = match self.role {
            Role::Orchestrator => "orchestrator",
            Role::Scheduler => "scheduler",
        };
        let totals = [
            ("tasks", thread.tasks),
            ("loops", thread.loops),
            ("elapsed_ns", thread.elapsed_ns),
        ];
        let totals = totals
            .into_iter()
            .filter_map(|(name, count)| Some((name.to_owned(), count?)));
        let totals = list(&totals.collect()) + if thread.timed_out { " (timed out)" } else { "" };
        table.row(&[
            &format_args!("{} {role}", self.thread),
            &"all",
            &time(thread.total_ns),
            &"",
            &totals,
        ]);
        for phase in &thread.phases {
            let total = thread.total_ns.filter(|total| *total != 0);
            let share = total.map(|total| 100.0 * phase.time_ns as f64 / total as f64);
            table.row(&[
                &"",
                &phase.name,
                &time(Some(phase.time_ns)),
                &figure(share, 1),
                &list(&phase.counts),
            ]);
        }
        if !thread.tensor_map.is_empty() {
            table.row(&[&"", &"TensorMap", &"", &"", &list(&thread.tensor_map)]);
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "Error {code} ({})", self.name)?,
            None => write!(f, "Error ({})", self.name)?,
        }
        writeln!(
            f,
            ", on {} from line {}",
            counted(self.count as usize, "line"),
            self.first_line
        )?;
        writeln!(f, "  {}\n  Check {}.", Printable(&self.text), self.check)
    }
}

fn time(nanos: Option<u64>) -> impl Display {
    figure(nanos.map(micros), 3)
}

fn whole(count: Option<u64>) -> String {
    count.map_or("-".to_owned(), |count| count.to_string())
}

fn list(counts: &Counts) -> String {
    Vec::from_iter(counts.iter().map(|(name, count)| format!("{name}={count}"))).join(" ")
}
