//! One pass: collect finished tasks, wake their consumers, and post ready tasks to cores.

use core::sync::atomic::Ordering::Relaxed;

use simpler_abi::protocol::payload;
use simpler_abi::record::PhaseRecord;
use simpler_abi::recorder::Recorder;
use simpler_abi::{CoreId, CoreKind, CoreSet, Cycles, LINE, Layout, Memory, Queue, TaskId, Work};
use simpler_graph::dispatch::{Assignment, staged_counts};
use simpler_graph::readiness::Slots;

use super::Scheduler;
use super::counters::Stage;
use crate::cores::SchedulerHardware;
use crate::status::Occupancy;

/// The jobs handled in one phase of a pass, and the times of the first and the last.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    jobs: u16,
    first: Cycles,
    last: Cycles,
}

impl Tally {
    #[inline]
    fn add(&mut self, now: Cycles) -> Cycles {
        if self.jobs == 0 {
            self.first = now;
        }
        self.jobs += 1;
        self.last = now;
        now
    }
}

impl Scheduler {
    /// Returns whether anything moved.
    #[inline]
    pub(super) fn pass(&mut self, hw: &impl SchedulerHardware) -> bool {
        if self.layout.run.is_profiled() {
            self.profiled_pass(hw)
        } else {
            self.pass_as::<false>(hw)
        }
    }

    /// Kept apart, so that the plain pass compiles as it does with no recorders.
    #[inline(never)]
    fn profiled_pass(&mut self, hw: &impl SchedulerHardware) -> bool {
        self.pass_as::<true>(hw)
    }

    #[inline(always)]
    fn pass_as<const IS_PROFILED: bool>(&mut self, hw: &impl SchedulerHardware) -> bool {
        if IS_PROFILED && self.phase_records.must_wait(hw, 2) {
            return false;
        }
        self.passes = self.passes.wrapping_add(1);
        self.counters.lap(hw, Stage::Idle, false);
        let mut completed = self.complete::<IS_PROFILED>(hw);
        let mut dispatched = Tally::default();
        self.counters.lap(hw, Stage::Complete, completed.jobs > 0);
        let is_timed = IS_PROFILED && self.phase_records.is_on();
        if is_timed && completed.jobs > 0 {
            completed.last = hw.counter();
        }
        let has_slow_tasks = hw.memory().load(Layout::HAS_SLOW_TASKS, Relaxed) != 0;
        let held = if has_slow_tasks {
            self.dispatch_gangs(hw, &mut dispatched)
        } else {
            CoreSet::default()
        };
        for kind in CoreKind::ALL {
            self.dispatch(hw, kind, held, &mut dispatched);
        }
        self.cores.send_commands(hw);
        if is_timed {
            dispatched.first = if completed.jobs > 0 {
                completed.last
            } else {
                dispatched.first
            };
            self.record_phase(hw, PhaseRecord::COMPLETE, completed);
            self.record_phase(hw, PhaseRecord::DISPATCH, dispatched);
        }
        self.counters.lap(hw, Stage::Dispatch, dispatched.jobs > 0);
        let has_slow_path_moved = has_slow_tasks && self.serve_slow_path(hw);
        self.counters.lap(hw, Stage::Scan, has_slow_path_moved);
        self.announce(hw);
        completed.jobs + dispatched.jobs > 0 || has_slow_path_moved
    }

