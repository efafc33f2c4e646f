//! The submits and uploads of a run that was orchestrated on the host, on the host's clock.

use std::io::{self, Write};

use serde::Deserialize;
use simpler_abi::{Nanos, TaskId};

use crate::host_phases::HostPhase;
use crate::json::Emitter;
use crate::parse::{self, Wide};

/// What the host did before the device began. Readers need `start <= end`; 0 is a time like any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostTimeline {
    /// Each submit and allocation that was recorded.
    pub submits: Vec<HostSubmit>,
    /// Each copy to the device.
    pub uploads: Vec<HostUpload>,
    /// How many submits and allocations there were.
    pub expected: u64,
}

/// The host's work on one submit or allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "SubmitRecord")]
pub struct HostSubmit {
    /// The position in submission order, from 0.
    pub index: u32,
    /// The task that it made.
    pub task: TaskId,
    /// The call began.
    pub start: Nanos,
    /// The call returned.
    pub end: Nanos,
}

/// One copy of the graph, or of a part of it, to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "UploadRecord")]
pub struct HostUpload {
    /// `GraphUpload`, `SmH2d` or `ArenaH2d`.
    pub phase: HostPhase,
    /// The copy began.
    pub start: Nanos,
    /// It ended.
    pub end: Nanos,
    /// Its size.
    pub bytes: u64,
}

impl HostTimeline {
    /// The start of the first record and the end of the last, if there are any.
    pub fn extent(&self) -> Option<(Nanos, Nanos)> {
        let submits = self.submits.iter().map(|it| (it.start, it.end));
        let uploads = self.uploads.iter().map(|it| (it.start, it.end));
        (submits.chain(uploads)).reduce(|all, next| (all.0.min(next.0), all.1.max(next.1)))
    }

    /// How many submits have no record.
    pub fn missing(&self) -> u64 {
        self.expected.saturating_sub(self.submits.len() as u64)
    }

    /// Appends members of `metadata`, each led by a comma.
    pub(super) fn emit_metadata(&self, json: &mut Emitter<impl Write>) {
        json.raw(concat!(
            ",\"orchestrator_source\":\"host\"",
            ",\"orchestrator_clock_domain\":\"host_monotonic_ns\"",
            ",\"device_clock_domain\":\"device_syscnt_cycles\"",
            ",\"host_timestamp_resolution_ns\":1,\"host_timestamp_quantization_ns\":0",
            ",\"timeline_relation\":\"host_orchestration_precedes_device\"",
        ));
        if let Some((origin, _)) = self.extent() {
            json.raw(",\"host_orchestration_origin_ns\":").int(origin.0);
        }
        let recorded = self.submits.len() as u64;
        json.raw(",\"host_capture\":{\"expected_records\":");
        json.int(self.expected);
        json.raw(",\"recorded_records\":").int(recorded);
        json.raw(",\"dropped_records\":");
        json.int(self.missing());
        json.raw(if recorded == self.expected {
            ",\"status\":\"complete\",\"error\":null}"
        } else {
            ",\"status\":\"incomplete\",\"error\":\"record_count_mismatch\"}"
        });
    }

    /// Appends the two top-level sections, each led by a comma.
    pub(super) fn emit_sections(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        json.raw(",\n\"host_orchestrator_phases\":[");
        json.rows(&self.submits, |json, submit| {
            json.raw("{\"submit_idx\":").int(submit.index);
            json.raw(",\"task_id\":").int(submit.task.to_bits());
            json.raw(",\"start_host_ns\":").int(submit.start.0);
            json.raw(",\"end_host_ns\":").int(submit.end.0).raw("}");
            Ok(())
        })?;
        json.raw("],\n\"host_device_uploads\":");
        json.rows(&self.uploads, |json, upload| {
            json.raw("{\"phase\":").string(upload.phase.name());
            json.raw(",\"start_host_ns\":").int(upload.start.0);
            json.raw(",\"end_host_ns\":").int(upload.end.0);
            json.raw(",\"detail\":").int(upload.bytes).raw("}");
            Ok(())
        })?;
        Ok(())
    }
}

#[derive(Deserialize)]
struct SubmitRecord {
    submit_idx: u32,
    task_id: Wide,
    start_host_ns: u64,
    end_host_ns: u64,
}

impl TryFrom<SubmitRecord> for HostSubmit {
    type Error = String;

    fn try_from(record: SubmitRecord) -> Result<Self, String> {
        let place = || format!("host submit {}", record.submit_idx);
        parse::forward(record.start_host_ns, record.end_host_ns, place)?;
        Ok(Self {
            index: record.submit_idx,
            task: record.task_id.into(),
            start: Nanos(record.start_host_ns),
            end: Nanos(record.end_host_ns),
        })
    }
}

#[derive(Deserialize)]
struct UploadRecord {
    phase: HostPhase,
    start_host_ns: u64,
    end_host_ns: u64,
    detail: u64,
}

impl TryFrom<UploadRecord> for HostUpload {
    type Error = String;

    fn try_from(record: UploadRecord) -> Result<Self, String> {
        let place = || record.phase.name();
        parse::forward(record.start_host_ns, record.end_host_ns, place)?;
        Ok(Self {
            phase: record.phase,
            start: Nanos(record.start_host_ns),
            end: Nanos(record.end_host_ns),
            bytes: record.detail,
        })
    }
}
