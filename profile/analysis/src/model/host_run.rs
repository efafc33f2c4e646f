//! Picks one run from a log, and gives its spans.

use simpler_capture::log::span_names::{
    BIND, BIND_ARGS, DEVICE_WALL, ORCH, RUNNER_RUN, SCHED, VALIDATE,
};

use crate::model::runs::{Invocation, Runs};
use crate::model::sort::ColdSort;

/// The spans of a run that finished, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostRun {
    pub(crate) whole: u64,
    pub(crate) copy_in: u64,
    pub(crate) copy_out: u64,
    /// `bind`, less the copying in it.
    pub(crate) setup: u64,
    /// From the launch until the host saw the device end.
    pub(crate) runner: u64,
    pub(crate) device: Option<u64>,
    pub(crate) orch: Option<u64>,
    pub(crate) sched: Option<u64>,
    /// The `pid` and `inv` of its spans.
    pub(crate) id: (u32, u64),
    /// How many runs it was picked from.
    pub(crate) among: usize,
}

impl HostRun {
    /// The run with this `pid` and `inv`. Of several, as after a container's restart, the last.
    pub(crate) fn named(runs: &Runs, pid: u32, inv: u64) -> Option<Self> {
        let own = runs
            .invocations
            .iter()
            .filter(|it| (it.pid, it.inv) == (pid, inv));
        Self::finished(runs, own).pop()
    }

    /// Its spans.
    pub(crate) fn invocation(self, runs: &Runs) -> Option<&Invocation> {
        let mut own = runs
            .invocations
            .iter()
            .filter(|it| (it.pid, it.inv) == self.id);
        own.rfind(|it| it.root.is_some_and(|root| root.dur.0 == self.whole))
    }

    /// A guess at the run that a swimlane is of: the one whose schedulers ran for just over its makespan.
    pub(crate) fn nearest(runs: &Runs, makespan_ns: u64) -> Option<Self> {
        let all = Self::finished(runs, runs.invocations.iter());
        let long_enough = all.into_iter().filter(|it| it.device >= Some(makespan_ns));
        let miss = |it: &Self| it.sched.or(it.device).map(|ns| ns.abs_diff(makespan_ns));
        // Of equals the last, since a warm-up comes first.
        long_enough.rev().min_by_key(miss)
    }

    /// The run of median length, of the callable that ran most often.
    pub(crate) fn typical(runs: &Runs) -> Option<Self> {
        let callables = runs.by_callable().into_iter().rev();
        let finished = callables.map(|(_, own)| Self::finished(runs, own.into_iter()));
        let mut most = finished.max_by_key(Vec::len)?;
        most.cold_sort_by_key(|run| run.whole);
        most.get(most.len().saturating_sub(1) / 2).copied()
    }

    fn finished<'a>(runs: &Runs, invocations: impl Iterator<Item = &'a Invocation>) -> Vec<Self> {
        let names = [
            BIND,
            BIND_ARGS,
            VALIDATE,
            RUNNER_RUN,
            DEVICE_WALL,
            ORCH,
            SCHED,
        ];
        let spans = names.map(|name| runs.spans_named(name));
        let finished = Vec::from_iter(invocations.filter_map(|it| Some((it, it.root?.dur.0))));
        let measure = |&(run, whole): &(&Invocation, u64)| {
            let [bind, copy_in, copy_out, runner, device, orch, sched] =
                (spans.each_ref()).map(|span| span(run).map(|it| it.dur.0));
            let [bind, copy_in, copy_out, runner] =
                [bind, copy_in, copy_out, runner].map(Option::unwrap_or_default);
            Self {
                whole,
                id: (run.pid, run.inv),
                copy_in,
                copy_out,
                setup: bind.saturating_sub(copy_in),
                runner,
                device,
                orch,
                sched,
                among: finished.len(),
            }
        };
        finished.iter().map(measure).collect()
    }

    pub(crate) fn staging(self) -> u64 {
        self.copy_in.saturating_add(self.copy_out)
    }

    /// The device's time by its own clock, or else by the host's.
    pub(crate) fn on_device(self) -> u64 {
        self.device.unwrap_or(self.runner)
    }

    /// What is left of the whole.
    pub(crate) fn launch(self) -> u64 {
        let known = [self.staging(), self.setup, self.on_device()];
        known.into_iter().fold(self.whole, u64::saturating_sub)
    }
}
