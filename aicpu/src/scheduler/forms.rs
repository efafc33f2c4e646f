//! The tasks that need more than one free core, or none: MIX, synchronised starts, dummies and
//! predicates.
//!
//! Cores for a synchronised start are reserved. [`Layout::GANG_RESERVATION`] names one task and
//! counts the blocks that have no cores yet. While that is above zero, each scheduler posts nothing
//! to cores of the kind needed, and claims blocks for those that fall idle. At zero each posts what
//! it claimed.

use core::sync::atomic::Ordering::Acquire;

use simpler_abi::record::PhaseRecord;
use simpler_abi::recorder::Recorder;
use simpler_abi::{CoreId, CoreKind, CoreSet, Layout, Memory, Queue, TaskId, Work};
use simpler_graph::ReadyQueues;
use simpler_graph::dispatch::Assignment;
use simpler_graph::readiness::{Header, Slots};
use simpler_graph::slow_path::Disposition;

use super::Scheduler;
use super::pass::Tally;
use crate::cores::SchedulerHardware;

/// Tasks without a core that one pass takes, so that they do not hold up those with one.
const SLOW_TASKS_A_PASS: usize = 8;
/// The reservation word has its task above this many bits of count.
const COUNT_BITS: u32 = 16;

/// One scheduler's part in synchronised starts.
#[derive(Debug)]
pub(super) struct GangReservation {
    /// A task that it took from a queue, and will reserve cores for.
    waiting: Option<TaskId>,
    /// The task that it has claimed blocks of, if `claimed` is not empty.
    task: TaskId,
    /// The core of each such block; for a MIX task, the AIC of its cluster.
    claimed: CoreSet,
    blocks: [u16; CoreSet::CAPACITY],
}

impl Default for GangReservation {
    fn default() -> Self {
        Self {
            waiting: None,
            task: TaskId::NONE,
            claimed: CoreSet::default(),
            blocks: [0; _],
        }
    }
}

fn split(word: u64) -> (TaskId, u16) {
    (TaskId::from_bits(word >> COUNT_BITS), word as u16)
}

impl Scheduler {
    /// Posts what needs several cores at once. Returns the cores that plain tasks must leave alone.
    pub(super) fn dispatch_gangs(
        &mut self,
        hw: &impl SchedulerHardware,
        tally: &mut Tally,
    ) -> CoreSet {
        let held = self.reserve_gang(hw, tally);
        if !held.is_empty() || !ReadyQueues::any(hw.memory(), &self.layout, Queue::Mix) {
            return held;
        }
        let mut clusters = self.idle_units(Queue::Mix);
        let mut task = [TaskId::NONE];
        while !clusters.is_empty()
            && self
                .queues
                .take(hw.memory(), &self.layout, Queue::Mix, &mut task)
                > 0
        {
            let slots = Slots::new(hw.memory(), &self.layout);
            let header = slots.header(task[0]);
            let blocks = slots.claim_blocks(task[0], &header, clusters.len());
            if blocks.end < header.form.blocks {
                self.queues
                    .push(hw.memory(), &self.layout, Queue::Mix, task[0]);
            }
            for (block, unit) in blocks.zip(&mut clusters) {
                self.post_block(hw, unit, task[0], &header, block, tally);
            }
        }
        if !ReadyQueues::any(hw.memory(), &self.layout, Queue::Mix) {
            return CoreSet::default();
        }
        hw.wake_siblings();
        // Plain tasks could keep every cluster from ever falling idle as a whole.
        let width = self.layout.run.width();
        let first = self.cores.owned(CoreKind::Aic).take(1);
        first.flat_map(|aic| width.cluster(aic.0)).collect()
    }

    /// Where a block of a task from `queue` could start now: cores, or the AICs of whole clusters.
    fn idle_units(&self, queue: Queue) -> CoreSet {
        let aics = self.cores.idle(CoreKind::Aic);
        let aivs = self.cores.idle(CoreKind::Aiv);
        let is_whole = |aic: &CoreId| {
            self.layout.run.width().cluster(aic.0)[1..]
                .iter()
                .all(|aiv| aivs.contains(*aiv))
        };
        match queue {
            Queue::Aic => aics,
            Queue::Aiv => aivs,
            _ => aics.filter(is_whole).collect(),
        }
    }

