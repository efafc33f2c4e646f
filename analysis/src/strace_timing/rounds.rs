//! `--rounds-table`: one row for each run of the most frequent callable.

use std::fmt::{self, Display};

use serde::Serialize;
use simpler_abi::Nanos;
use simpler_artifacts::log::span_names;

use crate::runs::Invocation;
use crate::text::{Align, Table, counted, figure, micros};
use crate::{Mean, Runs};

/// A trimmed mean drops this many runs at each end.
const TRIMMED: usize = 10;
const HEADINGS: [&str; 5] = ["Host", "Device", "Effective", "Orch", "Sched"];

/// Every run of the callable that ran most often.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RoundsReport {
    /// By process, then in the order they ran.
    pub rounds: Vec<Round>,
    /// Over all rounds.
    pub means: Columns<Mean>,
    /// Without each column's 10 lowest and 10 highest. Empty unless it has more than 20 values.
    pub trimmed_means: Columns<Mean>,
    /// Over each process's rounds.
    pub processes: Vec<Averages>,
    /// Runs of other callables, which the report leaves out.
    pub other_runs: usize,
    /// Spans that are part of no run, which it leaves out too.
    pub other_spans: usize,
}

/// One run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Round {
    /// Its process.
    pub pid: u32,
    /// Its times in nanoseconds. A run that never finished has no `host`.
    pub times_ns: Columns<Option<u64>>,
}

/// One process's means.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Averages {
    /// The process.
    pub pid: u32,
    /// Over its rounds.
    pub means: Columns<Mean>,
}

/// A value for each column of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Columns<T> {
    /// The whole run, on the host.
    pub host: T,
    /// The whole AICPU program.
    pub device: T,
    /// From the earlier start of `orch` and `sched` to the later end; not their sum.
    pub effective: T,
    /// The orchestration function.
    pub orch: T,
    /// The schedulers.
    pub sched: T,
}

impl<T> Columns<T> {
    fn from_array([host, device, effective, orch, sched]: [T; 5]) -> Self {
        Self {
            host,
            device,
            effective,
            orch,
            sched,
        }
    }

    fn into_array(self) -> [T; 5] {
        [
            self.host,
            self.device,
            self.effective,
            self.orch,
            self.sched,
        ]
    }
}

impl RoundsReport {
    /// Computes the report.
    pub fn new(runs: &Runs) -> Self {
        let mut callables = runs.by_callable();
        let mut other_spans = runs.host_level_spans();
        for (_, invocations) in &mut callables {
            let others = invocations.extract_if(.., |invocation| !runs.is_run(invocation));
            other_spans += others.map(|other| other.spans.len()).sum::<usize>();
        }
        let all_runs: usize = callables.iter().map(|(_, runs)| runs.len()).sum();
        // Reversed, so that the first of equals wins.
        let most = callables.iter().rev().max_by_key(|(_, runs)| runs.len());
        let invocations = most.into_iter().flat_map(|(_, runs)| runs);
        let rounds: Vec<_> = invocations.map(|run| Round::new(runs, run)).collect();
        let processes = rounds
            .chunk_by(|a, b| a.pid == b.pid)
            .map(|rounds| Averages {
                pid: rounds[0].pid,
                means: means(rounds, 0),
            });
        Self {
            means: means(&rounds, 0),
            trimmed_means: means(&rounds, TRIMMED),
            processes: processes.collect(),
            other_runs: all_runs - rounds.len(),
            other_spans,
            rounds,
        }
    }
}

impl Round {
    fn new(runs: &Runs, invocation: &Invocation) -> Self {
        let span = |name| runs.span(invocation, name);
        let duration = |name| span(name).map(|span| span.dur.0);
        let working = [span(span_names::ORCH), span(span_names::SCHED)]
            .into_iter()
            .flatten();
        let window = working
            .map(|span| (span.ts.0, span.ts.0.saturating_add(span.dur.0)))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Self {
            pid: invocation.pid,
            times_ns: Columns {
                host: duration(span_names::RUN),
                device: duration(span_names::DEVICE_WALL),
                effective: window.map(|(start, end)| end - start),
                orch: duration(span_names::ORCH),
                sched: duration(span_names::SCHED),
            },
        }
    }
}

/// Each column's mean, without its `trimmed` lowest and highest values.
fn means(rounds: &[Round], trimmed: usize) -> Columns<Mean> {
    Columns::from_array(std::array::from_fn(|column| {
        let values = rounds
            .iter()
            .filter_map(|round| round.times_ns.into_array()[column]);
        let mut values: Vec<_> = values.map(Nanos).collect();
        values.sort_unstable();
        values.truncate(values.len().saturating_sub(trimmed));
        values.into_iter().skip(trimmed).collect()
    }))
}

impl Display for RoundsReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rounds.is_empty() {
            return super::explain_no_runs(f, self.other_spans);
        }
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

impl RoundsReport {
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
        let mut row = |name: &dyn Display, times: [Option<f64>; 5], pid: u32| {
            let times = times.map(|time| figure(time, 1));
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
                    round.times_ns.into_array().map(|time| time.map(micros)),
                    round.pid,
                );
            }
            if several && rounds.len() > 1 {
                row(
                    &"mean",
                    process.means.into_array().map(Mean::micros),
                    process.pid,
                );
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
            write!(f, "{separator}Avg {name}: {} us", figure(mean.micros(), 1))?;
            if name == "Device" {
                write!(f, " [{}/{rounds}]", mean.count)?;
            }
        }
        writeln!(f, "  ({rounds} rounds)")
    }

    fn write_trimmed_averages(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Columns { host, device, .. } = self.trimmed_means;
        let Some(host_micros) = host.micros() else {
            return Ok(());
        };
        write!(f, "  Trimmed Avg Host: {host_micros:.1} us")?;
        if let Some(device_micros) = device.micros() {
            write!(f, "  |  Trimmed Avg Device: {device_micros:.1} us")?;
        }
        writeln!(
            f,
            "  (dropped {TRIMMED} low + {TRIMMED} high, {} rounds used)",
            host.count
        )
    }
}
