//! The six parts as text. Scripts read the `Part`, `Pop`, `Fanout`, `Fanin` and `Avg scheduler`
//! lines, so those keep their shape.

use std::fmt::{self, Display, Formatter};

use simpler_capture::swimlane::{PhaseKind, Producer};

use super::verdict::Verdict;
use super::{Distribution, Report, Schedulers, per};
use crate::model::share::Share;
use crate::render::text::{Align, Table, counted, figure, micros};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.basis)?;
        writeln!(
            f,
            "\nPart 1: Overhead, when a core is idle and a task is ready for it\n"
        )?;
        self.write_verdict(f)?;
        writeln!(
            f,
            "\nPart 2: Switches, when a core picks up a task that it already holds\n"
        )?;
        self.write_switches(f)?;
        writeln!(
            f,
            "\nPart 3: Head OH, from dispatch on a free core to the kernel's start\n"
        )?;
        write!(f, "{}", self.head)?;
        writeln!(
            f,
            "\nPart 4: Tail OH, from the kernel's end until the scheduler sees it\n"
        )?;
        write!(f, "{}", self.tail)?;
        writeln!(f, "\nPart 5: The schedulers' time\n")?;
        match &self.schedulers {
            Some(schedulers) => schedulers.write(f, self.tasks)?,
            None => writeln!(
                f,
                "No phases were recorded; --enable-chip-swimlane 3 records them."
            )?,
        }
        writeln!(f, "\nPart 6: The chain of producers behind the last task\n")?;
        self.write_path(f)
    }
}

impl Report {
    fn write_verdict(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} in {}; window: {:.1} us, from the first start to the last end\n",
            counted(self.tasks, "task"),
            counted(self.executions, "execution"),
            micros(self.window_ns)
        )?;
        let (all, used) = (&self.overhead, &self.overhead_on_used_cores);
        let mut table = table(&[
            "Cores counted",
            "AIC",
            "AIV",
            "all_overhead",
            "has_overhead",
        ]);
        for (which, it) in [("All", all), ("Those that ran", used)] {
            let label = format!("{which} ({} AIC, {} AIV)", it.aic_cores, it.aiv_cores);
            let [aic, aiv] = [it.aic, it.aiv].map(|it| it.map_or("-".into(), |it| it.to_string()));
            table.row(&[&label, &aic, &aiv, &it.all_overhead, &it.has_overhead]);
        }
        writeln!(f, "{table}")?;
        writeln!(
            f,
            "all_overhead: on every kind at once. has_overhead: on every kind with a task ready."
        )?;
        let meaning = match all.verdict {
            Verdict::SchedulerBound => "ready tasks waited beside free cores for much of the run",
            Verdict::PartlyLimited => "ready tasks waited beside free cores for part of the run",
            Verdict::ComputeBound => "cores were busy, or had nothing ready to run",
        };
        writeln!(f, "-> {}: {meaning}.", all.verdict.name())?;
        if used.verdict != all.verdict {
            writeln!(
                f,
                "Over the cores that ran, it would be {}.",
                used.verdict.name()
            )?;
        }
        Ok(())
    }

    fn write_switches(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut table = table(&[
            "Kind",
            "Cores",
            "Min/core(us)",
            "Mean/core(us)",
            "Max/core(us)",
            "Switches",
            "Mean(us)",
            "With work ready",
        ]);
        let switches = &self.switches;
        for (kind, it) in [("AIC", switches.aic), ("AIV", switches.aiv)] {
            let Some(it) = it else { continue };
            table.row(&[
                &kind,
                &it.cores,
                &figure(Some(micros(it.least_core_ns)), 2),
                &figure(per(micros(it.total_ns), it.cores as u64), 2),
                &figure(Some(micros(it.most_core_ns)), 2),
                &it.count,
                &figure(per(micros(it.total_ns), it.count as u64), 2),
                &it.while_ready,
            ]);
        }
        let (lower, upper) = (switches.lower_bound, switches.upper_bound);
        writeln!(
            f,
            "{table}\nEstimated cost to the window: {:.2} to {:.2} us ({lower:.2} to {upper:.2})",
            micros(lower.ns),
            micros(upper.ns)
        )
    }

    fn write_path(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        let (tasks, span) = (counted(path.tasks, "task"), micros(path.span_ns));
        writeln!(
            f,
            "{tasks}; span {span:.1} us, from the first start to the last finish\n"
        )?;
        let mut table = table(&["Spent on", "Total(us)", "Of the span"]);
        for (what, time) in [
            ("Compute", path.compute),
            ("Scheduler", path.scheduler),
            ("Other", path.other),
        ] {
            table.row(&[&what, &figure(Some(micros(time.ns)), 1), &time]);
        }
        write!(f, "{table}")?;
        if path.compute.ns.saturating_add(path.scheduler.ns) > path.span_ns {
            writeln!(
                f,
                "\nThe scheduler's part includes the first task's dispatch, before the span."
            )?;
        }
        Ok(())
    }
}

