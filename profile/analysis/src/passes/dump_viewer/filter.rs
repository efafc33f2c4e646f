//! Chooses entries, and says what there is when none matches.

use std::collections::BTreeSet;

use simpler_abi::TaskId;
use simpler_capture::args_dump::{Entry, Role, Stage};

use super::Viewer;
use crate::Error;
use crate::render::text::counted;

/// How many task ids an error offers.
const OFFERED: usize = 5;

/// What an entry must have. Whatever is given must match.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter {
    /// Its task.
    pub task: Option<TaskId>,
    /// Its stage.
    pub stage: Option<Stage>,
    /// Its role.
    pub role: Option<Role>,
    /// Its position among the task's arguments.
    pub arg: Option<u32>,
    /// Its position in the manifest.
    pub index: Option<usize>,
}

impl Filter {
    fn admits(&self, index: usize, entry: &Entry) -> bool {
        self.task.is_none_or(|it| it == entry.task)
            && self.stage.is_none_or(|it| it == entry.stage)
            && self.role.is_none_or(|it| it == entry.role)
            && self.arg.is_none_or(|it| it == entry.index)
            && self.index.is_none_or(|it| it == index)
    }
}

impl Viewer {
    /// The positions in the manifest that match, of which there is at least one.
    pub(super) fn select(&self, filter: &Filter) -> Result<Vec<usize>, Error> {
        let entries = &self.dump.entries;
        let chosen = Vec::from_iter((0..entries.len()).filter(|&i| filter.admits(i, &entries[i])));
        if chosen.is_empty() {
            let (manifest, reason) = (self.manifest().display(), self.why_none(filter));
            return Err(Error::NotInDump(format!("{manifest} {reason}")));
        }
        Ok(chosen)
    }

    fn why_none(&self, filter: &Filter) -> String {
        let entries = &self.dump.entries;
        let tasks = BTreeSet::from_iter(entries.iter().map(|it| it.task.to_bits()));
        match (filter.task, filter.index) {
            _ if entries.is_empty() && self.dump.level == Some(1) => {
                "is empty: level 1 records only marked arguments; --dump-args 2 records all".into()
            }
            _ if entries.is_empty() => "is empty".into(),
            (_, Some(index)) if index >= entries.len() => {
                format!("has no index {index}; the last is {}", entries.len() - 1)
            }
            (Some(task), _) if !tasks.contains(&task.to_bits()) => {
                let first = tasks.iter().take(OFFERED);
                let first = Vec::from_iter(first.map(|&it| TaskId::from_bits(it).to_string()));
                let (count, first) = (counted(tasks.len(), "task"), first.join(", "));
                format!("has no task {task}; it has {count}, starting with {first}")
            }
            _ => "has no argument that matches every filter".into(),
        }
    }
}
