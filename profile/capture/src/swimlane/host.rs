//! The submits and uploads of a run that was orchestrated on the host, on the host's clock.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use simpler_abi::{Nanos, TaskId};

use crate::host_phases::HostPhase;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "SubmitRecord", into = "SubmitRecord")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "UploadRecord", into = "UploadRecord")]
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

    /// The members of `metadata` that tell the Python tools which clock these records are on.
    pub(super) fn clock_facts(&self) -> Value {
        let mut facts = json!({
            "orchestrator_source": "host",
            "orchestrator_clock_domain": "host_monotonic_ns",
            "device_clock_domain": "device_syscnt_cycles",
            "host_timestamp_resolution_ns": 1,
            "host_timestamp_quantization_ns": 0,
            "timeline_relation": "host_orchestration_precedes_device",
        });
        if let Some((origin, _)) = self.extent() {
            facts["host_orchestration_origin_ns"] = origin.0.into();
        }
        facts
    }

    pub(super) fn capture(&self) -> HostCapture {
        let recorded = self.submits.len() as u64;
        let is_complete = recorded == self.expected;
        HostCapture {
            expected_records: Some(self.expected),
            recorded_records: recorded,
            dropped_records: self.missing(),
            status: if is_complete {
                "complete"
            } else {
                "incomplete"
            },
            error: (!is_complete).then_some("record_count_mismatch"),
        }
    }
}

/// `metadata.host_capture`. Readers count the records themselves.
#[derive(Serialize, Deserialize)]
pub(super) struct HostCapture {
    pub(super) expected_records: Option<u64>,
    #[serde(skip_deserializing)]
    recorded_records: u64,
    #[serde(skip_deserializing)]
    dropped_records: u64,
    #[serde(skip_deserializing)]
    status: &'static str,
    #[serde(skip_deserializing)]
    error: Option<&'static str>,
}

#[derive(Serialize, Deserialize)]
struct SubmitRecord {
    submit_idx: u32,
    task_id: Wide,
    start_host_ns: u64,
    end_host_ns: u64,
}

impl From<HostSubmit> for SubmitRecord {
    fn from(submit: HostSubmit) -> Self {
        Self {
            submit_idx: submit.index,
            task_id: Wide(submit.task.to_bits()),
            start_host_ns: submit.start.0,
            end_host_ns: submit.end.0,
        }
    }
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

#[derive(Serialize, Deserialize)]
struct UploadRecord {
    phase: HostPhase,
    start_host_ns: u64,
    end_host_ns: u64,
    detail: u64,
}

impl From<HostUpload> for UploadRecord {
    fn from(upload: HostUpload) -> Self {
        Self {
            phase: upload.phase,
            start_host_ns: upload.start.0,
            end_host_ns: upload.end.0,
            detail: upload.bytes,
        }
    }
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
