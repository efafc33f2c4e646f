//! What a replay found.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use simpler_analysis::core_swimlane::Report;
use simpler_analysis::text::{Printable, counted};

/// What a replay found. Parts that it did not get to are absent.
#[derive(Default, Serialize)]
pub(crate) struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) arguments: Vec<String>,
    /// Where the times come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) workspace: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outputs: Option<Comparison>,
    #[serde(flatten)]
    pub(crate) report: Option<Report>,
}

/// The elements that a replay wrote, against those in the dump.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Comparison {
    pub(crate) compared: u64,
    pub(crate) different: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(task) = &self.task {
            writeln!(f, "Task {task}")?;
        }
        for (slot, argument) in self.arguments.iter().enumerate() {
            writeln!(f, "  {slot}: {argument}")?;
        }
        if let Some(outputs) = self.outputs {
            let elements = counted(outputs.compared as usize, "element");
            match outputs.different {
                0 => writeln!(f, "Outputs: equal to the dump's, bit for bit ({elements})")?,
                count => writeln!(f, "Outputs: {count} of {elements} differ from the dump's")?,
            }
        }
        if let Some(workspace) = &self.workspace {
            writeln!(f, "Workspace: {}", Printable(workspace.display()))?;
        }
        if let Some(source) = &self.source {
            writeln!(f, "Times: {source}\n")?;
        }
        self.report.iter().try_for_each(|report| report.fmt(f))
    }
}
