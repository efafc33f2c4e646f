//! Chooses the captures to merge, and checks that they belong together.

use simpler_capture::nodes::DispatchIdentity;
use simpler_capture::{CaptureDir, CaptureFile, Part, Place};

use crate::Error;
use crate::trace::converter::RunIds;

/// Which of each chip's captures to draw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dispatches {
    /// Every one.
    #[default]
    All,
    /// The folder `d<N>` of each chip, or `step<N>`.
    Numbered(u64),
    /// Those of the task with this `run_id` and `task_slot`.
    OfTask(u64, u64),
}

/// A capture's folder.
pub(super) struct Chosen {
    pub(super) place: Place,
    pub(super) dir: CaptureDir,
    pub(super) ids: RunIds,
}

/// The wanted parts of `dir`, which must have some, in order. Each has a swimlane, and there is at
/// least one.
pub(super) fn choose(
    dir: &CaptureDir,
    wanted: Dispatches,
    warnings: &mut Vec<String>,
) -> Result<Vec<Chosen>, Error> {
    let refuse = |problem| Error::Unjoinable(format!("{}: {problem}", dir.path().display()));
    let mut parts = dir.parts();
    if let Dispatches::Numbered(step) = wanted {
        let chip = |part: &Part| (part.place.node, part.place.rank);
        let mut chips = parts.chunk_by(|a, b| chip(a) == chip(b));
        if let Some(chip) = chips.find(|chip| chip.iter().all(|it| it.place.step != step)) {
            let missing = Place {
                step,
                ..chip[0].place
            };
            return Err(refuse(format!("there is no {missing}")));
        }
        parts.retain(|part| part.place.step == step);
    }
    let mut chosen = Vec::new();
    for Part { place, dir } in parts {
        let ids = RunIds::read(&dir)?;
        chosen.push(Chosen { place, dir, ids });
    }
    if let Dispatches::OfTask(run, slot) = wanted {
        chosen.retain(|it| it.ids.dispatch.as_ref().map(task) == Some((run, slot)));
        if chosen.is_empty() {
            let problem =
                format!("no dispatch_identity.json has run_id {run} and task_slot {slot}");
            return Err(refuse(problem));
        }
    }
    if wanted != Dispatches::All {
        let mut nodes = chosen.chunk_by(|a, b| a.place.node == b.place.node);
        nodes
            .try_for_each(|node| check_group(node, warnings))
            .map_err(refuse)?;
    }
    let mut first_lack = None;
    chosen.retain(|it| {
        let Err(lack) = it.dir.require(CaptureFile::Swimlane) else {
            return true;
        };
        warnings.push(format!("{} has no swimlane, and is left out", it.place));
        first_lack.get_or_insert(lack);
        false
    });
    if let Some(lack) = first_lack.filter(|_| chosen.is_empty()) {
        return Err(lack.into());
    }
    Ok(chosen)
}

fn task(identity: &DispatchIdentity) -> (u64, u64) {
    (identity.run_id, identity.task_slot)
}

/// Captures that were asked for as one dispatch must be one group, if any is part of a group.
fn check_group(chosen: &[Chosen], warnings: &mut Vec<String>) -> Result<(), String> {
    let mut known = chosen
        .iter()
        .filter_map(|it| Some((it.place, it.ids.dispatch.as_ref()?)));
    let Some((place, group)) = known.find(|(_, identity)| identity.group_size > 1) else {
        return Ok(());
    };
    let is_member = |it: &DispatchIdentity| {
        (task(it), it.group_size, &it.callable_digest)
            == (task(group), group.group_size, &group.callable_digest)
    };
    let (run, slot) = task(group);
    if let Some(other) = chosen
        .iter()
        .find(|it| !it.ids.dispatch.as_ref().is_some_and(is_member))
    {
        return Err(format!(
            "{} is not of the group that {place} is of; --dispatch-id {run}:{slot} collects that",
            other.place
        ));
    }
    let found = chosen.len();
    let size = group.group_size;
    if found != size as usize {
        warnings.push(format!(
            "the group {run}:{slot} has {size} members and {found} captures"
        ));
    }
    Ok(())
}
