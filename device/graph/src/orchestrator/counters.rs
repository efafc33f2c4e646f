//! Where the orchestrator's time goes, with the `orch-profiling` feature and in a profiled run.

use simpler_abi::features::{ORCH_PROFILING, TENSORMAP_PROFILING};
use simpler_abi::figures::{micros, ratio, share};
use simpler_abi::{Hardware, Layout};

use crate::tensor_map::Statistics;

/// A part of a submit.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    Allocate,
    Reclaim,
    LookUp,
    Copy,
    Release,
    /// The user's own code.
    Outside,
}

/// The labels of the stages. The TensorMap looks up and inserts in one pass, so those share one.
const LABELS: [&str; 5] = [
    "task+heap_alloc",
    "sync_tensormap",
    "lookup+dep",
    "param_copy",
    "fanin+ready",
];

#[derive(Debug)]
pub(super) struct Counters {
    /// When it started, and when the latest stage ended; `None` if it is off.
    times: Option<(u64, u64)>,
    cycles: [u64; LABELS.len() + 1],
}

impl Counters {
    pub(super) fn new(hw: &impl Hardware, layout: &Layout) -> Self {
        let now = (ORCH_PROFILING && layout.run.is_profiled()).then(|| hw.counter().0);
        Self {
            times: now.zip(now),
            cycles: [0; _],
        }
    }

    /// Charges the time since the last call to `stage`.
    #[inline]
    pub(super) fn lap(&mut self, hw: &impl Hardware, stage: Stage) {
        if ORCH_PROFILING && let Some((_, last)) = &mut self.times {
            let now = hw.counter().0;
            self.cycles[stage as usize] += now.saturating_sub(core::mem::replace(last, now));
        }
    }

    pub(super) fn report(&self, hw: &impl Hardware, layout: &Layout, tasks: u64, map: &Statistics) {
        let Some((start, _)) = self.times.filter(|_| ORCH_PROFILING) else {
            return;
        };
        let thread = layout.run.schedulers();
        let hz = layout.run.counter_hz.into();
        let end = hw.counter().0;
        let say = |line: core::fmt::Arguments<'_>| hw.log(format_args!("Thread {thread}: {line}"));
        let total = self.cycles[..LABELS.len()].iter().sum();
        say(format_args!(
            "=== Orchestrator Profiling: {tasks} tasks, total={} ===",
            micros(total, hz)
        ));
        for (label, cycles) in LABELS.into_iter().zip(self.cycles) {
            say(format_args!("  {label:<15}: {}", share(cycles, total, hz)));
        }
        say(format_args!(
            "  {:<15}: {}",
            "avg/task",
            micros(total.checked_div(tasks).unwrap_or(0), hz)
        ));
        if TENSORMAP_PROFILING {
            let Statistics {
                lookups,
                inserts,
                walked,
                longest,
                overlap_checks,
                overlaps,
            } = *map;
            say(format_args!("=== TensorMap Lookup Stats ==="));
            say(format_args!(
                "  {:<15}: {lookups}, inserts: {inserts}",
                "lookups"
            ));
            say(format_args!(
                "  {:<15}: total={walked}, avg={:.1}, max={longest}",
                "chain walked",
                ratio(walked, lookups)
            ));
            say(format_args!(
                "  {:<15}: {overlap_checks}, hits={overlaps} ({:.1}%)",
                "overlap checks",
                100.0 * ratio(overlaps, overlap_checks)
            ));
        }
        say(format_args!(
            "orch_start={start} orch_end={end} orch_cost={}",
            micros(end.saturating_sub(start), hz)
        ));
    }
}
