//! What is recorded while the host builds a graph.

use simpler_abi::{Nanos, RunDescription, TaskId};
use simpler_artifacts::host_phases::{BindPass, HostPhase, HostPhaseRecord};
use simpler_artifacts::swimlane::{
    ClockAnchors, ClockReading, HostSubmit, HostTimeline, HostUpload,
};
use simpler_graph::journal::Entry;

use super::{Capture, read_clock};
use crate::device::Device;
use crate::markers::thread_id;
use crate::turns::Ticket;
use crate::{Result, sink};

/// The stretches of one build, which follow each other.
#[derive(Debug)]
pub(crate) struct HostRecords {
    /// `None` below swimlane level 4.
    pass: Option<BindPass>,
    clock: Vec<ClockReading>,
    since: Nanos,
}

impl HostRecords {
    /// The device's clock can be read only between runs, so at level 4 this waits for its turn.
    pub(crate) fn start(
        (device, ticket): (&Device, &Ticket),
        run: &RunDescription,
        inv: u64,
    ) -> Result<Self> {
        let mut clock = Vec::new();
        let pass = (run.swimlane_level >= 4).then(|| BindPass {
            pid: std::process::id(),
            inv,
            dropped: 0,
            records: Vec::new(),
        });
        if pass.is_some() {
            ticket.await_turn();
            read_clock(device, &mut clock)?;
        }
        Ok(Self {
            pass,
            clock,
            since: sink::now(),
        })
    }

    /// Ends a stretch, and begins the next.
    pub(crate) fn close(&mut self, phase: HostPhase, detail: u64) {
        if let Some(pass) = &mut self.pass {
            let end = sink::now();
            let start = std::mem::replace(&mut self.since, end);
            pass.records.push(HostPhaseRecord {
                phase,
                start,
                end,
                detail,
                tid: thread_id(),
            });
        }
    }
}

impl Capture {
    /// Takes in the records of a graph that the host has built. `place` moves addresses of its heap.
    pub(crate) fn adopt(
        &mut self,
        host: HostRecords,
        (entries, tasks): (Vec<Entry>, u64),
        is_allocation: impl Fn(TaskId) -> bool,
        place: impl Fn(u64) -> u64,
    ) {
        (self.bind, self.clock) = (host.pass, host.clock);
        let (tid, records) = (thread_id(), &mut self.orchestration);
        self.submitted = tasks;
        for entry in entries {
            match entry {
                Entry::Node(node) => records.nodes.recent.push(node),
                Entry::After(edge) => records.after.recent.push(edge),
                Entry::Scope(scope) => records.scopes.recent.push(scope),
                Entry::Arg(mut arg) => {
                    arg.tensor.buffer_addr = place(arg.tensor.buffer_addr);
                    records.args.recent.push(arg);
                }
                Entry::Submit(submit) => {
                    let phase = if is_allocation(TaskId::from_bits(submit.task)) {
                        HostPhase::AllocTensors
                    } else {
                        HostPhase::SubmitTask
                    };
                    let record = HostPhaseRecord {
                        phase,
                        start: Nanos(submit.start),
                        end: Nanos(submit.end),
                        detail: submit.task,
                        tid,
                    };
                    self.bind
                        .iter_mut()
                        .for_each(|pass| pass.records.push(record));
                }
            }
        }
        self.bind
            .iter_mut()
            .for_each(|pass| pass.records.sort_by_key(|record| record.start));
    }

    /// The host's part of the swimlane. A clock that cannot be read against the host's has none.
    pub(super) fn host_timeline(&self) -> Option<HostTimeline> {
        let records = &self
            .bind
            .as_ref()
            .filter(|_| self.clock.len() > ClockAnchors::SAMPLES)?
            .records;
        let submits = records
            .iter()
            .filter(|it| matches!(it.phase, HostPhase::SubmitTask | HostPhase::AllocTensors));
        let uploads = records
            .iter()
            .filter(|it| it.phase == HostPhase::GraphUpload);
        Some(HostTimeline {
            submits: (0..)
                .zip(submits)
                .map(|(index, it)| HostSubmit {
                    index,
                    task: TaskId::from_bits(it.detail),
                    start: it.start,
                    end: it.end,
                })
                .collect(),
            uploads: uploads
                .map(|it| HostUpload {
                    phase: it.phase,
                    start: it.start,
                    end: it.end,
                    bytes: it.detail,
                })
                .collect(),
            expected: self.submitted,
        })
    }
}