impl Display for Distribution {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut table = table(&[
            "", "P10", "P25", "P50", "P75", "P90", "P95", "P99", "Max", "Mean", "Total", "Count",
        ]);
        let us = |ns| figure(Some(micros(ns)), 2);
        table.row(&[
            &"us",
            &us(self.p10_ns),
            &us(self.p25_ns),
            &us(self.p50_ns),
            &us(self.p75_ns),
            &us(self.p90_ns),
            &us(self.p95_ns),
            &us(self.p99_ns),
            &us(self.max_ns),
            &figure(Some(self.mean_ns / 1e3), 2),
            &us(self.total_ns),
            &self.count,
        ]);
        table.fmt(f)
    }
}

impl Schedulers {
    fn write(&self, f: &mut Formatter<'_>, tasks: usize) -> fmt::Result {
        let place = match self.producer {
            Producer::Aicpu => "the AICPU",
            Producer::Aicore => "the AICores",
        };
        let threads = counted(self.threads.len(), "scheduler");
        write!(f, "{threads} on {place}; FINs observed: {}", self.fins)?;
        if self.dropped_phases != 0 {
            write!(
                f,
                "; phases lost, which count as idle: {}",
                self.dropped_phases
            )?;
        }
        writeln!(
            f,
            "\n\n{}\n{}",
            self.thread_table(),
            self.phase_table(tasks)
        )?;
        let mut work = self.phases.iter();
        if let Some(most) = work.find(|it| it.kind != PhaseKind::Idle.name()) {
            writeln!(
                f,
                "Most work: {}, at {} of their time",
                most.kind, most.time
            )?;
        }
        for (side, it) in [
            ("Fanout (consumers)", self.fanout),
            ("Fanin (producers)", self.fanin),
        ] {
            let mean = figure(per(it.edges as f64, tasks as u64), 1);
            let (edges, most) = (it.edges, it.max_degree);
            writeln!(
                f,
                "{side}: total edges={edges}, max_degree={most}, avg_degree={mean}"
            )?;
        }
        if let Some((hit, miss)) = self.pop_hit.zip(self.pop_miss) {
            let rate = Share::new(hit, hit + miss);
            writeln!(f, "Pop: hit={hit}, miss={miss}, hit_rate={rate}")?;
        }
        if let Some((ns, loops)) = self.loop_ns.zip(self.tail_in_loops) {
            writeln!(
                f,
                "Avg scheduler loop iteration: {ns:.0} ns; the mean Tail OH is {loops:.1} of them"
            )?;
        }
        Ok(())
    }

    fn thread_table(&self) -> Table {
        let mut table = table(&["Thread", "Loops", "Tasks", "ns/loop", "Total(us)", "Busy"]);
        for thread in &self.threads {
            let role = if thread.is_resolver {
                " (resolver)"
            } else {
                ""
            };
            table.row(&[
                &format_args!("T{}{role}", thread.index),
                &thread.loops,
                &thread.tasks,
                &figure(per(thread.total_ns as f64, thread.loops), 0),
                &figure(Some(micros(thread.total_ns)), 1),
                &Share::new(thread.busy_ns, thread.total_ns),
            ]);
        }
        table
    }

    fn phase_table(&self, tasks: usize) -> Table {
        let mut table = table(&["Phase", "Records", "Total(us)", "Share", "Per task(us)"]);
        for phase in &self.phases {
            let time = micros(phase.time.ns);
            table.row(&[
                &phase.kind,
                &phase.count,
                &figure(Some(time), 1),
                &phase.time,
                &figure(per(time, tasks as u64), 2),
            ]);
        }
        table
    }
}

/// A column of labels, then columns of figures.
fn table(headings: &[&str]) -> Table {
    let aligns = std::iter::once(Align::Left).chain(std::iter::repeat(Align::Right));
    Table::new(headings.iter().copied().zip(aligns))
}
