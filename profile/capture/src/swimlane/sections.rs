//! The sections of a swimlane file as they are spelled there. The reader and the writer share them.

use std::num::NonZeroU64;

use serde::de::{self, DeserializeSeed, Deserializer};
use serde::{Deserialize, Serialize, Serializer};
use simpler_abi::Cycles;

use super::cores::CoreType;
use super::host::HostCapture;
use super::lifecycle::AnyLifecycle;
use super::task_rows::{CoreRow, SchedulerRow};
use super::{HostSubmit, HostUpload, Producer};
use super::{LostRecords, Phase, PhaseKind, PhaseMetrics, Submit};
use crate::parse::{self, Each, Wide};

#[derive(Deserialize)]
pub(super) struct Sections {
    pub(super) chip_swimlane_level: u8,
    pub(super) metadata: Metadata,
    pub(super) aicore_tasks: Vec<CoreRow>,
    pub(super) aicore_task_func_ids: Option<Vec<Option<u16>>>,
    pub(super) aicpu_tasks: Option<Vec<SchedulerRow>>,
    pub(super) scheduler_tasks: Option<SchedulerTasks<Vec<SchedulerRow>>>,
    pub(super) aicpu_scheduler_phases: Option<Vec<Phases>>,
    pub(super) scheduler_records: Option<SchedulerRecords<Stream<Phases>>>,
    pub(super) aicpu_orchestrator_phases: Option<Vec<Vec<SubmitRecord>>>,
    pub(super) aicpu_lifecycle_records: Option<Vec<AnyLifecycle>>,
    pub(super) host_orchestrator_phases: Option<Vec<Vec<HostSubmit>>>,
    pub(super) host_device_uploads: Option<Vec<HostUpload>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) runtime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) platform: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) clock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) scheduler_producer: Option<Producer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sim_cpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sim_seed: Option<Wide>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lost_records: Option<LostRecords>,
    pub(super) clock_freq_hz: NonZeroU64,
    #[serde(skip_deserializing)]
    pub(super) num_cores: usize,
    pub(super) core_types: Vec<CoreType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) core_to_thread: Option<Vec<i32>>,
    #[serde(flatten, skip_deserializing)]
    pub(super) host_clock: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) host_capture: Option<HostCapture>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) clock_anchors: Option<super::ClockAnchors>,
    #[serde(skip_serializing)]
    pub(super) clock_alignment: Option<super::clock_map::StoredAlignment>,
    #[serde(skip_serializing)]
    pub(super) host_clock_domain_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SchedulerTasks<Rows> {
    pub(super) schema_version: Option<VersionOne>,
    pub(super) producer: Producer,
    pub(super) records: Rows,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SchedulerRecords<S> {
    pub(super) schema_version: Option<VersionOne>,
    pub(super) streams: Vec<S>,
}

#[derive(Deserialize)]
#[serde(try_from = "u64")]
pub(super) struct VersionOne;

impl Serialize for VersionOne {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(1)
    }
}

impl TryFrom<u64> for VersionOne {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        let unknown = || format!("schema_version {version} is unknown; only 1 is read");
        (version == 1).then_some(Self).ok_or_else(unknown)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stream<Records> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) runtime: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) platform: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub(super) clock: Option<String>,
    pub(super) producer: Producer,
    pub(super) scheduler_id: u32,
    pub(super) worker_id: Option<u32>,
    #[serde(skip_deserializing)]
    pub(super) core_type: &'static str,
    pub(super) physical_core_id: Option<u32>,
    pub(super) capture: StreamCapture,
    pub(super) records: Records,
    #[serde(default)]
    pub(super) metrics: Vec<MetricsRecord>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StreamCapture {
    #[serde(skip_deserializing)]
    pub(super) committed: usize,
    pub(super) dropped: u64,
    #[serde(skip_deserializing)]
    pub(super) truncated: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MetricsRecord {
    record_index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pop_hit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pop_miss: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_at_start: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_at_end: Option<[u32; 3]>,
    #[serde(rename = "kind", alias = "start_cycles", alias = "end_cycles")]
    #[serde(alias = "loop_iter", alias = "tasks_processed", alias = "task_id")]
    #[serde(default, deserialize_with = "refuse_record_field", skip_serializing)]
    _record_field: (),
}

/// A reader that merges metrics into their records would see another capture than we do.
fn refuse_record_field<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom("a metric names a field of its record"))
}

impl From<MetricsRecord> for PhaseMetrics {
    fn from(record: MetricsRecord) -> Self {
        Self {
            phase: record.record_index,
            pop_hit: record.pop_hit,
            pop_miss: record.pop_miss,
            shared_at_start: record.shared_at_start,
            shared_at_end: record.shared_at_end,
        }
    }
}

