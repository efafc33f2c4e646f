//! Reads the legacy, stream, epoch and bridge forms into one model.

use std::path::Path;

use simpler_abi::{CoreKind, Cycles};

use super::cores::{MAX_CORES, bounded_core};
use super::sections::{Phases, Sections, Stream};
use super::task_rows::SchedulerRow;
use super::{HostTimeline, Producer, StreamCore, epochs, lifecycle};
use super::{Level, LostRecords, SchedulerStream, Submit, Swimlane, TaskRow};
use crate::{Provenance, ReadError, parse};

/// Counts of what a file holds and its [`Swimlane`] does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Records whose start or end was never stamped.
    pub unstamped: usize,
    /// Scheduler rows whose AICore row is missing.
    pub unmatched_dispatches: usize,
    /// Scheduler phases of a kind that is not known.
    pub unknown_phases: usize,
    /// Other runs in a file of the epoch form. If there are any, its host and lifecycle records are
    /// left out too, as those name no run.
    pub other_runs: usize,
}

impl Swimlane {
    /// Reads a file in any form. Of one with several runs, it reads the last.
    ///
    /// The tasks come sorted by core and `reg_task_id`, and every core has a kind. No interval is
    /// unset or runs backwards, except that a row may lack both its dispatch and its finish.
    pub fn read(path: &Path) -> Result<(Self, Skipped), ReadError> {
        Self::read_epoch(path, None)
    }

    /// The same for the run with this `run_epoch`, if one is given.
    pub fn read_epoch(path: &Path, epoch: Option<u64>) -> Result<(Self, Skipped), ReadError> {
        assemble(parse::file(path)?, epoch).map_err(|problem| ReadError::invalid(path, problem))
    }

    /// What [`read`](Self::read) gives for the file of this capture, without parsing it. `None`
    /// below level 4, or if the reader would leave out or refuse a record.
    pub fn into_read_form(mut self) -> Option<Self> {
        self.tasks.sort_by_key(|row| (row.core, row.reg_task_id));
        if self.producer == Producer::Aicpu {
            self.schedulers.iter_mut().for_each(|it| it.core = None);
        }
        if self.host.is_some() {
            self.orchestrators.clear();
        }
        let rises = |stamps: &[Cycles]| stamps[0].0 != 0 && stamps.is_sorted();
        let is_sound = |row: &TaskRow| {
            (row.core.0 as usize) < self.core_kinds.len()
                && rises(&[row.receive, row.start, row.end])
                && rises(&[row.dispatch, row.finish])
        };
        let mut neighbours = self.tasks.array_windows();
        let mut phases = self.schedulers.iter().flat_map(|it| &it.phases);
        let mut submits = self.orchestrators.iter().flatten();
        let is_whole = self.level == Level::OrchestratorPhases
            && self.tasks.iter().all(is_sound)
            && neighbours.all(|[a, b]| (a.core, a.reg_task_id) != (b.core, b.reg_task_id))
            && phases.all(|it| rises(&[it.start, it.end]))
            && submits.all(|it| rises(&[it.start, it.end]));
        is_whole.then_some(self)
    }
}

fn assemble(mut file: Sections, wanted: Option<u64>) -> Result<(Swimlane, Skipped), String> {
    let number = file.chip_swimlane_level;
    let level = Level::from_number(number)
        .ok_or_else(|| format!("chip_swimlane_level is {number}, and only 1 to 4 exist"))?;
    let (epoch, other_runs) = epochs::choose(&file, wanted)?;
    let mut skipped = Skipped {
        other_runs,
        ..Skipped::default()
    };
    let producer = producer(&file)?;
    let provenance = provenance(&file);
    let tasks = tasks(&mut file, epoch, &mut skipped)?;
    let schedulers = schedulers(&mut file, epoch, &mut skipped)?;
    let orchestrators = orchestrators(&mut file, epoch, &mut skipped)?;
    let host = host(&mut file).filter(|_| other_runs == 0);
    let lifecycle = file.aicpu_lifecycle_records.filter(|_| other_runs == 0);
    let (lifecycle, thread_lifecycle) = lifecycle::by_form(lifecycle.unwrap_or_default());

    let metadata = file.metadata;
    let mut core_kinds: Vec<CoreKind> = metadata.core_types.into_iter().map(Into::into).collect();
    let cores = (tasks.last().map(|row| row.core).into_iter())
        .chain(lifecycle.iter().map(|record| record.core))
        .chain(schedulers.iter().filter_map(|it| Some(it.core?.core)));
    let cores_used = cores.max().map_or(0, |core| core.0 as usize + 1);
    core_kinds.resize(core_kinds.len().max(cores_used), CoreKind::Aiv);
    let threads = metadata.core_to_thread.into_iter().flatten();
    let dropped = schedulers.iter().map(|stream| stream.dropped);
    let dropped = dropped.fold(0, u64::saturating_add);
    let lost_in_streams = (dropped != 0).then(|| LostRecords {
        scheduler_phases: dropped,
        ..LostRecords::default()
    });
    let swimlane = Swimlane {
        level,
        provenance,
        producer,
        sim_cpus: metadata.sim_cpus,
        sim_seed: metadata.sim_seed.map(|seed| seed.0),
        clock_hz: metadata.clock_freq_hz,
        clock_anchors: metadata.clock_anchors,
        clock_bounds: metadata.clock_alignment.and_then(|stored| stored.0),
        host_clock_domain: metadata.host_clock_domain_id,
        epoch,
        core_kinds,
        core_to_thread: threads.map(|thread| thread.try_into().ok()).collect(),
        lost: metadata.lost_records.or(lost_in_streams),
        tasks,
        schedulers,
        orchestrators,
        lifecycle,
        thread_lifecycle,
        host,
    };
    swimlane.check_orchestrator()?;
    Ok((swimlane, skipped))
}

