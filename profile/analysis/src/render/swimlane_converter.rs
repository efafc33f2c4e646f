//! What `swimlane-converter` prints.

use std::fmt::{self, Display};
use std::path::Path;

use simpler_capture::Provenance;
use simpler_capture::swimlane::Producer;

use super::Document;
use super::text::{Align, Table, counted, figure, micros};
use crate::model::grounds::Grounds;
use crate::passes::swimlane_converter::{Conversion, Merged, Report, Statistics};
use crate::trace::converter::Alignment;

/// The text lists no more captures than this.
const SHOWN: usize = 32;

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

impl Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(report) => report.fmt(f),
            Self::Merged(merged) => merged.fmt(f),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Document::new();
        let tasks = counted(self.statistics.tasks, "task");
        let cores = counted(self.statistics.cores_used, "core");
        let made_by = made_by(&self.provenance);
        text.line(format_args!(
            "{tasks} on {cores}, swimlane level {}{made_by}",
            self.level
        ));
        match self.producer {
            None => &mut text,
            Some(Producer::Aicpu) => text.line("Scheduled on the AICPU (producer aicpu)."),
            Some(Producer::Aicore) => text.line("Scheduled on the AICores (producer aicore)."),
        };
        if let Some(alignment) = &self.alignment {
            text.line(alignment);
        }
        if let Some(caveat) = self.sim_caveat {
            text.line(caveat.words(self.language));
        }
        for caveat in self.grounds.caveats() {
            text.line(caveat);
        }
        if let Some(lost) = self.lost_records.filter(|lost| lost.total() != 0) {
            text.warning(format_args!(
                "Incomplete capture. Records lost: {}",
                lost.total()
            ));
        }
        self.statistics.add_to(&mut text, &self.grounds);
        text.paragraph(where_to_open(&self.trace)).fmt(f)
    }
}

impl Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Document::new();
        let count = self.captures.len();
        let mut what = match self.captures[0].is_step {
            true => counted(count, "step").to_string(),
            false => format!(
                "{} from {}",
                counted(count, "capture"),
                counted(self.rank_count, "chip")
            ),
        };
        if !self.nodes.is_empty() {
            what += &format!(" on {}", counted(self.nodes.len(), "node"));
        }
        text.line(format_args!("{what}{}", made_by(&self.provenance)));
        if let Some(caveat) = self.sim_caveat {
            text.line(caveat.words(self.language));
        }
        for caveat in self.grounds.caveats() {
            text.line(caveat);
        }
        text.table(self.table());
        if let more @ 1.. = count.saturating_sub(SHOWN) {
            text.line(format_args!("and {more} more, which --json lists"));
        }
        for node in &self.nodes {
            if let Some((host, within)) = node.host.as_ref().zip(node.uncertainty_ns) {
                let node = node.node;
                text.line(format_args!(
                    "node{node} ({host}) shares the root's axis to within {within} ns."
                ));
            }
        }
        text.line(match (&self.in_sequence_reason, self.max_uncertainty_ns) {
            (Some(reason), _) if !self.captures[0].is_step => format!(
                "The chips are drawn side by side, run after run and without the host, as {reason}."
            ),
            (Some(reason), _) => {
                format!("The steps are drawn one after another, without the host, as {reason}.")
            }
            (_, Some(within)) => {
                format!("Hosts and devices share one time axis, to within {within} ns.")
            }
            _ => "Only hosts are drawn; device spans are in unalignedDeviceSpans.".to_owned(),
        });
        if let Some(within) = self.cross_rank_uncertainty_ns {
            text.line(format_args!(
                "Events of two chips that lie closer than {within} ns may be in either order."
            ));
        }
        text.line(where_to_open(&self.trace)).fmt(f)
    }
}

fn made_by(provenance: &Provenance) -> String {
    let entries = provenance.entries();
    entries
        .map(|(key, value)| format!(", {key} {value}"))
        .collect()
}

fn where_to_open(trace: &Path) -> String {
    format!(
        "Trace: {} (open it in https://ui.perfetto.dev)",
        trace.display()
    )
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

impl Statistics {
    fn add_to(&self, text: &mut Document, grounds: &Grounds) {
        let Some(observed) = self.observed_span_ns else {
            text.paragraph("The capture records no task on any core.");
            return;
        };
        text.table(self.table(grounds));
        if let Some(nanos) = self.test_time_ns {
            text.line(format_args!(
                "Total Test Time: {:.2} us (first dispatch to last finish)",
                micros(nanos)
            ));
            text.note(
                "Latency = Head OH + Exec + Tail OH; Head OH = Prop + Local. TOTAL holds sums.",
            );
        } else {
            text.line(format_args!(
                "AICore Observed Span: {:.2} us (first receive to last end)",
                micros(observed)
            ));
            text.note(
                "Latency and overheads need the scheduler's stamps (level 2). TOTAL holds sums.",
            );
        }
    }

    fn table(&self, grounds: &Grounds) -> Table {
        // The mark has a last column, as scripts split the others at spaces.
        let marks = (!grounds.cpu_time.is_empty()).then_some(("", Align::Left));
        let mut table = Table::new(COLUMNS.into_iter().chain(marks));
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
                &grounds.mark(&row.name).trim_start(),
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

impl Merged {
    fn table(&self) -> Table {
        let figures = ["pid", "inv", "Tasks", "Test Time(us)", "Uncertainty(ns)"];
        let figures = figures.map(|name| (name, Align::Right));
        let mut table = Table::new([("Capture", Align::Left)].into_iter().chain(figures));
        let or_dash = |number: Option<u64>| number.map_or("-".to_owned(), |it| it.to_string());
        for row in self.captures.iter().take(SHOWN) {
            table.row(&[
                &row.folder,
                &or_dash(row.pid.map(Into::into)),
                &or_dash(row.inv),
                &row.tasks,
                &figure(row.test_time_ns.map(micros), 2),
                &or_dash(row.uncertainty_ns),
            ]);
        }
        table
    }
}
