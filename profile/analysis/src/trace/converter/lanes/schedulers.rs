//! The lanes of the schedulers, and of the AICPU threads that start and stop on-core ones.

use simpler_capture::swimlane::{PhaseKind, Producer, SchedulerStream};

use super::{Item, LIFECYCLE_PID, SCHEDULER_PID, SchedulerSlices, TID_STEP, Timeline};

const SCHEDULER_TIDS: u32 = 30_000;
const LIFECYCLE_TIDS: u32 = 60_000;

impl<'a> Timeline<'a> {
    pub(super) fn draw_schedulers(&mut self) {
        for (index, stream) in self.scene.swimlane.schedulers.iter().enumerate() {
            let mut slices = self.draw_stream(index, stream);
            slices.dispatches.0.sort();
            slices.completes.0.sort();
            self.schedulers.push(slices);
        }
    }

    fn draw_stream(&mut self, index: usize, stream: &'a SchedulerStream) -> SchedulerSlices {
        let (name, settler) = self.stream_names(index, stream);
        let tid = SCHEDULER_TIDS + index as u32 * TID_STEP;
        let inner = self
            .trace
            .track(SCHEDULER_PID, tid + 1, format!("{name} (nested)"));
        let outer = self.trace.track(SCHEDULER_PID, tid, name);
        let markers = self.marker_track(index, settler);
        let mut slices = SchedulerSlices::default();
        let mut metrics = stream.metrics.iter().peekable();
        for (index, phase) in stream.phases.iter().enumerate() {
            let measured = metrics.next_if(|metrics| metrics.phase == index);
            let times = [phase.start, phase.end].map(|stamp| self.scene.time(stamp));
            let mut draw = |track| self.trace.slice(track, times, Item::Phase(phase, measured));
            match (phase.kind, phase.task) {
                (PhaseKind::DummyTask, Some(task)) => self.mark(markers, times, task, Item::Dummy),
                (PhaseKind::PredicatedSkip, Some(task)) => {
                    self.mark(markers, times, task, Item::Skipped);
                }
                (PhaseKind::Complete, _) => slices.completes.0.push((times[1], draw(outer))),
                (PhaseKind::Resolve | PhaseKind::DrainPrepare | PhaseKind::DrainPublish, _) => {
                    draw(inner);
                }
                (kind, _) if may_dispatch(kind) => {
                    slices.dispatches.0.push((times[1], draw(outer)))
                }
                _ => _ = draw(outer),
            }
        }
        slices
    }

    /// The names of a scheduler's own lane, and of its lane in the Worker View.
    fn stream_names(&self, index: usize, stream: &SchedulerStream) -> (String, String) {
        if self.scene.swimlane.producer == Producer::Aicpu {
            return (format!("Sched_{index}"), format!("AICPU_{index}"));
        }
        let short = format!("Scheduler_{index}");
        let long = stream
            .core
            .map(|on| format!("{short} ({})", self.scene.core_name(on.core)));
        (long.unwrap_or_else(|| short.clone()), short)
    }

    pub(super) fn draw_queue_depths(&mut self) {
        for (queue, series) in ["AIC", "AIV", "MIX"].into_iter().enumerate() {
            let streams = self.scene.swimlane.schedulers.iter();
            let measured = streams.flat_map(|stream| {
                let metrics = stream.metrics.iter();
                metrics.map(|metrics| (&stream.phases[metrics.phase], metrics.shared_at_end))
            });
            // The other kinds carry depths that were never sampled.
            let samples = measured
                .filter(|(phase, _)| {
                    matches!(phase.kind, PhaseKind::Complete | PhaseKind::Dispatch)
                })
                .filter_map(|(phase, depths)| {
                    Some((self.scene.time(phase.end), depths?[queue].into()))
                });
            self.trace.counter(
                SCHEDULER_PID,
                "shared_ready_queue",
                series,
                samples.collect(),
            );
        }
    }

    pub(super) fn draw_lifecycle(&mut self) {
        for record in &self.scene.swimlane.lifecycle {
            let core = self.scene.core_name(record.core);
            let name = format!("{core} (AICPU thread {})", record.thread);
            let tid = LIFECYCLE_TIDS + record.core.0 * TID_STEP;
            let track = self.trace.track(LIFECYCLE_PID, tid, name);
            for (step, start, end) in record.steps().filter(|(_, start, end)| start <= end) {
                self.slice(track, [start, end], Item::Lifecycle(step, record));
            }
        }
        for record in &self.scene.swimlane.thread_lifecycle {
            let thread = record.thread;
            let tid = LIFECYCLE_TIDS + thread * TID_STEP;
            let track = (self.trace).track(LIFECYCLE_PID, tid, format!("AICPU thread {thread}"));
            for &(step, start, end) in record.steps.iter().filter(|it| it.1 <= it.2) {
                self.slice(track, [start, end], Item::ThreadLifecycle(step, thread));
            }
        }
    }
}

fn may_dispatch(kind: PhaseKind) -> bool {
    use PhaseKind::*;
    matches!(
        kind,
        Dispatch | EarlyDispatch | Drain | Bootstrap | ReadyClaim | ReadySteal | DirectRefill
    )
}
