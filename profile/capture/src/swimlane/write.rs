//! Writes the bridge form, which is the legacy sections plus the scheduler phases again as
//! streams, or for an on-core scheduler the stream form alone.

use std::io::{self, Write};
use std::path::Path;

use simpler_abi::{CoreId, CoreKind};

use super::{Extensions, Level, Producer, Slot, Swimlane};
use super::{Phase, PhaseMetrics, SchedulerStream, Submit, TaskRow};
use crate::atomic::{self, WriteError};
use crate::json::Emitter;

impl Swimlane {
    /// Writes the capture to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        self.write_with(path, &Extensions::default())
    }

    /// The same with the supplied sections pasted in. The capture must have no records for them.
    pub fn write_with(&self, path: &Path, extensions: &Extensions) -> Result<(), WriteError> {
        let refusal = |problem| WriteError {
            path: path.to_owned(),
            cause: io::Error::new(io::ErrorKind::InvalidInput, problem),
        };
        self.check_orchestrator().map_err(refusal)?;
        let clashes = |slot: &Slot| extensions.get(*slot).is_some() && self.has_records(*slot);
        if let Some(key) = Slot::ALL.into_iter().find(clashes).map(Slot::key) {
            return Err(refusal(format!("{key} was both recorded and supplied")));
        }
        atomic::write(path, |out| self.write_to(out, extensions))
    }

    /// A section as [`write`](Self::write) emits it, or `None` if it emits none.
    ///
    /// Function ids are in no section; [`Extensions::supply_all`] carries them too.
    pub fn section(&self, slot: Slot) -> Option<String> {
        (self.has_section(slot)).then(|| text(|json| self.emit_section(json, slot)))
    }

    /// `aicore_task_func_ids`, if any row names its function.
    pub(super) fn function_ids(&self) -> Option<String> {
        let named = self.tasks.iter().any(|row| row.function.is_some());
        named.then(|| {
            text(|json| {
                json.rows(self.rows_by_core(), |json, row| {
                    match row.function {
                        Some(function) => json.int(function),
                        None => json.raw("null"),
                    };
                    Ok(())
                })?;
                Ok(())
            })
        })
    }

    fn has_section(&self, slot: Slot) -> bool {
        let scheduled = self.level >= Level::ScheduleTiming;
        let on_core = self.producer == Producer::Aicore;
        match slot {
            Slot::AicoreTasks => true,
            Slot::SchedulerTasks => scheduled && on_core,
            Slot::SchedulerRecords => self.level >= Level::SchedulerPhases,
            Slot::Lifecycle => scheduled && (on_core || !self.lifecycle.is_empty()),
        }
    }

    fn has_records(&self, slot: Slot) -> bool {
        let recorded = |stream: &SchedulerStream| !stream.phases.is_empty() || stream.dropped != 0;
        match slot {
            Slot::AicoreTasks => !self.tasks.is_empty(),
            Slot::SchedulerTasks => self.tasks.iter().any(|row| row.dispatch.0 != 0),
            Slot::SchedulerRecords => self.schedulers.iter().any(recorded),
            Slot::Lifecycle => !self.lifecycle.is_empty(),
        }
    }

    fn write_to(&self, out: impl Write, extensions: &Extensions) -> io::Result<()> {
        let mut json = Emitter::new(out);
        json.raw("{\"chip_swimlane_level\":").int(self.level as u8);
        self.emit_metadata(&mut json)?;
        for slot in Slot::ALL {
            let supplied = extensions.get(slot);
            if supplied.is_some() || self.has_section(slot) {
                json.raw(",\n").string(slot.key()).raw(":");
                match supplied {
                    Some(section) => json.paste(section)?,
                    None => self.emit_section(&mut json, slot)?,
                }
            }
        }
        let own = self.function_ids();
        if let Some(ids) = own.as_ref().or(extensions.functions.as_ref()) {
            json.raw(",\n\"aicore_task_func_ids\":").paste(ids)?;
        }
        if self.producer == Producer::Aicpu {
            self.emit_legacy(&mut json, extensions)?;
        }
        match (self.level, &self.host) {
            (Level::OrchestratorPhases, Some(host)) => host.emit_sections(&mut json)?,
            (Level::OrchestratorPhases, None) => {
                json.raw(",\n\"aicpu_orchestrator_phases\":");
                json.rows(&self.orchestrators, |json, submits| {
                    emit_submits(json, submits)
                })?;
            }
            _ => {}
        }
        json.raw("}");
        json.finish()
    }

    fn emit_metadata(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        json.raw(",\n\"metadata\":{");
        self.provenance.emit(json);
        if self.producer != Producer::Aicpu {
            // At level 1 no section names the producer.
            json.raw("\"scheduler_producer\":");
            json.string(self.producer.name()).raw(",");
        }
        if let Some(cpus) = self.sim_cpus {
            json.raw("\"sim_cpus\":").int(cpus).raw(",");
        }
        if let Some(seed) = self.sim_seed {
            json.raw("\"sim_seed\":").int(seed).raw(",");
        }
        if let Some(lost) = self.lost {
            json.raw("\"lost_records\":{\"tasks\":").int(lost.tasks);
            json.raw(",\"scheduler_phases\":");
            json.int(lost.scheduler_phases);
            json.raw(",\"orchestrator_phases\":");
            json.int(lost.orchestrator_phases).raw("},");
        }
        json.raw("\"clock_freq_hz\":").int(self.clock_hz.get());
        json.raw(",\"num_cores\":").int(self.core_kinds.len());
        let cores = (0..self.core_kinds.len() as u32).map(CoreId);
        let types: Vec<&str> = cores.map(|core| self.core_type(core)).collect();
        json.raw(",\"core_types\":")
            .raw(&serde_json::to_string(&types)?);
        if self.level >= Level::SchedulerPhases {
            let threads = self.core_to_thread.iter();
            json.raw(",\"core_to_thread\":");
            json.ints(threads.map(|thread| thread.map_or(-1, i64::from)));
        }
        if let (Level::OrchestratorPhases, Some(host)) = (self.level, &self.host) {
            host.emit_metadata(json);
        }
        if let Some(anchors) = &self.clock_anchors {
            json.raw(",\"clock_anchors\":")
                .raw(&serde_json::to_string(anchors)?);
        }
        json.raw("}");
        Ok(())
    }

    fn core_type(&self, core: CoreId) -> &'static str {
        match self.core_kinds.get(core.0 as usize) {
            Some(CoreKind::Aic) => "aic",
            _ => "aiv",
        }
    }

    fn rows_by_core(&self) -> impl Iterator<Item = &TaskRow> {
        let mut by_core = Vec::<Vec<&TaskRow>>::new();
        by_core.resize_with(self.core_kinds.len() + 1, Vec::new);
        for row in &self.tasks {
            by_core[self.core_kinds.len().min(row.core.0 as usize)].push(row);
        }
        by_core.into_iter().flatten()
    }

    fn emit_section(&self, json: &mut Emitter<impl Write>, slot: Slot) -> io::Result<()> {
        match slot {
            Slot::AicoreTasks => json.rows(self.rows_by_core(), emit_core_row)?,
            Slot::SchedulerTasks => {
                json.raw("{\"schema_version\":1,\"producer\":");
                json.string(self.producer.name()).raw(",\"records\":");
                self.emit_dispatches(json)?;
                json.raw("}")
            }
            Slot::SchedulerRecords => {
                json.raw("{\"schema_version\":1,\"streams\":");
                json.rows(self.schedulers.iter().enumerate(), |json, (id, stream)| {
                    self.emit_stream(json, id, stream)
                })?;
                json.raw("}")
            }
            Slot::Lifecycle => json.rows(&self.lifecycle, |json, record| {
                record.emit(json, self.core_type(record.core));
                Ok(())
            })?,
        };
        Ok(())
    }

    /// The legacy spelling of the scheduler's sections, except of those that are supplied.
    fn emit_legacy(&self, json: &mut Emitter<impl Write>, supplied: &Extensions) -> io::Result<()> {
        if supplied.get(Slot::SchedulerTasks).is_none() {
            self.emit_dispatches(json.raw(",\n\"aicpu_tasks\":"))?;
        }
        if self.level >= Level::SchedulerPhases && supplied.get(Slot::SchedulerRecords).is_none() {
            json.raw(",\n\"aicpu_scheduler_phases\":");
            json.rows(&self.schedulers, emit_legacy_stream)?;
        }
        Ok(())
    }

    fn emit_dispatches(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        let scheduled = self.level >= Level::ScheduleTiming;
        let rows = (self.rows_by_core()).filter(|row| scheduled && row.dispatch.0 != 0);
        json.rows(rows, |json, row| {
            let (core, reg_task_id) = (row.core.0.into(), row.reg_task_id.into());
            json.ints([core, reg_task_id, row.dispatch.0, row.finish.0]);
            Ok(())
        })?;
        Ok(())
    }

    fn emit_stream(
        &self,
        json: &mut Emitter<impl Write>,
        id: usize,
        stream: &SchedulerStream,
    ) -> io::Result<()> {
        json.raw("{");
        self.provenance.emit(json);
        json.raw("\"producer\":").string(self.producer.name());
        json.raw(",\"scheduler_id\":")
            .int(id)
            .raw(",\"worker_id\":");
        match (self.producer, stream.core) {
            (Producer::Aicore, Some(on)) => {
                json.int(on.core.0).raw(",\"core_type\":");
                json.string(self.core_type(on.core));
                json.raw(",\"physical_core_id\":").int(on.physical_id)
            }
            (Producer::Aicore, None) => json
                .int(id)
                .raw(",\"core_type\":\"aiv\",\"physical_core_id\":null"),
            (Producer::Aicpu, _) => json
                .int(id)
                .raw(",\"core_type\":\"aicpu\",\"physical_core_id\":null"),
        };
        json.raw(",\"capture\":{\"committed\":");
        json.int(stream.phases.len());
        json.raw(",\"dropped\":").int(stream.dropped);
        let truncated = if stream.dropped == 0 { "false" } else { "true" };
        json.raw(",\"truncated\":").raw(truncated);
        json.raw("},\"records\":");
        json.rows(&stream.phases, |json, phase| {
            emit_phase_members(json, phase);
            json.raw(if phase.task.is_some() {
                "}"
            } else {
                ",\"task_id\":null}"
            });
            Ok(())
        })?;
        json.raw(",\"metrics\":");
        json.rows(&stream.metrics, |json, metrics| {
            json.raw("{\"record_index\":").int(metrics.phase);
            emit_metric_members(json, metrics);
            json.raw("}");
            Ok(())
        })?;
        json.raw("}");
        Ok(())
    }
}

