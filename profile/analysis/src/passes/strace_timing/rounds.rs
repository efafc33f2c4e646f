//! `--rounds-table`: one row for each run of the most frequent callable.

use std::fmt::{self, Display};

use serde::Serialize;
use simpler_abi::Nanos;
use simpler_capture::log::span_names::{DEVICE_WALL, ORCH, RUN, SCHED};

use super::micros::Micros;
use crate::Mean;
use crate::model::runs::{Invocation, Runs};
use crate::render::text::{Align, Table, counted};

/// A trimmed mean drops this many runs at each end.
const TRIMMED: usize = 10;
const HEADINGS: [&str; 5] = ["Host", "Device", "Effective", "Orch", "Sched"];

/// Every run of the callable that ran most often.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RoundsTable {
    /// By process, then in the order they ran.
    pub rounds: Vec<Round>,
    /// Over all rounds.
    pub means: Columns<Mean>,
    /// The same, in microseconds.
    pub avg_us: Columns<Option<f64>>,
    /// Without each column's 10 lowest and 10 highest. Empty unless it has more than 20 values.
    pub trimmed_means: Columns<Mean>,
    /// Over each process's rounds.
    pub processes: Vec<Averages>,
    /// Runs of other callables, which the report leaves out.
    pub other_runs: usize,
}

/// One run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Round {
    /// Its process.
    pub pid: u32,
    /// The process's run counter.
    pub inv: u64,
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

impl RoundsTable {
    pub(super) fn new(runs: &Runs) -> Self {
        let mut callables = runs.by_callable();
        for (_, invocations) in &mut callables {
            invocations.retain(|invocation| runs.is_run(invocation));
        }
        let all_runs: usize = callables.iter().map(|(_, runs)| runs.len()).sum();
        // Reversed, so that the first of equals wins.
        let most = callables.iter().rev().max_by_key(|(_, runs)| runs.len());
        let invocations = most.into_iter().flat_map(|(_, runs)| runs);
        let rounds = rounds(runs, invocations.copied());
        let processes = rounds
            .chunk_by(|a, b| a.pid == b.pid)
            .map(|rounds| Averages {
                pid: rounds[0].pid,
                means: means(rounds, 0),
            });
        let all = means(&rounds, 0);
        Self {
            means: all,
            avg_us: Columns::from_array(all.into_array().map(Mean::micros)),
            trimmed_means: means(&rounds, TRIMMED),
            processes: processes.collect(),
            other_runs: all_runs - rounds.len(),
            rounds,
        }
    }
}

fn rounds<'a>(runs: &Runs, invocations: impl Iterator<Item = &'a Invocation>) -> Vec<Round> {
    let [host, device, orch, sched] = [RUN, DEVICE_WALL, ORCH, SCHED].map(|name| {
        let span = runs.spans_named(name);
        move |run: &Invocation| span(run).map(|span| span.dur.0)
    });
    let effective = runs.effective_times();
    let rounds = invocations.map(|run| Round {
        pid: run.pid,
        inv: run.inv,
        times_ns: Columns {
            host: host(run),
            device: device(run),
            effective: effective(run).map(|time| time.0),
            orch: orch(run),
            sched: sched(run),
        },
    });
    rounds.collect()
}

/// Each column's mean, without its `trimmed` lowest and highest values.
fn means(rounds: &[Round], trimmed: usize) -> Columns<Mean> {
    Columns::from_array(std::array::from_fn(|column| {
        let values = rounds
            .iter()
            .filter_map(|round| round.times_ns.into_array()[column]);
        let mut values: Vec<_> = values.map(Nanos).collect();
        if trimmed != 0 {
            values.sort_unstable();
        }
        values.truncate(values.len().saturating_sub(trimmed));
        values.into_iter().skip(trimmed).collect()
    }))
}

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
