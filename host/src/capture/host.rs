//! What is recorded while the host builds a graph.

use std::fmt;
use std::fs;
use std::path::Path;

use simpler_abi::{Nanos, RunDescription, TaskId};
use simpler_capture::CaptureFile;
use simpler_capture::host_phases::{BindPass, HostPhase, HostPhaseRecord};
use simpler_capture::log::{Level, Message, encode_message};
use simpler_capture::swimlane::{ClockAnchors, ClockReading, HostSubmit, HostTimeline, HostUpload};
use simpler_graph::journal::Entry;

use super::{Capture, read_clock};
use crate::device::Device;
use crate::sink::spans::thread_id;
use crate::ticket_queue::Ticket;
use crate::{Error, Result, WorkerConfig, sink};

/// The stretches of one build, which follow each other.
#[derive(Debug)]
pub(crate) struct HostRecords {
    /// `None` if it is neither logged nor kept.
    pass: Option<BindPass>,
    is_logged: bool,
    is_kept: bool,
    clock: Vec<ClockReading>,
    since: Nanos,
}

impl HostRecords {
    /// The device's clock can be read only between runs, so at level 4 this waits for its turn.
    pub(crate) fn start(
        device: &Device,
        ticket: &Ticket,
        run: &RunDescription,
        config: &WorkerConfig,
        inv: u64,
    ) -> Result<Self> {
        let mut clock = Vec::new();
        let is_logged = config.bind_breakdown && sink::wants_spans();
        let is_kept = config.host_phase_records || run.swimlane_level >= 4;
        let pass = (is_logged || is_kept).then(|| BindPass {
            pid: std::process::id(),
            inv,
            dropped: 0,
            records: Vec::new(),
        });
        if run.swimlane_level >= 4 {
            ticket.await_turn();
            read_clock(device, &mut clock)?;
        }
        Ok(Self {
            pass,
            is_logged,
            is_kept,
            clock,
            since: sink::now(),
        })
    }

    /// The swimlane level to orchestrate at: submits are timed at level 4.
    pub(crate) fn level(&self, run: &RunDescription) -> u32 {
        if self.pass.is_some() {
            4
        } else {
            run.swimlane_level
        }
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
        entries: Vec<Entry>,
        tasks: u64,
        is_allocation: impl Fn(TaskId) -> bool,
        place: impl Fn(u64) -> u64,
    ) {
        (self.bind, self.clock) = (host.pass, host.clock);
        let tid = thread_id();
        let records = &mut self.orchestration;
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
        if let Some(pass) = self.bind.as_ref().filter(|_| host.is_logged) {
            log_breakdown(pass);
        }
        self.bind.take_if(|_| !host.is_kept);
    }

    /// Adds the build's phases to the file in `folder`, for a run that writes nothing else.
    pub(crate) fn append_host_phases(&self, folder: &Path) -> Result<()> {
        let Some(pass) = self.bind.as_ref().filter(|_| folder != Path::new("")) else {
            return Ok(());
        };
        let path = folder.join(CaptureFile::HostPhases.name());
        let appended = fs::create_dir_all(folder).and_then(|()| pass.append(&path));
        appended.map_err(|cause| Error::Write { path, cause })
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

/// Logs each stretch of a build, and then a total for each kind of submit.
fn log_breakdown(pass: &BindPass) {
    const SUBMITS: [HostPhase; 2] = [HostPhase::SubmitTask, HostPhase::AllocTensors];
    let mut lines = Vec::new();
    let mut say = |text: fmt::Arguments<'_>| {
        let message = Message {
            level: Level::Timing,
            function: "bind_breakdown",
            file: "host.rs",
            line: line!(),
            text,
        };
        encode_message(&mut lines, sink::prefix(sink::now()), &message);
    };
    let length = |record: &HostPhaseRecord| record.end.0.saturating_sub(record.start.0);
    for record in pass
        .records
        .iter()
        .filter(|it| !SUBMITS.contains(&it.phase))
    {
        let phase = record.phase.name();
        let start = record.start.0;
        let bytes = record.detail;
        let bytes = if bytes == 0 {
            String::new()
        } else {
            format!("bytes={bytes}")
        };
        say(format_args!(
            "bind phase={phase} start_ns={start} dur_ns={} {bytes}",
            length(record)
        ));
    }
    for phase in SUBMITS {
        let records = || pass.records.iter().filter(|it| it.phase == phase);
        let total = records().map(length).sum::<u64>();
        let count = records().count();
        let details = records().map(|it| it.detail).fold(0, u64::wrapping_add);
        if count != 0 {
            say(format_args!(
                "host-orch phase={} total_ns={total} count={count} detail_sum={details} dropped={}",
                phase.name(),
                pass.dropped
            ));
        }
    }
    sink::write(Level::Timing, &lines);
}
