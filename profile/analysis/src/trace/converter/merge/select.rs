//! Chooses the captures to merge, and checks that they belong together.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use simpler_capture::nodes::DispatchIdentity;

use crate::Error;
use crate::locate::{self, Place};

/// Which of each chip's captures to draw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dispatches {
    /// Every one.
    #[default]
    All,
    /// The folder `d<N>` of each chip.
    Numbered(u64),
    /// Those of the task with this `run_id` and `task_slot`.
    OfTask(u64, u64),
}

/// A capture's folder.
pub(super) struct Chosen {
    pub(super) place: Place,
    pub(super) folder: PathBuf,
    pub(super) identity: Option<DispatchIdentity>,
}

impl Place {
    /// Its node and rank, with `separator` after each.
    pub(super) fn chip(self, separator: &str) -> String {
        let node = (self.node).map_or(String::new(), |node| format!("node{node}{separator}"));
        format!("{node}rank{}{separator}", self.rank)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}d{}", self.chip("/"), self.index)
    }
}

/// In order of their places. Each has a swimlane, and there is at least one.
pub(super) fn choose(
    folder: &Path,
    wanted: Dispatches,
    warnings: &mut Vec<String>,
) -> Result<Vec<Chosen>, Error> {
    let refuse = |problem| Error::Unjoinable(format!("{}: {problem}", folder.display()));
    let mut found = locate::chip_captures(folder);
    if let Dispatches::Numbered(index) = wanted {
        let mut chips = found.chunk_by(|a, b| (a.0.node, a.0.rank) == (b.0.node, b.0.rank));
        if let Some(chip) = chips.find(|chip| chip.iter().all(|it| it.0.index != index)) {
            return Err(refuse(format!(
                "there is no {}",
                Place { index, ..chip[0].0 }
            )));
        }
        found.retain(|(place, _)| place.index == index);
    }
    let mut chosen = Vec::new();
    for (place, folder) in found {
        let identity = DispatchIdentity::read(&folder)?;
        chosen.push(Chosen {
            place,
            folder,
            identity,
        });
    }
    if let Dispatches::OfTask(run, slot) = wanted {
        chosen.retain(|it| it.identity.as_ref().map(task) == Some((run, slot)));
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
    chosen.retain(|it| {
        let has_records = locate::swimlane_in(&it.folder).is_some();
        let warning = || format!("{} has no swimlane, and is left out", it.place);
        warnings.extend((!has_records).then(warning));
        has_records
    });
    if chosen.is_empty() {
        return Err(locate::no_swimlane(folder.join("rank*/d*")));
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
        .filter_map(|it| Some((it.place, it.identity.as_ref()?)));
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
        .find(|it| !it.identity.as_ref().is_some_and(is_member))
    {
        return Err(format!(
            "{} is not of the group that {place} is of; --dispatch-id {run}:{slot} collects that",
            other.place
        ));
    }
    let (found, size) = (chosen.len(), group.group_size);
    if found != size as usize {
        warnings.push(format!(
            "the group {run}:{slot} has {size} members and {found} captures"
        ));
    }
    Ok(())
}