/// The producer, on which every part of the file that names one must agree.
fn producer(file: &Sections) -> Result<Producer, String> {
    let legacy = file.aicpu_tasks.as_ref().filter(|rows| !rows.is_empty());
    let streams = file.scheduler_records.iter().flat_map(|it| &it.streams);
    let mut named = (file.metadata.scheduler_producer.into_iter())
        .chain(legacy.map(|_| Producer::Aicpu))
        .chain(file.scheduler_tasks.iter().map(|section| section.producer))
        .chain(streams.map(|stream| stream.producer));
    let first = named.next().unwrap_or_default();
    if named.any(|other| other != first) {
        return Err("it has scheduler records from both \"aicpu\" and \"aicore\"".to_owned());
    }
    Ok(first)
}

fn host(file: &mut Sections) -> Option<HostTimeline> {
    let threads = file.host_orchestrator_phases.take();
    let uploads = file.host_device_uploads.take();
    let capture = file.metadata.host_capture.take();
    let present = threads.is_some() || uploads.is_some() || capture.is_some();
    let submits = threads.unwrap_or_default().concat();
    let expected = capture.and_then(|capture| capture.expected_records);
    present.then(|| HostTimeline {
        expected: expected.unwrap_or(submits.len() as u64),
        submits,
        uploads: uploads.unwrap_or_default(),
    })
}

/// Writers that put no platform in `metadata` still put it on each stream.
fn provenance(file: &Sections) -> Provenance {
    let records = file.scheduler_records.as_ref();
    let stream = records.and_then(|records| records.streams.first());
    let metadata = &file.metadata;
    Provenance {
        runtime: ((metadata.runtime.clone()).or_else(|| stream?.runtime.clone())).map(Into::into),
        platform: ((metadata.platform.clone()).or_else(|| stream?.platform.clone()))
            .map(Into::into),
        clock: metadata.clock.clone().map(Into::into),
    }
}

impl Skipped {
    /// Whether the interval is to be kept. `place` names it if it runs backwards.
    fn keeps(
        &mut self,
        start: Cycles,
        end: Cycles,
        place: impl FnOnce() -> String,
    ) -> Result<bool, String> {
        if start.0 == 0 || end.0 == 0 {
            self.unstamped += 1;
            return Ok(false);
        }
        parse::forward(start.0, end.0, place)?;
        Ok(true)
    }
}

fn tasks(
    file: &mut Sections,
    epoch: Option<u64>,
    skipped: &mut Skipped,
) -> Result<Vec<TaskRow>, String> {
    let dispatches = match (file.aicpu_tasks.take(), file.scheduler_tasks.take()) {
        (Some(legacy), Some(_)) if !legacy.is_empty() => {
            return Err("it has both aicpu_tasks and scheduler_tasks".to_owned());
        }
        (_, Some(section)) => section.records,
        (legacy, None) => legacy.unwrap_or_default(),
    };
    if let Some(functions) = file.aicore_task_func_ids.take() {
        let ids = functions.len();
        let rows = file.aicore_tasks.len();
        if ids != rows {
            return Err(format!(
                "aicore_task_func_ids has {ids} entries for {rows} aicore_tasks"
            ));
        }
        for (row, function) in file.aicore_tasks.iter_mut().zip(functions) {
            row.row.function = function;
        }
    }
    let mut rows = Vec::with_capacity(file.aicore_tasks.len());
    for (index, found) in file.aicore_tasks.drain(..).enumerate() {
        let row = found.row;
        if found.epoch == epoch
            && skipped.keeps(row.start, row.end, || format!("aicore_tasks[{index}]"))?
        {
            rows.push(row);
        }
    }
    rows.sort_by_key(|row| (row.core, row.reg_task_id));
    let dispatches = dispatches.iter().enumerate();
    join(
        &mut rows,
        dispatches.filter(|(_, row)| row.epoch == epoch),
        skipped,
    )?;
    Ok(rows)
}