    fn post_block(
        &mut self,
        hw: &impl SchedulerHardware,
        unit: CoreId,
        task: TaskId,
        header: &Header,
        block: u16,
        tally: &mut Tally,
    ) {
        let form = header.form;
        let width = self.layout.run.width();
        for (lane, kernel) in form.lanes() {
            let core = if form.queue() == Queue::Mix {
                width.cluster(unit.0)[lane]
            } else {
                unit
            };
            let assignment = Assignment {
                task,
                header,
                kernel,
                block,
            };
            self.post(hw, core, assignment, tally);
        }
    }

    /// Does this scheduler's part of the reservation, and returns the cores that are held for it.
    fn reserve_gang(&mut self, hw: &impl SchedulerHardware, tally: &mut Tally) -> CoreSet {
        let memory = hw.memory();
        loop {
            let word = memory.load(Layout::GANG_RESERVATION, Acquire);
            let (task, lacking) = split(word);
            if lacking == 0 || task != self.reservation.task {
                self.post_claimed(hw, tally);
            }
            if lacking == 0 {
                let Some(next) = self.reservation.waiting else {
                    return CoreSet::default();
                };
                let blocks = Slots::new(memory, &self.layout).header(next).form.blocks;
                if memory
                    .compare_and_swap(
                        Layout::GANG_RESERVATION,
                        word,
                        next.to_bits() << COUNT_BITS | u64::from(blocks),
                    )
                    .is_ok()
                {
                    self.reservation.waiting = None;
                    hw.wake_siblings();
                }
                continue;
            }
            // If the reservation has ended meanwhile this may be another task's form, but then no
            // claim succeeds.
            let form = Slots::new(memory, &self.layout).header(task).form;
            let units =
                (self.idle_units(form.queue()) - self.reservation.claimed).take(lacking.into());
            let count = units.len() as u16;
            if count == 0 {
                let needed = CoreKind::ALL
                    .into_iter()
                    .filter(|&kind| [kind.into(), Queue::Mix].contains(&form.queue()));
                return needed.fold(self.reservation.claimed, |held, kind| {
                    held | self.cores.owned(kind)
                });
            }
            if memory
                .compare_and_swap(Layout::GANG_RESERVATION, word, word - u64::from(count))
                .is_ok()
            {
                self.reservation.task = task;
                for (block, unit) in (form.blocks - lacking..).zip(units) {
                    self.reservation.claimed.insert(unit);
                    self.reservation.blocks[unit.0 as usize] = block;
                }
                hw.wake_siblings();
            }
        }
    }

    fn post_claimed(&mut self, hw: &impl SchedulerHardware, tally: &mut Tally) {
        let task = self.reservation.task;
        for unit in core::mem::take(&mut self.reservation.claimed) {
            let header = Slots::new(hw.memory(), &self.layout).header(task);
            self.post_block(
                hw,
                unit,
                task,
                &header,
                self.reservation.blocks[unit.0 as usize],
                tally,
            );
        }
    }

    /// Takes some tasks of [`Queue::SlowPath`], and returns whether any moved.
    pub(super) fn serve_slow_path(&mut self, hw: &impl SchedulerHardware) -> bool {
        let memory = hw.memory();
        let layout = &self.layout;
        let slots = Slots::new(memory, layout);
        for count in 0..SLOW_TASKS_A_PASS {
            if self.reservation.waiting.is_some() || self.phase_records.must_wait(hw, 1) {
                return count > 0;
            }
            let mut next = [TaskId::NONE];
            let take = || {
                (self.queues.take(memory, layout, Queue::SlowPath, &mut next) > 0)
                    .then_some(next[0])
            };
            match self.slow_path.next(hw, &slots, take) {
                None | Some(Disposition::Waiting) => return count > 0,
                Some(Disposition::Dumping) => break,
                Some(Disposition::Run(task)) if slots.extras(task).options.sync_start != 0 => {
                    self.reservation.waiting = Some(task)
                }
                Some(Disposition::Run(task)) => {
                    self.queues
                        .push(memory, layout, slots.header(task).form.queue(), task)
                }
                Some(disposition @ (Disposition::Skip(task) | Disposition::Complete(task))) => {
                    if self.phase_records.is_on()
                        && disposition == Disposition::Skip(task)
                        && slots.extras(task).options.is_join == 0
                    {
                        self.phase_records.push(
                            hw,
                            &PhaseRecord::marker(
                                task,
                                slots.header(task).form,
                                hw.counter(),
                                self.passes,
                            ),
                        );
                    }
                    hw.charge(Work::Complete);
                    self.counters.walked(self.queues.retire(&slots, task));
                    self.completed += 1;
                }
            }
        }
        true
    }
}
