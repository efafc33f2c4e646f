//! Writes the bridge form: the legacy sections, plus the scheduler phases again as streams.

use std::io::{self, Write};
use std::path::Path;

use simpler_abi::CoreKind;

use super::{Level, Phase, PhaseMetrics, SchedulerStream, Submit, Swimlane, TaskRow};
use crate::atomic::{self, WriteError};
use crate::json::Emitter;

impl Swimlane {
    /// Writes the capture to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        atomic::write(path, |out| self.write_to(out))
    }

    fn write_to(&self, out: impl Write) -> io::Result<()> {
        let mut json = Emitter::new(out);
        json.raw("{\"chip_swimlane_level\":").int(self.level as u8);
        self.emit_metadata(&mut json)?;
        self.emit_tasks(&mut json)?;
        if self.level >= Level::SchedulerPhases {
            json.raw(",\n\"aicpu_scheduler_phases\":");
            json.rows(&self.schedulers, emit_legacy_stream)?;
            json.raw(",\n\"scheduler_records\":{\"schema_version\":1,\"streams\":");
            json.rows(self.schedulers.iter().enumerate(), |json, (id, stream)| {
                self.emit_stream(json, id, stream)
            })?;
            json.raw("}");
        }
        if self.level >= Level::OrchestratorPhases {
            json.raw(",\n\"aicpu_orchestrator_phases\":");
            json.rows(&self.orchestrators, |json, submits| {
                emit_submits(json, submits)
            })?;
        }
        json.raw("}");
        json.finish()
    }

    fn emit_metadata(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        json.raw(",\n\"metadata\":{");
        self.provenance.emit(json);
        if let Some(lost) = self.lost {
            json.raw("\"lost_records\":{\"tasks\":").int(lost.tasks);
            json.raw(",\"scheduler_phases\":");
            json.int(lost.scheduler_phases);
            json.raw(",\"orchestrator_phases\":");
            json.int(lost.orchestrator_phases).raw("},");
        }
        json.raw("\"clock_freq_hz\":").int(self.clock_hz.get());
        json.raw(",\"num_cores\":").int(self.core_kinds.len());
        let kinds = self.core_kinds.iter().map(|kind| match kind {
            CoreKind::Aic => "\"aic\"",
            CoreKind::Aiv => "\"aiv\"",
        });
        json.raw(",\"core_types\":[");
        json.raw(&kinds.collect::<Vec<_>>().join(",")).raw("]");
        if self.level >= Level::SchedulerPhases {
            let threads = self.core_to_thread.iter();
            json.raw(",\"core_to_thread\":");
            json.ints(threads.map(|thread| thread.map_or(-1, i64::from)));
        }
        if let Some(anchors) = &self.clock_anchors {
            json.raw(",\"clock_anchors\":")
                .raw(&serde_json::to_string(anchors)?);
        }
        json.raw("}");
        Ok(())
    }

    fn emit_tasks(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        let mut by_core = Vec::<Vec<&TaskRow>>::new();
        by_core.resize_with(self.core_kinds.len() + 1, Vec::new);
        for row in &self.tasks {
            by_core[self.core_kinds.len().min(row.core.0 as usize)].push(row);
        }
        let rows = by_core.iter().flatten();

        json.raw(",\n\"aicore_tasks\":");
        json.rows(rows.clone(), |json, row| {
            let (core, reg_task_id) = (row.core.0.into(), row.reg_task_id.into());
            let (task, setup) = (row.task.to_bits(), row.start.since(row.receive));
            json.ints([core, task, reg_task_id, row.start.0, row.end.0, setup.0]);
            Ok(())
        })?;

        if self.tasks.iter().any(|row| row.function.is_some()) {
            json.raw(",\n\"aicore_task_func_ids\":");
            json.rows(rows.clone(), |json, row| {
                match row.function {
                    Some(function) => json.int(function),
                    None => json.raw("null"),
                };
                Ok(())
            })?;
        }
        let scheduled = self.level >= Level::ScheduleTiming;
        json.raw(",\n\"aicpu_tasks\":");
        json.rows(
            rows.filter(|row| scheduled && row.dispatch.0 != 0),
            |json, row| {
                let (core, reg_task_id) = (row.core.0.into(), row.reg_task_id.into());
                json.ints([core, reg_task_id, row.dispatch.0, row.finish.0]);
                Ok(())
            },
        )?;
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
        json.raw("\"producer\":\"aicpu\",\"scheduler_id\":").int(id);
        json.raw(",\"worker_id\":").int(id);
        json.raw(",\"core_type\":\"aicpu\",\"physical_core_id\":null");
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
