//! Where a scheduler's time goes, with the `sched-profiling` feature and in a profiled run.

use simpler_abi::features::SCHED_PROFILING;
use simpler_abi::figures::{micros, ratio, share};
use simpler_abi::{Hardware, Layout};
use simpler_graph::readiness::Edges;

/// What a stretch of the loop did. One that found nothing to do is idle.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    Complete,
    /// Looking at dummies, predicates and dumps.
    Scan,
    Dispatch,
    Idle,
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    /// When it started, and when the latest stage ended; `None` if it is off.
    times: Option<(u64, u64)>,
    cycles: [u64; 4],
    /// Fan-out and fan-in edges, in all and of the widest completion.
    edges: [(u64, u64); 2],
    /// Looks at the ready queues that found a task, and that found none.
    pops: [u64; 2],
}

impl Counters {
    pub(super) fn start(&mut self, hw: &impl Hardware, layout: &Layout) {
        let now = (SCHED_PROFILING && layout.run.is_profiled()).then(|| hw.counter().0);
        self.times = now.zip(now);
    }

    /// Charges the time since the last call to `stage`, if that `has_moved` anything.
    #[inline]
    pub(super) fn lap(&mut self, hw: &impl Hardware, stage: Stage, has_moved: bool) {
        if SCHED_PROFILING && let Some((_, last)) = &mut self.times {
            let now = hw.counter().0;
            let stage = if has_moved { stage } else { Stage::Idle };
            self.cycles[stage as usize] += now.saturating_sub(core::mem::replace(last, now));
        }
    }

    #[inline]
    pub(super) fn walked(&mut self, edges: Edges) {
        if SCHED_PROFILING {
            for ((total, most), count) in self.edges.iter_mut().zip([edges.fan_out, edges.fan_in]) {
                *total += count;
                *most = count.max(*most);
            }
        }
    }

    #[inline]
    pub(super) fn popped(&mut self, wanted: usize, taken: usize) {
        if SCHED_PROFILING && wanted > 0 {
            self.pops[usize::from(taken == 0)] += 1;
        }
    }

    pub(super) fn report(
        &mut self,
        hw: &impl Hardware,
        layout: &Layout,
        thread: usize,
        loops: u32,
        tasks: u64,
    ) {
        self.lap(hw, Stage::Idle, false);
        let Some((start, end)) = self.times.filter(|_| SCHED_PROFILING) else {
            return;
        };
        let hz = layout.run.counter_hz.into();
        let total = self.cycles.iter().sum();
        let [hits, misses] = self.pops;
        let say = |line: core::fmt::Arguments<'_>| hw.log(format_args!("Thread {thread}: {line}"));
        let [complete, scan, dispatch, idle] = self.cycles.map(|cycles| share(cycles, total, hz));
        let [fan_out, fan_in] = self.edges.map(|(edges, most)| {
            core::fmt::from_fn(move |f| {
                write!(
                    f,
                    "edges={edges}, max_degree={most}, avg={:.1}",
                    ratio(edges, tasks)
                )
            })
        });
        say(format_args!(
            "sched_start={start} sched_end={end} sched_cost={}",
            micros(total, hz)
        ));
        say(format_args!(
            "completed={tasks} tasks in {} ({loops} loops, {:.1} tasks/loop)",
            micros(total, hz),
            ratio(tasks, loops.into())
        ));
        say(format_args!("--- Phase Breakdown ---"));
        say(format_args!(
            "  complete: {complete} [fanout: {fan_out}] [fanin: {fan_in}]"
        ));
        say(format_args!("  scan: {scan}"));
        say(format_args!(
            "  dispatch: {dispatch} [pop: hit={hits}, miss={misses}, hit_rate={:.1}%]",
            100.0 * ratio(hits, hits + misses)
        ));
        say(format_args!("  idle: {idle}"));
    }
}
