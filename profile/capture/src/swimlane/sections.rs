//! The sections of a swimlane file as they are spelled there, before they are joined.

use std::fmt;
use std::num::NonZeroU64;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny};
use simpler_abi::{CoreId, CoreKind, Cycles};

use super::lifecycle::AnyLifecycle;
use super::{HostSubmit, HostUpload, Producer};
use super::{LostRecords, Phase, PhaseKind, PhaseMetrics, Submit, TaskRow};
use crate::parse::{self, Each, Wide};

/// Far above any chip. It bounds the tables that are indexed by core or by thread.
pub(super) const MAX_CORES: u32 = 4096;

#[derive(Deserialize)]
pub(super) struct Sections {
    pub(super) chip_swimlane_level: u8,
    pub(super) metadata: Metadata,
    pub(super) aicore_tasks: Vec<CoreRow>,
    pub(super) aicore_task_func_ids: Option<Vec<Option<u16>>>,
    pub(super) aicpu_tasks: Option<Vec<SchedulerRow>>,
    pub(super) scheduler_tasks: Option<SchedulerTasks>,
    pub(super) aicpu_scheduler_phases: Option<Vec<Phases>>,
    pub(super) scheduler_records: Option<SchedulerRecords>,
    pub(super) aicpu_orchestrator_phases: Option<Vec<Vec<SubmitRecord>>>,
    pub(super) aicpu_lifecycle_records: Option<Vec<AnyLifecycle>>,
    pub(super) host_orchestrator_phases: Option<Vec<Vec<HostSubmit>>>,
    pub(super) host_device_uploads: Option<Vec<HostUpload>>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) clock_freq_hz: NonZeroU64,
    pub(super) clock_anchors: Option<super::ClockAnchors>,
    pub(super) clock_alignment: Option<super::clock_map::StoredAlignment>,
    pub(super) host_clock_domain_id: Option<String>,
    pub(super) core_types: Vec<CoreType>,
    pub(super) core_to_thread: Option<Vec<i32>>,
    pub(super) runtime: Option<String>,
    pub(super) platform: Option<String>,
    pub(super) clock: Option<String>,
    pub(super) lost_records: Option<LostRecords>,
    pub(super) scheduler_producer: Option<Producer>,
    pub(super) sim_cpus: Option<u32>,
    pub(super) sim_seed: Option<Wide>,
    pub(super) host_capture: Option<HostCapture>,
}

#[derive(Deserialize)]
pub(super) struct HostCapture {
    pub(super) expected_records: Option<u64>,
}