/// What `emit` emits, without the line end that closes a document.
fn text(emit: impl FnOnce(&mut Emitter<&mut Vec<u8>>) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    let mut json = Emitter::new(&mut bytes);
    (emit(&mut json).and_then(|()| json.finish())).expect("writing to a Vec cannot fail");
    bytes.pop();
    String::from_utf8(bytes).expect("an emitter is given only text")
}

fn emit_core_row(json: &mut Emitter<impl Write>, row: &TaskRow) -> io::Result<()> {
    let (core, reg_task_id) = (row.core.0.into(), row.reg_task_id.into());
    let (task, setup) = (row.task.to_bits(), row.start.since(row.receive));
    json.ints([core, task, reg_task_id, row.start.0, row.end.0, setup.0]);
    Ok(())
}

fn emit_legacy_stream(json: &mut Emitter<impl Write>, stream: &SchedulerStream) -> io::Result<()> {
    let mut metrics = stream.metrics.iter().peekable();
    json.rows(stream.phases.iter().enumerate(), |json, (index, phase)| {
        emit_phase_members(json, phase);
        if let Some(metrics) = metrics.next_if(|metrics| metrics.phase == index) {
            emit_metric_members(json, metrics);
        }
        json.raw("}");
        Ok(())
    })?;
    Ok(())
}