    #[inline]
    fn complete<const IS_PROFILED: bool>(&mut self, hw: &impl SchedulerHardware) -> Tally {
        let memory = hw.memory();
        let layout = &self.layout;
        let slots = Slots::new(memory, layout);
        let mut tally = Tally::default();

        for core in self.cores.busy() {
            // One look at a core can show that both of its tasks have finished.
            if IS_PROFILED
                && (self.task_records.must_wait(hw, 2) || self.pmu_records.must_wait(hw, 1))
            {
                break;
            }
            self.cores.poll(hw, core, |posted, physical_id| {
                let job = posted.job;
                let times = [posted.at, tally.add(posted.job.stamp(hw, layout))];
                if IS_PROFILED {
                    let at = layout.payload(core, posted.number);
                    memory.observe(at, LINE);
                    self.task_records.push(
                        hw,
                        &job.record(
                            core,
                            posted.number.0,
                            memory.read(at + payload::STAMPS),
                            times,
                        ),
                    );
                    if self.pmu_records.is_on() {
                        let counts = match hw.chip().pmu {
                            pmu if pmu.is_read_by_core => staged_counts(memory, layout, core),
                            pmu => pmu.take(|at| hw.read_pmu(physical_id, at)),
                        };
                        self.pmu_records.push(hw, &job.counted(core, counts));
                    }
                    memory.store(at + payload::TASK, TaskId::NONE.to_bits(), Relaxed);
                }
                hw.charge(Work::Complete);
                if !slots.finish(&job, self.thread, times) {
                    memory.update(layout.jobs(self.thread), |jobs| jobs + 1);
                } else if job.is_dumped {
                    self.queues.push(memory, layout, Queue::SlowPath, job.task);
                } else {
                    self.counters.walked(self.queues.retire(&slots, job.task));
                    self.completed += 1;
                }
            });
        }
        tally
    }

    /// Fills idle cores that are not `held`. A task goes behind a running one only if no core of
    /// the chip is idle, and no PMU would mix their counts.
    #[inline(always)]
    fn dispatch(
        &mut self,
        hw: &impl SchedulerHardware,
        kind: CoreKind,
        held: CoreSet,
        tally: &mut Tally,
    ) {
        if self.fill(hw, kind, self.cores.idle(kind) - held, tally) {
            let is_idle =
                |(thread, cores): (usize, Occupancy)| thread != self.thread && cores.has_idle(kind);
            if Occupancy::all(hw.memory(), &self.layout)
                .enumerate()
                .any(is_idle)
            {
                hw.wake_siblings();
            } else if held.is_empty() && !self.pmu_records.is_on() {
                self.fill(hw, kind, self.cores.half_full(kind), tally);
            }
        }
    }

    /// Posts ready tasks to `cores`, and returns whether each got one.
    #[inline]
    fn fill(
        &mut self,
        hw: &impl SchedulerHardware,
        kind: CoreKind,
        mut cores: CoreSet,
        tally: &mut Tally,
    ) -> bool {
        let memory = hw.memory();
        let wanted = cores.len();
        let taken = self
            .queues
            .take(memory, &self.layout, kind.into(), &mut self.batch[..wanted]);
        self.counters.popped(wanted, taken);
        for index in 0..taken {
            let task = self.batch[index];
            let slots = Slots::new(memory, &self.layout);
            let header = slots.header(task);
            // Each later task of the batch must still get a core.
            let blocks = slots.claim_blocks(task, &header, cores.len() - (taken - 1 - index));
            if blocks.end < header.form.blocks {
                self.queues.push(memory, &self.layout, kind.into(), task);
            }
            for (block, core) in blocks.zip(&mut cores) {
                self.post(hw, core, Assignment::single(task, &header, block), tally);
            }
        }
        cores.is_empty()
    }

    /// Gives `core` one kernel of one block.
    #[inline]
    pub(super) fn post(
        &mut self,
        hw: &impl SchedulerHardware,
        core: CoreId,
        assignment: Assignment<'_>,
        tally: &mut Tally,
    ) {
        let layout = &self.layout;
        let memory = hw.memory();
        hw.charge(Work::Dispatch);
        let at = layout.payload(core, self.cores.next_number(core));
        let job = Slots::new(memory, layout).fill_payload(hw, at, assignment);
        memory.publish(at, payload::WORDS);
        self.cores
            .post(hw, core, job, tally.add(job.stamp(hw, layout)));
    }

    #[inline]
    fn record_phase(&mut self, hw: &impl SchedulerHardware, kind: u16, tally: Tally) {
        if tally.jobs > 0 {
            let record =
                PhaseRecord::interval(kind, tally.jobs, [tally.first, tally.last], self.passes);
            self.phase_records.push(hw, &record);
        }
    }
}
