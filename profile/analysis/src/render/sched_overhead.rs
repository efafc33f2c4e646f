//! The six parts as text. Scripts read the `Part`, `Pop`, `Fanout`, `Fanin` and `Avg scheduler`
//! lines, so those keep their shape.

use std::fmt::{self, Display, Formatter};

use simpler_capture::swimlane::{PhaseKind, Producer};

use crate::model::share::Share;
use crate::passes::sched_overhead::{Distribution, Report, Schedulers, per};
use crate::render::text::{Align, Table, counted, figure, micros};
use crate::render::{Document, Language, Setting};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.document(Language::CommandLine).fmt(f)
    }
}

impl Report {
    /// The whole analysis, with advice in the caller's language.
    pub fn document(&self, language: Language) -> Document {
        let mut doc = Document::new();
        for line in self.basis.to_string().lines() {
            doc.line(line);
        }
        doc.paragraph(format_args!(
            "-> {} (scheduler: {})",
            self.scheduler.state.name(),
            self.scheduler
        ));
        doc.heading("Part 1: Overhead, when a core is idle and a task is ready for it");
        self.add_overhead(&mut doc);
        doc.heading("Part 2: Switches, when a core picks up a task that it already holds");
        self.add_switches(&mut doc);
        doc.heading("Part 3: Head OH, from dispatch on a free core to the kernel's start");
        doc.table(self.head.table());
        doc.heading("Part 4: Tail OH, from the kernel's end until the scheduler sees it");
        doc.table(self.tail.table());
        doc.heading("Part 5: The schedulers' time");
        match &self.schedulers {
            Some(schedulers) => schedulers.add_to(&mut doc, self.tasks),
            None => {
                let level = language.spell(Setting::ChipSwimlane(3));
                doc.paragraph(format_args!(
                    "No phases were recorded; {level} records them."
                ));
            }
        }
        doc.heading("Part 6: The chain of producers behind the last task");
        self.add_path(&mut doc);
        doc
    }

    fn add_overhead(&self, doc: &mut Document) {
        doc.paragraph(format_args!(
            "{} in {}; window: {:.1} us, from the first start to the last end",
            counted(self.tasks, "task"),
            counted(self.executions, "execution"),
            micros(self.window_ns)
        ));
        let mut table = table(&[
            "Cores counted",
            "AIC",
            "AIV",
            "all_overhead",
            "has_overhead",
        ]);
        for (which, it) in [
            ("All", &self.overhead),
            ("Those that ran", &self.overhead_on_used_cores),
        ] {
            let label = format!("{which} ({} AIC, {} AIV)", it.aic_cores, it.aiv_cores);
            let [aic, aiv] = [it.aic, it.aiv].map(|it| it.map_or("-".into(), |it| it.to_string()));
            table.row(&[&label, &aic, &aiv, &it.all_overhead, &it.has_overhead]);
        }
        doc.table(table);
        doc.paragraph(
            "all_overhead: on every kind at once. has_overhead: on every kind with a task ready.",
        );
        doc.line(
            "These count any waiting task, even one that delayed nothing or was not yet submitted.",
        );
    }

    fn add_switches(&self, doc: &mut Document) {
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
        let lower = switches.lower_bound;
        let upper = switches.upper_bound;
        doc.table(table).paragraph(format_args!(
            "Estimated cost to the window: {:.2} to {:.2} us ({lower:.2} to {upper:.2})",
            micros(lower.ns),
            micros(upper.ns)
        ));
    }

    fn add_path(&self, doc: &mut Document) {
        let path = &self.path;
        doc.paragraph(format_args!(
            "{}; span {:.1} us, from the first start to the last finish",
            counted(path.tasks, "task"),
            micros(path.span_ns)
        ));
        let mut table = table(&["Spent on", "Total(us)", "Of the span"]);
        for (what, time) in [
            ("Compute", path.compute),
            ("Scheduler", path.scheduler),
            ("Other", path.other),
        ] {
            table.row(&[&what, &figure(Some(micros(time.ns)), 1), &time]);
        }
        doc.table(table);
        doc.paragraph(
            "Scheduler here is every wait of that chain, also for a busy core or a submit.",
        );
        if path.compute.ns.saturating_add(path.scheduler.ns) > path.span_ns {
            doc.line("It includes the first task's dispatch, before the span.");
        }
    }
}

impl Distribution {
    fn table(&self) -> Table {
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
        table
    }
}

impl Schedulers {
    fn add_to(&self, doc: &mut Document, tasks: usize) {
        let place = match self.producer {
            Producer::Aicpu => "the AICPU",
            Producer::Aicore => "the AICores",
        };
        let threads = counted(self.threads.len(), "scheduler");
        let lost = match self.dropped_phases {
            0 => String::new(),
            count => format!("; phases lost, which count as idle: {count}"),
        };
        doc.paragraph(format_args!(
            "{threads} on {place}; FINs observed: {}{lost}",
            self.fins
        ));
        doc.table(self.thread_table())
            .table(self.phase_table(tasks));
        if let Some(most) = self
            .phases
            .iter()
            .find(|it| it.kind != PhaseKind::Idle.name())
        {
            doc.line(format_args!(
                "Most work: {}, at {} of their time",
                most.kind, most.time
            ));
        }
        for (side, it) in [
            ("Fanout (consumers)", self.fanout),
            ("Fanin (producers)", self.fanin),
        ] {
            let mean = figure(per(it.edges as f64, tasks as u64), 1);
            doc.line(format_args!(
                "{side}: total edges={}, max_degree={}, avg_degree={mean}",
                it.edges, it.max_degree
            ));
        }
        if let Some((hit, miss)) = self.pop_hit.zip(self.pop_miss) {
            let rate = Share::new(hit, hit + miss);
            doc.line(format_args!("Pop: hit={hit}, miss={miss}, hit_rate={rate}"));
        }
        if let Some((ns, loops)) = self.loop_ns.zip(self.tail_in_loops) {
            doc.line(format_args!(
                "Avg scheduler loop iteration: {ns:.0} ns; the mean Tail OH is {loops:.1} of them"
            ));
        }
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