/// Opens a phase's object and leaves it open.
fn emit_phase_members(json: &mut Emitter<impl Write>, phase: &Phase) {
    json.raw("{\"kind\":\"").raw(phase.kind.name());
    json.raw("\",\"start_cycles\":").int(phase.start.0);
    json.raw(",\"end_cycles\":").int(phase.end.0);
    json.raw(",\"loop_iter\":").int(phase.loop_iter);
    json.raw(",\"tasks_processed\":").int(phase.tasks_processed);
    if let Some(task) = phase.task {
        json.raw(",\"task_id\":").int(task.to_bits());
    }
}

fn emit_metric_members(json: &mut Emitter<impl Write>, metrics: &PhaseMetrics) {
    if let Some(hits) = metrics.pop_hit {
        json.raw(",\"pop_hit\":").int(hits);
    }
    if let Some(misses) = metrics.pop_miss {
        json.raw(",\"pop_miss\":").int(misses);
    }
    if let Some(depths) = metrics.shared_at_start {
        json.raw(",\"shared_at_start\":").ints(depths);
    }
    if let Some(depths) = metrics.shared_at_end {
        json.raw(",\"shared_at_end\":").ints(depths);
    }
}

fn emit_submits(json: &mut Emitter<impl Write>, submits: &[Submit]) -> io::Result<()> {
    json.rows(submits, |json, submit| {
        json.raw("{\"submit_idx\":").int(submit.index);
        json.raw(",\"task_id\":").int(submit.task.to_bits());
        json.raw(",\"start_cycles\":").int(submit.start.0);
        json.raw(",\"end_cycles\":").int(submit.end.0).raw("}");
        Ok(())
    })?;
    Ok(())
}
