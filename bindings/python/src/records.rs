//! A swimlane's records as plain data.

use std::path::PathBuf;

use pyo3::prelude::*;
use simpler::CoreKind;
use simpler_abi::Cycles;
use simpler_capture::swimlane::{SchedulerStream, Swimlane, TaskRow};

use crate::errors::raise;

#[derive(IntoPyObject)]
pub(crate) struct Records {
    chip_swimlane_level: u8,
    core_to_thread: Vec<i64>,
    tasks: Vec<Task>,
    aicpu_scheduler_phases: Vec<Vec<Phase>>,
}

#[derive(IntoPyObject)]
struct Task {
    task_id: u64,
    func_id: Option<u16>,
    core_id: u32,
    core_type: Option<&'static str>,
    dispatch_time_us: Option<f64>,
    receive_time_us: Option<f64>,
    start_time_us: Option<f64>,
    end_time_us: Option<f64>,
    finish_time_us: Option<f64>,
    local_setup_us: Option<f64>,
    duration_us: Option<f64>,
}

#[derive(IntoPyObject)]
struct Phase {
    phase: &'static str,
    start_time_us: Option<f64>,
    end_time_us: Option<f64>,
    loop_iter: u32,
    tasks_processed: u32,
    pop_hit: Option<u32>,
    pop_miss: Option<u32>,
}

struct Reader<'a> {
    swimlane: &'a Swimlane,
    origin: Cycles,
}

impl Reader<'_> {
    fn between(&self, from: Cycles, to: Cycles) -> Option<f64> {
        let cycles = (from.0 != 0 && to.0 != 0).then(|| i128::from(to.0) - i128::from(from.0))?;
        Some(cycles as f64 * 1e6 / self.swimlane.clock_hz.get() as f64)
    }

    fn at(&self, stamp: Cycles) -> Option<f64> {
        self.between(self.origin, stamp)
    }

    fn task(&self, row: &TaskRow) -> Task {
        let kind = self.swimlane.core_kinds.get(row.core.0 as usize);
        Task {
            task_id: row.task.to_bits(),
            func_id: row.function,
            core_id: row.core.0,
            core_type: kind.map(|&kind| if kind == CoreKind::Aic { "aic" } else { "aiv" }),
            dispatch_time_us: self.at(row.dispatch),
            receive_time_us: self.at(row.receive),
            start_time_us: self.at(row.start),
            end_time_us: self.at(row.end),
            finish_time_us: self.at(row.finish),
            local_setup_us: self.between(row.receive, row.start),
            duration_us: self.between(row.start, row.end),
        }
    }

    fn phases(&self, stream: &SchedulerStream) -> Vec<Phase> {
        let mut phases = Vec::from_iter(stream.phases.iter().map(|phase| Phase {
            phase: phase.kind.name(),
            start_time_us: self.at(phase.start),
            end_time_us: self.at(phase.end),
            loop_iter: phase.loop_iter,
            tasks_processed: phase.tasks_processed,
            pop_hit: None,
            pop_miss: None,
        }));
        for metrics in &stream.metrics {
            if let Some(phase) = phases.get_mut(metrics.phase) {
                (phase.pop_hit, phase.pop_miss) = (metrics.pop_hit, metrics.pop_miss);
            }
        }
        phases
    }
}

fn convert(swimlane: &Swimlane) -> Records {
    let (tasks, streams) = (&swimlane.tasks, &swimlane.schedulers);
    let stamps = (tasks
        .iter()
        .flat_map(|it| [it.dispatch, it.receive, it.start]))
    .chain(streams.iter().flat_map(|it| &it.phases).map(|it| it.start));
    let origin = stamps.filter(|it| it.0 != 0).min().unwrap_or(Cycles(0));
    let (reader, threads) = (Reader { swimlane, origin }, &swimlane.core_to_thread);
    Records {
        chip_swimlane_level: swimlane.level as u8,
        core_to_thread: threads.iter().map(|it| it.map_or(-1, i64::from)).collect(),
        tasks: tasks.iter().map(|row| reader.task(row)).collect(),
        aicpu_scheduler_phases: streams.iter().map(|it| reader.phases(it)).collect(),
    }
}

/// The tasks and scheduler phases of a swimlane file, in microseconds from the first of them.
#[pyfunction]
pub(crate) fn read_swimlane(py: Python<'_>, path: PathBuf) -> PyResult<Records> {
    let records = py.detach(|| Swimlane::read(&path).map(|read| convert(&read.0)));
    records.map_err(|error| raise("Error", error, None))
}
