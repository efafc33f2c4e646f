//! One row for each run of the most frequent callable.

use serde::Serialize;
use simpler_abi::Nanos;
use simpler_capture::log::span_names::{DEVICE_WALL, ORCH, RUN, SCHED};

use crate::Mean;
use crate::model::runs::{Invocation, Runs};

/// A trimmed mean drops this many runs at each end.
pub(crate) const TRIMMED: usize = 10;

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

    pub(crate) fn into_array(self) -> [T; 5] {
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
