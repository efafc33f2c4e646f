//! A file of the epoch form may hold several runs, whose task ids repeat. One is read at a time.

use std::collections::BTreeSet;

use super::sections::Sections;

/// The run to read, and how many others there are. With nothing `wanted`, it is the last.
pub(super) fn choose(file: &Sections, wanted: Option<u64>) -> Result<(Option<u64>, usize), String> {
    let legacy = file.aicpu_tasks.iter().flatten();
    let dispatches = legacy.chain(file.scheduler_tasks.iter().flat_map(|it| &it.records));
    let streams = file.scheduler_records.iter().flat_map(|it| &it.streams);
    let threads = file.aicpu_scheduler_phases.iter().flatten();
    let threads = threads.chain(streams.map(|stream| &stream.records));
    let submits = file.aicpu_orchestrator_phases.iter().flatten().flatten();
    let mut found = BTreeSet::new();
    found.extend(file.aicore_tasks.iter().map(|row| row.epoch));
    found.extend(dispatches.map(|row| row.epoch));
    found.extend(threads.flat_map(|thread| thread.epochs.iter().copied()));
    found.extend(submits.map(|submit| submit.run_epoch));
    if found.remove(&None) && !found.is_empty() {
        return Err("only some records have a run_epoch; are two files mixed?".to_owned());
    }
    let [first, last] = [found.first(), found.last()].map(|it| it.copied().flatten());
    match (wanted, first.zip(last)) {
        (Some(epoch), None) => Err(format!("it has no run_epoch {epoch}, nor any other")),
        (Some(epoch), Some((first, last))) if !found.contains(&wanted) => Err(format!(
            "it has no run_epoch {epoch}; its first is {first} and its last is {last}"
        )),
        _ => Ok((wanted.or(last), found.len().saturating_sub(1))),
    }
}
