//! Writes a swimlane file.
//!
//! A run that the AICPU scheduled is written in the bridge form: the legacy sections, and the
//! scheduler phases again as streams, because each generation of the Python tools reads only one
//! of the two. A run that the cores scheduled is written in the stream form alone.

use std::io;
use std::path::Path;

use serde::ser::{Serialize, SerializeMap, Serializer};
use simpler_abi::{CoreId, CoreKind};

use super::cores::CoreType;
use super::sections::{Metadata, MetricsRecord, PhaseRecord};
use super::sections::{SchedulerRecords, SchedulerTasks, Stream, StreamCapture};
use super::sections::{SubmitRecord, VersionOne};
use super::task_rows::{CoreRow, SchedulerRow};
use super::{HostTimeline, Level, Producer, SchedulerStream, Submit, Swimlane, TaskRow};
use crate::atomic::{self, WriteError};
use crate::parse::Wide;
use crate::rows::{self, Rows};

impl Swimlane {
    /// Writes the capture to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        let refusal = |problem| io::Error::new(io::ErrorKind::InvalidInput, problem);
        atomic::write(path, |out| {
            self.check_orchestrator().map_err(refusal)?;
            rows::write(out, &File(self))
        })
    }

    /// The host's records, if this level has them.
    fn written_host(&self) -> Option<&HostTimeline> {
        let is_written = self.level == Level::OrchestratorPhases;
        self.host.as_ref().filter(|_| is_written)
    }

    fn stated(&self, key: &str) -> Option<String> {
        let found = self.provenance.entries().find(|entry| entry.0 == key);
        found.map(|(_, value)| value.to_owned())
    }

    fn metadata(&self) -> Metadata {
        let threads = self.core_to_thread.iter();
        let threads = threads.map(|thread| thread.map_or(-1, u32::cast_signed));
        Metadata {
            runtime: self.stated("runtime"),
            platform: self.stated("platform"),
            clock: self.stated("clock"),
            // At level 1 no section names the producer.
            scheduler_producer: Some(self.producer).filter(|&it| it != Producer::Aicpu),
            sim_cpus: self.sim_cpus,
            sim_seed: self.sim_seed.map(Wide),
            lost_records: self.lost,
            clock_freq_hz: self.clock_hz,
            num_cores: self.core_kinds.len(),
            core_types: self.core_kinds.iter().map(|&kind| kind.into()).collect(),
            core_to_thread: (self.level >= Level::SchedulerPhases).then(|| threads.collect()),
            host_clock: self.written_host().map(HostTimeline::clock_facts),
            host_capture: self.written_host().map(HostTimeline::capture),
            clock_anchors: self.clock_anchors.clone(),
            clock_alignment: None,
            host_clock_domain_id: None,
        }
    }

    fn core_type(&self, core: CoreId) -> CoreType {
        let kind = self.core_kinds.get(core.0 as usize);
        kind.copied().unwrap_or(CoreKind::Aiv).into()
    }

    fn rows_by_core(&self) -> Vec<Vec<&TaskRow>> {
        let mut by_core = vec![Vec::new(); self.core_kinds.len() + 1];
        for row in &self.tasks {
            by_core[self.core_kinds.len().min(row.core.0 as usize)].push(row);
        }
        by_core
    }

    fn stream<'a>(&self, id: u32, stream: &'a SchedulerStream) -> impl Serialize + use<'a> {
        let on_core = stream.core.filter(|_| self.producer == Producer::Aicore);
        Stream {
            runtime: self.stated("runtime"),
            platform: self.stated("platform"),
            clock: self.stated("clock"),
            producer: self.producer,
            scheduler_id: id,
            worker_id: Some(on_core.map_or(id, |on| on.core.0)),
            core_type: match self.producer {
                Producer::Aicpu => "aicpu",
                Producer::Aicore if on_core.is_some_and(|on| self.is_aic(on.core)) => "aic",
                Producer::Aicore => "aiv",
            },
            physical_core_id: on_core.map(|on| on.physical_id),
            capture: StreamCapture {
                committed: stream.phases.len(),
                dropped: stream.dropped,
                truncated: stream.dropped != 0,
            },
            records: Rows(|| stream.phases.iter().map(PhaseRecord::in_stream)),
            metrics: stream.metrics.iter().map(MetricsRecord::from).collect(),
        }
    }

    fn is_aic(&self, core: CoreId) -> bool {
        self.core_type(core) == CoreType::Aic
    }
}