impl From<&PhaseMetrics> for MetricsRecord {
    fn from(metrics: &PhaseMetrics) -> Self {
        Self {
            record_index: metrics.phase,
            pop_hit: metrics.pop_hit,
            pop_miss: metrics.pop_miss,
            shared_at_start: metrics.shared_at_start,
            shared_at_end: metrics.shared_at_end,
            _record_field: (),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PhaseRecord {
    /// `None` for a kind that is not known.
    #[serde(serialize_with = "kind_name", deserialize_with = "phase_kind")]
    kind: Option<PhaseKind>,
    start_cycles: u64,
    end_cycles: u64,
    loop_iter: u32,
    tasks_processed: u32,
    /// With no task, a stream's record has `null`, and a legacy record lacks the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<Option<Wide>>,
    #[serde(skip_serializing)]
    run_epoch: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pop_hit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pop_miss: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_at_start: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_at_end: Option<[u32; 3]>,
}

impl PhaseRecord {
    /// The legacy spelling, which holds its own metrics.
    pub(super) fn legacy(phase: &Phase, metrics: PhaseMetrics) -> Self {
        Self {
            kind: Some(phase.kind),
            start_cycles: phase.start.0,
            end_cycles: phase.end.0,
            loop_iter: phase.loop_iter,
            tasks_processed: phase.tasks_processed,
            task_id: phase.task.map(|task| Some(Wide(task.to_bits()))),
            run_epoch: None,
            pop_hit: metrics.pop_hit,
            pop_miss: metrics.pop_miss,
            shared_at_start: metrics.shared_at_start,
            shared_at_end: metrics.shared_at_end,
        }
    }

    /// A stream's spelling, which has exactly six keys.
    pub(super) fn in_stream(phase: &Phase) -> Self {
        let mut record = Self::legacy(phase, PhaseMetrics::default());
        record.task_id.get_or_insert(None);
        record
    }
}

fn kind_name<S: Serializer>(kind: &Option<PhaseKind>, serializer: S) -> Result<S::Ok, S::Error> {
    kind.map(PhaseKind::name).serialize(serializer)
}

fn phase_kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PhaseKind>, D::Error> {
    parse::word(deserializer, PhaseKind::from_name)
}

/// One thread's phase records. A phase of an unknown kind is `None`, which keeps the indices true.
#[derive(Default)]
pub(super) struct Phases {
    pub(super) phases: Vec<Option<Phase>>,
    /// The `run_epoch` of each.
    pub(super) epochs: Vec<Option<u64>>,
    pub(super) metrics: Vec<PhaseMetrics>,
}

impl Phases {
    fn push(&mut self, record: PhaseRecord) {
        let unmeasured = PhaseMetrics {
            phase: self.phases.len(),
            ..PhaseMetrics::default()
        };
        let metrics = PhaseMetrics {
            pop_hit: record.pop_hit,
            pop_miss: record.pop_miss,
            shared_at_start: record.shared_at_start,
            shared_at_end: record.shared_at_end,
            ..unmeasured
        };
        if metrics != unmeasured {
            self.metrics.push(metrics);
        }
        self.epochs.push(record.run_epoch);
        self.phases.push(record.kind.map(|kind| Phase {
            kind,
            start: Cycles(record.start_cycles),
            end: Cycles(record.end_cycles),
            loop_iter: record.loop_iter,
            tasks_processed: record.tasks_processed,
            task: record.task_id.flatten().map(Into::into),
        }));
    }
}

impl<'de> Deserialize<'de> for Phases {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut phases = Self::default();
        let each = Each::new(|record| {
            phases.push(record);
            Ok(())
        });
        each.deserialize(deserializer)?;
        Ok(phases)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SubmitRecord {
    submit_idx: u32,
    task_id: Wide,
    start_cycles: u64,
    end_cycles: u64,
    #[serde(skip_serializing)]
    pub(super) run_epoch: Option<u64>,
}

impl From<&Submit> for SubmitRecord {
    fn from(submit: &Submit) -> Self {
        Self {
            submit_idx: submit.index,
            task_id: Wide(submit.task.to_bits()),
            start_cycles: submit.start.0,
            end_cycles: submit.end.0,
            run_epoch: None,
        }
    }
}

impl From<SubmitRecord> for Submit {
    fn from(record: SubmitRecord) -> Self {
        Self {
            index: record.submit_idx,
            task: record.task_id.into(),
            start: Cycles(record.start_cycles),
            end: Cycles(record.end_cycles),
        }
    }
}