pub(super) fn bounded_core(core: u32) -> Result<CoreId, String> {
    let beyond = || format!("core {core} is beyond the limit of {MAX_CORES} cores");
    (core < MAX_CORES)
        .then_some(CoreId(core))
        .ok_or_else(beyond)
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CoreType {
    Aic,
    Aiv,
}

impl From<CoreType> for CoreKind {
    fn from(core_type: CoreType) -> Self {
        match core_type {
            CoreType::Aic => Self::Aic,
            CoreType::Aiv => Self::Aiv,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct SchedulerTasks {
    #[serde(rename = "schema_version")]
    _version: Option<VersionOne>,
    pub(super) producer: Producer,
    pub(super) records: Vec<SchedulerRow>,
}

#[derive(Deserialize)]
pub(super) struct SchedulerRecords {
    #[serde(rename = "schema_version")]
    _version: Option<VersionOne>,
    pub(super) streams: Vec<Stream>,
}

#[derive(Deserialize)]
#[serde(try_from = "u64")]
struct VersionOne;

impl TryFrom<u64> for VersionOne {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        let unknown = || format!("schema_version {version} is unknown; only 1 is read");
        (version == 1).then_some(Self).ok_or_else(unknown)
    }
}

#[derive(Deserialize)]
pub(super) struct Stream {
    pub(super) producer: Producer,
    pub(super) scheduler_id: u32,
    pub(super) worker_id: Option<u32>,
    pub(super) physical_core_id: Option<u32>,
    pub(super) platform: Option<String>,
    pub(super) runtime: Option<String>,
    pub(super) capture: StreamCapture,
    pub(super) records: Phases,
    #[serde(default)]
    pub(super) metrics: Vec<MetricsRecord>,
}

#[derive(Deserialize)]
pub(super) struct StreamCapture {
    pub(super) dropped: u64,
}

#[derive(Deserialize)]
pub(super) struct MetricsRecord {
    record_index: usize,
    pop_hit: Option<u32>,
    pop_miss: Option<u32>,
    shared_at_start: Option<[u32; 3]>,
    shared_at_end: Option<[u32; 3]>,
    #[serde(rename = "kind", alias = "start_cycles", alias = "end_cycles")]
    #[serde(alias = "loop_iter", alias = "tasks_processed", alias = "task_id")]
    #[serde(default, deserialize_with = "refuse_record_field")]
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

#[derive(Deserialize)]
struct PhaseRecord {
    #[serde(deserialize_with = "phase_kind")]
    kind: Option<PhaseKind>,
    start_cycles: u64,
    end_cycles: u64,
    loop_iter: u32,
    tasks_processed: u32,
    task_id: Option<Wide>,
    run_epoch: Option<u64>,
    pop_hit: Option<u32>,
    pop_miss: Option<u32>,
    shared_at_start: Option<[u32; 3]>,
    shared_at_end: Option<[u32; 3]>,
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
            task: record.task_id.map(Into::into),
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

#[derive(Deserialize)]
pub(super) struct SubmitRecord {
    submit_idx: u32,
    task_id: Wide,
    start_cycles: u64,
    end_cycles: u64,
    pub(super) run_epoch: Option<u64>,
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

/// A row of `aicore_tasks`, and its `run_epoch`. Its dispatch and finish are unset.
pub(super) struct CoreRow(pub(super) TaskRow, pub(super) Option<u64>);

/// A row of `aicpu_tasks` or `scheduler_tasks`.
pub(super) struct SchedulerRow {
    pub(super) core: CoreId,
    pub(super) reg_task_id: u32,
    pub(super) dispatch: Cycles,
    pub(super) finish: Cycles,
    pub(super) epoch: Option<u64>,
}

impl<'de> Deserialize<'de> for CoreRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(CoreRowVisitor)
    }
}

struct CoreRowVisitor;

impl<'de> de::Visitor<'de> for CoreRowVisitor {
    type Value = CoreRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row [core, task, reg_task_id, start, end, receive_to_start]")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut row: A) -> Result<CoreRow, A::Error> {
        let core = column(&mut row, 0, &self)?;
        let task: Wide = column(&mut row, 1, &self)?;
        let reg_task_id = column(&mut row, 2, &self)?;
        let start: u64 = column(&mut row, 3, &self)?;
        let end = column(&mut row, 4, &self)?;
        let setup = row.next_element()?.unwrap_or(0);
        let epoch = last_column(&mut row)?;
        let core = bounded_core(core).map_err(de::Error::custom)?;
        if start != 0 && setup >= start {
            let problem = format_args!("receive_to_start {setup} is not below start {start}");
            return Err(de::Error::custom(problem));
        }
        let row = TaskRow {
            task: task.into(),
            core,
            reg_task_id,
            function: None,
            dispatch: Cycles(0),
            receive: Cycles(start).since(Cycles(setup)),
            start: Cycles(start),
            end: Cycles(end),
            finish: Cycles(0),
        };
        Ok(CoreRow(row, epoch))
    }
}

impl<'de> Deserialize<'de> for SchedulerRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(SchedulerRowVisitor)
    }
}

struct SchedulerRowVisitor;

impl<'de> de::Visitor<'de> for SchedulerRowVisitor {
    type Value = SchedulerRow;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row [core, reg_task_id, dispatch, finish]")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut row: A) -> Result<SchedulerRow, A::Error> {
        Ok(SchedulerRow {
            core: CoreId(column(&mut row, 0, &self)?),
            reg_task_id: column(&mut row, 1, &self)?,
            dispatch: Cycles(column(&mut row, 2, &self)?),
            finish: Cycles(column(&mut row, 3, &self)?),
            epoch: last_column(&mut row)?,
        })
    }
}

fn column<'de, T: Deserialize<'de>, A: de::SeqAccess<'de>>(
    row: &mut A,
    index: usize,
    expected: &dyn de::Expected,
) -> Result<T, A::Error> {
    let value = row.next_element()?;
    value.ok_or_else(|| de::Error::invalid_length(index, expected))
}

/// The `run_epoch` that ends a row of the epoch form.
fn last_column<'de, A: de::SeqAccess<'de>>(row: &mut A) -> Result<Option<u64>, A::Error> {
    let epoch = row.next_element()?;
    if epoch.is_some() && row.next_element::<IgnoredAny>()?.is_some() {
        return Err(de::Error::custom(
            "a row has a column after run_epoch, so the file is in an unknown form",
        ));
    }
    Ok(epoch)
}