/// Joins on core and `reg_task_id`, never on the task id, which MIX and SPMD rows share.
fn join<'a>(
    rows: &mut [TaskRow],
    dispatches: impl Iterator<Item = (usize, &'a SchedulerRow)>,
    skipped: &mut Skipped,
) -> Result<(), String> {
    let key = |row: &TaskRow| (row.core, row.reg_task_id);
    let repeated = |section: &str, row: &TaskRow| {
        let core = row.core.0;
        let id = row.reg_task_id;
        format!("core {core} has two {section} rows with reg_task_id {id}; are two runs mixed?")
    };
    if let Some(pair) = rows.windows(2).find(|pair| key(&pair[0]) == key(&pair[1])) {
        return Err(repeated("AICore", &pair[0]));
    }
    // A core's rows mostly come in order, so the one after its last spares a search.
    let mut next = vec![0; rows.last().map_or(0, |row| row.core.0 as usize + 1)];
    for (index, found) in dispatches {
        let place = || format!("scheduler row {index}");
        if !skipped.keeps(found.dispatch, found.finish, place)? {
            continue;
        }
        let wanted = (found.core, found.reg_task_id);
        let core = found.core.0 as usize;
        let guess = (next.get(core).copied()).filter(|&at| rows.get(at).map(key) == Some(wanted));
        let Some(at) = guess.or_else(|| rows.binary_search_by_key(&wanted, key).ok()) else {
            skipped.unmatched_dispatches += 1;
            continue;
        };
        next[core] = at + 1;
        let row = &mut rows[at];
        if row.dispatch.0 != 0 {
            return Err(repeated("scheduler", row));
        }
        (row.dispatch, row.finish) = (found.dispatch, found.finish);
    }
    Ok(())
}

/// The bridge form has the phases twice. The streams win, as only they count losses.
fn schedulers(
    file: &mut Sections,
    epoch: Option<u64>,
    skipped: &mut Skipped,
) -> Result<Vec<SchedulerStream>, String> {
    let legacy = file.aicpu_scheduler_phases.take().unwrap_or_default();
    let threads = match file.scheduler_records.take() {
        Some(section) => place_streams(section.streams)?,
        None => legacy
            .into_iter()
            .map(|phases| (phases, SchedulerStream::default()))
            .collect(),
    };
    let check = |(thread, (phases, stream))| checked_stream(thread, epoch, phases, stream, skipped);
    threads.into_iter().enumerate().map(check).collect()
}

/// Each thread's phases, and the stream to put them in. A file may leave empty streams out.
fn place_streams(streams: Vec<Stream<Phases>>) -> Result<Vec<(Phases, SchedulerStream)>, String> {
    let mut threads = Vec::new();
    for stream in streams {
        let id = stream.scheduler_id;
        if id >= MAX_CORES {
            return Err(format!(
                "scheduler_id {id} is beyond the limit of {MAX_CORES}"
            ));
        }
        threads.resize_with(threads.len().max(id as usize + 1), || None);
        let core = match (stream.producer, stream.worker_id, stream.physical_core_id) {
            (Producer::Aicore, Some(core), Some(physical_id)) => Some(StreamCore {
                core: bounded_core(core)?,
                physical_id,
            }),
            _ => None,
        };
        let empty = SchedulerStream {
            core,
            dropped: stream.capture.dropped,
            ..SchedulerStream::default()
        };
        let mut phases = stream.records;
        phases.metrics = stream.metrics.into_iter().map(Into::into).collect();
        phases.metrics.sort_by_key(|metrics| metrics.phase);
        let thread = &mut threads[id as usize];
        if thread.replace((phases, empty)).is_some() {
            return Err(format!("two streams have scheduler_id {id}"));
        }
    }
    Ok(threads.into_iter().map(Option::unwrap_or_default).collect())
}

fn checked_stream(
    thread: usize,
    epoch: Option<u64>,
    found: Phases,
    mut stream: SchedulerStream,
    skipped: &mut Skipped,
) -> Result<SchedulerStream, String> {
    let mut metrics = found.metrics.into_iter().peekable();
    for (index, phase) in found.phases.into_iter().enumerate() {
        let measured = metrics.next_if(|metrics| metrics.phase == index);
        if found.epochs[index] != epoch {
            continue;
        }
        let Some(phase) = phase else {
            skipped.unknown_phases += 1;
            continue;
        };
        let place = || format!("phase {index} of scheduler {thread}");
        if skipped.keeps(phase.start, phase.end, place)? {
            if let Some(mut measured) = measured {
                measured.phase = stream.phases.len();
                stream.metrics.push(measured);
            }
            stream.phases.push(phase);
        }
    }
    match metrics.next() {
        None => Ok(stream),
        Some(stray) => Err(format!(
            "record_index {} in the metrics of scheduler {thread} is repeated or out of range",
            stray.phase
        )),
    }
}

fn orchestrators(
    file: &mut Sections,
    epoch: Option<u64>,
    skipped: &mut Skipped,
) -> Result<Vec<Vec<Submit>>, String> {
    let mut threads = Vec::new();
    for records in file.aicpu_orchestrator_phases.take().unwrap_or_default() {
        let mut submits = Vec::with_capacity(records.len());
        let records = records.into_iter().filter(|it| it.run_epoch == epoch);
        for submit in records.map(Submit::from) {
            let place = || format!("submit {} of orchestrator {}", submit.index, threads.len());
            if skipped.keeps(submit.start, submit.end, place)? {
                submits.push(submit);
            }
        }
        threads.push(submits);
    }
    Ok(threads)
}