/// The sections of the file, in order.
struct File<'a>(&'a Swimlane);

impl Serialize for File<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(swimlane) = *self;
        let is_on_core = swimlane.producer == Producer::Aicore;
        let has_dispatches = swimlane.level >= Level::ScheduleTiming;
        let has_phases = swimlane.level >= Level::SchedulerPhases;
        let by_core = swimlane.rows_by_core();
        let rows = || by_core.iter().flatten();
        let dispatches = Rows(|| {
            let dispatched = rows().filter(|row| has_dispatches && row.dispatch.0 != 0);
            dispatched.map(|&row| SchedulerRow::from(row))
        });

        let mut file = serializer.serialize_map(None)?;
        file.serialize_entry("chip_swimlane_level", &(swimlane.level as u8))?;
        file.serialize_entry("metadata", &swimlane.metadata())?;
        let core_rows = Rows(|| rows().map(|&&row| CoreRow { row, epoch: None }));
        file.serialize_entry("aicore_tasks", &core_rows)?;
        if has_dispatches && is_on_core {
            let section = SchedulerTasks {
                schema_version: Some(VersionOne),
                producer: swimlane.producer,
                records: &dispatches,
            };
            file.serialize_entry("scheduler_tasks", &section)?;
        }
        if has_phases {
            let streams = (0..).zip(&swimlane.schedulers);
            let section = SchedulerRecords {
                schema_version: Some(VersionOne),
                streams: streams.map(|(id, it)| swimlane.stream(id, it)).collect(),
            };
            file.serialize_entry("scheduler_records", &section)?;
        }
        if has_dispatches && (is_on_core || !swimlane.lifecycle.is_empty()) {
            let records = swimlane.lifecycle.iter();
            let records = records.map(|it| it.record(swimlane.core_type(it.core)));
            file.serialize_entry("aicpu_lifecycle_records", &Vec::from_iter(records))?;
        }
        if rows().any(|row| row.function.is_some()) {
            let functions = Rows(|| rows().map(|row| row.function));
            file.serialize_entry("aicore_task_func_ids", &functions)?;
        }
        if !is_on_core {
            file.serialize_entry("aicpu_tasks", &dispatches)?;
        }
        if has_phases && !is_on_core {
            let threads = Rows(|| swimlane.schedulers.iter().map(legacy_phases));
            file.serialize_entry("aicpu_scheduler_phases", &threads)?;
        }
        if let Some(host) = swimlane.written_host() {
            file.serialize_entry("host_orchestrator_phases", &[&host.submits])?;
            file.serialize_entry("host_device_uploads", &host.uploads)?;
        } else if swimlane.level == Level::OrchestratorPhases {
            let threads = Rows(|| swimlane.orchestrators.iter().map(|it| submits(it)));
            file.serialize_entry("aicpu_orchestrator_phases", &threads)?;
        }
        file.end()
    }
}

fn legacy_phases(stream: &SchedulerStream) -> impl Serialize {
    Rows(|| {
        let mut metrics = stream.metrics.iter().peekable();
        stream.phases.iter().enumerate().map(move |(index, phase)| {
            let measured = metrics.next_if(|metrics| metrics.phase == index);
            PhaseRecord::legacy(phase, measured.copied().unwrap_or_default())
        })
    })
}

fn submits(thread: &[Submit]) -> impl Serialize {
    Rows(|| thread.iter().map(SubmitRecord::from))
}
