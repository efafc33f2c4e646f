//! Chooses entries, and says what there is when none matches.

use std::collections::BTreeSet;

use simpler_abi::TaskId;
use simpler_capture::args_dump::{Role, Stage};

use super::Viewer;
use crate::model::counts::counted;
use crate::{Error, Setting};

/// How many task ids an error offers.
const OFFERED: usize = 5;

/// What an entry must have. Whatever is given must match.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    /// Its task.
    pub task: Option<TaskId>,
    /// Whether that task's position in any ring will do, if the dump lacks the task itself.
    pub any_ring: bool,
    /// The label of its task or of its tensor.
    pub label: Option<&'a str>,
    /// Its stage.
    pub stage: Option<Stage>,
    /// Its role.
    pub role: Option<Role>,
    /// Its position among the task's arguments.
    pub arg: Option<u32>,
    /// Its position in the manifest.
    pub index: Option<usize>,
}

impl Filter<'_> {
    fn has_task(&self, task: TaskId) -> bool {
        self.task
            .is_none_or(|it| it == task || self.any_ring && it.local() == task.local())
    }

    fn admits(&self, viewer: &Viewer, index: usize) -> bool {
        let entry = &viewer.entries()[index];
        let labels = || {
            [viewer.task_label(entry), viewer.tensor_label(entry)]
                .into_iter()
                .flatten()
        };
        self.has_task(entry.task)
            && self.label.is_none_or(|it| labels().any(|own| own == it))
            && self.stage.is_none_or(|it| it == entry.stage)
            && self.role.is_none_or(|it| it == entry.role)
            && self.arg.is_none_or(|it| it == entry.index)
            && self.index.is_none_or(|it| it == index)
    }
}

impl Viewer {
    /// The positions in the manifest that match, of which there is at least one.
    pub(crate) fn select(&self, filter: &Filter<'_>) -> Result<Vec<usize>, Error> {
        let entries = &self.dump.entries;
        if entries.is_empty() && self.dump.level == Some(1) {
            let problem = format!(
                "{} is empty: level 1 records only marked arguments",
                self.manifest().display()
            );
            return Err(Error::unrecorded(problem, Setting::DumpArgs));
        }
        let any_ring = filter.any_ring && !entries.iter().any(|it| Some(it.task) == filter.task);
        let filter = &Filter {
            any_ring,
            ..*filter
        };
        let chosen = Vec::from_iter((0..entries.len()).filter(|&i| filter.admits(self, i)));
        if chosen.is_empty() {
            let manifest = self.manifest().display();
            let reason = self.why_none(filter);
            return Err(Error::NotInDump(format!("{manifest} {reason}")));
        }
        Ok(chosen)
    }

    fn why_none(&self, filter: &Filter<'_>) -> String {
        let entries = &self.dump.entries;
        let tasks = BTreeSet::from_iter(entries.iter().map(|it| it.task.to_bits()));
        match (filter.task, filter.index) {
            _ if entries.is_empty() => "is empty".into(),
            (_, Some(index)) if index >= entries.len() => {
                format!("has no index {index}; the last is {}", entries.len() - 1)
            }
            (Some(task), _) if !entries.iter().any(|it| filter.has_task(it.task)) => {
                let first = tasks.iter().take(OFFERED);
                let first = Vec::from_iter(first.map(|&it| TaskId::from_bits(it).to_string()));
                let count = counted(tasks.len(), "task");
                let first = first.join(", ");
                format!("has no task {task}; it has {count}, starting with {first}")
            }
            _ if filter.label.is_some() && self.submitted.is_empty() => {
                "has no labels, since no deps.json lies beside it".into()
            }
            _ => "has no argument that matches every filter".into(),
        }
    }
}
