//! Averages a capture's rows by function.

use std::collections::BTreeMap;

use serde::Serialize;
use simpler_abi::Cycles;
use simpler_capture::swimlane::TaskRow;

use crate::{Mean, Profile};

/// A run's times by function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// How many tasks ran on a core. A MIX or SPMD task counts once; an allocation does not.
    pub tasks: usize,
    /// How many cores ran anything.
    pub cores_used: usize,
    /// By rising function id. Rows whose function is not known come first, together.
    pub functions: Vec<FunctionRow>,
    /// All functions together.
    pub total: Timings,
    /// From the first dispatch to the last finish; `None` at level 1.
    pub test_time_ns: Option<u64>,
    /// From the first receive to the last end; `None` if no task ran.
    pub observed_span_ns: Option<u64>,
}

/// One function's times.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionRow {
    /// `None` if `deps.json` does not say.
    pub func_id: Option<u32>,
    /// Its name, as the capture spells it.
    pub name: String,
    /// [`Timings::exec_percent`].
    pub exec_percent: Option<f64>,
    /// Its times.
    #[serde(flatten)]
    pub timings: Timings,
}

/// Means over executions on a core. Those that need the scheduler's stamps are empty at level 1.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timings {
    /// Start to end: the kernel. Its count is the number of executions.
    pub exec: Mean,
    /// Dispatch to finish.
    pub latency: Mean,
    /// Dispatch to start: `propagation` plus `local_setup`.
    pub head: Mean,
    /// End to finish.
    pub tail: Mean,
    /// Dispatch to receive.
    pub propagation: Mean,
    /// Receive to start.
    pub local_setup: Mean,
}

impl Timings {
    /// The kernel's share of the latency, in percent.
    pub fn exec_percent(&self) -> Option<f64> {
        // Head and tail come from the same rows as the latency; `exec` may come from more.
        let latency = self.latency.total_ns;
        let exec = latency - self.head.total_ns - self.tail.total_ns;
        (latency != 0).then(|| 100.0 * exec as f64 / latency as f64)
    }

    fn add(&mut self, [dispatch, receive, start, end, finish]: [i128; 5], is_scheduled: bool) {
        self.exec.add(end - start);
        self.local_setup.add(start - receive);
        if is_scheduled {
            self.latency.add(finish - dispatch);
            self.head.add(start - dispatch);
            self.tail.add(finish - end);
            self.propagation.add(receive - dispatch);
        }
    }
}

impl Statistics {
    pub(crate) fn new(profile: &Profile) -> Self {
        let graph = profile.graph();
        let rows = &profile.swimlane.tasks;
        let hz = profile.swimlane.clock_hz.get();
        let mut total = Timings::default();
        let mut by_function = BTreeMap::<_, Timings>::new();
        for (index, row) in rows.iter().enumerate() {
            let timings = by_function.entry(graph.function_of_row(index));
            let times = [row.dispatch, row.receive, row.start, row.end, row.finish];
            let times = times.map(|stamp| i128::from(stamp.to_nanos(hz).0));
            let is_scheduled = row.dispatch != Cycles(0);
            total.add(times, is_scheduled);
            timings.or_default().add(times, is_scheduled);
        }
        let functions = by_function
            .into_iter()
            .map(|(func_id, timings)| FunctionRow {
                func_id,
                name: graph.function_name(func_id).to_string(),
                exec_percent: timings.exec_percent(),
                timings,
            });
        let extent = |interval: fn(&TaskRow) -> (Cycles, Cycles)| {
            let stamped = rows.iter().map(interval).filter(|(start, _)| start.0 != 0);
            let (first, last) = stamped.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
            Some(last.since(first).to_nanos(hz).0)
        };
        Self {
            tasks: graph.task_counts().tasks,
            cores_used: rows.chunk_by(|a, b| a.core == b.core).count(),
            functions: functions.collect(),
            total,
            test_time_ns: extent(|row| (row.dispatch, row.finish)),
            observed_span_ns: extent(|row| (row.receive, row.end)),
        }
    }
}
