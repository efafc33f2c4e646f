//! What is left for the AICPU where the cores schedule: it checks how they lie, has them bootstrap,
//! lets them start, and watches. `aicore/src/scheduler.rs` is the other side.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use simpler_abi::protocol::{self, Call, Dispatch, payload};
use simpler_abi::record::{LifecycleRecord, Milestone};
use simpler_abi::{
    CoreId, CoreSet, Fault, Hardware, Layout, Memory, Mode, Register, Status, Step, TaskId,
    words_of,
};

use super::{Scheduler, State};
use crate::cores::SchedulerHardware;

/// A record for each core, if the run wants them.
#[derive(Debug)]
pub(super) struct Lifecycle(Vec<LifecycleRecord>);

impl Lifecycle {
    pub(super) fn new(layout: &Layout) -> Self {
        let is_wanted = layout.run.mode() == Mode::OnCores && layout.run.swimlane_level >= 2;
        let cores = if is_wanted {
            layout.run.width().cores()
        } else {
            0
        };
        Self(alloc::vec![LifecycleRecord::default(); cores as usize])
    }

    /// Notes that `cores` have reached `milestone`, unless they had before.
    pub(super) fn reach(&mut self, hw: &impl Hardware, milestone: Milestone, cores: CoreSet) {
        if !self.0.is_empty() {
            let now = hw.counter().0;
            for core in cores {
                let stamp = &mut self.0[core.0 as usize].stamps[milestone as usize];
                *stamp = if *stamp == 0 { now } else { *stamp };
            }
        }
    }
}

impl Scheduler {
    fn all_reach(&mut self, hw: &impl Hardware, milestone: Milestone) {
        self.lifecycle.reach(hw, milestone, self.cores.open());
    }

    fn command_schedulers(&self, hw: &impl SchedulerHardware, command: u32) {
        let width = self.layout.run.width();
        hw.store_barrier();
        for cluster in 0..width.clusters {
            hw.write_register(
                self.cores.physical_id(width.cluster(cluster)[1]),
                Register::Command,
                command,
            );
        }
    }

    pub(super) fn start_bootstrap(&mut self, hw: &impl SchedulerHardware) -> Step {
        self.all_reach(hw, Milestone::ConfigStart);
        let chip = hw.chip();
        let width = self.layout.run.width();
        for cluster in 0..width.clusters {
            let found = width
                .cluster(cluster)
                .map(|core| self.cores.physical_id(core));
            let lanes = |physical| [0, 1, 2].map(|lane| chip.physical_id(physical, lane));
            if !(0..chip.physical_cores / 3).any(|physical| lanes(physical) == found) {
                let message = format_args!(
                    "the cores of cluster {cluster} are {found:?}, which are not one cluster of the chip"
                );
                Fault::new(Status::ProtocolViolation)
                    .saying(message)
                    .latch(hw.memory());
                return self.stop(hw);
            }
        }
        self.all_reach(hw, Milestone::TopologyComplete);
        self.command_schedulers(hw, protocol::BOOTSTRAP);
        self.all_reach(hw, Milestone::ContextsPublished);
        self.all_reach(hw, Milestone::BootstrapWaitStart);
        self.enter(State::Bootstrapping)
    }

    pub(super) fn await_bootstrap(&mut self, hw: &impl SchedulerHardware) -> Step {
        let layout = &self.layout;
        let width = self.layout.run.width();
        let schedulers = (0..).zip(layout.run.dispatchers());
        let late = schedulers
            .filter(|(_, agent)| hw.memory().load(layout.occupancy(*agent), Acquire) == 0);
        let late: CoreSet = late.map(|(cluster, _)| width.cluster(cluster)[1]).collect();
        if !late.is_empty() {
            return if self.has_given_up_on(hw, late) {
                self.stop(hw)
            } else {
                Step::Idle
            };
        }
        self.all_reach(hw, Milestone::BootstrapComplete);
        self.command_schedulers(hw, protocol::START);
        self.all_reach(hw, Milestone::Released);
        self.enter(State::Watching)
    }

    /// The earliest task that a core has been given by its cluster's scheduler and has not finished.
    pub(super) fn oldest_on_cores(
        &self,
        hw: &impl SchedulerHardware,
    ) -> Option<(CoreId, TaskId, u16)> {
        let memory = hw.memory();
        let layout = &self.layout;
        let cores = self.cores.open().filter(|_| self.state == State::Watching);
        let running = cores.filter_map(|core| {
            let [posted, done] =
                [layout.posted(core), layout.done(core)].map(|at| memory.load(at, Relaxed));
            let at = layout.payload(core, Dispatch(done as u32).next());
            let task = TaskId::from_bits(memory.load(at + payload::TASK, Relaxed));
            (posted != done).then(|| (core, task, memory.read::<Call>(at + payload::CALL).kernel))
        });
        running.min_by_key(|(_, task, _)| *task)
    }

    pub(super) fn write_lifecycle(&self, hw: &impl SchedulerHardware) {
        for (core, record) in self.layout.run.width().core_ids().zip(&self.lifecycle.0) {
            let physical_id = self.cores.physical_id(core).into();
            hw.memory().write(
                self.layout.lifecycle(core),
                &LifecycleRecord {
                    physical_id,
                    ..*record
                },
            );
            hw.memory()
                .publish_to_host(self.layout.lifecycle(core), words_of::<LifecycleRecord>());
        }
    }
}
